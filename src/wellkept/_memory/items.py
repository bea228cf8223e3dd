"""A key-value store with namespaces, for frameworks such as LangGraph.

Each item is one entry. An item with searchable text also has a memory that holds the text. The item depends on
that memory, so forgetting the memory deletes the item.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest, ticks
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory import memories
from wellkept.storage.keys import after, key

Namespace = tuple[str, ...]

_PAGE = 32
_ITEMS = key("slot", "items")


@immutable
class Item:
    namespace: Namespace
    key: str
    value: JSONObject
    created_at: datetime
    updated_at: datetime
    lifetime: float | None
    """In seconds, from its last write or renewal. None means that it does not expire."""

    @classmethod
    def of(cls, entry: StoredEntry) -> Self:
        body, created_at = entry.body, datetime.fromisoformat(entry.body["created_at"])
        return cls(
            tuple(body["namespace"]), body["key"], body["value"], created_at, entry.at, body["lifetime"]
        )


@immutable
class ItemCollection:
    """One framework's items. They are the entries of one `type`."""

    type: str

    def get(self, snapshot: Snapshot, namespace: Namespace, name: str) -> Item | None:
        return next(map(Item.of, snapshot.follow([self._item_key(namespace, name)])), None)

    def newest_first(self, snapshot: Snapshot, prefix: Namespace) -> Iterator[Item]:
        links = snapshot.scan_links(self._prefix_key(prefix), reverse=True, page=_PAGE)
        return map(Item.of, snapshot.linked(links, page=_PAGE))

    def namespaces(self, snapshot: Snapshot) -> Iterator[Namespace]:
        """The namespaces that have an item, unordered. It reads one item of each."""
        table, start = self._table("at"), ""
        while entry := next(snapshot.linked(snapshot.scan_links(table, start=start, page=4), page=1), None):
            namespace = Item.of(entry).namespace
            yield namespace
            start = after(key(digest(namespace)))

    def resting_on(self, snapshot: Snapshot, memory_ids: Iterable[str]) -> dict[str, Item]:
        """The item that belongs to each of these memories, by the memory's id."""
        found = snapshot.follow(self._table("on", each) for each in memory_ids)
        return {source: Item.of(entry) for entry in found for source in entry.sources}

    def put(self, tx: Transaction, body: JSONObject, memory: StoredEntry | None) -> None:
        """Creates or replaces an item. `body` has its namespace, key, value and lifetime, and `memory` its text."""
        namespace, name = tuple(body["namespace"]), body["key"]
        old = self._live(tx, namespace, name)
        earlier = tx.find(old.sources) if old else []
        expiry = _expiry(tx.now, body["lifetime"])
        sources = (
            [_store_memory(tx, replace(memory, conditions=(KeepCondition(expires_at=expiry),)), earlier)]
            if memory
            else []
        )
        order = key(ticks(tx.now), tx.head.number, digest(namespace, name))
        links = (
            self._item_key(namespace, name),
            *(self._prefix_key(namespace[:depth]) + order for depth in range(len(namespace) + 1)),
            *(self._table("on", each.id) for each in sources),
        )
        dated = body | {"created_at": old.body["created_at"] if old else tx.now.isoformat()}
        new = StoredEntry(
            type=self.type, body=dated, at=tx.now, conditions=(KeepCondition.on(sources, expiry),)
        )
        if old:
            tx.revise(old, replace(new, id=old.id, seq=old.seq, links=links))
        else:
            tx.add(new, dict.fromkeys(links))
        tx.forget(each for each in earlier if each.id not in new.sources)

    def renew(self, tx: Transaction, items: Iterable[Item]) -> None:
        """Restarts the items' lifetimes."""
        for entry in tx.follow(self._item_key(each.namespace, each.key) for each in items):
            expiry = _expiry(tx.now, entry.body["lifetime"])
            for each in (*tx.find(entry.sources), entry):
                conditions = tuple(replace(condition, expires_at=expiry) for condition in each.conditions)
                tx.revise(each, replace(each, conditions=conditions))

    def delete(self, tx: Transaction, namespace: Namespace, name: str) -> None:
        for entry in tx.follow([self._item_key(namespace, name)], expired=True):
            tx.forget([entry, *tx.find(entry.sources, expired=True)])

    def _live(self, tx: Transaction, namespace: Namespace, name: str) -> StoredEntry | None:
        """The item, if it has not expired. An expired one is deleted, to free its key."""
        for entry in tx.follow([self._item_key(namespace, name)]):
            return entry
        self.delete(tx, namespace, name)
        return None

    def _item_key(self, namespace: Namespace, name: str) -> str:
        return self._table("at", digest(namespace), digest(name))

    def _prefix_key(self, prefix: Namespace) -> str:
        return self._table("beneath", digest(prefix))

    def _table(self, *parts: str) -> str:
        return _ITEMS + key(self.type, *parts)


def is_item(entry: StoredEntry) -> bool:
    return any(link.startswith(_ITEMS) for link in entry.links)


def _store_memory(tx: Transaction, memory: StoredEntry, earlier: Iterable[StoredEntry]) -> StoredEntry:
    """Stores an item's memory. If the text is unchanged the old memory is reused, so it is not embedded again."""
    for each in earlier:
        if each.body == memory.body:
            return tx.revise(each, replace(each, conditions=memory.conditions))
    return memories.add(tx, memory)


def _expiry(now: datetime, lifetime: float | None) -> datetime | None:
    return None if lifetime is None else now + timedelta(seconds=lifetime)
