"""The address of a space, and how damage to one space is reported without stopping work on the others."""

import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from wellkept._base.errors import StoreDamaged, WellkeptError
from wellkept._base.immutable import immutable
from wellkept._base.values import digest

log = logging.getLogger("wellkept")

T = TypeVar("T")

REMEDY = "Run wellkept check, then restore a backup or erase the space."
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, struct.error, zlib.error)
"""What decoding raises for bytes that are not JSON, or JSON of the wrong shape."""
_NAMED_IN_AN_ERROR = 5


@immutable
class Address:
    """Identifies a space by its tenant, its kind (such as `user` or `shared`) and its name."""

    tenant: str
    """Empty for the default tenant, which no caller can name."""
    kind: str
    name: str

    @property
    def owner(self) -> tuple[str | None, str]:
        """The tenant, which is None for the default one, and the name."""
        return self.tenant or None, self.name

    @property
    def names(self) -> tuple[str | None, str | None, str | None]:
        """The tenant, the user and the shared space, as an event gives them."""
        user, shared = (self.name if self.kind == kind else None for kind in ("user", "shared"))
        return self.tenant or None, user, shared

    @cached_property
    def partition(self) -> str:
        return digest(self.tenant, self.kind, self.name)

    @property
    def label(self) -> str:
        """How an error message names the space."""
        tenant = f" of the tenant {self.tenant!r}" if self.tenant else ""
        return f"the {self.kind} space {self.name!r}{tenant}"


IDENTITY_ADDRESS = Address("", "store", "identity")
"""Where the store keeps the random name by which two `Memory` objects know that they share it."""


@immutable
class UnnamedAddress(Address):
    """A space whose directory row is damaged. Only its partition is known, so `name` holds the partition."""

    @cached_property
    def partition(self) -> str:
        return self.name


class Damage(NamedTuple):
    address: Address | None
    """None if a whole shard of a directory cannot be read."""
    error: StoreDamaged


OnDamage = Callable[[Damage], None]


def warn(damage: Damage) -> None:
    log.warning("A listing of spaces is incomplete. %s", damage.error)


def damaged_row(what: str = "A row") -> StoreDamaged:
    return StoreDamaged(f"{what} in the store is damaged. {REMEDY}")


@contextmanager
def decoding(what: str = "A row") -> Iterator[None]:
    """Turns a failure to decode a stored row into `StoreDamaged`. The original error is dropped, as it may
    quote the row.
    """
    try:
        yield
    except WellkeptError:
        raise
    except MALFORMED:
        raise damaged_row(what) from None


def _with_space_name(error: StoreDamaged, address: Address) -> StoreDamaged:
    """The same error, saying which space it is about."""
    opening = f"In {address.label}: "
    return error if str(error).startswith(opening) else StoreDamaged(f"{opening}{error}")


@contextmanager
def naming_space(address: Address) -> Iterator[None]:
    """Adds the space's name to any `StoreDamaged` that the block raises."""
    try:
        yield
    except StoreDamaged as error:
        raise _with_space_name(error, address) from None


class SpaceWalk:
    """Visits many spaces, skips the damaged ones, and names them in one `StoreDamaged` when its block ends.

    with SpaceWalk() as walk:
        removed = sum(walk.visit(store.spaces(on_damage=walk.skip), sweep_one), Removed())
        store.scrub()
    """

    def __init__(self) -> None:
        self.skipped: dict[object, Damage] = {}

    def skip(self, damage: Damage) -> None:
        self.skipped.setdefault(damage.address or str(damage.error), damage)

    def visit(self, spaces: Iterable[Address], work: Callable[[Address], T]) -> list[T]:
        """The results of `work` in each undamaged space. Any error other than damage stops the walk."""
        results = []
        for address in spaces:
            try:
                results.append(work(address))
            except StoreDamaged as error:
                self.skip(Damage(address, _with_space_name(error, address)))
        return results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is None and self.skipped:
            errors = [str(each.error) for each in self.skipped.values()][:_NAMED_IN_AN_ERROR]
            raise StoreDamaged(
                f"Damage was skipped in {len(self.skipped):,} of the store's spaces or lists, and the work is "
                f"done everywhere else. {' '.join(errors)}"
            )
