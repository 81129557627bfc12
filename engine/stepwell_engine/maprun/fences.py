"""Refuses a commit that would start or restore a record after it has been removed.

A paused process or a slow network can deliver a commit long after it was repeated. A record refuses
a second write, but with an archive it is removed within seconds. So that removal changes a fence in
its partition. A writer reads the fence, then finds that its write is still wanted, and expects the
fence to be unchanged. A Map Run's key names the fence of its children too.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias
from zlib import crc32

from stepwell_engine.cluster.node import Node
from stepwell_engine.store.batch import Batch, Writes

FENCES = "names:fences"  # Like the filter of archived names, it is never encrypted.

Fences: TypeAlias = Mapping[int, tuple[str, str, bytes | bool]]  # An expectation, by partition.


async def read_fences(node: Node, key: str, partitions: Iterable[int]) -> Fences:
    field, wanted = _field(key), sorted(set(partitions))
    found = await node.store.read([(partition, FENCES, [field]) for partition in wanted])
    return {
        partition: (FENCES, field, fields.get(field, False))
        for partition, fields in zip(wanted, found, strict=True)
    }


async def commit_fenced(node: Node, batch: Batch, fences: Fences) -> bool:
    for partition, writes in batch.items():
        writes.expects.append(fences[partition])
    return await node.commit(batch)


def change_fence(node: Node, writes: Writes, key: str) -> None:
    if node.archive:  # Without one, records are kept for the whole retention.
        writes.put(FENCES, _field(key), node.random.randbytes(6).hex().encode())


def _field(key: str) -> str:
    """Keys share 256 fences. So none need expire, and one key seldom delays another."""
    return str(crc32(key.encode()) >> 24)
