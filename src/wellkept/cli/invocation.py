"""One run of a subcommand: which store and whose memory it works on, and how it answers."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from wellkept import DEFAULT_TENANT, InvalidInput, Memory, NotFound, OnnxEmbedder, Space
from wellkept._api.internal import Config, Tenant, index_pending, open_existing, read_config
from wellkept._base.checks import checked_id
from wellkept._base.immutable import immutable
from wellkept.cli import terminal
from wellkept.cli.layout import some_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT_USER = "default"
_SLOW_LOAD_SECONDS = 3.0


@immutable
class Invocation:
    """The values of the common options. Every subcommand gets one as its first argument."""

    named_db: str | None
    """None if neither --db nor its environment variable was given."""
    tenant: str | None
    named_user: str | None
    """None if neither --user nor its environment variable was given."""
    shared: str | None
    json: bool
    config_path: str | None = None

    @cached_property
    def config(self) -> Config:
        return read_config(self.config_path, db=self.named_db)

    @property
    def db(self) -> str:
        return self.config.db

    @property
    def user(self) -> str:
        return DEFAULT_USER if self.named_user is None else self.named_user

    @contextmanager
    def open(
        self, *, create: bool = False, words_only: bool = False, background: bool = False, **options: Any
    ) -> Iterator["Opened"]:
        """Opens the store. The embedding model is loaded only when something needs it.

        Only a command that adds something passes `create`, so that a mistyped --db is an error for the others.
        `options` are arguments of `Memory` that replace the configuration's.
        """
        user = checked_id(self.user, "user id")
        tenant = DEFAULT_TENANT if self.tenant is None else checked_id(self.tenant, "tenant")
        shared = None if self.shared is None else checked_id(self.shared, "shared space's name")
        given = self.config.arguments(words_only=words_only, background=background, local=_EmbedderWithNotice)
        with Memory(self.db if create else open_existing(self.db), **given | options) as memory:
            if shared is None:
                yield Opened(memory, tenant, memory.user(user, tenant=tenant), "user")
            else:
                yield Opened(memory, tenant, memory.shared(shared, tenant=tenant), "shared space")

    def answer(self, value: object, lines: Iterable[str]) -> None:
        """Prints `value` for a program, or `lines` for a person."""
        if self.json:
            terminal.print_json(value)
        else:
            terminal.print_lines(lines)


@immutable
class Opened:
    """An open store, and the space that the command works on."""

    memory: Memory
    tenant: Tenant
    space: Space
    kind: Literal["user", "shared space"]

    def shared(self, names: Iterable[str]) -> list[Space]:
        return [self.memory.shared(name, tenant=self.tenant) for name in names]

    def flush(self) -> None:
        """Finishes the space's pending work, and shows the progress of indexing if that is slow."""
        steps = index_pending(self.space)
        _, total = next(steps)
        with terminal.Progress("Indexing", total) as progress:
            for done, _ in steps:
                progress.advance(done - progress.done)
        self.space.flush()

    def why_empty(self, otherwise: str) -> str:
        """Explains an empty answer. The usual cause is a mistyped user or tenant, so that is checked first."""
        return self._why_absent() or otherwise

    def check_present(self) -> None:
        if reason := self._why_absent():
            raise NotFound(reason)

    def no_chat(self, id: str | None) -> NotFound:
        """The error for a missing chat, which suggests similar ids."""
        if chats := [chat.id for chat in self.space.chats()]:
            return NotFound(f"There is no chat {id!r}. This {self.kind} has {some_of(chats, like=id or '')}.")
        return NotFound(self.why_empty(f"This {self.kind} has no chats. Add one with: wellkept import FILE"))

    def _why_absent(self) -> str | None:
        is_user = self.kind == "user"
        names = (self.memory.users if is_user else self.memory.shared_names)(tenant=self.tenant)
        if self.space.id in names:
            return None
        tenant = "The default tenant" if self.tenant is DEFAULT_TENANT else f"The tenant {self.tenant!r}"
        others = some_of(names, like=self.space.id) or f"no {self.kind}s"
        return (
            f"Nothing is stored for the {self.kind} {self.space.id!r}. {tenant} has {others}. "
            f"Check {'--user' if is_user else '--shared'} and --tenant."
        )


def check_lasting(db: str) -> None:
    """Refuses an in-memory store, for commands whose result must outlive the process."""
    if db.strip().lower() == "memory://":
        raise InvalidInput("A memory:// store ends with this command. Give a file's path or a server's URL.")


class _EmbedderWithNotice(OnnxEmbedder):
    """A local embedder, which explains the wait when its first use is slow."""

    _used = False

    def __call__(self, texts: list[str], /) -> "NDArray[np.float32]":
        if self._used:
            return super().__call__(texts)
        self._used = True
        notice = "Loading the embedding model, which the first run downloads. --words-only does without it."
        timer = threading.Timer(_SLOW_LOAD_SECONDS, terminal.note, [notice])
        timer.start()
        try:
            return super().__call__(texts)
        finally:
            timer.cancel()
