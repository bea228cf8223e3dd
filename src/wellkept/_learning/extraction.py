"""The extraction job: a model turns what people said into dated, keyed facts that cite their messages.

`excerpts` chooses the text, `facts` writes the request and parses the reply, and `storing` saves the facts.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from wellkept._base.immutable import immutable
from wellkept._engine.entry import StoredEntry
from wellkept._engine.snapshot import Snapshot, id_key
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._learning import facts, set_aside, storing
from wellkept._learning.excerpts import Excerpt, next_batch, one_call
from wellkept._learning.facts import BadReply, ExtractionRequest, Findings
from wellkept._learning.reader import ARRIVALS_A_STEP, LearningJob
from wellkept._learning.storing import as_repeat, related_facts
from wellkept._memory.settings import LongTerm
from wellkept._models import PROBE_TEXT, Model, Refused, accepted_prefix, ask
from wellkept._search.searcher import Searcher

log = logging.getLogger("wellkept")

_MAX_BAD_REPLIES = 5
_BAD_REPLIES = "bad_replies"
"""A key in the head's state. The count is stored so that it adds up across short-lived processes."""
_PART_READ = "extracted_part"
"""A key in the head's state: a long message's `seq`, and how many of its excerpts have been read."""


@immutable
class _Batch:
    """Excerpts to read. When they are read, extraction is done with every message up to `through`."""

    excerpts: Sequence[Excerpt]
    through: int
    queued: Sequence[int]
    """The `seq`s of its messages if they come from the retry queue. Empty if they are new."""
    progress: object
    """Extraction's stored position when the batch was made. If that changes, another process has done the work."""


@immutable
class _Outcome:
    """The result of one request, which covers the first excerpts of a batch."""

    request: ExtractionRequest
    findings: Findings | None
    """None if the model refused them."""


class ExtractionJob(LearningJob):
    """Extracts facts from new messages. A message that the model keeps refusing is set aside."""

    name = "extraction"
    watermark = "extracted"

    def __init__(self, model: Model, settings: LongTerm, searcher: Searcher) -> None:
        super().__init__()
        self._model = model
        self._settings = settings
        self._searcher = searcher

    def pending(self, snapshot: Snapshot) -> int:
        return super().pending(snapshot) + set_aside.QUEUED.count(snapshot)

    def read_next(self, space_store: SpaceStore, snapshot: Snapshot) -> None:
        """Queued messages come first, since they are older than any new arrival."""
        if not set_aside.QUEUED.count(snapshot):
            super().read_next(space_store, snapshot)
        elif seqs := set_aside.QUEUED.first(snapshot, ARRIVALS_A_STEP):
            excerpts, through = next_batch(snapshot, snapshot.stored_entries(seqs))
            through = through or seqs[-1]  # All of them have expired.
            self._read(space_store, snapshot, excerpts, through, [seq for seq in seqs if seq <= through])

    def learn(self, space_store: SpaceStore, snapshot: Snapshot, arrivals: Sequence[StoredEntry]) -> None:
        self._read(space_store, snapshot, *next_batch(snapshot, arrivals), queued=())

    def _read(
        self,
        space_store: SpaceStore,
        snapshot: Snapshot,
        excerpts: list[Excerpt],
        through: int,
        queued: Sequence[int],
    ) -> None:
        """Extracts from the excerpts.

        Each call to the model is committed separately, so an outage loses no progress.
        """
        seq, parts_read = snapshot.head.state.get(_PART_READ, (0, 0))
        unread = [each for each in excerpts if each.message.seq != seq or each.number >= parts_read]
        batch: _Batch | None = _Batch(unread, through, queued, self._progress(snapshot))
        while batch and self._is_still_valid(
            snapshot, batch, [each.message for each in one_call(batch.excerpts)]
        ):
            outcome = self._ask(space_store, snapshot, batch)
            drafts = storing.drafts(outcome.findings or Findings(), outcome.request, self._settings)
            drafts = [as_repeat(self._searcher, space_store, each) for each in drafts]
            batch = space_store.write(partial(self._commit, batch, outcome, drafts))
            snapshot = space_store.read()

    def _ask(self, space_store: SpaceStore, snapshot: Snapshot, batch: _Batch) -> _Outcome:
        if not (excerpts := one_call(batch.excerpts)):
            return _Outcome(ExtractionRequest(()), Findings())
        related, keys = related_facts(self._searcher, space_store, snapshot, excerpts)
        try:
            return accepted_prefix(
                excerpts,
                lambda some: self._call(ExtractionRequest(some, related, keys)),
                probe=lambda: self._call(ExtractionRequest([_probe(snapshot)])),
                # It may be the context that the model refuses, and not the message.
                last_try=lambda some: self._call(
                    ExtractionRequest([replace(each, question=None) for each in some])
                ),
            )[1]
        except Refused as error:
            cause = str(error)
        # The probe got a bad reply too, so the fault may be temporary and not this message's.
        except BadReply as error:
            if space_store.write(partial(self._count_bad_reply, batch)) < _MAX_BAD_REPLIES:
                raise
            cause = str(error)
        log.warning("Extraction set one message aside. retry_extraction() tries it again. %s", cause)
        return _Outcome(ExtractionRequest(excerpts[:1]), None)

    def _call(self, request: ExtractionRequest) -> _Outcome:
        reply = ask(self._model, facts.INSTRUCTIONS, facts.material(request), timeout=self._settings.timeout)
        return _Outcome(request, facts.parse(reply, request))

    def _commit(
        self, batch: _Batch, outcome: _Outcome, drafts: Sequence[storing.Draft], tx: Transaction
    ) -> _Batch | None:
        """Stores the outcome and the new position. Returns the rest of the batch, or None if a new one is needed."""
        messages = [each.message for each in outcome.request.excerpts]
        if not self._is_still_valid(
            tx, batch, [*messages, *(each.entry for each in outcome.request.context)]
        ):
            return None
        if outcome.findings is None:
            set_aside.REFUSED.add(tx, [each.seq for each in messages])
        else:
            storing.store(tx, drafts, outcome.findings.retractions)
        left = batch.excerpts[len(messages) :]
        through = left[0].message.seq - 1 if left else batch.through
        if batch.queued:
            set_aside.QUEUED.discard(tx, [seq for seq in batch.queued if seq <= through])
        else:
            tx.state[self.watermark] = through
        for name in (_BAD_REPLIES, _PART_READ):
            tx.state.pop(name, None)
        if left and left[0].number:
            tx.state[_PART_READ] = [left[0].message.seq, left[0].number]
        queued = [seq for seq in batch.queued if seq > through]
        return _Batch(left, batch.through, queued, self._progress(tx)) if left else None

    def _count_bad_reply(self, batch: _Batch, tx: Transaction) -> int:
        if not self._is_still_valid(tx, batch, []):
            return 0
        count: int = tx.state.get(_BAD_REPLIES, 0) + 1
        tx.state[_BAD_REPLIES] = count
        return count

    def _is_still_valid(self, snapshot: Snapshot, batch: _Batch, shown: Sequence[StoredEntry]) -> bool:
        """Whether the batch is still unread, and none of the `shown` entries has been forgotten."""
        return (
            self._progress(snapshot) == batch.progress
            and set_aside.QUEUED.among(snapshot, batch.queued) == set(batch.queued)
            and _still_stored(snapshot, shown)
        )

    def _progress(self, snapshot: Snapshot) -> object:
        state = snapshot.state if isinstance(snapshot, Transaction) else snapshot.head.state
        return snapshot.head.epoch, state.get(self.watermark, 0), state.get(_PART_READ)


def _still_stored(snapshot: Snapshot, entries: Sequence[StoredEntry]) -> bool:
    """Whether all the entries still exist. It reads only their links, to avoid fetching a long message repeatedly."""
    stored = {link.seq for link in snapshot.links(id_key(each.id) for each in entries)}
    return all(each.seq in stored and not each.expired(snapshot.now) for each in entries)


def _probe(snapshot: Snapshot) -> Excerpt:
    message = StoredEntry(type="message", body={"role": "user", "content": PROBE_TEXT}, at=snapshot.now)
    return Excerpt(message, PROBE_TEXT)
