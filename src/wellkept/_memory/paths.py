"""Validates and manipulates the paths of notes, and defines the errors that name a path."""

import unicodedata

from wellkept._base.errors import InvalidInput, LimitExceeded, NotFound, WellkeptError
from wellkept._base.patterns import lazy_regex

_SHOWN_PATH_LENGTH = 200

MAX_PATH_LENGTH = 1024
MAX_PATH_DEPTH = 32

# Control characters, characters that break or reorder a line, and lone surrogates.
_UNPRINTABLE = lazy_regex(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class NoteError(WellkeptError):
    """The base class of errors about a note.

    Attributes:
        operation: What was attempted, such as "read" or "move".
        path: The path that it was attempted on.
        reason: What went wrong, and how to fix it.
    """

    def __init__(self, operation: str, path: str, reason: str) -> None:
        super().__init__(operation, path, reason)
        self.operation = operation
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot {self.operation} {self.path[:_SHOWN_PATH_LENGTH]!r}. {self.reason}"


class NoteNotFound(NoteError, NotFound):
    """There is no note at the path."""

    def __init__(
        self,
        operation: str,
        path: str,
        reason: str = "There is no such note. List the notes to find its path.",
    ) -> None:
        super().__init__(operation, path, reason)


class NoteNotPermitted(NoteError):
    """The path is read-only, disabled, or outside every mount."""


class InvalidNote(NoteError, InvalidInput):
    """The path, the text or the edit was refused, and nothing was changed."""


class NoteTooLarge(InvalidNote, LimitExceeded):
    """The text or the path is longer than its limit."""


def cleaned(path: object, operation: str) -> str:
    """Validates and normalises a path. `..` is refused anywhere in it, so no path can leave its mount."""
    if not isinstance(path, str):
        raise InvalidNote(operation, "", f"A path must be text, not {type(path).__name__}.")
    names = [name for name in path[: MAX_PATH_LENGTH + 1].split("/") if name not in ("", ".")]
    if len(path) > MAX_PATH_LENGTH or len(names) > MAX_PATH_DEPTH:
        limits = f"{MAX_PATH_LENGTH:,} characters and {MAX_PATH_DEPTH} levels"
        raise NoteTooLarge(operation, path, f"A path is limited to {limits}. Shorten it.")
    if any(name.strip() == ".." for name in names):
        raise InvalidNote(operation, path, "A path may not climb with '..'. Write it from the top.")
    if "\\" in path:
        raise InvalidNote(operation, path, "A path may not hold a backslash. Put / between its names.")
    if _UNPRINTABLE.search(path) or any(name.isspace() for name in names):
        raise InvalidNote(operation, path, "A path may not hold a control character or a blank name.")
    return unicodedata.normalize("NFC", "/".join(names))


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> list[str]:
    """The folders that contain the path, outermost first, without the root."""
    return [path[:at] for at, character in enumerate(path) if character == "/"]


def within(path: str, folder: str) -> bool:
    """Whether the path is the folder itself or lies beneath it."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def joined(folder: str, path: str) -> str:
    return f"{folder}/{path}".strip("/")


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder).removeprefix("/")


def moved(path: str, source: str, to: str) -> str:
    """The new path of a note in `source`, after `source` is moved to `to`."""
    return cleaned(joined(to, relative(path, source)), "move")
