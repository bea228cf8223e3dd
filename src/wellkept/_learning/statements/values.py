"""The topics of which a person has one value at a time, and for each, whether two statements give different ones."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from wellkept._learning.statements.places import are_apart
from wellkept._learning.statements.reading import Reading, any_of, stem, things_in
from wellkept._learning.statements.words import CLASS_OF, word_set

CHANGED = any_of(
    r"now|nowadays|these days|new|moved?|relocated|switch(?:ed)?|changed?|became|become|again|started|starting|"
    r"joined|promoted|instead|actually|gone|went|turned|just|finally|no longer|any ?more|pushed|extended|slipped|"
    r"postponed|rescheduled|brought forward|increased|raised|lowered|reduced|upped|doubled|cut|traded|replaced|"
    r"accepted|landed|hired|got (?:a|the) job|first (?:day|week)|bought|up to|down to"
)


def _members(name: str) -> list[str]:
    return [word for word, its_class in CLASS_OF.items() if its_class == name]


_RESIDES = any_of(
    "|".join(_members("reside")) + r"|moving|home|(?:house|flat|apartment|place|condo) (?:is )?in|here in"
)
_MOVED = any_of(r"moved?|moving|relocat\w+|emigrated|settl\w+|now|these days|new|bought")
_NOT_HOME = any_of(
    r"trip|holiday|vacation|visiting|staying|hotel|temporarily|(?:am|are) (?:moving|relocating)|will|going to|"
    r"for (?:a|the|\w+|a few|a couple of) (?:days?|weeks?|weekend|summer|winter|semester)|for (?:a|the) month"
)
_SOMEONE_ELSE = re.compile(
    r"^(?!.*\b(?:i|we)\b)((?:\S+ ){1,4}?)(?:has |have |just |now )*(?:lives?|moved|relocated)\b"
)
_PLACE = re.compile(
    r"\b(?:in|to|near|outside|out of|home is|home in|for) (?:the )?(?!an? |my |our |and )(.+?)"
    r"(?= (?:,|in|on|with|for|from|and|since|last|this|after|now|where|which|is|was|has|went|a|about)\b| ,|$)"
)
_ORIGIN = re.compile(
    r"\b(?:from|left|leaving|than|after|moved out of|swapped|miss) (?:\S+ ?){1,2}?(?=to |for |and |,|$)"
)
_NEAR = any_of(r"near|outside")
_SOFTWARE = things_in(" ".join(_members("software")))
_WORKS = any_of("|".join(_members("trade")) + r"|work|working|job")


def _moves_home(later: Reading, earlier: Reading) -> bool:
    if not (later.has(_RESIDES) and earlier.has(_RESIDES)) or later.has(_NOT_HOME):
        return False
    who, who_before = (things_in("".join(_SOMEONE_ELSE.findall(one.plain))) for one in (later, earlier))
    if who != who_before:
        return False
    new, old = _place(later), _place(earlier)
    if not new or not old or later.negative or earlier.has(_WORKS) or new <= earlier.things:
        return False
    if old <= things_in(_ORIGIN.sub("", later.plain)):
        return False
    # Neither "I live in Germany" nor "I live in Kreuzberg" contradicts "I live in Berlin". A move does.
    is_news = later.has(_MOVED) and not re.search(r"\byears ago\b|\bin \d{4}\b", later.plain)
    return is_news or (are_apart(new, old) and not (later.has(_NEAR) or earlier.has(_NEAR)))


def _place(reading: Reading) -> frozenset[str]:
    """The first place named, other than one that was left."""
    plain = _ORIGIN.sub("", reading.plain)
    if (
        not reading.names
    ):  # Without capitals, only the words straight after the verb can be taken for a place.
        found = re.search(rf"{_RESIDES.pattern} (?:back |up |down )?{_PLACE.pattern}", plain)
        place = things_in(found[1]) - _SOFTWARE if found else frozenset()
        return place if len(place) <= 2 else frozenset()
    names = reading.names - _SOFTWARE
    phrases = [*_PLACE.findall(plain), re.sub(r"\bwith .*", "", plain)]
    return next((place for phrase in phrases if (place := things_in(phrase) & names)), frozenset())


_OUT_OF_WORK = any_of(
    r"(?:i|am|was|been|got) (?:\w+ )?(?:retired|laid off|made redundant|fired|unemployed|resigned|between jobs)"
    r"|(?:quit|left|lost) my job|am out of work"
)
_EMPLOYED = any_of(
    r"(?:i|am|been|now|and) (?:\w+ )?(?:work|working|employed) (?:\S+ ){0,2}?(?:as|at|for|in)|"
    r"am (?:now )?(?:an?|the|at)"
    r"|(?:my|new|a|the) (?:job|role|position) (?:is|at|as|with|in)|(?:got|found|started|have) a new job|promoted to"
    r"|(?:i|we|have|just|and) (?:joined|started at|became|become)|hired (?:as|at|by)|offer (?:from|at)|my employer"
    r"|(?:changed|switched) (?:jobs|careers?)|first (?:day|week|month) (?:at|as)|^as an?|i (?:teach|run|manage|lead)"
)
_EMPLOYER = re.compile(
    r"\b(?:at|for|with|joined|offer from|hired by) (.+?)(?= (?:as|in|on|and|since|last|this|now|for)\b| ,|$)"
)
_ROLE = re.compile(
    r"\b(?:as|am(?: now)? (?:an?|the)|became|become|promoted to|their new) (.+?)"
    r"(?= (?:at|for|with|in|on|and|since|last|this|now)\b| ,|$)"
)


def _changes_job(later: Reading, earlier: Reading) -> bool:
    if earlier.has(_RESIDES) or re.search(r"\bvolunteer|\bweekends\b|\bwill\b|\bnext\b", later.plain):
        return False
    if not (earlier.has(_EMPLOYED) or earlier.has(_OUT_OF_WORK)):
        return False
    if later.has(_OUT_OF_WORK) != earlier.has(_OUT_OF_WORK):
        return later.has(_OUT_OF_WORK) or (later.has(_EMPLOYED) and later.has(CHANGED))
    if not later.has(_EMPLOYED) or later.negative:
        return False
    new, old = (things_in(" ".join(_EMPLOYER.findall(one.plain)[:1])) for one in (later, earlier))
    # With no sign of a change, another name may be a part of the same employer, or another word for the same work.
    if new and old and not new & old and later.has(CHANGED):
        return True
    new_role, old_role = (things_in(" ".join(_ROLE.findall(one.plain))) for one in (later, earlier))
    if new_role and old_role:
        is_a_trade = later.has(_WORKS) or "promoted" in later.plain or bool(new)  # Unlike "I'm a runner now".
        return is_a_trade and not new_role <= old_role and later.has(CHANGED)
    is_new_job = re.search(r"\bnew job\b|\b(?:changed|switched) (?:jobs|careers?)\b", later.plain)
    return bool(is_new_job and not old_role and not new & old)


_APART = any_of(r"single|divorced?|separated|widow\w*|broke up|broken up|split up")


def _changes_relationship(later: Reading, earlier: Reading) -> bool:
    if any(CLASS_OF.get(person) != "spouse" for person in later.people | earlier.people):
        return False
    if "single" in earlier.plain.split():
        return not later.has(_APART) and not later.negative
    if earlier.has(_APART) or (later.names and earlier.names and not later.names & earlier.names):
        return False
    return later.has(_APART) or bool(
        re.search(r"\b(?:engaged|dating)\b", earlier.plain)
        and re.search(r"\bmarried\b|tied the knot", later.plain)
    )


def _changes_name(later: Reading, earlier: Reading) -> bool:
    """What a person is called is no change to what their name is."""
    same_kind = ("name" in later.plain.split()) == ("name" in earlier.plain.split())
    return (
        bool(later.names and earlier.names - later.names) and not later.names <= earlier.names and same_kind
    )


def _changes_age(later: Reading, earlier: Reading) -> bool:
    new, old = (
        re.search(
            r"\b(?:am|turned) (?:now )?(\d+)(?: years old| now|$| today| last| this| yesterday)", one.plain
        )
        for one in (later, earlier)
    )
    return new is not None and old is not None and new[1] != old[1]


_MAKES = things_in(
    "toyota honda ford volkswagen bmw audi tesla volvo nissan kia hyundai mazda subaru skoda renault peugeot fiat "
    "chevrolet jeep mercedes lexus citroen porsche suzuki mitsubishi dacia"
)


def _changes_car(later: Reading, earlier: Reading) -> bool:
    if later.things <= earlier.things or earlier.things <= later.things:
        return False
    # "A Fiesta" may be the same car as "a Ford", but "a Toyota" is not.
    both_say_so = all(one.plain.startswith("i drive") and one.things & _MAKES for one in (later, earlier))
    return (later.has(CHANGED) or both_say_so) and not later.names & earlier.names


_DEADLINE_WORDS = things_in(
    "deadline due date moved pushed extended postponed rescheduled brought delayed shifted until till set submit "
    "submitted submission hand finish done ready scheduled noon midnight early late later bumped slipped project"
)


def _moves_deadline(later: Reading, earlier: Reading) -> bool:
    new, old = later.things - _DEADLINE_WORDS, earlier.things - _DEADLINE_WORDS
    # A later statement that names the work in fewer words is left to `updates`.
    same_work = (new == old != frozenset()) or (
        later.has(CHANGED) and (new == old or frozenset() < old <= new)
    )
    return same_work and bool(later.amounts) and not later.amounts <= earlier.amounts


def _choices(**spellings: str) -> dict[str, str]:
    return {word: choice for choice, members in spellings.items() for word in members.split()}


_DIETS = (
    _choices(
        vegan="vegan plant", vegetarian="vegetarian veggie", pescatarian="pescatarian pescetarian fish",
        meat="meat omnivore carnivore flexitarian chicken",
    ),
    _choices(keto="keto", paleo="paleo"),
)  # fmt: skip
_UNITS = (
    _choices(metric="metric celsius", imperial="imperial fahrenheit"),
    _choices(metric="metric kilometres kilometers km", imperial="imperial miles"),
    _choices(metric="metric grams kilograms kg", imperial="imperial ounces cups pounds"),
    _choices(euro="euros eur", dollar="dollars usd", pound="sterling gbp"),
)
_SPELLINGS = _choices(
    british="british uk", american="american us", canadian="canadian", australian="australian"
)
_LENGTHS = _choices(
    short="short shorter brief briefly concise terse succinct",
    long="long longer lengthy detailed detail thorough depth fuller",
)
_TONES = _choices(formal="formal formally professional", casual="casual casually informal relaxed")
_SCOPE = re.compile(r"\b(?:when|whenever|if|for|in(?= my| our| code| emails?)) (.+?)(?= ,|$)")
_REASON = re.compile(r" (?:,|because|since|as) i (?!ask|want|prefer|would).*")
_REJECTED = re.compile(
    r"\b(?:not|never|no|stop|stopped|instead of|rather than|from(?! now)|too)\b.*?(?= ,| to | but |$)"
)


def without_scope(plain: str) -> str:
    """An instruction without its "when I ask about ..."."""
    return _SCOPE.sub("", plain)


def _changes_choice(kinds: tuple[Mapping[str, str], ...], later: Reading, earlier: Reading) -> bool:
    """Whether the two choose differently among things that exclude one another, such as miles and kilometres."""
    for choices in kinds:
        new, old = (
            {choices[w] for w in _REJECTED.sub("", one.plain).split() if w in choices}
            for one in (later, earlier)
        )
        if new and old and not new & old:
            return True
    return False


def _changes_setting(kinds: tuple[Mapping[str, str], ...], later: Reading, earlier: Reading) -> bool:
    """An instruction for one subject is an exception to a general one, and no change to it."""
    orders = (_REASON.sub("", one.plain) for one in (later, earlier))
    new, old = (
        things_in(" ".join(_SCOPE.findall(order) + re.findall(r"\bmy (?!questions)(\w+)", order)))
        for order in orders
    )
    return new == old and _changes_choice(kinds, later, earlier)


def _changes_diet(later: Reading, earlier: Reading) -> bool:
    """Eating fish ends being vegetarian, but not eating meat."""
    is_named_diet = any(CLASS_OF.get(word) == "diet" or word == "plant" for word in earlier.plain.split())
    gives_up_meat = stem("meat") in earlier.things and later.things & things_in("vegan vegetarian")
    return bool(is_named_diet or gives_up_meat) and _changes_choice(_DIETS, later, earlier)


SETTINGS = word_set("spelling length language units tone")
GIVES_NEW_VALUE: Mapping[str, Callable[[Reading, Reading], bool]] = {
    "home": _moves_home,
    "job": _changes_job,
    "partner": _changes_relationship,
    "name": _changes_name,
    "age": _changes_age,
    "car": _changes_car,
    "deadline": _moves_deadline,
    "diet": _changes_diet,
    "spelling": partial(_changes_setting, (_SPELLINGS,)),
    "length": partial(_changes_setting, (_LENGTHS,)),
    "language": partial(_changes_setting, ({tongue: tongue for tongue in _members("tongue")},)),
    "units": partial(_changes_setting, _UNITS),
    "tone": partial(_changes_setting, (_TONES,)),
}
