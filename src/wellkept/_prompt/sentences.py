"""Choosing the sentences to quote from a passage, together with the text without which they would mislead.

That text may lie outside the passage: the line that opens a list, the rest of a sentence, or a correction.
"""

import re
from collections import Counter
from collections.abc import Iterator

from wellkept._base.patterns import lazy_regex
from wellkept._base.positions import position
from wellkept._base.values import to_bytes
from wellkept._search.terms import stop_words

Span = tuple[int, int]
"""Where some text starts and stops."""

_MIN_SENTENCE_BYTES = 30
"""A shorter one, such as a heading or "Yes.", stays with the next."""
_CHARS_AROUND, _MAX_LIST_CHARS = 300, 3000
"""How far beyond a passage to look for a sentence that it needs, and for the opening of a list."""
_RETRACTION_REACH = 3
"""How many sentences after a statement a retraction may come."""

# Unlike `SENTENCE_END`, this does not split after an initial, a title or a list's number, or at a wrapped line.
_BREAK = lazy_regex(
    r"[.!?。！？؟।\n](?:(?<=[。！？؟।])|(?<=\n)(?:(?<![\w,]\n)|(?![ \t]*+[^\W\d]))\n*+"
    r"|(?<=[^\d\s][.!?])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!Mrs\.)(?<!\.[a-z]\.)[\"')*]*+\s++)"
)
_ITEM = lazy_regex(r"[ \t]*+(?:(?:[-*+•]|\d++[.)])\s|\|)")
"""The start of a list's item or a table's row."""
_LEANS_BACK = lazy_regex(
    r"[a-z]|\W*(?i:he|she|it|they|this|that|these|those|his|her|its|their|so|but|however|instead|otherwise)\b"
)
_QUALIFIES = lazy_regex(r"\W*(?:but|however|actually|instead|except|unless|no|not|wait|sorry)\b", re.I)
_RETRACTS = lazy_regex(
    r"(?:scratch|ignore|forget) that|never ?mind|just kidding|i meant|my mistake|on second thought"
    r"|correction:|edit:|(?:oh|no|but),? wait|(?:actually|wait),? no\b"
)

_NOT_A_WORD = lazy_regex(r"\W+")
_UNSPACED = lazy_regex("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30ff\u3400-\u9fff]+")
_ENDING = lazy_regex(r"(?<=...)(?:ing|ed|es|[esy])$")
_START_CHARS = 6
_FIRST_PERSON = lazy_regex(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
# Bonuses for a sentence, beside 1 for each term of the query that only it has.
_ABOUT_SELF, _ASKS, _FOLLOWS_BEST, _PRECEDES_BEST = 0.25, -0.15, 0.3, 0.15


class Passage:
    """A passage of a text, split into sentences. The spans that it returns are positions in the text."""

    def __init__(self, text: str, passage: str) -> None:
        start = position(text, passage)
        stop = start + len(passage)
        self._text, self._span = text, (start, stop)
        self._spans = _sentences_around(text, start, stop)
        self._texts = [text[first:last].strip() for first, last in self._spans]
        self._own = [at for at, (first, last) in enumerate(self._spans) if first < stop and last > start]

    def whole(self, wanted: set[str]) -> list[Span]:
        """All of the passage, and then what its two ends need."""
        first, last = self._own[0], self._own[-1]
        places = self._with_context(first) | self._with_context(last)
        if self._paragraph_goes_on(last) and (scores := self._scores(wanted))[last] == max(scores.values()):
            places |= self._with_context(last + 1)
        return [self._span, *self._with_openings(places), *_list_opening(self._text, self._span[0])]

    def excerpt(self, wanted: set[str], size: int) -> list[Span]:
        """The best sentence with those that it needs, and then the next best, up to about `size` bytes."""
        scores = self._scores(wanted)
        best = max(scores, key=scores.__getitem__)
        bonuses = {best + 1: _FOLLOWS_BEST, best - 1: _PRECEDES_BEST}
        sizes = [len(to_bytes(each)) for each in self._texts]
        chosen = self._with_context(best)
        if self._paragraph_goes_on(best):
            chosen |= self._with_context(best + 1)
        for place in sorted(scores, key=lambda each: -scores[each] - bonuses.get(each, 0)):
            if scores[place] > 0 or place in bonuses:
                more = chosen | self._with_context(place)
                if sum(sizes[each] for each in more) <= size:
                    chosen = more
        return [self._spans[best], *self._with_openings(chosen)]

    def _scores(self, wanted: set[str]) -> dict[int, float]:
        return dict(
            zip(self._own, _sentence_scores([self._texts[at] for at in self._own], wanted), strict=True)
        )

    def _paragraph_goes_on(self, place: int) -> bool:
        """If it does after the best sentence, the next one is quoted too. It may deny that one, in any words."""
        if place + 1 == len(self._spans):
            return False
        start, stop = self._spans[place]
        return "\n" not in self._text[start + len(self._text[start:stop].rstrip()) : stop]

    def _with_context(self, place: int) -> set[int]:
        """A sentence, the one that its "she" or "that" points back to, and those that complete or correct it."""
        texts, last = self._texts, place
        for later in range(place + 1, min(place + 1 + _RETRACTION_REACH, len(texts))):
            if _RETRACTS.search(texts[later].lower()):
                last = later
        if last + 1 < len(texts) and _introduces(texts[last]):
            last += 1
        while last + 1 < len(texts) and _QUALIFIES.match(texts[last + 1]):
            last += 1
        first = place - 1 if place and _LEANS_BACK.match(texts[place]) else place
        return set(range(first, last + 1))

    def _with_openings(self, places: set[int]) -> Iterator[Span]:
        for place in places:
            yield self._spans[place]
            if place - 1 not in places:
                yield from _list_opening(self._text, self._spans[place][0])


def _introduces(sentence: str) -> bool:
    return (
        sentence.startswith("#") or sentence.endswith("**") or sentence.rstrip("*").endswith(tuple(":：?？"))
    )


def _sentences_around(text: str, start: int, stop: int) -> list[Span]:
    """The sentences from `start` to `stop`, and the whole ones near them. One that runs on too far is cut there."""
    first, last = max(0, start - _CHARS_AROUND), min(len(text), stop + _CHARS_AROUND)
    breaks = [each.end() for each in _BREAK.finditer(text, first, last)]
    breaks += [last] if last == len(text) else [stop] * (not breaks or breaks[-1] < stop)
    begin = first and min(start, breaks[0])
    spans = []
    for end in breaks:
        if len(to_bytes(text[begin:end].strip())) >= _MIN_SENTENCE_BYTES:
            spans.append((begin, end))
            begin = end
    if text[begin : breaks[-1]].strip():
        spans.append((begin, breaks[-1]))
    return spans


def _list_opening(text: str, at: int) -> Iterator[Span]:
    """If `at` is in a list, its outer items and the sentence before it. If it is in a table, the header."""
    limit = max(0, at - _MAX_LIST_CHARS)
    start = text.rfind("\n", limit, at) + 1
    if not (start and (item := _ITEM.match(text, start))):
        return
    above = text[limit : start - 1].split("\n")[bool(limit) :]
    if item[0].endswith("|"):
        header = None
        while above and above[-1].lstrip().startswith("|"):
            header = (start - 1 - len(above.pop()), start - 1)
            start = header[0]
        yield from [header] if header else []
        return
    depth = _indent(item[0])
    for line in reversed(above):
        start -= len(line) + 1
        if _ITEM.match(line):
            if _indent(line) < depth:
                depth = _indent(line)
                yield start + depth, start + min(len(line), depth + _CHARS_AROUND)
        elif line and not line[0].isspace():
            stop = len(line.rstrip())
            ends = (each.end() for each in _BREAK.finditer(line))
            yield start + max(0, stop - _CHARS_AROUND, *(end for end in ends if end < stop)), start + stop
            return


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def word_starts(query: str) -> set[str]:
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
