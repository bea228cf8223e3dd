"""Copying a whole store to another backend or to a backup file, row for row, while others write to it.

Each space is captured as it was at one moment. A backend with snapshots provides that. On any other, a read is
valid if the head is the same before and after it. If writers keep changing the head, the reader takes the
space's lease, and they wait for one read. The rows go to a temporary file, so that writers never wait for the
target. No row of the source's data is changed.

A copy writes only what differs between the two stores, so running it again resumes it. Until every row has been
read back and compared, the target holds a marker row that keeps it from being opened.
"""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, Protocol, runtime_checkable

from wellkept._archive.fingerprint import is_unused_backup, mark_as_backup
from wellkept._base.errors import InvalidInput, NotFound, StoreDamaged, StoreError
from wellkept._base.values import MIB
from wellkept._engine.address import Address, Damage, SpaceWalk, damaged_row
from wellkept._engine.directory import address_in, has_head, shards
from wellkept._engine.format import COPYING_KEY, FORMAT_KEY, PARTITION, format_row
from wellkept._engine.head import HEAD_KEY, Head, new_token
from wellkept._engine.journal import is_current, wait_for
from wellkept._engine.rows import scan_rows
from wellkept._engine.store import BUSY, LISTED
from wellkept._engine.writer import Proposal, SpaceWriter
from wellkept.storage.keys import after, key
from wellkept.storage.port import (
    MAX_COMMIT_BYTES,
    MAX_COMMIT_ROWS,
    Backend,
    Check,
    Conflict,
    Delete,
    Expect,
    Put,
    Row,
)

_IN_MEMORY_BYTES = 4 * MIB
_ROWS_BETWEEN_CHECKS = 2048
_LENGTHS = struct.Struct("<HI")

OnProgress = Callable[[str, int], None]
"""Called with the phase, which is Copying or Verifying, and how many more of the source's rows have been read."""

_COPYING, _VERIFYING = "Copying", "Verifying"
_TARGET_CHANGED = (
    "Something else is writing to the target. Stop it, keep what it wrote if you need that, "
    "and copy to a new, empty store."
)
_TARGET_DIFFERS = "The target did not give back what was written to it. Run the same copy again to repair it."
_TARGET_IN_USE = "The target holds other data, and was left as it is. Copy to a new, empty store."

_INCOMPLETE = ".incomplete"


@dataclass(slots=True)
class Copied:
    """The counts of a finished copy or backup."""

    spaces: int = 0
    rows: int = 0
    """The rows of those spaces, all of which were compared."""
    written: int = 0
    """How many of them this run had to write or delete."""
    changed: int = 0
    """How many spaces were created, written to or erased too late for the copy to include the change."""


def copy_store(source: Backend, target: Backend, progress: OnProgress = lambda stage, rows: None) -> Copied:
    """Fills an empty target, finishes an interrupted copy of the same source, or confirms a finished one.

    A damaged space is left out. The rest is finished, and then `StoreDamaged` names it.
    """
    with SpaceWalk() as walk:
        return _copy_undamaged(source, target, progress, walk)


def back_up(
    source: Backend, path: str | os.PathLike[str], progress: OnProgress = lambda stage, rows: None
) -> Copied:
    """Copies the store into a new SQLite file, which replaces `path` once every row has been read back.

    If a damaged space is left out, the file gets another name, since the earlier backup may hold the last good
    copy of that space.
    """
    from wellkept.storage.sqlite.backend import new_backup

    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text or "://" in text or text == ":memory:":
        raise InvalidInput(
            "A backup goes to a file's path, such as backup.db. To fill a store at a URL, use wellkept copy."
        )
    if text.endswith(("/", os.sep)):
        raise InvalidInput(f"{text} names a folder. Add a file's name, such as backup.db.")
    is_kept = False
    try:
        with SpaceWalk() as walk:
            with new_backup(text, is_unused_backup) as backup:
                copied = _copy_undamaged(source, backup.store, progress, walk)
                mark_as_backup(backup.store)
                backup.suffix = _INCOMPLETE if walk.skipped else ""
            is_kept = True
    except StoreDamaged as error:
        if is_kept:
            raise StoreDamaged(
                f"{text} was left as it is, and the backup is {text}{_INCOMPLETE}. {error}"
            ) from None
        raise
    return copied


def _copy_undamaged(source: Backend, target: Backend, progress: OnProgress, walk: SpaceWalk) -> Copied:
    """Copies every undamaged space, and records the damaged ones in `walk`."""
    origin = format_row(source)
    if origin is None:
        raise NotFound("The source is not a wellkept store: nothing has ever used it. Check its location.")
    copy = _Copy(source, target, origin, progress, walk)
    try:
        if copy.claim():
            copy.transfer()
            copy.count_changed()
            copy.release()
        else:
            copy.confirm()
    except Conflict:
        raise StoreError(_TARGET_CHANGED) from None
    return copy.copied


@runtime_checkable
class Snapshotting(Protocol):
    def snapshot(self) -> AbstractContextManager[Backend]:
        """The store as it is at the block's first read. Writers do not wait for it."""


class Capture:
    """A space's head and rows at one moment, in a file. Erased rows and unpublished staged writes are left out."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.head = Head()
        self.count = 0

    def rows(self) -> Iterator[Row]:
        """The rows in order of key, without their versions. A new call invalidates the previous iterator."""
        self._file.seek(0)
        while lengths := self._file.read(_LENGTHS.size):
            key_length, length = _LENGTHS.unpack(lengths)
            yield Row(self._file.read(key_length).decode(), self._file.read(length), "")

    def read(self, backend: Backend, partition: str, head: Head) -> None:
        """Fills the capture. Raises `Conflict` early if it notices a later transaction, but the caller must
        still check for one.
        """
        # A published stage is part of the space. It is copied as it is, and the next use of the space applies it.
        stage = head.stage if head.stage == "published" else None
        left_out = (*(key("in", epoch) for epoch in head.purging), *([] if stage else [key("stage")]))
        self.head, self.count = replace(head, purging=[], stage=stage, lease=0), 0
        self._file.seek(0)
        self._file.truncate()
        if head.version is not Expect.ABSENT and not head.listed:  # It is erased, or not yet written to.
            return
        wait_for(backend, partition, head)
        for row in rows_of(backend, partition):
            if row.key.startswith(left_out):
                continue
            self._file.write(_LENGTHS.pack(len(row.key), len(row.value)) + row.key.encode() + row.value)
            self.count += 1
            if not self.count % _ROWS_BETWEEN_CHECKS and Head.load(backend, partition).commit != head.commit:
                raise Conflict


@contextmanager
def captured(backend: Backend, partition: str) -> Iterator[Capture]:
    """A capture that includes every write to the space that was acknowledged before the call."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        capture = Capture(file)
        try:
            if isinstance(backend, Snapshotting):
                with backend.snapshot() as frozen:
                    capture.read(frozen, partition, Head.load(frozen, partition))
            elif not _read_undisturbed(backend, partition, capture):
                SpaceWriter(backend, partition).commit(
                    lambda head: _read_only(capture, backend, partition, head)
                )
            file.flush()
        except OSError as error:
            raise StoreError(
                f"A space could not be held in a temporary file: {error.strerror}. Free some space, or set TMPDIR."
            ) from error
        yield capture


def _read_undisturbed(backend: Backend, partition: str, capture: Capture) -> bool:
    """Tries to capture without a lease, and returns whether no write interfered.

    It changes nothing, so an idle store can be copied from a replica, or with read-only access.
    """
    head = Head.load(backend, partition)
    try:
        capture.read(backend, partition, head)
    except Conflict:
        return False
    if Head.load(backend, partition).version != head.version:
        return False
    # A commit's rows may show before its head does. Only a condition can tell, where the store accepts one.
    with suppress(StoreError):
        return is_current(backend, partition, head)
    return True


def _read_only(capture: Capture, backend: Backend, partition: str, head: Head) -> Proposal[None]:
    capture.read(backend, partition, head)
    return Proposal(None)


def rows_of(backend: Backend, partition: str) -> Iterator[Row]:
    """Every row of a partition except the head."""
    return (row for row in scan_rows(backend, partition, "", after("")) if row.key != HEAD_KEY)


class _Space(NamedTuple):
    address: Address
    row: Row
    """Its directory row, which is the same in the directories of all spaces and of busy ones."""
    listed_shard: str
    busy_shard: str


class _Copy:
    """One run of a copy: `claim` the target, `transfer` the spaces, and `release` it. Or `confirm` a finished
    copy.
    """

    def __init__(
        self, source: Backend, target: Backend, origin: Row, progress: OnProgress, walk: SpaceWalk
    ) -> None:
        self._source, self._target = source, target
        self._origin = origin
        self._progress = progress
        self._walk = walk
        self._mark = new_token()
        """The version of the marker row and of every head that this copy writes. Any other version is someone
        else's.
        """
        self.copied = Copied()

    def claim(self) -> bool:
        """Marks the target as an unfinished copy of this source. Returns False if the target is already a store
        with data.
        """
        # The format row is written once, so its random version names the source.
        source_name = self._origin.version.encode()
        if mark := self._target.get(PARTITION, [COPYING_KEY]).get(COPYING_KEY):
            if mark.value != source_name:
                raise InvalidInput("The target is an unfinished copy of another store. Copy to a new one.")
            self._mark = mark.version
            return True
        format_row(self._target)
        if any(any(rows_of(self._target, shard)) for pair in _directory_shards() for shard in pair):
            return False
        self._target.commit(PARTITION, [Put(COPYING_KEY, source_name, Expect.ABSENT)], self._mark)
        return True

    def transfer(self) -> None:
        self._visit(self._transfer_space)

    def count_changed(self) -> None:
        self._visit(self._count_if_changed)

    def confirm(self) -> None:
        self._visit(self._confirm_space)

    def release(self) -> None:
        # Read again, since a writer may have raised the source's format meanwhile.
        stamp = Put(FORMAT_KEY, (format_row(self._source) or self._origin).value)
        self._target.commit(PARTITION, [stamp, Delete(COPYING_KEY, self._mark)], new_token())
        self._target.scrub()

    def _visit(self, work: Callable[[_Space], None]) -> None:
        """Record types go last, so that no record is newer than the types beside it."""
        last: dict[Address, _Space] = {}
        for pair in _directory_shards():
            spaces = self._spaces(pair)
            last |= {address: spaces.pop(address) for address in list(spaces) if address.kind == "store"}
            self._visit_each(spaces, work)
        self._visit_each(last, work)

    def _visit_each(self, spaces: dict[Address, _Space], work: Callable[[_Space], None]) -> None:
        self._walk.visit(spaces, lambda address: work(spaces[address]))

    def _spaces(self, pair: tuple[str, str]) -> dict[Address, _Space]:
        """The spaces of both stores in one shard. The target's are needed to find a space that was erased since
        an earlier run.
        """
        rows = {row.key: row for shard in pair for row in rows_of(self._target, shard)}
        for shard in reversed(pair):
            try:
                rows |= {row.key: row for row in rows_of(self._source, shard)}
            except StoreDamaged as error:
                self._walk.skip(Damage(None, error))
        spaces = (_Space(address_in(row), row, *pair) for row in rows.values())
        return {each.address: each for each in spaces}

    def _count_if_changed(self, space: _Space) -> None:
        now, copied = (Head.load(each, space.address.partition) for each in (self._source, self._target))
        self._check_own(copied)
        self.copied.changed += (now.listed or copied.listed) and now.commit != copied.commit

    def _confirm_space(self, space: _Space) -> None:
        partition = space.address.partition
        with captured(self._source, partition) as capture:
            in_target = Head.load(self._target, partition)
            is_used = capture.head.listed or in_target.listed
            if is_used and not (_same(capture.head, in_target) and self._holds(partition, capture)):
                raise InvalidInput(_TARGET_IN_USE)

    def _transfer_space(self, space: _Space) -> None:
        """The target's directories follow the captured head, since the source's may have changed before or
        after it.
        """
        with captured(self._source, space.address.partition) as capture:
            if capture.head.version is Expect.ABSENT and (capture.count or has_head(space.row)):
                raise damaged_row("The head row of a space")
            # Add the directory row first and remove it last, so that a partly copied space is always listed.
            if capture.head.listed:
                self._set_directory(space.listed_shard, space.row, present=True)
            self._transfer_rows(space.address.partition, capture)
        self._set_directory(space.busy_shard, space.row, present=capture.head.busy)
        if not capture.head.listed:
            self._set_directory(space.listed_shard, space.row, present=False)

    def _transfer_rows(self, partition: str, capture: Capture) -> None:
        """The head goes last, since without it the space reads as empty."""
        head, in_target = capture.head, Head.load(self._target, partition)
        self._check_own(in_target)
        changes = _differences(self._rows(capture, _COPYING), rows_of(self._target, partition))
        first = next(changes, None)
        is_done = first is None and _same(head, in_target)
        if not is_done and in_target.version is not Expect.ABSENT:
            self._target.commit(partition, [Delete(HEAD_KEY, in_target.version)], new_token())
        # All rows get the last transaction's id as their version, since caches look for it in the journal.
        self.copied.written += self._write(partition, chain([first] if first else [], changes), head.commit)
        if not self._holds(partition, capture):
            raise StoreError(_TARGET_DIFFERS)
        if head.listed and not is_done:
            Head().advance(self._target, partition, head, [], self._mark)
            if not _same(head, Head.load(self._target, partition)):
                raise StoreError(_TARGET_DIFFERS)

    def _check_own(self, in_target: Head) -> None:
        if in_target.version != self._mark and (in_target.listed or in_target.stage):
            raise Conflict

    def _holds(self, partition: str, capture: Capture) -> bool:
        """Reads the target's rows back, compares them, and counts them as copied."""
        self.copied.spaces += capture.head.listed
        self.copied.rows += capture.count
        return not any(_differences(self._rows(capture, _VERIFYING), rows_of(self._target, partition)))

    def _rows(self, capture: Capture, stage: str) -> Iterator[Row]:
        for row in capture.rows():
            self._progress(stage, 1)
            yield row

    def _set_directory(self, shard: str, row: Row, *, present: bool) -> None:
        def held() -> bytes | None:
            found = self._target.get(shard, [row.key]).get(row.key)
            return found.value if found else None

        wanted = row.value if present else None
        if held() != wanted:
            self._target.commit(shard, [Put(row.key, row.value) if present else Delete(row.key)], new_token())
            if held() != wanted:
                raise StoreError(_TARGET_DIFFERS)

    def _write(self, partition: str, writes: Iterable[Put | Delete], version: str) -> int:
        """Stops if a head appears, for then someone else has begun to use the partition."""
        count = 0
        for batch in _commits(writes):
            self._target.commit(partition, [Check(HEAD_KEY, Expect.ABSENT), *batch], version or new_token())
            count += len(batch)
        return count


def _directory_shards() -> Iterator[tuple[str, str]]:
    """Pairs of shards. A space has the same shard number in both directories."""
    return zip(shards(LISTED), shards(BUSY), strict=True)


def _same(one: Head, other: Head) -> bool:
    if Expect.ABSENT in (one.version, other.version):
        return one.version == other.version
    return replace(one, version=other.version) == other


def _differences(wanted: Iterator[Row], held: Iterator[Row]) -> Iterator[Put | Delete]:
    """What would make `held` the same as `wanted`. Both are in order of key."""
    want, have = next(wanted, None), next(held, None)
    while want or have:
        if have and (not want or have.key < want.key):
            yield Delete(have.key)
            have = next(held, None)
        elif want:
            if not have or (have.key, have.value) != (want.key, want.value):
                yield Put(want.key, want.value)
            if have and have.key == want.key:
                have = next(held, None)
            want = next(wanted, None)


def _commits(writes: Iterable[Put | Delete]) -> Iterator[list[Put | Delete]]:
    """Batches within a commit's limits, with room for one check."""
    batch: list[Put | Delete] = []
    size = 0
    for write in writes:
        length = len(write.value) if isinstance(write, Put) else 0
        if len(batch) == MAX_COMMIT_ROWS - 1 or size + length > MAX_COMMIT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(write)
        size += length
    if batch:
        yield batch
