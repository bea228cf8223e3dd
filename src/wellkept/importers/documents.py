"""Imports documents, and folders of them. Each file is stored whole or not at all, whatever happens to the others."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wellkept import Space
from wellkept._api.internal import ImportedDocument, OnPage, document_format, import_document
from wellkept._base.errors import InvalidInput, LimitExceeded, SecretRefused
from wellkept._base.immutable import immutable
from wellkept.importers.spool import FailedFile, ImportReport

LEFT_OUT = {
    "other_files": "files that are not documents",
    "symbolic_links": "symbolic links",
    "pages_without_text": "pages with no text, such as scanned ones",
}
"""The keys that documents add to a report's `left_out`, and what each counts."""

_START_BYTES = 4096
_JSON_RECORDS = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:(?:\[\s*)*\{\s*"|\[\s*\]\s*$)')
_ZIP_SIGNATURE = b"PK\x03\x04"
_GENERATED_FOLDERS = {"node_modules", "__pycache__", "site-packages", "__MACOSX"}
_HIDDEN = (".", "~$")
"""Word keeps a lock file named `~$...docx` beside each open document."""


@immutable
class DocumentFile:
    path: Path
    format: str
    shown: int = 1
    """How many names, from the end of its path, its notes' path has. In a folder they start at that folder's."""


def format_of(path: Path) -> str | None:
    """The format of a document, or None for any other file. A history is no document, whatever its extension."""
    if not path.is_file():  # Reading from a pipe would take bytes away from its reader.
        return None
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    format = document_format(path.name, start)
    is_history = _JSON_RECORDS.match(start) or (start.startswith(_ZIP_SIGNATURE) and format != "Word")
    return None if is_history else format


class DocumentImport:
    """Call `add` for each file or folder, then `store` for each of `files`, and then `report`."""

    def __init__(self, chat: str | None) -> None:
        """`chat` is the chat that the caller wants everything in, if any."""
        self._chat = chat
        self.files: list[DocumentFile] = []
        self.errors: dict[str, InvalidInput] = {}
        """Why each file that could not be imported failed."""
        self._imported: list[ImportedDocument] = []
        self._left_out: Counter[str] = Counter()

    def add(self, path: Path) -> bool:
        """Takes a document or a folder. Returns False for any other file."""
        try:
            if path.is_dir():
                self._add_folder(path)
            elif format := format_of(path):
                self.files.append(DocumentFile(path, format))
            else:
                return False
        except OSError as error:
            raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
        # The caller may expect that chat's privacy or retention to cover the text.
        if self._chat is not None:
            raise InvalidInput(
                f"The text of {path} would be stored as notes, which are in no chat. "
                "Leave out --chat and --private (in Python, chat)."
            )
        return True

    def store(self, space: Space, file: DocumentFile, on_page: OnPage = lambda done, total: None) -> None:
        """Imports one file. If the file is at fault, that is recorded in `errors` and not raised."""
        try:
            imported = import_document(space, file.path, file.format, shown=file.shown, on_page=on_page)
        except InvalidInput as error:
            kind = next(
                each for each in (SecretRefused, LimitExceeded, InvalidInput) if isinstance(error, each)
            )
            self.errors[str(file.path)] = kind(f"{file.path} was not imported. {error}")
        except OSError as error:
            self._unreadable(file.path, error)
        else:
            self._imported.append(imported)
            self._left_out["pages_without_text"] += imported.pages_without_text

    def report(self, histories: ImportReport | None = None) -> ImportReport:
        """What was done, added to the report of any histories that were imported with these documents."""
        base = histories or ImportReport(0, 0, {}, [])
        unchanged = sum(each.status == "unchanged" for each in self._imported)
        return replace(
            base,
            added=base.added + len(self._imported) - unchanged,
            skipped=base.skipped + unchanged,
            left_out=base.left_out | +self._left_out,
            documents=self._imported,
            failed=[FailedFile(file, str(error)) for file, error in self.errors.items()],
        )

    def _add_folder(self, folder: Path) -> None:
        before = len(self.files), len(self.errors)
        for path in self._walk(folder):
            try:
                format = format_of(path)
            except OSError as error:
                self._unreadable(path, error)
                continue
            if format:
                self.files.append(DocumentFile(path, format, 1 + len(path.relative_to(folder).parts)))
            else:
                self._left_out["other_files"] += 1
        if before == (len(self.files), len(self.errors)):
            raise InvalidInput(
                f"The folder {folder} holds no PDF, Word, HTML, Markdown or text files. "
                "To import chat histories, name their files."
            )

    def _walk(self, top: Path) -> Iterator[Path]:
        """The visible files under a folder, in order. Links are not followed: they may loop, or lead out of it."""
        walk = os.walk(top, onerror=lambda error: self._unreadable(Path(error.filename), error))
        for folder, folders, files in walk:
            folders[:] = sorted(
                each for each in folders if not each.startswith(_HIDDEN) and each not in _GENERATED_FOLDERS
            )
            self._left_out["symbolic_links"] += sum(Path(folder, each).is_symlink() for each in folders)
            for path in (Path(folder, each) for each in sorted(files) if not each.startswith(_HIDDEN)):
                if path.is_symlink():
                    self._left_out["symbolic_links"] += 1
                else:
                    yield path

    def _unreadable(self, path: Path, error: OSError) -> None:
        self.errors[str(path)] = InvalidInput(f"{path} cannot be read: {error.strerror}.")
