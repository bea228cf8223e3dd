"""What a record is: its schema, whose it is, how it is subdivided and how long it is kept."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from typing import Any, Literal, Self, get_args

from wellkept.checks import checked_choice, checked_id, checked_text
from wellkept.entries.retention import Retention, checked_retention
from wellkept.errors import InvalidInput
from wellkept.records.schemas import checked_schema, is_model
from wellkept.values import KIB, JSONObject

Scope = Literal["session", "user", "application"]

FROM_THE_HANDLE = ("tenant_id", "user_id", "session_id")
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,47}")
_BLANK = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, slots=True)
class Namespace:
    """Subdivides a scope. `value` is static, as "v1.0", or holds names in braces that each call fills.

    `{tenant_id}`, `{user_id}` and `{session_id}` come from the handle, and any other name from the caller.
    """

    name: str
    value: str
    description: str = ""

    def __post_init__(self) -> None:
        _check_name(self.name, "A namespace's name")
        checked_id(self.value, f"value of the namespace {self.name}")
        checked_text(self.description, "A description", max_bytes=4 * KIB)
        if {"{", "}"} & set(_BLANK.sub("", self.value)):
            raise InvalidInput(f"The namespace {self.name} has a stray brace. Write a name as {{user_id}}.")


@dataclass(frozen=True, slots=True)
class RecordType:
    """`schema` is a JSON Schema or a Pydantic model; afterwards it is always the JSON Schema.

    A strict type refuses what the schema refuses. Otherwise the value is stored, and mismatches are reported.
    `label` is free text, such as hotpath, persistent or global.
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
        if self.retention == Retention.session() and home(self) != "session":
            raise InvalidInput(f'{self.name} has session retention, so it needs scope="session".')

    def to_dict(self) -> JSONObject:
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        retention = self.retention and str(self.retention)
        return plain | {"retention": retention, "namespaces": [*map(asdict, self.namespaces)]}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        options = _options(cls, plain, required=("name", "schema"))
        if isinstance(options.get("scope"), str):
            options["scope"] = options["scope"].strip().lower()
        if isinstance(options.get("namespaces"), list):
            described = (
                _options(Namespace, each, required=("name", "value")) for each in options["namespaces"]
            )
            options["namespaces"] = [Namespace(**each) for each in described]
        return cls(**options)


def blanks(namespace: Namespace) -> list[str]:
    return _BLANK.findall(namespace.value)


def home(kind: RecordType) -> Scope:
    """Where its records are kept: with the narrowest thing that they depend on, so that they go when it does."""
    names = {name for each in kind.namespaces for name in blanks(each)}
    if kind.scope == "session" or "session_id" in names:
        return "session"
    return "user" if "user_id" in names else kind.scope


def filled(kind: RecordType, given: Mapping[str, str]) -> dict[str, list[str]]:
    """Each namespace's values for one call. Those from the handle are left out: `home` stands for them."""
    allowed = {name for each in kind.namespaces for name in blanks(each) or [each.name]} - {*FROM_THE_HANDLE}
    for name in given.keys() - allowed:
        fix = (
            "It comes from the handle."
            if name in FROM_THE_HANDLE
            else f"It takes: {', '.join(sorted(allowed)) or 'none'}."
        )
        raise InvalidInput(f"{kind.name} has no namespace value {name} that a caller may give. {fix}")
    values = {}
    for each in kind.namespaces:
        wanted = [name for name in blanks(each) if name not in FROM_THE_HANDLE]
        for name in set(wanted) - given.keys():
            raise InvalidInput(
                f"The namespace {each.name} of {kind.name} is unfilled. Pass {name}=... to record()."
            )
        values[each.name] = (
            [given[name] for name in wanted] if blanks(each) else [given.get(each.name, each.value)]
        )
    return values


def layout(kind: RecordType) -> object:
    """What decides where a type's records are found. A static value is no part of it: a caller can name any."""
    return kind.scope, {each.name: blanks(each) for each in kind.namespaces}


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
