"""Searching for what a prompt recalls, choosing the hits that fit, and reusing them in a tool loop."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter

from wellkept._base.immutable import immutable
from wellkept._base.importance import is_small_talk
from wellkept._base.patterns import has_question_mark
from wellkept._base.positions import position
from wellkept._engine.entry import Entry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._memory import memories
from wellkept._memory.view import ChatView
from wellkept._messages.steps import Step
from wellkept._messages.tokens import FRAMING, Count, cost
from wellkept._prompt.branches import Branch
from wellkept._prompt.excerpts import Total, excerpts_that_fit, token_cost
from wellkept._prompt.quoting import quote, recalled_block
from wellkept._prompt.state import PinnedHit
from wellkept._search.query import Hit, Query
from wellkept.storage.keys import key

Search = Callable[[Query], list[Hit]]

_TOKENS_PER_HIT, _TOKENS_PER_SHORT_HIT = 40, 25
_MIN_HITS, _MAX_HITS = 8, 100
_EXPLAINED_PINS = 5
_MAX_SMALL_TALK_CHARS = 80
_MAX_QUERY_CHARS = 2000
"""Sentences are chosen by the end of a long query, where its question usually is."""


@immutable
class Candidates:
    """The hits that a prompt may quote, best first."""

    hits: Sequence[Hit]
    query: str | None = None
    """The text that they were found for. It is None for pinned hits, which must be quoted as they were before."""

    def that_fit(self, tokens: int, count: Count, total: Total | None = None) -> list[Hit]:
        if self.query is None:
            return hits_that_fit(self.hits, tokens, count)
        total = total or partial(token_cost, count=count)
        return excerpts_that_fit(self.hits, self.query, tokens, count, total) if self.hits else []

    def best(self) -> "Candidates":
        """Only the best passage of the best hit."""
        return replace(self, hits=[replace(hit, other_passages=()) for hit in self.hits[:1]])


Finder = Callable[[Sequence[Step]], Candidates]
"""Given the steps that a prompt shows, the best hits that are not among them."""


def make_finder(
    view: ChatView, search: Search, wanted: Callable[[], Query], budget: int, count: Count
) -> Finder:
    """A `Finder` for the query that `wanted` returns. It searches once for each set of shown messages."""
    skip_chat = None if view.recalls_itself else view.log.id
    branch = Branch(view.log, view.snapshot)

    wanted = cache(wanted)

    @cache
    def found(skip: frozenset[int], k: int) -> list[Hit]:
        query = replace(wanted(), now=view.snapshot.now, k=k, skip=skip, skip_chat=skip_chat, for_prompt=True)
        return _without_small_talk(branch.search(search, query)) if query.text.strip() else []

    def find(shown: Sequence[Step]) -> Candidates:
        # Reading hits is a large part of a prompt's time, so it asks for no more than could fit beside these steps.
        k = min(budget // _TOKENS_PER_HIT, (budget - cost(shown, count)) // _TOKENS_PER_SHORT_HIT, _MAX_HITS)
        hits = found(frozenset(each.seq for step in shown for each in step.messages), max(k, _MIN_HITS))
        return Candidates(dedupe(hits, shown), f"{wanted().earlier}\n{wanted().text}"[-_MAX_QUERY_CHARS:])

    return find


def _without_small_talk(hits: Sequence[Hit]) -> list[Hit]:
    """Leaves out a bare "thanks!" or "yes", unless it has the query's words or follows a hit that asks something."""
    idle, before = set(), dict[str | None, Hit]()
    for hit in sorted((each for each in hits if each.type == "message"), key=attrgetter("position")):
        last = before.get(hit.chat)
        answers = last and last.speaker != hit.speaker and has_question_mark(last.text)
        if (
            len(hit.text) < _MAX_SMALL_TALK_CHARS
            and not (answers or "words" in hit.why)
            and is_small_talk(hit.text)
        ):
            idle.add(hit.id)
        before[hit.chat] = hit
    return [hit for hit in hits if hit.id not in idle]


def dedupe(hits: Iterable[Hit], shown: Sequence[Step]) -> list[Hit]:
    """Leaves out whatever repeats a message in the prompt or a better hit.

    The same words from another named speaker are no repeat. The newest repeat stays too if another hit came between,
    since it may be a change back: Monday, then Tuesday, then Monday again.
    """
    messages = [message for step in shown for message in step.messages]
    ids, texts = {each.id for each in messages}, {"", *(each.text.strip() for each in messages)}
    new = [
        hit for hit in hits if hit.id not in ids and texts.isdisjoint((hit.text.strip(), hit.passage.strip()))
    ]
    copies: dict[tuple[str, str | None], list[Hit]] = {}
    for hit in new:
        name = None if hit.speaker == hit.role else hit.speaker
        copies.setdefault((hit.passage.strip(), name), []).append(hit)
    when = attrgetter("at", "position")
    times = [when(same[0]) for same in copies.values()]
    kept = set()
    for best, *repeats in copies.values():
        kept.add(best.id)
        if (newest := max(repeats, key=when, default=None)) and any(
            when(best) < at < when(newest) for at in times
        ):
            kept.add(newest.id)
    return [hit for hit in new if hit.id in kept]


def hits_that_fit(hits: Sequence[Hit], tokens: int, count: Count) -> list[Hit]:
    """The best hits that fit in `tokens`. One that is too long does not keep out shorter ones after it."""
    sizes = [count(quote(hit) + "\n") for hit in hits]
    # A block may cost a little less than its lines. Counting it is slow, so do that only if it may fit.
    if sum(sizes) <= 2 * tokens and token_cost(hits, count) <= tokens:
        return list(hits)
    chosen = list(hits[:1]) if token_cost(hits[:1], count) <= tokens else []
    room = tokens - FRAMING - 1 - count(recalled_block(chosen))
    for hit, size in zip(hits[1:], sizes[1:], strict=True):
        if size <= room:
            room -= size
            chosen.append(hit)
    while chosen and token_cost(chosen, count) > tokens:
        chosen.pop()
    return chosen


def pins(hits: Sequence[Hit]) -> tuple[PinnedHit, ...]:
    """What to store of the hits so that `unpin` can load them again. It holds no text.

    Only the first few keep the parts of their score, which would otherwise be most of a stored state.
    """
    return tuple(_pin(hit, place < _EXPLAINED_PINS) for place, hit in enumerate(hits))


def _pin(hit: Hit, detailed: bool) -> PinnedHit:
    edges: list[int] = []
    for passage in (hit.passage, *hit.other_passages):
        start = position(hit.text, passage)
        edges += start, start + len(passage)
    score, why = (hit.score, hit.why) if detailed else (round(hit.score, 2), {})
    return PinnedHit(hit.id, edges[0], edges[1], score, why, hit.ended_at is not None, tuple(edges[2:]))


def unpin(
    pins: Sequence[PinnedHit], space_stores: Sequence[SpaceStore], searched_at: Sequence[int]
) -> list[Hit] | None:
    """Loads pinned hits again, without those that have since been forgotten or have expired.

    Returns None if one has been corrected, superseded or retracted. Only a new search can find what is true
    now.
    """
    entries: dict[str, Entry] = {}
    for space_store, seq in zip(space_stores, searched_at, strict=True):
        if missing := [each.id for each in pins if each.id not in entries]:
            snapshot = space_store.read()
            found = snapshot.entries(stored_entry.seq for stored_entry in snapshot.find(missing))
            if _changed_since(snapshot, seq, found.values()):
                return None
            entries |= {entry.id: entry for entry in found.values()}
    if any(each.id in entries and entries[each.id].ended_at and not each.ended for each in pins):
        return None
    return [_pinned_hit(entry, each) for each in pins if (entry := entries.get(each.id))]


def _pinned_hit(entry: Entry, pinned: PinnedHit) -> Hit:
    hit = Hit.of(entry, pinned.score, pinned.why, entry.text[pinned.start : pinned.stop])
    spans = zip(pinned.others[::2], pinned.others[1::2], strict=True)
    return replace(hit, other_passages=tuple(entry.text[start:stop] for start, stop in spans))


def _changed_since(snapshot: Snapshot, seq: int, entries: Collection[Entry]) -> bool:
    """Whether any entry, or the value of its key, changed after `seq`.

    An entry whose text or metadata changes keeps its id, and takes a new `seq`.
    """
    if any(entry.position > seq for entry in entries):
        return True
    keys = {entry.key for entry in entries if entry.key is not None}
    if not keys or not any(snapshot.scan_links(memories.ALL, start=key(seq + 1), page=1)):
        return False
    return any(link.seq > seq for name in keys for link in memories.history(snapshot, name))
