"""Reading a model's reply from the body of an HTTP response, whole or streamed, as the messages to store."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject

_LINE_END = lazy_regex(rb"\r\n|\n|\r")
_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")


@immutable
class ReplyFormat:
    """How one API sends its reply. The functions may raise anything on a body that is not of that API."""

    from_body: Callable[[Any], list[JSONObject]]
    is_last_event: Callable[[Any], bool]
    from_events: Callable[[Sequence[Any]], list[JSONObject]]


class ReplyReader:
    """Collects a response's bytes as they pass. It gives the reply once, as soon as that is complete."""

    def __init__(self, format: ReplyFormat, *, streamed: bool) -> None:
        self._format, self._streamed = format, streamed
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._events: list[Any] = []
        self._is_done = False

    def feed(self, chunk: bytes) -> Callable[[], list[JSONObject]] | None:
        """Takes the next bytes, or b"" at the end. If they complete the reply, returns a function that reads it."""
        if self._is_done:
            return None
        self._pending += chunk
        if not self._streamed:
            self._is_done = not chunk
            return None if chunk else lambda: self._format.from_body(json.loads(self._pending))
        if chunk and not _LINE_END.search(chunk):
            return None
        # A last CR is held back, since it may be the first half of CR LF.
        text = bytes(self._pending) if chunk else bytes(self._pending) + b"\n\n"
        *lines, rest = _LINE_END.split(text.removesuffix(b"\r"))
        self._pending = bytearray(rest + b"\r" * text.endswith(b"\r"))
        self._is_done = any(map(self._ends_reply, lines))
        return (lambda: self._format.from_events(self._events)) if self._is_done else None

    def _ends_reply(self, line: bytes) -> bool:
        """Reads one line of server-sent events."""
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        elif not line and self._data:
            data, self._data = b"\n".join(self._data), []
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # Such as [DONE].
                event = json.loads(data)
                is_last = self._format.is_last_event(event)
                self._events.append(event)
                return is_last
        return False


def chat_message(reply: JSONObject) -> JSONObject:
    """A Chat Completions reply without its empty fields, which some servers send but refuse in a later request."""
    kept = {name: value for name, value in reply.items() if value}
    if kept.get("tool_calls") and reply.get("reasoning_content") == "":  # DeepSeek wants even this back.
        kept["reasoning_content"] = ""
    return {"role": "assistant", "content": None} | kept


def first_choice(body: Any) -> JSONObject:
    """Of a Chat Completions response or chunk. It is empty if a chunk has only other choices."""
    return next((each for each in body.get("choices") or () if not each.get("index")), {})


def joined_chunks(chunks: Iterable[Any]) -> JSONObject:
    """Joins the chunks of a Chat Completions stream into one message."""
    # The SDK's ChatCompletionStreamState suits only OpenAI's own streams. It raises on tool calls that have no index,
    # merges calls that share one (as Gemini's do), and turns a repeated role into "assistantassistant".
    deltas = [first_choice(chunk).get("delta") or {} for chunk in chunks]
    message: JSONObject = {}
    for delta in deltas:
        for name, value in delta.items():  # Other fields, such as signed thinking, come whole or as lists.
            if isinstance(value, list):
                message.setdefault(name, []).extend(value)
            elif value:
                message[name] = value
    for name in _TEXT_FIELDS:
        if texts := [delta[name] for delta in deltas if isinstance(delta.get(name), str)]:
            message[name] = "".join(texts)
    message["tool_calls"] = [*map(_joined_call, _pieces_by_call(message.get("tool_calls", ())))]
    if pieces := [{"function": delta["function_call"]} for delta in deltas if delta.get("function_call")]:
        message["function_call"] = _joined_call(pieces)["function"]
    if audio := [delta["audio"] for delta in deltas if delta.get("audio")]:
        message["audio"] = {"transcript": "".join(each.get("transcript") or "" for each in audio)}
    if "thinking_blocks" in message:
        message["thinking_blocks"] = _joined_thinking(message["thinking_blocks"])
    return chat_message(message)


def _pieces_by_call(pieces: Iterable[JSONObject]) -> list[list[JSONObject]]:
    """Groups the pieces of tool calls by their index. Some servers send no index, or one index for every call."""
    calls: list[list[JSONObject]] = []
    latest: dict[object, list[JSONObject]] = {}
    for piece in pieces:
        index = piece.get("index", piece.get("id"))
        if index not in latest or _starts_another_call(piece, latest[index][0]):
            latest[index] = []
            calls.append(latest[index])
        latest[index].append(piece)
    return calls


def _starts_another_call(piece: JSONObject, first: JSONObject) -> bool:
    has_new_id = piece.get("id") and first.get("id") and piece["id"] != first["id"]
    return bool(has_new_id and (piece.get("function") or {}).get("name"))


def _joined_call(pieces: list[JSONObject]) -> JSONObject:
    kind, arguments = ("custom", "input") if pieces[0].get("custom") else ("function", "arguments")
    bodies = [piece.get(kind) or {} for piece in pieces]
    body = {
        "name": next((each["name"] for each in bodies if each.get("name")), ""),
        arguments: "".join(each.get(arguments) or "" for each in bodies),
    }
    fields = {name: value for piece in pieces for name, value in piece.items() if value and name != "index"}
    return fields | {"type": kind, kind: body}


def _joined_thinking(pieces: Iterable[JSONObject]) -> list[JSONObject]:
    """LiteLLM streams a block of thinking in pieces, and the last has the signature."""
    blocks: list[JSONObject] = []
    for piece in pieces:
        last = blocks[-1] if blocks else {}
        if last.get("type") == piece.get("type") == "thinking" and not last.get("signature"):
            blocks[-1] = last | piece | {"thinking": last.get("thinking", "") + piece.get("thinking", "")}
        else:
            blocks.append(piece)
    return blocks


def _joined_blocks(events: Sequence[Any]) -> list[JSONObject]:
    """Joins the events of an Anthropic stream into one message."""
    blocks = {
        each["index"]: each["content_block"] for each in events if each["type"] == "content_block_start"
    }
    deltas: dict[int, list[JSONObject]] = {index: [] for index in blocks}
    for event in events:
        if event["type"] == "content_block_delta":
            deltas[event["index"]].append(event["delta"])
        elif event["type"] == "content_block_stop" and event.get("incomplete"):
            del blocks[event["index"]]
    return [{"role": "assistant", "content": [_joined_block(blocks[at], deltas[at]) for at in blocks]}]


def _joined_block(start: JSONObject, deltas: Sequence[JSONObject]) -> JSONObject:
    block = start | {name: value for each in deltas for name, value in each.items() if name != "type"}
    for name in block.keys() & {"text", "thinking", "partial_json"}:
        block[name] = (start.get(name) or "") + "".join(each.get(name, "") for each in deltas)
    if block.pop("citation", None):
        block["citations"] = [each["citation"] for each in deltas if "citation" in each]
    if arguments := block.pop("partial_json", ""):
        with suppress(ValueError):  # The reply reached its token limit in the middle of a call.
            block["input"] = json.loads(arguments)
    return block


def _output(response: Any) -> list[JSONObject]:
    """A response that failed, or that still runs in the background, has no reply."""
    is_over = response.get("status") in (None, "completed", "incomplete")
    return list(response["output"] or ()) if is_over else []


def _streamed_output(events: Sequence[Any]) -> list[JSONObject]:
    """Some servers leave the output out of the last event."""
    items = [each["item"] for each in events if each["type"] == "response.output_item.done"]
    return _output({"output": items} | events[-1]["response"]) or items


REPLY_FORMATS = {
    "openai": ReplyFormat(
        lambda body: [chat_message(first_choice(body)["message"])],
        lambda chunk: first_choice(chunk).get("finish_reason") not in (None, "", "error"),
        lambda chunks: [joined_chunks(chunks)],
    ),
    "responses": ReplyFormat(
        _output,
        lambda event: event["type"] in ("response.completed", "response.incomplete"),
        _streamed_output,
    ),
    "anthropic": ReplyFormat(
        lambda body: [{"role": "assistant", "content": body["content"]}],
        lambda event: event["type"] == "message_stop",
        _joined_blocks,
    ),
}
