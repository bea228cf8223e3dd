"""What a space remembers of its imports, so that importing a file again adds only what is new."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import ceil
from pathlib import Path
from typing import Literal, NamedTuple

from wellkept._api.chat import Chat
from wellkept._api.space import Space
from wellkept._base.values import JSONObject, digest, loads
from wellkept._engine.head import ERASED_AT
from wellkept._engine.retention import Retention, condition_for
from wellkept._engine.transaction import Transaction, idempotency_row
from wellkept._memory import documents
from wellkept._memory.chats import ChatLog
from wellkept._memory.document_formats import OnPage, check_size, read_document
from wellkept._messages.message import Message
from wellkept._runtime.messages import Imported
from wellkept._secrets.redaction import filter_json

INSERTED = 0
"""The place of a message that was edited, or put in among earlier ones. Other places count from 1."""

_LONGEST_RETENTION_DAYS = 10_000


class MarkedLine(NamedTuple):
    """An imported message that had no id in its file."""

    fingerprint: str
    id: str = ""
    """The id of its entry. It is empty if the entry is known to be deleted."""


class ImportLog:
    """One chat's record of what it has imported, read when this object is made.

    Each imported message leaves a *mark*: a row that stays when the message is forgotten, so that the next import
    does not bring it back. The row's name comes from the message's *origin*, a text that is the same in every import.

    The mark of a message with no id also holds its fingerprint and its place in the order of import. Other marks
    are blank, as are all the marks that older versions wrote.
    """

    def __init__(self, space: Space, chat: str) -> None:
        self.chat = chat
        # Not the store's default policy, which could have a model summarise every imported chat.
        self._handle = Chat(space._core, space._space_store, chat, None, None, False)
        self._snapshot = space._space_store.read()
        self._log = ChatLog(chat)
        self._marks = dict(self._snapshot.rows.scan(self._log.state_key("imported")))
        lines = sorted((loads(data) for data in self._marks.values() if data), key=lambda line: line["place"])
        self.count = len(self._marks)
        self.blank_count = self.count - len(lines)
        self.lines = [
            MarkedLine(each["fingerprint"], each["id"]) for each in lines if each["place"] != INSERTED
        ]
        """The messages behind the marks that are not blank, in the order of import."""
        self.insertions = [
            MarkedLine(each["fingerprint"], each["id"]) for each in lines if each["place"] == INSERTED
        ]
        """The ones among them that have no place in that order, and so are not in `lines`."""

    def has(self, origin: str) -> bool:
        return self._mark(origin) in self._marks

    def has_blank(self, origin: str) -> bool:
        return self._marks.get(self._mark(origin)) == b""

    def accepts_title(self) -> bool:
        """False if the title of an earlier import has been forgotten. An import must not bring it back."""
        return not self.count or bool((self._log.header(self._snapshot) or {}).get("title"))

    def other_messages(self) -> Iterator[tuple[str, JSONObject]]:
        """The id and body of each message in the chat that is not in `lines` or `insertions`, oldest first."""
        marked = {each.id for each in (*self.lines, *self.insertions)}
        stored = self._log.oldest_first(self._snapshot)
        return ((each.id, each.body) for each in stored if each.id not in marked)

    def still_stored(self, ids: Iterable[str]) -> set[str]:
        return {each.id for each in self._snapshot.find(ids)}

    def messages_after(self, body: JSONObject) -> list[Message] | None:
        """The messages that follow the newest one with this body, or None if the chat has no such message."""
        later: list[Message] = []
        for each in self._log.newest_first(self._snapshot):
            if each.body == body:
                return later
            later.append(each.message)
        return None

    def append(self, batch: Sequence[Imported], *, title: str | None, redact: bool = False) -> int:
        """Stores and marks the messages that have no mark yet, in one commit. Returns how many there were.

        With `redact`, secrets are redacted even if the store has no `secrets=` setting.
        """
        if redact and self._handle._core.options.secrets is None:
            batch = [replace(each, message=filter_json(each.message, "redact", None)) for each in batch]
            title = filter_json(title, "redact", None)
        return self._handle._writer.append_new(batch, title=title)

    def _mark(self, origin: str) -> str:
        return self._log.state_key("imported", digest(origin))


def was_deleted(space: Space, chats: Iterable[str], started_at: datetime | None) -> bool:
    """Whether a conversation was cleared from one of these chats, or may be older than the space's last erasure."""
    snapshot = space._space_store.read()
    erased_at = snapshot.head.state.get(ERASED_AT)
    if erased_at and (started_at is None or started_at <= datetime.fromisoformat(erased_at)):
        return True
    return any(ChatLog(each).was_cleared_after_import(snapshot) for each in chats)


def import_memory(
    space: Space, text: str, *, key: str | None, at: str | None, metadata: JSONObject, expires: str | None
) -> bool:
    """Remembers a text from another system, unless it was imported before. Times are ISO 8601.

    Returns False if the memory has already expired, and so was not stored.
    """
    retention = None
    if expires:
        days = ceil((datetime.fromisoformat(expires) - space._core.now()) / timedelta(days=1))
        if days <= 0:
            return False
        retention = Retention.days(days) if days <= _LONGEST_RETENTION_DAYS else None
    if origin := _new_origin(space, key, text, at):
        space.remember(text, key=key, at=at, metadata=metadata, idempotency_key=origin, retention=retention)
    return True


def _new_origin(space: Space, key: str | None, text: str, at: str | None) -> str | None:
    """None for a text that was imported before, unless its key has since had another value and now returns to it."""
    origin = digest("import", key, text)
    if space._space_store.read().value(str(idempotency_row(origin))) is None:
        return origin
    if not (key and at and (values := space.history(key))):
        return None
    returns = datetime.fromisoformat(at) > values[-1].at and any(each.text == text for each in values[:-1])
    return digest(origin, at) if returns else None


@dataclass(frozen=True, slots=True)
class ImportedDocument:
    """What an import did with one document."""

    file: str
    """The file, as the caller named it."""
    path: str
    """Where its notes are, such as `documents/lease.pdf`."""
    status: Literal["added", "replaced", "unchanged"]
    notes: int
    """How many notes hold its text."""
    pages_without_text: int = 0
    """How many pages of a PDF are blank or scanned. It is 0 for an unchanged file, which is not parsed again."""


def import_document(
    space: Space, file: Path, format: str, *, shown: int, on_page: OnPage
) -> ImportedDocument:
    """Stores a file's text as notes in one commit, in place of what an earlier import of that file stored.

    `shown` is how many names, from the end of the file's path, the notes' path should have.
    """
    core = space._core
    check_size(file.stat().st_size, format)
    data = file.read_bytes()
    names = (*file.parent.resolve().parts[1:], file.name)
    source = documents.SourceFile(digest(names), names, shown, hashlib.sha256(data).hexdigest()[:32])
    snapshot = space._space_store.read()
    path, stored = source.locate(snapshot)
    if source.is_stored_in(stored, snapshot):
        return ImportedDocument(str(file), path, "unchanged", len(stored))
    sections = read_document(data, format, on_page)
    new = documents.notes_of(sections, lambda text: core.filter_secrets(text, None))

    def decide(tx: Transaction) -> tuple[str, bool]:
        return documents.store(tx, source, new, condition_for(core.options.retention, tx.now, None))

    path, replaced = core.write(space._space_store, decide).result
    blank = sum(1 for each in sections if each.page and not each.text)
    return ImportedDocument(str(file), path, "replaced" if replaced else "added", len(new), blank)
