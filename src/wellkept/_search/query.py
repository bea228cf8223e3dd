"""The input and the output of a search: `Query` and `Hit`."""

from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime
from typing import Protocol, Self

from wellkept._base.checks import checked_metadata
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._engine.entry import Entry, StoredEntry
from wellkept._engine.snapshot import Snapshot


class PrivateChat(Protocol):
    """A private chat, as far as a search needs to know it: which messages are its own."""

    id: str

    def seqs(self, snapshot: Snapshot, *, after: int) -> set[int]:
        """The `seq` of each of its messages that arrived after `after`."""

    def holds(self, message: StoredEntry) -> bool: ...


@immutable
class Query:
    """A search whose arguments have been validated. `Space.recall` describes them."""

    _: KW_ONLY
    text: str
    earlier: str = ""
    """A message that `text` may be a follow-up to. An entry gets the better of its scores with it and without."""
    now: datetime | None = None
    """The time that "last week" is relative to. The default is the store's clock."""
    k: int = 5
    as_of: datetime | None = None
    where: JSONObject | None = None
    kind: str | None = None
    type: str | None = None
    relevant_only: bool = False
    for_prompt: bool = False
    """Leaves out what is beside the point, makes a second pass, and gives long hits their `other_passages`."""
    recent_chats: int = 0
    """If set, the hits are the main turns of this many of the newest chats, within any period that `text` names."""
    skip: frozenset[int] = frozenset()
    """Entries of the first space to leave out, by `seq`."""
    skip_chat: str | None = None
    """A chat of the first space to leave out."""
    private_chat: PrivateChat | None = None
    """The private chat of the first space that asks. No other chat's private messages are ever searched."""
    project: str | None = None
    """The path of a coding agent's project. The entries of other projects are left out, and those of none stay."""


def checked_where(where: object) -> JSONObject:
    """Validates a `where` filter. Operators such as `$in` are refused, since they would silently match nothing."""
    wanted = checked_metadata(where, "where")
    if any(
        name.startswith("$") for each in (wanted, *wanted.values()) if isinstance(each, dict) for name in each
    ):
        raise InvalidInput(
            'where has no operators. Give a value, or a list for any of several: {"n": [1, 2]}.'
        )
    return wanted


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit(Entry):
    """An entry that `recall` found. It has all the fields of `Entry`, and four more.

    Attributes:
        score: Higher is better. It orders the hits of one search, and is not a probability.
        why: The named parts that add up to the score, such as `words` and `meaning`.
        passage: The part of the text that matched best. It is the whole text unless that is long.
        other_passages: In `Context.recalled`, the further parts of a long text that the prompt quotes.

    Example:
        for hit in ada.recall("where does she live?"):
            print(hit.score, hit.passage, hit.why)
    """

    score: float
    why: dict[str, float]
    passage: str = field(repr=False)
    other_passages: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, entry: Entry, score: float, why: dict[str, float], passage: str) -> Self:
        return cls(
            **{name: getattr(entry, name) for name in _ENTRY_FIELDS}, score=score, why=why, passage=passage
        )


_ENTRY_FIELDS = [each.name for each in fields(Entry)]
