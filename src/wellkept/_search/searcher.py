"""The entry point of search: `Searcher`, its cache of in-memory indexes, and the optional reranking step."""

import logging
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING

from wellkept._base import forks
from wellkept._base.circuit_breaker import CircuitBreaker
from wellkept._base.errors import EmbedderError, StoreError
from wellkept._base.values import MIB
from wellkept._engine.head import Head
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._messages.message import encodable
from wellkept._search import embedding, indexing
from wellkept._search.blocks import WORDS, BlockStore
from wellkept._search.embedding import EmbedderHealth, Vectoriser, describe_failure, recall_time_limit
from wellkept._search.query import Hit, PrivateChat, Query
from wellkept._secrets.redaction import mask_credentials, mask_passage
from wellkept.embedders import Embedder, OnnxReranker

if TYPE_CHECKING:
    from wellkept._search.index import Index

Reranker = Callable[[str, list[str]], Iterable[float]]
"""Takes a query and passages, and returns a score for each passage, on any scale. Higher is better."""

_RERANKED_HITS = 30
"""How many of the top hits the reranker reads."""
_POINTS_PER_DEVIATION = 0.75

logger = logging.getLogger("wellkept")

DEFAULT_CACHE_BYTES = 256 * MIB
_MAX_QUERY_CHARS = 4000
_LARGE_INDEX_BYTES, _MAX_COMPACTIONS = 4 * MIB, 8
"""Compaction takes time in proportion to the index's size, though far less than loading it again.

So that a long series of deletes stays quick, a large index is dropped after this many with no search between.
"""


class Searcher:
    """Searches the spaces of one store, and is the background job that indexes them.

    With no embedder, it matches by words alone.
    """

    name = "index"
    asks_model = False
    delay = 1.0  # Searches do not wait for this job, so it lets a few messages gather for one commit.

    def __init__(self, embedder: Embedder | None, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        self._embeds = embedder is not None
        self.vectoriser = Vectoriser(embedder)
        self._cache = IndexCache(cache_bytes)

    def search(self, space_stores: Sequence[SpaceStore], query: Query) -> list[Hit]:
        """The best hits across these spaces. It sees every acknowledged write, and writes nothing."""
        if not query.text.strip():
            return []
        texts = [query.text, f"{query.earlier}\n{query.text}"] if query.earlier else [query.text]
        masked = {
            _shortened(text.strip()): _shortened(mask_credentials(text).strip()) if self._embeds else ""
            for text in texts
        }
        embed = cache(self.vectoriser.query)
        hits: list[Hit] = []
        with recall_time_limit():
            for space_store in space_stores[:1] if query.recent_chats else space_stores:
                hits += self._search_one(space_store, query, masked, embed)
                query = replace(query, skip=frozenset(), skip_chat=None, private_chat=None)
        return sorted(hits, key=attrgetter("score"), reverse=True)[: query.k]

    def embedder_health(self) -> EmbedderHealth:
        """The result of the latest call to the embedder. This makes no new call."""
        return self.vectoriser.health

    def probe_embedder(self) -> EmbedderHealth:
        """Embeds a fixed text within a recall's time limit, and reports the result. It never raises."""
        with recall_time_limit():
            self.vectoriser.probe()
        return self.vectoriser.health

    def close(self) -> None:
        """Makes background work stop waiting for an embedder that hangs."""
        self.vectoriser.close()

    def catch_up(self, space_store: SpaceStore) -> bool:
        """Stores one bounded batch of pending work. Returns whether there is more that can be done now."""
        return self._save_batch(space_store)[0]

    def _save_batch(self, space_store: SpaceStore) -> tuple[bool, Head]:
        """Whether there is more to do now, and the head that results."""
        snapshot = space_store.read()
        head = snapshot.head
        batches = []
        if WORDS.watermark(head) < head.seq:
            batches.append(indexing.next_words(snapshot, WORDS.watermark(head)))
        block_store = self.vectoriser.block_store(head) if head.seq else None
        if block_store and block_store.watermark(head) < head.seq:
            index = self._cache.peek(space_store.partition)
            known = index.unsaved if index else {}
            if batch := indexing.next_vectors(
                snapshot, block_store, block_store.watermark(head), self.vectoriser, known
            ):
                batches.append(batch)
        if batches:
            head = indexing.save(space_store, head, batches)
        return any(batch.block_store.watermark(head) < head.seq for batch in batches), head

    def step(self, space_store: SpaceStore, *, on_demand: bool = False) -> float | None:
        """Does one bounded piece of work: new entries first, and then passages that the embedder refused.

        Returns the seconds until more is due, or None if nothing is left.
        """
        more, head = self._save_batch(space_store)
        if more:
            return 0
        if not (self._embeds and head.seq):
            return None
        block_store = self.vectoriser.block_store(head)
        if not block_store or block_store.watermark(head) < head.seq:
            return self.vectoriser.retry_delay()
        if not indexing.may_lack_vectors(head, block_store):
            return None
        return indexing.retry(space_store, block_store, self.vectoriser, on_demand=on_demand)

    def finish(self, space_store: SpaceStore) -> float | None:
        """Like `step`, but does not wait for a retry to be due. `flush` calls this."""
        return self.step(space_store, on_demand=True)

    def kinds(self, known: Collection[str]) -> set[str]:
        """The names of the block stores that this process writes. `known` names existing ones, which it may reuse."""
        block_store = self.vectoriser.block_store_among(map(BlockStore, known))
        return {WORDS.name, block_store.name} if block_store else {WORDS.name}

    def awaits_retry(self, snapshot: Snapshot) -> bool:
        """Whether passages that this embedder refused may still lack their vectors."""
        block_store = self.vectoriser.block_store(snapshot.head) if snapshot.head.seq else None
        return block_store is not None and indexing.may_lack_vectors(snapshot.head, block_store)

    def pending(self, snapshot: Snapshot) -> int:
        """How many entries are not in the stored index yet, including those that wait for a failing embedder."""
        head = snapshot.head
        done = WORDS.watermark(head)
        if self._embeds and done:
            # Counting many spaces must not call a broken embedder once for each.
            with recall_time_limit():
                block_store = None if self.vectoriser.never_worked else self.vectoriser.block_store(head)
            done = min(done, block_store.watermark(head) if block_store else 0)
        return head.seq - done

    def refresh_cache(self, space_store: SpaceStore) -> None:
        """Removes deleted entries from the space's cached index, or drops that index if that is cheaper.

        The indexes of the space's private chats are always dropped, so that a delete's cost does not grow with them.
        """
        self._cache.drop_private(space_store.partition)
        index = self._cache.peek(space_store.partition)
        if index and index.nbytes > _LARGE_INDEX_BYTES and index.compactions >= _MAX_COMPACTIONS:
            self.drop(space_store)
        with suppress(StoreError):  # The whole index is then dropped.
            self._cache.refresh(space_store.partition, lambda index: index.follow_changes(space_store.read()))

    def drop(self, space_store: SpaceStore) -> None:
        """Drops the space's cached indexes."""
        self._cache.drop(space_store.partition)

    def _search_one(
        self,
        space_store: SpaceStore,
        query: Query,
        masked: dict[str, str],
        embed: Callable[[str], bytes | None],
    ) -> list[Hit]:
        """Searches one space. `masked` maps each text to search for to its masked form, for the embedder."""
        from wellkept._search.ranking import best_hits

        known = self._cache.peek(space_store.partition, query.private_chat)
        if self._embeds and known and known.words.chats:
            # Embed before locking the index, so other threads need not wait for the embedder. `embed` caches the
            # result.
            for text in masked.values():
                embed(known.words.without_speakers(text))
        with self._cache.using(space_store.partition, query.private_chat) as index:
            snapshot = space_store.read()
            index.follow_words(snapshot)
            if not index.words.chats:
                return []
            vectors = {text: embed(index.words.without_speakers(safe)) for text, safe in masked.items()}
            if any(vectors.values()):
                index.follow_vectors(snapshot, self.vectoriser)
            return best_hits(snapshot, index, query, vectors)


_CacheKey = tuple[str, str | None]
"""A space's partition, and the id of a private chat or None."""


@dataclass(slots=True)
class _CacheSlot:
    private_chat: PrivateChat | None
    index: "Index | None" = None
    nbytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class IndexCache:
    """An LRU cache of indexes, bounded in bytes. The most recent index stays even if it alone exceeds the limit.

    A space has one index for all its searches, except that each of its private chats has its own.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Starts empty, since another thread may have been halfway through changing an index."""
        self._lock = threading.Lock()
        self._slots: OrderedDict[_CacheKey, _CacheSlot] = OrderedDict()
        self._nbytes = 0

    @contextmanager
    def using(self, partition: str, private_chat: PrivateChat | None = None) -> Iterator["Index"]:
        """Locks a space's index for this thread, creating an empty one if it is not cached."""
        name = _cache_key(partition, private_chat)
        with self._lock:
            slot = self._slots.setdefault(name, _CacheSlot(private_chat))
            self._slots.move_to_end(name)
        with slot.lock, self._changing(name, slot) as index:
            yield index

    def refresh(self, partition: str, update: Callable[["Index"], None]) -> None:
        """Updates an index if it is cached. It never waits: an index that is in use is dropped instead."""
        name = _cache_key(partition)
        if not (slot := self._slots.get(name)):
            return
        if not slot.lock.acquire(blocking=False):
            self.drop(partition)
            return
        try:
            with self._changing(name, slot) as index:
                update(index)
        finally:
            slot.lock.release()

    def peek(self, partition: str, private_chat: PrivateChat | None = None) -> "Index | None":
        slot = self._slots.get(_cache_key(partition, private_chat))
        return slot.index if slot else None

    def drop(self, partition: str) -> None:
        """Drops all of a space's indexes."""
        self._drop(_cache_key(partition))
        self.drop_private(partition)

    def drop_private(self, partition: str) -> None:
        """Drops the indexes of a space's private chats."""
        with self._lock:
            names = [(space, chat) for space, chat in self._slots if space == partition and chat is not None]
        for name in names:
            self._drop(name)

    def _drop(self, name: _CacheKey) -> None:
        with self._lock:
            if slot := self._slots.pop(name, None):
                self._nbytes -= slot.nbytes

    @contextmanager
    def _changing(self, name: _CacheKey, slot: _CacheSlot) -> Iterator["Index"]:
        """Yields the index for changing. If the change raises, the index may be inconsistent, so it is dropped."""
        from wellkept._search.index import Index

        index = slot.index = slot.index or Index(slot.private_chat)
        try:
            yield index
        except BaseException:
            slot.index = None
            self._drop(name)
            raise
        self._account(name, slot, index.nbytes)

    def _account(self, name: _CacheKey, slot: _CacheSlot, nbytes: int) -> None:
        with self._lock:
            if self._slots.get(name) is slot:
                self._nbytes += nbytes - slot.nbytes
                slot.nbytes = nbytes
            while self._nbytes > self._max_bytes and len(self._slots) > 1:
                self._nbytes -= self._slots.popitem(last=False)[1].nbytes


def _cache_key(partition: str, private_chat: PrivateChat | None = None) -> _CacheKey:
    return partition, private_chat.id if private_chat else None


class Reranking:
    """Applies the user's reranker to the top hits. If there is none, or it fails or hangs, the order is unchanged."""

    def __init__(self, reranker: Reranker | None) -> None:
        self._reranker = reranker
        self._warned = False
        self._breaker = CircuitBreaker("reranker")
        self._loading = isinstance(reranker, OnnxReranker)

    def search(self, find: Callable[[Query], list[Hit]], query: Query) -> list[Hit]:
        if self._reranker is None:
            return find(query)
        hits = find(replace(query, k=max(query.k, _RERANKED_HITS)))
        try:
            if len(hits) > 1:
                numbers = self._scores(self._reranker, query, hits[:_RERANKED_HITS])
                hits[:_RERANKED_HITS] = _reranked(hits[:_RERANKED_HITS], numbers)
        except Exception as error:  # noqa: BLE001 - whatever the caller's code raises, recall goes on.
            self._warn(error)
        return hits[: query.k]

    def _scores(self, reranker: Reranker, query: Query, hits: Sequence[Hit]) -> list[float]:
        text, passages = (
            encodable(mask_credentials(query.text)),
            [encodable(_with_speaker(hit)) for hit in hits],
        )
        seconds = embedding.RECALL_SECONDS * (embedding.LOAD_FACTOR if self._loading else 1)
        # Read the result inside the call, so that a generator's work is within the time limit too.
        numbers = self._breaker.call(lambda: [float(each) for each in reranker(text, passages)], seconds)
        self._loading = False
        return numbers

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("%s Until then hits are not reranked.", describe_failure("reranker", error))


def _with_speaker(hit: Hit) -> str:
    """The passage, prefixed with its speaker's name. A query names a person where their own message says "I"."""
    passage = mask_passage(hit.text, hit.passage)
    return passage if hit.speaker == hit.role else f"{hit.speaker}: {passage}"


def _reranked(hits: Sequence[Hit], numbers: Sequence[float]) -> list[Hit]:
    """Adds the reranker's standardised scores to the hits' scores, and sorts again.

    It adds to the score and does not replace it, because the reranker sees no dates or neighbours. The bonus is
    never negative, so these hits stay ahead of those that it did not read.
    """
    from statistics import pstdev

    if len(numbers) != len(hits) or not all(map(math.isfinite, numbers)):
        raise EmbedderError("The reranker must return one finite number for each passage.")
    least, scale = min(numbers), _POINTS_PER_DEVIATION / (pstdev(numbers) or 1)
    lifted = (_with_bonus(hit, (number - least) * scale) for hit, number in zip(hits, numbers, strict=True))
    return sorted(lifted, key=attrgetter("score"), reverse=True)


def _with_bonus(hit: Hit, points: float) -> Hit:
    return replace(hit, score=hit.score + points, why=hit.why | {"reranker": points})


def _shortened(text: str) -> str:
    """Shortens a very long query to its start and its end, where the question usually is."""
    half = _MAX_QUERY_CHARS // 2
    return text if len(text) <= _MAX_QUERY_CHARS else f"{text[:half]} {text[-half:]}"
