"""The state that all the handles of one `Memory` share, and the one path that their writes take."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import KW_ONLY
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from wellkept._base.errors import InvalidInput, StoreDamaged, StoreError
from wellkept._base.events import TurnAdded
from wellkept._base.immutable import immutable
from wellkept._engine.entry import Removed, StoredEntry
from wellkept._engine.retention import Retention
from wellkept._engine.store import SpaceStore, Store
from wellkept._engine.transaction import Transaction
from wellkept._learning.profiling import ProfileJob
from wellkept._learning.set_aside import keep_set_aside_in_step
from wellkept._learning.summaries import SummaryJob
from wellkept._memory import profile
from wellkept._memory.attached_documents import keep_attached_documents_in_step
from wellkept._memory.chats import keep_chats_in_step
from wellkept._memory.document_formats import can_read_documents
from wellkept._memory.memories import keep_keys_in_step
from wellkept._memory.notes import keep_folders_in_step
from wellkept._memory.policies import Policy
from wellkept._memory.settings import LongTerm, Scoring, importance_of
from wellkept._memory.summary import keep_summaries_in_step
from wellkept._memory.usage import keep_most_recalled_in_step
from wellkept._messages.message import Message, encodable
from wellkept._messages.tokens import Count, message_cost
from wellkept._models import Model
from wellkept._runtime import copies
from wellkept._runtime.attached_documents import AttachedDocumentJob
from wellkept._runtime.hooks import Hooks
from wellkept._runtime.retention import RetentionJob
from wellkept._runtime.scheduler import Job, Scheduler
from wellkept._search.indexing import keep_index_in_step
from wellkept._search.searcher import Reranker, Reranking, Searcher
from wellkept._secrets.redaction import Check, Secrets, filter_json
from wellkept.embedders import Embedder
from wellkept.storage.port import Backend
from wellkept.storage.recovery import deleting

if TYPE_CHECKING:
    from wellkept._memory.record_types import RecordTypeStore

log = logging.getLogger("wellkept")

T = TypeVar("T")

Purpose = Literal["change", "delete", "restore"]
"""Why a caller writes.

- change: text that the write replaces leaves the store's files at the next flush or close.
- delete: deleted text is wiped before the call returns, which is slower. A full store accepts the write.
- restore: old entries come back, so no hook is told. No job starts until the caller wakes the scheduler,
  since a job would act on half of the space.
"""

# These run at the end of each transaction that removes or revises entries, and update the rows that refer to
# them. The first two may remove more entries, which the others must then see.
_AFTER_A_REMOVAL = (
    keep_attached_documents_in_step,
    keep_summaries_in_step,
    keep_chats_in_step,
    keep_folders_in_step,
    keep_keys_in_step,
    keep_most_recalled_in_step,
    keep_set_aside_in_step,
    copies.keep_copies_in_step,
    keep_index_in_step,
)


def _before_commit(tx: Transaction) -> None:
    for rule in _AFTER_A_REMOVAL if tx.removed or tx.revised else ():
        rule(tx)
    profile.keep_profile_in_step(tx)


@immutable
class MemoryOptions:
    """The arguments of `Memory`, checked."""

    _: KW_ONLY
    embedder: Embedder | None
    reranker: Reranker | None
    model: Model | None
    count_tokens: Count
    clock: Callable[[], datetime] | None
    background: bool
    cache_bytes: int
    scoring: Scoring
    long_term: LongTerm
    secrets: Secrets | None
    retention: Retention | None
    budget: int | None
    policy: Policy | None


@immutable
class Written(Generic[T]):
    """The outcome of `Core.write`."""

    result: T
    """What `decide` returned."""
    removed_entries: Collection[StoredEntry]

    @property
    def removed(self) -> Removed:
        return Removed.of(self.removed_entries)


class Core:
    """An open store with its search, hooks and background jobs. All the handles of one `Memory` share it."""

    def __init__(self, backend: Backend, options: MemoryOptions) -> None:
        self.options = options
        self.count_tokens = options.count_tokens
        self.store = Store(backend, self.now, _before_commit)
        self.searcher = Searcher(options.embedder, cache_bytes=options.cache_bytes)
        self.profile_job = ProfileJob(options.embedder, self.searcher.vectoriser)
        self.reranking = Reranking(options.reranker)
        self.retention_job = RetentionJob(
            self.store, options.long_term, lambda space, decide: self.delete(space, decide).removed
        )
        self.hooks = Hooks(background=options.background)
        self.summary_job = SummaryJob(options.model, options.count_tokens, self.hooks.emit)
        self.scheduler = Scheduler(self._jobs(), self.store, background=options.background)

    @cached_property
    def record_types(self) -> "RecordTypeStore":
        from wellkept._memory.record_types import RecordTypeStore

        # With setdefault, two threads that get here at once end up with the same one.
        types: RecordTypeStore = vars(self).setdefault("record_types", RecordTypeStore(self.store))
        return types

    def now(self) -> datetime:
        moment = self.options.clock() if self.options.clock else datetime.now(UTC)
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise InvalidInput(
                "The clock must return a datetime with a time zone, as datetime.now(UTC) does."
            )
        return moment

    def write(
        self, space_store: SpaceStore, decide: Callable[[Transaction], T], *, purpose: Purpose = "change"
    ) -> Written[T]:
        """Commits what `decide` does, and then carries out the side effects. Changes to entries come here.

        The side effects follow from what the transaction did. `SpaceStore.write`, beneath this method, has
        none, and is only for background jobs and bookkeeping.

        Args:
            space_store: The space to write to.
            decide: Reads and changes the space. It runs again if another writer commits first. Text from
                the caller must have passed `filter_secrets`.
            purpose: Whether this is a change, a deletion or a restore. See `Purpose`.
        """
        with deleting() if purpose == "delete" else nullcontext():
            result, tx = space_store.write(lambda tx: (decide(tx), tx), cached=purpose == "change")
            messages = [each for each in tx.added if each.type == "message"]
            if purpose != "restore":
                self.scheduler.wake(space_store)
            if purpose == "delete":
                self._wipe(space_store, tx)
            elif tx.removed or tx.revised:
                self.store.scrub_later()
            copies.register(self.store, space_store, messages, self.delete)
            if purpose != "restore":
                self._announce(space_store, messages)
        return Written(result, tx.removed.values())

    def filter_secrets(self, value: T, check: Check | None) -> T:
        """Applies `Memory(secrets=...)` to a JSON value: returns it, redacted if need be, or refuses it.

        It is separate from `write` so that a large batch is scanned once, before the space is locked.
        `check` runs again on a value that was redacted, because redacting can make it too long.
        """
        checked: T = filter_json(value, self.options.secrets, check)
        return checked

    def importance_of(self, text: str, given: float | None = None) -> float:
        """The importance of a text: the `given` one, checked, or else an estimate."""
        return importance_of(self.options.long_term, text, given)

    def token_cost(self, message: Message) -> int:
        """How many tokens a message takes in a prompt."""
        return message_cost(message, lambda text: self.count_tokens(encodable(text)))

    def erase(self, space_store: SpaceStore) -> Removed:
        """Deletes a whole space, and what other spaces have quoted from it. The caller then scrubs the store.

        This is not a transaction, because it must work on a space that cannot be read.
        """
        with deleting(), suppress(StoreDamaged):
            copies.withdraw(self.store, space_store, self.delete, everything=True)
        last = space_store.erase()
        self.searcher.drop(space_store)
        self.profile_job.drop(space_store)
        return Removed.of_counts(last.by_type)

    def close(self) -> None:
        """Stops the background work, saves the access counts, and closes the store."""
        self.searcher.close()
        self.scheduler.stop()
        self.hooks.stop()
        try:
            for space_store in self.retention_job.access_counter.space_stores():
                self.retention_job.access_counter.save(space_store)
        except StoreError as error:
            log.warning("The latest access counts were not saved. %s", error)
        finally:
            self.store.close()

    def delete(
        self, space_store: SpaceStore, decide: Callable[[Transaction], T], ids: Sequence[str] | None = None
    ) -> Written[T]:
        """`write` for a deletion or a correction that may touch messages or the profile's items.

        The profile stores what it has yet to first. Otherwise an item that readers already see would not be found,
        and a statement that a deleted message replaced would become current again. A caller that knows the `ids` it
        will touch passes them, which skips that work if they have nothing to do with the profile.
        """
        job = self.profile_job
        if ids is None:
            job.catch_up(space_store)
        elif job.pending(snapshot := space_store.read()):
            items, named = job.read(space_store, snapshot).entries.values(), set(ids)
            if any(each.id in named and not each.seq for each in items):
                job.store_all(space_store)  # If this failed quietly, the item would not be found.
            elif any(each.id in named or not named.isdisjoint(each.sources) for each in items):
                job.catch_up(space_store)
        return self.write(space_store, decide, purpose="delete")

    def _wipe(self, space_store: SpaceStore, tx: Transaction) -> None:
        """Removes deleted text from this process's cache, the store's files, and the chats that quote it.

        The last two happen even if nothing was removed, so repeating an interrupted deletion finishes it.
        """
        if any(each.searchable for each in tx.removed.values()):
            self.searcher.refresh_cache(space_store)
        if profile.has_changed(tx):
            self.profile_job.drop(space_store)
        self.store.scrub()
        copies.withdraw(self.store, space_store, self.delete)

    def _announce(self, space_store: SpaceStore, messages: Sequence[StoredEntry]) -> None:
        for chat, group in groupby(messages, key=lambda each: str(each.chat)):
            added = list(group)
            ids, bodies = [each.id for each in added], [each.body for each in added]
            self.hooks.emit(TurnAdded(*space_store.address.names, chat, ids, bodies))

    def _jobs(self) -> list[Job]:
        """Every background job, in the order that `flush` needs: each may leave work for those after it."""
        documents = AttachedDocumentJob(self.options.secrets, lambda space: self.scheduler.wake(space))
        jobs: list[Job | None] = [
            documents if can_read_documents() else None,
            self.profile_job,
            *self._optional_jobs(),
            self.summary_job,
            self.retention_job,
            self.searcher,
        ]
        return [job for job in jobs if job is not None]

    def _optional_jobs(self) -> Iterator[Job]:
        """The jobs that are off by default. They are imported here, since a coding agent's hook must start quickly."""
        model, long_term = self.options.model, self.options.long_term
        if model and long_term.extract:
            from wellkept._learning.extraction import ExtractionJob

            yield ExtractionJob(model, long_term, self.searcher)
        if long_term.summaries:
            from wellkept._learning.recaps import RecapJob

            yield RecapJob(model, long_term, self.count_tokens)
