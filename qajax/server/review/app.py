"""The routes of the review page. Only the page's own files, which hold nothing of the table, need no token."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response

from qajax.config import AnyConfig, Config, validate
from qajax.documents.document import Document
from qajax.errors import QajaxError
from qajax.extraction.reviewing.choices import Quote, as_chosen
from qajax.extraction.reviewing.review import ConflictError, Review
from qajax.extraction.tables.entries import Entry, Key, version_of
from qajax.server.guards import read_object, require_local_name, requiring_token
from qajax.server.replies import explain_failures, reply
from qajax.server.review.lessons import Lessons
from qajax.server.review.views import cell_view, document_view, table_view

# The system's own table of types is not used, since on Windows it may call a script plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types, the browser itself refuses to take any string for markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Changes(Config):
    since: int


class _Open(Config):
    source: str
    field: str
    version: str | None = None
    """The version of the document that the page has."""


class _Save(_Open):
    stamp: str
    quotes: list[Quote] | None
    """None takes the review back."""
    is_present: bool = False


class _Undo(Config):
    number: int
    version: str | None = None


class _Learn(Config):
    action: Literal["start", "insist", "stop", "result"]


class _Download(Config):
    ending: Literal[".xlsx", ".csv"]


def make_app(review: Review, lessons: Lessons, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(require_local_name)])
    api = APIRouter(prefix="/api", dependencies=[Depends(requiring_token(token))])
    page = {each.name: each.read_bytes() for each in (resources.files(__package__) / "page").iterdir()}

    def route(schema: type[AnyConfig]) -> Callable[[Callable[[AnyConfig], Any]], None]:
        """Adds a function under its own name. It runs on another thread, since it may read a document."""

        def add(work: Callable[[AnyConfig], Any]) -> None:
            def respond(body: AnyConfig) -> Response:
                return Response(content) if isinstance(content := work(body), bytes) else reply(content)

            @api.post(f"/{work.__name__}")
            async def handle(request: Request) -> Response:
                return await asyncio.to_thread(respond, validate(schema, await read_object(request), "The request"))

        return add

    def document_or_fault(entry: Entry) -> tuple[Document | None, str | None]:
        try:
            return review.document(entry), None
        except QajaxError as error:
            return None, str(error)

    def opened(key: Key, version: str | None) -> dict[str, Any]:
        printed, fault = document_or_fault(review.entry(key))
        with review.lock:
            entry, revision = review.entry(key), review.revision
        view = cell_view(entry, printed, fault) | {"revision": revision}
        return view | ({"document": document_view(printed)} if printed and view["version"] != version else {})

    @route(_Changes)
    def table(body: _Changes) -> Any:
        return {"lesson": lessons.status} | table_view(review, body.since)

    @route(_Open)
    def cell(body: _Open) -> Any:
        return opened((body.source, body.field), body.version)

    @route(_Save)
    def save(body: _Save) -> Any:
        printed, fault = document_or_fault(review.entry(key := (body.source, body.field)))
        if body.version != (printed and version_of(printed)):
            raise ConflictError(fault or "The document has changed since you opened it.")
        entry = review.entry(key)
        entry = entry.withdrawn() if body.quotes is None else as_chosen(entry, printed, body.quotes, body.is_present)
        return {"undo": review.save(entry, body.stamp)} | opened(key, body.version)

    @route(_Undo)
    def undo(body: _Undo) -> Any:
        number = review.undo(body.number)
        return {"undo": number} | opened(review.saved_key(number), body.version)

    @route(_Learn)
    def learn(body: _Learn) -> Any:
        if body.action == "stop":
            lessons.stop()
        elif body.action != "result":
            lessons.start(replaces_any=body.action == "insist")
        return lessons.result if body.action == "result" else lessons.status

    @route(_Download)
    def download(body: _Download) -> Any:
        return review.as_file(body.ending)

    @app.get("/")
    @app.get("/{name}")
    async def page_file(name: str = "index.html") -> Response:
        if name not in page:
            raise HTTPException(404, "There is no such page.")
        return Response(page[name], media_type=_TYPES.get(name.rpartition(".")[2]))

    @app.middleware("http")
    async def add_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        (response := await respond(request)).headers.update(_HEADERS)
        return response

    app.include_router(api)
    explain_failures(app, {ConflictError: 409})
    return app
