"""The JSON values in a file, each with the line on which it starts."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

from wellkept._base.checks import MAX_DEPTH
from wellkept._base.errors import InvalidInput, LimitExceeded
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB

MAX_PIECE_BYTES = 512 * MIB
MAX_ITEM_CHARS = 256 * MIB
_CHUNK_BYTES = MIB
_LONGEST_TOKEN = 16
"""An error this near the end of the window may only mean that a literal or an escape is cut in two."""

_decode = json.JSONDecoder().raw_decode
_SPACE = re.compile(r"\s*")
_SEPARATORS = re.compile(r"[\s,:]*")


class UnfinishedLine(InvalidInput):
    """The last line is not JSON and has no line break, as when a program is still writing it."""


@immutable
class Place:
    file: str
    line: int

    def down(self, lines: int) -> "Place":
        return Place(self.file, self.line + lines)

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Adds this file and line to any `InvalidInput` that does not name a line of the file yet."""
        try:
            yield
        except InvalidInput as error:
            if str(error).startswith(f"{self.file}, line "):
                raise
            raise type(error)(f"{self}: {error}") from None
        except RecursionError:
            raise _too_deep(self) from None


@immutable
class Value:
    """Parsed JSON, with the text that it came from, so that its parts can be given their own lines."""

    data: Any
    place: Place
    _text: str
    _start: int

    def items(self) -> Iterator["Value"]:
        """An array's items. For an object: a key, its value, the next key, and so on."""
        return _scan(self._text, self._start + 1, self.place, _SEPARATORS, closers=("]", "}"))

    def member(self, name: str) -> "Value":
        """An object's value under this key."""
        items = self.items()
        return {key.data: value for key, value in zip(items, items, strict=True)}[name]


def read_values(stream: IO[bytes], name: str) -> Iterator[Value]:
    """Reads one line, or one item of an array, at a time. An object that spans several lines is read whole."""
    place = Place(name, 1)
    while (start := stream.readline(_CHUNK_BYTES)) and not start.removeprefix(codecs.BOM_UTF8).strip():
        place = place.down(start.count(b"\n"))
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        yield from _ArrayScanner(start, stream, place).items()
        return
    lines = iter(partial(stream.readline, MAX_PIECE_BYTES + 1), b"")
    first = start if start.endswith(b"\n") else start + next(lines, b"")
    if _text(first, place).rstrip().endswith(("[", "{", ",", ":")):
        first += stream.read(MAX_PIECE_BYTES + 1)
    for number, line in enumerate(chain([first], lines)):
        try:
            yield from _scan(_text(line, place.down(number)).rstrip(), 0, place.down(number), _SPACE)
        except InvalidInput as error:
            if number and not line.endswith(b"\n") and not isinstance(error, LimitExceeded):
                raise UnfinishedLine(str(error)) from None
            raise


class _ArrayScanner:
    """Reads the items of arrays of any length, holding only a window of the text in memory.

    Real exports hold lone surrogates (halves of emoji). Streaming JSON libraries refuse or alter those, so this
    uses the standard parser.
    """

    def __init__(self, start: bytes, stream: IO[bytes], place: Place) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._place = place
        self._column = 0
        self._text, self._at = "", 0
        self._append(start)

    def items(self) -> Iterator[Value]:
        while mark := self._peek():
            if mark != "[":
                yield self._value()
                continue
            self._move(self._at + 1)
            while self._peek() != "]":
                yield self._value()
                if self._peek() == ",":
                    self._move(self._at + 1)
                elif self._peek() != "]":
                    raise self._broken("Expecting ',' or ']'", self._at)
            self._move(self._at + 1)

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Value:
        while True:
            try:
                data, end = _parse(self._text, self._at, self._place)
                break
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - _LONGEST_TOKEN or "Unterminated" in error.msg
                offset = error.pos - self._at
                if not (cut_short and self._more()):
                    raise self._broken(error.msg, self._at + offset) from None
        value = Value(data, self._place, self._text, self._at)
        self._move(end)
        return value

    def _more(self) -> bool:
        held = len(self._text) - self._at
        if held >= MAX_ITEM_CHARS:
            raise LimitExceeded(
                f"{self._place}: One item is larger than the limit of {MAX_ITEM_CHARS // MIB} MiB. Split it."
            )
        data = self._stream.read(min(max(_CHUNK_BYTES, held), MAX_ITEM_CHARS - held))
        self._append(data)
        return bool(data)

    def _append(self, data: bytes) -> None:
        self._text, self._at = self._text[self._at :], 0
        try:
            self._text += self._decoder.decode(data)
        except UnicodeDecodeError as error:
            raise _not_utf8(self._place.down(self._text.count("\n")), error) from None

    def _move(self, to: int) -> None:
        if lines := self._text.count("\n", self._at, to):
            self._place, self._column = self._place.down(lines), to - self._text.rfind("\n", self._at, to) - 1
        else:
            self._column += to - self._at
        self._at = to

    def _broken(self, cause: str, position: int) -> InvalidInput:
        self._move(position)
        return _not_json(self._place, cause, self._column + 1)


def _text(data: bytes, place: Place) -> str:
    if len(data) > MAX_PIECE_BYTES:
        raise LimitExceeded(
            f"{place}: This JSON is larger than the limit of {MAX_PIECE_BYTES // MIB} MiB. "
            "Write it as JSON Lines, one message a line."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(place, error) from None


def _not_utf8(place: Place, error: UnicodeDecodeError) -> InvalidInput:
    place = place.down(error.object.count(b"\n", 0, error.start))
    return InvalidInput(f"{place}: This is not UTF-8 text. Save the file as JSON in UTF-8.")


def _not_json(place: Place, cause: str, column: int) -> InvalidInput:
    return InvalidInput(
        f"{place}: This is not valid JSON ({cause.removesuffix(' at')} at column {column:,}). The file must be whole, "
        "and hold one JSON message a line, one JSON array of them, or an export."
    )


def _too_deep(place: Place) -> LimitExceeded:
    return LimitExceeded(f"{place}: This is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _scan(
    text: str, start: int, place: Place, gap: re.Pattern[str], closers: tuple[str, ...] = ()
) -> Iterator[Value]:
    end = start
    while (found := gap.match(text, end)) and found.end() < len(text) and text[found.end()] not in closers:
        place, start = place.down(text.count("\n", start, found.end())), found.end()
        try:
            data, end = _parse(text, start, place)
        except json.JSONDecodeError as error:
            raise _not_json(place.down(text.count("\n", start, error.pos)), error.msg, error.colno) from None
        yield Value(data, place, text, start)


def _parse(text: str, start: int, place: Place) -> tuple[Any, int]:
    try:
        return _decode(text, start)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise _too_deep(place) from None
    except ValueError:
        raise LimitExceeded(f"{place}: This holds an integer too long to read. Put it in quotes.") from None
