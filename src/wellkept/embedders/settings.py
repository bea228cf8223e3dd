"""Reads how a model turns text into a vector, from the configuration files that sentence-transformers writes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from wellkept._base.immutable import immutable

POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
INPUT_FILE = "sentence_bert_config.json"
FILES = (POOLING_FILE, PROMPTS_FILE, INPUT_FILE)

MAX_TOKENS = 512
"""The most tokens that are read of a text, whatever the model allows. Time grows with their square."""

# Each way of pooling, and the flag that names it in older files.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_PASSAGE_PROMPTS = ("document", "passage", "corpus")


@immutable
class ModelSettings:
    """The defaults are for a model that has no configuration."""

    pooling: tuple[str, ...] = ("mean",)
    """How the vectors of a text's tokens become one vector. With several ways, their results are joined."""
    query_prefix: str = ""
    passage_prefix: str = ""
    pools_prefix: bool = True
    """Whether the tokens of a prefix are pooled with those of the text."""
    max_tokens: int = 256
    lower_case: bool = False

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> Self:
        """Reads those of `FILES` that are in `files`. Raises `ValueError` if one cannot be used."""
        pooling, prompts, inputs = (_json_object(name, files.get(name)) for name in FILES)
        query, passage = _prefixes(prompts)
        max_tokens = inputs.get("max_seq_length") or cls().max_tokens
        if not isinstance(max_tokens, int) or max_tokens < 1:
            raise ValueError(f"max_seq_length in {INPUT_FILE} must be a positive whole number")
        return cls(
            pooling=_pooling(pooling),
            query_prefix=query,
            passage_prefix=passage,
            pools_prefix=bool(pooling.get("include_prompt", True)) or not (query or passage),
            max_tokens=min(max_tokens, MAX_TOKENS),
            lower_case=bool(inputs.get("do_lower_case")),
        )


def _json_object(name: str, path: Path | None) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes()) if path else {}
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ValueError(f"{name} must hold a JSON object")
    return value


def _pooling(config: dict[str, Any]) -> tuple[str, ...]:
    named = config.get("pooling_mode") or [mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)]
    modes = tuple(map(str, named if isinstance(named, list) else [named])) or ("mean",)
    if not _POOLING_FLAGS.keys() >= set(modes):
        raise ValueError(f"the pooling in {POOLING_FILE} must be among {', '.join(_POOLING_FLAGS)}")
    return modes


def _prefixes(config: dict[str, Any]) -> tuple[str, str]:
    """What goes before a query, and before a passage."""
    prompts = config.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(isinstance(each, str | None) for each in prompts.values()):
        raise ValueError(f"the prompts in {PROMPTS_FILE} must map names to texts")
    default = prompts.get(config.get("default_prompt_name"))
    passage = next(filter(None, map(prompts.get, _PASSAGE_PROMPTS)), None)
    return prompts.get("query") or default or "", passage or default or ""
