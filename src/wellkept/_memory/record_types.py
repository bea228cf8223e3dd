"""Record types: their schema, scope and retention, and the store that shares them between processes."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self, get_args

from wellkept._base.checks import MAX_DEPTH, checked_choice, checked_id, checked_json, checked_text
from wellkept._base.errors import InvalidInput, LimitExceeded, NotFound
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import KIB, MIB, JSONObject, digest
from wellkept._engine.address import Address
from wellkept._engine.retention import Retention, checked_retention
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.store import Store
from wellkept._engine.transaction import Transaction
from wellkept._memory.schemas import checked_schema, is_model
from wellkept.storage.keys import after, key

Scope = Literal["session", "user", "application"]

FROM_THE_HANDLE = ("tenant_id", "user_id", "session_id")
NAME = lazy_regex(r"[A-Za-z_][A-Za-z0-9_-]{0,47}")
_PLACEHOLDER = lazy_regex(r"\{(\w+)\}")

ADDRESS = Address("", "store", "record types")
MAX_FILE_BYTES = 4 * MIB
_TYPES = key("type")


@dataclass(frozen=True, slots=True)
class Namespace:
    """Divides a record type's scope further, so that there is a separate record for each value.

    Args:
        name: The namespace's name: up to 48 letters, digits, `_` or `-`.
        value: Fixed text such as "v1.0", or text with placeholders such as "{project}". `{tenant_id}`,
            `{user_id}` and `{session_id}` come from the handle. The caller passes any other to `record()`.
        description: What the namespace is for.

    Example:
        by_project = Namespace("project", "{project}")
        memory.define(RecordType("settings", schema={"type": "object"}, namespaces=[by_project]))
        ada.record("settings", project="apollo").set({"theme": "dark"})
    """

    name: str
    value: str
    description: str = ""

    def __post_init__(self) -> None:
        _check_name(self.name, "A namespace's name")
        checked_id(self.value, f"value of the namespace {self.name}")
        checked_text(self.description, "A description", max_bytes=4 * KIB)
        if {"{", "}"} & set(_PLACEHOLDER.sub("", self.value)):
            raise InvalidInput(f"The namespace {self.name} has a stray brace. Write a name as {{user_id}}.")


@dataclass(frozen=True, slots=True)
class RecordType:
    """Describes a kind of structured record, such as a user's preferences. Register it with `Memory.define`.

    Args:
        name: The name to pass to `record()`: up to 48 letters, digits, `_` or `-`.
        schema: A JSON Schema or a Pydantic model. The attribute always holds the JSON Schema.
        strict: If true, a value that does not match the schema raises `SchemaMismatch`. If false, it is stored
            and the mismatches are reported.
        scope: Whether there is one record for each chat ("session"), for each "user", or for the "application".
        retention: How long a record is kept after its last write.
        namespaces: Further divisions of the scope.
        display_name: A name for people. The default is `name`.
        description: What the record is for.
        label: Free text for your own use, such as hotpath, persistent or global.

    Example:
        memory.define(RecordType("userPrefs", schema={"type": "object"}))
        ada.record("userPrefs").set({"theme": "dark"})
    """

    name: str
    _: KW_ONLY
    schema: Any = field(hash=False)
    strict: bool = True
    scope: Scope = "user"
    retention: Retention | None = None
    namespaces: Sequence[Namespace] = ()
    display_name: str = ""
    description: str = ""
    label: str = ""
    _model: Any = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _check_name(self.name, "A record type's name")
        checked_choice(self.scope, "scope", get_args(Scope))
        if not isinstance(self.strict, bool):
            raise InvalidInput(f"strict must be true or false, not {self.strict!r}.")
        for name in ("display_name", "description", "label"):
            checked_text(getattr(self, name), name, max_bytes=4 * KIB)
        settled = {
            "_model": self.schema if is_model(self.schema) else None,
            "schema": checked_schema(self.schema, self.name),
            "retention": checked_retention(self.retention),
            "namespaces": _checked_namespaces(self.namespaces),
            "display_name": self.display_name or self.name,
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        if self.retention == Retention.session() and storage_scope(self) != "session":
            raise InvalidInput(f'{self.name} has session retention, so it needs scope="session".')

    def to_dict(self) -> JSONObject:
        """Returns the type as plain JSON values, which `from_dict` accepts."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        retention = self.retention and str(self.retention)
        return plain | {"retention": retention, "namespaces": [*map(asdict, self.namespaces)]}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Makes a type from plain values, such as those of a JSON or YAML file.

        Args:
            plain: The constructor's arguments by name. `name` and `schema` are required.
        """
        options = _options(cls, plain, required=("name", "schema"))
        if isinstance(options.get("scope"), str):
            options["scope"] = options["scope"].strip().lower()
        if isinstance(options.get("namespaces"), list):
            described = (
                _options(Namespace, each, required=("name", "value")) for each in options["namespaces"]
            )
            options["namespaces"] = [Namespace(**each) for each in described]
        return cls(**options)


def placeholders(namespace: Namespace) -> list[str]:
    """The names in braces in a namespace's value."""
    return _PLACEHOLDER.findall(namespace.value)


def storage_scope(kind: RecordType) -> Scope:
    """Where the type's records are stored: in the narrowest scope that they depend on, so they are deleted with it."""
    names = {name for each in kind.namespaces for name in placeholders(each)}
    if kind.scope == "session" or "session_id" in names:
        return "session"
    return "user" if "user_id" in names else kind.scope


def filled(kind: RecordType, given: Mapping[str, str]) -> dict[str, list[str]]:
    """Each namespace's values for one call.

    Values from the handle are left out, since `storage_scope` accounts for them.
    """
    allowed = {name for each in kind.namespaces for name in placeholders(each) or [each.name]} - {
        *FROM_THE_HANDLE
    }
    for name in given.keys() - allowed:
        fix = (
            "It comes from the handle."
            if name in FROM_THE_HANDLE
            else f"It takes: {', '.join(sorted(allowed)) or 'none'}."
        )
        raise InvalidInput(f"{kind.name} has no namespace value {name} that a caller may give. {fix}")
    values = {}
    for each in kind.namespaces:
        wanted = [name for name in placeholders(each) if name not in FROM_THE_HANDLE]
        for name in set(wanted) - given.keys():
            raise InvalidInput(
                f"The namespace {each.name} of {kind.name} is unfilled. Pass {name}=... to record()."
            )
        values[each.name] = (
            [given[name] for name in wanted] if placeholders(each) else [given.get(each.name, each.value)]
        )
    return values


def layout(kind: RecordType) -> object:
    """The settings that decide where a type's records are stored.

    A fixed value is not one: a caller can override it.
    """
    return kind.scope, {each.name: placeholders(each) for each in kind.namespaces}


def _check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InvalidInput(
            f"{what} is up to 48 letters, digits, _ or -, and begins with a letter: not {name!r}."
        )


def _checked_namespaces(namespaces: object) -> tuple[Namespace, ...]:
    if not isinstance(namespaces, list | tuple) or not all(
        isinstance(each, Namespace) for each in namespaces
    ):
        raise InvalidInput('namespaces must be a list such as [Namespace("app_version", "v1.0")].')
    if len({each.name for each in namespaces}) < len(namespaces):
        raise InvalidInput("Two namespaces have the same name. Rename one.")
    return tuple(namespaces)


def _options(cls: Any, plain: object, *, required: tuple[str, ...]) -> JSONObject:
    known = [each.name for each in fields(cls) if each.init]
    if not isinstance(plain, Mapping):
        raise InvalidInput(f"A {cls.__name__} is described by a mapping with {' and '.join(required)}.")
    options = {str(name).strip().lower(): value for name, value in plain.items() if value is not None}
    for name in options.keys() - set(known):
        raise InvalidInput(f"A {cls.__name__} has no setting {name!r}. It has {', '.join(known)}.")
    for name in set(required) - options.keys():
        raise InvalidInput(f"A {cls.__name__} needs a {name}.")
    return options


class RecordTypeStore:
    """Stores the record types of a whole store, in one partition of their own."""

    def __init__(self, store: Store) -> None:
        self._space_store = store.space_store(ADDRESS)
        self._defined_here: dict[str, RecordType] = {}
        """The types defined in this process. They may have a Pydantic model, which cannot be stored."""

    def define(self, kinds: Sequence[RecordType]) -> None:
        if not all(isinstance(kind, RecordType) for kind in kinds):
            raise InvalidInput("define() takes a RecordType. To read a file of them, use define_from().")

        def decide(tx: Transaction) -> None:
            for kind in kinds:
                old = _stored(tx, kind.name)
                if old and layout(old) != layout(kind):
                    raise InvalidInput(
                        f"{kind.name} is already defined with another scope or other namespaces, and its records "
                        "could no longer be found. Define the new layout under a new name."
                    )
                if old != kind:
                    tx.set_value(_row(kind.name), kind.to_dict())

        self._space_store.write(decide)
        self._defined_here |= {kind.name: kind for kind in kinds}

    def get(self, name: str) -> RecordType:
        kind = _stored(self._space_store.read(), checked_id(name, "record type's name"))
        if kind is None:
            nearest = get_close_matches(name, [each.name for each in self.all()], n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]}?" if nearest else "Define it first, with memory.define()."
            raise NotFound(f"There is no record type {name[:60]!r}. {hint}")
        return here if (here := self._defined_here.get(name)) and here == kind else kind

    def all(self) -> list[RecordType]:
        stored = (_parsed(data) for _, data in self._space_store.read().rows.scan(_TYPES))
        return sorted(stored, key=lambda kind: kind.name)

    def listed_after(self, mark: str, page: int) -> Iterator[tuple[str, RecordType]]:
        """The types in stored order, each with a cursor. Pass one as `mark` to continue after it, or "" to start."""
        rows = self._space_store.read().rows.scan(_TYPES, start=mark and after(mark), page=page)
        return ((name.removeprefix(_TYPES), _parsed(data)) for name, data in rows)


def read_types(path: str | os.PathLike[str]) -> list[RecordType]:
    """Reads a JSON or YAML file that holds one type or a list of them."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput("define_from() takes the path of a JSON or YAML file. For one type, use define().")
    described = checked_json(_load(Path(path)), f"The file {path}", max_bytes=MAX_FILE_BYTES)
    kinds: list[RecordType] = []
    try:
        kinds.extend(map(RecordType.from_dict, described if isinstance(described, list) else [described]))
    except InvalidInput as error:
        raise InvalidInput(f"{path}, type {len(kinds) + 1}: {error}") from None
    if len({kind.name for kind in kinds}) < len(kinds):
        raise InvalidInput(f"{path} defines one name twice. Rename or remove one of them.")
    return kinds


def _load(path: Path) -> object:
    import yaml

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) <= MAX_FILE_BYTES:
            return json.loads(data) if path.suffix.lower() == ".json" else yaml.safe_load(data)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise LimitExceeded(f"{path} is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    # PyYAML raises these for a value that does not fit its tag.
    except (LookupError, AttributeError):
        raise InvalidInput(
            f"{path} has a value that does not fit its tag, such as !!bool. Remove the tag."
        ) from None
    except (ValueError, yaml.YAMLError) as error:
        raise InvalidInput(f"{path} is not valid JSON or YAML: {' '.join(str(error).split())}") from None
    raise LimitExceeded(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it.")


def _row(name: str) -> str:
    return _TYPES + key(digest(name))


def _stored(snapshot: Snapshot, name: str) -> RecordType | None:
    data = snapshot.rows.get([_row(name)]).get(_row(name))
    return _parsed(data) if data else None


@lru_cache(maxsize=256)
def _parsed(data: bytes) -> RecordType:
    return RecordType.from_dict(parse(data))
