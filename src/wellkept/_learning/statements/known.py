"""Relates each new statement to a space's known ones: which it repeats, which it replaces, and which replace it."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from wellkept._engine.entry import STATEMENT, StoredEntry
from wellkept._learning.excerpts import scope_of
from wellkept._learning.statements.changes import repeats, replaces
from wellkept._learning.statements.finding import Statement
from wellkept._learning.statements.reading import read
from wellkept._learning.statements.updates import subject as subject_of
from wellkept._learning.statements.updates import updates
from wellkept._memory import memories
from wellkept._memory.profile import last_said

_NEAREST = {"topic": 48, "word": 12, "text": 12}
"""A statement is compared with this many before it and after it that share its topic, a word or its whole text."""
_MAX_LINKS = 16
_ALSO_ABOUT = {"home": ("partner", "family"), "partner": ("home",), "family": ("home",)}
"""A sentence such as "I live in Leeds with my wife" may have been filed under either of its topics."""

_Subject = tuple[str, object]
"""A key of `_NEAREST`, and its value."""


class KnownStatements:
    """A space's statements, indexed by subject, so that the time to add one does not grow with their number."""

    def __init__(self, entries: Iterable[StoredEntry]) -> None:
        self._entries: dict[str, StoredEntry] = {}
        self._by_subject: dict[_Subject, list[tuple[datetime, str]]] = defaultdict(list)
        self._replaced: set[str] = set()
        for each in sorted((each for each in entries if each.type == STATEMENT), key=last_said):
            self._put(each)

    def add(self, new: StoredEntry) -> dict[str, StoredEntry]:
        """Returns the new statement, and any that changed because of it, by id. Nothing, if it was learned before."""
        [message] = new.sources
        equal = [
            self._entries[id] for id in dict.fromkeys(id for _, id in self._by_subject["text", new.text])
        ]
        if new.id in self._entries or any(message in each.sources for each in equal):
            return {}
        if same := next((each for each in equal if self._is_said_again(each, new)), None):
            changed = [replace(same, conditions=memories.bounded([*same.conditions, *new.conditions]))]
        else:
            changed = []
            neighbours = self._neighbours(new)
            unclear = self._rivals(new, neighbours)
            for each in neighbours:
                if message in each.sources or each.id in unclear:
                    continue
                if last_said(each) <= new.at:
                    new = self._linked(new, each)
                elif (later := self._linked(each, new)) is not each:  # An older history is being imported.
                    changed.append(later)
            changed.append(new)
        for each in changed:
            self._put(each)
        return {each.id: each for each in changed}

    def _is_said_again(self, old: StoredEntry, new: StoredEntry) -> bool:
        is_current = old.id not in self._replaced and old.ended_at is None
        return is_current and old.at <= new.at and scope_of(old) == scope_of(new)

    def _rivals(self, new: StoredEntry, neighbours: list[StoredEntry]) -> set[str]:
        """The ids of the statements that must stay, because "the visit has moved" may mean any one of them."""
        later = read(new.text)
        meant = {
            each.id: subject_of(read(each.text))
            for each in neighbours
            if each.id not in self._replaced and last_said(each) <= new.at and updates(later, read(each.text))
        }
        if len(set(meant.values())) < 2:
            return set()
        return {id for id, about in meant.items() if about != subject_of(later)}

    def _put(self, entry: StoredEntry) -> None:
        before, said = self._entries.get(entry.id), last_said(entry)
        self._entries[entry.id] = entry
        self._replaced.update(entry.body["replaces"])
        if before is None or last_said(before) != said:
            for subject in _subjects(entry):
                if before:
                    self._by_subject[subject].remove((last_said(before), entry.id))
                insort(self._by_subject[subject], (said, entry.id), key=lambda each: each[0])

    def _neighbours(self, new: StoredEntry) -> list[StoredEntry]:
        """The statements that are nearest in time on each of its subjects, oldest first."""
        ids: dict[str, None] = {}
        for subject in (
            *_subjects(new),
            *(("topic", each) for each in _ALSO_ABOUT.get(new.body["topic"], ())),
        ):
            listed, count = self._by_subject[subject], _NEAREST[subject[0]]
            place = bisect_right(listed, new.at, key=lambda each: each[0])
            ids |= dict.fromkeys(id for _, id in listed[max(place - count, 0) : place + count])
        return sorted((self._entries[id] for id in ids), key=last_said)

    def _linked(self, later: StoredEntry, earlier: StoredEntry) -> StoredEntry:
        """The later statement, with a link to the earlier if it repeats or replaces it.

        It keeps the links to the most recent ones, whose own links lead to the rest.
        """
        if repeats(later.text, earlier.text):
            relation = "repeats"
        elif replaces(later.text, _as_found(later), earlier.text, _as_found(earlier)):
            relation = "replaces"
        else:
            return later
        linked = sorted([*filter(None, map(self._entries.get, later.body[relation])), earlier], key=last_said)
        return replace(later, body=later.body | {relation: [each.id for each in linked[-_MAX_LINKS:]]})


def _subjects(entry: StoredEntry) -> list[_Subject]:
    reading = read(entry.text)
    subjects: list[_Subject] = [("text", entry.text), ("word", reading.wording)]
    subjects += [("word", each) for each in sorted(reading.things)]
    return [*subjects, ("topic", entry.body["topic"])] if entry.body["topic"] else subjects


def _as_found(entry: StoredEntry) -> Statement:
    body = entry.body
    return Statement(
        0, len(entry.text), body["category"], body["topic"], body["confidence"], body["withdraws"]
    )
