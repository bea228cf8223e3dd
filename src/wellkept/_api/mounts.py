"""Joins several stores of notes into one tree, and indexes it for a prompt."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace

from wellkept._api.mirror import Mirror, awaitable, unwrapped
from wellkept._api.notes import Notes
from wellkept._base.checks import checked_text
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.values import KIB
from wellkept._engine.store import SpaceStore
from wellkept._memory import paths
from wellkept._memory.note_tree import NoteInfo, NoteStore, NoteStoreAdapter, NoteTree, RecentNotes
from wellkept._memory.paths import InvalidNote, NoteError, NoteNotFound, NoteNotPermitted
from wellkept._prompt.request import Section

AnyNotes = NoteStore | Mirror[NoteTree]

INDEXED_NOTES = 50
"""The most notes that the index in a prompt lists."""


@dataclass(frozen=True, slots=True)
class Mount:
    """A store of notes, with the settings that a `CompositeNotes` applies to it.

    Args:
        store: A space's notes, another composite, or your own `NoteStore`.
        description: Tells the model what belongs here. The default is the store's own description.
        read_only: Refuse every change.
        enabled: With False, the notes are not listed and cannot be read or changed.
    """

    store: AnyNotes
    _: KW_ONLY
    description: str = ""
    read_only: bool = False
    enabled: bool = True

    def __post_init__(self) -> None:
        checked_text(self.description, "A description", max_bytes=4 * KIB)
        check_switches(self.read_only, self.enabled)


@immutable
class _Route:
    """One mount, after nested composites are flattened. It maps paths between the composite and the store."""

    folder: str
    tree: NoteTree
    description: str
    read_only: bool
    enabled: bool

    @property
    def prefix(self) -> str:
        return self.folder and f"{self.folder}/"

    def outer(self, info: NoteInfo) -> NoteInfo:
        return replace(info, path=self.prefix + info.path)


class CompositeNotes(NoteTree):
    """Several stores of notes as one tree. It has the same methods as `Notes`.

    A path goes to the store with the longest matching prefix. The store sees the path without that prefix.

    Args:
        mounts: For each prefix, a store or a `Mount`.
        read_only: Refuse every change, in all the mounts.
        enabled: With False, all the mounts are switched off.

    Raises:
        InvalidInput: A prefix or a store is given twice.

    Example:
        handbook = Mount(memory.shared("handbook").notes, read_only=True)
        notes = CompositeNotes({"user/": ada.notes, "handbook/": handbook})
        notes.write("user/todo.md", "Renew the passport.")
    """

    def __init__(
        self, mounts: Mapping[str, AnyNotes | Mount], *, read_only: bool = False, enabled: bool = True
    ) -> None:
        if not isinstance(mounts, Mapping):
            raise InvalidInput(
                'A composite takes a dict of stores by prefix, such as {"user/": space.notes}.'
            )
        check_switches(read_only, enabled)
        self._routes = [
            _restricted(route, read_only, enabled)
            for prefix, mount in mounts.items()
            for route in _routes(paths.cleaned(prefix, "mount"), mount)
        ]
        _refuse_repeats(self._routes)
        self._open = [route for route in self._routes if route.enabled]
        self.description = "\n".join(
            f"{route.prefix or '/'}{' (read-only)' * route.read_only}: {route.description}".removesuffix(": ")
            for route in self._open
        )

    @property
    def identity(self) -> Hashable:
        """Equal for composites that have the same stores at the same prefixes."""
        return frozenset((route.folder, route.tree.identity) for route in self._routes)

    @property
    def descriptions(self) -> dict[str, str]:
        """The description of each enabled mount, by prefix. `description` has the same as one text."""
        return {route.prefix: route.description for route in self._open}

    @property
    def enabled(self) -> bool:
        """Whether any mount is switched on."""
        return bool(self._open)

    @property
    def read_only(self) -> bool:
        """Whether every enabled mount is read-only."""
        return all(route.read_only for route in self._open)

    def __repr__(self) -> str:
        return f"<CompositeNotes {', '.join(route.prefix or '/' for route in self._routes)}>"

    def _list(self, prefix: str) -> Iterator[NoteInfo]:
        for route in self._open:
            if paths.within(route.folder, prefix) or route is self._route(prefix):
                inner = "" if paths.within(route.folder, prefix) else paths.relative(prefix, route.folder)
                with _full_paths_in_errors(route):
                    found = [*map(route.outer, route.tree._list(inner))]
                yield from (info for info in found if self._route(info.path) is route)

    def _read(self, path: str) -> str:
        with self._routed(path, "read") as (route, inner):
            return route.tree._read(inner)

    def _write(self, path: str, text: str) -> NoteInfo:
        with self._routed(path, "write") as (route, inner):
            return route.outer(route.tree._write(inner, text))

    def _create(self, path: str, text: str) -> bool:
        """Writes a note only if nothing is at its path, and says whether it did. In a space this is atomic."""
        if any(self._list(path)):
            return False
        with self._routed(path, "write") as (route, inner):
            if isinstance(route.tree, Notes):
                return route.tree._create(inner, text)
            route.tree._write(inner, text)
            return True

    def _change(self, path: str, change: Callable[[str], str]) -> NoteInfo:
        with self._routed(path, "edit") as (route, inner):
            return route.outer(route.tree._change(inner, change))

    def _move(self, path: str, to: str) -> None:
        if self._permitted(path, "move") is not self._permitted(to, "move"):
            fix = "Write the text at the new path, and delete the old one."
            raise NoteNotPermitted("move", path, f"A note cannot move between mounts. {fix}")
        with self._routed(path, "move") as (route, inner):
            route.tree._move(inner, paths.relative(to, route.folder))

    def _delete(self, path: str) -> bool:
        with self._routed(path, "delete") as (route, inner):
            return route.tree._delete(inner)

    def _recent(self, limit: int, own: SpaceStore) -> RecentNotes:
        """The mounts share the limit, so that a busy one does not crowd out the others."""
        parts = [(route, route.tree._recent(max(1, limit // len(self._open)), own)) for route in self._open]
        notes = [
            (route.outer(info), entry)
            for route, recent in parts
            for info, entry in recent.notes
            if self._route(route.prefix + info.path) is route
        ]
        return RecentNotes(notes[:limit], sum(recent.total for _, recent in parts))

    def _path_of(self, id: str) -> str | None:
        for route in self._open:
            if (path := route.tree._path_of(id)) and self._route(route.prefix + path) is route:
                return route.prefix + path
        return None

    def _route(self, path: str) -> _Route | None:
        holding = (route for route in self._routes if paths.within(path, route.folder))
        return max(holding, key=lambda route: len(route.folder), default=None)

    def _permitted(self, path: str, operation: str) -> _Route:
        """The mount for a path. Raises, and names the usable prefixes, if the operation is not allowed there."""
        route, reading = self._route(path), operation == "read"
        offered = [each.prefix or "/" for each in self._open if reading or not each.read_only]
        fix = f"Use a path under {' or '.join(offered)}" if offered else "No other path allows it either."
        if route is None:
            reason = f"Nothing is mounted there. {fix}"
            raise (NoteNotFound if reading else NoteNotPermitted)(operation, path, reason)
        if not route.enabled or (route.read_only and not reading):
            state = "read-only" if route.enabled else "switched off"
            raise NoteNotPermitted(operation, path, f"Its mount is {state}. {fix}")
        if any(paths.within(each.folder, path) for each in self._routes):
            reason = "It is a mount's folder, or holds one. Name something inside it."
            raise (NoteNotFound if reading else InvalidNote)(operation, path, reason)
        return route

    @contextmanager
    def _routed(self, path: str, operation: str) -> Iterator[tuple[_Route, str]]:
        route = self._permitted(path, operation)
        with _full_paths_in_errors(route, path):
            yield route, paths.relative(path, route.folder)


def as_composite(notes: AnyNotes) -> CompositeNotes:
    plain = unwrapped(notes)
    return plain if isinstance(plain, CompositeNotes) else CompositeNotes({"": plain})


def check_switches(read_only: object, enabled: object) -> None:
    """Refuses anything but a bool, since text such as "false" would count as true."""
    if not isinstance(read_only, bool) or not isinstance(enabled, bool):
        raise InvalidInput("read_only and enabled must each be true or false.")


def _routes(folder: str, given: AnyNotes | Mount) -> list[_Route]:
    """The routes for one mount. A nested composite is flattened into one route for each of its stores."""
    mount = given if isinstance(given, Mount) else Mount(given)
    store = unwrapped(mount.store)
    if isinstance(store, CompositeNotes):
        inner = store._routes
    else:
        tree = store if isinstance(store, NoteTree) else NoteStoreAdapter(store)
        inner = [_Route("", tree, tree.description, read_only=False, enabled=True)]
    return [
        replace(
            _restricted(route, mount.read_only, mount.enabled),
            folder=paths.joined(folder, route.folder),
            description=" ".join((mount.description or route.description).split()),
        )
        for route in inner
    ]


def _restricted(route: _Route, read_only: bool, enabled: bool) -> _Route:
    return replace(route, read_only=route.read_only or read_only, enabled=route.enabled and enabled)


def _refuse_repeats(routes: list[_Route]) -> None:
    folders: dict[str, _Route] = {}
    stores: dict[Hashable, _Route] = {}
    for route in routes:
        if folders.setdefault(route.folder, route) is not route:
            raise InvalidInput(f"Two stores are mounted at {route.prefix!r}. Give each its own prefix.")
        if (first := stores.setdefault(route.tree.identity, route)) is not route:
            raise InvalidInput(
                f"One store is mounted at {first.prefix!r} and {route.prefix!r}. Mount it once."
            )


@contextmanager
def _full_paths_in_errors(route: _Route, path: str | None = None) -> Iterator[None]:
    """Puts the mount's prefix back on the path in a store's error."""
    try:
        yield
    except NoteError as error:
        error.path = path or route.prefix + error.path
        error.args = (error.operation, error.path, error.reason)
        raise


class AsyncNotes(Mirror[NoteTree]):
    """`Notes` for asyncio. Get a space's from `AsyncSpace.notes`.

    Args:
        handle: The `Notes` or `CompositeNotes` to wrap.
    """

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


def index_section(notes: AnyNotes, space_store: SpaceStore) -> Section:
    """The mounts, and the paths of the most recently written notes. It reads no note's text."""
    composite = as_composite(notes)
    recent = composite._recent(INDEXED_NOTES, space_store)
    lines = sorted(f"- {info.path}" for info, _ in recent.notes)
    if (unlisted := recent.total - len(lines)) > 0:
        lines.append(f"And {unlisted:,} older.")
    if any(composite.descriptions):
        lines.insert(0, composite.description)
    # The prompt may keep a copy of the index only if every note is in this space, where a deletion removes the copy.
    sources = [entry for _, entry in recent.notes if entry]
    return Section("notes", "\n".join(lines), sources if len(sources) == len(recent.notes) else ())
