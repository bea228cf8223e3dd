"""What may be appended to a chat: a provider's JSON or SDK object, made plain JSON and checked."""

from collections.abc import Mapping

from wellkept.checks import MAX_DEPTH, checked_json
from wellkept.errors import InvalidInput, InvalidMessage, LimitExceeded
from wellkept.messages.reading import ROLES, is_item
from wellkept.values import MIB, JSONObject

MAX_MESSAGE_BYTES = 16 * MIB

_EXAMPLE = '{"role": "user", "content": "Hello"}'
_REPLIES = {"choices": "reply.choices[0].message", "message": "its message", "output": "response.output"}
_BLOCKS = {"text", "input_text", "output_text", "image", "image_url", "thinking", "tool_use", "tool_result"}


def accept(message: object) -> JSONObject:
    """A private copy as plain JSON, otherwise untouched. Of an SDK object it holds the fields that were set."""
    try:
        raw = checked_json(_Unwrapper().plain(message, 1), "The message", max_bytes=MAX_MESSAGE_BYTES)
    except LimitExceeded:
        raise
    except InvalidInput as error:
        raise InvalidMessage(str(error)) from None
    if not isinstance(raw, dict):
        kind = type(message).__name__
        raise InvalidMessage(f"A message must be a dict such as {_EXAMPLE} or an SDK's message, not {kind}.")
    if fault := _fault(raw):
        raise InvalidMessage(fault)
    return raw


class _Unwrapper:
    """Turns SDK objects and other mappings into dicts. It stops at the limits, and `checked_json` then refuses."""

    def __init__(self) -> None:
        self._room = MAX_MESSAGE_BYTES

    def plain(self, value: object, depth: int) -> object:
        if hasattr(value, "model_dump") and not isinstance(value, type):
            # The same call with which both SDKs send their own objects back.
            unsent = getattr(value, "__api_exclude__", None)
            return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent)
        if not isinstance(value, Mapping | list | tuple):
            return value
        self._room -= 2 * len(value)
        if self._room < 0:
            raise LimitExceeded(
                f"The message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes. Split it."
            )
        if depth > MAX_DEPTH:
            raise LimitExceeded(f"The message is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if isinstance(value, Mapping):
            return {key: self.plain(item, depth + 1) for key, item in value.items()}
        return [self.plain(item, depth + 1) for item in value]


def _fault(raw: JSONObject) -> str | None:
    if is_item(raw):
        return _item_fault(raw["type"])
    if "role" not in raw:
        inner = next((fix for key, fix in _REPLIES.items() if isinstance(raw.get(key), dict | list)), None)
        if inner:
            return f"This has no role: it is a whole reply, not a message. Append {inner}."
        return f"The message has no role. Give it one, as in {_EXAMPLE}."
    if not isinstance(raw["role"], str) or raw["role"] not in ROLES:
        return f"The message's role must be one of {', '.join(ROLES)}. A speaker's name goes in \"name\"."
    return _content_fault(raw) or _calls_fault(raw.get("tool_calls"))


def _item_fault(kind: object) -> str | None:
    if not isinstance(kind, str) or not kind.strip():
        return (
            f"The message's type must be the name of a Responses item. Or give it a role, as in {_EXAMPLE}."
        )
    if kind in _BLOCKS:
        return f"This is a block of type {kind}, not a message. Put it in a message's list of content."
    if kind in ("human", "ai", *ROLES):
        return f"The message has the type {kind} but no role. Convert it to a provider's format: {_EXAMPLE}."
    return None


def _content_fault(raw: JSONObject) -> str | None:
    content = raw.get("content")
    if content is None:
        spoke = raw.keys() & {"content", "tool_calls", "function_call", "refusal", "audio"}
        if spoke and ROLES[raw["role"]] in ("assistant", "tool"):
            return None
        return f"The {raw['role']} message has no content. Give it text or a list of blocks."
    if not isinstance(content, str | list):
        return f"The message's content must be text or a list of blocks, not {type(content).__name__}."
    if isinstance(content, list) and not all(map(_is_block, content)):
        return 'Each block of the message\'s content needs a type, as in {"type": "text", "text": "Hello"}.'
    return None


def _is_block(block: object) -> bool:
    return isinstance(block, dict) and isinstance(block.get("type"), str) and block["type"] != ""


def _calls_fault(calls: object) -> str | None:
    if calls is None or (isinstance(calls, list) and all(map(_is_call, calls))):
        return None
    example = '{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}'
    return f"The message's tool_calls must be a list of calls such as {example}."


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)
