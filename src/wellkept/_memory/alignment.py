"""Comparing the history that a program sends with a chat's log, to find what is new. Nothing here does I/O.

Programs rarely send back exactly what was stored. They drop fields, tool calls and old turns, and they resend
messages that have since been deleted from the log. So the two are compared turn by turn, by what was said. `align`
tries a few likely offsets between them, and each try takes linear time.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

from wellkept._base.immutable import immutable
from wellkept._base.values import digest
from wellkept._engine.entry import StoredEntry
from wellkept._messages import quotations
from wellkept._messages.message import Media, Message

Kind = Literal["question", "reply", "result"]
FoundBy = Literal["caller", "turn", "message"]
"""Why a chat is compared: the caller named it, or a whole turn or one message of the history leads to it."""

_MATCH = 2
"""The score for a question or a reply that both sides have. It is also the least that identifies a chat."""
_TURNS_TO_LOCATE = 4
_PLACES_FOR_A_TURN = 3


class Compared:
    """A message, reduced to what stays the same when a program keeps it in a form of its own."""

    def __init__(self, message: Message | None, kind: Kind, entry: StoredEntry | None = None) -> None:
        self.message = message
        """None for a message that was deleted from the log. Only its place and its kind are known."""
        self.kind = kind
        self._entry = entry
        self.text = _text(message) if message else ""

    @classmethod
    def of(cls, message: Message, entry: StoredEntry | None = None) -> "Compared":
        kind: Kind = "question" if message.is_human else "reply" if message.role == "assistant" else "result"
        return cls(message, kind, entry)

    @cached_property
    def call_ids(self) -> list[str]:
        """Of the tool calls that it makes or answers."""
        if not self.message:
            return []
        return [each.id for each in self.message.calls] + [each.call_id for each in self.message.results]

    @property
    def may_be_redacted(self) -> bool:
        """Whether its tool calls or results repeat another entry. Forgetting that entry changes them."""
        entry = self._entry
        return bool(entry and (entry.copies or quotations.has_recall_result(entry.message)))


def _text(message: Message) -> str:
    """Its words without white space, and a digest of each attachment."""
    media = [digest(part.address, part.data, part.text) for part in message.parts if isinstance(part, Media)]
    return "".join([*message.said.split(), *media])


@immutable
class Alignment:
    """How a history relates to a log."""

    kept: int
    """How many of the log's messages, from its start, the history agrees with."""
    new_from: int
    """The index of the history's first message that comes after those."""
    deleted: frozenset[int]
    """The indexes of the history's messages that were deleted from the log. They must not be stored again."""
    continues: bool
    """Whether the log has no message after the kept ones."""
    score: int
    is_exact: bool
    """Whether it continues the log, and the log has every turn and reply of it. No other chat can fit better."""

    @property
    def rank(self) -> tuple[int, bool, int]:
        return self.score, self.continues, self.new_from


@dataclass(slots=True)
class _ComparedTurn:
    start: int
    question: Compared | None
    """None for the messages that come before the first question."""
    steps: list[Compared] = field(default_factory=list)

    @property
    def steps_start(self) -> int:
        return self.start + (self.question is not None)

    @property
    def end(self) -> int:
        return self.steps_start + len(self.steps)

    @property
    def answer(self) -> str:
        return "".join([each.text for each in self.steps if each.kind == "reply"])


def align(history: Sequence[Compared], log: Sequence[Compared], found_by: FoundBy) -> Alignment | None:
    """The best way to read `history` as a version of `log`, or None if it is another conversation.

    Args:
        history: What the program sent, without system messages.
        log: The chat's newest turns, with a place for each deleted message.
        found_by: The better the reason to compare this chat, the less must match.
    """
    sent, stored = _turns(history), _turns(log)
    best: Alignment | None = None
    for offset in _offsets(sent, stored) if sent and stored else ():
        found = _Comparison(sent, stored, offset, found_by).run()
        if found and (best is None or found.rank > best.rank):
            best = found
    return best


def _turns(messages: Sequence[Compared]) -> list[_ComparedTurn]:
    turns: list[_ComparedTurn] = []
    for index, each in enumerate(messages):
        if each.kind == "question":
            turns.append(_ComparedTurn(index, each))
            continue
        if not turns:
            turns.append(_ComparedTurn(index, None))
        turns[-1].steps.append(each)
    return turns


def _offsets(sent: Sequence[_ComparedTurn], stored: Sequence[_ComparedTurn]) -> list[int]:
    """How many turns the program may have trimmed: none, enough to end with the log, or as its questions suggest."""
    offsets = [0, len(stored) - len(sent) + 1, len(stored) - len(sent)]
    for index in dict.fromkeys([*range(len(sent))[::-1][:_TURNS_TO_LOCATE], 0]):
        offsets += [place - index for place in islice(_places(sent[index], stored), _PLACES_FOR_A_TURN)]
    return list(dict.fromkeys(offsets))


def _places(turn: _ComparedTurn, stored: Sequence[_ComparedTurn]) -> Iterator[int]:
    """The stored turns that have this turn's question, newest first. Where one side has none, its answer."""
    answer = turn.answer
    for place in reversed(range(len(stored))):
        other = stored[place].question
        if turn.question and other and other.message:
            if other.text == turn.question.text:
                yield place
        elif answer and answer == stored[place].answer:
            yield place


class _Comparison:
    """Compares each turn of the history with the log's turn at a fixed offset from it."""

    def __init__(
        self, sent: Sequence[_ComparedTurn], stored: Sequence[_ComparedTurn], offset: int, found_by: FoundBy
    ) -> None:
        self._sent, self._stored, self._offset, self._found_by = sent, stored, offset, found_by
        self._score = 0
        self._matched = False
        self._leading: list[_ComparedTurn] = []
        """Turns before the first that matches, such as a pinned first message or the program's own summary."""
        self._deleted: set[int] = set()
        self._parting: tuple[int, int] | None = None
        """Where the two part: `kept` and `new_from`."""

    def run(self) -> Alignment | None:
        for place, turn in enumerate(self._sent, self._offset):
            if place >= len(self._stored):
                self._part(self._stored[-1].end, turn.start)
                break
            if place < 0:
                self._leading.append(turn)
            else:
                self._compare(turn, self._stored[place])
        if not self._parting or not self._is_convincing():
            return None
        kept, new_from = self._parting
        continues = not any(each.message for each in _from(self._stored, kept))
        has_new_reply = any(each.kind == "reply" for each in _from(self._sent, new_from))
        is_exact = continues and not self._leading and not has_new_reply
        # A question that was answered before may be asked again, so it does not count towards a regeneration.
        is_regeneration = not continues and new_from > self._sent[-1].start
        score = self._score - _MATCH * is_regeneration
        return Alignment(kept, new_from, frozenset(self._deleted), continues, score, is_exact)

    def _compare(self, turn: _ComparedTurn, stored: _ComparedTurn) -> None:
        is_live = turn is self._sent[-1]
        same_question = _same_question(turn, stored, is_live)
        same = same_question and not is_live and _same_answer(turn, stored)
        if same and stored is not self._stored[-1]:
            self._count(turn, stored)
        elif same_question and self._compare_steps(turn, stored, same):
            pass
        elif self._matched or self._offset == 0 or is_live:
            self._part(stored.start, turn.start)
        else:
            self._leading.append(turn)

    def _compare_steps(self, turn: _ComparedTurn, stored: _ComparedTurn, same: bool) -> bool:
        """Compares a turn that may be unfinished, or have another reply. Returns False if it is some other turn."""
        known, kept = _common_steps(turn.steps, stored.steps)
        has_all = not any(each.message for each in stored.steps[kept:])
        if same and not (has_all and known < len(turn.steps)):
            self._count(turn, stored)
            return True
        if not (known or self._matched or self._is_placed(turn, stored, has_all)):
            return False
        self._count(turn, stored, replies_match=any(each.message for each in stored.steps[:kept]))
        self._part(stored.steps_start + kept, turn.steps_start + known)
        return True

    def _is_placed(self, turn: _ComparedTurn, stored: _ComparedTurn, has_all: bool) -> bool:
        """Whether one equal question is enough. In the middle of a chat it is not: "yes" is said in many."""
        is_retry = (
            has_all and stored is self._stored[-1] and bool(self._found_by == "caller" or self._leading)
        )
        return turn.question is not None and (self._offset == 0 or is_retry)

    def _count(self, turn: _ComparedTurn, stored: _ComparedTurn, replies_match: bool | None = None) -> None:
        """Scores a turn that matches, and notes which of its messages the log has deleted."""
        self._matched = True
        if turn.question and stored.question and stored.question.message:
            lacks_the_reply = replies_match is None and stored.steps and not turn.steps
            self._score += 1 if lacks_the_reply else _MATCH
        elif turn.question:
            self._deleted.add(turn.start)
        if replies_match is None:
            replies_match = bool(turn.answer) and turn.answer in stored.answer
        self._score += _MATCH * (replies_match and bool(turn.steps))
        if not all(each.message for each in stored.steps):
            pairs = _paired_steps(turn.steps, stored.steps)
            self._deleted |= {turn.steps_start + index for index, at in pairs if not stored.steps[at].message}

    def _part(self, kept: int, new_from: int) -> None:
        self._parting = self._parting or (kept, new_from)

    def _is_convincing(self) -> bool:
        """Whether enough matches. After turns that the log never had, one equal turn could be chance."""
        if self._score < _MATCH and not (self._matched and self._found_by != "message"):
            return False
        if not self._leading or self._score >= 4 * _MATCH:
            return True
        questions = [each.question for each in self._stored if each.question]
        known = {each.text for each in questions}
        unknown = sum(each.question.text not in known for each in self._leading if each.question)
        return unknown <= sum(not each.message for each in questions) + (self._found_by == "caller")


def _from(turns: Sequence[_ComparedTurn], start: int) -> Iterator[Compared]:
    """The messages from this index on."""
    for turn in turns:
        if turn.end > start:
            messages = [turn.question, *turn.steps] if turn.question else turn.steps
            yield from messages[max(start - turn.start, 0) :]


def _same_question(turn: _ComparedTurn, stored: _ComparedTurn, is_live: bool) -> bool:
    sent, kept = turn.question, stored.question
    if sent is None or kept is None:
        return sent is None
    if kept.message is None:
        return not is_live or bool(turn.steps)  # The model must see the question that it is to answer.
    if sent.text == kept.text:
        is_unanswered = is_live and not turn.steps  # Then even white space counts, as it does in code.
        return not (is_unanswered and sent.message and sent.message.said.strip() != kept.message.said.strip())
    # Programs add documents or images to the newest question, and keep it without them.
    return not is_live and _is_within(sent.text, kept.text) and _is_within(turn.answer, stored.answer)


def _same_answer(turn: _ComparedTurn, stored: _ComparedTurn) -> bool:
    """Only the replies' words count, since many programs drop or shorten the tool calls of finished turns."""
    return turn.answer in stored.answer or any(
        each.kind == "reply" and not each.message for each in stored.steps
    )


def _is_within(part: str, whole: str) -> bool:
    return bool(part) and part in whole


def _common_steps(sent: Sequence[Compared], stored: Sequence[Compared]) -> tuple[int, int]:
    """How many steps of each side there are, up to the last that both have."""
    pairs = _paired_steps(sent, stored)
    return (pairs[-1][0] + 1, pairs[-1][1] + 1) if pairs else (0, 0)


def _paired_steps(sent: Sequence[Compared], stored: Sequence[Compared]) -> list[tuple[int, int]]:
    """The indexes of equal steps, up to the first that the log lacks. The program may have left some out."""
    newest_reply = max((index for index, each in enumerate(sent) if each.kind == "reply"), default=-1)
    pairs: list[tuple[int, int]] = []
    start = 0
    for index, step in enumerate(sent):
        rest = range(start, len(stored))
        equal = (at for at in rest if _same_step(step, stored[at], is_newest=index > newest_reply))
        deleted = (at for at in rest if not stored[at].message and stored[at].kind == step.kind)
        if (found := next(equal, None)) is None and (found := next(deleted, None)) is None:
            break
        pairs.append((index, found))
        start = found + 1
    return pairs


def _same_step(step: Compared, stored: Compared, *, is_newest: bool) -> bool:
    sent, kept = step.message, stored.message
    if not (sent and kept) or step.kind != stored.kind or step.call_ids != stored.call_ids:
        return False
    if sent.results:  # Programs shorten old results to save tokens, and that is no edit.
        return not is_newest or sent.text == kept.text or stored.may_be_redacted
    if sent.calls:
        return _calls(sent) == _calls(kept) or stored.may_be_redacted
    if step.text or stored.text:
        return _is_within(step.text, stored.text)
    return (sent.raw.get("type"), sent.text) == (kept.raw.get("type"), kept.text)


def _calls(message: Message) -> list[tuple[str, object]]:
    return [(call.name, _parsed(call.arguments)) for call in message.calls]


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
