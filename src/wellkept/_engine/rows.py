"""Reading and writing the rows of a space, a page at a time and with values of any size.

A value that is too large for one row is split into pieces, and its own row then says where they are.
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from wellkept._base.checks import checked_count
from wellkept._base.errors import StoreDamaged
from wellkept._base.immutable import immutable
from wellkept._base.values import dumps, loads
from wellkept._engine.address import REMEDY, decoding
from wellkept._engine.cache import CachingReader, RowCache
from wellkept._engine.head import Head, new_token
from wellkept._engine.journal import ConsistentReader, catch_up
from wellkept.storage.keys import after, key
from wellkept.storage.port import MAX_KEY_LENGTH, MAX_VALUE_BYTES, Backend, Delete, Put, Row, RowReader

T = TypeVar("T")

PAGE_ROWS = 256

_INLINE, _SPLIT = b"=", b">"
_PIECE_BYTES = MAX_VALUE_BYTES - 2 * MAX_KEY_LENGTH  # Leaves room for its key when it is staged.
_MOST_PIECES = 100_000  # Far more than any value has. A larger count is damage.
PIECES = "z-piece"  # Sorts last, so that a purge deletes a row before its pieces.


class Rows:
    """Reads a space's rows and joins the pieces of large values. Keys are given without the epoch's prefix."""

    def __init__(self, backend: Backend, partition: str, head: Head, cache: RowCache | None = None) -> None:
        self._backend = backend
        self._direct = ConsistentReader(backend, head)
        self.reader: RowReader = CachingReader(self._direct, cache, head) if cache else self._direct
        self._partition = partition
        self._prefix = key("in", head.epoch)

    def catch_up(self) -> None:
        """Call it after finding a reference to a missing row. Later reads show the commit that removed it."""
        catch_up(self._backend, self._partition)
        self.reader = self._direct

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = [self._prefix + each for each in dict.fromkeys(keys)]
        return dict(self._joined(self.reader.get(self._partition, wanted).values())) if wanted else {}

    def scan(
        self,
        prefix: str,
        *,
        start: str = "",
        stop: str = "",
        reverse: bool = False,
        page: int = PAGE_ROWS,
    ) -> Iterator[tuple[str, bytes]]:
        """The rows under `prefix`, or only those from `prefix + start` up to `prefix + stop`."""
        prefix = self._prefix + prefix
        end = prefix + stop if stop else after(prefix)
        rows = scan_rows(self.reader, self._partition, prefix + start, end, reverse=reverse, page=page)
        return self._joined(rows)

    def _joined(self, rows: Iterable[Row]) -> Iterator[tuple[str, bytes]]:
        for row in rows:
            if (value := self._join(row)) is not None:
                yield row.key[len(self._prefix) :], value

    def _join(self, row: Row) -> bytes | None:
        caught_up_at = None
        while names := piece_keys(row):
            pieces = self._direct.get(self._partition, names)
            if len(pieces) == len(names):
                return b"".join(pieces[name].value for name in names)
            if caught_up_at == row.version:
                raise StoreDamaged(f"Part of a large value is missing from the store. {REMEDY}")
            catch_up(self._backend, self._partition)
            caught_up_at = row.version
            newer = self._direct.get(self._partition, [row.key]).get(row.key)
            if newer is None:
                return None
            row = newer
        return row.value[1:]


class DraftRows(Rows):
    """A transaction's rows: its writes are buffered, and its reads see them. A scan does not find newly added
    rows.
    """

    def __init__(self, backend: Backend, partition: str, head: Head, cache: RowCache | None = None) -> None:
        super().__init__(backend, partition, head, cache)
        self._draft: dict[str, bytes | None] = {}
        self._pieces: dict[str, list[str]] = {}
        self._read: dict[str, dict[str, bytes]] = {}
        """A cache of rows that were read singly, such as a chat's header, which several steps of a write ask
        for.
        """

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        keys = list(keys)
        if len(keys) == 1 and keys[0] not in self._draft:
            if keys[0] not in self._read:
                self._read[keys[0]] = super().get(keys)
            return dict(self._read[keys[0]])
        found = super().get(each for each in keys if each not in self._draft)
        return found | {each: value for each in keys if (value := self._draft.get(each)) is not None}

    def put(self, name: str, value: bytes) -> None:
        """A row that may hold a large value must be read before it is replaced, or its pieces would stay."""
        self._draft[name] = value

    def delete(self, name: str) -> None:
        """As with `put`, read it first if it may be large."""
        self._draft[name] = None

    def writes(self) -> list[Put | Delete]:
        """The buffered writes, ordered so that a row is never visible without its pieces, even over several
        commits.
        """
        pieces: list[Put] = []
        rows: list[Put | Delete] = []
        stale: list[Delete] = []
        for name, value in self._draft.items():
            full = self._prefix + name
            stale.extend(map(Delete, self._pieces.get(full, ())))
            if value is None:
                rows.append(Delete(full))
            elif len(value) <= _PIECE_BYTES:
                rows.append(Put(full, _INLINE + value))
            else:
                stem = self._prefix + key(PIECES, new_token())
                starts = range(0, len(value), _PIECE_BYTES)
                pieces.extend(
                    Put(stem + key(n), value[at : at + _PIECE_BYTES]) for n, at in enumerate(starts)
                )
                rows.append(Put(full, _SPLIT + dumps([stem, len(starts)])))
        return [*pieces, *rows, *stale]

    def _join(self, row: Row) -> bytes | None:
        if names := piece_keys(row):
            self._pieces[row.key] = names
        name = row.key[len(self._prefix) :]
        return self._draft[name] if name in self._draft else super()._join(row)


def piece_keys(row: Row) -> list[str]:
    """The keys of a large value's pieces, or an empty list if the row holds its whole value."""
    if row.value.startswith(_INLINE):
        return []
    with decoding():
        stem, count = loads(row.value[1:])
        if not 1 <= count <= _MOST_PIECES:
            raise ValueError
        return [stem + key(number) for number in range(count)]


@immutable
class Paging:
    """The part of a listing that a caller asks for."""

    after: int | None = None
    limit: int | None = None
    newest_first: bool = False

    def __post_init__(self) -> None:
        for name, value in (("after", self.after), ("limit", self.limit)):
            if value is not None:
                checked_count(value, name)

    def take(self, items: Iterable[T]) -> list[T]:
        return list(islice(items, min(self.limit or sys.maxsize, sys.maxsize)))


def scan_rows(
    backend: RowReader, partition: str, start: str, stop: str, *, reverse: bool = False, page: int = PAGE_ROWS
) -> Iterator[Row]:
    """Every row in a range, fetched a page at a time as the caller reads on."""
    while start < stop:
        found = backend.scan(partition, start, stop, reverse=reverse, limit=page)
        yield from found.rows
        if found.resume is None:
            return
        # " " is the lowest printable character, so this is the first key after `resume`.
        start, stop = (start, found.resume) if reverse else (found.resume + " ", stop)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
