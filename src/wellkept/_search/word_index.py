"""The in-memory inverted index of one space: postings lists, and a table of each entry's attributes."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wellkept._base.patterns import lazy_regex
from wellkept._search.analysis import ATTRIBUTES, MAX_TERM_COUNT
from wellkept._search.blocks import Block
from wellkept._search.terms import terms

Array = NDArray[Any]

# A posting is one 64-bit number, so a plain sort orders them: 32 bits of term, 28 of passage and 4 of frequency.
_TERM_SHIFT = 32
_PASSAGE_SHIFT = MAX_TERM_COUNT.bit_length()
_BELOW_TERM = 2**_TERM_SHIFT - 1
_MAX_RECENT = 16_384
_MAX_GAPS = 16
"""Rows that are dropped in up to this many runs are closed up in place, which is several times as quick as a copy."""
_POSTINGS_AT_ONCE = 32_768
"""Few enough to stay in the CPU cache."""

NO_ROW = 0
"""Row 0 is a placeholder that never scores. It is the neighbour of an entry that has none."""

_RECORD = np.dtype([(name, "<" + code) for name, code in ATTRIBUTES.items()])
_LABEL = np.dtype("<u8")
_PASSAGE = np.dtype([("distinct_terms", "<u4"), ("length", "<u4")])
_LINKS = ("previous", "next", "opener", "chat_length")
_BYTES_PER_DICT_ITEM = 120
_WORD = lazy_regex(r"\w+(?:['’]s\b)?")


class WordIndex:
    """The entries, passages and postings of one space. Each entry is a row of `entries`, in order of arrival.

    A row has the entry's attributes and these columns:

    - `length`: its number of terms.
    - `previous` and `next`: the rows of the neighbouring messages in its chat.
    - `opener`: the row of its chat's first message. A memory or a note counts as a chat by itself.
    - `chat_length`: in an opener's row, the number of terms in the whole chat.
    """

    def __init__(self) -> None:
        attributes = {name: np.zeros(1, code) for name, code in ATTRIBUTES.items()}
        links = {name: np.zeros(1, np.int32) for name in _LINKS}
        self.entries = Table(seq=np.zeros(1, np.int64), length=np.zeros(1, np.int32), **attributes, **links)
        self.passages = Table(entry=np.empty(0, np.intp), length=np.empty(0, np.int32))
        self.labels = Table(seq=np.empty(0, np.int64), label=np.empty(0, np.uint64))
        self.postings = Postings()
        self._recompute_totals()

    def _recompute_totals(self) -> None:
        for name in _LINKS:
            self.entries[name][:] = 0
        self.length = 0
        self.chats = 0
        self.speaker_counts: Counter[int] = Counter()
        """For each term of a speaker's name, how many messages are theirs."""
        self._last_turns: dict[int, int] = {}
        self._update_totals(NO_ROW + 1)

    @property
    def nbytes(self) -> int:
        arrays = self.entries.nbytes + self.passages.nbytes + self.labels.nbytes + self.postings.nbytes
        return arrays + _BYTES_PER_DICT_ITEM * (len(self._last_turns) + len(self.speaker_counts))

    def add(self, block: Block) -> None:
        """Appends entries. They must have arrived after all those already in the index."""
        first_entry, first_passage = len(self.entries), len(self.passages)
        new = _Columns.of(block)
        owners = np.arange(len(new.seqs)).repeat(new.passage_counts)
        lengths = new.passages["length"]
        attributes = {name: new.attributes[name] for name in ATTRIBUTES}
        self.entries.append(seq=new.seqs, length=np.bincount(owners, lengths), **attributes)
        self.passages.append(entry=first_entry + owners, length=lengths)
        passage_rows = np.arange(first_passage, len(self.passages), dtype=np.uint32)
        self.postings.add(new.terms, passage_rows.repeat(new.passages["distinct_terms"]), new.frequency)
        self._add_labels(new)
        self._update_totals(first_entry)

    def revise(self, block: Block) -> None:
        """Updates the attributes and labels of the block's entries. Entries that are not in the index are ignored."""
        new = _Columns.of(block)
        seqs, records = new.seqs, new.attributes
        here = np.isin(seqs, self.entries["seq"])
        rows = self.entries["seq"].searchsorted(seqs[here])
        moved = (self.entries["chat"][rows] != records["chat"][here]).any()
        for name in ATTRIBUTES:
            self.entries[name][rows] = records[name][here]
        if moved:
            self._recompute_totals()
        self.labels.keep(~np.isin(self.labels["seq"], seqs))
        self._add_labels(new)

    def remove(self, seqs: Collection[int]) -> Array | None:
        """Removes entries, as if they had never been added.

        Returns the mask of kept rows, or None if all were kept.
        """
        kept = ~np.isin(self.entries["seq"], list(seqs))
        if kept.all():
            return None
        kept_passages = kept[self.passages["entry"]]
        new_rows = self.entries.keep(kept)
        self.passages.keep(kept_passages)
        self.passages["entry"][:] = new_rows[self.passages["entry"]]
        self.postings.keep(kept_passages)
        self.labels.keep(~np.isin(self.labels["seq"], list(seqs)))
        self._recompute_totals()
        return kept

    def has(self, seq: int) -> bool:
        seqs = self.entries["seq"]
        return bool(seqs[seqs.searchsorted(seq, "right") - 1] == seq)

    def count_passages(self, max_per_entry: int) -> int:
        return int(np.bincount(self.passages["entry"]).clip(max=max_per_entry).sum())

    def without_speakers(self, text: str) -> str:
        """Removes speakers' names from a query before it is embedded, since people seldom say their own name."""
        if not self.speaker_counts:
            return text
        rest = _WORD.sub(lambda word: "" if self._is_speaker(word[0]) else word[0], text)
        return rest if rest == text or terms(rest) else text

    def _is_speaker(self, word: str) -> bool:
        return word[0].isupper() and not self.speaker_counts.keys().isdisjoint(terms(word))

    def _add_labels(self, new: "_Columns") -> None:
        self.labels.append(seq=new.seqs.repeat(new.label_counts), label=new.labels)

    def _update_totals(self, start: int) -> None:
        """Adds the rows from `start` onwards to the links and the totals."""
        entries = self.entries
        if start == len(entries):
            return
        self._link(start)
        openers, lengths = entries["opener"][start:], entries["length"][start:]
        np.add.at(entries["chat_length"], openers, lengths)
        self.length += int(lengths.sum())
        self.chats += int((entries["previous"][start:] == NO_ROW).sum())
        first, last = entries["first_name"][start:], entries["last_name"][start:]
        names = np.concatenate([first[first != 0], last[last != first]])
        if len(names):
            names, counts = np.unique(names, return_counts=True)
            self.speaker_counts.update(dict(zip(names.tolist(), counts.tolist(), strict=True)))

    def _link(self, start: int) -> None:
        """Sets `previous`, `next` and `opener` for the rows from `start` onwards."""
        entries = self.entries
        rows = start + entries["chat"][start:].argsort(kind="stable")
        chats = entries["chat"][rows]
        begins = np.concatenate([[True], chats[1:] != chats[:-1]]) | (chats == 0)
        ends = np.concatenate([begins[1:], [True]]) & (chats != 0)
        resumed = np.array([self._last_turns.get(chat, NO_ROW) for chat in chats[begins].tolist()])
        self._last_turns.update(zip(chats[ends].tolist(), rows[ends].tolist(), strict=True))
        previous = np.concatenate([[NO_ROW], rows[:-1]])
        previous[begins] = resumed
        entries["previous"][rows] = previous
        entries["next"][previous] = rows
        entries["next"][NO_ROW] = NO_ROW
        openers = np.where(resumed, entries["opener"][resumed], rows[begins])
        entries["opener"][rows] = openers[begins.cumsum() - 1]


class Table:
    """Named NumPy columns of equal length, with spare capacity so that appending is cheap."""

    def __init__(self, **columns: Array) -> None:
        self._columns = columns
        self._length = len(next(iter(columns.values())))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> Array:
        """A view of one column. It is valid until the table next changes."""
        return self._columns[name][: self._length]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())

    def reserve(self, length: int) -> None:
        """Ensures capacity for `length` rows in total."""
        if length > len(next(iter(self._columns.values()))):
            for name, column in self._columns.items():
                self._columns[name] = _allocate(column, length)
                self._columns[name][: self._length] = column[: self._length]

    def append(self, **rows: Array) -> None:
        """Columns that are not given get zeros."""
        start, end = self._length, self._length + len(next(iter(rows.values())))
        self.reserve(end)
        for name, values in rows.items():
            self._columns[name][start:end] = values
        self._length = end

    def keep(self, kept: Array) -> Array:
        """Drops the rows that the mask leaves out, and returns each old row's new number."""
        places, gaps = kept.nonzero()[0], _few_gaps(kept)
        for name, column in self._columns.items():
            if gaps is not None:
                _close_rows(column[: self._length], gaps)
                continue
            self._columns[name] = _allocate(column, len(places))
            # With the default `mode`, NumPy would copy through a buffer first.
            column.take(places, axis=0, out=self._columns[name][: len(places)], mode="clip")
        self._length = len(places)
        return np.cumsum(kept, dtype=np.intp) - 1


def _few_gaps(kept: Array) -> list[list[int]] | None:
    """Where each run of dropped rows starts and stops. None if so much is dropped that a smaller copy is better."""
    edges = np.flatnonzero(np.diff(kept, prepend=True, append=True))
    if len(edges) > 2 * _MAX_GAPS or np.count_nonzero(kept) < len(kept) * 7 // 8:
        return None
    gaps: list[list[int]] = edges.reshape(-1, 2).tolist()
    return gaps


def _close_rows(column: Array, gaps: list[list[int]]) -> None:
    """Moves the later rows down over each gap, and zeroes the rows that this frees at the end."""
    if not gaps:
        return
    # In one dimension, NumPy moves overlapping memory without a temporary copy.
    flat, width = column.reshape(-1), column[0].size
    end = gaps[0][0] * width
    for (_, start), (stop, _) in pairwise([*gaps, [len(column), 0]]):
        rows = flat[start * width : stop * width]
        flat[end : end + len(rows)] = rows
        end += len(rows)
    flat[end:] = 0


def _allocate(column: Array, length: int) -> Array:
    """A zeroed column of the same type, with capacity for `length` rows and an eighth more."""
    return np.zeros((length + length // 8, *column.shape[1:]), column.dtype)


def spans(starts: Array, lengths: Array) -> Array:
    """The concatenation of `range(start, start + length)` for each start and length."""
    ends = lengths.cumsum()
    places: Array = np.arange(lengths.sum()) + (starts - ends + lengths).repeat(lengths)
    return places


class Occurrences(NamedTuple):
    """The postings of some terms, as three parallel arrays."""

    term: Array
    """The term's position in the list that was looked up."""
    passage: Array
    frequency: Array


class Postings:
    """The postings of all terms, in two sorted arrays: a large one, and a small one that is cheap to add to."""

    def __init__(self) -> None:
        self._main = self._recent = np.empty(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._main.nbytes + self._recent.nbytes

    def add(self, terms: Array, passages: Array, frequency: Array) -> None:
        added = terms.astype(np.uint64)  # Changed in place from here on: a first load has millions.
        added <<= _TERM_SHIFT
        added |= passages.astype(np.uint32, copy=False) << _PASSAGE_SHIFT | frequency
        added.sort()
        self._recent = _merged(self._recent, added)
        if len(self._recent) > _MAX_RECENT:
            self._main, self._recent = _merged(self._main, self._recent), np.empty(0, np.uint64)

    def keep(self, kept: Array) -> None:
        """Drops the passages that the mask leaves out, and numbers the rest without gaps."""
        if (gaps := _few_gaps(kept)) is not None:
            self._main, self._recent = _close_postings(self._main, gaps), _close_postings(self._recent, gaps)
            return
        dropped_before = np.cumsum(~kept, dtype=np.uint64) << _PASSAGE_SHIFT

        def remaining(run: Array) -> Array:
            passages = _passages(run)
            left: Array = (run - dropped_before[passages])[kept[passages]]
            return left

        self._main, self._recent = remaining(self._main), remaining(self._recent)

    def document_frequency(self, terms: Array) -> Array:
        """How many passages contain each term."""
        counts: Array = _ranges(self._main, terms)[1] + _ranges(self._recent, terms)[1]
        return counts

    def find(self, terms: Array) -> Occurrences:
        places, found = [], []
        for run in (self._main, self._recent):
            starts, lengths = _ranges(run, terms)
            places.append(np.arange(len(terms)).repeat(lengths))
            found.append(run[spans(starts, lengths)])
        postings = np.concatenate(found)
        return Occurrences(
            np.concatenate(places), _passages(postings), (postings & MAX_TERM_COUNT).astype(float)
        )


def _close_postings(run: Array, gaps: list[list[int]]) -> Array:
    """Drops the postings of the passages in `gaps` and renumbers the rest, in place. What is freed is zeroed."""
    end = 0
    for at in range(0, len(run), _POSTINGS_AT_ONCE):
        postings = run[at : at + _POSTINGS_AT_ONCE]
        passages = postings.astype(np.uint32) >> _PASSAGE_SHIFT
        kept, shift = np.ones(len(postings), bool), np.zeros(len(postings), np.uint32)
        for start, stop in gaps:
            later = passages >= stop
            kept &= later | (passages < start)
            shift += later * np.uint32(stop - start << _PASSAGE_SHIFT)
        if not kept.all():
            postings, shift = postings[kept], shift[kept]
        run[end : end + len(postings)] = postings - shift
        end += len(postings)
    run[end:] = 0
    return run[:end]


def _ranges(run: Array, terms: Array) -> tuple[Array, Array]:
    lowest = terms.astype(np.uint64) << _TERM_SHIFT
    starts = run.searchsorted(lowest)
    return starts, run.searchsorted(lowest | _BELOW_TERM, "right") - starts


def _passages(postings: Array) -> Array:
    passages: Array = postings & _BELOW_TERM
    passages >>= _PASSAGE_SHIFT
    return passages.view(np.int64)


def _merged(run: Array, other: Array) -> Array:
    if not len(run):
        return other
    both = np.concatenate([run, other])
    # The stable sort detects the two sorted runs, and merges them in linear time.
    both.sort(kind="stable")
    return both


class _Columns(NamedTuple):
    """A block that `analyse` made, as arrays over its bytes."""

    seqs: Array
    label_counts: Array
    passage_counts: Array
    attributes: Array
    labels: Array
    passages: Array
    terms: Array
    frequency: Array

    @classmethod
    def of(cls, block: Block) -> Self:
        seqs, _, label_bytes, passage_bytes, *_ = directory_of(block).T
        types: tuple[np.dtype[Any], ...] = (_RECORD, _LABEL, _PASSAGE, np.dtype("<u4"), np.dtype("u1"))
        columns = (np.frombuffer(data, kind) for data, kind in zip(block.columns, types, strict=True))
        return cls(seqs, label_bytes // _LABEL.itemsize, passage_bytes // _PASSAGE.itemsize, *columns)


def without_private(block: Block, *, keep: Collection[int]) -> list[Block]:
    """What is left of a block of words without its private entries, except those whose `seq` is in `keep`."""
    private = np.frombuffer(block.columns[0], _RECORD)["private"]
    if not private.any():
        return [block]
    entries = zip(block.split(), private.tolist(), strict=True)
    return [entry for entry, is_private in entries if not is_private or entry.first in keep]


def directory_of(block: Block) -> Array:
    """A block's directory as an array: for each entry, its `seq` and its size in each column."""
    return np.frombuffer(block.directory, "<i8").reshape(block.entries, -1)
