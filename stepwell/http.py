"""aiohttp's low-level server, with limits on what callers can make it hold."""

import asyncio
import logging
import os
import resource
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from math import inf
from ssl import SSLContext
from time import monotonic
from typing import Any, TypeAlias, cast

from aiohttp import EMPTY_PAYLOAD, HttpVersion11, web
from aiohttp.http import HttpProcessingError

from stepwell_engine.errors import Refused, Unsuitable
from stepwell_engine.loops import alongside, every

log = logging.getLogger("stepwell.http")

MAX_CONNECTIONS = 20_000
MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 8 << 20
MAX_UPLOAD_BYTES = 32 << 20  # For all unfinished bodies together.
SLOW_SECONDS = 30  # For a TLS handshake or a request's headers. A body gets twice as long.
IDLE_SECONDS = 400  # Longer than load balancers keep idle connections, so that they close first.
CHECK_SECONDS = 2
SHUTDOWN_SECONDS = 5
UPLOAD_POLL_SECONDS = 0.02

Handler: TypeAlias = Callable[[web.BaseRequest], Awaitable[web.Response]]


def text(message: str, status: int = 200) -> web.Response:
    return web.Response(text=f"{message}\n", status=status)


class Uploads:
    """Reads bodies within one memory budget, since a signature covers only a whole body."""

    def __init__(self) -> None:
        self._sizes: dict[asyncio.Timeout, int] = {}
        self._total = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        if request.content.is_eof():
            return request.content.read_nowait()
        _check_size(request.content_length or 0)
        expects = request.headers.get("expect", "").lower() == "100-continue"
        if expects and request.version == HttpVersion11:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        connection, chunks = cast(_Connection, request.protocol), []
        connection.waiting_since = monotonic()
        try:
            async with asyncio.timeout(2 * SLOW_SECONDS) as timeout:
                self._sizes[timeout] = 0
                while chunk := await request.content.readany():
                    chunks.append(chunk)
                    _check_size(request.content.total_bytes)
                    self._count(timeout, len(chunk))
            return b"".join(chunks)
        except TimeoutError:
            if timeout in self._sizes:
                raise Refused("RequestTimeoutException", "The body came too slowly", 408) from None
            raise Refused("ThrottlingException", "Too many uploads are under way", 429) from None
        finally:
            chunks.clear()  # A traceback would keep them alive.
            self._total -= self._sizes.pop(timeout, 0)
            connection.waiting_since = inf

    def _count(self, upload: asyncio.Timeout, size: int) -> None:
        """Over the budget, the largest uploads are ended, so that ordinary calls still pass."""
        if upload in self._sizes:
            self._sizes[upload] += size
            self._total += size
        while self._total > MAX_UPLOAD_BYTES:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            self._total -= self._sizes.pop(largest)
            if not largest.expired():
                largest.reschedule(0)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        message = f"The request is larger than {MAX_BODY_BYTES} bytes"
        raise Refused("RequestEntityTooLargeException", message, 413)


class _Connection(web.RequestHandler):
    """Records what it waits for, because aiohttp limits neither slow headers nor their total."""

    def __init__(self, server: "_Server") -> None:
        # aiohttp stops reading once twice `read_bufsize` of a body is unread, so a body that
        # waits for its handler cannot be mistaken for oversized headers.
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_field_size=MAX_HEAD_BYTES // 2,
            read_bufsize=MAX_HEAD_BYTES // 4,
        )
        self.body: Any = EMPTY_PAYLOAD  # Of the latest request to reach its handler.
        self.head_bytes = 0  # Received after that body.
        self.waiting_since = monotonic()  # For the caller. Infinite while a handler works.

    def data_received(self, data: bytes) -> None:
        if data and self.body.is_eof():
            if self.head_bytes > MAX_HEAD_BYTES:
                return self.abort()
            if not self.head_bytes and self.waiting_since != inf:
                self.waiting_since = monotonic()
            self.head_bytes += len(data)
        return super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.body = EMPTY_PAYLOAD  # It refers back here, and cycles are collected only rarely.

    def log_exception(self, *args: Any, **details: Any) -> None:
        """A malformed request is the caller's fault, and its text may hold secrets."""
        if not isinstance(details.get("exc_info"), HttpProcessingError):
            log.exception(*args, **details)

    def abort(self) -> None:
        if self.transport:
            self.transport.abort()


class _Server(web.Server):
    def __init__(self, handler: Handler) -> None:
        super().__init__(self._handle, handler_cancellation=True)
        self._handler = handler
        self._open: set[_Connection] = set()
        # The store, the broker and handlers need file descriptors too.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._limit = min(MAX_CONNECTIONS, descriptors * 3 // 4)
        self._evicted = 0

    def __call__(self) -> _Connection:
        return _Connection(self)

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        """At the limit, the connection that has waited longest for its caller makes room."""
        super().connection_made(handler, transport)
        self._open.add(handler)
        if len(self._open) > self._limit:
            oldest = min(self._open, key=lambda connection: connection.waiting_since)
            self._open.remove(oldest)
            self._evicted += 1
            asyncio.get_running_loop().call_soon(oldest.abort)

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._open.discard(handler)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        connection = cast(_Connection, request.protocol)
        connection.body, connection.head_bytes, connection.waiting_since = request.content, 0, inf
        valid = request.raw_path.isascii()
        response = await self._handler(request) if valid else text("Percent-encode the URL.", 400)
        connection.waiting_since = monotonic()
        if not connection.body.is_eof():
            response.force_close()  # The caller may never send the rest of a refused body.
        return response

    async def finish_uploads(self) -> None:
        """Once it begins to shut down, aiohttp ignores whatever else a caller sends."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_SECONDS / 2):
                while not all(connection.body.is_eof() for connection in self._open):
                    await asyncio.sleep(UPLOAD_POLL_SECONDS)

    async def check(self) -> None:
        """Close slow and idle connections, and log what has run out."""
        now = monotonic()
        for connection in list(self._open):
            allowed = SLOW_SECONDS if connection.head_bytes else IDLE_SECONDS
            if now - connection.waiting_since > allowed:
                connection.abort()
        if self._evicted:
            message = "Closed %d connections to stay within %d. See `ulimit -n`, or add an API."
            log.warning(message, self._evicted, self._limit)
            self._evicted = 0
        try:  # With no descriptor left, uvloop drops new connections and reports nothing.
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            log.error("Cannot accept connections: %s. Raise `ulimit -n`.", error.strerror)


@asynccontextmanager
async def listening(
    handler: Handler, host: str, port: int, tls: SSLContext | None = None
) -> AsyncIterator[int]:
    """Serve HTTP, and yield the port. On leaving, requests under way get time to finish.

    A handler is cancelled if its caller disconnects.
    """
    server, handshake = _Server(handler), SLOW_SECONDS if tls else None
    try:
        listener = await asyncio.get_running_loop().create_server(
            server, host, port, ssl=tls, ssl_handshake_timeout=handshake, backlog=1024
        )
    except OSError as error:
        raise Unsuitable(f"cannot listen on {host}:{port}: {error.strerror}.") from None
    try:
        async with alongside(every(CHECK_SECONDS, server.check)):
            yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        await server.finish_uploads()
        server.pre_shutdown()
        await server.shutdown(SHUTDOWN_SECONDS / 2)  # aiohttp waits this long twice.
