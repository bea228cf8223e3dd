"""The summary job: adds each chat's waiting turns to its rolling summary, in the background."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import UTC, datetime

from wellkept._base.errors import ModelError
from wellkept._base.events import Event, HealthChanged, SummaryUpdated
from wellkept._base.immutable import immutable
from wellkept._engine.entry import StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._learning.reader import ModelBackoff
from wellkept._memory import summarisers, summary
from wellkept._memory.chats import ChatLog
from wellkept._memory.policies import RollingSummary
from wellkept._memory.summary import SummariserHealth, Summary
from wellkept._memory.turns import StoredTurn
from wellkept._messages.tokens import Count, clip
from wellkept._models import PROBE_TEXT, Model, Refused, accepted_prefix

log = logging.getLogger("wellkept")

_MAX_POLICY_MODELS = 10_000
_QUOTED = "\nQuoted from other turns:\n"
"""Separates what the model wrote from the sentences extracted from turns that it refused."""


@immutable
class TurnSummariser:
    """Adds turns to a summary. A turn that the model refuses is summarised extractively.

    The extracted sentences are kept at the end of the summary and never shown to the model. Otherwise it would
    refuse every later request too.
    """

    model: Model | None
    tokens: int
    timeout: float
    count: Count
    room: int = summarisers.MOST_TOKENS_A_CALL

    def extend(self, previous: str, turns: Sequence[StoredTurn]) -> tuple[int, str]:
        """Returns how many of the first turns were added (at least one), and the new summary. An outage raises."""
        written, _, quoted = previous.partition(_QUOTED)
        if self.model is None:
            return len(turns), self._summarise(None, f"{written}\n{quoted}".strip(), turns, self.tokens)
        left = max(1, self.tokens - (self.count(_QUOTED + quoted) if quoted else 0))
        try:
            done, written = accepted_prefix(
                turns, lambda some: self._summarise(self.model, written, some, left), self._probe
            )
        except Refused as error:
            log.warning("The model refuses one turn, so its own sentences stand for it. %s", error)
            # The extract gets the free space, but at least a third of the summary and at most half.
            share = min(max(self.tokens - self.count(written), self.tokens // 3), self.tokens // 2)
            done, quoted = 1, self._summarise(None, quoted, turns[:1], share)
        if not quoted:
            return done, written
        tail = _QUOTED + quoted
        return done, clip(
            clip(written, self.tokens - self.count(tail), self.count) + tail, self.tokens, self.count
        )

    def _probe(self) -> None:
        message = StoredEntry(
            type="message", body={"role": "user", "content": PROBE_TEXT}, at=datetime.now(UTC)
        )
        self._summarise(self.model, "", [[message]], self.tokens)

    def _summarise(self, model: Model | None, previous: str, turns: Sequence[StoredTurn], tokens: int) -> str:
        messages = [each for turn in turns for each in turn]
        return summarisers.summarise(
            model, previous, messages, tokens=tokens, timeout=self.timeout, count=self.count, room=self.room
        )


@immutable
class _Work:
    chat: ChatLog
    policy: RollingSummary
    base: Summary | None
    turns: list[StoredTurn]


class SummaryJob:
    """Updates the summaries of dirty chats, and records each summariser's health."""

    name = "summaries"
    asks_model = True

    def __init__(self, model: Model | None, count: Count, emit: Callable[[Event], None]) -> None:
        self._model = model
        self._count = count
        self._emit = emit
        self._policy_models: OrderedDict[tuple[str, str], Model] = OrderedDict()
        self._backoff = ModelBackoff()

    def use(self, space_store: SpaceStore, chat: ChatLog, model: Model | None) -> None:
        """Sets the model of a chat's policy. A model cannot be stored, so this process keeps it, for recent chats."""
        name = (space_store.partition, chat.id)
        if model is None:
            self._policy_models.pop(name, None)
            return
        self._policy_models[name] = model
        with suppress(KeyError):  # Another thread has just dropped it.
            self._policy_models.move_to_end(name)
        if len(self._policy_models) > _MAX_POLICY_MODELS:
            self._policy_models.popitem(last=False)

    def step(self, space_store: SpaceStore) -> float | None:
        """Summarises one batch for each dirty chat that is not backing off. Returns the seconds until more is due."""
        waits = []
        for chat in summary.dirty_chats(space_store.read()):
            if not self._backoff.remaining(space_store, chat.id) and self._summarise_batch(space_store, chat):
                waits.append(0.0)
            elif (wait := self._backoff.remaining(space_store, chat.id)) is not None:
                waits.append(wait)
        return min(waits, default=None)

    def finish(self, space_store: SpaceStore) -> float | None:
        """Summarises all waiting turns, ignoring the back-off. It gives up on a chat at its first failure."""
        chats = summary.dirty_chats(space_store.read())
        for chat in chats:
            while self._summarise_batch(space_store, chat):
                pass
        failed = any(self._backoff.remaining(space_store, chat.id) is not None for chat in chats)
        return ModelBackoff.delay(1) if failed else None

    def pending(self, snapshot: Snapshot) -> int:
        return len(summary.dirty_chats(snapshot))

    def _summarise_batch(self, space_store: SpaceStore, chat: ChatLog) -> bool:
        """Summarises one batch of a chat's turns. Returns whether there may be more to do at once."""
        name = (space_store.partition, chat.id)
        self._backoff.reset(space_store, chat.id)
        work = self._next_work(chat, space_store.read())
        if work is None:
            return not self._mark_clean(space_store, chat)
        try:
            done, text = self._summarise(work, self._policy_models.get(name, self._model))
        except ModelError as error:
            log.warning("A chat could not be summarised, and its turns wait. %s", error)
            health = self._update_health(space_store, chat, SummariserHealth.after_failure)
            self._backoff.record_failure(space_store, chat.id, failures=health.failures)
            return False
        self._save(space_store, replace(work, turns=work.turns[:done]), text)
        return True

    def _next_work(self, chat: ChatLog, snapshot: Snapshot) -> _Work | None:
        policy = summary.stored_policy(chat.header(snapshot))
        if policy is None:
            return None
        base = summary.stored_summary(chat, snapshot)
        waiting = summary.waiting_turns(chat, snapshot, base.through if base else 0, policy.turns)
        turns, more = self._one_call(waiting, _room(policy))
        return _Work(chat, policy, base, turns) if more or len(turns) >= policy.batch else None

    def _one_call(self, waiting: Iterable[StoredTurn], room: int) -> tuple[list[StoredTurn], bool]:
        """The turns that fit in one call to the summariser, and whether more are waiting."""
        turns: list[StoredTurn] = []
        for turn in waiting:
            room -= self._count(summarisers.transcript(turn, self._count))
            if turns and room < 0:
                return turns, True
            turns.append(turn)
        return turns, False

    def _summarise(self, work: _Work, model: Model | None) -> tuple[int, str]:
        policy = work.policy
        summariser = TurnSummariser(model, policy.summary_tokens, policy.timeout, self._count, _room(policy))
        return summariser.extend(work.base.text if work.base else "", work.turns)

    def _save(self, space_store: SpaceStore, work: _Work, text: str) -> None:
        if space_store.write(lambda tx: summary.store_summary(work.chat, tx, work.base, work.turns, text)):
            old = work.base.text if work.base else None
            self._emit(SummaryUpdated(*space_store.address.names, work.chat.id, old, text))
            self._update_health(space_store, work.chat, SummariserHealth.after_success)

    def _mark_clean(self, space_store: SpaceStore, chat: ChatLog) -> bool:
        """Marks the chat as clean. Returns False, and does not, if a turn has arrived meanwhile."""

        def decide(tx: Transaction) -> bool:
            if self._next_work(chat, tx):
                return False
            summary.mark_clean(chat, tx)
            return True

        is_clean = space_store.write(decide)
        if is_clean:
            self._update_health(space_store, chat, lambda before: SummariserHealth())
        return is_clean

    def _update_health(
        self, space_store: SpaceStore, chat: ChatLog, change: Callable[[SummariserHealth], SummariserHealth]
    ) -> SummariserHealth:
        def decide(tx: Transaction) -> tuple[SummariserHealth, SummariserHealth]:
            header = chat.header(tx)
            before = summary.stored_health(header)
            after = change(before) if header else before
            if after != before:
                chat.update_header(tx, standing=astuple(after))
            return before, after

        before, after = space_store.write(decide)
        if after.health != before.health:
            self._emit(HealthChanged(*space_store.address.names, chat.id, before.health, after.health))
        return after


def _room(policy: RollingSummary) -> int:
    return min(policy.total_tokens - policy.summary_tokens, summarisers.MOST_TOKENS_A_CALL)
