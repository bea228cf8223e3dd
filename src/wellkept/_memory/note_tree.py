"""The operations on notes, with their validation, for every kind of note store.

`NoteTree` is the base class. `NoteStore` is the smaller interface that users implement, and `NoteStoreAdapter` adapts
one of those to a `NoteTree`. The notes of a space itself are stored by `notes.py`.
"""

import heapq
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, Self, runtime_checkable

from wellkept._base.checks import checked_text
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.telemetry import traced
from wellkept._base.values import KIB, MIB, to_bytes
from wellkept._engine.entry import StoredEntry
from wellkept._engine.store import SpaceStore
from wellkept._memory import paths
from wellkept._memory.paths import InvalidNote, NoteNotFound, NoteNotPermitted, NoteTooLarge

MAX_NOTE_BYTES = MIB

IS_A_FOLDER = "It is a folder. Name a note inside it."
BENEATH_A_NOTE = "A note stands where a folder would have to be. Choose another path, or move that note."
TAKEN = "Something is at the destination already. Delete it first, or choose another path."


@dataclass(frozen=True, slots=True)
class NoteInfo:
    """A note's description, without its text.

    Attributes:
        path: Its full path, such as `plans/q3.md`.
        size: The length of its text, in bytes of UTF-8.
        updated_at: When its text was last written.
    """

    path: str
    size: int
    updated_at: datetime


@runtime_checkable
class NoteStore(Protocol):
    """What you implement to keep notes somewhere else, such as in a folder or a wiki.

    The four methods are synchronous, and the last writer wins. Paths are validated and normalised before you
    get them, as in `plans/q3.md`. wellkept builds `edit` and `move` on top of these.

    A store may also have a `description` for the model, and an `identity`: any hashable value that says what it
    addresses, such as a folder's real path.

    Example:
        class DictNotes:
            def __init__(self):
                self.notes = {}

            def list(self, prefix):
                return [info for info, _ in self.notes.values()]

            def read(self, path):
                return self.notes[path][1]

            def write(self, path, text):
                info = NoteInfo(path, len(text.encode()), datetime.now(UTC))
                self.notes[path] = info, text
                return info

            def delete(self, path):
                return self.notes.pop(path, None) is not None
    """

    def list(self, prefix: str, /) -> Iterable[NoteInfo]:
        """Returns every note at or under `prefix`, in any order.

        Extra notes are ignored, so `startswith` is enough.
        """

    def read(self, path: str, /) -> str:
        """Returns the text at `path`. Raises NoteNotFound, KeyError or FileNotFoundError if there is none."""

    def write(self, path: str, text: str, /) -> NoteInfo:
        """Creates or replaces the note at `path`, and returns its description."""

    def delete(self, path: str, /) -> bool:
        """Deletes the note at `path`, and returns whether it existed."""


@immutable
class RecentNotes:
    """A store's most recently written notes. Each comes with its entry, if it is stored in the space that asked."""

    notes: list[tuple[NoteInfo, StoredEntry | None]]
    total: int


class NoteTree(ABC):
    """Text notes in folders. The public methods validate their arguments, and subclasses implement the storage.

    Subclasses get normalised paths. Only `_list` is ever given the root, which is "".
    """

    description = ""

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """Equal for two objects that address the same notes."""

    @traced("notes.list")
    def list(self, prefix: str = "") -> list[NoteInfo]:
        """Lists the notes in a folder and its subfolders, sorted by path.

        Args:
            prefix: A folder, or the path of one note. The default lists all notes.

        Returns:
            Each note's path, size and time. The list is empty if nothing is there.
        """
        return sorted(self._list(paths.cleaned(prefix, "list")), key=lambda info: info.path)

    @traced("notes.read")
    def read(self, path: str) -> str:
        """Returns a note's text.

        Args:
            path: The note's path, such as `plans/q3.md`.

        Raises:
            NoteNotFound: There is no note at the path.
        """
        return self._read(_note_path(path, "read"))

    @traced("notes.write")
    def write(self, path: str, text: str) -> NoteInfo:
        """Creates a note, or replaces its whole text. A folder exists as long as it has a note in it.

        Args:
            path: The note's path, with `/` between folders.
            text: Its whole text, up to 1 MiB.

        Returns:
            The note's path, size and time.

        Raises:
            InvalidNote: The path is not valid, is a folder, or has a note where a folder would be.
            NoteTooLarge: The text or the path is over its limit.

        Example:
            ada.notes.write("prefs/stack.md", "FastAPI, not Flask")
        """
        return self._write(_note_path(path, "write"), checked_note(text, "write", path))

    @traced("notes.edit")
    def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> NoteInfo:
        """Replaces some text in a note.

        Args:
            path: The note's path.
            old: The exact text to replace. It must appear exactly once, unless `replace_all` is set.
            new: The text to put in its place.
            replace_all: Whether to replace every occurrence.

        Returns:
            The note's path, new size and time.

        Raises:
            NoteNotFound: There is no note at the path.
            InvalidNote: `old` is empty, is not in the note, or is ambiguous. The note is unchanged.

        Example:
            ada.notes.edit("prefs/stack.md", "Flask", "Django")
        """
        if not checked_note(old, "edit", path):
            raise InvalidNote("edit", path, "The text to replace is empty. Quote some of the note.")
        checked_note(new, "edit", path)
        clean = _note_path(path, "edit")
        return self._change(clean, lambda text: _edited(clean, text, old, new, replace_all=replace_all))

    @traced("notes.move")
    def move(self, path: str, to: str) -> None:
        """Moves a note or a whole folder. It never overwrites.

        Args:
            path: The note or folder to move.
            to: Its new full path, where nothing may exist yet.

        Raises:
            NoteNotFound: There is nothing at `path`.
            InvalidNote: Something is at `to` already, or `to` is inside `path`.
        """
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
        """Permanently deletes a note, or a folder with all its notes.

        Args:
            path: The note or folder. It cannot be the root.

        Returns:
            Whether anything was there.
        """
        if not (clean := paths.cleaned(path, "delete")):
            raise InvalidNote("delete", path, "The root cannot be deleted. Name a note or a folder.")
        return self._delete(clean)

    def __deepcopy__(self, memo: object) -> Self:
        """Returns itself, so that a deep copy of an object that holds these notes still uses the same notes."""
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
    def _recent(self, limit: int, own: SpaceStore) -> RecentNotes: ...

    def _path_of(self, id: str) -> str | None:
        """The path of the note with this entry id, or None if it is not in this tree."""
        return None


def rewrite(tree: NoteTree, path: str, change: Callable[[str], str]) -> NoteInfo:
    """Replaces a note's text with `change(text)`, atomically if its store can. `path` must be normalised."""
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
    # Check the size first: replacing many short matches with a long text could exhaust memory.
    growth = text.count(old) * (len(to_bytes(new)) - len(to_bytes(old)))
    _check_size(len(to_bytes(text)) + growth, "edit", path)
    return text.replace(old, new)


class NoteStoreAdapter(NoteTree):
    """Adapts a user's `NoteStore` to a `NoteTree`.

    Nothing here is atomic. A move writes every copy before it deletes anything, so a failure loses no text.
    """

    def __init__(self, store: object) -> None:
        if not isinstance(store, NoteStore) or inspect.iscoroutinefunction(store.read):
            raise InvalidInput(
                "A store of notes is space.notes, a composite, or an object with synchronous list, read, write "
                f"and delete. {type(store).__name__} is none of these."
            )
        self._store = store
        self.description = checked_text(getattr(store, "description", ""), "A description", max_bytes=4 * KIB)

    @property
    def identity(self) -> Hashable:
        identity: Hashable = getattr(self._store, "identity", None)
        return id(self._store) if identity is None else identity

    def _list(self, prefix: str) -> Iterator[NoteInfo]:
        with suppress(NoteNotFound), _translated("list", prefix):
            yield from (info for info in self._store.list(prefix) if paths.within(info.path, prefix))

    def _read(self, path: str, operation: str = "read") -> str:
        with _translated(operation, path):
            return self._store.read(path)

    def _write(self, path: str, text: str) -> NoteInfo:
        if any(info.path != path for info in self._list(path)):
            raise InvalidNote("write", path, IS_A_FOLDER)
        if self._is_beneath_a_note(path):
            raise InvalidNote("write", path, BENEATH_A_NOTE)
        with _translated("write", path):
            return self._store.write(path, text)

    def _change(self, path: str, change: Callable[[str], str]) -> NoteInfo:
        with _translated("edit", path):
            return self._store.write(path, change(self._read(path, "edit")))

    def _move(self, path: str, to: str) -> None:
        targets = {info.path: paths.moved(info.path, path, to) for info in self._list(path)}
        if not targets:
            raise NoteNotFound("move", path)
        if any(self._list(to)):
            raise InvalidNote("move", path, TAKEN)
        if self._is_beneath_a_note(to):
            raise InvalidNote("move", path, BENEATH_A_NOTE)
        with _translated("move", path):
            for source, target in targets.items():
                self._store.write(target, self._store.read(source))
            for source in targets:
                self._store.delete(source)

    def _delete(self, path: str) -> bool:
        with _translated("delete", path):
            deleted = [self._store.delete(info.path) for info in self.list(path)]
        return any(deleted)

    def _recent(self, limit: int, own: SpaceStore) -> RecentNotes:
        notes = self.list()
        newest = heapq.nlargest(limit, notes, key=lambda info: info.updated_at.timestamp())
        return RecentNotes([(info, None) for info in newest], len(notes))

    def _is_beneath_a_note(self, path: str) -> bool:
        for folder in paths.folders_above(path):
            # On Windows, opening a folder raises a permission error.
            with suppress(NoteNotFound, NoteNotPermitted):
                self._read(folder)
                return True
        return False


@contextmanager
def _translated(operation: str, path: str) -> Iterator[None]:
    """Turns the built-in errors of a user's store into note errors."""
    try:
        yield
    except (KeyError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise NoteNotFound(operation, path) from error
    except PermissionError as error:
        raise NoteNotPermitted(operation, path, "Its store does not permit that.") from error
