"""Merging into a JSON value, and picking parts of it by path."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from wellkept.errors import InvalidInput

Path = str | Sequence[str]
"""Field names joined by dots, or a tuple of them where a name holds a dot."""

ABSENT: Any = object()


def merged(value: Any, patch: Any) -> Any:
    """Objects merge at every depth. Anything else, null included, replaces."""
    if not (isinstance(value, dict) and isinstance(patch, dict)):
        return patch
    return value | {name: merged(value.get(name), part) for name, part in patch.items()}


def steps(path: Path) -> list[str]:
    names = path.split(".") if isinstance(path, str) else path
    if not isinstance(names, Sequence) or not path or not all(isinstance(name, str) for name in names):
        raise InvalidInput(
            'A path is field names joined by dots, such as "address.city", or a tuple of names.'
        )
    return list(names)


def at(value: Any, names: Sequence[str]) -> Any:
    return reduce(
        lambda part, name: part.get(name, ABSENT) if isinstance(part, dict) else ABSENT, names, value
    )


def without(value: Any, names: Sequence[str]) -> Any:
    first, *rest = names
    if not isinstance(value, dict) or first not in value:
        return value
    if rest:
        return value | {first: without(value[first], rest)}
    return {name: part for name, part in value.items() if name != first}


def projection_steps(projection: str | Iterable[Path]) -> list[list[str]]:
    if not isinstance(projection, Iterable) or (
        isinstance(projection, Mapping) and not all(projection.values())
    ):
        raise InvalidInput('A projection lists the paths to keep, such as ["theme", "address.city"].')
    return [steps(path) for path in ([projection] if isinstance(projection, str) else projection)]


def projected(value: Any, paths: Iterable[Sequence[str]]) -> Any:
    """The same shape, with only those of these paths that exist."""
    kept: Any = {}
    for names in paths:
        if (part := at(value, names)) is not ABSENT:
            holder = reduce(lambda outer, name: outer.setdefault(name, {}), names[:-1], kept)
            holder[names[-1]] = part
    return kept
