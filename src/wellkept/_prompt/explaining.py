"""Checking whether a finished prompt holds what someone expected, and finding a budget with which it does."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex, sentences
from wellkept._engine.entry import StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._memory.mentions import Subject
from wellkept._memory.profile import ProfileItem
from wellkept._messages.reading import read
from wellkept._prompt.packer import Context
from wellkept._search.query import Hit
from wellkept._search.terms import stop_words
from wellkept._secrets.redaction import mask_passage

_AROUND_A_WORD = "\"'“”‘’«»()[]{}.,;:!?¿¡…。，！？"
_CONTRACTION = lazy_regex(r"['’](?:s|m|d|re|ve|ll)$")
_BLOCK = lazy_regex(r'(?s)<memory name="([^"]*)">\n(.*?)\n</memory>')
_ASKS = lazy_regex(
    r"(?i)[?？؟]$|^\W*(?:please )?(?:what'?s?|who'?s?|where'?s?|which|why|how|(?:tell|remind) me"
    r"|when(?! (?:i|you|we|he|she|it|they|my|our|the)\b)"
    r"|(?:do|did|does|can|could|should|is|are|am|was|have) (?:i|you|we|my|the))\b"
)
_MAX_WORDS = 100
_MIN_DISTINCTIVE_CHARS = 20
"""A shorter message, such as "Yes, please", may be in a prompt by chance."""
_LARGEST_BUDGET = 1_000_000
_GROWTH = 4
_AMPLE_BUDGET = 16_000
"""From here on, a prompt that does not grow with its budget has all that it can get."""


def without_questions(text: str) -> str:
    """Only the sentences that tell something. A question with no question mark is recognised only in English."""
    return " ".join(each for each in sentences(text) if not _ASKS.search(each))


class Words:
    """The words that someone expected, without stop words. They match in any order, case and English inflection."""

    def __init__(self, text: str) -> None:
        split = (_CONTRACTION.sub("", each.strip(_AROUND_A_WORD)) for each in text.lower().split())
        words = [*dict.fromkeys(each for each in split if any(map(str.isalnum, each)))]
        if not 0 < len(words) <= _MAX_WORDS:
            raise InvalidInput(f"Say what you expected in 1 to {_MAX_WORDS} words, or give an entry's id.")
        ignored = stop_words(text)
        self._subjects = [Subject(each) for each in [each for each in words if each not in ignored] or words]

    def all_in(self, text: str) -> bool:
        return all(each.in_text(text) for each in self._subjects)

    def sentences_in(self, text: str) -> list[str]:
        """The first sentence that has all the words, or else the first one for each word."""
        every = sentences(text)
        if whole := next(filter(self.all_in, every), None):
            return [whole]
        firsts = {next(filter(each.in_text, every), None) for each in self._subjects}
        return [each for each in dict.fromkeys(every) if each in firsts]


@immutable
class Expected:
    """An entry that someone expected in a prompt: all of it, or with `words`, only the part that has them."""

    entry: StoredEntry
    snapshot: Snapshot
    """The space that it is in."""
    words: Words | None
    is_echo: bool = False
    """Whether it only asks about those words, or is a reply to such a question."""

    @cached_property
    def sentences(self) -> list[str]:
        text = self.entry.shareable().text
        return self.words.sentences_in(text) if self.words else [text.strip()]

    @property
    def text(self) -> str:
        """The expected part. It has no withheld sentence."""
        return " … ".join(self.sentences)

    @property
    def is_scattered(self) -> bool:
        return len(self.sentences) > 1

    @property
    def is_withheld(self) -> bool:
        left = self.words.all_in(self.text) if self.words else any(map(str.isalnum, self.text))
        return bool(self.entry.withheld) and not left

    def is_about(self, statement: str) -> bool:
        """Whether this statement from the entry is what was expected, and not some other part of it."""
        return self.words.all_in(statement) if self.words else 2 * len(statement) > len(self.text)


class Preview:
    """A prompt, and what it holds. `items` are the current items of the profile."""

    def __init__(self, context: Context, items: Sequence[ProfileItem]) -> None:
        self.tokens = context.tokens
        self.window = set(context.window)
        self._items = items
        self._recalled = {hit.id: _quoted_from(hit) for hit in context.recalled}
        omitted = {each.id for each in context.omitted if each.id}
        self._shortened = omitted & self.window
        self.considered = self._recalled.keys() | (omitted - self.window)
        """The ids of the hits that were quoted, or would have been with more room."""
        messages = [read(each) for each in context.messages]
        text = "\n".join([context.system, *(each.text for each in messages)])
        self._text = _bare(text)
        self._system = "\n".join([context.system, *(each.text for each in messages if each.role == "system")])
        self._blocks: list[tuple[str, str]] = _BLOCK.findall(text)

    def place_of(self, expected: Expected) -> str | None:
        """A sentence that says where the prompt holds it, or None if it does not."""
        entry, words, text = expected.entry, expected.words, expected.text
        if entry.id in self.window and (entry.id not in self._shortened or self._has(text)):
            return "It is in the prompt, among this chat's messages."
        if expected.is_withheld:
            return None
        if entry.type == "record":
            shown = self._record_texts(entry)
            if words and any(map(words.all_in, [*shown, self._system])):
                return "It is in the prompt, which shows that record or that field of it."
            is_whole = any({*_bare(text).split()} <= {*_bare(each).split()} for each in shown)
            return "It is in the prompt, which shows that record." if is_whole else None
        if any(words.all_in(each) if words else _covers(each, text) for each in self._in_profile(entry)):
            return "It is in the prompt, as an item of the profile."
        quoted = self._recalled.get(entry.id)
        if quoted is not None and (words.all_in(quoted) if words else _covers(quoted, text)):
            return "It is in the prompt: it was recalled."
        if len(text) >= _MIN_DISTINCTIVE_CHARS and self._has(text):
            return "The same words are in the prompt."
        return None

    def masks(self, expected: Expected) -> bool:
        """Whether the prompt quotes it with a mark in place of a credential."""
        text = expected.entry.text
        return any(not self._has(each) and self._has(mask_passage(text, each)) for each in expected.sentences)

    def has_words_of(self, entry: StoredEntry) -> bool:
        return self._has(entry.text)

    def has_part_of(self, expected: Expected) -> bool:
        entry = expected.entry
        if entry.id in self.window or entry.id in self._recalled or self._record_texts(entry):
            return True
        return expected.words is None and bool(self._in_profile(entry))

    def _record_texts(self, entry: StoredEntry) -> list[str]:
        """The prompt's blocks for records of this entry's type, if it is a record."""
        name = (entry.key or "scratchpad") if entry.type == "record" else None
        return [text for label, text in self._blocks if label.partition(" ")[0] == name]

    def _in_profile(self, entry: StoredEntry) -> list[str]:
        """The texts of the items that the prompt has from this entry."""
        own = (each for each in self._items if entry.id == each.id or entry.id in each.sources)
        return [each.text for each in own if self._has(f"{each.at.date()} {each.speaker or ''} {each.text}")]

    def _has(self, text: str) -> bool:
        return bool(_bare(text).strip()) and _bare(text) in self._text


def _quoted_from(hit: Hit) -> str:
    """A hit's passages, without any that is part of another."""
    every = {hit.passage, *hit.other_passages}
    return " ".join(sorted(each for each in every if not any(each in other for other in every - {each})))


def _bare(text: str) -> str:
    """Only the words, since quoting changes the spaces and signs between them."""
    return " {} ".format(" ".join(re.findall(r"\w+", text)))


def _covers(quoted: str, text: str) -> bool:
    """Whether parts of a text amount to all of it."""
    return sum(map(str.isalnum, quoted)) >= sum(map(str.isalnum, text))


def budget_that(
    holds: Callable[[Preview], bool], preview: Callable[[int], Preview], start: int, *, exact: bool = True
) -> int | None:
    """A budget above `start` whose prompt passes the test, or None if there seems to be none.

    With `exact`, it is narrowed to within about a twentieth of one that fails. Whatever is returned has been tried.
    """
    low, high = start, _rounded(start * _GROWTH)
    while not holds(preview(high)):
        if high >= _LARGEST_BUDGET or (low >= _AMPLE_BUDGET and preview(high).tokens == preview(low).tokens):
            return None
        low, high = high, min(high * _GROWTH, _LARGEST_BUDGET)
    while exact and 20 * (high - low) > high and low < (middle := _rounded((low + high) // 2)) < high:
        low, high = (low, middle) if holds(preview(middle)) else (middle, high)
    return high


def _rounded(budget: int) -> int:
    """To two significant digits."""
    return round(budget, min(0, 2 - len(str(budget))))
