"""Runs the background jobs after each write, and on demand in `flush`."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

from wellkept._base.errors import StoreError
from wellkept._base.values import dumps, loads
from wellkept._engine.address import MALFORMED, SpaceWalk
from wellkept._engine.format import PARTITION, own_rows
from wellkept._engine.head import Head, new_token
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore, Store
from wellkept._engine.transaction import Transaction
from wellkept._runtime.workers import STOP_SECONDS, Step, WorkerPool
from wellkept.storage.keys import key
from wellkept.storage.port import Backend, Conflict, Expect, Put

_DELAY_SECONDS = 0.2
_IDLE_CHECK_SECONDS = 30.0
_RECENT_SECONDS = 2.0
_MODEL_THREADS = 4
_MODEL_GRACE_SECONDS = 0.25
_MARKED_BUSY = "marked_busy"
_COVERAGE_KEY = key("covered")
_FINISHED = "finished"

Passes = dict[str, str]
"""For each kind of work: `finished`, or the random id of a pass that has begun."""
Kinds = Callable[[Collection[str]], set[str]]
"""Gives the kinds of work that a process can do. It is told the stored ones, so that it can use the same names."""


class Job(Protocol):
    """Background work on one space at a time. To add one, write such a class and list it in `Core._jobs`.

    A job works out what is pending from the store, so a crash loses none of it. It may also have:

    - `delay`: the seconds between a write and its step, if the default is too short.
    - `kinds(known)`: see `Kinds`. For a job whose work depends on settings. Otherwise its name is its one kind.
    - `awaits_retry(snapshot)`: whether it has put work off. That is not pending, but it keeps the space busy.
    - `is_failing()`: whether the model has failed on waiting work, if the store does not record that.
    """

    name: str
    """Its key in `Stats.pending` and in the health report."""
    asks_model: bool
    """A model may hang. So such a job runs for several spaces at once, and `close` does not wait for it."""

    def step(self, space_store: SpaceStore, /) -> float | None:
        """Does a bounded piece of work. Returns the seconds until more is due, or None if there is no more."""

    def finish(self, space_store: SpaceStore, /) -> float | None:
        """The step that `flush` runs. It does not wait for the time of a retry."""

    def pending(self, snapshot: Snapshot, /) -> int:
        """How much work is waiting."""


class Scheduler:
    """Gives each job its own worker pool, so that a slow model never delays the index."""

    def __init__(self, jobs: Sequence[Job], store: Store, *, background: bool) -> None:
        self._jobs = jobs
        self._store = store
        self._coverage = Coverage(store.backend, self._kinds)
        self._went_idle_at: WeakKeyDictionary[SpaceStore, float] = WeakKeyDictionary()
        self._left_busy: WeakSet[SpaceStore] = WeakSet()
        self._pools = [_pool_for(job, background=background) for job in jobs]
        self._idle_check = WorkerPool(
            "rest", self._update_busy_flag, delay=_IDLE_CHECK_SECONDS, threads=int(background)
        )

    def wake(self, space_store: SpaceStore) -> None:
        """Runs every job for this space soon, in the background."""
        for pool in (*self._pools, self._idle_check):
            pool.wake(space_store)

    def finish(self, space_store: SpaceStore) -> None:
        """Runs every job for this space now, in order, in the calling thread.

        Leaving the list of busy spaces and joining it again takes six round trips. So a space that is flushed after
        every turn stays on it for a while.
        """
        self._run_jobs(space_store)
        if time.monotonic() - self._went_idle_at.get(space_store, -math.inf) < _IDLE_CHECK_SECONDS:
            self._left_busy.add(space_store)
            self._idle_check.wake(space_store)
        else:
            self._idle_check.finish(space_store)

    def work_for(self, space_store: SpaceStore, seconds: float) -> None:
        """Runs the jobs that call no model for about this long, in the calling thread. Each gets at least one step."""
        deadline = time.monotonic() + seconds
        for job in reversed(self._jobs):  # The index first: the next prompt needs it.
            while not job.asks_model and job.step(space_store) == 0 and time.monotonic() < deadline:
                pass

    def _run_jobs(self, space_store: SpaceStore) -> None:
        head = space_store.read().head
        for job, pool in zip(self._jobs, self._pools, strict=True):
            pool.finish(space_store, partial(_run_warm, job, job.finish, head=head))

    def _finish_wholly(self, space_store: SpaceStore) -> None:
        self._run_jobs(space_store)
        self._idle_check.finish(space_store)

    def finish_store(self) -> None:
        """Finishes the busy spaces. Visits the idle ones too, if this process can do a new kind of work."""
        store = self._store
        with SpaceWalk() as walk:
            # The busy list is read before the coverage, so a space that goes idle meanwhile shows in one of them.
            opened = [each.address for each in store.open_space_stores()]
            busy = dict.fromkeys([*opened, *store.busy_spaces(on_damage=walk.skip)])
            begun = self._coverage.begin_pass()
            walk.visit(busy, lambda address: self._finish_wholly(store.space_store(address)))
            if begun:
                idle = (each for each in store.spaces(on_damage=walk.skip) if each not in busy)
                walk.visit(idle, lambda address: self._finish_if_needed(store.space_store(address)))
                if not walk.skipped:
                    self._coverage.finish_pass(begun)

    def names(self) -> list[str]:
        return [job.name for job in self._jobs]

    def model_is_failing(self) -> bool:
        return any(job.is_failing() for job in self._jobs if hasattr(job, "is_failing"))

    def pending(self, snapshot: Snapshot) -> dict[str, int]:
        return {job.name: job.pending(snapshot) for job in self._jobs}

    def stop(self) -> None:
        for wait in (False, True):
            for pool in (*self._pools, self._idle_check):
                pool.stop(wait=wait)
        for space_store in list(self._left_busy):
            with suppress(StoreError):  # A spare row on the list of busy spaces does no harm.
                self._update_busy_flag(space_store)

    def _kinds(self, known: Collection[str]) -> set[str]:
        return {
            kind for job in self._jobs for kind in (job.kinds(known) if hasattr(job, "kinds") else [job.name])
        }

    def _finish_if_needed(self, space_store: SpaceStore) -> None:
        if self._has_work(space_store.read()):
            self._finish_wholly(space_store)

    def _has_work(self, snapshot: Snapshot) -> bool:
        return any(
            job.pending(snapshot) or (hasattr(job, "awaits_retry") and job.awaits_retry(snapshot))
            for job in self._jobs
        )

    def _update_busy_flag(self, space_store: SpaceStore) -> None:
        """Keeps a space on the list of busy spaces while it has work, and takes it off when it has none."""
        self._left_busy.discard(space_store)
        snapshot = space_store.read()
        if not self._has_work(snapshot):
            if snapshot.head.busy:
                self._coverage.drop_other_kinds()
            space_store.mark_idle(snapshot.head)
            self._went_idle_at[space_store] = time.monotonic()
        elif not snapshot.head.busy:
            space_store.write(_mark_busy)


def _pool_for(job: Job, *, background: bool) -> WorkerPool[SpaceStore]:
    threads, grace = (_MODEL_THREADS, _MODEL_GRACE_SECONDS) if job.asks_model else (1, STOP_SECONDS)
    delay = getattr(job, "delay", _DELAY_SECONDS)
    step = partial(_run_warm, job, job.step)
    return WorkerPool(job.name, step, delay=delay, threads=threads if background else 0, grace=grace)


def _run_warm(
    job: Job, step: Step[SpaceStore], space_store: SpaceStore, head: Head | None = None
) -> float | None:
    """Runs a step from cached rows. Without `head`, it starts from the one that the call which woke it has just seen.

    A job that calls a model only looks for its work there. It must know at once if its source is forgotten.
    """
    with space_store.warm(head or space_store.recent_head(_RECENT_SECONDS)):
        if not job.asks_model:
            return step(space_store)
        if not job.pending(space_store.read()):
            return None
    return step(space_store)


def _mark_busy(tx: Transaction) -> None:
    if tx.head.listed:
        # A transaction that changes no row and no state is not committed.
        tx.state[_MARKED_BUSY], tx.leaves_work = tx.head.number, True


class Coverage:
    """Records which kinds of work have been done for every idle space.

    A process marks a space idle when it has nothing left to do there. But another process may be able to do more,
    because it has another embedder, say, or extraction. So `flush` makes one pass over all spaces for each new kind
    of work, records that here, and afterwards visits only the busy ones.
    """

    def __init__(self, backend: Backend, kinds: Kinds) -> None:
        self._backend = backend
        self._kinds = kinds

    def begin_pass(self) -> Passes:
        """Records that a pass begins for each kind that needs one, and returns those."""

        def begun(passes: Passes) -> Passes:
            return dict.fromkeys(self._kinds(passes), new_token()) | passes

        passes = self._update(begun)
        return {
            kind: passes[kind] for kind in self._kinds(passes) if passes.get(kind, _FINISHED) != _FINISHED
        }

    def finish_pass(self, begun: Passes) -> None:
        """Marks these kinds as covered, except any that was dropped during the pass."""
        self._update(
            lambda passes: passes | {kind: _FINISHED for kind in begun if passes.get(kind) == begun[kind]}
        )

    def drop_other_kinds(self) -> None:
        """Drops the kinds that this process cannot do. Call it before marking a space idle."""

        def own(passes: Passes) -> Passes:
            return {kind: passes[kind] for kind in self._kinds(passes) if kind in passes} if passes else {}

        self._update(own)

    def _update(self, change: Callable[[Passes], Passes]) -> Passes:
        while True:
            row = own_rows(self._backend, [_COVERAGE_KEY]).get(_COVERAGE_KEY)
            old = _passes(row.value) if row else {}
            new = change(old)
            with suppress(Conflict):
                if new != old:
                    write = Put(_COVERAGE_KEY, dumps(new), row.version if row else Expect.ABSENT)
                    self._backend.commit(PARTITION, [write], new_token())
                return new


def _passes(stored: bytes) -> Passes:
    """A damaged row says that nothing is covered, which only costs another pass."""
    with suppress(*MALFORMED):
        return {kind: state for kind, state in loads(stored).items() if isinstance(state, str)}
    return {}
