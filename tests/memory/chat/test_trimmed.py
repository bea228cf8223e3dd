"""Once messages are trimmed, the summary is the only record of them."""

import json

import pytest

from tests.talk import assistant, user
from wellkept import Retention, RollingSummary, Window

POLICY = RollingSummary(turns=1)


def say(space, *texts, **options):
    chat = space.chat("c", policy=POLICY, **options)
    ids = [chat.append([user(text), assistant("Noted.")])[0] for text in texts]
    space.flush()
    return ids


def prompt(space):
    return json.dumps(space.chat("c", policy=POLICY).context(budget=2000).messages)


@pytest.fixture
def tea(ada):
    say(ada, "I am allergic to peanuts.", "I play the oboe.", "I own a kayak.")
    assert ada.chat("c", policy=POLICY).trim().messages == 4
    tea, _ = say(ada, "I like tea.", "I live in Ghent.")
    assert "like tea" in ada.chat("c").summary().text
    return tea


@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("by_subject", [False, True])
def test_what_was_summarised_from_trimmed_messages_survives(memory, ada, tea, by_subject, restored):
    if restored:
        memory.user("copy").restore(ada.export())
        ada = memory.user("copy")
    ada.forget(ada.mentions("tea") if by_subject else tea)
    for _ in ("at once", "after the summary is made again"):
        assert "allergic to peanuts" in prompt(ada)
        assert "tea" not in prompt(ada) + "".join(ada.export())
        ada.flush()
    assert "kayak" in ada.chat("c").summary().text
    assert memory.check().ok


def test_one_subject_can_be_taken_out_of_what_was_trimmed(ada, tea):
    prompt(ada)
    assert ada.forget(ada.mentions("peanut")).summaries == 1
    ada.flush()
    assert "peanut" not in prompt(ada) + "".join(ada.export())
    assert "oboe" in prompt(ada)


@pytest.mark.parametrize(
    "delete", [lambda ada: ada.forget(ada.chat("c").summary().id), lambda ada: ada.chat("c").clear()]
)
def test_deleting_the_summary_itself_deletes_what_it_held_of_trimmed_messages(ada, tea, delete):
    assert delete(ada).summaries == 1
    ada.forget(each.id for each in ada.profile())
    ada.flush()
    assert "peanut" not in "".join(ada.export())


def test_it_survives_the_expiry_of_a_later_message(memory, ada, tea, clock):
    say(ada, "I drink coffee.", "I ride a bike.", retention=Retention.days(1))
    clock.advance(days=2)
    assert "allergic to peanuts" in prompt(ada)
    memory.sweep()
    ada.flush()
    assert "allergic to peanuts" in prompt(ada)
    assert "coffee" not in "".join(ada.export())


def test_it_survives_a_trim_under_another_policy(ada):
    _, tea, _ = say(ada, "I am allergic to peanuts.", "I like tea.", "I own a kayak.")
    assert ada.chat("c", policy=Window(turns=2)).trim().messages == 2
    ada.forget(tea)
    assert "allergic to peanuts" in prompt(ada)
    assert "tea" not in "".join(ada.export())


def test_it_survives_forgetting_a_trimmed_message_that_a_fork_holds(memory, ada):
    say(ada, "I am allergic to peanuts.", "I like tea.")
    chat = ada.chat("c", policy=POLICY)
    chat.trim()
    chat.fork(chat.entries()[-1].id, "fork")
    say(ada, "I play the oboe.", "I own a kayak.")
    chat.trim()
    ada.forget(ada.chat("fork").entries()[0])
    ada.flush()
    assert all(words in prompt(ada) for words in ("allergic to peanuts", "oboe"))
    assert "tea" not in "".join(ada.export())
    assert memory.check().ok


def forked(space, original="c", id="fork"):
    """A fork that has gone on for two turns."""
    chat = space.chat(original, policy=POLICY)
    fork = chat.fork(chat.entries()[-1].id, id)
    fork.append([user("I ride a bike."), assistant("Noted."), user("I bake bread."), assistant("Noted.")])
    space.flush()
    return fork


def test_a_fork_keeps_the_summary_of_what_was_trimmed_before_it(memory, ada, tea):
    early = ada.chat("c", policy=POLICY).fork(ada.chat("c").entries()[0].id, "early", before=True)
    fork = forked(ada)
    ada.chat("c").clear()
    ada.flush()
    assert "allergic to peanuts" in early.summary().text
    assert "like tea" not in early.summary().text
    assert "allergic to peanuts" in json.dumps(fork.context(budget=2000, profile=False, query="").messages)
    assert memory.check().ok


@pytest.mark.parametrize("url", ["memory://"])
@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("by_subject", [False, True])
def test_forgetting_reaches_the_summary_in_a_fork_of_a_fork(memory, ada, tea, by_subject, restored):
    middle = forked(ada)
    forked(ada, "fork", "last").trim()
    middle.clear()
    if restored:
        memory.user("copy").restore(ada.export())
        ada = memory.user("copy")
    assert "peanuts" in ada.chat("last").summary().text
    ada.forget(ada.mentions("peanut") if by_subject else ada.chat("c").summary().id)
    ada.forget(each.id for each in ada.profile())
    ada.flush()
    assert "peanut" not in "".join(ada.export())
    assert not by_subject or "oboe" in ada.chat("last").summary().text
    assert memory.check().ok


@pytest.mark.parametrize("url", ["memory://"])
def test_a_forks_copy_of_the_summary_expires_with_the_trimmed_messages(ada, clock):
    say(ada, "I am allergic to peanuts.", "I play the oboe.", retention=Retention.days(1))
    say(ada, "I own a kayak.", retention=Retention.days(9))
    ada.chat("c", policy=POLICY).trim()
    fork = forked(ada)
    assert "peanuts" in fork.summary().text
    clock.advance(days=2)
    assert "peanuts" not in json.dumps(fork.context(budget=2000).messages)


@pytest.mark.parametrize("url", ["memory://"])
def test_a_fork_at_the_opening_system_message_has_no_summary(ada):
    [first] = ada.chat("c").append({"role": "system", "content": "Be brief."})
    say(ada, "I am allergic to peanuts.", "I play the oboe.")
    assert ada.chat("c", policy=POLICY).trim().messages == 2
    assert ada.chat("c", policy=POLICY).fork(first, "fork").summary() is None
