"""The agent: its settings, and the methods that start or resume its loop."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self, Unpack

from wellkept import (
    AsyncChat,
    Chat,
    Context,
    Model,
)
from wellkept._api.internal import (
    Blocking,
    OnText,
    Pause,
    PromptOptions,
    TurnProgress,
    Waiter,
    accept_message,
    context_beside_tools,
    default_budget,
    in_thread,
    read_message,
    throwaway_chat,
    tools_tokens,
    unwrapped,
)
from wellkept._base.checks import checked_callable, checked_count, checked_id, checked_seconds, checked_text
from wellkept._base.errors import BudgetExceeded, InvalidInput
from wellkept._base.values import MIB, JSONObject
from wellkept.agent.loop import AsyncWaiter, Loop, Result
from wellkept.tooling import Tool, Toolbox

AnyChat = Chat | AsyncChat | None
"""None means a turn with no memory. `Sessions` gives None for a request that has no key."""
Tools = Iterable[Tool | Callable[..., Any]]

_DEFAULT_BUDGET = 8000


class AgentOptions(PromptOptions, total=False):
    """The options of one run. All but `on_text` and `tools` go to `chat.context`."""

    on_text: OnText | None
    tools: Tools
    query: str | None


@dataclass(frozen=True, slots=True)
class Agent:
    """Calls a model and its tools in turn until the model answers, and stores every step in the chat.

    It holds only settings, so one agent serves any number of users and threads.

        agent = Agent(OpenAIModel("gpt-5"), tools=[order_status], system="You help a shop's customers.")
        result = agent.run(memory.user("ada").chat("monday"), "Where is order 7?")
        print(result.text)

    Args:
        model: The model to call. See `Model`.
        tools: Functions or `Tool`s that the model may call in every run.
        system: Instructions that start each prompt.
        budget: The most tokens for a prompt and the tools' schemas together. The default is the `Memory`'s, or
            else 8,000.
        max_steps: The most model calls in one run.
        timeout: The most seconds for each model call.
    """

    model: Model
    _: KW_ONLY
    tools: Tools = ()
    system: str | None = None
    budget: int | None = None
    max_steps: int = 50
    timeout: float = 300.0

    def __post_init__(self) -> None:
        if not callable(self.model):
            raise InvalidInput("The model must be a callable, such as OpenAIModel('its-name').")
        checked_text(self.system or "", "system", max_bytes=MIB)
        if self.budget is not None:
            checked_count(self.budget, "The budget")
        checked_count(self.max_steps, "max_steps")
        checked_seconds(self.timeout, "timeout")
        object.__setattr__(self, "tools", Toolbox(self.tools))

    def run(
        self, chat: AnyChat, message: str | JSONObject | None = None, **options: Unpack[AgentOptions]
    ) -> Result:
        """Stores the user's message, and works until there is an answer, a pause, or no steps are left.

        Args:
            chat: The chat that holds the conversation. With None, nothing is remembered.
            message: Text, or a user message as JSON. With None, the run carries on from where the chat stopped.
            **options: `on_text` is called with each piece of the model's text as it arrives. `tools` adds tools for
                this run. The others go to `chat.context`.
        """
        waiter = Blocking()
        return waiter.run(self._run(waiter, chat, _store_message(message), **options))

    async def arun(
        self, chat: AnyChat, message: str | JSONObject | None = None, **options: Unpack[AgentOptions]
    ) -> Result:
        """`run` for asyncio. Synchronous tools and models run in threads."""
        return await self._run(AsyncWaiter(), chat, _store_message(message), **options)

    def resume(
        self,
        chat: AnyChat,
        token: str,
        *,
        approve: bool | None = None,
        reply: str | None = None,
        **options: Unpack[AgentOptions],
    ) -> Result:
        """Stores a person's answer to a pause, and goes on as `run` does.

            if result.pause:
                result = agent.resume(chat, result.pause.token, approve=True)

        Args:
            chat: The chat that is paused.
            token: The pause's token. It works once, and after that raises `NotFound`.
            approve: Whether the call may run, if the pause waits for approval.
            reply: The answer, if the pause asks a question. With `approve`, a remark that the model is shown.
            **options: As for `run`. A pause stores none of them, so pass the same ones again.
        """
        waiter = Blocking()
        return waiter.run(self._run(waiter, chat, _store_answer(token, approve, reply), **options))

    async def aresume(
        self,
        chat: AnyChat,
        token: str,
        *,
        approve: bool | None = None,
        reply: str | None = None,
        **options: Unpack[AgentOptions],
    ) -> Result:
        """`resume` for asyncio."""
        return await self._run(AsyncWaiter(), chat, _store_answer(token, approve, reply), **options)

    def pending(self, chat: AnyChat) -> Pause | None:
        """The pause that the chat is waiting on, or None. It runs nothing.

        Args:
            chat: The chat to look at.
        """
        at = TurnProgress(_sync_chat(chat)).position()
        return at.pause if at else None

    async def apending(self, chat: AnyChat) -> Pause | None:
        """`pending` for asyncio."""
        return await in_thread(partial(self.pending, chat))

    def __deepcopy__(self, memo: object) -> Self:
        """A copy shares the model, the tools and the stores behind them."""
        return self

    async def _run(
        self,
        waiter: Waiter,
        chat: AnyChat,
        begin: Callable[[Loop], None],
        /,
        *,
        on_text: OnText | None = None,
        tools: Tools = (),
        **options: Any,
    ) -> Result:
        if chat is None:
            options.pop("include", None)
        handle, toolbox = _sync_chat(chat), Toolbox([*self.tools, *Toolbox(tools)])
        budget = self.budget or default_budget(handle) or _DEFAULT_BUDGET
        loop = Loop(
            chat=handle,
            progress=TurnProgress(handle),
            prompt=_prompt_builder(handle, toolbox, {"budget": budget, "system": self.system} | options),
            model=self.model,
            tools=toolbox,
            max_steps=self.max_steps,
            timeout=self.timeout,
            on_text=checked_callable(on_text, "on_text"),
            waiter=waiter,
        )
        await waiter.store(partial(_begin, loop, begin, dry_run=bool(options)))
        return await loop.run()


def _sync_chat(chat: AnyChat) -> Chat:
    handle = throwaway_chat() if chat is None else unwrapped(chat)
    if not isinstance(handle, Chat):
        raise InvalidInput(f"An agent works on a chat, from space.chat(id), not on {type(chat).__name__}.")
    return handle


def _begin(loop: Loop, begin: Callable[[Loop], None], *, dry_run: bool) -> None:
    """Runs `begin`. A dry run of the prompt first refuses a bad option, before anything is stored or a token used."""
    if dry_run:
        with suppress(BudgetExceeded):  # This prompt is the previous turn's, so its size does not matter.
            loop.prompt(query="", preview=True)
    begin(loop)


def _store_message(message: str | JSONObject | None) -> Callable[[Loop], None]:
    if message is None:
        return lambda _: None
    accepted = accept_message({"role": "user", "content": message} if isinstance(message, str) else message)
    if not read_message(accepted).is_human or (isinstance(message, str) and not message.strip()):
        raise InvalidInput("Give the agent some text or a user's message, or nothing to have it carry on.")
    return lambda loop: loop.progress.say(accepted)


def _store_answer(token: str, approve: bool | None, reply: str | None) -> Callable[[Loop], None]:
    checked_id(token, "pause's token")
    checked_text("" if reply is None else reply, "The reply", max_bytes=MIB)
    return lambda loop: loop.progress.resume(token, approve, reply, [each.name for each in loop.tools])


def _prompt_builder(chat: Chat, tools: Toolbox, options: dict[str, Any]) -> Callable[..., Context]:
    """A function that builds a prompt within what the tools' schemas leave of the budget."""
    if unknown := options.keys() - AgentOptions.__optional_keys__:
        raise InvalidInput(f"{min(unknown)} is not an option. Use {', '.join(AgentOptions.__annotations__)}.")
    schemas = tools_tokens(chat, tools.definitions())
    budget = checked_count(options["budget"], "The budget")
    if budget <= schemas:
        raise BudgetExceeded(
            f"The tools' schemas leave nothing of the budget of {budget:,} tokens. It must hold their "
            f"{schemas:,}, and the system text and the question as well."
        )
    # An iterator would be used up by the first prompt.
    lists = {name: list(each) for name, each in options.items() if isinstance(each, Iterator)}
    fixed: dict[str, Any] = options | lists
    return partial(context_beside_tools, chat, schemas, **fixed)
