"""Manage schedules. One outside the default group is named GROUP/NAME."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from msgspec import UNSET, field

from stepwell.client.plans import OURS, Plan, Session, Stream, pages, send
from stepwell.client.results import Body, Result, Status, json_text, machine_arn, typed

Overlap: TypeAlias = Literal["allow", "skip", "queue", "replace"]
Missed: TypeAlias = Literal["all", "latest", "skip"]


class Target(Result, frozen=True, kw_only=True):
    machine_arn: str = field(name="stateMachineArn")
    input_json: str | None = field(default=None, name="input")


class Closed(Result, frozen=True, kw_only=True):
    arn: str = field(name="executionArn")
    status: Status
    error: str | None = None


class Schedule(Result, frozen=True, kw_only=True):
    name: str
    group: str
    description: str | None = None
    expression: str
    timezone: str
    start_date: datetime | None = None
    end_date: datetime | None = None
    targets: tuple[Target, ...]  # Only a rule has other than one.
    overlap: Overlap
    missed: Missed
    paused: bool
    next_firings: tuple[datetime, ...]
    last_firing: datetime | None = None
    last_execution_arn: str | None = None
    last_refusal: str | None = None  # Why its last firing could not start.
    last_closed: Closed | None = None
    waiting: int  # The firings that are queued, or are yet to be backfilled.
    creation_date: datetime


def create_schedule(
    self: Session,
    name: str,
    expression: str,
    machine: str,
    input: Any = UNSET,
    *,
    timezone: str = "UTC",
    start: datetime | None = None,
    end: datetime | None = None,
    overlap: Overlap = "allow",
    missed: Missed = "all",
    description: str | None = None,
    paused: bool = False,
    replace: bool = False,
) -> Plan[Schedule]:
    """Start a machine by a `cron()`, `rate()` or `at()` expression."""
    request = _named(name) | {
        "expression": expression,
        "stateMachineArn": machine_arn(machine),
        "input": json_text(input),
        "timezone": timezone,
        "startDate": start and start.timestamp(),
        "endDate": end and end.timestamp(),
        "overlap": overlap,
        "missed": missed,
        "description": description,
        "paused": paused,
        "replace": replace,
    }
    reply = yield from send(self, OURS + "CreateSchedule", request, spent=("ConflictException",))
    return typed(reply, Schedule)


def update_schedule(
    self: Session,
    name: str,
    *,
    expression: str | None = None,
    machine: str | None = None,
    input: Any = UNSET,
    timezone: str | None = None,
    overlap: Overlap | None = None,
    missed: Missed | None = None,
    description: str | None = None,
) -> Plan[Schedule]:
    """Change a schedule. What is not given stays as it is."""
    request = _named(name) | {
        "expression": expression,
        "stateMachineArn": machine and machine_arn(machine),
        "input": None if input is UNSET else json_text(input),
        "timezone": timezone,
        "overlap": overlap,
        "missed": missed,
        "description": description,
    }
    return typed((yield from send(self, OURS + "UpdateSchedule", request)), Schedule)


def schedule(self: Session, name: str) -> Plan[Schedule]:
    """A schedule, with its next firings and how its last one went."""
    return typed((yield from send(self, OURS + "DescribeSchedule", _named(name))), Schedule)


def schedules(self: Session) -> Stream[Schedule]:
    """Every schedule, scheduled rules among them."""
    return pages(self, OURS + "ListSchedules", {}, "schedules", list[Schedule])


def pause_schedule(self: Session, name: str) -> Plan[Schedule]:
    """Stop firing. Running executions go on."""
    return typed((yield from send(self, OURS + "PauseSchedule", _named(name))), Schedule)


def resume_schedule(self: Session, name: str) -> Plan[Schedule]:
    """Fire again, from now on."""
    return typed((yield from send(self, OURS + "ResumeSchedule", _named(name))), Schedule)


def backfill_schedule(
    self: Session, name: str, start: datetime, end: datetime
) -> Plan[list[datetime]]:
    """Run the firings of a past period, both ends included. Returns their times."""
    request = _named(name) | {"startDate": start.timestamp(), "endDate": end.timestamp()}
    # A repeat would run an Express machine's firings twice.
    reply = yield from send(self, OURS + "BackfillSchedule", request, repeatable=False)
    return typed(reply["firings"], list[datetime])


def delete_schedule(self: Session, name: str) -> Plan[None]:
    """Delete a schedule. Running executions go on."""
    gone = ("ResourceNotFoundException",)
    yield from send(self, OURS + "DeleteSchedule", _named(name), spent=gone)


def next_firings(self: Session, expression: str, timezone: str = "UTC") -> Plan[list[datetime]]:
    """The next five times at which a schedule with this expression would fire."""
    request = {"expression": expression, "timezone": timezone}
    reply = yield from send(self, OURS + "CheckSchedule", request)
    return typed(reply["nextFirings"], list[datetime])


def _named(text: str) -> Body:
    group, _, name = text.rpartition("/")
    return {"group": group or None, "name": name}
