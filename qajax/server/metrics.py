"""Counts the server's requests and answers for Prometheus.

Every label comes from a fixed set, so that no client can put its text in the metrics, or make them grow without bound.
"""

import time
from collections.abc import Callable
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import qajax
from qajax.extraction.cells import Status

# Every release of Prometheus reads this version of the format, which is not true of the library's latest.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_QUESTION_ROUTES = ("/", "/ask", "/extract")
_METHODS = dict.fromkeys(_QUESTION_ROUTES, "POST") | {"/health": "GET", "/metrics": "GET"}
_OTHER = "other"
_CLIENT_LEFT = 499  # HTTP has no status for this, and nginx's is the one that operators know.
_BUCKET_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60)
_REFUSAL = "qajax.refusal"


class Metrics:
    """One application's metrics, in a registry of their own."""

    def __init__(self, max_queue: int, is_ready: Callable[[], bool]) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("qajax_requests", "Requests that have ended.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "qajax_request_duration_seconds",
            "The time from a request's headers to its reply.",
            ["route"],
            registry=registry,
            buckets=_BUCKET_SECONDS,
        )
        self._answers = Counter("qajax_answers", "Answers given or declined.", ["route", "outcome"], registry=registry)
        self._cells = Counter("qajax_cells", "Cells that /extract has filled.", ["status"], registry=registry)
        self.in_progress = Gauge("qajax_requests_in_progress", "Requests with a place in the queue.", registry=registry)
        Gauge("qajax_queue_limit", "The most requests that can be in progress.", registry=registry).set(max_queue)
        Gauge("qajax_ready", "Whether every shape is compiled.", registry=registry).set_function(is_ready)
        Gauge("qajax_build_info", "qajax's version.", ["version"], registry=registry).labels(qajax.__version__).set(1)
        ProcessCollector(registry=registry)
        # Prometheus sees no increase in a series that starts at 1, so an alert would miss the first failure.
        for route in _QUESTION_ROUTES:
            self._seconds.labels(route)
            for status in (200, _CLIENT_LEFT, 500, 503):
                self._requests.labels(route, status)
        for outcome in ("answered", "declined"):
            self._answers.labels("/", outcome)
            self._answers.labels("/ask", outcome)
        for cell_status in get_args(Status):
            self._cells.labels(cell_status)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def measuring(self, app: ASGIApp) -> ASGIApp:
        """Returns `app` with each of its requests counted and timed."""

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                await app(scope, receive, send)
                return
            # The reply to an unexpected exception is sent further out, so it never passes through here.
            start, status, has_left = time.perf_counter(), 500, False

            async def receiving() -> Message:
                nonlocal has_left
                message = await receive()
                has_left |= message["type"] == "http.disconnect"
                return message

            async def sending(message: Message) -> None:
                nonlocal status
                if message["type"] == "http.response.start":
                    status = _CLIENT_LEFT if has_left else message["status"]
                await send(message)

            try:
                await app(scope, receiving, sending)
            finally:
                route = _route(scope)
                self._requests.labels(route, scope.get(_REFUSAL, status)).inc()
                self._seconds.labels(route).observe(time.perf_counter() - start)

        return measured

    def count_refusal(self, status: int, scope: Scope | None) -> None:
        """Counts a reply that the connection sent itself. `scope` is the request, if the application was given one."""
        if scope is None:
            self._requests.labels(_OTHER, status).inc()
        else:
            scope[_REFUSAL] = status  # The application will count it, and would take it for a client that has left.

    def count_outcomes(self, scope: Scope, reply: Any) -> None:
        """Counts the answers or the cells in the successful reply to a question."""
        route = _route(scope)
        if route == "/extract":
            for cell in reply["cells"]:
                self._cells.labels(cell["status"]).inc()
            return
        # The pipeline lists alternatives, best first, and declines with an empty answer.
        for each in reply[:1] if isinstance(reply, list) else reply.get("answers", [reply]):
            self._answers.labels(route, "answered" if each["answer"] else "declined").inc()


def _route(scope: Scope) -> str:
    return scope["path"] if _METHODS.get(scope["path"]) == scope["method"] else _OTHER
