"""How values are encoded for storage: exact JSON, digests that hide users' text, and times as sortable numbers."""

import dataclasses
import hashlib
import json
import zlib
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

JSONObject = dict[str, Any]

KIB = 1024
MIB = 1024 * KIB

_LARGEST_UNPACKED = 800
"""With its key and its version, a row of this size stays within a kilobyte."""
_MAX_INFLATED = 8 * MIB
"""Far more than any row that is packed. A damaged row could otherwise grow a thousandfold."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def to_bytes(text: str) -> bytes:
    """UTF-8 that also carries lone surrogates, so that any Python string comes back as it was."""
    return text.encode("utf-8", "surrogatepass")


def dumps(value: object) -> bytes:
    return to_bytes(_encode(value))


def loads(data: bytes) -> Any:
    return json.loads(data.decode("utf-8", "surrogatepass"))


def pack(value: object) -> bytes:
    """A JSON object, compressed if it is large. DynamoDB charges a write for each kilobyte that it starts.

    Use it only for rows with no remembered text, which must stay findable when a store's files are searched.
    """
    data = dumps(value)
    # zlib clears its tables on every call, so small ones make it several times as quick.
    if len(data) > _LARGEST_UNPACKED:
        compressor = zlib.compressobj(level=1, wbits=11, memLevel=4)
        return compressor.compress(data) + compressor.flush()
    return data


def unpack(data: bytes) -> Any:
    """Reverses `pack`. Raises `ValueError` or `zlib.error` if the row is damaged."""
    if not data.startswith(b"{"):
        decompressor = zlib.decompressobj()
        data = decompressor.decompress(data, _MAX_INFLATED)
        if not decompressor.eof:
            raise ValueError
    return loads(data)


def plain(value: object) -> object:
    """The `default` with which `json.dumps` writes the values that wellkept returns."""
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        return {name: getattr(value, name) for name in _public_fields(kind)}
    raise TypeError(f"{type(value).__name__} has no JSON form.")


@cache
def _public_fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if not field.name.startswith("_")]


def digest(*parts: object) -> str:
    """A hash of these JSON values, for use in a key in place of users' text."""
    return hashlib.blake2b(dumps(parts), digest_size=16).hexdigest()


def ticks(moment: datetime) -> int:
    """A time as microseconds since the year 1, for use in a key."""
    return max(0, (moment - datetime.min.replace(tzinfo=UTC)) // timedelta(microseconds=1))
