"""The adapter for Gemini's `contents`, in which a message has `parts` and the assistant's role is "model".

The API and its Python SDK take each field in camelCase or in snake_case. Both are read, a stored part keeps its
spelling, and a new part is written in camelCase.
"""

import base64
import mimetypes
import re
from dataclasses import replace
from itertools import groupby
from typing import Any

from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject
from wellkept._messages.media import ImagePrice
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
    object_at,
    text_at,
    words_in,
)
from wellkept._messages.providers.base import (
    ROLES,
    UNSIGNED_CALL,
    MessageShape,
    Provider,
    ReadContent,
    arguments_object,
    is_blank,
    media_of_type,
    text_of,
    with_url,
)
from wellkept._messages.steps import Step

_FORMAT = "gemini"
_ROLES: dict[str, Role] = ROLES | {"model": "assistant"}
_EXAMPLE = '{"role": "user", "parts": [{"text": "Hello"}]}'
_STANDARD_BASE64 = str.maketrans("-_", "+/")
_PUBLIC_URL = lazy_regex(r"https?://(?!generativelanguage\.googleapis\.com/)")
_TAKEN_INLINE = lazy_regex(r"image/(png|jpeg|webp|heic|heif)|application/pdf|audio/.+|video/.+")
_TAKEN_IN_A_RESULT = lazy_regex(r"image/(png|jpeg|webp)|application/pdf")

IMAGE_PRICE = ImagePrice(side=768, tokens=258, least=1120, most=6200)
"""Earlier models charge by tiles, and Gemini 3 charges about 1,120 tokens for any image."""


def _spelling(fields: JSONObject, name: str) -> str:
    """The key under which `fields` holds this camelCase name."""
    snake = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
    return snake if fields.get(snake) is not None else name


def _text(fields: JSONObject, name: str) -> str:
    return text_at(fields, _spelling(fields, name))


def _object(fields: JSONObject, name: str) -> JSONObject:
    return object_at(fields, _spelling(fields, name))


def _matches(raw: JSONObject) -> bool:
    return not raw.keys() & {"content", "tool_calls"} and ("parts" in raw or raw.get("role") == "model")


def _fault(raw: JSONObject) -> str | None:
    role, parts = raw.get("role") or "user", raw.get("parts")
    if not isinstance(role, str) or role not in _ROLES:
        return f'The role of a message with parts must be "user" or "model", as in {_EXAMPLE}.'
    if parts is None and role == "model":
        return None  # A reply that was blocked, or that ran out of tokens.
    if not isinstance(parts, list) or not all(isinstance(each, dict) for each in parts):
        return f"The message's parts must be a list of objects, as in {_EXAMPLE}."
    return None


def _read(raw: JSONObject, _: ReadContent) -> Message:
    role = _ROLES[raw.get("role") or "user"]
    parts = tuple(_read_part(each, role) for each in raw.get("parts") or ())
    if role in ("user", "tool"):
        kinds = set(map(type, parts))
        role = "tool" if ToolResultPart in kinds and Text not in kinds else "user"
    return Message(role, parts, raw, is_chunk=role == "assistant")


def _read_part(raw: JSONObject, role: Role) -> Part:
    signature = _text(raw, "thoughtSignature").translate(_STANDARD_BASE64)
    fields = {key for key, value in raw.items() if value is not None}
    part: Part
    if call := _object(raw, "functionCall"):
        arguments = as_text(call.get("args") or {})
        part = ToolCall(text_at(call, "id"), text_at(call, "name"), arguments, signature)
    elif result := _object(raw, "functionResponse"):
        part = _read_result(result)
    elif media := _read_media(raw):
        part = media
    elif "text" in fields and raw.get("thought"):
        part = Thinking(text_at(raw, "text"), signature)
    elif fields <= {"text"}:
        return Text(as_text(raw.get("text") or ""))
    elif isinstance(raw.get("text"), str):
        part = Text(raw["text"])
    elif fields <= {"thought", "thoughtSignature", "thought_signature"}:
        part = Thinking("", signature)
    else:
        opens, closes = (text_at(_object(raw, name), "id") for name in ("toolCall", "toolResponse"))
        part = Opaque(words_in(raw), opens, closes)
    misplaced = (
        role not in ("user", "tool")
        if isinstance(part, ToolResultPart)
        else isinstance(part, ToolCall | Thinking) and role != "assistant"
    )
    return Opaque(words_in(raw), raw=raw) if misplaced else replace(part, raw=raw, format=_FORMAT)


def _read_result(result: JSONObject) -> ToolResultPart:
    response = result.get("response")
    fields = object_at(result, "response")
    # A response must be an object, so plain text comes wrapped under one key, such as "output" or "result".
    only = next(iter(fields.values())) if len(fields) == 1 else None
    wrapped = isinstance(only, str) and fields.keys() <= {"output", "result", "content", "response", "error"}
    listed = result.get("parts")
    files = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    text = Text(as_text(only if wrapped else response or ""))
    parts: tuple[Part, ...] = (text, *filter(None, map(_read_media, files)))
    return ToolResultPart(
        text_at(result, "id"),
        parts,
        bool(fields.get("error")),
        original_parts=parts,
        name=text_at(result, "name"),
    )


def _read_media(raw: JSONObject) -> Media | None:
    inline, stored = _object(raw, "inlineData"), _object(raw, "fileData")
    if not (inline or stored):
        return None
    media_type = _text(inline or stored, "mimeType")
    media = media_of_type(media_type, _text(inline or stored, "displayName"))
    media = replace(media, raw=raw, format=_FORMAT)
    if inline:  # The SDK writes base64 in the alphabet for URLs, which other providers refuse.
        return with_url(
            media, f"data:{media_type};base64,{_text(inline, 'data').translate(_STANDARD_BASE64)}"
        )
    url = _text(stored, "fileUri")
    return replace(media, url=url, media_type=media_type) if _PUBLIC_URL.match(url) else media


def _write(step: Step) -> list[JSONObject]:
    """The reply, then all its results in one message and in the order of the calls, then any other message."""
    results = {result.call_id: result for message in step.messages for result in message.results}
    reply = [part for message in step.messages if message.role == "assistant" for part in message.parts]
    others = [part for message in step.messages if message.role != "assistant" for part in message.parts]
    contents = [
        ("model", _signed(_write_parts(reply), step.calls)),
        ("user", [_write_result(results[call.id], call) for call in step.calls if call.id in results]),
        ("user", _write_parts([part for part in others if not isinstance(part, ToolResultPart)])),
    ]
    return [{"role": role, "parts": parts} for role, parts in contents if parts]


def _write_parts(parts: list[Part]) -> list[JSONObject]:
    return [_write_part(part) for part in parts if not is_blank(part) or _is_signed(part)]


def _is_signed(part: Part) -> bool:
    return bool(_text(part.native(_FORMAT), "thoughtSignature"))


def _write_part(part: Part) -> JSONObject:
    native = part.native(_FORMAT)
    if isinstance(part, Text):
        return native | {"text": part.text}
    if not isinstance(part, ToolCall):
        return dict(part.raw)
    stored = _object(native, "functionCall")
    call = stored | {"name": part.name} | _id_of(part)
    if (arguments := arguments_object(part.arguments)) or not stored:
        call["args"] = arguments
    signature = {"thoughtSignature": part.signature} if part.signature and not _is_signed(part) else {}
    return native | {_spelling(native, "functionCall"): call} | signature


def _id_of(call: ToolCall) -> JSONObject:
    """The `id` field for a call and its result. A call that Gemini made without one goes back without one."""
    stored = _object(call.native(_FORMAT), "functionCall")
    return {} if stored and not stored.get("id") else {"id": call.id}


def _signed(parts: list[JSONObject], calls: list[ToolCall]) -> list[JSONObject]:
    """Gemini refuses a reply whose first call has no signature, so another model's call gets the stand-in."""
    if calls and not calls[0].signature and calls[0].format != _FORMAT:
        first = next(each for each in parts if "functionCall" in each)
        first["thoughtSignature"] = base64.b64encode(UNSIGNED_CALL.encode()).decode()
    return parts


def _write_result(result: ToolResultPart, call: ToolCall) -> JSONObject:
    native = result.native(_FORMAT)
    stored = _object(native, "functionResponse")
    body: dict[str, Any] = {key: value for key, value in stored.items() if key != "id"}
    if not isinstance(stored.get("response"), dict) or result.parts != result.original_parts:
        body = {"response": {"error" if result.is_error else "output": text_of(result.parts)}}
        if files := [part.raw for part in result.parts if isinstance(part, Media)]:
            body["parts"] = files
    return native | {_spelling(native, "functionResponse"): _id_of(call) | body | {"name": call.name}}


def _write_media(part: Media, role: Role) -> JSONObject | None:
    if native := part.native(_FORMAT):
        return native
    if part.data and role != "system":
        taken = (_TAKEN_IN_A_RESULT if role == "tool" else _TAKEN_INLINE).fullmatch(part.media_type)
        return {"inlineData": {"mimeType": part.media_type, "data": part.data}} if taken else None
    if role != "user" or not _PUBLIC_URL.match(part.url):
        return None
    # The media type is required, and other formats do not give one with a URL.
    usual = "image/jpeg" if part.kind == "image" else "application/pdf"
    media_type = part.media_type or mimetypes.guess_type(part.url.partition("?")[0])[0] or usual
    return {"fileData": {"mimeType": media_type, "fileUri": part.url}}


def _finish(contents: list[JSONObject]) -> None:
    """Joins replies that are side by side, because a call must come right after a user's turn or a result."""
    joined: list[JSONObject] = []
    for role, run in groupby(contents, lambda each: each["role"]):
        if role == "model":
            joined.append({"role": role, "parts": [part for each in run for part in each["parts"]]})
        else:
            joined += run
    contents[:] = joined


def _write_tool(name: str, description: str, schema: JSONObject) -> JSONObject:
    return {
        "functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]
    }


PROVIDER = Provider(
    name=_FORMAT,
    format=_FORMAT,
    read_block=lambda block, _: None,
    own_shape=MessageShape(_matches, _fault, _read),
    call_id_fields=("id", "name"),
    blank_call=lambda block, arguments, result: {"args": arguments, "response": {"output": result}},
    write=_write,
    write_media=_write_media,
    write_tool=_write_tool,
    finish=_finish,
    valid_call_id=lazy_regex(r".+"),
    not_in_a_tool_name=lazy_regex(r"[^A-Za-z0-9_.:-]|^(?=[0-9.:-])"),
    max_tool_name=128,
    kept_in_a_clipped_call=("thoughtSignature", "thought_signature"),
    image_price=IMAGE_PRICE,
    allows_repeated_call_ids=True,
    system_apart=True,
    user_speaks_first=True,
    refuses_blank_text=True,
    needs_call_signatures=True,
)
