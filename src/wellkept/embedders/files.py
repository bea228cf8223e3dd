"""Finds a model's files: in a folder, in the Hugging Face Hub's local cache, or else by downloading them."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from wellkept._base.immutable import immutable

_TOKENIZER = "tokenizer.json"
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_DEFAULT_TIMEOUT_SECONDS = 3
"""Shorter than the hub client's own default, since a recall may be waiting."""


@immutable
class ModelFiles:
    tokenizer: Path
    network: Path
    optional: dict[str, Path]
    """Those of the optional files that the model has, by name."""


def model_files(model: str, optional: Sequence[str] = ()) -> ModelFiles:
    """The files of a model, which is a folder or a name on the hub. What the cache knows is not asked again."""
    folder = Path(model).expanduser()
    if folder.exists() or folder.is_absolute() or model.startswith("."):
        files = _find(lambda name: folder / name if (folder / name).is_file() else None, optional)
    elif not (files := _find(lambda name: _cached(model, name), optional)):
        files = _download(model, optional)
    elif not all(name in files.optional or _absence_mark(files, name).exists() for name in optional):
        # The model is cached, and may have more files. With no hub to ask, it still works as it is.
        with suppress(Exception):  # The hub's errors share no narrower class.
            files = _download(model, optional) or files
    if files is None:
        raise FileNotFoundError(f"it needs {_TOKENIZER} and one of {', '.join(_NETWORKS)}")
    return files


def _find(locate: Callable[[str], Path | None], optional: Sequence[str]) -> ModelFiles | None:
    tokenizer = locate(_TOKENIZER)
    network = tokenizer and next(filter(None, map(locate, _NETWORKS)), None)
    if not (tokenizer and network):
        return None
    return ModelFiles(tokenizer, network, {name: path for name in optional if (path := locate(name))})


def _download(model: str, optional: Sequence[str]) -> ModelFiles | None:
    if files := _find(lambda name: _downloaded(model, name), optional):
        for name in set(optional) - files.optional.keys():
            mark = _absence_mark(files, name)
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    return files


def _absence_mark(files: ModelFiles, name: str) -> Path:
    """The empty file by which the hub's cache records that this revision of the model has no such file."""
    snapshot = files.tokenizer.parent
    return snapshot.parent.parent / ".no_exist" / snapshot.name / name


def _cached(model: str, name: str) -> Path | None:
    """Reads the cache by its documented layout. The hub's own function for this takes longer to import than NumPy."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    with suppress(OSError):
        path = repository / "snapshots" / (repository / "refs" / "main").read_text().strip() / name
        return path if path.is_file() else None
    return None


def _downloaded(model: str, name: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    # Setting the environment variable would be too late if the application has already imported the hub.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    timeout = (
        constants.HF_HUB_ETAG_TIMEOUT if os.environ.get("HF_HUB_ETAG_TIMEOUT") else _DEFAULT_TIMEOUT_SECONDS
    )
    try:
        # This call tries only once. With no network, a download would log retries for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=timeout)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except errors.HfHubHTTPError as error:
        # The hub marks a missing file with a header of its own, which a mirror may leave out.
        if error.response.status_code != HTTPStatus.NOT_FOUND:
            raise
        return None
    return Path(hub.hf_hub_download(model, name))
