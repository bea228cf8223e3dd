"""Calls the user's embedder safely: with time limits, validated and quantised results, and no error for the caller.

`Vectoriser` is what the rest of search uses.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Literal, TypeVar

from wellkept._base.circuit_breaker import CircuitBreaker, NotCalled, Overdue
from wellkept._base.errors import EmbedderError
from wellkept._base.immutable import immutable
from wellkept._base.values import digest, to_bytes
from wellkept._engine.entry import StoredEntry
from wellkept._engine.head import Head
from wellkept._search.analysis import passages
from wellkept._search.blocks import VECTOR_LAYOUT, Block, BlockStore, block_stores
from wellkept._search.terms import content_words
from wellkept._secrets.redaction import mask_pieces
from wellkept.embedders import Embedder, OnnxEmbedder

T = TypeVar("T")

RECALL_SECONDS = 5.0
"""The time limit for an embedder call that a recall waits for."""
WORK_SECONDS = 30.0
"""The time limit for an embedder call made by `flush` or in the background."""
LOAD_FACTOR = 6
"""Both limits are multiplied by this while a built-in model is downloaded and loaded."""

DEFAULT_MODEL_NAME = "onnx-da0e79933b9ed517-afdb6f1a0e45b715"
"""The `name` of the default embedder, whether it comes from the Hub or from a folder."""

MAX_PASSAGES = 64
"""How many passages of one entry are embedded at first, so that no recall waits for a long text.

The rest are stored as zeros, which `indexing.retry` fills in step by step.
"""

_PROBE = "On 3 May my sister and I took the quick train to Kyōto: cats, dogs, tea, jazz, work and code. Why?"
_BUSY_STATUSES = {408, 429, 502, 503, 504, 529}
"""HTTP statuses that do not blame the text. 500 is not one: some servers return it for a text that they refuse."""
_SIGNATURE_BITS = 512
_SIGNATURE_NOISE = 0.06
_SLOW_FAILURE_SECONDS, _MAX_BACKOFF_SECONDS = 0.2, 300
_BACKOFF_PER_SECOND_LOST = 20
_LARGEST_BATCH = 1024
_MAX_UNWATCHED_TEXTS = 4
"""A built-in model that has loaded cannot hang, so a call with this few texts needs no thread to watch it."""
_SHORT_PASSAGE = 100
"""Characters. A single sentence has too few content words to carry its meaning."""

logger = logging.getLogger("wellkept")

_recall_waited: ContextVar[float | None] = ContextVar("recall_waited", default=None)
"""How many seconds the current recall has waited for passages to be embedded. None outside a recall."""


@immutable
class EmbedderHealth:
    """The result of this process's latest call to the embedder."""

    state: Literal["none", "untried", "healthy", "failing"]
    error: str | None = None
    """While it is failing, the class of the error, such as "TimeoutError". Never its message, which may quote text."""


class Vectoriser:
    """Turns texts into int8 vectors with an embedder.

    No method raises. If there is no embedder, or it fails or hangs, they return None or fewer results.
    """

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self._block_store: BlockStore | None = None
        self.dimensions = 0
        self.is_default_model = False
        """Known once the embedder has answered."""
        self._skip_queries_until = 0.0
        self._failing_since: float | None = None
        self._warned = False
        self._breaker = CircuitBreaker("embedder")
        self._batch_size = _LARGEST_BATCH
        self.health = EmbedderHealth("none" if embedder is None else "untried")

    def probe(self) -> None:
        """Embeds a fixed text, to bring `health` up to date."""
        if self._block_store:
            self._attempt(lambda embedder: self._embed(embedder, [_PROBE]))
        else:
            self._own_block_store()

    @property
    def never_worked(self) -> bool:
        """Whether the embedder has been tried, and has failed every time."""
        return self._block_store is None and self.health.state == "failing"

    def close(self) -> None:
        """Shortens the waits of running calls.

        A built-in model is left to finish: exiting in native code can crash.
        """
        if not isinstance(self._embedder, OnnxEmbedder):
            self._breaker.shorten(RECALL_SECONDS)

    def block_store(self, head: Head) -> BlockStore | None:
        """Where this embedder's vectors are stored. Each embedder has its own store, so none overwrites another's."""
        return self.block_store_among(block_stores(head))

    def block_store_among(self, known: Iterable[BlockStore]) -> BlockStore | None:
        own = self._own_block_store()
        return own and next((each for each in known if _same_embedder(each, own)), own)

    def retry_delay(self) -> float:
        """Seconds to wait before the next try: as long as the embedder has been failing, from 1 second to 5 minutes."""
        self._failing_since = self._failing_since or time.monotonic()
        return min(max(time.monotonic() - self._failing_since, 1), _MAX_BACKOFF_SECONDS)

    def query(self, text: str) -> bytes | None:
        """The vector of a query, or None.

        A vector of zeros is the embedder's way to say that it cannot read the query, and gives None too.
        After a slow failure, queries skip the embedder for a while. Otherwise every recall would wait for it.
        """
        started = time.monotonic()
        if started < self._skip_queries_until:
            return None
        if self._own_block_store() and (
            vectors := self._attempt(
                lambda embedder: self._embed(getattr(embedder, "embed_queries", embedder), [text])
            )
        ):
            return vectors[0] if any(vectors[0]) else None
        if (lost := time.monotonic() - started) > _SLOW_FAILURE_SECONDS:
            self._skip_queries_until = (
                started + lost + min(lost * _BACKOFF_PER_SECOND_LOST, _MAX_BACKOFF_SECONDS)
            )
        return None

    def texts_to_embed(self, text: str) -> list[str]:
        """An entry's passages, with credentials masked.

        The default model gets only the content words of all but short passages. That halves its time, and its
        vectors find as much. Other models were not measured, so they get every word.
        """
        masked = mask_pieces(passages(text))
        if not self.is_default_model:
            return masked
        return [each if len(each) < _SHORT_PASSAGE else content_words(each) or each for each in masked]

    def blocks(self, stored_entries: Sequence[StoredEntry]) -> list[Block]:
        """A block of vectors for each entry. A passage that the embedder refuses gets a vector of zeros.

        So does each passage after the first `MAX_PASSAGES`.
        If the embedder fails partway, the entries that it had not started are left out.
        """
        split = [self.texts_to_embed(entry.text) for entry in stored_entries]
        vectors = iter(self.embed([text for texts in split for text in texts[:MAX_PASSAGES]]))
        zeros = bytes(self.dimensions)
        blocks = []
        for entry, texts in zip(stored_entries, split, strict=True):
            if not (own := list(islice(vectors, min(len(texts), MAX_PASSAGES)))):
                break
            column = b"".join(vector or zeros for vector in own) + zeros * (len(texts) - len(own))
            blocks.append(Block.of(entry.seq, column))
        return blocks

    def embed(self, texts: list[str]) -> list[bytes | None]:
        """A vector for each text, or None if it is refused. If the embedder fails partway, the list ends there."""
        vectors: list[bytes | None] = []

        def collect(embedder: Embedder) -> None:
            started, waited = time.monotonic(), _recall_waited.get()
            while rest := texts[len(vectors) : len(vectors) + self._batch_size]:
                for part in self._embed_in_parts(embedder, rest):
                    vectors.extend(part)
                    self._failing_since = None
                    if waited is not None:
                        _recall_waited.set(waited + time.monotonic() - started)
                    if _recall_is_out_of_time():
                        return

        if texts and not _recall_is_out_of_time():
            self._attempt(collect)
        return vectors

    def _own_block_store(self) -> BlockStore | None:
        if not self._block_store:
            seconds = _time_limit() * (LOAD_FACTOR if isinstance(self._embedder, OnnxEmbedder) else 1)
            self._attempt(lambda embedder: self._breaker.call(lambda: self._identify(embedder), seconds))
        return self._block_store

    def _identify(self, embedder: Embedder) -> None:
        """The first call to the embedder, which finds its dimensions and names its block store.

        It may have to load a model. Its result is kept even if the caller has stopped waiting.
        """
        (probe,) = self._vectors(embedder, [_PROBE])
        self.dimensions = len(probe)
        name = getattr(embedder, "name", None)
        self.is_default_model = name == DEFAULT_MODEL_NAME
        identity = f"{digest(name)}-0" if isinstance(name, str) else f"unnamed-{_signature(probe):x}"
        self._block_store = self._block_store or BlockStore(
            f"vectors-{VECTOR_LAYOUT}-{len(probe)}-{identity}"
        )
        self._record_success()

    def _embed(self, embedder: Embedder, texts: list[str]) -> list[bytes]:
        """One call, within its time limit. Batches shrink until a slow embedder can answer in time."""
        started = time.monotonic()
        try:
            work = partial(self._vectors, embedder, texts)
            is_quick = type(self._embedder) is OnnxEmbedder and len(texts) <= _MAX_UNWATCHED_TEXTS
            vectors = work() if is_quick and self._block_store else self._breaker.call(work, _time_limit())
        except Overdue:
            if len(texts) > 1:
                self._batch_size = max(len(texts) // 4, 1)
            raise
        if len(texts) == self._batch_size and time.monotonic() - started < _time_limit() / 4:
            self._batch_size = min(2 * len(texts), _LARGEST_BATCH)
        return vectors

    def _vectors(self, embedder: Embedder, texts: list[str]) -> list[bytes]:
        # Hosted embedders refuse blank text and lone surrogates.
        sendable = [to_bytes(text).decode(errors="replace") if text.strip() else "." for text in texts]
        vectors = _quantised(embedder(sendable))
        if len(vectors) != len(texts) or self.dimensions not in (0, len(vectors[0])):
            raise EmbedderError("The embedder must return one vector for each text, all of one length.")
        return vectors

    def _embed_in_parts(self, embedder: Embedder, texts: list[str]) -> Iterator[Sequence[bytes | None]]:
        """Embeds a batch, and splits it in two if it fails.

        That gets under a size limit, or finds the refused text.
        """
        half = len(texts) // 2
        try:
            vectors = self._embed(embedder, texts)
        except Exception as error:
            status = _http_status(error)
            unreachable = status is None and isinstance(error, OSError)
            if unreachable or (status in _BUSY_STATUSES and not half):
                raise
            self._embed(embedder, [_PROBE])  # If the embedder itself is at fault, this raises too.
        else:
            yield vectors
            return
        if half:
            yield from self._embed_in_parts(embedder, texts[:half])
            yield from self._embed_in_parts(embedder, texts[half:])
        else:
            logger.info(
                "The embedder refuses one passage. It is found by its words, and will be tried again."
            )
            yield [None]

    def _attempt(self, work: Callable[[Embedder], T]) -> T | None:
        """Runs `work` and records the embedder's health. Returns None if it fails."""
        if self._embedder is None:
            return None
        try:
            result = work(self._embedder)
        except Exception as error:  # noqa: BLE001 - whatever the caller's code raises, recall goes on by words.
            kind = TimeoutError if isinstance(error, Overdue | NotCalled) else type(error)
            self.health = EmbedderHealth("failing", kind.__name__)
            self._warn(error)
            return None
        self._record_success()
        return result

    def _record_success(self) -> None:
        self._skip_queries_until = 0.0
        self.health = EmbedderHealth("healthy")

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s Until then recall matches by words, and nothing is lost: the vectors are made once it works. "
                "To match by words alone, pass embedder=None.",
                describe_failure("embedder", error),
            )


@contextmanager
def recall_time_limit() -> Iterator[None]:
    """Within this block, calls to the embedder have the short time limit of a recall."""
    token = _recall_waited.set(0.0)
    try:
        yield
    finally:
        _recall_waited.reset(token)


def describe_failure(what: str, error: Exception) -> str:
    """A sentence for the log. It omits the message of a third-party error, which may quote remembered text."""
    if isinstance(error, EmbedderError):
        return str(error)
    if isinstance(error, Overdue | NotCalled):
        return f"The {what} did not answer in time. If it is not just loading, call it yourself to see why."
    return f"The {what} raised {type(error).__name__}; call it yourself to see why, and mend it."


def _time_limit() -> float:
    return WORK_SECONDS if _recall_waited.get() is None else RECALL_SECONDS


def _recall_is_out_of_time() -> bool:
    return (_recall_waited.get() or 0) >= RECALL_SECONDS


def _http_status(error: Exception) -> int | None:
    """The error's HTTP status. Clients put it on the error or on its response, under one of a few names."""
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status", "code"))
    return next((each for each in found if isinstance(each, int)), None)


def _quantised(result: object) -> list[bytes]:
    """Each vector as int8, scaled so that its largest component fills the range."""
    import numpy as np

    vectors = np.asarray(result, np.float32)
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise EmbedderError("The embedder must return a list of vectors of finite numbers.")
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    scaled = np.rint(vectors / np.where(peaks, peaks, 1) * 127)
    return [vector.tobytes() for vector in scaled.astype(np.int8)]


def _signature(vector: bytes) -> int:
    """A fingerprint of an unnamed embedder: one bit for each component, set if it is larger than the one before."""
    values = memoryview(vector[:_SIGNATURE_BITS]).cast("b")
    return sum((values[place] > values[place - 1]) << place for place in range(len(values)))


def _same_embedder(one: BlockStore, other: BlockStore) -> bool:
    """Whether two stores belong to one embedder.

    A hosted model's output varies a little, so a few bits may differ.
    """
    (family, _, ours), (other_family, _, theirs) = one.name.rpartition("-"), other.name.rpartition("-")
    if family != other_family:
        return False
    a, b = int(ours, 16), int(theirs, 16)
    return (a ^ b).bit_count() <= _SIGNATURE_NOISE * (a | b).bit_count()
