"""Tools: defining one, running it with the arguments that a model sent, and reporting the result as text."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Self

from wellkept._base.checks import checked_json, checked_text
from wellkept._base.errors import InvalidInput, WellkeptError
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB, JSONObject
from wellkept._messages.message import encodable
from wellkept._messages.providers import provider_named
from wellkept.tooling.arguments import (
    MAX_ARGUMENT_BYTES,
    ArgumentMismatch,
    Check,
    from_schema,
    from_signature,
)
from wellkept.tooling.json_text import decoded

MAX_RESULT_LENGTH = 100_000
MAX_ERROR_LENGTH = 4_000


_NAME = lazy_regex(r"[A-Za-z0-9_-]{1,64}")  # What every provider accepts.


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that a model may call. `Tool.of` makes one from a typed function, with no schema to write.

    Args:
        name: What the model calls it: 1 to 64 letters, digits, `_` or `-`.
        description: Tells the model what the tool does and when to use it.
        parameters: The JSON Schema of an object. The function receives its members as keyword arguments.
        function: The function to run. It may be async.
        read_only: The tool changes nothing, so it is safe to run again.
        destructive: The tool may delete or overwrite something.
        needs_approval: An agent pauses for a person's approval before it runs the tool. A `Toolbox` runs it only
            with `approved=True`.
    """

    name: str
    description: str
    parameters: JSONObject = field(hash=False)
    function: Callable[..., Any] = field(repr=False)
    _: KW_ONLY
    read_only: bool = False
    destructive: bool = False
    needs_approval: bool = False
    _check: Check | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise InvalidInput(f"A tool's name is 1 to 64 letters, digits, _ or -. Rename {self.name!r}.")
        checked_text(self.description, f"The description of {self.name}", max_bytes=MIB)
        schema = checked_json(self.parameters, f"The schema of {self.name}", max_bytes=MIB)
        if not isinstance(schema, dict) or schema.get("type") != "object":
            raise InvalidInput(f'The parameters of {self.name} must be a JSON Schema with "type": "object".')
        if not callable(self.function):
            raise InvalidInput(f"The function of {self.name} must be a callable.")
        object.__setattr__(self, "parameters", schema)
        object.__setattr__(self, "_check", self._check or from_schema(schema, self.name))

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        destructive: bool = False,
        needs_approval: bool = False,
    ) -> Self:
        """Makes a tool from a typed function. The schema comes from the types of its parameters.

        Args:
            function: The function to run. The model cannot see or set keywords bound with `functools.partial`.
            name: Defaults to the function's name.
            description: Defaults to the function's docstring.
            read_only: The tool changes nothing, so it is safe to run again.
            destructive: The tool may delete or overwrite something.
            needs_approval: An agent pauses for a person's approval before it runs the tool.

        Example:
            def refund(order_id: str, cents: int) -> str: ...

            tool = Tool.of(refund, description="Refunds an order.", needs_approval=True)
        """
        if not callable(function):
            raise InvalidInput(f"A tool must be a Tool or a function, not {type(function).__name__}.")
        named = function.func if isinstance(function, partial) else function
        name = name or str(getattr(named, "__name__", type(named).__name__))
        schema, check = from_signature(function, name)
        return cls(
            name,
            (inspect.getdoc(named) or "") if description is None else description,
            schema,
            function,
            read_only=read_only,
            destructive=destructive,
            needs_approval=needs_approval,
            _check=check,
        )

    def definition(self, format: str = "openai") -> JSONObject:
        """The tool as one item of a request's `tools`.

        Args:
            format: The API that the request goes to: `openai` (Chat), `responses`, `anthropic` or `gemini`.
        """
        return provider_named(format).write_tool(self.name, self.description, deepcopy(self.parameters))

    def _bind(self, arguments: JSONObject) -> Callable[[], Any]:
        assert self._check
        return partial(self.function, **self._check(decoded(arguments, self.parameters)))


class ToolError(WellkeptError):
    """Raise it in a tool to tell the model why the call failed. The model sees its message, and not its type."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What to send back to the model after a tool call.

    Args:
        text: The tool's output, or the error.
        is_error: Whether the call failed.
    """

    text: str
    is_error: bool = False

    @classmethod
    def of(cls, value: object) -> Self:
        """The result of a call that succeeded. Text past 100,000 characters is cut, and says so.

        Args:
            value: What the tool returned. Text stays as it is, and any other value becomes JSON.
        """
        text = value if isinstance(value, str) else as_json(value, fallback=str).decode()
        return cls(_truncated(text, MAX_RESULT_LENGTH))

    @classmethod
    def failure(cls, error: Exception) -> Self:
        """The result of a call that failed. Text past 4,000 characters is cut, and says so.

        Args:
            error: What the tool raised.
        """
        cause = error if isinstance(error, WellkeptError) else f"{type(error).__name__}: {error}"
        return cls(_truncated(f"Error: {cause}", MAX_ERROR_LENGTH), is_error=True)


class Toolbox:
    """A set of tools with distinct names.

    Args:
        tools: `Tool` objects, or plain functions, which go through `Tool.of`.

    Example:
        toolbox = Toolbox(space.tools())
        reply = client.chat.completions.create(model=model, messages=messages, tools=toolbox.definitions())
        for call in reply.choices[0].message.tool_calls or ():
            result = toolbox.call(call.function.name, call.function.arguments)
    """

    def __init__(self, tools: Iterable[Tool | Callable[..., Any]] = ()) -> None:
        if not isinstance(tools, Iterable):
            raise InvalidInput(
                "tools must be a list of functions or Tools. An async space's tools() is awaited."
            )
        self._tools: dict[str, Tool] = {}
        for each in tools:
            tool = each if isinstance(each, Tool) else Tool.of(each)
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise InvalidInput(f"Two tools are named {tool.name}. Rename one.")

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"<Toolbox {', '.join(self._tools)}>"

    def definitions(self, format: str = "openai") -> list[Any]:
        """The value for a request's `tools`.

        Args:
            format: The API that the request goes to: `openai` (Chat), `responses`, `anthropic` or `gemini`.
        """
        return [tool.definition(format) for tool in self]

    def call(self, name: str, arguments: object = None, *, approved: bool = False) -> ToolResult:
        """Runs a tool. An unknown name, bad arguments or an exception in the tool give a result with `is_error`.

        An async tool runs on an event loop of its own, and this call waits for it.

        Args:
            name: The name of the tool.
            arguments: What the model sent, as JSON text or a dict.
            approved: A person has approved this call. Without it, a tool with `needs_approval` gives an error.
        """
        try:
            tool, bound = self._bind(name, arguments)
            if tool.needs_approval and not approved:
                raise ToolError(
                    f"{name} did not run, because it needs a person's approval. Only the application can give "
                    "that, by passing approved=True to Toolbox.call."
                )
            value = bound()
            if inspect.iscoroutine(value):
                import asyncio

                with ThreadPoolExecutor(1) as thread:  # This thread may be running a loop already.
                    value = thread.submit(copy_context().run, asyncio.run, value).result()
            return ToolResult.of(value)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the model is told and can react.
            return ToolResult.failure(error)

    def _bind(self, name: str, arguments: object) -> tuple[Tool, Callable[[], Any]]:
        """The tool and its call, ready to run. Raises an error that tells the model how to correct it."""
        tool = self._tools.get(name)
        if tool is None:
            offer = f"Use one of: {', '.join(self._tools)}." if self._tools else "Answer without tools."
            raise ToolError(f"There is no tool named {str(name)[:80]!r}. {offer}")
        try:
            return tool, tool._bind(parsed_arguments(arguments))
        except ArgumentMismatch as faults:
            takes = ", ".join(tool.parameters.get("properties", ())) or "no arguments"
            raise ToolError(
                f"{name} did not run. It takes {takes}. Correct this and call it again:\n{faults}"
            ) from None


def parsed_arguments(arguments: object) -> JSONObject:
    """A model's arguments as a dict. Raises `ArgumentMismatch` if they are not one JSON object."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
            if isinstance(arguments, str) and arguments.lstrip().startswith("{"):  # It was encoded twice.
                arguments = json.loads(arguments)
        except (ValueError, RecursionError) as error:
            raise ArgumentMismatch([((), f"not valid JSON ({error})")]) from None
    if not isinstance(arguments, dict | None):
        raise ArgumentMismatch([((), "must be one JSON object")])
    checked: JSONObject = checked_json(arguments or {}, "The call", max_bytes=MAX_ARGUMENT_BYTES)
    return checked


def as_json(value: object, **options: Any) -> bytes:
    """Any value as JSON, even one with half a surrogate pair, which Pydantic refuses.

    `options` go to Pydantic.
    """
    from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

    try:
        return to_json(value, **options)
    except PydanticSerializationError:
        return to_json(encodable(to_jsonable_python(encodable(value), **options)), **options)


def _truncated(text: str, length: int) -> str:
    text = encodable(text)
    if len(text) <= length:
        return text
    return f"{text[:length]}\n[Cut here: {len(text) - length:,} more characters.]"
