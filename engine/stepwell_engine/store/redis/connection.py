"""Connections to Redis, made by redis-py and pinned to one socket."""

import asyncio
import ssl
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import hiredis
from redis import CredentialProvider, RedisError
from redis._parsers.hiredis import NOT_ENOUGH_DATA
from redis.asyncio import ConnectionPool, SSLConnection, UnixDomainSocketConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from stepwell_engine.errors import Unsuitable
from stepwell_engine.store.urls import Address, ServerUrl

Command: TypeAlias = tuple[Any, ...]

TLS_OPTIONS = (
    "ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_server_hostname", "ssl_x509_strict"
)  # fmt: skip
CONNECT_SECONDS = 3
REPLY_SECONDS = 10  # With no bytes moving. Blocking commands are asked to wait for much less.
TICK_SECONDS = 0.25
READ_BYTES = 1 << 20


class TlsConnection(SSLConnection):
    """Trusts only the URL's authority, if it names one. redis-py would add the system's."""

    def __init__(
        self, ssl_server_hostname: str | None, ssl_x509_strict: str | None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._server_name = ssl_server_hostname or self.host
        try:
            self.ssl_context.context = context = ssl.create_default_context(cafile=self.ca_certs)
            if self.certfile:
                context.load_cert_chain(self.certfile, self.keyfile)
        except OSError as error:
            raise Unsuitable(f"cannot read the TLS files in the Redis URL: {error}") from None
        if ssl_x509_strict == "no":
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        elif ssl_x509_strict:
            raise Unsuitable("ssl_x509_strict in the Redis URL can only be no.")

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._server_name}


def pool_for(
    url: ServerUrl, address: Address, login: CredentialProvider | None, database: int = 0
) -> ConnectionPool:
    """Configure redis-py for one of the servers behind a URL."""
    options: dict[str, Any] = address._asdict()
    if url.scheme == "unix":
        options = {"connection_class": UnixDomainSocketConnection, "path": url.path}
    elif url.scheme.startswith("rediss"):
        options |= {name: url.options.get(name) for name in TLS_OPTIONS}
        options["connection_class"] = TlsConnection
    return ConnectionPool(
        **options,
        credential_provider=login,
        db=database,
        protocol=2,
        driver_info=None,  # CLIENT SETINFO is not in the documented ACL.
        retry=Retry(NoBackoff(), 0),
        socket_read_size=READ_BYTES,
        socket_connect_timeout=CONNECT_SECONDS,
        # redis-py applies this with asyncio.wait_for, which can lose a cancellation on Python 3.11.
        socket_timeout=None,
    )


class PinnedConnection:
    """A connection for one caller at a time, which must close it after any failure.

    It never reconnects, because a new socket might lead to a server that has not been checked.
    Every step pays for `exchange`, so that takes replies straight from redis-py's parser.
    """

    def __init__(self, pool: ConnectionPool, address: Address) -> None:
        self.address = address
        self._loop = asyncio.get_running_loop()
        self._redis = pool.make_connection()  # type: ignore[no-untyped-call]
        self._watchdog: asyncio.TimerHandle | None = None
        self._waited: float | None = None  # For the replies that are due, if any are.
        self._unsent = 0  # Bytes, as of the last tick.

    async def open(self) -> Self:
        async with asyncio.timeout(REPLY_SECONDS):
            await self._redis.connect()
        self._transport: asyncio.Transport = self._redis._writer.transport
        self._stream: asyncio.StreamReader = self._redis._reader
        self._parser = self._redis._parser
        return self

    def is_lost(self) -> bool:
        return self._stream.at_eof() or self._transport.is_closing()

    def send(self, commands: Sequence[Command]) -> None:
        if self._transport.is_closing():
            raise RedisError("the connection is closed")
        # redis-py's own packer would first encode each argument in Python.
        self._transport.write(b"".join(map(hiredis.pack_command, commands)))

    async def receive(self, seconds: float) -> Any:
        """Return the next reply, or None if it does not come in time."""
        return await self._redis.read_response(timeout=seconds)

    async def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """Return every reply. If any is an error, read the rest and then raise the first."""
        self.send(commands)
        self._waited = 0
        if self._watchdog is None:
            self._watchdog = self._loop.call_later(TICK_SECONDS, self._tick)
        replies, failure, parse = [], None, self._parser._reader.gets
        try:
            for command in commands:
                while (reply := parse()) is NOT_ENOUGH_DATA:
                    await self._parser.read_from_socket()
                    self._waited = 0
                if isinstance(reply, RedisError):
                    failure = failure or _naming_key(reply, command)
                replies.append(reply)
        except (RedisError, OSError) as error:
            if self._waited > REPLY_SECONDS:
                raise RedisError("no reply") from error
            if failure is None:
                raise
        finally:
            self._waited = None
        if failure:
            raise failure
        return replies

    async def aclose(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._transport.abort()  # A graceful close would go on sending an abandoned command.
        await self._redis.disconnect(nowait=True)

    def _tick(self) -> None:
        """One timer serves many calls, and time for which the loop was blocked does not count."""
        self._watchdog = None
        if self._waited is not None:
            before, self._unsent = self._unsent, self._transport.get_write_buffer_size()
            self._waited = 0 if self._unsent < before else self._waited + TICK_SECONDS
            if self._waited > REPLY_SECONDS:
                self._transport.abort()
            else:
                self._watchdog = self._loop.call_later(TICK_SECONDS, self._tick)


def _naming_key(error: RedisError, command: Command) -> RedisError:
    """Redis does not say which key has the wrong type, and the operator must find it."""
    if error.status_code == "WRONGTYPE" and not command[0].startswith("EVAL"):
        words = [word.decode(errors="replace") if type(word) is bytes else word for word in command]
        keys = [word for word in words if type(word) is str and word.startswith("{")]
        error.args = (f"{error} ({' or '.join(keys)})",)
    return error
