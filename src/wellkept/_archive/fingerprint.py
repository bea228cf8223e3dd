"""Tells an unused backup, which a newer backup may replace, from a store that holds data of its own.

A backup is itself a store, so a mistyped command could replace live data with it. To prevent that, each backup
holds a hash of what callers have written. Opening, checking and reading the backup leave that hash unchanged.
"""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime

from wellkept._archive.format import CHAT_FIELDS, exported_marks
from wellkept._base.errors import StoreDamaged
from wellkept._base.values import dumps
from wellkept._engine.address import IDENTITY_ADDRESS, MALFORMED, Address
from wellkept._engine.directory import address_in, shards
from wellkept._engine.format import PARTITION
from wellkept._engine.head import HEAD_KEY, Head, new_token
from wellkept._engine.rows import scan_rows
from wellkept._engine.snapshot import ENTRIES, Snapshot, parse
from wellkept._engine.store import LISTED
from wellkept._memory.chats import all_headers
from wellkept.storage.keys import after, key
from wellkept.storage.port import Backend, Put

_KEY = key("backup")
_DERIVED_TYPES = ("prompt", "summary", "statement")


def mark_as_backup(store: Backend) -> None:
    store.commit(PARTITION, [Put(_KEY, _fingerprint(store))], new_token())


def is_unused_backup(store: Backend) -> bool:
    row = store.get(PARTITION, [_KEY]).get(_KEY)
    return row is not None and row.value == _fingerprint(store)


def _fingerprint(store: Backend) -> bytes:
    fingerprint = hashlib.sha256()
    listed = (address_in(row) for shard in shards(LISTED) for row in scan_rows(store, shard, "", after("")))
    # A read of mounted notes may create the identity, so that does not count as a write.
    for address in (each for each in listed if each != IDENTITY_ADDRESS):
        try:
            for data in _written_by_callers(store, address):
                fingerprint.update(address.partition.encode() + data)
        except (StoreDamaged, *MALFORMED):
            # A backup copies damaged rows as they are. In such a space, any change of the head counts as a write.
            for head in store.get(address.partition, [HEAD_KEY]).values():
                fingerprint.update(head.value)
    return fingerprint.hexdigest().encode()


def _written_by_callers(store: Backend, address: Address) -> Iterator[bytes]:
    """Leaves out what reading may change: the index, access counts, summaries and the state of prompts."""
    head = Head.load(store, address.partition)
    if head.stage == "published":  # A large write whose rows are not in place yet.
        yield head.commit.encode()
    if address.kind == "store":  # Record types, the service's keys and the like.
        prefix = key("in", head.epoch)
        rows = scan_rows(store, address.partition, prefix, after(prefix))
        yield from (
            row.key.encode() + row.value for row in rows if not row.key.startswith(prefix + key("journal"))
        )
        return
    snapshot = Snapshot(store, address.partition, head, datetime.now(UTC))
    yield from (data for _, data in snapshot.rows.scan(ENTRIES) if parse(data)["type"] not in _DERIVED_TYPES)
    yield from (dumps([header.get(name) for name in CHAT_FIELDS]) for header in all_headers(snapshot))
    yield from map(dumps, exported_marks(snapshot))
