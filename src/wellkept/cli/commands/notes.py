"""`wellkept notes`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from wellkept import NoteInfo, NoteNotFound, Notes
from wellkept.cli import layout, options
from wellkept.cli.groups import ListingGroup
from wellkept.cli.invocation import Invocation, Opened
from wellkept.cli.terminal import note
from wellkept.errors import InvalidInput
from wellkept.notes.tree import MAX_NOTE_BYTES

shared = click.option("--shared", metavar="NAME", help="Use this shared space's notes, not the user's.")


@options.subcommand("list")
@click.argument("folder", default="")
@shared
def list_(run: Invocation, folder: str, shared: str | None) -> None:
    """List the notes in a folder and beneath it, or all of them."""
    with run.open() as opened:
        found = _chosen(opened, shared).list(folder)
        if not found:
            nothing = "There are no notes there."
            note(nothing if shared else opened.why_empty(nothing))
    rows = [[each.path, f"{each.size:,}", layout.when(each.updated_at)] for each in found]
    run.answer(found, layout.table(["PATH", "BYTES", "UPDATED"], rows))


@options.subcommand("read")
@click.argument("path")
@shared
def read(run: Invocation, path: str, shared: str | None) -> None:
    """Print a note. Control characters are spelled out; --json gives the exact text."""
    with _notes(run, shared) as notes:
        text = notes.read(path)
    run.answer({"path": path, "text": text}, text.replace("\r\n", "\n").removesuffix("\n").split("\n"))


@options.subcommand("write")
@click.argument("path")
@click.argument("text", required=False)
@click.option(
    "--file",
    type=click.File(encoding="utf-8-sig"),
    help="Take the text from a UTF-8 file, or - for standard input.",
)
@shared
def write(run: Invocation, path: str, text: str | None, file: TextIO | None, shared: str | None) -> None:
    """Create a note, or replace its text."""
    if (text is None) == (file is None):
        raise click.UsageError("Give either TEXT or --file.")
    body = _text_of(file) if file else str(text)
    with _notes(run, shared, create=True) as notes:
        _report(run, "Wrote", notes.write(path, body))


@options.subcommand("edit")
@click.argument("path")
@click.argument("old")
@click.argument("new")
@click.option("--replace-all", is_flag=True, help="Replace every match. Otherwise there must be exactly one.")
@shared
def edit(run: Invocation, path: str, old: str, new: str, replace_all: bool, shared: str | None) -> None:
    """Replace OLD with NEW in a note."""
    with _notes(run, shared) as notes:
        _report(run, "Edited", notes.edit(path, old, new, replace_all=replace_all))


@options.subcommand("move")
@click.argument("path")
@click.argument("to")
@shared
def move(run: Invocation, path: str, to: str, shared: str | None) -> None:
    """Give a note or a folder a new path. It never overwrites."""
    with _notes(run, shared) as notes:
        notes.move(path, to)
    run.answer({"path": to}, [f"Moved {path} to {to}."])


@options.subcommand("delete")
@click.argument("path")
@shared
def delete(run: Invocation, path: str, shared: str | None) -> None:
    """Forget a note, or a folder with all that is in it."""
    with _notes(run, shared) as notes:
        if not notes.delete(path):
            raise NoteNotFound("delete", path)
    run.answer({"deleted": True}, [f"Deleted {path}."])


command = ListingGroup(
    "notes",
    commands=[list_, read, write, edit, move, delete],
    help="Work with text that is filed by path. With no command, list it.",
)


@contextmanager
def _notes(run: Invocation, shared: str | None, *, create: bool = False) -> Iterator[Notes]:
    with run.open(create=create) as opened:
        yield _chosen(opened, shared)


def _chosen(opened: Opened, shared: str | None) -> Notes:
    return (opened.space if shared is None else opened.memory.shared(shared, tenant=opened.tenant)).notes


def _text_of(file: TextIO) -> str:
    """One character past the limit is enough to have it refused."""
    try:
        return file.read(MAX_NOTE_BYTES + 1)
    except UnicodeDecodeError:
        raise InvalidInput("The file is not UTF-8 text. Save it as UTF-8.") from None


def _report(run: Invocation, verb: str, info: NoteInfo) -> None:
    run.answer(info, [f"{verb} {info.path} ({layout.counted(info.size, 'byte')})."])
