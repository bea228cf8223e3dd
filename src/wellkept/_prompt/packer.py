"""Building one prompt. Start at `pack`.

It loads the state of the last prompt (state.py) and the history (history.py), shares out the budget
(layout.py), saves the new state, and writes the messages for the provider. It keeps the start of the prompt the
same as last time for as long as it can, so that the provider's cache hits.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from wellkept._base.errors import BudgetExceeded
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest
from wellkept._engine.store import SpaceStore
from wellkept._engine.transaction import Transaction
from wellkept._memory.profile import Profile, ProfileItem
from wellkept._memory.superseding import without_withheld
from wellkept._memory.view import ChatView
from wellkept._messages.message import encodable
from wellkept._messages.rendering import render
from wellkept._messages.steps import Omission, Step
from wellkept._messages.tokens import Count, cost
from wellkept._prompt import recalling
from wellkept._prompt.history import fingerprint, is_thinking, load_history
from wellkept._prompt.layout import Planner, Preamble, PromptLayout, PromptSummary, fit_preamble
from wellkept._prompt.omissions import dropped_per_turn, omitted_messages
from wellkept._prompt.parts import PartSections
from wellkept._prompt.previews import preview_history
from wellkept._prompt.profile import ProfileChoice, short_ids
from wellkept._prompt.queries import default_query
from wellkept._prompt.quoting import cached_quotations
from wellkept._prompt.request import PromptRequest
from wellkept._prompt.state import Cut, PinnedHit, PromptState, PromptStateStore, TextCopy
from wellkept._prompt.window import Turn
from wellkept._search.query import Hit, Query
from wellkept._secrets.redaction import mask_summary

_MAX_SUMMARY_LAG = 10
"""When the summary in the prompt is this many turns behind the newest one, the prompt is laid out anew."""
_SUMMARY_COPY = "summary"

Bookkeeping = Callable[[Transaction, Sequence[Hit]], None]
"""It is given the hits that the prompt quotes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """A prompt that is valid for its provider and within its budget. `Chat.context` returns it.

    Example:
        context = chat.context(budget=2000, system="You are a coding assistant.")
        reply = client.chat.completions.create(model=model, messages=context.messages)
    """

    messages: list[Any]
    """The messages to send. They are dicts, typed as `Any` so that each provider's SDK takes them as they are."""
    system: str
    """Anthropic's `system` parameter. In the other formats it is empty, and the text opens `messages`."""
    tokens: int
    """The size of the whole prompt, which is at most the budget."""
    parts: dict[str, int]
    """Where the tokens go: `system`, `notes_and_records`, `profile`, `summary`, `window` and `recalled`.

    It has `today` too, if that is on.
    """
    recalled: list[Hit]
    """What the prompt quotes, best first."""
    omitted: list[Omission]
    """What the prompt leaves out or shortens, and why."""
    query: str = field(default="", repr=False)
    """The text that was searched for. It is empty if nothing was, as for small talk."""
    window: tuple[str, ...] = field(default=(), repr=False)
    """The ids of the chat's own messages that the prompt shows, whole or shortened."""


def pack(
    view: ChatView,
    request: PromptRequest,
    *,
    space_stores: Sequence[SpaceStore],
    search: recalling.Search,
    count: Count,
    profile: Profile,
    where: JSONObject,
    bookkeeping: Bookkeeping,
) -> Context:
    """The prompt for the chat in `view`.

    `space_stores` are the spaces that `search` looks in, the chat's own first. `where` filters the profile. If the
    prompt's state is saved, `bookkeeping` adds its own writes to that commit.
    """
    counter = _counter(count, request.budget)
    choice = ProfileChoice(profile, view, where, request.budget, counter)
    try:
        with cached_quotations():
            return _Packer(view, request, counter, space_stores, choice).run(search, bookkeeping)
    except _DoesNotFit:
        # Packing stops counting at the budget. The error names the budget needed, so count again with no limit.
        unlimited = _counter(count, sys.maxsize)
        raise _Packer(view, request, unlimited, space_stores, choice).budget_error() from None


class _DoesNotFit(Exception):
    pass


@immutable
class _Recalled:
    """What a tool loop has recalled so far. `pinned` is None if this prompt must search."""

    searched_at: tuple[int, ...]
    pinned: Sequence[Hit] | None = None
    unfit: Sequence[Hit] = ()


class _Packer:
    """Builds one prompt. `last_state` is that of the prompt before, and `live` the steps of the newest turn."""

    def __init__(
        self,
        view: ChatView,
        request: PromptRequest,
        count: Count,
        space_stores: Sequence[SpaceStore],
        profile: ProfileChoice,
    ) -> None:
        self.view, self.request, self.count, self.space_stores = view, request, count, space_stores
        self.state_store = PromptStateStore(view, request)
        summary = view.summary
        self.newest_summary = (
            PromptSummary(mask_summary(summary.text), summary.through, summary.turns) if summary else None
        )
        self.last_state, self.shown_summary = self._load_last()
        self.cut = self.last_state.cut if self.last_state else Cut()
        summarised = self.shown_summary.through if self.shown_summary else 0
        load = preview_history if request.preview else load_history
        self.history = load(view, self.cut, summarised, request, count)
        self.live = self.history.turns[-1] if self.history.turns else []
        self.question_seq = self.live[0].seq if self.live else 0
        self.turn_state = (
            self.last_state if self.last_state and self.last_state.question == self.question_seq else None
        )
        unsaved = self.state_store.unsaved()
        self.last_sent_state = (
            unsaved if unsaved and unsaved.question == self.question_seq else self.turn_state
        )
        """The last prompt of this turn that the model is known to have been shown."""
        self.in_loop = self.turn_state is not None and any(step.uses_tools for step in self.live)
        self.search_digest = digest(request.query, request.filters, [each.partition for each in space_stores])
        self.dropped = dict(self.last_state.dropped) if self.last_state else {}
        if self.history.skipped:
            self.dropped[self.question_seq] = self.dropped.get(self.question_seq, 0) + self.history.skipped
        self.sections = PartSections(view, request)
        self.profile = profile
        self.profile_items: list[ProfileItem] = []

    def run(self, search: recalling.Search, bookkeeping: Bookkeeping) -> Context:
        found = self._pinned() or self._nothing_recalled()
        find = recalling.make_finder(self.view, search, lambda: self._query, self.request.budget, self.count)
        thinking_from = self.last_sent_state.thinking_from if self.last_sent_state else 0
        self._choose_profile([step for turn in self.history.turns for step in turn])
        planner = self._planner(find, found.pinned)
        layout = self._lay_out(planner, thinking_from)
        if len(layout.turns) < len(self.history.turns) and self._choose_profile(self.live):
            # The window was cut, so the cache misses anyway. The profile now takes all that it had held back.
            planner = self._planner(find, found.pinned)
            layout = self._lay_out(planner, thinking_from)
        if self._invalidates_thinking(planner, layout):
            thinking_from = self.view.snapshot.head.seq + 1
            layout = self._lay_out(planner, thinking_from)
        stale = self.profile.misleading(layout.hits, [*planner.preamble.steps, *layout.window])
        layout = replace(
            layout,
            hits=[hit for hit in layout.hits if hit.id not in stale],
            unfit=[*(hit for hit in layout.hits if hit.id in stale), *layout.unfit, *found.unfit],
        )
        steps = [*planner.preamble.steps, *layout.steps]
        left_out = omitted_messages(self.view, self.history, planner.preamble, layout, self.dropped)
        if self.live and not self.request.preview:
            state = self._prompt_state(layout, steps, thinking_from, found.searched_at)
            self.state_store.save(
                self.space_stores[0], state, self._copies(layout), lambda tx: bookkeeping(tx, layout.hits)
            )
        rendered = render(steps, self.request.provider)
        parts = _tokens_by_part(planner.preamble, layout, self.count)
        return Context(
            messages=rendered.messages,
            system=rendered.system,
            tokens=sum(parts.values()),
            parts=parts,
            recalled=list(layout.hits),
            omitted=[*left_out, *layout.omitted, *rendered.omitted],
            query=f"{self._query.earlier}\n{self._query.text}".strip(),
            window=tuple(dict.fromkeys(each.id for step in steps for each in step.messages if each.id)),
        )

    def budget_error(self) -> BudgetExceeded:
        """The error for a prompt that does not fit. It names a budget with which the same call succeeds."""
        request, count = self.request, self.count
        if self.view.overflow != "error":
            question = Turn(self.live, count).question
            needed = cost([Step.from_text("system", request.system or ""), *question], count)
            what = "The system text and the question need" if request.system else "The question needs"
            return BudgetExceeded(
                f"{what} at least {needed:,} tokens, and the budget is {request.budget:,}. "
                "Raise the budget, or shorten the text.",
                needed,
            )
        after = self.newest_summary.through if self.newest_summary else 0
        history = load_history(self.view, Cut(), after, replace(request, budget=sys.maxsize), count)
        cut = Cut(calls_condensed_before=self.question_seq if self.view.digests else 0)
        size = cost(PromptLayout(cut, self.newest_summary, history.shown_turns(cut, 0, count)).steps, count)
        opening = cost((step for step in history.opening if step.messages[0].said != request.system), count)
        # A part may be clipped to its share of the budget, but that only leaves more room for the rest.
        before = opening + cost(
            [Step.from_text("system", request.system or ""), *self.sections.unclipped()], count
        )
        return BudgetExceeded(
            f"The prompt needs at least {before + size:,} tokens, and the budget is {request.budget:,}. The "
            f"summary and the turns after it need total_tokens of {opening + size:,}, and it is "
            f"{self.view.ceiling:,}. Raise what is too low, keep fewer turns, or choose another overflow.",
            before + size,
        )

    def _load_last(self) -> tuple[PromptState | None, PromptSummary | None]:
        """The last prompt's state and summary. If a message that either needs was deleted, there is no state."""
        last = self.state_store.load()
        if last and not last.cut.summarised:
            return last, None
        if last and (held := self.state_store.read_copy(_SUMMARY_COPY)):
            return last, PromptSummary(held["text"], held["through"], held["turns"])
        return None, self.newest_summary

    def _pinned(self) -> _Recalled | None:
        """The last prompt's hits, if this one continues its tool loop with the same search and they are current."""
        last = self.turn_state
        if not (last and self.in_loop and last.search_digest == self.search_digest):
            return None
        hits = recalling.unpin([*last.pins, *map(PinnedHit, last.unfit)], self.space_stores, last.searched_at)
        if hits is None:
            return None
        hits, quoted = without_withheld(hits), {each.id for each in last.pins}
        unfit = [hit for hit in hits if hit.id not in quoted]
        return _Recalled(last.searched_at, [hit for hit in hits if hit.id in quoted], unfit)

    def _nothing_recalled(self) -> _Recalled:
        heads = [self.view.snapshot.head, *(each.read().head for each in self.space_stores[1:])]
        return _Recalled(tuple(head.seq for head in heads))

    def _choose_profile(self, window: Sequence[Step]) -> bool:
        """Chooses the profile's items to go with this window. Returns whether they have changed."""
        if not self.request.profile:
            return False
        shown = self.last_state.profile if self.last_state else ()
        # A tool loop keeps its items, unless the window is being cut.
        items = self.profile.again(shown) if self.in_loop and window is not self.live else None
        if items is None:
            items = self.profile.choose({each.id for step in window for each in step.messages}, shown)
        changed, self.profile_items = items != self.profile_items, items
        self.sections.show_profile(self.profile.text(items))
        return changed

    def _planner(self, find: recalling.Finder, pinned: Sequence[Hit] | None) -> Planner:
        view, request = self.view, self.request
        if self.in_loop:
            self.sections.use_copies(self.state_store)
        live = Turn(self.live, self.count) if self.live else None
        opening = fit_preamble(request, self.history.opening, self.sections, live, view.ceiling, self.count)
        if opening is None:
            raise _DoesNotFit
        return Planner(
            preamble=opening,
            overflow=view.overflow,
            count=self.count,
            find=find,
            pinned=pinned,
        )

    @cached_property
    def _query(self) -> Query:
        given = self.request.query
        return default_query(self.view, self.history.query) if given is None else Query(text=given)

    def _lay_out(self, planner: Planner, thinking_from: int) -> PromptLayout:
        """Keeps the last layout if it fits.

        Otherwise takes the newest summary, and cuts if that is not enough.
        """
        if self.last_state and not self.history.overflows and not self._summary_is_due():
            turns = self.history.shown_turns(self.cut, thinking_from, self.count)
            if layout := planner.without_cut(PromptLayout(self.cut, self.shown_summary, turns)):
                return layout
        updated = self._updated(thinking_from)
        if self.view.overflow == "error" and planner.size(updated) > planner.preamble.ceiling:
            raise _DoesNotFit
        return planner.without_cut(updated) or planner.with_cut(updated, deep=self.last_state is not None)

    def _summary_is_due(self) -> bool:
        if self.newest_summary is None or self.in_loop:
            return False
        return (
            self.shown_summary is None
            or self.newest_summary.turns - self.shown_summary.turns >= _MAX_SUMMARY_LAG
        )

    def _updated(self, thinking_from: int) -> PromptLayout:
        """A layout of all the turns that were read, with the newest summary and digests."""
        cut = replace(
            self.cut,
            calls_condensed_before=self.question_seq if self.view.digests else 0,
            summarised=bool(self.newest_summary),
        )
        turns = self.history.shown_turns(cut, thinking_from, self.count)
        through = self.newest_summary.through if self.newest_summary else 0
        turns = [turn for turn in turns[:-1] if turn.seq > through] + turns[-1:]
        if turns and (self.newest_summary or self.history.overflows):
            truncations = tuple(turn.truncation for turn in turns if turn.truncation)
            cut = replace(cut, start=turns[0].seq, truncations=truncations)
        return PromptLayout(cut, self.newest_summary, turns)

    def _invalidates_thinking(self, planner: Planner, layout: PromptLayout) -> bool:
        """Whether the provider would refuse this layout's thinking, because the prompt before it has changed."""
        if not self.request.provider.thinking_bound_to_prefix:
            return False
        steps = layout.steps
        if not any(is_thinking(part) for step in steps for part in step.parts):
            return False
        if last := self.last_sent_state:
            # Any reply after the first answered a later prompt, for which no state was saved.
            replies = [step for step in steps if step.seq > last.last_shown]
            unrecorded = any(is_thinking(part) for step in replies[1:] for part in step.parts)
            return (
                unrecorded
                or fingerprint([*planner.preamble.steps, *steps], last.last_shown) != last.fingerprint
            )
        # With no saved state, assume that the model saw the history as it is stored.
        plain = [step for turn in self.history.shown_turns(Cut(), 0, self.count) for step in turn.steps]
        seen = self.live[-1].seq - 1
        return not self.sections.is_empty or fingerprint(steps, seen) != fingerprint(plain, seen)

    def _prompt_state(
        self, layout: PromptLayout, steps: Sequence[Step], thinking_from: int, searched_at: tuple[int, ...]
    ) -> PromptState:
        state = PromptState(
            cut=layout.cut,
            question=self.question_seq,
            search_digest=self.search_digest,
            pins=recalling.pins(layout.hits),
            unfit=tuple(hit.id for hit in layout.unfit),
            searched_at=searched_at,
            thinking_from=thinking_from,
            dropped=tuple(dropped_per_turn(self.history, layout, self.dropped).items()),
            profile=short_ids(self.profile_items),
        )
        last = self.turn_state
        if last and not self.in_loop and (last.pins, last.search_digest) == (state.pins, state.search_digest):
            # An earlier position is safe, and keeps the state equal, which saves a write.
            state = replace(state, searched_at=last.searched_at)
        if not self.request.provider.thinking_bound_to_prefix:
            return state
        return replace(state, last_shown=self.live[-1].seq, fingerprint=fingerprint(steps, self.live[-1].seq))

    def _copies(self, layout: PromptLayout) -> dict[str, TextCopy]:
        copies = {} if self.in_loop else self.sections.copies()
        if layout.summary and self.view.summary:
            body = {
                "text": layout.summary.text,
                "through": layout.summary.through,
                "turns": layout.summary.turns,
            }
            copies[_SUMMARY_COPY] = TextCopy(body, [self.view.summary.stored_entry])
        return copies


def _counter(count: Count, budget: int) -> Count:
    """Counts each text once, and a huge one only until it is known to be over the budget."""
    enough = 16 * budget

    @cache
    def counted(text: str) -> int:
        if len(text) > enough and (start := count(encodable(text[:enough]))) > budget:
            return start
        return count(encodable(text)) if text else 0

    return counted


def _tokens_by_part(opening: Preamble, layout: PromptLayout, count: Count) -> dict[str, int]:
    summary, window = cost(layout.summary_steps, count), cost(layout.window, count)
    return {
        "system": cost(opening.steps, count) - sum(opening.part_tokens.values()),
        **opening.part_tokens,
        "summary": summary,
        "window": window,
        "recalled": cost(layout.steps, count) - summary - window,
    }
