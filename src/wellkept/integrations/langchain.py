"""A chat as the memory of an agent from LangChain's `create_agent`, and tools as LangChain's."""

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, NotRequired

from wellkept import AsyncChat, Chat, InvalidInput
from wellkept._api.internal import (
    called_from,
    context_beside_tools,
    in_thread,
    read_message,
    tools_tokens,
    unwrapped,
)
from wellkept._base.checks import checked_count, checked_instance
from wellkept._base.errors import missing_extra
from wellkept._base.values import JSONObject, digest
from wellkept.integrations._rounds import Round, kept_rounds, question_index
from wellkept.tooling import Tool, Toolbox

try:
    from langchain.agents.middleware.types import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        PrivateStateAttr,
        ToolCallRequest,
    )
    from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import StructuredTool, ToolException
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command
except ImportError:
    raise missing_extra("LangChain", "langchain") from None

__all__ = ["WellkeptMiddleware", "structured_tools"]

_PROMPT_DIGEST = "wellkept_prompt"
"""The key in a reply's `response_metadata` that holds a digest of the prompt which it answered."""


class _TurnState(AgentState[Any]):
    wellkept_stored: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """The id of the newest message that was appended to the chat."""


class WellkeptMiddleware(AgentMiddleware[_TurnState, Any]):
    """Middleware that keeps each run in a chat, and builds each model call's messages from `chat.context`.

    Only the request is changed, so the agent's state and its checkpoints never hold recalled text. LangChain calls
    the methods.

        agent = create_agent(model, middleware=[WellkeptMiddleware(memory.user("ada").chat("monday"), budget=2000)])

    Args:
        chat: The chat to keep the messages in. Or, so that one agent serves many users, a function that takes
            LangGraph's `Runtime` and returns the chat.
        budget: The most tokens for each request, with its instructions and tools. The default is the `Memory`'s.
        **options: Further options of `chat.context`.
    """

    state_schema = _TurnState

    def __init__(
        self,
        chat: Chat | AsyncChat | Callable[[Runtime[Any]], Chat | AsyncChat],
        *,
        budget: int | None = None,
        **options: Any,
    ) -> None:
        self._chat = chat if callable(chat) else _checked_chat(chat)
        self._options: dict[str, Any] = options | {
            "budget": None if budget is None else checked_count(budget, "The budget")
        }

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        """Stores the new messages, and calls the model with the chat's context."""
        packed = self._pack(request)
        return _recorded(handler(_with_prompt(request, packed)), request, packed)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        """`wrap_model_call` for an agent that runs in an event loop."""
        packed = await in_thread(lambda: self._pack(request))
        return _recorded(await handler(_with_prompt(request, packed)), request, packed)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        """Tells the memory tools which chat calls them."""
        with called_from(self._chat_for(get_runtime()), request.tool_call["args"]):
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        """`wrap_tool_call` for an agent that runs in an event loop."""
        runtime = get_runtime()
        with called_from(await in_thread(lambda: self._chat_for(runtime)), request.tool_call["args"]):
            return await handler(request)

    def after_agent(self, state: _TurnState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Stores the answer. A reply is stored only after other middleware has had its chance to edit it."""
        _store(self._chat_for(runtime), state)
        return _progress(state)

    async def aafter_agent(self, state: _TurnState, runtime: Runtime[Any]) -> dict[str, Any]:
        """`after_agent` for an agent that runs in an event loop."""
        return await in_thread(lambda: self.after_agent(state, runtime))

    def _chat_for(self, runtime: Runtime[Any]) -> Chat:
        return _checked_chat(self._chat(runtime)) if callable(self._chat) else self._chat

    def _pack(self, request: ModelRequest[Any]) -> list[JSONObject]:
        chat = self._chat_for(request.runtime)
        _store(chat, request.state)
        system = (
            each for each in (request.system_message, *request.messages) if isinstance(each, SystemMessage)
        )
        tools = (each if isinstance(each, dict) else convert_to_openai_tool(each) for each in request.tools)
        taken = tools_tokens(chat, [*(each.text for each in system), *tools])
        return context_beside_tools(chat, taken, format="openai", **self._options).messages


def structured_tools(tools: Iterable[Tool]) -> list[StructuredTool]:
    """Converts tools for an agent's `tools`. A mistake in a call goes back to the model, with how to correct it.

    Args:
        tools: The tools to offer, such as `space.tools()`.

    Raises:
        InvalidInput: A tool needs approval, which in LangChain is the job of `HumanInTheLoopMiddleware`.
    """
    toolbox = Toolbox(tools)

    def converted(tool: Tool) -> StructuredTool:
        def call(**arguments: object) -> str:
            result = toolbox.call(tool.name, arguments)
            if result.is_error:
                raise ToolException(result.text)
            return result.text

        if tool.needs_approval:
            raise InvalidInput(
                f"The tool {tool.name} needs approval. Turn that off, and name the tool in HumanInTheLoopMiddleware."
            )
        return StructuredTool(
            name=tool.name,
            description=tool.description,
            args_schema=tool.parameters,
            func=call,
            handle_tool_error=True,
        )

    return [converted(tool) for tool in toolbox]


def _checked_chat(chat: Chat | AsyncChat) -> Chat:
    return checked_instance(unwrapped(chat), "chat", Chat)


def _progress(state: AgentState[Any]) -> dict[str, Any]:
    return {"wellkept_stored": state["messages"][-1].id if state["messages"] else None}


def _store(chat: Chat, state: AgentState[Any]) -> None:
    for message in _unstored(state):
        if stored := _stored(message):
            # With the key, a model call that fails and is tried again stores nothing twice.
            chat.append(stored, idempotency_key=digest("langchain", message.id, stored))


def _unstored(state: AgentState[Any]) -> Sequence[AnyMessage]:
    """The messages after the last stored one. If that is not in the state, earlier turns are not taken as new."""
    messages, last = state["messages"], state.get("wellkept_stored")
    if known := [at for at, each in enumerate(messages) if each.id == last]:
        return messages[known[-1] + 1 :]
    if messages and isinstance(messages[-1], AIMessage | ToolMessage):
        return messages[
            max((at for at, each in enumerate(messages) if isinstance(each, AIMessage)), default=0) :
        ]
    earlier = (at for at, each in enumerate(messages) if isinstance(each, AIMessage | ToolMessage))
    return messages[max(earlier, default=-1) + 1 :]


def _stored(message: AnyMessage) -> JSONObject | None:
    """In OpenAI Chat's format. Instructions belong to the agent or its caller, who supplies them for every run."""
    if isinstance(message, AIMessage):
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"], ensure_ascii=False)},
            }
            for call in message.tool_calls
        ]
        reply = {"role": "assistant", "content": str(message.text) or None}
        return reply | ({"tool_calls": calls} if calls else {}) if message.text or calls else None
    content = (
        message.content if isinstance(message.content, str) else [*map(_stored_block, message.content_blocks)]
    )
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": content}
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": content} | ({"name": message.name} if message.name else {})
    return None


def _stored_block(block: Any) -> JSONObject:
    kind, data = block["type"], block.get("base64")
    url = f"data:{block.get('mime_type', '')};base64,{data}" if data else block.get("url")
    if "text" in block:
        return {"type": "text", "text": block["text"]}
    if kind == "image" and url:
        return {"type": "image_url", "image_url": {"url": url}}
    if kind == "audio" and data:
        return {"type": "input_audio", "audio_url": url}
    if data:
        name = block.get("filename") or block.get("extras", {}).get("filename") or "document"
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    if kind == "non_standard":
        return {"type": "text", "text": json.dumps(block["value"], ensure_ascii=False, default=str)}
    return {"type": "text", "text": f"[{kind}: {url or block.get('file_id', '')}]"}


def _with_prompt(request: ModelRequest[Any], packed: list[JSONObject]) -> ModelRequest[Any]:
    """The request with the context up to the question, and then the run's own messages that the context keeps."""
    messages, question = request.messages, question_index(packed)
    asked = [at for at, each in enumerate(messages) if isinstance(each, HumanMessage)]
    if not asked or question < 0:
        return request.override(messages=list(_model_messages(packed)))
    rounds = kept_rounds(
        packed,
        [each for each in messages[asked[-1] + 1 :] if not isinstance(each, SystemMessage)],
        is_reply=lambda each: isinstance(each, AIMessage),
        is_stored=lambda each: _stored(each) is not None,
    )
    return request.override(
        messages=[
            *(each for each in messages if isinstance(each, SystemMessage)),
            *_model_messages(packed[:question]),
            _question(messages[asked[-1]], packed[question]),
            *(each for group, round in rounds for each in (_clipped(group, round) if round else group)),
        ]
    )


def _question(own: AnyMessage, packed: JSONObject) -> AnyMessage:
    """The question with what was recalled for it. Its attachments stay as LangChain has them."""
    if isinstance(own.content, str):
        return own.model_copy(update={"content": packed["content"]})
    added = (
        max(0, len(packed["content"]) - len(own.content_blocks)) if isinstance(packed["content"], list) else 0
    )
    return own.model_copy(update={"content": [*packed["content"][:added], *own.content]})


def _clipped(group: Sequence[AnyMessage], round: Round) -> Iterator[AnyMessage]:
    reply, *answers = group
    assert isinstance(reply, AIMessage)
    calls = [
        call | {"args": json.loads(round.arguments[at])} if at in round.arguments else call
        for at, call in enumerate(reply.tool_calls)
    ]
    unwanted: set[str] = set()
    if reply.response_metadata.get(_PROMPT_DIGEST, round.prefix) != round.prefix:
        unwanted |= {"thinking", "redacted_thinking"} if _is_anthropics(reply) else set()
    if round.arguments:  # These blocks repeat the calls, and would be sent in place of the clipped ones.
        unwanted |= {"tool_use", "tool_call", "function_call", "reasoning"}
    content = reply.content if round.text is None else round.text
    if isinstance(content, list):
        content = [each for each in content if isinstance(each, str) or each.get("type") not in unwanted]
    yield reply.model_copy(update={"content": content, "tool_calls": calls})
    results = {reply.tool_calls[at]["id"]: text for at, text in round.results.items() if at < len(calls)}
    for each in answers:
        text = results.get(each.tool_call_id) if isinstance(each, ToolMessage) else None
        yield each if text is None else each.model_copy(update={"content": text})


def _is_anthropics(reply: AIMessage) -> bool:
    """Gemini's thinking has the same type of block, and must stay."""
    return not str(reply.response_metadata.get("model_provider")).startswith("google")


def _model_messages(packed: Sequence[JSONObject]) -> Iterator[AnyMessage]:
    names: dict[str, str] = {}
    for each in packed:
        message = read_message(each)
        if message.role == "assistant":
            names = {call.id: call.name for call in message.calls}
            calls = [
                {"id": call.id, "name": call.name, "args": _object(call.arguments)} for call in message.calls
            ]
            yield AIMessage(message.said, tool_calls=calls)
        elif message.role == "tool":
            yield ToolMessage(
                message.text, tool_call_id=each["tool_call_id"], name=names[each["tool_call_id"]]
            )
        elif message.role == "system":
            yield SystemMessage(message.said)
        else:
            yield HumanMessage(each["content"], name=each.get("name"))


def _object(arguments: str) -> JSONObject:
    """LangChain takes only an object, and another program may have stored any text in the chat."""
    try:
        value = json.loads(arguments)
    except ValueError:
        value = arguments
    return value if isinstance(value, dict) else {"input": value}


def _recorded(
    response: ModelResponse[Any], request: ModelRequest[Any], packed: list[JSONObject]
) -> ExtendedModelResponse[Any]:
    """The response, with a record of what is stored and of the prompt that it answers."""
    for message in response.result:
        if isinstance(message, AIMessage):
            message.response_metadata = message.response_metadata | {_PROMPT_DIGEST: digest(packed)}
    return ExtendedModelResponse(response, Command(update=_progress(request.state)))
