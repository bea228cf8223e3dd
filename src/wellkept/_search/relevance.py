"""Deciding which candidates have anything to do with a query. Ranking only puts them in order.

There are two tests. `relevant` is the strict one that `relevant_only` asks for. `worth_quoting` is the lenient one
that every prompt applies.
"""

import re
from typing import NamedTuple

import numpy as np

from wellkept._base.importance import is_small_talk
from wellkept._base.patterns import lazy_regex
from wellkept._search.analysis import Voice
from wellkept._search.matching import Match
from wellkept._search.terms import stop_words, terms
from wellkept._search.word_index import Array

_MIN_SUPPORT, _MIN_SUPPORT_WORDS_ONLY = 0.45, 0.25
"""The least evidence that `relevant` accepts, with vectors and without."""
_MIN_DATE_MATCH = 0.5
_TYPICAL_QUERY_TERMS = 4
"""No entry covers much of a long query, so coverage is scaled up as if the query had only this many terms."""
_WORD = lazy_regex(r"\w+")
_ASKS_OWN_PAST = lazy_regex(r"\b(?:did|was|were|had|have) (?:i|we)\b|\bdid (?:you|my|our)\b")
_ASKS_PAST = lazy_regex(r"\b(?:did|was|were|had|has)\b")
_GENERIC_QUERY_WORDS = (
    "happen go talk say tell discuss chat conversation mention plan schedule agenda calendar recap summary "
    "summarise summarize remind show list everything anything"
)
"""Words that ask what happened without naming a topic, as in "What did we discuss on Monday?"."""

# What `worth_quoting` needs of a candidate's strength, which is on the scale of a cosine.
_ECHO_WEIGHT, _DATE_WEIGHT, _SPEAKER_WEIGHT = 0.25, 0.15, 0.15
_CHAT_WEIGHT = 0.6
_PERSONAL_FLOOR, _GENERAL_FLOOR = 0.13, 0.35
"""What bears on a person's own affairs is often only faintly like their request, as a medicine is like a headache."""
_ANY, _STRONG = 1e-6, 0.5
_SHARE_OF_BEST, _SHARE_FOR_NEIGHBOURS = 0.4, 0.6
_ENOUGH, _ENOUGH_WORDS_ONLY = 0.25, 0.1
"""Where there is a strong candidate, others of this strength are kept too, however much weaker they are."""
_LAST_RESORT = 3
_ENGLISH_REQUEST = lazy_regex(
    r"\b(?:wh(?:at|o|en|ere|ich|y)|how|the|explain|write|translate)\b", re.IGNORECASE
)
_PERSONAL = lazy_regex(
    r"\b(?:i|me|my|mine|we|us|our|let's|you|your|again|still|now|today|tonight|tomorrow|should|recommend|suggest)\b",
    re.IGNORECASE,
)


class _Support(NamedTuple):
    """What connects each candidate to the query."""

    coverage: Array
    """The share of the query's subject in it and the two turns before it, which it may be the answer to."""
    meaning: Array
    dated: Array
    """Whether it was said in, or speaks of, a period that the query names."""


def relevant(match: Match, rows: Array, found: dict[str, Array]) -> Array:
    """A mask of the candidates that are clearly related to the query. `found` has their features.

    Matching a date is enough only if the query asks what happened on that date. A date that is mentioned in
    passing, as in "What is the weather today?", counts for nothing.
    """
    if _is_empty_query(match.text):
        return np.zeros(len(rows), bool)
    coverage, meaning, dated = _support(match, rows, found)
    needed = _MIN_SUPPORT if match.has_vectors else _MIN_SUPPORT_WORDS_ONLY
    kept: Array = (coverage + meaning >= needed) | (dated & _asks_about_date(match))
    return kept


def worth_quoting(match: Match, rows: Array, found: dict[str, Array], echoes: Array) -> Array:
    """A mask of the candidates that may bear on the query, and of the turns around those that clearly do.

    `echoes` is each one's bonus for being like a top candidate. That is how a later change of mind, in other
    words, is kept beside the statement that matched.
    """
    coverage, meaning, dated = _support(match, rows, found)
    # One shared word is often chance, so with vectors it needs some likeness of meaning too.
    strength = coverage**2 + meaning if match.has_vectors else coverage
    best = strength.max()
    if not match.has_vectors:
        floor, enough = _ANY, _ENOUGH_WORDS_ONLY
    else:
        floor, enough = _GENERAL_FLOOR if best < _STRONG and _is_general(match) else _PERSONAL_FLOOR, _ENOUGH
    needed = max(floor, min(_SHARE_OF_BEST * best, enough))
    clear = strength >= max(needed, enough, min(_SHARE_FOR_NEIGHBOURS * best, 2 * enough))
    if best >= _STRONG:
        strength = strength + _ECHO_WEIGHT * echoes + _DATE_WEIGHT * dated
    on_subject = np.ones(len(rows), bool)
    if match.has_vectors:
        # People change the subject within a chat. A turn with no likeness at all to the query is taken to have done so.
        on_subject = (found["meaning.score"] > 0) | (coverage > _ANY)
        # Otherwise, what a person says in a chat on the query's subject counts, however faint the likeness.
        by_person = on_subject & (match.entries["voice"][rows] == Voice.PERSON.value)
        strength = np.maximum(
            strength, by_person * _CHAT_WEIGHT * found["chat.meaning"] * match.meaning_scale()
        )
    # Whatever someone said may bear on a question about them.
    strength = strength + _SPEAKER_WEIGHT * found.get("speaker.named", 0)
    nearby = match.neighbourhood(rows[clear])
    around = np.isin(rows, nearby[1:-1]) | (np.isin(rows, nearby) & on_subject)
    kept: Array = (strength >= needed) | around | (dated & _asks_about_date(match))
    if not kept.any() and not _is_general(match):
        # In a space that is all on one subject, that subject's words and meaning score close to nothing.
        strongest = (-strength * (coverage > _ANY)).argsort(kind="stable")[:_LAST_RESORT]
        kept[strongest] = coverage[strongest] > _ANY
    return kept


def _is_general(match: Match) -> bool:
    """Whether anyone could have made the request, as with "Who wrote Middlemarch?". Only English is recognised."""
    return bool(
        _ENGLISH_REQUEST.search(match.text) and not (_PERSONAL.search(match.text) or match.is_name.any())
    )


def _support(match: Match, rows: Array, found: dict[str, Array]) -> _Support:
    nothing = np.zeros(len(rows))

    def largest_of(*names: str) -> Array:
        largest: Array = np.max([found.get(name, nothing) for name in names], axis=0)
        return largest

    dated = largest_of("date.said_then", "date.speaks_of") >= _MIN_DATE_MATCH
    subject = (
        np.isin(match.terms, terms(match.undated_text)) if match.periods else np.ones(len(match.terms), bool)
    )
    if match.periods and not subject.any():
        return _Support(nothing, nothing, dated)
    named = largest_of("speaker.named") * (match.term_weights @ match.is_name)
    coverage = found["words.coverage"] + found["neighbours.earlier_words"] + named
    coverage = (coverage - _coverage_from(match, rows, ~subject)) / (match.term_weights @ subject or 1)
    meaning = largest_of("meaning.score", "neighbours.question_meaning") * match.meaning_scale()
    return _Support(coverage * max(1, subject.sum() / _TYPICAL_QUERY_TERMS), meaning, dated)


def _coverage_from(match: Match, rows: Array, chosen: Array) -> Array:
    """The coverage that the `chosen` terms give each row, counting its own text and the two turns before it."""
    turns = match.neighbourhood(rows)[:3]
    total = np.zeros(len(rows))
    for term in chosen.nonzero()[0]:
        containing = match.posting_row[(match.posting_term == term) & (match.posting_frequency > 0)]
        total += match.term_weights[term] * np.isin(turns, containing).any(axis=0)
    return total


def _asks_about_date(match: Match) -> bool:
    """Whether the query asks what happened on its date, and does not just mention the date."""
    if not match.periods:
        return False
    rest = match.undated_text
    if _ASKS_OWN_PAST.search(rest) or (match.is_name.any() and _ASKS_PAST.search(rest)):
        return True
    if asked := set(terms(rest)):
        return asked <= set(terms(_GENERIC_QUERY_WORDS))
    return "how" not in _WORD.findall(rest) or bool(_ASKS_PAST.search(rest))  # "How are you today?"


def _is_empty_query(text: str) -> bool:
    """Whether the query is only stop words and small talk."""
    if "IT" in _WORD.findall(text) and not (text.isupper() and " " in text):
        return False  # The acronym, and not the "it" of "got it".
    ignored = stop_words(text)
    return is_small_talk(" ".join(word for word in _WORD.findall(text.lower()) if word not in ignored))
