"""Holds an export's lines until the whole of it has been checked."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import IOBase
from itertools import repeat, takewhile
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from wellkept.archive.framing import MAX_LINE_BYTES, unframe
from wellkept.archive.shapes import checked_line
from wellkept.errors import InvalidInput
from wellkept.records.types import RecordType
from wellkept.screening import Screen
from wellkept.values import MIB, JSONObject, dumps, loads

Source = str | os.PathLike[str] | Iterable[str] | Iterable[bytes]
"""The path of an export, or its lines."""

_IN_MEMORY_BYTES = 8 * MIB
_BATCH_LINES, _BATCH_BYTES = 500, 2 * MIB


class Spool:
    def __init__(self, file: IO[bytes], screen: Screen) -> None:
        self.record_types: dict[str, RecordType] = {}
        self.summarised_chats: list[str] = []
        self._file = file
        self._screen = screen

    def add(self, line: JSONObject) -> None:
        line = checked_line(line, self._screen)
        if line["type"] == "record_type":
            kind = RecordType.from_dict(line["definition"])
            self.record_types[kind.name] = kind
        elif line["type"] == "record" and line["name"] not in self.record_types:
            raise InvalidInput("No line before this record defines its type, so the export is damaged.")
        elif "summary_settings" in line:
            self.summarised_chats.append(line["id"])
        self._file.write(dumps(line) + b"\n")

    def batches(self) -> Iterator[list[JSONObject]]:
        """A summary begins a batch, since a transaction cannot list the messages that it has itself added."""
        self._file.seek(0)
        batch: list[JSONObject] = []
        size = 0
        for data in self._file:
            line = loads(data)
            full = len(batch) >= _BATCH_LINES or size >= _BATCH_BYTES
            if full or (batch and line["type"] == "summary" != batch[-1]["type"]):
                yield batch
                batch, size = [], 0
            batch.append(line)
            size += len(data)
        yield batch


@contextmanager
def spooled(source: Source, screen: Screen) -> Iterator[Spool]:
    """Reads and checks all of the export. `screen` is the filter for secrets."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        spool = Spool(file, screen)
        if isinstance(source, str | os.PathLike):
            _read_file(os.fspath(source), spool)
        elif isinstance(source, IOBase):
            _read_stream(source, str(getattr(source, "name", "The export")), spool)
        elif isinstance(source, Iterable) and not isinstance(source, bytes):
            unframe(source, "The export", spool.add)
        else:
            raise InvalidInput(
                f"restore() takes the path of an export or its lines, not {type(source).__name__}."
            )
        yield spool


def _read_file(path: str, spool: Spool) -> None:
    if "\n" in path or "\0" in path:
        raise InvalidInput("restore() takes a path or a list of lines. For text, pass text.splitlines().")
    try:
        file = Path(path).open("rb")  # noqa: SIM115 - only a failure to open it is the caller's mistake.
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    with file:
        _read_stream(file, path, spool)


def _read_stream(stream: IOBase, name: str, spool: Spool) -> None:
    try:
        unframe(takewhile(bool, map(stream.readline, repeat(MAX_LINE_BYTES + 1))), name, spool.add)
    except UnicodeDecodeError:
        raise InvalidInput(f"{name} could not be decoded. Pass its path, or open it in binary.") from None
