"""What every runtime provides, and the process that it runs in."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from stepwell_engine.asl.errors import StatesError
from stepwell_workers.functions import Function
from stepwell_workers.jobs import Job
from stepwell_workers.outcomes import function_error
from stepwell_workers.subprocesses import LABEL, ProcessTree


class Outdated(Exception):
    """The function's files have changed since its process started. The call was not made."""


class Crashed(Exception):
    """The function's process ended during a call, or while it started."""


class Instance(Protocol):
    """One process of a function."""

    process: "FunctionProcess"

    async def ready(self) -> None:
        """Returns once the code is loaded. Raises Crashed, or the StatesError of a failed load."""

    async def call(self, job: Job, event: bytes) -> bytes:
        """Returns the result's JSON. Raises the function's StatesError, Crashed or Outdated."""

    async def cancel(self) -> None:
        """Tells the call that it is no longer wanted, and returns when it has ended.

        Lambda has no way to tell a function, so by default its process is simply killed.
        """
        return

    async def shut_down(self) -> None:
        """Ends a process that has no call, after its application's shutdown if it has one."""
        self.close()

    def close(self) -> None:
        """Kills the process and its subprocesses."""


class FunctionProcess:
    def __init__(
        self,
        function: Function,
        command: Sequence[str],
        variables: Mapping[str, str],
        descriptors: Sequence[int] = (),
    ) -> None:
        """`variables` are the runtime's own, and the process inherits `descriptors`."""
        self._tree = ProcessTree()
        self._watchdog: asyncio.TimerHandle | None = None
        environment = {**_environment(function), **variables, LABEL: self._tree.label}
        try:
            self.popen = subprocess.Popen(
                command,
                cwd=function.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
            )
        except (OSError, ValueError) as error:
            raise function_error("Runtime.InvalidEntrypoint", str(error)) from None
        self._tree.add(self.popen.pid)

    def is_running(self) -> bool:
        return self.popen.poll() is None

    def watch(self, seconds: float, on_end: Callable[[], None], has_ended: bool = False) -> None:
        """Polls for its end, since a subprocess could keep its socket open after a crash.

        The end is reported one poll late, so that an answer sent just before it still counts.
        """
        if has_ended:
            on_end()
        again = partial(self.watch, seconds, on_end, not self.is_running())
        self._watchdog = asyncio.get_running_loop().call_later(seconds, again)

    def kill(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._tree.kill()
        self.popen.wait()

    def exit_error(self) -> StatesError:
        """Words the end of a process that has been waited for as Lambda does."""
        if not (code := self.popen.returncode):
            return function_error("Runtime.ExitError", "Runtime exited without providing a reason")
        how = f"exit status {code}" if code > 0 else f"signal: {-code}"
        return function_error("Runtime.ExitError", f"Runtime exited with error: {how}")


def message_of(failure: StatesError) -> str:
    """A runtime's own report of a failure need not have a message."""
    return str(json.loads(failure.cause or "{}").get("errorMessage") or failure.error)


def _environment(function: Function) -> dict[str, str]:
    name = function.name.partition(":")[0]
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    programs = [str(Path(layer, "bin")) for layer in reversed(function.layers)]
    return {
        **os.environ,
        **({"AWS_REGION": region, "AWS_DEFAULT_REGION": region} if region else {}),
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), *programs]),
        "PWD": function.folder,
        "LAMBDA_TASK_ROOT": function.folder,
        "_HANDLER": function.handler,
        "AWS_LAMBDA_FUNCTION_NAME": name,
        "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_size),
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": function.name,
        "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
        **({"PYTHONDONTWRITEBYTECODE": "1"} if sys.dont_write_bytecode else {}),
        **function.environment,
    }
