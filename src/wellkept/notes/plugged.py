"""All six operations, from the four of a user's own store."""

import heapq
import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

from wellkept.checks import checked_text
from wellkept.entries import Ledger
from wellkept.errors import InvalidInput
from wellkept.notes import paths
from wellkept.notes.errors import InvalidNote, NoteNotFound, NoteNotPermitted
from wellkept.notes.protocol import NoteInfo, NoteStore
from wellkept.notes.tree import BENEATH_A_NOTE, IS_A_FOLDER, TAKEN, NoteTree, Recent
from wellkept.values import KIB


class Plugged(NoteTree):
    """Nothing here is atomic. A move writes every copy before it deletes anything, so a failure loses no text."""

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

    def _recent(self, limit: int, own: Ledger) -> Recent:
        notes = self.list()
        newest = heapq.nlargest(limit, notes, key=lambda info: info.updated_at.timestamp())
        return Recent([(info, None) for info in newest], len(notes))

    def _is_beneath_a_note(self, path: str) -> bool:
        for folder in paths.folders_above(path):
            # Windows refuses to open a folder as if it were not permitted.
            with suppress(NoteNotFound, NoteNotPermitted):
                self._read(folder)
                return True
        return False


@contextmanager
def _translated(operation: str, path: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise NoteNotFound(operation, path) from error
    except PermissionError as error:
        raise NoteNotPermitted(operation, path, "Its store does not permit that.") from error
