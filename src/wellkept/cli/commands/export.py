"""`wellkept export`."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from wellkept import InvalidInput
from wellkept.cli import options
from wellkept.cli.invocation import Invocation
from wellkept.cli.layout import counted
from wellkept.cli.progress import Progress


@options.subcommand("export")
@click.argument("file", metavar="[FILE]", default="-", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@options.shared
def command(run: Invocation, file: str, force: bool) -> None:
    """Write all of a user's memory as JSON Lines, which import restores.

    It goes to standard output, or to a FILE that appears only once it is whole.
    """
    if file != "-":
        _check_place(Path(file), force=force)
    with run.open(words_only=True) as opened, Progress("Exporting") as progress:
        opened.check_present()
        lines = (line.encode() for line in opened.space.export())
        if file == "-":
            sys.stdout.buffer.writelines(lines)
            return
        _save(progress.counting(lines), Path(file))
    run.answer({"file": file, "lines": progress.done}, [f"Wrote {counted(progress.done, 'line')} to {file}."])


def _check_place(path: Path, *, force: bool) -> None:
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}. Create it first.")
    if path.exists() and not (force and path.is_file()):
        raise InvalidInput(f"{path} exists already. Choose another name, or pass --force to replace a file.")


def _save(lines: Iterable[bytes], path: Path) -> None:
    with TemporaryDirectory(dir=path.parent, prefix=".wellkept-") as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
