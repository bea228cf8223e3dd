"""`Store` is an open backend that holds spaces. `SpaceStore` reads, writes and erases one of them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime
from typing import TypeVar
from weakref import WeakValueDictionary

from wellkept._base import forks
from wellkept._base.errors import StoreDamaged, StoreError
from wellkept._base.immutable import immutable
from wellkept._engine.address import Address, OnDamage, naming_space, warn
from wellkept._engine.cache import RowCache, WarmSpaces
from wellkept._engine.directory import SpaceDirectory
from wellkept._engine.format import StoreFormat
from wellkept._engine.head import ERASED_AT, HEAD_KEY, Head, new_token
from wellkept._engine.journal import Changes
from wellkept._engine.rows import PAGE_ROWS, batched, scan_rows
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._engine.writer import Proposal, SpaceWriter
from wellkept.storage.keys import after, key
from wellkept.storage.port import MAX_COMMIT_ROWS, Backend, Check, Conflict, Delete, Expect, Put, Write
from wellkept.storage.recovery import deleting, salvage

log = logging.getLogger("wellkept")

T = TypeVar("T")

LISTED, BUSY = "spaces", "busy"

_warm: ContextVar[tuple[object, Head | None]] = ContextVar("warm", default=(None, None))
"""The space whose `warm` block is running, and the head at which that began."""


@immutable
class SharedResources:
    """What all the spaces of one store share."""

    backend: Backend
    clock: Callable[[], datetime]
    before_commit: Callable[[Transaction], None]
    """Runs at the end of each transaction, to keep other rows consistent with the entries that it changed."""
    listed: SpaceDirectory
    busy: SpaceDirectory
    format: StoreFormat
    warm_spaces: WarmSpaces


class SpaceStore:
    """One space's storage. `read` gives a snapshot of it, and `write` runs a transaction on it."""

    def __init__(self, shared: SharedResources, address: Address) -> None:
        self.address = address
        self.partition = address.partition
        self._shared = shared
        self._backend = shared.backend
        self._writer = SpaceWriter(shared.backend, self.partition, shared.format.upgrade)

    def after_fork(self) -> None:
        self._writer.after_fork()

    def now(self) -> datetime:
        return self._shared.clock()

    def read(self) -> Snapshot:
        """A snapshot at the current head. Within `warm`, it is at the head that this process saw last."""
        if (known := self._warm_head()) is None:
            return Snapshot(self._backend, self.partition, self._head(), self.now())
        last = self._writer.cached  # A slower thread may have put an older head there.
        head = last if last and not last.stage and last.number >= known.number else known
        return Snapshot(self._backend, self.partition, head, self.now(), self._cache_at(head))

    def recent_head(self, max_age: float) -> Head:
        """The head as this process saw it within the last `max_age` seconds, or else the current one."""
        last = self._writer.cached
        is_recent = time.monotonic() - self._writer.seen_at < max_age
        return last if last and is_recent and not last.stage else self._head()

    @contextmanager
    def warm(self, head: Head | None = None) -> Iterator[None]:
        """Within this block `read` does not read the head again, and its rows come from this process's cache of them.

        So it sees all that `head` shows, which by default is the current one, and this process's later commits. It
        may miss what others write meanwhile. Code that looks for damage, or waits for another process, must not use it.
        """
        token = _warm.set((self, head or self._warm_head() or self._head()))
        try:
            yield
        finally:
            _warm.reset(token)

    def write(self, decide: Callable[[Transaction], T], *, cached: bool = True) -> T:
        """Runs `decide` in a transaction, commits it durably and exactly once, and returns its result.

        `decide` runs again if another writer commits first, so it must have no effects outside the transaction.
        It reads cached rows, which is safe as the commit checks the head. Pass `cached=False` where it looks for
        damage, or reads so much that it would only crowd the cache.
        """
        joined = False

        def propose(head: Head) -> Proposal[T]:
            nonlocal joined
            attempt.close()
            proposal = self._propose(head, decide, attempt, cached=cached)
            to = proposal.head
            joined = to is not None and (not head.listed or (to.busy and not head.busy))
            return proposal

        with naming_space(self.address), ExitStack() as attempt:
            result = self._writer.commit(propose)
        if joined:
            # The write is stored. This is tried again when the space next becomes busy.
            with suppress(StoreError):
                self.confirm_listing()
        return result

    def confirm_listing(self) -> None:
        """Makes sure that the directory has a valid row for this space, which records that the space has a head."""
        if self._shared.listed.confirm(self.address) and not self._writer.head().listed:
            self.purge()  # The row was missing because the space has just been erased.

    def dry_run(self, decide: Callable[[Transaction], object]) -> Transaction:
        """What `write` would do, without doing it."""
        tx = Transaction(self._backend, self.partition, self._head(), self.now())
        self._decide(tx, decide)
        return tx

    @deleting()
    def erase(self) -> Head:
        """Hides everything at once by starting a new epoch, and then deletes it. Works on a damaged space too.

        Returns the last head, or a blank one if that cannot be read.
        """

        def propose(head: Head) -> Proposal[Head]:
            # If an earlier head was lost, rows of its epoch are still here.
            strays = [each for each in self._stored_epochs() if each not in head.purging]
            if not (head.listed or strays):
                return Proposal(head)
            self._shared.busy.add(self.address)  # So that any `flush` finishes it after a crash.
            purging = list(dict.fromkeys([*head.purging, head.epoch, *strays]))
            state = {ERASED_AT: self.now().isoformat()}
            blank = Head(number=head.number + 1, commit=new_token(), state=state, purging=purging)
            return Proposal(head, blank, changes=Changes())

        try:
            last = self._writer.commit(propose)
        except StoreDamaged:
            salvage(self._backend, self.partition)
            self._replace_damaged_head()
            last = self._writer.commit(propose)
        self.purge()
        return last

    @deleting()
    def purge(self) -> bool:
        """Deletes the rows of erased epochs. Returns whether an erasure was pending. Safe to interrupt and to
        repeat.
        """
        erased = self._writer.head().purging
        for prefix in (key("in", epoch) for epoch in erased):
            rows = scan_rows(self._backend, self.partition, prefix, after(prefix), page=MAX_COMMIT_ROWS)
            for batch in batched((row.key for row in rows), MAX_COMMIT_ROWS):
                self._backend.commit(self.partition, [*map(Delete, batch)], new_token())

        def purged(head: Head) -> Head:
            return replace(head, purging=[epoch for epoch in head.purging if epoch not in erased])

        # Leave the busy directory last, since it is how a `flush` finds an erasure that was interrupted.
        unlisted = self._leave_directory(
            self._shared.listed, purged, stays=lambda head: head.listed or bool(head.purging)
        )
        idle = self._leave_directory(
            self._shared.busy, purged, stays=lambda head: head.busy or bool(head.purging)
        )
        return bool(erased) or unlisted or idle

    def mark_idle(self, checked: Head) -> None:
        """Removes the space from the busy directory, unless it was written to since the head `checked`, which
        had no work.
        """

        def idle(head: Head) -> Head:
            return replace(head, busy=False) if head.commit == checked.commit else head

        self._leave_directory(self._shared.busy, idle, stays=lambda head: head.busy)

    def _head(self) -> Head:
        # Finishing another writer's large transaction frees its stage, so a full store allows it.
        with naming_space(self.address), deleting():
            head = self._writer.head()
            self._refuse_if_lost(head)
        return head

    def _warm_head(self) -> Head | None:
        space_store, head = _warm.get()
        return head if space_store is self else None

    def _cache_at(self, head: Head) -> RowCache | None:
        if head.stage or head.version is Expect.ABSENT:
            return None
        self._shared.warm_spaces.touch(self._writer.rows, self)
        if self._writer.rows.version != head.version:
            self._writer.rows.reset(head.version)
        return self._writer.rows

    def _refuse_if_lost(self, head: Head) -> None:
        """Raises `StoreDamaged` if the space has lost its head. A space that was never written to has none
        either.
        """
        if head.version is not Expect.ABSENT or not self._shared.listed.is_confirmed(self.address):
            return
        if not self._backend.get(self.partition, [HEAD_KEY]):  # Else its first write has just happened.
            raise StoreDamaged(
                "The space is listed, but its rows are gone: they were evicted or deleted. On Redis, set "
                "maxmemory-policy noeviction. Then restore a backup, or erase the space to start it again."
            )

    def _stored_epochs(self) -> Iterator[str]:
        start, stop = key("in"), after(key("in"))
        while row := next(scan_rows(self._backend, self.partition, start, stop, page=1), None):
            epoch = row.key.split("!")[1]
            yield epoch
            start = after(key("in", epoch))

    def _replace_damaged_head(self) -> None:
        """If the head or its stage cannot be read, deletes the stage and stores a head that purges every epoch."""
        while True:
            row = self._backend.get(self.partition, [HEAD_KEY]).get(HEAD_KEY)
            with suppress(StoreDamaged):
                self._writer.head()
                return
            damaged = Head(version=row.version if row else Expect.ABSENT)
            self._shared.busy.add(self.address)
            with suppress(Conflict):
                staged = scan_rows(self._backend, self.partition, key("stage"), after(key("stage")), page=8)
                for batch in batched((each.key for each in staged), MAX_COMMIT_ROWS - 1):
                    writes: list[Write] = [Check(HEAD_KEY, damaged.version), *map(Delete, batch)]
                    self._backend.commit(self.partition, writes, new_token())
                blank = Head(commit=new_token(), purging=list(self._stored_epochs()))
                damaged.advance(self._backend, self.partition, blank, [])

    def _propose(
        self, head: Head, decide: Callable[[Transaction], T], attempt: ExitStack, *, cached: bool
    ) -> Proposal[T]:
        """Runs one attempt at a transaction. Contexts entered on `attempt` stay open while the proposal is
        committed.
        """
        self._refuse_if_lost(head)
        tx = Transaction(
            self._backend, self.partition, head, self.now(), self._cache_at(head) if cached else None
        )
        try:
            result = self._decide(tx, decide)
        except StoreError:
            raise
        except Exception:
            self._writer.confirm(head)  # It may have failed only because it read half of another commit.
            raise
        writes = tx.rows.writes()
        # An empty space has nothing to delete, and a late job must not put an erased user back in the directory.
        if tx.state == head.state and not any(head.listed or isinstance(each, Put) for each in writes):
            return Proposal(result)
        if not tx.added and (tx.removed or all(isinstance(each, Delete) for each in writes)):
            attempt.enter_context(deleting())
        following, changes = tx.outcome()
        # Write the directory before the head, so that a crash leaves a spare row and never a missing one.
        if not head.listed:
            self._shared.listed.add(self.address)
        if following.busy and not head.busy:
            self._shared.busy.add(self.address)
        return Proposal(result, following, writes, changes)

    def _decide(self, tx: Transaction, decide: Callable[[Transaction], T]) -> T:
        result = decide(tx)
        self._shared.before_commit(tx)
        return result

    def _leave_directory(
        self, directory: SpaceDirectory, update: Callable[[Head], Head], *, stays: Callable[[Head], bool]
    ) -> bool:
        # The head is rewritten even when it is unchanged. That makes a writer who has just joined the directory
        # start again and rejoin, so its row is never the one removed here.
        version = directory.version(self.address)
        if not version or self._writer.commit(lambda head: Proposal(stays(update(head)), update(head))):
            return False
        directory.remove(self.address, version)
        return True


class Store:
    """An open backend: it lists the spaces, hands out a `SpaceStore` for each, and checks the stored format."""

    def __init__(
        self, backend: Backend, clock: Callable[[], datetime], before_commit: Callable[[Transaction], None]
    ) -> None:
        self.backend = backend
        listed = SpaceDirectory(backend, LISTED)
        busy = SpaceDirectory(backend, BUSY, listed)
        self._format = StoreFormat(backend)
        self._shared = SharedResources(
            backend, clock, before_commit, listed, busy, self._format, WarmSpaces()
        )
        self._space_stores: WeakValueDictionary[Address, SpaceStore] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._scrub_pending = False
        self._scrub_was_blocked = False
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        for space_store in list(self._space_stores.values()):
            space_store.after_fork()

    def check_format(self) -> None:
        self._format.check()

    def space_store(self, address: Address) -> SpaceStore:
        """The `SpaceStore` for an address. It is reused while in use, so that threads share its lock and cached
        head.
        """
        with self._lock:
            space_store = self._space_stores.get(address)
            if space_store is None:
                space_store = self._space_stores[address] = SpaceStore(self._shared, address)
            return space_store

    def open_space_stores(self) -> list[SpaceStore]:
        with self._lock:
            return list(self._space_stores.values())

    def spaces(
        self,
        tenant: str | None = None,
        *,
        after: str | None = None,
        page: int = PAGE_ROWS,
        on_damage: OnDamage = warn,
    ) -> Iterator[Address]:
        """One tenant's spaces or everyone's, in a stable order, read `page` rows at a time as the caller goes on.

        With a tenant, `after` resumes after the space that has this partition, even if it has since been erased.
        A damaged part of the directory is skipped, and given to `on_damage`.
        """
        return self._shared.listed.addresses(tenant, after=after, page=page, on_damage=on_damage)

    def tenants(self) -> list[str]:
        """The tenants that have a space, sorted. The default tenant is the empty string."""
        return sorted(self._shared.listed.tenants())

    def space_at(self, tenant: str, partition: str) -> Address | None:
        """The space that has this partition, unless it has been erased."""
        return self._shared.listed.find(tenant, partition)

    def busy_spaces(self, *, on_damage: OnDamage = warn) -> Iterator[Address]:
        """The spaces that may have background work pending, whichever process wrote to them."""
        return self._shared.busy.addresses(on_damage=on_damage)

    def salvage_directories(self) -> None:
        self._shared.listed.salvage()
        self._shared.busy.salvage()

    def scrub(self) -> None:
        """Makes deleted bytes unreadable. If a reader is in the way, warns and leaves it to `finish_scrub`."""
        # Cleared first, so that a deletion made meanwhile can set it again.
        self._scrub_pending = done = False
        try:
            done = self.backend.scrub()
        finally:
            if not done:
                self.scrub_later()
        warned, self._scrub_was_blocked = self._scrub_was_blocked, not done
        if not (done or warned):
            log.warning(
                "The deletion is done, but another reader is keeping its bytes in the store's files. "
                "The next flush(), sweep() or close() after that reader ends will wipe them."
            )

    def scrub_later(self) -> None:
        self._scrub_pending = True

    def finish_scrub(self) -> None:
        if self._scrub_pending:
            self.scrub()

    def close(self) -> None:
        try:
            self.finish_scrub()
        except StoreError as error:
            log.warning("Deleted bytes may remain in the store's files until the next sweep(). %s", error)
        finally:
            self._shared.warm_spaces.clear()
            self.backend.close()
