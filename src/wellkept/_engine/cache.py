"""A cache of the rows of one space, which spares a turn most of its round trips.

Every commit replaces the head, so rows that were read at one version of the head are right for as long as that
version is current. This process's own commits are applied to the cache. Any other change of the head empties it.
"""

import threading
import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from wellkept._base import forks
from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import Head
from wellkept.storage.port import Delete, Page, Put, Row, RowReader

_MAX_ROW_BYTES = 32 * 1024
_MAX_SINGLE_BYTES = 384 * 1024
_ROW_OVERHEAD = 200
_MAX_RANGES, _MAX_RANGE_BYTES = 16, 48 * 1024
_MAX_ENTRIES, _MAX_ENTRY_BYTES = 1024, 20 * 1024 * 1024
"""The bytes are counted as stored. They leave room for one message of the largest size."""
_MAX_WARM_SPACES, _WARM_SECONDS = 128, 600
_SPACES_WITH_PARSED_ENTRIES = 8
"""Parsed entries take several times the memory of rows, so fewer spaces keep them."""


@dataclass(slots=True)
class _Range:
    """Every row from `start` up to `stop`, in order."""

    start: str
    stop: str
    rows: list[Row]
    size: int

    def place(self, name: str) -> int:
        return bisect_left(self.rows, (name,))

    def apply(self, name: str, row: Row | None) -> None:
        place = self.place(name)
        old = self.rows[place : place + 1] if place < len(self.rows) and self.rows[place].key == name else []
        self.rows[place : place + len(old)] = [row] if row else []
        self.size += (_size(row) if row else 0) - sum(map(_size, old))


class RowCache:
    """Single rows, least recently used first, and the results of recent scans. Those take at most about 1 MB.

    It also keeps the entries that were parsed from rows lately. Readers share them, and must not change them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.reset(None)

    def reset(self, version: object) -> None:
        """Empties the cache, which is then for this version of the head. With None it keeps nothing."""
        with self._lock:
            self.version = version
            self._rows: OrderedDict[str, Row | None] = OrderedDict()
            """None says that there is no such row."""
            self._size = 0
            self._ranges: list[_Range] = []
            self._entries: OrderedDict[str, tuple[StoredEntry, int]] = OrderedDict()
            self._entry_bytes = 0

    def advance(self, old: Head, new: Head, writes: Sequence[Put | Delete]) -> None:
        """Applies a commit of this process's that has been acknowledged."""
        with self._lock:
            if follows := self.version == old.version and old.epoch == new.epoch and not new.stage:
                self.version = new.version
                for each in writes:
                    row = Row(each.key, each.value, str(new.version)) if isinstance(each, Put) else None
                    self._keep(each.key, row)
                    self._drop_entry(each.key)
                    for span in self._ranges:
                        if span.start <= each.key < span.stop:
                            span.apply(each.key, row)
                self._ranges = [each for each in self._ranges if each.size <= _MAX_RANGE_BYTES]
        if not follows:
            self.reset(None)

    def get(self, version: object, keys: Sequence[str]) -> dict[str, Row | None]:
        """What is known of these keys."""
        with self._lock:
            known = {name: self._rows[name] for name in keys if name in self._rows}
            for name in known:
                self._rows.move_to_end(name)
            return known if version == self.version else {}

    def add(self, version: object, rows: dict[str, Row | None]) -> None:
        with self._lock:
            for name, row in rows.items() if version == self.version else ():
                self._keep(name, row)

    def entries(self, version: object, keys: Iterable[str]) -> dict[str, StoredEntry]:
        """The parsed entries that are known for these keys."""
        with self._lock:
            known = {name: held[0] for name in keys if (held := self._entries.get(name))}
            for name in known:
                self._entries.move_to_end(name)
            return known if version == self.version else {}

    def add_entries(self, version: object, entries: Mapping[str, tuple[StoredEntry, int]]) -> None:
        """Keeps parsed entries. Each comes with its size as stored."""
        with self._lock:
            for name, (entry, size) in entries.items() if version == self.version else ():
                self._drop_entry(name)
                self._entries[name] = entry, size
                self._entry_bytes += size
            while len(self._entries) > _MAX_ENTRIES or self._entry_bytes > _MAX_ENTRY_BYTES:
                self._drop_entry(next(iter(self._entries)))

    def drop_entries(self) -> None:
        with self._lock:
            self._entries.clear()
            self._entry_bytes = 0

    def _drop_entry(self, name: str) -> None:
        if held := self._entries.pop(name, None):
            self._entry_bytes -= held[1]

    def scan(self, version: object, start: str, stop: str, reverse: bool, limit: int) -> Page | None:
        """The first page of a scan, if it is known how the scan begins. The page may be short."""
        with self._lock:
            for span in reversed(self._ranges) if version == self.version else ():
                if span.start < stop <= span.stop if reverse else span.start <= start < span.stop:
                    rows = span.rows[span.place(start) : span.place(stop)][:: -1 if reverse else 1]
                    is_whole = len(rows) <= limit and span.start <= start and stop <= span.stop
                    if is_whole or rows:
                        return Page(rows[:limit], None if is_whole else rows[:limit][-1].key)
        return None

    def add_page(self, version: object, start: str, stop: str, reverse: bool, page: Page) -> None:
        if page.resume is not None:
            start, stop = (page.resume, stop) if reverse else (start, page.resume + " ")
        span = _Range(start, stop, list(page.rows)[:: -1 if reverse else 1], sum(map(_size, page.rows)))
        with self._lock:
            if version == self.version and span.size <= _MAX_RANGE_BYTES:
                others = [each for each in self._ranges if not (start <= each.start and each.stop <= stop)]
                self._ranges = [*others, span][-_MAX_RANGES:]

    def _keep(self, name: str, row: Row | None) -> None:
        if name in self._rows:
            self._size -= _size(self._rows.pop(name))
        if _size(row) <= _MAX_ROW_BYTES:
            self._rows[name] = row
            self._size += _size(row)
        while self._size > _MAX_SINGLE_BYTES:
            self._size -= _size(self._rows.popitem(last=False)[1])


def _size(row: Row | None) -> int:
    return _ROW_OVERHEAD + (len(row.value) if row else 0)


class WarmSpaces:
    """Limits how many of a store's spaces have rows cached, and for how long.

    It holds each cache's owner, so that the cache lasts from one of the caller's handles to the next.
    """

    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Starts empty, as each space starts a new cache."""
        self._lock = threading.Lock()
        self._used: OrderedDict[RowCache, tuple[float, object]] = OrderedDict()
        """When each cache was last used, and its owner."""

    def touch(self, cache: RowCache, owner: object) -> None:
        """Notes a use, and empties the caches that have gone unused for too long, or are too many."""
        now = time.monotonic()
        with self._lock:
            self._used[cache] = now, owner
            self._used.move_to_end(cache)
            if older := next(islice(reversed(self._used), _SPACES_WITH_PARSED_ENTRIES, None), None):
                older.drop_entries()
            while (
                len(self._used) > _MAX_WARM_SPACES or next(iter(self._used.values()))[0] < now - _WARM_SECONDS
            ):
                self._used.popitem(last=False)[0].reset(None)

    def clear(self) -> None:
        with self._lock:
            while self._used:
                self._used.popitem()[0].reset(None)


class CachingReader:
    """Reads through the cache for as long as that is at this head, and otherwise straight from `reader`."""

    def __init__(self, reader: RowReader, cache: RowCache, head: Head) -> None:
        self._reader, self._cache, self._version = reader, cache, head.version

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        known = self._cache.get(self._version, keys)
        if missing := [name for name in keys if name not in known]:
            fetched: dict[str, Row | None] = {
                **dict.fromkeys(missing),
                **self._reader.get(partition, missing),
            }
            self._cache.add(self._version, fetched)
            known |= fetched
        return {name: row for name in keys if (row := known[name])}

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        if (page := self._cache.scan(self._version, start, stop, reverse, limit)) is None:
            page = self._reader.scan(partition, start, stop, reverse=reverse, limit=limit)
            self._cache.add_page(self._version, start, stop, reverse, page)
        return page
