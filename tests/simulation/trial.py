"""One seed's trial: a workload under faults, then the invariants."""

import asyncio
from contextlib import ExitStack, suppress
from functools import lru_cache
from random import Random
from unittest import mock

from stepwell_engine import coordinator
from stepwell_engine.asl import compile_machine
from tests.simulation import workload
from tests.simulation.flow import Flow
from tests.simulation.invariants import INVARIANTS, leftovers, stored_statuses
from tests.simulation.network import Faults
from tests.simulation.workflows import LONG_SECONDS
from tests.simulation.world import TIMEOUT_SECONDS, World, run

SEEDS_PER_WORKLOAD = 10  # They share one fault-free run.
STORM_SECONDS = 4
TIDY_SECONDS = 40
DISTURBANCES = ("unwritable", "link", "clock")
# Idle polling is most of a trial's cost. Leases and their renewal keep their real timing.
ECONOMIES = {
    "stepwell.api.operations.flow.SETTLE_SECONDS": 2.1,  # To match the longer takes.
    "stepwell_engine.flow.throttle.IDLE_MS": 500,
    "stepwell_engine.catalog.compile_machine": lru_cache(16)(compile_machine),
    "stepwell_engine.coordinator.ASSIGN_SECONDS": 0.7,
    "stepwell_engine.express.dispatcher.TICK_SECONDS": 0.3,
    "stepwell_engine.runtime.processor.RECEIVE_SECONDS": 1,
    "stepwell_engine.executions.waiting.LOOK_SECONDS": 1,
    "stepwell_scheduler.reaper.POLL_SECONDS": 0.7,
    "stepwell_scheduler.timers.POLL_SECONDS": 0.3,
    "stepwell_workers.worker.CHECK_SECONDS": 1,
    "stepwell_workers.worker.TAKE_SECONDS": 1,
}


class Trial:
    def __init__(self, seed, *, faulty=True):
        self.seed = seed
        self.fault_free = _fault_free(seed - seed % SEEDS_PER_WORKLOAD) if faulty else None
        self.flow = Flow(Random(f"flow {seed // SEEDS_PER_WORKLOAD}"))
        self.machines, self.orders = workload.plan(Random(seed // SEEDS_PER_WORKLOAD), self.flow)
        if not faulty:
            self.orders = [order._replace(stop_after=None) for order in self.orders]
        self.world = None
        self.receipts = {}
        self.statuses = {}

    def run(self):
        """Raises AssertionError if a promise is broken."""
        with ExitStack() as patches:
            for name, value in ECONOMIES.items():
                patches.enter_context(mock.patch(name, value))
            if self.seed % 4 == 3:  # Partitions then also move within one coordinator.
                patches.enter_context(mock.patch.object(coordinator, "PARTITIONS_PER_PROCESSOR", 1))
            try:
                run(self._run())
            except Exception as error:
                error.add_note(f"Replay it with: python -m tests.simulation {self.seed}")
                raise
        return self

    async def _run(self):
        random = Random(f"faults {self.seed}")
        kind = random.random()
        async with World(self.seed, clustered=kind < 0.25, direct=kind > 0.5) as self.world:
            self.world.start("api", "coordinator", "scheduler", "worker")
            await workload.deploy(self.world, self.machines, self.flow.limits, self.flow.ranks)
            await self.flow.set_rates(self.world)
            if self.fault_free:
                self.world.in_background(_random_faults(self.world, random))
            await asyncio.gather(self._place_orders(), self.flow.pause(self.world))
            await self._let_it_tidy_up()
            self.statuses = stored_statuses(self.world)
            for check in INVARIANTS:
                check(self)

    async def _place_orders(self):
        placed = {one: asyncio.create_task(workload.place(self.world, one)) for one in self.orders}
        await asyncio.wait(placed.values(), timeout=TIMEOUT_SECONDS)
        for order, task in placed.items():
            assert task.done(), f"{order} is stuck; errors: {self.world.errors[:1]}"
            self.receipts[order] = task.result()

    async def _let_it_tidy_up(self):
        world = self.world
        world.network.faults = Faults()
        with suppress(AssertionError):  # The invariants say what is left.
            shared = world.partitions
            await world.until(lambda: not leftovers(world, shared), seconds=TIDY_SECONDS, step=0.5)
            if leftovers(world):  # A timer that is set after its attempt's end goes when due.
                world.loop.leap(LONG_SECONDS)
            await world.until(lambda: not leftovers(world), seconds=TIDY_SECONDS, step=0.5)


@lru_cache(2)
def _fault_free(seed):
    return Trial(seed, faulty=False).run()


async def _random_faults(world, random):
    """Each seed enables only some faults, since runs get further that way than with all at once."""

    def sometimes(most):
        return random.choice([0, random.uniform(0, most)])

    network, began = world.network, world.loop.time()
    network.faults = Faults(*map(sometimes, (0.1, 0.2, 0.4, 0.1, 0.1, 0.5)), casualties=4)
    for moment in sorted(random.uniform(0, STORM_SECONDS) for _ in range(random.randint(0, 4))):
        await asyncio.sleep(began + moment - world.loop.time())
        match random.choice(["join", "join", "restart", "crash", "outage", *DISTURBANCES]):
            case "join":
                world.start(random.choice(["coordinator"] * 3 + ["worker", "api", "scheduler"]))
            case "restart" if world.living() and network.crashes(1, "restart"):
                random.choice(world.living()).stopping.set()
            case "crash" if world.living() and network.crashes(1, "crash"):
                random.choice(world.living()).crash()
            case "outage" if network.crashes(1, "outage"):
                network.down_until = world.loop.time() + random.choice([0.3, 1, 5, 8])
            case "unwritable" if network.crashes(1, "unwritable store"):
                network.unwritable_until = world.loop.time() + random.choice([1, 10])
            case "link" if world.living() and network.crashes(1, "paused link"):
                victim = random.choice(world.living() + world.living("worker") * 2)
                network.paused_links[victim.name] = world.loop.time() + random.uniform(1, 6)
            case "clock" if network.crashes(1, "clock step"):
                network.clock_step += random.choice([-1, 1]) * random.choice([90, 3600, 86400 * 30])
    await asyncio.sleep(began + STORM_SECONDS + random.choice([0, 0, 6]) - world.loop.time())
    network.faults = Faults()
