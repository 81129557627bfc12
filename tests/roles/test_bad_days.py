"""Paused links, and handlers that overrun, block or hang, in real workers."""

import asyncio
import os
import signal
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.roles.conftest import Probe
from tests.support.fleet import Dev, Fleet, Role, chain, function, get
from tests.support.proxy import Proxy
from tests.support.waiting import until

HANDLERS = Path(__file__).with_name("unruly_handlers.py")
long = pytest.mark.long


class Link(Proxy):
    """A proxy on a thread of its own. While that is held, nothing passes and nothing is refused."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()

    @contextmanager
    def paused(self):
        resumed = threading.Event()
        self._loop.call_soon_threadsafe(resumed.wait)
        try:
            yield
        finally:
            resumed.set()


@pytest.fixture(scope="module")
def fleet(server, tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), server.url) as fleet:
        yield fleet


def worker(fleet, *arguments):
    return fleet.add("worker", "--handlers", HANDLERS, *arguments).ready()


def linked_worker(fleet, link, *arguments):
    store = "--store", f"redis://127.0.0.1:{link.port}", "--namespace", fleet.namespace
    command = "worker", "--handlers", HANDLERS, *store, *arguments
    return Role(fleet.folder, *command, env={"STEPWELL_LEASE_SECONDS": ""}).ready()


def task(name, *retried, **fields):
    retry = {"Retry": [{"ErrorEquals": list(retried), "MaxAttempts": 1}]} if retried else {}
    return chain({"Type": "Task", "Resource": function(name), **retry, **fields})


def begin(fleet, definition, **event):
    probe = Probe(fleet)
    execution = fleet.start(fleet.create(definition), probe.input | event)
    fleet.event(execution, "LambdaFunctionStarted")
    return probe, execution


def metric(role, name):
    lines = get(f"{role.url}/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"stepwell_{name}"))


@pytest.mark.parametrize(
    ("seconds", "limit"), [pytest.param(6, 3, marks=long), pytest.param(20, 10, marks=long)]
)
def test_a_paused_link_fails_nothing(fleet, server, seconds, limit):
    with Link(server.port) as link, linked_worker(fleet, link):
        beating, first = begin(fleet, task("tick", HeartbeatSeconds=limit))
        ending, second = begin(fleet, task("hold", TimeoutSeconds=limit))
        with link.paused():
            ending.release()
            time.sleep(seconds)
        beating.release()
        assert [fleet.closed(one)["status"] for one in (first, second)] == ["SUCCEEDED"] * 2


@pytest.mark.long
def test_after_a_cut_the_old_attempt_never_runs_beside_its_retry(fleet, server):
    with Link(server.port) as link, linked_worker(fleet, link, "--lease-seconds", 3) as cut_off:
        probe, execution = begin(fleet, task("tick", "Lambda.ServiceException"))
        probe.noted("-ticks")
        with link.paused(), worker(fleet):
            assert fleet.closed(execution)["status"] == "SUCCEEDED"
            assert metric(cut_off, "worker_frozen_processes") == 1
        until(lambda: "has lost its lease" in cut_off.log)
        assert fleet.run(chain("echo"), 1)["output"] == "1"
    assert probe.lines("-ticks")[-1] == "2"


@long
def test_frozen_handlers_resume_after_an_outage_with_their_time_given_back(fleet, server):
    with worker(fleet, "--lease-seconds", 4) as role:
        probe, execution = begin(fleet, task("tick", TimeoutSeconds=8, HeartbeatSeconds=2))
        server.kill()
        until(lambda: "Froze" in role.log)
        ticks = probe.lines("-ticks")
        time.sleep(8)
        assert probe.lines("-ticks") == ticks
        assert get(f"{role.url}/readyz")[0] == 503
        server.start()
        probe.noted("-ticks", len(ticks) + 40)
        probe.release()
        assert fleet.closed(execution)["status"] == "SUCCEEDED"


@long
def test_a_dead_handler_process_is_settled_long_before_its_lease_ends(fleet):
    with worker(fleet, "--lease-seconds", 600):
        probe, execution = begin(fleet, task("tick", "Lambda.ServiceException"))
        os.kill(int(probe.noted()[0]), signal.SIGKILL)
        assert fleet.closed(execution)["status"] == "SUCCEEDED"
    assert probe.lines("-ticks")[-1] == "2"


@long
@pytest.mark.parametrize("culprit", ["block-loop", "hold-gil", "hold-gil-async"])
def test_a_blocking_handler_times_out_no_neighbour(fleet, culprit):
    with worker(fleet) as role:
        probe = Probe(fleet)
        limits = [{"TimeoutSeconds": 8}, {"HeartbeatSeconds": 2}]
        definitions = [task(name, **one) for name in ("steps", "steps-async") for one in limits]
        blocker, *machines = map(fleet.create, [task(culprit), *definitions])
        neighbours = [fleet.start(machine, probe.input) for machine in machines]
        probe.noted(times=len(neighbours))
        blocking = fleet.start(blocker, probe.input | {"seconds": 10})
        assert {fleet.closed(one)["status"] for one in (*neighbours, blocking)} == {"SUCCEEDED"}
        assert "blocks the event loop" in role.log


@pytest.mark.parametrize(
    "culprit",
    ["block-loop", *(pytest.param(name, marks=long) for name in ("hold-gil", "hold-gil-async"))],
)
def test_a_handler_that_blocks_past_its_limit_times_out(fleet, culprit):
    with worker(fleet):
        probe = Probe(fleet)
        outcome = fleet.run(task(culprit, TimeoutSeconds=1), probe.input | {"seconds": 4})
        assert outcome["error"] == "States.Timeout"
        assert not probe.lines("-effect")


@long
@pytest.mark.parametrize("limit", ["TimeoutSeconds", "HeartbeatSeconds"])
def test_so_it_does_in_dev(tmp_path, limit):
    with Dev(tmp_path, "--handlers", HANDLERS) as dev:
        outcome = dev.run(task("block-loop", **{limit: 1}), Probe(dev).input | {"seconds": 2})
        assert outcome["error"] == "States.Timeout"


def test_a_plain_handler_past_its_timeout_stops_before_its_retry(fleet):
    ways = "sleep", "spin", "subprocess", "background", "swallow"
    with worker(fleet):
        neighbour, held = begin(fleet, task("hold"))
        machine = fleet.create(task("overrun", "Sandbox.Timedout"))
        probes = {how: Probe(fleet) for how in ways}
        runs = [fleet.start(machine, one.input | {"how": how}) for how, one in probes.items()]
        assert {fleet.closed(run)["status"] for run in runs} == {"SUCCEEDED"}
        for how in ways[:-1]:
            probes[how].noted("-cleaned")
        neighbour.release()
        assert fleet.closed(held)["status"] == "SUCCEEDED"
    for how, probe in probes.items():
        assert (probe.lines("-effect"), probe.lines("-ticks")[-1]) == ([], "2"), how


@long
def test_replaced_processes_are_capped(fleet):
    with worker(fleet) as role:
        held, pids = [], []
        for round in range(1, 6):
            earlier = len(pids)
            # Each round holds a task in the newest process. A draining one may take one more first.
            while len(pids) == earlier or len(set(pids)) < min(round, 3):
                held.append(begin(fleet, task("hold")))
                pids += held[-1][0].noted()
            assert fleet.run(task("hang-past-timeout"), Probe(fleet).input)["status"] == "FAILED"
            until(lambda round=round: role.log.count("Draining") == min(round, 2))
        assert len(set(pids)) == 3
        for probe, execution in held:
            probe.release()
            assert fleet.closed(execution)["status"] == "SUCCEEDED"
        until(lambda: metric(role, "worker_abandoned_calls_running") == 0)


def test_abandoned_calls_starve_no_other_queue_and_are_seen(fleet):
    with worker(fleet, "--concurrency", 4) as role:
        neighbour, held = begin(fleet, task("hold"))
        machine = fleet.create(task("hang", TimeoutSeconds=1))
        hung = [fleet.start(machine) for _ in range(3)]
        assert {fleet.closed(one)["error"] for one in hung} == {"States.Timeout"}
        assert fleet.run(chain("echo"), 1)["output"] == "1"
        until(lambda: metric(role, "worker_abandoned_calls_running") == 3)
        assert "A call of hang is no longer wanted" in role.log

        fleet.start(machine)
        until(lambda: "takes no more tasks of hang" in role.log and "Replacing" in role.log)
        neighbour.release()
        assert fleet.closed(held)["status"] == "SUCCEEDED"
        until(lambda: metric(role, "worker_abandoned_calls_running") == 0)
        assert metric(role, "worker_abandoned_calls_total") == 4


@long
def test_by_default_a_worker_drains_until_its_tasks_end(fleet):
    with worker(fleet) as role:
        probe, execution = begin(fleet, task("hold"))
        begin(fleet, task("hang", TimeoutSeconds=5))
        role.popen.terminate()
        time.sleep(30)
        probe.release()
        assert role.popen.wait(30) == 0
    assert fleet.closed(execution)["status"] == "SUCCEEDED"


@long
def test_a_catch_of_service_exceptions_takes_a_shut_down_worker_s_failure(fleet):
    definition = task("hold", Catch=[{"ErrorEquals": ["Lambda.ServiceException"], "Next": "c"}])
    definition["States"]["c"] = {"Type": "Succeed"}
    with worker(fleet, "--drain-seconds", 0) as role:
        _, execution = begin(fleet, definition)
        assert role.terminate() == 0
    assert "Lambda.Unknown" in fleet.closed(execution)["output"]
