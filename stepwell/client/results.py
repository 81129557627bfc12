"""The types that calls return, and helpers that convert their arguments for the API."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from msgspec import UNSET, Struct, convert, field

from stepwell_workers.conversion import dump

if TYPE_CHECKING:
    from stepwell.project import Note

T = TypeVar("T")

Body: TypeAlias = dict[str, Any]
Status: TypeAlias = Literal[
    "RUNNING", "SUCCEEDED", "FAILED", "TIMED_OUT", "ABORTED", "PENDING_REDRIVE"
]
MachineType: TypeAlias = Literal["STANDARD", "EXPRESS"]
Change: TypeAlias = Literal["created", "updated", "unchanged"]


class JsonText(str):
    """An input or output that is JSON already, to be sent as it is."""


class Result(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """Dates are in UTC."""


class Started(Result, frozen=True, kw_only=True):
    arn: str = field(name="executionArn")
    start_date: datetime

    @property
    def machine(self) -> str:
        return self.arn.split(":")[6]

    @property
    def name(self) -> str:
        return self.arn.split(":")[7]


class Listed(Started, frozen=True, kw_only=True):
    status: Status
    stop_date: datetime | None = None
    error: str | None = None
    states: tuple[str, ...] = ()  # The current state, or the one that failed.
    queued: bool = False  # True while a concurrency limit delays it.
    attributes: dict[str, str] = {}


class Execution(Started, frozen=True, kw_only=True):
    status: Status
    stop_date: datetime | None = None
    input_json: str | None = field(default=None, name="input")
    output_json: str | None = field(default=None, name="output")
    error: str | None = None
    cause: str | None = None
    failed_state: str | None = None
    failed_source: str | None = None  # That state's file and line, if it was written in Python.
    redrive_count: int = 0
    redrive_status: str | None = None
    restart_of: str | None = None  # The ARN of the execution that it restarted.
    attributes: dict[str, str] = {}

    @property
    def input(self) -> Any:
        return json.loads(self.input_json or "null")

    @property
    def output(self) -> Any:
        return json.loads(self.output_json or "null")


class Event(Result, frozen=True, kw_only=True):
    id: int
    type: str
    timestamp: datetime
    previous_event_id: int
    details: Body  # What AWS calls `taskFailedEventDetails`, and so on.


class Machine(Result, frozen=True, kw_only=True):
    arn: str = field(name="stateMachineArn")
    name: str
    type: MachineType
    creation_date: datetime
    counts: dict[Status, int]  # All that are running, and those that closed in the last day.


class Alias(Result, frozen=True, kw_only=True):
    name: str
    weights: dict[int, int]  # The percentage of starts that each version gets.
    previous: int | None = None  # The version that a roll-back returns to.


class Deployed(Result, frozen=True, kw_only=True):
    arn: str = field(name="stateMachineArn")
    name: str
    change: Change
    version: int | None = None  # This is set if it was published.
    aliases: tuple[Alias, ...] = ()  # Those that were moved.


class Changed(Result, frozen=True, kw_only=True):
    kind: Literal["activity", "rule", "schedule"]
    name: str
    change: Change | Literal["removed"]


class DeployedProject(Result, frozen=True, kw_only=True):
    machines: list[Deployed]
    others: list[Changed]
    notes: "tuple[Note, ...]"  # What was stood in for or skipped.
    warnings: list[str]


class Callback(Result, frozen=True, kw_only=True):
    state: str
    task_token: str


def typed(reply: object, type: type[T]) -> T:
    return convert(reply, type, strict=False)  # Non-strict conversion turns seconds into datetimes.


def json_text(value: object) -> str:
    if value is UNSET:
        return "{}"
    return str(value) if isinstance(value, JsonText) else dump(value, declared=True).decode()


def machine_arn(machine: str) -> str:
    """Build a machine's ARN from an ARN, NAME, NAME:ALIAS or NAME:VERSION."""
    return machine if _is_arn(machine) else f"arn:aws:states:::stateMachine:{machine}"


def machine_name(machine: str) -> str:
    """Return a machine's name alone, without any alias, version or `#TestCase`."""
    return machine_arn(machine).split(":", 6)[-1].partition(":")[0].partition("#")[0]


def execution_arn(execution: str | Started) -> str:
    """Build an execution's ARN from a result, an ARN or MACHINE:NAME."""
    if isinstance(execution, Started):
        return execution.arn
    if ":" not in execution:
        raise ValueError(f"{execution!r} names no execution. Write MACHINE:NAME, or its ARN.")
    return execution if _is_arn(execution) else f"arn:aws:states:::execution:{execution}"


def _is_arn(text: str) -> bool:
    return text.startswith("arn:") and text.count(":") > 1  # A machine may be named "arn".
