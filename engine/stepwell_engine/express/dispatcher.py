"""Direct dispatch: sends the tasks of synchronous Express executions straight to workers.

Such an execution dies with this process, so its attempts need no record outside it, and a quick
one writes nothing. A task that no worker has room for, or that one declines, is queued as usual.
"""

from collections.abc import Callable, Iterable
from typing import NoReturn

from msgspec import structs

from stepwell_engine.catalog.machines import Compiled
from stepwell_engine.cluster.members import Members
from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.errors import Unavailable
from stepwell_engine.executions.observers import Step
from stepwell_engine.executions.routing import Stage
from stepwell_engine.express.deadlines import Deadlines
from stepwell_engine.express.workers import Candidate, WorkerPool
from stepwell_engine.interpreter.effects import Task
from stepwell_engine.interpreter.messages import Failed, Progressed, Started, Succeeded, TimedOut
from stepwell_engine.loops import Batcher, back_off, every
from stepwell_engine.runtime.entities import Kind, Turn
from stepwell_engine.store.batch import CLAIMS, InboxMessage
from stepwell_engine.tasks import attempts
from stepwell_engine.tasks.direct import (
    DIRECT_CLAIM,
    DISPATCHER,
    Attempt,
    DirectDispatch,
    Unanswered,
    attempt_of,
    read_unanswered,
)
from stepwell_engine.tasks.orphans import settle_orphan

TICK_SECONDS = 0.1
WORKERS_FRESH_MS = 500


class Dispatcher:
    """It is a routing stage, and also the entity that is told of unanswered dispatches."""

    def __init__(self, node: Node) -> None:
        self.kind = Kind(DISPATCHER, read_unanswered, self._open, first_message=Unanswered)
        self._node = node
        self._sending: Batcher[tuple[str, DirectDispatch], None] = Batcher(self._send)
        self._wanted = False  # Whether a task has come since the workers were last read.
        self._updated_at = 0
        self.move(0, b"", lambda _: None)

    def move(self, partition: int, fence: bytes, post: Callable[[InboxMessage], None]) -> None:
        """Forget everything, and serve a newly owned partition. `post` sends it a message."""
        self._partition, self._fence, self._post = partition, fence, post
        self._workers, self._deadlines = WorkerPool(), Deadlines()
        self._assignees: dict[Attempt, Candidate] = {}
        self._claimed: set[Attempt] = set()
        # These two last for one turn.
        self._chosen: dict[str, Candidate | None] = {}
        self._dispatches: dict[str, DirectDispatch] = {}

    def stage(self, node: Node, compiled: Compiled) -> Stage | None:
        return self._divert if node.transport.direct else None

    async def run(self) -> NoReturn:
        try:
            await every(TICK_SECONDS, self._tick)
        finally:
            self._sending.cancel()

    async def handle(self, unanswered: Unanswered, turn: Turn) -> None:
        catalog = self._node.catalog
        registered = await catalog.handlers.all() if unanswered.may_have_started else None
        for attempt in unanswered.attempts:
            if assignee := self._assignees.get(attempt):
                task = assignee.pending[attempt]
                assignee.back_off(turn.now)
                if registered is None:
                    self._release(attempt, turn)
                    attempts.open_attempt(turn.batch, self._partition, task)
                else:
                    self._withdraw(attempt, turn)
                    holder = assignee.member.id
                    settle_orphan(turn.batch, self._partition, task, holder, registered, turn.now)

    def abandon(self, cause: str, turn: Turn) -> None:
        pass

    def save(self, turn: Turn) -> int:
        return 0

    async def _open(self, *_: object) -> "Dispatcher":
        return self

    def _divert(self, step: Step) -> None:
        message, effects, turn = step.message, step.effects, step.turn
        key = step.execution.origin.key
        if type(message) is Succeeded or type(message) is Failed:
            self._release((key, message.attempt), turn)
        elif type(message) is TimedOut:
            self._withdraw((key, message.attempt), turn)
        elif type(message) is Started and effects.timers:
            self._claim((key, message.attempt), turn)
        elif type(message) is Progressed and (
            assignee := self._assignees.get((key, message.attempt))
        ):
            task = assignee.pending[key, message.attempt]
            assignee.pending[key, message.attempt] = structs.replace(
                task, progress=message.progress
            )
        if effects.tasks:
            effects.tasks = [task for task in effects.tasks if not self._dispatch(task, turn)]
        for cancel in effects.cancels:
            self._withdraw((key, cancel.attempt), turn)
        if effects.timers or effects.cancelled_timers:
            self._deadlines.divert(key, effects)

    def _dispatch(self, task: Task, turn: Turn) -> bool:
        # A token is checked against the store, and the order to stop a job outlives its execution.
        if task.queue is None or task.secret or task.stops_job:
            return False
        candidate = self._chosen.get(task.queue)
        if not candidate.has_idle_slot() if candidate else task.queue not in self._chosen:
            self._wanted = True
            self._end_with(turn)
            candidate = self._chosen[task.queue] = self._workers.choose(task.queue, turn.now)
        # A task with a rank waits only in its queue, where that rank decides the order.
        if candidate is None or (task.rank and not candidate.has_idle_slot()):
            return False
        attempt = task.key, task.attempt
        self._assignees[attempt] = candidate
        candidate.pending[attempt] = task
        candidate.pending_bytes += len(task.input)
        (self._dispatches.get(candidate.address) or self._draft(candidate)).tasks.append(task)
        return True

    def _claim(self, attempt: Attempt, turn: Turn) -> None:
        """Store who has an attempt with a timeout, so that the timeout waits for that worker."""
        if assignee := self._assignees.get(attempt):
            self._claimed.add(attempt)
            claim = assignee.member.id.encode() + DIRECT_CLAIM
            turn.batch[self._partition].put(CLAIMS, attempts.attempt_id(*attempt), claim)

    def _release(self, attempt: Attempt, turn: Turn) -> Candidate | None:
        if self._claimed and attempt in self._claimed:
            self._claimed.remove(attempt)
            turn.batch[self._partition].put(CLAIMS, attempts.attempt_id(*attempt), None)
        if assignee := self._assignees.pop(attempt, None):
            assignee.pending_bytes -= len(assignee.pending.pop(attempt).input)
        return assignee

    def _withdraw(self, attempt: Attempt, turn: Turn) -> None:
        if assignee := self._release(attempt, turn):
            self._end_with(turn)
            self._draft(assignee).withdrawn.append(attempt)

    def _draft(self, candidate: Candidate) -> DirectDispatch:
        return self._dispatches.setdefault(
            candidate.address, DirectDispatch(self._partition, self._fence)
        )

    def _end_with(self, turn: Turn) -> None:
        if not (self._chosen or self._dispatches):
            turn.afterwards.append(self._end_turn)

    def _end_turn(self) -> None:
        for addressed in self._dispatches.items():
            self._sending.add(addressed)
        self._chosen, self._dispatches = {}, {}

    async def _send(self, dispatches: list[tuple[str, DirectDispatch]]) -> None:
        try:
            heard = await self._node.store.notify(
                [(to, pack(dispatch)) for to, dispatch in dispatches]
            )
        except Unavailable as outage:
            self._report_unanswered(
                (task for _, dispatch in dispatches for task in dispatch.tasks), True
            )
            await back_off(outage)
            for to, dispatch in dispatches:
                if dispatch.withdrawn:
                    self._sending.add((to, structs.replace(dispatch, tasks=[])))
        else:
            for (_, dispatch), was_heard in zip(dispatches, heard, strict=True):
                if not was_heard:
                    self._report_unanswered(dispatch.tasks, False)

    def _report_unanswered(self, tasks: Iterable[Task], may_have_started: bool) -> None:
        if lost := list(map(attempt_of, tasks)):
            self._post((DISPATCHER, pack(Unanswered(lost, may_have_started))))

    async def _tick(self) -> None:
        now = self._node.clock.now()
        for message in self._deadlines.fire(now):
            self._post(message)
        if (self._wanted or self._assignees) and now - self._updated_at >= WORKERS_FRESH_MS:
            self._wanted, self._updated_at = False, now
            workers = await Members(self._node).listed("worker")
            for gone in self._workers.update(workers):
                self._report_unanswered(gone.pending.values(), True)
