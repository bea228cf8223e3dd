"""What is stored so that a history can be traced to its chat. None of it holds text.

- A chat's *outline* lists the id and the kind of its newest messages. An id stays when its message is deleted. That
  is how a deleted message is recognised by its place, and not stored again.
- A *pointer* leads from the digest of one message's words to its chat. It is deleted with that message.
- The outline is also linked from two *endings*, of the chat's first turn and its last. An ending is a short checksum
  of a question and its reply together. The last finds the usual history with one read. Both stay when their messages
  are forgotten, since a history that has only forgotten messages could not be recognised otherwise.

Both are entries, so they expire with the messages, and are cleared, erased and exported like any other.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from wellkept._base.immutable import immutable
from wellkept._base.values import digest, ticks
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory.alignment import Alignment, Compared, FoundBy, Kind, align
from wellkept._memory.chats import ChatLog
from wellkept.storage.keys import key

MAX_OUTLINE = 2000
"""How many of a chat's newest messages a history is compared with."""
GENERATED = "g"
"""The letter of a reply that was seen coming from the model. A program may also write replies, as examples."""
LETTERS: dict[Kind, str] = {"question": "q", "reply": "a", "result": "t"}

_KINDS: dict[str, Kind] = {GENERATED: "reply", **{letter: kind for kind, letter in LETTERS.items()}}
_OUTLINE = "outline"
_POINTERS = key("slot", "history", "said")
_ENDINGS = key("slot", "history", "ending")
_OPENINGS = key("slot", "history", "opening")
_SLOT_LENGTH = 21
_DIGEST_LENGTH = 8
_CHATS_FOR_A_DIGEST = 4
_MAX_CHATS_TRIED = 12
_NEWEST_LOOKED_UP = 4
_SPARE_TURNS = 2


class Slot(NamedTuple):
    """One place in an outline."""

    letter: str
    id: str


class Outline:
    """One chat's outline, as of a snapshot. It also covers messages that were appended without a history."""

    def __init__(self, log: ChatLog, snapshot: Snapshot) -> None:
        self.log, self._snapshot = log, snapshot
        stored = log.attachment(snapshot, _OUTLINE)
        text = stored.body if stored else ""
        self.slots = [
            Slot(text[at], text[at + 1 : at + _SLOT_LENGTH]) for at in range(0, len(text), _SLOT_LENGTH)
        ]
        listed = {each.id for each in self.slots}
        newest = log.newest_first(snapshot, page=2 if stored else 64)
        others = list(islice(takewhile(lambda each: each.id not in listed, newest), MAX_OUTLINE))
        self.slots += [
            slot_of(each, generated=True) for each in reversed(others) if each.message.role != "system"
        ]

    def entries(self, slots: Iterable[Slot]) -> dict[str, StoredEntry]:
        """By id, the messages in these slots that the chat still has."""
        found = self._snapshot.find(each.id for each in slots)
        return {each.id: each for each in found if self.log.holds(each)}

    def align(self, history: Sequence[Compared], found_by: FoundBy) -> Alignment | None:
        """Reads only as many turns as the history has, unless those do not settle it."""
        if self._start_of_last(history, _SPARE_TURNS):
            found = self.align_with_end(history, found_by, _SPARE_TURNS)
            if found or len(history) == 1:
                return found
        return align(history, self._compared(0), found_by)

    def align_with_end(
        self, history: Sequence[Compared], found_by: FoundBy, spare: int = 0
    ) -> Alignment | None:
        """The exact alignment, if any, with as many of the last turns as the history has, and `spare` more."""
        start = self._start_of_last(history, spare)
        found = align(history, self._compared(start), found_by)
        return replace(found, kept=start + found.kept) if found and found.is_exact else None

    def _start_of_last(self, history: Sequence[Compared], spare: int) -> int:
        """The first slot of those turns, or 0 if the chat has no more."""
        turns = max(sum(each.kind == "question" for each in history) + spare, 1)
        questions = (
            at for at in reversed(range(len(self.slots))) if self.slots[at].letter == LETTERS["question"]
        )
        last = list(islice(questions, turns + 1))
        return last[turns - 1] if len(last) > turns else 0

    def _compared(self, start: int) -> list[Compared]:
        entries = self.entries(self.slots[start:])
        return [
            Compared.of(entry.message, entry)
            if (entry := entries.get(id))
            else Compared(None, _KINDS[letter])
            for letter, id in self.slots[start:]
        ]


def slot_of(message: StoredEntry, *, generated: bool) -> Slot:
    kind = Compared.of(message.message).kind
    return Slot(GENERATED if generated and kind == "reply" else LETTERS[kind], message.id)


@immutable
class Recognised:
    outline: Outline
    alignment: Alignment


def recognise(snapshot: Snapshot, history: Sequence[Compared]) -> Recognised | None:
    """The chat that fits a history best. The number of reads does not depend on how many chats there are.

    Of two that fit equally well, a private one comes second, so that a common turn does not lead into it.
    """
    fitting: list[tuple[tuple[int, bool, bool, int], Recognised]] = []
    tried: set[str] = set()
    for chat, found_by in _candidates(snapshot, history):
        if chat in tried:
            continue
        tried.add(chat)
        outline = Outline(ChatLog(chat), snapshot)
        if found := outline.align(history, found_by):
            is_open = not outline.log.is_private(snapshot)
            if found.is_exact and found.score and is_open:
                return Recognised(outline, found)
            fitting.append(
                ((found.score, found.continues, is_open, found.new_from), Recognised(outline, found))
            )
        if len(tried) == _MAX_CHATS_TRIED:
            break
    return max(fitting, key=itemgetter(0))[1] if fitting else None


def _candidates(snapshot: Snapshot, history: Sequence[Compared]) -> Iterator[tuple[str, FoundBy]]:
    """Chats that may fit, likeliest first."""
    newest = list(islice(endings(history), 2))
    for ending in newest:
        yield from ((chat, "turn") for chat in _chats_under(snapshot, _ENDINGS + key(ending)))
    spoken = [each for each in reversed(history) if each.text and each.kind != "result"]
    # The newest messages may be new or forgotten, so older ones are tried too, at doubling distances.
    distances = (_NEWEST_LOOKED_UP << power for power in range(len(spoken).bit_length()))
    sample = [
        *spoken[:_NEWEST_LOOKED_UP],
        *(spoken[at] for at in distances if at < len(spoken)),
        *spoken[-2:],
    ]
    found = [_chats_under(snapshot, prefix) for prefix in dict.fromkeys(map(_pointer_prefix, sample))]
    for chats in sorted(found, key=len):  # What few chats have said tells the most.
        yield from ((chat, "message") for chat in chats)
    for ending in dict.fromkeys([*newest, *list(endings(history))[-1:]]):
        yield from ((chat, "turn") for chat in _chats_under(snapshot, _OPENINGS + key(ending)))


def _chats_under(snapshot: Snapshot, prefix: str) -> list[str]:
    links = snapshot.scan_links(prefix, reverse=True, page=_CHATS_FOR_A_DIGEST)
    return [str(each.chat) for each in snapshot.linked(islice(links, _CHATS_FOR_A_DIGEST))]


def _pointer_prefix(message: Compared) -> str:
    return _POINTERS + key(digest(message.kind, message.text)[:_DIGEST_LENGTH])


def endings(history: Sequence[Compared]) -> Iterator[str]:
    """For each answered turn, newest first, the checksum of its question and its last reply."""
    reply = None
    for each in reversed(history):
        if each.kind == "reply":
            reply = reply or each
        elif each.kind == "question" and reply:
            yield digest(each.text, reply.call_ids or reply.text)[:_DIGEST_LENGTH]
            reply = None


def add_pointers(tx: Transaction, log: ChatLog, messages: Iterable[StoredEntry]) -> None:
    for message in messages:
        compared = Compared.of(message.message)
        if compared.text and compared.kind != "result":
            condition = replace(KeepCondition.on([message]), chats=(log.id,))
            pointer = StoredEntry(type="pointer", body="", at=tx.now, chat=log.id, conditions=(condition,))
            tx.add(pointer, {_pointer_prefix(compared) + key(*_order(tx), pointer.id): None})


def save_outline(
    tx: Transaction, log: ChatLog, slots: Sequence[Slot], newest: StoredEntry, ending: str | None
) -> None:
    """Stores the outline, to last as long as the `newest` message. Without an `ending`, it keeps the one it has."""
    name = log.attachment_key(_OUTLINE)
    condition = KeepCondition(expires_at=newest.expires_at, session=newest.session)
    body = "".join(map("".join, _newest_turns(slots)))
    outline = StoredEntry(type=_OUTLINE, body=body, at=tx.now, chat=log.id, conditions=(condition,))
    old = log.attachment(tx, _OUTLINE, expired=True)
    links = old.links if old else (name,)
    if ending:
        # Of chats with one ending, those that have no newer question yet are found first.
        is_answered = _KINDS[slots[-1].letter] == "reply"
        suffix = key(ending, int(is_answered), *_order(tx), digest(log.id))
        opening = next((each for each in links if each.startswith(_OPENINGS)), _OPENINGS + suffix)
        links = (name, opening, _ENDINGS + suffix)
    if old:
        tx.revise(old, replace(outline, id=old.id, seq=old.seq, links=links))
    else:
        tx.add(outline, dict.fromkeys(links))


def _order(tx: Transaction) -> tuple[int, int]:
    """Sorts links by age. The commit's number alone would not, since it starts again after a restore."""
    return ticks(tx.now), tx.head.number


def _newest_turns(slots: Sequence[Slot]) -> Sequence[Slot]:
    """About `MAX_OUTLINE` slots, starting with a question."""
    starts = range(len(slots) - MAX_OUTLINE, 0, -1)
    return slots[next((at for at in starts if slots[at].letter == LETTERS["question"]), 0) :]
