"""The effects of a step. The caller must commit all of them before it sends any."""

from typing import TypeAlias

from msgspec import Struct

from stepwell_engine import tags
from stepwell_engine.asl.jsontext import MAX_PAYLOAD_BYTES
from stepwell_engine.interpreter.history import Chunk, Event
from stepwell_engine.interpreter.messages import Message, Report

# This suffix marks the resource of a task that is safe to repeat, such as watching a job.
WAIT_SUFFIX = "#wait"


class Task(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """An open attempt. It is answered by one Succeeded, Failed or TimedOut, unless cancelled."""

    key: str  # The record key of the execution or Map Run that waits for it.
    attempt: int  # This number is never reused under one key.
    at: int
    queue: str | None  # It is None if a callback, child or Map Run answers, not a worker.
    resource: str
    input: bytes
    execution_arn: str
    state: str
    visit: str  # Unique to this visit to the state, and the same on each retry.
    retries: int = 0
    timeout: int | None = None  # Seconds, as is the heartbeat.
    heartbeat: int | None = None
    secret: str | None = None  # Present if a task token may answer it.
    role_arn: str | None = None  # From `Credentials`.
    reruns: int = 0  # How often it was queued again because its worker died.
    trace: str | None = None  # The `traceparent` of its state's span, if it is traced.
    stops_job: bool = False  # On a `#wait` task: stop the job instead. Nobody awaits the answer.
    progress: bytes | None = None  # What this attempt or an earlier one has saved.
    max_result_bytes: int = MAX_PAYLOAD_BYTES
    nonce: bytes = b""  # Tells apart executions that reuse a name after it has expired.
    rank: str | None = None  # Its execution's priority and fairness key, which routing fills in.
    requeued_at: int = 0  # When it was last queued again, if its timeouts then start afresh.


class Cancel(Struct, frozen=True, gc=False):
    """Cancel an attempt. The fields repeat those of its Task."""

    attempt: int
    at: int
    queue: str | None


class Timer(Struct, frozen=True, gc=False):
    """Deliver `message` at the time `at`. The message also identifies the timer.

    A TimedOut message settles its attempt, and is dropped if something else got there first.
    """

    at: int
    message: Message


class StartChild(Struct, frozen=True, array_like=True, tag=tags.START_CHILD_CALL):
    """Start an execution. The reply to StartExecution answers `attempt`.

    If there is a `close_attempt`, the child's close answers that one.
    """

    attempt: int
    close_attempt: int | None
    resource: str
    parameters: bytes


class StopChild(Struct, frozen=True, array_like=True, tag=tags.STOP_CHILD_CALL):
    """Stop the child of a StartChild, which may not have been answered yet."""

    attempt: int
    machine_arn: str
    name: str | None


class StartMapRun(Struct, frozen=True, array_like=True, tag=tags.START_MAP_RUN_CALL):
    """Start or redrive a distributed Map. Only per-item expressions are left to evaluate."""

    attempt: int
    arn: str
    state: str
    input: bytes  # The state's effective input, for ItemSelector and BatchInput.
    variables: bytes
    items: bytes | None  # None when an ItemReader supplies them.
    reader_arguments: bytes | None
    writer_arguments: bytes | None
    max_items: int | None
    max_concurrency: int
    max_items_per_batch: int | None
    max_bytes_per_batch: int | None
    batch_input: bytes | None
    tolerated_count: int | None
    tolerated_percentage: float | None
    context: bytes = b"{}"  # The Map state's context object, for ItemSelector.
    keys: bytes | None = None  # The keys of `items`, if they are an object's values.
    max_payload_bytes: int = MAX_PAYLOAD_BYTES


class StopMapRun(Struct, frozen=True, array_like=True, tag=tags.STOP_MAP_RUN_CALL):
    arn: str


Call: TypeAlias = StartChild | StopChild | StartMapRun | StopMapRun


class Conclusion(Struct, frozen=True, gc=False):
    """How one try at a Task ended, for metrics."""

    state: str
    scheduled_at: int
    started_at: int | None
    report: Report


class Effects(Struct, gc=False):
    history: Chunk | None = None
    tasks: list[Task] = []
    cancels: list[Cancel] = []
    timers: list[Timer] = []
    cancelled_timers: list[Message] = []
    calls: list[Call] = []  # These must be carried out in order.
    concluded: Conclusion | None = None

    @property
    def events(self) -> list[Event]:
        return self.history.events() if self.history else []
