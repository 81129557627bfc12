"""Search, count and erase executions, and read the audit trail and the stream of events."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict, Unpack

from msgspec import field

from stepwell.client.plans import OURS, PAGE, Plan, Session, Stream, pages, send
from stepwell.client.results import (
    Body,
    Listed,
    Result,
    Started,
    Status,
    execution_arn,
    machine_arn,
    typed,
)


class Filters(TypedDict, total=False):
    status: Status | None
    prefix: str  # What their names begin with.
    state: str | None  # One that they are in, or failed in.
    error: str | None
    where: Mapping[str, str | float | bool] | None  # Attributes that they all have.
    since: datetime | None  # These bound when they closed or, if they are running, started.
    until: datetime | None


class Counts(Result, frozen=True, kw_only=True):
    counts: dict[Status, int]
    total: int
    exact: bool  # If not, there are at least this many.


class Failure(Result, frozen=True, kw_only=True):
    machine_arn: str = field(name="stateMachineArn")
    status: Status
    state: str | None = None
    error: str | None = None
    count: int

    @property
    def machine(self) -> str:
        return self.machine_arn.split(":")[6]


class Failures(Result, frozen=True, kw_only=True):
    failures: list[Failure]
    exact: bool


class AuditEntry(Result, frozen=True, kw_only=True):
    date: datetime
    operation: str
    caller: str | None = None  # The id of the access key.
    address: str | None = None
    target: str | None = None
    details: dict[str, Any]
    outcome: str  # "ok", or "unknown" if the request failed part of the way.


class Child(Listed, frozen=True, kw_only=True):
    index: int  # That of its item or, with an ItemBatcher, its batch.
    item_count: int


class StatusEvents(Result, frozen=True, kw_only=True):
    events: list[Body]  # Each is shaped as EventBridge's is.
    cursor: str  # Where the next read begins.


def executions(
    self: Session,
    machine: str | None = None,
    *,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> Stream[Listed]:
    """Executions of one machine or of all, latest first."""
    request = criteria(machine, filters)
    return pages(self, OURS + "SearchExecutions", request, "executions", list[Listed], limit)


def map_run_children(
    self: Session, map_run_arn: str, *, status: Status | None = None, limit: int | None = None
) -> Stream[Child]:
    """A Map Run's children, latest first, each with its index, state and error."""
    request = {"mapRunArn": map_run_arn, "status": status}
    return pages(self, OURS + "ListMapRunChildren", request, "executions", list[Child], limit)


def count(self: Session, machine: str | None = None, **filters: Unpack[Filters]) -> Plan[Counts]:
    """How many of each status `list` would give."""
    reply = yield from send(self, OURS + "CountExecutions", criteria(machine, filters))
    return typed(reply, Counts)


def failures(
    self: Session, machine: str | None = None, **filters: Unpack[Filters]
) -> Plan[Failures]:
    """The hundred commonest ways of not succeeding, by machine, status, state and error."""
    request = criteria(machine, filters) | {"maxResults": PAGE}
    return typed((yield from send(self, OURS + "ListFailures", request)), Failures)


def erase(self: Session, execution: str | Started) -> Plan[list[str]]:
    """Remove a closed execution and its children for good. Returns their ARNs."""
    request = {"executionArn": execution_arn(execution)}
    reply = yield from send(self, OURS + "EraseExecution", request, repeatable=False)
    return typed(reply["erased"], list[str])


def audit(
    self: Session,
    *,
    caller: str | None = None,
    operation: str | None = None,
    target: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = None,
) -> Stream[AuditEntry]:
    """Who changed what, latest first. `target` is any part of an ARN or a name."""
    request = {"caller": caller, "operation": operation, "target": target, **_times(since, until)}
    return pages(self, OURS + "ListAuditEntries", request, "entries", list[AuditEntry], limit)


def events(
    self: Session, cursor: str | None = None, *, wait_seconds: float = 20
) -> Plan[StatusEvents]:
    """Executions' changes of status after `cursor`. With none, it gives the present's cursor."""
    request = {"cursor": cursor, "waitSeconds": wait_seconds}
    return typed((yield from send(self, OURS + "ReadEvents", request, waits=True)), StatusEvents)


def criteria(machine: str | None, filters: Filters) -> Body:
    if unknown := filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"There is no filter named {min(unknown)!r}.")
    arn = None if machine is None else machine_arn(machine)
    if arn and arn.count(":") > 6:
        raise ValueError("Executions are chosen by machine. Leave out the alias or version.")
    return {
        "stateMachineArn": arn,
        "status": filters.get("status"),
        "namePrefix": filters.get("prefix"),
        "state": filters.get("state"),
        "error": filters.get("error"),
        "attributes": dict(filters.get("where") or {}) or None,
        **_times(filters.get("since"), filters.get("until")),
    }


def _times(since: datetime | None, until: datetime | None) -> Body:
    times = {"since": since, "until": until}
    return {name: max(0, time.timestamp()) for name, time in times.items() if time}
