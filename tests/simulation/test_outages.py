"""Trouble in the servers delays timeouts, and never causes one."""

import asyncio
import json
from contextlib import suppress

import pytest

from stepwell_engine.errors import Unavailable
from tests.simulation.workflows import ACTIVITY, FUNCTION, chain
from tests.simulation.workload import ROLE, Order, deploy, place
from tests.simulation.world import World, run

ROLES = ("api", "coordinator", "scheduler", "worker")


def work(**event):
    return {"Type": "Task", "Resource": FUNCTION + "work", "Parameters": event}


def outage(seconds):
    return lambda world: setattr(world.network, "down_until", world.loop.time() + seconds)


def unwritable(world):
    world.network.unwritable_until = world.loop.time() + 10


def paused_link(role, seconds):
    def pause(world):
        world.network.paused_links[world.living(role)[0].name] = world.loop.time() + seconds

    return pause


def clock_step(seconds):
    return lambda world: setattr(world.network, "clock_step", seconds)


def and_new(role, fault):
    def strike(world):
        fault(world)
        world.start(role)

    return strike


FAULTS = {
    "outage": outage(12),
    "outage longer than the lease": outage(40),
    "outage and a new scheduler": and_new("scheduler", outage(12)),
    "unwritable": unwritable,
    "paused link": paused_link("worker", 20),
    "clock ahead": clock_step(3600),
    "clock behind": clock_step(-3600),
    "clock ahead and a new scheduler": and_new("scheduler", clock_step(3600)),
    "clock behind and a new coordinator": and_new("coordinator", clock_step(-3600)),
}
ON_TIME = {
    "timeout": chain(work(seconds=3) | {"TimeoutSeconds": 5}),
    "heartbeat": chain(work(beats=20) | {"HeartbeatSeconds": 1}),
    "execution": chain(work(seconds=3)) | {"TimeoutSeconds": 5},
}
LATE = {
    "late": chain(work(seconds=900) | {"TimeoutSeconds": 5}),
    "silent": chain(work(seconds=900) | {"HeartbeatSeconds": 5}),
    "expires": chain({"Type": "Wait", "Seconds": 6}) | {"TimeoutSeconds": 5},
}


def in_world(test, seed=0, **settings):
    async def play():
        async with World(seed, **{"lease": 30} | settings) as world:
            world.start(*ROLES)
            await asyncio.sleep(1)
            async with asyncio.timeout(300):
                await test(world)
            assert not world.errors

    run(play())


async def results(world, machines, fault, type="STANDARD", mode="standard"):
    await deploy(world, {name: (definition, type) for name, definition in machines.items()})
    placed = [asyncio.create_task(place(world, Order("one", name, mode))) for name in machines]
    await asyncio.sleep(1)
    fault(world)
    return dict(zip(machines, await asyncio.gather(*placed), strict=True))


@pytest.mark.parametrize("fault", FAULTS)
def test_what_was_on_time_wins_and_what_was_late_times_out(fault):
    async def test(world):
        receipts = await results(world, ON_TIME | LATE, FAULTS[fault])
        assert {name: one.result[0] for name, one in receipts.items()} == {
            **dict.fromkeys(ON_TIME, "SUCCEEDED"),
            "late": "FAILED",
            "silent": "FAILED",
            "expires": "TIMED_OUT",
        }
        assert {receipts[name].result[2] for name in ("late", "silent")} == {"States.Timeout"}

    in_world(test, direct=True)


def test_an_unwritable_store_revokes_no_lease():
    async def test(world):
        receipts = await results(world, {"long": chain(work(seconds=15))}, unwritable)
        assert receipts["long"].result[0] == "SUCCEEDED"
        assert not [words for words in world.trace if "lost its lease" in str(words)]

    for seed in range(2):
        in_world(test, seed, lease=4)


def test_a_timeout_is_prompt_when_all_is_well():
    async def test(world):
        machines = LATE | {"busy": chain(work(seconds=900)) | {"TimeoutSeconds": 5}}
        for receipt in (await results(world, machines, lambda _: None)).values():
            assert 5 <= receipt.history[-1]["timestamp"] - receipt.history[0]["timestamp"] < 5.25

    in_world(test)


def test_a_directly_dispatched_task_outlasts_a_paused_link():
    async def test(world):
        await results(world, {"warm": chain(work())}, lambda _: None, "EXPRESS", "sync")
        await asyncio.sleep(0.2)
        machines, before = {"m": ON_TIME["timeout"]}, world.ledger.direct_starts
        receipts = await results(world, machines, paused_link("worker", 8), "EXPRESS", "sync")
        assert world.ledger.direct_starts > before
        assert receipts["m"].result[0] == "SUCCEEDED"

    in_world(test, direct=True)


def test_a_task_whose_worker_is_lost_fails_as_lost_and_not_as_late():
    async def test(world):
        receipts = await results(world, {"m": ON_TIME["timeout"]}, paused_link("worker", 35))
        assert receipts["m"].result[2] == "Lambda.Unknown"

    in_world(test)


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_clock_step_moves_no_wait(seconds):
    async def test(world):
        began, machines = world.loop.time(), {"m": chain({"Type": "Wait", "Seconds": 10})}
        history = (await results(world, machines, clock_step(seconds)))["m"].history
        assert 9.5 < world.loop.time() - began < 12
        assert 10 <= history[-1]["timestamp"] - history[0]["timestamp"] < 10.5

    in_world(test)


async def started_activity(world, **limits):
    definition = chain({"Type": "Task", "Resource": ACTIVITY, **limits})
    await world.call("CreateActivity", name="chore")
    await world.call(
        "CreateStateMachine", name="m", definition=json.dumps(definition), roleArn=ROLE
    )
    placed = asyncio.create_task(place(world, Order("one", "m")))
    return placed, (await world.call("GetActivityTask", activityArn=ACTIVITY))["taskToken"]


@pytest.mark.parametrize("fault", [outage(12), unwritable, paused_link("api", 3), clock_step(99)])
def test_a_callback_that_is_repeated_through_an_outage_wins(fault):
    async def test(world):
        placed, token = await started_activity(world, TimeoutSeconds=3)
        await asyncio.sleep(1)
        fault(world)
        await asyncio.sleep(1)
        for pause in (1, 2, 4, 8, 16):  # As an SDK backs off.
            with suppress(Unavailable):
                await world.call_once("SendTaskSuccess", taskToken=token, output="1")
                break
            await asyncio.sleep(pause)
        assert (await placed).result == ("SUCCEEDED", "1", None)

    in_world(test)


def test_a_heartbeat_that_an_outage_refused_still_counts():
    async def test(world):
        placed, token = await started_activity(world, HeartbeatSeconds=20)
        await asyncio.sleep(15)
        outage(1)(world)
        with pytest.raises(Unavailable):
            await world.call_once("SendTaskHeartbeat", taskToken=token)
        await asyncio.sleep(15)
        await world.call("SendTaskSuccess", taskToken=token, output="1")
        assert (await placed).result[0] == "SUCCEEDED"

    in_world(test)


@pytest.mark.parametrize("limit", ["TimeoutSeconds", "HeartbeatSeconds"])
def test_a_rerun_is_not_timed_from_the_start_that_its_lost_worker_reported(limit):
    async def test(world):
        task = work(seconds=1) | {"Resource": FUNCTION + "again", limit: 2}
        await deploy(world, {"rerun": (chain(task), "STANDARD")})
        placed = asyncio.create_task(place(world, Order("one", "rerun", "standard")))
        await world.until(lambda: world.ledger.starts, step=0.01)
        paused_link("coordinator", 8)(world)  # It hears of the start only after the requeue.
        await asyncio.sleep(0.2)
        world.living("worker")[0].pause(60)
        await asyncio.sleep(14)
        world.start("worker")
        assert (await placed).result[0] == "SUCCEEDED"

    in_world(test, lease=4)
