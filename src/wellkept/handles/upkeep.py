"""The work that runs behind a write. What is pending is always derived from the store, so a crash loses none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wellkept.entries import Ledger, Snapshot
from wellkept.handles.lane import STOP_SECONDS, Lane, Step

_DELAY_SECONDS = 0.2
_REST_SECONDS = 30.0
_MODEL_THREADS = 4
_MODEL_GRACE_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Chore:
    name: str
    step: Step[Ledger]
    pending: Callable[[Snapshot], int]
    finish: Step[Ledger] | None = None
    """What `flush` runs, where that differs from the step."""
    asks_model: bool = False
    """Such a step may hang. So it runs for several spaces at once, and `close` does not wait for its answer."""
    delay: float = _DELAY_SECONDS

    def lane(self, *, background: bool) -> Lane[Ledger]:
        threads, grace = (_MODEL_THREADS, _MODEL_GRACE_SECONDS) if self.asks_model else (1, STOP_SECONDS)
        return Lane(self.name, self.step, delay=self.delay, threads=threads if background else 0, grace=grace)


class Upkeep:
    """Each chore has a lane of its own, so that a slow model never holds up the index."""

    def __init__(self, chores: Sequence[Chore], *, background: bool) -> None:
        self._chores = chores
        self._lanes = [chore.lane(background=background) for chore in chores]
        self._resting = Lane("rest", self._rest, delay=_REST_SECONDS, threads=int(background))

    def wake(self, ledger: Ledger) -> None:
        for lane in (*self._lanes, self._resting):
            lane.wake(ledger)

    def finish(self, ledger: Ledger) -> None:
        for chore, lane in zip(self._chores, self._lanes, strict=True):
            lane.finish(ledger, chore.finish)
        self._resting.finish(ledger)

    def pending(self, snapshot: Snapshot) -> dict[str, int]:
        return {chore.name: chore.pending(snapshot) for chore in self._chores}

    def stop(self) -> None:
        for wait in (False, True):
            for lane in (*self._lanes, self._resting):
                lane.stop(wait=wait)

    def _rest(self, ledger: Ledger) -> None:
        snapshot = ledger.read()
        if not (snapshot.head.busy and any(self.pending(snapshot).values())):
            ledger.rest(snapshot.head)
