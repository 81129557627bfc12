"""Admits a Map Run's children, each once, however late a commit lands.

A child's record refuses a second admission, but it is removed within seconds when there is an
archive. That removal changes a fence in the child's partition. An admission reads the fence
before it finds that the children are still wanted, and expects it to be unchanged.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from stepwell_engine.cluster.node import Node
from stepwell_engine.executions.admission import Launch, store_launch
from stepwell_engine.maprun.records import Plan
from stepwell_engine.store.batch import Batch, Writes

FENCES = "names:children"  # Like the filter of archived names, it is never encrypted.

Fences: TypeAlias = Mapping[int, tuple[str, str, bytes | bool]]  # An expectation, by partition.


async def read_fences(node: Node, plan: Plan, keys: Iterable[str]) -> Fences:
    field, partitions = _field(plan), sorted(set(map(node.partition_of, keys)))
    found = await node.store.read([(partition, FENCES, [field]) for partition in partitions])
    return {
        partition: (FENCES, field, fields.get(field, False))
        for partition, fields in zip(partitions, found, strict=True)
    }


def change_fence(node: Node, writes: Writes, plan: Plan) -> None:
    writes.put(FENCES, _field(plan), node.random.randbytes(6).hex().encode())


async def admit(node: Node, launches: list[Launch], fences: Fences) -> bool:
    """False if a fence has changed or a child exists. On a Cluster, others may have started."""
    batch = Batch()
    for launch in launches:
        batch[launch.partition].expects.append((launch.key, "start", False))
        store_launch(node, batch[launch.partition], launch)
    for partition, writes in batch.items():
        writes.expects.append(fences[partition])
    return await node.commit(batch)


def _field(plan: Plan) -> str:
    """Map Runs share 256 fences. So none need expire, and one seldom delays another."""
    return plan.group[:2]
