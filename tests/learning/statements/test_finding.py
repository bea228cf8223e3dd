import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wellkept._learning.statements import find_statements, starts_role_play
from wellkept._learning.statements.finding import MAX_STATEMENTS, THRESHOLD


def found(text, embed=None):
    [statements] = find_statements([text], embed)
    return [text[each.start : each.stop] for each in statements if each.confidence >= THRESHOLD]


@pytest.mark.parametrize(
    ("message", "statements"),
    [
        ("Always use British spelling.", ["Always use British spelling."]),
        ("I'm vegan, what can I cook?", ["I'm vegan"]),
        ("I live in Graz, where's good for ramen?", ["I live in Graz"]),
        ("I live in Canada, which tax form do I need?", ["I live in Canada"]),
        ("I take thyroxine every morning, does that matter?", ["I take thyroxine every morning"]),
        ("im vegan what can i cook", ["im vegan"]),
        ("What can I cook, given that I'm vegan?", ["I'm vegan"]),
        ("Suggest a dessert, I'm allergic to nuts.", ["I'm allergic to nuts."]),
        ("Can you suggest a dessert? I’m allergic to nuts.", ["I’m allergic to nuts."]),
        ("Since I'm diabetic, can you suggest a dessert?", ["Since I'm diabetic"]),
        ("I can't stand horror films so what should we watch?", ["I can't stand horror films"]),
        ("Thanks! By the way, I live in Berlin and I have asthma.", ["I live in Berlin", "I have asthma."]),
        ("My wife and I live in St. Louis.", ["My wife and I live in St. Louis."]),
        (
            "I love coffee, but I never drink it after noon.",
            ["I love coffee, but I never drink it after noon."],
        ),
        ("Note: I'm allergic to nuts.", ["I'm allergic to nuts."]),
        ("About me:\n- I'm a nurse\n- I have two kids", ["I'm a nurse", "I have two kids"]),
        ('Never use the word "leverage".', ['Never use the word "leverage".']),
        (
            "When I ask for code, can you always add tests?",
            ["When I ask for code, can you always add tests?"],
        ),
        ("I'm a nurse.\n```\nI live in Paris.\n```\nI have asthma.", ["I'm a nurse.", "I have asthma."]),
        ("I'm a nurse. Proofread this:\nI live in Paris.", ["I'm a nurse."]),
        ("Soy alérgica a las nueces. ¿Qué puedo cocinar?", ["Soy alérgica a las nueces."]),
        ("我对芒果过敏，请推荐甜点。", ["我对芒果过敏"]),
    ],
)
def test_only_the_lasting_part_of_a_message_is_found(message, statements):
    assert found(message) == statements


OWN = "I live in Paris. I'm allergic to nuts."


@pytest.mark.parametrize(
    "message",
    [
        "```\n{}\n```",
        "What does this do?\n```\n{}",
        "> {}\nWhat should I say?",
        "<document>{}</document> Any thoughts?",
        'She wrote "{}" and left.',
        "He told me, “{}”",
        "Is '{}' good English?",
        "Translate into French: {}",
        "Translate to German\n\n{}",
        "Please proofread this. {}",
        "Can you make this sound friendlier?\n{}",
        "Fix the grammar: {}",
        "Here is my essay:\n\n{}",
        "Here's an email from a customer. {}",
        "I got this from my landlord:\n{}",
        "My friend texted me: {}",
        "Dear Ms Reed,\n{}",
        "Hi Tom,\n\n{}\n\nBest,\nAnn",
        "{}\n\nKind regards,\nAnn",
        "{}\n\nSummarise the text above.",
        "{} Translate that into Dutch.",
        "Ann: Hello.\nBob: {}\nAnn: I see.",
        "Let's role-play. {}",
        "Pretend you are my doctor. {}",
        "In this story I am Gandalf. {}",
        "{} That's my character in this campaign.",
        "Imagine I'm someone else. {}",
        "Hypothetically, {}",
        "Write a diary entry in the first person. {}",
        "Write a bio for a made-up person: {}",
    ],
)
def test_words_that_are_not_the_persons_own_are_left_out(message):
    assert len(found(OWN)) == 2
    assert found(message.format(OWN)) == []


@pytest.mark.parametrize(
    "message",
    [
        "",
        "I'm tired today. Make this shorter.",
        "Am I allergic to nuts?",
        "If I were vegan, I'd miss cheese.",
        "Write a toast for Jo. Use British spelling. Don't use emojis.",
        "If my tenant calls, I can't pick up.",
        "I've just uploaded my new lease.",
        "I can always buy more later.",
        "I returned my skis to the hire shop on 4 March and got $20 back.",
        "I've never opened that menu.",
        "Vegetarians are often low in iron.",
        "Nilikuwa sokoni jana na kaka yangu.",
    ],
)
def test_questions_passing_states_and_one_off_requests_are_left_out(message):
    assert found(message) == []


def test_a_statement_has_a_category_and_a_topic():
    texts = [
        "I take apixaban.",
        "Never use emoji.",
        "I hate jazz.",
        "I live in Graz.",
        "You can stop using tables.",
    ]
    assert [(one.category, one.topic, one.withdraws) for (one,) in find_statements(texts, None)] == [
        ("health", "medication", False),
        ("instruction", "format", False),
        ("preference", None, False),
        ("fact", "home", False),
        ("instruction", "format", True),
    ]


def test_a_preference_with_a_medical_reason_counts_as_health():
    taste = "I much prefer sorbet to ice cream and usually avoid milkshakes"
    statements = find_statements([f"{taste}.", f"{taste} because I'm fructose intolerant."], None)
    assert [one.category for (one,) in statements] == ["preference", "health"]


def test_the_embedder_is_called_once_and_only_for_likely_clauses():
    calls = []

    def embed(texts):
        calls.append(texts)
        return np.zeros((len(texts), 384))

    find_statements(["Thanks!", "What time is it?"], embed)
    find_statements(["I live in Graz. Where can I swim?", "ok", "I have asthma."], embed)
    assert calls == [["I live in Graz.", "I have asthma."]]


def test_a_huge_message_yields_a_bounded_number_of_statements():
    assert len(found("I live in Graz. " * 700_000)) == MAX_STATEMENTS


PIECES = [
    "I live in Graz",
    "I love it",
    "I'm vegan",
    "can you",
    ", and ",
    " but ",
    ". ",
    "?",
    "\n",
    '"',
    "```",
    "; ",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join))
def test_statements_lie_in_the_message_in_order_and_do_not_overlap(text):
    end = 0
    for statement in find_statements([text], None)[0]:
        assert end <= statement.start < statement.stop <= len(text)
        assert 0 <= statement.confidence <= 1
        end = statement.stop


def test_the_start_of_a_role_play_is_recognised():
    assert starts_role_play("Let's roleplay: you run a tavern.")
    assert not starts_role_play("I play a lot of role-playing games.")
    assert not starts_role_play("Don't pretend to know things.")
    assert not starts_role_play("What happens in this story?")
    assert not starts_role_play("How do enzymes play the role of catalysts?")


@pytest.mark.parametrize("message", ["Ines has asthma.", "Asthma is a chronic disease.", "Tom is diabetic."])
def test_a_short_sentence_with_another_subject_is_not_the_speakers_health(message):
    assert found(message) == []


@pytest.mark.parametrize("note", ["Allergic to penicillin.", "Lactose intolerant.", "Type 1 diabetic here."])
def test_a_note_of_a_condition_needs_no_subject(note):
    assert found(note) == [note]
    assert found(note.replace(".", "?")) == []
