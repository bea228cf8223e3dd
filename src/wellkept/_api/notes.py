"""The notes of one space."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import field

from wellkept._base.immutable import immutable
from wellkept._engine.address import IDENTITY_ADDRESS, Address
from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import new_token
from wellkept._engine.snapshot import Link
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._memory import notes as note_entries
from wellkept._memory.note_tree import NoteInfo, NoteTree, RecentNotes, checked_note
from wellkept._runtime.core import Core
from wellkept.storage.keys import key

_STORE_ID = key("mark")


class Notes(NoteTree):
    """The notes of one space: texts that are stored by path, like files. Get them from `Space.notes`.

    Every operation is atomic, across processes too. `Space.recall` searches notes as well.

    Example:
        ada.notes.write("trips/lisbon.md", "Book the tram tour.")
        ada.notes.edit("trips/lisbon.md", "tram", "boat")
        paths = [info.path for info in ada.notes.list("trips")]
    """

    def __init__(self, core: Core, space_store: SpaceStore) -> None:
        self._core = core
        self._space_store = space_store
        shared = space_store.address.kind == "shared"
        self.description = (
            f"Notes shared as {space_store.address.name!r}." if shared else "This user's own notes."
        )

    @property
    def identity(self) -> Hashable:
        """Equal for all handles on the same notes, so that they cannot be mounted twice."""
        return _NotesIdentity(self._space_store.address, self._core)

    def __repr__(self) -> str:
        return f"<Notes of {self._space_store.address.kind} {self._space_store.address.name!r}>"

    def _list(self, prefix: str) -> Iterable[NoteInfo]:
        snapshot = self._space_store.read()
        return map(note_entries.info, note_entries.unexpired(snapshot, note_entries.listed(snapshot, prefix)))

    def _read(self, path: str) -> str:
        return note_entries.existing(self._space_store.read(), path, "read").text

    def _write(self, path: str, text: str) -> NoteInfo:
        filtered = self._filtered(text, "write", path)
        return self._core.write(self._space_store, lambda tx: note_entries.write(tx, path, filtered)).result

    def _create(self, path: str, text: str) -> bool:
        filtered = self._filtered(text, "write", path)

        def decide(tx: Transaction) -> bool:
            if free := not note_entries.listed(tx, path):
                note_entries.write(tx, path, filtered)
            return free

        return self._core.write(self._space_store, decide).result

    def _change(self, path: str, change: Callable[[str], str]) -> NoteInfo:
        def decide(tx: Transaction) -> NoteInfo:
            return note_entries.edit(tx, path, lambda text: self._filtered(change(text), "edit", path))

        return self._core.write(self._space_store, decide).result

    def _move(self, path: str, to: str) -> None:
        self._core.write(self._space_store, lambda tx: note_entries.move(tx, path, to))

    def _delete(self, path: str) -> bool:
        return bool(
            self._core.write(
                self._space_store, lambda tx: note_entries.delete(tx, path), purpose="delete"
            ).removed
        )

    def _recent(self, limit: int, own: SpaceStore) -> RecentNotes:
        snapshot = self._space_store.read()
        links = note_entries.newest(snapshot, limit)
        notes = [
            (note_entries.info(link), _placeholder(link) if own is self._space_store else None)
            for link in links
        ]
        return RecentNotes(notes, note_entries.count(snapshot))

    def _path_of(self, id: str) -> str | None:
        return next((note.path for note in self._space_store.read().find([id])), None)

    def _filtered(self, text: str, operation: str, path: str) -> str:
        return self._core.filter_secrets(text, lambda filtered: checked_note(filtered, operation, path))


def _placeholder(link: Link) -> StoredEntry:
    """A note without its text. A prompt's section needs only the `seq` of each source."""
    return StoredEntry(type="note", body="", at=note_entries.info(link).updated_at, seq=link.seq)


@immutable
class _NotesIdentity:
    """Compares notes by space and store. It reads the stores only if they are two `Memory` objects."""

    address: Address
    core: Core = field(repr=False)

    def __hash__(self) -> int:
        return hash(self.address)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _NotesIdentity) or other.address != self.address:
            return False
        return other.core is self.core or _store_id(other.core) == _store_id(self.core)


def _store_id(core: Core) -> object:
    """A random id that is kept in the store, and so is the same however its URL is spelled."""

    def decide(tx: Transaction) -> object:
        if tx.value(_STORE_ID) is None:
            tx.set_value(_STORE_ID, new_token())
        return tx.value(_STORE_ID)

    return core.store.space_store(IDENTITY_ADDRESS).write(decide)
