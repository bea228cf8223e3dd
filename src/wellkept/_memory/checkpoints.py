"""Stores an agent framework's checkpoints: its whole state after each step of a thread.

Successive states are mostly the same, so they are deduplicated. A large value is split by content-defined
chunking, and the chunks form a hash tree (a Merkle tree). A step stores only the chunks that changed, and the
tree nodes above them. Chunks and nodes are both called "parts".
"""

import hashlib
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, asdict, replace
from datetime import datetime
from itertools import chain, groupby
from typing import Any, NamedTuple

from wellkept._base.checks import checked_id
from wellkept._base.errors import LimitExceeded, StoreError
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB, digest, to_bytes
from wellkept._engine.entry import StoredEntry
from wellkept._engine.snapshot import Link, Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory.items import is_item
from wellkept.storage.keys import after, key

_WINDOW = 32
_SHORTEST, _LONGEST = 512, 16_384
_BOUNDARY_ONE_IN = 512
_FEWEST_NAMES, _MOST_NAMES = 4, 64
_HASH_TABLE = hashlib.shake_128(b"wellkept").digest(2 * 256)

MAX_VALUE_BYTES = 64 * MIB

_MAX_INLINE_BYTES = 1024
# A value's first bytes are kept inline. A serialised list starts with its length, which would otherwise change the
# first chunk at every step.
_PREFIX_BYTES = 12
# The secrets filter skips data that is marked as binary, so a restore cannot corrupt it.
_ENCODED = "data:application/octet-stream;base64,"

Part = str | list[str]
"""A chunk as encoded bytes, or a tree node as the hashes of its children."""
Reference = list[Any]
"""A stored value: its format, its first bytes, and the hashes of the parts that hold the rest."""

MAX_ID_BYTES = 100

_CHECKPOINTS = key("slot", "checkpoint")
_WRITES = key("slot", "write")
_PAGE = 16


def _chunks(data: bytes) -> Iterator[bytes]:
    """Splits data into chunks of about 1 KB.

    Boundaries depend on a rolling hash, so an insertion moves few of them.
    """
    import numpy as np

    sums = np.frombuffer(_HASH_TABLE, "<u2")[np.frombuffer(data, np.uint8)].cumsum(dtype=np.uint16)
    cuts = np.flatnonzero((sums[_WINDOW:] - sums[:-_WINDOW]) % _BOUNDARY_ONE_IN == 1) + _WINDOW
    return (data[span] for span in _spans(len(data), cuts.tolist(), _SHORTEST, _LONGEST))


def _hash_groups(names: list[str]) -> Iterator[list[str]]:
    """Splits a list of hashes into groups of about a dozen, with content-defined boundaries too."""
    cuts = [place for place, name in enumerate(names) if name[0] in "01"]
    return (names[span] for span in _spans(len(names), cuts, _FEWEST_NAMES, _MOST_NAMES))


def _spans(length: int, cuts: Sequence[int], shortest: int, longest: int) -> Iterator[slice]:
    start = 0
    while start < length:
        following = bisect_left(cuts, start + shortest)
        end = min(cuts[following] if following < len(cuts) else length, start + longest)
        yield slice(start, end)
        start = end


class Blob(NamedTuple):
    format: str
    data: bytes


class Packer:
    """Splits values into parts. This is done before the transaction that stores them, which may be retried."""

    def __init__(self) -> None:
        self.parts: dict[str, bytes | list[str]] = {}
        self.roots: list[str] = []

    def pack(self, blob: Blob) -> Reference:
        if len(blob.data) > MAX_VALUE_BYTES:
            raise LimitExceeded(
                f"A value in the state is larger than the limit of {MAX_VALUE_BYTES:,} bytes. "
                "Keep it elsewhere, and its name in the state."
            )
        if len(blob.data) <= _MAX_INLINE_BYTES:
            return [blob.format, _encoded(blob.data), []]
        names = [*map(self._add_part, _chunks(blob.data[_PREFIX_BYTES:]))]
        while len(groups := [*_hash_groups(names)]) > 1:
            names = [*map(self._add_part, groups)]
        self.roots += names
        return [blob.format, _encoded(blob.data[:_PREFIX_BYTES]), names]

    def _add_part(self, part: bytes | list[str]) -> str:
        if isinstance(part, bytes):
            name = hashlib.blake2b(part, digest_size=16, person=b"leaf").hexdigest()
        else:
            name = digest(part)
        self.parts[name] = part
        return name


class PartMissing(StoreError):
    pass


@immutable
class Parts:
    """The stored parts of one thread. If a part is stored, so are all its descendants."""

    prefix: str

    def store(self, tx: Transaction, packer: Packer) -> None:
        missing: list[str] = []
        names = packer.roots
        while names:
            held = {link.key for link in tx.links(map(self._link, names))}
            absent = [name for name in dict.fromkeys(names) if self._link(name) not in held]
            missing += absent
            names = _children(packer.parts[name] for name in absent)
        for name in dict.fromkeys(reversed(missing)):
            part = packer.parts[name]
            body = _encoded(part) if isinstance(part, bytes) else part
            tx.add(StoredEntry(type="part", key=name, body=body, at=tx.now), {self._link(name): None})

    def load(self, snapshot: Snapshot, references: Iterable[Reference]) -> list[Blob]:
        references = list(references)
        parts = self._reachable(snapshot, references)
        return [
            Blob(format, b"".join([_decoded(start), *_leaves(names, parts)]))
            for format, start, names in references
        ]

    def keep_only(self, tx: Transaction, references: Iterable[Reference]) -> None:
        """Deletes the parts that these references do not reach."""
        needed = {*map(self._link, self._reachable(tx, references))}
        tx.forget(tx.linked(link for link in tx.scan_links(self.prefix) if link.key not in needed))

    def _reachable(self, snapshot: Snapshot, references: Iterable[Reference]) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        names = {name for *_, roots in references for name in roots}
        while names:
            found = {str(each.key): each.body for each in snapshot.follow(map(self._link, names))}
            if len(found) < len(names):
                raise PartMissing("Part of a checkpoint is missing from the store. Restore it from a backup.")
            parts |= found
            names = {name for name in _children(found.values()) if name not in parts}
        return parts

    def _link(self, name: str) -> str:
        return self.prefix + key(name)


def _children(parts: Iterable[object]) -> list[str]:
    return [name for part in parts if isinstance(part, list) for name in part]


def _leaves(names: Iterable[str], parts: Mapping[str, Part]) -> Iterator[bytes]:
    for part in (parts[name] for name in names):
        yield from [_decoded(part)] if isinstance(part, str) else _leaves(part, parts)


def _encoded(data: bytes) -> str:
    return _ENCODED + b64encode(data).decode()


def _decoded(text: str) -> bytes:
    return b64decode(text.removeprefix(_ENCODED))


class CheckpointId(NamedTuple):
    thread: str
    namespace: str
    """A separate series of checkpoints within the thread, such as a subgraph's."""
    id: str
    """Later checkpoints have ids that sort later."""


@immutable
class Checkpoint:
    _: KW_ONLY
    place: CheckpointId
    parent: str | None
    run: str | None
    state: Reference
    metadata: Reference
    values: Sequence[tuple[str, Reference]]
    """Pairs of a channel's name and its value."""
    inherited: Sequence[str]
    """The channels that are rebuilt from its ancestors, back to the one that has their value."""

    @property
    def references(self) -> list[Reference]:
        return [self.state, self.metadata, *(value for _, value in self.values)]


class Write(NamedTuple):
    path: str
    task: str
    number: int
    """Its position among the task's writes. A write with a negative number may be overwritten."""
    channel: str
    value: Reference


def parts_of(thread: str) -> Parts:
    return Parts(key("slot", "part", digest(thread)))


def put(tx: Transaction, checkpoint: Checkpoint) -> None:
    link = _link(checkpoint.place)
    tx.forget(tx.follow([link]))
    links = [link] if checkpoint.run is None else [link, _run_prefix(checkpoint.run) + key(digest(link))]
    tx.add(StoredEntry(type="checkpoint", body=asdict(checkpoint), at=tx.now), dict.fromkeys(links))


def put_writes(tx: Transaction, place: CheckpointId, writes: Iterable[Write]) -> None:
    for write in writes:
        link = _writes_prefix(place) + key(digest(write.task, write.number))
        if write.number < 0 or not tx.links([link]):
            tx.put(link, StoredEntry(type="write", body={"place": place, "write": write}, at=tx.now))


def get(snapshot: Snapshot, place: CheckpointId) -> Checkpoint | None:
    return next(map(_checkpoint, snapshot.follow([_link(place)])), None)


def writes_after(snapshot: Snapshot, place: CheckpointId) -> list[Write]:
    """The writes made after a checkpoint, in the order in which they apply."""
    return sorted(map(_write, _under(snapshot, _writes_prefix(place))))


def newest_first(
    snapshot: Snapshot, thread: str | None, namespace: str | None = None, before: str | None = None
) -> Iterator[Checkpoint]:
    """Checkpoints, newest first. None stands for every thread, or every namespace."""
    stop = "" if before is None else _ordered(before)
    links: Iterable[Link]
    if thread is not None and namespace is not None:
        links = snapshot.scan_links(_prefix(thread, namespace), stop=stop, reverse=True, page=_PAGE)
    else:
        scanned = snapshot.scan_links(_CHECKPOINTS if thread is None else _prefix(thread))
        links = sorted(
            (each for each in scanned if not stop or _order(each) < stop), key=_order, reverse=True
        )
    return map(_checkpoint, snapshot.linked(links, page=_PAGE))


def is_part_of_a_thread(entry: StoredEntry) -> bool:
    """PenguiFlow's key-value items have the type "checkpoint" too, but are in no thread."""
    return entry.type in ("checkpoint", "write", "part") and entry.chat is None and not is_item(entry)


def listed(snapshot: Snapshot) -> Iterator[tuple[str, datetime]]:
    """Each thread's id, with the time of one of its checkpoints. It reads one entry for each thread."""
    seen = set()
    for table in (_CHECKPOINTS, _WRITES):
        start = ""
        while entry := next(snapshot.linked(snapshot.scan_links(table, start=start, page=1), page=1), None):
            thread = entry.body["place"][0]
            start = after(key(digest(thread)))
            if thread not in seen:
                seen.add(thread)
                yield thread, entry.at


def contents(snapshot: Snapshot, thread: str) -> Iterator[bytes]:
    """The bytes of each distinct value in the thread, newest first."""
    saved = (reference for each in newest_first(snapshot, thread) for reference in each.references)
    written = (_write(each).value for each in _under(snapshot, _writes_table(thread)))
    seen = set()
    for reference in chain(saved, written):
        if (name := digest(reference)) not in seen:
            seen.add(name)
            with suppress(PartMissing):  # It has been deleted meanwhile.
                yield parts_of(thread).load(snapshot, [reference])[0].data


def copy(tx: Transaction, source: str, target: str) -> None:
    parts = parts_of(target).prefix
    for part in _under(tx, parts_of(source).prefix):
        if not tx.links([link := parts + key(str(part.key))]):
            tx.add(part.with_new_id(), {link: None})
    for checkpoint in newest_first(tx, source):
        put(tx, replace(checkpoint, place=checkpoint.place._replace(thread=target)))
    for entry in _under(tx, _writes_table(source)):
        put_writes(tx, CheckpointId(target, *entry.body["place"][1:]), [_write(entry)])


def delete(tx: Transaction, threads: Iterable[str]) -> None:
    for thread in threads:
        for prefix in (_prefix(thread), _writes_table(thread), parts_of(thread).prefix):
            tx.forget(_under(tx, prefix))


def delete_runs(tx: Transaction, runs: Iterable[str]) -> None:
    _drop(tx, [_checkpoint(entry).place for run in runs for entry in _under(tx, _run_prefix(run))])


def prune(tx: Transaction, threads: Iterable[str]) -> None:
    """Deletes all but the latest checkpoint of each namespace, and the ancestors that it is rebuilt from."""
    for thread in threads:
        held = {each.place: each for each in newest_first(tx, thread)}
        latest = {each.place.namespace: each for each in reversed(held.values())}
        _drop(tx, held.keys() - {place for each in latest.values() for place in _needed(each, held)})


def _needed(checkpoint: Checkpoint, held: dict[CheckpointId, Checkpoint]) -> Iterator[CheckpointId]:
    lacking, step = set(checkpoint.inherited), checkpoint
    yield step.place
    while lacking and step.parent and (parent := held.get(step.place._replace(id=step.parent))):
        lacking -= {channel for channel, _ in parent.values}
        step = parent
        yield step.place


def _drop(tx: Transaction, places: Iterable[CheckpointId]) -> None:
    """Deletes checkpoints, their writes, and the parts that nothing else in their threads uses."""
    for thread, dropped in groupby(sorted(places), key=lambda place: place.thread):
        for place in dropped:
            tx.forget([*tx.follow([_link(place)]), *_under(tx, _writes_prefix(place))])
        saved = [reference for each in newest_first(tx, thread) for reference in each.references]
        written = [_write(each).value for each in _under(tx, _writes_table(thread))]
        parts_of(thread).keep_only(tx, saved + written)


def _under(snapshot: Snapshot, prefix: str) -> Iterator[StoredEntry]:
    return snapshot.linked(snapshot.scan_links(prefix))


def _checkpoint(entry: StoredEntry) -> Checkpoint:
    return Checkpoint(**entry.body | {"place": CheckpointId(*entry.body["place"])})


def _write(entry: StoredEntry) -> Write:
    return Write(*entry.body["write"])


def _prefix(*names: str) -> str:
    return _CHECKPOINTS + key(*map(digest, names))


def _link(place: CheckpointId) -> str:
    return _prefix(place.thread, place.namespace) + _ordered(place.id)


def _ordered(checkpoint_id: str) -> str:
    data = to_bytes(checked_id(checkpoint_id, "checkpoint's id"))
    if len(data) > MAX_ID_BYTES:
        raise LimitExceeded(f"A checkpoint's id is longer than the limit of {MAX_ID_BYTES} bytes.")
    return key(data.hex())


def _order(link: Link) -> str:
    return key(link.key.split("!")[-2])


def _writes_table(thread: str) -> str:
    return _WRITES + key(digest(thread))


def _writes_prefix(place: CheckpointId) -> str:
    return _writes_table(place.thread) + key(digest(place.namespace, place.id))


def _run_prefix(run: str) -> str:
    return key("slot", "run", digest(run))
