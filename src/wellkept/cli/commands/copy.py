"""`wellkept copy`."""

from contextlib import ExitStack, closing

import click

from wellkept.archive.copying import copy_store
from wellkept.cli import options
from wellkept.cli.invocation import Invocation
from wellkept.cli.layout import counted
from wellkept.cli.progress import Progress
from wellkept.cli.stores import check_lasting, existing
from wellkept.storage.urls import open_backend


@options.subcommand("copy")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def command(run: Invocation, source: str, target: str) -> None:
    """Copy a whole store, with every tenant and user, to an empty one on any backend.

    FROM and TO are paths or URLs. Stop whatever writes to FROM first. Every row is read back and compared, and
    TO cannot be opened until that is done. If the copy is interrupted, run it again and it resumes.
    """
    options.refuse("tenant", "user", because="copy takes the whole store. For one user, use export")
    options.refuse("db", because="FROM and TO name the stores")
    check_lasting(target)
    with ExitStack() as stack:
        old = stack.enter_context(closing(existing(source)))
        new = stack.enter_context(closing(open_backend(target)))
        stages: dict[str, Progress] = {}

        def advance(stage: str, rows: int) -> None:
            if stage not in stages:
                stages[stage] = stack.enter_context(Progress(f"{stage} rows"))
            stages[stage].advance(rows)

        copied = copy_store(old, new, advance)
    rows, spaces = counted(copied.rows, "row"), counted(copied.spaces, "space")
    run.answer(copied, [f"The copy is complete: {rows} in {spaces} verified, {copied.written:,} written."])
