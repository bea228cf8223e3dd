"""The adapter for Anthropic's Messages API."""

from collections.abc import Iterator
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
    object_at,
    text_at,
    words_in,
)
from wellkept._messages.providers.base import (
    Provider,
    ReadContent,
    arguments_object,
    is_blank,
    is_plain,
    pick,
    text_of,
)
from wellkept._messages.steps import Step

_FORMAT = "anthropic"
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MAX_CACHE_MARKS = 4
_CITED_BY = {"document": "document_index", "search_result": "search_result_index"}
"""The types of block that can be cited, each with the field in which a citation counts to it."""


def _read_block(block: JSONObject, read_content: ReadContent) -> Part | None:
    kind, own_id, call_id = block["type"], text_at(block, "id"), text_at(block, "tool_use_id")
    if kind in ("thinking", "redacted_thinking"):
        sealed = text_at(block, "signature") or text_at(block, "data")
        # Thinking from a stream that broke off has no signature, and is refused.
        return Thinking(text_at(block, "thinking"), sealed, format=_FORMAT if sealed else None)
    if kind == "tool_use":
        return ToolCall(own_id, text_at(block, "name"), as_text(block.get("input", {})), format=_FORMAT)
    if kind == "tool_result":
        parts = read_content(block.get("content"), _FORMAT)
        status = block.get("status")
        failed = bool(block.get("is_error")) or status == "failed"
        return ToolResultPart(call_id, parts, failed, is_final=status != "running", format=_FORMAT)
    if kind.endswith("_tool_use"):
        return Opaque(words_in(block), opens=own_id, format=_FORMAT)
    if kind.endswith("_tool_result"):
        return Opaque(words_in(block), closes=call_id, format=_FORMAT)
    return _read_media(block) if kind in ("image", "document") else None


def _read_media(block: JSONObject) -> Media:
    source = object_at(block, "source")
    plain = source.get("type") in ("text", "content")
    return Media(
        "image" if block["type"] == "image" else "file",
        media_type=text_at(source, "media_type"),
        data="" if plain else text_at(source, "data"),
        url=text_at(source, "url"),
        name=text_at(block, "title"),
        text=(text_at(source, "data") or words_in(source)) if plain else "",
        format=_FORMAT,
    )


def _read_fields(raw: JSONObject, parts: tuple[Part, ...]) -> tuple[Part, ...]:
    if raw["role"] == "system" and object_at(raw, "output_config"):
        return (*parts, Opaque("", raw=pick(raw, "output_config"), format=_FORMAT))
    return parts


def _keeps_system_in_place(message: Message) -> bool:
    """The `system` parameter is plain text, and cannot carry a message's settings or cache marks."""
    fields = (message.raw, *(part.raw for part in message.parts))
    return any(each.get(key) for each in fields for key in ("clear_at", "output_config", "cache_control"))


def _write(step: Step) -> list[JSONObject]:
    """Results go in a user message, before anything else in it."""
    written = []
    for role, run in groupby(
        step.messages, lambda message: "user" if message.role == "tool" else message.role
    ):
        parts = [part for message in run for part in message.parts if not is_blank(part)]
        parts.sort(key=lambda part: not isinstance(part, ToolResultPart))
        if parts and role == "system":
            written.append(_write_system(parts, step.messages[0].raw))
        elif parts:
            written.append({"role": role, "content": _write_content(parts)})
    return written


def _write_system(parts: list[Part], raw: JSONObject) -> JSONObject:
    blocks = [part for part in parts if "output_config" not in part.raw]
    content = {"content": _write_content(blocks)} if blocks else {}
    return {"role": "system", **content, **pick(raw, "clear_at", "output_config", "cache_control")}


def _write_content(parts: list[Part]) -> str | list[JSONObject]:
    return text_of(parts) if is_plain(parts) else [_write_block(part) for part in parts]


def _write_block(part: Part) -> JSONObject:
    native = part.native(_FORMAT)
    match part:
        case Text():
            return {"type": "text", "text": part.text, **pick(native, "citations", "cache_control")}
        case ToolCall():
            return native | {
                "type": "tool_use",
                "id": part.id,
                "name": part.name,
                "input": arguments_object(part.arguments),
            }
        case ToolResultPart():
            block = native | {"type": "tool_result", "tool_use_id": part.call_id}
            if part.parts:
                block["content"] = _write_content([each for each in part.parts if not is_blank(each)]) or ""
            if block.get("status"):  # It may not be sent together with `is_error`.
                block.pop("is_error", None)
                return block | ({"status": "failed"} if part.is_error and part.is_final else {})
            return block | ({"is_error": True} if part.is_error else {})
    return dict(part.raw)


def _write_media(part: Media, role: Role) -> JSONObject | None:
    if native := part.native(_FORMAT):
        return native
    if role not in ("user", "tool") or part.kind == "audio" or part.media_type.startswith("video/"):
        return None
    kind = "image" if part.kind == "image" else "document"
    if part.url:
        return {"type": kind, "source": {"type": "url", "url": part.url}}
    if part.media_type in (_IMAGE_TYPES if kind == "image" else ("application/pdf",)):
        return {"type": kind, "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
    return None


def _finish(messages: list[JSONObject]) -> None:
    """Keeps as many cache marks as the API allows, drops stale citations, and tidies the end of the last message."""
    contents = (each.get("content") for each in messages)
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    _drop_stale_citations(blocks)
    for block in [block for block in blocks if block.get("cache_control")][:-_MAX_CACHE_MARKS]:
        del block["cache_control"]
    if messages and (last := messages[-1])["role"] == "assistant":
        # The model continues a final assistant message, and the API refuses one that ends in white space.
        holder, key = (last, "content") if isinstance(last["content"], str) else (last["content"][-1], "text")
        if key in holder:
            holder[key] = holder[key].rstrip()


def _drop_stale_citations(blocks: list[JSONObject]) -> None:
    """A citation names its source by position in the prompt, which changes when an earlier source is left out."""
    sources: dict[str, list[JSONObject]] = {field: [] for field in _CITED_BY.values()}
    for block in blocks:
        for source in _citable(block):
            sources[_CITED_BY[source["type"]]].append(source)
        if block["type"] == "text" and isinstance(citations := block.get("citations"), list):
            block["citations"] = [each for each in citations if _still_holds(each, sources)]
            if not block["citations"]:
                del block["citations"]


def _citable(value: object) -> Iterator[JSONObject]:
    """The documents and search results in a block, including those in a tool's result."""
    if isinstance(value, list):
        for each in value:
            yield from _citable(each)
    elif isinstance(value, dict):
        yield from [value] if text_at(value, "type") in _CITED_BY else _citable(value.get("content"))


def _still_holds(citation: object, sources: dict[str, list[JSONObject]]) -> bool:
    if not isinstance(citation, dict):
        return False
    for field, listed in sources.items():
        if isinstance(index := citation.get(field), int):
            if not 0 <= index < len(listed):
                return False
            title = citation.get("document_title") or citation.get("title")
            source = object_at(listed[index], "source")
            quoted = source.get("type") != "text" or text_at(citation, "cited_text").strip() in text_at(
                source, "data"
            )
            return quoted and (title or None) == (listed[index].get("title") or None)
    return True


def _write_tool(name: str, description: str, schema: JSONObject) -> JSONObject:
    return {"name": name, "description": description, "input_schema": schema}


PROVIDER = Provider(
    name=_FORMAT,
    format=_FORMAT,
    read_block=_read_block,
    read_fields=_read_fields,
    call_id_fields=("id", "tool_use_id"),
    blank_call=lambda block, arguments, result: {"input": arguments, "content": result},
    write=_write,
    write_media=_write_media,
    write_tool=_write_tool,
    finish=_finish,
    valid_call_id=lazy_regex(r"[A-Za-z0-9_-]+"),
    kept_in_a_clipped_call=("toolset_name", "caller", "cache_control"),
    system_apart=True,
    keeps_system_in_place=_keeps_system_in_place,
    takes_late_results=True,
    resumes_paused_replies=True,
    user_speaks_first=True,
    refuses_blank_text=True,
    thinking_bound_to_prefix=True,
)
