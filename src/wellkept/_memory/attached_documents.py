"""The documents that are attached to messages: finding them, and which messages still have to be read.

Their text is stored as notes that have the message as their source. `_runtime/attached_documents.py` writes those.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count

from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction, dependents
from wellkept._memory import notes
from wellkept._memory.document_formats import can_read_documents, format_of, read_document
from wellkept._memory.documents import DocumentNote, path_name
from wellkept._messages.message import Media, Part, ToolResultPart

UNREAD = "unread_documents"
"""A key in the head's state: the range of `seq`s in which messages may have unread documents, as [start, stop]."""

_FOLDER = "attachments"
_STANDARD_ALPHABET = str.maketrans("-_", "+/")


@immutable
class AttachedDocument:
    name: str
    format: str
    encoded: str
    """Its bytes, in base64."""


def documents_in(message: StoredEntry) -> list[AttachedDocument]:
    """The attachments whose text is stored as notes. Those of a private message never are."""
    return [] if message.private else _documents(message)


def texts_without_notes(snapshot: Snapshot, message: StoredEntry) -> Iterator[str]:
    """Reads a message's documents, unless their text is in notes. A file that cannot be read gives nothing."""
    documents = _documents(message)
    if documents and can_read_documents() and not notes_from(snapshot, [message]):
        for each in documents:
            with suppress(InvalidInput):
                yield from (section.text for section in read_document(decoded(each.encoded), each.format))


def _documents(message: StoredEntry) -> list[AttachedDocument]:
    """The attachments whose text is not part of the message's own."""
    return [
        AttachedDocument(each.name, format, each.data)
        for each in _files(message.message.parts)
        if (format := format_of(each.name, decoded(each.data[:8]), each.media_type))
    ]


def _files(parts: Iterable[Part]) -> Iterator[Media]:
    for part in parts:
        if isinstance(part, ToolResultPart):
            yield from _files(part.parts)
        elif isinstance(part, Media) and part.kind == "file" and part.data and not part.text:
            yield part


def decoded(encoded: str) -> bytes:
    """The bytes of base64 in either alphabet, or none if it is malformed."""
    with suppress(ValueError):
        return base64.b64decode(encoded.translate(_STANDARD_ALPHABET) + "==")
    return b""


def unread(head: Head) -> range:
    """The `seq`s that have to be looked at. In a space that an earlier version wrote, that is all of them."""
    if UNREAD in head.state:
        return range(*head.state[UNREAD])
    return range(1, head.seq + 1 if head.by_type.get("message") else 1)


def mark_unread(tx: Transaction, messages: Sequence[StoredEntry]) -> None:
    """Call it just before these messages are added. A write with no documents leaves the job nothing to do."""
    span = range(*tx.state[UNREAD]) if UNREAD in tx.state else unread(tx.head)
    if seqs := [seq for seq, each in enumerate(messages, tx.next_seq) if documents_in(each)]:
        span = range(span.start if span else seqs[0], seqs[-1] + 1)
    tx.state[UNREAD] = [span.start, span.stop]


def mark_read(tx: Transaction, through: int) -> None:
    span = unread(tx.head)
    tx.state[UNREAD] = [max(span.start, through + 1), span.stop]


def notes_from(snapshot: Snapshot, messages: Iterable[StoredEntry]) -> list[StoredEntry]:
    """The notes that hold the text of these messages' documents."""
    ids = [each.id for each in messages if each.type == "message" and documents_in(each)]
    return [each for each in dependents(snapshot, ids) if each.type == "note"] if ids else []


def store(tx: Transaction, message: StoredEntry, read: Iterable[tuple[str, Sequence[DocumentNote]]]) -> None:
    """Stores the notes of each named document. They have the message's time, metadata and retention."""
    folder = next(path for path in _folders(message.id) if notes.is_free(tx, path))
    # They name no chat, since a fork may keep the message after its first chat is cleared.
    condition = replace(KeepCondition.on([message]), chats=())
    taken: set[str] = set()
    for number, (given, new) in enumerate(read, 1):
        name = path_name(given or "document")
        while name in taken:
            name = f"{name} ({number})"
        taken.add(name)
        like = StoredEntry(
            type="note",
            body="",
            at=message.at,
            path=f"{folder}/{name}",
            metadata=message.metadata | {"file": name},
            conditions=(condition,),
        )
        for each in new:
            notes.put(tx, each.stored_entry(like), None)


def _folders(message_id: str) -> Iterator[str]:
    """Paths for a message's documents, in order of preference. A user's own note may be in the way."""
    yield f"{_FOLDER}/{message_id[:8]}"
    for number in count(1):
        yield f"{_FOLDER} {message_id} ({number})"


def keep_attached_documents_in_step(tx: Transaction) -> None:
    """Runs before each commit: a document's text leaves with its message, even when that is only trimmed."""
    for note in notes_from(tx, (each for each in tx.removed.values() if each.id not in tx.forgotten)):
        tx.remove(note)
