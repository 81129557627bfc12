"""The worker's end of a Node function's process. `node_main.cjs` is the other end."""

import asyncio
import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from msgspec import Raw, json

from stepwell_engine.asl import jsontext
from stepwell_workers.context import Context
from stepwell_workers.functions import Function
from stepwell_workers.isolation.instances import Crashed, Instance
from stepwell_workers.isolation.programs import Program, reported_error
from stepwell_workers.jobs import Job
from stepwell_workers.outcomes import MAX_RESULT_BYTES, function_error, too_large

MAIN = Path(__file__).with_name("node_main.cjs")
ALIVE_SECONDS = 0.5

# Each line from the process begins with one of these. After FATAL, the process cannot go on.
RETURNED, RAISED, FATAL = b"=", b"!", b"#"


def node_command(function: Function) -> list[str]:
    """Raises a StatesError that says what is missing."""
    if not (node := shutil.which("node")):
        message = "There is no `node` on the PATH. Install Node.js 20 or later."
        raise function_error("Runtime.InvalidRuntime", message)
    return [node, "--enable-source-maps", str(MAIN)]


class NodeInstance(asyncio.Protocol, Instance):
    process: Program

    def __init__(self, function: Function, reloads: bool) -> None:
        self._loop, self._reloads = asyncio.get_running_loop(), reloads
        command = node_command(function)
        self._socket, theirs = socket.socketpair()
        with theirs:
            command += [str(theirs.fileno()), function.runtime, *function.layers]
            variables = {"NODE_PATH": _search_path(function)}
            self.process = Program(function, command, variables, (theirs.fileno(),))
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._answer: asyncio.Future[bytes] = self._loop.create_future()
        self.process.watch(ALIVE_SECONDS, lambda: self._settle(b""))

    async def ready(self) -> None:
        self._transport, _ = await self._loop.create_unix_connection(
            lambda: self, sock=self._socket
        )
        await self._result()

    async def call(self, job: Job, event: bytes) -> bytes:
        assert self._transport
        if self._reloads:
            self.process.check_files()
        if self._transport.is_closing():
            raise Crashed
        context = Context(job, int)
        call = {
            "event": Raw(event.replace(b"\n", b" ")),  # In JSON, a line break is only a space.
            "remaining": int(job.remaining_seconds(self._loop.time()) * 1000),
            "context": {
                "awsRequestId": context.aws_request_id,
                "functionVersion": context.function_version,
                "invokedFunctionArn": context.invoked_function_arn,
                "logStreamName": context.log_stream_name,
                "idempotencyKey": context.idempotency_key,
            },
        }
        self._answer = self._loop.create_future()
        self._transport.write(json.encode(call) + b"\n")
        return await self._result()

    def close(self) -> None:
        self.process.kill()
        (self._transport or self._socket).close()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if b"\n" in data:
            line, _, self._received = self._received.partition(b"\n")
            self._settle(bytes(line))

    def connection_lost(self, _: Exception | None) -> None:
        self._settle(b"")

    async def _result(self) -> bytes:
        if not (line := await self._answer):
            raise Crashed
        kind, body = line[:1], line[1:]
        if kind == FATAL:
            self.process.kill()
        if kind != RETURNED:
            raise reported_error(body)
        if len(body) > MAX_RESULT_BYTES:
            raise too_large()
        try:
            jsontext.check(body)
        except ValueError as error:
            message = f"Unable to marshal response: {error}"
            raise function_error("Runtime.MarshalError", message) from None
        return body

    def _settle(self, line: bytes) -> None:
        with suppress(asyncio.InvalidStateError):
            self._answer.set_result(line)


def _search_path(function: Function) -> str:
    folders = []
    for layer in map(Path, reversed(function.layers)):
        folders += [*layer.glob("nodejs/node[0-9]*/node_modules"), layer / "nodejs/node_modules"]
    earlier = function.environment.get("NODE_PATH", os.getenv("NODE_PATH", ""))
    folders += [Path(each).absolute() for each in earlier.split(os.pathsep) if each]
    return os.pathsep.join(map(str, [*folders, function.folder]))
