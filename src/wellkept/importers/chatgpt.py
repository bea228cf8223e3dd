"""Reads a conversation of ChatGPT's export."""

from collections.abc import Iterator

from wellkept.importers import exports
from wellkept.importers.exports import Said, a_list, an_object, as_text, name_of
from wellkept.importers.found import Finding, LeftOut
from wellkept.values import JSONObject

_REASONING_TYPES = ("thoughts", "reasoning_recap")
_TEXT_FIELDS = ("title", "url", "text", "result", "summary", "user_profile", "user_instructions")


def holds_conversation(record: JSONObject) -> bool:
    return "mapping" in record and "role" not in record


def read(record: JSONObject, *, chat: str | None, times: bool) -> Iterator[Finding]:
    nodes = {name: an_object(node) for name, node in an_object(record["mapping"]).items()}
    messages = {name: an_object(node.get("message")) for name, node in nodes.items()}
    parents = {name: node.get("parent") for name, node in nodes.items()}
    active = exports.branch(parents, _current(record, parents, messages))
    yield from (LeftOut.OTHER_BRANCHES for name in messages.keys() - set(active) if messages[name])
    own_id = (
        record.get("conversation_id") or record.get("id") or name_of(active[:2], record.get("create_time"))
    )
    said = _converted([{"id": name} | messages[name] for name in active if messages[name]])
    yield from exports.conversation(
        chat or f"chatgpt/{own_id}", record, record.get("title"), said, times=times
    )


def _current(record: JSONObject, parents: JSONObject, messages: dict[str, JSONObject]) -> str:
    """The node that the export names, or else the newest leaf."""
    if isinstance(named := record.get("current_node"), str) and named in parents:
        return named

    def written(name: str) -> float:
        at = messages[name].get("create_time")
        return at if isinstance(at, int | float) else 0

    inner = {parent for parent in parents.values() if isinstance(parent, str)}
    return max((name for name in reversed(parents) if name not in inner), key=written, default="")


def _converted(messages: list[JSONObject]) -> Iterator[Said]:
    call_id = "unknown"
    for message in messages:
        converted = _convert(message, call_id)
        if isinstance(converted, dict) and "tool_calls" in converted:
            call_id = converted["tool_calls"][0]["id"]
        yield message, [converted]


def _convert(message: JSONObject, last_call: str) -> JSONObject | LeftOut:
    content, role = an_object(message.get("content")), an_object(message.get("author")).get("role")
    if an_object(message.get("metadata")).get("is_visually_hidden_from_conversation"):
        return LeftOut.HIDDEN_MESSAGES
    if content.get("content_type") in _REASONING_TYPES:
        return LeftOut.REASONING
    text = _text(content)
    if role == "assistant" and message.get("recipient") not in (None, "all"):
        call = exports.tool_call(f"call_{name_of(message['id'])}", message["recipient"], text)
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if role == "tool":
        return {"role": "tool", "tool_call_id": last_call, "content": text}
    if not text.strip():
        return LeftOut.EMPTY_MESSAGES
    return {"role": role if role in ("user", "system") else "assistant", "content": text}


def _text(content: JSONObject) -> str:
    pieces = [*map(_part_text, a_list(content.get("parts")))]
    pieces += [content[name] for name in _TEXT_FIELDS if isinstance(content.get(name), str)]
    if not pieces and content.keys() - {"content_type", "parts"}:
        return as_text(content)
    return "\n".join(filter(None, pieces))


def _part_text(part: object) -> str:
    described = an_object(part)
    if isinstance(described.get("text"), str):
        return str(described["text"])
    if str(kind := described.get("content_type")).endswith("asset_pointer"):
        return f"[{str(kind).removesuffix('_asset_pointer')}]"  # The file itself is not in this JSON.
    return "" if part is None else as_text(part)
