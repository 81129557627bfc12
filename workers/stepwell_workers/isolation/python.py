"""The worker's end of a Python function's process. `python_main` is the other end."""

import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from stepwell_engine.asl.errors import StatesError
from stepwell_workers.functions import Function
from stepwell_workers.isolation import messages
from stepwell_workers.isolation.instances import Crashed, FunctionProcess, Instance, Outdated
from stepwell_workers.isolation.messages import (
    Answer,
    Attributes,
    Call,
    Changed,
    Heartbeat,
    Load,
    Logged,
)
from stepwell_workers.jobs import Job
from stepwell_workers.lifespans import SHUTDOWN_SECONDS

ALIVE_SECONDS = 0.5


class PythonInstance(asyncio.Protocol, Instance):
    def __init__(self, function: Function, reloads: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        # The process exits when this pipe closes, which it does if the worker dies.
        watched, self._lifeline = socket.socketpair()
        with theirs, watched:
            descriptors = theirs.fileno(), watched.fileno()
            command = [sys.executable, "-P", "-u", "-m", f"{__name__}_main", *map(str, descriptors)]
            self.process = FunctionProcess(function, command, _variables(function), descriptors)
        path = [str(Path(folder).absolute()) for folder in sys.path]
        self._load = Load(function, reloads, logging.root.level, path)
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._answer: asyncio.Future[Answer | None] = self._loop.create_future()
        self._job: Job | None = None
        self._ended = asyncio.Event()  # It is clear while a call runs.
        self.process.watch(ALIVE_SECONDS, lambda: self._settle(None))

    async def ready(self) -> None:
        self._transport, _ = await self._loop.create_unix_connection(
            lambda: self, sock=self._socket
        )
        await self._ask(self._load)

    async def call(self, job: Job, event: bytes) -> bytes:
        self._job = job
        remaining = job.remaining_seconds(self._loop.time())
        return await self._ask(Call(replace(job.task, input=event), int(remaining * 1000)))

    async def cancel(self) -> None:
        self.process.popen.send_signal(signal.SIGURG)
        await self._ended.wait()

    async def shut_down(self) -> None:
        try:
            with suppress(Crashed, TimeoutError):
                async with asyncio.timeout(SHUTDOWN_SECONDS):
                    await self._ask(messages.ShutDown())
        finally:
            self.close()

    def close(self) -> None:
        self.process.kill()
        self._lifeline.close()
        (self._transport or self._socket).close()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= (start := messages.LENGTH_BYTES):
            if len(received) < (end := start + int.from_bytes(received[:start])):
                return
            reply = messages.read_reply(received[start:end])
            del received[:end]
            if isinstance(reply, Logged):
                extra = {"stepwell_job": self._job}
                logger = logging.getLogger(reply.logger)
                # The function's own logger has already applied its level.
                record = logger.makeRecord(
                    reply.logger, reply.level, "", 0, reply.text, (), None, extra=extra
                )
                logger.handle(record)
            elif isinstance(reply, Attributes):
                if self._job:
                    self._job.attributes = reply.values
            elif not isinstance(reply, Heartbeat):
                self._settle(reply)
            elif self._job:
                self._job.progress = reply.progress or self._job.progress
                self._job.beating = True

    def connection_lost(self, _: Exception | None) -> None:
        self._settle(None)

    async def _ask(self, message: Load | Call | messages.ShutDown) -> bytes:
        assert self._transport
        if self._transport.is_closing():
            raise Crashed
        self._answer = self._loop.create_future()
        self._ended.clear()
        self._transport.write(messages.frame(message))
        answer = await self._answer
        if answer is None:
            raise Crashed
        if isinstance(answer, messages.Returned):
            return answer.payload
        if isinstance(answer, Changed):
            raise Outdated
        failure = StatesError(answer.error, answer.cause, answer.final)
        if answer.traceback:
            failure.add_note(answer.traceback)
        raise failure

    def _settle(self, answer: Answer | None) -> None:
        self._job = None
        self._ended.set()
        if not self._answer.done():
            self._answer.set_result(answer)


def _variables(function: Function) -> dict[str, str]:
    """The worker's PYTHONPATH must keep its meaning in the function's folder."""
    if "PYTHONPATH" in function.environment or not (path := os.environ.get("PYTHONPATH")):
        return {}
    folders = (str(Path(folder).absolute()) for folder in path.split(os.pathsep))
    return {"PYTHONPATH": os.pathsep.join(folders)}
