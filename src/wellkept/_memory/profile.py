"""The profile: what a person has said that lasts, how it is stored, and which of it is true now.

It is made of three kinds of entry: statements, pinned memories, and facts that a model extracted. A *statement*
is a sentence from one of the person's messages. Its body names the earlier statements that it replaces or
repeats. Which ones are current is worked out on reading, because that depends on the time and on `where`.
"""

import json
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain

from wellkept._base.values import JSONObject
from wellkept._engine.entry import STATEMENT, StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.snapshot import Link, Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory import memories
from wellkept._search.terms import terms
from wellkept.storage.keys import key

MEMBERS = key("profile")
"""The prefix of the rows that list the profile's entries by `seq`. They are derived, and are not exported."""

READ = "profiled"
"""A key in the head's state: the `seq` up to which entries have been read for the profile."""
_ADDED, _CHANGED = "profile_added", "profile_changed"
"""Keys in the head's state: the last transactions that added to the profile, and that changed it otherwise."""
_HAS_KEYS = "profile_has_keys"

MIN_CONFIDENCE = 0.6
"""A statement with less is an item only while it replaces a surer one."""

_MAX_VALUES_OF_A_KEY = 16
_LEADING_CATEGORIES = ("pinned", "health", "instruction")
_LEADING_INSTRUCTION_CONFIDENCE = 0.75
_MAX_CACHED_RESULTS = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileItem:
    """One standing instruction, preference or lasting fact. `Space.profile` lists them.

    Attributes:
        id: The id to pass to `Space.correct` or `Space.forget`.
        text: The person's own words, or the text of a pinned memory or an extracted fact.
        at: When it was last said.
        sources: The ids of the messages that said it. A message may have been trimmed since.
        category: "pinned", "health", "instruction", "preference" or "fact".
        chat: The chat in which it was first said, or None for a memory.
        speaker: The `name` of its message, if that had one.
        metadata: Its message's metadata, on which `where=` filters.
        replaces: The earlier items that it replaced, newest first.

    Example:
        for item in ada.profile():
            print(item.at.date(), item.text)
    """

    id: str
    text: str
    at: datetime
    sources: tuple[str, ...]
    category: str
    chat: str | None
    speaker: str | None
    metadata: JSONObject
    replaces: tuple["ProfileItem", ...] = field(default=(), repr=False)


def is_member(entry: StoredEntry) -> bool:
    """Whether an entry belongs to the profile in its own right, and not only as a value of a key that does."""
    if entry.type == "memory":
        return entry.pinned or (entry.learned and entry.kind != "episodic")
    return entry.type == STATEMENT


def is_own_words(entry: StoredEntry) -> bool:
    """Whether an entry is a message that the profile may learn from."""
    return entry.type == "message" and not entry.private and entry.message.role == "user"


def last_said(entry: StoredEntry) -> datetime:
    return max([entry.at, *(each.at for each in entry.conditions if each.at)])


def priority(entry: StoredEntry, category: str | None = None) -> tuple[int, float, float]:
    """Sorts the entries that matter most to the front. `category` is that of its item, if that may differ."""
    category = category or _category(entry)
    confidence = entry.body["confidence"] if entry.type == STATEMENT else 1.0
    # Most unsure instructions are one-off requests. Health always goes first, since a missed allergy costs more.
    is_unsure = category == "instruction" and confidence < _LEADING_INSTRUCTION_CONFIDENCE
    leads = category in _LEADING_CATEGORIES and not is_unsure
    rank = _LEADING_CATEGORIES.index(category) if leads else len(_LEADING_CATEGORIES)
    return rank, -confidence, -last_said(entry).timestamp()


def version(head: Head) -> tuple[tuple[str, int], int]:
    """Two values by which a cache knows that it must reload everything, or only read what was added."""
    return (head.epoch, head.state.get(_CHANGED, 0)), head.state.get(_ADDED, 0)


def has_changed(tx: Transaction) -> bool:
    """Whether a transaction has changed or removed something that a cached profile may hold."""
    return bool(tx.state.get(_CHANGED) != tx.head.state.get(_CHANGED))


def member_links(snapshot: Snapshot, *, after: int) -> Iterator[Link]:
    """A link to each of the profile's entries. Its label is true for an extracted fact that is not pinned."""
    return snapshot.links_by_seq(MEMBERS, after=after)


def keep_profile_in_step(tx: Transaction) -> None:
    """Runs before every commit: updates the list of the profile's entries, and tells caches that it changed."""
    read = tx.state.get(READ, 0)
    if tx.added and read == tx.head.seq and not any(map(is_own_words, tx.added)):
        tx.state[READ] = tx.next_seq - 1  # This spares the job a commit for every reply.
    rewritten = {each.id for each in tx.added}
    for each in [each for each in tx.removed.values() if each.type == STATEMENT and each.id not in rewritten]:
        _end_what_it_replaced(tx, each)
    touched = [each for each in (*tx.removed.values(), *tx.revised.values()) if each.seq <= tx.head.seq]
    listed = tx.rows.get(MEMBERS + key(each.seq) for each in touched if each.type in ("memory", STATEMENT))
    for name in listed.keys() & {MEMBERS + key(seq) for seq in tx.removed}:
        tx.rows.delete(name)
    # A cache also holds what it has learned from entries that the job has yet to read.
    if listed or any(each.type in ("message", "memory") and each.seq > read for each in touched):
        tx.state[_CHANGED] = tx.head.number + 1
    current = {each.seq: each for each in (*tx.added, *tx.revised.values()) if each.seq not in tx.removed}
    for each in current.values():
        enlist(tx, each)


def enlist(tx: Transaction, entry: StoredEntry) -> None:
    """Lists an entry if the profile needs it.

    It needs every value of a key that has a pinned or extracted one, to know which of them is current.
    """
    values: list[Link] = []
    if entry.type == "memory" and entry.key is not None and (is_member(entry) or tx.state.get(_HAS_KEYS)):
        values = list(deque(memories.history(tx, entry.key), _MAX_VALUES_OF_A_KEY))
        values += [Link("", each.seq) for each in tx.added if each.type == "memory" and each.key == entry.key]
    others = {MEMBERS + key(each.seq): each.seq for each in values if each.seq not in tx.removed}
    listed = tx.rows.get(others)
    if not (is_member(entry) or listed):
        return
    rows = {name: [seq] for name, seq in others.items() if name not in listed}
    rows[MEMBERS + key(entry.seq)] = [entry.seq, True] if entry.learned and not entry.pinned else [entry.seq]
    for name, value in rows.items():
        tx.set_value(name, value)
        tx.state[_ADDED if value[0] > tx.head.seq else _CHANGED] = tx.head.number + 1
    if entry.key is not None:
        tx.state[_HAS_KEYS] = True


def _end_what_it_replaced(tx: Transaction, removed: StoredEntry) -> None:
    """Deleting "I moved to Lisbon" does not make "I live in Berlin" true again."""
    for each in tx.find(removed.body["replaces"], expired=True):
        if last_said(each) <= last_said(removed):
            memories.end(tx, each, removed.at, memories.differences(each, removed))


class Profile:
    """All the entries of one space's profile, by id. It never changes, so `items` caches its results."""

    def __init__(self, entries: dict[str, StoredEntry]) -> None:
        self.entries = entries
        times = (time for each in entries.values() for time in (each.expires_at, each.ended_at, each.at))
        self._times = sorted(filter(None, times))
        self.lines: dict[tuple[str, datetime], tuple[str, int]] = {}
        """For prompts: each item's line and its tokens, by the item's id and date."""
        self._results: dict[object, list[ProfileItem]] = {}

    def items(
        self,
        now: datetime,
        where: JSONObject | None = None,
        *,
        as_of: datetime | None = None,
        without: frozenset[str] = frozenset(),
    ) -> list[ProfileItem]:
        """The current items, the most important first. `without` has the ids of entries to ignore."""
        # The result can change only at one of the entries' own times, so the periods between them are the key.
        periods = (bisect_right(self._times, each) for each in (now, as_of) if each)
        cache_key = (*periods, json.dumps(where or {}, sort_keys=True), without)
        if (items := self._results.get(cache_key)) is None:
            chosen = [
                each
                for each in self.entries.values()
                if each.id not in without
                and (as_of is None or each.at <= as_of)
                and (not where or memories.matches(each.metadata, where))
            ]
            items = _SuccessorChains(chosen, now, as_of or now, (where or {}).keys()).current_items()
            kept = self._results if len(self._results) < _MAX_CACHED_RESULTS else {}
            self._results = {**kept, cache_key: items}
        return items


class _SuccessorChains:
    """Works out which entries are current at one moment.

    An entry has at most one *successor*: a later entry that replaces or repeats it. The entry at the end of a chain
    of successors is an item of the profile, unless it has ended or expired. "I live in Berlin" -> "I moved to
    Lisbon" -> "I live in Lisbon" is one item, which has two sources and replaces Berlin.

    Args:
        entries: The statements and memories to consider.
        now: Decides what has expired.
        as_of: Decides what has started or ended.
        where_names: The names of the metadata that the entries were filtered on.
    """

    def __init__(
        self, entries: list[StoredEntry], now: datetime, as_of: datetime, where_names: Collection[str]
    ) -> None:
        self._entries = {each.id: each for each in entries}
        self._now, self._as_of, self._where_names = now, as_of, where_names
        self._successors: dict[str, StoredEntry] = {}
        self._repeated: set[str] = set()
        """The ids of the entries whose successor only says the same thing again."""
        self._categories: dict[str, str] = {}
        """For each extracted fact that stands in for a statement, that statement's category."""
        self._link_statements([each for each in entries if each.type == STATEMENT])
        self._link_values([each for each in entries if each.key is not None])
        self._link_facts(entries)

    def current_items(self) -> list[ProfileItem]:
        chains = defaultdict(list)  # By the id of the entry at the end.
        for each in self._entries.values():
            if not each.expired(self._now):
                chains[self._latest(each).id].append(each)
        items = [
            self._item(self._entries[id], members)
            for id, members in chains.items()
            if self._is_true(self._entries[id]) and any(map(_stands_alone, members))
        ]
        return sorted(items, key=lambda item: (self._priority(item, chains[item.id]), item.text))

    def _priority(self, item: ProfileItem, members: list[StoredEntry]) -> tuple[int, float, float]:
        """An unsure statement matters as much as what it replaced."""
        entry = self._entries[item.id]
        if entry.type == STATEMENT and not _stands_alone(entry):
            return min(map(priority, members))
        return priority(entry, item.category)

    def _link_statements(self, statements: list[StoredEntry]) -> None:
        # An expired statement still replaces earlier ones, as a key's value does.
        for new in sorted(statements, key=last_said):
            for relation in ("replaces", "repeats"):
                for old in filter(None, map(self._entries.get, new.body[relation])):
                    if relation == "repeats" and new.expired(self._now):
                        continue
                    if last_said(old) <= last_said(new) and old.id not in self._successors:
                        self._set_successor(old, new, repeats=relation == "repeats")

    def _link_values(self, values: list[StoredEntry]) -> None:
        """Each value of a memory's key is replaced by the next."""
        latest: dict[str | None, StoredEntry] = {}
        for each in sorted(values, key=lambda each: (each.starts_at, each.seq)):
            if self._has_started(each):
                if each.key in latest:
                    self._set_successor(latest[each.key], each, repeats=False)
                latest[each.key] = each

    def _link_facts(self, entries: list[StoredEntry]) -> None:
        """A fact that a model extracted stands in for the statement that it came from, if it says all of it."""
        facts_by_source = defaultdict(list)
        for each in entries:
            if each.learned and not each.expired(self._now):
                for source in each.sources:
                    facts_by_source[source].append(each)
        if not facts_by_source:
            return
        for each in entries:
            if each.type == STATEMENT and not each.pinned:
                candidates = chain.from_iterable(facts_by_source.get(source, ()) for source in each.sources)
                if fact := next((fact for fact in candidates if _covers(fact.text, each.text)), None):
                    self._insert_after(each, fact)

    def _insert_after(self, statement: StoredEntry, fact: StoredEntry) -> None:
        """Makes the fact the statement's successor. Whatever replaced the statement now replaces the fact."""
        self._categories[fact.id] = _category(statement)
        if (later := self._successors.get(statement.id)) and statement.id not in self._repeated:
            self._set_successor(fact, later, repeats=False)
        self._successors.pop(statement.id, None)
        self._set_successor(statement, fact, repeats=True)

    def _set_successor(self, old: StoredEntry, new: StoredEntry, *, repeats: bool) -> None:
        """Makes `new` the successor of `old`, unless it has one already or that would make a cycle."""
        if old.id not in self._successors and self._latest(new).id != old.id:
            self._successors[old.id] = new
            if repeats:
                self._repeated.add(old.id)
            else:
                self._repeated.discard(old.id)

    def _latest(self, entry: StoredEntry) -> StoredEntry:
        while later := self._successors.get(entry.id):
            entry = later
        return entry

    def _has_started(self, entry: StoredEntry) -> bool:
        return entry.key is None or not entry.dated or entry.at <= self._as_of

    def _is_true(self, entry: StoredEntry) -> bool:
        ended = entry.ended_at is not None and entry.ended_at <= max(self._as_of, entry.at)
        # What ended it had other metadata, such as another project's. Under a filter on that, it still holds.
        ignores_the_end = any(name in self._where_names for name in entry.ended_except)
        return self._has_started(entry) and not entry.expired(self._now) and (not ended or ignores_the_end)

    def _says_the_same(self, entry: StoredEntry) -> bool:
        """Whether only repeats lead from this entry to the current one."""
        while entry.id in self._repeated:
            entry = self._successors[entry.id]
        return entry.id not in self._successors

    def _item(self, entry: StoredEntry, members: list[StoredEntry]) -> ProfileItem:
        """The item for the entry at the end of a chain. `members` are the chain's entries, including that one."""
        same = [each for each in members if self._says_the_same(each)]
        replaced = sorted((each for each in members if not self._says_the_same(each)), key=last_said)
        is_pinned = entry.pinned or (entry.key is not None and any(each.pinned for each in members))
        return replace(
            item_of(entry),
            category="pinned" if is_pinned else self._categories.get(entry.id, _category(entry)),
            sources=tuple(dict.fromkeys(source for each in same for source in each.sources)),
            replaces=tuple(map(item_of, reversed(replaced))),
        )


def item_of(entry: StoredEntry) -> ProfileItem:
    return ProfileItem(
        id=entry.id,
        text=entry.text,
        at=last_said(entry),
        sources=entry.sources,
        category=_category(entry),
        chat=entry.chat,
        speaker=entry.body.get("speaker") if entry.type == STATEMENT else None,
        metadata=entry.metadata,
    )


def _stands_alone(entry: StoredEntry) -> bool:
    """Whether an entry would be an item even if it replaced nothing."""
    if entry.type == STATEMENT:
        return bool(entry.pinned or entry.body["confidence"] >= MIN_CONFIDENCE)
    return is_member(entry)


def _category(entry: StoredEntry) -> str:
    if entry.pinned:
        return "pinned"
    if entry.type == STATEMENT:
        return str(entry.body["category"])
    return "instruction" if entry.kind == "procedural" else "fact"


def _covers(fact: str, statement: str) -> bool:
    """Whether the fact has more than two thirds of the statement's terms."""
    said = set(terms(statement))
    return 3 * len(said.intersection(terms(fact))) > 2 * len(said)
