"""Reads providers' messages from JSON Lines or a JSON array, bare or wrapped as {"messages": [...]}."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count

from wellkept.checks import checked_id
from wellkept.importers.found import MAX_TITLE_CHARS, Finding, Found, LeftOut
from wellkept.importers.json_values import Place, Value
from wellkept.importers.times import own_time, time_field
from wellkept.messages import accept, read
from wellkept.values import JSONObject, digest

_ID_FIELDS = ("id", "conversation_id", "chat_id", "thread_id", "session_id")


class Transcript:
    """Bare messages make one chat, named after the file, and each wrapper makes its own. `chat` takes them all."""

    def __init__(self, stem: str, *, chat: str | None, times: bool) -> None:
        self._stem = stem
        self._chat = chat
        self._times = times
        self._bare = _Conversation(chat or stem, times)
        self._numbers = count(1)

    def read(self, value: Value) -> Iterator[Finding]:
        if not _is_wrapper(value.data):
            yield self._bare.found(value.data, value.place)
            return
        chat = self._chat or _chat_id(self._stem, value.data, next(self._numbers))
        yield from _unwrap(value, _Conversation(chat, self._times))
        if not value.data["messages"]:
            yield LeftOut.EMPTY_CONVERSATIONS


class _Conversation:
    """Gives each message of one conversation its time and its identity."""

    def __init__(self, chat: str, times: bool) -> None:
        self._chat = chat
        self._times = times
        self._title: str | None = None
        self._at: datetime | None = None
        self._which: str | None = None
        self._when: str | None = None
        self._so_far: str | None = None

    def describe(self, wrapper: JSONObject) -> None:
        self._which = _own_id(wrapper) or _written_time(wrapper)
        self._at = own_time(wrapper) if self._times else None
        if isinstance(title := wrapper.get("title"), str):
            self._title = title[:MAX_TITLE_CHARS]

    def found(self, data: object, place: Place) -> Found:
        with place.blamed():
            message = accept(data)
            at = own_time(message) if self._times else None
            chat = checked_id(self._chat, "chat id")
        self._at = at or self._at
        return Found(chat, self._identity(message), message, self._at, self._title)

    def _identity(self, message: JSONObject) -> str:
        """An undated "Thanks" may be any conversation's, so what leads up to it counts too.

        That goes back to the last message with a time of its own, or else to the wrapper's id or time. It leaves out
        the opening system text, which often changes. A time that repeats, as a bare date does, tells nothing apart.
        """
        content = digest(_in_key_order(message))
        if self._so_far is None and read(message).role == "system":
            return digest(self._which, content)
        if (when := _written_time(message)) not in (None, self._when):
            self._when, self._so_far = when, content
        else:
            self._so_far = digest(self._so_far or self._which, content)
        return self._so_far


def _is_wrapper(data: object) -> bool:
    return isinstance(data, dict) and isinstance(data.get("messages"), list) and "role" not in data


def _unwrap(wrapper: Value, conversation: _Conversation) -> Iterator[Found]:
    with wrapper.place.blamed():
        conversation.describe(wrapper.data)
    if system := wrapper.data.get("system"):  # Anthropic keeps it beside the messages.
        yield conversation.found({"role": "system", "content": system}, wrapper.place)
    for item in wrapper.member("messages").items():
        yield conversation.found(item.data, item.place)


def _chat_id(stem: str, wrapper: JSONObject, number: int) -> str:
    """It does not depend on what follows, so that it stays the same when the file grows."""
    if own := _own_id(wrapper):
        return f"{stem}/{own}"
    return stem if number == 1 else f"{stem}/{number}"


def _own_id(wrapper: JSONObject) -> str | None:
    ids = map(wrapper.get, _ID_FIELDS)
    return next((str(own) for own in ids if isinstance(own, str | int) and own != ""), None)


def _written_time(record: JSONObject) -> str | None:
    """As the file spells it, so that it is the same whether or not times are ignored."""
    name = time_field(record)
    return None if name is None else digest(_in_key_order(record[name]))


def _in_key_order(value: object) -> object:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value)}
    return [*map(_in_key_order, value)] if isinstance(value, list) else value
