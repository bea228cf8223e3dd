"""One request to a model, with memory. The wrapper and the proxy both make a `ModelCall` of each request."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wellkept._api.budgets import budget_with_room, context_beside_tools, largest_turn, tools_tokens
from wellkept._api.chat import Chat
from wellkept._api.exchanges import Exchange, NotContinued, chat_lock
from wellkept._api.recent_histories import KnownStart, SentHistory
from wellkept._api.replies import REPLY_FORMATS, ReplyReader
from wellkept._api.space import Space
from wellkept._base.errors import (
    InvalidInput,
    InvalidMessage,
    LimitExceeded,
    StoreUnavailable,
    WellkeptError,
)
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._messages.message import Format, Message, encodable
from wellkept._messages.providers import provider_named
from wellkept._messages.providers.base import pick
from wellkept._messages.reading import accept, read, read_content
from wellkept._prompt.packer import Context

log = logging.getLogger("wellkept")

MAX_HISTORY = 100_000
KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation", "thread")

_ATTEMPTS = 20
_TOOL_FIELDS = ("tools", "functions")
_SYSTEM_ROLES = ("system", "developer")
_CACHE_MARK = "cache_control"
_INERT_BRACES = "{\u2060{"
"""Stands for "{{" in the program's system text while it is packed, so that `context` fills in no fields there."""
_PREFILL_FLAGS = ("prefix", "partial")
"""With one of these on a last reply, DeepSeek, Mistral and Moonshot continue that reply."""


@immutable
class Api:
    """Where one API's request has its history and its system text."""

    format: Format
    history: str
    system: str | None = None
    """The field for system text, if there is one beside system messages."""


CHAT_COMPLETIONS = Api("openai", "messages")
RESPONSES = Api("responses", "input", "instructions")
MESSAGES = Api("anthropic", "messages", "system")


class ModelCall:
    """Making one stores what is new in the request, and builds the body to send in its place.

    A request that has only system text is sent as it is, and nothing is stored.

    Args:
        target: The chat to use, or a space in which to find or start one.
        api: The API that the request is for.
        body: The request, as JSON. It is not changed.
        options: Arguments for `Chat.context`.

    Attributes:
        body: The request with wellkept's prompt in place of the program's history.
        chat: The chat that it continues, or None if it has only system text.
    """

    def __init__(self, target: Space | Chat, api: Api, body: JSONObject, options: Mapping[str, Any]) -> None:
        if field := next((name for name in KEPT_BY_THE_PROVIDER if body.get(name)), None):
            raise InvalidInput(
                f"With {field} the provider keeps the history, so wellkept cannot build the prompt. "
                "Leave it out, and send the history, or only the new messages to a client wrapped with a chat."
            )
        self._target, self._api, self._request, self._options = target, api, body, options
        self._given = _history_of(api, body)
        self.body = body
        self.chat: Chat | None = None
        if all(isinstance(each, dict) and each.get("role") in _SYSTEM_ROLES for each in self._given):
            return
        sent = SentHistory(
            [target._space_store.partition, target.id if isinstance(target, Chat) else None], self._given
        )
        with chat_lock(target):
            context, start = self._store_and_pack(sent.take_known_start())
        sent.keep(start)
        self.chat = self._exchange.chat
        self.body = body | self._prompt_fields(context)

    def reader(self, content_type: str) -> ReplyReader:
        """A reader for the body of a successful response. Give what it returns to `store_reply`."""
        streamed = "json" not in content_type and bool(self._request.get("stream"))
        return ReplyReader(REPLY_FORMATS[self._api.format], streamed=streamed)

    def store_body(self, body: Callable[[], object]) -> None:
        """Stores the reply in the JSON of a whole response."""
        self.store_reply(lambda: REPLY_FORMATS[self._api.format].from_body(body()))

    def store_reply(self, reply: Callable[[], Sequence[object]]) -> None:
        """Logs a failure and does not raise it.

        The reply has been paid for, so the program must get it. It is stored when the program sends it back.
        """
        try:
            if self.chat:
                with chat_lock(self._target):
                    self._exchange.store_reply(reply())
        except WellkeptError as error:
            log.warning("The model's reply was not stored. It will be when it is sent back. %s", error)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            log.warning("The model's reply was not stored, as it cannot be read (%s).", type(error).__name__)

    def _store_and_pack(self, known: KnownStart | None) -> tuple[Context, KnownStart]:
        """Returns the prompt, and what the next call need not read again."""
        for _ in range(_ATTEMPTS):
            try:
                context, start = self._attempt(known)
            except NotContinued:
                known = None
                continue
            if not self._exchange.was_overtaken(context.window):
                return context, start
        raise StoreUnavailable("Other calls kept adding to this chat. Try again.")

    def _attempt(self, known: KnownStart | None) -> tuple[Context, KnownStart]:
        self._cache_mark: object = None
        by_index = self._read_history(known.turn if known else 0)
        messages = list(by_index.values())
        if not (history := [each for each in messages if each.role != "system"]):
            raise InvalidInput(
                f"The request's {self._api.history} must have a message besides the system text."
            )
        self._newest = history[-1]
        self._sort_system_messages(messages)
        self._exchange = Exchange(self._target, history, known.chat if known else None)

        chat, core = self._exchange.chat, self._target._core
        system = "\n\n".join(
            filter(None, [self._system.replace("{{", _INERT_BRACES), self._options.get("system")])
        )
        definitions = [self._request[name] for name in _TOOL_FIELDS if self._request.get(name)]
        beside = tools_tokens(chat, [*definitions, *self._placed, *self._trailing])
        budget, largest = (
            self._options.get("budget") or core.options.budget,
            known.largest_turn if known else 0,
        )
        if not budget:
            provider = provider_named(self._api.format, self._options.get("provider"))
            largest = max(largest, largest_turn(history, provider, core.count_tokens))
            budget = budget_with_room(beside + core.count_tokens(encodable(system)) + largest)
        options = {**self._options, "budget": budget, "system": system or None, "format": self._api.format}
        question = max((at for at, each in by_index.items() if each.is_human), default=0)
        return context_beside_tools(chat, beside, **options), KnownStart(chat.id, question, largest)

    def _sort_system_messages(self, messages: Sequence[Message]) -> None:
        """Most are joined at the prompt's start. Those that end the history stay last, since the model answers them."""
        end = max(at for at, each in enumerate(messages) if each.role != "system")
        self._system_messages = [
            each for each in messages[:end] if each.role == "system" and not _is_placed(each)
        ]
        self._trailing = [each.raw for each in messages[end + 1 :] if not _is_placed(each)]
        self._placed = _placed_in_force(messages)
        self._system = self._system_text()

    def _read_history(self, start: int) -> dict[int, Message]:
        """By index, the messages from `start` on, and the system messages before them."""
        messages = {}
        for index, each in enumerate(self._given):
            try:
                if index >= start or each.get("role") in _SYSTEM_ROLES:
                    messages[index] = read(self._without_cache_marks(accept(each)))
            except (InvalidMessage, LimitExceeded) as error:
                raise type(error)(f"Message {index + 1} of {len(self._given)}: {error}") from None
        return messages

    def _without_cache_marks(self, message: JSONObject) -> JSONObject:
        """A program moves its marks with each call. Stored, they would add up to more than the provider takes."""
        if message.get("role") not in _SYSTEM_ROLES and isinstance(message.get("content"), list):
            for block in message["content"]:
                self._cache_mark = block.pop(_CACHE_MARK, None) or self._cache_mark
        return message

    def _system_text(self) -> str:
        field = self._request.get(self._api.system) if self._api.system else None
        texts = [getattr(part, "text", "") for part in read_content(field, self._api.format)]
        return "\n\n".join(filter(None, [*texts, *(each.said for each in self._system_messages)]))

    def _prompt_fields(self, context: Context) -> JSONObject:
        """The prompt, with the system text in the form that the program gave it."""
        api, messages = self._api, list(context.messages)
        if not messages:
            raise InvalidInput(
                f"The request's {api.history} give the model nothing to answer. Add a user's message."
            )
        if self._cache_mark:
            messages[-1] = _with_cache_mark(messages[-1], self._cache_mark)
        if self._newest.role == messages[-1].get("role") == "assistant":
            messages[-1] = messages[-1] | pick(self._newest.raw, *_PREFILL_FLAGS)
        if self._placed:
            end = len(messages) - (messages[-1].get("role") == "assistant")
            messages[end:end] = self._placed
        messages += self._trailing
        if context.system:
            return {
                api.history: messages,
                "system": self._like(self._request.get("system"), _with_braces(context.system)),
            }
        if not (self._system and messages[0].get("role") == "system"):
            return {api.history: messages}
        text = _with_braces(messages[0]["content"])
        if api.system and self._request.get(api.system) and isinstance(text, str):
            return {api.history: messages[1:], api.system: text}
        if self._system_messages:
            first = self._system_messages[0].raw
            messages[0] = first | {"content": self._like(first["content"], text)}
        return {api.history: messages}

    def _like(self, given: object, text: object) -> object:
        """The system text as the program's own blocks, which may have cache marks, and one more for the rest."""
        if not (given and isinstance(given, list) and isinstance(text, str)):
            return text
        own = "\n\n".join(filter(None, (block.get("text") for block in given)))
        if not text.startswith(own):
            return text
        rest = text.removeprefix(own).strip()
        return [*given, *([{"type": given[0]["type"], "text": rest}] if rest else [])]


def _history_of(api: Api, body: JSONObject) -> list[Any]:
    given = body.get(api.history)
    if api is RESPONSES and isinstance(given, str | None):  # A prompt that the provider keeps needs no input.
        return [] if given is None else [{"role": "user", "content": given}]
    if not (isinstance(given, list) and (given or api is RESPONSES)):
        raise InvalidInput(f"The request's {api.history} must be a list of messages.")
    if len(given) > MAX_HISTORY:
        raise LimitExceeded(f"A history may have {MAX_HISTORY:,} messages. Send only the newest.")
    return given


def _is_placed(message: Message) -> bool:
    """Whether it is one of Anthropic's system messages that mean something only within the conversation."""
    return message.role == "system" and any(map(message.raw.get, ("clear_at", "output_config")))


def _placed_in_force(messages: Sequence[Message]) -> list[JSONObject]:
    """Of those, the ones in the newest turn, and the last earlier change of settings."""
    live = max((at for at, each in enumerate(messages) if each.is_human), default=0)
    settings = [each.raw for each in messages[:live] if _is_placed(each) and "output_config" in each.raw]
    return [*settings[-1:], *(each.raw for each in messages[live:] if _is_placed(each))]


def _with_braces(text: object) -> object:
    return text.replace(_INERT_BRACES, "{{") if isinstance(text, str) else text


def _with_cache_mark(message: JSONObject, mark: object) -> JSONObject:
    content = message.get("content")
    if not content:
        return message
    *blocks, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*blocks, last | {_CACHE_MARK: mark}]}
