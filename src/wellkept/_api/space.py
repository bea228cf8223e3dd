"""The handle on one user's memory, or on a shared space."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import partial

from wellkept._api.chat import Chat
from wellkept._api.mirror import Mirror, unwrapped
from wellkept._api.note_setup import ChosenNotes
from wellkept._api.notes import Notes
from wellkept._api.records import ChosenRecords, Record, stored_records
from wellkept._api.scope import Scope, SharedSpaces
from wellkept._api.tools import memory_tools
from wellkept._archive.restoring import Source
from wellkept._base.checks import (
    checked_choice,
    checked_count,
    checked_id,
    checked_ids,
    checked_instance,
    checked_metadata,
    checked_text,
    checked_time,
)
from wellkept._base.telemetry import traced
from wellkept._base.values import MIB, JSONObject
from wellkept._engine.address import Address
from wellkept._engine.entry import KINDS, SEARCHABLE, STATEMENT, Entry, Removed, StoredEntry
from wellkept._engine.retention import Retention, checked_retention
from wellkept._engine.rows import Paging
from wellkept._engine.transaction import Transaction, idempotency_row, run_once
from wellkept._learning import set_aside
from wellkept._memory import memories, withholding
from wellkept._memory.chats import ChatInfo, list_chats
from wellkept._memory.mentions import Subject
from wellkept._memory.policies import Policy
from wellkept._memory.profile import ProfileItem
from wellkept._memory.settings import Scoring
from wellkept._memory.usage import Stats
from wellkept._messages.reading import MAX_MESSAGE_BYTES
from wellkept._runtime import archiving, forgetting
from wellkept._runtime.archiving import Restored
from wellkept._runtime.core import Core
from wellkept._search.query import Hit, Query, checked_where
from wellkept.tooling import Tool


class Space(Scope):
    """One user's memory, or a shared one: chats, long-term memories, notes and records.

    Get one from `Memory.user` or `Memory.shared`. It is created by its first write. It never reaches another
    user's data.

    Example:
        ada = memory.user("ada")
        ada.remember("Allergic to peanuts.")
        hits = ada.recall("What should Ada not eat?")
    """

    def __init__(self, core: Core, address: Address) -> None:
        super().__init__(core, core.store.space_store(address))

    @property
    def id(self) -> str:
        """The user's id, or the shared space's name."""
        return self._space_store.address.name

    @property
    def notes(self) -> Notes:
        """This space's notes: texts that are stored by path, like files."""
        return Notes(self._core, self._space_store)

    def chat(
        self,
        id: str,
        *,
        policy: Policy | None = None,
        retention: Retention | None = None,
        private: bool = False,
    ) -> Chat:
        """Returns a handle on a conversation. It reads and writes nothing.

        Args:
            id: Any text that names the chat within this space.
            policy: How much history `window` and `context` show: a `Window`, `TokenBudget`, `RollingSummary` or
                `NoHistory`. It applies only to this handle, and deletes nothing. The default is the `Memory`'s.
            retention: How long new messages are kept before they expire. The next append stores it with the chat,
                and it then applies to every handle.
            private: Keep what is said in this chat from other chats, `recall` and extraction. The next append
                stores that with the chat, and it then applies to every handle until the chat is cleared. If the
                chat exists and is not private, `append`, `context` and `fork` raise `InvalidInput`.

        Example:
            chat = ada.chat("monday", policy=Window(turns=5))
        """
        checked_instance(private, "private", bool)
        policy = self._core.options.policy if policy is None else policy
        return Chat(self._core, self._space_store, id, policy, checked_retention(retention), private)

    def chats(self) -> list[ChatInfo]:
        """Lists the chats in this space, oldest first."""
        return list_chats(self._space_store.read())

    def record(self, name: str, /, **namespaces: str) -> Record:
        """Returns a handle on this user's record, or on the tenant's if the type's scope is the application.

        For a type whose scope is the session, use `Chat.record`.

        Args:
            name: A record type that was given to `Memory.define`.
            **namespaces: A value for each namespace that the type declares, such as `project="apollo"`.
        """
        return Record(self._core, self._space_store, None, checked_id(name, "record type's name"), namespaces)

    def tools(
        self,
        *,
        notes: ChosenNotes | None = None,
        records: ChosenRecords | None = None,
        chat: str | Chat | Mirror[Chat] | None = None,
        include: SharedSpaces = (),
        read_only: bool = False,
    ) -> list[Tool]:
        """Returns tools with which a model can read, change and delete what is in this space.

        No argument that the model sends can reach another user's data.

        Args:
            notes: The notes to offer. The default is this space's own, and False offers none.
            records: The records to offer, as names of types or as handles. The default is every defined type. A
                record that the whole tenant shares can be changed only if it is listed here.
            chat: The current chat or its id. Session records need it, and `recall` then skips its other forks.
                In a private chat, the tools refuse to save anything that another chat could read. Without `chat`,
                they work out from the newest messages which chat is calling, and refuse if it may be a private one.
            include: Shared spaces that the `recall` tool searches as well.
            read_only: Offer only the tools that change nothing.

        Example:
            tools = ada.tools(chat="monday", read_only=True)
        """
        session = self.chat(chat) if isinstance(chat, str) else unwrapped(chat)
        tools = memory_tools(self, notes=notes, records=records, chat=session, include=include)
        return [tool for tool in tools if tool.read_only or not read_only]

    @traced("space.remember")
    def remember(
        self,
        text: str,
        *,
        kind: str = "semantic",
        importance: float | None = None,
        key: str | None = None,
        at: datetime | str | None = None,
        metadata: JSONObject | None = None,
        sources: Sequence[str] = (),
        idempotency_key: str | None = None,
        pinned: bool = False,
        retention: Retention | None = None,
    ) -> str:
        """Stores a long-term memory.

        Args:
            text: The memory, best as one sentence that stands alone.
            kind: "semantic" for a fact, "episodic" for an event, or "procedural" for a way to do something.
            importance: From 1 to 5. The default is estimated from the text.
            key: A name for something that has one value at a time, such as "home". The current value is the one
                with the latest `at` that is not in the future. `history` lists the others.
            at: When it became true, as a datetime or ISO 8601 text. The default is now.
            metadata: JSON to store with it. `where=` filters on it.
            sources: The ids of the entries in this space that it came from. It is forgotten with them.
            idempotency_key: Makes a retry safe. A repeat with the same key stores nothing and returns the same id.
            pinned: Put it in the profile, and never evict it to make room.
            retention: How long to keep it. The default is the `Memory`'s.

        Returns:
            The memory's id. An exact repeat returns the id of the first.

        Raises:
            NotFound: A source is not in this space.
            InvalidInput: A source is in a private chat.
            SecretRefused: It holds a secret, and the `Memory` has `secrets="refuse"`.

        Example:
            ada.remember("Lives in Lisbon.", key="home")
        """
        text = self._memory_text(text)
        memory = StoredEntry(
            type="memory",
            body=text,
            at=self._core.now() if at is None else checked_time(at, "at"),
            kind=checked_choice(kind, "kind", KINDS),
            importance=self._core.importance_of(text, importance),
            key=None if key is None else checked_id(key, "key"),
            metadata=self._metadata(metadata),
            pinned=bool(pinned),
            dated=at is not None or key is None,
        )
        cited = checked_ids(sources, "source")
        span = checked_retention(retention) or self._core.options.retention
        name = idempotency_row(idempotency_key)

        def decide(tx: Transaction) -> list[str]:
            # The time is read inside the transaction, so that of two writers the later one has the later time.
            stamped = replace(memory, at=tx.now) if at is None else memory
            return run_once(tx, name, [text], lambda: [memories.remember_from(tx, stamped, cited, span).id])

        return self._core.write(self._space_store, decide).result[0]

    def correct(
        self,
        id: str,
        text: str | None = None,
        *,
        importance: float | None = None,
        metadata: JSONObject | None = None,
        pinned: bool | None = None,
    ) -> None:
        """Changes a memory or an item of the profile. New text permanently deletes the old, and what came from it.

        It keeps its id. With new text it no longer depends on its sources, so it stays when they are forgotten, and
        the sentence behind an item of the profile is no longer recalled. An argument that is None changes nothing.

        Args:
            id: The id of the memory or item.
            text: The new text.
            importance: The new importance, from 1 to 5.
            metadata: Replaces all of the metadata.
            pinned: Whether it is safe from eviction, and comes first in the profile.

        Raises:
            NotFound: This space has no memory or item with that id. A message can be forgotten, but not corrected.
        """
        given: JSONObject = {
            "body": None if text is None else self._memory_text(text),
            "importance": None if importance is None else self._core.importance_of("", importance),
            "metadata": None if metadata is None else self._metadata(metadata),
            "pinned": None if pinned is None else bool(pinned),
        }
        changes = {name: value for name, value in given.items() if value is not None}
        wanted = checked_id(id, "memory's id")
        self._core.delete(self._space_store, lambda tx: withholding.correct(tx, wanted, changes), [wanted])

    def profile(self, *, where: JSONObject | None = None) -> list[ProfileItem]:
        """Lists the person's standing instructions, preferences and lasting facts, the most important first.

        They are learned from what the person says, with no LLM. Pinned memories and extracted facts are among them.
        `Chat.context` carries as many as fit. `correct` and `forget` take their ids.

        Args:
            where: Only those whose message or memory has this metadata. A list matches any of its values.

        Example:
            for item in ada.profile():
                print(item.at.date(), item.text)
        """
        wanted, job = checked_where(where), self._core.profile_job
        job.catch_up(self._space_store)
        snapshot = self._space_store.read()
        return deepcopy(job.read(self._space_store, snapshot).items(snapshot.now, wanted))

    def memories(
        self,
        *,
        kind: str | None = None,
        where: JSONObject | None = None,
        after: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> list[Entry]:
        """Lists the long-term memories in the order they were stored, including past values of keys.

        Args:
            kind: Only "semantic", "episodic" or "procedural" ones.
            where: Only those that have this metadata. A list matches any of its values.
            after: The `position` of the last entry of the previous page.
            limit: The most entries to return. The default is all.
            newest_first: Start from the newest.
        """
        kinds = KINDS if kind is None else [checked_choice(kind, "kind", KINDS)]
        wanted, paging = checked_where(where), Paging(after, limit, newest_first)
        stored = self._space_store.read().listing(memories.ALL, paging)
        return paging.take(
            each for each in stored if each.kind in kinds and memories.matches(each.metadata, wanted)
        )

    def records(self) -> list[Entry]:
        """Lists the stored records and scratchpads. An entry's `key` is its type, and `metadata` its namespaces."""
        return stored_records(self._space_store.read())

    def history(self, key: str) -> list[Entry]:
        """Lists the values that a key has had, by date.

        The last one is current, unless it has an `ended_at` or its date is in the future.

        Args:
            key: A key that was given to `remember`.
        """
        snapshot = self._space_store.read()
        return list(snapshot.linked_entries(memories.history(snapshot, checked_id(key, "key"))))

    def get(self, id: str) -> Entry | None:
        """Returns one entry, or None if this space has no such entry.

        Args:
            id: An id from `append`, `remember`, a hit or a listing.
        """
        snapshot = self._space_store.read()
        found = snapshot.find([checked_id(id, "entry's id")])
        return next(
            iter(
                snapshot.entries(
                    each.seq for each in found if each.visible or each.type == STATEMENT
                ).values()
            ),
            None,
        )

    @traced("space.recall")
    def recall(
        self,
        query: str,
        *,
        k: int = 5,
        now: datetime | str | None = None,
        as_of: datetime | str | None = None,
        where: JSONObject | None = None,
        kind: str | None = None,
        type: str | None = None,
        include: SharedSpaces = (),
        scoring: Scoring | None = None,
        preview: bool = False,
        relevant_only: bool = False,
    ) -> list[Hit]:
        """Searches this space's messages, memories and notes. It leaves out private chats.

        Args:
            query: A question or some words. It may name a time, such as "last week".
            k: The most hits to return.
            now: The time from which "last week" and recency are measured. It filters nothing.
            as_of: Leave out whatever is dated later. A date with no time includes that whole day.
            where: Only entries that have this metadata. A list matches any of its values.
            kind: Only "semantic", "episodic" or "procedural" entries.
            type: Only "message", "memory" or "note" entries.
            include: Shared spaces of the same tenant to search as well.
            scoring: How to weigh relevance, recency and importance. The default is the `Memory`'s.
            preview: Do not count this as an access to the hits.
            relevant_only: Leave out weak matches, even if nothing is then recalled. There may then be none.

        Returns:
            The hits, best first.

        Example:
            for hit in ada.recall("Where did I travel last year?", k=3):
                print(hit.at, hit.text)
        """
        asked = Query(
            text=checked_text(query, "The query", max_bytes=MAX_MESSAGE_BYTES),
            k=checked_count(k, "k"),
            now=None if now is None else checked_time(now, "now"),
            as_of=None if as_of is None else _end_of(as_of),
            where=checked_where(where),
            kind=None if kind is None else checked_choice(kind, "kind", KINDS),
            type=None if type is None else checked_choice(type, "type", SEARCHABLE),
            relevant_only=bool(relevant_only),
        )
        space_stores = self._spaces_to_search(include)
        hits = self._search(asked, space_stores, scoring)
        if not preview:
            self._count_uses(hits, space_stores)
        return hits

    def mentions(self, subject: str) -> list[Entry]:
        """Finds everything in this space that names a subject, so that you can pass it to `forget`.

        It reads the whole space. Besides entries, it finds titles of chats, lines of summaries, and threads of
        checkpoints.

        Args:
            subject: A name or phrase. It matches whole words, in any letter case and English inflection.
        """
        return forgetting.mentions(self._space_store.read(), Subject(checked_id(subject, "subject")))

    @traced("space.forget")
    def forget(self, id: str | Entry | Iterable[str | Entry]) -> Removed:
        """Permanently deletes entries and everything derived from them, such as facts and summaries.

        The message behind an item of the profile stays in its chat, but that sentence is never recalled or learned
        from again. To see what would be deleted, call `would_forget` first.

        Args:
            id: An id or an entry, or several. One that is not in this space is ignored.

        Returns:
            How many entries of each type were deleted.

        Example:
            ada.forget(ada.mentions("Dr Okafor"))
        """
        return forgetting.forget(self._core, self._space_store, _ids_of(id))

    def would_forget(self, id: str | Entry | Iterable[str | Entry]) -> list[Entry]:
        """Lists what `forget` would delete, including the given entries. It changes nothing.

        Args:
            id: An id or an entry, or several.
        """
        return forgetting.would_forget(self._space_store, _ids_of(id))

    @traced("space.erase")
    def erase(self) -> Removed:
        """Permanently deletes everything in this space, and returns the counts.

        All of it becomes unreadable at once. If the call is interrupted after that, a `flush` finishes it.
        """
        return forgetting.erase_space(self._core, self._space_store)

    def export(self) -> Iterator[str]:
        """Returns the whole space as lines of JSON, which `restore` accepts. They are made as you read them."""
        return archiving.export(self._core, self._space_store)

    def restore(self, source: Source | Mirror[Iterator[str]]) -> Restored:
        """Adds the entries of an export to this space, with their ids. It overwrites nothing.

        The whole export is checked before anything is written. If a restore is interrupted, run it again. Hooks
        get no `TurnAdded` for restored messages.

        Args:
            source: The path of an export, an open file, or its lines.

        Returns:
            How many entries were added, and how many were skipped.

        Raises:
            InvalidInput: The export cannot be read, or is damaged or incomplete. Or a chat is private in the export
                and not in this space, or the reverse.

        Example:
            other_memory.user("ada").restore(ada.export())
        """
        return archiving.restore(self._core, self._space_store, unwrapped(source))

    def stats(self) -> Stats:
        """Returns the counts and size of what this space holds, and how much background work is pending."""
        snapshot = self._space_store.read()
        return Stats.of(snapshot, self._core.scheduler.pending(snapshot))

    def retry_extraction(self) -> int:
        """Queues again the messages that fact extraction gave up on, and returns how many there are.

        They are read in the background, or by the next `flush`.
        """
        return self._core.write(self._space_store, set_aside.retry).result

    def flush(self) -> None:
        """Does this space's pending background work now, such as indexing and summaries, and waits for it."""
        self._core.scheduler.finish(self._space_store)
        self._core.store.finish_scrub()
        self._core.hooks.finish()

    def __repr__(self) -> str:
        return f"<Space {self._space_store.address.kind} {self.id!r}>"

    def _memory_text(self, text: str) -> str:
        check = partial(checked_text, what="A memory", max_bytes=MIB)
        return self._core.filter_secrets(check(text), check)

    def _metadata(self, metadata: JSONObject | None) -> JSONObject:
        return self._core.filter_secrets(checked_metadata(metadata), checked_metadata)


def _end_of(as_of: datetime | str) -> datetime:
    """The time that `as_of` means. A date with no time means the end of that day."""
    moment = checked_time(as_of, "as_of")
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(str(as_of).strip()), time.max, UTC)
    return moment


def _ids_of(entries: str | Entry | Iterable[str | Entry]) -> list[str]:
    several = entries if isinstance(entries, Iterable) and not isinstance(entries, str) else [entries]
    return checked_ids([each.id if isinstance(each, Entry) else each for each in several], "entry's id")
