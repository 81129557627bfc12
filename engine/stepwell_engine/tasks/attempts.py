"""The life of an attempt in the store: opened, perhaps claimed, then answered or withdrawn.

Answering closes the attempt and posts its message in one commit, so the first answer in the inbox
is the one that closed it. The interpreter drops any that follow. If the answer comes as a
notification, the attempt is closed in the commit of the step that it leads to.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine.codec import pack
from stepwell_engine.interpreter.effects import Cancel, Task
from stepwell_engine.interpreter.messages import Message, TimedOut
from stepwell_engine.store.batch import (
    CLAIMS,
    READY,
    TASKS,
    Batch,
    InboxMessage,
    Writes,
    timer_name,
)
from stepwell_engine.store.pointers import pointer_text

MAX_QUEUE_NAME = 200


class Answers(Struct, array_like=True, gc=False):
    """A notification that carries results."""

    messages: list[InboxMessage] = []
    attempts: list[str] = []  # Those to close. A directly dispatched one has no record.

    def store(self, writes: Writes) -> None:
        writes.messages += self.messages
        close_attempts(writes, self.attempts)


read_task = Decoder(Task).decode
read_answers = Decoder(Answers).decode


def attempt_id(key: str, attempt: int) -> str:
    return f"{key}#{attempt}"


def queue_name(wanted: str) -> str:
    """A function's name can come from an execution's input, and so be any text."""
    return wanted.replace(" ", "%20")[:MAX_QUEUE_NAME]


def open_attempt(batch: Batch, partition: int, task: Task) -> None:
    name = attempt_id(task.key, task.attempt)
    writes = batch[partition]
    writes.put(TASKS, name, pack(task))
    if task.queue is not None:
        queue = queue_name(task.queue)
        pointer = pointer_text(queue, task.at, partition, name, task.rank)
        writes.index(READY, pointer)
        batch.pointers.setdefault(queue, []).append(pointer)


def close_attempt(writes: Writes, key: str, attempt: int) -> None:
    close_attempts(writes, [attempt_id(key, attempt)])


def close_attempts(writes: Writes, names: list[str]) -> None:
    closed: dict[str, bytes | None] = dict.fromkeys(names)
    writes.records.setdefault(TASKS, {}).update(closed)
    writes.records.setdefault(CLAIMS, {}).update(closed)


def answer(writes: Writes, key: str, attempt: int, message: Message) -> None:
    close_attempt(writes, key, attempt)
    writes.messages.append((key, pack(message)))


def answers_channel(partition: int) -> str:
    return f"answers:{partition}"


def withdraw(batch: Batch, partition: int, key: str, cancel: Cancel, rank: str | None) -> None:
    close_attempt(batch[partition], key, cancel.attempt)
    if cancel.queue is not None:
        # Its worker may have set this before the coordinator heard that it had started.
        set_timer(batch[partition], key, TimedOut(cancel.attempt, "task"), None)
        name = attempt_id(key, cancel.attempt)
        pointer = pointer_text(queue_name(cancel.queue), cancel.at, partition, name, rank)
        batch[partition].index(READY, pointer, present=False)


def set_timer(writes: Writes, key: str, message: Message, at: int | None) -> None:
    """If `at` is None, the timer is cancelled."""
    closes = message.attempt if isinstance(message, TimedOut) else None
    writes.timers[timer_name(key, pack(message), closes)] = at


def deadline(task: Task, timer: TimedOut, since: int = 0) -> int:
    """When a limit runs out. None counts from before the task was last queued again."""
    seconds = task.timeout if timer.clock == "task" else task.heartbeat
    return max(since, task.requeued_at) + (seconds or 0) * 1000


def postpone(writes: Writes, task: Task, timer: TimedOut, since: int) -> None:
    """Put off a deadline, without a coordinator's step."""
    set_timer(writes, task.key, timer, deadline(task, timer, since))


def heartbeat(writes: Writes, task: Task, now: int) -> None:
    if task.heartbeat:
        postpone(writes, task, TimedOut(task.attempt, "heartbeat"), now)
