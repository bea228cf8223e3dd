"""Everything that the command says to a terminal: answers, notes, questions, progress, errors and exit codes.

Stored text can hold control characters, which a terminal would obey. All output passes through `escaped` or is
ASCII JSON, so such text is only ever shown.
"""

import io
import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from time import monotonic
from typing import Any, Self, TypeVar

from wellkept import BudgetExceeded, InvalidInput, NotFound, StoreUnavailable, WellkeptError
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import plain
from wellkept.storage.common import NoStore

T = TypeVar("T")

# Control characters other than tab, then characters that reorder or break lines, then lone surrogates.
_UNSAFE = lazy_regex(r"[\x00-\x08\n-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# How long work runs before its progress first shows, and how often it is shown again.
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 3.0


class Exit(IntEnum):
    """The exit codes of a command that did not succeed."""

    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    UNAVAILABLE = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


_EXIT_BY_ERROR = {
    InvalidInput: Exit.BAD_INPUT,
    BudgetExceeded: Exit.BAD_INPUT,
    NotFound: Exit.NOT_FOUND,
    NoStore: Exit.NOT_FOUND,
    StoreUnavailable: Exit.UNAVAILABLE,
}


def escaped(line: str) -> str:
    """One line, with each character that a terminal would act on written as an escape, such as \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], line)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(escaped(line))


def print_json(value: object, *, indent: int | None = 2) -> None:
    """Prints JSON in ASCII, which is safe in a terminal and valid in any locale."""
    print(json.dumps(value, indent=indent, default=plain))


def note(line: str) -> None:
    """Prints a hint, a warning or an error. It goes to standard error, apart from the answer."""
    print(escaped(line), file=sys.stderr, flush=True)


def confirm(question: str) -> None:
    """Asks before deleting. It returns if the answer is yes, and otherwise ends the command."""
    print(escaped(f"{question} This cannot be undone. [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        note("")
        raise InvalidInput("There was no answer, so nothing was deleted. Pass --yes to go ahead unasked.")
    if answer.strip().lower() not in ("y", "yes"):
        note("Nothing was deleted.")
        sys.exit(Exit.FAILED)


class Progress:
    """A count of work done, on standard error. Quick work shows nothing.

    On a terminal it is one line, with a bar, that is rewritten in place. In a log it is a new line every few seconds.
    """

    def __init__(self, label: str, total: int | None = None) -> None:
        self._label, self._total = label, total
        self._seconds = _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS
        self._show_at = monotonic() + self._seconds
        self._bar: Any = None
        self.done = 0

    def advance(self, steps: int) -> None:
        self.done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif monotonic() >= self._show_at:
            self._bar = self._new_bar()

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _new_bar(self) -> Any:
        """tqdm is imported only here, so that it adds nothing to the time of a quick command."""
        from tqdm import tqdm  # type: ignore[import-untyped]

        # By default tqdm starts a thread and makes a lock between processes. We need neither.
        tqdm.monitor_interval = 0
        tqdm.set_lock(threading.RLock())
        # Left to itself, tqdm shows nothing on a terminal that reports no size, as some containers do.
        size = shutil.get_terminal_size()
        output = (
            {"ncols": size.columns - 1, "nrows": size.lines} if sys.stderr.isatty() else {"file": _LogLines()}
        )
        bar = " |{bar}|" if sys.stderr.isatty() else ""
        return tqdm(
            desc=escaped(self._label),
            initial=self.done,
            total=self._total,
            bar_format="{desc}: {n:,} of {total:,}" + bar if self._total else "{desc}: {n:,}",
            mininterval=self._seconds,
            miniters=1,
            leave=False,
            **output,
        )


class _LogLines:
    """A file for tqdm that prints each redraw as a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            note(line)


@contextmanager
def configured() -> Iterator[None]:
    """Sets up output for one command: escapes what the locale cannot encode, and shows the library's warnings."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # If the model cannot be downloaded we warn once. The Hugging Face client would log every retry.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logger, handler = logging.getLogger("wellkept"), _WarningPrinter()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    print(end="", flush=True)  # A closed pipe or a full disk shows now, while it can still be reported.


class _WarningPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {record.getMessage().replace('embedder=None', '--words-only')}")


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Turns an error that the user can fix into one sentence and an exit code, with no traceback."""
    try:
        yield
    except KeyboardInterrupt:
        note("Interrupted. What was stored so far is kept.")
        sys.exit(Exit.INTERRUPTED)
    except BrokenPipeError:
        _drop_unwritten_output()
        sys.exit(Exit.PIPE_CLOSED)
    except OSError as error:
        _drop_unwritten_output()
        note(f"Error: {error}")
        sys.exit(Exit.FAILED)
    except WellkeptError as error:
        note(f"Error: {error}")
        sys.exit(
            next((code for kind, code in _EXIT_BY_ERROR.items() if isinstance(error, kind)), Exit.FAILED)
        )


def _drop_unwritten_output() -> None:
    """Discards output that cannot be written. Otherwise Python tries again at exit, and prints that failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
