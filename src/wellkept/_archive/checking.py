"""`check`: verifying every row of a space, while others may be writing to it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeVar

from wellkept._base.errors import StoreDamaged, StoreError, StoreUnavailable
from wellkept._base.immutable import immutable
from wellkept._engine.address import MALFORMED
from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import HEAD_KEY, Head
from wellkept._engine.journal import wait_for
from wellkept._engine.rows import PIECES, batched, piece_keys, scan_rows
from wellkept._engine.snapshot import CONSOLIDATED, Snapshot, entry_key, parse
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import own_links
from wellkept._memory.chats import ChatLog
from wellkept._memory.paths import folders_above
from wellkept._search.analysis import recallable
from wellkept._search.blocks import WORDS, Block, block_stores
from wellkept.storage.keys import after, key
from wellkept.storage.port import Backend, Row

S = TypeVar("S")
T = TypeVar("T")

UNREADABLE_ENTRY = "An entry cannot be read"

_UNREADABLE_ROWS = {"entry": UNREADABLE_ENTRY, "index": "A row of the index cannot be read"}
_LINK_TABLES = (
    "id",
    "from",
    "expiry",
    "log",
    "attached",
    "memory",
    "said",
    "value",
    "note",
    "written",
    "record",
    "slot",
    "spelling",
)
_DAMAGE = (StoreError, *MALFORMED)
_PAGE = 64

_AUDITS = 5
_STALL_SECONDS = 1.0
_UNREADABLE_HEAD = "The space's head cannot be read"
_UNREADABLE_STAGE = "A large write cannot be finished, because its staged rows cannot be read"
_LOST_ROWS = "The space is listed, but its rows were evicted or deleted"
EVICTED_KEY = "One of its Redis keys was evicted or deleted"
_UNREADABLE = (_UNREADABLE_HEAD, _UNREADABLE_STAGE, _LOST_ROWS, EVICTED_KEY, UNREADABLE_ENTRY)


@dataclass(frozen=True, slots=True)
class CheckProblem:
    """One kind of damage in one space, and how often it was found. It holds no remembered text."""

    tenant: str | None
    space: str
    """A user's id, or a shared space's name. It is the space's partition if the name is lost."""
    description: str
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckReport:
    """What `Memory.check` found. `spaces` and `entries` count what it checked."""

    spaces: int
    entries: int
    busy: int
    """How many spaces were written to throughout the check, so that their counts could not be compared."""
    problems: list[CheckProblem]
    repaired: list[CheckProblem]
    """The problems that `rebuild=True` fixed."""

    @property
    def ok(self) -> bool:
        """Whether no problem remains."""
        return not self.problems


@immutable
class SpaceFindings:
    entries: int
    busy: bool
    problems: list[CheckProblem]

    @property
    def readable(self) -> bool:
        """Whether its entries can be read, so that its index can be rebuilt."""
        return all(each.description not in _UNREADABLE for each in self.problems)


class Fault(NamedTuple):
    """One inconsistency that an audit found."""

    description: str
    where: object = None
    """Tells it from other faults with the same description. It is the same in every audit that finds this fault."""


def check_space(backend: Backend, space_store: SpaceStore) -> SpaceFindings:
    """Checks one space, and counts its faults by kind."""
    if fault := _head_fault(backend, space_store):
        return SpaceFindings(0, False, [CheckProblem(*space_store.address.owner, fault, 1)])
    entries, busy, faults = _lasting_faults(backend, space_store)
    if _erasure_has_stalled(backend, space_store):
        faults.add(Fault("An erasure is unfinished"))
    counted = sorted(Counter(each.description for each in faults).items())
    return SpaceFindings(entries, busy, [CheckProblem(*space_store.address.owner, *each) for each in counted])


def _lasting_faults(backend: Backend, space_store: SpaceStore) -> tuple[int, bool, set[Fault]]:
    """Returns the number of entries, whether the space was too busy to count, and the faults.

    A concurrent write can look like a fault. So a fault counts only if nothing was written during the audit, or
    if every audit finds it.
    """
    lasting: set[Fault] | None = None
    audit = Audit(backend, space_store.partition, space_store.read(), follow_links=False)
    if not any(audit.run()) and audit.links_agree:
        return audit.entries, False, set()
    for audited in range(_AUDITS):
        snapshot = space_store.read()
        audit = Audit(backend, space_store.partition, snapshot, follow_links=True)
        faults, miscounts = audit.run()
        if space_store.read().head.commit == snapshot.head.commit or not (faults or miscounts):
            return audit.entries, False, faults | miscounts
        lasting = faults if lasting is None else lasting & faults
        if audited and not lasting:
            break
    return audit.entries, bool(miscounts), lasting or set()


def _erasure_has_stalled(backend: Backend, space_store: SpaceStore) -> bool:
    def progress() -> list[tuple[str, list[str]]]:
        prefixes = [key("in", epoch) for epoch in space_store.read().head.purging]
        pages = ((each, backend.scan(space_store.partition, each, after(each), limit=1)) for each in prefixes)
        return [(each, [row.key for row in page.rows]) for each, page in pages]

    if not (before := progress()):
        return False
    time.sleep(_STALL_SECONDS)
    return progress() == before


def _head_fault(backend: Backend, space_store: SpaceStore) -> str | None:
    try:
        backend.get(space_store.partition, [HEAD_KEY])
    except StoreDamaged:
        return EVICTED_KEY
    try:
        head = Head.load(backend, space_store.partition)
    except StoreDamaged:
        return _UNREADABLE_HEAD
    try:
        space_store.read()
    except StoreDamaged:
        return _UNREADABLE_STAGE if head.stage else _LOST_ROWS
    return None


class Audit:
    """One pass over all the rows of a space, which compares entries, links, counts and the index."""

    def __init__(self, backend: Backend, partition: str, snapshot: Snapshot, *, follow_links: bool) -> None:
        """Following links is most of the work. Without `follow_links`, `links_agree` still tells whether any is
        wrong.
        """
        self.entries = 0
        self._follow_links = follow_links
        self._link_balance = 0
        """The sum of the hashes of the links that entries list, minus the sum for the links that are stored."""
        self._backend = backend
        self._partition = partition
        self._snapshot = snapshot
        self._head = snapshot.head
        self._epoch = key("in", snapshot.head.epoch)
        self._faults: set[Fault] = set()
        self._counts: Counter[str] = Counter()
        self._beyond_the_head = 0
        self._unindexed = 0
        self._chat_sizes: Counter[str] = Counter()
        """By the digest of a chat's id: the message count in its header, minus the links in its log."""
        self._folder_sizes: Counter[str] = Counter()
        """By path: the count in a folder's row, minus the notes beneath it."""
        self._pieces: set[str] = set()
        self._claimed_pieces: set[str] = set()

    @property
    def links_agree(self) -> bool:
        return not self._link_balance

    def run(self) -> tuple[set[Fault], set[Fault]]:
        """Returns the faults in single rows, and the faults in totals."""
        wait_for(self._backend, self._partition, self._head)
        checks: dict[str, Callable[[Mapping[str, bytes]], object]] = {
            "entry": self._check_entries,
            "use": self._check_uses,
            "profile": self._check_profile,
            "chat": self._check_chats,
            "folder": self._check_folders,
            "index": self._check_blocks,
            **dict.fromkeys(_LINK_TABLES, self._check_links),
        }
        for table, rows in groupby(
            self._own_rows(), key=lambda row: _table(row.key.removeprefix(self._epoch))
        ):
            for page in batched(rows, _PAGE):
                if table == PIECES:
                    self._pieces.update(row.key for row in page)
                elif table != "journal":
                    checks.get(table, len)(self._values(page))
        self._note("A piece of a large value belongs to no row", self._pieces - self._claimed_pieces)
        return self._faults, set(self._miscounts())

    def _own_rows(self) -> Iterator[Row]:
        known = (key("head"), *(key("in", epoch) for epoch in self._head.purging))
        for row in scan_rows(self._backend, self._partition, "", after(""), page=_PAGE):
            if row.key.startswith(self._epoch):
                yield row
            elif not row.key.startswith(known) and not self._is_staged(row):
                self._note(
                    "A row is left over from an erasure or an abandoned write", [(row.key, row.version)]
                )

    def _is_staged(self, row: Row) -> bool:
        """Whether the row belongs to a write in progress. Staging does not change the head's commit, so the
        head is reread.
        """
        if not row.key.startswith(key("stage")):
            return False
        filling = Head.load(self._backend, self._partition).stage
        return bool(filling) or not self._backend.get(self._partition, [row.key])

    def _values(self, rows: Iterable[Row]) -> dict[str, bytes]:
        return self._read({row.key.removeprefix(self._epoch): row for row in rows}, self._joined)

    def _joined(self, name: str, row: Row) -> bytes | None:
        pieces = piece_keys(row)
        self._claimed_pieces.update(pieces)
        return self._snapshot.rows.get([name]).get(name) if pieces else row.value[1:]

    def _check_entries(self, values: Mapping[str, bytes]) -> None:
        wanted: list[tuple[str, int]] = []
        for name, entry in self._read(values, _parsed_entry).items():
            wanted += [(link, entry.seq) for link in {*entry.links, *own_links(entry)}]
            self._count(entry, len(values[name]))
        self._link_balance += _hashed(wanted)
        if self._follow_links:
            found = self._read(self._values(self._get(link for link, _ in wanted).values()), _seq)
            self._note("An entry lacks a link", (each for each in wanted if found.get(each[0]) != each[1]))

    def _count(self, entry: StoredEntry, size: int) -> None:
        if entry.seq > self._head.seq:
            self._beyond_the_head += 1
            return
        self.entries += 1
        self._counts.update({f"{entry.type}/{entry.kind}": 1, "bytes": size})
        self._counts["working"] += entry.searchable and entry.seq > self._head.state.get(CONSOLIDATED, 0)
        self._folder_sizes.subtract(folders_above(entry.path or ""))
        self._unindexed += entry.seq <= WORDS.watermark(self._head) and recallable(entry)

    def _check_links(self, values: Mapping[str, bytes]) -> None:
        seqs = self._read(values, _seq)
        self._chat_sizes.subtract(name.split("!")[1] for name in seqs if _table(name) == "log")
        self._link_balance -= _hashed(seqs.items())
        if self._follow_links:
            self._check_targets(seqs)

    def _check_targets(self, seqs: Mapping[str, int]) -> None:
        rows = self._get(map(entry_key, seqs.values()))
        entries = self._read(self._values(rows.values()), _parsed_entry)
        for name, seq in seqs.items():
            if self._epoch + entry_key(seq) not in rows:
                self._note("A link points at no entry", [(name, seq)])
            elif (entry := entries.get(entry_key(seq))) and not _has_link(entry, name):
                self._note("A link points at an entry that does not own it", [(name, seq)])

    def _check_uses(self, values: Mapping[str, bytes]) -> None:
        self._note("An access count belongs to no entry", self._absent(self._read(values, _seq).values()))

    def _check_profile(self, values: Mapping[str, bytes]) -> None:
        self._note("The profile lists an entry that is gone", self._absent(self._read(values, _seq).values()))

    def _check_chats(self, values: Mapping[str, bytes]) -> None:
        for name, size in self._read(values, _chat_size).items():
            self._chat_sizes[name.split("!")[1]] += size

    def _check_folders(self, values: Mapping[str, bytes]) -> None:
        for sizes in self._read(values, _folder_size).values():
            self._folder_sizes.update(sizes)

    def _check_blocks(self, values: Mapping[str, bytes]) -> None:
        for name, seqs in self._read(values, _indexed).items():
            block_store = name.split("!")[1]
            if block_store not in (each.name for each in block_stores(self._head)):
                self._note("A row of the index is not listed in the space's head", [name])
            self._note("The index holds an entry that is gone", self._absent(seqs))
            if block_store == WORDS.name:
                self._unindexed -= sum(seq <= WORDS.watermark(self._head) for seq in seqs)

    def _miscounts(self) -> Iterator[Fault]:
        if +self._counts != +Counter(self._head.counts) or self._beyond_the_head:
            yield Fault("The space's counts differ from its entries")
        if any(self._folder_sizes.values()):
            yield Fault("A folder's count differs from its notes")
        if self._unindexed > 0:
            yield Fault("The index lacks entries")
        for chat, difference in self._chat_sizes.items():
            if difference:
                yield Fault("A chat's count differs from its messages", chat)

    def _absent(self, seqs: Iterable[int]) -> set[str]:
        names = set(map(entry_key, seqs))
        found = self._get(names)
        return {name for name in names if self._epoch + name not in found}

    def _get(self, names: Iterable[str]) -> dict[str, Row]:
        return self._backend.get(self._partition, [self._epoch + name for name in dict.fromkeys(names)])

    def _read(self, rows: Mapping[str, S], read: Callable[[str, S], T | None]) -> dict[str, T]:
        """Applies `read` to each row. A damaged row is noted as a fault and left out, and a deleted one is left
        out.
        """
        found = {}
        for name, stored in rows.items():
            try:
                if (value := read(name, stored)) is not None:
                    found[name] = value
            except StoreUnavailable:
                raise
            except _DAMAGE:
                self._note(
                    _UNREADABLE_ROWS.get(_table(name), "A link or another small row cannot be read"), [name]
                )
        return found

    def _note(self, description: str, places: Iterable[object]) -> None:
        self._faults.update(Fault(description, each) for each in places)


def _table(name: str) -> str:
    return name.partition("!")[0]


def _hashed(links: Iterable[tuple[str, int]]) -> int:
    return sum(hash(f"{seq} {name}") for name, seq in links)


def _parsed_entry(name: str, data: bytes) -> StoredEntry:
    entry = StoredEntry.from_json(parse(data))
    if entry_key(entry.seq) != name or (entry.searchable and not isinstance(entry.text, str)):
        raise ValueError
    return entry


def _has_link(entry: StoredEntry, name: str) -> bool:
    return name in entry.links or name in own_links(entry)


def _seq(_: str, link: bytes) -> int:
    seq: int = parse(link)[0]
    if not isinstance(seq, int) or seq < 1:
        raise ValueError
    return seq


def _chat_size(name: str, data: bytes) -> int:
    header = parse(data)
    if ChatLog(header["id"]).row != name:
        raise ValueError
    return int(header["messages"])


def _folder_size(_: str, data: bytes) -> dict[str, int]:
    path, notes = parse(data)
    return {path: int(notes)}


def _indexed(_: str, data: bytes) -> list[int]:
    return [each.first for each in Block.from_bytes(data).split()]
