"""Start executions and wait for them. A lost reply never leads to a second execution."""

import os
from collections import deque
from collections.abc import Iterable
from typing import Any

from msgspec import UNSET, json

from stepwell.client.errors import (
    ApiError,
    ExecutionFailed,
    OutcomeUnknown,
    PartlyStarted,
    StepwellError,
    Unavailable,
)
from stepwell.client.plans import (
    AWS,
    OURS,
    Pause,
    Plan,
    Session,
    Together,
    deadline_after,
    send,
    time_left,
)
from stepwell.client.results import (
    Body,
    Execution,
    Started,
    execution_arn,
    json_text,
    machine_arn,
    machine_name,
    typed,
)

EXPRESS_SECONDS = 310  # An Express execution may take five minutes.
FIRST_LOOK_SECONDS, LAST_LOOK_SECONDS = 0.005, 1.0
MAX_SENDERS = 64

_NO_DATA = {"includedData": "METADATA_ONLY"}


def start(
    self: Session, machine: str, input: Any = UNSET, *, name: str | None = None
) -> Plan[Started]:
    return _start(self, _request(machine, input, name))


def start_many(
    self: Session, machine: str, inputs: Iterable[Any], *, names: Iterable[str] | None = None
) -> Plan[list[Started]]:
    """Start an execution for each input, many at a time. Raises PartlyStarted if any fails to."""
    if names is None:
        requests = [_request(machine, input, None) for input in inputs]
    else:
        requests = [_request(machine, *pair) for pair in zip(inputs, names, strict=True)]
    for request in requests:
        json.encode(request)  # A bad input must raise before any execution starts.
    pending = deque(enumerate(requests))
    started: dict[int, Started] = {}
    failed: dict[int, StepwellError] = {}

    def sender() -> Plan[None]:
        while True:
            try:
                place, request = pending.popleft()
            except IndexError:
                return
            try:
                started[place] = yield from _start(self, request)
            except StepwellError as error:
                failed[place] = error
                if isinstance(error, Unavailable):
                    pending.clear()

    try:
        yield Together([sender() for _ in requests[:MAX_SENDERS]])
    finally:
        pending.clear()  # If the caller was interrupted, the senders must start no more.
    if failed:
        raise PartlyStarted(started, failed)
    return [started[place] for place in range(len(requests))]


def run(
    self: Session,
    machine: str,
    input: Any = UNSET,
    *,
    name: str | None = None,
    timeout: float | None = None,
) -> Plan[Execution]:
    request, deadline = _request(machine, input, name), deadline_after(timeout)
    if (express := self._express.get(request["stateMachineArn"])) is None:
        express = yield from _is_express(self, request, deadline)
    if express:
        try:
            return _succeeded((yield from _run_express(self, request, deadline)))
        except ApiError as refusal:
            if refusal.code != "StateMachineTypeNotSupported":
                raise
            self._express[request["stateMachineArn"]] = False  # It was recreated as Standard.
    reply = yield from _run_standard(self, request, deadline)
    return _succeeded(reply)


def wait(
    self: Session, execution: str | Started, *, timeout: float | None = None
) -> Plan[Execution]:
    request, deadline = {"executionArn": execution_arn(execution)}, deadline_after(timeout)
    pause, brief = FIRST_LOOK_SECONDS, False
    while True:
        asked = request | _NO_DATA if brief else request
        reply = yield from send(self, AWS + "DescribeExecution", asked, deadline=deadline)
        running = reply["status"] in ("RUNNING", "PENDING_REDRIVE")
        if not (running or brief):
            return _succeeded(reply)
        if brief := running:
            yield Pause(min(pause, time_left(deadline)))
            pause = min(1.5 * pause, LAST_LOOK_SECONDS)


def new_name() -> str:
    return os.urandom(16).hex()


def _request(machine: str, input: Any, name: str | None) -> Body:
    name = new_name() if name is None else name
    return {"stateMachineArn": machine_arn(machine), "name": name, "input": json_text(input)}


def _start(session: Session, request: Body) -> Plan[Started]:
    target = AWS + "StartExecution"
    try:
        return typed((yield from send(session, target, request, repeatable=False)), Started)
    except OutcomeUnknown as doubt:
        try:
            if not (yield from _is_express(session, request)):
                return typed((yield from _start_again(session, request)), Started)
        except Unavailable:
            pass
        raise _in_doubt(request, doubt) from None


def _start_again(session: Session, request: Body) -> Plan[Body]:
    try:
        return (yield from send(session, AWS + "StartExecution", request))
    except ApiError as refusal:
        if refusal.code == "ExecutionAlreadyExists":  # The first try's may have closed by now.
            named = {"executionArn": execution_arn(f"{_machine(request)}:{request['name']}")}
            holder = yield from send(session, AWS + "DescribeExecution", named)
            if holder.get("input") == request["input"]:
                return holder
        raise


def _run_express(session: Session, request: Body, deadline: float | None) -> Plan[Body]:
    return send(
        session,
        AWS + "StartSyncExecution",
        request,
        repeatable=False,
        waits=True,
        seconds=EXPRESS_SECONDS,
        deadline=deadline,
    )


def _run_standard(session: Session, request: Body, deadline: float | None) -> Plan[Body]:
    """Recheck the type before a retry, since an Express machine would start a second execution."""
    target, doubt = OURS + "StartAndWait", None
    try:
        reply = yield from send(
            session, target, request, repeatable=False, waits=True, deadline=deadline
        )
        if reply["status"] != "RUNNING":
            return reply
    except OutcomeUnknown as lost:
        doubt = lost
    try:
        while not (yield from _is_express(session, request, deadline)):
            reply = yield from send(session, target, request, waits=True, deadline=deadline)
            if reply["status"] != "RUNNING":
                return reply
    except Unavailable as outage:
        raise _in_doubt(request, outage) from None
    raise _in_doubt(request, doubt or "The machine has been replaced by an Express one")


def _is_express(session: Session, request: Body, deadline: float | None = None) -> Plan[bool]:
    asked = {"stateMachineArn": machine_arn(_machine(request))} | _NO_DATA
    reply = yield from send(session, AWS + "DescribeStateMachine", asked, deadline=deadline)
    express = session._express[request["stateMachineArn"]] = bool(reply["type"] == "EXPRESS")
    return express


def _machine(request: Body) -> str:
    return machine_name(request["stateMachineArn"])


def _in_doubt(request: Body, reason: object) -> OutcomeUnknown:
    return OutcomeUnknown(f"{_machine(request)}:{request['name']} may have started. {reason}")


def _succeeded(reply: Body) -> Execution:
    execution = typed(reply, Execution)
    if execution.status != "SUCCEEDED":
        raise ExecutionFailed(execution)
    return execution
