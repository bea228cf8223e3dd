"""The background job that keeps a space within its limits of time and size."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import partial
from itertools import islice

from wellkept._engine.address import SpaceWalk
from wellkept._engine.entry import STATEMENT, Removed, StoredEntry
from wellkept._engine.head import Head
from wellkept._engine.rows import batched
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore, Store
from wellkept._engine.transaction import Transaction, expired_entries
from wellkept._memory import ageing
from wellkept._memory.chats import TRIMMED, ChatLog, all_headers
from wellkept._memory.profile import last_said
from wellkept._memory.settings import LongTerm
from wellkept._memory.usage import AccessCounter
from wellkept._runtime import copies
from wellkept.storage.recovery import deleting

_DELETIONS_A_WRITE = 500


class RetentionJob:
    """Saves access counts, ages and evicts entries, and finishes interrupted deletions. `sweep` also expires."""

    name = "ageing"
    asks_model = False
    delay = 1.0  # Every recall wakes this job, so it waits longer than others and saves more counts at once.

    def __init__(
        self,
        store: Store,
        settings: LongTerm,
        delete: Callable[[SpaceStore, Callable[[Transaction], object]], Removed],
    ) -> None:
        self.access_counter = AccessCounter()
        self._store = store
        self._settings = settings
        self._delete = delete

    def step(self, space_store: SpaceStore) -> None:
        snapshot = space_store.read()
        self._finish_erasure(space_store, snapshot.head)
        copies.withdraw(self._store, space_store, self._delete)
        self.access_counter.save(space_store)
        if self.pending(snapshot):
            space_store.write(lambda tx: ageing.consolidate(tx, self._settings))
            self._evict(space_store)

    def finish(self, space_store: SpaceStore) -> None:
        self.step(space_store)

    def pending(self, snapshot: Snapshot) -> int:
        head = snapshot.head
        return ageing.overfull(head, self._settings) + ageing.over_capacity(head, self._settings)

    def kinds(self, known: Collection[str]) -> set[str]:
        """The limits are in the name, so that a `flush` with new limits visits every space again."""
        return {f"ageing-{self._settings.working_size}-{self._settings.capacity}"}

    def sweep(self, before: datetime | None, *, dry_run: bool) -> Removed:
        """In every space, deletes what has expired, is dated `before` that time, or is over the capacity."""
        store, sweep_one = self._store, self._count if dry_run else self._sweep
        with SpaceWalk() as walk, deleting():
            spaces = store.spaces(on_damage=walk.skip)
            removed = sum(
                walk.visit(spaces, lambda each: sweep_one(store.space_store(each), before)), Removed()
            )
            if not dry_run:
                walk.visit(
                    store.busy_spaces(on_damage=walk.skip),
                    lambda each: self._finish_erasure(store.space_store(each)),
                )
                store.scrub()
        return removed

    def _sweep(self, space_store: SpaceStore, before: datetime | None) -> Removed:
        self._finish_erasure(space_store)
        removed = Removed()
        while next(expired_entries(space_store.read()), None):
            removed += self._delete(
                space_store, lambda tx: tx.forget(islice(expired_entries(tx), _DELETIONS_A_WRITE))
            )
        if before:
            for ids in batched(
                (each.id for each in _dated_before(space_store.read(), before)), _DELETIONS_A_WRITE
            ):
                removed += self._delete(space_store, partial(ageing.evict, ids=ids))
        return removed + self._evict(space_store)

    def _count(self, space_store: SpaceStore, before: datetime | None) -> Removed:
        def decide(tx: Transaction) -> None:
            tx.forget(expired_entries(tx))
            if before:
                tx.forget(_dated_before(tx, before))
            if self._settings.capacity and ageing.over_capacity(tx.outcome()[0], self._settings):
                ageing.evict(tx, ageing.evictable(tx, self._settings.capacity))

        return Removed.of(space_store.dry_run(decide).removed.values())

    def _evict(self, space_store: SpaceStore) -> Removed:
        removed = Removed()
        if self._settings.capacity and ageing.over_capacity(
            (snapshot := space_store.read()).head, self._settings
        ):
            for ids in batched(ageing.evictable(snapshot, self._settings.capacity), _DELETIONS_A_WRITE):
                removed += self._delete(space_store, partial(ageing.evict, ids=ids))
        return removed

    def _finish_erasure(self, space_store: SpaceStore, head: Head | None = None) -> None:
        head = head or space_store.read().head
        if (head.purging or not head.listed) and space_store.purge():
            self._store.scrub()


def _dated_before(snapshot: Snapshot, cutoff: datetime) -> Iterator[StoredEntry]:
    """What is older than the cutoff. A memory is dated by its last repeat, and a summary by the start of its chat."""
    for header in all_headers(snapshot):
        log = ChatLog(header["id"])
        if datetime.fromisoformat(header["started_at"]) < cutoff and any(log.attachments(snapshot, TRIMMED)):
            yield from snapshot.follow(log.summary_keys())
    for each in snapshot.arrivals():
        if each.type in ("message", "memory", STATEMENT) and last_said(each) < cutoff and not each.pinned:
            yield each
