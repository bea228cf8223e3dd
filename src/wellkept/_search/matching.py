"""The first pass of a search: filter the entries, score each by BM25 and by cosine, and choose candidates.

Everything here works on whole columns of the index. A "row" is an entry's position in `WordIndex.entries`, and
a "mask" has one boolean for each row.
"""

from collections import Counter
from datetime import datetime
from functools import cache

import numpy as np

from wellkept._base.patterns import lazy_regex
from wellkept._search.analysis import Voice
from wellkept._search.dates import EARLIEST, Period, Range, query_dates
from wellkept._search.filters import not_current, passes_filters, visible
from wellkept._search.index import Index
from wellkept._search.query import Query
from wellkept._search.terms import WORDS_THAT_ARE_NAMES, joined_terms, ordinary_words, terms
from wellkept._search.word_index import Array

_MAX_TERMS = 128
"""Enough for a long sentence in a script without spaces, which has two terms for each character.

Its rarest terms are mostly pairs that straddle two words, so a lower limit keeps those and drops the words.
"""
_MAX_PERIODS = 4
_DOTTED_NAME = lazy_regex(r"\b[A-Za-z]{2,}+(?:\.[A-Za-z]++)+\b")
_WHOLE_NAME_WEIGHT = 3
"""The whole name `Node.js` must outweigh the two terms from its ending, which `Next.js` shares."""
_JOINER = lazy_regex(r"[-/](?<=[a-z].)(?=[A-Za-z])")
K1, B = 1.2, 0.6
_COSINE_PER_BM25 = 0.8
_OTHER_PASSAGE_SHARE = 0.6
"""An entry's other passages must score this share of its best one."""
_USUAL_SPREAD = 0.08
"""The standard deviation of the default embedder's cosines between unrelated texts."""
_CHANCE_SAMPLE = 512
_PASSAGES_PER_SUBJECT, _PRIOR_SUBJECTS = 50, 16

# Candidates are chosen by a rough score: BM25 plus cosine, with the bonuses and penalties below.
_SEEDS = 64
_SAMPLED_PER_SEED = 32
_SPEAKER_BONUS, _DATE_BONUS = 0.15, 0.3
_VOICE_PENALTIES = np.array(
    [{Voice.ASSISTANT: 0.1, Voice.TOOL: 0.3}.get(voice, 0) for voice in Voice], np.float32
)


class Match:
    """The first-pass scores of one query against one space.

    Attributes:
        words: Each entry's BM25 score, which is that of its best passage.
        meaning: Each entry's cosine similarity to the query, likewise.
        allowed: A mask of the entries that may be returned.
        terms: The query's terms.
        term_weights: Each term's normalised IDF.
        is_name: Whether each term is a speaker's name.
        posting_term: For each posting of those terms, the term's position in `terms`.
        posting_row: For each posting, the row of its entry.
        posting_frequency: For each posting, the term frequency. It is 0 if the posting does not count.
    """

    def __init__(self, index: Index, query: Query, vector: bytes | None, clock: datetime) -> None:
        self.index = index
        self.entries = index.words.entries
        self.text = query.text
        today = (query.now or clock).date()
        periods, self.undated_text = query_dates(query.text, today)
        self.periods = periods[:_MAX_PERIODS]
        self._visible = visible(self.entries, query, clock)
        other_times = _other_periods(self.periods, today.toordinal())
        stale, was_valid = not_current(index.words, query, clock, other_times)
        self.valid_then = stale[was_valid & self._visible[stale]]
        """The rows of memories that are not valid now, but were valid at a time that the query asks about."""
        self._visible[stale[~was_valid]] = False
        self.allowed = self._visible & passes_filters(index.words, query)
        self.terms = self._query_terms()
        self._match_words(self.terms)
        self._match_meaning(vector)

    def candidates(self, k: int) -> Array:
        """The rows to rank, in order of arrival: the best by a rough score, and their neighbouring turns."""
        rough = self.words + self.meaning
        if self._names.size:
            rough += np.float32(_SPEAKER_BONUS) * self.spoken_by_named(slice(None))
        if self.periods:
            rough[self._in_periods()] += _DATE_BONUS
        rows = (self.allowed if self.has_vectors else self.allowed & (rough > 0)).nonzero()[0]
        rough -= _VOICE_PENALTIES.take(self.entries["voice"])
        chosen = np.zeros(len(rough), bool)
        chosen[self.neighbourhood(rows[_top_k(rough[rows], max(_SEEDS, k))])] = True
        return np.flatnonzero(chosen & self.allowed)

    def neighbourhood(self, rows: Array) -> Array:
        """A 5 x len(rows) array of rows: two turns before, one before, `rows` itself, one after and two after."""
        before, after = self.entries["previous"], self.entries["next"]
        previous, following = before[rows], after[rows]
        return np.array([before[previous], previous, rows, following, after[following]])

    def spoken_by_named(self, rows: Array | slice) -> Array:
        """Whether the query names the speaker of each row."""
        names = self._names[:, None]
        spoken = (self.entries["first_name"][rows] == names) | (self.entries["last_name"][rows] == names)
        return np.asarray(spoken.any(axis=0))

    def mentioned_period_overlap(self, rows: Array) -> Array:
        """From 0 to 1, how much of the period that each entry mentions lies within a period of the query."""
        first, last = np.array(self.periods).T[:, :, None]
        start, end = self.entries["about_first"][rows], self.entries["about_last"][rows]
        shared_days = (np.minimum(last, end) - np.maximum(first, start) + 1).clip(min=0)
        overlap: Array = np.sqrt(shared_days.max(axis=0) / (end - start + 1))
        return overlap

    def best_passages(self, row: int, most: int) -> list[int]:
        """The positions, within their entry, of the passage that matches best and of others that match well.

        A passage also gets credit for the query's terms that those before it lack. So a question with two parts
        gets a passage for each.
        """
        first, end = self.index.words.passages["entry"].searchsorted([row, row + 1])
        scores = self._passage_words[first:end].copy()
        if self.has_vectors and self.index.vectors:
            start, stop = self.index.vectors.rows["entry"].searchsorted([row, row + 1])
            meaning = self._passage_meaning[start:stop]
            if stop > start and not scores.any() and meaning.max() <= 0:
                # In a space of similar texts every centred cosine can be negative. Their order still holds.
                return [int(meaning.argmax())]
            scores[: stop - start] += meaning.clip(min=0) / 2
        chosen = [int(scores.argmax())]
        if most == 1:
            return chosen
        own = (self.posting_row == row) & (self.posting_frequency > 0)
        term, passage = self.posting_term[own], self._posting_passage[own] - first
        needed, unseen = _OTHER_PASSAGE_SHARE * scores[chosen[0]], self.term_weights.copy()
        while len(chosen) < most:
            unseen[term[passage == chosen[-1]]] = 0
            gains = scores + np.bincount(passage, unseen[term], len(scores))
            gains[chosen] = 0
            if gains.max() <= needed:
                break
            chosen.append(int(gains.argmax()))
        return chosen

    def meaning_scale(self) -> float:
        """The factor that puts this embedder's cosines on the scale that thresholds assume.

        Embedders differ in how much their cosines vary by chance. Passages below the median have nothing to do
        with the query, so their spread measures that. In a space with few subjects it measures only how
        far apart those are, so there the factor stays near 1.
        """
        if not self.has_vectors:
            return 1.0
        sample = np.sort(self._passage_meaning[:: max(1, len(self._passage_meaning) // _CHANCE_SAMPLE)])
        # In a normal distribution, a sixth of the values are more than one deviation below the median.
        spread = float(sample[len(sample) // 2] - sample[len(sample) // 6])
        subjects = max(self.index.words.chats, len(self._passage_meaning) // _PASSAGES_PER_SUBJECT)
        trust = subjects / (subjects + _PRIOR_SUBJECTS)
        return _USUAL_SPREAD / (trust * spread + (1 - trust) * _USUAL_SPREAD)

    def _query_terms(self) -> Array:
        """The query's distinct terms. Of a very long query, only the rarest terms that occur in the space."""
        query_terms = np.array(list(dict.fromkeys(terms(self.text))), np.uint32)
        postings = self.index.words.postings
        if _JOINER.search(self.text):
            # "Wi-Fi" also gives the term "wifi". Keep such a joined term only if it occurs in the space, or
            # "catsdogs" would take weight from the real terms of "cats/dogs".
            query_terms = query_terms[
                np.isin(query_terms, terms(_JOINER.sub(" ", self.text)))
                | (postings.document_frequency(query_terms) > 0)
            ]
        if len(query_terms) <= _MAX_TERMS:
            return query_terms
        counts = postings.document_frequency(query_terms)
        return query_terms.take(np.where(counts, counts, np.inf).argsort(kind="stable")[:_MAX_TERMS])

    def _match_words(self, query_terms: Array) -> None:
        words, passages = self.index.words, self.index.words.passages
        self.posting_term, passage, times = words.postings.find(query_terms)
        is_part, counts = _joined_parts(self.text, query_terms, self.posting_term, passage)
        # A speaker's name counts as occurring in all their messages, although few of them contain it.
        spoken = np.array([words.speaker_counts[term] for term in query_terms.tolist()], int)
        spoken[is_part] = 0
        if not _ambiguous_names().isdisjoint(query_terms[spoken > 0].tolist()):
            spoken[np.isin(query_terms, _not_names(self.text))] = 0
        self.is_name = spoken > 0
        self._names = query_terms[self.is_name]
        idfs = idf(np.bincount(self.posting_term, minlength=len(query_terms)) + spoken, len(passages))
        if dotted := _DOTTED_NAME.findall(self.text):
            idfs[np.isin(query_terms, terms(" ".join(dotted).replace(".", "")))] *= _WHOLE_NAME_WEIGHT
        self.term_weights = normalised(idfs)
        self._posting_passage, self.posting_row = passage, passages["entry"][passage]
        self.posting_frequency = times * (self._visible[self.posting_row] & counts)
        relative_lengths = passages["length"][passage] * (len(passages) / max(words.length, 1))
        gains = self.term_weights[self.posting_term] * bm25(self.posting_frequency, relative_lengths)
        self._passage_words = np.zeros(len(passages), np.float32)
        np.add.at(self._passage_words, passage, gains.astype(np.float32))
        self.words = np.zeros(len(self.entries), np.float32)
        np.maximum.at(self.words, self.posting_row, self._passage_words[passage])

    def _match_meaning(self, vector: bytes | None) -> None:
        vectors = self.index.vectors
        self.meaning = np.zeros(len(self.entries), np.float32)
        self.has_vectors = False
        if vector and vectors and len(owners := vectors.rows["entry"]):
            self.has_vectors = True
            self._passage_meaning = vectors.similarities(vector)
            np.maximum.at(self.meaning, owners, self._passage_meaning)
            # For entries that are not embedded yet, estimate the cosine from the BM25 score.
            waiting = owners[-1] + 1
            self.meaning[waiting:] = _COSINE_PER_BM25 * np.minimum(self.words[waiting:], 1)
            self.meaning *= self._visible

    def _in_periods(self) -> Array:
        """A mask of the entries that were written in one of the query's periods, or mention a day in one."""
        first, last = np.array(self.periods, np.int32).T[:, :, None]
        day, start, end = self.entries["day"], self.entries["about_first"], self.entries["about_last"]
        return np.asarray(((first <= day) & (day <= last) | (first <= end) & (start <= last)).any(axis=0))


def bm25(frequency: Array, relative_length: Array) -> Array:
    """BM25's term frequency factor. It is 1 for one occurrence in a text of average length."""
    damping = K1 * (1 - B) + K1 * B * relative_length
    return frequency * (K1 + 1) / (frequency + damping)


def idf(document_frequency: Array, total: int) -> Array:
    """Inverse document frequency, for terms that occur in `document_frequency` of `total` documents."""
    idfs: Array = np.log((total + 1) / (np.minimum(document_frequency, total) + 0.5))
    return idfs


def normalised(idfs: Array) -> Array:
    """Scales the terms' IDFs to sum to 1. Scores are not scaled by the best hit, so they compare across spaces."""
    parts: Array = idfs / idfs.sum()
    return parts


def _joined_parts(text: str, query_terms: Array, term: Array, passage: Array) -> tuple[Array, Array]:
    """Makes `user123` match "user 123", but not `user456` or `order123`.

    Returns which query terms occur only as parts of such a word, and which postings count. A posting of a part
    counts only if its passage has the other part too. `term` and `passage` describe the postings.
    """
    groups, others = joined_terms(text)
    if not groups:
        return np.zeros(len(query_terms), bool), np.ones(len(term), bool)
    is_part = np.isin(query_terms, np.concatenate(groups)) & ~np.isin(query_terms, others)
    counts = ~is_part[term]
    places = {each: place for place, each in enumerate(query_terms.tolist())}
    for group in {frozenset(places[each] for each in group if each in places) for group in groups}:
        is_in_group = np.zeros(len(query_terms), bool)
        is_in_group[list(group)] = True
        postings = is_in_group[term].nonzero()[0]
        passages = passage[postings]
        counts[postings] |= np.bincount(passages)[passages] == len(group)
    return is_part, counts


def _other_periods(periods: list[Period], today: int) -> list[Period]:
    """The query's periods that are not the present. For "since 2020", that is the part up to yesterday."""
    times = []
    for each in periods:
        if not each.first <= today <= each.last:
            times.append(each)
        elif isinstance(each, Range) and EARLIEST < each.first < today:
            times.append(Period(each.first, today - 1))
    return times


def _not_names(text: str) -> list[int]:
    """Terms that could be a speaker's name, but that this query uses as ordinary words, as in "the gas bill"."""
    ordinary = Counter(terms(" ".join(ordinary_words(text))))
    used = Counter(terms(text))
    return [term for term in _ambiguous_names() if 0 < used[term] <= ordinary[term]]


@cache
def _ambiguous_names() -> frozenset[int]:
    return frozenset(terms(" ".join(WORDS_THAT_ARE_NAMES)))


def _top_k(scores: Array, count: int) -> Array:
    """The positions of the `count` highest scores, unordered. Ties go to the earliest."""
    if len(scores) <= count:
        return np.arange(len(scores))
    # Take a threshold from a sample. Partitioning the few scores above it is much faster than partitioning all.
    sample = scores[:: max(1, len(scores) // (count * _SAMPLED_PER_SEED))]
    places = (scores >= np.partition(sample, -count)[-count]).nonzero()[0]
    passed = scores[places]
    threshold = np.partition(passed, -count)[-count]
    above = places[passed > threshold]
    return np.concatenate([above, places[passed == threshold][: count - len(above)]])
