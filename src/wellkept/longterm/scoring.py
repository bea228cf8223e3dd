"""Mixing a hit's relevance with its recency and importance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from wellkept.checks import checked_number
from wellkept.errors import InvalidInput
from wellkept.recall import Hit

POOL = 100
"""How many of the most relevant entries a mix chooses among, at least."""
_POINTS_TO_A_THIRD = 4.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Scoring:
    """Weights from 0 to 1. Recency is exp(-decay * days), and importance counts as a fifth of its value."""

    relevance: float = 1.0
    recency: float = 0.0
    importance: float = 0.0
    decay: float = 0.1

    def __post_init__(self) -> None:
        for name in ("relevance", "recency", "importance"):
            checked_number(getattr(self, name), f"The weight of {name}", least=0, most=1)
        checked_number(self.decay, "decay", least=0)
        if not (self.relevance or self.recency or self.importance):
            raise InvalidInput("At least one of the weights must be above 0.")

    @classmethod
    def classic(cls) -> Self:
        return cls(relevance=0.6, recency=0.3, importance=0.1)


def is_mixed(scoring: Scoring) -> bool:
    return bool(scoring.recency or scoring.importance)


def recency(moment: datetime, now: datetime, decay: float) -> float:
    return math.exp(-decay * max(0.0, (now - moment) / timedelta(days=1)))


def mixed(hits: Sequence[Hit], scoring: Scoring, now: datetime) -> list[Hit]:
    """Ranks again hits that came best first. The best has a relevance of 1."""

    def rescored(hit: Hit) -> Hit:
        why = {
            "relevance": scoring.relevance * math.exp((hit.score - hits[0].score) / _POINTS_TO_A_THIRD),
            "recency": scoring.recency * recency(hit.at, now, scoring.decay),
            "importance": scoring.importance * hit.importance / 5,
        }
        return replace(hit, score=sum(why.values()), why=why)

    return sorted(map(rescored, hits), key=lambda hit: -hit.score)
