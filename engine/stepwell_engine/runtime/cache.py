"""Keeps recently used entities in memory, and delivers messages to them."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Collection, Iterable
from math import inf
from typing import Any

from msgspec import MsgspecError

from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Busy, Rejected, Unavailable
from stepwell_engine.runtime.deferral import Deferrals
from stepwell_engine.runtime.entities import Entity, Kind, Turn
from stepwell_engine.runtime.quarantine import quarantine
from stepwell_engine.store import Fields, InboxBatch, Store

log = logging.getLogger("stepwell.coordinator")

YIELD_MS = 100  # Slow steps must not keep the lease from being renewed.
# No entity counts for more of the capacity than this. A larger one would evict every other, whose
# watchers would be forgotten, and then itself.
LARGEST_SHARE = 0.6


class TurnAborted(Exception):
    """An entity raised halfway through a step, so the turn must be thrown away and taken again."""


class EntityCache:
    def __init__(
        self, node: Node, store: Store, kinds: Iterable[Kind], capacity: float, deferrals: Deferrals
    ) -> None:
        """With infinite `capacity`, entities live in memory alone and cannot be read back."""
        self._node = node
        self._store = store
        self._kinds = {kind.prefix: kind for kind in kinds}
        self.capacity = capacity
        self._used = 0
        # By key, least recently used first: the partition, the entity and its size.
        self._saved: OrderedDict[str, tuple[int, Entity, int]] = OrderedDict()
        self._active: dict[str, tuple[int, Entity]] = {}  # Those with unsaved changes.
        # The errors that aborted the turn, by key and message. The message is None for a save.
        self._errors: dict[tuple[str, bytes | None], str] = {}
        self._aborted = False
        self._deferrals = deferrals
        # The slow messages that aborted the turn. They wait for the next one.
        self._postponed: set[tuple[str, bytes]] = set()

    async def deliver(
        self,
        inbound: list[InboxBatch],
        turn: Turn,
        fault: str | None = None,
        *,
        defer: bool = False,
    ) -> None:
        """Deliver each message. Given a `fault`, fail its entity with that cause instead.

        With `defer`, the messages of a busy entity are set aside. Otherwise it is waited for.
        """
        deferrals, waits = self._deferrals, self._deferrals.waits
        finished: set[str] = set()  # Those that have ended a slow step in this turn.
        messages, absent = self._decode(inbound, turn)
        lookups = [(partition, key, None) for key, partition in absent.items()]
        try:
            stored = await self._store.read(lookups) if absent else []
            records = dict(zip(absent, stored, strict=True))
        except Rejected:  # Each is then read alone, so that only the damaged entity fails.
            records = {}
        yielded_at = turn.now
        for partition, key, message, body in messages:
            # A later message might abort the turn, and the slow step would be lost with it.
            postponed = key in finished or (self._postponed and (key, body) in self._postponed)
            if postponed and key not in waits:
                deferrals.hold(partition, key)
            if key in waits:
                deferrals.add(key, body, turn)
                continue
            while True:
                active = self._active.get(key)
                resumed = deferrals.resumed.pop(key, None)
                try:
                    if active:
                        entity: Entity | None = active[1]
                    elif resumed:
                        entity, self._active[key] = resumed, (partition, resumed)
                        finished.add(key)
                    else:
                        if key in absent and key not in records:
                            [records[key]] = await self._store.read([(partition, key, None)])
                        entity = await self._activate(partition, key, records.get(key, {}), message)
                    if self._errors and (reason := self._error_of(key, body)):
                        self._fail(partition, key, body, reason, turn)
                    elif entity and fault:
                        entity.abandon(fault, turn)
                    elif entity and (rest := entity.handle(message, turn)):
                        await rest
                except Busy as busy:
                    if not (defer and (self.capacity == inf or self._node.format.allows(2))):
                        await asyncio.wait([busy.ready])
                        continue
                    self._defer(partition, key, body, busy, turn, changed=bool(active))
                except Unavailable:
                    raise
                except Exception as error:
                    self._contain(partition, key, body, error, turn)
                break
            turn.now = self._node.clock.now()
            if turn.now - yielded_at > YIELD_MS:
                yielded_at = turn.now
                await self._store.now()

    def save(self, turn: Turn) -> None:
        for key, (partition, entity) in self._active.items():
            try:
                size = entity.save(turn)
            except Exception as error:
                log.exception("Could not save %s", key)
                self._abort_turn(key, None, error)
                continue
            if size > self.capacity * LARGEST_SHARE:
                size = int(self.capacity * LARGEST_SHARE)
            if size:
                self._saved[key] = (partition, entity, size)
                self._used += size
        if self._aborted:
            self._aborted = False
            self._evict([key for key in self._active if key in self._saved])
            raise TurnAborted
        self._active.clear()
        self._errors.clear()
        self._postponed.clear()
        while self._used > self.capacity:
            self._used -= self._saved.popitem(last=False)[1][2]

    def forget(self, partitions: Collection[int]) -> None:
        self._evict([key for key, (home, _, _) in self._saved.items() if home in partitions])

    def _evict(self, keys: list[str]) -> None:
        """Entities with unsaved changes are dropped too."""
        self._active.clear()
        for key in keys:
            self._used -= self._saved.pop(key)[2]

    def _decode(
        self, inbound: list[InboxBatch], turn: Turn
    ) -> tuple[list[tuple[int, str, Any, bytes]], dict[str, int]]:
        """The readable messages, and the partition of each entity whose record is needed."""
        messages, absent, opened = [], {}, set()
        for one in inbound:
            partition = one.partition
            for key, body in one.messages:
                try:
                    kind = self._kinds[key[:1]]
                    message = kind.decode(body)
                except (KeyError, MsgspecError, ValueError, RecursionError) as error:
                    self._quarantine_unreadable(partition, key, body, error, turn)
                    continue
                messages.append((partition, key, message, body))
                if type(message) is kind.first_message:
                    opened.add(key)
                elif key not in self._saved and key not in opened:
                    absent[key] = partition
        return messages, absent

    def _quarantine_unreadable(
        self, partition: int, key: str, body: bytes, error: Exception, turn: Turn
    ) -> None:
        """Its entity is failed, since this may be the only answer that it would ever get."""
        log.error("Quarantined an unreadable message to %r: %r", key, error)
        quarantine(turn.batch[partition], key, body, repr(error), turn.now)
        kind = self._kinds.get(key[:1])
        if kind and (message := kind.abandonment(f"Stepwell could not read a message: {error!r}")):
            turn.batch[partition].messages.append((key, message))

    async def _activate(
        self, partition: int, key: str, record: Fields, message: Any
    ) -> Entity | None:
        entity: Entity | None
        if saved := self._saved.pop(key, None):
            _, entity, size = saved
            self._used -= size
        else:
            entity = await self._kinds[key[0]].open(self._node, partition, key, record, message)
        if entity:
            self._active[key] = (partition, entity)
        return entity

    def _defer(
        self, partition: int, key: str, body: bytes, busy: Busy, turn: Turn, *, changed: bool
    ) -> None:
        _, entity = self._active.pop(key, (partition, None))
        self._deferrals.hold(partition, key, busy.ready, entity)
        self._deferrals.add(key, body, turn)
        # What earlier messages changed must be saved with this turn, but not half of a step.
        if changed and self.capacity < inf:
            self._postponed.add((key, body))
            self._aborted = True

    def _contain(self, partition: int, key: str, body: bytes, error: Exception, turn: Turn) -> None:
        log.error("Could not handle a message to %s", key, exc_info=error)
        if key not in self._active or not self._abort_turn(key, body, error):
            self._fail(partition, key, body, repr(error), turn)

    def _abort_turn(self, key: str, body: bytes | None, error: Exception) -> bool:
        """Have the turn repeated from what is stored. False if that cannot help."""
        if helps := self.capacity < inf and (key, body) not in self._errors:
            self._errors[key, body] = repr(error)
            self._aborted = True
        return helps

    def _error_of(self, key: str, body: bytes) -> str | None:
        return self._errors.get((key, body)) or self._errors.get((key, None))

    def _fail(self, partition: int, key: str, body: bytes, reason: str, turn: Turn) -> None:
        quarantine(turn.batch[partition], key, body, reason, turn.now)
        if active := self._active.get(key):
            try:
                active[1].abandon(f"Stepwell could not take the next step: {reason}", turn)
            except Exception:
                log.exception("Could not fail %s either", key)
