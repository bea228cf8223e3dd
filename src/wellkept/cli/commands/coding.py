"""Commands for coding agents and other MCP clients: connect, hook and mcp."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wellkept import InvalidInput
from wellkept._api.internal import mcp_tools
from wellkept._base.patterns import lazy_regex
from wellkept._base.projects import Project, project_of, repository_of
from wellkept.cli import options, terminal
from wellkept.cli.invocation import Invocation, Opened, check_lasting
from wellkept.cli.terminal import note
from wellkept.importers.files import import_found_transcript
from wellkept.integrations.coding.agents import AGENTS, CodingAgent
from wellkept.storage.urls import located_from

if TYPE_CHECKING:
    from wellkept.integrations.coding.settings import SettingsFile

_PASSWORD_IN_A_URL = lazy_regex(r"://[^/@]*:[^/@]+@|://.*[?&]\w*password=", re.IGNORECASE)

_agent = click.argument("agent", type=click.Choice(list(AGENTS)))


@options.subcommand("connect")
@_agent
@click.option("--undo", is_flag=True, help="Take wellkept out of the agent's settings. The store is kept.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--no-import", is_flag=True, help="Do not offer to import past conversations.")
@options.yes
@options.words_only
def connect(
    run: Invocation, agent: str, undo: bool, dry_run: bool, no_import: bool, yes: bool, words_only: bool
) -> None:
    """Give a coding agent a memory.

    It adds wellkept's hooks and MCP server to the agent's settings, and offers to import past conversations. It
    is safe to run again.
    """
    from wellkept.integrations.coding.settings import changed_settings

    chosen = AGENTS[agent]
    files = changed_settings(chosen, None if undo else _options_to_pass_on(run, words_only))
    if undo or dry_run:
        _apply(run, files, dry_run=dry_run)
        return
    import wellkept.integrations.mcp  # noqa: F401 - says which extra to install, before anything changes.

    # The store is opened first, so that the settings never name one that does not work.
    with run.open(create=True, words_only=words_only) as opened:
        _apply(run, files, dry_run=False)
        transcripts = [] if no_import else chosen.past_transcripts()
        if transcripts and (yes or _wants_import(chosen, len(transcripts))):
            _import(opened, transcripts)
        opened.memory.health()  # This downloads the embedding model, which a hook never does.
        opened.flush()
    note(chosen.next_step)
    note(f"To undo this, run: wellkept connect {agent} --undo")


def _options_to_pass_on(run: Invocation, words_only: bool) -> list[str]:
    """Names the store and the user in full, since an agent has another working folder and other variables."""
    import platformdirs

    check_lasting(run.db)
    default_folder = platformdirs.user_data_path("wellkept", appauthor=False)
    is_from_the_file = run.named_db is None and Path(run.db).parent != default_folder
    db = None if is_from_the_file else run.db
    if db and _PASSWORD_IN_A_URL.search(db):
        raise InvalidInput(
            "The store's URL holds a password, which must not go into an agent's settings. "
            "Put it under db in a configuration file, and pass --config."
        )
    values = {
        "--db": db and located_from(Path.cwd(), db),
        "--config": run.config.path,
        "--tenant": run.tenant,
        "--user": run.named_user,
    }
    given = [word for name, value in values.items() if value is not None for word in (name, str(value))]
    return given + ["--words-only"] * words_only


def _apply(run: Invocation, files: Sequence["SettingsFile"], *, dry_run: bool) -> None:
    from wellkept.integrations.coding.settings import save_settings

    def lines() -> Iterator[str]:
        for file in files:
            yield f"{'Would change' if dry_run else 'Changed'} {file.path}"
            for each in file.changes:
                yield f"  {'+' if each.action == 'add' else '-'} {each.setting}: {each.command}"
        if not files:
            yield "The settings need no change."

    if not dry_run:
        save_settings(files)
    run.answer({"changes": [each for file in files for each in file.changes]}, lines())
    sys.stdout.flush()


def _wants_import(agent: CodingAgent, count: int) -> bool:
    question = f"Import {agent.title}'s past conversations ({count:,})? Secrets are redacted. [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        note("")
    if not (agreed := answer.strip().lower() in ("y", "yes")):
        note("Nothing was imported. To import them later, run this again with --yes.")
    return agreed


def _import(opened: Opened, transcripts: Sequence[Path]) -> None:
    added = deleted = 0
    with terminal.Progress("Importing", len(transcripts)) as progress:
        for path in progress.counting(transcripts):
            try:
                messages, conversations = import_found_transcript(opened.space, path)
                added, deleted = added + messages, deleted + conversations
            except InvalidInput as error:
                note(f"Skipped a transcript. {error}")
    note(f"New messages imported: {added:,}.")
    if deleted:
        note(
            f"Conversations left out as cleared or erased: {deleted:,}. To bring one back, run: wellkept import FILE"
        )


@options.subcommand("hook")
@_agent
@options.words_only
def hook(run: Invocation, agent: str, words_only: bool) -> None:
    """Answer one event of a coding agent.

    The agent runs this, with the event as JSON on standard input. It always exits with 0. See: wellkept connect
    """


def _run_hook(ctx: click.Context, args: list[str]) -> list[str]:
    """click only describes this command. The hook reads its own arguments, so that a wrong one cannot exit with 2."""
    if not set(args) & set(ctx.help_option_names) and not ctx.resilient_parsing:
        from wellkept.integrations.coding.hook import run

        run(args, sys.stdout)
        ctx.exit()
    return click.Command.parse_args(hook, ctx, args)


hook.parse_args = _run_hook  # type: ignore[method-assign]


@options.subcommand("mcp")
@click.option("--read-only", is_flag=True, help="Offer only the tools that change nothing.")
@click.option(
    "--project",
    "folder",
    metavar="FOLDER",
    help="Keep to this folder's project. By default, to the git repository that the server starts in, if any.",
)
@click.option("--all-projects", is_flag=True, help="Serve the whole memory, even inside a git repository.")
@options.context_options("include")
@options.shared
@options.words_only
def mcp(
    run: Invocation,
    read_only: bool,
    folder: str | None,
    all_projects: bool,
    include: Sequence[str],
    words_only: bool,
) -> None:
    """Serve a user's memory to an MCP client.

    The client starts this command, and talks to it over standard input and output.
    """
    import asyncio

    from wellkept.integrations.mcp import build_server, serve_stdio

    if folder is not None and all_projects:
        raise click.UsageError("Give --project or --all-projects, not both.")
    if folder is not None:
        project: Project | None = project_of(folder)
    else:
        project = None if all_projects or run.shared else repository_of(".")
    run.config.check_servers(but=["embedder"] if words_only else [])
    redacting = {"secrets": run.config.options.get("secrets", "redact")} if project else {}
    with run.open(create=not read_only, words_only=words_only, background=True, **redacting) as opened:
        shared = opened.shared(include)
        server = build_server(lambda _: mcp_tools(opened.space, project, include=shared, read_only=read_only))
        asyncio.run(serve_stdio(server))
