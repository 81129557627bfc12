"""Removes a closed execution from the store in one commit, and its Map Runs in small steps.

That commit detaches its Map Runs: each gets an entry `<key> <nonce>` in the DETACHED index of its
parent's partition, which stays until it is gone. Each step is safe to interrupt, to repeat and to
run in two places at once. It reads, checks that the entry still stands, and commits only if what
it read is unchanged. So a slow step cannot remove what a redrive has brought back since.
"""

from collections.abc import Iterable, Sequence

from stepwell_engine.cluster.node import Node
from stepwell_engine.executions.archived import RESTORED, summarize
from stepwell_engine.executions.attributes import unindex_attributes
from stepwell_engine.executions.records import LISTING, listing_entry, pages_record, read_start
from stepwell_engine.maprun.fences import change_fence
from stepwell_engine.maprun.reading import run_keys
from stepwell_engine.maprun.records import (
    MAP_RUNS,
    Head,
    Page,
    call_record,
    items_record,
    read_head,
    read_page,
)
from stepwell_engine.store import Fields, Span
from stepwell_engine.store.batch import Batch, Writes

DETACHED = "detached-map-runs"
RUNS_PER_STEP = 16  # In each partition.
# What a removal must have read of a record. The head of one that succeeded may be left out.
REMOVAL_FIELDS = ("start", "head")


def remove_execution(
    node: Node, writes: Writes, key: str, record: Fields, entry: str | None, runs: Sequence[str]
) -> None:
    """The commit is refused if it has been redriven or replaced since `record` was read."""
    writes.expects += [(key, name, record[name]) for name in REMOVAL_FIELDS if name in record]
    writes.drops += (key, pages_record(key))
    if RESTORED in record:
        change_fence(node, writes, key)
    if entry:
        writes.index(LISTING, entry, present=False)
    if "start" in record:
        unindex_attributes(node, writes, key, read_start(record["start"]).attributes or {})
    detach(node, writes, key, runs)


def detach(node: Node, writes: Writes, key: str, runs: Iterable[str]) -> None:
    for run in runs:
        writes.index(MAP_RUNS, f"{key} {run}", present=False)
        writes.index(DETACHED, f"{run} {node.random.randbytes(6).hex()}")


async def remove_detached(node: Node, spans: Sequence[Span] | None = None) -> bool:
    """Take a step on some detached Map Runs. False if none is left, bar those still stopping."""
    spans = spans or [Span(partition, DETACHED, "") for partition in range(node.partitions)]
    progressed = False
    for span, entries in zip(spans, await node.store.scan(spans, RUNS_PER_STEP), strict=True):
        for entry in entries:
            progressed |= await _remove_next(node, Span(span.partition, DETACHED, entry))
    return progressed


async def _remove_next(node: Node, mark: Span) -> bool:
    """Remove a page of children or, after the last, the Map Run."""
    key = mark.prefix.partition(" ")[0]
    partition, items, batch = node.partition_of(key), items_record(key), Batch()
    lookups = [(partition, key, ["head", RESTORED]), (partition, items, ["removed"])]
    run, progress = await node.store.read(lookups)
    head = read_head(run["head"]) if "head" in run else None
    if head and head.phase != "closed":
        return False
    number = int(progress.get("removed", 0))
    [pages] = await node.store.read([(partition, items, [f"p/{number}"])])
    page = read_page(pages[f"p/{number}"]) if head and pages else None
    children = await _children_removed(node, head, page) if head and page else Batch()
    if not any(await node.store.scan([mark], 1)) or not await node.commit(children):
        return True
    writes = batch[partition]
    writes.expects += [(key, name, run.get(name, False)) for name in ("head", RESTORED)]
    writes.expects.append((items, "removed", progress.get("removed", False)))
    if page:
        writes.records[items] = dict.fromkeys(page_fields(number, page))
        writes.put(items, "removed", b"%d" % (number + 1))
    else:
        writes.drops += (items, call_record(key), key)
        change_fence(node, writes, key)
    if await node.commit(batch) and not page:
        batch = Batch()
        batch[mark.partition].index(DETACHED, mark.prefix, present=False)
        await node.commit(batch)
    return True


def page_fields(number: int, page: Page) -> list[str]:
    """A page's own field in the items' record, and all that its children can have there."""
    children = range(page.first, page.first + len(page.items))
    return [f"p/{number}", *(f"{kind}/{child}" for child in children for kind in "if")]


def started_children(head: Head, page: Page) -> list[str]:
    numbers = range(page.first, min(page.first + len(page.items), head.started))
    return [head.plan.child_key(number) for number in numbers]


async def _children_removed(node: Node, head: Head, page: Page) -> Batch:
    batch, keys = Batch(), started_children(head, page)
    lookups = [(node.partition_of(key), key, [*REMOVAL_FIELDS, RESTORED]) for key in keys]
    records = await node.store.read(lookups) if keys else []
    runs = await run_keys(node, keys)
    for (partition, key, _), record in zip(lookups, records, strict=True):
        if record or key in runs:
            outcome = closed.outcome if (closed := summarize(record)) else None
            entry = listing_entry(key, outcome.status, outcome.stopped_at) if outcome else None
            batch[partition].expects.append((key, RESTORED, record.get(RESTORED, False)))
            remove_execution(node, batch[partition], key, record, entry, runs.get(key, ()))
    for partition in sorted({lookup[0] for lookup in lookups}):
        change_fence(node, batch[partition], head.plan.key)
    return batch
