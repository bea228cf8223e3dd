"""Counting the messages that a prompt leaves out, and saying why, for `Context.omitted`."""

from collections.abc import Mapping
from itertools import dropwhile, takewhile

from wellkept._memory.policies import NoHistory, Window
from wellkept._memory.view import ChatView
from wellkept._messages.steps import Omission
from wellkept._prompt.history import History
from wellkept._prompt.layout import Preamble, PromptLayout

_OVER_BUDGET = "they do not fit the budget"


def omitted_messages(
    view: ChatView, history: History, preamble: Preamble, layout: PromptLayout, before: Mapping[int, int]
) -> list[Omission]:
    """The messages before the window, and those that have left its turns. `before` is as in `dropped_per_turn`."""
    first = layout.turns[0].seq if layout.turns else view.snapshot.head.seq + 1
    total = (view.log.header(view.snapshot) or {}).get("messages", 0)
    unread = sum(count for turn, count in before.items() if turn >= first)
    earlier = total - len(view.opening) - sum(seq >= first for seq in history.seqs) - unread
    reasons = _reasons(view, preamble, layout, first, earlier) if earlier > 0 else {}
    dropped = sum(dropped_per_turn(history, layout, before).values())
    counted = [(count, "before the window", reason) for reason, count in reasons.items()]
    return [
        Omission(None, f"{count:,} message{'s' * (count != 1)} {where}", reason, count)
        for count, where, reason in [*counted, (dropped, "within a turn", _OVER_BUDGET)]
        if count > 0
    ]


def dropped_per_turn(history: History, layout: PromptLayout, before: Mapping[int, int]) -> dict[int, int]:
    """For each shortened turn, how many messages have left it. Those that left `before` were not read again."""
    return {
        each.turn: before.get(each.turn, 0) + sum(each.turn < seq < each.resume for seq in history.seqs)
        for each in layout.cut.truncations
        if each.resume
    }


def _reasons(
    view: ChatView, preamble: Preamble, layout: PromptLayout, first: int, earlier: int
) -> dict[str, int]:
    """How many of the `earlier` messages, which come before the `seq` in `first`, stay out for each reason."""
    opening_end = view.opening[-1].seq if view.opening else 0
    if not _any_between(view, opening_end, first):
        return {}  # They have expired, and count in the total only until they are swept.
    policy = type(view.policy).__name__
    if isinstance(view.policy, Window | NoHistory):
        cut = _allowed_before(view, first) if layout.cut.start > view.start else 0
        return {f"the {policy} policy hides them": earlier - cut, _OVER_BUDGET: cut}
    limit = (
        f"they do not fit the {policy} policy's limit" if preamble.ceiling < preamble.free else _OVER_BUDGET
    )
    if layout.summary is None:
        return {limit: earlier}
    if _any_between(view, max(opening_end, layout.summary.through), first):
        return {f"the summary stands in for the oldest; as for the rest, {limit}": earlier}
    return {"the summary stands in for them": earlier}


def _any_between(view: ChatView, after: int, before: int) -> bool:
    oldest = next(view.log.oldest_first(view.snapshot, after=after, page=4), None)
    return oldest is not None and oldest.seq < before


def _allowed_before(view: ChatView, first: int) -> int:
    """The messages of the whole turns in the policy's window that come before this `seq`."""
    window = view.log.oldest_first(view.snapshot, after=view.start - 1, page=64)
    older = takewhile(lambda each: each.seq < first, window)
    return sum(1 for _ in dropwhile(lambda each: not each.message.is_human, older))
