"""The review page's web server. It listens on loopback, and answers only those with its token.

The token is the first part of every path. A cookie would not do, since a browser sends it to every
port of the machine.
"""

import mimetypes
import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from hipposeg.core.errors import HipposegError
from hipposeg.review.routes import routes_of
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.worker import BlockWorker

LOOPBACK = "127.0.0.1"
# Any other name in the Host header is a web site's that has been pointed at this machine.
# The port is left free, as a tunnel may change it.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
STOP_WITHIN_SECONDS = 0.1
MAX_REQUEST_BYTES = 20_000_000  # two million painted voxels
# A browser runs no module of another type, and some systems' own lists call these plain text.
TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
WRONG_ADDRESS = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="dark">'
    "<title>hipposeg review</title><h1>This address is out of date</h1><p>hipposeg review has a "
    "new address each time it starts. Open the whole address that it last printed.</p>"
)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # no part of a scan stays on the browser's disk
}


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each request would bury the address that the user needs."""


@contextmanager
def listening(
    reviewed: ReviewedScans, worker: BlockWorker, port: int
) -> Iterator[tuple[BaseWSGIServer, str]]:
    """A server that runs in a thread, and its page's address. Port 0 is any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise HipposegError(
            f"Port {port} is in use or not allowed. Give another --port, or none."
        ) from error
    token = secrets.token_urlsafe(24)
    with listener:  # the server takes a copy of it
        app, port = create_app(reviewed, worker, token), listener.getsockname()[1]
        server = make_server(
            LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    threading.Thread(target=server.serve_forever, args=[STOP_WITHIN_SECONDS], daemon=True).start()
    try:
        yield server, f"http://{LOOPBACK}:{port}/{token}/"
    finally:
        server.shutdown()


def create_app(reviewed: ReviewedScans, worker: BlockWorker, token: str) -> Flask:
    for suffix, kind in TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.add_url_rule(f"/{token}/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(routes_of(reviewed, worker), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> tuple[str, int] | None:
        given = request.path.split("/")[1].encode()
        if not OWN_HOST.fullmatch(request.host) or not secrets.compare_digest(
            given, token.encode()
        ):
            return WRONG_ADDRESS, 403
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(HipposegError)
    def explain(error: HipposegError) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 409

    return app
