"""Opens a file, zipped or not, and hands each of its records to the reader for its format."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from io import BufferedReader
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from wellkept import AsyncSpace, Space
from wellkept._api.internal import EXPORT_HEADER, is_export, unwrapped
from wellkept._base.checks import checked_id
from wellkept._base.errors import InvalidInput, LimitExceeded
from wellkept._base.values import MIB
from wellkept.importers import (
    chatgpt,
    claude,
    claude_code,
    codex,
    cursor,
    gemini,
    mem0,
    open_webui,
    transcripts,
)
from wellkept.importers.documents import DocumentImport
from wellkept.importers.json_values import UnfinishedLine, Value, read_values
from wellkept.importers.reader import Finding, FormatReader, LeftOut, an_object
from wellkept.importers.spool import ImportReport, Spool

READERS: tuple[type[FormatReader], ...] = (
    codex.CodexReader,
    claude_code.ClaudeCodeReader,
    gemini.GeminiReader,
    cursor.CursorReader,
    open_webui.OpenWebUIReader,
    mem0.OpenMemoryReader,
    chatgpt.ChatGPTReader,
    claude.ClaudeReader,
    mem0.Mem0Reader,
    transcripts.TranscriptReader,
)
"""A record goes to the first reader that accepts it. The last one accepts anything."""

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
MAX_EXPANDED_BYTES = 16 * 1024 * MIB
MAX_EXPANSION = 200
"""How many times its packed size a zip may expand. Text expands about ten times. A small zip is exempt."""
_SMALL_BYTES = 64 * MIB
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""With other compression methods, zipfile expands a whole chunk at once, whatever size the zip declares."""
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)


def import_file(
    space: Space | AsyncSpace,
    path: str | os.PathLike[str],
    *,
    chat: str | None = None,
    ignore_times: bool = False,
    from_user: str | None = None,
) -> ImportReport:
    """Adds what is new in a chat history, another product's export, a document or a folder of documents.

    The whole file is checked first, so a bad file adds nothing. Importing a history again adds only what it has
    gained, and does not bring back what was forgotten. The call blocks, even when given an async space.

    A document's text is stored as notes, and replaces that of an earlier import of the same file. In a folder, a bad
    document does not raise: it is listed in the report's `failed`, and the others are imported.

        report = import_file(memory.user("ada"), "conversations.json")
        print(report.added, report.skipped)

    Args:
        space: The user's or shared space to import into.
        path: A JSON or JSON Lines file, or a zip that holds one. Or a PDF, Word, HTML, Markdown or text file, or a
            folder of those.
        chat: The chat to put every message in. By default chats are named after the file or its conversations.
        ignore_times: Date the messages now, whatever times the file gives them.
        from_user: Whose memories to take from a mem0 export that has several users.
    """
    if not isinstance(space := unwrapped(space), Space):
        raise InvalidInput("import_file needs a space, such as memory.user(id).")
    if chat is not None:
        checked_id(chat, "chat id")
    if (documents := DocumentImport(chat)).add(Path(path)):
        for file in documents.files:
            documents.store(space, file)
        if documents.errors and not Path(path).is_dir():
            raise next(iter(documents.errors.values()))
        return documents.report()
    with _opened(path) as stream, closing(Spool()) as spool:
        if is_export(stream.peek()):
            raise InvalidInput(f"{path} is wellkept's own export. Pass it to space.restore.")
        spool.add(read_file(stream, os.fspath(path), chat=chat, times=not ignore_times))
        return spool.write(space, spool.chosen_owners(from_user, space.id), lambda count: None)


def import_found_transcript(space: Space, path: Path) -> tuple[int, int]:
    """Imports a transcript that the user did not name, without the conversations that were cleared or erased.

    Returns how many messages were added, and how many conversations were left out.
    """
    with _opened(path) as stream, closing(Spool()) as spool:
        spool.add(read_file(stream, os.fspath(path)))
        deleted = spool.drop_deleted(space)
        return spool.write(space, (), lambda count: None).added, deleted


def _opened(path: str | os.PathLike[str]) -> "BufferedReader[Any]":
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def read_file(
    stream: "BufferedReader[Any]", name: str, *, chat: str | None = None, times: bool = True
) -> Iterator[Finding]:
    """All that a file holds. With `chat`, every message goes to that chat. With `times=False`, times are ignored."""
    read = partial(_read_json, chat=chat, times=times)
    return _read_zip(stream, name, read) if stream.peek().startswith(_ZIP_SIGNATURES) else read(stream, name)


def _read_json(stream: IO[bytes], name: str, *, chat: str | None, times: bool) -> Iterator[Finding]:
    readers = [each(PurePath(name).stem, chat, times) for each in READERS]
    try:
        for item in (each for value in read_values(stream, name) for each in _records_in(value, readers)):
            record = an_object(item.data)
            with item.place.named_in_errors():
                if record.get("type") == EXPORT_HEADER:  # Its lines would be mistaken for Responses items.
                    raise InvalidInput(
                        "This begins wellkept's own export, which must be a file to itself, "
                        "unzipped and with one JSON object a line."
                    )
                yield from next(each for each in readers if each.accepts(record)).read(item)
    except UnfinishedLine:
        if not any(each.begun for each in readers):  # Only an agent's log is read while it is written.
            raise
        yield LeftOut.UNFINISHED_LINES
    for reader in readers:
        yield from reader.finish()


def _records_in(value: Value, readers: Sequence[FormatReader]) -> Iterator[Value]:
    """A top-level value is one record, a list of records, or an object that wraps such lists."""
    fields = an_object(value.data)
    if {"role", "type"} & fields.keys():  # A message, whatever other fields it has.
        fields = {}
    lists = [
        (reader, value.member(name))
        for reader in readers
        for name in reader.list_fields
        if isinstance(fields.get(name), list)
    ]
    if any(reader.conversation_field in fields for reader in readers):
        yield value
        for reader, items in lists:  # A conversation may have such a list beside its messages.
            yield from (each for each in items.items() if reader.accepts(an_object(each.data)))
    else:
        for each in [items for _, items in lists] or [value]:
            yield from each.items() if isinstance(each.data, list) else [each]


def _read_zip(
    stream: IO[bytes], name: str, read: Callable[[IO[bytes], str], Iterator[Finding]]
) -> Iterator[Finding]:
    if not stream.seekable():
        raise InvalidInput(f"{name} is a zip, which cannot be read from a pipe. Name its file instead.")
    try:
        with zipfile.ZipFile(stream) as archive:
            for member in _members_to_read(archive.infolist(), name):
                with archive.open(member) as inner:
                    yield from read(inner, f"{name}/{member.filename}")
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidInput(f"{name} is not a whole zip ({error}). Download it again, or unpack it.") from None


def _members_to_read(members: list[zipfile.ZipInfo], name: str) -> list[zipfile.ZipInfo]:
    """The JSON files to import, checked against the limits. zipfile never reads past a declared size."""
    names = {each: PurePosixPath(each.filename).name for each in members}
    chosen = [each for each in members if _CONVERSATIONS.fullmatch(names[each])] or [
        each
        for each in members
        if names[each].lower().endswith((".json", ".jsonl")) and names[each][0] != "."
    ]
    if not chosen:
        raise InvalidInput(
            f"{name} holds no conversations.json, nor any other JSON. Name an export's own zip."
        )
    if any(each.header_offset < 0 for each in chosen):  # zipfile would seek there, and raise a bare OSError.
        raise zipfile.BadZipFile("Bytes are missing")
    if any(each.flag_bits & 1 for each in chosen):
        raise InvalidInput(f"{name} needs a password. Unpack it first.")
    if any(each.compress_type not in _BOUNDED_METHODS for each in chosen):
        raise InvalidInput(f"{name} is not packed with Deflate, as exports are. Unpack it first.")
    size, packed = sum(each.file_size for each in chosen), sum(each.compress_size for each in chosen)
    if size > min(MAX_EXPANDED_BYTES, max(_SMALL_BYTES, MAX_EXPANSION * packed)):
        raise LimitExceeded(
            f"{name} would expand to {size // MIB:,} MiB. The limit is {MAX_EXPANDED_BYTES // MIB:,} MiB, and "
            f"{MAX_EXPANSION} times its size. Unpack it first, if you trust it."
        )
    return sorted(chosen, key=lambda each: each.filename)
