"""Where blocks are stored. A shelf holds what one analyser or one embedder made of a space."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from wellkept.entries import Head, Snapshot, Transaction
from wellkept.recall.blocks import ANALYSER, Block
from wellkept.storage.keys import key

BLOCK_ENTRIES = 64
_BLOCK_BYTES = 128_000
REBUILT = "index_rebuilt"
"""In the head's state: the number of the transaction that last threw the stored index away."""
WATERMARKS = "index"
INDEX = key("index")


@dataclass(frozen=True, slots=True)
class Shelf:
    """Blocks in order of arrival. Each stays under the `seq` that it began with, whatever is cut from it."""

    name: str

    def watermark(self, head: Head) -> int:
        """Every entry up to this `seq` has been dealt with, and all later ones are pending."""
        seq: int = head.state.get(WATERMARKS, {}).get(self.name, 0)
        return seq

    def read(self, snapshot: Snapshot, *, after: int) -> Iterator[Block]:
        """What is stored of the entries from `after` to the watermark."""
        watermark = self.watermark(snapshot.head)
        if watermark <= after:
            return
        for block in self._blocks(snapshot, after, watermark):
            if after < block.first and block.last <= watermark:
                yield block
            elif after < block.last:
                yield from (entry for entry in block.split() if after < entry.first <= watermark)

    def extend(self, tx: Transaction, entries: Iterable[Block], *, through: int) -> None:
        """Tops up the last block, adds new ones, and moves the watermark."""
        name, block = self._holding(tx, self.watermark(tx.head)) or ("", None)
        grown: dict[str, list[Block]] = {}
        count, size = (block.entries, block.size) if block else (BLOCK_ENTRIES, 0)
        for entry in entries:
            if count >= BLOCK_ENTRIES or size + entry.size > _BLOCK_BYTES:
                name, block, count, size = self._prefix + key(entry.first), None, 0, 0
            grown.setdefault(name, [block] if block else []).append(entry)
            count, size = count + 1, size + entry.size
        for name, parts in grown.items():
            tx.rows.put(name, Block.join(parts).to_bytes())
        tx.state[WATERMARKS] = tx.state.get(WATERMARKS, {}) | {self.name: through}

    def amend(self, tx: Transaction, changes: Mapping[int, Block | None]) -> None:
        """Replaces entries, or with None cuts them out. Only the blocks that hold them are touched."""
        unvisited = sorted(seq for seq in changes if seq <= self.watermark(tx.head))
        while unvisited and (found := self._holding(tx, unvisited[-1])):
            name, block = found
            entries = list(block.split())
            kept = [entry for old in entries if (entry := changes.get(old.first, old))]
            if not kept:
                tx.rows.delete(name)
            elif kept != entries:
                tx.rows.put(name, Block.join(kept).to_bytes())
            while unvisited and self._prefix + key(unvisited[-1]) >= name:
                unvisited.pop()

    def _blocks(self, snapshot: Snapshot, after: int, through: int) -> Iterator[Block]:
        if after and (found := self._holding(snapshot, after)):
            yield found[1]
            if found[1].last >= through:
                return
        for _, data in snapshot.rows.scan(self._prefix, start=key(after + 1), stop=key(through + 1)):
            yield Block.from_bytes(data)

    def _holding(self, snapshot: Snapshot, seq: int) -> tuple[str, Block] | None:
        """The one block that can hold this entry, and its key."""
        rows = snapshot.rows.scan(self._prefix, stop=key(seq + 1), reverse=True, page=1)
        return next(((name, Block.from_bytes(data)) for name, data in rows), None)

    @property
    def _prefix(self) -> str:
        return INDEX + key(self.name)


WORDS = Shelf(f"words-{ANALYSER}")


def shelves(head: Head) -> list[Shelf]:
    """Every shelf that a space has, whoever made it."""
    return [Shelf(name) for name in head.state.get(WATERMARKS, ())]
