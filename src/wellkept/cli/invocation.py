"""One run of a subcommand: whose memory it works on, and how it answers."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

from wellkept import InvalidInput, Memory, NotFound, Space
from wellkept.checks import checked_id
from wellkept.cli import terminal
from wellkept.cli.layout import some_of
from wellkept.cli.progress import AnnouncedEmbedder
from wellkept.errors import missing_extra
from wellkept.handles.memory import Default, Tenant

_SQLITE_URL = re.compile(r"sqlite:///([^?]+)", re.IGNORECASE)
_OTHER_URL = re.compile(r"..+:[/\\]")


@dataclass(frozen=True, slots=True)
class Opened:
    """An open store, seen as one user."""

    memory: Memory
    tenant: Tenant
    space: Space

    def shared(self, names: Iterable[str]) -> list[Space]:
        return [self.memory.shared(name, tenant=self.tenant) for name in names]

    def why_empty(self, otherwise: str) -> str:
        """Explains an empty answer, whose usual cause is a mistaken --user or --tenant."""
        users = self.memory.users(tenant=self.tenant)
        if self.space.id in users:
            return otherwise
        tenant = "The default tenant" if self.tenant is Default.TENANT else f"The tenant {self.tenant!r}"
        others = f"has {some_of(users, like=self.space.id)}" if users else "has no users"
        return (
            f"Nothing is stored for the user {self.space.id!r}. {tenant} {others}. Check --user and --tenant."
        )

    def no_chat(self, id: str | None) -> NotFound:
        if chats := [chat.id for chat in self.space.chats()]:
            return NotFound(f"There is no chat {id!r}. This user has {some_of(chats, like=id or '')}.")
        return NotFound(self.why_empty("This user has no chats. Add one with: wellkept import FILE"))


@dataclass(frozen=True, slots=True)
class Invocation:
    db: str
    tenant: str | None
    user: str
    json: bool

    @contextmanager
    def open(
        self, *, create: bool = False, words_only: bool = False, background: bool = False
    ) -> Iterator[Opened]:
        """Only a command that adds something passes `create`. The model is loaded if and when it is needed."""
        user = checked_id(self.user, "user id")
        tenant = Default.TENANT if self.tenant is None else checked_id(self.tenant, "tenant")
        if not create:
            check_exists(self.db, "Check --db, or start one with: wellkept import FILE")
        with Memory(
            self.db, embedder=None if words_only else AnnouncedEmbedder(), background=background
        ) as memory:
            yield Opened(memory, tenant, memory.user(user, tenant=tenant))

    def answer(self, value: object, lines: Iterable[str]) -> None:
        """Prints `value` for a program, or `lines` for a person."""
        if self.json:
            terminal.print_json(value)
        else:
            terminal.print_lines(lines)


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise missing_extra("This command", extra) from None


def check_exists(db: str, advice: str) -> None:
    if path := _missing_file(db):
        raise NotFound(f"There is no store at {path}. {advice}")


def check_lasting(db: str) -> None:
    if db.strip().lower() == "memory://":
        raise InvalidInput("A memory:// store ends with this command. Give a file's path or a server's URL.")


def _missing_file(db: str) -> str | None:
    """Any URL but SQLite's is left for `Memory` to judge, and is never printed: it may hold a password."""
    if found := _SQLITE_URL.fullmatch(db.strip()):
        db = unquote(found[1])
    elif _OTHER_URL.match(db):
        return None
    try:
        os.stat(os.path.expanduser(db))  # noqa: PTH111, PTH116 - pathlib refuses a name such as ~draft.db.
    except (FileNotFoundError, NotADirectoryError):
        return db
    return None
