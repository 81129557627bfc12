"""Single faults, staged against the real roles at their real timings."""

import asyncio
from itertools import count
from unittest import mock

from msgspec.structs import replace

from stepwell_engine.codec import pack, unpack
from stepwell_engine.executions import entity
from stepwell_engine.executions.entity import LiveExecution
from stepwell_engine.interpreter import step
from stepwell_engine.runtime.ownership import OWNERSHIP, owner_of
from stepwell_engine.runtime.quarantine import QUARANTINE, Quarantined
from stepwell_engine.store.batch import TASKS, Batch
from stepwell_engine.suspension import blocking
from stepwell_engine.tasks import attempts
from tests.simulation.invariants import leftovers
from tests.simulation.processes import current
from tests.simulation.workflows import chain, task
from tests.simulation.workload import Order, deploy, place
from tests.simulation.world import World, run

ROLES = ("api", "coordinator", "scheduler", "worker")
MACHINES = {
    "quick": (chain(task()), "STANDARD"),
    "slow": (chain(task(seconds=3), task()), "EXPRESS"),
    "month": (chain({"Type": "Wait", "Seconds": 30 * 86400}, task()), "STANDARD"),
    "resumes": (chain(task("again", seconds=1, resumes=True, retry=["Halfway"])), "STANDARD"),
    "fatal": (chain(task(fatal=True) | {"Retry": []}), "STANDARD"),
    "fatal-again": (chain(task("again", fatal=True) | {"Retry": []}), "STANDARD"),
}


def simulated(seconds=200, **settings):
    """Run the test in a world that has one process of each role."""

    async def play(test):
        async with World(**settings) as world:
            world.start(*ROLES)
            await deploy(world, MACHINES)
            playing = asyncio.create_task(test(world))
            await world.until(playing.done, "the test's end", seconds, step=1)
            playing.result()

    return lambda test: lambda: run(play(test))


def owners(world):
    query = "SELECT value FROM records WHERE record = ? AND field = 'fence' AND part < ?"
    fences = world.rows(query, OWNERSHIP, world.partitions)
    return {owner_of({"fence": fence}).partition("-")[2].split(".")[0] for (fence,) in fences}


def quarantined(world):
    rows = world.rows("SELECT value FROM records WHERE record = ?", QUARANTINE)
    return [unpack(value, type=Quarantined) for (value,) in rows]


async def outcomes(world, *names):
    receipts = await asyncio.gather(*(place(world, Order(name, "quick")) for name in names))
    return [receipt.result[::2] for receipt in receipts]


def on_poison(harm):
    """Returns an observer that fails at each task result of the execution named "poison"."""

    def observe(step):
        if step.execution.origin.name == "poison" and type(step.message).__name__ == "Succeeded":
            harm()

    return observe


SUCCEEDED, FAILED = ("SUCCEEDED", None), ("FAILED", "States.Runtime")


@simulated(partitions=1)
async def test_an_unreadable_message_is_quarantined(world):
    messages = [("xgarbled", b"\xc1"), ("?no-such-kind", b"\x90"), ("", b"")]
    batch = Batch()
    batch[0].messages += messages
    await world.network.store.commit(batch)
    assert await outcomes(world, "after") == [SUCCEEDED]
    assert {(one.key, one.message) for one in quarantined(world)} == set(messages)


@simulated(partitions=1, observers=[on_poison(lambda: 1 / 0)])
async def test_an_entity_that_raises_fails_alone(world):
    await deploy(world, {"two": (chain(task(), task()), "STANDARD")})
    poison, others = await asyncio.gather(
        place(world, Order("poison", "two")), outcomes(world, "before", "after")
    )
    assert (poison.result[::2], others) == (FAILED, [SUCCEEDED] * 2)
    assert [event["id"] for event in poison.history] == list(range(1, len(poison.history) + 1))
    assert ["ZeroDivisionError" in one.reason for one in quarantined(world)] == [True]
    assert [row[1] for row in leftovers(world)] == [QUARANTINE]
    assert len(world.processes) == len(ROLES)


@simulated(observers=[on_poison(lambda: 1 / 0)])
async def test_a_synchronous_execution_that_raises_fails_alone(world):
    orders = [Order(name, "slow", "sync") for name in ("before", "poison", "after")]
    receipts = await asyncio.gather(*(place(world, order) for order in orders))
    assert [receipt.result[::2] for receipt in receipts] == [SUCCEEDED, FAILED, SUCCEEDED]


@simulated(partitions=1)
async def test_an_entity_that_cannot_be_saved_fails_alone(world):
    save = LiveExecution.save

    def choke(self, turn):
        if self.execution.origin.name == "poison" and not self.execution.outcome:
            raise OverflowError
        return save(self, turn)

    with mock.patch.object(LiveExecution, "save", choke):
        assert await outcomes(world, "before", "poison", "after") == [SUCCEEDED, FAILED, SUCCEEDED]
    assert len(world.ledger.starts) == 2


async def survive_poison(world, restart_seconds):
    world.restart_seconds = lambda: restart_seconds
    results = await outcomes(world, "before", "poison", "after")
    assert results == [SUCCEEDED, FAILED, SUCCEEDED]
    assert sum(process.dead for process in world.processes) == 5
    assert await outcomes(world, "later") == [SUCCEEDED]


@simulated(partitions=1, observers=[on_poison(lambda: current.get().crash())])
async def test_an_execution_that_kills_its_coordinators_is_failed(world):
    await survive_poison(world, restart_seconds=5)


@simulated(partitions=1, observers=[on_poison(lambda: current.get().crash())])
async def test_it_is_failed_too_when_they_restart_within_their_leases(world):
    await survive_poison(world, restart_seconds=0.1)


@simulated(partitions=1)
async def test_it_is_failed_too_when_it_kills_them_in_a_slow_step(world):
    def slow_step(machine, execution, message, now):
        if execution.origin.name == "poison" and type(message).__name__ == "Succeeded":
            blocking(int)
            world.living("coordinator")[0].crash()
        return step(machine, execution, message, now)

    async def in_a_while(call):
        await asyncio.sleep(0.5)  # The commit that defers the message lands first.
        call()

    with mock.patch.object(entity, "step", slow_step), mock.patch("asyncio.to_thread", in_a_while):
        await survive_poison(world, restart_seconds=5)


@simulated()
async def test_a_handler_that_kills_its_worker_runs_once_or_if_idempotent_four_times(world):
    for machine, runs in ("fatal", 1), ("fatal-again", 4):
        world.ledger.starts.clear()
        receipt = await place(world, Order("one", machine))
        assert receipt.result[::2] == ("FAILED", "Lambda.Unknown")
        assert [len(starts) for starts in world.ledger.starts.values()] == [runs]


class Load:
    """Starts executions at a steady rate, so that a stall shows as a gap between closes."""

    def __init__(self, world, seconds_apart):
        self.waits = []
        self._world = world
        self._starting = world.in_background(self._start_steadily(seconds_apart))
        self._placed = []

    async def longest_wait(self):
        self._starting.cancel()
        await asyncio.gather(*self._placed)
        return max(self.waits)

    async def _start_steadily(self, seconds_apart):
        for number in count():
            self._placed.append(self._world.in_background(self._time(f"load{number}")))
            await asyncio.sleep(seconds_apart)

    async def _time(self, name):
        receipt = await place(self._world, Order(name, "quick"))
        assert receipt.result[0] == "SUCCEEDED"
        self.waits.append(receipt.history[-1]["timestamp"] - receipt.history[0]["timestamp"])


@simulated(partitions=6)
async def test_coordinators_join_and_leave_without_a_stall(world):
    world.restart_seconds = lambda: None
    await asyncio.sleep(1)
    load = Load(world, 0.02)
    for _ in range(2):
        world.start("coordinator")
        await asyncio.sleep(1)
        assert owners(world) == {process.name for process in world.living("coordinator")}
    for leaver in world.living("coordinator")[:2]:
        leaver.stopping.set()
        await asyncio.sleep(1.5)
        assert leaver.dead
        assert owners(world) == {process.name for process in world.living("coordinator")}
    assert await load.longest_wait() < 0.5


@simulated(partitions=4)
async def test_a_busy_coordinator_takes_over_within_five_seconds_of_a_kill(world):
    world.restart_seconds = lambda: None
    survivor = world.start("coordinator")
    await world.until(lambda: len(owners(world)) == 2)
    load = Load(world, 0.02)  # Its inboxes are never quiet for as long as a read waits.
    await asyncio.sleep(1)
    world.living("coordinator")[0].crash()
    await world.until(lambda: owners(world) == {survivor.name}, seconds=5)
    assert 3 < await load.longest_wait() < 5


@simulated()
async def test_a_rolling_restart_fails_no_execution(world):
    world.restart_seconds = lambda: None
    load = Load(world, 0.05)
    for old in world.living():
        world.start(old.role)
        await asyncio.sleep(0.5)
        old.stopping.set()
        await world.until(lambda old=old: old.dead)
    assert await load.longest_wait() < 1
    assert {task.retries for [task] in world.ledger.starts.values()} == {0}


@simulated()
async def test_api_processes_that_start_together_keep_their_own_partitions(world):
    world.start(*["api"] * 4)
    await asyncio.sleep(0.02)
    orders = [Order(f"n{number}", "slow", "sync") for number in range(20)]
    receipts = await asyncio.gather(*(place(world, order) for order in orders))
    assert [receipt.result[0] for receipt in receipts] == ["SUCCEEDED"] * 20


@simulated()
async def test_an_api_that_never_returns_leaves_nothing_behind(world):
    world.restart_seconds = lambda: None
    placed = world.in_background(place(world, Order("lost", "slow", "sync")))
    await world.until(lambda: world.ledger.starts)
    world.living("api")[0].crash()
    assert (await placed).result is None
    await asyncio.sleep(15)
    assert not leftovers(world)
    assert len(world.ledger.starts) == 1


@simulated(seconds=31 * 86400)
async def test_a_month_of_waiting_is_one_leap(world):
    placed = world.in_background(place(world, Order("one", "month")))
    [(due,)] = await world.until(lambda: world.rows("SELECT due FROM timers"))
    world.loop.leap(due / 1000 - world.loop.wall_time())
    receipt = await placed
    took = receipt.history[-1]["timestamp"] - receipt.history[0]["timestamp"]
    assert receipt.result[0] == "SUCCEEDED" and 0 <= took - 30 * 86400 < 1
    await asyncio.sleep(10)
    assert len(world.processes) == len(ROLES), "a worker lost its lease"


@simulated()
async def test_progress_counts_from_a_worker_whose_attempt_was_queued_again(world):
    placing = world.in_background(place(world, Order("one", "resumes")))
    await world.until(lambda: world.ledger.starts)
    [(partition, name, text)] = world.rows(
        "SELECT part, field, value FROM records WHERE record = ?", TASKS
    )
    batch = Batch()  # As the reaper leaves the record, if the worker has only been slow.
    batch[partition].put(TASKS, name, pack(replace(attempts.read_task(text), reruns=1)))
    await world.network.store.commit(batch)
    types = [event["type"] for event in (await placing).history]
    assert types.count("LambdaFunctionFailed") == 1
