"""The head: the one row of a space that every commit checks and replaces."""

import secrets
from collections import Counter
from dataclasses import field, replace
from typing import Literal, Self

from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import JSONObject, dumps, pack, unpack
from wellkept._engine.address import decoding
from wellkept.storage.keys import key
from wellkept.storage.port import Backend, Condition, Expect, Put, Write

HEAD_KEY = key("head")
ERASED_AT = "erased_at"
"""A key in the head's state: when the space was last erased."""
_EPOCH = lazy_regex("[0-9a-f]+")

# The stored format of a `Head`: each JSON key, and the attribute that holds it. The keys never change.
_ATTRIBUTES = {
    "epoch": "epoch",
    "number": "number",
    "commit": "commit",
    "seq": "seq",
    "counts": "counts",
    "state": "state",
    "listed": "listed",
    "busy": "busy",
    "purging": "purging",
    "stage": "stage",
    "lease": "lease",
    "written": "written",
    "recent": "recent",
}
_REQUIRED = _ATTRIBUTES.keys() - {"lease", "written", "recent"}


def new_token() -> str:
    return secrets.token_hex(8)


@immutable
class Head:
    """A space's counters and state. Each commit requires that the head is unchanged, so transactions are serial."""

    epoch: str = field(default_factory=lambda: secrets.token_hex(5))
    """A random prefix of the keys of the space's data. Erasing changes it, which hides all of that data at once."""
    number: int = 0
    """How many transactions there have been."""
    commit: str = ""
    """The random id of the last transaction. Two heads that share it describe the same contents."""
    seq: int = 0
    """The arrival number of the newest entry."""
    counts: dict[str, int] = field(default_factory=dict)
    """Entries by `type/kind`, their `bytes`, and how many are in `working` memory."""
    state: JSONObject = field(default_factory=dict)
    """Small values of the layers above, such as how far the index reaches. Never users' text."""
    listed: bool = False
    """Whether the space is in the directory of all spaces."""
    busy: bool = False
    """Whether it is in the directory of spaces with background work pending."""
    purging: list[str] = field(default_factory=list)
    """The erased epochs whose rows may remain."""
    stage: Literal["filling", "published"] | None = None
    """`filling` while a writer holds a lease or stages a large write. `published` until that write is applied."""
    lease: int = 0
    """How often the lease of the current writer was taken over. Each takeover doubles how long others wait."""
    written: JSONObject = field(default_factory=dict)
    """The keys that the last commit wrote, so that a reader can tell whether it sees all of them."""
    recent: list[str] = field(default_factory=list)
    """The ids of the newest transactions, for which the journal has no row yet. The oldest is first."""
    version: Condition = Expect.ABSENT
    """The version of the head's row. It is not part of the stored JSON."""

    @property
    def by_type(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for name, count in self.counts.items():
            totals[name.partition("/")[0]] += count
        return totals

    @classmethod
    def load(cls, backend: Backend, partition: str) -> Self:
        """A blank head if the space has none. Raises `StoreDamaged` if the row is not a head."""
        if not (row := backend.get(partition, [HEAD_KEY]).get(HEAD_KEY)):
            return cls()
        with decoding("The head row of a space"):
            stored = unpack(row.value)
            head = cls(**{_ATTRIBUTES[name]: value for name, value in stored.items()}, version=row.version)
            if not (stored.keys() >= _REQUIRED and head._is_well_formed()):
                raise ValueError
        return head

    def _is_well_formed(self) -> bool:
        epochs = [self.epoch, *self.purging]
        return (
            all(type(each) is int and each >= 0 for each in (self.number, self.seq, self.lease))
            and all(type(each) is int for each in self.counts.values())
            and all(_EPOCH.fullmatch(each) for each in epochs)
            and (type(self.commit), type(self.listed), type(self.busy)) == (str, bool, bool)
            and (type(self.state), type(self.written)) == (dict, dict)
            and (type(self.purging), type(self.recent)) == (list, list)
            and self.stage in (None, "filling", "published")
        )

    def advance(
        self, backend: Backend, partition: str, to: "Head", writes: list[Write], version: str = ""
    ) -> "Head":
        """Commits the writes and the next head, provided that this one is still current."""
        version = version or new_token()
        values = {name: getattr(to, attribute) for name, attribute in _ATTRIBUTES.items()}
        # A head of format 1 has neither field. It stays plain, so that its release can read a backup of its store.
        encode = pack if to.written or to.recent else dumps
        stored = encode({name: value for name, value in values.items() if value or name in _REQUIRED})
        backend.commit(partition, [Put(HEAD_KEY, stored, self.version), *writes], version)
        return to if to.version == version else replace(to, version=version)
