"""Serve the review page on loopback, to the one person who has its link.

The link's path begins with a random token. A cookie would not do: browsers send a cookie to every
port of a host, and so to any other local server that the person visits.
"""

import hmac
import logging
import secrets
import socket
from collections.abc import Iterable
from contextlib import closing
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask
import jinja2
from waitress.server import create_server
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Request, Response

from memdose.cli.console import counted, printable
from memdose.ui import actions, pages
from memdose_distill.library.store import Store
from memdose_dosing.errors import InputError, MemdoseError

LOOPBACK = "127.0.0.1"
HOST_NAMES = (LOOPBACK, "localhost")
"""Any port is allowed with these, so that the page works through an SSH tunnel."""
MAX_REQUEST_BYTES = 2**22
"""Enough for a page of guidelines that were all edited at their greatest length."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """The page for one library. It listens from the start, and answers once `run` is called.

    Args:
        store: The library, which must stay open while the server runs.
        port: The port on loopback. 0 takes any free one.
    """

    def __init__(self, store: Store, port: int = 0) -> None:
        try:
            listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from None
        token = secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        self._server = create_server(
            create_app(store, token),
            sockets=[listener],
            max_request_body_size=MAX_REQUEST_BYTES,
        )

    def run(self) -> None:
        """Answer requests until the process is interrupted."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short wait is no news
        with closing(self._server):
            self._server.run()


def create_app(store: Store, token: str) -> WSGIApplication:
    """Make the WSGI application, which answers under `/token/` and refuses every other request."""
    application = _flask_app(store)

    def guard(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if reason := _refusal(Request(environ), token):
            return Response(reason, 403, _HEADERS)(environ, start_response)
        environ["SCRIPT_NAME"] = f"/{token}"
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(f"/{token}")
        return application(environ, start_response)

    return guard


def _refusal(request: Request, token: str) -> str:
    """Say why a request is refused. The answer is empty if it is allowed."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if host.partition(":")[0] not in HOST_NAMES:
        return f"This page answers only at {' and '.join(HOST_NAMES)}."
    if origin != f"http://{host}" and (origin or request.method not in ("GET", "HEAD")):
        return "This page takes requests only from itself."
    if not hmac.compare_digest(request.path.split("/")[1].encode(), token.encode()):
        return "Open the link that `memdose ui` printed. It changes each time the command starts."
    return ""


def _flask_app(store: Store) -> flask.Flask:
    app = flask.Flask("memdose.ui")
    app.config["MAX_FORM_MEMORY_SIZE"] = MAX_REQUEST_BYTES
    app.extensions["library"] = pages.OpenLibrary(store)
    app.jinja_options = {
        "undefined": jinja2.StrictUndefined,
        "finalize": _visible,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters["counted"] = counted
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(actions.blueprint)
    app.register_error_handler(MemdoseError, _problem)
    app.register_error_handler(HTTPException, _problem)
    app.after_request(_add_headers)
    return app


def _visible(value: Any) -> Any:
    """Escaping makes markup harmless, but control characters could still reorder the text."""
    return printable(value) if type(value) is str else value  # the templates' markup is a subclass


def _problem(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException):
        message, status = error.description, error.code or 500
    else:
        message, status = str(error), 400 if isinstance(error, InputError) else 503
    return flask.render_template("problem.html", message=message), status


def _add_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response
