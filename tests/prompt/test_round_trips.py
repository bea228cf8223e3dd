"""How often a warm call waits for the store, and that waiting less changes no prompt."""

import random

import pytest

from tests.faults import Faulty, Meter
from tests.search.toys import Toy
from wellkept import RollingSummary, TokenBudget, Window

POLICIES = [None, Window(10), TokenBudget(300), RollingSummary(turns=3, summary_tokens=50, batch=50)]


def turn(topic):
    return [
        {"role": "user", "content": f"My bicycle {topic}?"},
        {"role": "assistant", "content": f"{topic}."},
    ]


def trips(backend, call):
    operations = []
    backend.before = operations.append
    call()
    backend.heal()
    return len(operations)


@pytest.fixture
def backend():
    return Faulty("memory://")


@pytest.fixture(params=[None, Toy()], ids=["words", "vectors"])
def memory(open_memory, backend, request):
    memory = open_memory(backend, embedder=request.param)
    for chat in ("old", "new"):
        messages = [message for number in range(100) for message in turn(f"{chat}{number}")]
        memory.user("ada").chat(chat).append([{"role": "system", "content": "Be brief."}, *messages[:-1]])
    memory.flush()
    return memory


def test_a_warm_recall_waits_for_the_head_and_for_hits_that_it_has_not_seen(memory, backend):
    assert memory.user("ada").recall("old3")
    assert trips(backend, lambda: memory.user("ada").recall("old70")) == 2
    assert trips(backend, lambda: memory.user("ada").recall("old70")) == 1


def test_a_warm_append_waits_once(memory, backend):
    memory.user("ada").chat("new").append(turn("first"))
    assert trips(backend, lambda: memory.user("ada").chat("new").append(turn("second"))) == 1


@pytest.mark.parametrize("budget", [400, 8000])
@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_a_warm_prompt_of_an_unchanged_space_waits_once(memory, backend, policy, budget):
    def context():
        return memory.user("ada").chat("new", policy=policy).context(budget=budget)

    context()
    memory.flush()
    context()  # It takes up the summary that the first call asked for.
    assert context().recalled
    assert trips(backend, context) == 1


def test_a_whole_turn_keeps_to_its_round_trips_and_write_units(open_memory):
    meter, dice = Meter(), random.Random(0)
    ada = open_memory(meter, embedder=Toy(dimensions=384)).user("ada")
    chat, words = ada.chat("new"), [f"word{number}" for number in range(300)]

    def say(role, length):
        return {"role": role, "content": " ".join(dice.choices(words, k=length))}

    def take_turns(count):
        for _ in range(count):
            chat.append(say("user", 20))
            assert chat.context(budget=4000).recalled
            chat.append(say("assistant", 40))
            ada.flush()

    ada.chat("old").append([say(role, 25) for _ in range(50) for role in ("user", "assistant")])
    take_turns(3)
    used = meter.of(lambda: take_turns(16))
    assert used["trips"] <= 16 * 8
    assert used["write_units"] <= 16 * 50


@pytest.mark.parametrize("seed", range(3))
def test_a_warm_prompt_equals_a_cold_one_whatever_it_or_another_process_has_done(open_memory, backend, seed):
    dice = random.Random(seed)
    warm, other = (open_memory(backend).user("ada") for _ in range(2))
    ids = other.chat("trunk").append([message for number in range(40) for message in turn(number)])

    def fork_again():
        other.chat("c").clear()
        other.chat("trunk").fork(dice.choice(ids), "c")

    changes = [
        fork_again,
        lambda: other.chat("c").append(turn(dice.random())),
        lambda: other.forget([each for each in other.chat("c").entries()[-3:-2] if each.id not in ids]),
        lambda: other.chat("c", policy=Window(8)).trim(),
        lambda: other.chat("c").context(budget=300),
        lambda: warm.chat("c").append(turn(dice.random())),
        lambda: warm.chat("c").context(budget=300),
        lambda: warm.forget([each for each in warm.chat("c").entries()[-2:-1] if each.id not in ids]),
        warm.flush,
    ]
    for _ in range(60):
        dice.choice(changes)()
        cold = open_memory(backend).user("ada")
        prompts = [space.chat("c").context(budget=300, preview=True) for space in (warm, cold)]
        assert prompts[0] == prompts[1]
