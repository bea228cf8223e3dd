"""Runs the service under uvicorn, in one process or several, with time-outs for idle and stalled connections."""

import asyncio
import gc
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from wellkept import Memory, WellkeptError
from wellkept._api.internal import read_config
from wellkept._base.values import KIB
from wellkept.server.app import service
from wellkept.server.monitoring import SHARED_FOLDER
from wellkept.server.proxy import checked_upstream, upstream_key

HEAD_SECONDS = 10.0
"""How long a connection may take to send a request's headers. It is shorter when there are many connections."""
CROWDED_HEAD_SECONDS = 2.0
CROWDED_CONNECTIONS = 500
"""Half of the 1,024 files that a process may commonly hold open."""
STALLED_REPLY_SECONDS = 60.0
MAX_HEAD_BYTES = 256 * KIB
"""Room for several of the longest ids, which are 48 KiB once percent-encoded."""

_SETTINGS = "WELLKEPT_SERVICE"
_GRACE_SECONDS = 40
"""How long requests may take to finish at shutdown. It is longer than a write may wait for other writers."""
_OPEN_FILES = 10_240
"""The most that macOS allows by default."""
_WORKER_SILENCE_SECONDS = 60
"""A worker that is silent for this long is replaced. On a busy machine, starting takes more than the default of 5."""
_LAME_DUCK_SECONDS = 1
"""Without this pause, a connection accepted just as a worker stops stays open until `_GRACE_SECONDS` ends."""


def run(
    db: str,
    *,
    host: str,
    port: int,
    workers: int,
    words_only: bool,
    rate: float,
    metrics: bool,
    config: str | None = None,
    upstream: str | None = None,
) -> None:
    """Serves until it is stopped. Each worker is a new process, so it gets its settings from the environment."""
    if upstream is not None:  # A mistake in these is reported here, and not by every worker.
        checked_upstream(upstream)
        upstream_key()
    os.environ[_SETTINGS] = json.dumps([db, config, words_only, rate, metrics, upstream])
    _allow_more_connections()
    with ExitStack() as stack:
        if metrics and workers > 1 and SHARED_FOLDER not in os.environ:
            os.environ[SHARED_FOLDER] = stack.enter_context(TemporaryDirectory())
        stack.enter_context(_explain_failed_start())
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
            timeout_lame_duck=_LAME_DUCK_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            **UVICORN_OPTIONS,
        )


def worker() -> FastAPI:
    """Builds the app. uvicorn calls this in each worker process."""
    db, config, words_only, rate, metrics, upstream = json.loads(os.environ[_SETTINGS])
    memory = Memory(db, **read_config(config, db=db).arguments(words_only=words_only))
    app = service(memory, rate=rate, metrics=metrics, upstream=upstream)
    gc.freeze()  # What exists by now lives as long as the worker, so the collector need not search it again.
    return app


def _allow_more_connections() -> None:
    """Each connection is an open file. The usual soft limit of 1,024 can be reached before any has timed out."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:  # On Linux, "no limit" is negative.
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
            )


@contextmanager
def _explain_failed_start() -> Iterator[None]:
    """Replaces uvicorn's exit code 3, which for our command means "not found". uvicorn has logged the cause."""
    try:
        yield
    except SystemExit:
        raise WellkeptError("The service stopped, for the cause above. Check --host and --port.") from None


class TimedConnection(H11Protocol):
    """Closes a connection whose next request's headers are late, or whose client has stopped reading a reply.

    uvicorn itself only times the silence after a reply, and the `gate` times a request's body. The servers that
    time more do not suit us: Granian refuses a URL over 64 KiB, which two long ids exceed, and Hypercorn never
    drops a client that sends the HTTP/2 preface.
    """

    _head_timer: asyncio.TimerHandle | None = None
    _reply_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # With a limit of 0, `pause_writing` is called as soon as any byte is left unsent.
        transport.set_write_buffer_limits(0)
        self._await_head()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_head()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_reader()

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._reply_timer)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._head_timer)
        _cancel(self._reply_timer)

    def _await_head(self) -> None:
        """Starts the timer for the next headers. New bytes do not restart it, so sending slowly does not help."""
        _cancel(self._head_timer)
        seconds = CROWDED_HEAD_SECONDS if len(self.connections) > CROWDED_CONNECTIONS else HEAD_SECONDS
        self._head_timer = self.loop.call_later(seconds, self._close_unless_serving)

    def _close_unless_serving(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()

    def _await_reader(self, unsent_before: int | None = None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()  # `close` would wait for the unsent bytes.
        else:
            self._reply_timer = self.loop.call_later(STALLED_REPLY_SECONDS, self._await_reader, unsent)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()


UVICORN_OPTIONS: dict[str, Any] = {
    "http": TimedConnection,
    "ws": "none",
    "access_log": False,  # A query holds ids and notes' paths.
    "h11_max_incomplete_event_size": MAX_HEAD_BYTES,
}
"""The settings that the service and the inspector share."""
