"""What every guarded request passes before any route sees it: its key, its rate, its size and its query."""

import math
from collections.abc import Callable, Mapping

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wellkept.errors import WellkeptError
from wellkept.server.keys import Grant
from wellkept.server.problems import explained
from wellkept.server.rates import Buckets
from wellkept.server.unread import Takes, check_query
from wellkept.values import KIB, MIB

MAX_BODY_BYTES = 32 * MIB
MAX_HEAD_BYTES = 256 * KIB
"""Room for several of the longest ids, which are 48 KiB once percent-encoded. uvicorn holds requests to it."""
GRANT = "wellkept.grant"
_GUARDED = ("/v1", "/mcp")

Authorise = Callable[[str], Grant]
"""Given a bearer token, which may be empty. It raises an HTTPException to refuse."""


def unauthorised(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        authorise: Authorise,
        rate: float,
        queries: Callable[[], Mapping[tuple[str, str], Takes]],
    ) -> None:
        """`queries` is a function since the gate is added before the last routes, and made after them."""
        self._app = app
        self._authorise = authorise
        self._buckets = Buckets(rate)
        self._queries = queries()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] != "http" or not path.startswith(_GUARDED):
            await self._app(scope, receive, send)
            return
        try:
            scope[GRANT] = await self._admit(Headers(scope=scope))
            if (takes := self._queries.get((scope["method"], path))) is not None:
                check_query(scope["query_string"], takes)
        except (HTTPException, WellkeptError) as refusal:
            await explained(refusal)(scope, receive, send)
        else:
            await self._app(scope, _bounded(receive), send)

    async def _admit(self, headers: Headers) -> Grant:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        grant = await run_in_threadpool(self._authorise, token.strip() if scheme.lower() == "bearer" else "")
        if wait := self._buckets.take(grant.id):
            detail = f"This key may make {self._buckets.rate:g} requests a second. Slow down."
            raise HTTPException(429, detail, {"Retry-After": str(math.ceil(wait))})
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > MAX_BODY_BYTES:
            raise _too_large()
        return grant


def _bounded(receive: Receive) -> Receive:
    """For a body that does not say how long it is."""
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise _too_large()
        return message

    return counting


def _too_large() -> HTTPException:
    return HTTPException(413, f"A request's body may be {MAX_BODY_BYTES // MIB} MiB. Send less at a time.")
