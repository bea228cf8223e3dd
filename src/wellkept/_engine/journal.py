"""The journal of a space's recent transactions, and consistent reads on a backend that may show half a commit.

The journal is a ring of rows. It tells a cache which entries were removed or revised, and tells a writer whose
reply was lost whether its commit was applied. Most transactions remove and revise nothing, so they get no row of
their own: the head lists their ids, until the next row takes them over.

While a commit is being applied, each of its rows may show its old value or its new one. Two rules hide that:

1. The head lists the keys that its commit wrote, and a reader of that head waits until they are all visible.
2. No rows are committed until those of the previous commit are visible. So only the last can be incomplete.

The listed keys are fetched together with a read that is needed anyway, so this seldom costs a round trip.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from time import monotonic

from wellkept._base.errors import StoreError
from wellkept._base.values import JSONObject, dumps, loads
from wellkept._engine.address import MALFORMED, decoding
from wellkept._engine.backoff import Backoff
from wellkept._engine.head import HEAD_KEY, Head, new_token
from wellkept.storage.keys import key
from wellkept.storage.port import Backend, Check, Conflict, Delete, Expect, Page, Put, Row, RowReader, Write

_GRACE = 1.0
"""Seconds to wait for a commit's rows before asking whether they have been lost."""
_COMMITS_REMEMBERED = 4096

LENGTH = 1024
_MAX_NUMBERS = 2000
_MAX_RECENT = 7


class ConsistentReader:
    """Reads that wait until everything committed up to `head` is visible. Later commits may be partly visible."""

    def __init__(self, backend: Backend, head: Head) -> None:
        self._backend = backend
        self._written = _written(head)

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        if not (expected := self._unconfirmed_rows()):
            return self._backend.get(partition, keys)
        wanted = list(dict.fromkeys([*keys, *expected]))
        rows = self._backend.get(partition, wanted)
        if not _shows(rows, expected):
            self._wait(partition, expected)
            rows = self._backend.get(partition, keys)
        _visibility_flag(id(self._backend), self._written["rows"])[0] = True
        return {name: rows[name] for name in keys if name in rows}

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        if any(start <= name < stop for name in self._unconfirmed_rows()):
            self.wait(partition)
        return self._backend.scan(partition, start, stop, reverse=reverse, limit=limit)

    def wait(self, partition: str) -> None:
        if self._unconfirmed_rows():
            self.get(partition, [])

    def _unconfirmed_rows(self) -> dict[str, str | Expect]:
        """The version that each of the last commit's rows must have, unless they have all been seen already."""
        written = self._written
        if not written or _visibility_flag(id(self._backend), str(written.get("rows")))[0]:
            return {}
        with decoding("The head row of a space"):
            put = {written["prefix"] + name: written["rows"] for name in written["put"]}
            return put | {written["prefix"] + name: Expect.ABSENT for name in written["deleted"]}

    def _wait(self, partition: str, expected: Mapping[str, str | Expect]) -> None:
        """Waits until the rows are visible, a later commit is, or the rows prove to be lost, which `check`
        reports.
        """
        backoff, began = Backoff(), monotonic()
        while _written(Head.load(self._backend, partition)).get("rows") == self._written["rows"]:
            if _shows(self._backend.get(partition, list(expected)), expected):
                return
            if monotonic() - began > _GRACE and not _holds(self._backend, partition, expected):
                return
            backoff.after_conflict()


def wait_for(backend: Backend, partition: str, head: Head) -> None:
    """Afterwards, plain reads of the backend show all that was committed up to `head`."""
    ConsistentReader(backend, head).wait(partition)


def catch_up(backend: Backend, partition: str) -> None:
    """Waits until a partly visible commit is fully visible. Call it after finding a reference to a missing row."""
    backoff = Backoff()
    head = first = Head.load(backend, partition)
    while head.version == first.version and not is_current(backend, partition, head):
        backoff.after_conflict()
        head = Head.load(backend, partition)
    wait_for(backend, partition, head)


def is_current(backend: Backend, partition: str, head: Head) -> bool:
    return _holds(backend, partition, {HEAD_KEY: head.version})


def advance(
    backend: Backend, partition: str, head: Head, to: Head, writes: Sequence[Put | Delete], version: str
) -> Head:
    """`Head.advance`, following this module's two rules. A commit of only the head keeps the previous list of
    keys.
    """
    if writes:
        wait_for(backend, partition, head)
    written = _listed(writes, version) if writes else _written(head)
    to = replace(to, written=written and written | {"head": version}, version=version)
    rows: list[Write] = [*writes]
    following = head.advance(backend, partition, to, rows, version)
    if writes:
        _visibility_flag(id(backend), version)[0] = True  # An acknowledged commit is fully visible.
    return following


def _listed(writes: Sequence[Put | Delete], version: str) -> JSONObject:
    keys = sorted(each.key for each in writes)
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(keys[0], keys[-1], strict=False))
    prefix = "".join(character for character, _ in shared)
    put, deleted = (
        [each.key[len(prefix) :] for each in writes if type(each) is kind] for kind in (Put, Delete)
    )
    return {"rows": version, "prefix": prefix, "put": put, "deleted": deleted}


def _written(head: Head) -> JSONObject:
    """The keys that the head's commit wrote. Empty for a head copied from another store, where versions
    differed.
    """
    return head.written if head.written.get("head") == head.version else {}


def _shows(rows: Mapping[str, Row], expected: Mapping[str, str | Expect]) -> bool:
    return all(
        (rows[name].version if name in rows else Expect.ABSENT) == each for name, each in expected.items()
    )


def _holds(backend: Backend, partition: str, expected: Mapping[str, str | Expect]) -> bool:
    """Checks the versions with a commit that writes nothing. Unlike a read, a condition never sees half a
    commit.
    """
    try:
        backend.commit(partition, [Check(*each) for each in expected.items()], new_token())
    except Conflict:
        return False
    return True


@lru_cache(_COMMITS_REMEMBERED)
def _visibility_flag(backend_id: int, version: str) -> list[bool]:
    """A mutable flag, shared within the process: whether all of that commit's rows are known to be visible."""
    return [False]


@dataclass(slots=True)
class Changes:
    """The `seq`s of removed and revised entries. New entries need no list, since the head's `seq` shows them."""

    removed: set[int] = field(default_factory=set)
    revised: set[int] = field(default_factory=set)


def _journal_key(epoch: str, number: int) -> str:
    return key("in", epoch, "journal", number % LENGTH)


def journaled(head: Head, changes: Changes) -> tuple[Head, list[Put]]:
    """Records the transaction that produces `head`. Returns the head to commit, and the journal's row if one is due.

    A row holds what was removed, what was revised, and the ids of the transactions just before it that have no row.
    The first two are null if there are too many changes to list.
    """
    count = len(changes.removed) + len(changes.revised)
    if not count and len(head.recent) < _MAX_RECENT:
        return replace(head, recent=[*head.recent, head.commit]), []
    lists = [sorted(each) if count <= _MAX_NUMBERS else None for each in (changes.removed, changes.revised)]
    return replace(head, recent=[]), [
        Put(_journal_key(head.epoch, head.number), dumps([*lists, head.recent]))
    ]


def changes_between(reader: RowReader, partition: str, old: Head, new: Head) -> Changes | None:
    """What changed from `old` to `new`. None if the ring has been overwritten, or the space was erased or
    rolled back.
    """
    if old.epoch != new.epoch or not 0 <= new.number - old.number < LENGTH // 2:
        return None
    total = Changes()
    for commit, changes in _transactions(reader, partition, new, back_to=old.number):
        if commit == old.commit:
            return total
        if changes is None:
            return None
        total.removed |= changes.removed
        total.revised |= changes.revised
    return None


def was_applied(backend: Backend, partition: str, attempt: Head, current: Head) -> bool:
    """Whether the transaction that would have made `attempt` was applied, though its reply was lost."""
    if current.number - attempt.number >= LENGTH:
        raise StoreError("The store lost a reply, and can no longer tell whether that write was applied.")
    # If it is still being applied, the next commit conflicts with it, and this is asked again.
    known = _transactions(ConsistentReader(backend, current), partition, current, back_to=attempt.number)
    return any(commit == attempt.commit for commit, _ in known)


def _transactions(
    reader: RowReader, partition: str, head: Head, *, back_to: int
) -> Iterator[tuple[str, Changes | None]]:
    """Each transaction's id and changes, from the head's own back to the number `back_to`, or a little further.

    The changes are None if they were too many to list. It ends early at a row that is missing or damaged.
    """
    yield from ((commit, Changes()) for commit in reversed(head.recent))
    newest = number = head.number - len(head.recent)
    rows: dict[str, Row] = {}
    while number >= back_to:
        name = _journal_key(head.epoch, number)
        if name not in rows:
            # The newest row is usually enough. If it is not, all the others are fetched together.
            numbers = [number] if number == newest else range(back_to, number + 1)
            rows = reader.get(partition, [_journal_key(head.epoch, each) for each in numbers])
        try:
            changes, earlier = _parsed(rows[name].value)
        except MALFORMED:
            return
        yield rows[name].version, changes
        yield from ((commit, Changes()) for commit in reversed(earlier))
        number -= 1 + len(earlier)


def _parsed(row: bytes) -> tuple[Changes | None, list[str]]:
    # In format 1 a row has no ids, and is null as a whole if the changes are too many.
    removed, revised, *rest = loads(row) or (None, None)
    if removed is None or revised is None or not all(type(seq) is int for seq in (*removed, *revised)):
        return None, list(*rest)
    return Changes(set(removed), set(revised)), list(*rest)
