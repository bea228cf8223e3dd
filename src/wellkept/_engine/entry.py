"""An entry as it is stored and as callers see it, and the counts that a deletion returns."""

import json
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, astuple, dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from wellkept._base.errors import StoreError
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest
from wellkept._messages import quotations
from wellkept._messages.message import Message
from wellkept._messages.reading import read

VERSION = 1
SEARCHABLE = ("message", "memory", "note")
STATEMENT = "statement"
"""The type of an entry that holds one of a person's sentences for their profile."""
KINDS = ("episodic", "semantic", "procedural")
DEFAULT_IMPORTANCE = 2.0
_ID_LENGTH = 20

CONDITION_KEYS = ("sources", "chats", "expires_at", "at", "session")
"""A `KeepCondition` is stored as a list in this order, and exported as an object with these keys."""

# The stored format of a `StoredEntry`: each JSON key, and the attribute that holds it. The keys never change.
_ATTRIBUTES = {
    "type": "type",
    "body": "body",
    "at": "at",
    "id": "id",
    "seq": "seq",
    "chat": "chat",
    "metadata": "metadata",
    "importance": "importance",
    "kind": "kind",
    "key": "key",
    "path": "path",
    "pinned": "pinned",
    "links": "links",
    "dated": "dated",
    "ended_at": "ended_at",
    "ended_except": "ended_except",
    "copies": "copies",
    "private": "private",
    "withheld": "withheld",
    "learned": "learned",
    "grounds": "conditions",
}


def new_id() -> str:
    return secrets.token_hex(_ID_LENGTH // 2)


def derived_id(*parts: object) -> str:
    """An id that looks like any other, and is the same whenever it is made from these parts."""
    return digest(*parts)[:_ID_LENGTH]


def blanked(value: Any, sentences: Sequence[str]) -> Any:
    """A text, or a message's JSON, with spaces in place of these sentences. Positions in a text stay the same."""
    if isinstance(value, dict):
        return {
            name: each if name in ("role", "type") else blanked(each, sentences)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [blanked(each, sentences) for each in value]
    if isinstance(value, str):
        # A sentence may run over two lines that are separate parts of the message.
        for line in (line for sentence in sentences for line in sentence.split("\n")):
            value = value.replace(line, " " * len(line))
    return value


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """Something that a space remembers: a message, a memory or a note. `get` and `mentions` can also return a
    record, a summary, or a statement from the profile.
    """

    id: str
    type: str
    """`message`, `memory`, `note`, `record`, `summary` or `statement`."""
    text: str
    at: datetime
    chat: str | None
    role: str | None
    speaker: str | None
    message: JSONObject | None = field(repr=False)
    """A message as it was appended."""
    metadata: JSONObject
    importance: float
    kind: str
    """`episodic`, `semantic` or `procedural`."""
    key: str | None
    path: str | None
    sources: tuple[str, ...]
    """The ids of the entries that this one came from."""
    pinned: bool
    expires_at: datetime | None
    tier: str
    """`working` or `long_term`."""
    access_count: int
    accessed_at: datetime | None
    position: int = field(compare=False)
    """Grows with the order of arrival in its space. Pass it as `after` to continue a listing."""
    ended_at: datetime | None = None
    """When a memory stopped being true, if it was retracted or the value that replaced it was forgotten."""
    withheld: tuple[str, ...] = field(default=(), repr=False)
    """The sentences of a message that are never recalled, because their items were forgotten from the profile."""


@immutable
class KeepCondition:
    """One reason to keep an entry. It holds until it expires, or any of its sources or chats is forgotten.

    An entry is kept while at least one of its conditions holds. So a fact learned from two messages together
    has one condition, and is deleted when either is forgotten. A fact that was said twice has two conditions,
    and is deleted only when both messages are forgotten.
    """

    sources: tuple[str, ...] = ()
    chats: tuple[str, ...] = ()
    expires_at: datetime | None = None
    at: datetime | None = None
    """When the statement was made. Set for a key's value, and for a later repeat of any memory."""
    session: str | None = None
    """The chat whose `end()` removes this condition."""

    @classmethod
    def on(cls, sources: Iterable["StoredEntry"], expires_at: datetime | None = None) -> Self:
        """A condition that needs all of `sources`. It ends no later than their earliest expiry, or their
        session.
        """
        sources = list(sources)
        expiries = [expires_at, *(source.expires_at for source in sources)]
        return cls(
            tuple(dict.fromkeys(source.id for source in sources)),
            tuple(dict.fromkeys(source.chat for source in sources if source.chat is not None)),
            min(filter(None, expiries), default=None),
            session=next(filter(None, (source.session for source in reversed(sources))), None),
        )

    def to_json(self) -> list[Any]:
        times = (time and time.isoformat() for time in (self.expires_at, self.at))
        return [self.sources, self.chats, *times, self.session]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        sources, chats, *times, session = stored
        expires_at, at = (time and datetime.fromisoformat(time) for time in times)
        return cls(tuple(sources), tuple(chats), expires_at, at, session)


_UNCONDITIONAL = (KeepCondition(),)


@immutable
class StoredEntry:
    """Anything that a space keeps, in its stored form. The text of an indexed entry never changes under one
    `seq`.
    """

    _: KW_ONLY
    type: str
    body: Any
    """A message's JSON, the text of a memory or note, or whatever JSON another type needs."""
    at: datetime
    id: str = field(default_factory=new_id)
    seq: int = 0
    """Its place in the space's order of arrival, from 1. The transaction that adds it sets this."""
    chat: str | None = None
    metadata: JSONObject = field(default_factory=dict)
    importance: float = DEFAULT_IMPORTANCE
    kind: str = "semantic"
    key: str | None = None
    path: str | None = None
    pinned: bool = False
    conditions: tuple[KeepCondition, ...] = _UNCONDITIONAL
    """The entry is kept while at least one of these holds."""
    links: tuple[str, ...] = ()
    """The keys of the link rows that point at this entry, such as its place in a chat. They are deleted with it."""
    dated: bool = True
    """False if a keyed memory's `at` came from the clock, not the caller. It is then valid from its write, even
    if that clock was ahead.
    """
    ended_at: datetime | None = None
    """When a memory stopped being true. Set only if no later value of its key remains to show that."""
    ended_except: tuple[str, ...] = ()
    """The metadata names in which the value that replaced it differed. A search that filters on one of them
    still treats this memory as current.
    """
    copies: dict[str, list[str]] = field(default_factory=dict)
    """For a message: maps an entry's id to the tool calls in this message whose arguments or results copy that
    entry.
    """
    private: bool = False
    """Whether it is a message of a private chat. This never changes once it is stored."""
    withheld: tuple[str, ...] = ()
    """For a message: the sentences that must not leave its chat. See `_memory/withholding.py`."""
    learned: bool = False
    """For a memory: whether a model extracted it from what the person said."""

    @property
    def searchable(self) -> bool:
        return self.type in SEARCHABLE

    @property
    def visible(self) -> bool:
        """Whether the public API can return it. Other entries are derived from these, and are deleted with them."""
        return self.searchable or self.type in ("record", "summary")

    @cached_property
    def message(self) -> Message:
        return read(self.body)

    @property
    def text(self) -> str:
        match self.type:
            case "message":
                return self.message.text
            case "memory" | "note" | "title" | "thread":
                return str(self.body)
            case "summary" | "statement":
                return str(self.body["text"])
            case _:
                return json.dumps(self.body, ensure_ascii=False)

    @property
    def sources(self) -> tuple[str, ...]:
        if self.conditions is _UNCONDITIONAL:
            return ()
        return tuple(dict.fromkeys(source for condition in self.conditions for source in condition.sources))

    @property
    def expires_at(self) -> datetime | None:
        if self.conditions is _UNCONDITIONAL:
            return None
        expiries = [condition.expires_at for condition in self.conditions if condition.expires_at]
        return max(expiries) if len(expiries) == len(self.conditions) else None

    @property
    def starts_at(self) -> datetime:
        """A keyed memory's place in its key's history. It is before `at` only if a clock was ahead."""
        return min(self.at, self.ended_at or self.at)

    @property
    def session(self) -> str | None:
        """The chat whose `end()` deletes it."""
        sessions = {condition.session for condition in self.conditions}
        return sessions.pop() if len(sessions) == 1 else None

    def expired(self, now: datetime) -> bool:
        expires_at = self.expires_at
        return expires_at is not None and expires_at <= now

    def shareable(self) -> Self:
        """A copy whose text may be used outside its chat."""
        return replace(self, body=blanked(self.body, self.withheld)) if self.withheld else self

    def with_sources(self, sources: Iterable[str]) -> Self:
        """A copy with other sources. The entry must have exactly one condition."""
        [condition] = self.conditions
        return replace(self, conditions=(replace(condition, sources=tuple(sources)),))

    def with_conditions(self, conditions: tuple[KeepCondition, ...]) -> Self:
        """A copy that keeps only these conditions. A message also loses what it quotes or copies from the
        dropped sources.
        """
        left = replace(self, conditions=conditions)
        if self.type != "message":
            return left
        lost = {*self.sources} - {*left.sources}
        calls = {call for source in lost for call in self.copies.get(source, ())}
        return replace(left, body=quotations.without_calls(quotations.without(self.body, lost), calls))

    def placed(self, seq: int, links: tuple[str, ...]) -> Self:
        """A copy with its place in a space. Unlike `replace`, this keeps the message that has been read."""
        entry = object.__new__(type(self))
        vars(entry).update(vars(self), seq=seq, links=links)
        return entry

    def with_new_id(self) -> Self:
        """A copy with a new id."""
        return replace(self, id=new_id())

    def to_json(self) -> JSONObject:
        """Leaves out the fields that hold their defaults."""
        stored: JSONObject = {"v": VERSION}
        for name, attribute in _ATTRIBUTES.items():
            if (value := getattr(self, attribute)) != _DEFAULTS[attribute]:
                stored[name] = value
        stored["at"] = self.at.isoformat()
        if self.ended_at:
            stored["ended_at"] = self.ended_at.isoformat()
        if stored.pop("grounds", None):
            stored["grounds"] = [condition.to_json() for condition in self.conditions]
        return stored

    @classmethod
    def from_json(cls, stored: JSONObject) -> Self:
        values = dict(stored)
        if values.pop("v") > VERSION:
            raise StoreError("This entry was written by a newer wellkept. Upgrade wellkept to read it.")
        values["at"] = datetime.fromisoformat(values["at"])
        values["links"] = tuple(values.get("links", ()))
        if "withheld" in values:
            values["withheld"] = tuple(values["withheld"])
        if "ended_at" in values:
            values["ended_at"] = datetime.fromisoformat(values["ended_at"])
            values["ended_except"] = tuple(values.get("ended_except", ()))
        if "grounds" in values:
            values["grounds"] = tuple(map(KeepCondition.from_json, values["grounds"]))
        return cls(**{_ATTRIBUTES[name]: value for name, value in values.items()})

    def to_entry(self, *, tier: str, access_count: int, accessed_at: datetime | None) -> Entry:
        return Entry(**self.entry_fields(tier=tier, access_count=access_count, accessed_at=accessed_at))

    def entry_fields(self, *, tier: str, access_count: int, accessed_at: datetime | None) -> JSONObject:
        """The arguments for its `Entry`."""
        is_message = self.type == "message"
        return {
            "id": self.id,
            "type": self.type,
            "text": self.text,
            "at": self.at,
            "chat": self.chat,
            "role": self.message.role if is_message else None,
            "speaker": self.message.speaker if is_message else None,
            "message": self.body if is_message else None,
            "metadata": self.metadata,
            "importance": self.importance,
            "kind": self.kind,
            "key": self.key,
            "path": self.path,
            "sources": self.sources,
            "pinned": self.pinned,
            "expires_at": self.expires_at,
            "tier": tier,
            "access_count": access_count,
            "accessed_at": accessed_at,
            "position": self.seq,
            "ended_at": self.ended_at,
            "withheld": self.withheld,
        }


_DEFAULTS: JSONObject = {
    each.name: {} if each.default_factory is dict else each.default for each in fields(StoredEntry)
}


@dataclass(frozen=True, slots=True)
class Removed:
    """How many entries of each type a deletion removed. It is false when nothing was removed, and two can be
    added.
    """

    messages: int = 0
    memories: int = 0
    notes: int = 0
    records: int = 0
    summaries: int = 0
    checkpoints: int = 0
    titles: int = 0
    items: int = 0
    """What frameworks keep by key, such as the items of a LangGraph store."""
    statements: int = 0
    """Items of the profile that were forgotten by their own ids. One that falls with its message is not counted."""

    @property
    def total(self) -> int:
        """The number removed, of all types together."""
        return sum(astuple(self))

    def __bool__(self) -> bool:
        return self.total > 0

    def __add__(self, other: "Removed") -> "Removed":
        return Removed(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @classmethod
    def of(cls, stored_entries: Iterable[StoredEntry]) -> Self:
        """Counts these entries by type. A chat's summary counts once, even if it has a separate part for
        trimmed messages.
        """
        stored_entries = list(stored_entries)
        summaries = len({each.chat for each in stored_entries if each.type in ("summary", "trimmed")})
        return cls.of_counts({**Counter(each.type for each in stored_entries), "summary": summaries})

    @classmethod
    def of_counts(cls, by_type: Mapping[str, int]) -> Self:
        """The same from counts by entry type, such as `{"message": 2}`."""
        types = ("message", "memory", "note", "record", "summary", "checkpoint", "title", "item")
        return cls(*(by_type.get(each, 0) for each in types))
