"""Changing a space: adding and deleting entries, deleting what was derived from them, and idempotency keys."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from wellkept._base.checks import checked_id
from wellkept._base.errors import InvalidInput
from wellkept._base.values import digest, dumps, ticks
from wellkept._engine.cache import RowCache
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.head import Head, new_token
from wellkept._engine.journal import Changes
from wellkept._engine.rows import DraftRows
from wellkept._engine.snapshot import CONSOLIDATED, Link, Snapshot, entry_key, id_key, use_key
from wellkept._messages import quotations
from wellkept.storage.keys import key
from wellkept.storage.port import Backend

_ORIGINS = key("from")
_EXPIRIES = key("expiry")
_MAX_SEPARATE_SCANS = 32

BUSY_SINCE = "busy_since"
"""A key in the head's state: when the space last went from idle to busy."""


class Transaction(Snapshot):
    """Reads and writes that take effect together, as if nothing else were running, or not at all.

    An entry given to `revise`, `remove` or `forget` must have been read through this transaction.
    """

    rows: DraftRows

    def __init__(
        self, backend: Backend, partition: str, head: Head, now: datetime, cache: RowCache | None = None
    ) -> None:
        super().__init__(backend, partition, head, now)
        self.rows = DraftRows(backend, partition, head, cache)
        self.state = dict(head.state)
        """The next head's state. Replace its values; never change one in place."""
        self.added: list[StoredEntry] = []
        self.revised: dict[int, StoredEntry] = {}
        self.removed: dict[int, StoredEntry] = {}
        self.forgotten: set[str] = set()
        """The ids of the removed entries that were forgotten, and not merely trimmed or rewritten."""
        self.unindexed: set[int] = set()
        """The `seq`s of messages that stay, but must leave the index because they turned out to be copies."""
        self.redacted: set[int] = set()
        """The `seq`s of messages from which a copy of a forgotten entry was removed."""
        self.keeps_derived = False
        """Whether entries derived from the removed ones are meant to stay, as a summary does when a chat is
        trimmed.
        """
        self.leaves_work = False
        """Whether this write leaves background work, even if it adds and removes no entry."""
        self._counts = dict(head.counts)

    @property
    def next_seq(self) -> int:
        return self.head.seq + len(self.added) + 1

    def set_value(self, name: str, value: object) -> None:
        self.rows.put(name, dumps(value))

    def add(self, entry: StoredEntry, links: Mapping[str, object] | None = None) -> StoredEntry:
        """Stores a new entry under `next_seq`. `links` maps the key of each link to a small label, or to None."""
        entry = entry.placed(self.next_seq, tuple(links or ()))
        self._write(entry, dict.fromkeys(own_links(entry)) | dict(links or {}))
        self.added.append(entry)
        return entry

    def revise(self, old: StoredEntry, new: StoredEntry) -> StoredEntry:
        """Changes an entry in place, under the same `seq`. If it is indexed, its text must stay the same."""
        had, has = {*old.links, *own_links(old)}, {*new.links, *own_links(new)}
        self._uncount(old)
        for name in had - has:
            self.rows.delete(name)
        self._write(new, dict.fromkeys(sorted(has - had)))
        self.revised[new.seq] = new
        return new

    def set_importance(self, entry: StoredEntry, importance: float) -> None:
        """No index or other row holds an entry's importance, so this does not count as a revision."""
        self._uncount(entry)
        self._write(replace(entry, importance=importance), {})

    def put(self, link: str, entry: StoredEntry) -> StoredEntry:
        """Creates or replaces the entry behind one link. It must not be searchable. A replaced entry's id is
        kept, unless it has expired.
        """
        for old in self.follow([link], expired=True):
            if not old.expired(self.now):
                return self.revise(old, replace(entry, id=old.id, seq=old.seq, links=old.links))
            self.forget([old])
        return self.add(entry, {link: None})

    def remove(self, entry: StoredEntry) -> None:
        """Deletes an entry and its links, but not the entries derived from it."""
        if entry.seq in self.removed:
            return
        entry = self.revised.pop(entry.seq, entry)
        for name in (*entry.links, *own_links(entry), use_key(entry.seq), entry_key(entry.seq)):
            self.rows.delete(name)
        self._uncount(entry)
        self.removed[entry.seq] = entry

    def forget(self, stored_entries: Iterable[StoredEntry], *, origins: Iterable[str] = ()) -> None:
        """Deletes entries, and then every entry that has no condition left once they and `origins` are gone."""
        to_delete = list(stored_entries)
        gone = set(origins)
        while to_delete or gone:
            for entry in to_delete:
                self.remove(entry)
                self.forgotten.add(entry.id)
                gone.add(entry.id)
            to_delete, gone = self._drop_conditions(dependents(self, gone), gone)

    def redact_copies(self, source: StoredEntry) -> None:
        """Removes the copies that messages hold of an entry, though the entry itself stays."""
        messages = [each for each in dependents(self, [source.id]) if each.type == "message"]
        to_delete, redacted = self._drop_conditions(messages, {source.id})
        self.forget(to_delete, origins=redacted)

    def consolidate(self, through: int, *, remaining: int) -> None:
        """Moves every entry up to the `seq` `through` out of working memory, which then holds `remaining`
        entries.
        """
        self.state[CONSOLIDATED] = through
        self._counts["working"] = remaining

    def outcome(self) -> tuple[Head, Changes]:
        """The head that this transaction would commit, and its changes for the journal."""
        head = replace(
            self.head,
            number=self.head.number + 1,
            commit=new_token(),
            seq=self.next_seq - 1,
            counts={name: count for name, count in self._counts.items() if count > 0},
            state=self.state,
            listed=True,
            busy=self.head.busy or self.leaves_work or bool(self.added or self.removed),
        )
        if head.busy and not self.head.busy:
            head = replace(head, state=head.state | {BUSY_SINCE: self.now.isoformat()})
        return head, Changes({*self.removed, *self.unindexed}, self.revised.keys() - self.unindexed)

    def _drop_conditions(
        self, dependents: list[StoredEntry], origins: set[str]
    ) -> tuple[list[StoredEntry], set[str]]:
        """Removes the conditions that depend on these origins.

        Returns the entries that have none left, and the ids of the messages from which a copy was removed.
        Anything derived from such a message may repeat the copy, so it must be deleted too.
        """
        unsupported, redacted = [], set()
        for entry in dependents:
            conditions = tuple(each for each in entry.conditions if origins.isdisjoint(origins_of(each)))
            if not conditions:
                unsupported.append(entry)
                continue
            left = self.revise(entry, entry.with_conditions(conditions))
            if entry.copies and left.body != entry.body:
                self.redacted.add(entry.seq)
                redacted.add(entry.id)
        return unsupported, redacted

    def _write(self, entry: StoredEntry, links: Mapping[str, object]) -> None:
        data = dumps(entry.to_json())
        self.rows.put(entry_key(entry.seq), data)
        for name, label in links.items():
            self.set_value(name, [entry.seq] if label is None else [entry.seq, label])
        self._count(entry, data, 1)

    def _uncount(self, entry: StoredEntry) -> None:
        self._count(entry, dumps(entry.to_json()), -1)

    def _count(self, entry: StoredEntry, data: bytes, sign: int) -> None:
        working = entry.searchable and entry.seq > self.state.get(CONSOLIDATED, 0)
        for name, count in (
            (f"{entry.type}/{entry.kind}", 1),
            ("bytes", len(data)),
            ("working", working),
        ):
            self._counts[name] = self._counts.get(name, 0) + sign * count


def own_links(entry: StoredEntry) -> list[str]:
    """The keys of the links that every entry gets: by id, by origin and by expiry."""
    return [id_key(entry.id), *lineage_keys(entry)]


def chat_origin(chat: str) -> str:
    """An origin is anything that a condition depends on: an entry (by its id), a chat, or a chat's session."""
    return digest("chat", chat)


def session_origin(chat: str) -> str:
    return digest("session", chat)


def origins_of(condition: KeepCondition) -> set[str]:
    sessions = [] if condition.session is None else [session_origin(condition.session)]
    return {*condition.sources, *map(chat_origin, condition.chats), *sessions}


def lineage_keys(entry: StoredEntry) -> Iterator[str]:
    """The keys of the links by which an entry is found from its origins, and by its time of expiry."""
    for condition in entry.conditions:
        yield from (_ORIGINS + key(origin, entry.seq) for origin in origins_of(condition))
    if expires_at := entry.expires_at:
        yield _EXPIRIES + key(ticks(expires_at), entry.seq)


def dependents(snapshot: Snapshot, of: Collection[str]) -> list[StoredEntry]:
    """The entries with a condition that depends on any of these origins."""
    wanted = {_ORIGINS + key(origin) for origin in of}
    prefixes = wanted if len(wanted) <= _MAX_SEPARATE_SCANS else {_ORIGINS}
    links = (link for prefix in prefixes for link in snapshot.scan_links(prefix))
    seqs = {link.seq for link in links if link.key.removesuffix(key(link.seq)) in wanted}
    return snapshot.stored_entries(sorted(seqs), expired=True)


def expired_links(snapshot: Snapshot) -> Iterator[Link]:
    """A link to each entry that has expired and is not yet swept, earliest first."""
    return snapshot.scan_links(_EXPIRIES, stop=key(ticks(snapshot.now) + 1))


def expired_entries(snapshot: Snapshot) -> Iterator[StoredEntry]:
    return snapshot.linked(expired_links(snapshot), expired=True)


def idempotency_row(idempotency_key: object, prefix: str = "") -> str | None:
    """The key of the row that records an idempotency key, or None if none was given."""
    if idempotency_key is None:
        return None
    return prefix + key("once", digest(checked_id(idempotency_key, "idempotency key")))


def run_once(
    tx: Transaction, name: str | None, bodies: Sequence[object], write: Callable[[], list[str]]
) -> list[str]:
    """Calls `write` only the first time for the row `name`. Later calls return the same ids, even if since
    forgotten.
    """
    if name is None:
        return write()
    ids: list[str] | None = tx.value(name)
    if ids is None:
        ids = write()
        tx.set_value(name, ids)
    elif len(ids) != len(bodies) or _differs(tx, dict(zip(ids, bodies, strict=True))):
        raise InvalidInput("This idempotency key was already used for different content. Use a new key.")
    return ids


def _differs(tx: Transaction, bodies: dict[str, object]) -> bool:
    """Whether a stored body differs from the given one. Skips messages that copy entries, since forgetting
    edits those.
    """
    plain = (each for each in tx.find(bodies) if not (each.type == "message" and _is_a_copy(each)))
    return any(stored.body != bodies[stored.id] for stored in plain)


def _is_a_copy(message: StoredEntry) -> bool:
    return bool(message.copies) or quotations.has_recall_result(message.message)
