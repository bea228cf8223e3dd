"""Writes the stored index. This file has three parts.

- New entries are analysed and embedded in batches: `next_words`, `next_vectors` and `save`.
- Missing vectors are filled in: `retry`. They are those of passages that the embedder refused, and of the later
  passages of a very long text. A round of retries scans a block store from its first missing vector to its end,
  in bounded steps. Rounds back off but never stop, since a refusal may be temporary.
- A damaged index is rebuilt: `repair_index`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple, Self

from wellkept._base.errors import StoreError, StoreUnavailable
from wellkept._base.immutable import immutable
from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.rows import batched, scan_rows
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._search.analysis import PASSAGE_CHARS, analyse, passages, recallable
from wellkept._search.blocks import (
    BLOCK_ENTRIES,
    INDEX,
    REBUILT,
    WATERMARKS,
    WORDS,
    Block,
    BlockStore,
    block_stores,
    outdated,
)
from wellkept._search.embedding import MAX_PASSAGES, Vectoriser
from wellkept.storage.keys import after, key
from wellkept.storage.port import Backend

_PASSAGES_TO_ANALYSE = 256
"""Analysis holds the GIL, so the batch size bounds how long it can delay another thread's call."""
_PASSAGES_TO_EMBED = 64

Revision = tuple[str, int]
"""Identifies one text of an entry by id and `seq`. An id survives a rewrite, and a `seq` is reused after an erase."""

RETRIES = "index_gaps"
"""A key in the head's state: the `RetryState` of each vector store."""

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 5, 24 * 3600
_ROUNDS_ON_DEMAND = 12
"""Until this many rounds have failed, `flush` starts a round without waiting for it to be due."""
_BLOCKS_PER_STEP, _PASSAGES_PER_STEP, _VECTORS_PER_STEP = 64, 64, 256
_FORMAT_1_MAX_PASSAGES = 16
"""Stores of format 1 have vectors for only this many passages, so an entry with exactly this many may lack some."""


@immutable
class Batch:
    """The recallable entries after `after` and up to `through`, each with its index block."""

    block_store: BlockStore
    after: int
    through: int
    stored_entries: Sequence[StoredEntry]
    blocks: Sequence[Block]


def revision(entry: StoredEntry) -> Revision:
    return entry.id, entry.seq


def keep_index_in_step(tx: Transaction) -> None:
    """Runs before each commit: removes deleted entries from every block store, and re-analyses revised ones."""
    removed: dict[int, Block | None] = {seq: None for seq, each in tx.removed.items() if each.searchable}
    removed |= dict.fromkeys(tx.unindexed)
    indexed = WORDS.watermark(tx.head)
    revised = {seq: analyse(each) for seq, each in tx.revised.items() if seq <= indexed and recallable(each)}
    for block_store in block_stores(tx.head):
        block_store.amend(tx, removed | revised if block_store == WORDS else removed)


def next_words(snapshot: Snapshot, after: int) -> Batch:
    """Analyses the next batch of entries."""
    stored_entries, through = _next_entries(snapshot, after, _PASSAGES_TO_ANALYSE, _PASSAGES_TO_ANALYSE)
    return Batch(WORDS, after, through, stored_entries, [*map(analyse, stored_entries)])


def next_vectors(
    snapshot: Snapshot,
    block_store: BlockStore,
    after: int,
    vectoriser: Vectoriser,
    known: Mapping[Revision, Block],
) -> Batch | None:
    """Embeds the next batch of entries, reusing the vectors in `known`.

    If the embedder fails, the batch ends there, or is None if it would be empty.
    """
    stored_entries, through = _next_entries(snapshot, after, _PASSAGES_TO_EMBED, MAX_PASSAGES)
    fresh = iter(vectoriser.blocks([each for each in stored_entries if revision(each) not in known]))
    blocks = list(
        takewhile(bool, (known.get(revision(each)) or next(fresh, None) for each in stored_entries))
    )
    if len(blocks) < len(stored_entries):
        if not blocks:
            return None
        stored_entries = stored_entries[: len(blocks)]
        through = stored_entries[-1].seq
    return Batch(block_store, after, through, stored_entries, [block for block in blocks if block])


def save(space_store: SpaceStore, made_at: Head, batches: Sequence[Batch]) -> Head:
    """Stores the batches, except those that another process has stored meanwhile. Returns the new head."""

    def decide(tx: Transaction) -> Head:
        for batch in batches:
            if tx.head.epoch == made_at.epoch and batch.block_store.watermark(tx.head) == batch.after:
                blocks = batch.blocks if tx.head.commit == made_at.commit else _up_to_date_blocks(tx, batch)
                batch.block_store.extend(tx, blocks, through=batch.through)
                if batch.block_store != WORDS:
                    _record_gaps(tx, batch.block_store, blocks, through=batch.through)
                elif not batch.after:
                    for block_store in outdated(tx.head):
                        block_store.drop(tx)
        return tx.outcome()[0]

    return space_store.write(decide)


def _up_to_date_blocks(tx: Transaction, batch: Batch) -> list[Block]:
    """The batch's blocks, updated for the entries that were forgotten or revised since it was made."""
    made = {each.seq: (each, block) for each, block in zip(batch.stored_entries, batch.blocks, strict=True)}
    return [
        analyse(now) if batch.block_store == WORDS and now != made[now.seq][0] else made[now.seq][1]
        for now in tx.stored_entries(made, expired=True)
        if recallable(now)
    ]


def _next_entries(
    snapshot: Snapshot, after: int, room: int, max_per_entry: int
) -> tuple[list[StoredEntry], int]:
    """The next recallable entries, about `room` passages in all, and the `seq` up to which the log was read."""
    stored_entries = []
    for entry in snapshot.arrivals(after=after, expired=True, page=BLOCK_ENTRIES):
        if recallable(entry):
            stored_entries.append(entry)
            room -= min(1 + len(entry.text) // PASSAGE_CHARS, max_per_entry)
            if room <= 0:
                return stored_entries, entry.seq
    return stored_entries, snapshot.head.seq


@immutable
class RetryState:
    """The progress of retrying refused passages, for one vector store."""

    complete: int = 0
    """No entry up to this `seq` lacks a vector."""
    cursor: int = 0
    """The `seq` that the current round has reached, or zero between rounds."""
    failures: int = 0
    due: float = 0
    """When the next round begins, as a timestamp of the store's clock."""

    @classmethod
    def of(cls, head: Head, block_store: BlockStore) -> Self:
        return cls(**head.state.get(RETRIES, {}).get(block_store.name, {}))

    def save(self, tx: Transaction, block_store: BlockStore) -> None:
        stored = {name: value for name, value in asdict(self).items() if value}
        tx.state[RETRIES] = tx.state.get(RETRIES, {}) | {block_store.name: stored}


def may_lack_vectors(head: Head, block_store: BlockStore) -> bool:
    return RetryState.of(head, block_store).complete < block_store.watermark(head)


def _record_gaps(tx: Transaction, block_store: BlockStore, blocks: Sequence[Block], *, through: int) -> None:
    """Updates the retry state for blocks that are being appended, which may lack some vectors."""
    state = RetryState.of(tx.head, block_store)
    lacking = next((block.first for block in blocks if _gaps(block, block_store)), None)
    if not may_lack_vectors(tx.head, block_store):
        RetryState(complete=through if lacking is None else lacking - 1).save(tx, block_store)
    elif lacking is not None:
        replace(state, failures=0, due=0).save(tx, block_store)


def retry(
    space_store: SpaceStore, block_store: BlockStore, vectoriser: Vectoriser, *, on_demand: bool
) -> float | None:
    """Takes one step of a round, if one is due. Returns the seconds until the next, or None if no vector is missing."""
    snapshot = space_store.read()
    if not may_lack_vectors(snapshot.head, block_store):
        return None
    state = RetryState.of(snapshot.head, block_store)
    wait = state.due - snapshot.now.timestamp()
    early = on_demand and state.failures < _ROUNDS_ON_DEMAND
    if 0 < wait <= _LONGEST_DELAY_SECONDS and not (state.cursor or early):
        return wait
    lacking, through = _next_lacking(snapshot, block_store, max(state.complete, state.cursor))
    filled, refused, interrupted, unfinished = _fill(snapshot, block_store, lacking, vectoriser)
    if unfinished:
        through = unfinished - 1
    if state.cursor <= state.complete:
        state = replace(state, complete=min(refused) - 1 if refused else through)
    state, delay = _after_step(snapshot, block_store, state, through, interrupted=interrupted)

    def decide(tx: Transaction) -> None:
        if tx.head.epoch == snapshot.head.epoch:
            # `amend` skips any entry that has been forgotten meanwhile.
            block_store.amend(tx, filled)
            if filled:
                tx.state[REBUILT] = tx.head.number
            if RetryState.of(tx.head, block_store) == RetryState.of(snapshot.head, block_store):
                state.save(tx, block_store)

    space_store.write(decide)
    return vectoriser.retry_delay() if interrupted else delay


def _after_step(
    snapshot: Snapshot, block_store: BlockStore, state: RetryState, through: int, *, interrupted: bool
) -> tuple[RetryState, float | None]:
    """The state to store, and the seconds until the next step. An outage does not count as a failed round."""
    end = block_store.watermark(snapshot.head)
    if state.complete >= end:
        return RetryState(complete=end), None
    if interrupted:
        return state, None
    if through < end:
        return replace(state, cursor=through), 0
    delay = min(_FIRST_DELAY_SECONDS * 2 ** min(state.failures, 32), _LONGEST_DELAY_SECONDS)
    return RetryState(state.complete, 0, state.failures + 1, snapshot.now.timestamp() + delay), delay


def _next_lacking(snapshot: Snapshot, block_store: BlockStore, after: int) -> tuple[dict[int, Block], int]:
    """The next entries that lack a vector, by `seq`, and the `seq` up to which the store was scanned."""
    lacking: dict[int, Block] = {}
    room = _PASSAGES_PER_STEP
    blocks = block_store.read(snapshot, after=after)
    for entry in (entry for block in islice(blocks, _BLOCKS_PER_STEP) for entry in block.split()):
        after = entry.first
        gaps = _gaps(entry, block_store)
        if gaps or len(entry.columns[0]) == _FORMAT_1_MAX_PASSAGES * block_store.dimensions:
            lacking[entry.first] = entry
            room -= len(gaps) or 1
            if room <= 0:
                return lacking, after
    return lacking, after if next(blocks, None) else block_store.watermark(snapshot.head)


class _Filled(NamedTuple):
    """The outcome of one step of a round."""

    blocks: dict[int, Block | None]
    """The blocks that changed, by `seq`."""
    refused: set[int]
    """The `seq`s of the entries with a passage that got no vector."""
    interrupted: bool = False
    """Whether the embedder failed partway."""
    unfinished: int | None = None
    """The `seq` of the entry at which the next step must continue, if this one had no room for all of it."""


def _fill(
    snapshot: Snapshot, block_store: BlockStore, lacking: dict[int, Block], vectoriser: Vectoriser
) -> _Filled:
    """Embeds the missing passages, until `_VECTORS_PER_STEP` of them have succeeded."""
    old = {seq: list(_vectors(block, block_store)) for seq, block in lacking.items()}
    new = {seq: list(vectors) for seq, vectors in old.items()}
    wanted: list[tuple[int, int, str]] = []
    for entry in snapshot.stored_entries(lacking, expired=True):
        texts, vectors = vectoriser.texts_to_embed(entry.text), new[entry.seq]
        vectors += [bytes(block_store.dimensions)] * (len(texts) - len(vectors))
        wanted += [(entry.seq, place, text) for place, text in enumerate(texts) if not any(vectors[place])]
    refused: set[int] = set()
    made, interrupted, unfinished = 0, False, None
    for batch in batched(wanted, _PASSAGES_PER_STEP):
        if made >= _VECTORS_PER_STEP:
            unfinished = batch[0][0]
            break
        results = vectoriser.embed([text for _, _, text in batch])
        for (seq, place, _), vector in zip_longest(batch, results):
            if vector and any(vector):
                new[seq][place], made = vector, made + 1
            elif vector is None:
                refused.add(seq)
        if interrupted := len(results) < len(batch):
            break
    changed = {seq for seq in new if new[seq] != old[seq]}
    return _Filled(
        {seq: Block.of(seq, b"".join(new[seq])) for seq in changed}, refused, interrupted, unfinished
    )


def _gaps(entry: Block, block_store: BlockStore) -> list[int]:
    """The positions of an entry's passages that have no vector."""
    return [place for place, vector in enumerate(_vectors(entry, block_store)) if not any(vector)]


def _vectors(entry: Block, block_store: BlockStore) -> Iterator[bytes]:
    column, size = entry.columns[0], block_store.dimensions
    return (column[start : start + size] for start in range(0, len(column), size))


def repair_index(backend: Backend, space_store: SpaceStore) -> None:
    """Deletes the word index and every damaged row, so that background work builds them again.

    Lost vectors become zeros, which `retry` fills in. It is safe to interrupt and to repeat.
    """
    space_store.write(partial(_keep_intact_vectors, backend, space_store.partition), cached=False)
    snapshot = space_store.read()
    if not _vector_block_stores(snapshot):
        return
    # Read most entries before the transaction, because it restarts whenever someone else writes.
    known = _recallable(snapshot.arrivals(expired=True))

    def decide(tx: Transaction) -> None:
        if tx.head.epoch == snapshot.head.epoch:
            wanted = known | _recallable(tx.arrivals(after=snapshot.head.seq, expired=True))
            for block_store in _vector_block_stores(tx):
                _reconcile(tx, block_store, wanted)
            tx.state.pop(RETRIES, None)
            tx.state[REBUILT], tx.leaves_work = tx.head.number, True

    space_store.write(decide, cached=False)


def _keep_intact_vectors(backend: Backend, partition: str, tx: Transaction) -> None:
    """Deletes all index rows except intact vector blocks. It scans raw keys, so unreadable rows are deleted too."""
    kept = _vector_block_stores(tx)
    epoch = key("in", tx.head.epoch)
    for row in scan_rows(backend, partition, epoch + INDEX, after(epoch + INDEX), page=32):
        name = row.key.removeprefix(epoch)
        # A large row must be read before its chunks can be deleted, so read every row.
        block = _intact_block(tx, name)
        if not (block and any(name.startswith(block_store.prefix) for block_store in kept)):
            tx.rows.delete(name)
    if WATERMARKS in tx.state:
        tx.state[WATERMARKS] = {block_store.name: block_store.watermark(tx.head) for block_store in kept}
        tx.state[REBUILT], tx.leaves_work = tx.head.number, True


def _intact_block(tx: Transaction, name: str) -> Block | None:
    try:
        return Block.from_bytes(tx.rows.get([name]).get(name, b""))
    except StoreUnavailable:
        raise
    except StoreError:
        return None


def _reconcile(tx: Transaction, block_store: BlockStore, wanted: set[int]) -> None:
    """Makes a vector store match the `wanted` entries: removes extra ones, and inserts zeros for missing ones."""
    held = {entry.first for block in block_store.read(tx, after=0) for entry in block.split()}
    block_store.amend(tx, dict.fromkeys(held - wanted))
    missing = sorted(seq for seq in wanted - held if seq <= block_store.watermark(tx.head))
    block_store.insert(
        tx,
        [
            Block.of(each.seq, bytes(block_store.dimensions * len(passages(each.text))))
            for each in tx.stored_entries(missing, expired=True)
            if recallable(each)
        ],
    )


def _vector_block_stores(snapshot: Snapshot) -> list[BlockStore]:
    return [block_store for block_store in block_stores(snapshot.head) if block_store.dimensions]


def _recallable(stored_entries: Iterable[StoredEntry]) -> set[int]:
    return {each.seq for each in stored_entries if recallable(each)}
