"""What the commands that delete have in common: asking first, and saying what went."""

import re
import sys
from dataclasses import asdict

import click

from wellkept import InvalidInput, Removed
from wellkept.cli.exits import Exit
from wellkept.cli.layout import counted
from wellkept.cli.terminal import inert, note

yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def confirm(question: str) -> None:
    """Returns only if the answer is yes."""
    print(inert(f"{question} This cannot be undone. [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        note("")
        raise InvalidInput("There was no answer, so nothing was deleted. Pass --yes to go ahead unasked.")
    if answer.strip().lower() not in ("y", "yes"):
        note("Nothing was deleted.")
        sys.exit(Exit.FAILED)


def listed(removed: Removed) -> str:
    singular = {
        re.sub("ies$", "y", name).removesuffix("s"): number for name, number in asdict(removed).items()
    }
    counts = (counted(number, noun) for noun, number in singular.items() if number)
    return ", ".join(counts) or "nothing"
