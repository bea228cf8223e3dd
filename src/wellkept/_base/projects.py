"""What the hooks of coding agents and the readers of their transcripts must agree on.

That is which project a folder belongs to, how a session's chat and its messages are named, and how to recognise
the text that a hook gave to the agent.
"""

import os
import re
from pathlib import Path

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject, digest

IN_A_PROJECT = ("scope", "project")
"""The item of metadata that keeps an entry out of other projects. Applications use "project" for their own ends."""
NOTES_FOLDER = "coding-projects"
"""Each project's notes are in a subfolder of this one."""

INJECTION_START, INJECTION_END = "<wellkept-memory>", "</wellkept-memory>"
_INJECTION = lazy_regex(
    # Gemini CLI wraps the text in a tag of its own, and escapes the brackets within it.
    r"(?:<hook_context>\s*)?(?:<|&lt;)wellkept-memory(?:>|&gt;)\n"
    r"(?:[^<&]++|(?!(?:<|&lt;)/?wellkept-memory(?:>|&gt;)).)*+"
    r"(?:<|&lt;)/wellkept-memory(?:>|&gt;)(?:\s*</hook_context>)?",
    re.DOTALL,
)


@immutable
class Project:
    """A git repository with all its worktrees, or else a plain folder. Its path identifies it."""

    path: str

    @property
    def metadata(self) -> JSONObject:
        """What each of its messages and memories is stored with."""
        return dict([("project", self.path), IN_A_PROJECT])

    @property
    def slug(self) -> str:
        """A short name that no other project has, for use in keys and in the paths of notes."""
        name = re.sub(r"[^A-Za-z0-9]+", "-", Path(self.path).name)[:40].strip("-")
        return f"{name or 'project'}-{digest(self.path)[:12]}"

    @property
    def notes_folder(self) -> str:
        return f"{NOTES_FOLDER}/{self.slug}"


UNKNOWN_PROJECT = Project("unknown")
"""For a transcript that does not name its folder. With no project at all, every project would recall it."""


def in_another_project(metadata: JSONObject, path: str) -> bool:
    """Whether an entry with this metadata belongs to a project other than the one at `path`."""
    return IN_A_PROJECT in metadata.items() and metadata.get("project") != path


def project_of(folder: str | os.PathLike[str]) -> Project:
    """The repository that holds a folder, or else the folder itself. The folder need not exist any more."""
    return repository_of(folder) or Project(os.path.realpath(folder))


def repository_of(folder: str | os.PathLike[str]) -> Project | None:
    """The git repository that holds a folder. It reads git's files, which is much quicker than running git."""
    start = Path(os.path.realpath(folder))
    for each in (start, *start.parents):
        marker = each / ".git"
        if os.path.isdir(marker):  # noqa: PTH112 - unlike Path.is_dir, it never raises.
            return Project(str(each))
        # In a worktree or a submodule, .git is a file that names the real folder.
        if (pointer := _first_line(marker)).startswith("gitdir:"):
            own = each / pointer.removeprefix("gitdir:").strip()
            common = Path(os.path.realpath(own / _first_line(own / "commondir")))
            if common.parent.name == "worktrees" and not os.path.isdir(own):  # noqa: PTH112 - git has pruned it.
                common = common.parent.parent
            return Project(str(common.parent if common.name == ".git" else common))
    return None


def _first_line(path: Path) -> str:
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it never raises.
        return ""
    try:
        with path.open("rb") as file:
            return os.fsdecode(file.readline(4096)).strip().replace("\0", "")
    except OSError:
        return ""


def session_chat(agent: str, session: str) -> str:
    """The id of the chat that holds one session of an agent."""
    return f"{agent}/{session}"


def turn_identity(role: str, text: str) -> str:
    """What an import recognises a prompt or a reply by. A hook knows nothing else that the transcript has too."""
    return digest("turn", role, " ".join(text.split()))


def without_injections(text: str) -> str:
    """The text without what a hook gave to the agent, which must not be remembered a second time."""
    return _INJECTION.sub("", text).strip() if "wellkept-memory" in text else text.strip()


def turn_origin(chat: str, identity: str, occurrence: int) -> str:
    """The name under which a chat marks a message as kept. It equals the name that an import gives the message."""
    return f"{digest(chat, identity)}-{occurrence}"
