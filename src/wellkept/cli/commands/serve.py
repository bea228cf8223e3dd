"""`wellkept serve`."""

import click

from wellkept.cli import options
from wellkept.cli.invocation import Invocation, needing
from wellkept.cli.stores import check_lasting
from wellkept.cli.terminal import note
from wellkept.server.keys import NO_KEYS, Keys
from wellkept.server.rates import DEFAULT_RATE


@options.subcommand("serve")
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="The address to listen on."
)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on.",
)
@click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="How many processes serve.",
)
@click.option(
    "--rate",
    metavar="N",
    type=click.IntRange(1),
    default=DEFAULT_RATE,
    show_default=True,
    help="The requests a second that one key may make of one worker.",
)
@click.option("--metrics", is_flag=True, help="Offer Prometheus metrics at /metrics, with no key.")
@options.words_only
def command(
    run: Invocation, host: str, port: int, workers: int, rate: int, metrics: bool, words_only: bool
) -> None:
    """Serve the store over HTTP.

    Every request needs a key, which says whose memory it may use. See: wellkept keys
    """
    options.refuse("tenant", "user", because="the whole store is served, and each key names its own")
    with needing("server"):
        from wellkept.server import running

    check_lasting(run.db)
    with run.open(create=True, words_only=True) as opened:
        if not Keys(opened.memory).exist():
            note(NO_KEYS)
    running.run(
        run.db, host=host, port=port, workers=workers, words_only=words_only, rate=rate, metrics=metrics
    )
