"""`wellkept chat`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import click

from wellkept import BudgetExceeded, ModelError, RollingSummary
from wellkept.agent import Agent, OpenAIModel, Result
from wellkept.cli import options, terminal
from wellkept.cli.invocation import Invocation


@options.subcommand("chat")
@click.option(
    "--model",
    metavar="NAME",
    required=True,
    envvar="WELLKEPT_MODEL",
    show_envvar=True,
    help="The model's name.",
)
@click.option(
    "--base-url",
    metavar="URL",
    envvar="OPENAI_BASE_URL",
    show_envvar=True,
    help="An OpenAI-compatible API, such as http://localhost:11434/v1. By default, OpenAI's.",
)
@click.option(
    "--chat", "id", metavar="ID", default="default", show_default=True, help="The chat to continue."
)
@options.system
@options.budget(4000)
@click.option("--summary", is_flag=True, help="Have the model keep a rolling summary of older turns.")
@options.include
@options.words_only
def command(
    run: Invocation,
    model: str,
    base_url: str | None,
    id: str,
    system: str | None,
    budget: int,
    summary: bool,
    include: Sequence[str],
    words_only: bool,
) -> None:
    """Talk to a model that remembers.

    Each line of input is a message, and end of input (Ctrl-D) leaves. The API key, if the server needs one, is
    read from OPENAI_API_KEY. With --json, each answer is one line.
    """
    client = OpenAIModel(model, base_url=base_url)
    agent = Agent(client, system=system, budget=budget)
    policy = RollingSummary(model=client) if summary else None
    with run.open(create=True, words_only=words_only) as opened:
        chat = opened.space.chat(id, policy=policy)
        ask = partial(agent.run, chat, include=opened.shared(include))
        for line in _lines():
            try:
                _answer(run, partial(ask, line))
            except (ModelError, BudgetExceeded) as error:
                if not sys.stdin.isatty():
                    raise
                terminal.note(f"Error: {error} Your message is kept.")
            opened.space.flush()


def _lines() -> Iterator[str]:
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - importing it gives input() its line editing.
    with suppress(EOFError):
        while True:
            line = input("> " if sys.stdin.isatty() and sys.stdout.isatty() else "")
            if line := line.removeprefix("\ufeff").strip():
                yield line


def _answer(run: Invocation, ask: Callable[..., Result]) -> None:
    if run.json:
        terminal.print_json(ask(), indent=None)
        sys.stdout.flush()
        return
    try:
        ask(on_text=_show)
    finally:
        print(flush=True)


def _show(piece: str) -> None:
    print("\n".join(map(terminal.inert, piece.split("\n"))), end="", flush=True)
