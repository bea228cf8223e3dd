"""The SQLite backend, with shrinking, backup files, and a reserve of disk space for deleting on a full disk."""

import glob
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from wellkept._base.errors import InvalidInput, StoreUnavailable
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB
from wellkept.storage.common import LOCATION_HINT, no_store, page_of
from wellkept.storage.port import Backend, Check, Delete, Page, Row, Write, check_limits
from wellkept.storage.recovery import is_deleting
from wellkept.storage.sqlite import tables
from wellkept.storage.sqlite.file import (
    SharedConnection,
    StoreFile,
    busy_error,
    empty_log,
    explain,
    is_full,
    transaction,
)
from wellkept.storage.sqlite.tables import (
    Stamp,
    advance_stamp,
    backup_stamp,
    lay_out,
    next_stamp,
    write_stamp,
)

T = TypeVar("T")

_RESERVE_STEP = MIB // 4
_USUAL_LOG = 4 * MIB  # SQLite checkpoints at 1,000 pages.
_MAX_RESERVE = 32 * MIB

_PARTIAL = ".partial"
_BACKUP_SETTINGS = """
    PRAGMA journal_mode = OFF;  -- A file that is not finished is thrown away.
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
"""


@immutable
class Shrunk:
    """The size of a store's file and log, in bytes."""

    before: int
    after: int


class SQLiteBackend:
    """One connection reads and one writes, however many threads there are. No read waits for a write."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 30.0) -> None:
        """`timeout` is how many seconds a call waits for its turn."""
        self._file = StoreFile(path)
        self._reserve = DiskReserve(self._file)
        self._timeout = timeout
        self._page_size = 0
        self._reader = SharedConnection(self._file, timeout)
        self._writer = SharedConnection(self._file, timeout)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        with self._reader.turn():
            return tables.get(self._reader.connect_to_read(), partition, keys)

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        with self._reader.turn():
            db = self._reader.connect_to_read()
            return page_of(tables.scan(db, partition, start, stop, reverse, limit), limit)

    @contextmanager
    def snapshot(self) -> Iterator[Backend]:
        """The store as it is at the block's first read. No read or write waits for it, but a scrub has to."""
        with closing(SharedConnection(self._file, self._timeout)) as own, own.turn():
            db = own.connect_to_read()
            db.execute("BEGIN")
            yield TransactionBackend(db)

    def commit(self, partition: str, writes: Sequence[Write], version: str) -> None:
        check_limits(writes)
        if all(isinstance(each, Check) for each in writes):  # One query, which needs no lock and no room.
            with self._reader.turn():
                return tables.apply(self._reader.connect_to_read(), partition, writes, version)
        may_use_reserve = is_deleting() or all(isinstance(each, Delete | Check) for each in writes)

        def attempt() -> None:
            db = self._writer.connect()
            if not may_use_reserve:
                self._reserve.fill(self._database_bytes(db))
            self._start_log(db)
            self._apply(db, partition, writes, version)

        with self._writing():
            return self._making_room(attempt) if may_use_reserve else attempt()

    def scrub(self) -> bool:
        """Deleted values are zeroed already, so their last copies go when the log is moved into the file."""
        with self._writing():
            return self._making_room(lambda: self._restart_log(self._writer.connect()))

    def shrink(self) -> Shrunk:
        """Returns the space of deleted values to the disk. Reads continue meanwhile, and writes wait."""
        with self._writing():
            db, before = self._writer.connect(), self._file.size()
            self._start_log(db)
            _compact(db, self._file, next_stamp(db), time.monotonic() + self._timeout)
            self._reserve.release()
            with suppress(OSError):
                self._reserve.fill(self._database_bytes(db))
        deadline = time.monotonic() + self._timeout
        while not self.scrub():
            if time.monotonic() > deadline:
                raise StoreUnavailable(
                    f"A reader keeps the store {self._file.path} at its old size. Shrink it again when that ends."
                )
            time.sleep(0.1)  # Lets writers take the lock.
        return Shrunk(before, self._file.size())

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _prepare(self) -> None:
        def attempt() -> None:
            db = self._writer.connect()
            with transaction(db):
                self._file.adopt(db)
            # Last, so that the store's mark is in the file itself, where `check` looks for it.
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            self._writer.watch.connected(db)

        with self._writer.turn():
            self._file.check()
            with self._file.locked(time.monotonic() + self._timeout):
                self._file.create()
                self._making_room(attempt)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout
        with self._writer.turn(), self._file.locked(deadline):
            yield

    def _apply(self, db: sqlite3.Connection, partition: str, writes: Sequence[Write], version: str) -> None:
        """One transaction, which also advances the file's stamp."""
        with transaction(db):
            if writes:
                tables.apply(db, partition, writes, version)
            stamp = advance_stamp(db, self._writer.watch.newest)
        self._writer.watch.newest = stamp

    def _database_bytes(self, db: sqlite3.Connection) -> int:
        """The database's size, including pages that are only in the log so far."""
        [(pages,)] = db.execute("PRAGMA page_count")
        self._page_size = self._page_size or db.execute("PRAGMA page_size").fetchone()[0]
        return int(pages * self._page_size)

    def _start_log(self, db: sqlite3.Connection) -> None:
        """Stamps the file before a log's first write, so that the log cannot be applied to an earlier copy of
        the file.
        """
        if not self._file.log_has_pages():
            self._apply(db, "", [], "")
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _restart_log(self, db: sqlite3.Connection) -> bool:
        """Leaves one stamp in the log, by which other processes can tell if the file is then replaced."""
        if emptied := empty_log(db):
            self._start_log(db)
        return emptied

    def _making_room(self, attempt: Callable[[], T]) -> T:
        """Runs `attempt`. If the disk is full, frees the reserve and the log, and tries once more."""
        try:
            return attempt()
        except (sqlite3.Error, OSError) as error:
            if not is_full(error):
                raise
        self._reserve.release()
        try:
            empty_log(self._writer.connect())
            return attempt()
        finally:
            with suppress(OSError):  # Takes back what room there is, before another program does.
                self._reserve.fill(self._file.size())


def from_url(url: str, create: bool) -> Backend:
    """As in SQLAlchemy, the path is what follows the third slash."""
    rest = url.partition("://")[2]
    if not rest.startswith("/") or "?" in rest:
        raise InvalidInput(
            "A SQLite URL has no host and no options. Write sqlite:///relative.db or sqlite:////absolute.db."
        )
    return open_file(unquote(rest[1:]), create)


def open_file(path: str, create: bool) -> Backend:
    if not path.strip() or "\0" in path:
        raise InvalidInput(f"The store's location is blank or holds a NUL character. {LOCATION_HINT}")
    if path == ":memory:":
        raise InvalidInput("For a store that is not kept on disk, write memory:// in place of :memory:.")
    if not create and _is_missing(path):
        raise no_store(f"at {path}")
    return SQLiteBackend(path)


def _is_missing(path: str) -> bool:
    """Any other failure, such as a folder that may not be read, is left for the backend to explain."""
    try:
        os.stat(os.path.expanduser(path))  # noqa: PTH111, PTH116 - pathlib refuses a name such as ~draft.db.
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


class DiskReserve:
    """Disk space that is set aside, so that a store on a full disk can still be opened and deleted from.

    The space is held as zeros in the lock file. Use it only while holding that file's lock.
    """

    def __init__(self, file: StoreFile) -> None:
        self._file = file

    def fill(self, store_bytes: int) -> None:
        """Sets aside room to move the log into the file, and then to stage and log a deletion."""
        wanted = (
            _RESERVE_STEP
            + min(store_bytes, _USUAL_LOG + store_bytes // 8, _MAX_RESERVE) // _RESERVE_STEP * _RESERVE_STEP
        )
        while self._file.lock_path.stat().st_size < wanted:
            with self._file.lock_path.open("ab") as file:
                file.write(bytes(_RESERVE_STEP))

    def release(self) -> None:
        os.truncate(self._file.lock_path, 0)


def _compact(db: sqlite3.Connection, file: StoreFile, stamp: Stamp, deadline: float) -> None:
    """Rewrites the store without its free slots, in one transaction. The caller holds the writers' lock.

    Deleting the free slots and running VACUUM would take two transactions. The first would leave stray copies
    of live values, which no later deletion could reach if the second never ran.
    """

    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED) and time.monotonic() > deadline:
            raise busy_error(file.path)

    [(page_size,)] = db.execute("PRAGMA page_size")
    # A database with no name is a private temporary file, which does not outlive the process.
    with closing(sqlite3.connect("", uri=True, isolation_level=None)) as packed:
        packed.executescript(f"PRAGMA page_size = {page_size}; PRAGMA secure_delete = ON;")
        lay_out(packed)
        write_stamp(packed, stamp)
        packed.execute("ATTACH ? AS old", (f"{file.path.as_uri()}?mode=ro",))
        tables.copy_live(packed, "old")
        packed.execute("DETACH old")
        packed.backup(db, progress=give_up_if_locked)


class TransactionBackend:
    """A backend for one thread, on a connection whose owner begins the transaction, ends it, and closes it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        return tables.get(self._db, partition, keys)

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        return page_of(tables.scan(self._db, partition, start, stop, reverse, limit), limit)

    def commit(self, partition: str, writes: Sequence[Write], version: str) -> None:
        tables.apply(self._db, partition, writes, version)

    def scrub(self) -> bool:
        """Deleted values are zeroed already, and any log is the owner's to empty."""
        return True

    def close(self) -> None:
        """Leaves the connection to its owner."""


@dataclass(slots=True)
class NewBackup:
    store: Backend
    suffix: str = ""
    """Added to the file's name when it is put in place."""


@contextmanager
def new_backup(path: str | os.PathLike[str], is_unused: Callable[[Backend], bool]) -> Iterator[NewBackup]:
    """An empty store under a temporary name, for one thread to fill.

    It replaces `path` only if the block succeeds. A store at `path` is replaced only if `is_unused` is true of
    it.
    """
    file = StoreFile(path)
    try:
        _check_replaceable(file, is_unused)
        prefix = f".{file.path.name}."
        _remove_abandoned(file.path.parent, prefix)
        descriptor, name = tempfile.mkstemp(_PARTIAL, prefix, file.path.parent)  # Only its owner can read it.
        os.close(descriptor)
        try:
            with closing(sqlite3.connect(name, isolation_level=None)) as db:
                db.executescript(f"{_BACKUP_SETTINGS} BEGIN EXCLUSIVE;")
                lay_out(db)
                write_stamp(db, backup_stamp())
                yield (backup := NewBackup(TransactionBackend(db)))
                db.execute("COMMIT")
            file = StoreFile(f"{os.fspath(path)}{backup.suffix}")
            _check_replaceable(file, is_unused)
            Path(name).replace(file.path)
        finally:
            Path(name).unlink(missing_ok=True)
        _sync_folder(file.path.parent)
    except (sqlite3.Error, OSError) as error:
        raise explain(error, file.path, "backup") from error


def _check_replaceable(file: StoreFile, is_unused: Callable[[Backend], bool]) -> None:
    """Refuses to overwrite a side file, or a store that is open or used. An open store has a log, by any path."""
    if file.log.exists():
        raise InvalidInput(
            f"{file.path} is a store that is open, or that a crash left with its -wal file. "
            "Give the backup another path."
        )
    owner, _, suffix = str(file.path).rpartition("-")
    if suffix in ("wal", "shm", "lock", "journal") and Path(owner).is_file():
        raise InvalidInput(
            f"{file.path} is the name of a side file of {owner}. Give the backup another path."
        )
    file.check()
    if not file.size():
        return
    with file.without_log() as db:
        if not is_unused(TransactionBackend(db)):
            raise InvalidInput(
                f"{file.path} was left as it is: it is a store that is not a backup, or a backup that was written "
                "to since. Give the backup another path, or delete that file if you no longer need it."
            )


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Removes the temporary files of backups that were killed. A running backup holds its file's lock."""
    for partial in folder.glob(f"{glob.escape(prefix)}????????{_PARTIAL}"):
        with suppress(OSError):
            if partial.stat().st_size and not _is_locked(partial):
                partial.unlink()


def _is_locked(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _sync_folder(folder: Path) -> None:
    """Makes a rename durable. Windows cannot open a folder, and some file systems cannot sync one."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
