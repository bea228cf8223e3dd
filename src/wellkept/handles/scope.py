"""What every handle within a space has: the one space that it is bound to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from wellkept.checks import checked_instance
from wellkept.entries import Ledger
from wellkept.errors import InvalidInput
from wellkept.handles.core import Core
from wellkept.handles.mirror import unwrapped
from wellkept.longterm.scoring import POOL, Scoring, is_mixed, mixed
from wellkept.recall import Hit, Query


class Scope:
    def __init__(self, core: Core, ledger: Ledger) -> None:
        self._core = core
        self._ledger = ledger

    def _reach(self, include: Iterable[object]) -> list[Ledger]:
        """This space, and the shared ones that a call includes."""
        if isinstance(include, str) or not isinstance(include, Iterable):
            raise InvalidInput("include takes a list of shared spaces, such as [memory.shared('handbook')].")
        ledgers = [self._ledger]
        for other in map(unwrapped, include):
            if not isinstance(other, Scope) or other._ledger.address.kind != "shared":
                raise InvalidInput("include takes only shared spaces, from memory.shared(name).")
            if other._core is not self._core or other._ledger.address.tenant != self._ledger.address.tenant:
                raise InvalidInput("include takes only shared spaces of the same Memory and the same tenant.")
            ledgers.append(other._ledger)
        return list(dict.fromkeys(ledgers))

    def _search(self, query: Query, ledgers: list[Ledger], scoring: Scoring | None = None) -> list[Hit]:
        scoring = checked_instance(scoring or self._core.options.scoring, "scoring", Scoring)
        find = partial(self._core.recaller.search, ledgers)
        if not is_mixed(scoring):
            return self._core.reranking.search(find, query)
        pool = self._core.reranking.search(find, replace(query, k=max(POOL, 2 * query.k)))
        return mixed(pool, scoring, query.now or query.as_of or self._core.now())[: query.k]

    def _count_uses(self, hits: list[Hit], ledgers: list[Ledger]) -> None:
        """Also wakes the work of any space that a search has found with some pending."""
        for ledger in ledgers:
            self._core.retainer.tally.count(ledger, (hit.id for hit in hits), self._core.now())
            self._core.upkeep.wake(ledger)
