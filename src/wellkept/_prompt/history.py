"""Reading as much of a chat's log as a prompt can show, and converting it for the provider."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from wellkept._base.immutable import immutable
from wellkept._base.values import digest
from wellkept._engine.entry import StoredEntry
from wellkept._memory.turns import StoredTurn, joined, turns_backwards
from wellkept._memory.view import ChatView
from wellkept._messages.message import Message, Part, Text, Thinking, ToolCall, ToolResultPart
from wellkept._messages.providers.base import Provider
from wellkept._messages.rendering import convert_for_provider
from wellkept._messages.steps import Omission, Step, steps
from wellkept._messages.tokens import Count, clip
from wellkept._prompt.request import PromptRequest
from wellkept._prompt.state import Cut
from wellkept._prompt.window import Turn
from wellkept._secrets.redaction import mask_credentials

_OPENER = "[The conversation begins.]"
_ARGUMENT_TOKENS = 40
_RESULT_TOKENS = 60


@immutable
class History:
    """The messages that were read for one prompt, as steps. `opening` is the chat's opening instructions."""

    provider: Provider
    opening: list[Step]
    turns: list[list[Step]]
    """Oldest first. Each begins with what a person wrote, except perhaps the chat's very first."""
    overflows: bool
    """Whether reading stopped before it reached the cut, because these turns already exceed the budget."""
    query: str
    """The newest text that a person wrote."""
    seqs: list[int]
    """The `seq` of every message in `turns`."""
    skipped: int = 0
    """How many messages of the live turn a preview left unread, because they cannot fit."""

    def shown_turns(self, cut: Cut, thinking_from: int, count: Count) -> list[Turn]:
        """The turns as this cut shows them. Thinking before `thinking_from` followed a different prompt."""

        def past(step: Step) -> Step:
            step = _digest_calls(step, count) if step.seq < cut.calls_condensed_before else step
            return (
                step if self.provider.keeps_past_thinking else step.without(is_thinking, "its turn is over")
            )

        def live(step: Step) -> Step:
            stale = self.provider.thinking_bound_to_prefix and step.seq < thinking_from
            return step.without(is_thinking, "the prompt before it has changed") if stale else step

        turns = [[past(step) for step in turn] for turn in self.turns[:-1]]
        turns += [[live(step) for step in turn] for turn in self.turns[-1:]]
        truncations = {each.turn: each for each in cut.truncations}
        return [Turn(turn, count, truncations.get(turn[0].seq)) for turn in turns]


def load_history(view: ChatView, cut: Cut, after: int, request: PromptRequest, count: Count) -> History:
    """Reads the turns that come after both the cut and the `seq` in `after`."""
    after = max(after, cut.start - 1, *(each.seq for each in view.opening))
    stored_turns: list[StoredTurn] = []
    spent, overflows = 0, False
    for turn in turns_backwards(_newest_first(view, cut, after)):
        if stored_turns and turn[0].seq < view.start:
            break
        if overflows := spent > request.budget:
            break
        # A truncated turn leaves room for others however large it is. So may the live turn, once it is cut.
        if stored_turns and all(each.turn != turn[0].seq for each in cut.truncations):
            spent += _least_cost(turn, count, digests=view.digests)
        stored_turns.append(turn)
    log = joined(stored_turns)
    words = (each.message.said for each in reversed(log) if each.message.role == "user")
    query = next(filter(str.strip, words), "")
    opening, turns = _steps(view.opening, request.provider), _turns(log, request.provider, cut)
    return History(request.provider, opening, turns, overflows, query, [each.seq for each in log])


def is_thinking(part: Part) -> bool:
    return isinstance(part, Thinking)


def fingerprint(steps: Sequence[Step], through: int) -> str:
    """A digest of the steps up to the `seq` in `through`.

    It covers all system text too, because a provider that takes that text apart reads it first, wherever it was
    stored.
    """
    messages = (
        each for step in steps for each in step.messages if step.seq <= through or each.role == "system"
    )
    return digest([(each.id, len(each.parts), each.text) for each in messages if each.parts])


def _newest_first(view: ChatView, cut: Cut, after: int) -> Iterator[StoredEntry]:
    """The log, without the steps that a truncation dropped, so that a long tool loop is no slower than a short one."""
    gaps = [each for each in cut.truncations if each.resume and each.turn > after]
    starts = [after, *(each.resume - 1 for each in gaps)]
    yield from view.log.newest_first(view.snapshot, after=starts.pop())
    for start, gap in reversed(list(zip(starts, gaps, strict=True))):
        yield from reversed(_between(view, start, gap.turn))


def _between(view: ChatView, after: int, last: int) -> StoredTurn:
    return list(
        takewhile(lambda each: each.seq <= last, view.log.oldest_first(view.snapshot, after=after, page=32))
    )


def _least_cost(turn: StoredTurn, count: Count, *, digests: bool) -> int:
    """A lower bound on the tokens that the turn takes in a prompt."""
    results = () if digests else (result.text for each in turn for result in each.message.results)
    return sum(1 + count(each.message.said) for each in turn) + sum(map(count, results))


def _steps(log: Iterable[StoredEntry], provider: Provider, gaps_after: Collection[int] = ()) -> list[Step]:
    """Messages were left unread after each `seq` in `gaps_after`, so a reply there does not go on in the next."""
    messages = []
    for each in log:
        messages.append(each.message.placed(each.id, each.seq))
        if each.seq in gaps_after:
            messages.append(Message("system", (), seq=each.seq))
    late_formats = [provider.format] if provider.takes_late_results else []
    return [convert_for_provider(step, provider) for step in steps(messages, late_formats)]


def _turns(log: StoredTurn, provider: Provider, cut: Cut) -> list[list[Step]]:
    questions = {each.seq for each in log if each.message.is_human}
    turns: list[list[Step]] = []
    truncated = {each.turn for each in cut.truncations if each.resume}
    for step in _steps(log, provider, gaps_after=truncated - questions):
        if step.seq in questions or not turns:
            turns.append([])
        turns[-1].append(step)
    before_any_question = turns[0] if turns and turns[0][0].seq not in questions else []
    # The steps that a truncation dropped were not read, and the turn must open as it did when they were.
    if provider.user_speaks_first and any(
        step.messages[0].role != "system" or step.seq in truncated for step in before_any_question
    ):
        before_any_question.insert(0, Step.from_text("user", _OPENER, before_any_question[0].seq))
    return turns


def _digest_calls(step: Step, count: Count) -> Step:
    """Replaces each tool call with one line. Results are quoted, so they do not read as the model's words."""
    if not (step.calls or step.results):
        return step
    results = {result.call_id: result for result in step.results if not result.is_late}
    lines = [message.said for message in step.messages if message.role == "assistant" and message.said]
    lines += [_digest_line(call, results.get(call.id), count) for call in step.calls]
    lines += [f"[An earlier call went on. {_outcome(each, count)}]" for each in step.results if each.is_late]
    reply = Message("assistant", (Text("\n".join(lines)),), id=step.id, seq=step.seq)
    interjections = (replace(each, parts=(Text(each.said),)) for each in step.messages if each.role == "user")
    omission = Omission(step.id, "tool calls", "a digest stands in for them")
    return Step((reply, *interjections), (*step.omitted, omission))


def _digest_line(call: ToolCall, result: ToolResultPart | None, count: Count) -> str:
    arguments = " ".join(clip(mask_credentials(call.arguments), _ARGUMENT_TOKENS, count).split())
    return f"[Ran {call.name}({arguments}). {_outcome(result, count) if result else 'It went on running.'}]"


def _outcome(result: ToolResultPart, count: Count) -> str:
    outcome = json.dumps(clip(mask_credentials(result.text), _RESULT_TOKENS, count), ensure_ascii=False)
    return f"Tool {'error' if result.is_error else 'output'}: {outcome}"
