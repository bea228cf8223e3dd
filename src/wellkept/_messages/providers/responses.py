"""The adapter for OpenAI's Responses API, in which a reply is a list of items: reasoning, messages and calls."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject
from wellkept._messages.message import (
    Media,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResultPart,
    as_text,
    text_at,
    words_in,
)
from wellkept._messages.providers.base import (
    EXAMPLE_MESSAGE,
    ROLES,
    MessageShape,
    Provider,
    ReadContent,
    is_plain,
    openai_role,
    pick,
    read_file,
    read_text,
    text_of,
    with_url,
)
from wellkept._messages.providers.openai_chat import IMAGE_PRICE
from wellkept._messages.steps import Step

_FORMAT = "responses"
_CALLS_WITH_TEXT_OUTPUT = ("function_call", "custom_tool_call")
_CALL_SETTINGS = ("namespace", "caller", "async", "provider_data")
_BLOCK_TYPES = {
    "text",
    "input_text",
    "output_text",
    "image",
    "image_url",
    "thinking",
    "tool_use",
    "tool_result",
}


def _recognises(raw: JSONObject) -> bool:
    """Anthropic's replies have this type too, but they name their `model`."""
    return raw.get("type") == "message" and "model" not in raw


def _read_block(block: JSONObject, _: ReadContent) -> Part | None:
    match block["type"]:
        case "input_text" | "output_text":
            return read_text(block, _FORMAT)
        case "refusal":
            return Text(text_at(block, "refusal"), format=_FORMAT)
        case "input_image" | "computer_screenshot":
            return with_url(Media("image", format=_FORMAT), text_at(block, "image_url"))
        case "input_audio" if "input_audio" not in block:  # With that field, it is Chat's block.
            return with_url(Media("audio", format=_FORMAT), text_at(block, "audio_url"))
        case "input_file":
            return read_file(block, _FORMAT)
    return None


def _is_item(raw: JSONObject) -> bool:
    """Whether it is a Responses item other than a message."""
    return raw.get("type") not in (None, "message") and not ("role" in raw and "content" in raw)


def _item_fault(raw: JSONObject) -> str | None:
    kind = raw["type"]
    if not isinstance(kind, str) or not kind.strip():
        return f"The message's type must be the name of a Responses item. Or give it a role, as in {EXAMPLE_MESSAGE}."
    if kind in _BLOCK_TYPES:
        return f"This is a block of type {kind}, not a message. Put it in a message's list of content."
    if kind in ("human", "ai", *ROLES):
        return f"The message has the type {kind} but no role. Convert it to a provider's format: {EXAMPLE_MESSAGE}."
    return None


def _read_item(raw: JSONObject, read_content: ReadContent) -> Message:
    part = replace(_read_item_part(raw, read_content), raw=raw, format=_FORMAT)
    answers = isinstance(part, ToolResultPart) or (isinstance(part, Opaque) and part.closes)
    return Message("tool" if answers else "assistant", (part,), raw, is_item=True)


def _read_item_part(raw: JSONObject, read_content: ReadContent) -> Part:
    kind = raw["type"]
    call_id = text_at(raw, "call_id") or (text_at(raw, "id") if kind == "local_shell_call_output" else "")
    if kind == "reasoning":
        return Thinking(words_in(raw), text_at(raw, "encrypted_content"))
    if kind in ("program", "mcp_approval_request"):
        return Opaque(words_in(raw), opens=call_id or text_at(raw, "id"))
    if kind in ("program_output", "mcp_approval_response"):
        return Opaque(words_in(raw), closes=call_id or text_at(raw, "approval_request_id"))
    if kind.endswith("_call_output") or (call_id and kind.endswith("_output")):
        parts = _read_output(raw, read_content)
        return ToolResultPart(call_id, parts, raw.get("status") == "failed", original_parts=parts)
    if kind == "function_call" or (call_id and kind.endswith("_call")):
        given = (raw[key] for key in ("arguments", "input", "action", "actions", "operation") if key in raw)
        name = text_at(raw, "name") or kind.removesuffix("_call")
        is_async = raw.get("async") is True and kind in _CALLS_WITH_TEXT_OUTPUT
        return ToolCall(call_id, name, as_text(next(given, {})), is_async=is_async)
    return Opaque(words_in(raw))


def _read_output(raw: JSONObject, read_content: ReadContent) -> tuple[Part, ...]:
    output = raw.get("output", raw.get("tools"))
    if raw["type"] == "shell_call_output":
        return (Text(words_in(output)),)
    return read_content([output] if raw["type"] == "computer_call_output" else output, _FORMAT)


def _blank_call(_: JSONObject, arguments: JSONObject, result: str) -> JSONObject:
    return {"arguments": json.dumps(arguments), "input": arguments, "output": result}


def _write(step: Step) -> list[JSONObject]:
    kinds = _call_kinds(step)
    items: list[JSONObject] = []
    reasoning_dropped = False
    for message in step.messages:
        if message.raw.get("type") == "reasoning":
            reasoning_dropped = not message.parts
        written = list(_write_items(message, kinds))
        if written and message.raw.get("id") and "id" not in written[0]:
            # The item was rewritten and lost its id, without which the reasoning before it is refused.
            while items and items[-1].get("type") == "reasoning":
                items.pop()
                reasoning_dropped = True
        items.extend(map(_without_id, written) if reasoning_dropped else written)
    # Text that a person sent along with results goes after all the results.
    return sorted(items, key=lambda item: item.get("role") == "user")


def _call_kinds(step: Step) -> dict[str, str]:
    """The item type to write each call as.

    The output of a built-in tool has a fixed shape. If it was clipped or never recorded, it no longer has that
    shape, so the call and its output are written as a function's.
    """
    results = {result.call_id: result for message in step.messages for result in message.results}
    kinds = {}
    for call in step.calls:
        kind = call.native(_FORMAT).get(
            "type", "custom_tool_call" if call.type == "custom" else "function_call"
        )
        result = results.get(call.id)
        whole = result is not None and result.parts == result.original_parts
        kinds[call.id] = kind if kind in _CALLS_WITH_TEXT_OUTPUT or whole else "function_call"
    return kinds


def _write_items(message: Message, kinds: dict[str, str]) -> Iterator[JSONObject]:
    for spoken, run in groupby(message.parts, lambda part: not isinstance(part, ToolCall | ToolResultPart)):
        if spoken and not message.is_item:
            yield _write_message(message, list(run))
            continue
        for part in run:
            if isinstance(part, ToolCall):
                yield _write_call(part, kinds[part.id])
            elif isinstance(part, ToolResultPart):
                yield _write_output(part, kinds.get(part.call_id) or _kind_answered_late(part))
            else:
                yield part.raw


def _kind_answered_late(result: ToolResultPart) -> str:
    return "custom_tool_call" if result.type == "custom_tool_call_output" else "function_call"


def _write_call(call: ToolCall, kind: str) -> JSONObject:
    native = call.native(_FORMAT)
    if native.get("type") == kind and kind not in _CALLS_WITH_TEXT_OUTPUT:
        return native | {"call_id": call.id}
    arguments = "input" if kind == "custom_tool_call" else "arguments"
    kept = native if native.get("type") == kind else pick(native, *_CALL_SETTINGS)
    return kept | {"type": kind, "call_id": call.id, "name": call.name, arguments: call.arguments}


def _write_output(result: ToolResultPart, kind: str) -> JSONObject:
    native = result.native(_FORMAT)
    if kind not in _CALLS_WITH_TEXT_OUTPUT:
        return native | {"call_id" if "call_id" in native else "id": result.call_id}
    as_text = all(isinstance(part, Text) and not part.native(_FORMAT) for part in result.parts)
    output = text_of(result.parts) if as_text else [_write_block(part) for part in result.parts]
    kept = native if native.get("type") == f"{kind}_output" else {}
    return kept | {"type": f"{kind}_output", "call_id": result.call_id, "output": output}


def _write_message(message: Message, parts: list[Part]) -> JSONObject:
    written = {"role": openai_role(message), **pick(message.raw, "phase")}
    native = all(part.format == _FORMAT for part in parts)
    if native or is_plain(parts):
        written |= pick(message.raw, "type") | (pick(message.raw, "id", "status") if native else {})
    as_text = is_plain(parts) or (message.role == "assistant" and not native)
    return written | {"content": text_of(parts) if as_text else [_write_block(part) for part in parts]}


def _write_block(part: Part) -> JSONObject:
    if isinstance(part, Text) and not part.native(_FORMAT):
        return {"type": "input_text", "text": part.text}
    return part.raw


def _without_id(item: JSONObject) -> JSONObject:
    """The item as it must be sent once its reasoning was dropped.

    The API uses an item's id to tell that reasoning came before it, and then refuses the item without that
    reasoning.
    """
    if item.get("role") == "assistant":
        content = item.get("content", "")
        if isinstance(content, list):
            blocks = (
                each for each in content if each["type"] in ("text", "input_text", "output_text", "refusal")
            )
            content = "\n".join(text_at(each, "text") or text_at(each, "refusal") for each in blocks)
        return {"role": "assistant", "content": content, **pick(item, "phase")}
    return {key: value for key, value in item.items() if key != "id" or "call_id" not in item}


def _write_media(part: Media, role: Role) -> JSONObject | None:
    if native := part.native(_FORMAT):
        return native
    if role not in ("user", "tool") or not part.address:
        return None
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.address, "detail": "auto"}
    if part.kind == "audio":
        return {"type": "input_audio", "audio_url": part.address} if part.data else None
    if part.url and not part.media_type.startswith("video/"):
        return {"type": "input_file", "file_url": part.url}
    if part.media_type == "application/pdf":
        return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.address}
    return None


def _write_tool(name: str, description: str, schema: JSONObject) -> JSONObject:
    # Strict mode, which is the default, would make every optional parameter a required one.
    return {
        "type": "function",
        "name": name,
        "description": description,
        "parameters": schema,
        "strict": False,
    }


PROVIDER = Provider(
    name=_FORMAT,
    format=_FORMAT,
    read_block=_read_block,
    recognises=_recognises,
    own_shape=MessageShape(_is_item, _item_fault, _read_item),
    call_id_fields=("id", "call_id"),
    blank_call=_blank_call,
    write=_write,
    write_media=_write_media,
    write_tool=_write_tool,
    valid_call_id=lazy_regex(r".{1,64}"),
    kept_in_a_clipped_call=_CALL_SETTINGS,
    image_price=IMAGE_PRICE,
    takes_late_results=True,
    keeps_past_thinking=True,
)
