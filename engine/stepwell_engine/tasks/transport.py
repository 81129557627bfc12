"""How a ready attempt reaches a worker. One transport is chosen when a process connects."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from stepwell_engine.broker import Broker
from stepwell_engine.errors import Unavailable
from stepwell_engine.loops import Batcher, retry
from stepwell_engine.store import Claimed, Store
from stepwell_engine.store.batch import TAKES, Batch
from stepwell_engine.store.pointers import is_pointer, parse_pointer

log = logging.getLogger("stepwell.broker")


class Taker(Protocol):
    """Claims attempts for one holder, one call at a time."""

    async def take(self, queues: list[str], limit: int, wait: float) -> list[Claimed]:
        """Claim up to `limit` attempts, waiting `wait` seconds for the first.

        After Unavailable, the next call returns whatever the failed one claimed. Cancelling a
        call has the same effect. `queues` is rotated in place, so that each gets its turn.
        """

    async def close(self) -> None: ...


class Transport(Protocol):
    broker: Broker  # Where the queues can be inspected and refilled.
    # Whether tasks and results may also travel as notifications. That needs a server that loses
    # a notification only when it loses the listener's connection.
    direct: bool

    async def commit(self, store: Store, batch: Batch) -> bool:
        """Store a batch and queue its attempts. False if an expectation did not hold."""

    def taker(self, store: Store, holder: str) -> Taker: ...

    async def close(self) -> None: ...


class BrokerTransport:
    """Publishes pointers to the broker after their commit."""

    def __init__(self, broker: Broker, *, direct: bool = False) -> None:
        self.broker = broker
        self.direct = direct
        self._publisher: Batcher[dict[str, list[str]], None] = Batcher(self._publish)

    async def commit(self, store: Store, batch: Batch) -> bool:
        if await store.commit(batch):
            return False
        if batch.pointers:
            self._publisher.add(batch.pointers)
        return True

    def taker(self, store: Store, holder: str) -> Taker:
        return BrokerTaker(store, self.broker.fork(), holder)

    async def close(self) -> None:
        self._publisher.cancel()
        await self.broker.close()

    async def _publish(self, additions: list[dict[str, list[str]]]) -> None:
        """The scheduler publishes again any pointers that an outage loses."""
        merged: dict[str, list[str]] = {}
        for pointers in additions:
            for queue, added in pointers.items():
                merged.setdefault(queue, []).extend(added)
        await retry(lambda: self.broker.publish(merged), tries=2)


def holder_of(claim: bytes) -> str:
    return claim.partition(b" ")[0].decode(errors="replace")


def send_to_back(queues: list[str], served: str) -> None:
    if len(queues) > 1 and served in queues:
        turn = queues.index(served) + 1
        queues[:] = queues[turn:] + queues[:turn]


class BrokerTaker:
    """Fetches pointers from the broker, claims their attempts, then acknowledges them."""

    def __init__(self, store: Store, broker: Broker, holder: str) -> None:
        self._store = store
        self._broker = broker
        self._holder = holder
        self._nonce = 0
        self._unclaimed: Sequence[str] = ()
        self._in_doubt: list[bytes] = []  # Claims on those pointers that got no reply.

    async def take(self, queues: list[str], limit: int, wait: float) -> list[Claimed]:
        if not self._unclaimed:
            self._unclaimed = _readable(await self._broker.fetch(queues, limit, wait))
        claimed = []
        if pointers := self._unclaimed:
            claimed = await self._claim(pointers, queues)
            send_to_back(queues, parse_pointer(pointers[-1]).queue)
        with suppress(Unavailable):  # They will come again, and their claims will fail.
            await self._broker.acknowledge()
        self._unclaimed, self._in_doubt = (), []
        return claimed

    async def close(self) -> None:
        await self._broker.close()

    async def _claim(self, pointers: Sequence[str], queues: list[str]) -> list[Claimed]:
        claimed = []
        if self._in_doubt:
            claimed = await self._recover(pointers)
            if not (pointers := await self._still_wanted(pointers, queues)):
                return claimed
        self._nonce += 1
        self._in_doubt.append(claim := f"{self._holder} {self._nonce}".encode())
        return claimed + await self._store.claim(pointers, claim)

    async def _still_wanted(self, pointers: Sequence[str], queues: list[str]) -> list[str]:
        """A queue may have been paused during the outage. Its pointers go back to the broker."""
        wanted, returned = [], dict[str, list[str]]()
        for pointer in pointers:
            if (queue := parse_pointer(pointer).queue) in queues:
                wanted.append(pointer)
            else:
                returned.setdefault(queue, []).append(pointer)
        if returned:
            with suppress(Unavailable):  # The scheduler publishes again any that are lost.
                await self._broker.publish(returned)
        return wanted

    async def _recover(self, pointers: Sequence[str]) -> list[Claimed]:
        """Void the claims that got no reply, and return what they took.

        One could otherwise land after its attempt was queued again, and hold it for nobody.
        """
        batch, voids = Batch(), dict.fromkeys(map(bytes.decode, self._in_doubt), b"void")
        for pointer in pointers:
            batch[parse_pointer(pointer).partition].records[TAKES] = {**voids}
        await self._store.commit(batch)
        return [one for claim in self._in_doubt for one in await self._store.claim(pointers, claim)]


def _readable(messages: list[str]) -> list[str]:
    pointers = [message for message in messages if is_pointer(message)]
    if strays := len(messages) - len(pointers):
        log.error("Dropped %d broker messages that point at no task", strays)
    return pointers
