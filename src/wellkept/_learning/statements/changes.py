"""Decides whether a later statement repeats an earlier one, or replaces it.

Similar sentences may agree or conflict, so the rules read what each is about. When none applies, both statements
stand: a stale fact with its date does less harm than a true one lost.
"""

import re

from wellkept._learning.statements.finding import ENOUGH_FOR_A_CHANGE, Statement
from wellkept._learning.statements.reading import Reading, any_of, read, stem, things_in
from wellkept._learning.statements.updates import updates
from wellkept._learning.statements.values import CHANGED, GIVES_NEW_VALUE, SETTINGS, without_scope
from wellkept._learning.statements.words import CLASS_OF, word_set

_ENDED = any_of(
    r"no longer|no more|not(?=.* any ?(?:more|longer)\b)|no need|stop|stopped|quit|g[ai]ven? up|sold|got rid of|left|"
    r"(?:came|come|gone|went|am|me|got|weaned) (?:right )?off|finished|cancell?ed|dropped|drop|outgr[eo]wn?|"
    r"gr[eo]wn? out of|cut out|resigned from|handed in my notice|"
    r"recovered from|discontinued|died|passed away|put down|healed|cleared up|"
    r"(?:forget|ignore|disregard|scrap|never mind)(?= what| about| my| the| that)"
)
_AFTER_ITS_SUBJECT = any_of(
    r"died|passed away|put down|healed|cleared up|cancell?ed|sold|discontinued|no longer"
)
_STILL_TRUE = any_of(
    r"still|almost|nearly|(?:not|never) (?:\w+ )?(?:stop|stopped|quit|forget|left|sold|give up|given up|drop|moved?)"
)
_NOT_YET = any_of(
    r"might|maybe|perhaps|thinking|considering|hoping|hope|wish|plan (?:to|on|is)|planning|if|should|"
    r"(?:want|like|love|trying|tried|have|need|going) to (?:stop|quit|give|come|move|go|sell|leave|become|switch)"
)
_FOR_A_WHILE = any_of(
    r"today|tonight|for now|this time|temporarily|(?:at|in the|after|on) (?:night|evenings?|noon|weekdays|weekends)"
)
_ADDS = any_of(r"also|too$|as well|another|a second|additionally|in addition|on top of|side|other|both")
_PAST = any_of(
    r"used to|grew up|born|originally|as a (?:kid|child|student)|when i was|back in|formerly|previously|"
    r"(?:i|we) (?:once )?(?:lived|worked)|have never|did not"
)
_DISPLACED = re.compile(
    r"\b(?:(?:switched|moved|changed|migrated|went|upgraded)(?: \w+)? from|instead of|rather than|"
    r"(?:traded|swapped)(?: in)?|replaced) (.+?)(?= to | for | with | now| from | ,|$)"
)
_CLAUSE_END = re.compile(r" (?:,|and|but|because|so|since|as|now that|after(?= my| the| a| i)) ")
_ALLOWED_AGAIN = re.compile(r"\byou (?:can|may) (?!not)(.+?) again\b")
_I_LIVE = any_of(r"^(?:i|we) (?:live|am living|are living)")
_ALLERGY = any_of(r"allerg\w+|intoleran\w+|anaphyla\w+")
_TAKING = any_of(
    r"take|takes|taking|took|(?:am|been|me) (?:\w+ )?(?:on|off)|prescribed|dose|use|using|inject|mg"
)
_LIKING = any_of("|".join(word for word, name in CLASS_OF.items() if name in ("like", "dislike")))
_DAYS = things_in("mondays tuesdays wednesdays thursdays fridays saturdays sundays")
_SUBJECT = re.compile(r"\b(?:my|our) ((?:\S+ ){1,5}?)(?:is|are|has|was|went|got|changed)\b")
# A person has one of each of these at a time, unlike a friend, a child or a goal.
_ONE_AT_A_TIME = word_set(
    "favorite budget salary rent income pay manager boss supervisor advisor landlord doctor gp dentist therapist "
    "email address number phone laptop timezone zone weight size commute bank gym editor pronouns"
)


def repeats(new_text: str, old_text: str) -> bool:
    """Whether two statements say the same in nearly the same words."""
    later, earlier = read(new_text), read(old_text)
    if not later.wording:
        return new_text == old_text
    return later.wording == earlier.wording and later.labels == earlier.labels


def replaces(new_text: str, new: Statement, old_text: str, old: Statement) -> bool:
    """Whether a later statement makes an earlier one untrue. The rules are for English.

    Args:
        new_text: The later statement's own words, not its whole message. Offsets are not read.
        new: The later statement.
        old_text: The earlier statement's own words.
        old: The earlier statement.
    """
    later, earlier = read(new_text), read(old_text)
    # "I live in Leeds with my wife" may have been filed under either of its subjects.
    is_home = new.topic == "home" and old.topic in ("partner", "family") and earlier.has(_I_LIVE)
    topic = new.topic if new.topic == old.topic or is_home else None
    if not (topic or later.things & earlier.things) or later.wording == earlier.wording:
        return False
    if later.labels != earlier.labels and later.labels and earlier.labels:
        return False
    if not _is_settled(later, new) or _holds_more(earlier, later, old):
        return False
    if old.category == "health" and not _speaks_of_same_health(later, earlier):
        return False
    if updates(later, earlier):
        return True
    # The other rules trust that the clause is lasting. "I finished my coffee" must not end "I love coffee".
    is_trusted = new.confidence >= ENOUGH_FOR_A_CHANGE
    return is_trusted and _is_of_same_person(later, earlier, topic) and _conflicts(later, earlier, old, topic)


def _conflicts(later: Reading, earlier: Reading, old: Statement, topic: str | None) -> bool:
    """Whether the later ends the earlier, reverses it, or gives another value for their shared `topic`."""
    if _ends(later, earlier, old) or _reverses(later, earlier):
        return True
    if later.has(_ADDS) or later.has(_PAST) or (earlier.has(_PAST) and not earlier.has(CHANGED)):
        return False
    if topic == "family" and later.people == earlier.people:
        return GIVES_NEW_VALUE["home"](later, earlier) and not later.people & {"son", "daughter"}
    if topic and topic in GIVES_NEW_VALUE and GIVES_NEW_VALUE[topic](later, earlier):
        return True
    return (
        _changes_attribute(later, earlier)
        or _changes_amount(later, earlier)
        or _prefers_another(later, earlier)
    )


def _is_settled(later: Reading, new: Statement) -> bool:
    """Whether it tells of something that has happened and will last, and not of a wish or an exception."""
    if later.has(_STILL_TRUE) or (later.has(_FOR_A_WHILE) and not later.has(CHANGED) and later.negative):
        return False
    return new.category == "instruction" or not later.has(_NOT_YET)


def _is_of_same_person(later: Reading, earlier: Reading, topic: str | None) -> bool:
    if topic == "home":  # People move with their families.
        return not later.people or bool(re.search(r"\b(?:i|we)\b", later.plain))
    return topic == "partner" or later.people == earlier.people


def _holds_more(earlier: Reading, later: Reading, old: Statement) -> bool:
    """Whether the earlier is a list, or two statements, of which the later leaves a part untouched."""
    commas = "|," if old.category == "health" or earlier.plain.count(",") > 1 else ""
    parts = re.split(rf" (?:and|but|plus|as well as|or{commas}) ", earlier.plain)
    if old.topic in SETTINGS:  # "Short and to the point" is one wish.
        parts = parts[:1] + [
            part for part in parts[1:] if len(things_in(part)) > 1 or _names_a_setting(part, parts[0])
        ]
    people = {stem(word) for word in earlier.people}
    subjects = [
        things
        for part in parts
        if (things := things_in(part) - _DAYS - (set() if "have" in part else people))
    ]
    return len(subjects) > 1 and not all(things & later.things for things in subjects)


def _names_a_setting(part: str, first: str) -> bool:
    classes = {CLASS_OF.get(word) for word in part.split()} - {CLASS_OF.get(word) for word in first.split()}
    return bool(classes & {"variety", "size", "layout", "manner", "unit", "tongue"})


def _speaks_of_same_health(later: Reading, earlier: Reading) -> bool:
    """Giving up peanuts does not end an allergy to them, and disliking a drug does not end taking it."""
    if later.has(_LIKING) or later.has(_ALLERGY) != earlier.has(_ALLERGY):
        return False
    return earlier.has(_TAKING) or not later.has(_TAKING)


def _ends(later: Reading, earlier: Reading, old: Statement) -> bool:
    """Stopping warfarin ends "I take warfarin", and switching from Vim to Zed ends "I use Vim"."""
    if (displaced := _DISPLACED.search(later.plain)) and not earlier.negative:
        gone = things_in(displaced[1])
        if gone and gone <= things_in(_DISPLACED.sub("", earlier.plain)):
            return True
    for clause in _CLAUSE_END.split(later.plain):
        if not (cue := _ENDED.search(clause)):
            continue
        # "Stop using emojis" agrees with "Never use emojis". "Forget what I said about emojis" does not.
        agrees = earlier.negative or (old.category != "instruction" and earlier.has(_ENDED))
        if agrees and not re.search(r"\b(?:forget|ignore|disregard|scrap|never mind|rule)\b", clause):
            continue
        before, after = clause[: cue.start()], clause[cue.end() :]
        if _is_what_ended(
            before if _AFTER_ITS_SUBJECT.match(cue[0]) and not things_in(after) else after, earlier, old
        ):
            return True
    return False


def _is_what_ended(phrase: str, earlier: Reading, old: Statement) -> bool:
    if old.topic in ("pet", "car", "family") and any(
        CLASS_OF.get(word) == "number" for word in earlier.amounts
    ):
        return False  # One of "two dogs" may be left.
    if old.topic == "medication":  # The rest says when and why.
        phrase = re.sub(r"(?<=\w) (?:on|at|in|for|due|when|last|this)\b.*", "", phrase)
    ended = things_in(phrase)
    if ended and ended <= earlier.things:
        return True
    # An instruction is often withdrawn with another verb than it was given with.
    ended = things_in(re.sub(r"^.*?\b(?:\w+ing|to \w+)\b", "", phrase, count=1))
    return old.category == "instruction" and bool(ended) and ended <= things_in(without_scope(earlier.plain))


def _reverses(later: Reading, earlier: Reading) -> bool:
    """Loving olives reverses hating them. Hating black olives is only an exception to loving olives."""
    if (allowed := _ALLOWED_AGAIN.search(later.plain)) and earlier.negative:
        return frozenset() != things_in(allowed[1]) <= earlier.things
    return (
        later.negative != earlier.negative
        and later.things == earlier.things != frozenset()
        and not later.has(_PAST)
    )


def _changes_attribute(later: Reading, earlier: Reading) -> bool:
    """A new value for "my budget" or "my favourite film"."""
    new, old = (
        set(" ".join(_SUBJECT.findall(one.plain)[:1]).split()) - {"new", "current"}
        for one in (later, earlier)
    )
    if new != old or not new & _ONE_AT_A_TIME or "one of" in later.plain or later.negative:
        return False
    if "favorite" in new:
        return not later.things <= earlier.things
    return bool(
        (later.amounts and earlier.amounts - later.amounts) or (later.names and earlier.names - later.names)
    )


def _changes_amount(later: Reading, earlier: Reading) -> bool:
    """The same statement with another number, and a word to say that it changed."""
    if "have" in earlier.plain.split() and re.search(r"\b(?:is|are) now\b", later.plain):
        return False  # "The cat is now 5" is no new count of cats.
    cues = things_in(" ".join(CHANGED.findall(later.plain)))
    has_new_amount = bool(later.amounts and earlier.amounts - later.amounts)
    return (
        later.has(CHANGED) and has_new_amount and later.things - cues == earlier.things and not later.people
    )


def _prefers_another(later: Reading, earlier: Reading) -> bool:
    """Coffee to tea after tea to coffee, or "aisle seats now" after "window seats"."""
    new, old = (re.search(r"\bprefer (.+?)(?: (?:to|over) (.+))?$", one.plain) for one in (later, earlier))
    if new is None or old is None or later.negative or earlier.negative:
        return False
    chosen, was_chosen = things_in(new[1]), things_in(old[1])
    if new[2]:
        return bool(was_chosen) and was_chosen <= things_in(new[2]) | chosen and not was_chosen <= chosen
    if not later.has(CHANGED) or not chosen:
        return False
    return chosen <= things_in(old[2] or "") or (
        len(chosen) == len(was_chosen) == 2 and len(chosen & was_chosen) == 1
    )
