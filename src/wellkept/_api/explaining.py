"""Why a prompt does not hold something. Start at `Explainer.explain`.

It finds the entries that the caller means, and compares them with real previews of the prompt. It does not repeat the
packer's rules: a budget is named only after a prompt of that budget has been seen to hold the entry.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import Any, Literal, get_args

from wellkept._api.context_options import ContextOptions
from wellkept._base.immutable import immutable
from wellkept._base.patterns import sentences
from wellkept._engine.entry import STATEMENT, StoredEntry
from wellkept._engine.snapshot import ID, Snapshot
from wellkept._memory import memories
from wellkept._memory.chats import ChatLog
from wellkept._memory.profile import Profile, ProfileItem
from wellkept._memory.turns import turns_backwards
from wellkept._memory.view import ChatView
from wellkept._prompt.branches import Branch
from wellkept._prompt.explaining import Expected, Preview, Words, budget_that, without_questions
from wellkept._prompt.packer import Context
from wellkept._prompt.queries import default_query
from wellkept._runtime.copies import recently_forgotten
from wellkept._search.query import Hit, Query

# When several entries have the expected words, the one whose cause comes first here is explained.
Cause = Literal[
    "included", "in_part", "no_room", "replaced", "ranked_low", "policy", "not_found", "filtered", "private",
    "forgotten", "expired", "not_stored", "never_said",
]  # fmt: skip
_NOT_QUOTED = ("private", "forgotten", "expired")
_NOT_WHERE = "Its metadata does not match the prompt's `where`."
_DEEPEST_RANK = 1000
_MAX_OTHERS = 5
_MAX_QUOTED_CHARS = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """Whether a prompt holds something, and if it does not, why. `Chat.explain` returns it.

    Attributes:
        cause: "included", "in_part", "no_room", "ranked_low", "not_found", "policy", "filtered", "replaced",
            "private", "forgotten", "expired", "never_said", or "not_stored" where the store cannot tell the last
            three apart.
        reason: The cause in a few sentences, for people. It quotes nothing, and its wording may change.
        id: The entry that it is about, if one is stored.
        text: The part of that entry that was expected. It is empty if that is private, forgotten or expired,
            or is a summary that the prompt does not show.
        rank: The entry's place in the prompt's search, from 1, if the search finds it.
        budget: A larger budget with which the same call holds it, if one was found.
        replaced_by: The text that is true now, if the entry has been replaced.
        others: A few more entries with the expected words, or similar ones if none has them. It maps ids to texts.

    Example:
        why = chat.explain("allergic to peanuts", budget=300)
        print(why.cause, why.reason)
    """

    cause: Cause
    reason: str
    id: str | None = None
    text: str = ""
    rank: int | None = None
    budget: int | None = None
    replaced_by: str | None = None
    others: dict[str, str] = field(default_factory=dict)


@immutable
class Explainer:
    """Explains one prompt. It writes nothing."""

    _: KW_ONLY
    view: ChatView
    shared: Sequence[Snapshot]
    """The shared spaces that the prompt recalls from."""
    profile: Profile
    options: ContextOptions
    context: Context
    """The prompt, as it is with `budget`."""
    budget: int
    build: Callable[[int], Context]
    """Previews the prompt with a budget."""
    search: Callable[[Query], list[Hit]]
    """Searches where the prompt does."""

    def explain(self, expected: str) -> Explanation:
        """`expected` is an entry's id, or some of its words."""
        words = None if ID.fullmatch(expected) else Words(expected)
        candidates = self._with_words(words) if words else self._with_id(expected)
        judged = ((each, self._judge(each)) for each in candidates)
        best = heapq.nsmallest(_MAX_OTHERS + 1, judged, key=lambda pair: _order(*pair))
        in_system = words and any(map(words.all_in, sentences(self.options.get("system") or "")))
        if in_system and not best:
            return Explanation(cause="included", reason="It is in the prompt, in the system text.")
        if not best:
            return self._absent_words(expected) if words else self._absent_id(expected)
        (chosen, verdict), *rest = best
        if verdict.cause in ("in_part", "no_room", "ranked_low", "not_found"):
            verdict = self._with_budget(chosen, verdict)
        if chosen.is_echo:
            verdict = replace(
                verdict, reason=f"Only a question or its reply has those words. {verdict.reason}"
            )
        if in_system:
            verdict = replace(verdict, reason=f"{verdict.reason} The system text has those words too.")
        text = _quoted(chosen.text) if _may_quote(chosen, verdict) else ""
        others: dict[str, str] = {}
        for each, why in rest:
            # An item of the profile repeats its message, which would list the same words twice.
            repeats = any(each.text in known for known in (text, *others.values()))
            if _may_quote(each, why) and not repeats:
                others[each.entry.id] = _quoted(each.text)
        return replace(verdict, id=chosen.entry.id, text=text, others=others)

    # Finding what the caller means.

    def _with_id(self, id: str) -> Iterator[Expected]:
        for snapshot in (self.view.snapshot, *self.shared):
            unsaved = [self.profile.entries[id]] if id in self.profile.entries else []
            for entry in snapshot.find([id], expired=True) or unsaved:
                if entry.visible or entry.type == STATEMENT:
                    yield Expected(entry, snapshot, None)
                    return

    def _with_words(self, words: Words) -> Iterator[Expected]:
        """It reads every entry, because a ranked search may miss one, and skips private and expired ones."""
        own = self.view.snapshot
        listed = (self.profile.entries[each.id] for item in self._items for each in (item, *item.replaces))
        statements = ((each, own) for each in listed if each.type == STATEMENT)
        stored = (
            (each, snapshot)
            for snapshot in (own, *self.shared)
            for each in snapshot.arrivals(expired=True)
            if each.visible
        )
        # For each chat, whether its last turn so far asks about the words.
        asked: dict[str | None, bool] = {}
        for entry, snapshot in chain(stored, statements):
            has_words = words.all_in(entry.text)
            is_speech = entry.type == "message" and not entry.message.results
            if is_speech and entry.message.is_human:
                asked[entry.chat] = has_words and not words.all_in(without_questions(entry.text))
            is_echo = is_speech and asked.get(entry.chat, False)
            # The newest question and its answer usually name what the model lacked.
            if is_speech and entry.id in self._live_turn and (is_echo or entry.message.role == "assistant"):
                continue
            if has_words:
                yield Expected(entry, snapshot, words, is_echo)
            elif entry.path and words.all_in(f"{entry.path}\n{entry.text}"):
                yield Expected(entry, snapshot, None)

    def _absent_id(self, id: str) -> Explanation:
        if any(id in recently_forgotten(each) for each in (self.view.snapshot, *self.shared)):
            return Explanation(cause="forgotten", reason="It was forgotten. Only its id is still known.")
        return Explanation(
            cause="not_stored",
            reason="No entry here has that id. The store cannot tell whether it never had one, or whether the entry "
            "was forgotten, was trimmed or has expired.",
        )

    def _absent_words(self, expected: str) -> Explanation:
        found = self.search(Query(text=expected, k=_MAX_OTHERS + len(self._live_turn), for_prompt=True))
        similar = [hit for hit in found if hit.id not in self._live_turn][:_MAX_OTHERS]
        others = {hit.id: _quoted(hit.passage) for hit in similar}
        reason = (
            "No one entry has all of those words, leaving aside the newest question and its answer, and any "
            "shared space that the prompt does not include. "
        )
        advice = " It may have been said in other words: ask about one of the similar entries." * bool(others)
        if all(map(_has_lost_nothing, (self.view.snapshot, *self.shared))):
            reason += "Nothing has been deleted since this memory was begun, restored or last erased."
            return Explanation(cause="never_said", reason=reason + advice, others=others)
        reason += "Deleted text leaves no trace, so the store cannot tell whether it was never said, or was "
        reason += "forgotten, corrected, redacted, trimmed or has expired."
        return Explanation(cause="not_stored", reason=reason + advice, others=others)

    # Judging one entry.

    def _judge(self, expected: Expected) -> Explanation:
        """The cause, as far as it shows without trying other budgets."""
        entry, rank = expected.entry, self._ranks.get(expected.entry.id)
        if unreadable := self._unreadable(expected):
            return unreadable
        successor = self._successor(expected)
        if self._prompt.masks(expected):
            reason = "The prompt quotes it with a credential masked. A memory that you add is not masked."
            return Explanation(cause="filtered", reason=reason, rank=rank)
        if place := self._prompt.place_of(expected):
            later = " A later statement has replaced it." * bool(successor)
            return Explanation(cause="included", reason=f"{place}{later}", rank=rank, replaced_by=successor)
        if expected.is_withheld:
            reason = "It was forgotten from the profile, or corrected. Its message stays, but it is never recalled."
            return Explanation(cause="forgotten", reason=reason)
        if successor is not None:
            reason = "It was replaced by a later one." if successor else "It is marked as no longer true."
            return Explanation(cause="replaced", reason=reason, rank=rank, replaced_by=successor or None)
        if self._prompt.has_part_of(expected):
            reason = "Only a part of it is in the prompt."
            if expected.words:
                reason = "The prompt has another part of the same entry, but not those words."
            return Explanation(cause="in_part", reason=reason, rank=rank)
        return self._barred(expected) or self._outranked(entry)

    def _unreadable(self, expected: Expected) -> Explanation | None:
        entry, log = expected.entry, self.view.log
        if entry.expires_at and entry.expired(expected.snapshot.now):
            return Explanation(cause="expired", reason=f"It expired on {entry.expires_at.date()}.")
        if entry.type == "message":
            private = entry.private and not log.holds(entry)
        else:
            private = entry.chat not in (None, log.id) and ChatLog(str(entry.chat)).is_private(
                expected.snapshot
            )
        reason = "It was said in a private chat, which no other chat can recall."
        return Explanation(cause="private", reason=reason) if private else None

    def _successor(self, expected: Expected) -> str | None:
        """The text that replaced it. It is empty if that is gone, and None if nothing has replaced it."""
        entry = expected.entry
        for item in self._items:
            for old in item.replaces:
                if entry.id == old.id or (entry.id in old.sources and expected.is_about(old.text)):
                    return item.text
        if entry.id in self._ranks or entry.type == "message":
            return None  # A search can still find a past value, as for a question about the past.
        if entry.type == "memory" and entry.key is not None and entry.at <= expected.snapshot.now:
            current = memories.current_values(expected.snapshot, entry.key)
            return None if entry in current else "".join(each.text for each in current)
        return "" if entry.ended_at else None

    def _barred(self, expected: Expected) -> Explanation | None:
        """A rule that keeps the entry out at any rank."""
        entry, view = expected.entry, self.view
        in_this_chat = view.log.holds(entry)
        if not view.recalls_itself and (in_this_chat or entry.chat == view.log.id):
            reason = "The NoHistory policy hides this chat's earlier turns, from the window and from recall."
            return Explanation(cause="policy", reason=reason)
        if in_this_chat:
            return None
        if self._fails_where(entry):
            reason = _NOT_WHERE
        elif expected.snapshot is view.snapshot and self._branch.foreign([entry]):
            reason = "It belongs to another fork of this conversation."
        elif entry.type == STATEMENT and not self.options.get("profile", True):
            reason = "It is an item of the profile, and this prompt leaves the profile out."
        elif entry.type == "record":
            reason = "It is in a record. Records are not searched: a prompt shows those that `records` names."
        elif entry.type == "summary" and (entry.chat != view.log.id or not view.summary):
            reason = "It is in a chat's summary, which only that chat shows, under the RollingSummary policy."
        elif entry.key is not None and entry.at > expected.snapshot.now and entry.id not in self._ranks:
            reason = f"It is a value that only becomes true on {entry.at.date()}."
        else:
            return None
        return Explanation(cause="filtered", reason=reason)

    def _fails_where(self, entry: StoredEntry) -> bool:
        applies = entry.type not in ("record", "summary")
        return applies and not memories.matches(entry.metadata, self.options.get("where") or {})

    def _outranked(self, entry: StoredEntry) -> Explanation:
        rank, considered = self._ranks.get(entry.id), len(self._prompt.considered)
        if entry.id in self._prompt.considered:
            place = f", at rank {rank:,}" if rank else ""
            reason = f"The search found it{place}, but there was no room for it."
            return Explanation(cause="no_room", reason=reason, rank=rank)
        if entry.type in (STATEMENT, "summary"):
            part = "profile" if entry.type == STATEMENT else "summary"
            return Explanation(cause="no_room", reason=f"It is in the {part}, but there was no room for it.")
        if rank and self._prompt.has_words_of(entry):  # A hit that repeats another text is dropped.
            return Explanation(cause="included", reason="The same words are in the prompt.", rank=rank)
        if rank:
            reason = f"The search ranks it at {rank:,}, and the prompt chooses among the best {considered:,}."
            return Explanation(cause="ranked_low", reason=reason, rank=rank)
        if rank := self._ranks_of_weak_matches.get(entry.id):
            reason = f"The search ranks it at {rank:,}, and finds it too weak a match to quote."
            return Explanation(cause="ranked_low", reason=reason, rank=rank)
        if self._fails_where(entry):
            reason = _NOT_WHERE
        elif not self._query.text.strip():
            reason = "Nothing was searched for: the query is empty, or the newest message is small talk."
        else:
            reason = "It is stored, but the prompt's search does not find it."
        return Explanation(cause="not_found", reason=reason)

    def _with_budget(self, expected: Expected, verdict: Explanation) -> Explanation:
        """Adds a budget that holds the entry. For a message of this chat, that shows what kept it from the window."""
        preview = cache(lambda budget: Preview(self.build(budget), self._items))
        budget = budget_that(lambda each: bool(each.place_of(expected)), preview, self.budget)
        advice = f"A budget of {budget:,} holds it." if budget else "A larger budget does not help."
        cause, reason, entry = verdict.cause, verdict.reason, expected.entry
        if cause != "in_part" and self.view.log.holds(entry):
            fits = budget and entry.id in preview(budget).window
            if fits or budget_that(lambda each: entry.id in each.window, preview, self.budget, exact=False):
                cause, reason = "no_room", f"The budget has no room for it in the window. {reason}"
            elif self.view.policy is not None:
                name = type(self.view.policy).__name__
                cause = "no_room" if budget and cause == "no_room" else "policy"
                reason = f"The {name} policy keeps it out of the window. {reason}"
        elif cause != "in_part" and self._is_behind_an_item(expected):
            cause, reason = "no_room", f"It does not fit in the profile's share of the budget. {reason}"
        return replace(verdict, cause=cause, reason=f"{reason} {advice}", budget=budget)

    def _is_behind_an_item(self, expected: Expected) -> bool:
        """Whether it is a memory in the profile, or a message that an item came from."""
        entry = expected.entry
        own = (each for each in self._items if entry.id in (each.id, *each.sources))
        wanted = self.options.get("profile", True) and entry.type != STATEMENT
        return wanted and any(expected.is_about(each.text) for each in own)

    # What is read once for all the entries.

    @cached_property
    def _prompt(self) -> Preview:
        return Preview(self.context, self._items)

    @cached_property
    def _items(self) -> list[ProfileItem]:
        foreign = self._branch.foreign(list(self.profile.entries.values()))
        return self.profile.items(
            self.view.snapshot.now, self.options.get("where"), without=frozenset(foreign)
        )

    @cached_property
    def _branch(self) -> Branch:
        return Branch(self.view.log, self.view.snapshot)

    @cached_property
    def _live_turn(self) -> set[str]:
        newest = self.view.log.newest_first(self.view.snapshot)
        return {each.id for each in next(turns_backwards(newest), ())}

    @cached_property
    def _query(self) -> Query:
        view, given = self.view, self.options.get("query")
        said = (
            each.message.said for each in view.log.newest_first(view.snapshot) if each.message.role == "user"
        )
        query = default_query(view, next(filter(str.strip, said), "")) if given is None else Query(text=given)
        return replace(
            query,
            now=view.snapshot.now,
            k=_DEEPEST_RANK,
            where=self.options.get("where"),
            skip=frozenset(each.seq for each in view.snapshot.find(self._prompt.window)),
            skip_chat=None if view.recalls_itself else view.log.id,
        )

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """A deeper search may order the best hits a little differently, so those are ranked as the prompt did."""
        query = replace(self._query, for_prompt=True, relevant_only=bool(self.options.get("relevant_only")))
        considered = self._prompt.considered
        best = self._ranked(replace(query, k=len(considered))) if considered else []
        ids = dict.fromkeys([*best, *self._ranked(query)])
        return {id: rank for rank, id in enumerate(ids, 1)}

    @cached_property
    def _ranks_of_weak_matches(self) -> dict[str, int]:
        """They come after every hit that is good enough to quote."""
        ids = dict.fromkeys([*self._ranks, *self._ranked(self._query)])
        return {id: rank for rank, id in enumerate(ids, 1)}

    def _ranked(self, query: Query) -> list[str]:
        return [hit.id for hit in self._branch.search(self.search, query)]


def kept_for_reuse(values: Any) -> Any:
    """An option that may be an iterator, in a form that several prompts can read."""
    return list(values) if isinstance(values, Iterator) else values


def _order(expected: Expected, verdict: Explanation) -> tuple[object, ...]:
    """Sorts to the front the entry that the caller most likely means, and that came nearest to the prompt."""
    entry = expected.entry
    return (
        expected.is_echo,
        expected.words is None,  # Only its path has some of the words.
        expected.is_scattered,
        verdict.cause != "included",
        entry.type == "message" and entry.message.role != "user",
        not entry.searchable,
        get_args(Cause).index(verdict.cause),
        verdict.rank or _DEEPEST_RANK,
        -entry.seq,
    )


def _has_lost_nothing(snapshot: Snapshot) -> bool:
    """Every entry takes the next `seq`, so one that was deleted or rewritten leaves a gap."""
    redacted = [each.visible and "[redacted " in each.text for each in snapshot.arrivals(expired=True)]
    return len(redacted) == snapshot.head.seq and not any(redacted)


def _may_quote(expected: Expected, verdict: Explanation) -> bool:
    """A summary stays in its own chat's prompt, since it can repeat a sentence that was forgotten from the profile."""
    is_hidden_summary = expected.entry.type == "summary" and verdict.cause == "filtered"
    return verdict.cause not in _NOT_QUOTED and not is_hidden_summary


def _quoted(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}…"
