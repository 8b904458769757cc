"""A web server for this machine alone. It answers from memory, so no request can name a file."""

import contextlib
import re
import socketserver
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from gconv._error import Code, Error

_LOOPBACK = "127.0.0.1"
# A page of another site can point its own name at the loopback address, but its requests then have
# that name as their Host. The port may be another, at the far end of a tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'self'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


@dataclass(frozen=True)
class Resource:
    content_type: str
    body: bytes


@dataclass(frozen=True)
class Site:
    page: Resource  # It is at "/", and keeps its state in the query.
    first_query: str
    resources: Mapping[str, Resource]  # By path and query.


class Server(socketserver.ThreadingTCPServer):
    """This is no HTTPServer, since that asks the name service for its own name."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, site: Site, port: int) -> None:
        """Listen on the port, or on any that is free if it is 0."""
        self.site = site
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            message = f"cannot listen on port {port}: {error.strerror}. Choose another with --port."
            raise Error(Code.INVALID_INPUT, message) from error

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_address[1]}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def do_GET(self) -> None:
        site = self.server.site
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path == "/":
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", f"/?{site.first_query}")
            self.end_headers()
        elif resource := site.page if self.path.startswith("/?") else site.resources.get(self.path):
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", resource.content_type)
            self.send_header("Content-Length", str(len(resource.body)))
            self.end_headers()
            self.wfile.write(resource.body)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def end_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
