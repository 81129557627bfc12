"""The second argument of a handler."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from hashlib import blake2b
from math import inf
from typing import Any
from uuid import uuid4

from stepwell_engine.asl.jsontext import parse
from stepwell_engine.interpreter.attributes import (
    MAX_ATTRIBUTES,
    attribute_text,
    check_attribute_name,
)
from stepwell_engine.interpreter.effects import Task
from stepwell_workers.functions import LAMBDA_MEMORY_MB, LAMBDA_TIMEOUT_SECONDS
from stepwell_workers.jobs import Job, Service
from stepwell_workers.progress import progress_text


class Cancelled(BaseException):
    """The task was stopped or timed out. `except Exception` does not catch it."""


class NonRetryable(Exception):
    """No Retry applies to it, though Catch does. Subclass it to give the error a name."""


class InvalidInput(NonRetryable):
    """A task's input does not fit its handler's annotations. The message has the field's path."""


class Context:
    """Has the fields of Lambda's context, and Stepwell's own."""

    memory_limit_in_mb = str(LAMBDA_MEMORY_MB)
    identity = None
    client_context = None
    tenant_id = None

    def __init__(self, job: Job, now: Callable[[], int]) -> None:
        self._job = job
        self._task = job.task
        self._now = now

    @property
    def execution_id(self) -> str:
        """The execution's ARN."""
        return self._task.execution_arn

    @property
    def state_name(self) -> str:
        return self._task.state

    @property
    def attempt(self) -> int:
        """1 at first, and one more for each Retry."""
        return self._task.retries + 1

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt of this visit to the state, and for nothing else."""
        return _uuid(self._visit())

    @property
    def cancelled(self) -> bool:
        """Whether the task was stopped or timed out. An async handler is also cancelled."""
        return self._job.abandoned

    @property
    def progress(self) -> Any:
        """What the latest heartbeat saved, in this attempt or an earlier one. None at first."""
        text = self._job.progress or self._task.progress
        return parse(text) if text else None

    def heartbeat(self, progress: Any = ...) -> None:
        """Meet the state's HeartbeatSeconds, and save any `progress`: JSON of up to 32 KiB.

        Raises Cancelled if the task is no longer wanted.
        """
        if self._job.abandoned:
            raise Cancelled
        if progress is not ...:
            self._job.progress = progress_text(progress)
        self._job.beating = True

    def set_attribute(self, name: str, value: str | float | bool) -> None:
        """Give the execution a value to be found by. The task's next report stores it."""
        if (text := attribute_text(value)) is None:
            raise TypeError("An attribute's value is a string, a number or a Boolean")
        attributes = (self._job.attributes or {}) | {check_attribute_name(name): text}
        if len(attributes) > MAX_ATTRIBUTES:
            raise ValueError(f"An execution has at most {MAX_ATTRIBUTES} attributes")
        text.encode()  # A lone surrogate is the handler's error, and must not be the worker's.
        self._job.attributes = attributes

    @property
    def function_name(self) -> str:
        return self._job.service.name.partition(":")[0]

    @property
    def function_version(self) -> str:
        qualifier = (self._task.queue or "").partition(":")[2]
        return qualifier if qualifier.isdigit() else "$LATEST"

    @property
    def invoked_function_arn(self) -> str:
        if ":function:" in self._task.resource:
            return self._task.resource
        region, account = self.execution_id.split(":")[3:5]
        return f"arn:aws:lambda:{region}:{account}:function:{self._task.queue}"

    @property
    def aws_request_id(self) -> str:
        return _uuid(f"{self._visit()} {self._task.attempt}")

    @property
    def log_group_name(self) -> str:
        return f"/aws/lambda/{self.function_name}"

    @property
    def log_stream_name(self) -> str:
        return self.execution_id

    def get_remaining_time_in_millis(self) -> int:
        seconds = min(self._job.service.timeout, self._task.timeout or inf)
        return max(0, int(self._job.counted_from + seconds * 1000 - self._now()))

    def _visit(self) -> str:
        return f"{self._task.key} {self._task.nonce.hex()} {self._task.visit}"


running_context: ContextVar[Context] = ContextVar("running_context")


def current_context() -> Context:
    """Returns the context of the task that is running.

    Where a test calls a handler or a workflow as plain Python, it is a stand-in with a new key.
    """
    if context := running_context.get(None):
        return context
    # A stand-in's idempotency key must never be taken for the task's by a handler's own thread.
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("This thread is not running a task. Pass it the handler's context.")
    name, now = uuid4().hex, int(time.time() * 1000)
    arn = f"arn:aws:states:us-east-1:000000000000:execution:local:{name}"
    service = Service("local", lambda _: b"", False, LAMBDA_TIMEOUT_SECONDS)
    job = Job(Task(name, 1, now, "local", "", b"", arn, "local", ""), 0, service, now)
    return Context(job, lambda: int(time.time() * 1000))


def _uuid(text: str) -> str:
    """The `uuid` module would take longer than a quick handler does."""
    h = blake2b(text.encode(), digest_size=16).hexdigest()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{'89ab'[int(h[16], 16) & 3]}{h[17:20]}-{h[20:]}"
