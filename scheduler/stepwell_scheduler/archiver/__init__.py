"""Moves closed executions from the store to the archive. It imports the engine and `retention`.

One scheduler at a time does this, under a lease. The lease only saves work: the archive's serial
number and the store's expectations keep two archivers from doing harm.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from msgspec import Struct

from stepwell_engine.archive import Archive
from stepwell_engine.archive.rows import MINUTE, Query
from stepwell_engine.cluster.archiving import adopt_archive, archive_of
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Unavailable
from stepwell_engine.executions.names import add_names, grow, sight
from stepwell_engine.executions.records import execution_key, has_unique_name
from stepwell_engine.loops import alongside, back_off, every
from stepwell_engine.metrics.instruments import Gauge
from stepwell_engine.store.batch import Batch
from stepwell_scheduler.archiver.moving import REACHABLE, Mover

log = logging.getLogger("stepwell.scheduler")

SWEEP_SECONDS = 0.5
FAULT_SECONDS = 5
RENEW_SECONDS, LEASE_MS = 2, 6000
ROWS_PER_READ = 1000

LAG = Gauge("stepwell_archive_lag_seconds", "How long since all closed executions were archived.")


class Lease(Struct, frozen=True):
    holder: str
    until: int
    names_until: int  # The store knows the name of every execution that was archived before this.


class Archiver:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._id = node.new_member_id()
        self._leases = node.catalog.table("archiver", Lease)
        self._lease: Lease | None = None
        self._names_checked = False
        self._mover: Mover | None = None
        self._swept_at = self._families_swept_at = node.clock.now()

    async def run(self) -> NoReturn:
        while not (self._node.archive and self._node.format.allows(2)):
            await asyncio.sleep(RENEW_SECONDS if self._node.archive else 3600)
        async with alongside(every(RENEW_SECONDS, self._renew), self._repeat(self._move_families)):
            await self._repeat(self.sweep)

    async def _renew(self) -> None:
        now = self._node.clock.now()

        def renewed(old: Lease | None, _: Batch) -> Lease:
            # A lease that ends far ahead is from before the clock was set back.
            if old and old.holder != self._id and now < old.until < now + 2 * LEASE_MS:
                return old
            self._names_checked &= old == self._lease
            names_until = old.names_until if old and not self._names_checked else now
            return Lease(self._id, now + LEASE_MS, names_until)

        if self._holds_lease():
            LAG.set(max(0, now - min(self._swept_at, self._families_swept_at)) / 1000)
        else:
            self._swept_at = self._families_swept_at = now
            for gauge in (LAG, REACHABLE):
                gauge.series.clear()
        self._lease = await self._leases.update("lease", renewed)

    def _holds_lease(self) -> bool:
        return self._lease is not None and self._lease.holder == self._id

    async def _repeat(self, duty: Callable[[], Awaitable[None]]) -> NoReturn:
        """Whatever goes wrong here, the scheduler's timers must go on."""
        while True:
            try:
                if self._holds_lease():
                    await duty()
            except Unavailable as outage:
                REACHABLE.set(0)
                await back_off(outage)
            except Exception:
                log.exception("Could not archive")
                await asyncio.sleep(FAULT_SECONDS)
            await asyncio.sleep(SWEEP_SECONDS)

    async def sweep(self) -> None:
        node, began = self._node, self._node.clock.now()
        assert node.archive
        await adopt_archive(node, node.archive)
        archive = await archive_of(node)
        assert archive
        await archive.serial()  # An outage must show even while nothing closes.
        if self._lease and not self._names_checked:
            await self._check_names(archive, self._lease.names_until - MINUTE)
            self._names_checked = True
        self._mover = self._mover or Mover(node, archive)
        await self._mover.sweep()
        self._swept_at = began
        REACHABLE.set(1)

    async def _move_families(self) -> None:
        began = self._node.clock.now()
        if self._mover is None or await self._mover.move_families():
            self._families_swept_at = began

    async def _check_names(self, archive: Archive, since: int) -> None:
        """A store that was restored from a backup lacks the names that were archived after it."""
        node, before = self._node, None
        machines = {machine.id for machine in (await node.catalog.machines.all()).values()}
        while rows := await archive.search(Query(since=since), ROWS_PER_READ, before):
            keys = [execution_key(row.machine, row.name) for row in rows if row.machine in machines]
            keys = list(filter(has_unique_name, keys))
            sightings = await sight(node, keys)
            lacking = [key for key, one in zip(keys, sightings, strict=True) if one.hour is None]
            full = await add_names(node, batch := Batch(), lacking, node.clock.now())
            if await node.commit(batch):
                await grow(node, full)
                before = rows[-1].at, rows[-1].name, rows[-1].machine
