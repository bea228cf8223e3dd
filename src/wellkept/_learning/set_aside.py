"""The messages that extraction has skipped: those that the model refused, and those queued for another try.

Each is one row that holds the message's `seq` and no text. The head counts them, so `stats` needs no scan.
"""

from collections.abc import Iterable
from itertools import islice

from wellkept._base.immutable import immutable
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.transaction import Transaction
from wellkept._memory.usage import SET_ASIDE
from wellkept.storage.keys import key


@immutable
class MessageSet:
    """A stored set of messages, by `seq`."""

    name: str
    """The key prefix of its rows, and the key of its count in the head's state."""

    def count(self, snapshot: Snapshot) -> int:
        count: int = snapshot.head.state.get(self.name, 0)
        return count

    def first(self, snapshot: Snapshot, limit: int | None = None) -> list[int]:
        return [parse(data) for _, data in islice(snapshot.rows.scan(key(self.name)), limit)]

    def among(self, snapshot: Snapshot, seqs: Iterable[int]) -> set[int]:
        return set(map(parse, snapshot.rows.get(key(self.name, seq) for seq in seqs).values()))

    def add(self, tx: Transaction, seqs: Iterable[int]) -> None:
        wanted = set(seqs)
        new = wanted - self.among(tx, wanted)
        for seq in new:
            tx.set_value(key(self.name, seq), seq)
        self._recount(tx, len(new))

    def discard(self, tx: Transaction, seqs: Iterable[int]) -> None:
        held = self.among(tx, seqs) if tx.state.get(self.name) else set()
        for seq in held:
            tx.rows.delete(key(self.name, seq))
        self._recount(tx, -len(held))

    def _recount(self, tx: Transaction, change: int) -> None:
        if count := tx.state.pop(self.name, 0) + change:
            tx.state[self.name] = count


REFUSED = MessageSet(SET_ASIDE)
QUEUED = MessageSet("extract_again")


def retry(tx: Transaction) -> int:
    """Queues every message that was set aside, and returns their number."""
    seqs = REFUSED.first(tx)
    REFUSED.discard(tx, seqs)
    queue(tx, seqs)
    return len(seqs)


def queue(tx: Transaction, seqs: Iterable[int]) -> None:
    """Queues messages for extraction, although its watermark is already past them."""
    QUEUED.add(tx, seqs)
    tx.leaves_work = True


def keep_set_aside_in_step(tx: Transaction) -> None:
    """Runs before each commit: takes removed messages out of both sets."""
    for each in (REFUSED, QUEUED):
        each.discard(tx, tx.removed)
