"""Regular expressions that are compiled when they are first used, and the punctuation that several layers look for.

Compiling all of wellkept's patterns takes longer than importing NumPy, and a short process uses few of them.
"""

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        """Runs once for each method. The method is then an attribute, so later calls cost nothing extra."""
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`, for a module's constant. Call the result's methods, and do not pass it to `re`'s functions."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))


SENTENCE_END = lazy_regex(r"(?<=[.!?؟।])\s+|(?<=[。！？])|\n")
"""Splits text into sentences and lines. It also splits after an abbreviation."""
QUESTION_MARKS = ("?", "？", "؟")


def sentences(text: str) -> list[str]:
    """The pieces between `SENTENCE_END`s, stripped and without the blank ones."""
    return [each.strip() for each in SENTENCE_END.split(text) if each.strip()]


def has_question_mark(text: str) -> bool:
    return any(mark in text for mark in QUESTION_MARKS)
