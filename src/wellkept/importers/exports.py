"""What the exports of chat products have in common: a conversation is a tree, and one branch of it counts."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from wellkept.checks import checked_id
from wellkept.errors import InvalidInput, LimitExceeded
from wellkept.importers.found import MAX_TITLE_CHARS, Finding, Found, LeftOut
from wellkept.importers.times import own_time
from wellkept.messages import accept
from wellkept.values import JSONObject, digest

Said = tuple[JSONObject, list[JSONObject | LeftOut]]
"""A message of the export, and what it becomes in the OpenAI Chat format."""

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def conversation(
    chat: str, record: JSONObject, title: object, said: Iterable[Said], *, times: bool
) -> Iterator[Finding]:
    chat = checked_id(chat, "chat id")
    name = title[:MAX_TITLE_CHARS] if isinstance(title, str) else None
    at: datetime | None = own_time(record) if times else None
    kept = 0
    for source, results in said:
        at = (own_time(source) if times else None) or at
        for part, message in enumerate(results):
            checked = message if isinstance(message, LeftOut) else _accepted(message)
            if isinstance(checked, LeftOut):
                yield checked
            else:
                kept += 1
                yield Found(
                    chat, name_of(source.get("id") or source.get("uuid") or checked, part), checked, at, name
                )
    if not kept:
        yield LeftOut.EMPTY_CONVERSATIONS


def branch(parents: Mapping[str, object], leaf: str) -> list[str]:
    """From the root down to `leaf`. A missing parent or a loop ends the walk."""
    path: dict[str, None] = {}
    node: object = leaf
    while isinstance(node, str) and node in parents and node not in path:
        path[node] = None
        node = parents[node]
    return list(reversed(path))


def tool_call(call_id: str, name: object, arguments: object) -> JSONObject:
    plain = arguments if isinstance(arguments, dict) else {"input": arguments}
    function = {"name": _NOT_IN_A_NAME.sub("_", str(name))[:64], "arguments": as_text(plain)}
    return {"id": call_id, "type": "function", "function": function}


def as_text(value: object) -> str:
    """Content of a type that is not known is kept as its JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def name_of(*fields: object) -> str:
    """A digest of an export's fields, which may hold NaN."""
    return digest(as_text(fields))


def an_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def a_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects_in(values: object, what: str) -> list[JSONObject]:
    if not isinstance(values, list) or not all(isinstance(each, dict) for each in values):
        raise InvalidInput(f"{what} is not a list of objects, so the export is damaged. Download it again.")
    return values


def _accepted(message: JSONObject) -> JSONObject | LeftOut:
    try:
        return accept(message)
    except LimitExceeded:
        return LeftOut.OVERSIZED_MESSAGES
