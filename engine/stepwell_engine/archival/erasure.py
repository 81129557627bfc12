"""Removes a closed execution for good, with its Map Runs and the executions that it started."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress

from stepwell_engine.asl.jsontext import parse
from stepwell_engine.asl.machine import Task
from stepwell_engine.cluster.archiving import archive_of
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Refused
from stepwell_engine.executions import Executions
from stepwell_engine.executions.archived import RESTORED, root_of, summarize
from stepwell_engine.executions.names import add_names, grow
from stepwell_engine.executions.reading import Snapshot, history_pages
from stepwell_engine.executions.records import has_unique_name, listing_entry
from stepwell_engine.maprun.fences import change_fence
from stepwell_engine.maprun.reading import run_keys, runs_of
from stepwell_engine.maprun.removal import REMOVAL_FIELDS, remove_detached, remove_execution
from stepwell_engine.store.batch import Batch

MAP_RUN_MS = 5000  # The scheduler removes what is left of large Map Runs after this long.

_STARTS = re.compile("start(Sync)?Execution")


async def erase(executions: Executions, found: Snapshot, *, dry_run: bool = False) -> list[str]:
    """Returns the ARNs of all that were erased. Nothing is, if any of them is still running."""
    if found.map_run_arn:
        raise _refused("Erase the execution that started its Map Run")
    node, doomed = executions.node, {found.origin.key: found}
    for one in (pending := [found]):
        if not one.outcome:
            raise _running(one)
        async for child in _started_by(executions, one):
            if doomed.setdefault(child.origin.key, child) is child:
                pending.append(child)
    arns = [one.origin.arn for one in doomed.values()]
    if dry_run:
        return arns
    if archive := await archive_of(node):
        await archive.serial()  # While it is down, nothing is changed.
    # Children go first, so that a repeat after a failure can still find those that are left.
    for one in reversed(doomed.values()):
        closed_at = await _remove_from_store(node, one)
        if archive := await archive_of(node):
            await archive.erase(root_of(one.origin.key, closed_at), one.start.at)
            # A redrive may be bringing it back. That is now either refused or found.
            change_fence(node, (batch := Batch())[one.origin.partition], one.origin.key)
            await node.commit(batch)
            await _remove_from_store(node, one)
    deadline = node.clock.now() + MAP_RUN_MS
    while await remove_detached(node) and node.clock.now() < deadline:
        pass
    return arns


async def _remove_from_store(node: Node, found: Snapshot) -> int:
    """Returns a time by which it had last closed."""
    partition, key = found.origin.partition, found.origin.key
    assert found.outcome
    while True:
        [record] = await node.store.read([(partition, key, [*REMOVAL_FIELDS, RESTORED])])
        if not record:
            return found.outcome.stopped_at
        if not (closed := summarize(record)):
            raise _running(found)
        if closed.start.seed != found.start.seed:
            return found.outcome.stopped_at
        batch, runs = Batch(), (await run_keys(node, [key])).get(key, ())
        entry = listing_entry(key, closed.outcome.status, closed.outcome.stopped_at)
        remove_execution(node, batch[partition], key, record, entry, runs)
        # The archiver may have copied it already. If the erasure is cut short here, its repeat
        # looks in the archive only for a name that the filter has.
        named = [key] if node.archive and has_unique_name(key) else []
        full = await add_names(node, batch, named, node.clock.now())
        if await node.commit(batch):
            await grow(node, full)
            return closed.outcome.stopped_at


async def _started_by(executions: Executions, parent: Snapshot) -> AsyncIterator[Snapshot]:
    """The kept executions that its tasks started, and the tasks of its Map Runs' children."""
    states = parent.compiled.machine.states.values()
    if not any(isinstance(s, Task) and _STARTS.search(s.resource.arn) for s in states):
        return
    async for _, events in history_pages(executions.node, parent.origin, None, False, True):
        for event in events:
            details = event.get("taskSubmittedEventDetails") or event.get(
                "taskSucceededEventDetails"
            )
            if details and _STARTS.match(details["resource"]):
                result = parse(details.get("output", "null").encode())
                arn = result.get("ExecutionArn") if isinstance(result, dict) else None
                with suppress(Refused):
                    child = await executions.find(str(arn))
                    # An older one was only joined, and a later one has reused the name.
                    if parent.start.at <= child.start.at <= event["timestamp"] * 1000 + 1000:
                        yield child
    for head in await runs_of(executions.node, parent):
        for number in range(0 if head.plan.express else head.started):
            if member := await executions.read(head.plan.child_key(number)):
                async for child in _started_by(executions, member):
                    yield child


def _running(found: Snapshot) -> Refused:
    return _refused(f"Execution is RUNNING and cannot be erased: '{found.origin.arn}'")


def _refused(message: str) -> Refused:
    return Refused("ExecutionNotErasable", message)
