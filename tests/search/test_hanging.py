"""An embedder or a reranker that does not answer."""

import asyncio
import contextvars
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.search.toys import Toy, said, texts
from tests.servers.programs import wait_for
from wellkept import AsyncMemory, OnnxEmbedder
from wellkept._base import circuit_breaker
from wellkept._search import embedding
from wellkept._search.embedding import EmbedderHealth
from wellkept._search.searcher import Searcher

BICYCLE = "I ride a bicycle"


class Hanging(Toy):
    """Hangs on the batches that `when` picks, until it is released."""

    def __init__(self):
        super().__init__()
        self.when = lambda batch: True
        self.released = threading.Event()
        self.stuck = []

    def __call__(self, batch):
        if self.when(batch) and not self.released.is_set():
            self.stuck.append(batch)
            self.released.wait()
        return super().__call__(batch)


@pytest.fixture
def embedder(monkeypatch):
    monkeypatch.setattr(embedding, "RECALL_SECONDS", 0.4)
    monkeypatch.setattr(embedding, "WORK_SECONDS", 0.6)
    embedder = Hanging()
    yield embedder
    embedder.released.set()


@pytest.fixture
def ada(open_memory, embedder):
    ada = open_memory("memory://", embedder=embedder).user("ada")
    ada.remember(BICYCLE)
    ada.remember("The soup was cold")
    return ada


@pytest.mark.parametrize("hangs_on", ["", "bicycle", BICYCLE], ids=["everything", "both", "a passage"])
def test_every_call_goes_on_by_words_and_meaning_returns_with_the_embedder(ada, embedder, hangs_on, caplog):
    embedder.when = lambda batch: hangs_on in batch[0]
    assert texts(ada.recall("bicycle")) == [BICYCLE]
    ada.chat("c").append(said("Where is my bicycle?"))
    assert BICYCLE in str(ada.chat("c").context(budget=500))
    ada.flush()
    assert ada.stats().pending["index"] > 0
    assert len(embedder.stuck) == 1
    (warning,) = caplog.records
    assert "did not answer in time" in warning.message

    embedder.released.set()
    wait_for(lambda: ada.flush() or not ada.stats().pending["index"])
    assert BICYCLE in texts(ada.recall("bike"))


def test_a_slow_first_call_is_used_as_soon_as_it_ends(ada, embedder):
    assert ada.recall("bike") == []
    embedder.released.set()
    for thread in threading.enumerate():
        if thread.name == "wellkept-embedder":
            thread.join()
    assert texts(ada.recall("bike"))[0] == BICYCLE


def test_flush_waits_for_a_load_that_a_recall_gave_up_on(ada, embedder, monkeypatch):
    monkeypatch.setattr(embedding, "WORK_SECONDS", 60)
    assert ada.recall("bike") == []
    threading.Timer(0.1, embedder.released.set).start()
    ada.flush()
    assert ada.stats().pending["index"] == 0


def test_the_default_model_is_given_longer_to_load(open_memory, embedder):
    class Downloading(OnnxEmbedder):
        name = "downloading"

        def __call__(self, batch):
            return embedder(batch)

        embed_queries = __call__

    ada = open_memory("memory://", embedder=Downloading()).user("ada")
    ada.remember(BICYCLE)
    threading.Timer(0.7, embedder.released.set).start()
    assert texts(ada.recall("bike"))[0] == BICYCLE


def test_a_recall_does_not_wait_out_a_slow_built_in_models_batch(open_memory, embedder, monkeypatch):
    monkeypatch.setattr(OnnxEmbedder, "name", "slow")
    for method in ("__call__", "embed_queries"):
        monkeypatch.setattr(OnnxEmbedder, method, lambda _, batch: embedder(batch))
    embedder.when = lambda batch: len(batch) > 20
    ada = open_memory("memory://", embedder=OnnxEmbedder()).user("ada")
    ada.chat("c").append([said(f"Filler {number}", role="assistant") for number in range(30)])
    ada.remember(BICYCLE)
    with ThreadPoolExecutor(1) as pool:
        try:
            assert texts(pool.submit(ada.recall, "bicycle").result(10)) == [BICYCLE]
        finally:
            embedder.released.set()
    assert len(embedder.stuck) == 1


def test_an_embedder_too_slow_for_a_whole_batch_gets_smaller_ones(ada, embedder, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "_FIRST_PAUSE_SECONDS", 0)
    embedder.when = lambda batch: len(batch) > 20
    ada.chat("c").append([said(f"Filler {number}") for number in range(30)])
    wait_for(lambda: ada.flush() or not ada.stats().pending["index"])
    assert len(embedder.stuck) == 1


def test_abandoned_calls_are_bounded_in_number(embedder, monkeypatch):
    monkeypatch.setattr(embedding, "RECALL_SECONDS", 0.001)
    monkeypatch.setattr(circuit_breaker, "_FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(circuit_breaker, "_LONGEST_PAUSE_SECONDS", 0)
    searcher = Searcher(embedder)
    for _ in range(2 * circuit_breaker.MAX_THREADS):
        searcher.probe_embedder()
    wait_for(lambda: len(embedder.stuck) >= circuit_breaker.MAX_THREADS)
    assert len(embedder.stuck) == circuit_breaker.MAX_THREADS


def test_async_recalls_leave_the_applications_executor_alone(embedder):
    class Forbidden(ThreadPoolExecutor):
        def submit(self, *_):
            pytest.fail("The default executor was used.")

    async def main():
        asyncio.get_running_loop().set_default_executor(Forbidden())
        async with AsyncMemory("memory://", embedder=embedder) as memory:
            await memory.user("ada").remember(BICYCLE)
            return await asyncio.gather(*(memory.user("ada").recall("bicycle") for _ in range(40)))

    assert [texts(hits) for hits in asyncio.run(main())] == [[BICYCLE]] * 40
    assert len(embedder.stuck) <= circuit_breaker.MAX_CONCURRENT_CALLS


def test_the_embedder_sees_an_async_callers_context_variables():
    request, seen, toy = contextvars.ContextVar("request"), set(), Toy()

    def embedder(batch):
        seen.add(request.get(None))
        return toy(batch)

    async def main():
        request.set("r1")
        async with AsyncMemory("memory://", embedder=embedder, background=False) as memory:
            await memory.user("ada").remember(BICYCLE)
            await memory.user("ada").recall("bike")

    asyncio.run(main())
    assert seen == {"r1"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_inherits_neither_the_hang_nor_the_async_threads(embedder):
    memory = AsyncMemory("memory://", embedder=embedder, background=False)
    ada, loop = memory.user("ada"), asyncio.new_event_loop()
    loop.run_until_complete(ada.remember(BICYCLE))
    loop.run_until_complete(ada.flush())

    def in_child():
        embedder.when = lambda batch: False
        assert texts(loop.run_until_complete(ada.recall("bike"))) == [BICYCLE]

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    loop.run_until_complete(memory.close())
    loop.close()
    assert child.exitcode == 0


@pytest.mark.parametrize("lazily", [False, True])
def test_a_reranker_that_hangs_leaves_the_hits_as_found(open_memory, embedder, lazily):
    def scores(query, passages):
        embedder(passages)
        yield from range(len(passages))

    reranker = scores if lazily else lambda *given: list(scores(*given))
    ada = open_memory("memory://", reranker=reranker).user("ada")
    ada.remember(BICYCLE)
    ada.remember("My bicycle is red")
    for _ in range(2):
        assert ["reranker" in hit.why for hit in ada.recall("bicycle")] == [False, False]
    assert len(embedder.stuck) == 1
    embedder.released.set()
    wait_for(lambda: "reranker" in ada.recall("bicycle")[0].why)


def test_health_follows_the_embedder_and_names_only_the_kind_of_error(embedder):
    assert Searcher(None).probe_embedder() == EmbedderHealth("none")
    searcher = Searcher(embedder)
    assert searcher.embedder_health() == EmbedderHealth("untried")
    assert searcher.probe_embedder() == EmbedderHealth("failing", "TimeoutError")
    embedder.released.set()
    wait_for(lambda: searcher.embedder_health() == EmbedderHealth("healthy"))
    embedder.broken = True
    assert searcher.probe_embedder() == EmbedderHealth("failing", "RuntimeError")


def test_counting_pending_work_does_not_keep_calling_a_broken_embedder(open_memory):
    calls = []
    ada = open_memory("memory://", embedder=calls.append).user("ada")
    ada.remember(BICYCLE)
    ada.flush()
    calls.clear()
    assert ada.stats().pending["index"] == 1
    assert calls == []


def test_close_does_not_wait_out_the_long_limit(open_memory, embedder, monkeypatch):
    monkeypatch.setattr(embedding, "WORK_SECONDS", 600)
    before = set(threading.enumerate())
    memory = open_memory("memory://", embedder=embedder, background=True)
    memory.user("ada").remember(BICYCLE)
    wait_for(lambda: embedder.stuck)
    memory.close()
    assert {thread.name for thread in set(threading.enumerate()) - before} == {"wellkept-embedder"}
