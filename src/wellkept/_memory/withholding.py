"""Forgetting and correcting an item of the profile, while the message that it came from stays in its chat.

The sentence is *withheld*: the message records it, and whatever takes text out of that chat leaves it out. That
covers recall, the profile, extraction and recaps, so the item is not learned again either. The same goes for the
sentences in which the reply repeats it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

from wellkept._base import patterns
from wellkept._base.values import JSONObject
from wellkept._engine.entry import STATEMENT, KeepCondition, StoredEntry, blanked
from wellkept._engine.transaction import Transaction, dependents
from wellkept._memory import memories
from wellkept._memory.chats import holders
from wellkept._memory.profile import is_member
from wellkept._search.terms import terms

_MAX_REPLY_STEPS = 64


def withhold(tx: Transaction, items: Iterable[StoredEntry]) -> None:
    """Withholds the sentences behind these items, and forgets whatever else repeats them. The items stay."""
    waiting = [each for each in items if _has_sentences(each) or _is_a_correction(tx, each)]
    given = {each.id for each in waiting}
    seen, visited, repeats = set(given), set(), []
    while waiting:
        item = waiting.pop()
        found = tx.find(item.body["repeats"] if item.type == STATEMENT else (), expired=True)
        for source in _sources(tx, item):
            if source.type == STATEMENT:
                found.append(source)
            elif source.type == "message" and (item.id in given or source.id not in visited):
                visited.add(source.id)
                found += _withhold_in(tx, source, _sentences_behind(item, source))
                for reply in _replies(tx, source):
                    found += _withhold_in(tx, reply, _echoes(item, reply))
        waiting += (new := [*{each.id: each for each in found if each.id not in seen}.values()])
        seen |= {each.id for each in new}
        repeats += new
    tx.forget(tx.find((each.id for each in repeats), expired=True))


def correct(tx: Transaction, item_id: str, changes: JSONObject) -> None:
    """Changes a memory or a statement. `changes` has the new values of a memory's fields."""
    old = next(iter(tx.find([item_id])), None)
    if old and _is_a_correction(tx, old):
        [old] = tx.find(old.sources)
    if old and _has_sentences(old) and changes.get("body", old.text) != old.text:
        withhold(tx, [old])
    if old and old.type == STATEMENT:
        _correct_statement(tx, tx.find([old.id])[0], changes)
    else:
        memories.correct(tx, item_id, changes)


def _correct_statement(tx: Transaction, old: StoredEntry, changes: JSONObject) -> None:
    text = changes.get("body", old.text)
    new = replace(old, **changes | {"body": old.body})
    if text == old.text:
        for each in dependents(tx, [old.id]):
            if _is_a_correction(tx, each):
                memories.correct(tx, each.id, {"metadata": new.metadata, "importance": new.importance})
        tx.revise(old, new)
        return
    body = old.body | {"text": text, "confidence": 1.0, "repeats": [], "corrected": True}
    conditions = memories.own_conditions(tx, old)
    tx.forget([old])
    new = tx.add(replace(new, body=body, at=tx.now, chat=None, ended_at=None, conditions=conditions))
    # No message has the new words, so a memory holds them for recall to find.
    memory = StoredEntry(
        type="memory", body=text, at=tx.now, metadata=new.metadata, importance=new.importance
    )
    memories.add(tx, replace(memory, conditions=(KeepCondition.on([new]),)))


def _has_sentences(entry: StoredEntry) -> bool:
    """Whether it stands for sentences of its sources. An extracted event does, though it is not in the profile."""
    return is_member(entry) or entry.learned


def _is_a_correction(tx: Transaction, entry: StoredEntry) -> bool:
    """Whether this is the memory that holds a corrected statement's words."""
    if entry.type != "memory" or len(entry.sources) != 1:
        return False
    return any(each.type == STATEMENT and each.text == entry.text for each in tx.find(entry.sources))


def _sources(tx: Transaction, item: StoredEntry) -> Iterator[StoredEntry]:
    """An item's sources. One that was said very often lists only some, so the others are looked for."""
    yield from (found for id in item.sources for found in tx.find([id], expired=True))
    if item.type == STATEMENT and len(item.conditions) >= memories.MAX_SOURCED_REPEATS:
        messages = (each for each in tx.arrivals() if each.type == "message" and each.message.role == "user")
        yield from (each for each in messages if item.text in each.shareable().message.said)


def _replies(tx: Transaction, message: StoredEntry) -> list[StoredEntry]:
    """What the assistant said in answer to a message, in each chat that holds it."""
    later = (log.oldest_first(tx, after=message.seq, page=8) for log in holders(tx, [message]))
    turns = (
        takewhile(lambda each: not each.message.is_human, islice(log, _MAX_REPLY_STEPS)) for log in later
    )
    return [*{each.id: each for turn in turns for each in turn if each.message.role == "assistant"}.values()]


def _sentences(message: StoredEntry) -> list[str]:
    return patterns.sentences(message.message.said)


def _sentences_behind(item: StoredEntry, message: StoredEntry) -> list[str]:
    return [item.text] if item.text in message.message.said else _closest(item.text, _sentences(message))


def _echoes(item: StoredEntry, reply: StoredEntry) -> list[str]:
    """The sentences of a reply that have at least half of an item's words, as "Noted: blood thinners" does."""
    words = set(terms(item.text))
    return [
        each for each in _sentences(reply) if 2 * len(words.intersection(terms(each))) >= max(len(words), 1)
    ]


def _withhold_in(tx: Transaction, message: StoredEntry, sentences: Sequence[str]) -> list[StoredEntry]:
    """Withholds these sentences of a message. Returns the derived entries that repeat them."""
    said = message.message.said
    still_shared = blanked(said, message.withheld)
    # All or part of a sentence may be withheld already. Only what is left of it can still be found and blanked.
    places = ((said.find(each), len(each)) for each in dict.fromkeys(sentences))
    chosen = [left for start, length in places if (left := still_shared[start : start + length].strip())]
    if not chosen:
        return []
    message = tx.revise(message, replace(message, withheld=(*message.withheld, *chosen)))
    rest = patterns.SENTENCE_END.split(message.shareable().message.said)
    tx.redact_copies(message)
    derived = (each for each in dependents(tx, [message.id]) if each.type in ("memory", STATEMENT))
    return [each for each in derived if any(_repeats(each, sentence, rest) for sentence in chosen)]


def _closest(fact: str, sentences: Sequence[str]) -> list[str]:
    """The sentences that a fact was most likely made from. A lone one counts even if it only says "Yes"."""
    overlaps = [_overlap(fact, each) for each in sentences]
    best = max(overlaps, default=0)
    return [
        each for each, n in zip(sentences, overlaps, strict=True) if n == best and (n or len(sentences) == 1)
    ]


def _repeats(derived: StoredEntry, sentence: str, rest: Sequence[str]) -> bool:
    """Whether something that was derived from a message came from this sentence, and not from the `rest`."""
    if derived.type == STATEMENT:
        return derived.text in sentence or sentence in derived.text
    shared = _overlap(derived.text, sentence)
    if not memories.is_single_fact(derived):
        return 2 * shared >= max(len(set(terms(sentence))), 1)
    return shared >= max([1, *(_overlap(derived.text, each) for each in rest)])


def _overlap(one: str, other: str) -> int:
    return len(set(terms(one)).intersection(terms(other)))
