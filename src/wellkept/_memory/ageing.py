"""Consolidation and eviction: how long-term memory ages.

The newest entries are "working memory". Consolidation moves the older ones to the long-term tier, and raises
the importance of those that were often recalled. Eviction deletes the least valuable memories of a space that
is over its capacity.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.snapshot import CONSOLIDATED, Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory import memories
from wellkept._memory.settings import LongTerm, recency
from wellkept._memory.usage import Use, stored_uses

_OFTEN_RECALLED = 3
_IMPORTANCE_GAIN = 1.5
_HEADROOM = 0.1
_DECAY = 0.1
_TIMES_FOR_FULL_CREDIT = 10


def overfull(head: Head, settings: LongTerm) -> bool:
    """Whether working memory is due to be consolidated."""
    return head.counts.get("working", 0) > 2 * settings.working_size


def consolidate(tx: Transaction, settings: LongTerm) -> None:
    """Moves all but the newest `working_size` entries to the long-term tier, if working memory is overfull."""
    if not overfull(tx.head, settings):
        return
    newest = (each for each in tx.arrivals(reverse=True, expired=True, page=32) if each.searchable)
    staying = list(islice(newest, settings.working_size))
    through = staying[-1].seq - 1
    leaving = stored_uses(tx, after=tx.state.get(CONSOLIDATED, 0))
    for each in tx.stored_entries(
        seq for seq, use in leaving.items() if seq <= through and use.times >= _OFTEN_RECALLED
    ):
        tx.set_importance(each, min(5.0, each.importance * _IMPORTANCE_GAIN))
    tx.consolidate(through, remaining=len(staying))


def over_capacity(head: Head, settings: LongTerm) -> bool:
    return settings.capacity is not None and head.by_type["memory"] > settings.capacity


def evictable(snapshot: Snapshot, capacity: int) -> list[str]:
    """The ids of the memories to evict, least valuable first.

    It goes somewhat below the capacity, so that eviction does not run again on every write.
    """
    used = stored_uses(snapshot)
    stored = snapshot.linked(memories.listed(snapshot), expired=True)
    candidates = [
        _Candidate.of(each, _retention_score(each, used.get(each.seq), snapshot.now)) for each in stored
    ]
    scores = _adjusted_scores(candidates)
    excess = len(candidates) - (capacity - int(capacity * _HEADROOM))
    order = sorted(range(len(candidates)), key=lambda place: scores[candidates[place].id])
    return [
        candidates[place].id for place in order[: max(0, excess)] if scores[candidates[place].id] < math.inf
    ]


def evict(tx: Transaction, ids: Sequence[str]) -> None:
    """Forgets these memories, except any that was pinned after it was chosen."""
    tx.forget(each for each in tx.find(ids, expired=True) if each.expired(tx.now) or not each.pinned)


class _Candidate(NamedTuple):
    id: str
    score: float
    key: str | None
    at: datetime
    sources: Sequence[str]

    @classmethod
    def of(cls, memory: StoredEntry, score: float) -> "_Candidate":
        return cls(memory.id, score, memory.key, memory.at, memory.sources)


def _retention_score(memory: StoredEntry, use: Use | None, now: datetime) -> float:
    """How much a memory is worth keeping: a mix of its importance, its recency and how often it is recalled."""
    if memory.expired(now):
        return -math.inf
    if memory.pinned:
        return math.inf
    times, last = use or (0, memory.at)
    access = min(1.0, times / _TIMES_FOR_FULL_CREDIT)
    return 0.5 * memory.importance / 5 + 0.3 * recency(max(last, memory.at), now, _DECAY) + 0.2 * access


def _adjusted_scores(candidates: Sequence[_Candidate]) -> Mapping[str, float]:
    """The retention scores, adjusted so that a memory is evicted only after those that depend on it.

    These are its key's earlier values, which would become current again, and the memories derived from it.
    """
    scores = {each.id: each.score for each in candidates}
    best_so_far: dict[str, float] = {}
    for each in sorted(candidates, key=lambda each: each.at):
        if each.key is not None and each.score > -math.inf:
            floor = math.nextafter(best_so_far.get(each.key, 0), math.inf)
            scores[each.id] = best_so_far[each.key] = max(each.score, floor)
    for each in reversed(candidates):
        for source in scores.keys() & each.sources:
            scores[source] = max(scores[source], math.nextafter(scores[each.id], math.inf))
    return scores
