"""`wrap`: an OpenAI or Anthropic client, with memory.

In both SDKs every request passes through the client's `post`, whether it comes from `create`, `parse`, `stream`,
`with_raw_response`, `beta` or a tool runner. So `wrap` copies the client and replaces that one method.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar, Unpack

from wellkept._api.aio import AsyncChat, AsyncSpace
from wellkept._api.chat import Chat
from wellkept._api.context_options import CONTEXT_OPTIONS, PromptOptions
from wellkept._api.mirror import in_thread, unwrapped
from wellkept._api.model_calls import (
    CHAT_COMPLETIONS,
    KEPT_BY_THE_PROVIDER,
    MESSAGES,
    RESPONSES,
    Api,
    ModelCall,
)
from wellkept._api.space import Space
from wellkept._base.checks import checked_count
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject

Client = TypeVar("Client")

_APIS = {"/chat/completions": CHAT_COMPLETIONS, "/responses": RESPONSES, "/v1/messages": MESSAGES}
_OPTIONS = [name for name in CONTEXT_OPTIONS if name not in ("format", "preview")]


class WrapOptions(PromptOptions, total=False):
    query: str | None


def wrap(
    client: Client, space_or_chat: Space | Chat | AsyncSpace | AsyncChat, **options: Unpack[WrapOptions]
) -> Client:
    """Returns a copy of an OpenAI or Anthropic client that remembers. The program goes on sending its history.

    Each call stores the messages that are new, sends the newest turns and what is recalled for them within the
    budget, and stores the reply. Other calls pass through. The copy shares the client's connections, so it is cheap
    to make one for each user.

    Args:
        client: A client of the `openai` or `anthropic` package, sync or async. It is not changed.
        space_or_chat: The chat to use, or a space in which each history is traced to its chat. Sync or async.
        **options: Options of `Chat.context`. `budget` also covers the tools' definitions. Its default is the
            `Memory`'s, or else 8,000 tokens, which grows to hold a large turn. `system` is added after the
            program's own system text.

    Raises:
        InvalidInput: The client is of neither package, or an option is unknown.

    Example:
        client = wellkept.wrap(OpenAI(), memory.user("ada"), budget=4000)
        reply = client.chat.completions.create(model=model, messages=history)
    """
    packages = {each.__module__.partition(".")[0] for each in type(client).__mro__} & {"openai", "anthropic"}
    if not (packages and hasattr(client, "post")):
        raise InvalidInput(
            f"wrap takes a client such as OpenAI() or AsyncAnthropic(), not {type(client).__name__}."
        )
    target = unwrapped(space_or_chat)
    if not isinstance(target, Space | Chat):
        raise InvalidInput(
            f"wrap takes a space or a chat, such as memory.user('ada'), not {type(space_or_chat).__name__}."
        )
    if unknown := options.keys() - _OPTIONS:
        raise InvalidInput(f"{min(unknown)} is not an option of wrap. Use {', '.join(_OPTIONS)}.")
    if (budget := options.get("budget")) is not None:
        checked_count(budget, "The budget")
    # An iterator would be used up by the first call.
    fixed = {name: list(each) if isinstance(each, Iterator) else each for name, each in options.items()}
    wrapped: Client = _Wrapping(target, fixed, "anthropic" in packages).copy(client)
    return wrapped


@immutable
class _Wrapping:
    """What `wrap` was given. It applies to the wrapped client, and to the copies that `with_options` makes of it."""

    target: Space | Chat
    options: Mapping[str, Any]
    is_anthropic: bool

    def copy(self, client: Any, /, **changes: Any) -> Any:
        # The class's own method makes a plain client. So wrapping a wrapped client replaces its memory.
        copy = type(client).copy(client, **changes)
        copy.post = partial(
            self._post_async if inspect.iscoroutinefunction(copy.post) else self._post, copy.post
        )
        if self.is_anthropic:  # Otherwise its tool runner leaves the history with the provider.
            copy._supports_message_threads = False
        copy.copy = copy.with_options = partial(self.copy, copy)
        return copy

    def _post(self, post: Callable[..., Any], path: str, **arguments: Any) -> Any:
        if not (api := _api_of(path, arguments)):
            return post(path, **arguments)
        request = self._prepare(api, arguments)
        result = post(path, **request.arguments)
        if unread := request.unread_response(result):
            unread.iter_bytes = partial(_passing, request.call, unread, unread.iter_bytes)
        else:
            request.store(result)
        return result

    async def _post_async(self, post: Callable[..., Any], path: str, **arguments: Any) -> Any:
        if not (api := _api_of(path, arguments)):
            return await post(path, **arguments)
        request = await in_thread(lambda: self._prepare(api, arguments))
        result = await post(path, **request.arguments)
        if unread := request.unread_response(result):
            unread.aiter_bytes = partial(_passing_async, request.call, unread, unread.aiter_bytes)
        else:
            await in_thread(lambda: request.store(result))
        return result

    def _prepare(self, api: Api, arguments: JSONObject) -> "_SdkRequest":
        options = dict(arguments.get("options", {}))
        body = dict(arguments["body"])
        if extra := dict(options.get("extra_json") or {}):  # The SDK puts `extra_body` over the body.
            used = extra.keys() & {api.history, api.system, "tools", *KEPT_BY_THE_PROVIDER}
            body |= {str(name): extra.pop(name) for name in used}
            options["extra_json"] = extra
        if self.is_anthropic:
            # Its SDK leaves iterators, files and its own objects in the body until after `post`.
            from anthropic._utils import prepare_request_data

            body = prepare_request_data(body, location="body")
        return _SdkRequest(ModelCall(self.target, api, body, self.options), arguments, options)


class _SdkRequest:
    """The arguments for the SDK's own `post`, and a way to store what it returns."""

    def __init__(self, call: ModelCall, arguments: JSONObject, options: JSONObject) -> None:
        self.call = call
        self._unparsed: Any = None
        if callable(parse := options.get("post_parser")):
            options = options | {"post_parser": partial(self._keep_unparsed, parse)}
        self.arguments = arguments | {"body": call.body, "options": options}

    def unread_response(self, result: Any) -> Any:
        """The HTTP response behind a stream, or behind a raw response whose body is still to come. Else None."""
        if raw := getattr(result, "http_response", None):
            return raw if self.call.body.get("stream") or not raw.is_closed else None
        return getattr(result, "response", None) if self.call.body.get("stream") else None

    def store(self, result: Any) -> None:
        if response := getattr(result, "http_response", None):
            self.call.store_body(response.json)
        else:
            self.call.store_body(lambda: (self._unparsed or result).to_dict(mode="json", warnings=False))

    def _keep_unparsed(self, parse: Callable[[Any], Any], reply: Any) -> Any:
        """`parse` adds fields to the reply that no provider takes back."""
        self._unparsed = reply
        return parse(reply)


def _api_of(path: str, arguments: JSONObject) -> Api | None:
    return _APIS.get(path.partition("?")[0]) if isinstance(arguments.get("body"), Mapping) else None


def _passing(
    call: ModelCall, response: Any, iter_bytes: Callable[..., Iterator[bytes]], *args: Any, **kwargs: Any
) -> Iterator[bytes]:
    """The response's bytes. The reply is stored before the program sees its end, since it may stop reading there."""
    reader = call.reader(response.headers.get("content-type", ""))
    for chunk in filter(None, iter_bytes(*args, **kwargs)):
        if reply := reader.feed(chunk):
            call.store_reply(reply)
        yield chunk
    if reply := reader.feed(b""):
        call.store_reply(reply)


async def _passing_async(
    call: ModelCall,
    response: Any,
    aiter_bytes: Callable[..., AsyncIterator[bytes]],
    *args: Any,
    **kwargs: Any,
) -> AsyncIterator[bytes]:
    reader = call.reader(response.headers.get("content-type", ""))
    async for chunk in aiter_bytes(*args, **kwargs):
        if chunk and (reply := reader.feed(chunk)):
            await in_thread(partial(call.store_reply, reply))
        yield chunk
    if reply := reader.feed(b""):
        await in_thread(partial(call.store_reply, reply))
