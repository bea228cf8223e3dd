"""What a program that hosts a store, such as the command or the HTTP service, needs beyond the public API.

It can open a store without creating it, follow the progress of indexing, and store service keys and receipts.
"""

import hashlib
import hmac
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Generic, TypeVar

from wellkept._api.memory import Memory
from wellkept._api.space import Space
from wellkept._base.errors import InvalidInput
from wellkept._base.values import JSONObject, digest
from wellkept._engine.address import Address, decoding
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.format import format_row
from wellkept._engine.snapshot import parse
from wellkept._engine.transaction import Transaction, expired_entries
from wellkept._runtime.forgetting import KEYS_ADDRESS, KEYS_PREFIX
from wellkept.embedders import OnnxEmbedder, OnnxReranker
from wellkept.storage import Backend, open_backend
from wellkept.storage.common import no_store
from wellkept.storage.keys import key
from wellkept.storage.recovery import deleting
from wellkept.storage.sqlite.backend import SQLiteBackend

T = TypeVar("T")

_KEY_ROW = "A service key's row"
_RECEIPT_KEPT_FOR = timedelta(hours=24)
_RECEIPT_CLAIMED_FOR = timedelta(minutes=5)
_RECEIPTS_SWEPT_A_CLAIM = 4


def open_existing(url: str) -> Backend:
    """Opens a store that must exist already. It creates no file, table or key.

    The error does not show the URL, which may hold a password.
    """
    backend = open_backend(url, create=False)
    try:
        if format_row(backend) is None:
            raise no_store("at the location given")
    except BaseException:
        backend.close()
        raise
    return backend


def check_readable(memory: Memory) -> None:
    """Reads one row, and raises a `StoreError` if the store cannot be used."""
    memory._core.store.check_format()


def is_local(memory: Memory) -> bool:
    """Whether its calls are known to wait for no other machine: not for the store, the embedder or the reranker."""
    options = memory._core.options
    return (
        isinstance(memory._core.store.backend, SQLiteBackend)
        and isinstance(options.embedder, OnnxEmbedder | None)
        and isinstance(options.reranker, OnnxReranker | None)
    )


def is_shared(space: Space) -> bool:
    return space._space_store.address.kind == "shared"


def index_pending(space: Space) -> Iterator[tuple[int, int]]:
    """Indexes the space's new entries in batches. Gives (done, total) at the start and after each batch."""
    searcher, space_store = space._core.searcher, space._space_store
    total = searcher.pending(space_store.read())
    yield 0, total
    while searcher.catch_up(space_store):
        yield total - searcher.pending(space_store.read()), total


def parse_namespaces(texts: Sequence[str]) -> dict[str, str]:
    """Reads a record's namespaces as a query or a command line gives them: NAME=VALUE."""
    pairs = dict(text.split("=", 1) for text in texts if "=" in text)
    if len(pairs) < len(texts):
        raise InvalidInput("Give each namespace once, as NAME=VALUE, such as project=atlas.")
    return pairs


class KeyStore(Generic[T]):
    """The rows of the service's keys. Each holds the hash of a secret, and a grant: what that key may do.

    `make_grant` is called with the stored fields of a grant. If it fails, the row is reported as damaged.
    """

    def __init__(self, memory: Memory, make_grant: Callable[..., T]) -> None:
        self._space_store = memory._core.store.space_store(KEYS_ADDRESS)
        self._make_grant = make_grant

    def now(self) -> datetime:
        return self._space_store.now()

    def add(self, key_id: str, secret: str, grant: JSONObject) -> None:
        row = {"hash": _hash(secret), "grant": grant}
        self._space_store.write(lambda tx: tx.set_value(KEYS_PREFIX + key(key_id), row))

    def find(self, key_id: str, secret: str) -> T | None:
        """The key's grant, or None if there is no such key or the secret is wrong."""
        with self._space_store.warm():  # This still reads the head, so it sees a revocation at once.
            row = self._space_store.read().value(KEYS_PREFIX + key(key_id))
        with decoding(_KEY_ROW):
            if row and hmac.compare_digest(row["hash"], _hash(secret)):
                return self._make_grant(**row["grant"])
        return None

    def all(self) -> list[T]:
        with decoding(_KEY_ROW):
            rows = self._space_store.read().rows.scan(KEYS_PREFIX)
            return [self._make_grant(**parse(data)["grant"]) for _, data in rows]

    def is_empty(self) -> bool:
        return not any(self._space_store.read().rows.scan(KEYS_PREFIX, page=1))

    def delete(self, key_id: str) -> None:
        with deleting():
            self._space_store.write(lambda tx: tx.rows.delete(KEYS_PREFIX + key(key_id)))


def _hash(secret: str) -> str:
    """A secret is 256 random bits, so a slow password hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


class RequestInProgress(Exception):
    """An earlier request with the same idempotency key has not finished."""


class Receipt:
    """The stored reply to a request with an idempotency key, so that a repeat gets the same reply.

    Call `claim` before the work. Afterwards call `save`, or `release` if the work failed. A receipt is stored
    outside the user's space and outlives an erasure, so the reply must hold no remembered text.
    """

    def __init__(
        self,
        memory: Memory,
        idempotency_key: str,
        request: Sequence[str],
        *,
        tenant: str | None,
        user: str | None,
    ) -> None:
        name = digest(user, idempotency_key)
        self._space_store = memory._core.store.space_store(Address(tenant or "", "receipts", name[0]))
        self._link = key("receipt", name)
        # The key goes into the fingerprint and is not stored, so nobody can use the fingerprint to test
        # a guess at what the request said.
        self._fingerprint = digest(idempotency_key, *request)

    def claim(self) -> JSONObject | None:
        """Returns the saved reply if this request was answered before. Otherwise reserves the key."""
        return self._space_store.write(self._claim)

    def save(self, reply: JSONObject) -> None:
        self._space_store.write(lambda tx: self._put(tx, reply, _RECEIPT_KEPT_FOR))

    def release(self) -> None:
        self._space_store.write(lambda tx: tx.forget(tx.follow([self._link])))

    def _claim(self, tx: Transaction) -> JSONObject | None:
        for stored in tx.follow([self._link]):
            if stored.body["request"] != self._fingerprint:
                raise InvalidInput(
                    "This Idempotency-Key was already used for another request. Use a new key."
                )
            if stored.body["reply"] is None:
                raise RequestInProgress("A request with this Idempotency-Key is still running. Try again.")
            return dict(stored.body["reply"])
        tx.forget(islice(expired_entries(tx), _RECEIPTS_SWEPT_A_CLAIM))
        self._put(tx, None, _RECEIPT_CLAIMED_FOR)
        return None

    def _put(self, tx: Transaction, reply: JSONObject | None, kept_for: timedelta) -> None:
        body = {"request": self._fingerprint, "reply": reply}
        until = KeepCondition(expires_at=tx.now + kept_for)
        tx.put(self._link, StoredEntry(type="receipt", body=body, at=tx.now, conditions=(until,)))
