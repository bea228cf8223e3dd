"""The format of an export: JSON lines between a header and a footer with a checksum.

This module holds what exporting and restoring share. `shapes` lists the fields of each type of line.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from wellkept._base.checks import checked_count
from wellkept._base.errors import InvalidInput, LimitExceeded, SecretRefused
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB, JSONObject, dumps
from wellkept._engine.entry import CONDITION_KEYS, DEFAULT_IMPORTANCE, SEARCHABLE, KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.transaction import Transaction
from wellkept._memory.chats import ChatLog
from wellkept.storage.keys import key
from wellkept.storage.port import MAX_KEY_LENGTH

VERSION = 2
MAX_LINE_BYTES = 128 * MIB

HEADER, _FOOTER = "wellkept_export", "end"
_AGAIN = "Nothing was restored. Use an unchanged copy of the export, or export again."
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
# JSON allows these as they are, but they break lines, act on a terminal, or have no form in UTF-8.
_UNSAFE = lazy_regex(r"[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
_SURROGATE_PAIR = lazy_regex(r"[\ud800-\udbff][\udc00-\udfff]")

POSITIONS = ("extracted", "recapped")
"""Background jobs' progress. Each is a `seq` in the head's state, and is exported as a flag on every line up to
it.
"""

CHAT_FIELDS = ("id", "title", "started_at", "updated_at", "family", "trimmed_shared", "private")
"""The fields of a chat's header that are exported unchanged."""
_DEFAULTS: JSONObject = {
    "metadata": {},
    "importance": DEFAULT_IMPORTANCE,
    "pinned": False,
    "dated": True,
    "private": False,
    "learned": False,
}

MARK_TYPES = ("idempotency_key", "imported", "started_call", "retention", "privacy")
"""The types of line for marks: small rows that are not entries, such as idempotency keys."""

SLOTS = key("slot")
"""The key prefix for the links of slots that belong to no chat. Such a link's key must hold no `seq`."""

_OWN_TYPES = (*SEARCHABLE, "record", "summary", "prompt")
_OWN_ATTACHMENTS = ("record", "summary", "prompt", "pause")
_LINK = lazy_regex(r"(?:[0-9A-Za-z_-]*!)+")
_MAX_LINK_LENGTH = MAX_KEY_LENGTH - 16  # Leaves room for the epoch's prefix.


class _Checksum:
    """Counts and hashes lines in their canonical form, so that spacing and line ends in a file do not matter."""

    def __init__(self) -> None:
        self._lines = 0
        self._hash = hashlib.sha256()

    def add(self, line: JSONObject) -> str:
        text = _text(line)
        self._lines += 1
        self._hash.update(text.encode())
        return text

    def footer(self) -> JSONObject:
        return {"type": _FOOTER, "lines": self._lines, "sha256": self._hash.hexdigest()}


def framed(lines: Iterable[JSONObject]) -> Iterator[str]:
    """The text of an export: a header, these lines, and a footer."""
    checksum = _Checksum()
    yield checksum.add({"type": HEADER, "version": VERSION})
    yield from map(checksum.add, lines)
    yield _text(checksum.footer())


def is_export(start: bytes) -> bool:
    """Whether a file that starts with these bytes has an export's header."""
    try:
        return bool(next(filter(None, map(_parsed, start.splitlines())), {}).get("type") == HEADER)
    except InvalidInput:
        return False


def unframe(texts: Iterable[str | bytes], name: str, take: Callable[[JSONObject], object]) -> None:
    """Calls `take` with each line between the header and the footer. The export is complete only if this
    returns.
    """
    checksum, last, ended = _Checksum(), 0, False
    for number, text in enumerate(texts, 1):
        try:
            if line := _parsed(text):
                if ended:
                    raise InvalidInput("There is more after the export's footer. Keep one export in a file.")
                if not last:
                    _check_header(line)
                elif ended := line["type"] == _FOOTER:
                    _check_footer(line, checksum.footer())
                else:
                    take(line)
                checksum.add(line)
                last = number
        except InvalidInput as error:
            kind = next(
                each for each in (SecretRefused, LimitExceeded, InvalidInput) if isinstance(error, each)
            )
            raise kind(f"{name}, line {number}: {error}") from None
    if not last:
        raise InvalidInput(f"{name} is empty. {_AGAIN}")
    if not ended:
        raise InvalidInput(f"{name}, line {last}: The export is truncated here, before its footer. {_AGAIN}")


def _text(line: JSONObject) -> str:
    text = _encode(line)
    if _UNSAFE.search(text):
        # JSON reads two escaped halves as one character, so they are written as that from the start.
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(json.dumps(pair[0])), text)
        text = _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text)
    return text + "\n"


def _parsed(text: object) -> JSONObject:
    """Empty for a blank line."""
    if not isinstance(text, str | bytes):
        raise InvalidInput(f"A line of an export is text, not {type(text).__name__}.")
    if len(text) > MAX_LINE_BYTES:
        raise LimitExceeded(f"This is longer than the limit of {MAX_LINE_BYTES // MIB} MiB. {_AGAIN}")
    try:
        text = (text.decode() if isinstance(text, bytes) else text).lstrip("\ufeff").strip()
        line = json.loads(text) if text else {}
    except UnicodeDecodeError:
        raise InvalidInput(
            f"This is not UTF-8 text, so the export is damaged or re-encoded. {_AGAIN}"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidInput(
            f"This is not one JSON value, so the export is truncated or damaged. {_AGAIN}"
        ) from None
    if text and not (isinstance(line, dict) and "type" in line):
        raise InvalidInput("This is no line of a wellkept export: each is a JSON object with a type.")
    return line


def _check_header(line: JSONObject) -> None:
    if line["type"] != HEADER:
        raise InvalidInput(f'This is not a wellkept export, which begins with {{"type": "{HEADER}", ...}}.')
    if checked_count(line.get("version"), "The export's version") > VERSION:
        raise InvalidInput(
            f"The export has version {line['version']}, which is newer than the version {VERSION} that this "
            "wellkept reads. Upgrade wellkept."
        )
    if line.keys() != {"type", "version"}:
        raise InvalidInput(f"The header is damaged. {_AGAIN}")


def _check_footer(found: JSONObject, expected: JSONObject) -> None:
    if found.get("lines") != expected["lines"]:
        raise InvalidInput(
            f"The footer counts other than the {expected['lines']:,} lines before it, so the export is "
            f"damaged: lines are missing or were added. {_AGAIN}"
        )
    if found != expected:
        raise InvalidInput(f"The checksum differs, so a line before this is damaged or was edited. {_AGAIN}")


def line_of(type: str, entry: StoredEntry, **own: object) -> JSONObject:
    """An entry's line, with the fields in `own`. Fields that are None or hold their defaults are left out."""
    line = {"type": type, "id": entry.id, "at": entry.at.isoformat(), "chat": entry.chat, **own}
    if entry.ended_at:
        line |= {"ended_at": entry.ended_at.isoformat(), "ended_except": list(entry.ended_except) or None}
    if entry.conditions != (KeepCondition(),):
        line["grounds"] = [_condition_fields(condition) for condition in entry.conditions]
    return {name: value for name, value in line.items() if value is not None or name in ("value", "body")}


def attributes_of(entry: StoredEntry) -> JSONObject:
    """The entry's metadata, importance, kind and flags, where they differ from the defaults."""
    usual = _DEFAULTS | {"kind": _usual_kind(entry.type)}
    return {name: getattr(entry, name) for name in usual if getattr(entry, name) != usual[name]}


def stored_entry_of(line: JSONObject, type: str, body: object, **own: Any) -> StoredEntry:
    """The reverse of `line_of`."""
    shared = {name: line[name] for name in (*_DEFAULTS, "chat", "key", "path", "copies") if name in line}
    shared["withheld"] = tuple(line.get("withheld", ()))
    if "ended_at" in line:
        shared["ended_at"] = datetime.fromisoformat(line["ended_at"])
        shared["ended_except"] = tuple(line.get("ended_except", ()))
    return StoredEntry(
        type=type,
        body=body,
        id=line["id"],
        at=datetime.fromisoformat(line["at"]),
        kind=line.get("kind", _usual_kind(type)),
        conditions=_conditions(line),
        **shared | own,
    )


def _conditions(line: JSONObject) -> tuple[KeepCondition, ...]:
    blank = dict(zip(CONDITION_KEYS, KeepCondition().to_json(), strict=True))
    return tuple(KeepCondition.from_json([*(blank | each).values()]) for each in line.get("grounds", [{}]))


def _condition_fields(condition: KeepCondition) -> JSONObject:
    named = zip(CONDITION_KEYS, condition.to_json(), strict=True)
    return {name: value for name, value in named if value}


def _usual_kind(type: str) -> str:
    return "episodic" if type == "message" else "semantic"


def exported_marks(snapshot: Snapshot) -> Iterator[JSONObject]:
    for table in ("once", "aside"):
        for name, data in snapshot.rows.scan(key(table)):
            match name.split("!")[:-1]:
                case ["once", digest]:
                    yield {"type": "idempotency_key", "hash": digest, "ids": parse(data)}
                case [_, chat, "once", digest]:
                    yield {"type": "idempotency_key", "chat_hash": chat, "hash": digest, "ids": parse(data)}
                case [_, chat, "imported", digest]:
                    line = {"line": parse(data)} if data else {}
                    yield {"type": "imported", "chat_hash": chat, "hash": digest} | line
                case [_, chat, "started"]:
                    yield {"type": "started_call", "chat_hash": chat, "call": parse(data)}
                case [_, chat, "retention"]:
                    yield {"type": "retention", "chat_hash": chat, "retention": parse(data)}
                case [_, chat, "private"]:
                    yield {"type": "privacy", "chat_hash": chat}


def restore_marks(tx: Transaction, lines: Sequence[JSONObject]) -> None:
    rows = dict(map(_row, lines))
    for name in rows.keys() - tx.rows.get(rows).keys():
        tx.rows.put(name, rows[name])


def _row(line: JSONObject) -> tuple[str, bytes]:
    chat = key("aside", line["chat_hash"]) if "chat_hash" in line else ""
    if line["type"] == "idempotency_key":
        return chat + key("once", line["hash"]), dumps(line["ids"])
    if line["type"] == "imported":
        return chat + key("imported", line["hash"]), dumps(line["line"]) if "line" in line else b""
    if line["type"] == "retention":
        return chat + key("retention"), dumps(line["retention"])
    if line["type"] == "privacy":
        return chat + key("private"), dumps(True)
    return chat + key("started"), dumps(line["call"])


def is_slot(entry_type: str, chat: str | None, links: list[str]) -> bool:
    """Whether an entry can be exported as a slot: a generic line that carries its body and links unchanged.

    Its type must have no line of its own, and none of its links may overwrite a row that has another purpose.
    """
    allowed, reserved = [SLOTS], []
    if chat is not None:
        allowed.append(ChatLog(chat).attachment_key())
        reserved = [ChatLog(chat).attachment_key(name) for name in _OWN_ATTACHMENTS]
    return entry_type not in _OWN_TYPES and all(
        _LINK.fullmatch(link)
        and len(link) <= _MAX_LINK_LENGTH
        and link.startswith(tuple(allowed))
        and not link.startswith(tuple(reserved))
        for link in links
    )
