"""The Python client, and its result types. It may import `access`, `files`, `project` and `sigv4`.

Each call is written once as a plan: a generator that asks for I/O and does none (see `plans`).
`plain` runs plans with blocking I/O and `asynchronous` with asyncio. `wire` encodes requests and
decodes replies. The other modules hold the plans, results and errors.
"""

from stepwell.client.builds import Build
from stepwell.client.definitions import Definition, Version
from stepwell.client.extensions import Progress, Query, Update, Wait
from stepwell.client.fleet import Quarantine, Queue, Worker
from stepwell.client.flow import Affected, Concurrency, QueueControl
from stepwell.client.results import (
    Alias,
    Callback,
    Changed,
    Deployed,
    DeployedProject,
    Event,
    Execution,
    JsonText,
    Listed,
    Machine,
    Started,
)
from stepwell.client.scheduling import Schedule
from stepwell.client.search import AuditEntry, Child, Counts, Failure, Failures, StatusEvents
from stepwell.client.workflows import StartedWorkflow

__all__ = [
    "Affected",
    "Alias",
    "AuditEntry",
    "Build",
    "Callback",
    "Changed",
    "Child",
    "Concurrency",
    "Counts",
    "Definition",
    "Deployed",
    "DeployedProject",
    "Event",
    "Execution",
    "Failure",
    "Failures",
    "JsonText",
    "Listed",
    "Machine",
    "Progress",
    "Quarantine",
    "Query",
    "Queue",
    "QueueControl",
    "Schedule",
    "Started",
    "StartedWorkflow",
    "StatusEvents",
    "Update",
    "Version",
    "Wait",
    "Worker",
]
