"""Chooses what extraction shows the model: excerpts of people's own words, batched by chat and scope.

An application may use any metadata in `where=` to keep projects or agents apart, and extraction must not mix
them. So an entry's *scope* is all of its metadata, except names that identify a single request or message.
"""

import re
from collections.abc import Iterator, Sequence

from wellkept._base.immutable import immutable
from wellkept._base.importance import is_small_talk
from wellkept._base.patterns import has_question_mark, lazy_regex
from wellkept._base.values import JSONObject
from wellkept._engine.entry import StoredEntry
from wellkept._engine.rows import Paging
from wellkept._engine.snapshot import Snapshot
from wellkept._memory.chats import ChatLog
from wellkept._prompt.quoting import unquoted
from wellkept._search.analysis import PASSAGE_CHARS, label, passages
from wellkept._secrets.redaction import mask_credentials

REPLY = "wellkept_reply"
"""A metadata name on a tool's result. Its value is what a person said when they resumed a paused agent."""

Scope = frozenset[int]

_PER_MESSAGE = lazy_regex(
    r"(?:x[_-])?(?:request|req|trace|span|correlation|message|msg|turn)(?:[_.-]?(?:uu)?id)?|timestamp|ts",
    re.IGNORECASE,
)

_PASSAGES = 9
_EXCERPT_CHARS = _PASSAGES * PASSAGE_CHARS
_CALL_CHARS = 16_000
_QUESTION_CHARS = 1000
_LOOK_BACK = 3


def scoping(entry: StoredEntry) -> JSONObject:
    """The part of the entry's metadata that makes up its scope."""
    return {
        name: value
        for name, value in entry.metadata.items()
        if name != REPLY and not _PER_MESSAGE.fullmatch(name)
    }


def scope_of(entry: StoredEntry) -> Scope:
    """The scope as a set of hashes, so that scopes compare in the same way as `where=` compares metadata."""
    return frozenset(label(*pair) for pair in scoping(entry).items())


def conflict(one: StoredEntry, other: StoredEntry) -> bool:
    """Whether their scopes give different values to the same name."""
    ours, theirs = scoping(one), scoping(other)
    return any(label(ours[name]) != label(theirs[name]) for name in ours.keys() & theirs.keys())


def common_metadata(messages: Sequence[StoredEntry]) -> JSONObject:
    """The metadata that all the messages share. A filter that matches it also matches each of the messages."""
    first, *others = (each.metadata for each in messages)
    return {
        name: value
        for name, value in first.items()
        if name != REPLY and all(name in each and label(each[name]) == label(value) for each in others)
    }


@immutable
class Shown:
    """An entry, with the text of it that the model is shown. Credentials in that text are masked."""

    entry: StoredEntry
    text: str


@immutable
class Excerpt:
    """A person's message, or one part of a long one."""

    message: StoredEntry
    text: str
    question: Shown | None = None
    """The assistant's message that it replies to."""
    number: int = 0
    """Its position among the excerpts of its message."""

    @property
    def size(self) -> int:
        return len(self.text) + (len(self.question.text) if self.question else 0)


def next_batch(snapshot: Snapshot, arrivals: Sequence[StoredEntry]) -> tuple[list[Excerpt], int]:
    """The excerpts of the first messages that share a chat and a scope, and the `seq` of the last entry consumed."""
    chat = next((each.chat for each in arrivals if each.type == "message"), None)
    instructions = [each.text for each in ChatLog(chat).opening(snapshot)] if chat else []
    batch: list[Excerpt] = []
    through = 0
    for each in arrivals:
        if each.type == "message":
            if each.chat != chat:
                break
            more = list(_excerpts(snapshot, each, instructions))
            if batch and more and not _belong_together(batch, more):
                break
            batch += more
        through = each.seq
    return batch, through


def one_call(excerpts: Sequence[Excerpt]) -> Sequence[Excerpt]:
    """The first excerpts, as many as fit in one call to the model."""
    room = _CALL_CHARS
    for number, each in enumerate(excerpts):
        if (room := room - each.size) < 0:
            return excerpts[:number]
    return excerpts


def _belong_together(batch: list[Excerpt], more: list[Excerpt]) -> bool:
    same_scope = scope_of(batch[0].message) == scope_of(more[0].message)
    return same_scope and sum(each.size for each in batch + more) <= _CALL_CHARS


def _excerpts(snapshot: Snapshot, message: StoredEntry, instructions: Sequence[str]) -> Iterator[Excerpt]:
    if message.private or not (words := _own_words(message, instructions)):
        return
    question = _question(snapshot, message)
    # "Yes" is small talk, unless it answers "Are you allergic to nuts?".
    answers = question is not None and has_question_mark(question.text)
    if len(words) <= PASSAGE_CHARS and is_small_talk(words) and not answers:
        return
    for number, text in enumerate(_split(words)):
        yield Excerpt(message, text, question, number)


def _own_words(entry: StoredEntry, instructions: Sequence[str]) -> str:
    """What the person wrote, without any recalled text or instructions that were copied into the message."""
    message = entry.shareable().message
    words = unquoted(message.said if message.role == "user" else str(entry.metadata.get(REPLY, "")))
    for text in instructions:
        words = words.replace(text, "")
    return mask_credentials(words.strip())


def _split(words: str) -> list[str]:
    """Splits a long text into parts that overlap by one passage, so that every statement is seen whole."""
    if len(words) <= _EXCERPT_CHARS:
        return [words]
    pieces = passages(words)
    return ["".join(pieces[start : start + _PASSAGES]) for start in range(0, len(pieces) - 1, _PASSAGES - 1)]


def _question(snapshot: Snapshot, message: StoredEntry) -> Shown | None:
    """The end of what the assistant said just before the message, unless that belongs to another scope."""
    earlier = ChatLog(str(message.chat)).entries(snapshot, Paging(message.seq, _LOOK_BACK, newest_first=True))
    before = [each.position for each in earlier if each.role != "system"][:1]
    for each in snapshot.stored_entries(before):
        words = unquoted(each.shareable().message.said).strip()
        if each.message.role == "assistant" and words and not conflict(each, message):
            return Shown(each, mask_credentials(words)[-_QUESTION_CHARS:])
    return None
