"""The commit loop: the one writer of some partitions reads their inboxes, steps and commits."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from math import inf
from typing import NoReturn

from stepwell_engine.errors import Unavailable
from stepwell_engine.loops import back_off, wait_for
from stepwell_engine.metrics import COMMIT_MESSAGES, COMMIT_SECONDS
from stepwell_engine.runtime.cache import EntityCache, TurnAborted
from stepwell_engine.runtime.deferral import DEFERRED, Deferrals
from stepwell_engine.runtime.entities import Kind, Turn
from stepwell_engine.runtime.inbox import InboxReader
from stepwell_engine.runtime.outbox import OUTBOX, OutboxRelay
from stepwell_engine.runtime.ownership import OWNERSHIP, Ownership
from stepwell_engine.runtime.poison import deliver_in_isolation
from stepwell_engine.runtime.posting import Poster
from stepwell_engine.runtime.quarantine import check_format_before_quarantine
from stepwell_engine.store import Fields, InboxBatch
from stepwell_engine.store.batch import Batch
from stepwell_engine.tasks.attempts import close_attempts

RECEIVE_SECONDS = 0.2
VERIFY_MS = 1000
ANNOUNCE_MS = 600_000  # The catalog forgets a queue that is not announced now and then.
MAX_ENTRIES = 32  # Read from each inbox in one turn.
TURN_BYTES = 2 << 20
MESSAGE_BYTES = 1000  # What handling a message costs, beside its own size.


class GroupProcessor:
    def __init__(self, poster: Poster, owner: str, kinds: Sequence[Kind], capacity: float) -> None:
        self.owned: dict[int, Ownership] = {}
        self._node = node = poster.node
        self._owner = owner
        self._known_queues: set[str] = set()
        # One connection for every write, so that a failover cannot go unnoticed.
        self._store = node.store.fork()
        self._deferrals = Deferrals(self._wake, stored=capacity < inf)
        self.cache = EntityCache(node, self._store, kinds, capacity, self._deferrals)
        self._outbox = OutboxRelay(poster, kinds)
        self._wanted: Collection[int] = ()
        self._assigned = asyncio.Event()
        self._verified_at = 0
        self._entries = 1
        self._reader: InboxReader | None = None
        self._reader_is_stale = False
        self.on_loss: Callable[[], object] = lambda: None
        # This is awaited repeatedly while the processor owns no partition.
        self.when_idle: Callable[[], Awaitable[object]] = lambda: wait_for(self._assigned, 1)

    def assign(self, partitions: Collection[int]) -> None:
        """Take these partitions. Others are served until their new owner takes them."""
        self._wanted = partitions
        self._assigned.set()

    async def run(self) -> NoReturn:
        try:
            while True:
                try:
                    await self._serve()
                except Unavailable as outage:
                    self._lose(list(self.owned))  # A commit's fate may be in doubt.
                    await back_off(outage)
        finally:
            self._outbox.cancel()
            self._deferrals.forget(self.owned)
            await self._close_reader()
            await self._store.close()

    async def open_reader(self) -> InboxReader:
        """The reader is valid until the processor's partitions change."""
        await self._close_reader()
        self._reader, self._reader_is_stale = InboxReader(self._node, list(self.owned)), False
        await self._reader.open(self._store)
        return self._reader

    def _wake(self) -> None:
        if self._reader:
            self._reader.wake()

    async def _close_reader(self) -> None:
        if self._reader:
            reader, self._reader = self._reader, None
            await reader.close()

    async def _serve(self) -> None:
        if self._assigned.is_set():
            self._assigned.clear()
            if missing := [p for p in self._wanted if p not in self.owned]:
                records = await self._store.read([(p, OWNERSHIP, None) for p in missing])
                await self.take(dict(zip(missing, records, strict=True)))
        if self.owned and self._node.clock.now() - self._verified_at > VERIFY_MS:
            await self._verify()
        if self._reader_is_stale:
            await self._close_reader()
        if not self.owned:
            await self.when_idle()
            return
        # Notifications wait while a crash count stands, since only the inbox can clear that.
        # It also stands while a slow step is unfinished, which may be what crashes the owners.
        crashed = {
            partition
            for partition, ownership in self.owned.items()
            if ownership.crashes and not self._deferrals.holds(partition)
        }
        waits = self._deferrals.waits  # Only a reader can be woken when one of these is over.
        if (self._node.transport.direct or waits) and not (self._reader or crashed):
            await self.open_reader()
        if waits and self._deferrals.any_over():
            self._wake()
        positions = {partition: ownership.position for partition, ownership in self.owned.items()}
        source = self._reader or self._store
        inbound = await source.receive(positions, self._entries, RECEIVE_SECONDS)
        if crashed:
            await self._clear_crashes(crashed - {one.partition for one in inbound})
        while inbound or self._deferrals.any_over():
            try:
                await self._turn(inbound)
                break
            except TurnAborted:
                self._deferrals.abort_turn()

    async def take(self, records: dict[int, Fields]) -> None:
        """Take partitions, unless their owners have changed since these records were read."""
        nonce = self._node.random.randbytes(8)
        batch, taken = Batch(), {}
        for partition, record in records.items():
            taken[partition] = Ownership(self._owner, nonce, record)
            taken[partition].take(batch[partition])
        if await self._node.commit(batch, self._store):
            lookups = [(p, record, None) for p in records for record in (OUTBOX, DEFERRED)]
            stored = await self._store.read(lookups)
            for partition, outbox, deferred in zip(records, stored[::2], stored[1::2], strict=True):
                self._outbox.resume(partition, outbox)
                self._deferrals.load(partition, deferred)
            self.owned |= taken
            self._entries, self._reader_is_stale = 1, True

    async def _verify(self) -> None:
        previous, self._verified_at = self._verified_at, self._node.clock.now()
        if previous // ANNOUNCE_MS != self._verified_at // ANNOUNCE_MS:
            self._known_queues.clear()
        held = list(self.owned.items())
        records = await self._store.read(
            [(partition, OWNERSHIP, ["fence"]) for partition, _ in held]
        )
        fences = zip(held, records, strict=True)
        self._lose(
            [p for (p, ownership), record in fences if record.get("fence") != ownership.fence]
        )

    async def _clear_crashes(self, empty: Collection[int]) -> None:
        """With an empty inbox, no message can be to blame for the crashes."""
        batch = Batch()
        for partition, ownership in self.owned.items():
            if partition in empty:
                ownership.guard(batch[partition])
                ownership.clear_crashes(batch[partition])
        await self._node.commit(batch, self._store)

    def _lose(self, partitions: list[int]) -> None:
        if partitions:
            self._reader_is_stale = True
            self.cache.forget(set(partitions))
            self._deferrals.forget(partitions)
            for partition in partitions:
                del self.owned[partition]
            self.on_loss()

    async def _turn(self, inbound: list[InboxBatch]) -> None:
        turn = Turn(self._node.clock.now())
        inbound = self._deferrals.begin_turn(inbound, self.owned, turn)
        if any(self.owned[one.partition].isolating for one in inbound):
            for one in inbound:
                ownership = self.owned[one.partition]
                await deliver_in_isolation(self._store, self.cache, ownership, one, turn)
        else:
            await self.cache.deliver(inbound, turn, defer=True)
        self.cache.save(turn)
        await check_format_before_quarantine(self._node, turn.batch)
        if turn.commands:
            self._outbox.store(turn)
        turn.add_notifications()
        for one in inbound:
            self._consume(one, turn.batch)
        sizes = [len(body) for one in inbound for _, body in one.messages]
        self._pace(sum(sizes) + len(sizes) * MESSAGE_BYTES)
        if not self._known_queues.issuperset(turn.batch.pointers):
            await self._announce(turn.batch.pointers)

        with COMMIT_SECONDS.time():
            committed = await self._node.commit(turn.batch, self._store)
        if committed:
            COMMIT_MESSAGES.observe(len(sizes))
            for action in turn.afterwards:
                action()
        else:
            self._lose([p for p in turn.batch if p in self.owned])
            self._verified_at = 0
            self._assigned.clear()  # Take nothing back before the members have been read again.

    def _consume(self, inbound: InboxBatch, batch: Batch) -> None:
        """If neither the messages nor their effects are stored, there is nothing to commit."""
        if inbound.answered:
            close_attempts(batch[inbound.partition], inbound.answered)
        ownership = self.owned[inbound.partition]
        if batch or inbound.position != ownership.position or ownership.crashes:
            ownership.consume(batch[inbound.partition], inbound.position)
            if ownership.crashes and not self._deferrals.holds(inbound.partition):
                ownership.clear_crashes(batch[inbound.partition])

    def _pace(self, size: int) -> None:
        """Read fewer entries after a large turn, so that no commit takes long."""
        if size > TURN_BYTES:
            self._entries = max(1, self._entries // 2)
        elif size < TURN_BYTES // 2:
            self._entries = min(MAX_ENTRIES, self._entries * 2)

    async def _announce(self, queues: Collection[str]) -> None:
        for queue in queues:
            if queue not in self._known_queues:
                await self._node.catalog.announce_queue(queue)
                self._known_queues.add(queue)
