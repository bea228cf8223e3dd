"""The CPU time of a prompt, of a command's start, and of a recall after a forget, each as a ratio in one run.

    python -m benchmarks.latency --help

It uses only the public API, so `prompts` can run on an earlier release too.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.recall.datasets import data_option, locomo
from wellkept import Chat, Memory

_ROUNDS, _WARM_UP = 40, 3
_WORDS = [f"w{a}{b}{c}x" for c, b, a in product(ascii_lowercase, repeat=3)][:17_000]
_SOURCE = Path(__file__).resolve().parents[1] / "src"


@click.group()
def main() -> None:
    """Each command prints medians of CPU time. The sides of a ratio take turns."""


@main.command()
@data_option
@click.argument("baseline", type=click.Path(exists=True, file_okay=False))
def prompts(data: Path, baseline: str) -> None:
    """`context(budget=4000)` at each turn of a chat of 1,000 messages, here and in BASELINE, another `src` folder."""
    command = [sys.executable, "-m", "benchmarks.latency", "turns", "--data", data]
    with ExitStack() as stack:
        start = partial(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        workers = [
            stack.enter_context(start(env=os.environ | {"PYTHONPATH": str(each)}))
            for each in (_SOURCE, baseline)
        ]

        def turn(worker: subprocess.Popen[str]) -> float:
            print(file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        _compare({"this source": partial(turn, workers[0]), "the baseline": partial(turn, workers[1])})


@main.command(hidden=True)
@data_option
def turns(data: Path) -> None:
    """Takes a turn for each line of input, and prints the seconds that its prompt took."""
    histories = list(locomo(data))
    texts = [each["content"] for history in histories for chat in history.chats for each in chat.messages]
    with _chat() as (memory, chat):
        chat.append([_message(number, text) for number, text in enumerate(texts[:1000])])
        for _, question, answer in zip(sys.stdin, histories[0].questions, texts[1000:], strict=False):
            chat.append(_message(0, question.text))
            memory.flush()
            print(_seconds(partial(chat.context, budget=4000)), flush=True)
            chat.append(_message(1, answer))


@main.command()
def growth() -> None:
    """Prompts of a long tool loop and of a chat with a huge message, against short and small ones."""
    with _chat() as (_, long), _chat() as (_, short):
        loops = {"a preview after 500 steps": (long, 500), "after 50": (short, 50)}
        for chat, steps in loops.values():
            chat.append([_message(0, "Fix the build"), *(each for n in range(steps) for each in _step(n))])
        _compare({name: _prompt(chat, preview=True) for name, (chat, _) in loops.items()})
    with _chat() as (large_memory, large), _chat() as (small_memory, small):
        sides = {"10 MB": (large_memory, large, 10_000_000), "30 kB": (small_memory, small, 30_000)}
        for _, chat, size in sides.values():
            log = "The pump log shows a steady pressure. " * (size // 38) + "The relief valve is open."
            chat.append([_message(0, "Read the log"), _message(1, log)])
        for place, later in (("in the window", 0), ("recalled", 120)):
            for memory, chat, _ in sides.values():
                others = [_message(n, f"Message {n} is about something else. " * 10) for n in range(later)]
                chat.append([*others, _message(0, "Is the relief valve open?")])
                memory.flush()
                assert not later or chat.context(budget=4000).recalled
            _compare({f"{name} {place}": _prompt(chat) for name, (_, chat, _) in sides.items()})


@main.command()
def start() -> None:
    """`wellkept recall --words-only` as a new process, against importing NumPy.

    It is in wall-clock time, since the idle threads that NumPy starts would count as CPU time.
    """

    def process(*arguments: str) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    with TemporaryDirectory() as folder:
        with Memory(db := f"{folder}/store.db", embedder=None) as memory:
            memory.user("default").chat("c").append([_message(n, f"Bike {n} is red") for n in range(200)])
            memory.flush()
        recall = partial(process, "-m", "wellkept", "recall", "bike", "--words-only", "--db", db)
        _compare({"recall": recall, "importing NumPy": partial(process, "-c", "import numpy")}, rounds=15)


@main.command()
@click.argument("store", type=click.Path(dir_okay=False, path_type=Path))
def forget(store: Path) -> None:
    """A recall after a forget among 200,000 entries with vectors. The file STORE is built once and kept."""
    dice, weights = random.Random(0), list(accumulate(1 / (rank + 10) for rank in range(len(_WORDS))))

    def sentence(words: int) -> str:
        return " ".join(dice.choices(_WORDS, cum_weights=weights, k=words))

    if not store.exists():
        with Memory(store, embedder=_RandomVectors(), background=False) as memory:
            for chat in range(400):
                messages = [_message(n % 5 != 4, sentence(15)) for n in range(500)]
                memory.user("ada").chat(f"c{chat}").append(messages)
            memory.flush()
    with TemporaryDirectory(dir=store.parent) as folder:
        copy = shutil.copy(store, folder)
        with Memory(copy, embedder=_RandomVectors(), background=False) as memory:
            ada, times = memory.user("ada"), []
            print(f"first recall {1000 * _seconds(partial(ada.recall, sentence(5))):.0f} ms")
            for _ in range(12):
                hit = ada.recall(query := sentence(5))[0]
                calls = partial(ada.recall, query), partial(ada.forget, hit.id), partial(ada.recall, query)
                times.append([1000 * _seconds(call) for call in calls])
            warm, forgetting, after = map(median, zip(*times, strict=True))
            print(
                f"forget {forgetting:.1f} ms; recall after it {after:.1f} ms, warm {warm:.1f} ms: {after / warm:.2f}"
            )
            with Memory(copy, embedder=_RandomVectors(), background=False) as fresh:
                ours, theirs = (each.user("ada").recall(query, k=100) for each in (memory, fresh))
                assert [(hit.id, hit.score) for hit in ours] == [(hit.id, hit.score) for hit in theirs]


class _RandomVectors:
    name = "toy"

    def __call__(self, texts: list[str]) -> np.ndarray:
        return np.array(
            [np.frombuffer(random.Random(each).randbytes(384), np.int8) for each in texts], np.float32
        )


@contextmanager
def _chat() -> Iterator[tuple[Memory, Chat]]:
    with (
        TemporaryDirectory() as folder,
        Memory(f"{folder}/store.db", embedder=None, background=False) as memory,
    ):
        yield memory, memory.user("ada").chat("c")


def _message(number: int, text: str) -> dict[str, str]:
    return {"role": ("user", "assistant")[number % 2], "content": text}


def _step(number: int) -> list[dict]:
    function = {"name": "run", "arguments": json.dumps({"step": number})}
    return [
        {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": f"Line {number} of the output. " * 20},
    ]


def _prompt(chat: Chat, *, preview: bool = False) -> Callable[[], float]:
    return partial(_seconds, partial(chat.context, budget=4000, preview=preview))


def _seconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def _compare(sides: dict[str, Callable[[], float]], rounds: int = _ROUNDS) -> None:
    times = [[side() for side in sides.values()] for _ in range(_WARM_UP + rounds)][_WARM_UP:]
    medians = [1000 * median(each) for each in zip(*times, strict=True)]
    figures = ", ".join(f"{name} {each:.1f} ms" for name, each in zip(sides, medians, strict=True))
    print(f"{figures}: {medians[0] / medians[1]:.2f}", flush=True)


if __name__ == "__main__":
    main()
