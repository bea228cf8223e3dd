"""What a reader is, what it finds in a file, and the functions that readers share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Any, ClassVar, NamedTuple, Self

from wellkept._api.internal import ROLES, Text, accept_message, read_content, read_message
from wellkept._base.checks import checked_id, checked_time
from wellkept._base.errors import InvalidInput, LimitExceeded
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest
from wellkept.importers.json_values import Value

MAX_TITLE_CHARS = 500

_ROLES = ROLES | {"human": "user"}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
# In lower case and without underscores, so that created_at, createdAt and CREATED_AT all match.
_TIME_FIELDS = (
    "at",
    "timestamp",
    "createdat",
    "createtime",
    "created",
    "sentat",
    "datetime",
    "ts",
    "date",
    "time",
)
_UNSET = (None, "", 0)
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?", re.ASCII)
_NAMED_UTC = re.compile(r"(UTC|GMT)$", re.IGNORECASE)
# From 1973 to 5138, a count of seconds cannot be taken for one of milliseconds or of anything smaller.
_EARLIEST, _LATEST = 1e8, 1e11
_PER_SECOND = (1, 1e3, 1e6, 1e9)


@dataclass
class FormatReader(ABC):
    """Reads one format. Each file gets a new instance, so a reader may keep state between records."""

    stem: str
    """The file's name, without its folder and extension."""
    chat: str | None
    """The chat that the caller wants every message in, if any."""
    times: bool
    """False if the times in the file are to be ignored."""

    begun: bool = False
    """Whether a reader of a log has read a record. It then accepts records of types that it does not know."""

    conversation_field: ClassVar[str | None] = None
    """The field that holds a conversation's messages, if one record of this format is a whole conversation."""
    list_fields: ClassVar[tuple[str, ...]] = ()
    """The fields under which this format wraps a list of its records, as in `{"results": [...]}`."""

    def accepts(self, record: JSONObject) -> bool:
        """Whether a record is in this format. A value that is not a JSON object is shown as an empty one."""
        return self.conversation_field in record and "role" not in record

    @abstractmethod
    def read(self, value: Value) -> Iterator["Finding"]:
        """What an accepted record holds. If this raises `InvalidInput`, the file and line are added to the error."""

    def finish(self) -> Iterator["Finding"]:
        """Whatever was held back until the end of the file."""
        return iter(())


@immutable
class Found:
    """A checked message. Its `identity` is the same in every copy of its file. Repeats of a message may share one."""

    chat: str
    identity: str
    message: JSONObject
    at: datetime | None
    title: str | None
    line: "Line | None" = None
    """Set only if the message has no id. It is then recognised by its content and its neighbours."""
    series: str | None = None
    """Set if the chat is named only by its number in the file: `log` for the chats `log`, `log/2`, `log/3`."""
    metadata: JSONObject | None = None
    is_step: bool = False
    """Whether it comes between a prompt and the final reply, in a session that a hook may have stored those of."""
    file_chat: str | None = None
    """The chat named after the file, if an earlier import may have put this session there."""


@immutable
class FoundMemory:
    """A checked long-term memory."""

    owner: str
    """The id of its user in the system that it comes from, or empty."""
    key: str | None
    text: str
    at: datetime | None
    metadata: JSONObject
    expires: datetime | None = None


class LeftOut(Enum):
    """Why something is not imported. The names, in lower case, are public: they are the keys of a report."""

    OTHER_BRANCHES = "messages that were edited or regenerated"
    REASONING = "a model's reasoning"
    HIDDEN_MESSAGES = "hidden messages"
    EMPTY_MESSAGES = "empty messages"
    OVERSIZED_MESSAGES = "messages over the limit of size"
    UNKNOWN_SPEAKERS = "messages that name no known speaker"
    INJECTED_CONTEXT = "instructions and context that an agent added"
    LOG_RECORDS = "records of an agent's log that are not dialogue"
    SUBAGENT_MESSAGES = "messages between an agent and its subagents"
    UNANSWERED_CALLS = "tool calls with no result"
    UNFINISHED_LINES = "a last line that is still being written"
    POSSIBLY_FORGOTTEN = "messages that cannot be told from forgotten ones"
    EMPTY_CONVERSATIONS = "conversations with no messages"
    EMPTY_MEMORIES = "empty memories"
    DELETED_MEMORIES = "memories that were deleted"
    EXPIRED_MEMORIES = "memories that have expired"
    OTHER_USERS_MEMORIES = "other users' memories"


Finding = Found | FoundMemory | LeftOut

ConvertedMessage = tuple[JSONObject, list[JSONObject | LeftOut]]
"""A message of an export, and what it becomes in the OpenAI Chat format."""


# Recognising a message that has no id, when its file is imported again.


class Line(NamedTuple):
    """A message of a file, as digests that are the same whatever the file's spacing and key order."""

    content: str
    time: str | None
    """A digest of its time as written in the file, so that it is the same whether or not times are ignored."""
    is_system: bool
    conversation: str | None
    """The id or time of the `{"messages": [...]}` wrapper that it is in, if any."""

    @classmethod
    def of(cls, message: JSONObject, conversation: str | None = None) -> Self:
        content = digest(_in_key_order(message))
        return cls(content, written_time(message), read_message(message).role == "system", conversation)

    @property
    def fingerprint(self) -> str:
        """Equal for two messages if only their positions in the file tell them apart."""
        return self.content if self.time or not self.conversation else digest(self.conversation, self.content)


class Chain(NamedTuple):
    """Gives each message an identity that also depends on the messages before it.

    Content alone is not enough, since "Thanks" appears in many conversations. The identity covers everything since
    the last message with a time of its own, or else since the wrapper's id or time. It leaves out the opening
    system text, which often changes. A time that repeats, as a bare date does, counts as no time.

    Stored marks are named from these identities, so the formula must not change.
    """

    time: str | None = None
    so_far: str | None = None

    def followed_by(self, line: Line) -> tuple[str, "Chain"]:
        """The line's identity, and the chain for the next line."""
        if self.so_far is None and line.is_system:
            return digest(line.conversation, line.content), self
        if line.time not in (None, self.time):
            return line.content, Chain(line.time, line.content)
        identity = digest(self.so_far or line.conversation, line.content)
        return identity, Chain(self.time, identity)


def written_time(record: JSONObject) -> str | None:
    """A digest of the record's time, exactly as it is written."""
    name = time_field(record)
    return None if name is None else digest(_in_key_order(record[name]))


def _in_key_order(value: object) -> object:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value)}
    return [*map(_in_key_order, value)] if isinstance(value, list) else value


# Times.


def time_field(record: JSONObject) -> str | None:
    """The first field that is named like a time, and is not empty."""
    given = {name.lower().replace("_", ""): name for name, value in record.items() if value not in _UNSET}
    return next((given[field] for field in _TIME_FIELDS if field in given), None)


def own_time(record: JSONObject) -> datetime | None:
    """The time in the record's first field that is named like one."""
    name = time_field(record)
    return None if name is None else time_in(record, name)


def time_in(record: JSONObject, name: str) -> datetime | None:
    """The time in one field, or None if it is empty. An unreadable or ambiguous time is refused, never guessed."""
    if record.get(name) in _UNSET:
        return None
    if moment := _parsed_time(record[name]):
        return moment
    raise InvalidInput(
        f'The field "{name}" is neither ISO 8601, such as 2026-03-01T09:30:00+01:00, nor a Unix time. '
        "Rewrite it, or pass --ignore-times (in Python, ignore_times)."
    )


def _parsed_time(value: object) -> datetime | None:
    text = str(value).strip()
    if isinstance(value, float) or _EPOCH.fullmatch(text):
        seconds = (float(text) / unit for unit in _PER_SECOND)
        return next(
            (datetime.fromtimestamp(each, UTC) for each in seconds if _EARLIEST <= each < _LATEST), None
        )
    with suppress(InvalidInput):
        return checked_time(_NAMED_UTC.sub("", text), "The time")
    return None


# The exports of chat products. A conversation is a tree, since a message can be edited, and one branch is imported.


def conversation_findings(
    chat: str, record: JSONObject, title: object, said: Iterable[ConvertedMessage], *, times: bool
) -> Iterator[Finding]:
    """Checks and dates one conversation's messages. A message with no time takes that of the one before it."""
    chat = checked_id(chat, "chat id")
    name = title[:MAX_TITLE_CHARS] if isinstance(title, str) else None
    at: datetime | None = own_time(record) if times else None
    kept = 0
    for source, results in said:
        at = (own_time(source) if times else None) or at
        for part, message in enumerate(results):
            checked = message if isinstance(message, LeftOut) else checked_message(message)
            if isinstance(checked, LeftOut):
                yield checked
            else:
                kept += 1
                yield Found(
                    chat, name_of(source.get("id") or source.get("uuid") or checked, part), checked, at, name
                )
    if not kept:
        yield LeftOut.EMPTY_CONVERSATIONS


def active_branch(parents: Mapping[str, object], named: object, order: Callable[[str], float]) -> list[str]:
    """The branch that ends at the `named` node, or else at the leaf that is last by `order`.

    Where the export lacks a parent, the tree is in pieces. Each piece then gives its own branch, in order.
    """
    inner = {parent for parent in parents.values() if isinstance(parent, str)}
    leaves = sorted((name for name in parents if name not in inner), key=order)
    if isinstance(named, str) and named in parents:
        leaves.append(named)
    tops: dict[str, str] = {}
    ends = {_top(parents, leaf, tops): leaf for leaf in leaves}
    pieces = sorted((_branch(parents, leaf) for leaf in ends.values()), key=lambda piece: order(piece[-1]))
    return [name for piece in pieces for name in piece] or sorted(parents, key=order)


def _top(parents: Mapping[str, object], node: str, tops: dict[str, str]) -> str:
    """The missing parent that a node descends from. `tops` caches the answers, so each node is visited once."""
    path: dict[str, None] = {}
    while node in parents and node not in tops and node not in path:
        path[node] = None
        node = as_text(parents[node])
    top = tops.get(node, node)
    tops.update(dict.fromkeys(path, top))
    return top


def _branch(parents: Mapping[str, object], leaf: str) -> list[str]:
    """From the root down to `leaf`. A missing parent or a loop ends the walk."""
    path: dict[str, None] = {}
    node: object = leaf
    while isinstance(node, str) and node in parents and node not in path:
        path[node] = None
        node = parents[node]
    return list(reversed(path))


def role_of(speaker: object) -> str | None:
    """The role for a speaker's name. None if it is not known, since words must not be given to the wrong speaker."""
    return _ROLES.get(str(speaker).strip().lower())


def text_in(block: object) -> str | None:
    """The words of a block of text, or None if it is another kind."""
    fields = an_object(block)
    if fields.get("type") == "text":
        return "\n".join(part.text for part in read_content([fields], "openai") if isinstance(part, Text))
    return fields["text"] if isinstance(fields.get("text"), str) else None


def attachment_label(name: object) -> str:
    return f"[attachment {name}]" if name else "[attachment]"


def with_documents(text: str, documents: Iterable[tuple[object, str]]) -> str | list[JSONObject]:
    """A message's content, given each attached file's name and text. That text is not the speaker's own words."""
    blocks: list[JSONObject] = [
        {
            "type": "document",
            "title": str(name or "attachment"),
            "source": {"type": "text", "media_type": "text/plain", "data": data},
        }
        for name, data in documents
    ]
    return [*([{"type": "text", "text": text}] if text else []), *blocks] if blocks else text


def tool_call(call_id: str, name: object, arguments: object) -> JSONObject:
    plain = arguments if isinstance(arguments, dict) else {"input": arguments}
    function = {"name": _NOT_IN_A_NAME.sub("_", str(name))[:64], "arguments": as_text(plain)}
    return {"id": call_id, "type": "function", "function": function}


def call_and_result(call_id: str, name: object, arguments: object, result: str) -> list[JSONObject]:
    return [
        {"role": "assistant", "content": None, "tool_calls": [tool_call(call_id, name, arguments)]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def checked_message(message: JSONObject) -> JSONObject | LeftOut:
    try:
        return accept_message(message)
    except LimitExceeded:
        return LeftOut.OVERSIZED_MESSAGES


# Reading JSON whose shape is not guaranteed.


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON, so that content of an unknown type is kept."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def name_of(*fields: object) -> str:
    """A digest of an export's fields, which may hold NaN."""
    return digest(as_text(fields))


def an_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def a_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def listed(value: object) -> list[Any]:
    """A list as it is, and any other content as a list of one."""
    return value if isinstance(value, list) else [value] if value else []
