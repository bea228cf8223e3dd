"""The number of a store's format, and the other rows that are about the store itself and belong to no space."""

from collections.abc import Sequence
from contextlib import suppress

from wellkept._base.errors import StoreDamaged, StoreError
from wellkept._base.values import dumps
from wellkept._engine.head import new_token
from wellkept._engine.rows import scan_rows
from wellkept._engine.snapshot import parse
from wellkept.storage.keys import after, key
from wellkept.storage.port import Backend, Conflict, Delete, Expect, Put, Row
from wellkept.storage.recovery import deleting, salvage

FORMAT = 2
PARTITION, FORMAT_KEY, COPYING_KEY = "store", key("format"), key("copying")


class StoreFormat:
    """Checks a store's format when it is opened, and raises an older one before the first write."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._is_older = False

    def check(self) -> None:
        """Marks a new store with this release's format, and refuses a store with a newer one."""
        while not (row := format_row(self._backend)):
            # A full store that has lost this row must still open, or nothing could be deleted from it.
            with suppress(Conflict), deleting():
                self._backend.commit(PARTITION, [Put(FORMAT_KEY, dumps(FORMAT), Expect.ABSENT)], new_token())
        self._is_older = parse(row.value) < FORMAT

    def upgrade(self) -> None:
        """Raises an older store's number, which keeps out the releases that would misread the next write.

        Every row of an older format is a valid row of this one, so nothing is rewritten.
        """
        while self._is_older and (row := format_row(self._backend)) and parse(row.value) < FORMAT:
            with suppress(Conflict):
                self._backend.commit(PARTITION, [Put(FORMAT_KEY, dumps(FORMAT), row.version)], new_token())
        self._is_older = False


def own_rows(backend: Backend, names: Sequence[str]) -> dict[str, Row]:
    """Reads rows about the store itself. Any that Redis has evicted count as absent, so callers write them
    again.
    """
    try:
        return backend.get(PARTITION, names)
    except StoreDamaged:
        salvage(backend, PARTITION)
    lost = [
        Delete(row.key, row.version) for row in scan_rows(backend, PARTITION, "", after("")) if not row.value
    ]
    if lost:
        with suppress(Conflict):
            backend.commit(PARTITION, lost, new_token())
    return backend.get(PARTITION, names)


def format_row(backend: Backend) -> Row | None:
    """The row that holds the store's format, or None for a new store. Refuses a newer format or an unfinished
    copy.
    """
    rows = own_rows(backend, [FORMAT_KEY, COPYING_KEY])
    if COPYING_KEY in rows:
        raise StoreError("The store is an unfinished copy. Run the same wellkept copy again to finish it.")
    row = rows.get(FORMAT_KEY)
    found = parse(row.value) if row else FORMAT
    if type(found) is not int:
        raise StoreDamaged("The row that gives the store's format is damaged. Restore a backup.")
    if found > FORMAT:
        raise StoreError(f"The store has format {found}, and this wellkept reads {FORMAT}. Upgrade wellkept.")
    return row
