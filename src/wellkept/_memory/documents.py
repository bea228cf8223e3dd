"""How a document is stored: as a folder of notes, with one for each page or heading.

A note's path names the file and the place in it, as in `documents/lease.pdf/page 3`, so whatever shows a hit
shows both. Each note is also a small entry, which keeps the cost of a search or of a change small.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.rows import batched
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory import notes, paths
from wellkept._memory.document_formats import DocumentSection
from wellkept._memory.paths import InvalidNote
from wellkept._search.analysis import passages

_FOLDER = "documents"
_NOT_IN_A_NAME = lazy_regex(r"[/\\\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSAGES_A_NOTE = 24
_MAX_NAME_CHARS, _MAX_FILE_NAME_CHARS, _MAX_HEADING_CHARS = 80, 120, 200
_MAX_FOLDER_CHARS, _MAX_FOLDERS = 800, 24
"""These leave room, within the limits of a path, for `_FOLDER` and a note's name."""


@immutable
class DocumentNote:
    """A section of a document, ready to store."""

    name: str
    """The last part of its path. It is empty if the whole document is one note with no page or heading."""
    text: str
    place: JSONObject
    """Its `page` or `heading`, and its number as `section`, for the note's metadata."""

    def stored_entry(self, like: StoredEntry) -> StoredEntry:
        """Its entry. `like` has the document's path, and all else that its notes share."""
        path = paths.joined(str(like.path), self.name)
        return replace(like.with_new_id(), body=self.text, path=path, metadata=like.metadata | self.place)


def notes_of(sections: Sequence[DocumentSection], filter_secrets: Callable[[str], str]) -> list[DocumentNote]:
    """The notes for a document. A long section is split, and a repeated name is numbered: `Rent`, `Rent (2)`."""
    found: dict[str, DocumentNote] = {}
    numbers: dict[str, Iterator[int]] = {}
    for section in _with_text(sections):
        stem, place = _place(section, filter_secrets)
        for part in batched(passages(filter_secrets(section.text)), _PASSAGES_A_NOTE):
            name = stem
            while name in found:
                name = f"{stem} ({next(numbers.setdefault(stem, count(2)))})"
            found[name] = DocumentNote(name, "".join(part), place | {"section": len(found) + 1})
    first, *rest = found.values()
    return [first, *rest] if rest or first.place.keys() != {"section"} else [replace(first, name="")]


def _place(section: DocumentSection, filter_secrets: Callable[[str], str]) -> tuple[str, JSONObject]:
    """Where a section is in its document: as a name for its note, and as metadata."""
    if section.page:
        return f"page {section.page}", {"page": section.page}
    if section.heading:
        heading = filter_secrets(section.heading)[:_MAX_HEADING_CHARS]
        return path_name(heading, _MAX_NAME_CHARS), {"heading": heading}
    return "text", {}


def _with_text(sections: Sequence[DocumentSection]) -> Iterator[DocumentSection]:
    """Leaves out empty pages, and joins a heading that has no text of its own to the next section."""
    waiting: list[str] = []
    *earlier, last = (each for each in sections if each.text)
    for each in earlier:
        waiting.append(each.text)
        if not each.heading or "\n" in each.text:
            yield replace(each, text="\n\n".join(waiting))
            waiting = []
    yield replace(last, text="\n\n".join([*waiting, last.text]))


def path_name(text: str, limit: int = _MAX_FILE_NAME_CHARS) -> str:
    """A file's name or a heading, changed as little as possible to be one name in a note's path."""
    name = " ".join(_NOT_IN_A_NAME.sub(" ", unicodedata.normalize("NFC", text)).split())[:limit].strip()
    return name if name.strip(".") else "untitled"


@immutable
class SourceFile:
    """A file to import.

    Attributes:
        id: A hash of its absolute path. It tells the file from others of the same name.
        names: The parts of that path.
        shown: How many of the last `names` its notes' path should have. It gets more if that path is taken.
        checksum: A hash of its content.
    """

    id: str
    names: tuple[str, ...]
    shown: int
    checksum: str

    def locate(self, snapshot: Snapshot) -> tuple[str, list[StoredEntry]]:
        """The path that the file was imported to and its notes there, or else a free path and no notes."""
        choices = list(self._paths())
        for path in choices:
            if own := self._notes_at(snapshot, path):
                return path, own
        preferred = choices[min(self.shown, len(choices) - 1) - 1 :]
        return next((path for path in preferred if notes.is_free(snapshot, path)), choices[-1]), []

    def is_stored_in(self, stored: Sequence[StoredEntry], snapshot: Snapshot) -> bool:
        """Whether these notes were made from the file as it is now, and have not expired."""
        return bool(stored) and all(
            each.metadata.get("file_checksum") == self.checksum and not each.expired(snapshot.now)
            for each in stored
        )

    def _paths(self) -> Iterator[str]:
        """Every path that it may have, shortest first. The last is one that no other file can have."""
        names = [path_name(each) for each in self.names]
        for length in range(1, min(len(names), _MAX_FOLDERS) + 1):
            if len(path := "/".join([_FOLDER, *names[-length:]])) <= _MAX_FOLDER_CHARS:
                yield path
        yield f"{_FOLDER}/{self.id}/{names[-1]}"

    def _notes_at(self, snapshot: Snapshot, path: str) -> list[StoredEntry]:
        stored = snapshot.linked(notes.listed(snapshot, path), expired=True)
        at_path = (each for each in stored if each.metadata.get("file") == paths.relative(path, _FOLDER))
        return [each for each in at_path if each.metadata.get("file_id") == self.id]


def store(
    tx: Transaction, file: SourceFile, new: Iterable[DocumentNote], condition: KeepCondition
) -> tuple[str, bool]:
    """Makes these the file's notes. Returns their path, and whether the file had notes before.

    A note whose text is the same keeps its `seq`, so it is not embedded again. One whose text has changed keeps its
    id, as in any write of a note.
    """
    path, stored = file.locate(tx)
    metadata = {"file": paths.relative(path, _FOLDER), "file_id": file.id, "file_checksum": file.checksum}
    like = StoredEntry(type="note", body="", at=tx.now, path=path, metadata=metadata, conditions=(condition,))
    wanted = {entry.path: entry for entry in (each.stored_entry(like) for each in new)}
    old = {each.path: each for each in stored if each.path in wanted and not each.expired(tx.now)}
    own = {each.seq for each in stored}
    for other in (notes.info(link).path for link in notes.listed(tx, path) if link.seq not in own):
        if not wanted.keys().isdisjoint([other, *paths.folders_above(other)]):
            raise InvalidNote("write", other, "It is not from this file, and is in the way. Move it first.")
    tx.forget(each for each in stored if each.path not in old)
    for name, note in wanted.items():
        notes.put(tx, note, old.get(name))
    return path, bool(stored)
