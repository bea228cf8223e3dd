"""`Provider`, which every adapter fills in, and the functions that adapters share."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from typing import NamedTuple

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject
from wellkept._messages.media import PATCHES_OF_28, ImagePrice
from wellkept._messages.message import Media, Message, Part, Role, Text, object_at, text_at, words_in
from wellkept._messages.steps import Step

EXAMPLE_MESSAGE = '{"role": "user", "content": "Hello"}'
ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
UNSIGNED_CALL = "skip_thought_signature_validator"
"""What Gemini takes as the signature of a call that it did not make."""
_DATA_URL = lazy_regex(r"data:([^;,]*+)[^,]{0,200};base64,")
_TEXTUAL = lazy_regex(r"text/|application/(json|xml|x-yaml|yaml)")
_MEDIA_TYPES = {"pdf": "application/pdf"} | dict.fromkeys(("txt", "md", "csv", "json"), "text/plain")

ReadContent = Callable[[object, str], tuple[Part, ...]]
"""`reading.read_content`. Adapters are given it for nested content, which may hold any provider's blocks."""


class MessageShape(NamedTuple):
    """A kind of message that is not the usual `role` and `content`, such as a Responses item."""

    matches: Callable[[JSONObject], bool]
    fault: Callable[[JSONObject], str | None]
    """Why a message of this shape cannot be stored, and how to fix it. None if it can."""
    read: Callable[[JSONObject, ReadContent], Message]


@immutable
class Reader:
    """How to read the messages of one format."""

    _: KW_ONLY
    format: str
    """What callers pass as `format`, and the mark on the parts that were read from its blocks."""

    # Reading. One chat, and even one message, may mix formats, so every provider is asked.
    read_block: Callable[[JSONObject, ReadContent], Part | None]
    """The part for one block of content, or None if the block is not this provider's."""
    recognises: Callable[[JSONObject], bool] = lambda message: False
    """Whether a message's fields show that it is this provider's. That settles whose its plain blocks are."""
    read_fields: Callable[[JSONObject, tuple[Part, ...]], tuple[Part, ...]] = lambda message, parts: parts
    """Given the parts in a message's `content`, adds what this provider keeps in other fields."""
    fields_fault: Callable[[JSONObject], str | None] = lambda message: None
    """What is wrong with those other fields, if anything."""
    own_shape: MessageShape | None = None

    # Forgetting. A tool call that copied a forgotten entry is overwritten in the stored JSON.
    call_id_fields: tuple[str, ...]
    """The fields in which a call or a result holds the call's id."""
    blank_call: Callable[[JSONObject, JSONObject, str], JSONObject]
    """Given a call or a result, new arguments and a new result text, the fields to overwrite where present."""


@immutable
class Provider(Reader):
    """All that wellkept knows about one provider: how to read its messages, how to write them, and its quirks.

    A server that shares another's format but has other rules is a variant. It is a copy with a new name, such as
    `replace(openai_chat.PROVIDER, name="other", keeps_past_thinking=True)`, and it takes no part in reading.
    """

    _: KW_ONLY
    name: str
    """What callers pass as `provider`."""

    # Writing.
    write: Callable[[Step], list[JSONObject]]
    """The messages for one step, with its tool calls and their results."""
    write_media: Callable[[Media, Role], JSONObject | None]
    """The block for an attachment in a message of this role, or None if the provider cannot take it."""
    write_tool: Callable[[str, str, JSONObject], JSONObject]
    """A tool's definition, from its name, its description and the JSON Schema of its parameters."""
    finish: Callable[[list[JSONObject]], None] = lambda messages: None
    """Applies, in place, any rules that concern the whole list of messages."""

    # Quirks.
    valid_call_id: re.Pattern[str]
    """A call whose id does not match gets a new one."""
    not_in_a_tool_name: re.Pattern[str] = re.compile(r"[^A-Za-z0-9_-]")
    """Each match becomes an underscore. Models invent names, and providers check them in past calls too."""
    max_tool_name: int = 64
    kept_in_a_clipped_call: tuple[str, ...] = ()
    """The fields of a call that must go back even when its arguments are clipped."""
    image_price: ImagePrice = PATCHES_OF_28
    allows_repeated_call_ids: bool = False
    """A later step may use the id of an earlier step's call."""
    has_speaker_names: bool = False
    """Messages have a field for the speaker's name. Otherwise the name goes before the text."""
    system_apart: bool = False
    """System text is a separate parameter of the request, and not a message."""
    keeps_system_in_place: Callable[[Message], bool] = lambda message: False
    """Whether this system message stays among the messages even so."""
    user_speaks_first: bool = False
    """The first message must be a person's."""
    refuses_blank_text: bool = False
    """A message or a block may not be only white space."""
    refuses_blank_results: bool = False
    """Nor may a tool's result."""
    needs_call_signatures: bool = False
    """A call goes back with its thought signature, whichever format it was stored in."""
    takes_late_results: bool = False
    """The result of an async or running call may come in a later step. Otherwise it is moved next to its call."""
    resumes_paused_replies: bool = False
    """A prompt may end with a reply that waits for a tool that the provider runs."""
    thinking_bound_to_prefix: bool = False
    """Thinking is refused if anything before it differs from what the model saw when it wrote it."""
    keeps_past_thinking: bool = False
    """A reply is refused without its reasoning, so that is still sent after its turn is over."""


def read_text(block: JSONObject, format: str) -> Text:
    """A text block. One that has its words in an unusual field gets no format, as no provider takes it as it is."""
    if text := text_at(block, "text"):
        return Text(text, format=format)
    words = text_at(object_at(block, "text"), "value") or text_at(block, "value") or text_at(block, "content")
    words = words or ("" if block.get("text") == "" else words_in(block))
    return Text(words, format=None if words else format)


def read_file(fields: JSONObject, format: str) -> Media:
    """A file that is given by `filename`, and by `file_data` or `file_url`."""
    file = Media("file", name=text_at(fields, "filename"), url=text_at(fields, "file_url"), format=format)
    data = text_at(fields, "file_data")
    if data and not _DATA_URL.match(data):
        data = f"data:{_MEDIA_TYPES.get(file.name.rpartition('.')[2].lower(), '')};base64,{data}"
    return with_url(file, data) if data else file


def media_of_type(media_type: str, name: str) -> Media:
    """An attachment of the kind that this media type names, with no content yet."""
    if media_type.startswith("image/"):
        return Media("image", name=name)
    return Media("audio" if media_type.startswith("audio/") else "file", name=name)


def with_url(media: Media, url: str) -> Media:
    """The attachment with this URL. A data URL is unpacked, and decoded if it holds text."""
    inline = _DATA_URL.match(url)
    if not inline:
        return replace(media, url=url)
    data = url[inline.end() :]
    return replace(
        media, media_type=inline[1], data=data, text=_decoded(data) if _TEXTUAL.match(inline[1]) else ""
    )


def _decoded(data: str) -> str:
    try:
        return base64.b64decode(data).decode("utf-8-sig", "replace")
    except ValueError:
        return ""


def arguments_object(arguments: str) -> JSONObject:
    """A call's arguments for a provider that takes only an object. A model may have written anything."""
    try:
        value = json.loads(arguments or "{}", parse_constant=str)
    except (ValueError, RecursionError):
        value = arguments
    return value if isinstance(value, dict) else {"input": value}


def openai_role(message: Message) -> str:
    """The role in OpenAI's formats for a message's words. Those that came along with results are a person's."""
    if message.role == "tool":
        return "user"
    return "developer" if message.raw.get("role") == "developer" else message.role


def pick(raw: JSONObject, *keys: str) -> JSONObject:
    return {key: raw[key] for key in keys if key in raw}


def is_plain(parts: Sequence[Part]) -> bool:
    """Whether the content was a string, not a list of blocks, and should go out as one."""
    return len(parts) == 1 and isinstance(parts[0], Text) and not parts[0].raw


def text_of(parts: Sequence[Part]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()
