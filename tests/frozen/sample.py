"""Writes the current format's store and export, once: python -m tests.frozen.sample"""

import asyncio
import gzip
import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from fastapi.testclient import TestClient
from langgraph.graph import START, StateGraph

from tests.api.wrapper.scripted import MODEL, Provider
from tests.talk import assistant, calls, result, turn, user
from wellkept import LongTerm, Memory, Namespace, RecordType, Retention, RollingSummary, wrap
from wellkept._engine.format import FORMAT
from wellkept.agent import Agent, ScriptedModel
from wellkept.importers import import_file
from wellkept.integrations.langgraph import WellkeptSaver, WellkeptStore
from wellkept.integrations.penguiflow import WellkeptStateStore
from wellkept.server.app import service
from wellkept.server.keys import Keys
from wellkept.tooling import Tool, Toolbox

WRITTEN_AT = datetime(2026, 3, 2, 9, 0, tzinfo=UTC)
LARGE = "all work and no play " * 15_000
TRANSCRIPT = json.dumps({"id": "1", "title": "Bees", "messages": [user("I keep bees")]})
NUMBERS = " ".join(map(str, range(1000)))


def letters(texts):
    return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


def _chats(ada, folder):
    monday = ada.chat("monday")
    [first] = monday.append(
        user("I own a kayak \ud83d"),
        at="2026-03-01T10:00+01:00",
        metadata={"agent": "chef"},
        idempotency_key="first",
    )
    monday.append([calls(look={"for": 1}), result("look", "Found"), user(LARGE)])
    monday.fork(first, "branch").append(assistant("A fine craft"))
    long = ada.chat("long", policy=RollingSummary(turns=1))
    long.append([user("My locker is 418."), assistant("Noted."), *turn(1), *turn(2)])
    ada.flush()
    long.trim()
    (folder / "old.json").write_text(TRANSCRIPT)
    import_file(ada, folder / "old.json")
    return first


def _memories_notes_and_records(memory, ada, first):
    ada.remember("Lives in Ghent", key="home", at="2025-01-01")
    ada.remember("Lives in Lyon", key="home", at="2026-01-01", idempotency_key="move")
    ada.remember("Likes boats", importance=5, pinned=True, sources=[first], retention=Retention.weeks(1))
    quoted = Toolbox(ada.tools()).call("recall", {"query": "boats", "limit": 1}).text
    ada.chat("search").append([calls(recall={"query": "boats"}), result("recall", quoted)])
    ada.notes.write("plans/trip.md", "Paddle north")
    namespaces = [Namespace("device", "{device}"), Namespace("v", "1")]
    memory.define(
        RecordType("prefs", schema={"type": "object"}, retention=Retention.months(6), namespaces=namespaces)
    )
    memory.define(RecordType("cart", schema={}, strict=False, scope="session", retention=Retention.session()))
    memory.define(RecordType("config", schema={}, scope="application"))
    ada.record("prefs", device="phone").set({"theme": "dark", "big": 10**40})
    ada.record("config").set({"beta": True})
    ada.chat("monday").record("cart").set({"n": 1.0})
    ada.chat("monday").scratchpad.set({"step": 2})
    ada.chat("long", policy=RollingSummary(turns=1)).context(budget=900, query="", notes=True)


def _agents_and_frameworks(ada):
    class State(TypedDict):
        n: int
        text: str

    tools = [
        Tool.of(lambda: "Paid.", name="pay"),
        Tool.of(lambda: "Refunded.", name="refund", needs_approval=True),
    ]
    Agent(ScriptedModel([calls(pay={}), calls(refund={})]), tools=tools).run(ada.chat("refund"), "Refund me")
    WellkeptStore(ada).put(("facts",), "pet", {"text": "Has a cat"})
    graph = StateGraph(State).add_node("count", lambda state: {"n": state["n"] + 1}).add_edge(START, "count")
    graph.compile(WellkeptSaver(ada)).invoke({"n": 1, "text": NUMBERS}, {"configurable": {"thread_id": "t"}})
    asyncio.run(WellkeptStateStore(ada).save_memory_state("planner", {"turns": 3}))


def _added_in_format_2(di, folder):
    for at, text in [("2025-01-01", "I live in Berlin."), ("2025-06-01", "We have moved to Lisbon.")]:
        di.chat("home").append(user(text), at=at)
    di.chat("health").append([user("I have asthma. What time is it?"), user("Always use British spelling.")])
    health, spelling, _ = di.profile()
    di.forget(health.id)
    di.correct(spelling.id, "Always use Canadian spelling.")
    trimmed = di.chat("trimmed", policy=RollingSummary(turns=1))
    *_, last = trimmed.append([user("Which gate is 17?"), assistant("The blue one."), *turn(1), *turn(2)])
    di.flush()
    trimmed.trim()
    trimmed.fork(last, "fork")
    di.chat("diary", private=True).append(user("What is a quokka?"))
    (folder / "lease.md").write_text("# Deposit\n\nIt is 900 euros.\n")
    import_file(di, folder / "lease.md")
    wrapped(di).chat.completions.create(**MODEL, messages=[user("Which tram goes to the zoo?")])


def wrapped(space):
    return wrap(Provider().client(), space, budget=2000)


def _service(memory):
    Keys(memory).create(tenant="acme", read_only=True)
    secret, _ = Keys(memory).create(user="bo")
    headers = {"Authorization": f"Bearer {secret}", "Idempotency-Key": "once"}
    TestClient(service(memory)).put(
        "/v1/note?path=a.md", json={"text": "By HTTP"}, headers=headers
    ).raise_for_status()


def write(store, export):
    with TemporaryDirectory() as name:
        folder, model = Path(name), lambda _: '{"facts": []}'
        options = {"embedder": letters, "background": False, "clock": lambda: WRITTEN_AT}
        with Memory(folder / "store.db", **options) as memory:
            ada = memory.user("ada", tenant="acme")
            _memories_notes_and_records(memory, ada, _chats(ada, folder))
            _agents_and_frameworks(ada)
            _added_in_format_2(memory.user("di", tenant="new"), folder)
            memory.shared("handbook", tenant="acme").remember("Refunds take five days")
            memory.flush()
        learning = LongTerm(extract=True, summaries=True, summary_turns=1)
        with Memory(folder / "store.db", model=model, long_term=learning, **options) as memory:
            memory.user("cy").chat("c").append(turn(1))
            memory.user("cy").flush()
            memory.user("bo").remember("Not yet indexed")
            _service(memory)
            export.write_bytes(gzip.compress("".join(memory.user("ada", tenant="acme").export()).encode()))
        store.write_bytes(gzip.compress((folder / "store.db").read_bytes()))


if __name__ == "__main__":
    files = [Path(__file__).with_name(f"format_{FORMAT}.{kind}.gz") for kind in ("db", "jsonl")]
    if any(map(Path.exists, files)):
        sys.exit(f"Format {FORMAT} has its samples, which must never change. Raise FORMAT first.")
    write(*files)
