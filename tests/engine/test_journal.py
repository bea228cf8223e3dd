"""The journal has a row for only some transactions, and must still account for every one."""

import random

import pytest

from tests.faults import Faulty
from tests.talk import texts, user
from wellkept import StoreUnavailable
from wellkept._base.values import dumps
from wellkept._engine.head import Head
from wellkept._engine.journal import LENGTH, Changes, changes_between
from wellkept.storage import Put, open_backend
from wellkept.storage.keys import key


@pytest.mark.parametrize("seed", range(3))
def test_a_cache_of_any_age_learns_exactly_what_was_removed(open_memory, seed):
    dice, ada = random.Random(seed), open_memory("memory://").user("ada")
    chat, store = ada.chat("a"), ada._space_store
    history = []
    for number in range(LENGTH + 100 if seed == 0 else 80):
        chat.append([user(f"Line {number}"), user("Another")])
        gone = chat.entries(limit=1, newest_first=True)[: dice.random() < 0.1]
        history.append((store.read().head, {each.position for each in gone}))
        if gone:
            ada.forget(gone)
    for age in range(1, 80):
        removed = set().union(*(gone for _, gone in history[-age:]))
        assert store.read().changes_since(history[-age][0]) == Changes(removed)
    assert (store.read().changes_since(history[0][0]) is None) == (seed == 0)


@pytest.mark.parametrize("before", range(8))
@pytest.mark.parametrize("meanwhile", [1, 7, 8, 20])
def test_a_lost_reply_is_recognised_wherever_its_id_has_gone(open_memory, before, meanwhile):
    backend = Faulty("memory://")
    ours, theirs = (open_memory(backend).user("ada") for _ in range(2))
    for _ in range(before + 1):
        ours.chat("other").append(user("Earlier"))

    def lose_the_reply(operation):
        if operation == "commit":
            backend.heal()
            ids = [theirs.chat("other").append(user("Later"))[0] for _ in range(meanwhile)]
            theirs.forget(ids[10:])
            raise StoreUnavailable("The reply was lost.")

    backend.after = lose_the_reply
    ours.chat("a").append(user("Once"))
    assert texts(ours.chat("a").messages()) == ["Once"]


def test_rows_of_format_1_are_read():
    backend, rows = open_backend("memory://"), {1: None, 2: [[], []], 3: [[7], [8]]}
    for number, value in rows.items():
        backend.commit("p", [Put(key("in", "ab", "journal", number), dumps(value))], f"c{number}")
    heads = [Head("ab", number, f"c{number}") for number in range(4)]
    newest = Head("ab", 4, "c4", recent=["c4"])
    assert changes_between(backend, "p", heads[1], newest) == Changes({7}, {8})
    assert changes_between(backend, "p", heads[0], newest) is None
    assert changes_between(backend, "p", Head("ab", 2, "rolled back"), newest) is None
