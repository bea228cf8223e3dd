"""The handle on one conversation."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Unpack

from wellkept._api.context_options import ContextOptions
from wellkept._api.explaining import Explainer, Explanation, kept_for_reuse
from wellkept._api.mounts import as_composite, index_section
from wellkept._api.note_setup import ChosenNotes, chosen_notes
from wellkept._api.records import ChosenRecords, Record, chosen_records, record_sections
from wellkept._api.scope import Scope, SharedSpaces
from wellkept._base.checks import checked_id, checked_metadata, checked_text, checked_time
from wellkept._base.errors import InvalidInput, StoreError
from wellkept._base.telemetry import traced
from wellkept._base.values import MIB, JSONObject
from wellkept._engine.entry import Entry, Removed
from wellkept._engine.retention import Retention
from wellkept._engine.rows import Paging
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._memory import summary, usage
from wellkept._memory.chats import ChatLog
from wellkept._memory.policies import Policy, RollingSummary
from wellkept._memory.records import expanded
from wellkept._memory.summary import Health
from wellkept._memory.view import ChatSummary, ChatView, describe_summary, describe_view
from wellkept._messages.message import Format
from wellkept._messages.rendering import repaired
from wellkept._prompt import branches
from wellkept._prompt.packer import Context, pack
from wellkept._prompt.request import PromptRequest, Section
from wellkept._runtime.core import Core
from wellkept._runtime.messages import MessageWriter
from wellkept._search.query import Hit, checked_where

_COUNTED_HITS = 5
"""Only a prompt's best hits count as accessed. It quotes dozens, and each count is a row to write."""


class Chat(Scope):
    """One conversation: a log of messages, and the prompts that are built from it. Get one from `Space.chat`.

    A chat is created by its first message. Handles are cheap, and any number of them may use the same chat.

    Example:
        chat = memory.user("ada").chat("monday")
        chat.append({"role": "user", "content": "What should I cook?"})
        prompt = chat.context(budget=4000, system="You are a chef.")
        reply = client.chat.completions.create(model=model, messages=prompt.messages)
        chat.append(reply.choices[0].message)
    """

    def __init__(
        self,
        core: Core,
        space_store: SpaceStore,
        id: str,
        policy: Policy | None,
        retention: Retention | None,
        private: bool,
    ) -> None:
        super().__init__(core, space_store)
        if policy is not None and not isinstance(policy, Policy):
            raise InvalidInput("policy must be a Window, TokenBudget, RollingSummary or NoHistory, or None.")
        self._log = ChatLog(checked_id(id, "chat id"))
        self._policy = policy
        rolling = policy if isinstance(policy, RollingSummary) else None
        self._writer = MessageWriter(core, space_store, self._log, rolling, retention, private)

    @property
    def id(self) -> str:
        """The chat's id, which is unique within its space."""
        return self._log.id

    @property
    def scratchpad(self) -> Record:
        """A record with no schema, for working state. It is deleted when the chat is cleared."""
        return Record(self._core, self._space_store, self._log, None, {})

    def record(self, name: str, /, **namespaces: str) -> Record:
        """Returns a handle on a record: this chat's, its user's or its tenant's, as the type's scope says.

        Args:
            name: A record type that was given to `Memory.define`.
            **namespaces: A value for each namespace that the type declares, such as `project="apollo"`.
        """
        return Record(
            self._core, self._space_store, self._log, checked_id(name, "record type's name"), namespaces
        )

    @traced("chat.append")
    def append(
        self,
        messages: object,
        *,
        at: datetime | str | None = None,
        metadata: JSONObject | None = None,
        idempotency_key: str | None = None,
    ) -> list[str]:
        """Stores one message or a list of them. Either all are stored durably, or none is.

        Args:
            messages: JSON or SDK objects, in the format of OpenAI Chat, OpenAI Responses, Anthropic, Gemini or
                the Vercel AI SDK.
            at: When they were said, as a datetime or ISO 8601 text. The default is now. It does not change their
                place in the log.
            metadata: JSON to store with each message. `where=` filters on it.
            idempotency_key: Makes a retry safe. A repeat with the same key stores nothing and returns the same ids.

        Returns:
            An id for each message, in order.

        Raises:
            InvalidMessage: A message is in none of the formats.
            LimitExceeded: A message or the list is too large.
            SecretRefused: A message holds a secret, and the `Memory` has `secrets="refuse"`.
            InvalidInput: The idempotency key was used before for other messages. Or the handle has `private=True`,
                and the chat exists and is not private.

        Example:
            [id] = chat.append({"role": "user", "content": "I'm allergic to peanuts."})
        """
        moment = None if at is None else checked_time(at, "at")
        return self._writer.append(messages, moment, checked_metadata(metadata), idempotency_key)

    def messages(self) -> list[JSONObject]:
        """Returns every message, oldest first, as it was appended. The policy does not apply."""
        return [each.body for each in self._log.oldest_first(self._space_store.read())]

    def entries(
        self, *, after: int | None = None, limit: int | None = None, newest_first: bool = False
    ) -> list[Entry]:
        """Returns the messages with their ids, times and metadata.

        Args:
            after: The `position` of the last entry of the previous page.
            limit: The most entries to return. The default is all.
            newest_first: Start from the newest message.
        """
        return self._log.entries(self._space_store.read(), Paging(after, limit, newest_first))

    def window(self) -> list[JSONObject]:
        """Returns the messages that the policy shows, with nothing recalled.

        So that a provider accepts them, a tool call with no result gets an error result, and a result with no
        call is left out.
        """
        return repaired([each.body for each in self._read().window(self._core.token_cost)])

    @traced("chat.context")
    def context(
        self,
        *,
        budget: int | None = None,
        system: str | None = None,
        query: str | None = None,
        format: Format = "openai",
        include: SharedSpaces = (),
        preview: bool = False,
        where: JSONObject | None = None,
        relevant_only: bool = False,
        notes: ChosenNotes = False,
        records: ChosenRecords = (),
        today: bool = False,
        profile: bool = True,
        provider: str | None = None,
    ) -> Context:
        """Builds the next prompt from the newest turns and what is recalled for them, within a token budget.

        Args:
            budget: The most tokens that the prompt may have. The default is the `Memory`'s.
            system: Instructions that start the prompt. They may name a field of a record, as in
                `{{memory.userPrefs.theme}}`.
            query: What to recall for. The default is the person's newest message, read with the one before
                it if it is short. "" and small talk recall nothing.
            format: The provider's format to write: "openai", "responses", "anthropic" or "gemini".
            include: Shared spaces to recall from as well, from `Memory.shared`.
            preview: Build the prompt without writing anything to the store.
            where: Recall only entries that have this metadata. A list matches any of its values.
            relevant_only: Leave out weak matches, even if nothing is then recalled.
            notes: Add an index of notes. True means this space's own. Or give a `CompositeNotes` or a `NoteSetup`.
            records: The records to show, as names of record types or as `Record` handles.
            today: Tell the model today's date, by the `Memory`'s clock and in its time zone.
            profile: Whether to carry the person's profile: their standing instructions and lasting facts.
            provider: The server that gets the prompt, if its rules differ from its format's, such as "deepseek".

        Returns:
            A `Context`. Send its `messages` to the model. Its `recalled` lists the hits that they quote.

        Raises:
            BudgetExceeded: What the prompt must hold does not fit. The error's `needed` is a budget that does.

        Example:
            prompt = chat.context(budget=4000, system="You are a chef.", include=[memory.shared("recipes")])
        """
        budget = self._core.options.budget if budget is None else budget
        if budget is None:
            raise InvalidInput(
                "A prompt needs a budget. Give one, or set a default in Memory or its configuration file."
            )
        shown = chosen_records(() if records is None else records, self.record, self._space_store)
        sections = record_sections(shown, self._space_store)
        if notes is not False:
            sections.insert(0, self._notes_index(notes))
        space_stores, wanted = self._spaces_to_search(include), checked_where(where)
        request = PromptRequest(
            budget=budget,
            system=self._expanded(system, shown) if isinstance(system, str) else system,
            query=query,
            format=format,
            preview=preview,
            sections=sections,
            today=bool(today),
            profile=bool(profile),
            provider_name=provider,
            filters=[json.dumps(wanted, sort_keys=True), bool(relevant_only)],
        )
        with self._space_store.warm():
            return self._pack(request, space_stores, wanted, bool(relevant_only))

    def explain(self, expected: str, **options: Unpack[ContextOptions]) -> Explanation:
        """Says whether the next prompt holds something, and if it does not, why. It writes nothing.

        Given words, it reads the whole space, so it is for debugging and not for every turn.

        Args:
            expected: Some of the words that you expected the model to see, or the id of an entry.
            **options: The arguments of `context` with which the prompt is built.

        Example:
            why = chat.explain("allergic to peanuts", budget=300)
            print(why.reason)
        """
        expected = checked_text(expected, "What you expected", max_bytes=MIB).strip()
        options["include"] = include = kept_for_reuse(options.get("include", ()))
        if "records" in options:
            options["records"] = kept_for_reuse(options["records"])
        options["preview"] = True
        context = self.context(**options)
        spaces, snapshot = self._spaces_to_search(include), self._space_store.read()
        private_chat = self._log if self._writer.is_private(snapshot) else None
        return Explainer(
            view=self._read(snapshot, preview=True),
            shared=[each.read() for each in spaces[1:]],
            profile=self._core.profile_job.read(self._space_store, snapshot),
            options=options,
            context=context,
            budget=options.get("budget") or self._core.options.budget or 0,
            build=lambda budget: self.context(**options | {"budget": budget}),
            search=lambda query: self._search(replace(query, private_chat=private_chat), spaces),
        ).explain(expected)

    def summary(self) -> ChatSummary | None:
        """Returns the summary that a `RollingSummary` policy has made, or None if there is none yet."""
        return describe_summary(self._log, self._read().snapshot)

    def health(self) -> Health:
        """Returns the state of this chat's summariser: "healthy", "retrying", "degraded" or "recovering"."""
        return summary.stored_health(self._log.header(self._space_store.read())).health

    def inspect(self) -> JSONObject:
        """Returns what the policy shows, as JSON for debugging: `summary`, `pending`, `recent` and `health`."""
        return describe_view(self._read(), self._core.token_cost)

    def fork(self, message_id: str, new_id: str, *, before: bool = False) -> "Chat":
        """Starts a new chat from one of this chat's messages, to edit a question or regenerate an answer.

        The two chats share the earlier messages. Clearing one chat leaves the other whole, but forgetting a shared
        message deletes it from both. Neither chat recalls what was said only in the other.

        Args:
            message_id: The last message that the new chat starts with.
            new_id: The new chat's id.
            before: Stop just before that message.

        Returns:
            The new chat, with this handle's policy and retention. A fork of a private chat is private.

        Raises:
            NotFound: This chat has no message with that id.
            InvalidInput: A chat with the new id exists already.

        Example:
            again = chat.fork(answer_id, "monday-again", before=True)
        """
        writer = self._writer
        branch = Chat(self._core, self._space_store, new_id, self._policy, writer.retention, writer.private)
        branch._writer.fork(self._log, checked_id(message_id, "message's id"), before=before)
        return branch

    @traced("chat.trim")
    def trim(self) -> Removed:
        """Permanently deletes the messages that the policy hides, and returns the counts.

        Summaries and facts that were made from them stay. Messages that still wait for a summary or for extraction
        stay until a later call.
        """
        return self._writer.trim(self._policy)

    @traced("chat.clear")
    def clear(self) -> Removed:
        """Permanently deletes the whole chat, and returns the counts.

        Its messages, summary and records are deleted, and so are facts that came only from it. A message that a
        fork shares stays in the fork. Its settings are deleted too, so its id no longer names a private chat.
        """
        return self._core.delete(self._space_store, self._log.clear).removed

    def end(self) -> Removed:
        """Permanently deletes everything that has `Retention.session()` in this chat, and returns the counts.

        Call it when the session ends. Anything with another retention stays.
        """
        return self._core.delete(self._space_store, self._log.end).removed

    def __repr__(self) -> str:
        return f"<Chat {self.id!r}>"

    def _pack(
        self, request: PromptRequest, space_stores: list[SpaceStore], where: JSONObject, relevant_only: bool
    ) -> Context:
        core, space_store = self._core, self._space_store
        snapshot = space_store.read()
        private_chat = self._log if self._writer.is_private(snapshot) else None
        counted: set[str] = set()

        def used(hits: Sequence[Hit]) -> list[Hit]:
            # Access counts affect ranking, so they would pass a private chat's topics on to other chats.
            return [] if private_chat else list(hits[:_COUNTED_HITS])

        def bookkeeping(tx: Transaction, hits: Sequence[Hit]) -> None:
            counted.update(usage.count_now(tx, used(hits)))
            core.profile_job.mark_read(tx, space_store)

        context = pack(
            self._read(snapshot, preview=request.preview),
            request,
            space_stores=space_stores,
            search=lambda asked: self._search(
                replace(asked, where=where, relevant_only=relevant_only, private_chat=private_chat),
                space_stores,
            ),
            count=core.count_tokens,
            profile=core.profile_job.read(space_store, snapshot),
            where=where,
            bookkeeping=bookkeeping,
        )
        if not request.preview:
            core.profile_job.keep_up(space_store, space_store.read())
            self._count_uses([hit for hit in used(context.recalled) if hit.id not in counted], space_stores)
        return context

    def _read(self, snapshot: Snapshot | None = None, *, preview: bool = False) -> ChatView:
        snapshot = snapshot or self._space_store.read()
        if not preview:
            # A read must not fail because of this write. The next call retries it.
            with suppress(StoreError):
                self._writer.adopt_policy(snapshot)
        return ChatView(self._log, self._policy, snapshot)

    def _is_private(self) -> bool:
        return self._writer.is_private(self._space_store.read())

    def _expanded(self, template: str, shown: Sequence[Record]) -> str:
        """The system text, with the records' values in place of its `{{memory...}}` fields."""

        def value_of(name: str) -> object:
            records = [each for each in shown if each._name == name] or [self.record(name)]
            if len(records) > 1:
                raise InvalidInput(
                    f"system names {name}, and records has several of that type. Write the value into system."
                )
            return records[0].get()

        return expanded(template, value_of)

    def _notes_index(self, notes: ChosenNotes) -> Section:
        mounted = as_composite(chosen_notes(notes, self._core, self._space_store))
        return replace(index_section(mounted, self._space_store), origin=mounted.description)

    def _on_this_branch(self, hits: Sequence[Hit]) -> list[Hit]:
        """The hits, without those that belong only to another fork of this conversation."""
        return branches.Branch(self._log, self._space_store.read()).allowed(hits)
