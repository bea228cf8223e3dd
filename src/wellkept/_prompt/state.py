"""What one prompt stores for the next, so that the next can begin the same way and hit the provider's cache."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, NamedTuple, Self

from wellkept._base.errors import StoreDamaged, StoreError
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest, pack, unpack
from wellkept._engine.address import decoding
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._memory.chats import ChatLog
from wellkept._memory.policies import Policy
from wellkept._memory.view import ChatView
from wellkept._prompt.request import PromptRequest

log = logging.getLogger("wellkept")

_MAX_PROMPT_STATES = 64
_VERSION = 5
"""Part of a state's name. Raise it when the stored keys change, so that no release reads another's states."""
_MAX_UNSAVED = 4096
_SETTINGS = "settings"


class TurnTruncation(NamedTuple):
    """How a turn that is too large was shortened to `tokens`.

    `turn` is the `seq` of its first message. Steps that arrive after the `seq` in `through` are not shortened.
    """

    turn: int
    resume: int
    """The steps after the turn's first and before this `seq` are left out. It is 0 if none is."""
    through: int
    tokens: int


class PinnedHit(NamedTuple):
    """A hit that a tool loop reuses: its entry's id, and where its passage starts and stops in the entry's text."""

    id: str
    start: int = 0
    stop: int = 0
    score: float = 0.0
    why: dict[str, float] = {}  # noqa: RUF012 - it is never changed.
    ended: bool = False
    """Whether it was already a past value when it was found, as for a question about the past."""
    others: tuple[int, ...] = ()
    """Where each of the hit's other passages starts and stops, as one flat list."""

    def to_json(self) -> tuple[object, ...]:
        return self if self.why or self.ended or self.others else self[:4]


@immutable
class Cut:
    """Where the window begins, and what is shortened in it. Places are given by `seq`."""

    start: int = 0
    """The first turn of the window, or 0 while no turn has been dropped."""
    truncations: tuple[TurnTruncation, ...] = ()
    calls_condensed_before: int = 0
    """In the turns before this one, a line of text replaces each tool call."""
    summarised: bool = False


@immutable
class PromptState:
    """How the last prompt was laid out. It holds ids and positions, and no text."""

    cut: Cut
    question: int = 0
    """The `seq` that starts the live turn. The hits and the thinking below belong to that turn."""
    search_digest: str = ""
    """A digest of the caller's own query, its filters and the spaces that were searched."""
    pins: tuple[PinnedHit, ...] = ()
    thinking_from: int = 0
    """Thinking before this `seq` is left out, because the prompt that it answered has changed."""
    last_shown: int = 0
    """The `seq` of the last step in the prompt. It is set only if the provider binds thinking to its prefix."""
    fingerprint: str = ""
    """A digest of the prompt up to that step."""
    unfit: tuple[str, ...] = ()
    """The ids of the hits for which there was no room."""
    searched_at: tuple[int, ...] = ()
    """The newest `seq` of each space before it was searched."""
    dropped: tuple[tuple[int, int], ...] = ()
    """For each truncated turn, its `seq` and the number of messages dropped from it."""
    profile: tuple[str, ...] = ()
    """The start of the id of each item that the profile showed."""

    def to_json(self) -> JSONObject:
        """The keys, and the order within each list, are the stored format. They do not follow the field names."""
        cut = self.cut
        return {
            "cut": (cut.start, cut.truncations, cut.calls_condensed_before, cut.summarised),
            "question": self.question,
            "query": self.search_digest,
            "pins": [each.to_json() for each in self.pins],
            "thinking_from": self.thinking_from,
            "seen": self.last_shown,
            "fingerprint": self.fingerprint,
            "unfit": self.unfit,
            "searched_at": self.searched_at,
            "dropped": self.dropped,
            "profile": self.profile,
        }

    @classmethod
    def from_json(cls, stored: JSONObject) -> Self:
        start, truncations, calls_condensed_before, summarised = stored["cut"]
        cut = Cut(
            start, tuple(TurnTruncation(*each) for each in truncations), calls_condensed_before, summarised
        )
        return cls(
            cut=cut,
            question=stored["question"],
            search_digest=stored["query"],
            thinking_from=stored["thinking_from"],
            last_shown=stored["seen"],
            fingerprint=stored["fingerprint"],
            pins=_pins(stored["pins"]),
            unfit=tuple(stored["unfit"]),
            searched_at=tuple(stored["searched_at"]),
            dropped=tuple(map(tuple, stored["dropped"])),
            profile=tuple(stored["profile"]),
        )


def _pins(stored: Sequence[list[Any]]) -> tuple[PinnedHit, ...]:
    return tuple(PinnedHit(*each[:6], *map(tuple, each[6:])) for each in stored)


_unsaved: OrderedDict[tuple[str, str, str], tuple[PromptState | None, PromptState]] = OrderedDict()
"""States that the store refused to save, by epoch, chat and name.

Each is paired with the stored state that it should have replaced.
"""


@immutable
class TextCopy:
    """Text that later prompts repeat unchanged. It is deleted when any of its sources is forgotten."""

    body: JSONObject
    sources: Sequence[StoredEntry]


class PromptStateStore:
    """Loads and saves a chat's prompt state and text copies, for one budget, format and policy."""

    def __init__(self, view: ChatView, request: PromptRequest) -> None:
        self._log = view.log
        self._snapshot = view.snapshot
        self._name = digest(request.budget, request.format, view.name, _VERSION)
        self._row = view.log.state_key("prompt", self._name)
        self._unsaved_key = (view.snapshot.head.epoch, view.log.row, self._name)
        self._settings = (request.budget, request.format, view.policy)
        self._stored: PromptState | None = None
        self._copies: dict[str, JSONObject] = {}

    def load(self) -> PromptState | None:
        """The stored state. None if there is none, or if a message at which it cuts has been deleted."""
        with suppress(StoreDamaged), decoding():  # A damaged one is replaced, as if there were none.
            for data in self._snapshot.rows.get([self._row]).values():
                self._stored = PromptState.from_json(unpack(data))
        if self._stored is None:
            return None
        cut = self._stored.cut
        anchors = {cut.start, *(each.turn for each in cut.truncations)} - {0}
        return self._stored if len(self._snapshot.stored_entries(anchors)) == len(anchors) else None

    def unsaved(self) -> PromptState | None:
        """The state of this process's last prompt, if saving it failed and no other has been saved since."""
        stored, unsaved = _unsaved.get(self._unsaved_key, (None, None))
        return unsaved if stored == self._stored else None

    def read_copy(self, kind: str) -> JSONObject:
        """The body of the text copy with this name. It is empty if there is none."""
        if kind not in self._copies:
            copy = self._log.attachment(self._snapshot, "prompt", self._name, kind)
            self._copies[kind] = copy.body if copy else {}
        return self._copies[kind]

    def save(
        self,
        space_store: SpaceStore,
        state: PromptState,
        copies: Mapping[str, TextCopy],
        also: Callable[[Transaction], None],
    ) -> None:
        """Writes only if something has changed, and then with `also`. A refused write does not fail the prompt."""
        changed = {kind: copy for kind, copy in copies.items() if copy.body != self.read_copy(kind)}

        def decide(tx: Transaction) -> None:
            if not self._log.header(tx):
                return  # The chat was cleared, or the space erased, while the prompt was packed.
            if self._stored is None:
                self._register(tx)
            tx.rows.put(self._row, pack(state.to_json()))
            for kind, copy in changed.items():
                self._save_copy(tx, kind, copy)
            also(tx)

        _unsaved.pop(self._unsaved_key, None)
        try:
            if changed or state != self._stored:
                space_store.write(decide)
        except StoreError as error:
            log.warning(
                "The prompt's state was not saved, so the next may miss a provider's cache. %s", error
            )
            _unsaved[self._unsaved_key] = (self._stored, state)
            if len(_unsaved) > _MAX_UNSAVED:
                _unsaved.popitem(last=False)

    def _save_copy(self, tx: Transaction, kind: str, copy: TextCopy) -> None:
        seqs = {source.seq for source in copy.sources}
        sources = tx.stored_entries(seqs)
        if copy.body and len(sources) == len(seqs):
            conditions = [KeepCondition.on(sources)]
            self._log.attach(
                tx, "prompt", self._name, kind, type="prompt", body=copy.body, conditions=conditions
            )
        else:
            tx.forget(list(self._log.attachments(tx, "prompt", self._name, kind)))

    def _register(self, tx: Transaction) -> None:
        """Adds this state to the chat's list, and drops the oldest ones.

        Otherwise a budget that differs on every call would fill the store.
        """
        row = self._log.state_key("prompts")
        names = list(dict.fromkeys([*(tx.value(row) or ()), self._name]))
        for name in names[:-_MAX_PROMPT_STATES]:
            tx.rows.delete(self._log.state_key("prompt", name))
            tx.rows.delete(self._log.state_key("prompt", name, _SETTINGS))
            tx.forget(list(self._log.attachments(tx, "prompt", name)))
        budget, format, policy = self._settings
        settings = [budget, format, policy and policy_settings(policy)]
        tx.set_value(self._log.state_key("prompt", self._name, _SETTINGS), settings)
        tx.set_value(row, names[-_MAX_PROMPT_STATES:])


def policy_settings(policy: Policy) -> JSONObject:
    """A policy's class name as `type`, and its settings that differ from the defaults. Its model is left out."""
    own = (each for each in fields(policy) if each.name not in ("model", "timeout"))
    changed = {each.name: value for each in own if (value := getattr(policy, each.name)) != each.default}
    return {"type": type(policy).__name__} | changed


def used_settings(log: ChatLog, snapshot: Snapshot) -> list[list[Any]]:
    """The budget, format and `policy_settings` of each of the chat's saved prompt states, newest state first."""
    names = snapshot.value(log.state_key("prompts")) or ()
    keys = [log.state_key("prompt", name, _SETTINGS) for name in reversed(names)]
    rows = snapshot.rows.get(keys)
    return [parse(rows[each]) for each in keys if each in rows]
