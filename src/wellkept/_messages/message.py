"""One model of a message, whichever provider's format it came in."""

import json
import re
from dataclasses import KW_ONLY, field
from typing import Any, Literal, TypeVar, cast

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject

Format = Literal["openai", "responses", "anthropic", "gemini"]
"""The names of the providers, for type checkers. At run time a name is looked up in `providers.PROVIDERS`."""
Role = Literal["system", "user", "assistant", "tool"]


T = TypeVar("T")
_ENCODED_BYTES = lazy_regex(r"(data:[^,]{0,200},)?[\w+/=-]{200,}", re.ASCII)
_KEYS_WITHOUT_WORDS = lazy_regex(
    r"(.*_)?id|type|role|status|signature|fingerprint|encrypted_.*|cache_control|thought_?[sS]ignature"
)
_SURROGATE = lazy_regex("[\ud800-\udfff]")


@immutable
class _BasePart:
    """What every part of a message has: the block it was read from, and the format of that block.

    A part that wellkept made has neither.
    """

    _: KW_ONLY
    raw: JSONObject = field(default_factory=dict)
    format: str | None = None

    def native(self, format: str) -> JSONObject:
        """The original block if it is in this format, and otherwise an empty dict."""
        return self.raw if self.format == format else {}

    @property
    def type(self) -> str:
        return str(self.raw.get("type", type(self).__name__.removesuffix("Part").lower()))


@immutable
class Text(_BasePart):
    text: str


@immutable
class Media(_BasePart):
    """An attachment: base64 `data`, a `url`, plain `text`, or none of them when the provider holds it."""

    kind: Literal["image", "audio", "file"]
    media_type: str = ""
    data: str = ""
    url: str = ""
    name: str = ""
    text: str = ""
    tokens: int = 0
    """What the provider charges for it. It is set when the attachment is converted for a provider."""

    @property
    def is_empty(self) -> bool:
        """Whether it is a file of no bytes, which providers refuse."""
        return bool(self.media_type) and not (self.data or self.url or self.text)

    @property
    def address(self) -> str:
        """Its URL, or its bytes as a data URL. Empty if there is neither."""
        return f"data:{self.media_type};base64,{self.data}" if self.data and self.media_type else self.url


@immutable
class Thinking(_BasePart):
    """A model's reasoning. `text` is the readable part, and `sealed` is what the provider encrypted or signed."""

    text: str
    sealed: str = ""


@immutable
class Opaque(_BasePart):
    """A block that only its own provider understands.

    If it is a call of a tool that the provider runs, `opens` is the call's id. If it is the result of such a
    call, `closes` is that id.
    """

    text: str
    opens: str = ""
    closes: str = ""


@immutable
class ToolCall(_BasePart):
    """`arguments` is text as the model wrote it, which need not be valid JSON."""

    id: str
    name: str
    arguments: str
    signature: str = ""
    """Gemini's thought signature, in base64. The call must go back to Gemini with it."""
    is_async: bool = False
    """Whether the conversation may go on before the call has a result."""


@immutable
class ToolResultPart(_BasePart):
    call_id: str
    parts: tuple["Part", ...]
    is_error: bool = False
    original_parts: tuple["Part", ...] | None = None
    """Set by an adapter that must know, when it writes the result, whether `parts` was clipped or converted."""
    name: str = ""
    """The tool's name, in a format whose results may have that in place of the call's id."""
    is_final: bool = True
    """False if the tool is still running, and another result for the same call will follow."""
    is_late: bool = False
    """Whether it stays where it arrived, in a later step than its call."""

    def answers(self, call: ToolCall) -> bool:
        """Whether it could be this call's result."""
        return call.name == self.name if self.name and not self.call_id else call.id == self.call_id

    @property
    def text(self) -> str:
        return _searchable(self.parts)


Part = Text | Media | Thinking | Opaque | ToolCall | ToolResultPart


@immutable
class Message:
    """A provider-neutral view of the stored JSON in `raw`."""

    role: Role
    parts: tuple[Part, ...]
    raw: JSONObject = field(default_factory=dict)
    name: str = ""
    id: str = ""
    seq: int = 0
    """The id and the position of its entry in the log. They are set when it is read for a prompt."""
    is_item: bool = False
    """Whether it is one piece of a reply that the provider spreads over several messages, as Responses does."""
    is_chunk: bool = False
    """Whether it makes one reply with any chunks beside it, as when Gemini's reply is stored as it streams."""

    def placed(self, id: str, seq: int) -> "Message":
        """A copy with its entry's id and position. A prompt makes many, and `replace` is three times as slow."""
        return Message(self.role, self.parts, self.raw, self.name, id, seq, self.is_item, self.is_chunk)

    @property
    def is_plain(self) -> bool:
        """Whether it is one text and nothing else. Most messages are, and they need less work than the rest."""
        return len(self.parts) == 1 and type(self.parts[0]) is Text

    @property
    def speaker(self) -> str:
        return self.name or self.role

    @property
    def text(self) -> str:
        """Everything that can be searched, tool calls and results too, but no thinking and no encoded bytes."""
        return _searchable(self.parts)

    @property
    def said(self) -> str:
        """The speaker's own words, without attachments, tool calls or results."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def is_human(self) -> bool:
        """Whether a person starts a turn with it.

        Text sent along with tool results continues the current turn.
        """
        return self.role == "user" and not self.results

    @property
    def is_answer(self) -> bool:
        """Whether the assistant ends a turn with it. One message of the AI SDK can hold a tool loop and its answer."""
        return self.role == "assistant" and (
            not self.calls or (bool(self.results) and type(self.parts[-1]) is Text)
        )

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return () if self.is_plain else tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def results(self) -> tuple[ToolResultPart, ...]:
        return () if self.is_plain else tuple(part for part in self.parts if isinstance(part, ToolResultPart))


def _searchable(parts: tuple[Part, ...]) -> str:
    if len(parts) == 1 and type(parts[0]) is Text:
        return parts[0].text
    return "\n".join(filter(None, map(_text_of, parts)))


def _text_of(part: Part) -> str:
    match part:
        case Thinking():
            return ""
        case ToolCall():
            return f"{part.name}({part.arguments})"
        case Media():
            return "\n".join(filter(None, (part.name, part.text)))
        case _:
            return part.text


def words_in(value: object) -> str:
    """The readable text anywhere in a value whose shape is not known."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not _KEYS_WITHOUT_WORDS.fullmatch(key)]
    if isinstance(value, list):
        return "\n".join(filter(None, map(words_in, value)))
    return value if isinstance(value, str) and not _ENCODED_BYTES.fullmatch(value) else ""


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_at(fields: JSONObject, key: str) -> str:
    value = fields.get(key)
    return value if isinstance(value, str) else ""


def object_at(fields: JSONObject, key: str) -> JSONObject:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def encodable(value: T) -> T:
    """A copy of a text or of JSON that can be encoded as UTF-8.

    Half a surrogate pair becomes U+FFFD, and two halves side by side are joined.
    """
    return cast(T, _encodable(value))


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return value
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if isinstance(value, dict):
        return {_encodable(name): _encodable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(each) for each in value]
    return value
