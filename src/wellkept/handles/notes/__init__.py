"""Notes as the other handles use them: their async mirror, a `notes=` argument, and their index in a prompt."""

from collections.abc import Hashable

from wellkept.context import Section
from wellkept.entries import Ledger
from wellkept.handles.core import Core
from wellkept.handles.mirror import Mirror, awaitable
from wellkept.handles.notes.mounts import AnyNotes, CompositeNotes, as_composite
from wellkept.handles.notes.setup import NoteSetup
from wellkept.handles.notes.space import Notes
from wellkept.notes.tree import NoteTree

INDEXED_NOTES = 50

ChosenNotes = AnyNotes | NoteSetup | bool


class AsyncNotes(Mirror[NoteTree]):
    """Get a space's from `AsyncSpace.notes`, or wrap a composite in one."""

    @property
    def description(self) -> str:
        return self._sync.description

    @property
    def identity(self) -> Hashable:
        return self._sync.identity

    list = awaitable(NoteTree.list)
    read = awaitable(NoteTree.read)
    write = awaitable(NoteTree.write)
    edit = awaitable(NoteTree.edit)
    move = awaitable(NoteTree.move)
    delete = awaitable(NoteTree.delete)


def chosen_notes(notes: ChosenNotes, core: Core, ledger: Ledger) -> CompositeNotes:
    """What a `notes=` argument means in a space. True is its own notes, and False is none."""
    if isinstance(notes, NoteSetup):
        return notes._bind(core, ledger)
    if isinstance(notes, bool):
        return CompositeNotes({"": Notes(core, ledger)}, enabled=notes)
    return as_composite(notes)


def index_section(notes: AnyNotes, ledger: Ledger) -> Section:
    """The mounts, and the paths of the most recently written notes. It reads no note's text."""
    composite = as_composite(notes)
    recent = composite._recent(INDEXED_NOTES, ledger)
    lines = sorted(f"- {info.path}" for info, _ in recent.notes)
    if (unlisted := recent.total - len(lines)) > 0:
        lines.append(f"And {unlisted:,} older.")
    if any(composite.descriptions):
        lines.insert(0, composite.description)
    # A copy is held only if this space would hear of the deletion of every note that it names.
    sources = [entry for _, entry in recent.notes if entry]
    return Section("notes", "\n".join(lines), sources if len(sources) == len(recent.notes) else ())
