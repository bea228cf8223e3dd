"""Removes a forgotten entry from the tool calls and tool results that hold a copy of it.

When a model uses its memory tools, the chat's messages repeat memories, notes and records. `link` gives such a
message one extra keep condition for each entry that it copies. When the entry is forgotten, the message loses that
condition and the copied text, and stays in the log.

A transaction covers only one space. So a shared space lists the spaces that quote it (`register`), and removes
their quotations in later transactions (`withdraw`).
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from wellkept._base.errors import InvalidInput, StoreDamaged
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import loads, to_bytes
from wellkept._engine.address import Address
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.snapshot import Snapshot, parse
from wellkept._engine.store import SpaceStore, Store
from wellkept._engine.transaction import Transaction
from wellkept._memory import notes, paths
from wellkept._memory.chats import ChatLog
from wellkept._messages import quotations
from wellkept._messages.message import ToolCall, ToolResultPart
from wellkept.storage.keys import key

logger = logging.getLogger("wellkept")

DeleteCall = Callable[[SpaceStore, Callable[[Transaction], object]], object]
"""Commits a deletion through `Core.delete`."""

_REMEMBERED = lazy_regex(r"Remembered with id ([0-9a-f]{20})\.")
_NOTE_TOOL = lazy_regex(r"(?:^|[_.-])(read|write|edit)_note$")
_RECORD_TOOL = lazy_regex(r"(?:^|__)(get|set)_(.+)")
_WROTE = ("Wrote ", "Edited ", "Saved")
_COMPARED_CHARS = 100
_MOST_MESSAGES_SINCE_A_CALL = 32

_FORGOTTEN = key("forgotten")
_MOST_FORGOTTEN_IDS = 256
"""A space keeps the ids that it forgot last, in case a quotation of one is still on its way to the log."""
_QUOTED, _WITHDRAWN = "quoted", "withdrawn"
"""Two tables in a shared space: who quotes each entry, and who must still be told that it was forgotten.

Each name is also a flag in the head's state, which is set while the table may have rows.
"""
_READERS_A_WRITE = 90


def track_copies(tx: Transaction, log: ChatLog, messages: Sequence[StoredEntry]) -> list[StoredEntry]:
    """Returns the messages that are about to be appended, linked to the entries that they copy.

    If a result shows that a stored tool call holds a copy, that stored message is revised too.
    """
    linked = list(messages)
    for place, each in enumerate(messages):
        linked[place] = _with_quotations(tx, each)
        for result in each.message.results if _may_copy(tx, each) else ():
            # A message of the AI SDK can hold both a call and its result.
            recent = reversed(linked[max(0, place - _MOST_MESSAGES_SINCE_A_CALL) : place + 1])
            if not (found := _calls_of(result, chain(recent, _stored(tx, log)))):
                continue
            caller, calls = found
            copied = ((call, *each) for call in calls for each in _copied_entries(tx, log, call, result))
            for call, entry, is_in_the_call in copied:
                # Gemini's calls and results may have no id, and are then known by the tool's name.
                if not is_in_the_call:
                    linked[place] = _copying(linked[place], entry, result.call_id or result.name)
                elif caller.seq:
                    caller = tx.revise(caller, _copying(caller, entry, call.id or call.name))
                    tx.unindexed.add(caller.seq)
                else:
                    at = next(n for n in reversed(range(place + 1)) if linked[n].id == caller.id)
                    caller = linked[at] = _copying(linked[at], entry, call.id or call.name)
    return linked


def _with_quotations(tx: Transaction, message: StoredEntry) -> StoredEntry:
    """Links a result of the `recall` tool to the entries that it quotes."""
    if not (ids := quotations.ids_in(message.message)):
        return message
    own = tx.find((id for id, shared in ids.items() if shared is None), expired=True)
    # A model can ask for `recall` and `forget` at once, and the result of the first is then appended after both.
    late = set(tx.value(_FORGOTTEN) or ()).intersection(ids) - {each.id for each in own}
    [condition] = message.conditions
    extra = [_copy_condition(condition, each) for each in own]
    extra += [replace(condition, sources=(id,)) for id, shared in ids.items() if shared is not None]
    return replace(message, body=quotations.without(message.body, late), conditions=(condition, *extra))


def _copying(message: StoredEntry, entry: StoredEntry, call_id: str) -> StoredEntry:
    """The message, with a record that the call `call_id` or its result copies this entry."""
    conditions = (*message.conditions, _copy_condition(message.conditions[0], entry))
    calls = [*message.copies.get(entry.id, ()), call_id]
    return replace(
        message, conditions=tuple(dict.fromkeys(conditions)), copies=message.copies | {entry.id: calls}
    )


def _copy_condition(own: KeepCondition, entry: StoredEntry) -> KeepCondition:
    on_entry = KeepCondition.on([entry])
    return replace(own, sources=on_entry.sources, chats=on_entry.chats)


def _may_copy(snapshot: Snapshot, message: StoredEntry) -> bool:
    """A quick test, which avoids searching for the call behind every result of every other tool."""
    if not (results := message.message.results):
        return False
    held = snapshot.head.by_type
    return bool(held["note"] or held["record"]) or any(_REMEMBERED.match(each.text) for each in results)


def _stored(tx: Transaction, log: ChatLog) -> Iterator[StoredEntry]:
    yield from islice(log.newest_first(tx, page=4), _MOST_MESSAGES_SINCE_A_CALL)


def _calls_of(
    result: ToolResultPart, newest_first: Iterable[StoredEntry]
) -> tuple[StoredEntry, list[ToolCall]] | None:
    """The newest message with a call that this result could answer, and those calls."""
    found = ((each, [call for call in each.message.calls if result.answers(call)]) for each in newest_first)
    return next(((each, calls) for each, calls in found if calls), None)


def _copied_entries(
    tx: Transaction, log: ChatLog, call: ToolCall, result: ToolResultPart
) -> list[tuple[StoredEntry, bool]]:
    """Each entry that this use of a tool copies, and whether the copy is in the call rather than the result.

    An application may have tools of the same names, so the result must also be what wellkept's tool returns.
    """
    wrote = result.text.startswith(_WROTE)
    if remembered := _REMEMBERED.match(result.text):
        return [(each, True) for each in tx.find([remembered[1]])]
    if tool := _NOTE_TOOL.search(call.name):
        start = result.text[:_COMPARED_CHARS].partition("\n[")[0]
        found = _notes_at(tx, call)
        if tool[1] == "read":
            return [(each, False) for each in found if start in each.text]
        return [(each, in_call) for each in found if wrote for in_call in (True, False)]
    if (tool := _RECORD_TOOL.search(call.name)) and (tool[1] == "get" or wrote):
        records = chain(tx.linked(tx.scan_links(key("record"))), log.attachments(tx, "record"))
        return [(each, tool[1] == "set") for each in records if (each.key or "scratchpad") == tool[2]]
    return []


def _notes_at(snapshot: Snapshot, call: ToolCall) -> list[StoredEntry]:
    """The note at the call's path. The path may start with a mount's prefix, so shorter ones are tried too."""
    with suppress(ValueError, LookupError, TypeError, RecursionError, InvalidInput):
        names = paths.cleaned(loads(to_bytes(call.arguments))["path"], "read").split("/")
        return notes.at_paths(snapshot, ("/".join(names[depth:]) for depth in range(len(names))))[:1]
    return []


def recently_forgotten(snapshot: Snapshot) -> list[str]:
    """The ids of the messages, memories and notes that the space forgot last."""
    return list(snapshot.value(_FORGOTTEN) or ())


def keep_copies_in_step(tx: Transaction) -> None:
    """Records what a transaction forgot, for quotations that arrive late or are in other spaces."""
    ids = [each.id for each in tx.removed.values() if each.searchable and each.id in tx.forgotten]
    if not ids:
        return
    tx.set_value(_FORGOTTEN, [*(tx.value(_FORGOTTEN) or ()), *ids][-_MOST_FORGOTTEN_IDS:])
    for id in ids if tx.state.get(_QUOTED) else ():
        for name, data in tx.rows.scan(key(_QUOTED, id)):
            tx.rows.delete(name)
            tx.rows.put(key(_WITHDRAWN, *parse(data)), data)
            tx.state[_WITHDRAWN] = True


def register(store: Store, reader: SpaceStore, messages: Iterable[StoredEntry], delete: DeleteCall) -> None:
    """Tells shared spaces that these stored messages quote them. Removes quotations that are already stale."""
    quoted = defaultdict(list)
    for each in messages:
        for id, shared in quotations.ids_in(each.message).items():
            if shared is not None:
                quoted[shared].append(id)
    for name, ids in quoted.items():
        space = store.space_store(Address(reader.address.tenant, "shared", name))
        if late := space.write(partial(_add_reader, partition=reader.partition, ids=ids)):
            delete(reader, partial(_forget_origins, ids=late))


def _add_reader(tx: Transaction, partition: str, ids: Sequence[str]) -> set[str]:
    """Returns the ids of those entries that were forgotten since they were quoted."""
    held = {each.id for each in tx.find(ids, expired=True)}
    rows = {key(_QUOTED, id, partition): id for id in held}
    for name in rows.keys() - tx.rows.get(rows).keys():
        tx.set_value(name, [rows[name], partition])
        tx.state[_QUOTED] = True
    return set(tx.value(_FORGOTTEN) or ()).intersection(ids) - held


def withdraw(store: Store, space: SpaceStore, delete: DeleteCall, *, everything: bool = False) -> None:
    """Removes a shared space's forgotten entries, or all of them, from the chats that quote them.

    It is safe to interrupt and to repeat: a row goes only after its reader has been told.
    """
    if space.address.kind != "shared":
        return
    for table in (_WITHDRAWN, _QUOTED) if everything else (_WITHDRAWN,):
        while (snapshot := space.read()).head.state.get(table):
            rows = dict(islice(snapshot.rows.scan(key(table)), _READERS_A_WRITE))
            by_reader = defaultdict(list)
            for id, partition in map(parse, rows.values()):
                by_reader[partition].append(id)
            for partition, ids in by_reader.items():
                try:
                    if reader := store.space_at(space.address.tenant, partition):
                        delete(store.space_store(reader), partial(_forget_origins, ids=ids))
                except StoreDamaged as error:
                    logger.warning("A damaged space may keep its quotation of a forgotten entry. %s", error)
            space.write(partial(_drop_rows, table=table, rows=rows))


def _forget_origins(tx: Transaction, ids: Iterable[str]) -> None:
    tx.forget([], origins=ids)


def _drop_rows(tx: Transaction, table: str, rows: Mapping[str, bytes]) -> None:
    for name in rows:
        tx.rows.delete(name)
    if not any(tx.rows.scan(key(table))):
        tx.state.pop(table, None)
