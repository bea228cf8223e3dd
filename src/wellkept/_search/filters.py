"""Which entries a search may return: those that are visible, pass the query's filters, and are still valid.

Rows and masks are as in matching.py.
"""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from wellkept._base.projects import IN_A_PROJECT
from wellkept._search.analysis import NEVER, choices, label, microseconds, name_label
from wellkept._search.dates import Period
from wellkept._search.query import Query
from wellkept._search.word_index import NO_ROW, Array, Table, WordIndex

_MICROSECONDS_A_DAY = 86_400_000_000
_FIRST_DAY_OF_1970 = 719_163


def visible(entries: Table, query: Query, clock: datetime) -> Array:
    """A mask of the entries that are not expired, later than `as_of` or skipped.

    The others are not returned, and add nothing to their neighbours' scores.
    """
    mask: Array = entries["expires"] > microseconds(clock)
    mask[NO_ROW] = False
    if query.as_of:
        mask &= entries["at"] <= microseconds(query.as_of)
    if query.skip:
        skipped = np.fromiter(query.skip, np.int64)
        rows = entries["seq"].searchsorted(skipped, "right") - 1
        mask[rows[entries["seq"][rows] == skipped]] = False
    if query.skip_chat:
        mask &= entries["chat"] != name_label(query.skip_chat)
    return mask


def passes_filters(words: WordIndex, query: Query) -> Array:
    """A mask of the entries that pass the query's `type`, `kind` and `where` filters."""
    mask = np.ones(len(words.entries), bool)
    for column, name in (("type", query.type), ("kind", query.kind)):
        if name is not None:
            mask &= words.entries[column] == name_label(name)
    return mask & _matches_where(words, query)


def not_current(
    words: WordIndex, query: Query, clock: datetime, periods: Sequence[Period]
) -> tuple[Array, Array]:
    """The rows of the memories that are not valid now, and for each, whether it was valid in any of `periods`.

    A memory is not valid if it has ended, if its key has a later value, or if it is a key's value with a future
    date. Only values that pass the `where` filter replace each other. An expired value still replaces earlier
    ones.
    """
    entries = words.entries
    rows = (entries["key"] | entries["ended"].view(np.uint64)).nonzero()[0]
    if not len(rows):
        return rows, np.zeros(0, bool)
    # A query skips only the memories of another branch of a chat. Those must not replace this branch's values.
    rows = rows[_matches_where(words, query)[rows] & ~np.isin(entries["seq"][rows], list(query.skip))]
    # The sort is stable, so a later arrival wins a tie.
    rows = rows[np.lexsort((entries["at"][rows], entries["key"][rows]))]
    keys, starts, first_days = (entries[name][rows] for name in ("key", "at", "day"))
    ends = _ends(words, rows, query)

    now = microseconds(query.as_of or max(clock, query.now or clock))
    # A value with no explicit date is valid from when it was written, even if the writer's clock was ahead of ours.
    undated = (entries["dated"][rows] == 0) & (query.as_of is None)
    started = (starts <= now) | undated
    current = started & (ends > now) & ~(undated & (ends <= starts))
    live = started.nonzero()[0]
    current[live[:-1][_has_next(keys[live])]] = False

    end_days = np.where(ends <= starts, 0, ends // _MICROSECONDS_A_DAY + _FIRST_DAY_OF_1970)
    replaced = _has_next(keys).nonzero()[0]
    if query.as_of:
        replaced = replaced[started[replaced + 1]]
    end_days[replaced] = np.minimum(end_days[replaced], first_days[replaced + 1])
    was_valid = np.zeros(len(rows), bool)
    for first, last in periods:
        was_valid |= (first_days <= last) & (first < end_days)
    return rows[~current], was_valid[~current]


def _has_next(keys: Array) -> Array:
    """For each sorted key except the last: is the next key the same?"""
    same: Array = (keys[:-1] == keys[1:]) & (keys[1:] != 0)
    return same


def _ends(words: WordIndex, rows: Array, query: Query) -> Array:
    """When each row's memory ended, or `NEVER`. An end is ignored if `where` uses a name in its `ended_except`."""
    ends = words.entries["ended"][rows]
    if query.where:
        ends = ends * ~_has_label(words, [label(name) for name in query.where])[rows]
    return np.where(ends, ends, NEVER)


def _matches_where(words: WordIndex, query: Query) -> Array:
    mask = np.ones(len(words.entries), bool)
    for name, value in (query.where or {}).items():
        mask &= _has_label(words, choices(name, value))
    if query.project is not None:
        in_any = _has_label(words, [label(*IN_A_PROJECT)])
        mask &= _has_label(words, [label("project", query.project)]) | ~in_any
    return mask


def _has_label(words: WordIndex, labels: list[int]) -> Array:
    seqs = words.labels["seq"][np.isin(words.labels["label"], np.array(labels, np.uint64))]
    return np.isin(words.entries["seq"], seqs)
