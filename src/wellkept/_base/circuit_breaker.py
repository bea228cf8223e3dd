"""Time limits for calls that may never return, such as those to a user's embedder or reranker."""

import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from wellkept._base import forks

T = TypeVar("T")

MAX_CONCURRENT_CALLS = 16
MAX_THREADS = 48
"""This includes the threads of calls that were abandoned and have not returned."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15.0, 300.0


class Overdue(TimeoutError):
    """The call was abandoned at its time limit."""


class NotCalled(TimeoutError):
    """The call was not made, because earlier ones have not returned."""


class CircuitBreaker:
    """Runs each call in a thread of its own, and stops waiting for it at a time limit.

    Python cannot end a thread, so an overdue call is abandoned. The circuit then opens: calls are refused, except
    for one trial after each pause. It closes as soon as any call returns, so a slow start is not taken for a hang.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._longest_wait = math.inf
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._changed = threading.Condition()
        self._threads = self._awaited = 0
        self._hung_since: float | None = None
        """When the first overdue call began, or None while the circuit is closed."""
        self._next_trial = 0.0

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """Returns or raises what `function` does, or raises `Overdue` or `NotCalled`."""
        outcome: Future[T] = Future()
        context = contextvars.copy_context()
        thread = threading.Thread(
            target=context.run,
            args=[self._run, function, outcome],
            name=f"wellkept-{self._name}",
            daemon=True,
        )
        self._admit(seconds)
        try:
            started = time.monotonic()
            try:
                thread.start()
            except RuntimeError:  # No thread can start, as while the interpreter exits.
                self._run(function, outcome)
            else:
                self._await(outcome, started, seconds)
                thread.join()
        finally:
            with self._changed:
                self._awaited -= 1
                self._changed.notify_all()
        return outcome.result()

    def shorten(self, seconds: float) -> None:
        """Lowers the limit of every call, including those that are running."""
        with self._changed:
            self._longest_wait = seconds
            self._changed.notify_all()

    def _admit(self, seconds: float) -> None:
        """Waits for a free slot, or raises `NotCalled`.

        While the circuit is open, it waits only until the overdue call is `seconds` old.
        """
        arrived = time.monotonic()
        with self._changed:
            while not self._has_slot(seconds):
                since = min(arrived, self._hung_since or arrived)
                if not self._wait(since, seconds):
                    raise NotCalled
            self._threads += 1
            self._awaited += 1

    def _has_slot(self, seconds: float) -> bool:
        if self._threads >= MAX_THREADS or self._awaited >= MAX_CONCURRENT_CALLS:
            return False
        if self._hung_since is None:
            return True
        if time.monotonic() < self._next_trial:
            return False
        self._next_trial = time.monotonic() + seconds + _FIRST_PAUSE_SECONDS
        return True

    def _await(self, outcome: Future[T], started: float, seconds: float) -> None:
        with self._changed:
            while not outcome.done():
                if not self._wait(started, seconds):
                    self._hung_since = self._hung_since or started
                    now = time.monotonic()
                    pause = min(max(now - self._hung_since, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
                    self._next_trial = now + pause
                    raise Overdue

    def _wait(self, since: float, seconds: float) -> bool:
        """Waits for a change. Returns False at once if the time is up."""
        left = since + min(seconds, self._longest_wait) - time.monotonic()
        if left > 0:
            self._changed.wait(left)
        return left > 0

    def _run(self, function: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:  # noqa: BLE001 - it is raised again in the thread that waits.
            outcome.set_exception(error)
        with self._changed:
            self._threads -= 1
            self._hung_since = None
            self._changed.notify_all()
