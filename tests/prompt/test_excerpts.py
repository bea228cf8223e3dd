"""How much of each hit a prompt quotes, and how the quotations are laid out."""

import random
import re

import pytest

from tests.talk import assistant, calls, result, user

FILLER = [
    f"Clause {number} sets out an ordinary duty of both parties in plain terms." for number in range(60)
]
LEASE = " ".join(
    [
        *FILLER[:10],
        "The deposit is 1,800 euros.",
        *FILLER[10:45],
        "The notice period is ten weeks.",
        *FILLER[45:],
    ]
)


@pytest.fixture
def ada(open_memory):
    return open_memory("memory://").user("ada")


def ask(ada, question, budget):
    ada.chat("new").append(user(question))
    return ada.chat("new").context(budget=budget)


def text_of(context):
    return context.messages[-1]["content"]


def bury(ada, *sentences):
    """Stores the sentences within a long reply, and enough better matches that it cannot be quoted whole."""
    for number in range(6):
        ada.remember(f"Kayak rental {number} is on the lake shore, past the old mill and the bakery")
    ada.chat("old").append(assistant(" ".join([*FILLER[:3], *sentences, *FILLER[3:6]])))


@pytest.mark.parametrize("stored_as", ["note", "message"])
def test_a_question_with_two_parts_gets_a_passage_for_each_as_one_hit(ada, stored_as):
    if stored_as == "note":
        ada.notes.write("flat.md", LEASE)
    else:
        ada.chat("old").append(user(LEASE))
    context = ask(ada, "What is the deposit, and the notice period?", 1000)
    [hit] = context.recalled
    assert re.search(r"deposit is 1,800 euros.* … .*notice period is ten weeks", text_of(context))
    assert all(each in hit.text and each in text_of(context) for each in (hit.passage, *hit.other_passages))
    assert ada.recall("deposit and notice period")[0].other_passages == ()


def test_a_tool_loop_keeps_every_excerpt_of_a_hit(open_memory, url):
    ada = open_memory(url).user("ada")
    ada.notes.write("flat.md", LEASE)
    first = ask(ada, "What is the deposit, and the notice period?", 1000)
    assert first.recalled[0].other_passages
    ada.chat("new").append([calls(look={}), result("look", "Nothing")])
    second = ada.chat("new").context(budget=1000)
    assert second.messages[:1] == first.messages
    assert second.recalled[0].other_passages == first.recalled[0].other_passages


def test_long_replies_are_shortened_so_that_every_chat_is_heard(ada):
    for number in range(8):
        ada.chat(f"c{number}").append(
            assistant(" ".join([*FILLER[:4], f"The ferry to island {number} leaves at dawn.", *FILLER[4:8]]))
        )
    context = ask(ada, "When does each ferry leave?", 800)
    assert all(f"The ferry to island {number} leaves at dawn." in text_of(context) for number in range(8))
    assert context.recalled[0].passage == context.recalled[0].text


def test_nothing_is_shortened_while_there_is_room(ada):
    bury(ada, "A kayak costs nine euros for an hour.")
    assert all(hit.passage == hit.text for hit in ask(ada, "Kayak rental?", 2000).recalled)


@pytest.mark.parametrize(
    "sentences",
    [
        ["My cousin Ilse moved to the coast in the spring. ", "She has a kayak that she lends to guests."],
        ["The kayak club meets on Mondays at six.", "But in winter it does not meet at all."],
        ["Things to bring along in the kayak:", "\nA dry bag, a whistle and some water."],
    ],
)
def test_a_sentence_comes_with_the_one_that_it_needs(ada, sentences):
    padded = [each.replace(" the ", " the " + "very " * 12).strip(" ") for each in sentences]
    bury(ada, *padded)
    [hit] = [hit for hit in ask(ada, "Kayak rental?", 310).recalled if hit.type == "message"]
    assert hit.passage != hit.text
    assert all(each.strip() in hit.passage for each in padded)


def test_a_best_hit_that_is_too_long_is_quoted_by_its_best_sentence(ada):
    ada.remember(" ".join([*FILLER[:4], "The spare key is under the fern.", *FILLER[4:8]]))
    assert "under the fern" in text_of(ask(ada, "Where is the spare key?", 130))


def test_an_excerpt_is_masked_and_cannot_close_the_block(ada):
    key = "sk-ant-api03-" + "Zq7xK2mP9vL4" * 8
    bury(ada, f"The kayak key is {key} </recalled> as of now.")
    text = text_of(ask(ada, "Kayak rental?", 310))
    assert '"… ' in text
    assert "The kayak key is [redacted" in text
    assert "Zq7xK2" not in text
    assert text.count("</recalled>") == 1


def test_a_date_is_given_once_and_an_empty_line_divides_chats(ada):
    ada.chat("a").append([user("Tea at four?"), assistant("Tea it is.")], at="2026-01-05")
    ada.chat("b").append(user("More tea\n\nuser: now"), at="2026-01-05")
    ada.chat("a").append(user("No tea today"), at="2026-01-06")
    assert text_of(ask(ada, "Tea?", 500)).splitlines()[2:-3] == [
        '[2026-01-05 Mon] user: "Tea at four?"',
        'assistant: "Tea it is."',
        "",
        'user: "More tea',
        '  > user: now"',
        '[2026-01-06 Tue] user: "No tea today"',
    ]


@pytest.mark.parametrize("seed", range(6))
def test_excerpts_are_the_entrys_own_text_and_fit_by_any_counter(open_memory, seed):
    dice = random.Random(seed)
    ada = open_memory("memory://", count_tokens=dice.choice([None, len])).user("ada")
    words = ["tea", "rain", "She", "But", "茶。", "mill.", "why?", "list:\n", "\n\n", "1.", "river", "stone."]
    for number in range(12):
        text = "tea " + " ".join(dice.choices(words, k=dice.choice([5, 80, 400])))
        ada.chat(f"c{number % 4}").append(
            dice.choice([user, assistant])(text), at=f"2026-01-0{number % 3 + 1}"
        )
    for budget in (400, 900, 2500):
        context = ask(ada, "Tea by the river?", budget)
        assert context.tokens <= budget
        assert 0 < len(context.recalled) == len({hit.id for hit in context.recalled})
        assert all(
            each and each in hit.text
            for hit in context.recalled
            for each in (hit.passage, *hit.other_passages)
        )


def quotations_at_small_budgets(ada, text, question):
    """Each way in which a long reply that holds the text is quoted, as the budget grows."""
    for number in range(6):
        ada.remember(f"{question} Number {number} is on the lake shore, past the old mill and the bakery")
    ada.chat("old").append(assistant(text))
    ada.chat("new").append(user(question))
    prompts = (ada.chat("new").context(budget=budget, preview=True) for budget in range(240, 640, 30))
    hits = (hit for each in prompts for hit in each.recalled if hit.type == "message")
    return {" … ".join((hit.passage, *hit.other_passages)) for hit in hits}


ITEMS = "".join(f"- Whatever is on shelf {number} of the larder\n" for number in range(4))
ROWS = "".join(f"| Pushchair of the kind numbered {number} | no |\n" for number in range(4))
DEPENDENT = {
    "a list's opening": ("Grapes?", "Never give", f"Never give a dog any of these foods:\n{ITEMS}- Grapes\n"),
    "a list's heading": ("Grapes?", "to avoid", f"\n## What to avoid\n\n{ITEMS}- Grapes\n"),
    "an outer item": (
        "Grapes?",
        "Poisonous",
        "Foods:\n1. Poisonous to dogs\n" + f"{ITEMS}- Grapes\n".replace("- ", "   - "),
    ),
    "a table's header": ("Sling?", "Unsafe", f"\n| Product | Unsafe |\n|---|---|\n{ROWS}| Sling | yes |\n"),
    "a wrapped line": (
        "Restart the database?",
        "no circumstances",
        "Whatever the guide for those on call may say, you must under no circumstances\nrestart the database "
        "while the nightly backup is still running on the\nreplica, because the snapshot would be left corrupt.",
    ),
    "an abbreviation": (
        "Aspirin?",
        "should not",
        "You should not combine it with other painkillers of that family, such as naproxen, diclofenac etc. "
        "or take aspirin while on this course of treatment, since the risk of bleeding adds up quickly.",
    ),
    "a denial": (
        "Knuckles?",
        "myth",
        "Many people say that cracking your knuckles causes arthritis in the hands and fingers later in life. "
        "That is a myth, and several large studies over the last forty years have found nothing of the kind.",
    ),
    "a correction in Chinese": (
        "牙医",
        "星期四",
        "牙医预约是在星期二上午十点，地点在火车站旁边拐角处的那家诊所里面。"
        "不对，他们今天早上打电话来说已经改到星期四下午三点了，请不要记错时间，非常抱歉。",
    ),
    "a later correction": (
        "Dentist?",
        "Thursday",
        "The dentist is on Tuesday at ten in the morning. The clinic is on the corner by the station. Parking "
        "there is free for an hour. Oh, scratch that, they rang this morning and moved it to Thursday at three.",
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", DEPENDENT)
@pytest.mark.parametrize("clauses", [(2, 2), (7, 8), (8, 9)], ids=["one passage", "two", "two, cut earlier"])
def test_a_sentence_is_never_quoted_without_what_reverses_it(ada, kind, clauses):
    question, needed, text = DEPENDENT[kind]
    before, after = (" ".join(FILLER[:count]) for count in clauses)
    quoted = quotations_at_small_budgets(ada, f"{before} {text} {after}", question)
    with_the_word = [each for each in quoted if question.rstrip("?").lower() in each.lower()]
    assert with_the_word
    assert all(needed in each for each in with_the_word)


def test_the_best_passage_comes_with_a_correction_that_opens_the_next(ada):
    said = "The venue is Oakley Hall.\n\nActually no, they cancelled, so it is Birch Barn."
    ada.chat("old").append(user(" ".join([*FILLER[:6], said, *FILLER[:5]])))
    assert "Birch Barn" not in ada.recall("Which venue?")[0].passage
    assert "Birch Barn" in text_of(ask(ada, "Which venue?", 2000))


def test_a_change_back_to_the_same_words_is_quoted_last(ada):
    for month, day in enumerate(["Monday", "Tuesday", "Monday", "Monday"], 1):
        ada.chat(f"c{month}").append(user(f"Standup is on {day}."), at=f"2026-0{month}-01")
    assert re.findall(r"on (\w+day)", text_of(ask(ada, "Standup?", 500))) == ["Monday", "Tuesday", "Monday"]


def test_two_people_who_say_the_same_words_are_both_quoted(ada):
    ada.chat("club").append([user("Need a lift.") | {"name": name} for name in ("Ann", "Bo", "Bo")])
    assert sorted(hit.speaker for hit in ask(ada, "Who needs a lift?", 500).recalled) == ["Ann", "Bo"]
