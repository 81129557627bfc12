"""List machines; read, stop and redrive executions; answer callbacks."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from stepwell.access.roles import is_read
from stepwell.client.plans import AWS, OURS, Pause, Plan, Session, Stream, pages, send
from stepwell.client.results import (
    Body,
    Callback,
    Event,
    Execution,
    Machine,
    Started,
    execution_arn,
    json_text,
    typed,
)
from stepwell.client.wire import check_word

FOLLOW_SECONDS = 0.2
HISTORY_PAGE, TAIL_PAGE = 1000, 5

_CLOSINGS = ("ExecutionSucceeded", "ExecutionFailed", "ExecutionAborted", "ExecutionTimedOut")
_TOKEN_SPENT = ("TaskTimedOut", "TaskDoesNotExist")


def call(
    self: Session,
    target: str,
    body: Mapping[str, Any] | None = None,
    *,
    repeatable: bool | None = None,
) -> Plan[Body]:
    """Any operation, such as "TagResource" or "Stepwell.ListQueues". None leaves a member out.

    After a lost reply only a read is sent again, unless `repeatable` says otherwise.
    """
    service, _, name = check_word(target, "target").rpartition(".")
    if repeatable is None:
        repeatable = is_read(name) and name != "GetActivityTask"  # That one takes a task.
    return send(self, target if service else AWS + name, body or {}, repeatable=repeatable)


def machines(self: Session, *, containing: str = "") -> Stream[Machine]:
    """Machines in the order of their names, with counts of their recent executions."""
    request = {"nameContains": containing}
    return pages(self, OURS + "ListMachineHealth", request, "stateMachines", list[Machine])


def describe(self: Session, execution: str | Started) -> Plan[Execution]:
    """A Standard execution as it is now, given as a result, an ARN or "MACHINE:NAME"."""
    reply = yield from send(self, AWS + "DescribeExecution", _named(execution))
    return typed(reply, Execution)


def history(
    self: Session, execution: str | Started, *, follow: bool = False, data: bool = True
) -> Stream[Event]:
    """Its events in order: so far or, with `follow`, until it closes. `data` is for payloads."""
    asked = _named(execution) | {"includeExecutionData": data}
    request = asked | {"maxResults": HISTORY_PAGE}
    while True:
        reply = yield from send(self, AWS + "GetExecutionHistory", request)
        yield (page := _events(reply))
        if not _turn_page(request, reply):
            break
    while follow and page[-1].type not in _CLOSINGS:
        yield Pause(FOLLOW_SECONDS)
        if later := (yield from _events_after(self, asked, page[-1].id)):
            yield (page := later)


def stop(
    self: Session, execution: str | Started, *, error: str | None = None, cause: str | None = None
) -> Plan[None]:
    """Stop an execution, if it is running. None of its tasks starts after this returns."""
    request = _named(execution) | {"error": error, "cause": cause}
    yield from send(self, AWS + "StopExecution", request)


def redrive(self: Session, execution: str | Started) -> Plan[None]:
    """Go on with an execution that did not succeed, from the states where it ended."""
    request = _named(execution) | {"clientToken": os.urandom(16).hex()}
    yield from send(self, AWS + "RedriveExecution", request)


def callbacks(self: Session, execution: str | Started) -> Plan[list[Callback]]:
    """The task tokens that an execution is waiting on."""
    reply = yield from send(self, OURS + "ListCallbacks", _named(execution))
    return typed(reply["callbacks"], list[Callback])


def send_success(self: Session, token: str, output: Any = UNSET) -> Plan[None]:
    """Give a waiting task its result."""
    request = {"taskToken": token, "output": json_text(output)}
    yield from send(self, AWS + "SendTaskSuccess", request, spent=_TOKEN_SPENT)


def send_failure(
    self: Session, token: str, error: str | None = None, cause: str | None = None
) -> Plan[None]:
    """Fail a waiting task."""
    request = {"taskToken": token, "error": error, "cause": cause}
    yield from send(self, AWS + "SendTaskFailure", request, spent=_TOKEN_SPENT)


def send_heartbeat(self: Session, token: str) -> Plan[None]:
    """Meet a waiting task's HeartbeatSeconds."""
    yield from send(self, AWS + "SendTaskHeartbeat", {"taskToken": token})


def _named(execution: str | Started) -> Body:
    return {"executionArn": execution_arn(execution)}


def _turn_page(request: Body, reply: Body) -> bool:
    request["nextToken"] = reply.get("nextToken")
    return "nextToken" in reply


def _events(reply: Body) -> list[Event]:
    for event in reply["events"]:
        event["details"] = next((v for k, v in event.items() if k.endswith("Details")), {})
    return typed(reply["events"], list[Event])


def _events_after(session: Session, asked: Body, seen: int) -> Plan[list[Event]]:
    """Read newer events from the end, so that polling a long history is cheap."""
    request = asked | {"reverseOrder": True, "maxResults": TAIL_PAGE}
    later: list[Event] = []
    while True:
        reply = yield from send(session, AWS + "GetExecutionHistory", request)
        later += _events(reply)
        unread = later[-1].id - seen - 1
        if unread <= 0 or not _turn_page(request, reply):
            return [event for event in reversed(later) if event.id > seen]
        request["maxResults"] = min(unread, HISTORY_PAGE)
