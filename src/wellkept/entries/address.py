"""Whose a space is, and the partition that this gives it."""

from dataclasses import dataclass
from functools import cached_property

from wellkept.values import digest


@dataclass(frozen=True)
class Address:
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
