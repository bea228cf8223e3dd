"""What the weights are fitted on: each question's candidates, their features, and which are its evidence."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np

from benchmarks.recall.datasets import History, Question
from wellkept._engine.address import Address
from wellkept._engine.entry import StoredEntry
from wellkept._engine.store import Store
from wellkept._search.embedding import Vectoriser
from wellkept._search.index import Index
from wellkept._search.matching import Match
from wellkept._search.query import Query
from wellkept._search.ranking import WITH_VECTORS, WORDS_ONLY, Features, echoes, features
from wellkept._search.searcher import Searcher
from wellkept._search.terms import terms
from wellkept.embedders import Embedder
from wellkept.storage.memory import MemoryBackend

KEYWORDS = "Keyword look-ups"
_RARE = 3
_LOOKUPS_PER_QUESTION, _LEAST_LOOKUPS = 0.3, 3


@dataclass(frozen=True)
class Example:
    mode: str
    dataset: str
    history: int
    question: Question
    features: Features
    echoes: Callable[[np.ndarray], np.ndarray]
    turns: np.ndarray
    chats: np.ndarray


def examples(dataset: str, number: int, history: History, embedder: Embedder) -> Iterator[Example]:
    vectoriser = Vectoriser(embedder)
    index = _indexed(history, embedder, vectoriser)
    chats = np.array([chat.name for chat in history.chats for _ in chat.messages])
    lookups = _keyword_lookups(history, random.Random(f"{dataset} {number}"))
    for name, questions in ((dataset, history.questions), (KEYWORDS, lookups)):
        for question in questions:
            embedded = vectoriser.query(index.words.without_speakers(question.text))
            for mode, vector in ((WITH_VECTORS, embedded), (WORDS_ONLY, None)):
                match = Match(index, Query(text=question.text), vector, question.asked_at)
                rows = match.candidates(10)
                turns = match.entries["seq"][rows] - 1
                found, echo = features(match, rows), partial(echoes, match, rows)
                yield Example(mode, name, number, question, found, echo, turns, chats[turns])


def _indexed(history: History, embedder: Embedder, vectoriser: Vectoriser) -> Index:
    space_store = Store(MemoryBackend(), lambda: datetime.now(UTC), lambda tx: None).space_store(
        Address("", "user", "user")
    )
    stored_entries = [
        StoredEntry(type="message", body=message, at=chat.at, chat=chat.name)
        for chat in history.chats
        for message in chat.messages
    ]
    space_store.write(lambda tx: [tx.add(entry) for entry in stored_entries])
    searcher = Searcher(embedder)
    while searcher.catch_up(space_store):
        pass
    index, snapshot = Index(), space_store.read()
    index.follow_words(snapshot)
    index.follow_vectors(snapshot, vectoriser)
    return index


def _keyword_lookups(history: History, chance: random.Random) -> Iterator[Question]:
    """Queries of a few rare words from one message, whose evidence is every message that has them all.

    Both sets hold only questions. Agents also search like this, and then an exact match must come first.
    """
    messages = [(chat.name, message["content"]) for chat in history.chats for message in chat.messages]
    holders = defaultdict(set)
    for place, (_, text) in enumerate(messages):
        for term in terms(text):
            holders[term].add(place)
    count = max(_LEAST_LOOKUPS, round(_LOOKUPS_PER_QUESTION * len(history.questions)))
    for _, text in chance.sample(messages, count):
        words = {term: word for word in re.findall("[A-Za-z]{3,}", text) for term in terms(word)}
        if rare := [term for term in words if 0 < len(holders[term]) <= _RARE]:
            chosen = chance.sample(rare, min(len(rare), chance.randint(1, 3)))
            turns = frozenset(set.intersection(*(holders[term] for term in chosen)))
            chats = frozenset(messages[place][0] for place in turns)
            yield Question(
                " ".join(words[term] for term in chosen), "keywords", history.chats[-1].at, turns, chats
            )
