"""A chat as the history of a Pydantic AI agent, and tools as its toolset."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any, Self

from wellkept import (
    AsyncChat,
    Chat,
    Context,
)
from wellkept._api.internal import (
    Media,
    Part,
    Text,
    called_from,
    context_beside_tools,
    encodable,
    in_thread,
    read_message,
    recalled_block,
    tools_tokens,
    unwrapped,
)
from wellkept._base.checks import checked_count, checked_instance
from wellkept._base.errors import missing_extra
from wellkept._base.values import JSONObject, digest
from wellkept.integrations._rounds import Round, kept_rounds, question_index
from wellkept.tooling import Tool, Toolbox

try:
    import pydantic_ai as ai
    from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler
    from pydantic_ai.models import ModelRequestContext
except ImportError:
    raise missing_extra("Pydantic AI", "pydantic-ai") from None

__all__ = ["WellkeptHistory", "toolset"]


@dataclass
class _Run:
    """What is known about one run of an agent."""

    question: object
    """What the run was asked, as Pydantic AI holds it."""
    sources: list[tuple[object, str]] = field(default_factory=list)
    """The `ToolReturn.content` of each call in the run, with the call's id."""
    prompt: str = ""
    """A digest of the newest prompt."""
    prompt_of: dict[datetime, str] = field(default_factory=dict)
    """For each reply, by its timestamp, a digest of the prompt that it answered."""


class WellkeptHistory(AbstractCapability[Any]):
    """A capability that keeps each run in a chat, and packs each request to the model with `chat.context`.

    The current turn goes to the model as Pydantic AI made it, with its thinking and files, for as long as it fits.
    Only the request is changed, so the run's own messages never hold recalled text. Pydantic AI calls the methods.

        history = WellkeptHistory(memory.user("ada").chat("monday"), budget=2000)
        await agent.run("Which locker is mine?", capabilities=[history])

    Args:
        chat: The chat to keep the messages in.
        budget: The most tokens for each request, with its instructions and tools. The default is the `Memory`'s.
        **options: Further options of `chat.context`.
    """

    def __init__(self, chat: Chat | AsyncChat, *, budget: int | None = None, **options: Any) -> None:
        self._chat: Chat = checked_instance(unwrapped(chat), "chat", Chat)
        if budget is not None:
            checked_count(budget, "The budget")
        self._build_context = partial(
            context_beside_tools, self._chat, budget=budget, format="openai", **options
        )
        self._run = _Run(None)

    @classmethod
    def get_serialization_name(cls) -> None:
        """None, because a chat cannot be written in an agent's spec."""

    async def for_run(self, ctx: ai.RunContext[Any]) -> Self:
        """A copy that holds the state of one run."""
        run: Self = copy(self)
        run._run = _Run(ctx.prompt)
        return run

    async def wrap_tool_execute(
        self, ctx: ai.RunContext[Any], *, call: ai.ToolCallPart, tool_def: object, args: Any, handler: Any
    ) -> Any:
        """Tells the memory tools which chat calls them."""
        with called_from(self._chat, call.args):
            return await handler(args)

    async def after_tool_execute(
        self, ctx: ai.RunContext[Any], *, call: ai.ToolCallPart, tool_def: object, args: object, result: Any
    ) -> Any:
        """Notes which call a `ToolReturn.content` came from, so that it is stored as that call's result."""
        if isinstance(result, ai.ToolReturn) and result.content:
            self._run.sources.append((result.content, call.tool_call_id))
        return result

    async def before_model_request(
        self, ctx: ai.RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Stores the new requests, and replaces the history with the chat's context."""
        messages = request_context.messages
        unsent = _unsent(ctx) if isinstance(messages[-1], ai.ModelRequest) else []
        for request in unsent:
            await self._store(request)
        context = await in_thread(
            lambda: self._build_context(tools=tools_tokens(self._chat, _sent_beside(request_context)))
        )
        self._run.prompt = digest(context.messages)
        asked = next(filter(None, map(self._human_parts, reversed(ctx.messages))), [])
        return replace(request_context, messages=_prompt(context, messages, asked, self._run))

    async def wrap_model_request(
        self,
        ctx: ai.RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ai.ModelResponse:
        """Stores the model's reply."""
        response = await handler(request_context)
        self._run.prompt_of[response.timestamp] = self._run.prompt
        await self._store(response)
        return response

    async def after_run(
        self, ctx: ai.RunContext[Any], *, result: ai.AgentRunResult[Any]
    ) -> ai.AgentRunResult[Any]:
        """Stores any last results that were never sent to the model, such as that of the output tool."""
        for message in result.new_messages()[-1:]:
            if isinstance(message, ai.ModelRequest):
                await self._store(message)
        return result

    async def _store(self, message: ai.ModelMessage) -> None:
        if isinstance(message, ai.ModelRequest):
            stored = _stored_request(message, self._human_parts(message), self._run.sources)
        else:
            stored = _stored_reply(message)
        await in_thread(lambda: self._chat.append(list(stored)))

    def _human_parts(self, message: ai.ModelMessage) -> list[ai.UserPromptPart]:
        """The parts that a person wrote.

        Pydantic AI sends a tool's `ToolReturn.content` as a user's part too, in the request with the results. The
        only words of a person in such a request are the question of a run that resumes deferred calls.
        """
        parts = [part for part in message.parts if isinstance(part, ai.UserPromptPart)]
        if any(map(_result_of, message.parts)):
            return [part for part in parts if part.content == self._run.question][-1:]
        return parts


def toolset(tools: Iterable[Tool]) -> ai.FunctionToolset[Any]:
    """Converts tools for the `toolsets` of an agent or a run. A mistake goes back to the model, and uses no retry.

    Args:
        tools: The tools to offer, such as `space.tools()`.
    """
    toolbox = Toolbox(tools)

    def converted(tool: Tool) -> ai.Tool[Any]:
        async def call(**arguments: object) -> str:
            # Pydantic AI has asked for approval by now.
            result = await in_thread(lambda: toolbox.call(tool.name, arguments, approved=True))
            if result.is_error:
                raise ai.ToolFailed(result.text)
            return result.text

        made = ai.Tool[Any].from_schema(call, tool.name, tool.description, tool.parameters)
        made.requires_approval = tool.needs_approval
        return made

    return ai.FunctionToolset([converted(tool) for tool in toolbox])


def _sent_beside(request: ModelRequestContext) -> list[object]:
    """The instructions, the system prompts and the definitions of the tools."""
    parameters = request.model_request_parameters
    system = [part for part in request.messages[0].parts if isinstance(part, ai.SystemPromptPart)]
    tools = [
        {"name": each.name, "description": each.description, "parameters": each.parameters_json_schema}
        for each in (*parameters.function_tools, *parameters.output_tools)
        if not each.defer_loading or each.name in parameters.revealed_tool_names
    ]
    return [
        *(each.content for each in parameters.instruction_parts or ()),
        *(each.content for each in system),
        *tools,
    ]


def _unsent(ctx: ai.RunContext[Any]) -> list[ai.ModelMessage]:
    """This run's requests since the model last replied. There are several if a message was enqueued."""
    *earlier, last = ctx.messages
    before = takewhile(lambda each: each.kind == "request" and each.run_id == ctx.run_id, reversed(earlier))
    return [*reversed(list(before)), last]


def _prompt(
    context: Context, messages: list[ai.ModelMessage], asked: list[ai.UserPromptPart], run: _Run
) -> list[ai.ModelMessage]:
    """The agent's system prompts, the context up to the live question, and the run's messages that it keeps."""
    live = [at for at, each in enumerate(messages) if asked and asked[-1] in each.parts]
    packed = question_index(context.messages)
    if not live or packed < 0 or not isinstance(question := messages[live[-1]], ai.ModelRequest):
        return messages
    system = [part for part in messages[0].parts if isinstance(part, ai.SystemPromptPart)]
    recalled = [ai.UserPromptPart(encodable(recalled_block(context.recalled)))] if context.recalled else []
    rounds = kept_rounds(
        context.messages,
        messages[live[-1] + 1 :],
        is_reply=lambda each: isinstance(each, ai.ModelResponse),
        is_stored=lambda each: isinstance(each, ai.ModelResponse) and any(_stored_reply(each)),
    )
    return [
        *([ai.ModelRequest(system)] if system else []),
        *_model_messages(context.messages[:packed]),
        replace(question, parts=[*recalled, *asked]),
        *(each for group, round in rounds for each in (_clipped(group, round, run) if round else group)),
    ]


def _clipped(group: list[ai.ModelMessage], round: Round, run: _Run) -> Iterator[ai.ModelMessage]:
    """A reply and the requests that answer it, with what the prompt has clipped in them."""
    reply, *requests = group
    assert isinstance(reply, ai.ModelResponse)
    ids = [call.tool_call_id for call in reply.tool_calls]
    arguments = {ids[at]: text for at, text in round.arguments.items() if at < len(ids)}
    results = {ids[at]: text for at, text in round.results.items() if at < len(ids)}
    changed = run.prompt_of.get(reply.timestamp, round.prefix) != round.prefix
    is_stale = changed and (reply.provider_name == "anthropic" or "claude" in (reply.model_name or ""))
    parts: list[ai.ModelResponsePart] = []
    for part in reply.parts:
        if isinstance(part, ai.ToolCallPart):
            clipped: Any = arguments.get(part.tool_call_id)
            parts.append(part if clipped is None else replace(part, args=clipped))
        elif isinstance(part, ai.ThinkingPart):
            parts += [] if is_stale else [part]
        elif round.text is None or not isinstance(part, ai.TextPart):
            parts.append(part)
        elif ai.TextPart(round.text) not in parts:
            parts.append(ai.TextPart(round.text))
    yield replace(reply, parts=parts)
    for request in requests:
        yield (
            _with_results(request, results, run.sources) if isinstance(request, ai.ModelRequest) else request
        )


def _with_results(
    request: ai.ModelRequest, clipped: dict[str, Any], sources: list[tuple[object, str]]
) -> ai.ModelRequest:
    """A `ToolReturn.content` was stored as part of its call's result, so a clipped result takes its place too."""
    parts: list[ai.ModelRequestPart] = []
    for part in request.parts:
        if isinstance(part, ai.ToolReturnPart | ai.RetryPromptPart) and part.tool_call_id in clipped:
            parts.append(replace(part, content=clipped[part.tool_call_id]))
        elif not isinstance(part, ai.UserPromptPart) or not any(
            content is part.content and call in clipped for content, call in sources
        ):
            parts.append(part)
    return replace(request, parts=parts)


def _stored_request(
    request: ai.ModelRequest, asked: list[ai.UserPromptPart], sources: list[tuple[object, str]]
) -> Iterator[JSONObject]:
    """In OpenAI Chat's format. System prompts belong to the agent, which supplies them for every run."""
    results = [*filter(None, map(_result_of, request.parts))]
    by_call = dict(results)
    for part in request.parts:
        if isinstance(part, ai.UserPromptPart) and not any(part is each for each in asked):
            # A result supplied from outside the run does not say which call its content belongs to.
            calls = [call for content, call in sources if content is part.content and call in by_call]
            by_call[calls[0] if calls else results[-1][0]].extend(_items(part))
    for call, content in results:
        yield {"role": "tool", "tool_call_id": call, "content": _stored_content(content)}
    if said := [each for part in asked for each in _items(part)]:
        yield {"role": "user", "content": _stored_content(said)}


def _result_of(part: object) -> tuple[str, list[ai.UserContent]] | None:
    """The id of the call that a part answers, and the answer."""
    if isinstance(part, ai.ToolReturnPart):
        return part.tool_call_id, [part.model_response_str(), *part.files]
    if isinstance(part, ai.RetryPromptPart) and part.tool_name:
        return part.tool_call_id, [part.model_response()]
    return None


def _items(part: ai.UserPromptPart) -> Sequence[ai.UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content


def _stored_content(items: list[ai.UserContent]) -> str | list[JSONObject]:
    if len(items) == 1 and isinstance(items[0], str):
        return items[0]
    return [_stored_block(each) for each in items if not isinstance(each, ai.CachePoint)]


def _stored_block(content: ai.UserContent) -> JSONObject:
    match content:
        case str(text) | ai.TextContent(content=text):
            return {"type": "text", "text": text}
        case ai.ImageUrl(url=url) | ai.BinaryContent(is_image=True, data_uri=url):
            return {"type": "image_url", "image_url": {"url": url}}
        case ai.BinaryContent():
            return {"type": "file", "file": {"file_data": content.data_uri}}
        case _:
            return {"type": "text", "text": f"[file: {getattr(content, 'url', content.kind)}]"}


def _stored_reply(reply: ai.ModelResponse) -> Iterator[JSONObject]:
    calls = [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
        }
        for call in reply.tool_calls
    ]
    if reply.text or calls:
        yield {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})


def _model_messages(messages: Sequence[JSONObject]) -> Iterator[ai.ModelMessage]:
    names: dict[str, str] = {}
    for message in map(read_message, messages):
        if message.role == "assistant":
            names = {call.id: call.name for call in message.calls}
            calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
            yield ai.ModelResponse([ai.TextPart(message.said), *calls] if message.said else calls)
        elif message.role == "tool":
            yield ai.ModelRequest(
                [ai.ToolReturnPart(names[each.call_id], each.text, each.call_id) for each in message.results]
            )
        elif message.role == "system":
            yield ai.ModelRequest([ai.SystemPromptPart(message.said)])
        elif all(isinstance(part, Text) for part in message.parts):
            yield ai.ModelRequest.user_text_prompt(message.said)
        else:
            yield ai.ModelRequest([ai.UserPromptPart([_user_content(part) for part in message.parts])])


def _user_content(part: Part) -> ai.UserContent:
    if isinstance(part, Media) and part.address:
        return ai.ImageUrl(part.url) if part.url else ai.BinaryContent.from_data_uri(part.address)
    return part.text if isinstance(part, Text) else "[file]"
