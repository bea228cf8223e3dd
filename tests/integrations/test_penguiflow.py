import asyncio
import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from pydantic import BaseModel

from wellkept import MissingKey
from wellkept.integrations.penguiflow import WellkeptStateStore

needs_penguiflow = pytest.mark.skipif(
    not find_spec("penguiflow"), reason="PenguiFlow is not installed: pip install --no-deps penguiflow"
)
KEYS = ["", " ", "a:b:c", "a:b", "A:B:C", "../*", "x\0y", "\ud800", "ключ", "k" * 100_000]


class Script:
    def __init__(self, *actions):
        self.actions, self.prompts = list(actions), []

    async def complete(self, *, messages, **_):
        self.prompts.append(json.dumps(messages))
        return json.dumps(self.actions.pop(0))


class Order(BaseModel):
    thing: str


def answer(text):
    return {"next_node": "final_response", "args": {"answer": text}}


def planner(space, model):
    from penguiflow import ModelRegistry, Node
    from penguiflow.catalog import build_catalog
    from penguiflow.planner import ReactPlanner
    from penguiflow.planner.memory import ShortTermMemoryConfig

    async def buy(order: Order, ctx) -> Order:
        await ctx.pause("approval_required", {"thing": order.thing})
        return order

    registry = ModelRegistry()
    registry.register("buy", Order, Order)
    return ReactPlanner(
        llm_client=model,
        catalog=build_catalog([Node(buy, name="buy")], registry),
        short_term_memory=ShortTermMemoryConfig(strategy="truncation"),
        state_store=WellkeptStateStore(space),
    )


def ask(space, question, session):
    from penguiflow.planner.memory import MemoryKey

    async def run():
        await planner(space, model).run(question, memory_key=MemoryKey("acme", "ada", session))

    model = Script(answer("Noted."))
    asyncio.run(run())
    return model.prompts[0]


@needs_penguiflow
@pytest.mark.lengthy
def test_a_planner_remembers_its_session_across_a_restart_until_it_is_erased(open_memory, shared_url):
    with open_memory(shared_url) as memory:
        ask(memory.user("ada"), "I live in Ghent", "monday")
    ada = open_memory(shared_url).user("ada")
    assert "I live in Ghent" in ask(ada, "Where do I live?", "monday")
    assert "Ghent" not in ask(ada, "Where do I live?", "tuesday")
    assert ada.erase().checkpoints == 2
    assert "Ghent" not in ask(ada, "Where do I live?", "monday")


@needs_penguiflow
def test_a_pause_is_resumed_after_a_restart_and_only_once(open_memory, shared_url):
    with open_memory(shared_url) as memory:
        model = Script({"next_node": "buy", "args": {"thing": "kettle"}})
        pause = asyncio.run(planner(memory.user("ada"), model).run("Buy a kettle"))
    ada, model = open_memory(shared_url).user("ada"), Script(answer("Bought."))
    asyncio.run(planner(ada, model).resume(pause.resume_token, user_input="Go ahead"))
    assert "Buy a kettle" in model.prompts[0]
    with pytest.raises(KeyError):
        asyncio.run(planner(ada, model).resume(pause.resume_token))


@needs_penguiflow
def test_a_traces_events_come_back_once_each_and_in_order(ada):
    from penguiflow.state import RemoteBinding, StateStore, StoredEvent

    store = WellkeptStateStore(ada)
    assert isinstance(store, StateStore)
    for trace, ts, kind in [
        ("t", 2.0, "b"),
        ("t", 2.0, "c"),
        ("t", 1.0, "a"),
        ("t", 1.0, "a"),
        (None, 0.0, "x"),
    ]:
        asyncio.run(store.save_event(StoredEvent(trace, ts, kind, "node", None, {"error": ValueError("no")})))
    history = asyncio.run(store.load_history("t"))
    assert [(each.kind, each.payload) for each in history] == [(kind, {"error": "no"}) for kind in "abc"]
    asyncio.run(store.save_remote_binding(RemoteBinding("t", None, "task", "agent-one")))
    assert "agent-one" in "".join(ada.export())


@needs_penguiflow
def test_the_manuals_example_with_a_planner_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/penguiflow.md").read_text(encoding="utf-8")
    [example] = re.findall(r"(?s)```py\n(.*?)```", page)
    monkeypatch.chdir(tmp_path)
    exec(example, {})


@pytest.mark.lengthy
def test_any_key_has_a_state_of_its_own_which_an_export_carries(memory, ada):
    for number, key in enumerate(KEYS):
        asyncio.run(WellkeptStateStore(ada).save_memory_state(key, {"number": number}))
    memory.user("bo").restore(ada.export())
    store = WellkeptStateStore(memory.user("bo"))
    assert [asyncio.run(store.load_memory_state(key))["number"] for key in KEYS] == list(range(len(KEYS)))
    assert asyncio.run(store.load_memory_state("unknown")) is None
    assert memory.check().ok


def test_a_key_that_space_for_does_not_place_is_refused(memory, ada):
    store = WellkeptStateStore(memory.shared("flows"), space_for={"acme:ada:1": ada}.get)
    asyncio.run(store.save_memory_state("acme:ada:1", {"turns": []}))
    with pytest.raises(MissingKey):
        asyncio.run(store.save_memory_state("acme:bo:1", {"turns": []}))
    assert (ada.erase().checkpoints, memory.shared("flows").erase().checkpoints) == (1, 0)


def test_a_pause_that_holds_half_a_surrogate_pair_is_kept(ada):
    store = WellkeptStateStore(ada)
    asyncio.run(store.save_planner_state("token", {"query": "Bees \ud83d"}))
    assert asyncio.run(store.load_planner_state("token")) == {"query": "Bees \ufffd"}


def test_forgetting_a_subject_deletes_the_state_that_names_it(open_memory):
    memory = open_memory("memory://")
    ada = memory.user("ada")
    store = WellkeptStateStore(ada)
    asyncio.run(store.save_memory_state("monday", {"turns": ["I live in Ghent"]}))
    asyncio.run(store.save_memory_state("tuesday", {"turns": ["I keep goats"]}))
    assert ada.forget(ada.mentions("Ghent")).checkpoints == 1
    assert asyncio.run(store.load_memory_state("monday")) is None
    assert asyncio.run(store.load_memory_state("tuesday")) == {"turns": ["I keep goats"]}
    assert memory.check().ok
