"""Putting the server together, and running it."""

import socket
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.formparsers import MultiPartParser

from mmdgcl import __version__
from mmdgcl.errors import InputError
from mmdgcl.serve import api
from mmdgcl.serve.guard import Guard
from mmdgcl.serve.metrics import Metrics
from mmdgcl.serve.settings import Settings
from mmdgcl.serve.venue import Venue

MAX_CONNECTIONS = 1000
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def create_app(venue: Venue) -> FastAPI:
    """Return the HTTP API of a venue, behind its guard and without the page."""
    settings, metrics = venue.settings, Metrics(venue)
    app = FastAPI(
        title="mmdgcl",
        summary="Count people in uploads and on live cameras.",
        version=__version__,
        # Swagger UI and ReDoc load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        telemetry=_NO_TELEMETRY,
    )
    app.state.venue, app.state.metrics = venue, metrics
    # The guard checks the token; this only tells OpenAPI of it.
    described = [Depends(HTTPBearer(auto_error=False))] if settings.token else []
    app.include_router(api.router, dependencies=described)
    app.add_middleware(
        Guard, settings, venue.places, lambda status: metrics.responses.labels(status).inc()
    )
    # A larger upload would be written to a temporary file.
    MultiPartParser.spool_max_size = settings.max_upload_bytes + 1

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer repeats the input, which may be a whole file.
        faults = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
        return JSONResponse({"detail": faults}, 422)

    return app


def listen(settings: Settings) -> socket.socket:
    """Take the port, and put its number into `settings`.

    Raises:
        InputError: It is in use, or the host is not this computer.
    """
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {settings.port} of {settings.host} ({error.strerror}); choose "
            "another --port or --host"
        ) from None
    # asyncio does not do so for a socket that it is handed, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings.port = listener.getsockname()[1]
    return listener


def http_server(app: FastAPI) -> uvicorn.Server:
    """Return a server that logs no requests, and trusts no proxy's headers."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=3,
        ws_max_size=1 << 20,
    )
    return uvicorn.Server(config)


def serve(settings: Settings, tell: Callable[[str], None] = print) -> None:
    """Serve the page and the API until the process is interrupted.

    Raises:
        InputError: The port is taken, or a file cannot be read.
    """
    from mmdgcl.serve.page import add_pages

    with listen(settings) as listener, closing(Venue(settings, tell)) as venue:
        add_pages(app := create_app(venue), venue)
        host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
        tell(f"Open http://{f'[{host}]' if ':' in host else host}:{settings.port}/")
        tell(f"Zones, history, labels and weights go to {settings.folder.absolute()}")
        # NiceGUI looks through all objects for its server, which wakes this one of torch's.
        warnings.filterwarnings("ignore", ".*torch.distributed.reduce_op")
        http_server(app).run([listener])
