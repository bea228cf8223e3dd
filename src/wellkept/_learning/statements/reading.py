"""Reads an English statement into the parts that the rules for changes compare."""

import re
from functools import lru_cache

from wellkept._base.immutable import immutable
from wellkept._learning.statements.words import CLASS_OF, word_set, words


def any_of(source: str) -> re.Pattern[str]:
    """A pattern for whole words in `Reading.plain`."""
    return re.compile(rf"(?<!\S)(?:{source})(?!\S)")


# Words that a repeat may add or drop.
_FILLERS = word_set(
    ", ? a an the please really just actually very so also still btw remember that as said reminder "
    "quite absolutely totally definitely strongly always currently do am is are"
)
# "Horror films" and "horror" are the same taste.
KINDS_OF_THING = word_set("movies movie films film food")
# Words that say how a person stands to a thing, or when, and not which thing it is.
_GENERAL = (_FILLERS | KINDS_OF_THING) | word_set(
    "i me my mine we us our you your it its them they he she him her his their this these those 's was were be been "
    "being have has had having does did will would can could should may must to of in on at for with from by about "
    "into up out off over back and or but if when whenever because since than then not no never any anymore more "
    "longer now nowadays days day night morning evening week weeks month months year years ago last next every "
    "each daily twice once finally recently lately today yesterday stop stopped quit gave give given giving "
    "take takes taking took taken use uses using used get got gotten go going gone went need want keep make put "
    "add adding include including end start started begun began stand fan big huge all some much lot too again "
    "answer answers reply replies response responses respond write writing ask asked told forget ignore drop what "
    "earlier before after rule instruction request changed change mind doctor gp mg dose eat eating drink drinking "
    "play playing sold own turns turned come came grown new forward future fine ok okay thing things feel free right "
    "good well completely anyway ever usually drive driving switched switch instead rather called named "
    "allergic allergy allergies intolerant intolerance enjoying handle watching"
)
_AMOUNTS = word_set("one may pm st nd rd th half")
_NEGATIVE = any_of(
    r"not|no|never|without|stop|stopped|quit|skip|drop|omit|gone off|sick of|tired of|leave out"
)
_NOW = re.compile(r"\bused to .*?(?:but|,) (?=.*\b(?:now|these days|nowadays|any ?more)\b)")
_NEW_IN_A_NAME = re.compile(r"\b(New) (?=[A-Z])|\b(new) (?=york|zealand|jersey|orleans|mexico|england|delhi)")
_SAME_PERSON = {
    "mum": "mother", "mom": "mother", "dad": "father", "grandma": "grandmother", "grandpa": "grandfather"
}  # fmt: skip
_CAPITALISED = re.compile(r"(?<=\s)[A-Z]\w+")
_LABEL = re.compile(
    r"(?<=[a-z] )[A-HJ-Z]\b(?!['’])|\b(?i:chapter|part|phase|version|module|round|sprint|unit) \d+"
)


@immutable
class Reading:
    """One statement's text, taken apart.

    Attributes:
        plain: Its words in lower case, joined by spaces. Of "I used to ..., but now ...", only the second half.
        wording: All its words but fillers.
        things: Stems of the words that say what it is about.
        names: Those of them that have a capital letter.
        labels: What tells like things apart, such as the "A" of "vitamin A", or "chapter 2".
        amounts: Its numbers and dates.
        people: The other people whom it mentions, such as "sister".
        negative: Whether it denies, forbids or dislikes.
    """

    plain: str
    wording: tuple[str, ...]
    things: frozenset[str]
    names: frozenset[str]
    labels: frozenset[str]
    amounts: frozenset[str]
    people: frozenset[str]
    negative: bool

    def has(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.plain) is not None


@lru_cache(maxsize=4096)  # Each new statement is compared with every old one.
def read(text: str) -> Reading:
    text = _NEW_IN_A_NAME.sub(r"\1\2", text)  # As one word, "New York" is no sign of a change.
    found = [_SAME_PERSON.get(word, word) for word in words(text)]
    whole = " ".join(found)
    plain = _NOW.split(whole)[-1]
    things = things_in(plain) or things_in(whole)
    dislikes = any(CLASS_OF.get(word) == "dislike" for word in plain.split())
    return Reading(
        plain,
        (*(word for word in found if word not in _FILLERS), *re.findall("[$€£¥%]", text)),
        things,
        things & things_in(" ".join(_CAPITALISED.findall(text)).lower()),
        frozenset(label.lower() for label in _LABEL.findall(text)),
        frozenset(filter(_is_amount, found)),
        frozenset(word for word in found if CLASS_OF.get(word) in ("spouse", "kin", "other")),
        dislikes != bool(_NEGATIVE.search(plain)),
    )


def things_in(plain: str) -> frozenset[str]:
    """Stems of the words that name things."""
    return frozenset(
        stem(word)
        for word in plain.split()
        if word not in _GENERAL and not _is_amount(word) and CLASS_OF.get(word) not in ("like", "dislike")
    )


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:(?<=(\w))\1ing|ing|ed|ies|es|e|s|y|ic)$", "", word)


def _is_amount(word: str) -> bool:
    return word.isdigit() or word in _AMOUNTS or CLASS_OF.get(word) in ("number", "month", "weekday")
