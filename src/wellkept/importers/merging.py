"""Adds a file's conversations to their chats, without what those chats have imported before."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import NamedTuple

from wellkept import Space
from wellkept._api.internal import INSERTED, Imported, ImportLog, Message, read_message
from wellkept._base.immutable import immutable
from wellkept._base.projects import IN_A_PROJECT
from wellkept._base.values import MIB, JSONObject
from wellkept.importers.comparing import compare, fingerprints, origin
from wellkept.importers.reader import Chain, Line

_BATCH_MESSAGES = 500
_BATCH_BYTES = 2 * MIB
_MAX_HOLDERS = 50
"""A message that is in more chats than this does not help to match a conversation to a chat."""


class MessageKey(NamedTuple):
    """What a message is recognised by. `occurrence` tells apart the messages of a file that share an identity."""

    identity: str
    occurrence: int
    line: Line | None
    is_step: bool = False

    def origin(self, chat: str) -> str:
        return origin(chat, self.identity, self.occurrence)


class SpooledMessage(NamedTuple):
    message: JSONObject
    at: datetime | None
    title: str | None
    size: int
    metadata: JSONObject | None = None


@immutable
class Conversation:
    """One file's messages for one chat. They stay on disk until they are read."""

    chat: str
    series: str | None
    read_keys: Callable[[], Iterator[MessageKey]]
    read_records: Callable[[], Iterator[SpooledMessage]]

    def placed(self, space: Space, file_chat: str | None) -> "Conversation":
        """Chooses between a session's own chat, which hooks write to, and the chat named after its file.

        It goes on in whichever has imported something. If neither has, a file that is still named after its
        session goes to the session's chat, and a file that someone renamed goes to a chat of that name.
        """
        if file_chat is None:
            return self
        is_renamed = not file_chat.endswith(f"-{self.chat.partition('/')[2]}")
        if ImportLog(space, file_chat).count or (is_renamed and not ImportLog(space, self.chat).count):
            return replace(self, chat=file_chat, read_keys=self._keys_by_content)
        return self

    def _keys_by_content(self) -> Iterator[MessageKey]:
        chain, seen = Chain(), Counter[str]()
        for record in self.read_records():
            line = Line.of(record.message)
            identity, chain = chain.followed_by(line)
            seen[identity] += 1
            yield MessageKey(identity, seen[identity], line)


def chats_for(space: Space, conversations: Sequence[Conversation]) -> list[str]:
    """The chat to import each of a file's conversations into.

    A conversation with no id is named by its number, such as `log/2`, and that number changes if the file loses an
    earlier conversation. So it goes to the chat of its series that already has its messages, if there is one.
    """
    chosen: dict[str, str] = {}
    for series in dict.fromkeys(filter(None, (each.series for each in conversations))):
        named = {each.chat for each in conversations if each.series != series}
        chosen |= _renumbered(space, series, [each for each in conversations if each.series == series], named)
    return [chosen.get(each.chat, each.chat) for each in conversations]


def merge(
    space: Space, chat: str, conversation: Conversation, advance: Callable[[int], None]
) -> tuple[int, int, int]:
    """Stores what is new. Returns how many messages were added, skipped, and withheld as possibly forgotten."""
    earlier = ImportLog(space, chat)
    known, withheld = _compared(earlier, conversation)
    batch = _ImportBatch(earlier, advance)
    calls = _SkippedCalls(earlier)
    places, last_known = count(earlier.count + 1), max(known, default=-1)
    for index, (key, record) in enumerate(
        zip(conversation.read_keys(), conversation.read_records(), strict=True)
    ):
        new = []
        if index in known:
            calls.skip(read_message(record.message))
        elif index not in withheld:
            name = key.origin(chat)
            again = calls.needed_by(read_message(record.message))
            new = [Imported(f"{name}-{number}", each, record.at) for number, each in enumerate(again)]
            place = INSERTED if index < last_known else next(places)
            line = key.line and {"place": place, "fingerprint": key.line.fingerprint}
            new.append(Imported(name, record.message, record.at, line))
        batch.add(record, new)
    batch.write()
    return batch.added, batch.read - batch.added - len(withheld), len(withheld)


def _compared(earlier: ImportLog, conversation: Conversation) -> tuple[set[int], set[int]]:
    """The indexes of the messages that were imported before, and of those that may be forgotten ones."""
    if not earlier.count:
        return set(), set()
    marked = {
        index for index, key in enumerate(conversation.read_keys()) if earlier.has(key.origin(earlier.chat))
    }
    lines = {index: key.line for index, key in enumerate(conversation.read_keys()) if key.line}
    if lines.keys() <= marked:
        return marked | _steps_before(marked, conversation), set()
    indexes = list(lines)
    known, withheld = compare(
        earlier, list(lines.values()), {n for n, at in enumerate(indexes) if at in marked}
    )
    return marked | {indexes[n] for n in known}, {indexes[n] for n in withheld}


def _steps_before(marked: set[int], conversation: Conversation) -> set[int]:
    """The steps of turns whose end a hook has stored. They could only be added after that end, out of order."""
    steps: set[int] = set()
    start = 0
    for index, key in enumerate(conversation.read_keys()):
        if not key.is_step:
            steps.update(range(start, index) if index in marked else ())
            start = index + 1
    return steps


def _renumbered(
    space: Space, series: str, conversations: list[Conversation], named: set[str]
) -> dict[str, str]:
    """Maps conversations of one series to the chats that they belong in. One that is left out keeps its own name.

    `named` are the chats that the file's other conversations go to.
    """
    in_series = re.compile(rf"{re.escape(series)}(/[1-9]\d*)?")
    ids = {each.id for each in space.chats() if in_series.fullmatch(each.id)}
    ids |= {each.chat for each in conversations}
    earlier = {id: found for id in sorted(ids - named) if (found := ImportLog(space, id)).count}
    # A chat whose messages are all forgotten is not listed, but it still has its marks.
    for id in (f"{series}/{number}" for number in count(2)):
        if id not in ids and id not in named:
            if not (found := ImportLog(space, id)).count:
                break
            earlier[id] = found
    if not earlier:
        return {}
    said = {
        each.chat: {key.line for key in each.read_keys() if key.line and not key.line.is_system}
        for each in conversations
    }
    by_content = {line.content: line.fingerprint for lines in said.values() for line in lines}
    held = {id: {by_content.get(line, line) for line in fingerprints(each)} for id, each in earlier.items()}
    chosen = _matching_chats(
        held, {chat: {line.fingerprint for line in lines} for chat, lines in said.items()}
    )
    taken = set(chosen.values())
    emptied = [id for id in earlier if not held[id]]
    for each in (each for each in conversations if each.chat not in chosen):
        marking = (id for id in emptied if all(earlier[id].has(key.origin(id)) for key in each.read_keys()))
        if own := next((id for id in marking if id not in taken), None):
            chosen[each.chat] = own
            taken.add(own)
    used = {*ids, *named, *earlier}
    unused = (id for number in count(2) if (id := f"{series}/{number}") not in used)
    displaced = (each.chat for each in conversations if each.chat not in chosen and each.chat in taken)
    return chosen | dict(zip(displaced, unused, strict=False))


def _matching_chats(old: Mapping[str, Collection[str]], new: Mapping[str, set[str]]) -> dict[str, str]:
    """For each conversation in `new`, the chat in `old` with which it shares most of its messages, if any."""
    holders = defaultdict(list)
    for chat, lines in old.items():
        for line in lines:
            holders[line].append(chat)
    scored = []
    for name, said in new.items():
        telling = (holders[line] for line in said if len(holders[line]) <= _MAX_HOLDERS)
        for chat in {chat for chats in telling for chat in chats} | ({name} & old.keys()):
            shared = len(said.intersection(old[chat]))
            if 2 * shared > min(len(said), len(old[chat])):
                scored.append((-shared / (len(said) + len(old[chat])), chat != name, name, chat))
    matched: dict[str, str] = {}
    taken = set()
    for *_, name, chat in sorted(scored):
        if name not in matched and chat not in taken:
            matched[name] = chat
            taken.add(chat)
    return matched


class _SkippedCalls:
    """The tool calls of the current turn that were imported before.

    Two branches of a conversation can share a call and differ in its result. The second result then needs the
    call again, or it would answer nothing.
    """

    def __init__(self, earlier: ImportLog) -> None:
        self._earlier = earlier
        self._by_id: dict[str, list[Message]] = {}
        """For each call, its message and then the skipped results of that message's calls."""

    def skip(self, message: Message) -> None:
        if message.is_human:
            self._by_id.clear()
        self._by_id |= dict.fromkeys((call.id for call in message.calls), [message])  # noqa: RUF024 - one list.
        for result in message.results[:1]:
            self._by_id.get(result.call_id, []).append(message)

    def needed_by(self, message: Message) -> list[JSONObject]:
        """What to store again before this new message."""
        again = []
        for result in message.results:
            if skipped := self._by_id.get(result.call_id):
                again += self._repeated_call(result.call_id, skipped)
                self._drop(skipped[0])
        self._drop(message)
        return again

    def _repeated_call(self, call_id: str, skipped: Sequence[Message]) -> list[JSONObject]:
        """What must be stored again before a new result of a call that was imported before.

        `skipped` is the message with the call, then the file's results of its other calls. Nothing is needed while
        the call still waits for its result, and nothing that was forgotten is returned.
        """
        asking, *answers = skipped
        later = self._earlier.messages_after(asking.raw) or []
        ids = {result.call_id for each in later for result in each.results}
        if call_id not in ids | {call.id for each in later for call in each.calls}:
            return []
        return [asking.raw, *(each.raw for each in answers if each in later)]

    def _drop(self, message: Message) -> None:
        for call in message.calls:
            self._by_id.pop(call.id, None)


class _ImportBatch:
    """Messages on their way into one chat, written whenever there are enough."""

    def __init__(self, log: ImportLog, advance: Callable[[int], None]) -> None:
        self._log = log
        self._advance = advance
        self._accepts_title = log.accepts_title()
        self._messages: list[Imported] = []
        self._title: str | None = None
        self._is_an_agents = False
        """Whether the messages are a coding agent's, whose secrets are redacted as its hooks would."""
        self._size = self._waiting = 0
        self.read = self.added = 0

    def add(self, record: SpooledMessage, new: list[Imported]) -> None:
        if self._waiting == _BATCH_MESSAGES or self._size > _BATCH_BYTES:
            self.write()
        self._messages += (
            [replace(each, metadata=record.metadata) for each in new] if record.metadata else new
        )
        self._title = record.title or self._title
        self._is_an_agents |= IN_A_PROJECT in (record.metadata or {}).items()
        self._size += record.size
        self._waiting += 1

    def write(self) -> None:
        title = self._title if self._accepts_title else None
        if self._messages or title:
            self.added += self._log.append(self._messages, title=title, redact=self._is_an_agents)
        self.read += self._waiting
        self._advance(self._waiting)
        self._messages, self._size, self._waiting = [], 0, 0
