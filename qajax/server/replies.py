"""Replies in JSON, also to a request that has failed."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from qajax.errors import QajaxError


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # The JSON is ASCII, since an answer may hold half of a surrogate pair, which UTF-8 cannot encode.
    return Response(json.dumps(content, allow_nan=False), status, headers, "application/json")


def explain_failures(app: FastAPI, statuses: Mapping[type[Exception], int]) -> None:
    """Makes each failure reply with its message under "error". A `QajaxError` that `statuses` lacks gets 422."""

    async def failure(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return reply({"error": error.detail}, error.status_code, error.headers)
        if isinstance(error, QajaxError):
            return reply({"error": str(error)}, statuses.get(type(error), 422))
        return reply({"error": "The server failed. Its log has the cause."}, 500)

    for error_class in (HTTPException, QajaxError, Exception):
        app.add_exception_handler(error_class, failure)
