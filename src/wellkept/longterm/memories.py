"""Storing memories so that a repeat is one memory, and a key has one value at any time."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from wellkept.entries import Envelope, Ground, Link, Snapshot, Transaction
from wellkept.entries.retention import Retention, ground_for
from wellkept.errors import NotFound
from wellkept.longterm import uses
from wellkept.recall.analysis import choices, label
from wellkept.storage.keys import key
from wellkept.values import JSONObject, digest, ticks

ALL = key("memory")


def remember(tx: Transaction, memory: Envelope) -> Envelope:
    """Stores the memory, or adds its grounds to one that says the same. Returns what is stored."""
    if memory.key is not None:
        return _set_value(
            tx, replace(memory, grounds=tuple(replace(g, at=memory.at) for g in memory.grounds))
        )
    for twin in _twins(tx, memory):
        if twin.key is None or twin == next(_values_until(tx, twin.key, None), None):
            return tx.revise(twin, _merged(twin, memory))
    return add(tx, memory)


def remember_from(
    tx: Transaction, memory: Envelope, ids: Sequence[str], retention: Retention | None
) -> Envelope:
    sources = tx.find(ids)
    if len(sources) < len(set(ids)):
        raise NotFound(
            "A source is not an entry of this space, or has been forgotten. Pass ids from this space."
        )
    ground = Ground.on(sources, ground_for(retention, tx.now, None).expires_at)
    return remember(tx, replace(memory, grounds=(ground,)))


def add(tx: Transaction, memory: Envelope) -> Envelope:
    """Stores the memory as it is."""
    links = [ALL + key(tx.next_seq), _said_prefix(memory) + key(tx.next_seq)]
    if memory.key is not None:
        links.append(_values_prefix(memory.key) + key(ticks(memory.at), tx.next_seq))
    return tx.add(memory, dict.fromkeys(links))


def listed(snapshot: Snapshot) -> Iterator[Link]:
    return snapshot.scan_links(ALL)


def matches(metadata: JSONObject, where: JSONObject) -> bool:
    held = {label(*pair) for pair in metadata.items()}
    return not any(held.isdisjoint(choices(*item)) for item in where.items())


def recent_keys(snapshot: Snapshot, memories: int) -> list[str]:
    """The keys among the newest so many memories."""
    newest = islice(snapshot.scan_links(ALL, reverse=True, page=memories), memories)
    return list(dict.fromkeys(each.key for each in snapshot.linked(newest) if each.key is not None))


def correct(tx: Transaction, memory_id: str, changes: JSONObject) -> None:
    old = next((each for each in tx.find([memory_id]) if each.type == "memory"), None)
    if old is None:
        raise NotFound(
            "This space has no memory with that id. A message cannot be corrected, only forgotten."
        )
    new = replace(old, **changes)
    if _repeats(old, new):
        tx.revise(old, new)
        return
    use = uses.of(tx, old.seq)
    if new.body == old.body:
        tx.remove(old)
    else:
        tx.forget([old])
    corrected = add(tx, new)
    if use:
        uses.store(tx, corrected.seq, use)


def history(snapshot: Snapshot, name: str) -> Iterator[Link]:
    """A key's values by their time, and then by arrival."""
    return snapshot.scan_links(_values_prefix(name))


def _set_value(tx: Transaction, memory: Envelope) -> Envelope:
    name = str(memory.key)
    before = next(_values_until(tx, name, memory.at), None)
    if before and _repeats(before, memory):
        return tx.revise(before, _merged(before, memory))
    if before and _split(tx, before, memory.at):
        return add(tx, memory)
    following = next(
        tx.linked(tx.scan_links(_values_prefix(name), start=_just_after(memory.at)), page=1), None
    )
    unkeyed = (twin for twin in _twins(tx, memory) if twin.key is None)
    if twin := (following if following and _repeats(following, memory) else next(unkeyed, None)):
        tx.remove(twin)
        memory = replace(_merged(twin, memory), key=name, at=memory.at)
    return add(tx, memory)


def _split(tx: Transaction, value: Envelope, moment: datetime) -> bool:
    """Another value now falls at `moment`, so repeats of this one after it become a value of their own."""
    later = tuple(ground for ground in value.grounds if ground.at and ground.at > moment)
    if not later:
        return False
    resumed = replace(value, grounds=later, at=min(ground.at for ground in later if ground.at))
    if earlier := tuple(ground for ground in value.grounds if ground not in later):
        tx.revise(value, replace(value, grounds=earlier))
        resumed = resumed.renewed()
    else:
        tx.remove(value)
    add(tx, resumed)
    return True


def _merged(stored: Envelope, repeat: Envelope) -> Envelope:
    return replace(
        stored,
        grounds=tuple(dict.fromkeys(stored.grounds + repeat.grounds)),
        importance=max(stored.importance, repeat.importance),
        pinned=stored.pinned or repeat.pinned,
    )


def _values_until(snapshot: Snapshot, name: str, moment: datetime | None) -> Iterator[Envelope]:
    stop = _just_after(moment) if moment else ""
    return snapshot.linked(snapshot.scan_links(_values_prefix(name), stop=stop, reverse=True, page=4), page=1)


def _twins(snapshot: Snapshot, memory: Envelope) -> Iterator[Envelope]:
    return snapshot.linked(snapshot.scan_links(_said_prefix(memory)))


def _repeats(one: Envelope, other: Envelope) -> bool:
    return _said_prefix(one) == _said_prefix(other)


def _said_prefix(memory: Envelope) -> str:
    # The same words on another day tell of another episode, but of the same fact.
    day = memory.at.date().isoformat() if memory.kind == "episodic" else None
    metadata = json.loads(json.dumps(memory.metadata, sort_keys=True))
    return key("said", digest(memory.body, memory.kind, [*metadata.items()], day))


def _values_prefix(name: str) -> str:
    return key("value", digest(name))


def _just_after(moment: datetime) -> str:
    return key(ticks(moment) + 1)
