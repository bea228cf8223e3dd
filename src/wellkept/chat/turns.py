"""Where a log may be divided: between turns, and between the steps within one.

It looks only at neighbours, so it can read backwards and stop early. Pairing calls with their results by id, and
repairing what does not pair, is left to `messages.steps`.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, takewhile, tee

from wellkept.entries import Envelope
from wellkept.messages import Message
from wellkept.messages.parts import Thinking

Run = list[Envelope]
"""Consecutive messages, oldest first."""


def turns_backwards(newest_first: Iterable[Envelope]) -> Iterator[Run]:
    """Each is what a person wrote and all that followed it."""
    turn: Run = []
    for envelope in newest_first:
        turn.append(envelope)
        if envelope.message.is_human:
            yield turn[::-1]
            turn = []
    if turn:
        yield turn[::-1]


def turns_forwards(oldest_first: Iterable[Envelope]) -> Iterator[Run]:
    """What precedes the first person's message goes with the first turn."""
    turn: Run = []
    for envelope in oldest_first:
        if envelope.message.is_human and any(each.message.role != "system" for each in turn):
            yield turn
            turn = []
        turn.append(envelope)
    if turn:
        yield turn


def is_answered(turn: Run) -> bool:
    return turn[-1].message.role == "assistant" and not turn[-1].message.calls


def steps_backwards(newest_first: Iterable[Envelope]) -> Iterator[Run]:
    """Each is one message, or a model's reasoning and tool calls with their results."""
    step: Run = []
    for envelope in newest_first:
        if step and not _inseparable(envelope.message, step[-1].message):
            yield step[::-1]
            step = []
        step.append(envelope)
    if step:
        yield step[::-1]


def newest_within(runs: Iterable[Run], limit: int, size: Callable[[Run], int]) -> Run:
    """The messages of as many of these runs, given newest first, as stay within the limit together."""
    runs, measured = tee(runs)
    fitting = takewhile(lambda total: total <= limit, accumulate(map(size, measured)))
    return joined(run for _, run in zip(fitting, runs, strict=False))


def joined(newest_first: Iterable[Run]) -> Run:
    return [envelope for run in reversed(list(newest_first)) for envelope in run]


def _inseparable(older: Message, newer: Message) -> bool:
    if newer.results:
        return True
    unfinished = bool(older.calls) or all(isinstance(part, Thinking) for part in older.parts)
    return older.role == newer.role == "assistant" and unfinished
