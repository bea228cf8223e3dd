"""`wellkept forget`."""

from collections.abc import Sequence

import click

from wellkept import InvalidInput, NotFound
from wellkept.cli import deleting, layout, options
from wellkept.cli.invocation import Invocation, Opened
from wellkept.cli.terminal import note


@options.subcommand("forget")
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--mentions", metavar="SUBJECT", help="List every entry that names this, ask, and forget them.")
@deleting.yes
@options.shared
def command(run: Invocation, ids: Sequence[str], mentions: str | None, yes: bool) -> None:
    """Delete entries, and all that was made from them.

    Ids are shown by recall, show and remember.
    """
    if bool(ids) == (mentions is not None):
        raise InvalidInput("Give either the ids of entries, or --mentions SUBJECT.")
    with run.open(words_only=True) as opened:
        removed = opened.space.forget(ids if mentions is None else _chosen(opened, mentions, ask=not yes))
        if not removed:
            raise NotFound(
                opened.why_empty(f"This {opened.kind} has no such entry, so nothing was forgotten.")
            )
    run.answer(removed, [f"Forgot {deleting.listed(removed)}."])


def _chosen(opened: Opened, subject: str, *, ask: bool) -> list[str]:
    entries = opened.space.mentions(subject)
    if entries and ask:
        for line in layout.entries(entries):
            note(line)
        deleting.confirm(f"Forget {'this' if len(entries) == 1 else f'these {len(entries):,}'}?")
    return [each.id for each in entries]
