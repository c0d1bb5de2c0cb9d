"""The review page's web server. It listens on loopback, and answers only those with its token.

The token is the first part of every path. A cookie would not do, since a browser sends it to every
port of the machine. Scans are asked for by their number, so no request names a file.
"""

import json
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from hipposeg.core.errors import HipposegError
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.worker import BlockWorker

LOOPBACK = "127.0.0.1"
# Any other name in the Host header is a web site's that has been pointed at this machine.
# The port is left free, as a tunnel may change it.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
MAX_REQUEST_BYTES = 50_000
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
    """A server that has yet to `serve_forever`, and its page's address. Port 0 is any free one."""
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
    with server:
        yield server, f"http://{LOOPBACK}:{port}/{token}/"


def create_app(reviewed: ReviewedScans, worker: BlockWorker, token: str) -> Flask:
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.add_url_rule(f"/{token}/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(_routes(reviewed, worker), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> None:
        given = request.path.split("/")[1].encode()
        if not OWN_HOST.fullmatch(request.host) or not secrets.compare_digest(
            given, token.encode()
        ):
            abort(403, "Open the whole address that hipposeg review printed.")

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


def _routes(reviewed: ReviewedScans, worker: BlockWorker) -> Blueprint:
    routes = Blueprint("review", __name__)
    scan = f"/scans/<int(max={len(reviewed.entries) - 1}):number>"

    @routes.get("/scans")
    def scans() -> dict[str, Any]:
        everyone = [*map(reviewed.facts, range(len(reviewed.entries)))]
        return {"folder": str(reviewed.output), "scans": everyone}

    @routes.get("/decisions")
    def decisions() -> dict[str, Any]:
        by_number, problems = reviewed.decisions()
        shown = {n: max(d.left, d.right)._asdict() | {"note": d.note} for n, d in by_number.items()}
        return {"decisions": shown, "problems": problems}

    @routes.get(scan)
    def facts(number: int) -> dict[str, Any]:
        reviewed.refresh(number)
        return reviewed.facts(number)

    @routes.post(scan)
    def decide(number: int) -> dict[str, Any]:
        change = request.get_json()
        if not isinstance(change, dict):
            abort(400, "Send an object with a choice or a note.")
        digest, choice, note = map(change.get, ("mask_digest", "choice", "note"))
        is_text = all(isinstance(value, str | None) for value in (digest, note))
        if choice not in (None, "", "accept", "reject") or not is_text:
            abort(400, "The choice is accept or reject, and a note is text.")
        reviewed.save(number, digest, choice, note)
        return {}

    @routes.get(f"{scan}/<any(hippocampi, head):part>")
    def voxels(number: int, part: str) -> Response:
        entry = reviewed.refresh(number)
        layout, content = worker.read(entry, whole_head=part == "head")
        described = json.dumps(layout | {"mask_digest": entry.mask_digest})
        return Response(
            content,
            headers={"Block-Layout": described, "Content-Encoding": "gzip"},
            mimetype="application/octet-stream",
        )

    @routes.get(f"{scan}/picture")
    def picture(number: int) -> Response:
        entry = reviewed.entries[number]
        # An edited mask's picture would show it as it was before.
        if entry.edited or not (entry.picture and entry.picture.is_file()):
            abort(404, "There is no picture of this mask.")
        return Response(entry.picture.read_bytes(), mimetype="image/jpeg")

    return routes
