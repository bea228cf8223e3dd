"""The stored form of the index. A `Block` holds the data of a few entries, and a `BlockStore` is a series of blocks.

A space has one block store for words, and one for each embedder's vectors.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, islice, pairwise
from operator import attrgetter
from typing import Self

from wellkept._base.errors import StoreDamaged
from wellkept._base.immutable import immutable
from wellkept._engine.head import Head
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept.storage.keys import key

ANALYSER = 4
"""The version of text analysis.

Increase it with any change to passages, terms, cues or columns. Every space's words are then indexed again.
"""
VECTOR_LAYOUT = 2
"""Increase this only if passages are split or vectors are stored differently: users then pay to embed everything
again.
"""
_CHECKSUM_BYTES = 4

BLOCK_ENTRIES = 64
_BLOCK_BYTES = 128_000
_MAX_BYTES_TO_EXTEND = 1500
"""Adding to a block writes all of it again, and DynamoDB charges for each kilobyte."""
REBUILT = "index_rebuilt"
"""A key in the head's state: the number of the last transaction that made cached indexes invalid."""
WATERMARKS = "index"
"""A key in the head's state: the watermark of each block store, by its name."""
INDEX = key("index")


@immutable
class Block:
    """The index data of some entries, in columns of bytes.

    The directory records which bytes belong to which entry. So an entry can be removed without knowing what the
    columns mean.
    """

    directory: bytes
    """For each entry, 64-bit numbers: its `seq`, and its size in each column."""
    columns: tuple[bytes, ...]

    @classmethod
    def of(cls, seq: int, *columns: bytes) -> Self:
        """The block of a single entry."""
        return cls(_numbers(len(columns) + 1).pack(seq, *map(len, columns)), columns)

    @classmethod
    def join(cls, blocks: Sequence["Block"]) -> Self:
        columns = zip(*(block.columns for block in blocks), strict=True)
        return cls(b"".join(block.directory for block in blocks), tuple(map(b"".join, columns)))

    def split(self) -> Iterator["Block"]:
        """A block for each entry."""
        starts = [0] * len(self.columns)
        for seq, *sizes in self._record.iter_unpack(self.directory):
            ends = [start + size for start, size in zip(starts, sizes, strict=True)]
            yield Block.of(
                seq, *(column[a:b] for column, a, b in zip(self.columns, starts, ends, strict=True))
            )
            starts = ends

    @property
    def first(self) -> int:
        """The `seq` of the first entry."""
        return int.from_bytes(self.directory[:8], "little")

    @property
    def last(self) -> int:
        """The `seq` of the last entry."""
        return int.from_bytes(self.directory[-self._record.size :][:8], "little")

    @property
    def entries(self) -> int:
        return len(self.directory) // self._record.size

    @property
    def size(self) -> int:
        return len(self.directory) + sum(map(len, self.columns))

    @property
    def _record(self) -> struct.Struct:
        return _numbers(len(self.columns) + 1)

    def to_bytes(self) -> bytes:
        parts = (self.directory, *self.columns)
        data = b"".join((bytes([len(parts)]), _numbers(len(parts)).pack(*map(len, parts)), *parts))
        return data + _checksum(data)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parses a stored block. Its numbers become array sizes, so any row that fails its checksum is refused."""
        if len(data) <= _CHECKSUM_BYTES or not data.endswith(_checksum(memoryview(data)[:-_CHECKSUM_BYTES])):
            raise StoreDamaged("A row of the index is damaged. Make it again with: wellkept check --rebuild")
        sizes = _numbers(data[0])
        edges = accumulate(sizes.unpack_from(data, 1), initial=1 + sizes.size)
        directory, *columns = (data[start:end] for start, end in pairwise(edges))
        return cls(directory, tuple(columns))


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")


@cache
def _numbers(count: int) -> struct.Struct:
    return struct.Struct(f"<{count}Q")


@immutable
class BlockStore:
    """The stored blocks of one analyser or embedder, in order of arrival.

    A block's key is the `seq` of its original first entry. The key stays the same when entries are removed.
    """

    name: str

    @property
    def dimensions(self) -> int:
        """The length of its vectors, or zero if it holds words.

        A vector store's name is `vectors-LAYOUT-LENGTH-EMBEDDER`.
        """
        return int(self.name.split("-")[2]) if self.name.startswith("vectors-") else 0

    @property
    def prefix(self) -> str:
        return INDEX + key(self.name)

    def watermark(self, head: Head) -> int:
        """The `seq` up to which entries have been indexed. All later ones are pending."""
        seq: int = head.state.get(WATERMARKS, {}).get(self.name, 0)
        return seq

    def read(self, snapshot: Snapshot, *, after: int) -> Iterator[Block]:
        """The stored blocks of the entries after `after`, up to the watermark."""
        watermark = self.watermark(snapshot.head)
        if watermark <= after:
            return
        for block in self._blocks(snapshot, after, watermark):
            if after < block.first and block.last <= watermark:
                yield block
            elif after < block.last:
                yield from (entry for entry in block.split() if after < entry.first <= watermark)

    def extend(self, tx: Transaction, entries: Iterable[Block], *, through: int) -> None:
        """Appends entries, and moves the watermark to `through`. They join the last block while that is small."""
        for name, data in islice(tx.rows.scan(self.prefix, reverse=True, page=1), 1):
            if len(data) < _MAX_BYTES_TO_EXTEND:
                self._write(tx, name, Block.from_bytes(data), entries)
                break
        else:
            self._write(tx, "", None, entries)
        tx.state[WATERMARKS] = tx.state.get(WATERMARKS, {}) | {self.name: through}

    def insert(self, tx: Transaction, entries: Sequence[Block]) -> None:
        """Inserts entries that are missing below the watermark. `entries` must be in order."""
        waiting = list(entries)
        while waiting:
            name, block = self._block_for(tx, waiting[-1].first) or ("", None)
            merged = list(block.split()) if block else []
            while waiting and self.prefix + key(waiting[-1].first) >= name:
                merged.append(waiting.pop())
            first, *rest = sorted(merged, key=attrgetter("first"))
            name = name or self.prefix + key(first.first)
            tx.rows.put(name, first.to_bytes())
            self._write(tx, name, first, rest)

    def drop(self, tx: Transaction) -> None:
        for name, _ in tx.rows.scan(self.prefix):
            tx.rows.delete(name)
        tx.state[WATERMARKS] = {name: seq for name, seq in tx.state[WATERMARKS].items() if name != self.name}

    def amend(self, tx: Transaction, changes: Mapping[int, Block | None]) -> None:
        """Replaces entries by `seq`, or removes those that map to None. Only their blocks are rewritten."""
        unvisited = sorted(seq for seq in changes if seq <= self.watermark(tx.head))
        while unvisited and (found := self._block_for(tx, unvisited[-1])):
            name, block = found
            entries = list(block.split())
            kept = [entry for old in entries if (entry := changes.get(old.first, old))]
            if not kept:
                tx.rows.delete(name)
            elif kept != entries:
                tx.rows.put(name, Block.join(kept).to_bytes())
            while unvisited and self.prefix + key(unvisited[-1]) >= name:
                unvisited.pop()

    def _write(self, tx: Transaction, name: str, block: Block | None, entries: Iterable[Block]) -> None:
        """Adds entries to the block that is stored under `name` while it has room, and then to new blocks."""
        grown: dict[str, list[Block]] = {}
        count, size = (block.entries, block.size) if block else (BLOCK_ENTRIES, 0)
        for entry in entries:
            if count >= BLOCK_ENTRIES or size + entry.size > _BLOCK_BYTES:
                name, block, count, size = self.prefix + key(entry.first), None, 0, 0
            grown.setdefault(name, [block] if block else []).append(entry)
            count, size = count + 1, size + entry.size
        for name, parts in grown.items():
            tx.rows.put(name, Block.join(parts).to_bytes())

    def _blocks(self, snapshot: Snapshot, after: int, through: int) -> Iterator[Block]:
        if after and (found := self._block_for(snapshot, after)):
            yield found[1]
            if found[1].last >= through:
                return
        for _, data in snapshot.rows.scan(self.prefix, start=key(after + 1), stop=key(through + 1)):
            yield Block.from_bytes(data)

    def _block_for(self, snapshot: Snapshot, seq: int) -> tuple[str, Block] | None:
        """The key and the content of the only block that can contain this `seq`."""
        rows = snapshot.rows.scan(self.prefix, stop=key(seq + 1), reverse=True, page=1)
        return next(((name, Block.from_bytes(data)) for name, data in rows), None)


WORDS = BlockStore(f"words-{ANALYSER}")


def outdated(head: Head) -> list[BlockStore]:
    """The word stores that earlier versions of the analyser made."""
    earlier = {f"words-{number}" for number in range(ANALYSER)}
    return [block_store for block_store in block_stores(head) if block_store.name in earlier]


def block_stores(head: Head) -> list[BlockStore]:
    """All the block stores of a space, including those of other processes' embedders."""
    return [BlockStore(name) for name in head.state.get(WATERMARKS, ())]
