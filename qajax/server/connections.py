"""Limits what one client's connection can cost: the time that it keeps the server waiting, and its parsing."""

import asyncio
import json
from typing import Any, cast

import h11
from fastapi import FastAPI
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from qajax.server.bodies import MOST_CHUNKS
from qajax.server.metrics import Metrics

# Waits are counted in ticks, so that a client is not blamed for a time in which the server itself was held up.
_TICK_SECONDS = 1.0
_MOST_WAITING_TICKS, _MOST_SILENT_TICKS = 60, 5


class _Parser(h11.Connection):
    """Gives up on a body in very many chunks. Each takes as long to parse as thousands of bytes in one would."""

    chunks = 0

    def next_event(self) -> Any:
        event = super().next_event()
        if isinstance(event, h11.EndOfMessage):
            self.chunks = 0
        self.chunks += isinstance(event, h11.Data)
        if self.chunks > MOST_CHUNKS:
            raise h11.RemoteProtocolError("too many chunks")
        return event


class Connection(H11Protocol):
    """uvicorn's connection, which by itself would wait for ever for a client to send a request or to take a reply.

    This one is dropped after a minute of such waiting. Once the server is stopping, a few silent seconds are enough.
    The time in which a request is being answered never counts.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.conn = self._parser = _Parser(h11.SERVER)
        self._waiting_ticks = self._silent_ticks = self._unsent = 0
        self._is_stopping = False
        self._metrics: Metrics = cast(FastAPI, self.config.app).state.metrics

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(_TICK_SECONDS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._waiting_ticks = 0
        super().on_response_complete()

    def shutdown(self) -> None:
        self._is_stopping = True
        super().shutdown()

    def send_400_response(self, msg: str) -> None:
        """Refuses what the parser gave up on, in the form of every other failure, unless a reply was already sent."""
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            status, cause = 400, "The request is not valid HTTP."
            if self._parser.chunks > MOST_CHUNKS:
                status, cause = 413, f"The body comes in more than {MOST_CHUNKS:,} chunks. Send larger ones."
            has_request = self.conn.our_state is h11.SEND_RESPONSE
            self._metrics.count_refusal(status, cast(Scope, self.scope) if has_request else None)
            body = json.dumps({"error": cause}).encode()
            headers = {"content-type": "application/json", "content-length": str(len(body)), "connection": "close"}
            for event in (h11.Response(status_code=status, headers=[*headers.items()]), h11.Data(body)):
                self.transport.write(self.conn.send(event))
            if self.cycle:
                self.cycle.disconnected = True  # The application must not send a second reply.
        self.transport.close()

    def _tick(self) -> None:
        unsent, has_asked = self.transport.get_write_buffer_size(), self.conn.their_state in (h11.DONE, h11.MUST_CLOSE)
        is_being_answered = has_asked and self.conn.our_state is h11.SEND_RESPONSE and not unsent
        self._waiting_ticks = 0 if is_being_answered else self._waiting_ticks + 1
        self._silent_ticks = 0 if is_being_answered or unsent != self._unsent else self._silent_ticks + 1
        self._unsent = unsent
        is_stalled = self._is_stopping and self._silent_ticks >= _MOST_SILENT_TICKS
        if is_stalled or self._waiting_ticks >= _MOST_WAITING_TICKS:
            self.transport.abort()  # Closing would first wait for the client to take what is unsent.
        else:
            self._timer = self.loop.call_later(_TICK_SECONDS, self._tick)
