"""What becomes of an attempt whose worker has gone."""

from collections.abc import Mapping

from msgspec import structs

from stepwell_engine.asl.resources import ACTIVITY_PREFIX
from stepwell_engine.catalog.queues import Registration, handler_for
from stepwell_engine.interpreter.effects import WAIT_SUFFIX, Task
from stepwell_engine.interpreter.failures import LAMBDA_UNKNOWN, lost_worker_cause
from stepwell_engine.interpreter.messages import Failed, TimedOut
from stepwell_engine.store.batch import Batch
from stepwell_engine.tasks import attempts

MAX_RERUNS = 3


def settle_orphan(
    batch: Batch,
    partition: int,
    task: Task,
    holder: str,
    registered: Mapping[str, Registration],
    now: int,
) -> None:
    if _may_run_again(task, registered):
        if timers_follow_worker(task):  # The next worker sets them again, from its own start.
            task = structs.replace(task, requeued_at=now)
            for timer in TimedOut(task.attempt, "task"), TimedOut(task.attempt, "heartbeat"):
                attempts.set_timer(batch[partition], task.key, timer, None)
        attempts.open_attempt(batch, partition, structs.replace(task, reruns=task.reruns + 1))
    else:
        attempts.answer(batch[partition], task.key, task.attempt, _failure(task, holder))


def timers_follow_worker(task: Task) -> bool:
    """Tells whether a task's timeouts measure its worker, and not a callback or a service's job."""
    return not (task.secret or task.resource.endswith((".waitForTaskToken", WAIT_SUFFIX)))


def _may_run_again(task: Task, registered: Mapping[str, Registration]) -> bool:
    queue = task.queue or ""
    # Watching a job has no effects, and an activity leaves its queue before a poller has it.
    if task.resource.endswith(WAIT_SUFFIX) or queue.startswith(ACTIVITY_PREFIX):
        return True
    handler = handler_for(queue, registered)
    return handler is not None and registered[handler].idempotent and task.reruns < MAX_RERUNS


def _failure(task: Task, holder: str) -> Failed:
    is_function = ":function:" in task.resource or ":::lambda:invoke" in task.resource
    error = LAMBDA_UNKNOWN if is_function else "States.TaskFailed"
    return Failed(task.attempt, error, lost_worker_cause(holder))
