import threading
import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.talk import user
from wellkept import InvalidInput, Memory, StoreError
from wellkept._engine import format

AWKWARD_IDS = st.text(alphabet='ab:#/%_*!"\\, \x00\ud800é', min_size=1, max_size=4).filter(str.strip)


@given(st.lists(st.tuples(AWKWARD_IDS, AWKWARD_IDS), min_size=2, max_size=6, unique=True))
def test_no_two_pairs_of_tenant_and_user_share_anything(pairs):
    with Memory("memory://", embedder=None, background=False) as memory:
        spaces = [memory.user(name, tenant=tenant) for tenant, name in pairs]
        for number, space in enumerate(spaces):
            space.chat("a").append(user(f"secret {number}"))
        for number, space in enumerate(spaces):
            assert [hit.text for hit in space.recall("secret", k=10)] == [f"secret {number}"]
        for tenant, _ in pairs:
            assert memory.users(tenant=tenant) == sorted(name for each, name in pairs if each == tenant)


@pytest.mark.parametrize("separator", ":#/!\x00")
def test_a_separator_cannot_move_between_tenant_and_user(memory, separator):
    memory.user("bob", tenant=f"acme{separator}eu").remember("Owns a kayak")
    assert memory.user(f"eu{separator}bob", tenant="acme").memories() == []


def test_the_default_tenant_and_shared_spaces_are_apart_from_their_namesakes(memory):
    memory.user("ada").remember("Owns a kayak")
    assert memory.user("ada", tenant="default").memories() == memory.shared("ada").memories() == []
    memory.shared("handbook").remember("Be kind")
    assert memory.users() == ["ada"]


@pytest.mark.parametrize("blank", [None, "", " \n", 7])
def test_a_blank_id_is_refused(memory, ada, blank):
    for make in (memory.user, memory.shared, ada.chat, lambda tenant: memory.user("ada", tenant=tenant)):
        with pytest.raises(InvalidInput, match=r"blank|must be text"):
            make(blank)


def test_recall_includes_only_shared_spaces_of_the_same_tenant(memory, ada):
    memory.shared("handbook").remember("Refunds take five days")
    assert ada.recall("refunds") == []
    assert ada.recall("refunds", include=[memory.shared("handbook")])[0].text == "Refunds take five days"
    for stranger in (memory.user("bo"), memory.shared("handbook", tenant="acme"), "handbook"):
        with pytest.raises(InvalidInput, match="include takes"):
            ada.recall("refunds", include=[stranger])


def test_reading_creates_no_user(memory, ada):
    assert (ada.recall("anything"), ada.chats(), ada.chat("a").messages(), ada.get("x")) == ([], [], [], None)
    memory.flush()
    assert memory.users() == []


def test_a_store_of_a_newer_format_is_refused(shared_url, open_memory, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(format, "FORMAT", format.FORMAT + 1)
        open_memory(shared_url)
    with pytest.raises(StoreError, match="Upgrade wellkept"):
        open_memory(shared_url)


def test_a_clock_with_no_time_zone_is_refused(url, open_memory):
    with pytest.raises(InvalidInput, match="time zone"):
        open_memory(url, clock=datetime.now).user("ada").remember("Owns a kayak")


class Counting:
    name = "counting"

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [[1.0, float(len(text))] for text in texts]


def test_flush_finishes_work_that_another_process_left(shared_url, open_memory):
    open_memory(shared_url, embedder=Counting()).user("ada").remember("Owns a kayak")
    embedder = Counting()
    open_memory(shared_url, embedder=embedder).flush()
    assert any("kayak" in text for text in embedder.seen)


def test_work_runs_behind_the_write_and_its_threads_end_on_close(url, open_memory):
    before, embedder = set(threading.enumerate()), Counting()
    memory = open_memory(url, embedder=embedder, background=True)
    memory.user("ada").remember("Owns a kayak")
    while not any("kayak" in text for text in embedder.seen):
        time.sleep(0.01)
    memory.close()
    assert set(threading.enumerate()) <= before


def test_without_background_no_thread_starts(memory, ada, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("A thread was started."))
    ada.chat("a").append(user("I own a kayak"))
    memory.flush()
    assert ada.recall("kayak")
