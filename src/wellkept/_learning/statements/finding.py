"""Finds the standing instructions, preferences and lasting facts in a person's messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from wellkept._base.immutable import immutable
from wellkept._learning.statements.clauses import Clause, own_clauses
from wellkept._learning.statements.model import Floats, best_labels, chance_of_lasting, shipped_model
from wellkept._learning.statements.priors import penalties

Category = Literal["health", "instruction", "preference", "fact"]

THRESHOLD = 0.6  # The least confidence of a statement.
WORTH_EMBEDDING = 0.2  # A clause that scores less by its words is dropped without being embedded.
MAX_STATEMENTS = 16  # In one message. This also bounds how many of its clauses are embedded.

_WITHDRAWAL = re.compile(
    r"\byou (?:can|may) (?:now )?(?:stop|drop|forget)\b"
    r"|\b(?:forget|ignore|disregard|scrap|cancel|never mind) (?:about )?(?:what i|(?:my|the|"
    r"that) .{0,40}(?:rule|instruction|request))"
    r"|\b(?:no need|you (?:don['’]?t|do not) (?:need|have)) to\b.*\b(?:any ?more|any longer)\b"
    r"|\byou no longer (?:need|have) to\b",
    re.IGNORECASE,
)
_SHORT_CLAUSE = 9  # Words. A longer clause has its own subject.
_REFERS_BACK = re.compile(r"\b(?:it|them|there|those|ones?|him|her)\b", re.IGNORECASE)


@immutable
class Statement:
    """Something lasting that a person said of themselves.

    Attributes:
        start: Where it starts in the message.
        stop: Where it ends, so that its words are `message[start:stop]`.
        category: Its kind.
        topic: What it is about, one of `model.TOPICS`, or None for anything else.
        confidence: The estimated probability that it is lasting, from `THRESHOLD` to 1.
        withdraws: Whether it only ends an earlier instruction, as "You can stop using bullet points" does.
    """

    start: int
    stop: int
    category: Category
    topic: str | None
    confidence: float
    withdraws: bool = False


def find_statements(
    texts: Sequence[str], embed: Callable[[list[str]], ArrayLike] | None
) -> list[list[Statement]]:
    """The statements in each message, in order and without overlap.

    Args:
        texts: Whole messages that a person wrote. The first 8,000 characters of each are read.
        embed: Gives the unit vectors of all-MiniLM-L6-v2, and is called at most once. Pass None for any other
            model, and the words alone decide.
    """
    candidates = [_candidates(text) for text in texts]
    wording = [candidate.text for some in candidates for candidate in some]
    vectors = iter(np.asarray(embed(wording), np.float32) if embed and wording else [None] * len(wording))
    found = []
    for text, some in zip(texts, candidates, strict=True):
        scored = [(candidate.clause, candidate.scores(next(vectors))) for candidate in some]
        accepted = [(clause, scores) for clause, scores in scored if chance_of_lasting(scores) >= THRESHOLD]
        found.append(_rejoined(text, [(clause, _statement(text, clause, row)) for clause, row in accepted]))
    return found


@immutable
class _ScoredClause:
    clause: Clause
    text: str
    word_scores: Floats
    penalties: Floats

    def scores(self, vector: Floats | None = None) -> Floats:
        if vector is None:
            return self.word_scores - self.penalties
        return shipped_model().with_embedding(self.word_scores, vector) - self.penalties


def _candidates(message: str) -> list[_ScoredClause]:
    """The likeliest clauses by their words, in order."""
    likely = []
    for clause in own_clauses(message):
        text = message[clause.start : clause.stop]
        if (penalty := penalties(message, text)) is not None:
            candidate = _ScoredClause(clause, text, shipped_model().word_scores(text), penalty)
            if (chance := chance_of_lasting(candidate.scores())) >= WORTH_EMBEDDING:
                likely.append((chance, candidate))
    best = sorted(likely, key=lambda pair: -pair[0])[:MAX_STATEMENTS]
    return sorted((candidate for _, candidate in best), key=lambda candidate: candidate.clause)


def _statement(text: str, clause: Clause, scores: Floats) -> Statement:
    category, topic = best_labels(scores)
    return Statement(
        clause.start,
        clause.stop,
        cast(Category, category),
        None if topic == "other" else topic,
        round(chance_of_lasting(scores), 4),
        _WITHDRAWAL.search(text, clause.start, clause.stop) is not None,
    )


def _rejoined(text: str, accepted: list[tuple[Clause, Statement]]) -> list[Statement]:
    """Joins a short clause to the one that it points back to: "I love coffee, but I can't drink it after noon"."""
    statements: list[Statement] = []
    for clause, statement in accepted:
        own = text[clause.start : clause.stop]
        if clause.previous is not None and own.count(" ") < _SHORT_CLAUSE and _REFERS_BACK.search(own):
            parts = [statement]
            if statements and statements[-1].stop > clause.previous:
                parts.append(statements.pop())
            main = max(parts, key=lambda part: (part.category == "health", part.confidence))
            statement = replace(main, start=min(clause.previous, parts[-1].start), stop=clause.stop)
        statements.append(statement)
    return statements
