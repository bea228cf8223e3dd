"""The profile job, which finds statements in new messages, and a cache of each space's profile.

A reader never waits for the job. It applies the same `learn` to the messages that the job has yet to read, and
keeps the result in memory. A statement's id comes from its message, so both arrive at the same ids.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from wellkept._base import forks
from wellkept._base.errors import StoreError
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest
from wellkept._engine.entry import STATEMENT, KeepCondition, StoredEntry, derived_id
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._learning.excerpts import scoping
from wellkept._learning.speakers import ChatContext
from wellkept._memory import profile
from wellkept._memory.profile import READ, Profile
from wellkept._prompt.quoting import unquoted
from wellkept._search.embedding import DEFAULT_MODEL_NAME, Vectoriser, recall_time_limit
from wellkept._secrets.redaction import mask_credentials
from wellkept.embedders import Embedder, OnnxEmbedder

if TYPE_CHECKING:
    from wellkept._learning.statements import Statement

MAX_STATEMENTS = 1000
"""Beyond this, the least important statements are dropped. Recall still finds their messages."""
_MAX_FACTS = 1000
"""How many of the newest extracted facts are considered."""
_ENTRIES_A_STEP = 1024
_MAX_UNREAD_IN_A_READER = 64
_MAX_CACHED_ENTRIES, _MAX_CACHED_MESSAGES = 50_000, 4096
_MAX_CHARACTERS = 64_000
"""How much of a message is looked at. It is more than the classifier reads, so a long credential is seen whole."""

Entries = dict[str, StoredEntry]
"""By id."""


@immutable
class _Cached:
    """A space's stored profile as of one head, and the same with what the unread entries add."""

    version: tuple[object, int]
    seq: int
    """The head's `seq` when `stored` was loaded."""
    stored: Entries
    read_through: int
    """The `seq` up to which unread entries have been learned into `whole`."""
    whole: Profile


class ProfileJob:
    """Stores the statements that new messages make, and gives readers each space's profile."""

    name = "profile"
    asks_model = False
    delay = 1.0  # Readers do not wait for this job, so it lets a few turns gather for one commit.

    def __init__(self, embedder: Embedder | None, vectoriser: Vectoriser) -> None:
        # The classifier was trained on the default model's vectors. With any other model it goes by words.
        may_fit = isinstance(embedder, OnnxEmbedder) or getattr(embedder, "name", None) == DEFAULT_MODEL_NAME
        self._vectoriser = vectoriser if may_fit else None
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._profiles: OrderedDict[str, _Cached] = OrderedDict()
        self._cached_entries = 0
        self._found: OrderedDict[str, list[Statement]] = OrderedDict()
        """What the classifier found in recent texts, by their digests. It holds positions, and no text."""

    def pending(self, snapshot: Snapshot) -> int:
        read: int = snapshot.head.state.get(READ, 0)
        return snapshot.head.seq - read

    def step(self, space_store: SpaceStore) -> float | None:
        snapshot = space_store.read()
        if not self.pending(snapshot):
            return None
        read = snapshot.head.state.get(READ, 0)
        through = min(snapshot.head.seq, read + _ENTRIES_A_STEP)
        stored = self._refreshed(space_store, snapshot).stored
        unread = _between(snapshot, read, through)
        learned = self._learn(space_store, snapshot, stored, unread)

        def decide(tx: Transaction) -> bool:
            # The version also changes when an unread message is forgotten.
            is_unchanged = profile.version(tx.head)[0] == profile.version(snapshot.head)[0]
            if is_unchanged and tx.state.get(READ, 0) == read:
                _store(tx, stored, learned)
                tx.state[READ] = tx.next_seq - 1 if through == tx.head.seq else through
            return bool(tx.state.get(READ, 0) < tx.next_seq - 1)

        return 0 if space_store.write(decide) else None

    def finish(self, space_store: SpaceStore) -> float | None:
        return self.step(space_store)

    def catch_up(self, space_store: SpaceStore) -> None:
        """Like `store_all`, but a store that refuses the write only leaves the work pending."""
        with suppress(StoreError):
            self.store_all(space_store)

    def store_all(self, space_store: SpaceStore) -> None:
        """Stores what every message so far adds."""
        snapshot = space_store.read()
        if not self.pending(snapshot):
            return
        last = snapshot.head.seq
        while self.step(space_store) is not None and space_store.read().head.state.get(READ, 0) < last:
            pass

    def keep_up(self, space_store: SpaceStore, snapshot: Snapshot) -> None:
        """Does one step if much is unread, so that a process with no background threads stores the profile too."""
        if self.pending(snapshot) > _MAX_UNREAD_IN_A_READER:
            with suppress(StoreError), recall_time_limit():
                self.step(space_store)

    def read(self, space_store: SpaceStore, snapshot: Snapshot) -> Profile:
        """The profile, with what the newest unread messages add. It writes nothing."""
        cached, newest = self._refreshed(space_store, snapshot), snapshot.head.seq
        after = max(cached.read_through, snapshot.head.state.get(READ, 0), newest - _ENTRIES_A_STEP)
        if after < newest:
            with recall_time_limit():
                learned = self._learn(
                    space_store, snapshot, cached.whole.entries, _between(snapshot, after, newest)
                )
            whole = Profile(cached.whole.entries | learned) if learned else cached.whole
            cached = self._keep(space_store, replace(cached, read_through=newest, whole=whole))
        return cached.whole

    def read_without_learning(self, space_store: SpaceStore, snapshot: Snapshot) -> Profile:
        """The stored profile, and whatever `read` has added to it already. It never loads the classifier."""
        return self._refreshed(space_store, snapshot).whole

    def mark_read(self, tx: Transaction, space_store: SpaceStore) -> None:
        """Records that the unread messages add nothing, if `read` found so. That spares the job a commit."""
        cached = self._profiles.get(space_store.partition)
        if not cached or cached.version != profile.version(tx.head) or self.pending(tx) > _ENTRIES_A_STEP:
            return
        if (
            cached.whole.entries is cached.stored
            and tx.state.get(READ, 0) < cached.read_through <= tx.head.seq
        ):
            tx.state[READ] = cached.read_through

    def drop(self, space_store: SpaceStore) -> None:
        """Drops the space's cached profile, which may hold text that has been deleted."""
        with self._lock:
            self._cached_entries -= _size(self._profiles.pop(space_store.partition, None))
        # The classifier caches sentences too. It is slow to import, and has cached nothing until then.
        if reading := getattr(sys.modules.get("wellkept._learning.statements.reading"), "read", None):
            reading.cache_clear()

    def _refreshed(self, space_store: SpaceStore, snapshot: Snapshot) -> _Cached:
        """The cached profile, brought up to this snapshot's stored one."""
        head, cached = snapshot.head, self._profiles.get(space_store.partition)
        version = profile.version(head)
        if cached and cached.version == version and cached.read_through <= head.seq:
            return cached
        (epoch, last_change), last_addition = version
        only_grew = cached and cached.version[0] == (epoch, last_change) and cached.seq <= head.seq
        stored, after = (cached.stored, cached.seq) if cached and only_grew else ({}, 0)
        if last_change or last_addition:  # Otherwise nothing has ever been stored.
            stored = stored | _load(snapshot, after)
        return self._keep(space_store, _Cached(version, head.seq, stored, 0, Profile(stored)))

    def _keep(self, space_store: SpaceStore, cached: _Cached) -> _Cached:
        with self._lock:
            self._cached_entries += _size(cached) - _size(self._profiles.pop(space_store.partition, None))
            self._profiles[space_store.partition] = cached
            while self._cached_entries > _MAX_CACHED_ENTRIES and len(self._profiles) > 1:
                self._cached_entries -= _size(self._profiles.popitem(last=False)[1])
        return cached

    def _learn(
        self, space_store: SpaceStore, snapshot: Snapshot, known: Entries, unread: Sequence[StoredEntry]
    ) -> Entries:
        """The entries that `unread` adds to the profile or changes in it."""
        learned = _unlisted(known, unread)
        is_a_person = space_store.address.kind == "user"
        messages = [each for each in unread if is_a_person and profile.is_own_words(each)]
        texts = [unquoted(each.shareable().message.said)[:_MAX_CHARACTERS] for each in messages]
        found = [
            each for each in zip(messages, texts, self._classify(snapshot, texts), strict=True) if each[2]
        ]
        if not found:
            return learned
        from wellkept._learning.statements.known import KnownStatements

        related = KnownStatements((known | learned).values())
        chats = {
            chat: ChatContext(snapshot, [each for each in messages if each.chat == chat])
            for chat in {message.chat for message, _, _ in found}
        }
        for message, text, statements in found:
            if chats[message.chat].is_the_user(message, space_store.address.name):
                for each in _entries_for(message, text, statements, chats[message.chat].instructions):
                    learned |= related.add(each)
        return learned

    def _classify(self, snapshot: Snapshot, texts: Sequence[str]) -> list[list["Statement"]]:
        names = [digest(text) for text in texts]
        found = {name: self._found.get(name) for name in names}
        if new := {name: text for name, text in zip(names, texts, strict=True) if found[name] is None}:
            found |= dict(zip(new, self._find(snapshot, list(new.values())), strict=True))
            with self._lock:
                self._found.update({name: found[name] or [] for name in new})
                while len(self._found) > _MAX_CACHED_MESSAGES:
                    self._found.popitem(last=False)
        return [found[name] or [] for name in names]

    def _find(self, snapshot: Snapshot, texts: list[str]) -> list[list["Statement"]]:
        import numpy as np

        from wellkept._learning.statements import find_statements

        vectoriser = self._vectoriser
        if not (vectoriser and vectoriser.block_store(snapshot.head) and vectoriser.is_default_model):
            return find_statements(texts, None)

        def embed(sentences: list[str]) -> "np.ndarray":
            vectors = list(filter(None, vectoriser.embed([mask_credentials(each) for each in sentences])))
            if len(vectors) < len(sentences):
                raise _NotEmbedded
            rows = (
                np.frombuffer(b"".join(vectors), np.int8)
                .reshape(-1, vectoriser.dimensions)
                .astype(np.float32)
            )
            unit: np.ndarray = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
            return unit

        try:
            return find_statements(texts, embed)
        except _NotEmbedded:
            return find_statements(texts, None)


class _NotEmbedded(Exception):
    """The embedder failed, or ran out of time."""


def _size(cached: _Cached | None) -> int:
    return 0 if cached is None else 1 + len(cached.whole.entries)


def _between(snapshot: Snapshot, after: int, through: int) -> list[StoredEntry]:
    """The entries in a range of `seq`s that matter to the profile. Others may be large, so they are not kept."""
    entries = []
    for each in snapshot.arrivals(after=after, expired=True, page=min(through - after, 64)):
        if each.seq <= through and (profile.is_own_words(each) or profile.is_member(each) or each.key):
            entries.append(each)
        if each.seq >= through:
            break
    return entries


def _unlisted(known: Entries, unread: Sequence[StoredEntry]) -> Entries:
    """The pinned memories that an earlier release stored without listing them, and the other values of their keys."""
    keys = {each.key for each in (*known.values(), *unread) if each.key and profile.is_member(each)}
    wanted = (each for each in unread if profile.is_member(each) or each.key in keys)
    return {each.id: each for each in wanted if each.id not in known}


def _load(snapshot: Snapshot, after: int) -> Entries:
    links = list(profile.member_links(snapshot, after=after))
    facts = [link for link in links if link.label][-_MAX_FACTS:]
    wanted = [*(link for link in links if not link.label), *facts]
    return {each.id: each for each in snapshot.linked(wanted, expired=True)}


def _entries_for(
    message: StoredEntry, text: str, statements: Sequence["Statement"], instructions: Sequence[str]
) -> Iterator[StoredEntry]:
    masked = mask_credentials(text)
    for found in statements:
        words = text[found.start : found.stop].strip()
        # It must be in the message as it stands, so that it can be withheld there if it is forgotten.
        if words not in message.message.said or any(words in each for each in instructions):
            continue
        if words not in masked:
            continue
        body: JSONObject = {
            "text": words,
            "category": found.category,
            "topic": found.topic,
            "confidence": round(float(found.confidence), 2),
            "withdraws": found.withdraws,
            "replaces": [],
            "repeats": [],
        }
        yield StoredEntry(
            type=STATEMENT,
            id=derived_id(STATEMENT, message.id, words),
            body=body | ({"speaker": message.message.name} if message.message.name else {}),
            at=message.at,
            chat=message.chat,
            metadata=scoping(message),
            conditions=(replace(KeepCondition.on([message]), at=message.at),),
        )


def _store(tx: Transaction, stored: Entries, learned: Entries) -> None:
    statements = [each for each in (stored | learned).values() if each.type == STATEMENT]
    droppable = sorted(
        (each for each in statements if not (each.pinned or each.body.get("corrected"))), key=profile.priority
    )
    dropped = {each.id for each in droppable[MAX_STATEMENTS:]}
    held = {each.id: each for each in tx.find({*learned, *dropped}, expired=True)}
    for each in learned.values():
        if each.seq and each.id not in stored:  # It is stored already, and only needs to be listed.
            if each.id in held:
                profile.enlist(tx, held[each.id])
        elif each.id in stored:
            tx.revise(held[each.id], each)
        elif each.id not in held and each.id not in dropped:
            tx.add(each)
    for id in dropped & held.keys():
        tx.remove(held[id])
