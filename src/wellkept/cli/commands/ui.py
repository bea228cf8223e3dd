"""`wellkept ui`."""

import sys
import threading

import click

from wellkept.cli import options
from wellkept.cli.invocation import Invocation, needing
from wellkept.cli.stores import check_lasting
from wellkept.cli.terminal import note


@options.subcommand("ui")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to listen on. By default, a free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.words_only
def command(run: Invocation, port: int, no_browser: bool, words_only: bool) -> None:
    """Inspect the store in a browser.

    The page is served to this machine alone, and its address holds a token that lasts until the command ends.
    """
    import webbrowser

    with needing("server"):
        from wellkept.server.inspector.running import Listener

    check_lasting(run.db)
    with run.open(words_only=words_only) as opened:
        listener = Listener(opened.memory, tenant=run.tenant, port=port)
        address = listener.address(run.named_user)
        run.answer({"url": address}, [address])
        sys.stdout.flush()
        note("The inspector is at that address. Press Ctrl+C to stop it.")
        if not no_browser:
            # Opening some browsers does not return until they close.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        listener.serve()
