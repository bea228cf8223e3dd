"""What a reader finds in a file."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from wellkept.values import JSONObject

MAX_TITLE_CHARS = 500


@dataclass(frozen=True, slots=True)
class Found:
    """A checked message. Its `identity` is the same in every copy of its file, and its repeats may share it."""

    chat: str
    identity: str
    message: JSONObject
    at: datetime | None
    title: str | None


@dataclass(frozen=True, slots=True)
class FoundMemory:
    owner: str
    """Whose it was in the system that it comes from, or empty."""
    key: str | None
    text: str
    at: datetime | None
    metadata: JSONObject


class LeftOut(Enum):
    """Why something is not imported. The names, in lower case, are public: they are the keys of a report."""

    OTHER_BRANCHES = "messages that were edited or regenerated"
    REASONING = "a model's reasoning"
    HIDDEN_MESSAGES = "hidden messages"
    EMPTY_MESSAGES = "empty messages"
    OVERSIZED_MESSAGES = "messages over the limit of size"
    EMPTY_CONVERSATIONS = "conversations with no messages"
    EMPTY_MEMORIES = "empty memories"
    OTHER_USERS_MEMORIES = "other users' memories"


Finding = Found | FoundMemory | LeftOut
