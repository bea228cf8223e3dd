"""The options that subcommands share."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

import click

from wellkept.checks import checked_time
from wellkept.cli.invocation import Invocation
from wellkept.entries.envelope import KINDS
from wellkept.errors import InvalidInput

KIND = click.Choice(KINDS, case_sensitive=False)

words_only = click.option(
    "--words-only",
    is_flag=True,
    envvar="WELLKEPT_WORDS_ONLY",
    show_envvar=True,
    help="Match by words alone, and neither load nor download the embedding model.",
)
include = click.option(
    "--include", metavar="NAME", multiple=True, help="Also search this shared space. May be repeated."
)


def time(text: str) -> datetime:
    try:
        return checked_time(text, "It")
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise click.BadParameter("""It must be a JSON object, such as '{"project": "atlas"}'.""")
    return value


def _default_db() -> str:
    import platformdirs

    return str(platformdirs.user_data_path("wellkept", appauthor=False) / "memory.db")


def _setting(name: str, metavar: str, help: str, **more: Any) -> click.Option:
    variable = f"WELLKEPT_{name.upper()}"
    return click.Option([f"--{name}"], metavar=metavar, envvar=variable, show_envvar=True, help=help, **more)


COMMON = (
    _setting(
        "db", "PATH", "The store's file or URL. By default, a file in your data folder.", default=_default_db
    ),
    _setting("tenant", "ID", "The tenant that the user belongs to, if there are several."),
    _setting("user", "ID", "Whose memory it is.", default="default", show_default=True),
    click.Option(["--json", "as_json"], is_flag=True, help="Print the answer as JSON."),
)


def subcommand(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command that takes the common options, and is given them as its first argument."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(db: str, tenant: str | None, user: str, as_json: bool, **own: object) -> None:
            function(Invocation(db, tenant, user, as_json), **own)

        command = click.command(name)(run)
        command.params.extend(COMMON)
        return command

    return decorate
