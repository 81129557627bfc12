"""Look at queues, workers and quarantined messages, and forget a handler's name."""

from datetime import datetime

from msgspec import field

from stepwell.client.plans import OURS, Plan, Session, send
from stepwell.client.results import Result, typed


class Queue(Result, frozen=True, kw_only=True, omit_defaults=False):
    """The fields with defaults are those that an API of release 0.1.0 does not give."""

    name: str
    depth: int
    depth_by_priority: dict[int, int] = field(default_factory=dict)
    oldest_seconds: float | None
    workers: tuple[str, ...]
    handler: str | None  # The registered name that covers it.
    activity: bool
    polled: bool = False  # True for an activity that was polled in the last minute or two.
    unserved: bool
    paused: bool
    paused_by: str | None = None
    per_second: float | None


class Worker(Result, frozen=True, kw_only=True):
    id: str
    slots: int
    busy: int
    queues: tuple[str, ...]


class Quarantined(Result, frozen=True, kw_only=True):
    key: str  # That of the execution or other entity that the message was for.
    reason: str
    date: datetime
    bytes: int


class Quarantine(Result, frozen=True, kw_only=True):
    messages: list[Quarantined] = field(name="letters")  # The newest 200.
    count: int


def queues(self: Session) -> Plan[list[Queue]]:
    """Every queue, with its backlog and who serves it."""
    return typed((yield from send(self, OURS + "ListQueues", {}))["queues"], list[Queue])


def workers(self: Session) -> Plan[list[Worker]]:
    """The live workers, and the queues that each takes from."""
    return typed((yield from send(self, OURS + "ListQueues", {}))["workers"], list[Worker])


def quarantine(self: Session) -> Plan[Quarantine]:
    """The messages that could not be read or handled, without their contents."""
    return typed((yield from send(self, OURS + "ListQuarantine", {})), Quarantine)


def remove_handler(self: Session, name: str) -> Plan[None]:
    """Forget a handler that no worker serves. Its tasks may then go to workers that reach AWS."""
    yield from send(self, OURS + "RemoveHandler", {"name": name}, spent=("ResourceNotFound",))
