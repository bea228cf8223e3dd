"""Storing one call to a model, for a program that sends its own history: first what is new in it, then the reply.

`ModelCall` uses this. `_memory/alignment.py` decides what is new, and `_memory/histories.py` finds
the chat.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from threading import RLock
from weakref import WeakValueDictionary

from wellkept._api.chat import Chat
from wellkept._api.space import Space
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._engine.entry import StoredEntry, new_id
from wellkept._engine.transaction import Transaction
from wellkept._memory import histories
from wellkept._memory.alignment import Alignment, Compared
from wellkept._memory.chats import SUMMARY
from wellkept._memory.histories import GENERATED, LETTERS, Outline, Slot
from wellkept._messages.message import Message
from wellkept._messages.reading import accept, read

_MAX_STEM = 200
"""How much of a chat's id starts the id of the fork that keeps its replaced turns."""

_MAX_OVERLAP = 200
"""How far back a question may be whose call is still running."""
_REPLIES = (GENERATED, LETTERS["reply"])

_Placement = tuple[Chat, list[Slot], int, frozenset[int]]
"""Where a history goes: the chat, its outline so far, the index of the first new message, and the indexes to skip."""

_locks: "WeakValueDictionary[object, RLock]" = WeakValueDictionary()


@immutable
class _Addition:
    """Messages to store. A `Slot` among them keeps the place of one that was deleted."""

    items: Sequence[JSONObject | Slot]
    ending: str | None
    generated: bool = False


class NotContinued(Exception):
    """The end of a history is not the end of the chat that it was expected to continue. Nothing was stored."""


def chat_lock(target: Space | Chat) -> AbstractContextManager[object]:
    """Keeps this process's other calls from adding to a named chat between storing a question and packing its prompt.

    A space needs none, since a call that is overtaken there gets a chat of its own.
    """
    if isinstance(target, Space):
        return nullcontext()
    return _locks.setdefault((id(target._core), target._space_store.partition, target.id), RLock())


class Exchange:
    """One call to a model. Making it stores what is new in the history, in one commit.

    Args:
        target: The chat to use, or a space in which to find or start one.
        history: The program's messages, already accepted and read. There is at least one, and none is a system
            message.
        expected: The id of the chat that has the earlier turns, if `history` is only the last of what was sent.
    """

    def __init__(self, target: Space | Chat, history: Sequence[Message], expected: str | None) -> None:
        self._target, self._expected = target, expected
        self._core, self._space_store = target._core, target._space_store
        self._history = [Compared.of(self._filtered(each)) for each in history]
        self.chat, self._last = self._core.write(self._space_store, self._store_history).result

    def was_overtaken(self, shown: Sequence[str]) -> bool:
        """Whether another call added to the chat before the prompt was packed. `shown` has its messages' ids."""
        if not self._last or (shown and shown[-1] == self._last.id):
            return False
        newest = self.chat._log.newest_first(self._space_store.read(), page=1)
        last = next((each for each in newest if each.message.role != "system"), None)
        return bool(last and last.seq > self._last.seq)

    def store_reply(self, messages: Sequence[object]) -> None:
        """Stores the model's reply after the history. It does nothing if that has been deleted meanwhile."""
        reply = [self._filtered(read(accept(each))) for each in messages]
        ending = next(histories.endings([*self._history, *map(Compared.of, reply)]), None)
        addition = _Addition([each.raw for each in reply], ending, generated=True)
        if reply:
            self._core.write(self._space_store, lambda tx: self._store_reply(tx, addition))

    def _filtered(self, message: Message) -> Message:
        """The log has passed the filter for secrets, so what is compared with it must too."""
        body = self._core.filter_secrets(message.raw, accept)
        return message if body is message.raw or body == message.raw else read(body)

    def _store_history(self, tx: Transaction) -> tuple[Chat, StoredEntry | None]:
        if isinstance(self._target, Chat):
            self._target._writer.is_private(tx)  # Raises if the handle is private and the chat is not.
        if self._expected is not None:
            chat, slots, start, deleted = self._place_as_expected(tx, self._expected)
        elif isinstance(self._target, Chat):
            chat, slots, start, deleted = self._place_in_chat(tx, self._target)
        else:
            chat, slots, start, deleted = self._place_in_space(tx, self._target)
        items = [
            Slot(LETTERS[each.kind], new_id()) if index in deleted or not each.message else each.message.raw
            for index, each in enumerate(self._history[start:], start)
        ]
        ending = next(histories.endings(self._history), None)
        return chat, self._add(tx, chat, slots, _Addition(items, ending))

    def _place_as_expected(self, tx: Transaction, chat_id: str) -> _Placement:
        chat = self._target if isinstance(self._target, Chat) else self._target.chat(chat_id)
        outline = Outline(chat._log, tx)
        if not (found := outline.align_with_end(self._history, "message")):
            raise NotContinued
        return chat, outline.slots, found.new_from, found.deleted

    def _place_in_chat(self, tx: Transaction, chat: Chat) -> _Placement:
        outline = Outline(chat._log, tx)
        found = outline.align(self._history, "caller")
        if found and found.is_exact:
            return chat, outline.slots, found.new_from, found.deleted
        # The history may come from a fork of this chat, in which messages were forgotten too.
        elsewhere = histories.recognise(tx, self._history) if len(self._history) > 1 else None
        deleted = frozenset[int]().union(
            *(each.deleted for each in (found, elsewhere and elsewhere.alignment) if each)
        )
        if found is None:
            return chat, outline.slots, 0, deleted
        if found.continues:
            return chat, outline.slots, found.new_from, deleted
        is_only_turn = sum(each.letter == LETTERS["question"] for each in outline.slots) == 1
        is_repeat = found.new_from == len(self._history)
        if self._is_fork(outline, found) or (is_only_turn and is_repeat):
            return chat, self._rewind(tx, chat, outline, found.kept), found.new_from, deleted
        # The program sends a fixed opening, or nothing, before each new question.
        return chat, outline.slots, min(found.new_from, len(self._history) - 1), deleted

    def _place_in_space(self, tx: Transaction, space: Space) -> _Placement:
        """In the chat that the history continues, a fork of one, or a new one."""
        recognised = histories.recognise(tx, self._history)
        if recognised is None:
            return space.chat(_new_chat_id()), [], 0, frozenset()
        outline, found = recognised.outline, recognised.alignment
        if found.continues:
            return space.chat(outline.log.id), outline.slots, found.new_from, found.deleted
        branch = space.chat(_new_chat_id())
        if self._is_fork(outline, found) and self._fork(tx, outline, found.kept, branch):
            return branch, outline.slots[: found.kept], found.new_from, found.deleted
        return branch, [], 0, found.deleted

    def _is_fork(self, outline: Outline, found: Alignment) -> bool:
        """Whether the history is another version of this chat, and not a chat that only opens as this one does.

        Forks do not recall each other. So a greeting or examples that start every chat must not make them forks.
        """
        repeats_a_later_turn = (
            found.new_from == len(self._history)
            and sum(each.kind == "question" for each in self._history) > 1
        )
        return repeats_a_later_turn or _has_generated(outline.slots[: found.kept])

    def _fork(self, tx: Transaction, outline: Outline, kept: int, branch: Chat) -> bool:
        """Starts `branch` with the messages of the first `kept` slots. Returns False if they are all deleted."""
        if not (last := _newest_entry(outline, outline.slots[:kept])):
            return False
        branch._writer.start_from(tx, outline.log, last.id, before=False)
        histories.add_pointers(tx, branch._log, [last])
        histories.save_outline(tx, branch._log, outline.slots[:kept], last, None)
        return True

    def _rewind(self, tx: Transaction, chat: Chat, outline: Outline, kept: int) -> list[Slot]:
        """Moves all but the first `kept` slots to a fork, so that the caller's chat can go another way."""
        log, dropped = chat._log, outline.slots[kept:]
        self._fork(tx, outline, len(outline.slots), self._sibling(chat, f"{chat.id[:_MAX_STEM]}-{new_id()}"))
        messages = list(outline.entries(dropped).values())
        tx.keeps_derived = True  # The chat keeps its header and settings, even if no message is left.
        log.release(tx, messages)
        tx.keeps_derived = False
        summary = log.attachment(tx, SUMMARY, expired=True)
        if summary and messages and summary.body["through"] >= messages[0].seq:
            tx.forget([summary])
        for name, _ in list(tx.rows.scan(log.state_key("prompt"))):  # Their cuts may be among the messages.
            tx.rows.delete(name)
        if last := _newest_entry(outline, outline.slots[:kept]):
            histories.save_outline(tx, log, outline.slots[:kept], last, None)
        return outline.slots[:kept]

    def _store_reply(self, tx: Transaction, reply: _Addition) -> None:
        chat, outline = self.chat, Outline(self.chat._log, tx)
        slots = outline.slots
        last_id = self._last.id if self._last else None
        kept = next((at + 1 for at in reversed(range(len(slots))) if slots[at].id == last_id), 0)
        if not (kept and outline.entries(slots[kept - 1 : kept])):
            return
        # Anything after the history comes from a call that ran at the same time.
        if not (later := list(outline.entries(slots[kept:]).values())):
            pass
        elif isinstance(self._target, Chat):
            if not (any(each.message.is_human for each in later) or _has_waiting_question(slots)):
                slots = self._rewind(tx, chat, outline, kept)  # Both calls answer the same question.
        elif _has_generated(slots[:kept]):
            chat, slots = self._sibling(chat, _new_chat_id()), slots[:kept]
            self._fork(tx, outline, kept, chat)
        else:
            chat = self._sibling(chat, _new_chat_id(), private=chat._writer.is_private(tx))
            earlier = outline.entries(slots[:kept])
            copies = [earlier[each.id].body if each.id in earlier else each for each in slots[:kept]]
            slots = self._append(tx, chat, _Addition(copies, None))[0]
        self._add(tx, chat, slots, reply)

    def _add(self, tx: Transaction, chat: Chat, slots: list[Slot], addition: _Addition) -> StoredEntry | None:
        """Stores the messages and the outline. Returns the chat's newest message."""
        new_slots, added = self._append(tx, chat, addition)
        if added:
            histories.save_outline(tx, chat._log, [*slots, *new_slots], added[-1], addition.ending)
            return added[-1]
        return _newest_entry(Outline(chat._log, tx), slots)

    def _append(
        self, tx: Transaction, chat: Chat, addition: _Addition
    ) -> tuple[list[Slot], list[StoredEntry]]:
        writer = chat._writer
        bodies = [each for each in addition.items if not isinstance(each, Slot)]
        before = len(tx.added)
        writer.add(tx, [writer.stored_entry(each, tx.now, {}) for each in bodies])
        added = [each for each in tx.added[before:] if each.type == "message"]
        histories.add_pointers(tx, chat._log, added[-histories.MAX_OUTLINE :])
        stored = (histories.slot_of(each, generated=addition.generated) for each in added)
        return [each if isinstance(each, Slot) else next(stored) for each in addition.items], added

    def _sibling(self, chat: Chat, id: str, *, private: bool = False) -> Chat:
        """A handle on a new chat with the same policy and retention."""
        return Chat(self._core, self._space_store, id, chat._policy, chat._writer.retention, private)


def _new_chat_id() -> str:
    return f"chat-{new_id()}"


def _has_generated(slots: Sequence[Slot]) -> bool:
    return any(each.letter == GENERATED for each in slots)


def _has_waiting_question(slots: Sequence[Slot]) -> bool:
    """Whether the newest slots have a question that no reply has yet made up for."""
    waiting = 0
    for each in slots[-_MAX_OVERLAP:]:
        waiting = max(0, waiting + (each.letter == LETTERS["question"]) - (each.letter in _REPLIES))
    return waiting > 0


def _newest_entry(outline: Outline, slots: Sequence[Slot]) -> StoredEntry | None:
    """The message of the last of these slots that still has one."""
    found = outline.entries(slots[-1:]) or outline.entries(slots)
    return next(reversed(found.values()), None)
