"""The agent's loop. It keeps no state: before each step it reads the turn's position from the chat."""

import asyncio
import inspect
import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from wellkept import (
    Chat,
    Context,
    Model,
)
from wellkept._api.internal import (
    INTERRUPTED,
    Mailbox,
    OnText,
    Pause,
    Position,
    ToolCall,
    TurnProgress,
    Waiter,
    accept_message,
    bind_call,
    called_from,
    detached,
    in_thread,
    read_message,
    within,
)
from wellkept._base.checks import checked_text
from wellkept._base.errors import InvalidInput, ModelError
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB, JSONObject
from wellkept.tooling import Toolbox, ToolResult

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Question:
    """Return one from a tool to pause the agent. The person's reply becomes the tool's result.

    Args:
        text: What to ask. It is given to the caller as `Pause.question`.
    """

    text: str

    def __post_init__(self) -> None:
        checked_text(self.text, "A question", max_bytes=MIB)


@dataclass(frozen=True, slots=True)
class Result:
    """How a run ended."""

    status: Literal["done", "paused", "step_limit"]
    """The model answered, a tool call waits for a person, or the run used all of `max_steps`."""
    text: str = ""
    """The model's final answer, once the turn is done."""
    pause: Pause | None = None
    """What a paused run is waiting for."""
    steps: int = 0
    """How many times this run called the model."""


@immutable
class Loop:
    """One run. It is written once, as a coroutine, and `waiter` makes it block or use the event loop."""

    _: KW_ONLY
    chat: Chat
    progress: TurnProgress
    prompt: Callable[..., Context]
    model: Model
    tools: Toolbox
    max_steps: int
    timeout: float
    on_text: OnText | None
    waiter: Waiter

    async def run(self) -> Result:
        steps = 0
        while position := await self.waiter.store(self.progress.position):
            if position.pause:
                return Result("paused", pause=position.pause, steps=steps)
            if position.call:
                await self._call_tool(position, position.call)
            elif position.newest.message.role == "assistant":
                return Result("done", position.newest.message.said, steps=steps)
            elif steps == self.max_steps:
                return Result("step_limit", steps=steps)
            else:
                await self._call_model(position)
                steps += 1
        return Result("done", steps=steps)

    async def _call_model(self, position: Position) -> None:
        context = await self.waiter.store(self.prompt)
        ask = partial(self.model, context.messages)
        if self.tools:
            ask = partial(ask, tools=self.tools.definitions())
        streamed = False

        def relay(piece: str) -> object:
            nonlocal streamed
            streamed = True
            return self.on_text(piece) if self.on_text else None

        message = _as_message(await within(self.timeout, ask, relay if self.on_text else None, self.waiter))
        await self.waiter.store(partial(self.progress.reply, position, message))
        if not streamed and (
            text := read_message(message).said
        ):  # The model cannot stream, so pass on its whole text.
            await self.waiter.settle(relay(text))

    async def _call_tool(self, position: Position, call: ToolCall) -> None:
        outcome = await self._attempt(position, call)
        if isinstance(outcome, ToolResult):
            await self.waiter.store(partial(self.progress.finish, position, outcome.text))
        else:
            await self.waiter.store(partial(self.progress.pause, position, outcome.text if outcome else None))

    async def _attempt(self, position: Position, call: ToolCall) -> ToolResult | Question | None:
        """Runs the call. Returns None if it must first be approved."""
        try:
            tool, bound = bind_call(self.tools, call)
        except Exception as error:  # noqa: BLE001 - a tool's own validators may raise anything.
            return ToolResult.failure(error)
        if tool.needs_approval and not position.approved:
            return None
        if not tool.read_only and not await self.waiter.store(partial(self.progress.start, position)):
            return ToolResult(INTERRUPTED, is_error=True)
        try:
            with called_from(self.chat, call.arguments):
                value = await self.waiter.call(bound)
            return value if isinstance(value, Question) else ToolResult.of(value)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the model is told and can react.
            return ToolResult.failure(error)


class AsyncWaiter:
    """The `Waiter` for `arun`. It yields to the event loop wherever `Blocking` would hold up the thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    async def store(self, work: Callable[[], T]) -> T:
        return await in_thread(work)

    async def call(self, function: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(detached(function, self.loop))

    async def settle(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    def mailbox(self) -> Mailbox:
        box: asyncio.Queue[Any] = asyncio.Queue()

        async def collect(seconds: float) -> Any:
            async with asyncio.timeout(seconds):
                return await box.get()

        return lambda item: self._loop.call_soon_threadsafe(box.put_nowait, item), collect


def _as_message(reply: object) -> JSONObject:
    """A model's reply as a message that can be stored. A malformed call is kept, so the model gets a tool error."""
    if isinstance(reply, str):
        reply = {"role": "assistant", "content": reply}
    elif isinstance(reply, dict) and (calls := reply.get("tool_calls")):
        reply = reply | {"tool_calls": [*map(_well_formed, calls if isinstance(calls, list) else [calls])]}
    try:
        message = accept_message(reply)
    except InvalidInput as error:
        raise ModelError(f"The model must return text or an assistant message. {error}") from None
    if read_message(message).role != "assistant":
        raise ModelError("The model must return text or an assistant message, but this has another role.")
    return message


def _well_formed(call: Any) -> object:
    given = call.get("function") if isinstance(call, dict) else None
    if hasattr(call, "model_dump") or (isinstance(given, dict) and given.get("name")):
        return call
    function = {"name": "malformed_call", "arguments": json.dumps(call, default=repr)}
    return {"type": "function", "function": function}
