"""Reading a space: its entries, and the links that point at them."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import dropwhile, starmap, takewhile
from typing import Any, NamedTuple

from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject, loads
from wellkept._engine.address import MALFORMED, damaged_row, decoding
from wellkept._engine.cache import RowCache
from wellkept._engine.entry import Entry, StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.journal import Changes, changes_between
from wellkept._engine.rows import PAGE_ROWS, Paging, Rows, batched
from wellkept.storage.keys import key
from wellkept.storage.port import Backend

ENTRIES = key("entry")
USES = key("use")
ID = lazy_regex("[0-9a-f]{20}")
CONSOLIDATED = "consolidated"
"""A key in the head's state: the `seq` of the newest entry that has left working memory."""
_CACHED_KEYS = 2048
_PLAIN_LINK = lazy_regex(rb"\[([1-9][0-9]{0,17})\]")
"""A link with no label. Most are, and matching this is quicker than parsing JSON."""


class Link(NamedTuple):
    """A small row that points at an entry by its `seq`. Chats, notes and the rest find their entries by links."""

    key: str
    seq: int
    label: Any = None


@lru_cache(_CACHED_KEYS)
def entry_key(seq: int) -> str:
    return ENTRIES + key(seq)


@lru_cache(_CACHED_KEYS)
def use_key(seq: int) -> str:
    return USES + key(seq)


def id_key(entry_id: str) -> str:
    return key("id", entry_id)


class Snapshot:
    """A view of a space, based on one read of its head.

    It shows every write that was acknowledged before that read. Later writes may show too, but `arrivals` and
    `listing` never return an entry that was added later. Expired entries are left out unless they are asked
    for.
    """

    def __init__(
        self, backend: Backend, partition: str, head: Head, now: datetime, cache: RowCache | None = None
    ) -> None:
        self._partition = partition
        self.head = head
        self.now = now
        self.rows = Rows(backend, partition, head, cache)
        self._cache = cache

    def changes_since(self, older: Head) -> Changes | None:
        """What a cache made at `older` has missed, or None if the cache must be reloaded."""
        return changes_between(self.rows.reader, self._partition, older, self.head)

    def value(self, name: str) -> Any:
        """The JSON in one row, or None."""
        data = self.rows.get([name]).get(name)
        return None if data is None else parse(data)

    def stored_entries(self, seqs: Iterable[int], *, expired: bool = False) -> list[StoredEntry]:
        """The entries with these `seq`s that exist, in the order asked for."""
        return self._read_entries(list(seqs), (), expired)[0]

    def arrivals(
        self, *, after: int = 0, reverse: bool = False, expired: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[StoredEntry]:
        """Entries of every type, in order of arrival."""
        rows = self.scan_by_seq(ENTRIES, after=after, reverse=reverse, page=page)
        return self._open((data for _, data in rows), expired)

    def scan_by_seq(
        self, prefix: str, *, after: int = 0, reverse: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[tuple[str, bytes]]:
        """The rows whose keys are `prefix` and a `seq`, from above `after` up to the head's.

        The scan itself has no upper end, so that a cached copy of it stays complete as rows are added.
        """
        if after >= self.head.seq:
            return iter(())
        stop = prefix + key(self.head.seq + 1)
        rows = self.rows.scan(prefix, start=key(after + 1), reverse=reverse, page=page)
        return (
            dropwhile(lambda row: row[0] >= stop, rows)
            if reverse
            else takewhile(lambda row: row[0] < stop, rows)
        )

    def links_by_seq(
        self, prefix: str, *, after: int = 0, reverse: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[Link]:
        return starmap(_link, self.scan_by_seq(prefix, after=after, reverse=reverse, page=page))

    def find(self, ids: Iterable[str], *, expired: bool = False) -> list[StoredEntry]:
        """The entries with these ids that exist, in the order asked for."""
        return self.follow((id_key(each) for each in ids if ID.fullmatch(each)), expired=expired)

    def follow(self, names: Iterable[str], *, expired: bool = False) -> list[StoredEntry]:
        """The entries that these links point at, in order. A link that is being repointed is read again."""
        names = list(names)
        seqs = [link.seq for link in self.links(names)]
        before = None
        while len(found := self.stored_entries(seqs, expired=True)) < len(seqs) and seqs != before:
            self.rows.catch_up()
            before, seqs = seqs, [link.seq for link in self.links(names)]
        return [each for each in found if expired or not each.expired(self.now)]

    def links(self, names: Iterable[str]) -> list[Link]:
        names = list(dict.fromkeys(names))
        found = self.rows.get(names)
        return [_link(name, found[name]) for name in names if name in found]

    def scan_links(
        self, prefix: str, *, start: str = "", stop: str = "", reverse: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[Link]:
        rows = self.rows.scan(prefix, start=start, stop=stop, reverse=reverse, page=page)
        return (_link(name, data) for name, data in rows)

    def linked(
        self, links: Iterable[Link], *, expired: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[StoredEntry]:
        """The entries that these links point at, fetched a page at a time."""
        for batch in batched(links, page):
            yield from self.stored_entries((link.seq for link in batch), expired=expired)

    def entries(self, seqs: Iterable[int]) -> dict[int, Entry]:
        """The public `Entry` for each `seq` that exists, in the order asked for, from one read."""
        return {seq: Entry(**fields) for seq, fields in self.entry_fields(seqs).items()}

    def entry_fields(self, seqs: Iterable[int]) -> dict[int, JSONObject]:
        """Like `entries`, but gives the arguments for each `Entry`, from which a `Hit` can be made too."""
        seqs = list(seqs)
        entries, uses = self._read_entries(seqs, map(use_key, seqs), False)
        return {each.seq: self._describe(each, uses.get(use_key(each.seq))) for each in entries}

    def listing(self, prefix: str, paging: Paging) -> Iterator[Entry]:
        """The entries linked under `prefix`, starting after `paging.after`. The caller applies the limit.

        Each link's key must be the prefix followed by its entry's `seq`.
        """
        start, stop = 0, self.head.seq + 1
        if paging.after is not None:
            start, stop = (
                (0, min(paging.after, stop)) if paging.newest_first else (min(paging.after + 1, stop), stop)
            )
        page = min(paging.limit or PAGE_ROWS, PAGE_ROWS)
        links = self.scan_links(
            prefix, start=key(start), stop=key(stop), reverse=paging.newest_first, page=page
        )
        return self.linked_entries(links, page)

    def linked_entries(self, links: Iterable[Link], page: int = PAGE_ROWS) -> Iterator[Entry]:
        for batch in batched(links, page):
            yield from self.entries(link.seq for link in batch).values()

    def _read_entries(
        self, seqs: list[int], others: Iterable[str], expired: bool
    ) -> tuple[list[StoredEntry], dict[str, bytes]]:
        """The entries and the `others` rows, from one read. An entry that is cached is not read or parsed again."""
        prefix, version = key("in", self.head.epoch), self.head.version
        names = [prefix + entry_key(seq) for seq in seqs]
        known = self._cache.entries(version, names) if self._cache else {}
        missing = [name[len(prefix) :] for name in names if name not in known]
        rows = self.rows.get([*missing, *others])
        if new := {prefix + each: (_entry(rows[each]), len(rows[each])) for each in missing if each in rows}:
            known.update((name, entry) for name, (entry, _) in new.items())
            if self._cache:
                self._cache.add_entries(version, new)
        found = filter(None, map(known.get, names))
        return [each for each in found if expired or not each.expired(self.now)], rows

    def _describe(self, entry: StoredEntry, use: bytes | None) -> JSONObject:
        count, accessed_at = 0, None
        if use:
            with decoding():
                _, count, last = parse(use)
                accessed_at = last and datetime.fromisoformat(last)
        fields = entry.entry_fields(
            tier="working" if entry.seq > self.head.state.get(CONSOLIDATED, 0) else "long_term",
            access_count=count,
            accessed_at=accessed_at,
        )
        if self._cache:  # A caller may change these, and the cached entry must not change with them.
            fields["message"], fields["metadata"] = _copy(fields["message"]), _copy(fields["metadata"])
        return fields

    def _open(self, stored: Iterable[bytes], expired: bool) -> Iterator[StoredEntry]:
        return (entry for entry in map(_entry, stored) if expired or not entry.expired(self.now))


def _entry(data: bytes) -> StoredEntry:
    try:
        return StoredEntry.from_json(parse(data))
    except MALFORMED:
        raise damaged_row("An entry") from None


def _copy(value: Any) -> Any:
    """A deep copy of JSON, several times as quick as `copy.deepcopy`."""
    if type(value) is dict:
        return {name: each if type(each) is str else _copy(each) for name, each in value.items()}
    return [_copy(each) for each in value] if type(value) is list else value


def parse(data: bytes) -> Any:
    try:
        return loads(data)
    except (ValueError, RecursionError):
        raise damaged_row() from None


def _link(name: str, data: bytes) -> Link:
    if plain := _PLAIN_LINK.fullmatch(data):
        return Link(name, int(plain[1]))
    value = parse(data)
    if not (type(value) is list and 1 <= len(value) <= 2 and type(value[0]) is int and value[0] >= 1):
        raise damaged_row("A link")
    return Link(name, *value)
