"""Choosing how much of each hit a prompt quotes: its whole passages, their best sentences, or nothing.

Each way to quote more is an offer, with a value and a size. The offers with the most value for their size are taken
first. So a strong hit is quoted whole, a weak and long one by a sentence or two, and a person's short turn comes
before an equally good passage of a long reply.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wellkept._base.values import to_bytes
from wellkept._messages.tokens import FRAMING, Count
from wellkept._prompt.quoting import date_label, recalled_block, undated
from wellkept._prompt.sentences import Passage, Span, word_starts
from wellkept._search.query import Hit

Total = Callable[[Sequence[Hit]], int]
"""The tokens that these hits together add to a prompt."""

_RANK_DECAY, _RANK_OFFSET = 0.8, 2
"""A hit's value falls as a power of its rank. Scores are not used, since `Scoring` changes their scale."""
_SAME_CHAT = 0.8
"""The value of a hit whose chat already has a better one. The answer may be spread over chats."""
_NEXT_PASSAGE = 0.7
_EXCERPT_VALUE = 0.6
"""How much of a passage's value its best sentences have."""
# Sizes are in bytes, in which a sentence is about as long in any script.
_EXCERPT_BYTES, _PERSONS_EXCERPT_BYTES = 200, 300
_LABEL_BYTES = 40
_MAX_MISFITS = 6
"""The prompt is taken to be full after this many offers that do not fit."""


class _Offer(NamedTuple):
    density: float
    rank: int
    passage: str
    excerpt_bytes: int
    """The size to shorten the passage to, or 0 for all of it."""


def token_cost(hits: Sequence[Hit], count: Count) -> int:
    return FRAMING + 1 + count(recalled_block(hits)) if hits else 0


def excerpts_that_fit(hits: Sequence[Hit], query: str, tokens: int, count: Count, total: Total) -> list[Hit]:
    """The hits to quote in `tokens`, best first. Their passages are cut down to what is quoted."""
    wanted = word_starts(query)
    room = tokens - FRAMING - 1 - count(recalled_block([]))
    shown: dict[int, dict[str, list[Span]]] = {}
    sizes: dict[int, int] = {}
    days: set[str] = set()
    taken: list[tuple[int, Hit, int]] = []
    misfits = 0
    for _, rank, passage, excerpt_bytes in sorted(_offers(hits), key=lambda offer: -offer.density):
        hit, parts = hits[rank], shown.get(rank, {})
        if excerpt_bytes and passage in parts:
            continue
        parts = parts | {passage: _spans(hit, passage, wanted, excerpt_bytes)}
        quoted, day = _cut_to(hit, parts), date_label(hit)
        size = count(undated(quoted) + "\n")
        extra = size - sizes.get(rank, 0) + (0 if day in days else count(day.rstrip()))
        # The sum of the parts can be more than the whole, which must not keep out a first hit that just fits.
        if extra <= room or (not taken and token_cost([quoted], count) <= tokens):
            room -= extra
            shown[rank], sizes[rank] = parts, size
            days.add(day)
            taken.append((rank, quoted, extra))
        elif (misfits := misfits + 1) == _MAX_MISFITS:
            break
    return _within(taken, tokens, total)


def _within(taken: list[tuple[int, Hit, int]], tokens: int, total: Total) -> list[Hit]:
    """The hits, after undoing the last offers until the whole block is known to fit."""
    while True:
        latest = {rank: hit for rank, hit, _ in taken}
        hits = [latest[rank] for rank in sorted(latest)]
        if not hits or (excess := total(hits) - tokens) <= 0:
            return hits
        while taken and excess > 0:
            excess -= taken.pop()[2]


def _offers(hits: Sequence[Hit]) -> Iterator[_Offer]:
    chats = set()
    for rank, hit in enumerate(hits):
        value = (rank + _RANK_OFFSET) ** -_RANK_DECAY * (_SAME_CHAT if hit.chat in chats else 1)
        if hit.type == "message":
            chats.add(hit.chat)
        short = _EXCERPT_BYTES if hit.role in ("assistant", "tool") else _PERSONS_EXCERPT_BYTES
        # A passage is blank if all its sentences were forgotten.
        for place, passage in enumerate(filter(str.strip, (hit.passage, *hit.other_passages))):
            size = len(to_bytes(passage))
            whole = value / (size + _LABEL_BYTES)
            excerpt = _EXCERPT_VALUE * value / (short + _LABEL_BYTES)
            if rank == place == 0:
                whole = excerpt = float("inf")
            # A few lines out of a block of code would mislead.
            divisible = size > short and "```" not in passage
            if divisible and excerpt > whole:
                whole = (1 - _EXCERPT_VALUE) * value / (size - short)
            yield _Offer(whole, rank, passage, 0)
            if divisible:
                yield _Offer(excerpt, rank, passage, short)
            value *= _NEXT_PASSAGE


def _spans(hit: Hit, passage: str, wanted: set[str], excerpt_bytes: int) -> list[Span]:
    if excerpt_bytes:
        return Passage(hit.text, passage).excerpt(wanted, excerpt_bytes)
    return [(0, len(passage))] if passage == hit.text else Passage(hit.text, passage).whole(wanted)


def _cut_to(hit: Hit, parts: dict[str, list[Span]]) -> Hit:
    """The hit with only these spans of its text. Spans that touch are joined, and the first is `passage`."""
    spans = [span for within in parts.values() for span in within]
    if spans == [(0, len(hit.text))] and hit.passage == hit.text and not hit.other_passages:
        return hit
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and not hit.text[joined[-1][1] : start].strip():
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    joined.sort(key=lambda span: not span[0] <= spans[0][0] < span[1])
    first, *others = (hit.text[start:stop].strip() for start, stop in joined)
    return replace(hit, passage=first, other_passages=tuple(others))
