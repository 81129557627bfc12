"""Reports jobs' starts, heartbeats and results to coordinators.

A report is normally committed to the inbox. On a single server, a quick job's result is sent as a
notification instead, and the coordinator closes the attempt in its next commit, which saves a disk
sync. The worker keeps that result, and commits it itself if the attempt stays open.
"""

import asyncio
from collections import defaultdict
from functools import partial
from typing import NoReturn, TypeAlias

from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.executions.task_payloads import TRAVELLING_BYTES, compress_result
from stepwell_engine.interpreter.messages import Failed, Started, Succeeded, TimedOut
from stepwell_engine.loops import Batcher, every, retry
from stepwell_engine.store import Store
from stepwell_engine.store.batch import CLAIMS, TASKS, Batch, Writes
from stepwell_engine.tasks import attempts
from stepwell_engine.tasks.attempts import Answers, answers_channel
from stepwell_workers.jobs import Job
from stepwell_workers.metrics import count_tasks
from stepwell_workers.progress import save_attributes, save_progress


class Postponed:
    """The job's TimeoutSeconds ends later, since a stall held it up or it is being run again."""


Report: TypeAlias = Started | Postponed | Succeeded | Failed | TimedOut | None  # None: a heartbeat.
Sent: TypeAlias = list[tuple[int, Answers]]  # Each with its partition.

NOTIFIED_RESULT_BYTES = 128 << 10  # Redis drops a subscriber that is 32 MB behind.
BYTES_AT_ONCE = 2 << 20
CONFIRM_SECONDS = 0.2  # It leaves coordinators time for a step.
INBOX_ONLY_MS = 5000  # How long to use only the inbox after a coordinator falls behind.


class Reports:
    def __init__(self, node: Node, *, notifications: bool) -> None:
        self._node = node
        self._may_notify = notifications
        self._waiting: Batcher[tuple[Job, Report], None] = Batcher(self._flush)
        self.add = self._waiting.add
        self._notify_from = 0
        self._sending = False
        self._complete_until = self._sent_until = node.clock.now()
        # Notifications sent since the last confirmation, and those sent before it.
        self._newer: Sent = []
        self._older: Sent = []

    def __len__(self) -> int:
        return len(self._waiting)

    def complete_until(self, time: int) -> None:
        """Notes that everything that happened before this time has been added."""
        self._complete_until = time

    def sent_until(self) -> int:
        """Returns a time before which everything that happened has been reported."""
        if not (self._sending or self._waiting):
            self._sent_until = self._complete_until
        return self._sent_until

    def are_all_stored(self) -> bool:
        return not (self._sending or self._waiting or self._older or self._newer)

    async def sent(self) -> None:
        await self._waiting.drained()

    async def stored(self) -> None:
        """Returns once every result would survive the death of this process."""
        await self._waiting.drained()
        while self._older or self._newer:
            await asyncio.sleep(CONFIRM_SECONDS / 4)

    async def keep(self) -> NoReturn:
        """Makes sure that each result that was sent as a notification gets stored."""
        store = self._node.store.fork()
        try:
            await every(CONFIRM_SECONDS, partial(self._confirm, store))
        finally:
            await store.close()

    async def deliver(self, notifications: dict[int, Answers], batch: Batch) -> None:
        """Sends each partition's notification, then commits `batch` with any not received."""
        if notifications:
            await retry(partial(self._notify, notifications, batch))
        if batch:
            await retry(partial(self._node.commit, batch))

    def cancel(self) -> None:
        self._waiting.cancel()

    async def _flush(self, reports: list[tuple[Job, Report]]) -> None:
        covered = self._sent_until if self._waiting else self._complete_until
        self._sending = True
        try:
            await self._send(reports)
        finally:
            self._sending = False
        self._sent_until = covered

    async def _send(self, reports: list[tuple[Job, Report]]) -> None:
        if advanced := [job for job, _ in reports if job.progress or job.attributes]:
            await self._save_progress(advanced)
        batch, now = Batch(), self._node.clock.now()
        room = BYTES_AT_ONCE if self._may_notify and now >= self._notify_from else 0
        notifications: dict[int, Answers] = defaultdict(Answers)
        postponed = []
        for job, report in reports:
            task = job.task
            if type(report) is Succeeded and len(report.output) > TRAVELLING_BYTES:
                report = compress_result(self._node, task, job.reference, report)
            if report is None:
                attempts.heartbeat(batch[job.partition], task, now)
            elif type(report) is Started:
                started = pack(Started(task.attempt, job.counted_from))
                batch[job.partition].messages.append((task.key, started))
            elif type(report) is Postponed:
                postponed.append(job)
            elif _can_be_notification(job, packed := pack(report)) and room > 0:
                room -= len(packed)
                answers = notifications[job.partition]
                answers.messages.append((task.key, packed))
                if not job.fence:
                    answers.attempts.append(attempts.attempt_id(task.key, task.attempt))
            else:
                attempts.close_attempt(batch[job.partition], task.key, task.attempt)
                batch[job.partition].messages.append((task.key, packed))
        await self.deliver(notifications, batch)
        if postponed:
            await asyncio.gather(*(retry(partial(self._postpone, job)) for job in postponed))
        count_tasks(reports)

    async def _postpone(self, job: Job) -> None:
        """A timer that was set after its attempt had closed would stay in the store until due."""
        task, writes = job.task, Writes()
        if not job.fence:
            writes.expects.append((TASKS, attempts.attempt_id(task.key, task.attempt), True))
        attempts.postpone(writes, task, TimedOut(task.attempt, "task"), job.counted_from)
        await self._node.grouping.commit(job.partition, writes)

    async def _notify(self, notifications: dict[int, Answers], unheard: Batch) -> None:
        texts = [
            (answers_channel(partition), pack(one)) for partition, one in notifications.items()
        ]
        heard = await self._node.store.notify(texts)
        for (partition, answers), was_heard in zip(notifications.items(), heard, strict=True):
            if not was_heard:
                answers.store(unheard[partition])
            elif answers.attempts:
                self._newer.append((partition, answers))

    async def _confirm(self, store: Store) -> None:
        if sent := self._older:
            lookups = [(partition, CLAIMS, one.attempts) for partition, one in sent]
            batch = Batch()
            for (partition, one), open in zip(sent, await store.read(lookups), strict=True):
                writes = batch[partition]
                if open:
                    one.store(writes)
                    self._notify_from = self._node.clock.now() + INBOX_ONLY_MS
            # Even an empty commit waits for replicas, so a failover cannot reopen these attempts.
            await self._node.commit(batch, store)
        self._older, self._newer = self._newer, []

    async def _save_progress(self, jobs: list[Job]) -> None:
        """Saves progress before results are sent, so that the retry of a failure finds it."""
        unsaved = [job for job in dict.fromkeys(jobs) if job.progress != job.task.progress]
        await asyncio.gather(*(retry(partial(save_progress, self._node, j)) for j in unsaved))
        unsaved = [job for job in dict.fromkeys(jobs) if job.attributes != job.saved_attributes]
        await asyncio.gather(*(retry(partial(save_attributes, self._node, j)) for j in unsaved))


def _can_be_notification(job: Job, result: bytes) -> bool:
    """Not if it could overtake an earlier inbox message, or a callback that was acknowledged."""
    follows = job.announced or job.progress or job.attributes or job.task.reruns or job.task.secret
    return not follows and len(result) < NOTIFIED_RESULT_BYTES
