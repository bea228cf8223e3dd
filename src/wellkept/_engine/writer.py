"""Committing a transaction: read the head, decide, commit if the head is unchanged, and otherwise try again.

Staging lets a transaction be larger than one commit. Its writes are first packed into bundles, in rows that
readers ignore. One commit then publishes the bundles, and they are applied in order. Any process that finds a
published stage finishes applying it, and one that finds an abandoned stage discards it. Every step checks the
head, so two processes at the same step cannot both succeed.

A lease lets a writer that keeps losing races finish. It is an empty stage: a head marked "filling". Other
writers wait while the head's version keeps changing, and take over when it stops. No clocks are compared, and a
holder that was presumed dead can commit nothing more.
"""

import logging
import math
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from typing import Generic, TypeVar

from wellkept._base.errors import InvalidInput, StoreError, StoreUnavailable
from wellkept._base.immutable import immutable
from wellkept._engine.address import decoding
from wellkept._engine.backoff import DEADLINE, Backoff, renewal_interval, too_busy
from wellkept._engine.cache import RowCache
from wellkept._engine.head import Head, new_token
from wellkept._engine.journal import Changes, advance, is_current, journaled, wait_for, was_applied
from wellkept._engine.rows import scan_rows
from wellkept.storage.keys import after, key
from wellkept.storage.port import (
    MAX_COMMIT_BYTES,
    MAX_COMMIT_ROWS,
    MAX_VALUE_BYTES,
    Backend,
    Conflict,
    Delete,
    Put,
    Row,
)

log = logging.getLogger("wellkept")

T = TypeVar("T")
_Bundle = TypeVar("_Bundle", Put, Row)

_STAGE = key("stage")
_MAX_ROWS = MAX_COMMIT_ROWS - 2  # The head takes one, and the journal or the bundle being applied another.
_BUNDLES_PER_COMMIT = MAX_COMMIT_BYTES // MAX_VALUE_BYTES - 1
_LENGTHS = struct.Struct("<Hi")
_NO_VALUE = -1

LARGE_COMMIT = _BUNDLES_PER_COMMIT * MAX_VALUE_BYTES
SMALL_COMMIT = MAX_VALUE_BYTES
"""The most bytes in a commit that others are waiting on. One DynamoDB partition writes this in half a second."""

Advance = Callable[[Head, Head, Sequence[Put | Delete]], Head]
"""Replaces the first head with the second and commits the writes, or raises `Conflict`."""

_LONGEST_DECISION = 300.0
"""Seconds after which renewals stop, so that a caller's function that hangs cannot hold the space for ever."""


@immutable
class Proposal(Generic[T]):
    """The outcome of one attempt: the next head and the writes to commit, and the result to return afterwards."""

    result: T
    head: Head | None = None
    """None if there is nothing to write."""
    writes: Sequence[Put | Delete] = ()
    changes: Changes | None = None
    """None for a change to the head alone, which is safe to repeat and is not recorded in the journal."""


class SpaceWriter:
    """Commits to one space. A write first races other writers. If it keeps losing, it takes a lease, and they
    wait.
    """

    def __init__(
        self, backend: Backend, partition: str, before_write: Callable[[], None] = lambda: None
    ) -> None:
        self._backend = backend
        self._partition = partition
        self._before_write = before_write
        self.cached: Head | None = None
        self.seen_at = -math.inf
        """The monotonic time at which the cached head was last known to be current."""
        self._progress: object = None
        """The last version of the head that was written or waited on. Threads that wait for the lock watch it
        change.
        """
        self._has_rivals = False
        """Whether another process has written since this one's last write began. If so, the next write reads the
        head first, which costs less than a commit that fails.
        """
        self.after_fork()

    def after_fork(self) -> None:
        self.rows = RowCache()
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._leased = False
        self._held: deque[object] = deque(maxlen=2)
        """The head versions at which this writer may hold the lease: the last one acknowledged, and the last
        one sent.
        """

    def head(self) -> Head:
        """The current head. If a large write is published but not yet applied, applies it first."""
        backoff, is_contended, known = Backoff(), False, self.cached
        while (head := Head.load(self._backend, self._partition)).stage == "published":
            self._progress = head.version
            # Two processes that apply the same stage slow each other down, so the one that lost waits.
            if is_contended:
                has_stalled = backoff.has_stalled(head.version)
                backoff.after_conflict()
                if not has_stalled:
                    continue
            try:
                head = _apply_stage(self._advance, self._backend, self._partition, head)
                break
            except Conflict:
                is_contended = True
        last = self.cached
        if last and last is not known and last.number >= head.number:
            return head  # Another thread has seen this head, or a newer one, while this read was under way.
        if last and last.version != head.version:
            self._has_rivals = True
        self.cached, self.seen_at = head, time.monotonic()
        if self.rows.version not in (None, head.version):
            self.rows.reset(None)
        return head

    def confirm(self, head: Head) -> None:
        """Raises `Conflict`, which restarts the attempt, if `head` is no longer the current head."""
        # Under a lease, releasing it is the same check.
        if not (self._leased or is_current(self._backend, self._partition, head)):
            raise Conflict

    def commit(self, propose: Callable[[Head], Proposal[T]]) -> T:
        """Calls `propose` with the current head and commits its proposal, retrying on conflicts and short
        outages.

        A commit whose reply was lost is looked up in the journal before the next attempt, so it is never
        applied twice.
        """
        backoff = Backoff()
        unanswered: list[Proposal[T]] = []
        with self._thread_lock():
            while True:
                try:
                    return self._attempt(propose, backoff, unanswered)
                except Conflict:
                    self._has_rivals = True
                    backoff.after_conflict()
                except StoreUnavailable as outage:
                    backoff.after_outage(outage)
                self.cached = None

    def _attempt(
        self, propose: Callable[[Head], Proposal[T]], backoff: Backoff, unanswered: list[Proposal[T]]
    ) -> T:
        seen = self._progress
        try:
            head = self._free_head(backoff, fresh=bool(unanswered))
        finally:
            if seen != self._progress:
                backoff.note_progress()
        for earlier in unanswered:
            if earlier.head and was_applied(self._backend, self._partition, earlier.head, head):
                return earlier.result
        lease = Lease(self._advance, head, backoff.takeovers) if backoff.needs_lease else None
        began = time.monotonic()
        try:
            proposal = self._propose_under(lease, propose, head) if lease else propose(head)
            self._commit_proposal(proposal, head, lease, unanswered)
        except (Conflict, StoreUnavailable) as failure:
            backoff.note_loss(time.monotonic() - began)
            if lease and isinstance(failure, Conflict):
                backoff.note_takeover()
            raise
        return proposal.result

    def _free_head(self, backoff: Backoff, *, fresh: bool) -> Head:
        """A head on which no other writer holds a lease or is filling a stage."""
        head = self.cached
        if fresh or head is None or head.stage or self._has_rivals:
            # With no cached head, this write has just lost a race, or is the first.
            self._has_rivals = self._has_rivals and head is None
            head = self.head()
        if head.stage is None:
            return head
        self._progress = head.version
        if head.version not in self._held and not backoff.has_stalled(head.version, head.lease):
            raise Conflict
        return _discard_stage(self._advance, self._backend, self._partition, head)

    def _propose_under(
        self, lease: "Lease", propose: Callable[[Head], Proposal[T]], head: Head
    ) -> Proposal[T]:
        self._leased = True
        try:
            with lease.renewing():
                return propose(head)
        except Exception:
            self.cached = lease.release()
            raise
        finally:
            self._leased = False

    def _commit_proposal(
        self, proposal: Proposal[T], head: Head, lease: "Lease | None", unanswered: list[Proposal[T]]
    ) -> None:
        if lease:
            head = lease.head
        if proposal.head is None:
            if lease:
                self.cached = lease.release()
            else:
                self.confirm(head)
        elif proposal.changes is None:
            self.cached = self._advance(head, proposal.head, [])
        else:
            try:
                self._publish(head, proposal.head, proposal.writes, proposal.changes)
            except StoreUnavailable:
                unanswered.append(proposal)
                raise

    def _publish(self, head: Head, to: Head, writes: Sequence[Put | Delete], changes: Changes) -> None:
        to, record = journaled(to, changes)
        most_bytes = SMALL_COMMIT if head.stage else LARGE_COMMIT
        if _fits_one_commit(writes, most_bytes):
            self.cached = self._advance(head, to, [*record, *writes], to.commit)
            return
        self.cached = None
        head = _fill_stage(self._advance, head, writes, most_bytes)
        self._advance(head, replace(to, stage="published"), record, to.commit)
        try:
            self.head()
        except StoreError as error:
            log.warning("A large write is stored safely, and will be applied by the next call. %s", error)

    def _advance(self, head: Head, to: Head, writes: Sequence[Put | Delete], version: str = "") -> Head:
        self._before_write()
        version = version or new_token()
        if to.stage == "filling":
            self._held.extend([head.version, version] if head.version in self._held else [version])
        following = advance(self._backend, self._partition, head, to, writes, version)
        self._progress, self.seen_at = version, time.monotonic()
        self.rows.advance(head, following, writes)
        return following

    @contextmanager
    def _thread_lock(self) -> Iterator[None]:
        """Lets this process's threads take turns, where they would otherwise conflict and retry."""
        if self._holder == threading.get_ident():
            raise InvalidInput("A function that runs inside a write must not write to the same space.")
        lock, seen = self._lock, self._progress
        while not lock.acquire(timeout=DEADLINE):
            if seen == self._progress:
                raise too_busy()
            seen = self._progress
        self._holder = threading.get_ident()
        try:
            yield
        finally:
            self._holder = None
            lock.release()


class Lease:
    """The sole right to write to a space, for as long as its holder keeps renewing it."""

    def __init__(self, advance: Advance, free: Head, takeovers: int) -> None:
        """Takes the lease, or raises `Conflict` if `free` is no longer the current head."""
        self._advance = advance
        self.head = advance(free, replace(free, stage="filling", lease=takeovers), [])

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Renews the lease from a thread, since the caller may compute for a long time without calling the
        store.
        """
        done = threading.Event()
        # The context says whether this is a deletion, which a full store still accepts.
        thread = threading.Thread(
            target=copy_context().run, args=[self._renew, done], name="wellkept-lease", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def release(self) -> Head:
        """Raises `Conflict` if another writer has taken over."""
        return self._advance(self.head, replace(self.head, stage=None, lease=0), [])

    def _renew(self, done: threading.Event) -> None:
        until = time.monotonic() + _LONGEST_DECISION
        with suppress(Conflict):  # The holder finds out at its own next commit.
            while not done.wait(renewal_interval()) and time.monotonic() < until:
                with suppress(StoreError):
                    self.head = self._advance(self.head, self.head, [])


def _fits_one_commit(writes: Sequence[Put | Delete], most_bytes: int) -> bool:
    return len(writes) <= _MAX_ROWS and sum(map(_size, writes)) <= most_bytes


def _fill_stage(advance: Advance, head: Head, writes: Sequence[Put | Delete], most_bytes: int) -> Head:
    """Stores the writes where readers ignore them. Other writers wait for as long as this makes progress."""
    bundles = (Put(key("stage", number), bundle) for number, bundle in enumerate(_pack(writes)))
    for batch in _batches(bundles, most_bytes):
        head = advance(head, replace(head, stage="filling"), batch)
    return head


def _apply_stage(advance: Advance, backend: Backend, partition: str, head: Head) -> Head:
    for row in _staged_rows(backend, partition, head):
        with decoding("A staged write"):
            writes = list(_unpack(row.value))
        head = advance(head, head, [*writes, Delete(row.key)])
    return advance(head, replace(head, stage=None, lease=0), [])


def _discard_stage(advance: Advance, backend: Backend, partition: str, head: Head) -> Head:
    # DynamoDB charges for deleting a row as it does for writing it, so these commits are small too.
    for batch in _batches(_staged_rows(backend, partition, head), SMALL_COMMIT):
        head = advance(head, head, [Delete(row.key) for row in batch])
    return advance(head, replace(head, stage=None, lease=0), [])


def _staged_rows(backend: Backend, partition: str, head: Head) -> Iterator[Row]:
    wait_for(backend, partition, head)
    return scan_rows(backend, partition, _STAGE, after(_STAGE), page=_BUNDLES_PER_COMMIT)


def _batches(bundles: Iterable[_Bundle], most_bytes: int) -> Iterator[list[_Bundle]]:
    batch: list[_Bundle] = []
    size = 0
    for bundle in bundles:
        if len(batch) == _MAX_ROWS or size + len(bundle.value) > most_bytes:
            yield batch
            batch, size = [], 0
        batch.append(bundle)
        size += len(bundle.value)
    if batch:
        yield batch


def _size(write: Put | Delete) -> int:
    return _LENGTHS.size + len(write.key) + (len(write.value) if isinstance(write, Put) else 0)


def _pack(writes: Iterable[Put | Delete]) -> Iterator[bytes]:
    packed: list[bytes] = []
    size = 0
    for write in writes:
        if len(packed) == _MAX_ROWS or size + _size(write) > MAX_VALUE_BYTES:
            yield b"".join(packed)
            packed, size = [], 0
        value, length = (write.value, len(write.value)) if isinstance(write, Put) else (b"", _NO_VALUE)
        packed.append(_LENGTHS.pack(len(write.key), length) + write.key.encode() + value)
        size += _size(write)
    yield b"".join(packed)


def _unpack(bundle: bytes) -> Iterator[Put | Delete]:
    offset = 0
    while offset < len(bundle):
        key_length, length = _LENGTHS.unpack_from(bundle, offset)
        value_start = offset + _LENGTHS.size + key_length
        name = bundle[value_start - key_length : value_start].decode()
        offset = value_start + max(length, 0)
        if offset > len(bundle) or length < _NO_VALUE:
            raise ValueError
        yield Delete(name) if length == _NO_VALUE else Put(name, bundle[value_start:offset])
