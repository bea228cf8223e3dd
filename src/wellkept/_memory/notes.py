"""How a space's notes are stored.

A note is an entry with two links: one in its folder, and one in order of writing. Both links carry its path,
size and time, so a listing reads no text. A folder is a row that counts the notes under it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice

from wellkept._base.values import digest, to_bytes
from wellkept._engine.address import decoding
from wellkept._engine.entry import StoredEntry
from wellkept._engine.rows import PAGE_ROWS
from wellkept._engine.snapshot import Link, Snapshot, parse
from wellkept._engine.transaction import Transaction, expired_links
from wellkept._memory import paths
from wellkept._memory.note_tree import BENEATH_A_NOTE, IS_A_FOLDER, TAKEN, NoteInfo
from wellkept._memory.paths import InvalidNote, NoteNotFound
from wellkept.storage.keys import after, key

_NOTES, _FOLDERS, _WRITTEN = key("note"), key("folder"), key("written")


def listed(snapshot: Snapshot, prefix: str) -> list[Link]:
    """The link to the note at this path, or else the links to all notes under it."""
    return snapshot.links([_row(_NOTES, prefix)]) or list(_beneath(snapshot, prefix))


def listed_after(snapshot: Snapshot, prefix: str, last: str, page: int) -> Iterator[Link]:
    """Like `listed`, read `page` rows at a time.

    It continues after the path `last`, which need not exist any more.
    """
    if not last:
        yield from snapshot.links([_row(_NOTES, prefix)]) or _beneath(snapshot, prefix, page)
    elif last != prefix and paths.within(last, prefix):
        folder = paths.parent(last)
        yield from snapshot.scan_links(_NOTES + key(digest(folder)), start=_key_after(last), page=page)
        yield from _in_subfolders(snapshot, folder, page)
        while folder != prefix:
            yield from _in_subfolders(snapshot, paths.parent(folder), page, start=_key_after(folder))
            folder = paths.parent(folder)


def at_paths(snapshot: Snapshot, paths: Iterable[str]) -> list[StoredEntry]:
    return snapshot.follow(_row(_NOTES, path) for path in paths)


def newest(snapshot: Snapshot, limit: int) -> list[Link]:
    return list(islice(unexpired(snapshot, snapshot.scan_links(_WRITTEN, reverse=True, page=limit)), limit))


def unexpired(snapshot: Snapshot, links: Iterable[Link]) -> Iterator[Link]:
    """Leaves out the notes of expired documents. Their links stay until a sweep, and their paths quote headings."""
    expired = {link.seq for link in expired_links(snapshot)}
    return (link for link in links if link.seq not in expired)


def count(snapshot: Snapshot) -> int:
    """How many notes there are, without those that have expired."""
    stored = snapshot.head.by_type["note"]
    # Only a document's notes can expire. Their links are read only if something awaits a sweep.
    if not stored or next(expired_links(snapshot), None) is None:
        return stored
    return sum(1 for _ in unexpired(snapshot, snapshot.scan_links(_NOTES)))


def info(link: Link) -> NoteInfo:
    with decoding("A note's link"):
        path, size, updated_at = link.label
        return NoteInfo(path, size, datetime.fromisoformat(updated_at))


def existing(snapshot: Snapshot, path: str, operation: str) -> StoredEntry:
    for note in snapshot.follow([_row(_NOTES, path)]):
        return note
    if _is_folder(snapshot, path):
        raise NoteNotFound(operation, path, IS_A_FOLDER)
    raise NoteNotFound(operation, path)


def write(tx: Transaction, path: str, text: str) -> NoteInfo:
    for old in tx.follow([_row(_NOTES, path)]):
        return _rewrite(tx, old, text)
    return _describe(add(tx, StoredEntry(type="note", body=text, at=tx.now, path=path)))


def edit(tx: Transaction, path: str, change: Callable[[str], str]) -> NoteInfo:
    old = existing(tx, path, "edit")
    return _rewrite(tx, old, change(old.text))


def move(tx: Transaction, path: str, to: str) -> None:
    notes = list(tx.linked(sorted(listed(tx, path), key=lambda link: link.seq)))
    if not notes:
        raise NoteNotFound("move", path)
    if _is_folder(tx, to) or tx.links([_row(_NOTES, to)]):
        raise InvalidNote("move", path, TAKEN)
    if _is_beneath_a_note(tx, to):
        raise InvalidNote("move", path, BENEATH_A_NOTE)
    for note in notes:
        tx.remove(note)
        _insert(tx, replace(note, path=paths.moved(str(note.path), path, to)))


def delete(tx: Transaction, path: str) -> None:
    tx.forget(tx.linked(listed(tx, path), expired=True))


def add(tx: Transaction, note: StoredEntry) -> StoredEntry:
    """Stores a ready-made note entry, and forgets any note that already has its path."""
    path = paths.cleaned(note.path, "write")
    if not path or _is_folder(tx, path):
        raise InvalidNote("write", path, IS_A_FOLDER)
    if _is_beneath_a_note(tx, path):
        raise InvalidNote("write", path, BENEATH_A_NOTE)
    tx.forget(tx.follow([_row(_NOTES, path)], expired=True))
    return _insert(tx, replace(note, path=path))


def put(tx: Transaction, note: StoredEntry, old: StoredEntry | None) -> None:
    """Stores a ready-made note in place of `old`, which has the same path. It is indexed again only if it differs."""
    if old is None:
        _insert(tx, note)
    elif old.text == note.text and _continues_a_document(old) == _continues_a_document(note):
        tx.revise(old, replace(old, metadata=note.metadata, conditions=note.conditions))
    else:
        tx.remove(old)
        _insert(tx, replace(note, id=old.id))


def is_free(snapshot: Snapshot, path: str) -> bool:
    """Whether a note or a folder could be created at this path."""
    return not (
        snapshot.links([_row(_NOTES, path)])
        or _is_folder(snapshot, path)
        or _is_beneath_a_note(snapshot, path)
    )


def keep_folders_in_step(tx: Transaction) -> None:
    """Runs before each commit: lowers the folders' counts for removed notes, and deletes empty folders."""
    for removed in tx.removed.values():
        if removed.type == "note":
            _count_in_folders(tx, str(removed.path), -1)


def _rewrite(tx: Transaction, old: StoredEntry, text: str) -> NoteInfo:
    """The note keeps its id, so entries that cite it stay. It gets a new `seq`, so that it is indexed again."""
    tx.remove(old)
    return _describe(_insert(tx, replace(old, body=text, at=tx.now)))


def _insert(tx: Transaction, note: StoredEntry) -> StoredEntry:
    about = _describe(note)
    _count_in_folders(tx, about.path, +1)
    links = [_row(_NOTES, about.path)]
    if not _continues_a_document(note):
        links.append(_WRITTEN + key(tx.next_seq))
    return tx.add(note, dict.fromkeys(links, (about.path, about.size, about.updated_at.isoformat())))


def _continues_a_document(note: StoredEntry) -> bool:
    """Only a document's first note is listed among the newest, so that its pages do not crowd out other notes."""
    return bool(note.metadata.get("section", 1) != 1)


def _describe(note: StoredEntry) -> NoteInfo:
    return NoteInfo(str(note.path), len(to_bytes(note.text)), note.at)


def _count_in_folders(tx: Transaction, path: str, change: int) -> None:
    rows = {_row(_FOLDERS, folder): folder for folder in paths.folders_above(path)}
    stored = tx.rows.get(rows)
    for row, folder in rows.items():
        if notes := change + (_folder(stored[row])[1] if row in stored else 0):
            tx.set_value(row, [folder, notes])
        else:
            tx.rows.delete(row)


def _beneath(snapshot: Snapshot, folder: str, page: int = PAGE_ROWS) -> Iterator[Link]:
    yield from snapshot.scan_links(_NOTES + key(digest(folder)), page=page)
    yield from _in_subfolders(snapshot, folder, page)


def _in_subfolders(snapshot: Snapshot, folder: str, page: int, start: str = "") -> Iterator[Link]:
    for _, data in snapshot.rows.scan(_FOLDERS + key(digest(folder)), start=start, page=page):
        yield from _beneath(snapshot, _folder(data)[0], page)


def _key_after(path: str) -> str:
    """The key from which a scan of the parent folder continues after this note or subfolder."""
    return after(key(digest(path)))


def _folder(data: bytes) -> tuple[str, int]:
    """Parses a folder's row into its path and the number of notes under it."""
    with decoding("A folder's row"):
        path, notes = parse(data)
        return str(path), int(notes)


def _is_folder(snapshot: Snapshot, path: str) -> bool:
    return snapshot.value(_row(_FOLDERS, path)) is not None


def _is_beneath_a_note(snapshot: Snapshot, path: str) -> bool:
    return bool(snapshot.links(_row(_NOTES, folder) for folder in paths.folders_above(path)))


def _row(table: str, path: str) -> str:
    return table + key(digest(paths.parent(path)), digest(path))
