"""Stops a model from saving what was said in a private chat where other chats can read it.

Tools that were made for one chat ask that chat. Others may be called from any chat, by any framework and in any
process, so they work out the caller from the space's newest messages.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from wellkept._api.chat import Chat
from wellkept._base.errors import InvalidInput
from wellkept._base.values import JSONObject
from wellkept._engine.entry import StoredEntry
from wellkept._engine.store import SpaceStore
from wellkept._messages.message import ToolCall, ToolResultPart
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


def refuse_if_private(space_store: SpaceStore, chat: Chat | None, arguments: JSONObject) -> None:
    """Raises `ToolError` if a tool call with these arguments comes from a private chat, or may.

    Most loops store a call before they run it, and then its chat is known. Some frameworks store only the
    question first. The call may then come from any chat that is waiting for a reply.
    """
    if chat is not None:
        if chat._is_private():
            raise ToolError(_PRIVATE)
        return
    snapshot = space_store.read()
    entries = islice(snapshot.arrivals(reverse=True, page=_PAGE), _ENTRIES_READ)
    newest: dict[str | None, StoredEntry] = {}
    results: dict[str | None, list[ToolResultPart]] = defaultdict(list)
    for each in (each for each in entries if each.type == "message"):
        newest.setdefault(each.chat, each)
        results[each.chat] += each.message.results
        for call in each.message.calls:
            if _has(call, arguments) and not any(result.answers(call) for result in results[each.chat]):
                if each.private:
                    raise ToolError(_PRIVATE)
                return
    waiting = (each for each in newest.values() if each.private and not each.message.is_answer)
    if any(abs(snapshot.now - each.at) < _LONGEST_WAIT_FOR_A_REPLY for each in waiting):
        raise ToolError(_MAYBE_PRIVATE)


def _has(call: ToolCall, arguments: JSONObject) -> bool:
    """Whether the call has these arguments. A null is the same as no value."""
    with suppress(ArgumentMismatch, InvalidInput):
        return bool(arguments) and _given(parsed_arguments(call.arguments)) == _given(arguments)
    return False


def _given(arguments: JSONObject) -> JSONObject:
    return {name: value for name, value in arguments.items() if value is not None}
