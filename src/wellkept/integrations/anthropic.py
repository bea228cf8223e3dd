"""Notes as the files of Anthropic's memory tool. Its answers are worded as Claude expects them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Annotated

from wellkept import (
    NoteInfo,
    NoteNotFound,
    NoteNotPermitted,
)
from wellkept._api.internal import (
    AnyNotes,
    as_composite,
    awaitable,
    create_note,
    encodable,
    note_paths,
    refuse_private_note,
    rewrite_note,
)
from wellkept._base.errors import WellkeptError, missing_extra
from wellkept.tooling.arguments import ArgumentMismatch
from wellkept.tooling.json_text import decoded

try:
    from anthropic.tools import ToolError
    from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
    from anthropic.types import beta
    from pydantic import Field, TypeAdapter, ValidationError
except ImportError:
    raise missing_extra("The memory tool", "anthropic") from None

__all__ = ["AsyncWellkeptMemoryTool", "WellkeptMemoryTool"]

_ROOT = "/memories"
_LISTED_LEVELS = 2
_SNIPPET_MARGIN = 2
_MAX_MATCHES_NAMED = 100
_COMMANDS: TypeAdapter[beta.BetaMemoryTool20250818Command] = TypeAdapter(
    Annotated[beta.BetaMemoryTool20250818Command, Field(discriminator="command")]
)
_LIST_ARGUMENTS = {"properties": {"view_range": {"type": ["array", "null"]}}}


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except NoteNotFound as error:
        raise ToolError(
            f"The path {_ROOT}/{error.path} does not exist. Please provide a valid path."
        ) from None
    except WellkeptError as error:
        raise ToolError(encodable(str(error))) from None


class WellkeptMemoryTool(BetaAbstractMemoryTool):
    """Anthropic's memory tool, with notes as its files.

        tool = WellkeptMemoryTool(memory.user("ada").notes)
        runner = client.beta.messages.tool_runner(model=..., max_tokens=1024, messages=messages, tools=[tool])

    Args:
        notes: A space's notes or a `CompositeNotes`. The model sees them under `/memories`.
        cache_control: Passed on in the tool's definition, for Anthropic's prompt cache.
    """

    def __init__(
        self, notes: AnyNotes, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._notes = as_composite(notes)

    def call(self, input: object) -> str:
        """Checks the model's arguments, which the SDK does not, and runs the command.

        Args:
            input: The `input` of the model's tool call.
        """
        try:
            command = _COMMANDS.validate_python(decoded(encodable(input), _LIST_ARGUMENTS), strict=True)
        except ValidationError as error:
            faults = ArgumentMismatch((each["loc"], each["msg"]) for each in error.errors())
            raise ToolError(f"The command did not run. Correct this and call it again:\n{faults}") from None
        if command.command not in ("view", "delete"):
            with _as_tool_errors():
                refuse_private_note(self._notes, command.to_dict())
        return encodable(str(self.execute(command)))

    @_as_tool_errors()
    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        """Runs the model's `view` command: lists a folder, or shows a note with line numbers."""
        path = _note_path(command.path)
        notes = self._notes.list(path)
        mounts = [each for each in self._notes.descriptions if note_paths.within(each, path)]
        if not path or mounts or any(info.path != path for info in notes):
            return _listing(command.path, notes, mounts)
        lines = self._notes.read(path).split("\n")
        first, last = command.view_range if command.view_range and len(command.view_range) == 2 else (1, -1)
        shown = _numbered(lines, first, None if last == -1 else last)
        return f"Here's the content of {command.path} with line numbers:\n{shown}"

    @_as_tool_errors()
    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        """Runs the model's `create` command. It refuses a path that is in use."""
        path = _note_path(command.path)
        if not (path and create_note(self._notes, path, command.file_text)):
            raise ToolError(f"{command.path} already exists. Edit it, or delete it first.")
        return f"File created successfully at: {command.path}"

    @_as_tool_errors()
    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        """Runs the model's `str_replace` command. The old text must appear exactly once."""
        snippet = ""

        def replaced(text: str) -> str:
            nonlocal snippet
            line = _only_match(text, command.old_str, command.path)
            edited = text.replace(command.old_str, command.new_str)
            snippet = _numbered(edited.split("\n"), line - _SNIPPET_MARGIN, line + _SNIPPET_MARGIN)
            return edited

        rewrite_note(self._notes, _note_path(command.path), replaced)
        heading = (
            "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        )
        return f"{heading}\n{snippet}"

    @_as_tool_errors()
    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        """Runs the model's `insert` command: adds text after a line."""
        rewrite_note(
            self._notes,
            _note_path(command.path),
            partial(_inserted, after=command.insert_line, new=command.insert_text),
        )
        return f"The file {command.path} has been edited."

    @_as_tool_errors()
    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        """Runs the model's `delete` command, on a note or a folder."""
        if not self._notes.delete(_note_path(command.path)):
            raise ToolError(f"The path {command.path} does not exist")
        return f"Successfully deleted {command.path}"

    @_as_tool_errors()
    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        """Runs the model's `rename` command, on a note or a folder."""
        self._notes.move(_note_path(command.old_path), _note_path(command.new_path))
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        """Deletes every note that is not in a read-only mount. The model has no command for this."""
        for info in self._notes.list():
            with suppress(NoteNotPermitted):
                self._notes.delete(info.path)
        return "All memory cleared"


class AsyncWellkeptMemoryTool(BetaAsyncAbstractMemoryTool):
    """`WellkeptMemoryTool` for the async client.

    Args:
        notes: A space's notes or a `CompositeNotes`. The model sees them under `/memories`.
        cache_control: Passed on in the tool's definition, for Anthropic's prompt cache.
    """

    def __init__(
        self, notes: AnyNotes, *, cache_control: beta.BetaCacheControlEphemeralParam | None = None
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._sync = WellkeptMemoryTool(notes)

    call = awaitable(WellkeptMemoryTool.call)
    view = awaitable(WellkeptMemoryTool.view)
    create = awaitable(WellkeptMemoryTool.create)
    str_replace = awaitable(WellkeptMemoryTool.str_replace)
    insert = awaitable(WellkeptMemoryTool.insert)
    delete = awaitable(WellkeptMemoryTool.delete)
    rename = awaitable(WellkeptMemoryTool.rename)
    clear_all_memory = awaitable(WellkeptMemoryTool.clear_all_memory)


def _note_path(path: str) -> str:
    """The path of the note that the model calls `/memories/...`."""
    if not note_paths.within(path, _ROOT):
        raise ToolError(f"Path must start with {_ROOT}, got: {path[: note_paths.MAX_PATH_LENGTH]}")
    return note_paths.cleaned(note_paths.relative(path, _ROOT), "use")


def _listing(path: str, notes: list[NoteInfo], mounts: Iterable[str]) -> str:
    """A folder's size is that of the notes in it. A mount is shown even while it is empty."""
    folder = _note_path(path)
    sizes: Counter[str] = Counter()
    for each, size in [*((info.path, info.size) for info in notes), *((prefix, 0) for prefix in mounts)]:
        inner = note_paths.relative(each, folder)
        for name in [*(f"{above}/" for above in note_paths.folders_above(inner)), inner][:_LISTED_LEVELS]:
            if name and "/." not in f"/{name}":
                sizes[name] += size
    top = f"{_ROOT}/{folder}".rstrip("/")
    names = sorted(sizes, key=lambda name: name.split("/"))
    return "\n".join(
        [
            f"Here're the files and directories up to 2 levels deep in {path}, excluding hidden items:",
            f"{_size(sum(info.size for info in notes))}\t{path}",
            *(f"{_size(sizes[name])}\t{top}/{name}" for name in names),
        ]
    )


def _size(count: int) -> str:
    scale, unit = next(each for each in [(2**20, "M"), (2**10, "K"), (1, "B")] if each[0] <= max(count, 1))
    return f"{count / scale:.1f}{unit}" if count % scale else f"{count // scale}{unit}"


def _numbered(lines: list[str], first: int, last: int | None) -> str:
    first = max(first, 1)
    return "\n".join(f"{number:>6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))


def _only_match(text: str, old: str, path: str) -> int:
    """The number of the line on which `old` begins."""
    refusal = "No replacement was performed"
    if old not in text:
        raise ToolError(f"{refusal}, old_str `{old}` did not appear verbatim in {path}.")
    lines = [text.count("\n", 0, at) + 1 for at in islice(_matches(text, old), _MAX_MATCHES_NAMED)]
    if text.count(old) > 1:
        where = f"in lines: {', '.join(map(str, lines))}"
        raise ToolError(
            f"{refusal}. Multiple occurrences of old_str `{old}` {where}. Please ensure it is unique"
        )
    return lines[0]


def _matches(text: str, old: str) -> Iterator[int]:
    at = -1
    while (at := text.find(old, at + 1)) >= 0:
        yield at


def _inserted(text: str, after: int, new: str) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    if not 0 <= after <= len(lines):
        raise ToolError(
            f"Invalid `insert_line` parameter: {after}. It should be within the range [0, {len(lines)}]."
        )
    return "\n".join([*lines[:after], new.rstrip("\n"), *lines[after:]]).removesuffix("\n") + "\n"
