"""Direct dispatch, and results sent as notifications, under single faults at the real timings."""

import asyncio
from unittest import mock

from stepwell_engine.cluster.members import RENEW_SECONDS, Members
from stepwell_engine.codec import pack
from stepwell_engine.errors import Unavailable
from stepwell_engine.loops import every
from stepwell_engine.store.batch import TASKS
from stepwell_engine.tasks.direct import read_dispatch
from stepwell_workers.direct_dispatch import WITHDRAWN
from stepwell_workers.handlers import handler_service
from stepwell_workers.registry import Handler
from stepwell_workers.services import Services
from stepwell_workers.worker import Worker
from tests.simulation.invariants import leftovers
from tests.simulation.network import RemoteStore
from tests.simulation.processes import Process, current
from tests.simulation.test_scenarios import SUCCEEDED, simulated
from tests.simulation.workflows import chain, task
from tests.simulation.workload import Order, deploy, place

ONCE = {"Retry": []}
SIBLINGS = [chain(task(seconds=60), prefix="A"), chain(task(boom=True), prefix="B")]
MACHINES = {
    "brief": (chain(task() | ONCE), "EXPRESS"),
    "tenth": (chain(task(seconds=0.1) | ONCE), "EXPRESS"),
    "long": (chain(task(seconds=10) | ONCE), "EXPRESS"),
    "long-again": (chain(task("again", seconds=10) | ONCE), "EXPRESS"),
    "beats": (chain(task(beats=25) | ONCE | {"HeartbeatSeconds": 1}), "EXPRESS"),
    "overruns": (chain(task(seconds=60) | {"TimeoutSeconds": 1}), "EXPRESS"),
    "expires": (chain(task(seconds=60)) | {"TimeoutSeconds": 2}, "EXPRESS"),
    "siblings": (chain({"Type": "Parallel", "Branches": SIBLINGS}), "EXPRESS"),
    "progresses": (chain(task(resumes=True, retry=["Halfway"])), "EXPRESS"),
    "single": (chain(task() | ONCE), "STANDARD"),
}


async def outcome(world, machine, mode="sync"):
    receipt = await place(world, Order(world.random.randbytes(4).hex(), machine, mode))
    return receipt.result and receipt.result[::2]


async def warm_up(world):
    """Runs executions until tasks are being dispatched directly."""
    await deploy(world, MACHINES)
    while not world.ledger.direct_starts:
        assert await outcome(world, "brief") == SUCCEEDED
        await asyncio.sleep(0.1)
    world.ledger.starts.clear()
    world.ledger.direct_starts = 0


async def dispatched(world, machine):
    """Returns an execution whose task was dispatched directly and has started."""
    await warm_up(world)
    running = asyncio.create_task(outcome(world, machine))
    await world.until(lambda: world.ledger.direct_starts)
    assert not world.rows("SELECT field FROM records WHERE record = ?", TASKS)
    return running


def runs(world):
    return sorted(map(len, world.ledger.starts.values()))


def jobs(world):
    return [job for process in world.living("worker") for job in process.worker.slots.jobs]


def hang_up_on(world, process):
    for channels in world.network.subscriptions[process.name]:
        channels.clear()


@simulated(direct=True)
async def test_a_dispatched_task_fails_if_its_worker_dies(world):
    running = await dispatched(world, "long")
    world.living("worker")[0].crash()
    assert await running == ("FAILED", "Lambda.Unknown")
    assert runs(world) == [1]


@simulated(direct=True)
async def test_its_worker_s_death_is_not_taken_for_a_missed_heartbeat(world):
    running = await dispatched(world, "beats")
    await asyncio.sleep(1)
    world.living("worker")[0].crash()
    assert await running == ("FAILED", "Lambda.Unknown")
    await world.until(lambda: not leftovers(world))


@simulated(direct=True)
async def test_an_idempotent_one_runs_again(world):
    running = await dispatched(world, "long-again")
    world.living("worker")[0].crash()
    assert await running == SUCCEEDED
    assert runs(world) == [2]
    assert not leftovers(world)


@simulated(direct=True)
async def test_a_dispatch_to_a_worker_that_has_just_died_is_queued(world):
    await warm_up(world)
    [worker] = world.living("worker")
    worker.crash()
    hang_up_on(world, worker)
    assert await outcome(world, "brief") == SUCCEEDED


@simulated(direct=True)
async def test_a_worker_whose_loop_is_blocked_is_passed_over(world):
    await warm_up(world)
    [blocked] = world.living("worker")
    members, stale = Members(blocked.worker._node), blocked.worker._member()
    supervisor = Process("supervisor", None)
    supervisor.spawn(every(RENEW_SECONDS, lambda: members.join(stale)))
    blocked.pause(60)
    world.start("worker")
    await asyncio.sleep(3)
    for _ in range(20):
        assert await asyncio.wait_for(outcome(world, "brief"), 1) == SUCCEEDED
        await asyncio.sleep(0.1)


@simulated(direct=True)
async def test_a_worker_that_stops_loses_no_dispatched_task(world):
    await warm_up(world)
    running = []
    for number in range(2000):
        if number % 400 == 0:
            world.start("worker")
            world.living("worker")[0].stopping.set()
        running.append(asyncio.create_task(outcome(world, "brief")))
        await asyncio.sleep(0.004)
    assert set(await asyncio.gather(*running)) == {SUCCEEDED}
    assert world.ledger.direct_starts > 500
    assert set(runs(world)) == {1}


@simulated(direct=True)
async def test_dispatched_and_queued_tasks_together_keep_to_the_slots(world):
    await warm_up(world)
    await deploy(world, {"queued": (MACHINES["tenth"][0], "STANDARD")})
    orders = [("tenth", "sync"), ("queued", "standard")] * 30
    running, busiest = asyncio.gather(*(outcome(world, *order) for order in orders)), 0
    while not running.done():
        busiest = max(busiest, len(jobs(world)))
        await asyncio.sleep(0.005)
    assert set(running.result()) == {SUCCEEDED}
    assert world.ledger.direct_starts
    assert busiest == 8


@simulated(direct=True)
async def test_a_paused_queue_takes_no_direct_dispatch(world):
    await warm_up(world)
    await world.call("Stepwell.PauseQueue", name="work")
    running = [
        asyncio.create_task(place(world, Order("n", "brief", "sync", at))) for at in range(5)
    ]
    await asyncio.sleep(6)
    assert not world.ledger.starts
    await world.call("Stepwell.ResumeQueue", name="work")
    assert {(await one).result[::2] for one in running} == {SUCCEEDED}


async def is_given_up(world, machine, expected):
    running = await dispatched(world, machine)
    assert await running == expected
    await world.until(lambda: not jobs(world), seconds=1)
    await world.until(lambda: not leftovers(world), seconds=1)


@simulated(direct=True)
async def test_a_dispatched_task_times_out(world):
    await is_given_up(world, "overruns", ("FAILED", "States.Timeout"))


@simulated(direct=True)
async def test_its_execution_times_out(world):
    await is_given_up(world, "expires", ("TIMED_OUT", None))


@simulated(direct=True)
async def test_it_is_withdrawn_when_its_sibling_fails(world):
    await is_given_up(world, "siblings", ("FAILED", "Boom"))


@simulated(direct=True)
async def test_a_withdrawal_that_fails_is_sent_again(world):
    notify, failed = RemoteStore.notify, []

    async def fail_once(self, notifications):
        dispatches = [read_dispatch(text) for to, text in notifications if to.startswith("offers:")]
        if any(dispatch.withdrawn for dispatch in dispatches) and not failed:
            failed.append(notifications)
            raise Unavailable("The server is out of reach")
        return await notify(self, notifications)

    with mock.patch.object(RemoteStore, "notify", fail_once):
        await is_given_up(world, "expires", ("TIMED_OUT", None))
    assert failed


@simulated(direct=True)
async def test_it_is_abandoned_when_its_api_dies(world):
    await warm_up(world)
    world.in_background(outcome(world, "expires"))
    [job] = await world.until(lambda: jobs(world))
    world.living("api")[0].crash()
    await world.until(lambda: job.abandoned, seconds=15)
    assert job.fence not in (None, WITHDRAWN)


@simulated(direct=True)
async def test_its_progress_reaches_its_retry(world):
    assert await (await dispatched(world, "progresses")) == SUCCEEDED
    assert runs(world) == [1, 1]


def as_it_hears_a_result(harm):
    harmed = []

    def observe(step):
        if type(step.message).__name__ == "Succeeded" and not harmed:
            harmed.append(harm(current.get()))

    return observe


@simulated(direct=True, observers=[as_it_hears_a_result(lambda process: process.crash())])
async def test_a_result_outlives_the_coordinator_that_heard_it(world):
    await deploy(world, MACHINES)
    await asyncio.sleep(1)
    assert await outcome(world, "single", "standard") == SUCCEEDED
    assert (runs(world), sum(process.dead for process in world.processes)) == ([1], 1)


@simulated(direct=True, observers=[as_it_hears_a_result(lambda process: process.crash())])
async def test_a_worker_stores_its_results_before_it_stops(world):
    await deploy(world, MACHINES)
    await asyncio.sleep(1)
    [worker], [coordinator] = world.living("worker"), world.living("coordinator")
    running = asyncio.create_task(outcome(world, "single", "standard"))
    await world.until(lambda: coordinator.dead, step=0.001)
    await worker.worker.slots.emptied()
    worker.crash()
    assert await running == SUCCEEDED


@simulated(direct=True)
async def test_an_unreadable_notification_ends_no_role(world):
    await warm_up(world)
    channels = [c for some in world.network.subscriptions.values() for one in some for c in one]
    ours = [channel for channel in channels if channel.startswith(("answers:", "offers:"))]
    for text in (b"\xc1", pack(7), pack([[[7]]]), b"\x91\x91\x92\xa1\xff\xc4\x00"):
        assert all(await world.network.store.notify([(channel, text) for channel in ours]))
    assert await outcome(world, "brief") == await outcome(world, "single", "standard") == SUCCEEDED
    assert not any(process.dead for process in world.processes)


@simulated(direct=True)
async def test_work_goes_on_while_the_store_takes_no_new_listener(world):
    """A Redis 8 whose memory is full refuses new subscriptions in this way."""

    async def refuse(self, channels):
        raise Unavailable("The server is full")
        yield

    await warm_up(world)
    with mock.patch.object(RemoteStore, "listen", refuse):
        for role in ("api", "coordinator"):
            world.living(role)[0].crash()
        await asyncio.sleep(8)
        began = world.loop.time()
        orders = [("tenth", "sync"), ("brief", "sync"), ("single", "standard")] * 20
        assert set(await asyncio.gather(*(outcome(world, *one) for one in orders))) == {SUCCEEDED}
        await world.call("Stepwell.PauseQueue", name="work")
        declined = [asyncio.create_task(outcome(world, "brief")) for _ in range(3)]
        await asyncio.sleep(0.1)
        await world.call("Stepwell.ResumeQueue", name="work")
        assert set(await asyncio.gather(*declined)) == {SUCCEEDED}
        assert world.loop.time() - began < 10


def stop_delivery(world, process):
    """Stops delivery but leaves the subscription open, as a master demoted to a replica does."""
    for channels in world.network.subscriptions[process.name]:
        channels[:] = [channel for channel in channels if not channel.startswith("offers:")]


@simulated(direct=True)
async def test_a_worker_that_no_dispatch_can_reach_listens_again(world):
    await warm_up(world)
    stop_delivery(world, world.living("worker")[0])
    for _ in range(60):
        assert await outcome(world, "brief") == SUCCEEDED
        await asyncio.sleep(0.1)
    assert world.ledger.direct_starts


@simulated(direct=True)
async def test_a_worker_that_no_dispatch_can_reach_stops_promptly(world):
    stopping = asyncio.Event()
    worker = world.living("worker")[0]
    node = worker.worker._node
    running = worker.spawn(Worker(node, worker.worker.services).run(stopping, drain=60))
    await asyncio.sleep(1)
    stop_delivery(world, worker)
    stopping.set()
    await world.until(running.done, seconds=5)


@simulated(direct=True)
async def test_a_worker_declines_a_queue_that_is_no_longer_its_own(world):
    await warm_up(world)
    [worker] = world.living("worker")
    await worker.spawn(worker.worker.replace_services(Services({})))
    world.in_background(outcome(world, "brief"))
    await asyncio.sleep(1)
    assert not world.ledger.direct_starts


MESSAGES = set()


@simulated(direct=True, observers=[lambda step: MESSAGES.add(type(step.message).__name__)])
async def test_a_rerun_s_result_does_not_overtake_the_progress_of_its_first_run(world):
    async def resume(event, context):
        if context.progress is None:
            context.heartbeat("halfway")
            await asyncio.sleep(0.2)
            current.get().crash()
        if context.attempt == 1:
            raise TimeoutError

    def services(node):
        handler = Handler("resume", resume, idempotent=True)
        return Services({"resume": handler_service(handler, node.clock.now)})

    async def lagging(self, *arguments):
        inbound = await receive(self, *arguments)
        if "Begin" in MESSAGES and "Progressed" not in MESSAGES and inbound:
            await asyncio.sleep(10)
        return inbound

    MESSAGES.clear()
    receive, world.ledger.services = RemoteStore.receive, services
    world.start("worker")
    await deploy(world, {"resume": (chain(task("resume", retry=["TimeoutError"])), "STANDARD")})
    await asyncio.sleep(2)
    with mock.patch.object(RemoteStore, "receive", lagging):
        assert await outcome(world, "resume", "standard") == SUCCEEDED
    assert sum(process.dead for process in world.processes) == 1
