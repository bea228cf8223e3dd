"""The adapter for OpenAI's Chat Completions API, and for servers that imitate it."""

import json
from collections.abc import Iterator
from dataclasses import replace

from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject
from wellkept._messages.media import ImagePrice
from wellkept._messages.message import (
    Media,
    Message,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResultPart,
    as_text,
    object_at,
    text_at,
    words_in,
)
from wellkept._messages.providers.base import (
    ROLES,
    UNSIGNED_CALL,
    Provider,
    ReadContent,
    is_plain,
    openai_role,
    pick,
    read_file,
    text_of,
    with_url,
)
from wellkept._messages.steps import Step

_FORMAT = "openai"
_NOT_IN_A_NAME = lazy_regex(r"[\s<|\\/>]")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")

IMAGE_PRICE = ImagePrice(side=32, tokens=1.2, least=255, most=14_400, most_at_high_detail=3000)
"""The newest models' price. The least is what earlier models charge for one tile."""


def _recognises(raw: JSONObject) -> bool:
    return ROLES[raw["role"]] == "tool" or "name" in raw or "tool_calls" in raw


def _read_block(block: JSONObject, _: ReadContent) -> Part | None:
    match block["type"]:
        case "refusal":
            return Text(text_at(block, "refusal"), format=_FORMAT)
        case "image_url":
            url = text_at(object_at(block, "image_url"), "url") or text_at(block, "image_url")
            return with_url(Media("image", format=_FORMAT), url)
        case "input_audio" if audio := object_at(block, "input_audio"):
            media_type = (
                "audio/mpeg" if audio.get("format") == "mp3" else f"audio/{audio.get('format', 'wav')}"
            )
            return Media("audio", media_type, text_at(audio, "data"), format=_FORMAT)
        case "video_url" | "audio_url" as kind:  # vLLM, OpenRouter and others take these.
            media = Media("audio") if kind == "audio_url" else Media("file", "video/mp4")
            return with_url(replace(media, format=_FORMAT), text_at(object_at(block, kind), "url"))
        case "file":
            return read_file(object_at(block, "file"), _FORMAT)
    return None


def _read_fields(raw: JSONObject, parts: tuple[Part, ...]) -> tuple[Part, ...]:
    match ROLES[raw["role"]]:
        case "tool":
            return (ToolResultPart(text_at(raw, "tool_call_id"), parts, raw=raw, format=_FORMAT),)
        case "assistant":
            return (*_read_thinking(raw), *parts, *_read_refusal_or_transcript(raw), *_read_calls(raw))
    return parts


def _read_thinking(raw: JSONObject) -> Iterator[Part]:
    """Servers that imitate OpenAI Chat return reasoning in a field of their own, and want it back in a tool loop."""
    for key in _THINKING_FIELDS:
        value = raw.get(key)
        if value or (value == "" and raw.get("tool_calls")):
            blocks = [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
            sealed = "".join(text_at(each, "signature") or text_at(each, "data") for each in blocks)
            yield Thinking(words_in(value), sealed, raw={key: value}, format=_FORMAT)


def _read_refusal_or_transcript(raw: JSONObject) -> Iterator[Part]:
    if not raw.get("content") and (
        words := text_at(raw, "refusal") or text_at(object_at(raw, "audio"), "transcript")
    ):
        yield Text(words)


def _read_calls(raw: JSONObject) -> Iterator[Part]:
    for call in raw.get("tool_calls") or ():
        body = object_at(call, "function") or object_at(call, "custom")
        arguments = as_text(body.get("arguments", body.get("input", {})))
        name, signature = text_at(body, "name"), _signature(call)
        yield ToolCall(text_at(call, "id"), name, arguments, signature, raw=call, format=_FORMAT)
    if legacy := object_at(raw, "function_call"):
        yield ToolCall("", text_at(legacy, "name"), as_text(legacy.get("arguments", {})))


def _signature(call: JSONObject) -> str:
    """Gemini's thought signature, where its compatible endpoint or LiteLLM puts it."""
    fields = object_at(object_at(call, "extra_content"), "google") or object_at(
        call, "provider_specific_fields"
    )
    return text_at(fields, "thought_signature")


def _calls_fault(raw: JSONObject) -> str | None:
    calls = raw.get("tool_calls")
    if calls is None or (isinstance(calls, list) and all(map(_is_call, calls))):
        return None
    example = '{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}'
    return f"The message's tool_calls must be a list of calls such as {example}."


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)


def _blank_call(block: JSONObject, arguments: JSONObject, result: str) -> JSONObject:
    blank: JSONObject = {"content": result}
    if isinstance(block.get("function"), dict):
        blank["function"] = block["function"] | {"arguments": json.dumps(arguments)}
    return blank


def _write(step: Step) -> list[JSONObject]:
    """The reply, then the results of its calls, then any other message."""
    reply = [message for message in step.messages if message.role == "assistant"]
    others = [message for message in step.messages if message.role != "assistant"]
    names = {call.id: call.name for call in step.calls}
    return [
        *_write_reply(reply),
        *(_write_result(result, names) for message in others for result in message.results),
        *(written for message in others for written in _write_message(message)),
    ]


def write_with_signatures(step: Step) -> list[JSONObject]:
    """For Gemini's compatible endpoint, which refuses a reply whose first call has no signature."""
    written = _write(step)
    for place, call in enumerate(step.calls):
        if call.signature or place == 0:
            signature = {"thought_signature": call.signature or UNSIGNED_CALL}
            block = written[0]["tool_calls"][place]
            extra = object_at(block, "extra_content")
            block["extra_content"] = extra | {"google": object_at(extra, "google") | signature}
    return written


def add_missing_reasoning(messages: list[JSONObject]) -> None:
    """For DeepSeek, which refuses a tool call that has no `reasoning_content`, and takes an empty one."""
    for message in messages:
        if "tool_calls" in message:
            message.setdefault("reasoning_content", "")


def _write_reply(messages: list[Message]) -> list[JSONObject]:
    parts = [part for message in messages for part in message.parts]
    said: list[Part] = [part for part in parts if not isinstance(part, ToolCall | Thinking)]
    calls = [_write_call(part) for part in parts if isinstance(part, ToolCall)]
    if not said and not calls:
        return []
    first = messages[0]
    written = {"role": "assistant", "content": _write_content(said, first) if said else None, **_name(first)}
    written |= pick(first.raw, "refusal", "annotations")
    written |= {key: None for key in ("audio", "function_call") if first.raw.get(key, True) is None}
    for part in parts:
        written |= part.raw if isinstance(part, Thinking) else {}
    return [written | ({"tool_calls": calls} if calls else {})]


def _write_call(call: ToolCall) -> JSONObject:
    native = {key: value for key, value in call.native(_FORMAT).items() if key != "index"}
    if custom := object_at(native, "custom"):
        return native | {"id": call.id, "custom": custom | {"name": call.name}}
    arguments = json.dumps({"input": call.arguments}) if call.type == "custom_tool_call" else call.arguments
    return native | {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def _write_result(result: ToolResultPart, names: dict[str, str]) -> JSONObject:
    native = result.native(_FORMAT)
    listed = isinstance(native.get("content"), list) and result.parts
    content = [_write_block(part) for part in result.parts] if listed else text_of(result.parts)
    name = {"name": names[result.call_id]} if "name" in native and result.call_id in names else {}
    return {"role": "tool", "tool_call_id": result.call_id, **name, "content": content}


def _write_message(message: Message) -> list[JSONObject]:
    parts: list[Part] = [part for part in message.parts if not isinstance(part, ToolResultPart)]
    if not parts:
        return []
    return [
        {
            "role": openai_role(message),
            "content": _write_content(parts, message),
            **_name(message),
        }
    ]


def _name(message: Message) -> JSONObject:
    return {"name": _NOT_IN_A_NAME.sub("_", message.name)[:64]} if message.name else {}


def _write_content(parts: list[Part], message: Message) -> str | list[JSONObject]:
    translated_reply = message.role == "assistant" and any(
        part.format == "responses" for part in message.parts
    )
    return text_of(parts) if is_plain(parts) or translated_reply else [_write_block(part) for part in parts]


def _write_block(part: Part) -> JSONObject:
    if isinstance(part, Text) and part.native(_FORMAT).get("type") != "refusal":
        return {"type": "text", "text": part.text, **pick(part.raw, "prompt_cache_breakpoint")}
    return part.raw


def _write_media(part: Media, role: Role) -> JSONObject | None:
    if role != "user":
        return None
    if native := part.native(_FORMAT):
        return native
    if part.kind == "image" and part.address:
        return {"type": "image_url", "image_url": {"url": part.address}}
    if part.media_type in _AUDIO_FORMATS and part.data:
        audio = {"data": part.data, "format": _AUDIO_FORMATS[part.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    if part.media_type == "application/pdf" and part.data:
        return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": part.address}}
    return None


def _write_tool(name: str, description: str, schema: JSONObject) -> JSONObject:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


PROVIDER = Provider(
    name=_FORMAT,
    format=_FORMAT,
    read_block=_read_block,
    recognises=_recognises,
    read_fields=_read_fields,
    fields_fault=_calls_fault,
    call_id_fields=("id", "tool_call_id"),
    blank_call=_blank_call,
    write=_write,
    write_media=_write_media,
    write_tool=_write_tool,
    valid_call_id=lazy_regex(r".{1,40}"),
    kept_in_a_clipped_call=("extra_content", "provider_specific_fields"),
    image_price=IMAGE_PRICE,
    allows_repeated_call_ids=True,
    has_speaker_names=True,
)
