"""One space's index in memory, with its words and vectors, and how it is kept up to date with the store."""

from collections.abc import Collection, Iterable

import numpy as np
import simsimd

from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.journal import Changes
from wellkept._engine.rows import batched
from wellkept._engine.snapshot import Snapshot
from wellkept._search.analysis import analyse, recallable
from wellkept._search.blocks import REBUILT, WORDS, Block, BlockStore
from wellkept._search.embedding import MAX_PASSAGES, Vectoriser
from wellkept._search.indexing import Revision, next_vectors, revision
from wellkept._search.query import PrivateChat
from wellkept._search.word_index import Array, Table, WordIndex, directory_of, without_private

_ROWS_PER_SUM = 256
"""This many int8 values cannot overflow an int16 sum, which is three times as fast as an int64 sum."""
_SHRINKAGE = 8
"""Shrinks the mean vector towards zero, as if this many zero vectors were included.

The mean of a few vectors is mostly their own content, which must not be subtracted.
"""

_LEAST_SQUARED_LENGTH = 1e-3
_WORD_BLOCKS_AT_ONCE = 2048
_VECTOR_BLOCKS_AT_ONCE = 32
"""Small enough that the blocks stay in the CPU cache while they are joined, measured and copied."""
_OVERHEAD_BYTES = 12_000


class Index:
    """The in-memory index of one space. It is not thread-safe: `IndexCache` gives it to one thread at a time.

    Its content is the same whether it was updated change by change or loaded from scratch.

    It leaves out private messages, so they affect no statistic. A private chat searches an index of its own, which
    has that chat's messages too.
    """

    def __init__(self, private_chat: PrivateChat | None = None) -> None:
        self._private_chat = private_chat
        self._reset()

    def _reset(self) -> None:
        self.words = WordIndex()
        self.vectors: VectorIndex | None = None
        self.unsaved: dict[Revision, Block] = {}
        """Vectors that a search computed and that are not stored yet.

        Other threads read this, so replace it and never mutate it.
        """
        self.compactions = 0
        """How many times entries have been removed since the last search."""
        self._head: Head | None = None
        self._block_store: BlockStore | None = None
        self._analysed = self._embedded = 0
        """The `seq` up to which entries are in `words`, and in `vectors`."""

    @property
    def nbytes(self) -> int:
        vectors = self.vectors.rows.nbytes if self.vectors else 0
        return (
            _OVERHEAD_BYTES + self.words.nbytes + vectors + sum(each.size for each in self.unsaved.values())
        )

    def follow_changes(self, snapshot: Snapshot) -> None:
        """Applies the removals and revisions in the journal.

        If the journal does not go back far enough, it resets.
        """
        old, head = self._head, snapshot.head
        if old and (old.epoch, old.commit) == (head.epoch, head.commit):
            return
        same_rows = old and old.state.get(REBUILT) == head.state.get(REBUILT)
        changes = snapshot.changes_since(old) if old and same_rows else None
        if changes is not None:
            self._apply(snapshot, changes)
        elif old:
            self._reset()
        self._head = head

    def follow_words(self, snapshot: Snapshot) -> None:
        """Brings the words up to date with the snapshot. Entries that the stored index lacks are analysed here."""
        self.follow_changes(snapshot)
        self.compactions = 0
        if self._analysed < snapshot.head.seq:
            own = self._private_chat.seqs(snapshot, after=self._analysed) if self._private_chat else set()
            self._add_words(WORDS.read(snapshot, after=self._analysed), own)
            after = max(self._analysed, WORDS.watermark(snapshot.head))
            unindexed = filter(recallable, snapshot.arrivals(after=after, expired=True))
            self._add_words(map(analyse, unindexed), own)
            self._analysed = snapshot.head.seq

    def follow_vectors(self, snapshot: Snapshot, vectoriser: Vectoriser) -> None:
        """Loads newly stored vectors, and embeds one batch of the entries that have none yet."""
        if not (block_store := vectoriser.block_store(snapshot.head)):
            return
        if self.vectors is None or block_store != self._block_store:
            self.vectors, self._block_store, self._embedded = (
                VectorIndex(vectoriser.dimensions),
                block_store,
                0,
            )
            self.vectors.rows.reserve(self.words.count_passages(MAX_PASSAGES))
        self._add_vectors(self.vectors, block_store.read(snapshot, after=self._embedded))
        stored = block_store.watermark(snapshot.head)
        self._embedded = max(self._embedded, stored)
        self.unsaved = {entry: block for entry, block in self.unsaved.items() if block.first > stored}
        if self._embedded < snapshot.head.seq and (
            batch := next_vectors(snapshot, block_store, self._embedded, vectoriser, {})
        ):
            self._add_vectors(self.vectors, batch.blocks)
            self._embedded = batch.through
            self.unsaved = self.unsaved | dict(
                zip(map(revision, batch.stored_entries), batch.blocks, strict=True)
            )

    def _apply(self, snapshot: Snapshot, changes: Changes) -> None:
        self.compactions += bool(changes.removed)
        if changes.removed and (kept := self.words.remove(changes.removed)) is not None and self.vectors:
            self.vectors.keep(kept)
            self.unsaved = {
                entry: each for entry, each in self.unsaved.items() if each.first not in changes.removed
            }
        revised = snapshot.stored_entries(
            (seq for seq in changes.revised if seq <= self._analysed), expired=True
        )
        revised = [each for each in revised if recallable(each)]
        if any(each.private and self._belongs(each) != self.words.has(each.seq) for each in revised):
            self._reset()  # A message that forks share has joined or left this private chat.
        elif blocks := [analyse(each) for each in revised if self._belongs(each)]:
            self.words.revise(Block.join(blocks))

    def _belongs(self, entry: StoredEntry) -> bool:
        return not entry.private or (self._private_chat is not None and self._private_chat.holds(entry))

    def _add_words(self, blocks: Iterable[Block], own: Collection[int]) -> None:
        """Adds the entries that are not private, and the private ones whose `seq` is in `own`."""
        for batch in batched(blocks, _WORD_BLOCKS_AT_ONCE):
            if kept := without_private(Block.join(batch), keep=own):
                self.words.add(Block.join(kept))

    def _add_vectors(self, vectors: "VectorIndex", blocks: Iterable[Block]) -> None:
        for batch in batched(blocks, _VECTOR_BLOCKS_AT_ONCE):
            vectors.add(Block.join(batch), self.words.entries["seq"])


class VectorIndex:
    """The int8 vectors of a space: one row for each embedded passage, in order of arrival."""

    def __init__(self, dimensions: int) -> None:
        self.rows = Table(
            entry=np.empty(0, np.intp),
            vector=np.empty((0, dimensions), np.int8),
            norm=np.empty(0, np.float32),
        )
        # Integer sums, so that the mean does not depend on the order in which vectors were added and removed.
        self._sum = np.zeros(dimensions, np.int64)
        self._sum_of_norms = 0

    def add(self, block: Block, seqs: Array) -> None:
        """Adds a block's vectors. `seqs` is the word index's `seq` column, and entries not in it are skipped."""
        owners, sizes = directory_of(block).T
        vectors = np.frombuffer(block.columns[0], np.int8).reshape(-1, len(self._sum))
        owners = owners.repeat(sizes // len(self._sum))
        entries = seqs.searchsorted(owners).clip(max=len(seqs) - 1)
        if not (known := seqs[entries] == owners).all():
            entries, vectors = entries[known], vectors[known]
        if len(vectors):
            norms = np.sqrt(np.array(simsimd.dot(vectors, vectors), ndmin=1)).clip(min=1).astype(np.float32)
            self.rows.append(entry=entries, vector=vectors, norm=norms)
            self._update_sums(vectors, norms, 1)

    def keep(self, kept_entries: Array) -> None:
        """Drops the vectors of the entries that the mask leaves out, and renumbers the rest."""
        kept = kept_entries[self.rows["entry"]]
        self._update_sums(self.rows["vector"][~kept], self.rows["norm"][~kept], -1)
        self.rows.keep(kept)
        self.rows["entry"][:] = (kept_entries.cumsum() - 1)[self.rows["entry"]]

    def similarities(self, query: bytes) -> Array:
        """The query's cosine with each passage, after subtracting the space's mean vector to remove what all share."""
        count = len(self.rows)
        vector = np.frombuffer(query, np.int8).astype(float)
        if not count or not vector.any():
            return np.zeros(count, np.float32)
        mean = self._mean()
        centred = vector / np.sqrt(vector @ vector) - mean
        scale = 127 / np.abs(centred).max()
        probe = np.rint(centred * scale).astype(np.int8)
        dots = np.asarray(simsimd.cdist(probe[None], self.rows["vector"], "dot", out_dtype="float32"))[0]
        spread = np.sqrt((centred @ centred) * max(1 - mean @ mean, 1e-3))
        cosines: Array = (dots / self.rows["norm"] - float(scale * centred @ mean)) / float(scale * spread)
        return cosines

    def pairwise_cosines(self, entries: Array, places: Array) -> Array:
        """Mean-centred cosines between entries' first passages: `entries[places]` against all of `entries`."""
        rows = self.rows["entry"].searchsorted(entries).clip(max=len(self.rows) - 1)
        vectors, norms, mean = self.rows["vector"][rows], self.rows["norm"][rows].astype(float), self._mean()
        # For unit vectors, (a - m)·(b - m) = a·b - a·m - b·m + m·m. So the products stay in int8, which is quicker.
        dots = np.asarray(simsimd.cdist(vectors[places], vectors, "dot")) / norms / norms[places, None]
        shifts = vectors @ mean / norms - mean @ mean / 2
        lengths = np.sqrt(np.maximum(1 - 2 * shifts, _LEAST_SQUARED_LENGTH))
        # An entry with no vector gets a similarity of zero.
        lengths[self.rows["entry"][rows] != entries] = np.inf
        cosines: Array = (dots - shifts - shifts[places, None]) / lengths / lengths[places, None]
        return cosines

    def _mean(self) -> Array:
        return self._sum * (len(self.rows) / (len(self.rows) + _SHRINKAGE) / self._sum_of_norms)

    def _update_sums(self, vectors: Array, norms: Array, sign: int) -> None:
        for start in range(0, len(vectors), _ROWS_PER_SUM):
            total = vectors[start : start + _ROWS_PER_SUM].sum(axis=0, dtype=np.int16)
            self._sum += sign * total.astype(np.int64)
        self._sum_of_norms += sign * int(norms.astype(np.int64).sum())
