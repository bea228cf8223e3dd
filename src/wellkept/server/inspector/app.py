"""The API and the page's assets, for one person who holds a token."""

import mimetypes
import secrets

from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wellkept import Memory
from wellkept.server.app import api
from wellkept.server.gate import unauthorised
from wellkept.server.keys import Grant

LOOPBACK = "127.0.0.1"

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-store",  # What is forgotten must not live on in the browser's cache.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def inspector(memory: Memory, *, token: str, tenant: str | None) -> ASGIApp:
    """The token gives the whole of one tenant. The assets hold no data, and need none."""

    def authorise(offered: str) -> Grant:
        if secrets.compare_digest(offered.encode(), token.encode()):
            return Grant(id="inspector", tenant=tenant)
        raise unauthorised("Open the address that wellkept ui printed. It has a new token at every start.")

    # Windows' registry may say text/plain, which browsers refuse.
    mimetypes.add_type("text/javascript", ".js")
    app = api(memory, authorise)
    app.mount("/", StaticFiles(packages=[(__package__, "assets")], html=True))
    # Another site can point its own name at loopback, but its requests then carry that name.
    return _with_headers(TrustedHostMiddleware(app, [LOOPBACK, "localhost"], www_redirect=False))


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, stamped)

    return serve
