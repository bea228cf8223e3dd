"""Finds the standing instructions, preferences and lasting facts in a person's messages."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from wellkept._base.immutable import immutable
from wellkept._learning.statements.clauses import Clause, Phrases, is_question, own_clauses
from wellkept._learning.statements.model import Floats, best_labels, chance_of_lasting, shipped_model
from wellkept._learning.statements.priors import penalties, penalties_by_words_alone
from wellkept._learning.statements.updates import may_be_update
from wellkept._memory.profile import MIN_CONFIDENCE

Category = Literal["health", "instruction", "preference", "fact"]

THRESHOLD = MIN_CONFIDENCE
ENOUGH_FOR_A_CHANGE = 0.3  # A clause that tells of a change may replace a statement with this much.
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
_TELLS_OF_A_CHANGE = Phrases(
    r"\b(?:no longer|any ?more|again|now|these days|quit|stopped|g[ai]ven? up|gone off|cut out|left|resigned|retired|"
    r"my notice|sold|died|moved|switched|broke up|split up|(?:new|got a|got the) job|married|divorced)\b"
)
_OWN_CONDITION = Phrases(
    r"\b(?:i['’]?m|i am|i have|my) (?:(?!not?\b)[\w-]+ ){0,3}"
    r"(?:allerg(?:y|ies|ic)|intoleran(?:t|ce)|diabet(?:es|ic)|asthma(?:tic)?|co?eliac|epilep(?:sy|tic)|pregnant)\b"
)
_NOTE_OF_A_CONDITION = re.compile(
    r"(?:(?:\w+ly|lactose|gluten|type \w+)[ -])?(?:(?:allergic|intolerant) to "
    r"|(?:intolerant|diabetic|asthmatic|epileptic|co?eliac|pregnant)(?: here)?[.!]*$|veg(?:etari)?an here\b)",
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
        confidence: The estimated probability that it is lasting, from 0 to 1. Under `THRESHOLD`, the clause was
            kept only because it may change an earlier statement, as "The visit is now on 3 May" does.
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
    clauses = [own_clauses(text) for text in texts]
    candidates = list(map(_candidates, texts, clauses))
    wording = [candidate.text for some in candidates for candidate in some]
    vectors = iter(np.asarray(embed(wording), np.float32) if embed and wording else [None] * len(wording))
    found = []
    for text, own, some in zip(texts, clauses, candidates, strict=True):
        scored = {each.clause: _statement(text, each.clause, each.scores(next(vectors))) for each in some}
        sure = _rejoined(
            text, [(clause, each) for clause, each in scored.items() if each.confidence >= THRESHOLD]
        )
        others = [
            clause for clause in own if not any(each.start <= clause.start < each.stop for each in sure)
        ]
        unsure = islice(_possible_changes(text, others, scored), MAX_STATEMENTS - len(sure))
        found.append(sorted([*sure, *unsure], key=lambda statement: statement.start))
    return found


@immutable
class _ScoredClause:
    clause: Clause
    text: str
    word_scores: Floats
    penalties: Floats

    def scores(self, vector: Floats | None) -> Floats:
        if vector is None:
            return self.word_scores - self.penalties - penalties_by_words_alone(self.word_scores)
        return shipped_model().with_embedding(self.word_scores, vector) - self.penalties


def _candidates(message: str, clauses: list[Clause]) -> list[_ScoredClause]:
    """The likeliest clauses by their words, in order."""
    likely = []
    for clause in clauses:
        text = _with_subject(message[clause.start : clause.stop])
        if (penalty := penalties(message, text)) is not None:
            candidate = _ScoredClause(clause, text, shipped_model().word_scores(text), penalty)
            if (chance := chance_of_lasting(candidate.word_scores - penalty)) >= WORTH_EMBEDDING:
                likely.append((chance, candidate))
    best = sorted(likely, key=lambda pair: -pair[0])[:MAX_STATEMENTS]
    return sorted((candidate for _, candidate in best), key=lambda candidate: candidate.clause)


def _with_subject(clause: str) -> str:
    """A note such as "Allergic to nuts" as the sentence that it stands for. The classifier knows those better."""
    return f"I'm {clause[0].lower()}{clause[1:]}" if _NOTE_OF_A_CONDITION.match(clause) else clause


def _possible_changes(
    message: str, clauses: list[Clause], scored: dict[Clause, Statement]
) -> Iterator[Statement]:
    """The clauses that may change an earlier statement, though they are too unsure to stand alone.

    A change often reads like a single event. If it were dropped, what it changed would stay in the profile.
    """
    for clause in clauses:
        text, statement = message[clause.start : clause.stop], scored.get(clause)
        if statement and statement.confidence >= ENOUGH_FOR_A_CHANGE and _TELLS_OF_A_CHANGE.search(text):
            yield statement
        elif may_be_update(text) and not is_question(text):
            yield replace(_statement(message, clause, shipped_model().word_scores(text)), confidence=0.0)


def _statement(text: str, clause: Clause, scores: Floats) -> Statement:
    category, topic = best_labels(scores)
    if category == "preference" and _OWN_CONDITION.search(text[clause.start : clause.stop]):
        category = "health"  # A taste with a medical reason must not lose its room to other tastes.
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
