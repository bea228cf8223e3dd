"""Holds checked messages on disk, so that a bad file writes nothing and a large one needs little memory."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wellkept.entries.once import once_key
from wellkept.errors import InvalidInput, StoreError
from wellkept.handles.scribe import Imported
from wellkept.handles.space import Space
from wellkept.importers.found import Finding, Found, FoundMemory, LeftOut
from wellkept.values import MIB, JSONObject, digest, dumps, loads

_BATCH_MESSAGES = 500
_BATCH_BYTES = 2 * MIB

_TABLES = """
    CREATE TABLE found (file, identity, occurrence, record, UNIQUE (file, identity, occurrence));
    CREATE TABLE memories (record);
"""
_INSERT = """
    INSERT INTO found SELECT :file, :identity, 1 + coalesce(max(occurrence), 0), :record
    FROM found WHERE file = :file AND identity = :identity
"""


@dataclass(frozen=True, slots=True)
class ImportedChat:
    id: str
    added: int = 0
    skipped: int = 0
    """How many had been imported before."""


@dataclass(frozen=True, slots=True)
class ImportReport:
    added: int
    """How many messages and memories are new."""
    skipped: int
    """How many messages and memories had been imported before."""
    left_out: dict[str, int]
    """How many things are never imported, for each reason that applied, such as `hidden_messages`."""
    chats: list[ImportedChat]
    """Each chat's share of `added` and `skipped`. The rest are memories."""


class Spool:
    def __init__(self) -> None:
        # With no name it is a private file, which even a crash leaves no trace of.
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self._files = 0
        self.messages = 0
        self.owners: Counter[str] = Counter()
        """How many memories each user of another system has."""
        self._left_out: Counter[LeftOut] = Counter()

    def add(self, file: Iterable[Finding]) -> int:
        """Takes one file's findings and counts those kept. Each repeat of a message is one of its own."""
        self._files += 1
        before = self.messages + self.owners.total()
        with _explained():
            for each in file:
                self._take(each)
        return self.messages + self.owners.total() - before

    def chosen_owners(self, asked: str | None, user: str) -> set[str]:
        """Whose memories to take. Several people's never go into one space."""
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

    def write(self, space: Space, owners: Collection[str], advance: Callable[[int], None]) -> ImportReport:
        """Stores what is new, a batch at a time, so a run that is cut short can be finished by another."""
        chats = self._write_messages(space, advance)
        memories = self._write_memories(space, owners, advance) if owners else 0
        offered = sum(self.owners[each] for each in owners)
        left_out = self._left_out + Counter({LeftOut.OTHER_USERS_MEMORIES: self.owners.total() - offered})
        added = memories + sum(each.added for each in chats)
        reasons = {reason.name.lower(): left_out[reason] for reason in LeftOut if reason in left_out}
        return ImportReport(added, self.messages + offered - added, reasons, chats)

    def _write_messages(self, space: Space, advance: Callable[[int], None]) -> list[ImportedChat]:
        chats: dict[str, ImportedChat] = {}
        for (id, title), batch in self._batches():
            added = space.chat(id)._scribe.append_new(batch, title=title)
            before = chats.get(id, ImportedChat(id))
            chats[id] = ImportedChat(id, before.added + added, before.skipped + len(batch) - added)
            advance(len(batch))
        return list(chats.values())

    def _write_memories(self, space: Space, owners: Collection[str], advance: Callable[[int], None]) -> int:
        before = space.stats().memories
        for (record,) in self._rows("SELECT record FROM memories ORDER BY rowid"):
            owner, key, text, at, metadata = loads(record)
            if owner in owners and (origin := _new_origin(space, key, text, at)):
                space.remember(text, key=key, at=at, metadata=metadata, idempotency_key=origin)
            advance(1)
        return space.stats().memories - before

    def close(self) -> None:
        self._db.close()

    def _take(self, found: Finding) -> None:
        match found:
            case Found():
                self._db.execute(_INSERT, self._row(found))
                self.messages += 1
            case FoundMemory():
                record = [
                    found.owner,
                    found.key,
                    found.text,
                    found.at and found.at.isoformat(),
                    found.metadata,
                ]
                self._db.execute("INSERT INTO memories VALUES (?)", [dumps(record)])
                self.owners[found.owner] += 1
            case LeftOut():
                self._left_out[found] += 1

    def _row(self, found: Found) -> JSONObject:
        record = [found.chat, found.title, found.at and found.at.isoformat(), found.message]
        return {"file": self._files, "identity": digest(found.chat, found.identity), "record": dumps(record)}

    def _batches(self) -> Iterator[tuple[tuple[str, str | None], list[Imported]]]:
        current: tuple[str, str | None] = ("", None)
        batch: dict[str, Imported] = {}
        size = 0
        for identity, occurrence, record in self._rows(
            "SELECT identity, occurrence, record FROM found ORDER BY rowid"
        ):
            chat, title, at, message = loads(record)
            origin = f"{identity}-{occurrence}"
            full = len(batch) == _BATCH_MESSAGES or size > _BATCH_BYTES
            if batch and (full or (chat, title) != current or origin in batch):
                yield current, list(batch.values())
                batch, size = {}, 0
            current, size = (chat, title), size + len(record)
            batch[origin] = Imported(origin, message, at and datetime.fromisoformat(at))
        if batch:
            yield current, list(batch.values())

    def _rows(self, query: str) -> Iterator[Any]:
        with _explained():
            yield from self._db.execute(query)


def _new_origin(space: Space, key: str | None, text: str, at: str | None) -> str | None:
    """None for a wording that was imported before, unless its fact has changed and now changes back to it."""
    origin = digest("import", key, text)
    if space._ledger.read().value(str(once_key(origin))) is None:
        return origin
    if not (key and at and (values := space.history(key))):
        return None
    returns = datetime.fromisoformat(at) > values[-1].at and any(each.text == text for each in values[:-1])
    return digest(origin, at) if returns else None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"The import's temporary file failed: {error}. Free some space, or point TMPDIR at another disk."
        ) from None
