"""The window: which turns a prompt shows, and how a turn that is too large is shortened.

Whole turns are dropped first, then the oldest steps of a turn, and only then is text clipped. The live turn is
the newest one, which the model is about to answer.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from wellkept._base.immutable import immutable
from wellkept._messages.message import Message, Opaque, Part, Text, Thinking, ToolCall, ToolResultPart
from wellkept._messages.rendering import with_arguments
from wellkept._messages.steps import Step
from wellkept._messages.tokens import CLIP_MARK, Count, arguments_cost, clip, cost, part_cost
from wellkept._prompt.state import TurnTruncation

CLIPPED = "it was clipped to fit the budget"
_MIN_USEFUL_TOKENS = 64

# Shares of the tokens that the window may use. A cut leaves it half empty, so the next cut is a long way off.
_AFTER_A_CUT = 0.5
_FULLEST_AFTER_A_CUT = 0.8
_BESIDE_A_TRUNCATED_LIVE_TURN = 0.25
_MIN_FOR_A_TRUNCATED_PAST_TURN = 0.15


@immutable
class Turn:
    """A person's message and the steps that follow it."""

    steps: Sequence[Step]
    count: Count
    truncation: TurnTruncation | None = None

    @property
    def seq(self) -> int:
        return self.steps[0].seq

    @property
    def question(self) -> list[Step]:
        """The person's message that opens the turn, if there is one."""
        return [step for step in self.steps[:1] if step.messages[0].is_human]

    @property
    def rest(self) -> Sequence[Step]:
        return self.steps[len(self.question) :]

    @property
    def latest(self) -> Sequence[Step]:
        """The newest tool calls with all that follows them, or else the last step."""
        return self.rest[max((n for n, step in enumerate(self.rest) if step.calls), default=-1) :]

    @cached_property
    def shown(self) -> list[Step]:
        """The steps as the prompt shows them, after any truncation."""
        if not self.truncation:
            return list(self.steps)
        _, resume, through, tokens = self.truncation
        older = [step for step in self.rest if resume <= step.seq <= through]
        newer = [step for step in self.rest if step.seq > through]
        clipped = clip_steps(older, tokens - cost(self.question, self.count), self.count)
        if clipped is not None:
            return self.question + clipped + newer
        return (clip_steps(self.question + older, tokens, self.count) or self.question + older) + newer

    @cached_property
    def tokens(self) -> int:
        return cost(self.shown, self.count)

    @cached_property
    def min_tokens(self) -> int:
        """The tokens needed for the question, the latest calls, and the start of each of their results."""
        parts = [part for step in self.latest for part in step.parts]
        bare = [
            step.map_parts(
                lambda part, _: replace(part, parts=()) if isinstance(part, ToolResultPart) else part
            )
            for step in self.latest
        ]
        starts = _MIN_USEFUL_TOKENS * sum(isinstance(part, ToolResultPart) for part in parts)
        return cost(self.question, self.count) + min(
            cost(self.latest, self.count), cost(bare, self.count) + starts
        )


def tokens(turns: Sequence[Turn]) -> int:
    return sum(turn.tokens for turn in turns)


def cut(turns: Sequence[Turn], room: int, *, deep: bool) -> list[Turn]:
    """The newest turns that fit in `room` tokens. A `deep` cut keeps fewer, to leave room for later turns."""
    if tokens(turns) <= room:
        return list(turns)
    *past, live = turns
    target = int(room * _AFTER_A_CUT) if deep else room
    fullest = int(room * _FULLEST_AFTER_A_CUT) if deep else room
    if live.tokens > room:
        kept = _newest(past, min(int(room * _BESIDE_A_TRUNCATED_LIVE_TURN), room - _unclipped(live, room)))
        spent = tokens(kept)
        return [*kept, _truncated_live(live, target - spent, fullest - spent, room - spent)]
    kept = _newest(past, target - live.tokens) or _newest(past[-1:], fullest - live.tokens)
    spare = (target if kept else max(target, (fullest + live.tokens) // 2)) - tokens(kept) - live.tokens
    if len(kept) < len(past) and spare >= max(_MIN_USEFUL_TOKENS, room * _MIN_FOR_A_TRUNCATED_PAST_TURN):
        kept = _truncated_past(past[-len(kept) - 1], spare, room) + kept
    return [*kept, live]


def _newest(turns: Sequence[Turn], room: int) -> list[Turn]:
    fitting = sum(total <= room for total in accumulate(turn.tokens for turn in reversed(turns)))
    return list(turns[len(turns) - fitting :])


def _unclipped(live: Turn, room: int) -> int:
    """The tokens that the live turn needs to keep its latest results whole, or its minimum if they cannot fit."""
    whole = cost([*live.question, *live.latest], live.count)
    return whole if whole <= room else live.min_tokens


def _truncated_live(turn: Turn, target: int, fullest: int, room: int) -> Turn:
    """Drops the oldest steps. The latest are clipped only if they cannot fit alone, and the question never is."""
    asked = cost(turn.question, turn.count)
    whole = asked + cost(turn.latest, turn.count)
    if whole <= room:
        return _keeping_newest(turn, max(whole, target))
    for size in (max(fullest, min(turn.min_tokens, room)), room):
        if clip_steps(turn.latest, size - asked, turn.count):
            return _keeping(turn, turn.latest, size)
    return _keeping(turn, (), room)


def _truncated_past(turn: Turn, size: int, room: int) -> list[Turn]:
    """The turn shortened to `size`, or nothing.

    A turn without tool calls is shortened only if it is too large for the whole window.
    """
    if turn.tokens <= room and not any(step.calls for step in turn.steps):
        return []
    truncated = _keeping_newest(turn, size)
    return [truncated] if truncated.tokens <= size else []


def _keeping_newest(turn: Turn, size: int) -> Turn:
    room = size - cost(turn.question, turn.count)
    totals = accumulate(cost([step], turn.count) for step in reversed(turn.rest))
    fitting = max(sum(total <= room for total in totals), 1)
    return _keeping(turn, turn.rest[-fitting:], size)


def _keeping(turn: Turn, steps: Sequence[Step], size: int) -> Turn:
    """The turn truncated to its question and these steps, in `size` tokens."""
    end = max(message.seq for step in turn.steps for message in step.messages)
    if not steps:
        resume = end + 1 if turn.rest else 0
    elif len(steps) < len(turn.rest):
        resume = steps[0].seq
    else:
        resume = turn.truncation.resume if turn.truncation else 0
    return replace(turn, truncation=TurnTruncation(turn.seq, resume, end, size))


def clip_steps(steps: Sequence[Step], tokens: int, count: Count) -> list[Step] | None:
    """The steps clipped to `tokens`, or None if they cannot fit at all.

    Tool results are clipped first, and the other parts only if too little of the results would be left. Signed
    thinking and a provider's own blocks cannot be clipped, and are the last to be dropped. Every clip is marked,
    and every call keeps its result.
    """
    if cost(steps, count) <= tokens:
        return list(steps)
    results_clipped = _clip_to_one_size(
        steps, tokens, count, lambda part: isinstance(part, ToolResultPart), _MIN_USEFUL_TOKENS
    )
    if results_clipped:
        return results_clipped
    signed = [
        step.without(lambda part: isinstance(part, Thinking) and not part.sealed, CLIPPED) for step in steps
    ]
    bare = [step.without(lambda part: not _is_clippable(part), CLIPPED) for step in steps]
    return _clip_to_one_size(signed, tokens, count, _is_clippable, _MIN_USEFUL_TOKENS) or _clip_to_one_size(
        bare, tokens, count, _is_clippable, count(CLIP_MARK) + 6
    )


def _is_clippable(part: Part) -> bool:
    return not isinstance(part, Thinking | Opaque)


def _clip_to_one_size(
    steps: Sequence[Step], tokens: int, count: Count, clippable: Callable[[Part], bool], least: int
) -> list[Step] | None:
    """Clips the largest `clippable` parts to one size, the largest that fits. None if that is below `least`."""
    sizes = sorted(_clippable_tokens(part, count) for step in steps for part in step.parts if clippable(part))
    room = tokens - cost(steps, count) + sum(sizes)
    for index, size in enumerate(sizes):
        level = room // (len(sizes) - index)
        if size > level:
            break
        room -= size
    else:
        return list(steps) if room >= 0 else None
    if level < least:
        return None

    def clipped(part: Part, _: Message) -> Part:
        return (
            _clip_part(part, level, count)
            if clippable(part) and _clippable_tokens(part, count) > level
            else part
        )

    return [step.map_parts(clipped, CLIPPED) for step in steps]


def _clippable_tokens(part: Part, count: Count) -> int:
    """The share of a part's cost that clipping can save."""
    if isinstance(part, ToolResultPart):
        return sum(part_cost(each, count) for each in part.parts)
    return arguments_cost(part, count) if isinstance(part, ToolCall) else part_cost(part, count)


def _clip_part(part: Part, tokens: int, count: Count) -> Part:
    if isinstance(part, ToolCall):
        return with_arguments(part, _as_json(clip(part.arguments, tokens, lambda t: count(_as_json(t)))))
    if isinstance(part, ToolResultPart):
        return replace(part, parts=(_clipped_text(part.parts, tokens, count),))
    return _clipped_text((part,), tokens, count)


def _clipped_text(parts: tuple[Part, ...], tokens: int, count: Count) -> Text:
    # `clip` adds no mark if the words fit. But an image or a file beside them is lost, so the mark is added here.
    words = Message("tool", parts).text or "[" + ", ".join(part.type for part in parts) + "]"
    # Adding it copies the text, so a huge one is first cut where `clip` would stop reading it anyway.
    if len(words) > (ample := 32 * max(tokens - 1, 1)) and count(words[:ample]) >= tokens:
        words = words[:ample]
    return Text(clip(words + CLIP_MARK, tokens - 1, count))


def _as_json(start: str) -> str:
    return json.dumps({"clipped": start}, ensure_ascii=False)
