"""`wellkept show`."""

import click

from wellkept.cli import layout, options
from wellkept.cli.invocation import Invocation


@options.subcommand("show")
@click.argument("id", metavar="CHAT|ID")
@click.option("--last", metavar="N", type=click.IntRange(1), help="Only the newest N messages.")
@options.shared
def command(run: Invocation, id: str, last: int | None) -> None:
    """Print a chat, or the whole of one entry that recall found."""
    with run.open() as opened:
        entries = opened.space.chat(id).entries(limit=last, newest_first=True)[::-1]
        entries = entries or list(filter(None, [opened.space.get(id)]))
        if not entries:
            raise opened.no_chat(id)
    run.answer(entries, layout.entries(entries))
