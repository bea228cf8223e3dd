"""One record: how it is stored, how paths address parts of its JSON, and how a template refers to it."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from wellkept._base.checks import checked_json
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB, JSONObject
from wellkept._engine.entry import StoredEntry
from wellkept._engine.retention import condition_for
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction, dependents
from wellkept._memory.record_types import RecordType
from wellkept._memory.schemas import Mismatch, SchemaMismatch, mismatches
from wellkept._secrets.redaction import SecretFilter

Path = str | Sequence[str]
"""Field names joined by dots, or a tuple of them where a name holds a dot."""

ABSENT: Any = object()
"""Stands for a record or a field that does not exist. None cannot, since it is JSON's null."""

_REFERENCE = lazy_regex(r"\{\{\s*+memory\.([^\s{}]++)\s*+\}\}")
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

MAX_RECORD_BYTES = MIB


@dataclass(frozen=True, slots=True)
class SavedRecord:
    """The result of writing a record.

    Attributes:
        value: The record's whole value after the write.
        mismatches: Where the value does not match the schema. It is always empty for a strict type.
    """

    value: Any
    mismatches: tuple[Mismatch, ...] = ()


@immutable
class RecordSlot:
    """Where one record is stored. A slot with no `kind` is a chat's scratchpad."""

    link: str
    chat: str | None
    kind: RecordType | None
    namespaces: JSONObject

    def stored(self, snapshot: Snapshot) -> StoredEntry | None:
        return next(iter(snapshot.follow([self.link])), None)

    def change(
        self, tx: Transaction, change: Callable[[Any], Any], filter_secrets: SecretFilter
    ) -> SavedRecord:
        """Stores `change(value)`.

        It gets `ABSENT` if there is no record, and may return `ABSENT` to write nothing.
        """
        old = self.stored(tx)
        value = change(checked_value(old.body) if old else ABSENT)
        if value is ABSENT:
            return SavedRecord(None)
        kind, value = self.kind, filter_secrets(checked_value(value), checked_value)
        found = mismatches(kind.schema, kind._model, value) if kind else ()
        if kind and kind.strict and found:
            raise SchemaMismatch(kind.name, found)
        record = StoredEntry(
            type="record",
            body=value,
            at=tx.now,
            chat=self.chat,
            key=kind.name if kind else None,
            metadata=self.namespaces,
            conditions=(condition_for(kind.retention if kind else None, tx.now, self.chat),),
        )
        tx.put(self.link, record)
        return SavedRecord(value, found)

    def forget_copies(self, tx: Transaction) -> None:
        """Removes the copies of the value in stored prompts and tool calls, which would keep a removed field alive."""
        if record := self.stored(tx):
            tx.forget(each for each in dependents(tx, [record.id]) if each.type == "prompt")
            tx.redact_copies(record)

    def delete(self, tx: Transaction) -> None:
        tx.forget(tx.follow([self.link], expired=True))


def checked_value(value: object) -> Any:
    dump = None if isinstance(value, type) else getattr(value, "model_dump", None)
    plain = dump(mode="json", by_alias=True, exclude_unset=True) if dump else value
    return checked_json(plain, "The record", max_bytes=MAX_RECORD_BYTES)


def merged(value: Any, patch: Any) -> Any:
    """Applies a patch. Objects are merged at every depth. Any other value, including null, replaces the old one."""
    if not (isinstance(value, dict) and isinstance(patch, dict)):
        return patch
    return value | {name: merged(value.get(name), part) for name, part in patch.items()}


def steps(path: Path) -> list[str]:
    """Splits a path into field names."""
    names = path.split(".") if isinstance(path, str) else path
    if not isinstance(names, Sequence) or not path or not all(isinstance(name, str) for name in names):
        raise InvalidInput(
            'A path is field names joined by dots, such as "address.city", or a tuple of names.'
        )
    return list(names)


def at(value: Any, names: Sequence[str]) -> Any:
    """The part of `value` at a path, or `ABSENT`."""
    return reduce(
        lambda part, name: part.get(name, ABSENT) if isinstance(part, dict) else ABSENT, names, value
    )


def without(value: Any, names: Sequence[str]) -> Any:
    """A copy of `value` without the field at a path."""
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
    """A copy of `value` with only these paths. Paths that do not exist are skipped."""
    kept: Any = {}
    for names in paths:
        if (part := at(value, names)) is not ABSENT:
            holder = reduce(lambda outer, name: outer.setdefault(name, {}), names[:-1], kept)
            holder[names[-1]] = part
    return kept


def expanded(template: str, value_of: Callable[[str], Any]) -> str:
    """Fills each `{{memory.name.path}}` in a template.

    Unset values become "", and values are never expanded again.
    """
    value_of = cache(value_of)

    def fill(reference: re.Match[str]) -> str:
        name, *path = reference[1].split(".")
        value = at(value_of(name), path)
        if value is ABSENT or value is None:
            return ""
        return as_line(value)[1:-1] if isinstance(value, str) else as_line(value)

    return _REFERENCE.sub(fill, template)


def as_line(value: object) -> str:
    """JSON on one line, so that a stored value cannot add a line that looks like the developer's instructions."""
    return json.dumps(value, ensure_ascii=False).translate(_LINE_BREAKS)
