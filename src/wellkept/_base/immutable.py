"""`@immutable`, which internal classes use in place of `@dataclass(frozen=True)`.

A frozen dataclass compiles six methods when it is defined, and sets each field through `object.__setattr__`. That
slows every start of a process, and makes an instance several times as slow to create. Here only `__init__` is
compiled, and it is mypy that refuses an assignment to a field.

Public classes are real frozen dataclasses, since their users may have no type checker.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """Makes a dataclass that is compared and hashed by its fields. Put `_: KW_ONLY` before keyword-only ones."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise `dataclass` spends time on writing one.
    made: Any = dataclass(cls, eq=False, repr=False)
    values = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def equals(self: T, other: object) -> object:
        return values(self) == values(other) if type(other) is type(self) else NotImplemented

    methods = {"__eq__": equals, "__hash__": lambda self: hash(values(self)), "__repr__": _describe}
    for name, method in methods.items():
        if vars(cls).get(name) is None:  # A class's own method stays.
            setattr(cls, name, method)
    return cls


def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
