"""Turns extracted facts into memories, and finds the known facts to show the model.

A fact must be forgotten with everything that it came from. A model that is shown "Ines has asthma" as context
may write "Plays oboe despite her asthma" and cite only the new message. `uncited_sources` finds such sources by
comparing words, so it does not detect a paraphrase.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._learning.excerpts import Excerpt, Scope, Shown, common_metadata, scope_of, scoping
from wellkept._learning.facts import ExtractionRequest, Fact, Findings, is_current
from wellkept._memory import memories
from wellkept._memory.settings import LongTerm, importance_of
from wellkept._search.query import Query
from wellkept._search.searcher import Searcher
from wellkept._search.terms import terms
from wellkept._secrets.redaction import mask_credentials

_FRAMING = (
    "user person people name called lives home city town works job employer likes loves enjoys prefers favourite "
    "favorite wants uses owns said says now currently longer since still new years old moved"
)
"""Words that facts are commonly phrased with. Sharing one is not a sign of copying."""
_NAME_OR_NUMBER = lazy_regex(r"(?<=\w )[A-Z]\w+|\d+")

_VALUES_COMPARED = 16

_RECENT_MEMORIES = 50
_RECENT_FACTS = 10
_RECALLED_FACTS = 20


@immutable
class Draft:
    """A memory that is yet to be stored."""

    memory: StoredEntry
    said_at: datetime
    current: bool | None
    """Whether it was still true when it was said, or None if that is unknown."""


def drafts(findings: Findings, request: ExtractionRequest, settings: LongTerm) -> list[Draft]:
    """A draft for each fact, in the order they were said. A fact that only copies a known one is left out."""
    made, retracted = [], {each.id for each, _ in findings.retractions}
    for fact in sorted(
        findings.facts, key=lambda fact: (fact.said_at, max(each.message.seq for each in fact.sources))
    ):
        messages, uncited = [each.message for each in fact.sources], uncited_sources(fact, request)
        if any(each.type == "memory" and each.text == fact.text for each in uncited):
            continue
        # A correction repeats words of the fact that it corrects, but must not be forgotten with that fact.
        uncited = [
            each for each in uncited if each.id not in retracted and not memories.same_key(each.key, fact.key)
        ]
        memory = StoredEntry(
            type="memory",
            body=fact.text,
            at=fact.at,
            dated=False,
            learned=True,
            key=fact.key,
            kind=fact.kind,
            metadata=common_metadata(messages),
            importance=importance_of(settings, fact.text),
            conditions=(KeepCondition.on([*messages, *uncited]),),
        )
        made.append(Draft(memory, fact.said_at, is_current(fact) if fact.key else None))
    return made


def store(
    tx: Transaction, drafts: Sequence[Draft], retractions: Sequence[tuple[StoredEntry, datetime]]
) -> None:
    """Applies the retractions, and stores the drafts.

    A fact that is pinned or was said again later is not retracted.
    """
    for shown, at in retractions:
        for memory in tx.stored_entries([shown.seq]):
            if not memory.pinned and max(_times_said(tx, memory)) <= at:
                memories.retract(tx, memory, at)
    for draft in drafts:
        memory = draft.memory
        if memory.key is not None:
            memory = _with_right_order(tx, replace(memory, key=memories.known_key(tx, memory.key)), draft)
        _remember(tx, memory)


def uncited_sources(fact: Fact, request: ExtractionRequest) -> list[StoredEntry]:
    """The entries shown to the model that contain words of the fact which its cited messages lack."""
    stated = set(terms(fact.text))
    said = {term for each in fact.sources for term in terms(f"{each.text} {each.message.message.name}")}
    dates = f"{fact.at:%Y %m %d %B} {fact.at.day} {fact.said_at:%Y}"
    unexplained = stated - said - set(terms(f"{_FRAMING} {fact.key or ''} {dates}"))
    found = []
    for shown, copyable in _candidates(fact, request, says_more=bool(stated & said)):
        if unexplained & copyable:
            unexplained -= copyable
            found.append(shown.entry)
    return found


def _candidates(
    fact: Fact, request: ExtractionRequest, *, says_more: bool
) -> Iterator[tuple[Shown, set[int]]]:
    """Each entry that was shown, likeliest source first, with the terms that would count as copied from it."""
    for each in (*fact.sources, *request.excerpts):
        if each.question:
            yield each.question, set(terms(each.question.text))
    opening = fact.text.split()[0]
    for known in request.known:
        # Facts about one person often open with the same name or verb.
        same_opening = says_more and known.text.split()[:1] == [opening]
        yield known, set(terms(known.text)) - set(terms(opening if same_opening else ""))
    # One person's messages share many ordinary words, so only names and numbers count here.
    names = set(terms(" ".join(_NAME_OR_NUMBER.findall(fact.text))))
    for each in request.excerpts if names else ():
        yield Shown(each.message, each.text), names.intersection(terms(each.text))


def same_statement(one: StoredEntry, other: StoredEntry) -> bool:
    """Whether both have the same text, kind and scope. Episodic memories must also have the same day."""
    return (
        (one.body, one.kind) == (other.body, other.kind)
        and (one.kind != "episodic" or one.at.date() == other.at.date())
        and scope_of(one) == scope_of(other)
    )


def _with_right_order(tx: Transaction, memory: StoredEntry, draft: Draft) -> StoredEntry:
    """Adjusts a keyed fact's date, or drops its key, so that the right value of the key is current.

    This is needed because the current value is simply the one with the latest date.
    """
    stored = deque(memories.history(tx, str(memory.key)), _VALUES_COMPARED)
    values = [*tx.linked(stored), *(each for each in _added(tx) if each.key == memory.key)]
    others = [each for each in values if each.body != memory.body and not (each.dated and each.at > tx.now)]
    if draft.current is False:
        replaced = any(each.at > memory.at and scope_of(each) >= scope_of(memory) for each in others)
        return memory if replaced else replace(memory, key=None)
    # A later statement about the present wins over an earlier statement, whatever dates they mention.
    if draft.current and any(
        memory.at < max(_dates(each)) and max(_times_said(tx, each)) <= draft.said_at for each in others
    ):
        memory = replace(memory, at=draft.said_at)
    # That also applies when the earlier message is read late, after an import or a retry.
    newest = max(others, key=lambda each: (each.at, each.seq), default=None)
    if newest and max(_dates(newest)) <= memory.at and max(_times_said(tx, newest)) > draft.said_at:
        memory = replace(memory, at=newest.at - timedelta(microseconds=1))
    return memory


def _remember(tx: Transaction, memory: StoredEntry) -> None:
    """Like `memories.remember`, but also merges with what this transaction has added, which that cannot see."""
    siblings = [each for each in _added(tx) if each.key == memory.key]
    if memory.key is not None and siblings:
        memory = memories.with_dated_conditions(memory)
        siblings = [max(siblings, key=lambda each: (each.at, each.seq))]
    if duplicate := next((each for each in siblings if same_statement(each, memory)), None):
        if memory.at > duplicate.at:
            memory = memories.with_dated_conditions(memory)
        tx.revise(
            duplicate,
            replace(duplicate, conditions=tuple(dict.fromkeys(duplicate.conditions + memory.conditions))),
        )
    elif memory.key is not None and siblings:
        memories.add(tx, memory)
    else:
        memories.remember(tx, memory)


def _added(tx: Transaction) -> list[StoredEntry]:
    return [tx.revised.get(each.seq, each) for each in tx.added if each.seq not in tx.removed]


def _dates(value: StoredEntry) -> list[datetime]:
    """The value's own date, and the date of each repeat."""
    return [value.at, *(each.at for each in value.conditions if each.at)]


def _times_said(tx: Transaction, value: StoredEntry) -> list[datetime]:
    return [*_dates(value), *(each.at for each in tx.find(value.sources))]


def related_facts(
    searcher: Searcher, space_store: SpaceStore, snapshot: Snapshot, excerpts: Sequence[Excerpt]
) -> tuple[list[Shown], list[str]]:
    """The current facts to show with these excerpts, and the keys in use.

    The facts are those that a search finds, plus the values of the newest keys, since "that's wrong" names no
    subject. Each fact's scope includes the messages' whole scope. So a filter that finds a new fact also finds
    every fact that was shown with it.
    """
    message, said_at = excerpts[0].message, max(each.message.at for each in excerpts)
    text = "\n".join(part.text for each in excerpts for part in (each.question, each) if part)
    keys = _recent_keys(snapshot, scope_of(message))
    recent = (value for name in keys[:_RECENT_FACTS] for value in memories.current_values(snapshot, name))
    found = {each.seq: each for each in (*_recalled(searcher, space_store, text, message), *recent)}
    facts = [
        each
        for each in found.values()
        if memories.is_single_fact(each) and each.at <= said_at and scope_of(each) >= scope_of(message)
    ]
    keys += [each.key for each in facts if each.key]
    return [Shown(each, mask_credentials(each.text)) for each in facts], list(dict.fromkeys(keys))


def as_repeat(searcher: Searcher, space_store: SpaceStore, draft: Draft) -> Draft:
    """If a stored fact differs only in per-request metadata, gives the draft that metadata so that the two merge."""
    memory = draft.memory
    if scoping(memory) != memory.metadata:
        for each in _recalled(searcher, space_store, memory.text, memory):
            if same_statement(each, memory):
                return replace(draft, memory=replace(memory, metadata=each.metadata))
    return draft


def _recent_keys(snapshot: Snapshot, scope: Scope) -> list[str]:
    """The keys of the newest memories in a scope.

    A key's name can reveal as much as its value, so it is scoped too.
    """
    links = snapshot.scan_links(memories.ALL, reverse=True, page=_RECENT_MEMORIES)
    newest = snapshot.linked(islice(links, _RECENT_MEMORIES))
    return list(dict.fromkeys(each.key for each in newest if each.key and scope_of(each) >= scope))


def _recalled(
    searcher: Searcher, space_store: SpaceStore, text: str, within: StoredEntry
) -> list[StoredEntry]:
    where = {name: [value] for name, value in scoping(within).items()}
    hits = searcher.search([space_store], Query(text=text, k=_RECALLED_FACTS, type="memory", where=where))
    return [
        each
        for each in space_store.read().stored_entries(hit.position for hit in hits)
        if each.ended_at is None
    ]
