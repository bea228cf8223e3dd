"""The position of an agent's turn, and the transactions that advance it.

The chat's messages say nearly everything. Two more things are stored with them: a row that names the last tool call
to have started, and, while a call waits for a person, a checkpoint. The checkpoint is deleted if any message of its
turn is forgotten.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from wellkept._api.chat import Chat
from wellkept._base.errors import InvalidInput, NotFound, SecretRefused
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._learning.excerpts import REPLY
from wellkept._memory.turns import steps_backwards, turns_backwards
from wellkept._messages.message import ToolCall
from wellkept._messages.reading import is_item
from wellkept.tooling.arguments import ArgumentMismatch
from wellkept.tooling.toolbox import parsed_arguments

T = TypeVar("T")

INTERRUPTED = (
    "Error: this call was interrupted, and may or may not have taken effect. Check before repeating it."
)
_SUPERSEDED = "This call did not run: the person wrote a new message first."
_REFUSED = "This call did not run: the person refused it."
_WITHHELD = "This call ran, but its result is withheld: it holds what looks like a secret."
_PAUSE = "pause"


@dataclass(frozen=True, slots=True)
class Pause:
    """A tool call that waits for a person. The token resumes it once, from any process."""

    token: str
    """Pass it to `Agent.resume`."""
    tool: str
    """The name of the tool that the model called."""
    arguments: JSONObject = field(hash=False)
    """The arguments as the model sent them. They fit the tool's parameters."""
    question: str | None
    """What the tool asks, or None if the call needs approval."""


@immutable
class Position:
    """Where a turn stands: the chat's newest message, and the tool calls that are still open."""

    newest: StoredEntry
    unanswered: Sequence[tuple[str, ToolCall]]
    """The calls that have no result, each with a name that no other call in the store has."""
    checkpoint: JSONObject
    """What a person was asked about the next call, and any approval given. Empty if nobody was asked."""

    @property
    def call(self) -> ToolCall | None:
        return self.unanswered[0][1] if self.unanswered else None

    @property
    def call_name(self) -> str:
        return self.unanswered[0][0]

    @property
    def approved(self) -> bool:
        return "approved" in self.checkpoint

    @property
    def pause(self) -> Pause | None:
        if not self.call or not self.checkpoint or self.approved:
            return None
        try:
            arguments = parsed_arguments(self.call.arguments)
        except ArgumentMismatch:
            # A restore has redacted a secret in the arguments. The model will be told that they are invalid.
            return None
        return Pause(self.checkpoint["token"], self.call.name, arguments, self.checkpoint["question"])


class TurnProgress:
    """Reads and advances an agent's turn in one chat.

    A write that is given a `Position` does nothing if the chat has changed or been deleted since it was read.
    """

    def __init__(self, chat: Chat) -> None:
        self._writer = chat._writer
        self._log = self._writer.log
        self._started = self._log.state_key("started")

    def position(self) -> Position | None:
        """None if the chat is empty."""
        return self._position(self._writer.space_store.read())

    def say(self, message: JSONObject) -> None:
        """Starts a turn. Calls that the last turn left open first get a result that says so, and any pause ends."""

        def decide(tx: Transaction) -> None:
            position, started = self._position(tx), tx.value(self._started)
            calls = position.unanswered if position else ()
            results = [_result(call, INTERRUPTED if name == started else _SUPERSEDED) for name, call in calls]
            self._advance(tx, *results, message)

        self._write(decide)

    def reply(self, at: Position, message: JSONObject) -> None:
        """Stores the model's reply."""
        self._write_at(at, lambda tx: self._advance(tx, message))

    def start(self, at: Position) -> bool:
        """Claims the next call. False if another run started it, and has recorded no result."""

        def decide(tx: Transaction) -> bool:
            if not self._is_unchanged(tx, at) or tx.value(self._started) == at.call_name:
                return False
            tx.set_value(self._started, at.call_name)
            return True

        return self._write(decide)

    def finish(self, at: Position, text: str) -> None:
        """Records the result of the next call."""
        assert at.call
        call, words = at.call, at.checkpoint.get("approved")
        try:
            self._write_at(at, lambda tx: self._answer(tx, call, text, words))
        except SecretRefused:
            self._write_at(at, lambda tx: self._answer(tx, call, _WITHHELD, words))

    def pause(self, at: Position, question: str | None = None) -> None:
        """Makes the next call wait for an answer to `question`, or for approval if there is none."""
        filter_secrets = self._writer.core.filter_secrets

        def decide(tx: Transaction) -> None:
            turn = next(turns_backwards(self._log.newest_first(tx)))
            body = {
                "call": at.call_name,
                "token": secrets.token_hex(16),
                "question": filter_secrets(question, None),
            }
            self._log.attach(tx, _PAUSE, type="checkpoint", body=body, conditions=[KeepCondition.on(turn)])
            tx.rows.delete(self._started)

        self._write_at(at, decide)

    def resume(self, token: str, approve: bool | None, reply: str | None, tools: Collection[str]) -> None:
        """Spends the token and stores the person's answer, in one commit."""

        def decide(tx: Transaction) -> None:
            at = self._position(tx)
            if not (at and at.call and at.pause and at.pause.token == token):
                raise NotFound(
                    "No pause in this chat has that token. It was already resumed, a newer message ended it, "
                    "or its turn was forgotten."
                )
            _check_answer(at.pause, approve, reply)
            if approve and at.pause.tool not in tools:
                raise InvalidInput(
                    f"This run has no tool {at.pause.tool}. Pass resume the tools that run had."
                )
            if approve and (old := self._log.attachment(tx, _PAUSE)):
                body = at.checkpoint | {"approved": self._writer.core.filter_secrets(reply or "", None)}
                self._log.attach(tx, _PAUSE, type=old.type, body=body, conditions=old.conditions)
            else:
                self._answer(tx, at.call, _REFUSED if approve is False else "", reply)

        self._write(decide)

    def _position(self, snapshot: Snapshot) -> Position | None:
        step = next(steps_backwards(self._log.newest_first(snapshot, page=8)), None)
        if not step:
            return None
        calls = _unanswered(step)
        stored = self._log.attachment(snapshot, _PAUSE) if calls else None
        checkpoint = stored.body if stored and stored.body["call"] == calls[0][0] else {}
        return Position(step[-1], calls, checkpoint)

    def _answer(self, tx: Transaction, call: ToolCall, text: str, words: str | None) -> None:
        """Stores a call's result. The person's words also go in the metadata, which a tool cannot fake."""
        self._advance(tx, _result(call, _with_words(text, words)), **{REPLY: words} if words else {})

    def _advance(self, tx: Transaction, *messages: JSONObject, **metadata: str) -> None:
        """Appends messages, and ends any pause."""
        tx.forget(tx.follow([self._log.attachment_key(_PAUSE)], expired=True))
        self._writer.add(tx, [self._writer.stored_entry(each, tx.now, metadata) for each in messages])

    def _is_unchanged(self, tx: Transaction, at: Position) -> bool:
        now = self._position(tx)
        return now is not None and (now.newest.id, now.checkpoint) == (at.newest.id, at.checkpoint)

    def _write(self, decide: Callable[[Transaction], T]) -> T:
        return self._writer.core.write(self._writer.space_store, decide).result

    def _write_at(self, at: Position, decide: Callable[[Transaction], None]) -> None:
        self._write(lambda tx: decide(tx) if self._is_unchanged(tx, at) else None)


def _unanswered(step: Sequence[StoredEntry]) -> list[tuple[str, ToolCall]]:
    """A model may give two calls one id, or none, so results are counted off in order."""
    results = Counter(result.call_id for each in step for result in each.message.results)
    calls = []
    for each in _latest_reply(step):
        for index, call in enumerate(each.message.calls):
            results[call.id] -= 1
            if results[call.id] < 0:
                calls.append((f"{each.id}/{index}", call))
    return calls


def _latest_reply(step: Sequence[StoredEntry]) -> list[StoredEntry]:
    """The model's last reply. Calls in an earlier whole message count as answered, even with no results left."""
    replies = [each for each in step if each.message.role == "assistant"]
    return [each for each in replies if each is replies[-1] or is_item(each.body)]


def _check_answer(pause: Pause, approve: bool | None, reply: str | None) -> None:
    if pause.question is None and not isinstance(approve, bool):
        raise InvalidInput("This pause waits for approval. Pass approve=True or approve=False.")
    if pause.question is not None and (approve is not None or not reply):
        raise InvalidInput("This pause asks a question. Pass the answer as reply=, and no approve=.")


def _with_words(text: str, reply: str | None) -> str:
    return f"The person replied: {reply}\n{text}".rstrip() if reply else text


def _result(call: ToolCall, text: str) -> JSONObject:
    return {"role": "tool", "tool_call_id": call.id, "content": text}
