"""A composite as configuration: written once for all users, and bound to one for each call."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any, Self, TypeVar

from wellkept.checks import checked_choice, checked_id, checked_metadata, checked_text
from wellkept.entries import Address, Ledger
from wellkept.errors import InvalidInput
from wellkept.handles.core import Core
from wellkept.handles.mirror import unwrapped
from wellkept.handles.notes.mounts import AnyNotes, CompositeNotes, Mount, check_switches
from wellkept.handles.notes.space import Notes
from wellkept.handles.scope import Scope
from wellkept.notes import paths
from wellkept.values import KIB, JSONObject

T = TypeVar("T")

Opener = Callable[..., AnyNotes]
"""Called with the tenant (or None) and the user's id, and with a mount's options and credentials as keywords."""


@dataclass(frozen=True, slots=True)
class MountSetup:
    """`store` is `user`, `shared` (with the option `name`), or the name of one of the set-up's openers."""

    prefix: str
    store: str = "user"
    _: KW_ONLY
    options: JSONObject = field(default_factory=dict, hash=False)
    credentials: JSONObject = field(default_factory=dict, hash=False, repr=False)
    description: str = ""
    read_only: bool = False
    enabled: bool = True

    def __post_init__(self) -> None:
        folder = paths.cleaned(self.prefix, "mount")
        checked_text(self.description, "A description", max_bytes=4 * KIB)
        check_switches(self.read_only, self.enabled)
        object.__setattr__(self, "prefix", folder and f"{folder}/")
        object.__setattr__(self, "options", checked_metadata(self.options, "options"))
        object.__setattr__(self, "credentials", checked_metadata(self.credentials, "credentials"))


@dataclass(frozen=True, slots=True)
class NoteSetup:
    """It names no user, so one serves them all."""

    mounts: Sequence[MountSetup]
    _: KW_ONLY
    read_only: bool = False
    enabled: bool = True
    openers: Mapping[str, Opener] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        mounts = self.mounts
        if not isinstance(mounts, list | tuple) or not all(isinstance(each, MountSetup) for each in mounts):
            raise InvalidInput('mounts must be a list such as [MountSetup("user/")].')
        if len({each.prefix for each in mounts}) < len(mounts):
            raise InvalidInput("Two mounts have the same prefix. Give each its own.")
        for each in mounts:
            checked_choice(each.store, f"The store of {each.prefix!r}", ["user", "shared", *self.openers])
        check_switches(self.read_only, self.enabled)
        object.__setattr__(self, "mounts", tuple(mounts))

    def bind(self, space: object) -> CompositeNotes:
        """This user's notes, and the shared spaces of this user's tenant."""
        scope = unwrapped(space)
        if not isinstance(scope, Scope):
            raise InvalidInput("bind() takes a space, from memory.user(id).")
        return self._bind(scope._core, scope._ledger)

    def to_dict(self, *, credentials: bool = False) -> JSONObject:
        mounts = [asdict(each if credentials else replace(each, credentials={})) for each in self.mounts]
        return {"mounts": mounts, "read_only": self.read_only, "enabled": self.enabled}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any], *, openers: Mapping[str, Opener] | None = None) -> Self:
        if not isinstance(plain, Mapping) or not isinstance(plain.get("mounts"), list):
            raise InvalidInput('A set-up is a mapping such as {"mounts": [{"prefix": "user/"}]}.')
        mounts = [_called(MountSetup, (), each, "A mount") for each in plain["mounts"]]
        return _called(cls, (), {**plain, "mounts": mounts, "openers": openers or {}}, "The set-up")

    def _bind(self, core: Core, ledger: Ledger) -> CompositeNotes:
        def shared(tenant: str | None, _: str, name: str) -> Notes:
            address = Address(tenant or "", "shared", checked_id(name, "shared space's name"))
            return Notes(core, core.store.ledger(address))

        openers: dict[str, Opener] = {
            "user": lambda *_: Notes(core, ledger),
            "shared": shared,
            **self.openers,
        }

        def mount(setup: MountSetup) -> Mount:
            if not (self.enabled and setup.enabled):
                return Mount(_Unopened(), enabled=False)
            settings = setup.options | setup.credentials
            store = _called(
                openers[setup.store], ledger.address.owner, settings, f"The mount {setup.prefix!r}"
            )
            return Mount(store, description=setup.description, read_only=setup.read_only)

        return CompositeNotes({each.prefix: mount(each) for each in self.mounts}, read_only=self.read_only)


class _Unopened:
    """Holds the prefix of a mount that is switched off, so that its store need not be reachable."""

    list = read = write = delete = NotImplemented


def _called(function: Callable[..., T], arguments: Sequence[object], settings: Any, what: str) -> T:
    try:
        bound = inspect.signature(function).bind(*arguments, **settings)
    except TypeError as error:
        raise InvalidInput(
            f"{what} has the wrong settings: {str(error).partition('() ')[2] or error}."
        ) from None
    return function(*bound.args, **bound.kwargs)
