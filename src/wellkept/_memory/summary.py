"""How a chat's rolling summary is stored, and which turns are waiting to be added to it.

A summary is deleted when any message that it covers is forgotten, and is then rebuilt from the log. Trimmed
messages are no longer in the log, so a separate summary of them is kept for a rebuild to start from.

A chat is "dirty" while it may have turns to summarise. `_learning/summaries.py` does that work.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Literal

from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.transaction import Transaction
from wellkept._memory import summarisers, turns
from wellkept._memory.chats import SUMMARY, TRIMMED, UNSHARED, ChatLog, attached_links, holders
from wellkept._memory.policies import RollingSummary
from wellkept._memory.turns import StoredTurn
from wellkept._messages.message import Message, Text
from wellkept._messages.tokens import Count
from wellkept.storage.keys import key

Health = Literal["healthy", "retrying", "degraded", "recovering"]

_STORED_SETTINGS = ("turns", "summary_tokens", "total_tokens", "batch", "timeout")
_DIRTY = key("unsettled")
_FAILURES_UNTIL_DEGRADED = 3
_COPIED_FROM = "copied_from"
"""The name of a fork's attachment that lists the ids of the summaries from which its own was copied."""


@immutable
class Summary:
    """A stored summary. It covers the chat's messages up to and including the `seq` in `through`."""

    text: str
    through: int
    turns: int
    """How many turns it covers."""
    stored_entry: StoredEntry
    """Its id stays the same as the summary grows."""

    @property
    def message(self) -> Message:
        return Message("user", (Text(self.text),))


@immutable
class SummariserHealth:
    """The state of a chat's summariser, which is stored in the chat's header."""

    health: Health = "healthy"
    failures: int = 0
    """The number of consecutive failures."""

    def after_failure(self) -> "SummariserHealth":
        relapsed = self.health in ("degraded", "recovering") or self.failures + 1 >= _FAILURES_UNTIL_DEGRADED
        return SummariserHealth("degraded" if relapsed else "retrying", self.failures + 1)

    def after_success(self) -> "SummariserHealth":
        return SummariserHealth("recovering" if self.health in ("degraded", "recovering") else "healthy")


def stored_summary(log: ChatLog, snapshot: Snapshot) -> Summary | None:
    """The chat's summary. While that is being rebuilt, the summary of the trimmed messages, if there is one."""
    entry = next(iter(snapshot.follow(log.summary_keys())), None)
    if entry is None:
        return None
    return Summary(entry.body["text"], entry.body["through"], entry.body["turns"], entry)


def store_summary(
    log: ChatLog, tx: Transaction, base: Summary | None, new_turns: list[StoredTurn], text: str
) -> bool:
    """Stores `text` as the summary of `base` plus `new_turns`.

    Returns False, and stores nothing, if the stored summary is no longer `base` or any of the messages is gone.
    """
    sources = [each for turn in new_turns for each in turn]
    after = base.through if base else 0
    present = islice(log.oldest_first(tx, after=after), len(sources))
    current = stored_summary(log, tx)
    if _identity(current) != _identity(base) or [each.id for each in present] != [
        each.id for each in sources
    ]:
        return False
    # The summary records its sources as a range of the log. A link to each one would grow with the chat.
    earlier = [current.stored_entry] if current else []
    condition = replace(
        KeepCondition.on([*earlier, *sources]), sources=earlier[0].sources if earlier else (), chats=()
    )
    body = {"text": text, "through": sources[-1].seq, "turns": len(new_turns) + (base.turns if base else 0)}
    log.attach(tx, SUMMARY, type="summary", body=body, conditions=[condition])
    return True


def save_trimmed_summary(log: ChatLog, tx: Transaction, trimmed: StoredTurn, count: Count) -> None:
    """Call this before trimming messages. It saves a summary of them, and of those trimmed earlier."""
    stored = stored_summary(log, tx)
    if stored is None or stored.stored_entry.type == TRIMMED:
        return
    covered = [each for each in trimmed if each.seq <= stored.through]
    # A trimmed message that a fork shares can still be forgotten later. It is leaving this chat's log, so the
    # summary must list it as a source to be deleted with it.
    entry = stored.stored_entry
    if shared := [each.id for each in covered if len(each.links) > 1]:
        entry = tx.revise(entry, entry.with_sources([*entry.sources, *shared]))
    _keep_unshared(log, tx, covered, count, needed=bool(entry.sources), like=entry)
    leaving = {each.seq for each in covered}
    in_range = takewhile(lambda each: each.seq <= stored.through, log.oldest_first(tx))
    # A summary of trimmed messages covers nothing that is still in the log, so its `through` is 0.
    body = {"text": stored.text, "through": 0, "turns": stored.turns}
    if any(each.seq not in leaving and each.message.role != "system" for each in in_range):
        if not covered:
            return
        body = _extended(log.attachment(tx, TRIMMED), covered, log, tx, count)
    log.attach(tx, TRIMMED, type=TRIMMED, body=body, conditions=entry.conditions)


def _keep_unshared(
    log: ChatLog, tx: Transaction, trimmed: StoredTurn, count: Count, *, needed: bool, like: StoredEntry
) -> None:
    """Keeps a second summary, of only the trimmed messages that no fork shares.

    It is the fallback for the first, which is deleted if any shared message is forgotten.
    """
    if not needed:
        tx.forget(log.attachments(tx, TRIMMED, UNSHARED))
        return
    candidates = tx.follow([log.attachment_key(TRIMMED, UNSHARED), log.attachment_key(TRIMMED)])
    earlier = next((each for each in candidates if not each.sources), None)
    body = _extended(earlier, [each for each in trimmed if len(each.links) == 1], log, tx, count)
    if body["text"]:
        log.attach(
            tx, TRIMMED, UNSHARED, type=TRIMMED, body=body, conditions=like.with_sources(()).conditions
        )


def _extended(
    earlier: StoredEntry | None, trimmed: StoredTurn, log: ChatLog, tx: Transaction, count: Count
) -> JSONObject:
    """Adds messages to a summary of trimmed messages. It extracts sentences, since no model runs inside a write."""
    before: JSONObject = earlier.body if earlier else {"text": "", "turns": 0}
    tokens = (stored_policy(log.header(tx)) or RollingSummary()).summary_tokens
    text = summarisers.summarise(None, before["text"], trimmed, tokens=tokens, timeout=0, count=count)
    return {
        "text": text,
        "through": 0,
        "turns": before["turns"] + sum(each.message.is_human for each in trimmed),
    }


def copy_trimmed_summary(tx: Transaction, original: ChatLog, fork: ChatLog) -> None:
    """Gives a new fork the summary of the original's trimmed messages. The copy has the same sources and expiry."""
    ids, copies = [id for each in original.attachments(tx, _COPIED_FROM) for id in each.body], []
    for name in ([TRIMMED], [TRIMMED, UNSHARED]):
        if saved := original.attachment(tx, *name):
            ids.append(saved.id)
            copies.append(fork.attach(tx, *name, type=TRIMMED, body=saved.body, conditions=saved.conditions))
    if copies:
        conditions = [KeepCondition((each.id,)) for each in copies]
        fork.attach(tx, _COPIED_FROM, type=_COPIED_FROM, body=ids, conditions=conditions)
        # A sweep by age dates a summary by the start of its chat.
        fork.update_header(tx, started_at=(original.header(tx) or {})["started_at"])


def trimmed_summaries(snapshot: Snapshot, entries: Iterable[StoredEntry]) -> list[StoredEntry]:
    """The summaries to forget along with these entries: those of trimmed messages, and forks' copies of them.

    A rebuild would restore their text.
    """
    chats = {str(each.chat) for each in entries if each.type in (SUMMARY, TRIMMED)}
    if ids := {each.id for chat in chats for each in ChatLog(chat).attachments(snapshot, TRIMMED)}:
        lists = snapshot.linked(attached_links(snapshot, _COPIED_FROM))
        chats |= {str(each.chat) for each in lists if ids.intersection(each.body)}
    return snapshot.follow(
        (name for chat in sorted(chats) for name in ChatLog(chat).summary_keys()), expired=True
    )


def lines_of(summary: StoredEntry) -> list[str]:
    return [
        line for line in summary.body["text"].split("\n") if line.strip() and line not in summarisers.HEADINGS
    ]


def forget_line(log: ChatLog, tx: Transaction, line: str) -> None:
    """Removes a line from the summary of trimmed messages. The main summary is then rebuilt without it."""
    tx.forget(log.attachments(tx, SUMMARY))
    for trimmed in [each for each in log.attachments(tx, TRIMMED) if line in lines_of(each)]:
        tx.forget([], origins=[trimmed.id])
        text = "\n".join(each for each in trimmed.body["text"].split("\n") if each != line)
        if not lines_of(tx.revise(trimmed, replace(trimmed, body=trimmed.body | {"text": text}))):
            tx.forget([trimmed])


def _identity(summary: Summary | None) -> tuple[str, int] | None:
    return (summary.stored_entry.id, summary.through) if summary else None


def settings_of(policy: RollingSummary) -> JSONObject:
    return {name: getattr(policy, name) for name in _STORED_SETTINGS}


def stored_policy(header: JSONObject | None) -> RollingSummary | None:
    return RollingSummary(**header["summary"]) if header and "summary" in header else None


def stored_health(header: JSONObject | None) -> SummariserHealth:
    return SummariserHealth(*(header or {}).get("standing", ()))


def mark_dirty(log: ChatLog, tx: Transaction, policy: RollingSummary | None = None) -> None:
    """Marks the chat as possibly having turns to summarise, under `policy` or else the policy last stored."""
    if policy:
        log.update_header(tx, summary=settings_of(policy))
    if "summary" in (log.header(tx) or ()):
        tx.set_value(_DIRTY + key(digest(log.id)), log.id)
        tx.leaves_work = True


def mark_clean(log: ChatLog, tx: Transaction) -> None:
    tx.rows.delete(_DIRTY + key(digest(log.id)))


def dirty_chats(snapshot: Snapshot) -> list[ChatLog]:
    return [ChatLog(parse(data)) for _, data in snapshot.rows.scan(_DIRTY)]


def waiting_turns(log: ChatLog, snapshot: Snapshot, after: int, recent: int) -> Iterator[StoredTurn]:
    """The complete turns after the `seq` in `after`, oldest first, except the last `recent` of them."""
    newest = list(islice(turns.turns_backwards(log.newest_first(snapshot, after=after)), recent + 1))
    if not newest:
        return
    kept = newest[:recent] if turns.is_answered(newest[0]) else newest
    end = kept[-1][0].seq if kept else snapshot.head.seq + 1
    older = takewhile(lambda each: each.seq < end, log.oldest_first(snapshot, after=after))
    yield from (
        turn for turn in turns.turns_forwards(older) if any(each.message.role != "system" for each in turn)
    )


def keep_summaries_in_step(tx: Transaction) -> None:
    """Runs before each commit: deletes a summary if a message it covers was forgotten or redacted.

    The chat is marked dirty, so that the summary is rebuilt.
    """
    removed = [] if tx.keeps_derived else tx.removed.values()
    redacted = (tx.revised[seq] for seq in tx.redacted if seq in tx.revised)
    for log, changed in holders(tx, [*removed, *redacted]).items():
        summary = log.attachment(tx, SUMMARY, expired=True)
        if summary and min(each.seq for each in changed) <= summary.body["through"]:
            tx.forget([summary])
    for chat in {each.chat for each in tx.removed.values() if each.type == "summary"}:
        mark_dirty(ChatLog(str(chat)), tx)
