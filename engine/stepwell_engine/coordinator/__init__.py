"""The coordinator role. Live coordinators divide the partitions among themselves.

Each runs processors for every partition group. It may import any layer below it.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from stepwell_engine.cluster.members import RENEW_SECONDS, Member, Members
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Unavailable
from stepwell_engine.executions import Executions
from stepwell_engine.loops import alongside, every, retry
from stepwell_engine.metrics import PARTITIONS_OWNED
from stepwell_engine.runtime.entities import Kind
from stepwell_engine.runtime.processor import GroupProcessor

CACHE_BYTES = 32 << 20
# With several processors, one steps while another waits for its commit. Each is given at least a
# few partitions, since a smaller share of the work means smaller commits, and more of them.
MAX_PROCESSORS, PARTITIONS_PER_PROCESSOR = 2, 4
ASSIGN_SECONDS = 0.2
HANDOVER_SECONDS = 2


class Coordinator:
    def __init__(self, node: Node, kinds: Sequence[Kind]) -> None:
        self._node = node
        self._members = Members(node)
        self._member = Member(node.new_member_id(), "coordinator")
        self._groups = node.store.partition_groups(range(node.partitions))
        self._processors = [
            GroupProcessor(Executions(node), self._member.id, kinds, CACHE_BYTES)
            for group in self._groups
            for _ in range(_processors_for(group))
        ]

    async def run(self, stopping: asyncio.Event) -> None:
        async def lease() -> None:
            await self._members.join(self._member)

        await retry(lease)
        async with alongside(*(processor.run() for processor in self._processors)):
            async with alongside(every(RENEW_SECONDS, lease), every(ASSIGN_SECONDS, self._assign)):
                await stopping.wait()
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(HANDOVER_SECONDS):
                    await self._hand_over()

    async def _assign(self) -> None:
        me = self._member.id
        alive = sorted({member.id for member in await self._members.alive("coordinator")} | {me})
        shares = []
        for group in self._groups:
            mine = [p for p in group if alive[p % len(alive)] == me]
            used = _processors_for(mine)
            shares += [mine[n::used] if n < used else [] for n in range(_processors_for(group))]
        capacity = CACHE_BYTES / max(1, sum(map(bool, shares)))
        for processor, share in zip(self._processors, shares, strict=True):
            processor.assign(share)
            processor.cache.capacity = capacity
        PARTITIONS_OWNED.set(self._owned())

    async def _hand_over(self) -> None:
        """Go on serving until the others have taken over."""
        for processor in self._processors:
            processor.assign(())
        await self._members.leave(self._member)
        while self._owned() and await self._members.alive("coordinator"):
            await asyncio.sleep(ASSIGN_SECONDS)

    def _owned(self) -> int:
        return len({partition for processor in self._processors for partition in processor.owned})


def _processors_for(partitions: Sequence[int]) -> int:
    return min(MAX_PROCESSORS, max(1, len(partitions) // PARTITIONS_PER_PROCESSOR))
