"""Copies closed executions to the archive in batches, and only then removes them from the store."""

import asyncio
import logging
from collections.abc import Sequence

from msgspec import Struct

from stepwell_engine.archival.families import Incomplete, members_of, read_bundles
from stepwell_engine.archive import Archive
from stepwell_engine.archive.rows import Member, Row
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Unavailable
from stepwell_engine.executions.archived import RESTORED, Bundle, root_of, row_of, seal, summarize
from stepwell_engine.executions.listing import machine_spans
from stepwell_engine.executions.names import add_names, grow
from stepwell_engine.executions.records import (
    LISTING,
    STATUS_CODES,
    has_unique_name,
    listed_at,
    listed_key,
    listing_entry,
    pages_record,
)
from stepwell_engine.executions.signalling import TALLY
from stepwell_engine.maprun.removal import REMOVAL_FIELDS, remove_execution
from stepwell_engine.metrics.instruments import Counter, Gauge
from stepwell_engine.store import Fields
from stepwell_engine.store.batch import Batch
from stepwell_scheduler.retention.watermark import Watermark

log = logging.getLogger("stepwell.scheduler")

DELAY_MS = 1000  # Callers that wait for a close, or ask just after it, are served by the store.
BATCH_ROWS, BATCH_BYTES = 1024, 16 << 20
READ_ROWS, READ_BYTES = 128, 4 << 20
MAX_BYTES = 512 << 20  # PostgreSQL takes no row of a gigabyte.
MAX_FAMILIES = 1000

REACHABLE = Gauge("stepwell_archive_reachable", "1 if the latest use of the archive succeeded.")
ARCHIVED = Counter("stepwell_executions_archived", "Executions moved to the archive.")


class Closed(Struct, frozen=True, gc=False):
    key: str
    entry: str
    record: Fields  # What a removal needs of it.
    runs: list[str]
    row: Row


class Mover:
    def __init__(self, node: Node, archive: Archive) -> None:
        self._node = node
        self._archive = archive
        self._watermark = Watermark(node)
        self._writing = asyncio.Lock()  # Two writes at once would only refuse each other.
        self._per_read = 1
        self._families: dict[str, Fields] = {}  # The records of those that wait, by listing entry.
        self._unfit: set[str] = set()  # Entries that stay in the store until they expire.
        ARCHIVED.labels()

    async def sweep(self) -> None:
        """Move all that had closed a moment ago. Those with Map Runs are only noted."""
        node, before = self._node, self._node.clock.now() - DELAY_MS
        running = STATUS_CODES["RUNNING"]
        spans = [span for span in await machine_spans(node) if span.prefix[-2] != running]
        while spans:
            depth = max(1, BATCH_ROWS // len(spans))
            found = await node.store.scan(spans, depth)
            due = [[one for one in entries if listed_at(one) < before] for entries in found]
            spans = [
                span._replace(after=entries[-1])
                for span, entries in zip(spans, due, strict=True)
                if len(entries) == depth
            ]
            entries = [one for some in due for one in some]
            entries = [
                one for one in entries if one not in self._families and one not in self._unfit
            ]
            while entries:
                entries = await self._move(entries)

    async def move_families(self) -> bool:
        """Move executions that have Map Runs. Returns whether none had to be left for later."""
        all_moved = True
        for entry, record in list(self._families.items()):
            # Until the watermark has passed its close, a message may be on its way to a Map Run.
            if await self._watermark.read() <= listed_at(entry):
                all_moved = False
                continue
            try:
                await self._copy_members(entry, record)
                await self._move([entry], record)
            except Incomplete:
                all_moved = False
            finally:
                del self._families[entry]
        return all_moved

    async def _move(self, entries: list[str], family: Fields | None = None) -> list[str]:
        """Move one batch, and return the rest. `family` is the record whose members are copied."""
        async with self._writing:
            serial, size = await self._archive.serial(), 0
            closed: list[Closed] = []
            rest = entries
            while rest and size < BATCH_BYTES and len(closed) < BATCH_ROWS:
                some, rest = rest[: self._per_read], rest[self._per_read :]
                read = await self._read(some, family)
                closed += read
                size += (added := sum([len(one.row.data) for one in read]))
                fits = READ_BYTES * len(some) // (added + 1)
                self._per_read = max(1, min(READ_ROWS, 4 * self._per_read, fits))
            if closed and not await self._archive.put(serial, [one.row for one in closed]):
                return entries
        if closed:
            REACHABLE.set(1)  # The first sweep after an outage can be long.
        await self._remove(closed)
        return rest

    async def _read(self, entries: list[str], family: Fields | None) -> list[Closed]:
        keys, found = list(map(listed_key, entries)), []
        for entry, key, bundle in zip(
            entries, keys, await read_bundles(self._node, keys), strict=True
        ):
            record = bundle.records[key]
            try:
                if not record:
                    await self._unlist(key, entry)
                elif await self._is_awaited(entry, key, bundle):
                    continue
                elif bundle.runs and _identity(record) != family:
                    if len(self._families) < MAX_FAMILIES:
                        self._families[entry] = _identity(record)
                elif closed := self._closed(entry, key, bundle):
                    found.append(closed)
            except Unavailable:
                raise
            except Exception:
                log.exception("%s cannot be archived, and stays in the store", key)
                self._unfit.add(entry)
        return found

    def _closed(self, entry: str, key: str, bundle: Bundle) -> Closed | None:
        """None if it has been redriven or replaced since it was listed."""
        record = bundle.records[key]
        if not (closed := summarize(record)):
            return None
        if listing_entry(key, closed.outcome.status, closed.outcome.stopped_at) != entry:
            return None
        if len(data := seal(self._node, key, bundle)) > MAX_BYTES:
            raise ValueError(f"It takes {len(data)} bytes")
        guards = {name: record[name] for name in (*REMOVAL_FIELDS, RESTORED) if name in record}
        if closed.outcome.status == "SUCCEEDED":
            del guards["head"]  # It is final, so there is no need to send it back to be compared.
        return Closed(key, entry, guards, bundle.runs, row_of(self._node, key, closed, data))

    async def _is_awaited(self, entry: str, key: str, bundle: Bundle) -> bool:
        """Whether a message that needs its record may still be unread.

        That is the one for which it was restored, or a signal that a redrive could take.
        """
        since = int(bundle.records[key].get(RESTORED, 0))
        is_final = entry.split(" ")[1] == STATUS_CODES["SUCCEEDED"]
        if not is_final and TALLY in bundle.records[pages_record(key)]:
            since = max(since, listed_at(entry))
        return bool(since) and await self._watermark.read() <= since + DELAY_MS

    async def _unlist(self, key: str, entry: str) -> None:
        batch, partition = Batch(), self._node.partition_of(key)
        batch[partition].expects.append((key, "start", False))
        batch[partition].index(LISTING, entry, present=False)
        await self._node.commit(batch)

    async def _remove(self, closed: list[Closed]) -> None:
        node = self._node
        while closed:
            batch = Batch()
            for one in closed:
                writes = batch[node.partition_of(one.key)]
                remove_execution(node, writes, one.key, one.record, one.entry, one.runs)
            named = [one.key for one in closed if has_unique_name(one.key)]
            latest = max(node.clock.now(), *(one.row.at for one in closed))
            full = await add_names(node, batch, named, latest)
            if await node.commit(batch):
                ARCHIVED.labels().inc(len(closed))
                return await grow(node, full)
            closed = await self._unchanged(closed)
        return None

    async def _unchanged(self, closed: list[Closed]) -> list[Closed]:
        lookups = [(self._node.partition_of(one.key), one.key, list(one.record)) for one in closed]
        pairs = zip(closed, await self._node.store.read(lookups), strict=True)
        return [one for one, record in pairs if record == one.record]

    async def _copy_members(self, entry: str, record: Fields) -> None:
        key = listed_key(entry)
        [bundle] = await read_bundles(self._node, [key])
        members, size = list[Member](), 0
        async for member in members_of(self._node, bundle.runs):
            members.append(member)
            size += len(member.data)
            if len(members) >= BATCH_ROWS or size >= BATCH_BYTES:
                await self._put_members(entry, record, members)
                members, size = [], 0
        await self._put_members(entry, record, members)

    async def _put_members(self, entry: str, record: Fields, members: Sequence[Member]) -> None:
        node, key = self._node, listed_key(entry)
        root = root_of(key, listed_at(entry))
        async with self._writing:
            while members:
                serial = await self._archive.serial()
                [now] = await node.store.read([(node.partition_of(key), key, REMOVAL_FIELDS)])
                if now != record:
                    raise Incomplete(key)
                if await self._archive.put_members(serial, root, members):
                    return


def _identity(record: Fields) -> Fields:
    return {name: record[name] for name in REMOVAL_FIELDS if name in record}
