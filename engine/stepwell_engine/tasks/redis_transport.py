"""The transport for a single Redis that is both store and broker.

Pointers are pushed within their commit. A worker's claim is pipelined behind its wait for the
queue's wake-up key, so Redis runs it straight after that commit, and one sync covers both.
"""

from stepwell_engine.broker import Broker
from stepwell_engine.payloads.store import DecodingStore
from stepwell_engine.store import Claimed, Store
from stepwell_engine.store.batch import CATALOG, TAKES, Batch
from stepwell_engine.store.redis import RedisStore, scripts
from stepwell_engine.store.redis.commands import MAX_ITEMS, blocking_seconds, read_claimed
from stepwell_engine.store.redis.connection import Command
from stepwell_engine.tasks.transport import send_to_back


class RedisTransport:
    direct = True

    def __init__(self, broker: Broker) -> None:
        self.broker = broker

    async def commit(self, store: Store, batch: Batch) -> bool:
        batch.pushes = batch.pointers
        return not await store.commit(batch)

    def taker(self, store: Store, holder: str) -> "RedisTaker":
        assert isinstance(store, DecodingStore)
        return RedisTaker(store, holder)

    async def close(self) -> None:
        await self.broker.close()


class RedisTaker:
    def __init__(self, store: DecodingStore, holder: str) -> None:
        assert isinstance(store.inner, RedisStore)
        self._decode = store.decode_claimed
        self._links = store.inner.links.fork()
        self._homes = store.inner.homes
        self._holder = holder
        self._nonce = 1  # It moves on whenever the script has remembered it.
        self._in_doubt = False
        self._more_likely = True

    async def take(self, queues: list[str], limit: int, wait: float) -> list[Claimed]:
        homes, limit = self._homes, min(limit, MAX_ITEMS)
        commands: list[Command] = []
        if not self._more_likely:
            commands.append(("BZPOPMIN", *map(homes.wake_up_key, queues), blocking_seconds(wait)))
        occasion = "repeat" if self._in_doubt else "waited" if commands else ""
        arguments = (homes.namespace, self._holder, self._nonce, limit, occasion, *queues)
        commands.append(("EVALSHA", scripts.TAKE, 1, f"{homes[CATALOG]}:{TAKES}", *arguments))

        self._in_doubt = self._more_likely = True  # If this call fails, its repeat must not wait.
        replies = await self._links.call(homes.queues, commands, writes=True)
        popped, last_queue, reply = replies[-1]
        claimed = await self._decode(read_claimed(reply))
        self._in_doubt, self._more_likely = False, popped >= limit
        if popped or occasion == "repeat":
            self._nonce += 1
            send_to_back(queues, last_queue.decode())
        return claimed

    async def close(self) -> None:
        await self._links.close()
