"""A prompt leaves the budget unused when memory has nothing on the request."""

import zlib

import numpy as np
import pytest

from tests.talk import assistant, user

TOPICS = {"headache": 0, "warfarin": 0, "kayak": 1, "paddle": 1}


def embedder(dimensions):
    """Texts on one topic are alike, and others only by chance. With fewer dimensions, chance is larger."""

    def vector(text):
        noise = np.random.default_rng(zlib.crc32(text.encode())).normal(size=dimensions)
        noise /= np.linalg.norm(noise)
        for word, axis in TOPICS.items():
            noise[axis] += 2 * (word in text)
        return noise

    return lambda texts: [vector(text) for text in texts]


@pytest.fixture(params=[16, 160, 1024])
def ada(request, open_memory):
    ada = open_memory("memory://", embedder=embedder(request.param)).user("ada")
    for number in range(100):
        ada.chat(f"c{number}").append(user(f"Parcel {number} arrived."))
    ada.chat("doctor").append([user("They put me on warfarin."), assistant("You will need blood tests.")])
    ada.flush()
    return ada


def recalled(ada, text, **options):
    ada.chat("new").append(user(text))
    return ada.chat("new").context(budget=2000, **options).recalled


def test_a_general_question_recalls_nothing_whatever_the_embedders_scale(ada):
    assert recalled(ada, "What is the capital of Mongolia?") == []
    assert len(ada.recall("What is the capital of Mongolia?")) == 5


def test_an_indirect_request_gets_its_evidence_with_the_reply_and_little_else(ada):
    hits = recalled(ada, "I have a headache")
    assert [hit.chat for hit in hits].count("doctor") == 2
    assert len(hits) < 12


def test_the_budget_is_used_when_there_is_evidence(ada):
    assert len(recalled(ada, "Which parcels arrived?")) >= 45


def test_a_question_about_someone_gets_what_they_said_however_unlike_it(ada):
    ada.chat("club").append(user("Sold the piano at last.") | {"name": "Ines"})
    ada.flush()
    assert "club" in [
        hit.chat for hit in recalled(ada, "Would Ines enjoy a long holiday in a kayak on cold lakes?")
    ]


def test_a_persons_turns_in_a_chat_on_the_subject_need_only_a_faint_likeness(open_memory):
    def vector(text):
        likeness = {"kayak": 2, "paddle": 2, "red one": 0.1, "World Cup": -0.1}
        return np.append(
            embedder(1024)([f"{zlib.crc32(text.encode())}"])[0],
            sum(v * (k in text) for k, v in likeness.items()),
        )

    ada = open_memory("memory://", embedder=lambda texts: [*map(vector, texts)]).user("ada")
    for number in range(100):
        ada.chat(f"c{number}").append(user(f"Parcel {number} arrived."))
    aside = [
        assistant("Enjoy it."),
        user("Who won the World Cup?"),
        assistant("France."),
        assistant("In 1998."),
    ]
    ada.chat("lake").append([user("I bought a kayak."), *aside, user("Mine is the red one.")])
    ada.flush()
    texts = {hit.text for hit in recalled(ada, "I need a paddle")}
    assert {"Enjoy it.", "Mine is the red one."} <= texts
    assert "Who won the World Cup?" not in texts


def test_small_talk_is_quoted_only_as_the_answer_to_a_question(open_memory):
    ada = open_memory("memory://").user("ada")
    ada.chat("a").append([assistant("Shall I book the kayak?"), user("Yes please")])
    ada.chat("b").append([assistant("The kayak is booked."), user("thanks!")])
    texts = {hit.text for hit in recalled(ada, "What about my kayak?")}
    assert texts == {"Shall I book the kayak?", "Yes please", "The kayak is booked."}
