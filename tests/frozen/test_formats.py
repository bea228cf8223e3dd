"""A store and an export of each released format. They are never written again, and must always open whole."""

import asyncio
import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.frozen.sample import LARGE, MODEL, NUMBERS, TRANSCRIPT, WRITTEN_AT, letters, wrapped
from tests.talk import calls, result, user
from wellkept import RollingSummary
from wellkept._archive.copying import copy_store
from wellkept._engine.format import format_row
from wellkept.agent import Agent, ScriptedModel
from wellkept.importers import import_file
from wellkept.integrations.langgraph import WellkeptSaver, WellkeptStore
from wellkept.integrations.penguiflow import WellkeptStateStore
from wellkept.server.keys import Keys
from wellkept.storage import open_backend
from wellkept.tooling import Tool

HERE = Path(__file__).parent


@pytest.fixture(params=[1, 2], ids="format_{}".format)
def number(request):
    return request.param


@pytest.fixture
def stored(open_memory, tmp_path, number):
    (tmp_path / "old.db").write_bytes(gzip.decompress((HERE / f"format_{number}.db.gz").read_bytes()))
    return open_memory(tmp_path / "old.db", clock=lambda: WRITTEN_AT)


@pytest.fixture
def exported_lines(number):
    return (
        gzip.decompress((HERE / f"format_{number}.jsonl.gz").read_bytes()).decode().splitlines(keepends=True)
    )


@pytest.fixture(params=["store", "export"])
def ada(request, stored, exported_lines, open_memory):
    if request.param == "store":
        return stored.user("ada", tenant="acme")
    restored = open_memory("memory://", clock=lambda: WRITTEN_AT).user("ada", tenant="acme")
    assert restored.restore(exported_lines).skipped == 0
    return restored


def test_chats_are_whole(ada, tmp_path):
    assert [(chat.id, chat.messages) for chat in ada.chats()] == [
        ("monday", 4),
        ("branch", 2),
        ("long", 2),
        ("old/1", 1),
        ("search", 2),
        ("refund", 4),
    ]
    first = ada.chat("monday").entries()[0]
    assert (first.at.isoformat(), first.metadata) == ("2026-03-01T10:00:00+01:00", {"agent": "chef"})
    assert ada.chat("monday").messages() == [
        user("I own a kayak \ud83d"),
        calls(look={"for": 1}),
        result("look", "Found"),
        user(LARGE),
    ]
    assert ada.chat("monday").append(user("I own a kayak \ud83d"), idempotency_key="first") == [first.id]
    assert ada.chat("branch").entries()[0].id == first.id
    assert "locker is 418" in json.dumps(
        ada.chat("long", policy=RollingSummary(turns=1)).context(budget=900, query="", notes=True).messages
    )
    (tmp_path / "old.json").write_text(TRANSCRIPT)
    assert (import_file(ada, tmp_path / "old.json").skipped, ada.chats()[3].title) == (1, "Bees")


def test_memories_notes_and_records_are_whole(ada):
    assert [entry.text for entry in ada.history("home")] == ["Lives in Ghent", "Lives in Lyon"]
    [boats] = ada.recall("boats")
    assert (boats.pinned, boats.importance, boats.access_count, boats.expires_at.day) == (True, 5, 3, 9)
    assert (ada.notes.read("plans/trip.md"), [each.path for each in ada.notes.list("plans")]) == (
        "Paddle north",
        ["plans/trip.md"],
    )
    assert ada.record("prefs", device="phone").get() == {"theme": "dark", "big": 10**40}
    assert (ada.chat("monday").record("cart").get(), ada.chat("monday").scratchpad.get()) == (
        {"n": 1.0},
        {"step": 2},
    )
    assert "Likes boats" in ada.chat("search").messages()[1]["content"]
    assert (ada.chat("monday").end().records, ada.forget(boats.sources).memories) == (1, 1)
    assert "Likes boats" not in ada.chat("search").messages()[1]["content"]


def test_a_pause_resumes_and_a_graphs_data_is_there(ada):
    agent = Agent(
        ScriptedModel(["Done."]), tools=[Tool.of(lambda: "Refunded.", name="refund", needs_approval=True)]
    )
    assert (
        agent.resume(ada.chat("refund"), agent.pending(ada.chat("refund")).token, approve=True).text
        == "Done."
    )
    assert WellkeptStore(ada).get(("facts",), "pet").value == {"text": "Has a cat"}
    values = WellkeptSaver(ada).get({"configurable": {"thread_id": "t"}})["channel_values"]
    assert (values["n"], values["text"]) == (2, NUMBERS)
    assert asyncio.run(WellkeptStateStore(ada).load_memory_state("planner")) == {"turns": 3}


def test_the_store_and_the_export_hold_the_same(stored, exported_lines, open_memory):
    restored = open_memory("memory://", clock=lambda: WRITTEN_AT).user("ada")
    restored.restore(exported_lines)
    assert list(restored.export()) == list(stored.user("ada", tenant="acme").export())


def test_what_the_index_holds_is_found_by_meaning(stored, open_memory, tmp_path):
    ada = open_memory(tmp_path / "old.db", embedder=letters, clock=lambda: WRITTEN_AT).user(
        "ada", tenant="acme"
    )
    ada.flush()
    hit = ada.recall("Paddle north")[0]
    assert (hit.path, "meaning" in hit.why) == ("plans/trip.md", True)


def test_the_rest_of_the_store_is_whole(stored):
    assert stored.check().ok
    assert (stored.users(), stored.users(tenant="acme")) == (["bo", "cy"], ["ada"])
    assert stored.shared("handbook", tenant="acme").recall("refunds")[0].text == "Refunds take five days"
    assert stored.user("ada", tenant="acme").record("config").get() == {"beta": True}
    assert {(each.tenant, each.user, each.read_only) for each in Keys(stored).all()} == {
        ("acme", None, True),
        (None, "bo", False),
    }
    assert (stored.user("bo").notes.read("a.md"), len(stored.user("cy").memories()[0].sources)) == (
        "By HTTP",
        2,
    )
    assert [entry.text for entry in stored.user("bo").memories()] == ["Not yet indexed"]
    assert stored.user("bo").recall("indexed")


def test_it_opens_whole_on_every_backend_and_its_first_write_keeps_older_releases_out(
    stored, open_memory, shared_url, tmp_path, number
):
    with closing(open_backend(tmp_path / "old.db")) as source, closing(open_backend(shared_url)) as target:
        copy_store(source, target)
        ada = open_memory(shared_url, clock=lambda: WRITTEN_AT).user("ada", tenant="acme")
        assert list(ada.export()) == list(stored.user("ada", tenant="acme").export())
        assert format_row(target).value == str(number).encode()
        ada.remember("Lives in Oslo", key="home")
        assert format_row(target).value == b"2"
    assert [hit.text for hit in ada.recall("lives", type="memory")] == ["Lives in Oslo"]


@pytest.mark.parametrize("number", [2], indirect=True)
def test_the_profile_a_private_chat_a_document_and_a_wrapped_chat_are_whole(stored):
    di = stored.user("di", tenant="new")
    spelling, home = di.profile()
    assert (spelling.text, home.text) == ("Always use Canadian spelling.", "We have moved to Lisbon.")
    assert [each.text for each in home.replaces] == ["I live in Berlin."]
    assert di.chat("health").entries()[0].withheld == ("I have asthma.",)
    assert [each.id for each in di.chats() if each.private] == ["diary"]
    assert not any(word in hit.text for hit in di.recall("quokka asthma") for word in ("quokka", "asthma"))
    assert "gate is 17" in di.chat("fork").summary().text
    assert "900 euros" in di.recall("deposit")[0].text
    chat = di.chat(di.chats()[-1].id)
    wrapped(di).chat.completions.create(**MODEL, messages=[*chat.messages(), user("And back?")])
    assert len(chat.messages()) == 4
