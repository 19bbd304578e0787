"""Opens the server's socket, and serves on it until it is told to stop and the last request is answered."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

import uvicorn
from fastapi import FastAPI

from qajax.errors import QajaxError, first_line
from qajax.server.app import make_app
from qajax.server.connections import Connection
from qajax.server.guards import Guard, require_local_name, requiring_token
from qajax.server.service import Service

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


def listen(host: str, port: int, options: str = "--host or --port") -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or first_line(error)).partition(" (while")[0]
        raise QajaxError(f"Cannot listen on {host}, port {port}: {cause}. Choose another {options}.") from None
    # asyncio sets this only on sockets of its own making. Without it, a reply's body can wait 40 ms for its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(
    service: Service, listener: socket.socket, token: str | None, max_queue: int, wants_stop: Callable[[], bool]
) -> None:
    """Runs the model on this thread and HTTP on another, until `wants_stop` says so and no request is in flight."""
    is_local, url = ipaddress.ip_address(listener.getsockname()[0]).is_loopback, url_of(listener)
    guards: list[Guard] = [requiring_token(token)] if token else [require_local_name] if is_local else []
    if not guards:
        log.warning(f"Anyone who can reach {url} can ask questions, and so read the documents. Set QAJAX_TOKEN.")
    log.info(f"Listening on {url}, with docs at {url}/docs. Answers are slow until the model is compiled.")

    def step() -> None:
        was_warm = service.is_warm
        service.step(_POLL_SECONDS)
        if service.is_warm and not was_warm:
            log.info("Ready.")

    with closing(service):
        run_beside(make_app(service, guards, max_queue), listener, step, wants_stop, http=Connection)


def run_beside(
    app: FastAPI, listener: socket.socket, step: Callable[[], None], wants_stop: Callable[[], bool], **options: Any
) -> None:
    """Serves `app` on another thread, with uvicorn's `options`, and repeats `step` on this one until that has ended."""
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None, access_log=False, **options))
    http = threading.Thread(target=server.run, args=([listener],), daemon=True)
    http.start()
    try:
        while http.is_alive():
            server.should_exit = wants_stop()
            step()
    finally:
        server.should_exit = True
    if not wants_stop():
        raise RuntimeError("The HTTP server stopped by itself.")
