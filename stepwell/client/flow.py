"""Pause and pace queues, read concurrency, and stop, redrive or erase in bulk."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Unpack

from stepwell.client.plans import OURS, PAGE, Plan, Session, send
from stepwell.client.results import Body, Listed, Result, machine_arn, typed
from stepwell.client.search import Filters, criteria


class QueueControl(Result, frozen=True, kw_only=True):
    name: str
    paused: bool
    paused_by: str | None = None  # This queue, or the name that covers its qualifier.
    per_second: float | None = None
    known: bool  # False if no task or handler has had this name yet.


class Concurrency(Result, frozen=True, kw_only=True):
    limit: int | None = None
    key: str | None = None
    limit_per_key: int | None = None
    running: int
    queued: int


class Skipped(Listed, frozen=True, kw_only=True):
    reason: str


class Affected(Result, frozen=True, kw_only=True):
    """Executions as they were before a bulk action."""

    executions: list[Listed]
    skipped: list[Skipped]
    searched_at: datetime  # Pass a dry run's value as `until` to leave out later executions.


def pause_queue(self: Session, name: str) -> Plan[QueueControl]:
    """Pause a queue. Its tasks wait until it is resumed, but running ones continue."""
    return typed((yield from send(self, OURS + "PauseQueue", {"name": name})), QueueControl)


def resume_queue(self: Session, name: str) -> Plan[QueueControl]:
    """Let a paused queue's tasks start."""
    return typed((yield from send(self, OURS + "ResumeQueue", {"name": name})), QueueControl)


def set_queue_rate(self: Session, name: str, per_second: float | None) -> Plan[QueueControl]:
    """Limit how many of its tasks start each second, over all workers. None is no limit."""
    if per_second is not None and not 0 < per_second < float("inf"):  # JSON would make NaN null.
        raise ValueError(f"A rate must be a number above 0, and {per_second} is not.")
    request = {"name": name, "perSecond": per_second}
    return typed((yield from send(self, OURS + "SetQueueRate", request)), QueueControl)


def concurrency(self: Session, machine: str) -> Plan[Concurrency]:
    """A machine's limits, and how many executions run and queue under them."""
    request = {"stateMachineArn": machine_arn(machine)}
    return typed((yield from send(self, OURS + "DescribeConcurrency", request)), Concurrency)


def stop_all(
    self: Session,
    machine: str | None = None,
    *,
    prefix: str = "",
    state: str | None = None,
    where: Mapping[str, str | float | bool] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    error: str | None = None,
    cause: str | None = None,
    dry_run: bool = False,
) -> Plan[Affected]:
    """Stop the running executions that match. `error` and `cause` say why."""
    filters = Filters(prefix=prefix, state=state, where=where, since=since, until=until)
    request = criteria(machine, filters) | {"error": error, "cause": cause, "dryRun": dry_run}
    return _all_pages(self, "StopExecutions", request)


def redrive_all(
    self: Session, machine: str | None = None, *, dry_run: bool = False, **filters: Unpack[Filters]
) -> Plan[Affected]:
    """Redrive the executions that match, each once. The status is FAILED unless it is given."""
    request = criteria(machine, filters) | {"clientToken": os.urandom(16).hex(), "dryRun": dry_run}
    return _all_pages(self, "RedriveExecutions", request)


def erase_all(
    self: Session, machine: str | None = None, *, dry_run: bool = False, **filters: Unpack[Filters]
) -> Plan[Affected]:
    """Remove the executions that match for good. Give a machine, or `where`, or both."""
    return _all_pages(self, "EraseExecutions", criteria(machine, filters) | {"dryRun": dry_run})


def _all_pages(session: Session, operation: str, request: Body) -> Plan[Affected]:
    request = request | {"maxResults": PAGE}
    reply = yield from send(session, OURS + operation, request)
    affected = typed(reply, Affected)
    while token := reply.get("nextToken"):
        reply = yield from send(session, OURS + operation, request | {"nextToken": token})
        page = typed(reply, Affected)
        affected.executions.extend(page.executions)
        affected.skipped.extend(page.skipped)
    return affected
