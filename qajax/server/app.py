"""The server's routes, their OpenAPI description, and the status of each kind of failure."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic.json_schema import models_json_schema

import qajax
from qajax.config import AnyConfig, Config, validate
from qajax.errors import DivergedError
from qajax.inference.answers import Answer
from qajax.server.batching import AbandonedError
from qajax.server.bodies import Answers, AskRequest, Cells, ExtractRequest, Failure, InferenceRequest
from qajax.server.guards import Guard, read_object
from qajax.server.metrics import CONTENT_TYPE, Metrics
from qajax.server.replies import explain_failures, reply
from qajax.server.service import Service
from qajax.server.sizes import TooLargeError
from qajax.tasks.span_qa.probabilities import ScoredAnswer

_RETRY = {"Retry-After": "1"}
_COMPONENT = "#/components/schemas/{model}"
_STATUSES: dict[type[Exception], int] = {TooLargeError: 413, AbandonedError: 503, DivergedError: 500}
_FAILURES = {
    400: "The body is not a JSON object.",
    413: "The body or its context is too large.",
    422: "A field is missing, unknown or out of range.",
    503: "The queue is full.",
}


def make_app(service: Service, guards: Sequence[Guard], max_queue: int) -> FastAPI:
    """Returns the application. `guards` check questions and scrapes, and `max_queue` questions can be in progress."""
    app = FastAPI(title="qajax", summary="Extractive question answering.", version=qajax.__version__, redoc_url=None)
    app.state.metrics = metrics = Metrics(max_queue, lambda: service.is_warm)
    app.add_middleware(metrics.measuring)
    failures: dict[int | str, Any] = {
        status: {"model": Failure, "description": why} for status, why in _FAILURES.items()
    }
    questions = APIRouter(dependencies=[*map(Depends, guards)], responses=failures)
    # Each question has a thread, which tokenizes, waits for its batches and decodes.
    threads, places = ThreadPoolExecutor(max_queue), asyncio.Semaphore(max_queue)

    async def handle(
        request: Request, schema: type[AnyConfig], work: Callable[[AnyConfig, Callable[[], bool]], Any]
    ) -> Response:
        body = validate(schema, await read_object(request), "The request")
        if places.locked():
            raise HTTPException(503, f"The queue is full: {max_queue} requests are in progress. Try again.", _RETRY)
        async with places:
            # After the body, all that can still arrive is the news that the client has gone.
            departure = asyncio.ensure_future(request.receive())
            try:
                with metrics.in_progress.track_inprogress():
                    content = await asyncio.wrap_future(threads.submit(work, body, departure.done))
            finally:
                departure.cancel()
        response = reply(content)
        metrics.count_outcomes(request.scope, content)
        return response

    @questions.post("/", response_model=ScoredAnswer | list[ScoredAnswer], openapi_extra=_taking(InferenceRequest))
    async def infer(request: Request) -> Response:
        """Answers as transformers' pipeline does, in Hugging Face's inference protocol."""
        return await handle(request, InferenceRequest, service.infer)

    @questions.post("/ask", response_model=Answer | Answers, openapi_extra=_taking(AskRequest))
    async def ask(request: Request) -> Response:
        """Answers from `context`, or else from the server's documents. If the model declines, `answer` is null."""
        return await handle(request, AskRequest, service.ask)

    @questions.post("/extract", response_model=Cells, openapi_extra=_taking(ExtractRequest))
    async def extract(request: Request) -> Response:
        """Fills a cell for each field, from `context` or else from the server's document that `source` names."""
        return await handle(request, ExtractRequest, service.extract)

    @app.get("/health", responses={503: {"model": Failure, "description": "Some shapes are still to be compiled."}})
    async def health() -> dict[str, str]:
        """Succeeds once every shape is compiled. Questions are answered before that too, but slowly."""
        if not service.is_warm:
            raise HTTPException(503, "The model is still being compiled.", _RETRY)
        return {"status": "ready"}

    @app.get("/metrics", dependencies=[*map(Depends, guards)], response_class=PlainTextResponse)
    async def scrape() -> Response:
        """Reports the server's use in Prometheus's text format. It needs no place in the queue."""
        return Response(metrics.text(), media_type=CONTENT_TYPE)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    app.include_router(questions)
    explain_failures(app, _STATUSES)
    _, bodies = models_json_schema(
        [(body, "validation") for body in (InferenceRequest, AskRequest, ExtractRequest)], ref_template=_COMPONENT
    )
    app.openapi()["components"]["schemas"] |= bodies["$defs"]
    return app


def _taking(schema: type[Config]) -> dict[str, Any]:
    """Describes a route's body. The routes read it themselves, so that its size is checked before it is in memory."""
    reference = {"$ref": _COMPONENT.format(model=schema.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": reference}}}}
