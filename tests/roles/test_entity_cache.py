"""Which entities a coordinator keeps in memory."""

from types import SimpleNamespace

from stepwell_engine.connect import embed
from stepwell_engine.runtime.cache import EntityCache
from stepwell_engine.runtime.deferral import Deferrals
from stepwell_engine.runtime.entities import Kind, Turn
from stepwell_engine.store import InboxBatch


async def test_one_oversized_entity_stays_and_evicts_no_small_one():
    opened = []

    async def open_entity(node, partition, key, record, size):
        opened.append(key)
        return SimpleNamespace(handle=lambda *_: None, save=lambda _: size)

    async with embed(":memory:") as node:
        deferrals = Deferrals(lambda: None, stored=False)
        cache = EntityCache(node, node.store, [Kind("e", int, open_entity)], 100, deferrals)

        async def send(key, size):
            turn = Turn(node.clock.now())
            await cache.deliver([InboxBatch(0, b"", [(key, b"%d" % size)])], turn)
            cache.save(turn)

        for _ in range(2):
            await send("e-small", 10)
            await send("e-large", 1000)
        assert opened == ["e-small", "e-large"]
        await send("e-second", 1000)
        await send("e-large", 1000)
        assert opened[2:] == ["e-second", "e-large"]
