"""`wellkept mcp`."""

import asyncio
from collections.abc import Sequence

import click

from wellkept.cli import options
from wellkept.cli.invocation import Invocation


@options.subcommand("mcp")
@click.option("--read-only", is_flag=True, help="Offer only the tools that change nothing.")
@options.include
@options.shared
@options.words_only
def command(run: Invocation, read_only: bool, include: Sequence[str], words_only: bool) -> None:
    """Serve a user's memory to an MCP client.

    The client starts this command, and talks to it over standard input and output.
    """
    from wellkept.integrations.mcp import build_server, serve_stdio

    with run.open(create=not read_only, words_only=words_only, background=True) as opened:
        space, shared = opened.space, opened.shared(include)
        asyncio.run(serve_stdio(build_server(lambda _: space.tools(include=shared, read_only=read_only))))
