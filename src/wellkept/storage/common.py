"""What the built-in backends share: checks of conditions, common errors, and URLs that hold a password."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import unquote

from wellkept._base.checks import checked_number
from wellkept._base.errors import InvalidInput, StoreError, WellkeptError
from wellkept._base.patterns import lazy_regex
from wellkept.storage.port import Conflict, Expect, Page, Row, Write

log = logging.getLogger("wellkept")

T = TypeVar("T")

TIMEOUT = 10.0
DEFAULT_NAME = "wellkept"
LOCATION_HINT = "Give a file's path, such as agent.db, or a URL, such as memory://."
WRONG_LOGIN = "refused the user name or password. Check them, and percent-encode any of @ : / ? # % in a URL."

# Stricter than the drivers, which would take part of an unescaped password for a host, and quote it.
_HOST = r"(\[[\w:.%]+\]|[\w.%-]*)(:\d{1,5})?"
_URL = lazy_regex(rf"(?P<base>\w+://([^@/?#\s]*@)?{_HOST}(,{_HOST})*(/[^@/?#\s]*)?)(\?(?P<query>[^@#\s]*))?")


class NoStore(StoreError):
    """The file or the table does not exist, and the caller asked not to create it."""


def check_conditions(writes: Sequence[Write], versions: Mapping[str, str]) -> None:
    """Raises `Conflict` unless every condition holds, given the versions of the rows that exist."""
    for write in writes:
        if write.expect is not Expect.ANY and versions.get(write.key, Expect.ABSENT) != write.expect:
            raise conflict()


def conflict() -> Conflict:
    return Conflict("A row changed after it was read. Read it again, then retry.")


def no_store(where: str) -> NoStore:
    return NoStore(
        f"There is no store {where}. Check that, or start one with `wellkept init` or `wellkept import`."
    )


def check_open(closed: bool) -> None:
    if closed:
        raise StoreError("The store is closed. Open it again to go on using it.")


def page_of(rows: Sequence[Row], limit: int) -> Page:
    """Makes a page, for a backend that returns fewer than `limit` rows only at the end of the range."""
    return Page(rows, rows[-1].key if len(rows) == limit else None)


class ServerURL:
    """A URL, split into the options that are wellkept's and the rest, which is the driver's."""

    def __init__(self, url: str, *own: str) -> None:
        match = _URL.fullmatch(url)
        if match is None or "\0" in unquote(url):
            raise InvalidInput(
                "The store's URL is not of the form scheme://user:password@host:port/database?option=value. "
                "Percent-encode any of @ : / ? # % and spaces in its parts."
            )
        pairs = [pair.partition("=") for pair in (match["query"] or "").split("&") if pair]
        self.options = {name: unquote(value) for name, _, value in pairs if name in (*own, "timeout")}
        if sum(name in self.options for name, _, _ in pairs) > len(self.options):
            raise InvalidInput(
                f"The store's URL may give each of these only once: {', '.join(self.options)}."
            )
        query = "&".join("".join(pair) for pair in pairs if pair[0] not in self.options)
        self.for_driver = f"{match['base']}?{query}" if query else match["base"]
        self.timeout = self.number("timeout", TIMEOUT, least=0.1)

    def number(self, name: str, default: float, *, least: float) -> float:
        text = self.options.get(name, str(default))
        value = float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else None
        return checked_number(value, f"The URL's {name}", least=least, most=86_400)


def translated(
    call: Callable[[], T], caught: tuple[type[Exception], ...], explain: Callable[[Exception], WellkeptError]
) -> T:
    """Runs `call`, and replaces a driver's error with ours. The two are not chained, since the driver's may
    hold a password or a value.
    """
    try:
        return call()
    except WellkeptError:
        raise
    except caught as error:
        failure = explain(error)
    raise failure


def warn_of_loss(server: str, fixes: Sequence[str]) -> None:
    if fixes:
        log.warning("%s can lose acknowledged writes. To keep them, set %s.", server, " and ".join(fixes))
