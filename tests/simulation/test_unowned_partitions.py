from stepwell_engine.cluster.members import Member, Members
from stepwell_engine.connect import Servers, connect
from stepwell_engine.express.unowned import sweep_unowned
from stepwell_engine.runtime.ownership import OWNERSHIP
from stepwell_engine.store import Span
from stepwell_engine.store.batch import READY, TASKS, Batch, timer_name


async def test_only_a_departed_apis_partition_is_cleared(redis_server):
    async with connect(Servers(redis_server.url, None, "unowned", "trust", 1)) as node:
        await Members(node).join(Member("stays", "api", partition=2))
        batch, tomorrow = Batch(), node.clock.now() + 86_400_000
        for partition, owner in (1, b"gone"), (2, b"stays"):
            writes = batch[partition]
            writes.put(OWNERSHIP, "fence", owner)
            writes.put(TASKS, "xkey#1", b"task")
            writes.index(READY, f"work 1 {partition} xkey#1")
            writes.timers[timer_name("xkey", b"due")] = 1
            writes.timers[timer_name("xkey", b"later")] = tomorrow
            writes.messages.append(("xkey", b"result"))
        await node.commit(batch)

        await sweep_unowned(node)

        assert await node.store.read([(p, TASKS, None) for p in (1, 2)]) == [
            {},
            {"xkey#1": b"task"},
        ]
        assert await node.store.count([Span(p, READY, "") for p in (1, 2)]) == [0, 1]
        assert [inbox.entries for inbox in await node.store.inboxes([1, 2])] == [0, 1]
        assert [len(await node.store.due([p], tomorrow, 10)) for p in (1, 2)] == [0, 2]
