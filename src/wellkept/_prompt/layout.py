"""Sharing the budget between the system text, the parts, the summary, the window and what is recalled.

Nothing here reads or writes the store, except through the search function that `Planner` is given.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace

from wellkept._base.immutable import immutable
from wellkept._memory.policies import Overflow
from wellkept._messages.rendering import prefixed
from wellkept._messages.steps import Omission, Step
from wellkept._messages.tokens import CLIP_MARK, Count, clip, cost
from wellkept._prompt import window
from wellkept._prompt.excerpts import token_cost
from wellkept._prompt.parts import PartSections
from wellkept._prompt.quoting import recalled_block, summary_block
from wellkept._prompt.recalling import Candidates, Finder, dedupe, hits_that_fit
from wellkept._prompt.request import PromptRequest
from wellkept._prompt.state import Cut
from wellkept._prompt.window import CLIPPED, Turn, clip_steps
from wellkept._search.query import Hit

# Shares of the free tokens. Each cut leaves recall its usual share, and it gets more only while the window is short.
# When its least share no longer fits, the window is cut again.
_MIN_RECALL_SHARE, _USUAL_RECALL_SHARE = 0.15, 0.3
_MAX_FILL_WITH_EXTRA_RECALL = 0.75
_FULLEST_IN_A_SMALL_PROMPT, _AMPLE_RECALL = 0.95, 2000
"""Until recall has this many tokens, one more hit is worth more than spare room for a tool's result."""
_MOST_PINNED_AFTER_A_CUT = 0.5
"""A tool loop that fills the budget needs its own results more than the weaker hits, so those are dropped."""
_NO_ROOM = "it does not fit in recall's share of the budget"


@immutable
class Preamble:
    """The start of a prompt: the caller's system text, the chat's opening instructions, and the parts."""

    steps: list[Step]
    free: int
    """The tokens left for the summary, the window and what is recalled."""
    ceiling: int
    """How many of the free tokens the policy lets the summary and the window take."""
    live_tokens: int
    """How many of the free tokens are reserved for the live turn."""
    part_tokens: dict[str, int]
    """The tokens that each part takes, by its name."""


def fit_preamble(
    request: PromptRequest,
    opening: list[Step],
    sections: PartSections,
    live: Turn | None,
    ceiling: int | None,
    count: Count,
) -> Preamble | None:
    """The preamble, clipped to leave room for the live turn.

    None if the caller's system text and the question do not fit, since those are never clipped.
    """
    system = [Step.from_text("system", request.system or "")]
    free = request.budget - cost(system, count)
    asked = cost(live.question, count) if live else 0
    if asked > free:
        return None
    least = min(live.min_tokens, asked + (free - asked) * 3 // 4) if live else 0
    opening = [step for step in opening if step.messages[0].said != request.system]
    if cost(opening, count) > free - least:
        clipped = clip_steps(opening, min(request.budget // 2, free - least), count)
        opening = clipped or [step.without(lambda _: True, CLIPPED) for step in opening]
    free -= cost(opening, count)
    parts = sections.fit(free - least, count)
    part_tokens = {name: cost(steps, count) for name, steps in parts.items()}
    blocks = [step for steps in parts.values() for step in steps]
    free -= sum(part_tokens.values())
    allowed = free if ceiling is None else min(free, max(ceiling - cost(opening, count), least))
    return Preamble([*system, *opening, *blocks], free, allowed, least, part_tokens)


@immutable
class PromptSummary:
    """The summary as a prompt shows it. It covers `turns` turns, up to the `seq` in `through`."""

    text: str
    through: int
    turns: int


@immutable
class PromptLayout:
    """All that follows the preamble: the summary, the window of turns, and the recalled hits."""

    cut: Cut
    summary: PromptSummary | None
    turns: Sequence[Turn]
    hits: Sequence[Hit] = ()
    unfit: Sequence[Hit] = ()
    """The hits for which there is no room."""

    @property
    def omitted(self) -> list[Omission]:
        omitted = []
        if self.summary and (not self.summary.text or self.summary.text.endswith(CLIP_MARK)):
            omitted.append(Omission(None, "summary", CLIPPED))
        return omitted + [Omission(hit.id, f"recalled {hit.type}", _NO_ROOM) for hit in self.unfit]

    @property
    def summary_steps(self) -> list[Step]:
        return [_summary_step(self.summary.text)] if self.summary else []

    @property
    def window(self) -> list[Step]:
        return [step for turn in self.turns for step in turn.shown]

    @property
    def steps(self) -> list[Step]:
        """All of it in order, with what was recalled attached to the question."""
        if not self.hits:
            return self.summary_steps + self.window
        past = [step for turn in self.turns[:-1] for step in turn.shown]
        live = self.turns[-1].shown if self.turns else []
        block = recalled_block(self.hits)
        if live and live[0].messages[0].is_human:
            asked = replace(live[0], messages=(prefixed(live[0].messages[0], block),))
            return [*self.summary_steps, *past, asked, *live[1:]]
        return [*self.summary_steps, *past, Step.from_text("user", block), *live]


@immutable
class Planner:
    """Divides the tokens that the preamble leaves between the summary, the window and recall.

    `pinned` are the hits that a tool loop reuses from its last prompt. If it is None, `find` searches for new
    ones.
    """

    _: KW_ONLY
    preamble: Preamble
    overflow: Overflow
    count: Count
    find: Finder
    pinned: Sequence[Hit] | None

    def without_cut(self, layout: PromptLayout) -> PromptLayout | None:
        """The layout with hits added, or None if it does not fit without a cut."""
        size = self.size(layout)
        if size > self.preamble.ceiling:
            return None
        found, spare = self._found(layout), self.preamble.free - size
        least = self._recall_reserve(layout, _MIN_RECALL_SHARE)
        if spare < least and spare < token_cost(found.that_fit(least, self.count), self.count):
            return None
        return self._with_hits(layout, found) if self._best_hit_reserve(found) <= spare else None

    def with_cut(self, whole: PromptLayout, *, deep: bool) -> PromptLayout:
        """Cuts the window to make room for recall, and then gives back to it what recall does not use."""
        most = int(self.preamble.free * _MOST_PINNED_AFTER_A_CUT)
        if self.pinned and token_cost(self.pinned, self.count) > most:
            fewer = replace(self, pinned=hits_that_fit(self.pinned, most, self.count)).with_cut(
                whole, deep=deep
            )
            return _with_chosen_hits(fewer, fewer.hits, self.pinned)
        reserve = self._recall_reserve(whole, _USUAL_RECALL_SHARE)
        layout = self._fitted(whole, reserve, deep)
        # A turn that was cut can be recalled, so a shorter window may have a different best hit.
        while (best := self._best_hit_reserve(found := self._found(layout))) > reserve:
            layout = self._fitted(whole, reserve := best, deep)
        layout = self._with_hits(layout, found)
        if (spent := token_cost(layout.hits, self.count)) >= reserve:
            return layout
        wider = self._fitted(whole, spent, deep)
        hits = found.hits if self.pinned is not None else dedupe(found.hits, wider.window)
        ids = {hit.id for hit in hits}
        return _with_chosen_hits(wider, [hit for hit in layout.hits if hit.id in ids], hits)

    def size(self, layout: PromptLayout) -> int:
        return cost(layout.summary_steps, self.count) + window.tokens(layout.turns)

    def _found(self, layout: PromptLayout) -> Candidates:
        return (
            self.find([*self.preamble.steps, *layout.window])
            if self.pinned is None
            else Candidates(self.pinned)
        )

    def _recall_reserve(self, layout: PromptLayout, share: float) -> int:
        """The tokens that the window must leave for recall. New hits never take tokens from the live turn."""
        free = self.preamble.free
        if self.overflow == "error":
            return 0
        if self.pinned is not None:
            return min(token_cost(self.pinned, self.count), free - self.preamble.live_tokens)
        needed = cost(layout.summary_steps, self.count) + window.tokens(layout.turns[-1:])
        return max(0, min(int(free * share), free - needed))

    def _best_hit_reserve(self, found: Candidates) -> int:
        """The tokens that the window must leave for the best new hit: the cost of what fits in a limit.

        The limit is the most that recall could get beside the shortest window. It depends on the budget and not
        on the window, so a hit that is quoted at one budget is quoted at every larger one.
        """
        if self.pinned is not None or self.overflow == "error":
            return 0
        limit = self._room_for_new_hits(self.preamble.live_tokens)
        return token_cost(found.best().that_fit(limit, self.count), self.count)

    def _room_for_new_hits(self, size: int) -> int:
        free = self.preamble.free
        usual = max(free * _USUAL_RECALL_SHARE, free * _MAX_FILL_WITH_EXTRA_RECALL - size)
        small = min(free * _FULLEST_IN_A_SMALL_PROMPT - size, _AMPLE_RECALL)
        return min(free - size, int(max(usual, small)))

    def _with_hits(self, layout: PromptLayout, found: Candidates) -> PromptLayout:
        size = self.size(layout)
        room = self.preamble.free - size
        if self.pinned is None:
            room = min(room, max(self._room_for_new_hits(size), self._best_hit_reserve(found)))

        def added_by(hits: Sequence[Hit]) -> int:
            """Counts the text as it will be sent, so that the packer finds that count in its cache."""
            return cost(replace(layout, hits=hits).steps, self.count) - size

        return _with_chosen_hits(layout, found.that_fit(room, self.count, added_by), found.hits)

    def _fitted(self, whole: PromptLayout, reserve: int, deep: bool) -> PromptLayout:
        room = min(self.preamble.free - reserve, self.preamble.ceiling)
        layout = replace(whole, summary=self._fitted_summary(whole, room))
        turns = window.cut(whole.turns, room - cost(layout.summary_steps, self.count), deep=deep)
        start = turns[0].seq if len(turns) < len(whole.turns) else whole.cut.start
        truncations = tuple(turn.truncation for turn in turns if turn.truncation)
        return replace(layout, turns=turns, cut=replace(whole.cut, start=start, truncations=truncations))

    def _fitted_summary(self, whole: PromptLayout, room: int) -> PromptSummary | None:
        if whole.summary is None:
            return None
        tokens = room - window.tokens(whole.turns)
        if self.overflow != "truncate_summary":
            tokens = max(tokens, min(room // 2, room - self.preamble.live_tokens))
        text = clip(whole.summary.text, tokens, lambda words: cost([_summary_step(words)], self.count))
        return replace(whole.summary, text=text)


def _with_chosen_hits(layout: PromptLayout, chosen: Sequence[Hit], found: Sequence[Hit]) -> PromptLayout:
    ids = {hit.id for hit in chosen}
    return replace(layout, hits=chosen, unfit=[hit for hit in found if hit.id not in ids])


def _summary_step(text: str) -> Step:
    return Step.from_text("user", text and summary_block(text))
