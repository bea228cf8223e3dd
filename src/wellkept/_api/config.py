"""Finds and reads the configuration file. Its keys are `db` and the arguments of `Memory`.

A hook reads the file before every prompt. So reading it imports nothing heavy, and contacts no server.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from wellkept._api.openai_client import HostedChatModel, HostedEmbedder, HostedModel
from wellkept._base.checks import checked_choice, checked_count, checked_json
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import MIB
from wellkept._engine.retention import checked_retention
from wellkept._memory.policies import NoHistory, Policy, RollingSummary, TokenBudget, Window
from wellkept._memory.settings import LongTerm, Scoring
from wellkept._secrets.redaction import Secrets
from wellkept.embedders import MODEL_VARIABLE, Embedder, OnnxEmbedder, OnnxReranker
from wellkept.storage.urls import located_from

T = TypeVar("T")

POLICY_TYPES: dict[str, type[Policy]] = {
    "window": Window,
    "token_budget": TokenBudget,
    "no_history": NoHistory,
    "rolling_summary": RollingSummary,
}
"""The name of each policy, in a file and in a request to the service."""

_KEYS: dict[str, tuple[type, ...]] = {
    "db": (str,),
    "embedder": (bool, str, dict),
    "reranker": (bool, str),
    "model": (str, dict),
    "background": (bool,),
    "cache_bytes": (int,),
    "scoring": (dict,),
    "long_term": (dict,),
    "secrets": (str,),
    "retention": (str,),
    "budget": (int,),
    "policy": (str, dict),
}
_TABLES: dict[str, Collection[type]] = {
    "long_term": [LongTerm],
    "scoring": [Scoring],
    "model": [HostedChatModel],
    "policy": POLICY_TYPES.values(),
}
_FUNCTIONS = {"clock", "count_tokens", "long_term.importance", "policy.model"}
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    dict: "a table",
}
_CREDENTIAL = lazy_regex(r"(.*[_-])?(api[_-]?key|token|password|secret|authorization)|key", re.IGNORECASE)
_USE_ENVIRONMENT = (
    "A credential does not belong in this file. Put it in an environment variable, and name that under "
    '[model] or [embedder], as in: api_key_env = "OPENAI_API_KEY"'
)


@immutable
class Config:
    """The settings of the file, after the environment's have replaced them."""

    db: str
    path: Path | None = None
    """The file's absolute path, or None if there is no file."""
    embedder: bool | str | HostedEmbedder = True
    """True is the default, False is none, and text is the name or the folder of a local model."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other arguments of `Memory`."""

    def arguments(
        self,
        *,
        words_only: bool = False,
        background: bool = True,
        local: Callable[[str | None], Embedder] | None = None,
    ) -> dict[str, Any]:
        """The keyword arguments of `Memory`.

        Args:
            words_only: Use no embedder and no reranker, whatever the file says.
            background: With False, start no threads, whatever the file says.
            local: Makes the embedder from a local model's name, in place of `OnnxEmbedder`.
        """
        background = background and self.options.get("background", True)
        arguments = {**self.options, "background": background, "embedder": None}
        if words_only:
            arguments["reranker"] = None
        elif isinstance(self.embedder, HostedEmbedder):
            arguments["embedder"] = self.embedder.embed
        elif self.embedder:
            name = None if self.embedder is True else self.embedder
            arguments["embedder"] = (
                local(name) if local else OnnxEmbedder(name, threads=None if background else 1)
            )
        return arguments

    def check_servers(self, *, but: Collection[str] = ()) -> None:
        """Raises now if the model or the embedder lacks its key or its package, and not later in the background."""
        for key, hosted in {"model": self.options.get("model"), "embedder": self.embedder}.items():
            if isinstance(hosted, HostedModel) and key not in but:
                _ = hosted.client


def read_config(path: str | os.PathLike[str] | None = None, *, db: str | None = None) -> Config:
    """Reads the named file, or else the one in WELLKEPT_CONFIG, or else the user's own if that exists.

    Args:
        path: The file.
        db: The store's location. It comes before WELLKEPT_DB, which comes before the file's.
    """
    named = _variable("WELLKEPT_CONFIG") if path is None else path
    if named is not None and not (isinstance(named, str | os.PathLike) and os.fspath(named).strip()):
        raise InvalidInput("The configuration file's path must be text that is not blank.")
    file = _users_file() if named is None else Path(os.path.expanduser(named)).absolute()  # noqa: PTH111
    options: dict[str, Any] = {}
    if file is not None:
        with _prefixed(f"{file}: "):
            options = _settings(_parsed(file), file.parent)
    locations = (db, _variable("WELLKEPT_DB") if db is None else None, options.pop("db", None))
    location = next((each for each in locations if each is not None), None)
    embedder = options.pop("embedder", True)
    if "model" in options and (name := os.environ.get("WELLKEPT_MODEL")):
        options["model"] = replace(options["model"], name=name)
    return Config(
        _default_db() if location is None else location,
        file,
        os.environ.get(MODEL_VARIABLE) or embedder,
        options,
    )


def _variable(name: str) -> str | None:
    if os.environ.get(name) == "":
        raise InvalidInput(f"{name} is empty. Give it a value, or unset it.")
    return os.environ.get(name)


def _default_db() -> str:
    import platformdirs

    return str(platformdirs.user_data_path("wellkept", appauthor=False) / "memory.db")


def _users_file() -> Path | None:
    import platformdirs

    file = platformdirs.user_config_path("wellkept", appauthor=False) / "config.toml"
    # A relative XDG_CONFIG_HOME or HOME would lead into the working directory, which may be a stranger's repository.
    return file if file.is_absolute() and os.path.lexists(file) else None


@contextmanager
def _prefixed(where: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{where}{error}") from None


def _parsed(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MIB + 1)
        if len(text) <= MIB:
            return tomllib.loads(text)
        problem = f"is over the limit of {MIB:,} characters. Check its path."
    except OSError as error:
        problem = f"cannot be read: {error.strerror}. Check its path."
    except UnicodeDecodeError:
        problem = "is not UTF-8 text. Save it as UTF-8."
    except (ValueError, RecursionError) as error:
        problem = (
            f"is not valid TOML: {error}. Write each setting as key = value, with text in quotes, "
            "and a Windows path in single quotes."
        )
    raise InvalidInput(f"The configuration file {problem}")


def _settings(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Each of the file's keys, with the value that `Memory` takes."""
    _check_table(table, _KEYS, "")
    if blank := [key for key, value in table.items() if isinstance(value, str) and not value.strip()]:
        raise InvalidInput(f"{blank[0]} is blank. Give it a value, or remove it.")
    readers: dict[str, Callable[[Any], object]] = {
        "db": lambda value: located_from(folder, value),
        "embedder": lambda value: _embedder(value, folder),
        "reranker": lambda value: _reranker(_local_model(value, folder)),
        "model": lambda value: _hosted(HostedChatModel, _as_table(value, "name"), "model"),
        "background": bool,
        "cache_bytes": lambda value: checked_count(value, "cache_bytes", least=0),
        "scoring": lambda value: _built(Scoring, value, "scoring"),
        "long_term": lambda value: _built(LongTerm, value, "long_term"),
        "secrets": _secrets,
        "retention": checked_retention,
        "budget": lambda value: checked_count(value, "budget"),
        "policy": lambda value: _policy(_as_table(value, "type")),
    }
    settings: dict[str, Any] = {key: readers[key](value) for key, value in table.items()}
    if "long_term" in settings and settings["long_term"].extract and "model" not in settings:
        raise InvalidInput("Extraction needs a model. Add a [model] table, or remove extract.")
    return settings


def _as_table(value: str | dict[str, Any], key: str) -> dict[str, Any]:
    """Text is short for a table that has only its main key."""
    return {key: value} if isinstance(value, str) else value


def _policy(table: dict[str, Any]) -> Policy:
    name = checked_choice(table.pop("type", None), "policy.type", list(POLICY_TYPES))
    return _built(POLICY_TYPES[name], table, "policy")


def _secrets(value: str) -> str:
    if value not in get_args(Secrets):
        # The value is not shown, since someone may take this key for the place to put one.
        raise InvalidInput('secrets must be "redact" or "refuse".')
    return value


def _embedder(value: bool | str | dict[str, Any], folder: Path) -> object:
    if not isinstance(value, dict):
        return _local_model(value, folder)
    hosted = _hosted(HostedEmbedder, value, "embedder")
    if hosted.base_url is None:
        raise InvalidInput(
            '[embedder] needs the base_url of its server. For a local model, write: embedder = "NAME"'
        )
    return hosted


def _reranker(model: bool | str) -> OnnxReranker | None:
    if isinstance(model, str):
        return OnnxReranker(model)
    return OnnxReranker() if model else None


def _local_model(value: bool | str, folder: Path) -> bool | str:
    """True for the default model, False for none, or else a folder's absolute path or a name on the hub."""
    if isinstance(value, bool) or value == "none":
        return value is True
    path = folder / os.path.expanduser(value)  # noqa: PTH111
    return str(path) if os.path.isdir(path) or value.startswith((".", "~")) else value  # noqa: PTH112


def _hosted(kind: type[HostedModel], table: dict[str, Any], key: str) -> HostedModel:
    hosted = _built(kind, table, key)
    for name in checked_json(hosted.options, f"{key}.options", max_bytes=MIB):
        if name.lower().endswith(("api_key", "api-key", "apikey", "authorization")):
            raise InvalidInput(f"{key}.options.{name}: {_USE_ENVIRONMENT}")
    if hosted.api_key_env is not None and not hosted.api_key_env.isidentifier():
        raise InvalidInput(f"{key}.api_key_env must be the name of a variable. {_USE_ENVIRONMENT}")
    if re.search(r"//[^/]*@|[?&][\w-]*key=", hosted.base_url or "", re.IGNORECASE):
        raise InvalidInput(f"{key}.base_url holds a password or a key. {_USE_ENVIRONMENT}")
    return hosted


def _built(kind: type[T], table: dict[str, Any], key: str) -> T:
    """A dataclass, from a table of its fields."""
    _check_table(table, _keys_of(kind, key), key)
    for each in fields(kind):  # type: ignore[arg-type]
        if each.name not in table and each.default is MISSING and each.default_factory is MISSING:
            raise InvalidInput(f"[{key}] needs the key {each.name}.")
    with _prefixed(f"[{key}]: "):
        return kind(**table)


def _keys_of(kind: type, key: str) -> dict[str, tuple[type, ...]]:
    """The fields of a dataclass that a file can set, each with its types in TOML."""
    hints = get_type_hints(kind)
    return {
        each.name: _toml_types(hints[each.name])
        for each in fields(kind)
        if f"{key}.{each.name}" not in _FUNCTIONS
    }


def _toml_types(hint: Any) -> tuple[type, ...]:
    if getattr(hint, "__origin__", None) is dict:
        return (dict,)
    # The arguments of a union are types, and those of a Literal are values.
    types = {each if isinstance(each, type) else type(each) for each in get_args(hint) or [hint]}
    return tuple(each for each in _TYPE_NAMES if each in types)


def _check_table(table: dict[str, Any], keys: Mapping[str, tuple[type, ...]], within: str) -> None:
    """Refuses unknown keys and values of the wrong type. It quotes no value, which could be a credential."""
    for key, value in table.items():
        full = f"{within}.{key}" if within else key
        if key not in keys:
            raise InvalidInput(f"{full!r} is not a setting. {_advice(key, full, keys)}")
        if type(value) not in keys[key] and not (type(value) is int and float in keys[key]):
            raise InvalidInput(f"{full} must be {', or '.join(_TYPE_NAMES[each] for each in keys[key])}.")


def _advice(key: str, full: str, keys: Collection[str]) -> str:
    """What to do about an unknown key."""
    from difflib import get_close_matches

    if full in _FUNCTIONS:
        return f"It is a function, so set it in Python. The keys here are: {', '.join(keys)}."
    if _CREDENTIAL.fullmatch(key) and full != "secret":
        return _USE_ENVIRONMENT
    synonym = {"url": "db", "database": "db", "path": "db", "model.model": "name", "embedder.model": "name"}
    if full in synonym:
        return f"Did you mean {synonym[full]}?"
    if key in _KEYS:
        return f"Move {key} above the first [table]."
    homes = [name for name, kinds in _TABLES.items() if any(key in _keys_of(each, name) for each in kinds)]
    if homes and key == full:
        return f"Put it under {' or '.join(f'[{each}]' for each in homes)}."
    if close := get_close_matches(key.lower().replace("-", "_"), keys, n=1):
        return f"Did you mean {close[0]}?"
    return f"The keys here are: {', '.join(keys)}."
