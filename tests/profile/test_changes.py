"""Facts that change, in awkward orders and awkward stores."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.talk import assistant, user
from wellkept import LongTerm, StoreError, Window
from wellkept._learning.statements import known
from wellkept._memory import profile
from wellkept._memory.superseding import quotes

BERLIN, LISBON, THINNERS = (
    "I live in Berlin.",
    "We finally finished the move to Lisbon!",
    "I am on blood thinners.",
)


@pytest.fixture
def memory(open_memory):
    return open_memory("memory://")


def texts(space):
    return [each.text for each in space.profile()]


def prompt(space, question, **options):
    chat = space.chat(question)
    chat.append(user(question))
    return str(chat.context(**{"budget": 1000} | options).messages)


def test_a_long_history_that_arrives_newest_first_leaves_one_item_for_each_subject(ada, clock):
    homes = [f"I moved to {a}{b}ton." for a in ("Bar", "Kes", "Mil", "Dor", "Wex") for b in "aeio"]
    for age, home in enumerate(homes):
        ada.chat(f"c{age}").append([user(home), user(THINNERS)], at=clock.now - timedelta(days=40 * age))
    assert texts(ada) == [THINNERS, homes[0]]
    ada.forget(ada.profile()[0].id)
    assert texts(ada) == [homes[0]]
    assert "thinners" not in str([hit.text for hit in ada.recall("blood thinners", k=50)])


def tell(space, clock, messages, *, newest_first=False):
    """Says each message in a chat of its own, a day after the one before."""
    dated = [(clock.now - timedelta(days=len(messages) - day), text) for day, text in enumerate(messages)]
    for at, text in sorted(dated, reverse=newest_first):
        space.chat(str(at.date())).append(user(text), at=at)


VISIT, POSTPONED = "My mother's visit is on July 8.", "The visit has been moved to July 22."


def test_a_district_does_not_replace_its_city_but_a_move_replaces_both(ada, clock):
    tell(ada, clock, [BERLIN, "I live in Kreuzberg."])
    assert sorted(texts(ada)) == [BERLIN, "I live in Kreuzberg."]
    ada.chat("later").append(user(LISBON))
    assert texts(ada) == [LISBON]


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_change_that_is_no_statement_by_itself_replaces_what_it_changes(ada, clock, newest_first):
    tell(ada, clock, ["My rent is 1400 a month.", "Rent went up to 1550."], newest_first=newest_first)
    assert texts(ada) == ["Rent went up to 1550."]


def test_such_a_change_is_no_item_when_it_replaces_nothing_that_was_one(ada, clock):
    tell(ada, clock, ["Rent went up to 1550.", "Rent went up to 1600."])
    assert texts(ada) == []


def test_such_a_change_takes_the_place_of_what_it_replaced(ada, clock):
    tell(ada, clock, ["My rent is 1400 a month.", "Not a fan of mushrooms."])
    place = texts(ada).index("My rent is 1400 a month.")
    ada.chat("later").append(user("Rent went up to 1550."))
    assert texts(ada).index("Rent went up to 1550.") == place == 0


def test_a_visit_has_only_its_new_date(ada, clock):
    tell(ada, clock, [VISIT, POSTPONED])
    assert texts(ada) == [POSTPONED]
    assert "July 22" in prompt(ada, "When does my mother get here?")


def test_a_change_that_may_mean_either_of_two_things_replaces_neither(ada, clock):
    other = "My brother's visit is on June 9."
    tell(ada, clock, [VISIT, other, POSTPONED])
    assert {VISIT, other} <= set(texts(ada))


def test_a_new_statement_is_compared_with_a_bounded_number_but_finds_an_old_one_on_its_subject(
    ada, clock, monkeypatch
):
    ada.chat("a").append([user(BERLIN), user("I love olives.")])
    ada.chat("b").append(
        [user(f"I love {a}{b}{c}o cheese.") for a in "bdfgk" for b in "aeiou" for c in "lmnprstvzx"]
    )
    assert len(ada.profile()) > 200
    compared, replaces = [], known.replaces
    monkeypatch.setattr(known, "replaces", lambda *pair: compared.append(pair) or replaces(*pair))
    clock.advance(days=90)
    ada.chat("c").append([user(LISBON), user("I hate olives.")])
    assert {BERLIN, "I love olives."}.isdisjoint(texts(ada))
    assert 0 < len(compared) < 200


def test_a_question_about_the_past_does_not_cut_the_new_statement_off_the_end(ada, clock):
    ada.chat("a").append(user(BERLIN))
    ada.remember("Where did I live before? In a caravan.")
    clock.advance(days=90)
    ada.chat("b").append(user(LISBON))
    two, three = ([hit.text for hit in ada.recall("Where did I live before?", k=k)] for k in (2, 3))
    assert BERLIN not in two
    assert three[1:] == [BERLIN, LISBON]


def test_a_summary_memory_that_repeats_a_replaced_statement_brings_the_new_one(open_memory, clock):
    ada = open_memory("memory://", long_term=LongTerm(summaries=True, summary_turns=2)).user("ada")
    ada.chat("a").append(
        [user(BERLIN), assistant("Noted."), user("Which lock is best?"), assistant("A chain.")]
    )
    ada.flush()
    clock.advance(days=90)
    ada.chat("b").append(user(LISBON))
    found = ada.recall("Berlin lock chain", k=1)
    assert BERLIN not in found[0].passage


def test_a_replaced_statement_that_is_quoted_in_part_brings_the_new_one(ada, clock):
    ada.chat("a").append(user(f"Which lock is best? {BERLIN}"))
    [home], [hit] = ada.profile(), ada.recall("Berlin")
    assert quotes(replace(hit, passage="live in Berlin."), home)
    assert not quotes(replace(hit, passage="Which lock is best?"), home)


def test_correcting_the_memory_that_holds_a_correction_corrects_the_item(ada):
    ada.chat("a").append(user(BERLIN))
    ada.correct(ada.profile()[0].id, "I live in Bonn.")
    ada.correct(ada.recall("Bonn")[0].id, "I live in Porto.")
    assert texts(ada) == ["I live in Porto."]
    assert [hit.text for hit in ada.recall("live")] == ["I live in Porto."]


def test_an_item_that_a_tool_result_quotes_can_be_pinned(memory, ada, clock):
    ada.chat("a").append(user(BERLIN))
    clock.advance(days=90)
    moved = ada.chat("b", policy=Window(turns=1))
    moved.append([user(LISBON), assistant("Noted."), user("Thanks.")])
    moved.trim()
    result = next(each for each in ada.tools() if each.name == "recall").function(query="Berlin")
    assert LISBON in result
    call = {"id": "1", "type": "function", "function": {"name": "recall", "arguments": "{}"}}
    answered = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]
    ada.chat("c").append([user("Where?"), *answered])
    ada.correct(ada.profile()[0].id, pinned=True)
    assert ada.profile()[0].category == "pinned"
    assert memory.check().ok


def test_forgetting_an_item_that_the_store_refuses_to_hold_raises(memory, ada, monkeypatch):
    def refuse(space_store):
        raise StoreError("The disk is full.")

    [said, _] = ada.chat("a").append([user(BERLIN), user(THINNERS)])
    monkeypatch.setattr(memory._core.profile_job, "step", refuse)
    with pytest.raises(StoreError):
        ada.forget(ada.profile()[0].id)
    assert ada.forget(said).messages == 1


@pytest.mark.parametrize("change", ["a new value", "forgotten on a full disk"])
def test_a_pinned_memory_from_an_earlier_release_leaves_the_prompt_at_once(memory, ada, monkeypatch, change):
    def refuse(space_store):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as earlier:
        earlier.setattr(profile, "keep_profile_in_step", lambda tx: None)
        pinned = ada.remember("Lives in Ghent", key="home", pinned=True)
    assert "Ghent" in prompt(ada, "Hello.")
    if change == "a new value":
        ada.remember("Lives in Porto", key="home")
        assert "Porto" in prompt(ada, "Good morning.")
    else:
        monkeypatch.setattr(memory._core.profile_job, "step", refuse)
        ada.forget(pinned)
    assert "Ghent" not in prompt(ada, "Good evening.")


def test_a_role_play_that_starts_in_the_middle_of_a_chat_is_remembered_for_long(ada):
    chat = ada.chat("a")
    small_talk = [user("Go on."), assistant("The wind howls.")]
    chat.append(
        [*small_talk * 4, user("Let's role-play: I am a pirate and you are my parrot."), *small_talk * 40]
    )
    ada.flush()
    chat.append(user("I live in Tortuga."))
    assert texts(ada) == []


def test_an_unsure_instruction_comes_after_a_sure_fact_but_health_is_always_first(ada):
    doubtful = "use other phrases other than Japanese Traditional Architecture"
    ada.chat("a").append([user(doubtful), user(BERLIN), user("Shellfish makes my throat close up.")])
    assert [each.category for each in ada.profile()] == ["health", "fact", "instruction"]


def test_the_classifier_does_not_keep_a_forgotten_sentence(ada):
    ada.chat("a").append([user(BERLIN), user(THINNERS)])
    ada.profile()
    assert known.read.cache_info().currsize
    ada.erase()
    assert not known.read.cache_info().currsize


def test_a_correction_is_recalled_once_beside_what_it_replaces(ada, clock):
    ada.chat("a").append(user(BERLIN))
    clock.advance(days=90)
    ada.chat("b").append(user(LISBON))
    ada.correct(ada.profile()[0].id, "I live in Porto.")
    assert [hit.text for hit in ada.recall("Do I live in Berlin?")] == ["I live in Porto.", BERLIN]


def test_forgetting_two_items_from_one_sentence_withholds_no_other(ada):
    said = ada.chat("a").append(user(f"{THINNERS} Which lock is best?"))
    ada.remember("Takes blood thinners", pinned=True, sources=said)
    ada.forget([each.id for each in ada.profile()])
    assert [hit.text.strip() for hit in ada.recall("thinners lock")] == ["Which lock is best?"]
