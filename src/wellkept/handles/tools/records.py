"""The model's tools for records: a get and a set for each type."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from wellkept.errors import InvalidInput
from wellkept.handles.chat import Chat
from wellkept.handles.records import ChosenRecords, Record, chosen_records
from wellkept.handles.tools.notes import page
from wellkept.records import documents
from wellkept.records.templates import as_line
from wellkept.records.types import RecordType, home
from wellkept.tooling import Tool, ToolError
from wellkept.tooling.arguments import Check, from_schema
from wellkept.values import JSONObject

if TYPE_CHECKING:
    from wellkept.handles.space import Space

_DEFINITIONS = ("$defs", "definitions")
_UNSET = {"type": ["array", "null"], "items": {"type": "string"}}


def record_tools(space: "Space", chat: Chat | None, chosen: ChosenRecords | None) -> Iterator[Tool]:
    """What the whole tenant shares gets a set tool only if it is chosen, since one user's model could alter it."""
    named = (chat or space).record
    for record in (
        _reachable(space, named) if chosen is None else chosen_records(chosen, named, space._ledger)
    ):
        kind = record._locate()[1].kind or RecordType(
            "scratchpad", schema={"type": "object"}, scope="session"
        )
        yield _getter(record, kind)
        if chosen is not None or home(kind) != "application":
            yield _setter(record, kind)


def _reachable(space: "Space", named: Callable[[str], Record]) -> Iterator[Record]:
    """Leaves out the types that need a chat when there is none, or a namespace value from the caller."""
    for kind in space._core.record_types.all():
        record = named(kind.name)
        with suppress(InvalidInput):
            record._locate()
            yield record


def _getter(record: Record, kind: RecordType) -> Tool:
    def get(fields: list[str] | None = None, offset: int | None = None) -> str:
        value = record.get(fields or None)
        return "Nothing is stored yet." if value is None else page(as_line(value), offset)

    how = 'Gives JSON: all of it, or only some fields, such as "a.b".'
    return Tool.of(get, name=f"get_{kind.name}", description=f"Read {_title(kind)} {how}", read_only=True)


def _setter(record: Record, kind: RecordType) -> Tool:
    def set_(value: object = None, unset: list[str] | None = None) -> str:
        patch, removals = _without_nulls(value), [*map(documents.steps, unset or ())]
        if patch is None and not removals:
            raise ToolError("Nothing was given to change. Put fields in value, or their names in unset.")

        def change(stored: object) -> object:
            if isinstance(stored, dict) and not isinstance(patch, dict | None):
                raise ToolError("value must be an object of the fields that change, not text or a list.")
            kept = reduce(documents.without, removals, stored)
            return kept if patch is None else documents.merged(kept, patch)

        saved = record._change(change, removes=bool(removals))
        faults = "; ".join(map(str, saved.mismatches))
        return page(f"Saved, though it does not match the schema: {faults}." if faults else "Saved.", 0)

    how = 'Send only the fields that change; null changes nothing. To remove fields, list them in unset, as "a.b".'
    name, description = f"set_{kind.name}", f"Update {_title(kind)} {how}"
    return Tool(name, description, _parameters(kind.schema), set_, destructive=True, _check=_any_patch())


@cache
def _any_patch() -> Check:
    """The model is shown the type's schema, but it is the merged value that must match it, so the record checks."""
    return from_schema(_parameters({}), "set")


def _title(kind: RecordType) -> str:
    return " ".join(f"the record {kind.display_name}. {kind.description}".split())


def _without_nulls(value: object) -> object:
    """Models fill the fields that they do not mean to change with null. Gives None if nothing else is left."""
    if not isinstance(value, dict) or not value:
        return value
    parts = {name: _without_nulls(part) for name, part in value.items()}
    return {name: part for name, part in parts.items() if part is not None} or None


def _parameters(schema: JSONObject) -> JSONObject:
    """The schema goes under `value`, and its definitions to the top, where providers look for them."""
    moved = _with_references_moved(schema)
    definitions = {name: moved.pop(name) for name in _DEFINITIONS if name in moved}
    value = {name: part for name, part in _optional(moved).items() if name not in ("$schema", "$id")}
    properties = {"value": value, "unset": _UNSET}
    return {"type": "object", "properties": properties, "additionalProperties": False} | definitions


def _optional(schema: Any) -> Any:
    """Objects merge, so a patch need not repeat their required fields."""
    if not isinstance(schema, dict):
        return schema
    relaxed = {name: part for name, part in schema.items() if name != "required"}
    if "properties" in schema:
        relaxed["properties"] = {name: _optional(part) for name, part in schema["properties"].items()}
    return relaxed


def _with_references_moved(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_with_references_moved, schema)]
    if not isinstance(schema, dict):
        return schema
    moved = {name: _with_references_moved(part) for name, part in schema.items()}
    if isinstance(reference := schema.get("$ref"), str):
        root, *steps = reference.split("/")
        if root == "#" and not (steps and steps[0] in _DEFINITIONS):
            moved["$ref"] = "/".join(["#/properties/value", *steps])
    return moved
