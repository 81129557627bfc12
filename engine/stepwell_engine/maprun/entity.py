"""The Map Run as an entity: it reads the items, runs the children, then writes the results."""

from collections.abc import Awaitable
from typing import TypeAlias

import msgspec
from msgspec.msgpack import Decoder
from msgspec.structs import astuple

from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.executions.records import ChildClosed
from stepwell_engine.interpreter.effects import WAIT_SUFFIX, Cancel, Task
from stepwell_engine.interpreter.failures import RUNTIME
from stepwell_engine.interpreter.messages import Abandon, Failed, Started, Succeeded
from stepwell_engine.maprun.children import Children
from stepwell_engine.maprun.commands import COMMANDS, JoinResults, PageItems
from stepwell_engine.maprun.records import (
    KIND,
    MAP_RUNS,
    READ,
    S3_QUEUE,
    WRITE,
    Abort,
    Ending,
    Extent,
    Head,
    Limits,
    Open,
    TurnPage,
    call_record,
    items_record,
    read_head,
)
from stepwell_engine.runtime.entities import Deliver, Kind, Turn
from stepwell_engine.runtime.posting import Post
from stepwell_engine.store import Fields, Span
from stepwell_engine.tasks import attempts

MapRunMessage: TypeAlias = (
    Open | Abort | Limits | TurnPage | ChildClosed | Started | Succeeded | Failed | Abandon
)

ABORTED = Ending("ABORTED")
TOO_MANY_FAILURES = Ending(
    "FAILED",
    "States.ExceedToleratedFailureThreshold",
    "The specified tolerated failure threshold was exceeded",
)
OBJECT_BYTES, CHILD_BYTES = 4000, 150


class LiveMapRun:
    def __init__(self, node: Node, partition: int, head: Head, record: Fields) -> None:
        self._partition, self._key, self._head = partition, head.plan.key, head
        self._children = Children(node, partition, head, record)
        self._was_closed = head.phase == "closed"

    def handle(self, message: MapRunMessage, turn: Turn) -> Awaitable[None] | None:
        head = self._head
        match message:
            case ChildClosed():
                self._children.closed(message, turn)
            case TurnPage() if message.redrives == head.redrives and not head.ending:
                return self._children.turn_page(turn)
            case Open() if message.parent.attempt > head.parent.attempt:
                head.parent, head.redrive_wanted = message.parent, True
            case Open() if not head.serial:
                turn.batch[self._partition].put(call_record(self._key), "call", pack(message.call))
                self._start_job(READ, turn)
            case Abort() if message.serial >= head.parent.attempt:
                head.redrive_wanted = False
                self._end(ABORTED, turn)
            case Abandon(cause):
                self.abandon(cause, turn)
            case Limits():
                pairs = zip(astuple(head.limits), astuple(message), strict=True)
                head.limits = Limits(*(old if new is None else new for old, new in pairs))
            case Succeeded() | Failed() if head.job and message.attempt == head.job.attempt:
                head.job = None
                self._job_done(message, turn)
        return None

    def abandon(self, cause: str, turn: Turn) -> None:
        if self._head.ending:  # The children were halted already, so none would report again.
            self._children.count_aborted(turn)
        self._end(Ending("FAILED", RUNTIME, cause), turn)

    def save(self, turn: Turn) -> int:
        """It moves on here, so that all of a turn's messages lead to one command."""
        head = self._head
        if self._was_closed:  # It may have expired since it was read.
            turn.batch[self._partition].expects.append((self._key, "head", True))
            self._was_closed = False
        if head.phase == "running":
            self._proceed(turn)
        if head.phase == "closed" and head.redrive_wanted:
            self._redrive(turn)
        turn.batch[self._partition].put(self._key, "head", pack(head))
        held = len(self._children.running) + len(head.queue)
        return 0 if head.phase == "closed" else OBJECT_BYTES + CHILD_BYTES * held

    def _proceed(self, turn: Turn) -> None:
        head, children = self._head, self._children
        if not head.ending and children.too_many_failed():
            self._end(TOO_MANY_FAILURES, turn)
        if not head.ending:
            children.start_more(turn)
        if children.running or not (head.ending or children.exhausted()):
            return
        if not head.ending or (head.ending == TOO_MANY_FAILURES and head.plan.writer):
            head.phase = "writing"
            self._start_job(WRITE, turn)
        else:
            self._close(turn)

    def _start_job(self, job: bytes, turn: Turn) -> None:
        head, plan = self._head, self._head.plan
        head.serial += 1
        resource = plan.reader if job == READ else plan.writer
        queue = S3_QUEUE if resource else None
        head.job = Cancel(head.serial, turn.now, queue)
        # A task whose resource ends so is run again if its worker dies.
        task = Task(
            *(self._key, head.serial, turn.now, queue, (resource or plan.arn) + WAIT_SUFFIX, job),
            execution_arn=plan.execution_arn,
            state=plan.state,
            visit=str(head.serial),
            rank=plan.rank,
        )
        attempts.open_attempt(turn.batch, self._partition, task)
        if not resource:
            command = PageItems if job == READ else JoinResults
            turn.send(self._partition, self._key, command(self._key, head.serial))

    def _job_done(self, report: Succeeded | Failed, turn: Turn) -> None:
        head = self._head
        if isinstance(report, Failed):
            head.ending = Ending("FAILED", report.error, report.cause)
            self._close(turn)
        elif head.phase == "reading":
            head.extent, head.phase = msgspec.json.decode(report.output, type=Extent), "running"
            self._children.count_pending()
        else:
            self._children.count_written()
            self._close(turn, report.output)

    def _end(self, ending: Ending, turn: Turn) -> None:
        """Start nothing more. It closes when its running children have."""
        head = self._head
        if head.phase == "closed":
            return
        if not head.ending:
            self._children.halt(turn)
        head.ending = ending
        if head.job:
            attempts.withdraw(turn.batch, self._partition, self._key, head.job, head.plan.rank)
            head.job = None
        if head.phase != "running":
            self._close(turn)

    def _close(self, turn: Turn, output: bytes = b"") -> None:
        head, parent = self._head, self._head.parent
        ending = head.ending = head.ending or Ending("SUCCEEDED")
        if head.phase == "reading":
            turn.batch[self._partition].drop(items_record(self._key))
        head.phase, head.stopped_at = "closed", turn.now
        if ending == ABORTED or head.redrive_wanted:
            return  # Whoever waited for this run has stopped waiting.
        report: Succeeded | Failed = Succeeded(parent.attempt, output)
        if ending.status == "FAILED":
            report = Failed(parent.attempt, ending.error, ending.cause)
        post = Post(parent.partition, parent.key, pack(report), parent.attempt)
        turn.send(self._partition, self._key, Deliver(post))

    def _redrive(self, turn: Turn) -> None:
        head = self._head
        head.redrives += 1
        head.redriven_at, head.redrive_wanted = turn.now, False
        head.ending = head.stopped_at = None
        if head.extent is None:
            head.phase = "reading"
            self._start_job(READ, turn)
        else:
            head.phase = "running"
            self._children.rewind()
            self._proceed(turn)


async def _open(
    node: Node, partition: int, key: str, record: Fields, first: MapRunMessage
) -> LiveMapRun | None:
    if "head" in record:
        return LiveMapRun(node, partition, read_head(record["head"]), record)
    if not isinstance(first, Open):
        return None
    parent = first.parent
    if not any(await node.store.scan([Span(parent.partition, MAP_RUNS, f"{parent.key} {key}")], 1)):
        return None  # This copy came after the Map Run had ended and been removed.
    return LiveMapRun(node, partition, Head.opened_by(first, node.clock.now()), {})


MAP_RUN = Kind(KIND, Decoder(MapRunMessage).decode, _open, COMMANDS)
