"""Deleting: finding what names a subject, forgetting by id, and erasing a space or a tenant.

Three things that can name a subject are not entries: a chat's title, a line of a chat's summary, and a thread of a
framework's checkpoints. Each becomes a virtual entry, with an id derived from it, so that `forget` can take it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain

from wellkept._base.immutable import immutable
from wellkept._engine.address import IDENTITY_ADDRESS, Address, Damage, SpaceWalk, decoding
from wellkept._engine.entry import STATEMENT, Entry, Removed, StoredEntry, derived_id
from wellkept._engine.rows import PAGE_ROWS, batched
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._memory import checkpoints, record_types, summary, withholding
from wellkept._memory.attached_documents import texts_without_notes
from wellkept._memory.chats import SUMMARY, TRIMMED, ChatLog, all_headers, attached_links
from wellkept._memory.mentions import Subject
from wellkept._runtime.core import Core
from wellkept.storage.keys import key

KEYS_ADDRESS, KEYS_PREFIX = Address("", "store", "keys"), key("key")
"""Where the service keeps its API keys. Each row has a `grant`, which names the key's `tenant`."""

_STORE_PARTITIONS = {each.partition for each in (KEYS_ADDRESS, record_types.ADDRESS, IDENTITY_ADDRESS)}
"""These are filed under the default tenant but belong to the whole store, so erasing a tenant skips them."""
_KEYS_A_WRITE = 90
_VIRTUAL_SUFFIX = "0000"
"""Ends the id of every virtual entry. Finding one reads all the space's chats, which other unknown ids are spared."""


@immutable
class _VirtualEntry:
    """Something that is not an entry, but can be found and deleted as one."""

    type: str
    chat: str
    text: str
    at: datetime
    delete: Callable[[Transaction], None]

    @property
    def id(self) -> str:
        return derived_id(self.type, self.chat, self.text)[: -len(_VIRTUAL_SUFFIX)] + _VIRTUAL_SUFFIX

    def to_entry(self) -> Entry:
        body = {"text": self.text} if self.type == SUMMARY else self.text
        entry = StoredEntry(type=self.type, id=self.id, body=body, at=self.at, chat=self.chat)
        return entry.to_entry(tier="long_term", access_count=0, accessed_at=None)


def mentions(snapshot: Snapshot, subject: Subject) -> list[Entry]:
    """Everything that names the subject. It reads the whole space, because a ranked search may miss an entry."""
    found: dict[str, int] = {}
    internal = []
    for each in snapshot.arrivals():
        if each.type in (SUMMARY, TRIMMED) or checkpoints.is_part_of_a_thread(each):
            continue
        files = texts_without_notes(snapshot, each) if each.type == "message" else ()
        if subject.in_entry(each) or any(map(subject.in_text, files)):
            found[each.id] = each.seq
            internal += [] if each.visible else [(each.seq, each.conditions)]
            # A note with a source is the text of an attached file, which its message still holds.
            if each.type == "note" and each.sources and subject.in_text(each.text):
                found |= {message.id: message.seq for message in snapshot.find(each.sources)}
    # An internal entry, such as a prompt's copy, is left out if forgetting the other matches will delete it.
    fall = {seq for seq, conditions in internal if all(found.keys() & each.sources for each in conditions)}
    seqs = (seq for seq in found.values() if seq not in fall)
    entries = [each for batch in batched(seqs, PAGE_ROWS) for each in snapshot.entries(batch).values()]
    virtual = [each for each in (*_titles(snapshot), *_summary_lines(snapshot)) if subject.in_text(each.text)]
    virtual += [
        each
        for each in _threads(snapshot)
        if any(map(subject.in_bytes, checkpoints.contents(snapshot, each.chat)))
    ]
    return [*entries, *{each.id: each.to_entry() for each in virtual}.values()]


def forget(core: Core, space_store: SpaceStore, ids: Sequence[str]) -> Removed:
    """Deletes whatever has these ids, and everything that was derived from it."""
    written = core.delete(space_store, lambda tx: _delete(tx, ids), ids)
    virtual, removed = written.result, written.removed
    titles, summaries = ({each.chat for each in virtual if each.type == type} for type in ("title", SUMMARY))
    named = set(ids)
    statements = sum(each.type == STATEMENT and each.id in named for each in written.removed_entries)
    return replace(
        removed, titles=len(titles), summaries=max(removed.summaries, len(summaries)), statements=statements
    )


def _delete(tx: Transaction, ids: Sequence[str]) -> list[Entry]:
    """Deletes whatever has these ids. Returns the virtual entries among it, which `tx` does not list."""
    entries = tx.find(ids, expired=True)
    others = {each for each in ids if each.endswith(_VIRTUAL_SUFFIX)} - {each.id for each in entries}
    virtual = [each for each in _virtual_entries(tx) if each.id in others] if others else []
    withholding.withhold(tx, entries)
    entries = tx.find((each.id for each in entries), expired=True) if tx.revised or tx.removed else entries
    tx.forget([*entries, *summary.trimmed_summaries(tx, entries)])
    for each in virtual:
        each.delete(tx)
    return [*{each.id: each.to_entry() for each in virtual}.values()]


def would_forget(space_store: SpaceStore, ids: Sequence[str]) -> list[Entry]:
    """What `forget` would delete. Nothing is committed."""
    virtual: list[Entry] = []
    removed = space_store.dry_run(lambda tx: virtual.extend(_delete(tx, ids))).removed
    named = set(ids)
    seqs = sorted(seq for seq, each in removed.items() if each.visible or each.id in named)
    return [*space_store.read().entries(seqs).values(), *virtual]


def _virtual_entries(snapshot: Snapshot) -> Iterable[_VirtualEntry]:
    return (*_titles(snapshot), *_summary_lines(snapshot), *_threads(snapshot))


def _titles(snapshot: Snapshot) -> Iterator[_VirtualEntry]:
    for header in all_headers(snapshot):
        if title := header.get("title"):
            started_at = datetime.fromisoformat(header["started_at"])
            yield _VirtualEntry("title", header["id"], title, started_at, ChatLog(header["id"]).forget_title)


def _summary_lines(snapshot: Snapshot) -> Iterator[_VirtualEntry]:
    for name in (SUMMARY, TRIMMED):
        for each in snapshot.linked(attached_links(snapshot, name)):
            log = ChatLog(str(each.chat))
            for line in summary.lines_of(each):
                yield _VirtualEntry(
                    SUMMARY, log.id, line, each.at, partial(summary.forget_line, log, line=line)
                )


def _threads(snapshot: Snapshot) -> Iterator[_VirtualEntry]:
    for thread, at in checkpoints.listed(snapshot):
        text = f"The checkpoints of the thread {thread}"
        yield _VirtualEntry("thread", thread, text, at, partial(checkpoints.delete, threads=[thread]))


def erase_space(core: Core, space_store: SpaceStore) -> Removed:
    """Deletes a space. Its user's API keys stay, so that someone who asked to be forgotten can start again."""
    removed = core.erase(space_store)
    core.store.scrub()
    return removed


def erase_tenant(core: Core, tenant: str) -> Removed:
    """Deletes all of a tenant's spaces, including damaged ones whose names are lost.

    Its API keys are revoked first, so that no new request can write during the erasure.
    """
    store = core.store
    unnamed: list[Address] = []

    def keep_unnamed(damage: Damage) -> None:
        if damage.address:
            unnamed.append(damage.address)
        else:
            walk.skip(damage)

    with SpaceWalk() as walk:
        store.salvage_directories()
        walk.visit([KEYS_ADDRESS], lambda _: _revoke_keys(core, tenant))
        spaces = chain(store.spaces(tenant, on_damage=keep_unnamed), unnamed)
        owned = (each for each in spaces if each.kind != "store" and each.partition not in _STORE_PARTITIONS)
        removed = sum(walk.visit(owned, lambda each: core.erase(store.space_store(each))), Removed())
        store.scrub()
    return removed


def _revoke_keys(core: Core, tenant: str) -> None:
    def delete(names: list[str], tx: Transaction) -> None:
        for name in names:
            tx.rows.delete(name)

    space_store = core.store.space_store(KEYS_ADDRESS)
    rows = space_store.read().rows.scan(KEYS_PREFIX)
    with decoding("A service key's row"):
        names = [name for name, data in rows if (parse(data)["grant"]["tenant"] or "") == tenant]
    for batch in batched(names, _KEYS_A_WRITE):
        space_store.write(partial(delete, batch))
