"""How PostgreSQL and Redis both meet a failing network or server."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest

from tests.servers import programs, stores
from tests.servers.programs import HOST, PASSWORD, free_port, wait_for
from tests.servers.proxy import Proxy
from tests.servers.stores import with_option
from tests.storage.children import children, needs_fork
from tests.storage.refusals import refusal
from tests.talk import texts, user
from wellkept import InvalidInput, MissingExtra, StoreError, StoreUnavailable
from wellkept.storage import Put, open_backend

each_scheme = pytest.mark.parametrize("scheme", ["postgresql", "redis", "rediss"])
each_deployment = pytest.mark.parametrize("url", ["postgres", "redis", *stores.DEPLOYMENTS], indirect=True)


@pytest.fixture(params=["postgres", "pgbouncer", "redis"])
def proxy(request, tmp_path):
    with stores.new_store(request.param, tmp_path) as url, closing(Proxy(url)) as proxy:
        yield proxy


@pytest.fixture(scope="module", params=["postgres", "redis"])
def private_server(request):
    stores.address(request.param)
    # Without fsync PostgreSQL recovers sooner, and loses nothing while the machine stays up.
    with programs.Postgres("-F") if request.param == "postgres" else programs.Redis() as server:
        yield server


@each_scheme
def test_a_server_that_is_down_is_reported_at_once(scheme):
    url = f"{scheme}://ada:hunter2@{HOST}:{free_port()}?timeout=600"
    refusal(StoreUnavailable, f"unavailable.*{HOST}.*refused", open_backend, url)


@each_deployment
@pytest.mark.parametrize("password", ["hunter2", ""])
def test_a_wrong_or_missing_password_is_named_and_not_shown(url, password):
    refusal(StoreError, "user name or password", open_backend, url.replace(PASSWORD, password))


@each_scheme
@pytest.mark.parametrize(
    "rest",
    [
        *(
            f"ada:{password}@{{host}}"
            for password in ["hunter/2", "1/hunter", "2@hunter", "1?hunter", "1#hunter"]
        ),
        *("ada:hunter 2@{host}", "ada:hunter%002@{host}", "{host}:hunter2", "{host}?hunter2=1"),
        *(
            "{host}?timeout=hunter2",
            "{host}?timeout=0",
            "{host}?timeout=1&timeout=2",
            "{host}?table=a;hunter2&prefix={{hunter2}}",
        ),
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(scheme, rest):
    refusal(
        InvalidInput, "URL|prefix", open_backend, f"{scheme}://{rest.format(host=f'{HOST}:{free_port()}')}"
    )


@pytest.mark.parametrize(
    ("scheme", "driver", "extra"), [("postgres", "psycopg", "postgres"), ("rediss", "redis", "redis")]
)
def test_a_missing_driver_names_its_extra(monkeypatch, scheme, driver, extra):
    for module in [name for name in sys.modules if name.startswith(f"wellkept.storage.{extra}")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(MissingExtra, match=rf"\.\[{extra}\]"):
        open_backend(f"{scheme}://{HOST}:{free_port()}")


@each_deployment
def test_no_thread_is_started_and_no_password_or_warning_is_shown(url, open_memory, caplog):
    before = set(threading.enumerate())
    backend = open_backend(url)
    open_memory(backend).user("ada").remember("Lives in Ghent")
    assert set(threading.enumerate()) <= before
    assert PASSWORD not in repr([backend, vars(backend)])
    assert caplog.messages == []


def test_each_call_is_one_round_trip(proxy):
    with closing(open_backend(proxy.url)) as backend:
        proxy.requests = 0
        backend.commit("p", [Put("a", b"1"), Put("b", b"2")], "v")
        backend.get("p", ["a", "b"])
        backend.scan("p", "a", "z", limit=5)
        assert proxy.requests == 3


def test_a_silent_server_is_given_up_on_and_used_again_when_it_speaks(proxy):
    url = with_option(proxy.url, "timeout=2")
    with closing(open_backend(url)) as backend, ThreadPoolExecutor() as pool:
        backend.commit("p", [Put("k", b"x")], "v")
        proxy.silent = True
        opening = pool.submit(refusal, StoreUnavailable, "(?i)timeout", open_backend, url)
        refusal(StoreUnavailable, "(?i)timeout", backend.get, "p", ["other"])
        opening.result()
        proxy.silent = False
        assert backend.get("p", ["k"])["k"].value == b"x"


def test_a_connection_that_was_dropped_while_idle_fails_no_call(proxy, open_memory):
    chat = open_memory(proxy.url).user("ada").chat("a")
    chat.append(user("hello"))
    proxy.hang_up()
    assert texts(chat.messages()) == ["hello"]


@pytest.mark.parametrize("size", [1, 120])
def test_a_reply_lost_after_the_commit_doubles_nothing(proxy, open_memory, size):
    chat = open_memory(proxy.url).user("ada").chat("a")
    batch = [user(f"unanswered {n}") for n in range(size)]
    # A list too large for one commit is stored by the commit that publishes it.
    proxy.lose_reply_to(b"unanswered" if size == 1 else b"published")
    ids = chat.append(batch)
    assert proxy.replies_lost == 1
    assert chat.messages() == batch
    assert [entry.id for entry in chat.entries()] == ids


@needs_fork
@each_deployment
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_children_never_read_each_others_replies_after_a_fork(url):
    def work(name):
        for n in range(30):
            backend.commit(name, [Put("k", name.encode())], str(n))
            assert backend.get(name, ["k"])["k"] == ("k", name.encode(), str(n))

    def child(name):
        return lambda: (work(name), backend.close())

    with closing(open_backend(url)) as backend, ThreadPoolExecutor() as pool:
        work("before")
        thread = pool.submit(work, "thread")
        with children(*map(child, "abc")):
            work("parent")
        thread.result()
        work("after")


def test_a_crash_in_the_middle_of_writing_loses_and_doubles_nothing(private_server, open_memory):
    chat = open_memory(private_server.url).user("writer").chat("a")
    acknowledged, numbers, done = [], count(), threading.Event()

    def write():
        while not done.is_set():
            with suppress(StoreUnavailable):
                n = next(numbers)
                chat.append([user(f"{n}")] * 3)
                acknowledged.append(n)

    def let_it_write():
        enough = len(acknowledged) + 10
        wait_for(lambda: len(acknowledged) > enough or writer.done())

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            for _ in range(3):
                let_it_write()
                private_server.crash()
                private_server.start()
            let_it_write()
        finally:
            done.set()
        writer.result()
    stored = [int(text) for text in texts(chat.messages())]
    assert stored == sorted([*set(stored)] * 3)
    assert set(acknowledged) <= set(stored)


def test_a_warm_cache_follows_a_head_that_moves_backwards(private_server, open_memory):
    reader, lagging, writer = (open_memory(private_server.url).user("ada") for _ in range(3))
    writer.remember("Owns a red bicycle")
    private_server.back_up()
    writer.remember("Owns a green bicycle")

    def colours(space):
        return {hit.text.split()[2] for hit in space.recall("bicycle")}

    assert colours(reader) == colours(lagging) == {"red", "green"}
    private_server.restore()
    assert colours(reader) == {"red"}
    writer.remember("Owns a blue bicycle")  # The head is back at the number that `lagging` last saw.
    assert colours(reader) == colours(lagging) == colours(writer) == {"red", "blue"}
