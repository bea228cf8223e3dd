"""Key-value items in a space, for the stores of frameworks. Integrations get this from the internal API."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from wellkept._api.scope import Scope
from wellkept._api.space import Space
from wellkept._base.checks import checked_instance, checked_json, checked_metadata
from wellkept._base.errors import LimitExceeded
from wellkept._base.immutable import immutable
from wellkept._base.values import MIB, JSONObject
from wellkept._engine.entry import Entry, StoredEntry
from wellkept._engine.transaction import Transaction
from wellkept._memory import memories
from wellkept._memory.items import Item, ItemCollection, Namespace
from wellkept._search.query import Hit, Query

MAX_ITEM_BYTES = 8 * MIB
MAX_LABELS = 32
_MAX_RECALLED_CHARS = MIB // 4


@immutable
class Change:
    """Puts or deletes one item."""

    namespace: Namespace
    key: str
    value: JSONObject | None
    """None deletes the item."""
    words: Callable[[JSONObject], str] | None = None
    """Gives the text to recall it by, from the value as it will be stored."""
    lifetime: float | None = None
    """Seconds until the item expires. With None it never does."""


class Items(Scope):
    """A space's items of one entry type. An item with `Change.words` is also a memory, which recall can find."""

    def __init__(self, space: Space, type: str) -> None:
        super().__init__(space._core, space._space_store)
        self._collection = ItemCollection(type)

    def get(self, namespace: Namespace, key: str) -> Item | None:
        return self._collection.get(self._space_store.read(), namespace, key)

    def newest_first(self, prefix: Namespace) -> Iterator[Item]:
        return self._collection.newest_first(self._space_store.read(), prefix)

    def namespaces(self) -> Iterator[Namespace]:
        return self._collection.namespaces(self._space_store.read())

    def best_first(self, prefix: Namespace, query: str, expected: int) -> Iterator[tuple[Item, float | None]]:
        """What recall finds under the prefix, with its score, and then the other items there, newest first."""
        seen = set()
        for hits in self._search_in_batches(
            Query(text=query, k=expected, type="memory", where=self._labels(prefix))
        ):
            found = self._collection.resting_on(self._space_store.read(), (hit.id for hit in hits))
            seen |= {(item.namespace, item.key) for item in found.values()}
            yield from ((found[hit.id], hit.score) for hit in hits if hit.id in found)
        yield from (
            (item, None) for item in self.newest_first(prefix) if (item.namespace, item.key) not in seen
        )

    def recalled(self, query: str, expected: int) -> Iterator[Hit]:
        """All that recall finds in the space, best first. `expected` is how many the caller is likely to read."""
        return (hit for hits in self._search_in_batches(Query(text=query, k=expected)) for hit in hits)

    def remembered(self) -> Iterator[Entry]:
        """The space's memories, whoever wrote them, newest first."""
        snapshot = self._space_store.read()
        return snapshot.linked_entries(reversed(list(memories.listed(snapshot))))

    def prepare(self, changes: Iterable[Change]) -> Callable[[], None]:
        """Checks the changes, and returns a function that commits them all or none. An item's last change wins."""
        last = {(each.namespace, each.key): each for each in changes}
        puts = [self._checked(each) for each in last.values() if each.value is not None]
        deletions = [place for place, each in last.items() if each.value is None]

        def decide(tx: Transaction) -> None:
            for body, memory in puts:
                self._collection.put(tx, body, memory)
            for place in deletions:
                self._collection.delete(tx, *place)

        def commit() -> None:
            if last:
                self._core.write(self._space_store, decide, purpose="delete" if deletions else "change")

        return commit

    def take(self, namespace: Namespace, key: str) -> Item | None:
        """Deletes an item and returns it. If several callers race, only one gets it."""

        def decide(tx: Transaction) -> Item | None:
            item = self._collection.get(tx, namespace, key)
            self._collection.delete(tx, namespace, key)
            return item

        return self._core.write(self._space_store, decide, purpose="delete").result

    def renew(self, items: Sequence[Item]) -> None:
        """Starts the lifetime of each item again."""
        if expiring := [each for each in items if each.lifetime is not None]:
            self._core.write(self._space_store, lambda tx: self._collection.renew(tx, expiring))

    def _checked(self, change: Change) -> tuple[JSONObject, StoredEntry | None]:
        """The item's body, and the memory that recall finds it by, if it has any text."""
        if len(change.namespace) > MAX_LABELS:
            raise LimitExceeded(f"A namespace may have {MAX_LABELS} labels at most. Join some of them.")
        given = {"namespace": change.namespace, "key": change.key, "lifetime": change.lifetime}
        value = checked_instance(change.value, "An item's value", dict)
        body = _checked_item(given | {"value": value})
        body["value"] = self._core.filter_secrets(
            body["value"], lambda marked: _checked_item(given | {"value": marked})
        )
        words = change.words(body["value"]) if change.words else ""
        text = self._core.filter_secrets(words, None)[:_MAX_RECALLED_CHARS]
        if not text.strip():
            return body, None
        labels = self._labels(change.namespace) | {"key": change.key}
        return body, StoredEntry(
            type="memory",
            body=text,
            at=self._core.now(),
            importance=self._core.importance_of(text, None),
            metadata=checked_metadata(labels, "The item's namespace, with its key,"),
        )

    def _labels(self, namespace: Namespace) -> JSONObject:
        """A namespace as metadata. The metadata of a prefix is then a filter for everything under that prefix."""
        return {"origin": self._collection.type} | {
            f"namespace.{n}": each for n, each in enumerate(namespace)
        }

    def _search_in_batches(self, query: Query) -> Iterator[list[Hit]]:
        """Yields hits in batches, searching again with a larger `k` whenever the caller wants more."""
        seen: set[str] = set()
        while True:
            hits = self._search(query, [self._space_store])
            yield [hit for hit in hits if hit.id not in seen]
            if len(hits) < query.k:
                return
            seen.update(hit.id for hit in hits)
            query = replace(query, k=4 * query.k)


def _checked_item(item: JSONObject) -> JSONObject:
    checked: JSONObject = checked_json(item, "The item", max_bytes=MAX_ITEM_BYTES)
    return checked
