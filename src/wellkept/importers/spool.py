"""Holds checked messages on disk, so that a bad file writes nothing and a large one needs little memory."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from wellkept import Space
from wellkept._api.internal import ImportedDocument, import_memory, was_deleted
from wellkept._base.errors import InvalidInput, StoreError
from wellkept._base.values import JSONObject, dumps, loads
from wellkept.importers.merging import Conversation, MessageKey, SpooledMessage, chats_for, merge
from wellkept.importers.reader import Finding, Found, FoundMemory, LeftOut, Line

_TABLES = """
    CREATE TABLE found (file, chat, identity, occurrence, line, record, UNIQUE (file, chat, identity, occurrence));
    CREATE INDEX in_order ON found (file, chat);
    CREATE TABLE memories (record);
"""
_INSERT = """
    INSERT INTO found SELECT :file, :chat, :identity, 1 + coalesce(max(occurrence), 0), :line, :record
    FROM found WHERE file = :file AND chat = :chat AND identity = :identity
"""
_OF_A_CHAT = "SELECT {} FROM found INDEXED BY in_order WHERE file = ? AND chat = ? ORDER BY rowid"


@dataclass(frozen=True, slots=True)
class ImportedChat:
    """What an import did in one chat."""

    id: str
    added: int = 0
    """How many messages are new."""
    skipped: int = 0
    """How many had been imported before."""


@dataclass(frozen=True, slots=True)
class FailedFile:
    """A document that could not be imported."""

    file: str
    error: str
    """What is wrong with the file, and how to fix it."""


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What `import_file` added, skipped and left out."""

    added: int
    """How many messages, memories and documents are new. A changed document counts as new."""
    skipped: int
    """How many messages, memories and documents had been imported before."""
    left_out: dict[str, int]
    """How many things are never imported, for each reason that applied, such as `hidden_messages`."""
    chats: list[ImportedChat]
    """Each chat's share of `added` and `skipped`. The rest are memories and documents."""
    documents: list[ImportedDocument] = field(default_factory=list)
    """Each document that is now stored, including the unchanged ones."""
    failed: list[FailedFile] = field(default_factory=list)
    """The documents of a folder that could not be imported."""


class Spool:
    """Call `add` for each file, then `write` once, then `close`."""

    def __init__(self) -> None:
        # With an empty name SQLite uses a private temporary file, which is gone even after a crash.
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self._files: list[dict[str, tuple[str | None, str | None]]] = []
        """Each file's chats in order, each with its `Found.series` and `Found.file_chat`."""
        self.messages = 0
        self.owners: Counter[str] = Counter()
        """How many memories each user of another system has."""
        self._left_out: Counter[LeftOut] = Counter()

    def add(self, file: Iterable[Finding]) -> int:
        """Takes one file's findings, and returns how many messages and memories it held, counting repeats."""
        self._files.append({})
        before = self.messages + self.owners.total()
        with _disk_errors_explained():
            for each in file:
                self._take(each)
        return self.messages + self.owners.total() - before

    def chosen_owners(self, asked: str | None, user: str) -> set[str]:
        """Whose memories to import. The memories of several people never go into one space."""
        named = self.owners.keys() - {""}
        if asked is None and len(named) <= 1:
            return set(self.owners)
        if not named:
            raise InvalidInput(
                "This holds no named user's memories. Leave out --from-user (in Python, from_user)."
            )
        if (asked or user) not in named:
            listed = ", ".join(map(repr, sorted(named)[:10]))
            raise InvalidInput(
                f"The export holds the memories of {listed}. Choose one with --from-user (in Python, from_user)."
            )
        return {asked or user}

    def drop_deleted(self, space: Space) -> int:
        """Leaves out the conversations that were cleared or erased from the space. Returns how many there were."""
        dropped = 0
        for file, named in enumerate(self._files):
            for chat, (_, file_chat) in list(named.items()):
                started_at = next(filter(None, (each.at for each in self._records(file, chat))), None)
                if was_deleted(space, filter(None, (chat, file_chat)), started_at):
                    del named[chat]
                    dropped += 1
        return dropped

    def write(self, space: Space, owners: Collection[str], advance: Callable[[int], None]) -> ImportReport:
        """Stores what is new, in batches. If it is interrupted, importing the same files again finishes the job."""
        chats = self._write_messages(space, advance)
        memories = self._write_memories(space, owners, advance) if owners else 0
        offered = sum(self.owners[each] for each in owners)
        left_out = self._left_out + Counter({LeftOut.OTHER_USERS_MEMORIES: self.owners.total() - offered})
        added = memories + sum(each.added for each in chats)
        reasons = {reason.name.lower(): left_out[reason] for reason in LeftOut if reason in left_out}
        withheld = left_out[LeftOut.POSSIBLY_FORGOTTEN] + left_out[LeftOut.EXPIRED_MEMORIES]
        return ImportReport(added, self.messages + offered - added - withheld, reasons, chats)

    def _write_messages(self, space: Space, advance: Callable[[int], None]) -> list[ImportedChat]:
        chats: dict[str, ImportedChat] = {}
        for file, named in enumerate(self._files):
            conversations = [
                Conversation(
                    chat, series, partial(self._keys, file, chat), partial(self._records, file, chat)
                ).placed(space, file_chat)
                for chat, (series, file_chat) in named.items()
            ]
            for conversation, id in zip(conversations, chats_for(space, conversations), strict=True):
                added, skipped, withheld = merge(space, id, conversation, advance)
                before = chats.get(id, ImportedChat(id))
                chats[id] = ImportedChat(id, before.added + added, before.skipped + skipped)
                self._left_out += Counter({LeftOut.POSSIBLY_FORGOTTEN: withheld})
        return list(chats.values())

    def _write_memories(self, space: Space, owners: Collection[str], advance: Callable[[int], None]) -> int:
        before = space.stats().memories
        for (record,) in self._rows("SELECT record FROM memories ORDER BY rowid"):
            owner, key, text, at, metadata, expires = loads(record)
            if owner in owners and not import_memory(
                space, text, key=key, at=at, metadata=metadata, expires=expires
            ):
                self._left_out[LeftOut.EXPIRED_MEMORIES] += 1
            advance(1)
        return space.stats().memories - before

    def close(self) -> None:
        self._db.close()

    def _take(self, found: Finding) -> None:
        match found:
            case Found():
                self._files[-1].setdefault(found.chat, (found.series, found.file_chat))
                self._db.execute(_INSERT, self._row(found))
                self.messages += 1
            case FoundMemory():
                record = [
                    found.owner,
                    found.key,
                    found.text,
                    found.at and found.at.isoformat(),
                    found.metadata,
                    found.expires and found.expires.isoformat(),
                ]
                self._db.execute("INSERT INTO memories VALUES (?)", [dumps(record)])
                self.owners[found.owner] += 1
            case LeftOut():
                self._left_out[found] += 1

    def _row(self, found: Found) -> JSONObject:
        return {
            "file": len(self._files) - 1,
            "chat": dumps(found.chat),
            "identity": found.identity,
            "line": dumps([found.line, found.is_step]),
            "record": dumps([found.title, found.at and found.at.isoformat(), found.message, found.metadata]),
        }

    def _keys(self, file: int, chat: str) -> Iterator[MessageKey]:
        query = _OF_A_CHAT.format("identity, occurrence, line")
        for identity, occurrence, line in self._rows(query, file, dumps(chat)):
            fields, is_step = loads(line)
            yield MessageKey(identity, occurrence, fields and Line(*fields), is_step)

    def _records(self, file: int, chat: str) -> Iterator[SpooledMessage]:
        for (record,) in self._rows(_OF_A_CHAT.format("record"), file, dumps(chat)):
            title, at, message, metadata = loads(record)
            yield SpooledMessage(message, at and datetime.fromisoformat(at), title, len(record), metadata)

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with _disk_errors_explained():
            yield from self._db.execute(query, values)


@contextmanager
def _disk_errors_explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"The import's temporary file failed: {error}. Free some space, or point TMPDIR at another disk."
        ) from None
