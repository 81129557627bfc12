"""A Map Run's work outside its partition. Each command is safe to run twice."""

from collections.abc import AsyncIterator
from hashlib import blake2b

import msgspec
from msgspec import Raw

from stepwell_engine import tags
from stepwell_engine.asl.errors import StatesError
from stepwell_engine.asl.machine import WriterConfig
from stepwell_engine.cluster.node import Node
from stepwell_engine.executions import Executions
from stepwell_engine.executions.admission import Launch, store_launch
from stepwell_engine.executions.records import (
    OUTCOME,
    ChildClosed,
    Halt,
    Parent,
    Resume,
    Share,
    Start,
)
from stepwell_engine.interpreter.execution import Outcome
from stepwell_engine.interpreter.forks import reads_results
from stepwell_engine.interpreter.messages import Abandon, Failed, Succeeded
from stepwell_engine.maprun.fences import Fences, commit_fenced, read_fences
from stepwell_engine.maprun.gathering import gather
from stepwell_engine.maprun.paging import Item, Pager
from stepwell_engine.maprun.reading import Gone, heads, settings
from stepwell_engine.maprun.records import Child, Head, Plan, items_record
from stepwell_engine.maprun.results import ResultArray
from stepwell_engine.runtime.entities import OutboxCommand
from stepwell_engine.runtime.posting import Post, failure_of
from stepwell_engine.store.batch import TASKS, Batch
from stepwell_engine.tasks.attempts import attempt_id


class StartChildren(OutboxCommand, frozen=True, tag=tags.START_MAP_CHILDREN):
    """Start or redrive some children."""

    plan: Plan
    children: list[Child]

    async def run(self, executions: Executions) -> None:
        node, plan = executions.node, self.plan
        if again := [child for child in self.children if child.redrives]:
            # A child that could not be started has no record, and would never answer.
            absent = set(await self._without_records(node, again))
            posts = [
                _failure(node, plan, child) if child in absent else _post(node, plan, child, Resume)
                for child in again
            ]
            await executions.post(*posts)
        new = [child for child in self.children if not child.redrives]
        while new:
            partitions = (node.partition_of(plan.child_key(child.number)) for child in new)
            fences = await read_fences(node, plan.key, partitions)
            if await admit(node, await self._launches(node, new), fences):
                break
            new = await self._without_records(node, new)

    def upon_failure(self, node: Node, cause: str) -> list[Post]:
        """The Map Run fails. It stops any of these children that began, and waits for none."""
        closes = [_failure(node, self.plan, child) for child in self.children]
        return [Post.to(node, self.plan.key, Abandon(cause)), *closes]

    async def _without_records(self, node: Node, children: list[Child]) -> list[Child]:
        keys = [self.plan.child_key(child.number) for child in children]
        found = await node.store.read([(node.partition_of(key), key, ["start"]) for key in keys])
        return [child for child, record in zip(children, found, strict=True) if not record]

    async def _launches(self, node: Node, children: list[Child]) -> list[Launch]:
        plan, home = self.plan, node.partition_of(self.plan.key)
        names = [f"i/{child.number}" for child in children]
        [inputs] = await node.store.read([(home, items_record(plan.key), names)])
        if not (compiled := await node.catalog.compiled(plan.revision)):
            return []
        launches, now, run = [], node.clock.now(), plan.arn.partition("/")[2]
        for child, name in zip(children, names, strict=True):
            if name in inputs:  # Else this is a repeat, and the child has closed.
                key = plan.child_key(child.number)
                start = Start(
                    plan.revision,
                    now,
                    blake2b(name.encode(), key=plan.seed, digest_size=16).digest(),
                    parent=Parent(home, plan.key, child.number, OUTCOME),
                    trace=plan.trace,
                    share=Share(plan.state, run, plan.express, child.items),
                    allowance=plan.allowance,
                    rank=plan.rank,
                )
                launches.append(Launch(node.partition_of(key), key, compiled, start, inputs[name]))
        return launches


async def admit(node: Node, launches: list[Launch], fences: Fences) -> bool:
    """False if a fence has changed or a child exists. On a Cluster, others may have started."""
    batch = Batch()
    for launch in launches:
        batch[launch.partition].expects.append((launch.key, "start", False))
        store_launch(node, batch[launch.partition], launch)
    return await commit_fenced(node, batch, fences)


class HaltChildren(OutboxCommand, frozen=True, tag=tags.HALT_MAP_CHILDREN):
    plan: Plan
    children: list[Child]

    async def run(self, executions: Executions) -> None:
        node = executions.node
        await executions.post(*(_post(node, self.plan, child, Halt) for child in self.children))


def _post(node: Node, plan: Plan, child: Child, message: type[Halt | Resume]) -> Post:
    return Post.to(node, plan.child_key(child.number), message(child.redrives))


def _failure(node: Node, plan: Plan, child: Child) -> Post:
    failed = Outcome("FAILED", node.clock.now())
    closed = ChildClosed(child.number, plan.child_key(child.number), failed, child.redrives)
    return Post.to(node, plan.key, closed)


class _Job(OutboxCommand, frozen=True):
    """Reading or writing that needs no S3, and so no worker. It answers as a worker would."""

    key: str
    attempt: int

    async def run(self, executions: Executions) -> None:
        node = executions.node
        reply: Succeeded | Failed
        try:
            found = await heads(node, [self.key])
            if not found or not found[0].job or found[0].job.attempt != self.attempt:
                raise Gone
            reply = Succeeded(self.attempt, await self.work(node, found[0]))
        except StatesError as failure:
            reply = Failed(self.attempt, failure.error, failure.cause)
        await executions.post(Post.to(node, self.key, reply, self.attempt))

    def upon_failure(self, node: Node, cause: str) -> list[Post]:
        return [failure_of(node.partition_of(self.key), self.key, self.attempt, cause)]

    async def work(self, node: Node, head: Head) -> bytes:
        raise NotImplementedError


class PageItems(_Job, frozen=True, tag=tags.PAGE_ITEMS):
    async def work(self, node: Node, head: Head) -> bytes:
        state, call = await settings(node, head.plan)

        async def items() -> AsyncIterator[Item]:
            for value in msgspec.json.decode(call.items or b"[]", type=list[Raw]):
                yield Item(bytes(value))

        guard = (TASKS, attempt_id(self.key, self.attempt), True)
        return await Pager(node, state, call, guard).store(items(), head.started_at)


class JoinResults(_Job, frozen=True, tag=tags.JOIN_RESULTS):
    async def work(self, node: Node, head: Head) -> bytes:
        state, call = await settings(node, head.plan)
        config = (state.writer and state.writer.config) or WriterConfig(transformation="COMPACT")
        array = ResultArray(config, call.max_payload_bytes)
        if reads_results(state):
            async for results in gather(node, head):
                array.extend(results)
        return array.text()


COMMANDS = (StartChildren, HaltChildren, PageItems, JoinResults)
