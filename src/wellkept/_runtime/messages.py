"""Changes a chat's messages, for its handle, the agent, the importers and the integrations."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from wellkept._base.checks import checked_metadata
from wellkept._base.errors import InvalidInput, InvalidMessage, LimitExceeded
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB, JSONObject, digest, dumps
from wellkept._engine.entry import Removed, StoredEntry
from wellkept._engine.retention import Retention, checked_retention, condition_for
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction, idempotency_row, run_once
from wellkept._memory import summary
from wellkept._memory.chats import ChatLog
from wellkept._memory.policies import Policy, RollingSummary
from wellkept._memory.view import ChatView
from wellkept._messages.reading import accept, read
from wellkept._prompt import branches
from wellkept._runtime import copies
from wellkept._runtime.core import Core

MAX_BATCH = 100_000
MAX_BATCH_BYTES = 256 * MIB


@immutable
class Imported:
    """A message from a file. Its `origin` identifies it, and is the same each time the file is imported."""

    origin: str
    message: object
    at: datetime | None = None
    line: JSONObject | None = None
    """Its `place` and `fingerprint` in the file. They are stored, to compare with a later version of the file."""
    metadata: JSONObject | None = None


@immutable
class MessageWriter:
    """Builds the transactions that append, import, fork and trim one chat, and gives them to `Core.write`."""

    core: Core
    space_store: SpaceStore
    log: ChatLog
    rolling: RollingSummary | None
    retention: Retention | None
    private: bool
    """Whether the handle asked for a private chat. A chat that is stored as private is so for every handle."""

    def append(
        self, messages: object, at: datetime | None, metadata: JSONObject, idempotency_key: str | None
    ) -> list[str]:
        """Checks and stores one message or a list, all or none. Returns their ids."""
        moment = at or self.core.now()
        stored_entries = [self.stored_entry(each, moment, metadata) for each in _accepted(messages, metadata)]
        row_key = idempotency_row(idempotency_key, self.log.state_key())
        bodies = [each.body for each in stored_entries]

        def decide(tx: Transaction) -> list[str]:
            if self.private:  # Even for an empty list or a repeat, which add nothing.
                self.log.make_private(tx)
            return run_once(tx, row_key, bodies, lambda: self.add(tx, stored_entries))

        return self.core.write(self.space_store, decide).result

    def append_new(self, batch: Sequence[Imported], *, title: str | None = None) -> int:
        """Appends the messages that this chat has not imported before, and returns how many there were.

        A row remembers each origin, so a message that was forgotten does not come back.
        """
        title = self.core.filter_secrets(title, None)
        by_row = {self.log.state_key("imported", digest(each.origin)): each for each in batch}
        incoming = {
            name: self.stored_entry(accept(each.message), each.at or self.core.now(), each.metadata or {})
            for name, each in by_row.items()
        }

        def decide(tx: Transaction) -> int:
            known = tx.rows.get(incoming)
            new = [name for name in incoming if name not in known]
            for name, id in zip(new, self.add(tx, [incoming[name] for name in new]), strict=True):
                line = by_row[name].line
                tx.rows.put(name, dumps(line | {"id": id}) if line else b"")
            if title and (self.log.header(tx) or {}).get("title") != "":  # An empty title was forgotten.
                self.log.update_header(tx, title=title)
            return len(new)

        return self.core.write(self.space_store, decide).result

    def pop(self) -> JSONObject | None:
        """Forgets the newest message, and returns it. A fork that holds it too keeps it."""

        def decide(tx: Transaction) -> JSONObject | None:
            newest = list(islice(self.log.newest_first(tx, page=1), 1))
            tx.forget(self.log.release(tx, newest))
            return newest[0].body if newest else None

        return self.core.delete(self.space_store, decide).result

    def fork(self, original: ChatLog, last_id: str, *, before: bool) -> None:
        """Starts this chat with the messages of `original`, up to the one with `last_id` or just `before` it."""
        self.core.write(self.space_store, lambda tx: self.start_from(tx, original, last_id, before=before))

    def start_from(self, tx: Transaction, original: ChatLog, last_id: str, *, before: bool) -> None:
        """`fork`, inside a transaction."""
        if self.log.header(tx) or self.log.is_private(tx):
            raise InvalidInput("A chat with the new id exists already. Choose another id.")
        if self.private:
            original.check_can_be_private(tx)
        if private := original.is_private(tx):
            self.log.make_private(tx)
        branches.fork(tx, original, self.log, original.up_to(tx, last_id), before)
        if all(each.id != last_id for each in original.opening(tx)):  # Those come before what was trimmed.
            summary.copy_trimmed_summary(tx, original, self.log)
        if private:  # A fork with no messages has a header too.
            self.log.update_header(tx, private=True)
        self.log.set_retention(tx, original.retention(tx))
        self._request_summary(tx)

    def trim(self, policy: Policy | None) -> Removed:
        """Deletes the messages that the policy hides, and keeps the summaries and facts made from them."""
        from wellkept._learning.extraction import ExtractionJob

        options = self.core.options

        def decide(tx: Transaction) -> None:
            tx.keeps_derived = True
            hidden = ChatView(self.log, policy, tx).hidden(self.core.token_cost)
            if options.model and options.long_term.extract:  # Messages stay until extraction has read them.
                hidden = [each for each in hidden if each.seq <= tx.state.get(ExtractionJob.watermark, 0)]
            summary.save_trimmed_summary(self.log, tx, hidden, self.core.count_tokens)
            branches.record_trimmed(tx, self.log, hidden)
            for message in self.log.release(tx, hidden):
                tx.remove(message)

        return self.core.delete(self.space_store, decide).removed

    def stored_entry(self, message: JSONObject, at: datetime, metadata: JSONObject) -> StoredEntry:
        """The entry for a checked message, after the filter for secrets."""
        body = self.core.filter_secrets(message, accept)
        parts = read(body)
        entry = StoredEntry(
            type="message",
            body=body,
            at=at,
            chat=self.log.id,
            metadata=self.core.filter_secrets(metadata, checked_metadata),
            kind="episodic",
            importance=self.core.importance_of(parts.said),
        )
        vars(entry)["message"] = parts  # Fills the cached property, so that the message is read only once.
        return entry

    def add(self, tx: Transaction, stored_entries: Sequence[StoredEntry]) -> list[str]:
        """Appends entries inside a transaction, with the chat's retention and privacy. Returns their ids."""
        if not stored_entries:
            return []
        if self.private:
            self.log.make_private(tx)
        if self.log.is_private(tx):
            stored_entries = [replace(each, private=True) for each in stored_entries]
        retention = self.retention or checked_retention(self.log.retention(tx))
        if applied := retention or self.core.options.retention:
            stored_entries = [
                replace(each, conditions=(condition_for(applied, tx.now, self.log.id),))
                for each in stored_entries
            ]
        ids = self.log.append(tx, copies.track_copies(tx, self.log, stored_entries))
        self.log.set_retention(tx, str(retention) if retention else None)
        self._request_summary(tx)
        return ids

    def _request_summary(self, tx: Transaction) -> None:
        if self.rolling:
            self.core.summary_job.use(self.space_store, self.log, self.rolling.model)
        summary.mark_dirty(self.log, tx, self.rolling)

    def is_private(self, snapshot: Snapshot) -> bool:
        """Whether the chat is private, or will be from this handle's first append. Raises if it cannot be."""
        if self.private:
            self.log.check_can_be_private(snapshot)
        return self.private or self.log.is_private(snapshot)

    def adopt_policy(self, snapshot: Snapshot) -> None:
        """Asks for a summary, if the stored chat does not yet have this handle's summary settings."""
        if self.rolling:
            self.core.summary_job.use(self.space_store, self.log, self.rolling.model)
            header = self.log.header(snapshot)
            if header and header.get("summary") != summary.settings_of(self.rolling):
                self.core.write(self.space_store, self._request_summary)


def _accepted(messages: object, metadata: JSONObject) -> list[JSONObject]:
    """The messages as checked JSON. Refuses a list that has too many messages or bytes."""
    if not isinstance(messages, list | tuple):
        return [accept(messages)]
    if len(messages) > MAX_BATCH:
        raise LimitExceeded(f"One append takes at most {MAX_BATCH:,} messages. Split the list.")
    too_large = LimitExceeded(
        f"One append takes at most {MAX_BATCH_BYTES // MIB} MiB, counting the metadata once for each message. "
        "Split the list."
    )
    room = MAX_BATCH_BYTES - len(dumps(metadata)) * len(messages)
    # Most messages are plain text, so their lengths can refuse a huge list before any of it is copied.
    contents = (each.get("content") for each in messages if isinstance(each, dict))
    if sum(len(each) for each in contents if isinstance(each, str)) > room:
        raise too_large
    accepted: list[JSONObject] = []
    for number, message in enumerate(messages, 1):
        try:
            accepted.append(accept(message))
        except (InvalidMessage, LimitExceeded) as error:
            raise type(error)(f"Message {number} of {len(messages)}: {error}") from None
        if (room := room - len(dumps(accepted[-1]))) < 0:
            raise too_large
    return accepted
