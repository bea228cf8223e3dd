"""The tools that the command's MCP server offers: the model's usual ones, kept to one project, and a listing."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from wellkept._api.mounts import CompositeNotes, Mount
from wellkept._api.notes import Notes
from wellkept._api.projects import ProjectScope
from wellkept._api.space import Space
from wellkept._api.tools import memory_tools
from wellkept._base.projects import NOTES_FOLDER, Project
from wellkept._base.values import JSONObject
from wellkept._engine.entry import Entry
from wellkept._engine.rows import Paging
from wellkept._engine.store import SpaceStore
from wellkept._memory import memories, paths
from wellkept._memory.note_tree import NoteInfo, NoteTree, RecentNotes
from wellkept._memory.paths import NoteNotFound, NoteNotPermitted
from wellkept._memory.settings import Scoring
from wellkept._messages import quotations
from wellkept._prompt.quoting import quote
from wellkept._search.query import Hit, Query
from wellkept.tooling import Tool, ToolError

_MAX_LEFT_TO_HOOKS = 32
_LISTED_AT_ONCE = 40
_LISTED_CHARS = 400


def mcp_tools(space: Space, project: Project | None, *, include: list[Space], read_only: bool) -> list[Tool]:
    """The tools for a project, or with None for the whole space."""
    tools = space.tools(include=include) if project is None else _project_tools(space, project, include)
    if project and space._core.profile_job.pending(space._space_store.read()) > _MAX_LEFT_TO_HOOKS:
        space._core.scheduler.wake(space._space_store)  # A hook has too little time for a backlog.
    tools.append(_listing_tool(space, ProjectScope(space, project) if project else None))
    return [tool for tool in tools if tool.read_only or not read_only]


def _project_tools(space: Space, project: Project, include: list[Space]) -> list[Tool]:
    notes = CompositeNotes(
        {
            "": Mount(_Subtree(space.notes, project.notes_folder), description="This project's notes."),
            "personal/": Mount(_Subtree(space.notes, ""), description="The user's notes for every project."),
        }
    )
    view = _ProjectSpace(space, project)
    tools = {
        tool.name: tool for tool in memory_tools(view, notes=notes, records=None, chat=None, include=include)
    }
    for_project = tools["remember"].function
    for_person = next(tool for tool in space.tools(records=()) if tool.name == "remember").function

    def remember(
        text: str, key: str | None = None, importance: int | None = None, personal: bool | None = None
    ) -> str:
        """Keep one fact for later conversations in this project, as a sentence that stands alone. Set personal if
        it is about the user and holds in every project. Give a short key, such as "database", only if it has one
        value at a time: a new value then replaces the old. Importance is 1 to 5."""
        if personal:
            return str(for_person(text, key, importance))
        return str(for_project(text, key and key.strip() and f"{project.slug}/{key}", importance))

    return list((tools | {"remember": Tool.of(remember)}).values())


class _ProjectSpace(Space):
    """A space as the tools of one project see it. It overrides only what those tools call."""

    def __init__(self, space: Space, project: Project) -> None:
        super().__init__(space._core, space._space_store.address)
        self._scope = ProjectScope(space, project)

    def get(self, id: str) -> Entry | None:
        """Hides other projects' messages and memories. The mounts hide their notes."""
        entry = super().get(id)
        if entry is None or entry.type == "note" or self._scope.sees(entry):
            return entry
        return entry if any(item.id == id for item in self._scope.profile()) else None

    def _metadata(self, metadata: JSONObject | None) -> JSONObject:
        return super()._metadata(metadata) | self._scope.project.metadata

    def _search(
        self, query: Query, space_stores: list[SpaceStore], scoring: Scoring | None = None
    ) -> list[Hit]:
        return super()._search(self._scope.narrowed(query), space_stores, scoring)


def _listing_tool(space: Space, scope: ProjectScope | None) -> Tool:
    def list_memories(offset: int | None = None) -> str:
        """List what is remembered: the user's profile, then the memories, newest first, with the ids that forget
        takes. It leaves out notes and past conversations: use list_notes and recall for those.
        A long list says how to go on."""
        start = offset or 0
        if start < 0:
            raise ToolError("offset cannot be negative. Leave it out to start at the top.")
        page = list(islice(_remembered(space, scope), start, start + _LISTED_AT_ONCE + 1))
        if not page:
            return "There is nothing more." if start else "Nothing is remembered yet."
        # As a result of recall, a stored copy of the list loses whatever is forgotten later.
        listing = quotations.recall_result(
            (
                quotations.Quotation(each.id, quote(Hit.of(each, 0, {}, each.text[:_LISTED_CHARS])))
                for each in page[:_LISTED_AT_ONCE]
            ),
            "the profile and then the memories, newest first",
        )
        more = f"\n[There is more. Call again with offset={start + _LISTED_AT_ONCE}.]"
        return listing + (more if len(page) > _LISTED_AT_ONCE else "")

    return Tool.of(list_memories, read_only=True)


def _remembered(space: Space, scope: ProjectScope | None) -> Iterator[Entry]:
    """The profile's items, and then the other memories that are true now, newest first."""
    items = space.profile()  # This also stores the newest items, so that they have entries.
    ids = [item.id for item in (scope.profile() if scope else items)]
    snapshot = space._space_store.read()
    yield from snapshot.entries(each.seq for each in snapshot.find(ids)).values()
    for each in snapshot.listing(memories.ALL, Paging(None, None, True)):
        if each.id not in ids and each.ended_at is None and (scope is None or scope.sees(each)):
            values = memories.current_values(snapshot, each.key) if each.key else [each]
            if any(value.id == each.id for value in values):
                yield each


class _Subtree(NoteTree):
    """One folder of a space's notes, as a tree of its own. With the root as its folder, it hides projects' notes."""

    def __init__(self, notes: Notes, folder: str) -> None:
        self._notes, self._folder = notes, folder

    @property
    def identity(self) -> Hashable:
        return self._notes.identity, self._folder

    def _list(self, prefix: str) -> Iterable[NoteInfo]:
        found = self._notes._list(paths.joined(self._folder, prefix))
        return [self._inner(info) for info in found if self._holds(info.path)]

    def _read(self, path: str) -> str:
        """A project that has no note at this path reads the personal one, which is where the user put it."""
        try:
            return self._notes._read(self._outer(path, "read"))
        except NoteNotFound:
            if paths.within(path, NOTES_FOLDER):
                raise
            return self._notes._read(path)

    def _write(self, path: str, text: str) -> NoteInfo:
        return self._inner(self._notes._write(self._outer(path, "write"), text))

    def _change(self, path: str, change: Callable[[str], str]) -> NoteInfo:
        return self._inner(self._notes._change(self._outer(path, "edit"), change))

    def _move(self, path: str, to: str) -> None:
        self._notes._move(self._outer(path, "move"), self._outer(to, "move"))

    def _delete(self, path: str) -> bool:
        return self._notes._delete(self._outer(path, "delete"))

    def _recent(self, limit: int, own: SpaceStore) -> RecentNotes:
        found = sorted(self._list(""), key=lambda info: info.updated_at, reverse=True)
        return RecentNotes([(info, None) for info in found[:limit]], len(found))

    def _path_of(self, id: str) -> str | None:
        path = self._notes._path_of(id)
        return paths.relative(path, self._folder) if path and self._holds(path) else None

    def _holds(self, path: str) -> bool:
        return paths.within(path, self._folder) if self._folder else not paths.within(path, NOTES_FOLDER)

    def _inner(self, info: NoteInfo) -> NoteInfo:
        return replace(info, path=paths.relative(info.path, self._folder))

    def _outer(self, path: str, operation: str) -> str:
        # Cleaning it again applies the limits on length and depth to the whole path.
        full = paths.cleaned(paths.joined(self._folder, path), operation)
        if not self._holds(full):
            raise NoteNotPermitted(operation, path, "That folder holds projects' notes. Choose another name.")
        return full
