"""Revokes expired leases, and fails or requeues the attempts that their holders had claimed.

A lease has run out once the reaper has watched it go unrenewed for its whole length. That is timed
on the reaper's own monotonic clock, so neither an outage nor a step of the store's clock shortens
it. A worker relies on this: it freezes its handlers before that long has passed.
"""

import asyncio
import logging
from functools import partial
from math import inf
from typing import NamedTuple, NoReturn

from stepwell_engine.cluster.members import LEASES, ROLES, Member, Members
from stepwell_engine.cluster.node import Node
from stepwell_engine.express.unowned import sweep_unowned
from stepwell_engine.loops import alongside, every
from stepwell_engine.runtime.quarantine import check_format_before_quarantine, quarantine_task
from stepwell_engine.store.batch import CATALOG, CLAIMS, TASKS, Batch
from stepwell_engine.store.records import readable
from stepwell_engine.tasks import attempts
from stepwell_engine.tasks.direct import DIRECT_CLAIM
from stepwell_engine.tasks.orphans import settle_orphan
from stepwell_engine.tasks.transport import holder_of

log = logging.getLogger("stepwell.scheduler")

POLL_SECONDS = 0.25
OUTAGE_SECONDS = 1.5  # A longer silence from the store may have kept members from renewing too.
CLAIMS_SECONDS = 1
UNOWNED_SECONDS = 5
CLAIMS_PER_COMMIT = 100


class _Lease(NamedTuple):
    until: int  # Each renewal changes this.
    seconds: float
    unchanged_since: float


class Reaper:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._members = Members(node)
        self._time = asyncio.get_running_loop().time
        self._heard_at = self._swept_at = -inf
        self._leases: dict[str, _Lease] = {}

    async def run(self) -> NoReturn:
        async with alongside(every(UNOWNED_SECONDS, partial(sweep_unowned, self._node))):
            await every(POLL_SECONDS, self.reap)

    async def reap(self) -> None:
        asked_at = self._time()
        if any(asked_at - one.unchanged_since > OUTAGE_SECONDS for one in self._leases.values()):
            await self._check_writable()
        listed = await self._members.listed(*ROLES)
        now = self._time()
        if now - self._heard_at > OUTAGE_SECONDS:
            self._leases = {
                id: one._replace(unchanged_since=now) for id, one in self._leases.items()
            }
        self._heard_at = now
        leases = {}
        for member in listed:
            lease = await self._lease_of(member, now)
            if lease.until != member.until:
                lease = _Lease(member.until, lease.seconds, now)
            self._leases[member.id] = lease
            # A worker that is too old starts again without its lease, and then stops at the check.
            too_old = self._node.format.allows(member.format + 1)
            if too_old or asked_at - lease.unchanged_since > lease.seconds:
                log.warning("The %s %s has lost its lease", member.role, member.id)
                await self._members.leave(member, if_unchanged=True)
            else:
                leases[member.id] = lease
        # A process that lost its lease while paused can still claim, so also check periodically.
        if self._leases.keys() - leases.keys() or now - self._swept_at > CLAIMS_SECONDS:
            await self._settle_orphans()
            self._swept_at = now
        self._leases = leases

    async def _check_writable(self) -> None:
        """A store that answers reads may still be refusing renewals, which is an outage too."""
        batch = Batch()
        batch[CATALOG].put(LEASES, "checked", b"%d" % self._node.clock.now())
        await self._node.commit(batch)

    async def _lease_of(self, member: Member, now: float) -> _Lease:
        if known := self._leases.get(member.id):
            return known
        return _Lease(member.until, await self._members.lease_ms(member) / 1000, now)

    async def _settle_orphans(self) -> None:
        partitions = await self._members.partitions_in_use()
        claims = await self._node.store.read([(p, CLAIMS, None) for p in partitions])
        # A process joins before it claims, so reading members second cannot miss a live holder.
        holders = {member.id for member in await self._members.listed("worker", "api")}
        for partition, held in zip(partitions, claims, strict=True):
            # An API settles its own direct dispatches. Until then, their claims hold timeouts back.
            orphans = [
                (name, claim)
                for name, claim in held.items()
                if holder_of(claim) not in holders and not claim.endswith(DIRECT_CLAIM)
            ]
            for at in range(0, len(orphans), CLAIMS_PER_COMMIT):
                await self._settle(partition, dict(orphans[at : at + CLAIMS_PER_COMMIT]))

    async def _settle(self, partition: int, orphans: dict[str, bytes]) -> None:
        [tasks] = await self._node.store.read([(partition, TASKS, list(orphans))])
        registered = await self._node.catalog.handlers.all()
        batch, now = Batch(), self._node.clock.now()
        writes = batch[partition]
        decoded = readable(tasks, attempts.read_task)
        for name, claim in orphans.items():
            writes.expects.append((CLAIMS, name, claim))
            writes.put(CLAIMS, name, None)
            if task := decoded.get(name):
                settle_orphan(batch, partition, task, holder_of(claim), registered, now)
            elif name in tasks:
                quarantine_task(writes, name, tasks[name], now)
        await check_format_before_quarantine(self._node, batch)
        await self._node.commit(batch)
