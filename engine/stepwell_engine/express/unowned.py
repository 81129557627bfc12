"""Empty a private partition whose API process has gone, taking its executions with it."""

from stepwell_engine.cluster.members import Members
from stepwell_engine.cluster.node import Node
from stepwell_engine.runtime.outbox import OUTBOX
from stepwell_engine.runtime.ownership import OWNERSHIP
from stepwell_engine.store import INBOX_START, Span
from stepwell_engine.store.batch import CLAIMS, READY, TASKS, Batch

UNOWNED = b"nobody"
PER_COMMIT = 1000
ENTRIES_PER_READ = 32
RECEIVE_SECONDS = 0.01
END_OF_TIME = 1 << 53


async def withdraw_all(node: Node, partition: int, fence: bytes) -> bool:
    """Withdraw every attempt, timer and command. False if the partition has changed hands."""
    while True:
        [stale] = await node.store.scan([Span(partition, READY, "")], PER_COMMIT)
        timers = await node.store.due([partition], END_OF_TIME, PER_COMMIT)
        batch = _fenced(partition, fence)
        batch[partition].drops += (TASKS, CLAIMS, OUTBOX)
        batch[partition].indexes[READY] = dict.fromkeys(stale, False)
        batch[partition].timers = {timer.name: None for timer in timers}
        if not await node.commit(batch):
            return False
        if max(len(stale), len(timers)) < PER_COMMIT:
            return True


async def sweep_unowned(node: Node) -> None:
    """Results and timers go on arriving after an owner has gone, so this is done repeatedly."""
    for partition in node.private_partitions():
        [record] = await node.store.read([(partition, OWNERSHIP, ["fence"])])
        if not record:
            return
        # An API names its partition before it takes it, so members are read after the fence.
        if partition not in await Members(node).partitions_in_use():
            eviction = _fenced(partition, record["fence"])
            eviction[partition].put(OWNERSHIP, "fence", UNOWNED)
            if await node.commit(eviction) and await withdraw_all(node, partition, UNOWNED):
                await _empty_inbox(node, partition)


async def _empty_inbox(node: Node, partition: int) -> None:
    start = {partition: INBOX_START}
    while inbound := await node.store.receive(start, ENTRIES_PER_READ, RECEIVE_SECONDS):
        batch = _fenced(partition, UNOWNED)
        batch[partition].consumed = inbound[0].position
        if not await node.commit(batch):
            return


def _fenced(partition: int, fence: bytes) -> Batch:
    batch = Batch()
    batch[partition].expects.append((OWNERSHIP, "fence", fence))
    return batch
