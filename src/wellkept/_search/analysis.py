"""Text analysis: turns an entry into what the index stores of it, which is its passages' terms and its attributes."""

import hashlib
import json
import math
import re
import struct
from array import array
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum, IntFlag, auto
from itertools import pairwise, starmap

from wellkept._base.patterns import QUESTION_MARKS, has_question_mark, lazy_regex
from wellkept._base.values import to_bytes
from wellkept._engine.entry import StoredEntry
from wellkept._messages import quotations
from wellkept._messages.message import Message
from wellkept._search.blocks import Block
from wellkept._search.dates import Period, periods
from wellkept._search.terms import MONTHS, NUMBERS, WEEKDAYS, terms

PASSAGE_CHARS = 700

# Where to cut, best first: between paragraphs, lines, sentences, clauses and words.
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。", "？", "！"), ("; ", ", ", "、", "，"), (" ",))

_WORD_OR_DIGIT = lazy_regex(r"[a-z]+|\d")
_NAME = lazy_regex(r"[a-z] [\"']?[A-Z][a-z]")

_ASKS_TIME = r"\b(?:when|how long|(?:what|which|how many) (?:date|day|week|month|year|time)s?)\b"
_YOU_SAID = (
    r"did you|you(?:'ve|'d| have| had)? (?:\w+[^e\W]ed|said|told|gave|wrote|made|sent|found)",
    # French, German, Dutch, Spanish, Portuguese and Italian: "you" with a verb of saying, in the past.
    r"(?:tu (?:\w+['’ ])?(?:as|avais)|(?:as|avais)-tu|vous (?:\w+['’ ])?av(?:ez|iez)|av(?:ez|iez)-vous) "
    r"(?:dit|écrit|(?:propos|recommand|conseill|suggér|donn|expliqu|indiqu|parl)é)e?s?",
    r"(?:(?:hast|hattest) du|du (?:hast|hattest)|(?:haben|hatten) sie)\b[^.?!]{0,60} "
    r"(?:empfohlen|vorgeschlagen|gesagt|geraten|genannt|geschrieben|erklärt|erwähnt|gegeben)",
    r"(?:zei|raadde|noemde|schreef|gaf|stelde|vertelde|adviseerde) (?:je|jij|u)|(?:heb|had|hebt) (?:je|jij|u)\b"
    r"[^.?!]{0,60} (?:aangeraden|aanbevolen|voorgesteld|gezegd|genoemd|geschreven|uitgelegd|verteld|gegeven)",
    r"(?:recomenda|aconseja|explica|menciona)ste|(?:dij|sugir|propus|escrib)iste|me diste|"
    r"(?:has|habías) (?:dicho|recomendado|sugerido|propuesto|aconsejado|explicado)",
    r"você (?:me )?(?:disse|recomendou|sugeriu|indicou|explicou|falou|escreveu)",
    r"(?:hai|avevi) (?:detto|consigliato|suggerito|proposto|scritto|spiegato)",
)
_YOU_SAID_IN_CHINESE = r"[你您](?:(?:之前|以前|上次|刚才)|.{0,4}(?:推荐|建议|说|提到?|写|告诉我)[过的了])"
ASKS_ABOUT_ASSISTANT = lazy_regex(rf"\b(?:{'|'.join(_YOU_SAID)})\b|{_YOU_SAID_IN_CHINESE}", re.I)
"""Matches a question about what the assistant said or did earlier."""

NEVER = 2**63 - 1
MAX_TERM_COUNT = 15
_OPENING_CHARS = 2000
_MAX_NAME_CHARS = 200
_MEMORY_TOOLS = {"remember", "recall", "forget"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# An entry's fixed-size attributes, with the type codes that `struct` and NumPy share. Zero means none. `day` is the
# day it was written, and `about_first` to `about_last` are the days that its text mentions.
ATTRIBUTES = {
    "type": "Q",
    "kind": "Q",
    "chat": "Q",
    "key": "Q",
    "at": "q",
    "expires": "q",
    "ended": "q",
    "day": "i",
    "about_first": "i",
    "about_last": "i",
    "first_name": "I",
    "last_name": "I",
    "voice": "B",
    "cues": "B",
    "dated": "B",
    "private": "B",
}
_ATTRIBUTES = struct.Struct("<" + "".join(ATTRIBUTES.values()))


class Cue(IntFlag):
    """Surface features of a text that ranking uses, such as "contains a question" or "mentions a time"."""

    ASKS = auto()
    ENDS_ASKING = auto()
    ABOUT_SELF = auto()
    TELLS_TIME = auto()
    TELLS_AMOUNT = auto()
    NAMES = auto()


class Voice(IntEnum):
    """Who produced an entry's text."""

    PERSON = 0
    ASSISTANT = 1
    TOOL = 2
    """A tool call or its result."""
    MEMORY = 3
    """A memory or a note."""


def analyse(entry: StoredEntry) -> Block:
    """The index block of one entry.

    Its five columns are: the attributes, the hashes of the metadata, each passage's size, each passage's terms,
    and those terms' frequencies.
    """
    counted = [Counter(terms(passage)) for passage in passages(entry.text)]
    if name := entry.key or entry.path:
        counted[0].update(terms(name[:_MAX_NAME_CHARS]))
    return Block.of(
        entry.seq,
        _attributes(entry),
        _packed("Q", [*starmap(label, entry.metadata.items()), *map(label, entry.ended_except)]),
        b"".join(_packed("I", [len(counts), counts.total()]) for counts in counted),
        b"".join(_packed("I", list(counts)) for counts in counted),
        bytes(min(count, MAX_TERM_COUNT) for counts in counted for count in counts.values()),
    )


def recallable(entry: StoredEntry) -> bool:
    """Whether an entry belongs in the index."""
    if entry.type == "message" and (entry.message.role == "system" or _is_memory_tool_use(entry.message)):
        return False
    return entry.searchable and not entry.copies and bool(entry.text.strip())


_MANY_PASSAGES, _MAX_CACHED_EDGES = 16, 64
_edges: dict[tuple[int, int], Sequence[int]] = {}
"""The edges of long texts' passages, by hash and length. It holds no text, so forgetting need not clear it."""


def passages(text: str) -> list[str]:
    """Splits a text into passages of similar length. They join to make `text`, and there is always at least one."""
    return [text[start:end] for start, end in pairwise(passage_edges(text))]


def passage_edges(text: str) -> Sequence[int]:
    """Where each passage starts, and then where the last one ends."""
    if len(text) <= PASSAGE_CHARS:
        return 0, len(text)
    if known := _edges.get(name := (hash(text), len(text))):
        return known
    edges = array("I", [start := 0])
    while (left := len(text) - start) > PASSAGE_CHARS:
        even_share = left // math.ceil(left / PASSAGE_CHARS)
        start = _last_break(
            text, start + even_share * 2 // 3, start + min(even_share * 5 // 4, PASSAGE_CHARS)
        )
        edges.append(start)
    edges.append(len(text))
    if len(edges) > _MANY_PASSAGES:
        if len(_edges) >= _MAX_CACHED_EDGES:
            _edges.clear()
        _edges[name] = edges
    return edges


def _last_break(text: str, earliest: int, latest: int) -> int:
    for marks in _BREAKS:
        found, length = max((text.rfind(mark, earliest, latest), len(mark)) for mark in marks)
        if found >= 0:
            return found + length
    return latest


_WORDS = {
    Cue.ABOUT_SELF: {"i", "my", "me", "we", "our", "mine"},
    Cue.TELLS_TIME: {"yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "recently", "since"}
    | {unit + plural for unit in ("day", "week", "weekend", "month", "year") for plural in ("", "s")}
    | {*MONTHS, *WEEKDAYS} - {"may"},
    Cue.TELLS_AMOUNT: {*NUMBERS[1:], "twice", "dozen", "hundred", "thousand", *"0123456789"},
}
ANSWER_TYPES = {
    "time": (lazy_regex(_ASKS_TIME, re.I), Cue.TELLS_TIME),
    "amount": (lazy_regex(r"\bhow (?:many|much|long|often|old|far)\b", re.I), Cue.TELLS_AMOUNT),
    "name": (lazy_regex(r"\b(?:where|who|which|names?|called)\b", re.I), Cue.NAMES),
}
"""For each kind of answer: the pattern of a question that asks for it, and the cue of a text that may give it."""


def cues(text: str) -> int:
    """The `Cue` flags of a text, as one number."""
    words = set(_WORD_OR_DIGIT.findall(text.lower()))
    found = {cue: not words.isdisjoint(wanted) for cue, wanted in _WORDS.items()}
    found[Cue.ASKS] = has_question_mark(text)
    found[Cue.ENDS_ASKING] = text.rstrip().endswith(QUESTION_MARKS)
    found[Cue.NAMES] = bool(_NAME.search(text))
    return sum(cue for cue, present in found.items() if present)


def label(*values: object) -> int:
    """A 64-bit hash of JSON values. Equal values, such as 1 and 1.0, have the same hash."""
    whole_floats_as_ints = json.loads(json.dumps(values), parse_float=_number)
    canonical = json.dumps(whole_floats_as_ints, sort_keys=True)
    return int.from_bytes(hashlib.blake2b(canonical.encode(), digest_size=8).digest())


def choices(name: str, wanted: object) -> list[int]:
    """The labels that one item of a `where` filter accepts. A list accepts any of its values."""
    return [label(name, each) for each in (wanted if isinstance(wanted, list) else [wanted])]


def name_label(name: str | None) -> int:
    """A 64-bit hash of a type, kind, chat id or key. It is zero for None."""
    return 0 if name is None else int.from_bytes(hashlib.blake2b(to_bytes(name), digest_size=8).digest())


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _is_memory_tool_use(message: Message) -> bool:
    """Whether a message is only a call to a memory tool, or its result.

    These are not indexed. They repeat other entries, and would keep those findable after they are forgotten.
    """
    names = {call.name for call in message.calls}
    return quotations.has_recall_result(message) or (
        bool(names) and names <= _MEMORY_TOOLS and not message.said.strip()
    )


def _attributes(entry: StoredEntry) -> bytes:
    opening = entry.text[:_OPENING_CHARS]
    about = next(periods(opening, entry.at.date()), Period(0, 0))
    voice = _voice(entry)
    names = _speaker_terms(entry) if voice in (Voice.PERSON, Voice.ASSISTANT) else []
    values = {
        "type": name_label(entry.type),
        "kind": name_label(entry.kind),
        "chat": name_label(None if voice is Voice.MEMORY else entry.chat),
        "key": name_label(entry.key),
        "at": microseconds(entry.starts_at),
        "ended": microseconds(entry.ended_at) if entry.ended_at else 0,
        "dated": entry.dated and entry.key is not None,
        "expires": microseconds(entry.expires_at) if entry.expires_at else NEVER,
        "day": entry.at.toordinal(),
        "about_first": about.first,
        "about_last": about.last,
        "first_name": names[0] if names else 0,
        "last_name": names[-1] if names else 0,
        "private": entry.private,
        "voice": voice,
        "cues": cues(opening),
    }
    return _ATTRIBUTES.pack(*(values[name] for name in ATTRIBUTES))


def _voice(entry: StoredEntry) -> Voice:
    if entry.type != "message":
        return Voice.MEMORY
    message = entry.message
    if (message.calls or message.results) and not message.said.strip():
        return Voice.TOOL
    return Voice.ASSISTANT if message.role == "assistant" else Voice.PERSON


def _speaker_terms(entry: StoredEntry) -> list[int]:
    """One term for each word of the speaker's name. For a word in Han characters, that is its first bigram."""
    return [term for word in entry.message.name[:_MAX_NAME_CHARS].split() for term in terms(word)[:1]]


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def _packed(code: str, numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}{code}", *numbers)
