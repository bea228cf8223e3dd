"""A chat as a session of the OpenAI Agents SDK, and tools as its function tools."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from typing import Any, cast

from wellkept import (
    AsyncChat,
    Chat,
)
from wellkept._api.internal import (
    accept_message,
    batched,
    called_from,
    context_beside_tools,
    count_tokens,
    default_budget,
    encodable,
    in_thread,
    pop_message,
    read_message,
    repaired,
    throwaway_chat,
    tools_tokens,
    unwrapped,
)
from wellkept._base.checks import checked_count, checked_instance
from wellkept._base.errors import missing_extra
from wellkept.tooling import Tool, Toolbox

try:
    from agents import (
        FunctionTool,
        Handoff,
        RunConfig,
        RunContextWrapper,
        SessionSettings,
        TResponseInputItem,
        handoff,
    )
    from agents.run_config import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError:
    raise missing_extra("The Agents SDK", "openai-agents") from None

__all__ = ["WellkeptSession", "function_tools"]

_Items = list[TResponseInputItem]
_ITEMS_PER_APPEND = 100


class WellkeptSession:
    """A `Session` that keeps its items in a chat, where they can be recalled, exported and forgotten.

        session = WellkeptSession(memory.user("ada").chat("monday"))
        await Runner.run(agent, "Hello", session=session, run_config=session.run_config(budget=2000))

    Args:
        chat: The chat to keep the items in.
        session_settings: The SDK's settings. Their `limit` is the default for `get_items`.
    """

    def __init__(self, chat: Chat | AsyncChat, *, session_settings: SessionSettings | None = None) -> None:
        self._chat: Chat = checked_instance(unwrapped(chat), "chat", Chat)
        self.session_id = self._chat.id
        self.session_settings = session_settings

    async def get_items(self, limit: int | None = None) -> _Items:
        """The session's items, oldest first.

        Args:
            limit: How many of the newest items to give. With no limit, the chat's `window()`.
        """
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return await in_thread(lambda: encodable(self._items(limit)))

    async def add_items(self, items: _Items) -> None:
        """Appends items to the chat, all or none.

        Args:
            items: Items in the Responses format.
        """
        await in_thread(lambda: self._chat.append(items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Forgets the newest item, with all that was derived from it, and returns it."""
        return cast("TResponseInputItem | None", await in_thread(lambda: pop_message(self._chat)))

    async def clear_session(self) -> None:
        """Deletes the chat, as `Chat.clear` does."""
        await in_thread(self._chat.clear)

    def run_config(
        self, base: RunConfig | None = None, *, budget: int | None = None, **options: Any
    ) -> RunConfig:
        """A `RunConfig` with which each model call of this session gets `chat.context`, and so has recalled memories.

        Args:
            base: A config to copy. Its `session_input_callback` and `session_settings` are replaced. Its
                `call_model_input_filter` is given the packed prompt.
            budget: The most tokens for each request, with its instructions and tools. The default is the `Memory`'s.
            **options: Further options of `chat.context`.
        """
        base = base or RunConfig()
        budget = checked_count(default_budget(self._chat) if budget is None else budget, "The budget")
        packer = _RunPacker(self._chat, budget, options)

        def with_id_policy(items: list[Any]) -> _Items:
            """The runner applies this policy to what it reads from a session, but not to what a callback returns."""
            omit = config.reasoning_item_id_policy == "omit"
            return [_without_id(each) if omit and each.get("type") == "reasoning" else each for each in items]

        async def start(history: _Items, new: _Items) -> _Items:
            # The runner stores every item that is not in `history`, and recalled text must never be stored.
            history[:] = with_id_policy(await in_thread(lambda: packer.start(new)))
            return history

        async def before_call(call: CallModelData[Any]) -> ModelInputData:
            beside = await packer.sent_beside(call)
            items = with_id_policy(await in_thread(lambda: packer.repack(call.model_data.input, beside)))
            packed = replace(call.model_data, input=items)
            if base.call_model_input_filter is None:
                return packed
            filtered = base.call_model_input_filter(replace(call, model_data=packed))
            return await filtered if isawaitable(filtered) else filtered

        vars(start)["wellkept_chat"] = self._chat  # A tool is given the config, but not the session.
        config = replace(
            base,
            session_input_callback=start,
            call_model_input_filter=before_call,
            session_settings=SessionSettings(
                limit=0
            ),  # The log may be long, and packing reads only what it needs.
        )
        return config

    def _items(self, limit: int | None) -> list[Any]:
        if limit is None:
            return self._chat.window()
        newest = self._chat.entries(limit=limit, newest_first=True) if limit > 0 else []
        items: list[Any] = [each.message for each in reversed(newest)]
        # The session's own limit cuts the history that a run sends, perhaps between a call and its result, so that is
        # repaired. Any other limit comes from a caller who wants the log as it is.
        return repaired(items) if self.session_settings and limit == self.session_settings.limit else items


class _RunPacker:
    """Packs the prompts of a run. The runner's input is always the first prompt, followed by the run's own items."""

    def __init__(self, chat: Chat, budget: int, options: dict[str, Any]) -> None:
        self._chat, self._budget, self._options = chat, budget, options
        self._first: tuple[list[Any], int | None] | None = None
        """The run's first prompt, and the position of the newest message in it."""
        self._mcp_tools: dict[str, list[Any]] = {}
        """By agent. Servers are asked once in a run."""

    def start(self, new: list[Any]) -> list[Any]:
        self._chat.append(new)
        newest = self._chat.entries(limit=1, newest_first=True)
        prompt = self._context(0, preview=True)  # The agent is not known yet, so `repack` makes the real one.
        self._first, self._mcp_tools = (prompt, newest[0].position if newest else None), {}
        return prompt

    async def sent_beside(self, call: CallModelData[Any]) -> list[object]:
        """The instructions and the definitions of tools and handoffs. A tool that may be enabled is included."""
        agent = call.agent
        if agent.mcp_servers and agent.name not in self._mcp_tools:
            self._mcp_tools[agent.name] = await agent.get_mcp_tools(RunContextWrapper(call.context))
        tools = [
            {"name": each.name, "description": each.description, "parameters": each.params_json_schema}
            for each in (*agent.tools, *self._mcp_tools.get(agent.name, ()))
            if isinstance(each, FunctionTool) and each.is_enabled and not each.defer_loading
        ]
        handoffs = [
            {
                "name": each.tool_name,
                "description": each.tool_description,
                "parameters": each.input_json_schema,
            }
            for each in (to if isinstance(to, Handoff) else handoff(to) for to in agent.handoffs)
            if each.is_enabled
        ]
        return [*filter(None, [call.model_data.instructions]), *tools, *handoffs]

    def repack(self, items: list[Any], beside: list[object]) -> list[Any]:
        taken = tools_tokens(self._chat, beside)
        if self._first:
            prompt, position = self._first
            added = [each.message for each in self._chat.entries(after=position)]
            if _gist(items) == _gist([*prompt, *added]):
                return self._context(taken)
        # The input is not what the chat holds: a handoff has filtered it, say, or it is for an agent used as a tool.
        # The model must see nothing that was taken out, so the input is packed on its own.
        alone = throwaway_chat(count_tokens=partial(count_tokens, self._chat))
        for batch in batched(items, _ITEMS_PER_APPEND):
            alone.append(batch)
        context = context_beside_tools(
            alone, taken, budget=self._budget, format="responses", query="", profile=False, preview=True
        )
        return context.messages if context.omitted else items

    def _context(self, taken: int, **overrides: Any) -> list[Any]:
        options = self._options | overrides
        return context_beside_tools(
            self._chat, taken, budget=self._budget, format="responses", **options
        ).messages


def _gist(items: list[Any]) -> list[tuple[str, int, str]]:
    """What the items say, without the ids and statuses that the runner adds and removes."""
    return [(each.role, len(each.parts), each.text) for each in map(read_message, map(accept_message, items))]


def _without_id(item: Any) -> Any:
    return {key: value for key, value in item.items() if key != "id"}


def function_tools(tools: Iterable[Tool]) -> list[FunctionTool]:
    """Converts tools for an agent's `tools`. A mistake in a call goes back to the model, with how to correct it.

    Args:
        tools: The tools to offer, such as `space.tools()`.
    """
    toolbox = Toolbox(tools)

    def converted(tool: Tool) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            start = context.run_config.session_input_callback if context.run_config else None
            with called_from(getattr(start, "wellkept_chat", None), arguments):
                # The SDK has asked for approval by now.
                return (await in_thread(lambda: toolbox.call(tool.name, arguments, approved=True))).text

        return FunctionTool(
            tool.name,
            tool.description,
            tool.parameters,
            invoke,
            strict_json_schema=False,  # Strict mode would make every optional parameter a required one.
            needs_approval=tool.needs_approval,
        )

    return [converted(tool) for tool in toolbox]
