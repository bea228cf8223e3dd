"""Stops a model from saving what was said in a private chat where other chats can read it.

Tools that were made for one chat ask that chat. Others may be called from any chat. The agent and the frameworks'
adapters tell them which. In any other loop or process, they work it out from the space's newest messages.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from itertools import islice

from wellkept._api.chat import Chat
from wellkept._base.errors import InvalidInput
from wellkept._base.values import JSONObject
from wellkept._engine.entry import StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._messages.message import ToolResultPart
from wellkept.tooling import ToolError
from wellkept.tooling.arguments import ArgumentMismatch
from wellkept.tooling.toolbox import parsed_arguments

_ENTRIES_READ, _PAGE = 128, 16
_LONGEST_WAIT_FOR_A_REPLY = timedelta(minutes=15)

_PRIVATE = "This chat is private, so nothing from it can be saved for other chats. Nothing changed."
_MAYBE_PRIVATE = (
    "A private chat is waiting for its reply, and these tools were not told which chat they serve. "
    "Nothing can be saved for other chats until it has one. Nothing changed."
)


_caller: ContextVar[tuple[Chat, object] | None] = ContextVar("caller", default=None)


@contextmanager
def called_from(chat: Chat | None, arguments: object) -> Iterator[None]:
    """Within this block, the tool call with these arguments is known to come from this chat, if one is given."""
    token = _caller.set(_caller.get() if chat is None else (chat, arguments))
    try:
        yield
    finally:
        _caller.reset(token)


def refuse_if_private(space_store: SpaceStore, chat: Chat | None, arguments: JSONObject) -> None:
    """Raises `ToolError` if a tool call with these arguments comes from a private chat, or may."""
    caller, called_with = _caller.get() or (None, None)
    if any(each is not None and each._is_private() for each in (chat, caller)):
        raise ToolError(_PRIVATE)
    # With other arguments, the call is from a loop that one of the caller's tools runs, perhaps in another chat.
    if chat is None and not _same(called_with, arguments):
        _refuse_by_messages(space_store.read(), arguments)


def _refuse_by_messages(snapshot: Snapshot, arguments: JSONObject) -> None:
    """Most loops store a call before they run it, and then its chat is known.

    Some store only the question first. The call may then come from any chat that is waiting for a reply.
    """
    entries = islice(snapshot.arrivals(reverse=True, page=_PAGE), _ENTRIES_READ)
    newest: dict[str | None, StoredEntry] = {}
    results: dict[str | None, list[ToolResultPart]] = defaultdict(list)
    past_last_turn: set[str | None] = set()
    for each in entries:
        if each.type != "message" or each.message.role == "system" or each.chat in past_last_turn:
            continue
        newest.setdefault(each.chat, each)
        results[each.chat] += each.message.results
        for call in each.message.calls:
            if _same(call.arguments, arguments) and not any(
                result.answers(call) for result in results[each.chat]
            ):
                if each.private:
                    raise ToolError(_PRIVATE)
                return
        if each.message.is_human:
            past_last_turn.add(each.chat)
    waiting = (each for each in newest.values() if each.private and not each.message.is_answer)
    if any(abs(snapshot.now - each.at) < _LONGEST_WAIT_FOR_A_REPLY for each in waiting):
        raise ToolError(_MAYBE_PRIVATE)


def _same(sent: object, received: JSONObject) -> bool:
    """Whether the arguments that a model sent are those that a tool received."""
    with suppress(ArgumentMismatch, InvalidInput, RecursionError):
        return bool(given := _normalised(received)) and _normalised(parsed_arguments(sent)) == given
    return False


def _normalised(value: object) -> object:
    """Drops nulls and parses JSON text, because a tool receives `"4"` as 4 where it takes a number."""
    if isinstance(value, str):
        with suppress(ValueError):
            return _normalised(json.loads(value, parse_constant=str.lower))
    if isinstance(value, dict):
        return {name: part for name, each in value.items() if (part := _normalised(each)) is not None}
    return [*map(_normalised, value)] if isinstance(value, list) else value
