"""Brings an archived execution back when a message arrives that it must act on.

The coordinator finds no record, and leaves the message with an outbox command. That puts the record
back and posts the message again, so it does not matter when the archiver took the execution away.
"""

from msgspec.structs import replace

from stepwell_engine import tags
from stepwell_engine.archival.families import Incomplete, restore_runs, write_bundle
from stepwell_engine.cluster.archiving import archive_of
from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.executions import Executions
from stepwell_engine.executions.archived import Bundle, fetch, summarize
from stepwell_engine.executions.entity import LiveExecution
from stepwell_engine.executions.loading import payload_table
from stepwell_engine.executions.records import (
    Adopt,
    Parent,
    has_unique_name,
    is_map_child,
    read_start,
)
from stepwell_engine.flow.messages import MissingExecution
from stepwell_engine.interpreter.execution import summary
from stepwell_engine.interpreter.messages import Redrive, Succeeded
from stepwell_engine.maprun.fences import read_fences
from stepwell_engine.maprun.reading import run_keys
from stepwell_engine.maprun.removal import detach
from stepwell_engine.runtime.entities import Entity, Kind, OutboxCommand, Turn
from stepwell_engine.runtime.posting import Post, failure_of
from stepwell_engine.store import Fields
from stepwell_engine.store.batch import Batch, Writes
from stepwell_engine.tasks.attempts import open_attempt

GONE = "The child execution was removed before its result could be read."


class Restore(OutboxCommand, frozen=True, tag=tags.RESTORE):
    key: str
    message: bytes
    waiting: Parent | None  # The task to fail if the execution is gone.

    async def run(self, executions: Executions) -> None:
        node, key = executions.node, self.key
        partition = node.partition_of(key)
        while True:
            batch = Batch()
            if (await node.store.read([(partition, key, ["start"])]))[0]:
                batch[partition].expects.append((key, "start", True))
            elif not (bundle := await fetch(node, key)):
                return await self._give_up(executions)
            elif not await _restore(node, batch[partition], key, bundle):
                continue
            batch[partition].messages.append((key, self.message))
            if await node.commit(batch):
                return None

    async def _give_up(self, executions: Executions) -> None:
        node, batch = executions.node, Batch()
        if runs := (await run_keys(node, [self.key])).get(self.key):
            writes = batch[node.partition_of(self.key)]
            writes.expects.append((self.key, "start", False))
            detach(node, writes, self.key, runs)
            await node.commit(batch)
        await executions.post(*self.upon_failure(node, GONE))

    def upon_failure(self, node: Node, cause: str) -> list[Post]:
        task = self.waiting
        return [failure_of(task.partition, task.key, task.attempt, cause)] if task else []


class StopJob(OutboxCommand, frozen=True, tag=tags.STOP_JOB):
    """A late result may name a job that started as its execution stopped, and must be stopped."""

    key: str
    result: Succeeded

    async def run(self, executions: Executions) -> None:
        node, key, result = executions.node, self.key, self.result
        partition = node.partition_of(key)
        if not (bundle := await fetch(node, key)):
            if await executions.read_stored(key):  # A redrive has brought it back since.
                await executions.tell(key, result)
        elif stop := (summary(bundle.records[key]["head"]).pending_stops or {}).get(result.attempt):
            [job] = await payload_table(partition, key).resolve(bundle.read, [result.output])
            open_attempt(batch := Batch(), partition, replace(stop, at=node.clock.now(), input=job))
            await node.commit(batch)


async def _restore(node: Node, writes: Writes, key: str, bundle: Bundle) -> bool:
    """Put back its family, and add it to `writes`. False if the archive's copy has changed."""
    archive, closed = await archive_of(node), summarize(bundle.records[key])
    assert archive and closed
    try:
        await restore_runs(node, archive, closed.outcome.stopped_at, key, bundle.runs)
    except Incomplete:
        if await fetch(node, key) == bundle:
            raise
        return False
    writes.expects += (await read_fences(node, key, [node.partition_of(key)])).values()
    write_bundle(node, writes, key, bundle)
    return await fetch(node, key) == bundle  # It may have been erased or redriven meanwhile.


class _Absent(MissingExecution):
    """It takes all of a turn's messages to its key, whichever of them came first."""

    def __init__(self, node: Node, partition: int, key: str) -> None:
        super().__init__(node)
        self._partition, self._key = partition, key

    def handle(self, message: object, turn: Turn) -> None:
        if isinstance(message, Redrive | Adopt):
            waiting = message.parent if isinstance(message, Adopt) else None
            turn.send(self._partition, self._key, Restore(self._key, pack(message), waiting))
        elif isinstance(message, Succeeded) and _may_be_archived(self._node, self._key):
            turn.send(self._partition, self._key, StopJob(self._key, message))
        else:
            super().handle(message, turn)


def _may_be_archived(node: Node, key: str) -> bool:
    return node.archive is not None and (has_unique_name(key) or is_map_child(key))


def restoring(executions: Kind) -> Kind:
    """The same kind of entity, with its archived executions restored when they are needed."""

    async def open(
        node: Node, partition: int, key: str, record: Fields, first: object
    ) -> Entity | None:
        entity = await executions.open(node, partition, key, record, first)
        if isinstance(entity, LiveExecution) or not node.format.allows(2):
            return entity
        # A record with a revision did not load because it was archived as it was being read.
        start = record.get("start")
        is_absent = not start or await node.catalog.compiled(read_start(start).revision)
        return _Absent(node, partition, key) if is_absent else entity

    return replace(executions, open=open, commands=(*executions.commands, Restore, StopJob))
