"""The six operations on notes, checked once for every kind of store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Self

from wellkept.entries import Envelope, Ledger
from wellkept.notes import paths
from wellkept.notes.errors import InvalidNote, NoteTooLarge
from wellkept.notes.protocol import NoteInfo
from wellkept.telemetry import traced
from wellkept.values import MIB, to_bytes

MAX_NOTE_BYTES = MIB

IS_A_FOLDER = "It is a folder. Name a note inside it."
BENEATH_A_NOTE = "A note stands where a folder would have to be. Choose another path, or move that note."
TAKEN = "Something is at the destination already. Delete it first, or choose another path."


@dataclass(frozen=True, slots=True)
class Recent:
    """The most recently written of a store's notes, each with its entry if it has one in the space asked about."""

    notes: list[tuple[NoteInfo, Envelope | None]]
    total: int


class NoteTree(ABC):
    """Subclasses are given clean paths. Only `_list` is ever given the root."""

    description = ""

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """Equal for two objects that address the same notes."""

    @traced("notes.list")
    def list(self, prefix: str = "") -> list[NoteInfo]:
        """The notes in a folder and those beneath it, by path. A note's own path lists that note."""
        return sorted(self._list(paths.cleaned(prefix, "list")), key=lambda info: info.path)

    @traced("notes.read")
    def read(self, path: str) -> str:
        return self._read(_note_path(path, "read"))

    @traced("notes.write")
    def write(self, path: str, text: str) -> NoteInfo:
        """Creates or replaces. Folders come and go with the notes in them."""
        return self._write(_note_path(path, "write"), checked_note(text, "write", path))

    @traced("notes.edit")
    def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> NoteInfo:
        """Replaces `old`, which must appear exactly once unless `replace_all` is set."""
        if not checked_note(old, "edit", path):
            raise InvalidNote("edit", path, "The text to replace is empty. Quote some of the note.")
        checked_note(new, "edit", path)
        clean = _note_path(path, "edit")
        return self._change(clean, lambda text: _edited(clean, text, old, new, replace_all=replace_all))

    @traced("notes.move")
    def move(self, path: str, to: str) -> None:
        """Gives a note or a whole folder a new path. It never overwrites."""
        source, target = paths.cleaned(path, "move"), paths.cleaned(to, "move")
        if not source or not target:
            raise InvalidNote(
                "move", path, "The root can be neither moved nor replaced. Give two full paths."
            )
        if paths.within(target, source):
            raise InvalidNote("move", path, "Nothing can move onto or into itself. Choose another path.")
        self._move(source, target)

    @traced("notes.delete")
    def delete(self, path: str) -> bool:
        """Forgets a note or a whole folder, and says whether anything was there."""
        if not (clean := paths.cleaned(path, "delete")):
            raise InvalidNote("delete", path, "The root cannot be deleted. Name a note or a folder.")
        return self._delete(clean)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of whatever holds these notes still addresses them."""
        return self

    @abstractmethod
    def _list(self, prefix: str) -> Iterable[NoteInfo]: ...

    @abstractmethod
    def _read(self, path: str) -> str: ...

    @abstractmethod
    def _write(self, path: str, text: str) -> NoteInfo: ...

    @abstractmethod
    def _change(self, path: str, change: Callable[[str], str]) -> NoteInfo: ...

    @abstractmethod
    def _move(self, path: str, to: str) -> None: ...

    @abstractmethod
    def _delete(self, path: str) -> bool: ...

    @abstractmethod
    def _recent(self, limit: int, own: Ledger) -> Recent: ...

    def _path_of(self, id: str) -> str | None:
        """Where the entry with this id can be read, if it is one of these notes."""
        return None


def rewrite(tree: NoteTree, path: str, change: Callable[[str], str]) -> NoteInfo:
    """Replaces the note at a clean path with what `change` makes of it, atomically where its store can."""
    return tree._change(path, lambda text: checked_note(change(text), "edit", path))


def _note_path(path: str, operation: str) -> str:
    clean = paths.cleaned(path, operation)
    if not clean or path.endswith("/"):
        raise InvalidNote(operation, path, IS_A_FOLDER)
    return clean


def checked_note(text: object, operation: str, path: str) -> str:
    if not isinstance(text, str):
        raise InvalidNote(operation, str(path), f"A note holds text, not {type(text).__name__}.")
    _check_size(len(to_bytes(text[: MAX_NOTE_BYTES + 1])), operation, str(path))
    return text


def _check_size(size: int, operation: str, path: str) -> None:
    if size > MAX_NOTE_BYTES:
        raise NoteTooLarge(operation, path, f"A note is limited to {MAX_NOTE_BYTES:,} bytes. Split it.")


def _edited(path: str, text: str, old: str, new: str, *, replace_all: bool) -> str:
    first = text.find(old)
    if first < 0:
        raise InvalidNote(
            "edit", path, "The text to replace is not in the note. Read it, and quote it exactly."
        )
    if not replace_all and text.find(old, first + 1) >= 0:
        fix = "Quote more of it, or pass replace_all."
        raise InvalidNote("edit", path, f"The text to replace appears more than once. {fix}")
    # Measured first, since replacing many short matches by a long text could fill the memory.
    growth = text.count(old) * (len(to_bytes(new)) - len(to_bytes(old)))
    _check_size(len(to_bytes(text)) + growth, "edit", path)
    return text.replace(old, new)
