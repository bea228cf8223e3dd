"""Recognises an update: a new date or figure for something that was mentioned before, or its cancellation.

"The visit has moved to 22 July" says little by itself, so the classifier often passes it over. These rules are
narrow enough to be applied to such a clause too.
"""

import re
from itertools import pairwise

from wellkept._learning.statements.clauses import Phrases
from wellkept._learning.statements.reading import KINDS_OF_THING, Reading, any_of, read, stem, things_in

_MONTH = r"(?:january|february|march|april|may|june|july|august|september|october|november|december)"
_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_ORDINAL = r"\d+ (?:st|nd|rd|th)"
_DATE = (
    rf"(?:{_ORDINAL}|\d+) (?:of )?{_MONTH}|{_MONTH} \d+|{_ORDINAL}|(?:in|to|until|of) {_MONTH}(?! \d)|{_DAY}"
)
_VALUES = {"weekly": any_of(rf"{_DAY}s"), "date": any_of(_DATE), "number": any_of(r"\d+")}

_MOVED = (
    r"moved|changed|pushed|postponed|rescheduled|rebooked|delayed|extended|brought|shifted|switched|raised|lowered|"
    r"put back|increased|reduced|upped|dropped|cut|(?:went|gone) (?:up|down)"
)
_CANCELLED = r"cancell?ed|called off|pulled out of|dropped out of|fell through|fallen through"
_CORRECTED = r"now|instead|correction|change of plans?|turned|can not make"
_QUICK_CUE = Phrases(
    rf"\b(?:{_MOVED}|{_CANCELLED}|{_CORRECTED}|can['’]?t make)\b|, not \b|\bis (?:due )?on\b"
)
_CHANGE = any_of(
    rf"{_CORRECTED}|, not (?:on )?(?:the )?(?:{_DATE}|\d+)"
    rf"|(?:{_MOVED})(?: \S+){{0,8}}? (?:to|until|for) (?:the )?(?:\d+|{_MONTH}|{_DAY}s?)"
)
_RESTATED_DATE = any_of(rf"^(?:my|our) .*? is (?:due )?on (?:the )?(?:{_DATE})")
_CANCELLATION = any_of(_CANCELLED)
_DOUBT = any_of(
    r"not (?:\w+ )?(?:" + _MOVED + "|" + _CANCELLED + r")|never|this (?:week|time|once)|would|could"
)
_OBJECT = re.compile(rf"\b(?:{_MOVED}|{_CANCELLED}) ((?:my|our|the) .+?)(?= (?:to|until|from|because|,) |$)")
_AFTERTHOUGHT = re.compile(r"(\d.*?) , (?:so|which|because|sorry|help)\b\D*$")
_VISIT = any_of(r"(?:comes?|coming|arrives?|arriving|staying)(?: to (?:stay|visit))?|going to see")
_NOT_THE_SUBJECT = any_of(
    rf"{_MOVED}|{_CANCELLED}|{_CORRECTED}|{_DAY}s|due|date|deadline|scheduled|booked|meets?|ends|starts|expires|until|sorry|ugh"
)
_FIGURES = things_in(
    "budget rent salary income wage pension loan bill pay rate fee price mortgage allowance target limit weight"
)
_PREPARING = any_of(r"training for|signed up for|preparing for")


def may_be_update(text: str) -> bool:
    """Whether a clause has the form of an update, whatever came before it."""
    return _QUICK_CUE.search(text) is not None and _is_update(read(text))


def updates(later: Reading, earlier: Reading) -> bool:
    """Whether the later statement cancels the earlier one's plan, or gives it another date or figure."""
    if not _is_update(later) or not _names_the_same(later, earlier):
        return False
    was_kind, was = _value(earlier)
    if later.has(_CANCELLATION):
        return was_kind == "date" or earlier.has(_PREPARING)
    kind, value = _value(later)
    if kind != was_kind or value <= was:
        return False
    if not later.has(_CHANGE):
        return subject(later) == subject(earlier)
    if subject(later) <= {stem(person) for person in later.people}:
        # Only a birthday: an age that is far from the old one may be another daughter's.
        return kind == "number" and {int(age) - 1 for age in value} == set(map(int, was))
    return kind != "number" or bool(subject(later) & _FIGURES)


def subject(reading: Reading) -> frozenset[str]:
    """Stems of the words for what has the date or figure. Of "They moved my exam to 3 May", only "exam"."""
    moved = _OBJECT.search(reading.plain)
    named = _without_cues(moved[1] if moved else _AFTERTHOUGHT.sub(r"\1", reading.plain))
    return things_in(named) | KINDS_OF_THING.intersection(named.split())


def _is_update(reading: Reading) -> bool:
    if reading.has(_DOUBT):
        return False
    gives_a_value = (reading.has(_CHANGE) or reading.has(_RESTATED_DATE)) and bool(_value(reading)[1])
    return gives_a_value or reading.has(_CANCELLATION)


def _value(reading: Reading) -> tuple[str | None, frozenset[str]]:
    """The kind of value that a statement gives, and its words."""
    for kind, pattern in _VALUES.items():
        if found := pattern.findall(reading.plain):
            parts = " ".join(found).split()
            return kind, frozenset(
                each for each in parts if re.fullmatch(rf"\d{{1,12}}|{_MONTH}|{_DAY}s?", each)
            )
    return None, frozenset()


def _without_cues(plain: str) -> str:
    return _NOT_THE_SUBJECT.sub(",", _VISIT.sub("visit", plain))


def _names_the_same(later: Reading, earlier: Reading) -> bool:
    """The later may use fewer words: "the interview" is "my job interview", but "the job" is not."""
    new, old = subject(later), subject(earlier)
    if not new or not new <= old:
        return False
    if later.people != earlier.people and re.search(r"\b(?:my|our)\b", later.plain):
        return False
    in_order = [things_in(word) for word in _without_cues(earlier.plain).replace(" 's", "").split()]
    return not any(word & new and following - new for word, following in pairwise(in_order))
