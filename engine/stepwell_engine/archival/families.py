"""An execution's family is its Map Runs, their children, and so on down.

It moves as a whole once the execution has closed, so a running execution never needs the archive.
Each Map Run, each page of its items and each child is a member there.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from itertools import count

from stepwell_engine.archive import Archive
from stepwell_engine.archive.rows import Member
from stepwell_engine.cluster.node import Node
from stepwell_engine.executions.archived import (
    RESTORED,
    Bundle,
    child_member,
    seal,
    summarize,
    unseal,
)
from stepwell_engine.executions.attributes import index_attributes
from stepwell_engine.executions.records import LISTING, is_map_child, listing_entry, pages_record
from stepwell_engine.maprun.fences import commit_fenced, read_fences
from stepwell_engine.maprun.reading import run_keys
from stepwell_engine.maprun.records import (
    MAP_RUNS,
    Head,
    call_record,
    items_record,
    read_head,
    read_page,
)
from stepwell_engine.maprun.removal import DETACHED, page_fields, remove_detached, started_children
from stepwell_engine.store import Fields, Span
from stepwell_engine.store.batch import Batch, Writes

CHILDREN_PER_READ = 32  # Each may have a long history.
WAIT_SECONDS = 0.1


class Incomplete(Exception):
    """Part of the family is still stopping, or has been removed."""


async def read_bundles(node: Node, keys: Sequence[str]) -> list[Bundle]:
    """Executions as the store has them. The record of one that is absent is empty."""
    # The history is read first, so that it is whole if the record is still there.
    names = [(pages_record(key), key) for key in keys]
    lookups = [(node.partition_of(pair[1]), name, None) for pair in names for name in pair]
    found = await node.store.read(lookups)
    runs = await run_keys(node, keys)
    return [
        Bundle({key: record, pages: history}, runs.get(key, []))
        for (pages, key), history, record in zip(names, found[::2], found[1::2], strict=True)
    ]


async def members_of(node: Node, runs: Sequence[str]) -> AsyncIterator[Member]:
    """Read these Map Runs from the store, and all that is below them. Raises Incomplete."""
    for key in runs:
        partition, items, call = node.partition_of(key), items_record(key), call_record(key)
        run, calls = await node.store.read([(partition, key, None), (partition, call, None)])
        if "head" not in run or (head := read_head(run["head"])).phase != "closed":
            raise Incomplete(key)
        for number in count():
            [found] = await node.store.read([(partition, items, [f"p/{number}"])])
            if not found:
                break
            page = read_page(found[f"p/{number}"])
            [fields] = await node.store.read([(partition, items, page_fields(number, page))])
            yield Member(name := f"{key}/{number}", seal(node, name, Bundle({items: fields})))
            children, optional = started_children(head, page), _unsuccessful(head, fields)
            async for member in _children(node, children, optional):
                yield member
        yield Member(key, seal(node, key, Bundle({key: run, call: calls})))


async def _children(node: Node, keys: list[str], optional: set[str]) -> AsyncIterator[Member]:
    for some in _slices(keys):
        for key, bundle in zip(some, await read_bundles(node, some), strict=True):
            if closed := summarize(bundle.records[key]):
                yield child_member(node, key, closed, seal(node, key, bundle))
                async for member in members_of(node, bundle.runs):
                    yield member
            elif bundle.records[key] or key not in optional:
                raise Incomplete(key)


def _unsuccessful(head: Head, page: Fields) -> set[str]:
    """Only these children may lack a record: one that could not be started counts as failed."""
    return {head.plan.child_key(int(name[2:])) for name in page if name.startswith("f/")}


async def restore_runs(node: Node, archive: Archive, at: int, parent: str, runs: list[str]) -> None:
    """Put back Map Runs whose root closed at this time, and all below them. Raises Incomplete.

    Nothing that is in the store is overwritten, so it is safe to repeat.
    """
    for key in runs:
        await _RunRestorer(node, archive, at, key).restore(parent)


class _RunRestorer:
    def __init__(self, node: Node, archive: Archive, at: int, key: str) -> None:
        self._node, self._archive, self._at, self._key = node, archive, at, key
        self._optional: set[str] = set()

    async def restore(self, parent: str) -> None:
        node, key, home = self._node, self._key, self._node.partition_of(parent)
        while any(await node.store.scan([leaving := Span(home, DETACHED, f"{key} ")], 1)):
            if not await remove_detached(node, [leaving]):
                await asyncio.sleep(WAIT_SECONDS)
        run = (await self._fetch([key]))[key]
        head, children, batch = read_head(run.records[key]["head"]), list[str](), Batch()
        batch[home].index(MAP_RUNS, f"{parent} {key}")  # By this, an unfinished one is cleared up.
        await node.commit(batch)
        for number in range(head.extent.pages if head.extent else 0):
            [page] = (await self._fetch([f"{key}/{number}"])).values()
            fields = page.records[items_record(key)]
            children += started_children(head, read_page(fields[f"p/{number}"]))
            self._optional |= _unsuccessful(head, fields)
            await self._put_back({key: page}, _write_records)
        await self._put_back({key: run}, partial(write_bundle, node))
        for keys in _slices(children):
            bundles = await self._fetch(keys)
            for child, bundle in bundles.items():
                await restore_runs(node, self._archive, self._at, child, bundle.runs)
            await self._put_back(bundles, partial(write_bundle, node))

    async def _fetch(self, keys: list[str]) -> dict[str, Bundle]:
        found = (await self._archive.members(keys, self._at))[1]
        if lacking := set(keys) - {member.key for member in found} - self._optional:
            raise Incomplete(min(lacking))
        return {member.key: unseal(self._node, member.key, member.data) for member in found}

    async def _put_back(
        self, bundles: dict[str, Bundle], write: Callable[[Writes, str, Bundle], None]
    ) -> None:
        """Write the bundles of those executions or Map Runs that the store lacks."""
        node = self._node
        lookups = [(node.partition_of(key), key, ["head"]) for key in bundles]
        while True:
            batch, found = Batch(), await node.store.read(lookups)
            for (partition, key, _), record in zip(lookups, found, strict=True):
                if not record:
                    write(batch[partition], key, bundles[key])
            fences = await read_fences(node, self._key, batch)
            await self._fetch([self._key])  # A later close would have replaced these members.
            if await commit_fenced(node, batch, fences):
                return


def write_bundle(node: Node, writes: Writes, key: str, bundle: Bundle) -> None:
    _write_records(writes, key, bundle)
    writes.put(key, RESTORED, b"%d" % node.clock.now())
    if closed := summarize(bundle.records[key]):
        writes.index(LISTING, listing_entry(key, closed.outcome.status, closed.outcome.stopped_at))
        if not is_map_child(key):
            index_attributes(node, writes, key, closed.start.attributes or {})


def _write_records(writes: Writes, key: str, bundle: Bundle) -> None:
    writes.expects += [(key, "start", False), (key, "head", False)]
    for name, fields in bundle.records.items():
        writes.records[name] = dict(fields)


def _slices(keys: list[str]) -> list[list[str]]:
    return [keys[at : at + CHILDREN_PER_READ] for at in range(0, len(keys), CHILDREN_PER_READ)]
