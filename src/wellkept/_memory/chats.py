"""How a chat is stored: a header row, a log of messages in order of arrival, and attachments.

- The header holds the chat's id, message count, title and settings.
- The log is a series of links to message entries. A fork links to the same entries, and does not copy them.
- An attachment is an entry that belongs to the chat but is not a message, such as its summary or scratchpad.
- A state row is a small value that holds no remembered text, such as the chat's retention.

A chat is private from its first message or not at all, so no log mixes private messages with others.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile

from wellkept._base.errors import InvalidInput, NotFound
from wellkept._base.values import JSONObject, digest
from wellkept._engine.address import damaged_row
from wellkept._engine.entry import Entry, KeepCondition, StoredEntry
from wellkept._engine.rows import PAGE_ROWS, Paging
from wellkept._engine.snapshot import Link, Snapshot, parse
from wellkept._engine.transaction import Transaction, chat_origin, dependents, session_origin
from wellkept._memory.attached_documents import mark_unread
from wellkept.storage.keys import Part, after, key

SUMMARY = "summary"
"""The name of the attachment that holds a chat's rolling summary."""
TRIMMED = "trimmed"
"""The name of the attachment that summarises only the trimmed messages. They are gone, so it cannot be rebuilt."""
UNSHARED = "unshared"
"""The name, under `TRIMMED`, of the summary of the trimmed messages that are not shared with a fork."""

_CHATS = key("chat")
_LOGS = key("log")
_ATTACHED = key("attached")
_ATTACHMENT_NAME = len(_ATTACHED + key(digest()))
_WINDOW_PAGE = 64


@dataclass(frozen=True, slots=True)
class ChatInfo:
    """One chat, as `Space.chats` lists it.

    Attributes:
        id: The id to pass to `Space.chat`.
        title: Its title, if it has one, such as from an import.
        messages: How many messages it has. Expired ones count until they are swept.
        started_at: The time of its first message.
        updated_at: The time of the message that was appended last.
        private: Whether what is said in it is kept from other chats, recall and extraction.

    Example:
        for info in ada.chats():
            print(info.id, info.messages)
    """

    id: str
    title: str | None
    messages: int
    started_at: datetime
    updated_at: datetime
    private: bool = False


class ChatLog:
    """Reads and writes one chat's rows. It holds no data: every call takes a snapshot or a transaction."""

    def __init__(self, chat: str) -> None:
        self.id = chat
        self._digest = digest(chat)
        self.row = _CHATS + key(self._digest)
        self._messages = _LOGS + key(self._digest)
        self._attachments = _ATTACHED + key(self._digest)
        self._state = key("aside", self._digest)
        self._retention = self.state_key("retention")
        self._private = self.state_key("private")

    def append(self, tx: Transaction, messages: Sequence[StoredEntry]) -> list[str]:
        """Stores the messages at the end of the log, and returns their ids."""
        mark_unread(tx, messages)
        return self._add_to_count(tx, [tx.add(each, {self._link(tx.next_seq): None}) for each in messages])

    def share(self, tx: Transaction, messages: Sequence[StoredEntry]) -> None:
        """Starts this chat with another chat's messages. They are shared, so forgetting one removes it from both."""
        self._add_to_count(
            tx,
            [tx.revise(each, replace(each, links=(*each.links, self._link(each.seq)))) for each in messages],
        )

    def release(self, tx: Transaction, messages: Sequence[StoredEntry]) -> list[StoredEntry]:
        """Unlinks the messages that another chat shares, and returns the others for the caller to delete."""
        shared = [each for each in messages if len(each.links) > 1]
        for each in shared:
            left = replace(each, links=tuple(link for link in each.links if link != self._link(each.seq)))
            tx.revise(each, replace(left, chat=next(iter(holders(tx, [left]))).id))
        self.subtract_from_count(tx, len(shared))
        return [each for each in messages if len(each.links) == 1]

    def header(self, snapshot: Snapshot) -> JSONObject | None:
        """The chat's header, or None if the chat does not exist."""
        data = snapshot.rows.get([self.row]).get(self.row)
        return None if data is None else _parsed_header(data)

    def update_header(self, tx: Transaction, **changes: object) -> None:
        """Sets fields of the header. It does nothing if the chat does not exist."""
        header = self.header(tx)
        if header and header | changes != header:
            tx.set_value(self.row, header | changes)

    def forget_title(self, tx: Transaction) -> None:
        """Sets the title to "". That marks it as forgotten, so importing the same file again does not restore it."""
        self.update_header(tx, title="")

    def retention(self, snapshot: Snapshot) -> str | None:
        """The retention that was last set, as text.

        It also has its own row, which survives the chat's last message.
        """
        header = self.header(snapshot) or {}
        stored: str | None = header["retention"] if "retention" in header else snapshot.value(self._retention)
        return stored

    def set_retention(self, tx: Transaction, retention: str | None) -> None:
        """Stores the retention in its own row, and a copy in the header, which every append reads anyway."""
        if retention is not None and (self.header(tx) or {}).get("retention") != retention:
            tx.set_value(self._retention, retention)
        self.update_header(tx, retention=retention)

    def is_private(self, snapshot: Snapshot) -> bool:
        """Whether the chat is stored as private. Like its retention, that survives its last message."""
        header = self.header(snapshot)
        return bool(header.get("private") if header else snapshot.value(self._private))

    def check_can_be_private(self, snapshot: Snapshot) -> None:
        """Refuses a chat that exists and is not private. Other chats may already repeat what was said in it."""
        if (header := self.header(snapshot)) and not header.get("private"):
            raise InvalidInput(
                "This chat already exists and is not private, so other chats may have used what was said in it. "
                "Give the private chat a new id, or clear this one first."
            )

    def make_private(self, tx: Transaction) -> None:
        """Stores that the chat is private. Its header gets a copy of that with the first message."""
        self.check_can_be_private(tx)
        if not self.is_private(tx):
            tx.set_value(self._private, True)

    def seqs(self, snapshot: Snapshot, *, after: int) -> set[int]:
        """The `seq` of each message above `after`. It reads only the links."""
        return {link.seq for link in snapshot.links_by_seq(self._messages, after=after)}

    def oldest_first(
        self, snapshot: Snapshot, *, after: int = 0, expired: bool = False, page: int = PAGE_ROWS
    ) -> Iterator[StoredEntry]:
        """The messages whose `seq` is above `after`. They are fetched lazily, a page at a time."""
        links = snapshot.links_by_seq(self._messages, after=after, page=page)
        return snapshot.linked(links, expired=expired, page=page)

    def newest_first(
        self, snapshot: Snapshot, *, after: int = 0, page: int = _WINDOW_PAGE
    ) -> Iterator[StoredEntry]:
        links = snapshot.links_by_seq(self._messages, after=after, reverse=True, page=page)
        return snapshot.linked(links, page=page)

    def holds(self, message: StoredEntry) -> bool:
        return self._link(message.seq) in message.links

    def up_to(self, snapshot: Snapshot, message_id: str) -> list[StoredEntry]:
        """The chat's messages from the start, up to and including this one."""
        found = [each.seq for each in snapshot.find([message_id]) if self.holds(each)]
        if not found:
            raise NotFound("This chat has no message with that id. Take one from append() or entries().")
        return list(takewhile(lambda each: each.seq <= found[0], self.oldest_first(snapshot)))

    def opening(self, snapshot: Snapshot) -> list[StoredEntry]:
        """The system messages at the start of the chat."""
        return list(
            takewhile(lambda each: each.message.role == "system", self.oldest_first(snapshot, page=4))
        )

    def entries(self, snapshot: Snapshot, paging: Paging) -> list[Entry]:
        return paging.take(snapshot.listing(self._messages, paging))

    def state_key(self, *parts: Part) -> str:
        """The key of a state row, which is deleted when the chat is cleared. The row must hold no remembered text."""
        return self._state + key(*parts)

    def attachment_key(self, *name: Part) -> str:
        """The key of the link to an attachment."""
        return self._attachments + key(*name)

    def summary_keys(self) -> list[str]:
        """The keys of the summary and of its fallbacks, most complete first. A fallback is used during a rebuild."""
        return [self.attachment_key(*name) for name in ([SUMMARY], [TRIMMED], [TRIMMED, UNSHARED])]

    def attachment(self, snapshot: Snapshot, *name: Part, expired: bool = False) -> StoredEntry | None:
        return next(iter(snapshot.follow([self.attachment_key(*name)], expired=expired)), None)

    def attachments(self, snapshot: Snapshot, *prefix: Part) -> Iterator[StoredEntry]:
        return snapshot.linked(snapshot.scan_links(self.attachment_key(*prefix)), expired=True)

    def attach(
        self,
        tx: Transaction,
        *name: Part,
        type: str,
        body: object,
        conditions: Iterable[KeepCondition] = (KeepCondition(),),
    ) -> StoredEntry:
        """Creates or replaces an attachment. It keeps its id, and is deleted when none of its `conditions` holds."""
        attachment = StoredEntry(type=type, body=body, at=tx.now, chat=self.id, conditions=tuple(conditions))
        return tx.put(self.attachment_key(*name), attachment)

    def end(self, tx: Transaction) -> None:
        """Deletes the entries that have session retention in this chat."""
        tx.forget([], origins=[session_origin(self.id)])

    def clear(self, tx: Transaction) -> None:
        """Deletes the chat, its attachments and state, and everything derived from it."""
        own = self.release(tx, list(self.oldest_first(tx, expired=True)))
        self._detach_summaries(tx, {each.id for each in own})
        tx.forget([*own, *self.attachments(tx)], origins=[chat_origin(self.id)])
        names = [name for name, _ in [*tx.rows.scan(self._state), *tx.rows.get([self.row]).items()]]
        for name in names:
            tx.rows.delete(name)
        if any(name.startswith(self.state_key("imported")) for name in names):
            tx.set_value(self._cleared_row(), [])

    def was_cleared_after_import(self, snapshot: Snapshot) -> bool:
        """Whether the chat was ever cleared while it had messages from a file or from a coding agent's hook."""
        return snapshot.value(self._cleared_row()) is not None

    def _cleared_row(self) -> str:
        """It has the form of an idempotency key's row, so exports carry it."""
        return key("once", digest("cleared", self.id))

    def subtract_from_count(self, tx: Transaction, removed: int) -> None:
        """Lowers the message count.

        The header is deleted with the last message, unless that message was trimmed or a summary remains.
        """
        if header := self.header(tx):
            if header["messages"] > removed or tx.keeps_derived or tx.follow(self.summary_keys()):
                self.update_header(tx, messages=header["messages"] - removed)
            else:
                tx.rows.delete(self.row)

    def _detach_summaries(self, tx: Transaction, cleared: set[str]) -> None:
        """Stops forks' summaries from depending on the messages being cleared.

        A fork keeps shared messages when this chat is cleared. If it has trimmed them, it keeps their summary
        instead.
        """
        for each in dependents(tx, cleared):
            if each.type in (SUMMARY, TRIMMED):
                tx.revise(each, each.with_sources(source for source in each.sources if source not in cleared))

    def _add_to_count(self, tx: Transaction, messages: Sequence[StoredEntry]) -> list[str]:
        """Raises the message count, creating the header if needed. Returns the messages' ids."""
        if messages:
            header = self.header(tx) or self._new_header(tx, messages[0].at)
            newest = {
                "messages": header["messages"] + len(messages),
                "updated_at": messages[-1].at.isoformat(),
            }
            tx.set_value(self.row, header | newest)
        return [each.id for each in messages]

    def _new_header(self, tx: Transaction, started_at: datetime) -> JSONObject:
        header = {"id": self.id, "order": tx.head.number, "messages": 0, "started_at": started_at.isoformat()}
        return header | ({"private": True} if tx.value(self._private) else {})

    def _link(self, seq: int) -> str:
        return self._messages + key(seq)


def _parsed_header(data: bytes) -> JSONObject:
    header = parse(data)
    if not (isinstance(header, dict) and header.keys() >= {"id", "order", "messages"}):
        raise damaged_row("A chat's row")
    return header


def attached_links(snapshot: Snapshot, name: str) -> Iterator[Link]:
    """The links to the attachments of all chats whose name starts with `name`."""
    return (
        link for link in snapshot.scan_links(_ATTACHED) if link.key.startswith(key(name), _ATTACHMENT_NAME)
    )


def all_headers(snapshot: Snapshot) -> list[JSONObject]:
    """Every chat's header, oldest chat first."""
    return sorted(
        (_parsed_header(data) for _, data in snapshot.rows.scan(_CHATS)), key=lambda header: header["order"]
    )


def list_chats(snapshot: Snapshot) -> list[ChatInfo]:
    return [_chat_info(header) for header in all_headers(snapshot)]


def chats_after(snapshot: Snapshot, mark: str, page: int) -> Iterator[tuple[str, ChatInfo]]:
    """Chats in stored order, each with a cursor. Pass a cursor as `mark` to continue after it, or "" to start."""
    rows = snapshot.rows.scan(_CHATS, start=mark and after(mark), page=page)
    return ((name.removeprefix(_CHATS), _chat_info(parse(data))) for name, data in rows)


def attached_after(snapshot: Snapshot, name: str, mark: str, page: int) -> Iterator[tuple[str, Link | None]]:
    """Like `attached_links`, with cursors as in `chats_after`. An attachment with another name yields None."""
    for link in snapshot.scan_links(_ATTACHED, start=mark and after(mark), page=page):
        yield (
            link.key.removeprefix(_ATTACHED),
            link if link.key.startswith(key(name), _ATTACHMENT_NAME) else None,
        )


def _chat_info(header: JSONObject) -> ChatInfo:
    return ChatInfo(
        header["id"],
        header.get("title") or None,
        header["messages"],
        datetime.fromisoformat(header["started_at"]),
        datetime.fromisoformat(header["updated_at"]),
        header.get("private", False),
    )


def holders(snapshot: Snapshot, stored_entries: Iterable[StoredEntry]) -> dict[ChatLog, list[StoredEntry]]:
    """Groups the messages among these entries by chat. A shared message appears under every chat that has it."""
    held = defaultdict(list)
    for each in stored_entries:
        for link in each.links if each.type == "message" else ():
            held[_CHATS + link.removeprefix(_LOGS).removesuffix(key(each.seq))].append(each)
    rows = snapshot.rows.get(held)
    return {
        ChatLog(_parsed_header(rows[row])["id"]): messages for row, messages in held.items() if row in rows
    }


def keep_chats_in_step(tx: Transaction) -> None:
    """Runs before each commit: updates the message count of each chat that lost messages."""
    for log, removed in holders(tx, tx.removed.values()).items():
        log.subtract_from_count(tx, len(removed))
