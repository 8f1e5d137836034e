"""What every request must pass: its host, its origin, the token, and limits of size and load."""

import asyncio
import hmac
import ipaddress
import re
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmdgcl.serve.settings import Settings, is_loopback

# How many of each kind may be under way. The next one is refused at once.
LIMITS = {"uploads": 8, "queries": 24, "requests": 256}
# An upload must bring a megabyte in this time, so that a stalled one frees its place.
SECONDS_PER_MB = 20.0
_SMALL_BODY, _LOGIN_BODY = 1 << 20, 1 << 10
_UPLOADS = re.compile(r"/api/(count|detect|overlay)|/_nicegui/client/.*")
_NO_PAGE = re.compile(r"/(api/|_nicegui|metrics|health|openapi|favicon)")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]{1,5})?", re.ASCII)
_HEADERS = {
    # Vue compiles its templates in the browser. Nothing may come from or go to another site.
    "content-security-policy": "default-src 'self'; script-src 'self' 'unsafe-inline' "
    "'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' "
    "data:; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}
_LOGIN_PAGE = """<!doctype html><html lang="en"><title>Sign in · mmdgcl</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<body style="margin:0;height:100vh;display:grid;place-items:center;background:#f4f6fa;
font:16px system-ui,sans-serif;color:#16203a">
<form method="post" action="/login" style="display:grid;gap:14px;width:min(320px,76vw);
padding:28px;background:#fff;border:1px solid #e2e7f0;border-radius:14px">
<b style="font-size:22px">mmdgcl</b><label for="token">{prompt}</label>
<input id="token" name="token" type="password" autofocus required style="font:inherit;
padding:10px;border:1px solid #aab4c8;border-radius:8px">
<button style="font:inherit;padding:10px;border:0;border-radius:8px;background:#3b5bdb;
color:#fff">Sign in</button></form>"""


class Places:
    """Counts the work that is under way. Use it on the event loop's thread only."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    @contextmanager
    def take(self, kind: str) -> Iterator[None]:
        """Hold one of the `LIMITS[kind]` places, or raise an `HTTPException` with 429."""
        if self._taken[kind] >= LIMITS[kind]:
            detail = f"the server is busy with {LIMITS[kind]} {kind}; try again in a moment"
            raise HTTPException(429, detail, {"retry-after": "1"})
        self._taken[kind] += 1
        try:
            yield
        finally:
            self._taken[kind] -= 1


class Guard:
    """ASGI middleware around everything, the page's WebSocket included.

    Args:
        app: What it guards.
        settings: The token, the allowed hosts and the upload limit.
        places: Shared with the page, whose uploads are counted after their request has ended.
        answered: Is given the status of each answer.
    """

    def __init__(
        self, app: ASGIApp, settings: Settings, places: Places, answered: Callable[[int], None]
    ) -> None:
        self.app, self._settings, self._places, self._answered = app, settings, places, answered
        own = socket.gethostname()
        names = [*settings.allow_hosts, settings.host, own, f"{own}.local"]
        self._names = {name.lower().rstrip(".") for name in names}
        # The cookie cannot be turned back into the token, and ends when that is changed.
        self._session = hmac.new((settings.token or "").encode(), b"session", "sha256").hexdigest()
        self._cookie = f"mmdgcl-{settings.port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request, or pass it on."""
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        # NiceGUI would write this header into the page as it is.
        scope["headers"] = [each for each in scope["headers"] if each[0] != b"x-forwarded-prefix"]
        request, started = HTTPConnection(scope), False

        async def answer(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if not request.scope["path"].startswith("/_nicegui/"):
                    headers["cache-control"] = "no-store"  # Browsers would keep pictures on disk.
                self._answered(message["status"])
            await send(message)

        try:
            await self._pass_on(request, receive, answer)
        except HTTPException as error:
            if started:
                raise
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await refusal(scope, receive, answer)

    async def _pass_on(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        scope, path = request.scope, request.scope["path"]
        is_page = scope.get("method") == "GET" and not _NO_PAGE.match(path)
        self._check_site(request, is_page)
        if self._settings.token and (path, scope.get("method")) == ("/login", "POST"):
            form = Request(scope, _limited(request, receive, _LOGIN_BODY))
            return await (await self._log_in(form))(scope, receive, send)
        if not self._has_token(request):
            if is_page:
                return await _login_page("Enter this server's token.")(scope, receive, send)
            detail = "send the token as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, {"www-authenticate": "Bearer"})
        if scope["type"] == "websocket":
            return await self.app(scope, receive, send)
        if scope["method"] == "POST" and _UPLOADS.fullmatch(path):
            kind, limit = "uploads", self._settings.max_upload_bytes
        else:
            is_query = path in ("/api/history", "/api/summary")
            kind, limit = "queries" if is_query else "requests", _SMALL_BODY
        receive = _limited(request, receive, limit)
        with self._places.take(kind):
            await self.app(scope, receive, send)

    def _check_site(self, request: HTTPConnection, is_page: bool) -> None:
        hosts = [host.lower() for host in request.headers.getlist("host")]
        found = _HOST.fullmatch(hosts[0]) if len(hosts) == 1 else None
        if not (found and self._is_ours(found[1] or found[2])):
            raise HTTPException(403, "unknown host name; start the server with --allow-host NAME")
        own = (f"http://{hosts[0]}", f"https://{hosts[0]}")
        foreign = any(origin.lower() not in own for origin in request.headers.getlist("origin"))
        # A picture or script of another site's sends no Origin. A link to the page is harmless.
        elsewhere = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        is_link = is_page and request.headers.get("sec-fetch-dest") == "document"
        if foreign or (elsewhere and not is_link):
            raise HTTPException(403, "requests from other web sites are refused")

    def _is_ours(self, name: str) -> bool:
        """Another site may point its own name at this computer, but not an address."""
        if is_loopback(name) or not self._settings.token:
            return is_loopback(name)
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return name in self._names

    def _has_token(self, request: HTTPConnection) -> bool:
        if not (token := self._settings.token):
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), token):
            return True
        return _same(request.cookies.get(self._cookie, ""), self._session)

    async def _log_in(self, request: Request) -> Response:
        given = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
        if not _same(given.strip(), self._settings.token or ""):
            return _login_page("That is not the token. Try again.")
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(self._cookie, self._session, 30 * 86400, secure=secure, httponly=True)
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _login_page(prompt: str) -> Response:
    return HTMLResponse(_LOGIN_PAGE.format(prompt=prompt), 401, {"www-authenticate": "Bearer"})


def _limited(request: HTTPConnection, receive: Receive, limit: int) -> Receive:
    """Return a `receive` that refuses a body which is too large or too slow."""
    too_large = HTTPException(413, f"this request may bring {limit / 2**20:.3g} MB; send less")
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > limit:
        raise too_large
    clock = asyncio.get_running_loop().time
    began, size, done = clock(), 0, False

    async def limited() -> Message:
        nonlocal size, done
        if done:
            return await receive()
        left = began + SECONDS_PER_MB * (1 + size / 2**20) - clock()
        try:
            message = await asyncio.wait_for(receive(), min(max(left, 0.01), SECONDS_PER_MB))
        except asyncio.TimeoutError:
            raise HTTPException(408, "the upload came too slowly; try again") from None
        size, done = size + len(message.get("body", b"")), not message.get("more_body")
        if size > limit:
            raise too_large
        return message

    return limited
