"""How long-term memories are stored: duplicates are merged, and a key has one value at any time.

Each memory has links that list it in order of arrival and by a hash of its content. A keyed memory is also
listed among its key's values by date, and by the key's normalised spelling.

Saying the same thing again adds a `KeepCondition` to the stored memory. So the memory stays until the last of
its sources is forgotten.
"""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain, islice

from wellkept._base.errors import InvalidInput, NotFound
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject, digest, ticks
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.retention import Retention, condition_for
from wellkept._engine.snapshot import Link, Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory.chats import ChatLog
from wellkept._memory.usage import store_use, use_of
from wellkept._search.analysis import choices, label
from wellkept.storage.keys import after, key

ALL = key("memory")

_SEPARATORS = lazy_regex(r"(?<!\d)[\s_./:-]+|[\s_./:-]+(?!\d)")
_RECENT_SPELLINGS = 200
_MAX_PLAIN_REPEATS, MAX_SOURCED_REPEATS = 16, 64
_MAX_DUPLICATES = 16
_MAX_FACT_CHARS = 300
_NEVER = datetime.max.replace(tzinfo=UTC)


def remember(tx: Transaction, memory: StoredEntry) -> StoredEntry:
    """Stores the memory, or merges it into an existing duplicate. Returns the stored entry."""
    if memory.key is not None:
        return _set_value(tx, with_dated_conditions(memory))
    for duplicate in _duplicates(tx, memory):
        if duplicate.ended_at is None and (
            duplicate.key is None or duplicate in current_values(tx, duplicate.key)
        ):
            # A sweep by age goes by the date of the last repeat.
            repeat = with_dated_conditions(memory) if memory.at > duplicate.at else memory
            return tx.revise(duplicate, _merged(duplicate, repeat))
    return add(tx, memory)


def with_dated_conditions(memory: StoredEntry) -> StoredEntry:
    """The memory with its date on each keep condition, so that the date survives a merge with a duplicate."""
    return replace(memory, conditions=tuple(replace(each, at=memory.at) for each in memory.conditions))


def remember_from(
    tx: Transaction, memory: StoredEntry, ids: Sequence[str], retention: Retention | None
) -> StoredEntry:
    """Like `remember`, for a memory that is derived from the entries in `ids` and is forgotten with them."""
    sources = tx.find(ids)
    if len(sources) < len(set(ids)):
        raise NotFound(
            "A source is not an entry of this space, or has been forgotten. Pass ids from this space."
        )
    # A chat's summary and records are as private as its messages.
    if any(ChatLog(chat).is_private(tx) for chat in {each.chat for each in sources} if chat is not None):
        raise InvalidInput(
            "A source is in a private chat, and every chat can recall a memory. To share this text with them "
            "anyway, remember it without that source."
        )
    condition = KeepCondition.on(sources, condition_for(retention, tx.now, None).expires_at)
    return remember(tx, replace(memory, conditions=(condition,)))


def add(tx: Transaction, memory: StoredEntry) -> StoredEntry:
    """Stores the memory as a new entry, without looking for duplicates."""
    links = [ALL + key(tx.next_seq), _content_prefix(memory) + key(tx.next_seq)]
    if memory.key is not None:
        links += [_value_link(memory, tx.next_seq), _spelling_prefix(memory.key) + key(tx.next_seq)]
    return tx.add(memory, dict.fromkeys(links))


def listed(snapshot: Snapshot) -> Iterator[Link]:
    return snapshot.scan_links(ALL)


def matches(metadata: JSONObject, where: JSONObject) -> bool:
    """Whether metadata passes a `where` filter."""
    held = {label(*pair) for pair in metadata.items()}
    return not any(held.isdisjoint(choices(*item)) for item in where.items())


def is_single_fact(memory: StoredEntry) -> bool:
    """Whether a memory is one statement, and not a longer text such as a recap."""
    return len(memory.text) <= _MAX_FACT_CHARS and "\n" not in memory.text.strip()


def recent_keys(snapshot: Snapshot, memories: int) -> list[str]:
    """The distinct keys of the newest `memories` memories, newest first."""
    newest = islice(snapshot.scan_links(ALL, reverse=True, page=memories), memories)
    return list(dict.fromkeys(each.key for each in snapshot.linked(newest) if each.key is not None))


def correct(tx: Transaction, memory_id: str, changes: JSONObject) -> None:
    """Changes a memory's fields. If its text changes, what was derived from the old text is forgotten."""
    old = next((each for each in tx.find([memory_id]) if each.type == "memory"), None)
    if old is None:
        raise NotFound(
            "This space has no memory or profile item with that id. A message cannot be corrected, only forgotten."
        )
    new = replace(old, **changes)
    if _same_content(old, new):
        tx.revise(old, new)
        return
    use = use_of(tx, old.seq)
    if new.body == old.body:
        tx.remove(old)
    else:
        new = replace(new, conditions=own_conditions(tx, old))
        tx.forget([old])
    corrected = add(tx, new)
    if old.key is not None:
        # Among values with the same date, the last to arrive is current. The corrected value has just arrived
        # again, so re-add those that came after it, to keep the order.
        start, stop = key(ticks(old.starts_at), old.seq + 1), _just_after(old.starts_at)
        for later in list(tx.linked(tx.scan_links(_values_prefix(old.key), start=start, stop=stop))):
            tx.remove(later)
            add(tx, later)
    if use:
        store_use(tx, corrected.seq, use)


def history(snapshot: Snapshot, name: str) -> Iterator[Link]:
    """The links to a key's values, ordered by date and then by arrival."""
    return snapshot.scan_links(_values_prefix(name))


def history_after(snapshot: Snapshot, name: str, mark: str, page: int) -> Iterator[tuple[str, Link]]:
    """Like `history`, each value with a cursor. Pass a cursor as `mark` to continue after it, or "" to start."""
    prefix = _values_prefix(name)
    links = snapshot.scan_links(prefix, start=mark and after(mark), page=page)
    return ((link.key.removeprefix(prefix), link) for link in links)


def current_values(snapshot: Snapshot, name: str) -> list[StoredEntry]:
    """The key's current value, as a list of one, or an empty list."""
    started = (each for each in _values_until(snapshot, name, None) if not _is_scheduled(each, snapshot.now))
    return [each for each in islice(started, 1) if _is_valid(each, snapshot.now)]


def known_key(snapshot: Snapshot, name: str) -> str:
    """An existing key that differs from `name` only in case, spacing or punctuation, or else `name`.

    Models spell one key in many ways. An application's own keys are used exactly, and do not pass through here.
    """
    wanted = _spelling_prefix(name)
    if first := next(snapshot.linked(snapshot.scan_links(wanted, page=4), page=1), None):
        return str(first.key)
    # That scan misses what this transaction has added, and older memories that have no spelling link.
    added = snapshot.added if isinstance(snapshot, Transaction) else []
    keys = [each.key for each in added if each.type == "memory" and each.key]
    if not keys and any(history(snapshot, name)):
        return name
    keys += recent_keys(snapshot, _RECENT_SPELLINGS)
    return next((each for each in keys if _spelling_prefix(each) == wanted), name.strip())


def same_key(one: str | None, other: str | None) -> bool:
    """Whether both are keys, and differ at most in case, spacing or punctuation."""
    return one is not None and other is not None and _spelling_prefix(one) == _spelling_prefix(other)


def retract(tx: Transaction, memory: StoredEntry, at: datetime) -> None:
    """Ends a memory at `at`. It stays in the history. If `at` is not after its date, it counts as never true."""
    end(tx, memory, max(min(at, tx.now), memory.starts_at))


def keep_keys_in_step(tx: Transaction) -> None:
    """Runs before each commit: when a key's value is deleted, ends the earlier values so that none becomes current."""
    rewritten = {each.id for each in tx.added}
    deleted = defaultdict(list)
    for each in tx.removed.values():
        if each.type == "memory" and each.key is not None and each.id not in rewritten:
            deleted[each.key].append(each)
    for name, values in deleted.items():
        for value in values:
            if not _is_scheduled(value, tx.now):
                _end_values_before(tx, name, value)


def _end_values_before(tx: Transaction, name: str, deleted: StoredEntry) -> None:
    """Ends the newest earlier value for each distinct metadata, since a `where` filter could make any of them
    current.
    """
    links = tx.scan_links(_values_prefix(name), stop=key(ticks(deleted.starts_at), deleted.seq), reverse=True)
    newest: dict[int, StoredEntry] = {}
    for each in tx.linked(links):
        newest.setdefault(label(each.metadata), each)
    for each in newest.values():
        end(tx, each, min(deleted.starts_at, tx.now), differences(each, deleted))


def differences(memory: StoredEntry, other: StoredEntry) -> list[str]:
    """The metadata names by which a `where` filter can select `memory` and exclude `other`."""
    shared = {label(*pair) for pair in other.metadata.items()}
    return [name for name, value in memory.metadata.items() if label(name, value) not in shared]


def end(tx: Transaction, memory: StoredEntry, at: datetime, differing: Sequence[str] = ()) -> None:
    """Sets a memory's end. A query that filters on one of the `differing` names will ignore that end."""
    memory = tx.revised.get(memory.seq, memory)
    if memory.ended_at:
        at, differing = min(at, memory.ended_at), [each for each in differing if each in memory.ended_except]
    ended = replace(memory, ended_at=at, ended_except=tuple(differing))
    if memory.key is not None:
        old, new = _value_link(memory, memory.seq), _value_link(ended, memory.seq)
        ended = replace(ended, links=tuple(new if link == old else link for link in memory.links))
    if ended != memory:
        tx.revise(memory, ended)


def own_conditions(tx: Transaction, memory: StoredEntry) -> tuple[KeepCondition, ...]:
    """The memory's keep conditions without their sources, and without any expiry inherited from a source."""
    inherited = {each.expires_at for each in tx.find(memory.sources, expired=True)}
    own = (
        KeepCondition(expires_at=None if each.expires_at in inherited else each.expires_at, at=each.at)
        for each in memory.conditions
    )
    return tuple(dict.fromkeys(own))


def _is_valid(value: StoredEntry, moment: datetime) -> bool:
    return not value.expired(moment) and (value.ended_at is None or value.ended_at > max(moment, value.at))


def _is_scheduled(value: StoredEntry, now: datetime) -> bool:
    """Whether the value has an explicit date in the future."""
    return value.dated and value.at > now


def _is_for_now(value: StoredEntry, now: datetime) -> bool:
    """Whether the value is meant as the current one, and is not backdated or scheduled."""
    return now - timedelta(days=1) <= value.at <= now if value.dated else value.at >= now


def _set_value(tx: Transaction, memory: StoredEntry) -> StoredEntry:
    """Stores a key's value. It merges with an equal value just before or after it, or an equal memory with no key."""
    name = str(memory.key)
    if _is_for_now(memory, tx.now) and (stored := _replace_skewed(tx, memory)):
        return stored
    before = next(_values_until(tx, name, memory.at), None)
    if before and _continues(tx, before, memory):
        return tx.revise(before, _merged(before, memory))
    if before and _split(tx, before, memory):
        return add(tx, memory)
    following = next(
        tx.linked(tx.scan_links(_values_prefix(name), start=_just_after(memory.at)), page=1), None
    )
    unkeyed = (duplicate for duplicate in _duplicates(tx, memory) if duplicate.key is None)
    candidates = [following] if following and _same_content(following, memory) else []
    for duplicate in chain(candidates, unkeyed):
        if duplicate.ended_at is None and not any(
            _is_scheduled(each, tx.now) for each in (duplicate, memory)
        ):
            tx.remove(duplicate)
            return add(tx, replace(_merged(duplicate, memory), key=name, at=memory.at, dated=memory.dated))
    return add(tx, memory)


def _replace_skewed(tx: Transaction, memory: StoredEntry) -> StoredEntry | None:
    """Handles clock skew: replaces values that were written earlier but stamped later, by a clock that was ahead.

    Returns the stored entry. If there are no such values, it does nothing and returns None.
    """
    links = tx.scan_links(_values_prefix(str(memory.key)), start=_just_after(max(memory.at, tx.now)))
    ahead = [each for each in tx.linked(links) if not each.dated]
    if ahead and ahead[-1].ended_at is None and _same_content(ahead[-1], memory):
        return tx.revise(ahead[-1], _merged(ahead[-1], memory))
    for each in ahead:
        end(tx, each, memory.at, differences(each, memory))
    return add(tx, memory) if ahead else None


def _continues(tx: Transaction, before: StoredEntry, memory: StoredEntry) -> bool:
    """Whether the new value only repeats one that is still valid. A value with a future date stays separate."""
    if before.ended_at or before.expired(tx.now) or not _same_content(before, memory):
        return False
    return before.at == memory.at or not _is_scheduled(memory, tx.now)


def _split(tx: Transaction, value: StoredEntry, other: StoredEntry) -> bool:
    """Splits `value` in two if `other` is dated between its repeats. Returns whether it did.

    For example, "Ghent" was said in January and in May, and "Paris" is now added for March. The history becomes
    Ghent, Paris, Ghent.
    """
    # A repeat with a future time was stamped by a clock that was ahead. It was still written before `other`.
    last = tx.now if not other.dated else _NEVER
    later = tuple(
        condition for condition in value.conditions if condition.at and other.at < condition.at <= last
    )
    if not later or value.expired(tx.now):
        return False
    resumed = replace(value, conditions=later, at=min(condition.at for condition in later if condition.at))
    if earlier := tuple(condition for condition in value.conditions if condition not in later):
        tx.revise(value, replace(value, conditions=earlier))
        resumed = resumed.with_new_id()
    else:
        tx.remove(value)
    add(tx, resumed)
    return True


def _merged(stored: StoredEntry, repeat: StoredEntry) -> StoredEntry:
    return replace(
        stored,
        conditions=bounded(list(dict.fromkeys(stored.conditions + repeat.conditions))),
        importance=max(stored.importance, repeat.importance),
        pinned=stored.pinned or repeat.pinned,
        learned=stored.learned or repeat.learned,
    )


def bounded(conditions: list[KeepCondition]) -> tuple[KeepCondition, ...]:
    """Limits the keep conditions of a memory that is repeated very often, so that a repeat has a constant cost.

    The oldest are dropped, except the first and the one that expires last. Fewer are kept of those with no
    source, since they add only a date.
    """
    lasting = max(conditions, key=lambda each: (each.expires_at or _NEVER, not each.sources))
    droppable = [each for each in conditions[1:] if each is not lasting]
    plain, sourced = ([each for each in droppable if bool(each.sources) == cited] for cited in (False, True))
    dropped = {*plain[:-_MAX_PLAIN_REPEATS], *sourced[:-MAX_SOURCED_REPEATS]}
    return tuple(each for each in conditions if each not in dropped)


def _values_until(snapshot: Snapshot, name: str, moment: datetime | None) -> Iterator[StoredEntry]:
    """A key's values up to `moment`, newest first. Expired values are included: they still replace earlier ones."""
    stop = _just_after(moment) if moment else ""
    links = snapshot.scan_links(_values_prefix(name), stop=stop, reverse=True, page=4)
    return snapshot.linked(links, expired=True, page=1)


def _duplicates(snapshot: Snapshot, memory: StoredEntry) -> Iterator[StoredEntry]:
    """The newest memories with the same content. Older ones can only be past values of keys, which never merge."""
    links = snapshot.scan_links(_content_prefix(memory), reverse=True, page=_MAX_DUPLICATES)
    return snapshot.linked(islice(links, _MAX_DUPLICATES))


def _same_content(one: StoredEntry, other: StoredEntry) -> bool:
    return _content_prefix(one) == _content_prefix(other)


def _content_prefix(memory: StoredEntry) -> str:
    # The same text on another day is another event if it is episodic, and otherwise the same fact.
    day = memory.at.date().isoformat() if memory.kind == "episodic" else None
    metadata = json.loads(json.dumps(memory.metadata, sort_keys=True))
    return key("said", digest(memory.body, memory.kind, [*metadata.items()], day))


def _values_prefix(name: str) -> str:
    return key("value", digest(name))


def _value_link(memory: StoredEntry, seq: int) -> str:
    return _values_prefix(str(memory.key)) + key(ticks(memory.starts_at), seq)


def _spelling_prefix(name: str) -> str:
    return key("spelling", digest(_SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())))


def _just_after(moment: datetime) -> str:
    return key(ticks(moment) + 1)
