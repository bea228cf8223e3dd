"""Lists that can be read one page at a time, at a cost that does not grow with the whole list.

Each function returns a `Listing`, which gives rows in stored order. Every row comes with a mark: a short text from
which a later call goes on. A mark stays valid after its row is deleted.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from wellkept._api.memory import Memory
from wellkept._api.records import record_links_after
from wellkept._api.space import Space
from wellkept._base.checks import checked_id
from wellkept._engine.address import Address
from wellkept._engine.entry import Entry
from wellkept._engine.rows import batched
from wellkept._engine.snapshot import Link, Snapshot
from wellkept._memory import notes as stored_notes
from wellkept._memory import paths
from wellkept._memory.chats import ChatInfo, chats_after
from wellkept._memory.memories import current_values, history_after
from wellkept._memory.note_tree import NoteInfo
from wellkept._memory.record_types import RecordType

T = TypeVar("T")

Listing = Callable[[str, int], Iterable[tuple[str, T | None]]]
"""Takes the mark to go on after (empty at first) and how many rows to fetch at a time.

It gives each row's mark with its item. The item is None for a row that is not part of the list, so that the caller
can stop after many such rows and still know where to go on.
"""

# Patterns for the marks of each listing. Check a mark that comes from a client against them.
ROW_MARK = "[0-9A-Za-z_!-]{1,200}"
SPACE_MARK = "[0-9a-f]{1,64}"
NOTE_MARK = ".+"

_MIN_SPACES_A_READ = 32


def space_names(
    memory: Memory, kind: str, *, tenant: str | None, prefix: str = "", only_user: str | None = None
) -> Listing[str]:
    """The names of a tenant's spaces of one kind, "user" or "shared". Its marks match `SPACE_MARK`.

    With `only_user`, nothing about any other user is given, not even a mark, which is a digest of their id.
    """
    store, tenant_id = memory._core.store, tenant or ""

    def listing(mark: str, size: int) -> Iterator[tuple[str, str | None]]:
        if kind == "user" and only_user is not None:
            partition = Address(tenant_id, kind, only_user).partition
            if not mark and only_user.startswith(prefix) and store.space_at(tenant_id, partition):
                yield partition, only_user
            return
        for each in store.spaces(tenant_id, after=mark or None, page=max(size, _MIN_SPACES_A_READ)):
            if each.kind == kind and each.name.startswith(prefix):
                yield each.partition, each.name
            elif only_user is None:
                yield each.partition, None

    return listing


def chats(space: Space) -> Listing[ChatInfo]:
    return partial(chats_after, space._space_store.read())


def history(space: Space, key: str) -> Listing[Entry]:
    """The values that a memory's key has had, from the earliest to the current one."""
    snapshot, name = space._space_store.read(), checked_id(key, "key")
    return lambda mark, size: _entries(snapshot, history_after(snapshot, name, mark, size), size)


def current_value(space: Space, key: str) -> Entry | None:
    """The one value in a key's `history` that is true now, if any is."""
    snapshot = space._space_store.read()
    current = current_values(snapshot, checked_id(key, "key"))
    return next(iter(snapshot.entries(each.seq for each in current).values()), None)


def note_entry(space: Space, path: str) -> Entry | None:
    """One item of `notes`, as an entry. Its metadata tells whether it is part of a document."""
    snapshot = space._space_store.read()
    found = stored_notes.at_paths(snapshot, [paths.cleaned(path, "read")])
    return next(iter(snapshot.entries(each.seq for each in found).values()), None)


def notes(space: Space, prefix: str) -> Listing[NoteInfo]:
    """A folder's own notes, and then those of each subfolder. Its marks are paths, and match `NOTE_MARK`."""
    snapshot, folder = space._space_store.read(), paths.cleaned(prefix, "list")

    def listing(mark: str, size: int) -> Iterator[tuple[str, NoteInfo]]:
        links = stored_notes.listed_after(snapshot, folder, paths.cleaned(mark, "list"), size)
        return ((note.path, note) for note in map(stored_notes.info, stored_notes.unexpired(snapshot, links)))

    return listing


def records(space: Space) -> Listing[Entry]:
    """The space's own records, and then those of its chats."""
    snapshot = space._space_store.read()
    return lambda mark, size: _entries(snapshot, record_links_after(snapshot, mark, size), size)


def record_types(memory: Memory) -> Listing[RecordType]:
    return memory._core.record_types.listed_after


def _entries(
    snapshot: Snapshot, links: Iterable[tuple[str, Link | None]], size: int
) -> Iterator[tuple[str, Entry | None]]:
    """Fetches the entries that the links point to, `size` at a time. An expired entry gives None."""
    for batch in batched(links, size):
        found = snapshot.entries(link.seq for _, link in batch if link)
        yield from ((mark, found.get(link.seq) if link else None) for mark, link in batch)
