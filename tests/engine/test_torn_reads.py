"""Two processes, on a backend whose reads can show part of a commit."""

import zlib

import pytest

from tests.engine.backends import Connection, Torn
from tests.faults import Faulty
from tests.talk import texts, user
from wellkept._engine import backoff
from wellkept.storage import open_backend

LATE = {
    "head first": lambda key: not key.startswith("head"),
    "head last": lambda key: key.startswith("head"),
    "head and journal first": lambda key: not key.startswith("head") and "journal" not in key,
    "entries last": lambda key: "entry" in key,
    "head and entries last": lambda key: key.startswith("head") or "entry" in key,
    "head and pieces last": lambda key: key.startswith("head") or "piece" in key,
    # The epoch, which is the second part of a key, is random.
    **{
        f"subset {n}": lambda key, n=n: zlib.crc32("".join(key.split("!")[2:]).encode()) >> n & 1
        for n in range(4)
    },
}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_LONGEST_PAUSE", 0.001)


@pytest.fixture
def backend():
    return Torn(open_backend("memory://"))


@pytest.fixture(params=LATE.values(), ids=LATE)
def tear(backend, request):
    return lambda meanwhile=None: backend.tear_next_commit(request.param, reads=25, meanwhile=meanwhile)


@pytest.fixture
def processes(open_memory, backend):
    first, second = (open_memory(Connection(backend)) for _ in range(2))
    first.user("ada").chat("a").append(user("first"))
    first.flush()
    yield first.user("ada"), second.user("ada")
    assert first.check().problems == []


@pytest.mark.parametrize("work", ["recall", "flush", "append and flush"])
def test_no_index_skips_a_memory_that_it_met_half_written(open_memory, backend, processes, tear, work):
    mine, theirs = processes
    mine.remember("Has a cat.")

    def meanwhile():
        if "append" in work:
            theirs.chat("b").append(user("hello"))
        theirs.flush() if "flush" in work else theirs.recall("bicycle")

    tear(meanwhile)
    mine.remember("Owns a red bicycle.")
    for space in (mine, theirs, open_memory(Connection(backend)).user("ada")):
        assert [hit.text for hit in space.recall("bicycle")] == ["Owns a red bicycle."]


@pytest.mark.parametrize("count", [1, 120])
@pytest.mark.parametrize("key", [None, "once"])
def test_a_lost_reply_doubles_no_append(processes, tear, count, key):
    chat = processes[0].chat("a")
    batch = [user(f"line {n}") for n in range(count)]
    tear()
    chat.append(batch, idempotency_key=key)
    assert chat.messages() == [user("first"), *batch]


def test_an_idempotency_key_holds_while_its_first_use_is_half_written(processes, tear):
    mine, theirs = (space.chat("a") for space in processes)
    seen = []
    tear(lambda: seen.extend([theirs.append(user("hello"), idempotency_key="k"), texts(theirs.messages())]))
    ids = mine.append(user("hello"), idempotency_key="k")
    assert seen == [ids, ["first", "hello"]]


def test_two_appends_are_both_counted(processes, tear):
    mine, theirs = processes
    tear(lambda: theirs.chat("a").append(user("theirs")))
    mine.chat("a").append(user("mine"))
    assert texts(mine.chat("a").messages()) == ["first", "mine", "theirs"]


@pytest.mark.parametrize("between", [False, True], ids=["at once", "after another write"])
def test_no_update_of_a_record_is_lost(processes, tear, between):
    def increment(space):
        space.chat("a").scratchpad.update(lambda value: {"n": value.get("n", 0) + 1})

    mine, theirs = processes
    increment(mine)
    tear(lambda: [between and theirs.remember("Has a cat."), increment(theirs)])
    increment(mine)
    assert mine.chat("a").scratchpad.get() == {"n": 3}


@pytest.mark.parametrize("padding", ["", "x" * 300_000], ids=["small", "large"])
def test_a_note_is_read_whole_and_no_edit_is_lost(processes, tear, padding):
    mine, theirs = (space.notes for space in processes)
    mine.write("list.md", "apples pears " + padding)
    seen = []
    tear(lambda: [seen.append(theirs.read("list.md")[:12]), theirs.edit("list.md", "pears", "plums")])
    mine.edit("list.md", "apples", "lemons")
    assert seen in (["apples pears"], ["lemons pears"])
    assert mine.read("list.md") == "lemons plums " + padding


def test_an_erasure_leaves_nothing_of_a_half_written_commit(processes, tear):
    mine, theirs = processes
    tear(theirs.erase)
    mine.remember("Owns a red bicycle.")
    assert mine.recall("bicycle") == []


@pytest.mark.parametrize("write", ["append", "remember"])
def test_making_sure_of_anothers_commit_costs_a_write_no_round_trip(open_memory, write):
    backend = Faulty("memory://")
    mine, theirs = open_memory(backend), open_memory(backend.backend)

    def trips_after(earlier):
        earlier.user("ada").chat("a").append(user("hello"))
        calls = []
        backend.before = calls.append
        space = mine.user("ada")
        if earlier is mine:
            # Another's commit empties the cache of rows too.
            space._space_store._writer.rows.reset(None)
        space.chat("a").append(user("hello")) if write == "append" else space.remember(f"Owns {id(earlier)}.")
        backend.heal()
        return len(calls)

    trips_after(mine)
    alone = trips_after(mine)
    assert trips_after(theirs) <= alone + 2  # A commit fails, and it reads the head that the other wrote.
