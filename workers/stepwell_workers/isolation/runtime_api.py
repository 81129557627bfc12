"""Serves Lambda's Runtime API to one process, on a loopback port of its own."""

import asyncio
import socket
import time
from contextlib import suppress

from aiohttp import web

from stepwell_engine.asl.errors import StatesError
from stepwell_workers.context import Context
from stepwell_workers.functions import Function
from stepwell_workers.isolation.instances import Crashed, Instance, Outdated
from stepwell_workers.isolation.programs import Program, reported_error
from stepwell_workers.jobs import Job
from stepwell_workers.outcomes import MAX_RESULT_BYTES, as_json, too_large

PREFIX = "/2018-06-01/runtime/"
ALIVE_SECONDS = 0.1
MAX_HEADER_BYTES = 2 << 20  # AWS's clients put up to 1 MiB of an error's trace in a header.
ACCEPTED = b'{"status": "OK"}'


class RuntimeApiInstance(Instance):
    process: Program

    def __init__(self, function: Function, command: list[str], reloads: bool) -> None:
        self._loop, self._reloads = asyncio.get_running_loop(), reloads
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self.process = Program(function, command, {"AWS_LAMBDA_RUNTIME_API": self._address})
        self._http = web.Server(
            self._handle,
            access_log=None,
            handler_cancellation=True,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        self._server: asyncio.Server | None = None
        self._calls: asyncio.Queue[web.Response] = asyncio.Queue()
        self._request_id: str | None = None  # This is None until the first call.
        self._has_answered = False
        self._answer: asyncio.Future[bytes | StatesError | None] = self._loop.create_future()
        self.process.watch(ALIVE_SECONDS, lambda: self._settle(None))

    async def ready(self) -> None:
        self._server = await self._loop.create_server(self._http, sock=self._socket)
        await self._result()

    async def call(self, job: Job, event: bytes) -> bytes:
        if self._reloads:
            self.process.check_files()
        context = Context(job, int)
        deadline = time.time() + job.remaining_seconds(self._loop.time())
        id = self._request_id = context.aws_request_id
        headers = {
            "Lambda-Runtime-Aws-Request-Id": id,
            "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": context.invoked_function_arn,
            "Lambda-Runtime-Trace-Id": f"Root=1-{id[:8]}-{id[9:].replace('-', '')};Sampled=0",
        }
        self._answer = self._loop.create_future()
        reply = web.Response(body=event, headers=headers, content_type="application/json")
        self._calls.put_nowait(reply)
        try:
            return await self._result()
        except Crashed:
            # A program may exit after each answer. It never saw this call, so another takes it.
            if self._has_answered and not self._calls.empty():
                raise Outdated from None
            raise

    def close(self) -> None:
        self.process.kill()
        (self._server or self._socket).close()
        for connection in self._http.connections:
            connection.force_close()

    async def _result(self) -> bytes:
        if (answer := await self._answer) is None:
            raise Crashed
        if isinstance(answer, StatesError):
            raise answer
        return answer

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        headers = request.headers
        from_page = "Origin" in headers or "Sec-Fetch-Site" in headers
        if from_page or headers.get("Host") != self._address:
            return _refusal(403, "Forbidden", "Web pages may not call this API.")
        match request.method, request.path.removeprefix(PREFIX).split("/"):
            case "GET", ["invocation", "next"]:
                if self._request_id is None:
                    self._settle(b"")
                return await self._calls.get()
            case "POST", ["invocation", id, "response" | "error"] if id != self._request_id:
                return _refusal(400, "InvalidRequestID", "Invalid request ID")
            case "POST", ["invocation", _, "response"]:
                if (body := await _body(request)) is None:
                    self._settle(too_large())
                    return _refusal(413, "RequestEntityTooLarge", "The response is too large.")
                self._settle(as_json(body))
            case "POST", ["invocation", _, "error"] | ["init", "error"]:
                type = headers.get("Lambda-Runtime-Function-Error-Type", "Runtime.Unknown")
                self._settle(reported_error(await _body(request) or b"", type))
            case _:
                return _refusal(404, "NotFound", "The Runtime API has no such path.")
        self._has_answered = True
        return web.Response(body=ACCEPTED, status=202, content_type="application/json")

    def _settle(self, answer: bytes | StatesError | None) -> None:
        with suppress(asyncio.InvalidStateError):
            self._answer.set_result(answer)


async def _body(request: web.BaseRequest) -> bytes | None:
    """Returns None if it is larger than Lambda allows."""
    body = bytearray()
    while chunk := await request.content.readany():
        body += chunk
        if len(body) > MAX_RESULT_BYTES:
            return None
    return bytes(body)


def _refusal(status: int, type: str, message: str) -> web.Response:
    return web.json_response({"errorType": type, "errorMessage": message}, status=status)
