"""Which entries a query may see, and which it may return."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from wellkept.recall.analysis import choices, microseconds, name_label
from wellkept.recall.dates import Period
from wellkept.recall.query import Query
from wellkept.recall.tables import Array, Table
from wellkept.recall.words import NOBODY, WordIndex


def visible(entries: Table, query: Query, clock: datetime) -> Array:
    """The entries that exist for this query. The others neither come back nor lift their neighbours."""
    mask: Array = entries["expires"] > microseconds(clock)
    mask[NOBODY] = False
    if query.as_of:
        mask &= entries["at"] <= microseconds(query.as_of)
    if query.skip:
        mask &= ~np.isin(entries["seq"], list(query.skip))
    if query.skip_chat:
        mask &= entries["chat"] != name_label(query.skip_chat)
    return mask


def wanted(words: WordIndex, query: Query) -> Array:
    """The entries of the right type, kind and metadata."""
    mask = np.ones(len(words.entries), bool)
    for column, name in (("type", query.type), ("kind", query.kind)):
        if name is not None:
            mask &= words.entries[column] == name_label(name)
    for name, value in (query.where or {}).items():
        labels = np.array(choices(name, value), np.uint64)
        mask &= np.isin(words.entries["seq"], words.labels["seq"][np.isin(words.labels["label"], labels)])
    return mask


def superseded(entries: Table, among: Array, periods: Sequence[Period]) -> tuple[Array, Array]:
    """The rows whose key has a later value, and whether each was the current one in any of these periods."""
    rows = entries["key"].nonzero()[0]
    if len(rows) < 2:
        return rows[:0], np.zeros(0, bool)
    rows = rows[among[rows]]
    # The sort is stable, so a later arrival wins a tie.
    rows = rows[np.lexsort((entries["at"][rows], entries["key"][rows]))]
    same_key = entries["key"][rows[:-1]] == entries["key"][rows[1:]]
    earlier, later = rows[:-1][same_key], rows[1:][same_key]
    held = np.zeros(len(earlier), bool)
    for first, last in periods:
        held |= (entries["day"][earlier] <= last) & (first < entries["day"][later])
    return earlier, held
