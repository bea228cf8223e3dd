"""The profile's part of a prompt: which items it shows, and how it keeps a replaced statement from misleading."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import cached_property

from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._memory.profile import Profile, ProfileItem
from wellkept._memory.superseding import replaced_in
from wellkept._memory.view import ChatView
from wellkept._messages.steps import Step
from wellkept._messages.tokens import FRAMING, Count
from wellkept._prompt.branches import Branch
from wellkept._prompt.quoting import section_block
from wellkept._search.query import Hit
from wellkept._secrets.redaction import mask_summary

NAME = "profile"
SHARE = Fraction(1, 5)
"""The most of the budget that the profile takes."""
_MAX_TOKENS = 1500
_MAX_MISFITS = 8
"""The search for an item that still fits ends after this many that do not."""
_ID_CHARS = 8
_HEADING = "What the user has said of themselves or asked for. Later messages override it."


@immutable
class ProfileChoice:
    """Chooses the items for one prompt.

    A change to the profile makes a provider's cache miss for all that follows it. So an item is held back while
    the message that said it is still in the window, where the model reads it anyway.
    """

    profile: Profile
    view: ChatView
    where: JSONObject | None
    budget: int
    count: Count

    @cached_property
    def items(self) -> list[ProfileItem]:
        """The current items that this chat may know, the most important first."""
        view, entries = self.view, list(self.profile.entries.values())
        without = Branch(view.log, view.snapshot).foreign(entries) if entries else set()
        if not view.recalls_itself:
            without |= {each.id for each in entries if each.chat == view.log.id}
        return self.profile.items(view.snapshot.now, self.where, without=frozenset(without))

    def choose(self, in_window: Collection[str], shown: Collection[str]) -> list[ProfileItem]:
        """The items that fit. `in_window` has ids of messages, and `shown` the last prompt's `short_ids`."""
        room = (
            min(int(self.budget * SHARE), _MAX_TOKENS) - FRAMING - self.count(section_block(NAME, _HEADING))
        )
        chosen, misfits = [], 0
        for item in self.items:
            if item.id[:_ID_CHARS] not in shown and any(source in in_window for source in item.sources):
                continue
            if len(item.text) <= 16 * room and (size := self._line(item)[1]) <= room:
                chosen.append(item)
                room -= size
            elif (misfits := misfits + 1) == _MAX_MISFITS:
                break
        return chosen

    def text(self, items: Sequence[ProfileItem]) -> str:
        """The items oldest first, so that a model can settle a conflict that the rules left standing."""
        lines = [self._line(item)[0] for item in sorted(items, key=lambda item: item.at)]
        return "\n".join([_HEADING, *lines]) if items else ""

    def _line(self, item: ProfileItem) -> tuple[str, int]:
        if (name := (item.id, item.at)) not in self.profile.lines:
            line = _line(item)
            self.profile.lines[name] = line, self.count(line + "\n")
        return self.profile.lines[name]

    def again(self, shown: Sequence[str]) -> list[ProfileItem] | None:
        """The last prompt's items, for a tool loop. None if one of them is no longer current."""
        current = {item.id[:_ID_CHARS]: item for item in self.items}
        return [current[name] for name in shown] if all(name in current for name in shown) else None

    def misleading(self, hits: Sequence[Hit], others: Sequence[Step]) -> set[str]:
        """The ids of the hits that quote a replaced statement, where the prompt lacks the one that replaced it."""
        stale = replaced_in(hits, self.items)
        if not stale:
            return set()
        texts = [text for hit in hits for text in (hit.passage, *hit.other_passages)]
        texts = [
            _one_line(each) for each in (*texts, *(one.said for step in others for one in step.messages))
        ]
        ids = {hit.id for hit, new in stale if not any(_one_line(new.text) in text for text in texts)}
        # A hit that is left out may have held the new statement for another.
        return ids and ids | self.misleading([hit for hit in hits if hit.id not in ids], others)


def short_ids(items: Sequence[ProfileItem]) -> tuple[str, ...]:
    """What a prompt's state stores of its items. A part of each id is enough, and keeps the row small."""
    return tuple(item.id[:_ID_CHARS] for item in items)


def _line(item: ProfileItem) -> str:
    """One item, always on one line, so that its text cannot pose as another item."""
    text = _one_line(mask_summary(item.text) if item.sources else item.text)
    speaker = f" {_one_line(mask_summary(item.speaker))[:40]}:" if item.speaker else ""
    return f"[{item.at.date()}]{speaker} {text}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
