"""Calls to an OpenAI-compatible server, for the model and the embedder that a configuration file names."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from wellkept._base.checks import checked_count, checked_id, checked_seconds
from wellkept._base.errors import EmbedderError, InvalidInput, ModelError, missing_extra
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")

_ADVICE = {
    400: "Check the options, and that the budget fits the model's context.",
    401: "Check the API key.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name, and the base URL, which usually ends in /v1.",
    429: "The rate limit or the quota is used up. Try again later.",
}


class _ServerError(ModelError, EmbedderError):
    """A failed request to a model or an embedder. Its HTTP status tells a busy server from a refused text."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


def connect(base_url: str | None, key: str | None, *, timeout: float, retries: int) -> "OpenAI":
    """The SDK's client. It sends nothing yet. With no URL or no key, OpenAI's usual variables are read."""
    try:
        import openai
    except ImportError:
        raise missing_extra("An OpenAI-compatible server", "openai") from None
    base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
    key = (os.environ.get("OPENAI_API_KEY", "") if key is None else key).strip()
    if not key and base_url is None:
        raise InvalidInput("There is no API key. Set OPENAI_API_KEY, or give the base URL of a local server.")
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("The API key holds a character that no key has. Copy it again.")
    return openai.OpenAI(
        base_url=base_url and _checked_url(base_url),
        api_key=key or "none",  # A local server needs no key, but the SDK does.
        timeout=timeout,
        max_retries=checked_count(retries, "retries", least=0),
    )


def explained(request: Callable[[], T], timeout: float) -> T:
    """Makes a request with the SDK. Any failure is a `ModelError` that says what to check."""
    import openai

    status = None
    try:
        return request()
    except ModelError:
        raise
    except openai.APIStatusError as error:
        status = error.status_code
        advice = _ADVICE.get(error.status_code, "See the server's log, or try again later.")
        cause = f"answered with status {error.status_code}. {advice}"
    except openai.APITimeoutError:
        cause = f"did not answer within {timeout:g} seconds. Try again, or raise timeout."
    except openai.APIConnectionError:
        cause = "could not be reached. Check the base URL, and that the server is running."
    except Exception as error:  # noqa: BLE001 - the SDK checks no reply, so a bad one can fail in any way.
        cause = f"sent no usable reply ({type(error).__name__}). Check the base URL and the server's log."
    # Raised outside `except` so that it is not chained: the server's error may quote the key or the prompt.
    raise _ServerError(f"The model's server {cause}", status)


def _checked_url(url: str) -> str:
    if not re.match(r"https?://\S+$", url, re.IGNORECASE):
        raise InvalidInput("The base URL must be like http://localhost:11434/v1.")
    return url


@immutable
class HostedModel:
    """A model on a server. The fields are the keys of its table in the configuration file.

    The SDK takes most of a second to import. So it is imported, and the key is read, only at the first call.
    """

    _: KW_ONLY
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = 300.0
    retries: int = 2
    options: JSONObject = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_id(self.name, "name")
        checked_seconds(self.timeout, "timeout")
        checked_count(self.retries, "retries", least=0)
        if self.base_url is not None:
            _checked_url(self.base_url)

    def key(self) -> str | None:
        """The API key, or None for OPENAI_API_KEY. A server with a base URL gets only a key that was named for it."""
        if self.api_key_env is None:
            return None if self.base_url is None else ""
        if key := os.environ.get(self.api_key_env, "").strip():
            return key
        # The variable is not named, since it could be a key that was written there by mistake.
        raise InvalidInput(
            f"The environment variable that api_key_env names for {self.name!r} is not set. Set it to the API key."
        )

    @cached_property
    def client(self) -> "OpenAI":
        return connect(self.base_url, self.key(), timeout=self.timeout, retries=self.retries)

    def _request(self, send: Callable[["OpenAI"], T]) -> T:
        try:
            client = self.client
        except (InvalidInput, ImportError) as error:
            raise _ServerError(str(error)) from None
        return explained(lambda: send(client), self.timeout)


class HostedChatModel(HostedModel):
    """A `Model` for summaries and extraction, behind `/chat/completions`."""

    def __call__(self, messages: list[Any], /) -> object:
        def send(client: "OpenAI") -> object:
            reply = client.chat.completions.create(
                model=self.name, messages=messages, extra_body=self.options
            )
            return reply.choices[0].message.content

        return self._request(send)


class HostedEmbedder(HostedModel):
    """A model behind `/embeddings`.

    Pass `embed` to `Memory`, and not this object. Its vectors are then tagged by what the model returns, and not by
    `name`, which some servers ignore.
    """

    def embed(self, texts: list[str], /) -> Sequence[Sequence[float]]:
        def send(client: "OpenAI") -> list[list[float]]:
            reply = client.embeddings.create(
                model=self.name, input=texts, encoding_format="float", extra_body=self.options
            )
            return [each.embedding for each in sorted(reply.data, key=lambda each: each.index or 0)]

        return self._request(send)
