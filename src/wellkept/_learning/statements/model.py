"""The classifier: a linear model of a clause's words, and a small network over its embedding.

Each gives one score for every category and one for every topic. `training/statements/train.py` fits both.
"""

import math
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from wellkept._base.immutable import immutable
from wellkept._learning.statements.words import features

Floats = NDArray[np.float32]

CATEGORIES = ("none", "health", "instruction", "preference", "fact")
TOPICS = (
    *("other", "home", "job", "study", "name", "age", "partner", "family", "pet", "car", "deadline", "diet"),
    *("allergy", "medication", "spelling", "length", "language", "units", "format", "tone"),
)
WEIGHT_STEP = 1 / 16  # Words' weights are stored as whole multiples of this, in one byte each.
_EMBEDDING_SHARE = 0.6
_USUAL_FEATURES = 30


@immutable
class StatementModel:
    """The fitted weights. A row of scores has the categories first, and then the topics."""

    rows: dict[str, int]
    word_weights: Floats
    word_bias: Floats
    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats

    def word_scores(self, text: str) -> Floats:
        found = features(text)
        known = [row for row in map(self.rows.get, found) if row is not None]
        # The shipped weights are multiples of `WEIGHT_STEP`, so their sum is exact in any order.
        total = self.word_weights.take(known, axis=0).sum(axis=0)
        scores: Floats = total * feature_value(len(found)) + self.word_bias
        return scores

    def with_embedding(self, word_scores: Floats, vector: Floats) -> Floats:
        """The scores of both models together, for a clause with these word scores and this MiniLM vector."""
        hidden = np.maximum(vector @ self.hidden_weights + self.hidden_bias, 0)
        scores = hidden @ self.output_weights + self.output_bias
        mixed: Floats = _EMBEDDING_SHARE * scores + (1 - _EMBEDDING_SHARE) * word_scores
        return mixed


def feature_value(count: int) -> float:
    """The value of each of `count` features. It falls, or a long clause would be confident by its length alone."""
    return math.sqrt(_USUAL_FEATURES / count)


def chance_of_lasting(scores: Floats) -> float:
    """The probability of any category but "none"."""
    none, *others = scores[: len(CATEGORIES)].tolist()  # For five numbers, numpy is slower.
    return 1 - 1 / (1 + sum(math.exp(min(score - none, 50)) for score in others))


def best_labels(scores: Floats) -> tuple[str, str]:
    """The likeliest category other than "none", and the likeliest topic."""
    return CATEGORIES[1 + scores[1 : len(CATEGORIES)].argmax()], TOPICS[scores[len(CATEGORIES) :].argmax()]


@cache
def shipped_model() -> StatementModel:
    with files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as stored:
        arrays = dict(stored)
    names = arrays.pop("features").tobytes().decode().split("\n")
    weights = {name: array.astype(np.float32, order="C") for name, array in arrays.items()}
    weights["word_weights"] *= WEIGHT_STEP
    return StatementModel({name: row for row, name in enumerate(names)}, **weights)
