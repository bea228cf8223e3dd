"""Adjusts a clause's scores for what the classifier cannot see or learns badly: its grammar, and its message.

Chats hold far more questions, one-off orders and impersonal prose than any training set does.
"""

import re
from functools import cache

import numpy as np

from wellkept._learning.statements.clauses import Phrases, is_question
from wellkept._learning.statements.model import CATEGORIES, TOPICS, Floats, best_labels

_RULED_OUT = 30.0  # Penalties are in log odds.
_DOUBTFUL = 1.0
_MESSAGE_LENGTHS = (
    90,
    220,
    1_000,
    2_000,
)  # Characters. The longest are often pasted without a word to say so.
_DOUBT_AT_LENGTH = (0.0, 1.5, 1.5, 2.5)
_SHORT_MESSAGE = 200
_NOTE_WORDS = 8  # People drop "I" only from short notes, such as "Not a fan of mushrooms".
_CHINESE_CHARACTERS = 24

_CHINESE = re.compile(r"[\u3400-\u9fff]")
_SELF = Phrases(
    r"\b(?:i|im|ive|me|my|mine|myself|we|us|our|deadline|due|postponed|rescheduled"
    r"|soy|tengo|vivo|trabajo|mi|prefiero|odio|je|j|mon|ma|ich|mein\w*|wir|ik|mijn|eu|sou|tenho|moro|meu|minha)\b"
)
_OTHER_SUBJECT = re.compile(r"(?:(?:the|an?) )?\w+ (?:is|are|has) ", re.IGNORECASE)
"""A note may leave out "I", but one such as "Tom has asthma" is about something else."""
_STANDING = Phrases(
    r"\b(?:always|never|ever|whenever|(?:every|each|any) ?time|from (?:now|here|today)|(?:going|moving) forward|"
    r"future|henceforth|by default|default to|as a rule|in general|unless i|any ?more|no (?:more|longer)|stop|quit|"
    r"(?:when|if) (?:i|you|we|\w+ing)|you can .* again|with me|to me|(?:call|treat|address) me|remember|rule|"
    r"instruction|"
    r"answers|replies|responses|explanations|(?:every|each|all|any) (?:\w+ )?(?:answer|reply|response|code|chat)s?|"
    r"i (?:prefer|like|hate)|i['’]d (?:prefer|rather)|what i said|all (?:my|our)|everything|anything|"
    r"siempre|nunca|a partir de|toujours|jamais|désormais|immer|nie|niemals|ab jetzt|altijd|nooit|voortaan|sempre)\b"
    r"|以后|始终|总是|每次|永远"
)
_STANDING_REQUEST = re.compile(
    r"^whenever\b|\b(?:can|could|would|will) you\b.*\b(?:always|never|stop \w+ing|from now on|going forward|"
    r"in (?:the )?future)\b",
    re.IGNORECASE,
)
_PLAINLY_STANDING = Phrases(
    r"^(?:please )?(?:always|never|stop \w+ing)\b|\bfrom (?:now|here) on\b|\bgoing forward\b|^in (?:the )?future\b"
    r"|^when(?:ever)? (?:i (?:ask|paste|send|say|share|give|mention)|you (?:give|write|suggest|recommend))\b"
    r"|\b(?:can|could|would) you (?:please )?(?:always|never|stop \w+ing)\b|\byou can (?:stop|quit) \w+ing\b"
)
_PASSING = Phrases(
    r"\b(?:tonight|tomorrow|right now|this (?:morning|afternoon|evening)|(?:till|until) \w+day|"
    r"(?:i|we) (?:nearly|almost|wish|might)|thinking (?:of|about)|"
    r"(?:i|we) (?:can|could) always|"
    r"i(?:['’]ve| have)? never (?:actually )?(?!liked|enjoyed|cared|smoked|need)"
    r"(?:\w+ed|met|seen|read|heard|done|thought))\b"
    r"|^(?:\w+, )?(?:so )?if\b"
)
_PLAIN_TASTE = Phrases(
    r"\bi (?:\w+ly |much |always )?(?:prefer|dislike|hate|avoid|can['’]?t stand) "
    r"(?!(?:th(?:e|is|at|ese|ose)|it|your?|how)\b)"
)
_TASK = re.compile(
    r"(?:^|[.!?] |\b(?:you|please) )(?:write|draft|create|generate|compose|make|plan|design|build|describe|list)"
    r" (?:me )?(?:an?|the|some|\d+)\b",
    re.IGNORECASE | re.MULTILINE,
)


def penalties(message: str, clause: str) -> Floats | None:
    """What to subtract from a clause's scores, or None if it cannot be a statement at all."""
    if is_question(clause):
        of_self, of_instruction = _RULED_OUT, 0.0 if _STANDING_REQUEST.search(clause) else _RULED_OUT
    else:
        of_self, of_instruction = _unless_personal(message, clause), _unless_standing(message, clause)
    if _PLAINLY_STANDING.search(clause):
        of_instruction -= _DOUBTFUL
    if min(of_self, of_instruction) > _RULED_OUT / 2:
        return None
    # The more a message says, the less likely any one clause of it is to be lasting. Health costs most to miss.
    doubt = _doubt(min(len(message), _MESSAGE_LENGTHS[-1]))
    found = np.zeros(len(CATEGORIES) + len(TOPICS), np.float32)
    found[1 : len(CATEGORIES)] = of_self + doubt
    found[CATEGORIES.index("instruction")] = of_instruction + doubt
    found[CATEGORIES.index("health")] = of_self + doubt / 2
    if _OTHER_SUBJECT.match(clause) and not _SELF.search(clause):
        found[CATEGORIES.index("health")] = _RULED_OUT
    return found


@cache
def _doubt(message_length: int) -> float:
    return float(np.interp(message_length, _MESSAGE_LENGTHS, _DOUBT_AT_LENGTH))


def penalties_by_words_alone(word_scores: Floats) -> Floats:
    """Without an embedding, a fact on none of the known topics is more often a passing detail."""
    found = np.zeros_like(word_scores)
    if best_labels(word_scores)[1] == "other":
        found[CATEGORIES.index("fact")] = _DOUBTFUL * 0.75
    return found


def _unless_personal(message: str, clause: str) -> float:
    if _CHINESE.search(
        clause
    ):  # There are few examples of it, so only short and plain sentences are trusted.
        return 0.0 if "我" in clause[:6] and len(clause) <= _CHINESE_CHARACTERS else _RULED_OUT
    if _SELF.search(clause):
        if _PASSING.search(clause):
            return 2 * _DOUBTFUL
        return -_DOUBTFUL if _PLAIN_TASTE.search(clause) else 0.0
    is_note = clause.count(" ") < _NOTE_WORDS and len(message) <= _SHORT_MESSAGE
    return _DOUBTFUL if is_note else _RULED_OUT


def _unless_standing(message: str, clause: str) -> float:
    """ "Use plain words" stands when it is said alone. Beside a task, it is a part of that task."""
    if _STANDING.search(clause):
        return 0.0
    is_alone = len(message) <= _SHORT_MESSAGE and not _TASK.search(message) and not _CHINESE.search(clause)
    return _DOUBTFUL / 2 if is_alone else _RULED_OUT
