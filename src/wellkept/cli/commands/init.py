"""`wellkept init`."""

from wellkept.cli import options
from wellkept.cli.invocation import Invocation
from wellkept.cli.stores import check_lasting


@options.subcommand("init")
def command(run: Invocation) -> None:
    """Create the store's file or tables. A store that exists is left as it is.

    Run it with an administrator's credentials where the application's own may not create tables.
    """
    check_lasting(run.db)
    with run.open(create=True, words_only=True):
        run.answer({"ready": True}, ["The store is ready."])
