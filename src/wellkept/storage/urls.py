"""Opens a backend from a path or a URL.

To add a backend, write a module with a function `from_url(url, create)`, and add a line to `_BACKENDS`. The
module is imported only when its scheme is used.
"""

import os
import re
from collections.abc import Callable
from importlib import import_module
from urllib.parse import unquote

from wellkept._base.errors import InvalidInput, missing_extra
from wellkept._base.patterns import lazy_regex
from wellkept.storage.common import LOCATION_HINT
from wellkept.storage.port import Backend

_BACKENDS: dict[str, tuple[str, str | None]] = {
    "memory": ("memory", None),
    "sqlite": ("sqlite.backend", None),
    "postgresql": ("postgres", "postgres"),
    "postgres": ("postgres", "postgres"),
    "redis": ("redis", "redis"),
    "rediss": ("redis", "redis"),
    "dynamodb": ("dynamodb", "dynamodb"),
}
"""For each URL scheme: its module in this package, and the extra that installs its driver."""

# A scheme has two letters or more, so that a Windows drive is never taken for one.
_URL = lazy_regex(r"([a-z][a-z0-9+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
# Taken as a path, a mistyped URL would make a new, empty store with a password in its name.
_MISTYPED_URL = lazy_regex(r"[a-z][a-z0-9+]+:([/\\]|$)|..+://", re.IGNORECASE)
_RELATIVE_SQLITE = lazy_regex(r"sqlite:///([^/?][^?]*)", re.IGNORECASE)


def open_backend(url: str | os.PathLike[str], *, create: bool = True) -> Backend:
    """Opens a store's backend. The caller closes it.

    Args:
        url: The path of a SQLite file, or a URL such as `memory://` or `postgresql://host/database`.
        create: Whether to create a missing file or table. If false, a missing one raises `StoreError`.
    """
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str):
        raise InvalidInput(f"The store's location cannot be {type(text).__name__}. {LOCATION_HINT}")
    match = _URL.fullmatch(text.strip())
    if match is None:
        if _MISTYPED_URL.match(text):
            raise InvalidInput(
                f"The store's location is neither a path nor a well-formed URL. {LOCATION_HINT}"
            )
        from wellkept.storage.sqlite.backend import open_file

        return open_file(text, create)
    scheme = match[1].lower()
    if scheme not in _BACKENDS:
        known = ", ".join(f"{name}://" for name in _BACKENDS)
        raise InvalidInput(f"The URL scheme {scheme}:// is unknown. Use a file's path, or one of {known}.")
    return _opener(scheme)(f"{scheme}://{match[2]}", create)


def located_from(folder: str | os.PathLike[str], url: str) -> str:
    """A store's location, with a relative path taken to start at `folder`. A server's URL is unchanged."""
    if relative := _RELATIVE_SQLITE.fullmatch(url.strip()):
        url = unquote(relative[1])
    elif _URL.fullmatch(url.strip()) or _MISTYPED_URL.match(url) or url == ":memory:":
        return url
    return os.path.join(folder, os.path.expanduser(url))  # noqa: PTH111, PTH118 - pathlib refuses ~draft.db.


def _opener(scheme: str) -> Callable[[str, bool], Backend]:
    module, extra = _BACKENDS[scheme]
    try:
        from_url: Callable[[str, bool], Backend] = import_module(f"wellkept.storage.{module}").from_url
    except ImportError as error:
        if extra is None:
            raise
        raise missing_extra(f"{scheme}://", extra) from error
    return from_url
