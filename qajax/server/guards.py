"""Decides which requests are read at all: by their token, their host, their size and the time that they take."""

import asyncio
import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from qajax.errors import QajaxError, quoted
from qajax.files.reading import decode_text, json_fault, parse_json
from qajax.server.bodies import MOST_BYTES, MOST_KEYS

Guard = Callable[..., Awaitable[None]]
_BODY_SECONDS = 30
_DISCARD_SECONDS = 1


def requiring_token(token: str) -> Guard:
    async def check(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if given is None or not secrets.compare_digest(given.credentials.encode(), token.encode()):
            cause = "The bearer token is wrong." if given else "Send the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    return check


async def require_local_name(request: Request) -> None:
    """Refuses what a web page from elsewhere could make a browser send.

    A page could point its own domain at 127.0.0.1, and then read the documents. Any page can post to 127.0.0.1 itself.
    It would not see the reply, but it could time it, or keep the model busy.
    """
    host = request.headers.get("host", "localhost").lower()
    if (name := _name_in(host)) != "localhost" and not _address(name):
        raise HTTPException(403, f"The request is for {quoted(name)}. Without a token, only localhost is served.")
    origin = request.headers.get("origin", f"http://{host}").lower()
    sender = _name_in(origin.partition("://")[2])
    if sender not in (name, "localhost") and not ((address := _address(sender)) and address.is_loopback):
        raise HTTPException(403, f"The request is from a page at {quoted(origin)}. Without a token, that is refused.")


def _name_in(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


async def read_object(request: Request) -> dict[str, Any]:
    """Returns the JSON object in the request's body, whatever its content type says. `curl -d` calls JSON a form."""
    try:
        values = parse_json(decode_text(await _read_body(request), "The body"))
    except QajaxError as error:
        raise HTTPException(400, str(error)) from None
    except ValueError as error:
        raise HTTPException(400, str(json_fault("The body", error))) from None
    if not isinstance(values, dict):
        raise HTTPException(400, f"The body must be a JSON object, not {quoted(values)}.")
    # Each unknown key would get an explanation, with a search for the key that was meant.
    listed = (item for each in values.values() if isinstance(each, list) for item in each)
    if (keys := sum(len(each) for each in (values, *values.values(), *listed) if isinstance(each, dict))) > MOST_KEYS:
        raise HTTPException(413, f"The body has {keys:,} keys, and the limit is {MOST_KEYS}.")
    return values


async def _read_body(request: Request) -> bytes:
    body, chunks, declared = bytearray(), request.stream(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(declared, len(body)) <= MOST_BYTES:
                if (chunk := await anext(chunks, None)) is None:
                    return bytes(body)
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    # If the connection closed while such a client was still sending, it would see a broken pipe and not the reply.
    if request.headers.get("connection", "").lower() == "close":
        with suppress(TimeoutError, ClientDisconnect):
            async with asyncio.timeout(_DISCARD_SECONDS):
                async for _ in chunks:
                    pass
    raise HTTPException(413, f"The body is larger than the limit of {MOST_BYTES:,} bytes.")
