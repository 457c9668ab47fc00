"""Access control: a launch token, same-origin requests and a content security policy."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

LOCAL_HOSTS = ("127.0.0.1", "localhost")
_HEALTH_PATH = "/_stcore/health"
_TOKEN_REQUIRED = (
    "Open the address that `corpus dashboard` printed: its token changes at each start."
)

# The browser itself then refuses any outside request, whatever a title or a score holds.
_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'wasm-unsafe-eval'; "
    "connect-src 'self' ws://{host} data: blob:; frame-ancestors 'none'; form-action 'self'"
)


def is_local_request(host: str, origin: str | None) -> bool:
    """Return whether `host` is a loopback name and `origin`, if any, is that host."""
    name, _, port = host.partition(":")
    is_local = name in LOCAL_HOSTS and (not port or port.isdecimal())
    return is_local and origin in (None, f"http://{host}")


class AccessGuard:
    """Admits requests from this computer that carry `token`, in the address or in a cookie.

    It refuses a foreign origin before Streamlit does, which would look up the public address.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self._token = app, token
        self._cookie_name = f"corpus-token-{port}"  # Browsers share a host's cookies across ports.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        host = request.headers.get("host", "")
        has_query_token = self._is_token(request.query_params.get("token"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY.format(host=host)
                if has_query_token:
                    cookie = f"{self._cookie_name}={self._token}; Path=/; HttpOnly; SameSite=Lax"
                    headers.append("set-cookie", cookie)
            await send(message)

        if not is_local_request(host, request.headers.get("origin")):
            response = _build_forbidden_response(
                scope, "Open the dashboard at 127.0.0.1 or localhost."
            )
            await response(scope, receive, send)
        elif has_query_token and request.headers.get("sec-fetch-mode") == "navigate":
            # Without the token, an address can be bookmarked or shown to others.
            redirect = RedirectResponse(request.url.remove_query_params("token"), 303)
            await redirect(scope, receive, send_with_headers)
        elif (
            has_query_token
            or self._is_token(request.cookies.get(self._cookie_name))
            or scope["path"] == _HEALTH_PATH
        ):
            await self.app(scope, receive, send_with_headers)
        else:
            await _build_forbidden_response(scope, _TOKEN_REQUIRED)(scope, receive, send)

    def _is_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(), self._token.encode())


def _build_forbidden_response(scope: Scope, message: str) -> Response | WebSocketClose:
    if scope["type"] == "websocket":
        return WebSocketClose(1008)
    if scope["method"] == "POST":  # An editor's call, which shows the error.
        return JSONResponse({"error": message}, 403)
    return PlainTextResponse(message, 403)
