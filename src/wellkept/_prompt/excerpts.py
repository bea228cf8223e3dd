"""Choosing how much of each hit a prompt quotes: its whole passages, their best sentences, or nothing.

Each way to quote more is an offer, with a value and a size. The offers with the most value for their size are taken
first. So a strong hit is quoted whole, a weak and long one by a sentence or two, and a person's short turn comes
before an equally good passage of a long reply.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wellkept._base.patterns import lazy_regex
from wellkept._base.positions import position
from wellkept._base.values import to_bytes
from wellkept._messages.tokens import FRAMING, Count
from wellkept._prompt.quoting import date_label, recalled_block, undated
from wellkept._search.query import Hit
from wellkept._search.terms import stop_words

Span = tuple[int, int]
"""Where some text starts and stops."""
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
_MIN_SENTENCE_BYTES = 30
"""A shorter one, such as a heading or "Yes.", stays with the next."""
_MAX_MISFITS = 6
"""The prompt is taken to be full after this many offers that do not fit."""

_SENTENCE_END = lazy_regex(
    r"(?<=[^\d\s][.!?])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!Mrs\.)(?<!\.[a-z]\.)[\"')*]*+\s++|[。！？]|\n++"
)
_LEANS_BACK = lazy_regex(
    r"\W*(?:he|she|it|they|this|that|these|those|his|her|its|their|so|but|however|instead|otherwise)\b", re.I
)
_QUALIFIES = lazy_regex(r"\W*(?:but|however|actually|instead|except|unless|no|not|wait|sorry)\b", re.I)
_NOT_A_WORD = lazy_regex(r"\W+")
_UNSPACED = lazy_regex("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30ff\u3400-\u9fff]+")
_ENDING = lazy_regex(r"(?<=...)(?:ing|ed|es|[esy])$")
_START_CHARS = 6
_FIRST_PERSON = lazy_regex(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
# Bonuses for a sentence, beside 1 for each term of the query that only it has.
_ABOUT_SELF, _ASKS, _FOLLOWS_BEST, _PRECEDES_BEST = 0.25, -0.15, 0.3, 0.15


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
    wanted = _word_starts(query)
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
        spans = _excerpt(passage, wanted, excerpt_bytes) if excerpt_bytes else [(0, len(passage))]
        parts = parts | {passage: spans}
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


def _excerpt(passage: str, wanted: set[str], size: int) -> list[Span]:
    """The passage's best sentence with those that it needs, and then the next best, up to about `size` bytes."""
    spans = list(_sentences(passage))
    if len(spans) < 2:
        return [(0, len(passage))]
    texts = [passage[start:stop].strip() for start, stop in spans]
    scores = _sentence_scores(texts, wanted)
    best = scores.index(max(scores))
    bonuses = {best + 1: _FOLLOWS_BEST, best - 1: _PRECEDES_BEST}
    chosen = _with_context(texts, best)
    for place in sorted(range(len(texts)), key=lambda each: -scores[each] - bonuses.get(each, 0)):
        more = chosen | _with_context(texts, place)
        if (scores[place] > 0 or place in bonuses) and sum(
            len(to_bytes(texts[each])) for each in more
        ) <= size:
            chosen = more
    return [spans[place] for place in (best, *sorted(chosen - {best}))]


def _sentences(text: str) -> Iterator[Span]:
    start = 0
    for end in _SENTENCE_END.finditer(text):
        if len(to_bytes(text[start : end.end()].strip())) >= _MIN_SENTENCE_BYTES:
            yield start, end.end()
            start = end.end()
    if text[start:].strip():
        yield start, len(text)


def _word_starts(query: str) -> set[str]:
    """What to look for in a sentence: the start of each word of the query, or pairs of characters if it has no spaces.

    This is rougher than the index's terms, and several times as quick. It only chooses within a matching passage.
    """
    text = query.casefold()
    pairs = {run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(max(1, len(run) - 1))}
    words = set(_NOT_A_WORD.split(_UNSPACED.sub(" ", text))) - stop_words(query)
    return pairs | {" " + _ENDING.sub("", word)[:_START_CHARS] for word in words if len(word) > 1}


def _sentence_scores(texts: list[str], wanted: set[str]) -> list[float]:
    """A term of the query counts for less when several of the sentences have it."""
    spaced = (" " + _NOT_A_WORD.sub(" ", text.casefold()) for text in texts)
    matches = [[start for start in wanted if start in text] for text in spaced]
    frequency = Counter(term for found in matches for term in found)
    return [
        sum(frequency[term] ** -0.5 for term in sorted(found))
        + _ABOUT_SELF * bool(_FIRST_PERSON.search(text))
        + _ASKS * text.endswith(("?", "？"))
        for text, found in zip(texts, matches, strict=True)
    ]


def _with_context(texts: list[str], place: int) -> set[int]:
    """A sentence, the one that its "she" or "that" points back to, and the one that completes or corrects it."""
    needed = {place}
    if place and _LEANS_BACK.match(texts[place]):
        needed.add(place - 1)
    if place + 1 < len(texts):
        introduces = texts[place].rstrip("*").endswith((":", "：", "?", "？")) or texts[place].startswith("#")
        if introduces or texts[place].endswith("**") or _QUALIFIES.match(texts[place + 1]):
            needed.add(place + 1)
    return needed


def _cut_to(hit: Hit, parts: dict[str, list[Span]]) -> Hit:
    """The hit with only these spans of its passages. Spans that touch are joined, and the first is `passage`."""
    if parts == {hit.passage: [(0, len(hit.passage))]} and not hit.other_passages:
        return hit
    spans = []
    for passage, within in parts.items():
        offset = position(hit.text, passage)
        spans += [(offset + start, offset + stop) for start, stop in within]
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and not hit.text[joined[-1][1] : start].strip():
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    joined.sort(key=lambda span: not span[0] <= spans[0][0] < span[1])
    first, *others = (hit.text[start:stop].strip() for start, stop in joined)
    return replace(hit, passage=first, other_passages=tuple(others))
