"""Reads a conversation of Claude.ai's export."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import groupby

from wellkept.importers import exports
from wellkept.importers.exports import a_list, an_object, as_text, name_of
from wellkept.importers.found import Finding, LeftOut
from wellkept.values import JSONObject


def holds_conversation(record: JSONObject) -> bool:
    return "chat_messages" in record and "role" not in record


def read(record: JSONObject, *, chat: str | None, times: bool) -> Iterator[Finding]:
    messages = exports.objects_in(record["chat_messages"] or [], "chat_messages")
    active = _active(messages)
    yield from [LeftOut.OTHER_BRANCHES] * (len(messages) - len(active))
    own_id = record.get("uuid") or name_of(record.get("name"), record.get("created_at"))
    said = ((message, list(_converted(message)) or [LeftOut.EMPTY_MESSAGES]) for message in active)
    yield from exports.conversation(chat or f"claude/{own_id}", record, record.get("name"), said, times=times)


def _active(messages: list[JSONObject]) -> list[JSONObject]:
    """The branch of the last message. One with no field for its parent follows the one before it."""
    by_id = {str(message.get("uuid")): message for message in messages}
    parents = {
        name: by_id[name].get("parent_message_uuid", before)
        for before, name in zip([None, *by_id], by_id, strict=False)
    }
    if len(by_id) < len(messages) or not any(str(parent) in by_id for parent in parents.values()):
        return messages
    return [by_id[name] for name in exports.branch(parents, next(reversed(by_id)))]


def _converted(message: JSONObject) -> Iterator[JSONObject | LeftOut]:
    """One message of the export holds a whole exchange with tools, which is several in a chat."""
    role = "user" if str(message.get("sender")).lower() in ("human", "user") else "assistant"
    texts: list[str] = []
    waiting = _Waiting({})
    for kind, run in groupby(enumerate(_blocks(message)), lambda each: each[1].get("type")):
        blocks = dict(run)
        match kind:
            case "thinking":
                yield from [LeftOut.REASONING] * len(blocks)
            case "tool_use":
                ids = {f"call_{name_of(message.get('uuid'), place)}": each for place, each in blocks.items()}
                calls = [exports.tool_call(id, use.get("name"), use.get("input")) for id, use in ids.items()]
                yield {"role": "assistant", "content": "\n".join(texts) or None, "tool_calls": calls}
                texts, waiting = [], _Waiting(ids)
            case "tool_result":
                yield from map(waiting.answered_by, blocks.values())
            case _:
                texts += filter(str.strip, map(_text, blocks.values()))
    if texts:
        yield {"role": role, "content": "\n".join(texts)}


class _Waiting:
    """The calls that have no result yet, under the ids that the import gave them."""

    def __init__(self, calls: dict[str, JSONObject]) -> None:
        self._ids = OrderedDict.fromkeys(calls)
        self._named = {as_text(calls[id].get("id")): id for id in reversed(calls)}

    def answered_by(self, result: JSONObject) -> JSONObject:
        """A result answers the call that it names, or else the first that waits."""
        named = self._named.get(as_text(result.get("tool_use_id")), "")
        call_id = named if named in self._ids else next(iter(self._ids), "unknown")
        self._ids.pop(call_id, None)
        return {"role": "tool", "tool_call_id": call_id, "content": _text(result.get("content"))}


def _blocks(message: JSONObject) -> list[JSONObject]:
    content = message.get("content")
    blocks = [each if isinstance(each, dict) else {"text": as_text(each)} for each in a_list(content)]
    if not any(each.get("text") for each in blocks):
        blocks.append(
            {"text": content if content and isinstance(content, str) else message.get("text") or ""}
        )
    attachments = [*map(an_object, a_list(message.get("attachments")))]
    names = {str(each.get("file_name")) for each in attachments}
    files = map(an_object, a_list(message.get("files")))  # Such as images, of which it holds only the names.
    for attachment in attachments + [each for each in files if str(each.get("file_name")) not in names]:
        label = f"[attachment {attachment.get('file_name') or ''}".strip()
        blocks.append({"text": f"{label}]\n{attachment.get('extracted_content') or ''}".removesuffix("\n")})
    return blocks


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    text = an_object(content).get("text")
    return text if isinstance(text, str) else "" if content is None else as_text(content)
