import asyncio
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps, loads

import pytest

import stepwell
from tests.support.fleet import Dev, chain
from tests.support.servers import certificate
from tests.support.waiting import until

ECHO = chain({"Type": "Pass"})
FAILS = {"StartAt": "No", "States": {"No": {"Type": "Fail", "Error": "E", "Cause": "C"}}}


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev")) as dev:
        yield dev


@pytest.fixture(scope="module")
def client(dev):
    with stepwell.Client(dev.endpoint) as client:
        client.deploy("echo", ECHO)
        client.deploy("quick", ECHO, type="EXPRESS")
        yield client


@pytest.fixture
def flaky(dev):
    """A client whose next starts meet the listed faults, and the starts that got through."""
    faults, passed = [], []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            target = self.headers["X-Amz-Target"]
            body = self.rfile.read(int(self.headers["Content-Length"]))
            fault = faults.pop(0) if faults and "Start" in target else None
            status, reply = 400, {"__type": "ThrottlingException"}
            if fault == "outage":  # As when the store took the start, but its reply was lost.
                dev.call(target, body)
                status, reply = 503, {"__type": "ServiceUnavailable", "message": "No store"}
            elif fault != "throttle":
                status, reply = dev.call(target, body)
                passed.extend([target] * ("Start" in target))
            if fault != "lose":
                self.send_response(status)
                self.send_header("Content-Length", len(dumps(reply)))
                self.end_headers()
                self.wfile.write(dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with stepwell.Client(f"http://127.0.0.1:{server.server_port}") as client:
            yield client, faults, passed
        server.shutdown()


def test_a_failure_has_its_error_cause_and_state(client):
    client.deploy("fails", FAILS)
    for fail in lambda: client.run("fails"), lambda: client.wait(client.start("fails")):
        with pytest.raises(stepwell.ExecutionFailed) as raised:
            fail()
        assert (raised.value.error, raised.value.cause, raised.value.state) == ("E", "C", "No")


def test_many_start_in_order_and_a_refusal_spoils_no_other(client):
    started = client.start_many("echo", range(120), names=(f"n{n}" for n in range(120)))
    assert client.wait(started[119]).output == 119
    with pytest.raises(stepwell.PartlyStarted) as raised:
        client.start_many("echo", [1, 2], names=["bad name", "good"])
    assert (list(raised.value.failed), raised.value.started[1].name) == ([0], "good")
    with pytest.raises(ValueError):
        client.start_many("echo", [1, float("nan")])


@pytest.mark.parametrize("method", ["start", "run"])
def test_a_lost_reply_never_starts_a_second_execution(client, flaky, method):
    unlucky, faults, passed = flaky
    client.deploy(method, ECHO)
    faults += ["throttle", "lose", "lose"]
    result = getattr(unlucky, method)(method, 5)
    assert client.wait(result).output == 5
    assert [each.arn for each in client.list(method)] == [result.arn]

    passed.clear()
    faults += ["throttle", "lose"]
    with pytest.raises(stepwell.OutcomeUnknown):
        getattr(unlucky, method)("quick")
    assert len(passed) == 1


@pytest.mark.parametrize("method", ["start", "run"])
def test_a_503_is_retried_only_where_that_cannot_run_it_twice(client, flaky, method):
    unlucky, faults, passed = flaky
    machine = f"{method}-in-an-outage"
    client.deploy(machine, ECHO)
    faults += ["outage", "outage"]
    result = getattr(unlucky, method)(machine, 5)
    assert (client.wait(result).output, faults) == (5, [])
    assert [each.arn for each in client.list(machine)] == [result.arn]

    passed.clear()
    faults.append("outage")
    with pytest.raises(stepwell.OutcomeUnknown):
        getattr(unlucky, method)("quick")
    assert passed == []


async def test_the_async_client_runs_follows_and_times_out(client, dev):
    async with stepwell.AsyncClient(dev.endpoint) as client:
        for machine in "echo", "quick":
            results = await asyncio.gather(*(client.run(machine, n) for n in range(50)))
            assert [each.output for each in results] == list(range(50))
        await client.deploy("slow", chain({"Type": "Wait", "Seconds": 99}))
        with pytest.raises(stepwell.WaitTimeout):
            await client.run("slow", name="a", timeout=0.3)
        types = []
        async for event in client.history("slow:a", follow=True):
            types.append(event.type)
            if event.type == "WaitStateEntered":
                await client.stop("slow:a")
        assert (types[0], types[-1]) == ("ExecutionStarted", "ExecutionAborted")
        assert len(await client.start_many("echo", [None] * 3)) == 3


async def test_both_clients_sign_their_calls_and_check_the_certificate(tmp_path):
    public, private = certificate(tmp_path)
    keys = {"access_key_id": "shop", "secret_access_key": "s" * 24}
    (tmp_path / "keys.json").write_text(
        dumps([{"id": "shop", "secret": "s" * 24, "role": "admin"}])
    )
    with Dev(tmp_path, "--keys", "keys.json", "--tls-cert", public, "--tls-key", private) as dev:
        endpoint = dev.endpoint.replace("http:", "https:")
        with stepwell.Client(endpoint, ca_file=public, **keys) as client:
            client.deploy("echo", ECHO)
        async with stepwell.AsyncClient(endpoint, ca_file=public, **keys) as client:
            assert (await client.run("echo", "注文")).output == "注文"
        with pytest.raises(stepwell.ApiError, match="MissingAuthenticationToken"):
            stepwell.Client(endpoint, ca_file=public).start("echo")
        with pytest.raises(stepwell.Unavailable, match="Cannot trust"):
            stepwell.Client(endpoint, **keys).start("echo")


def test_text_that_cannot_be_sent_is_found_before_any_of_many_starts(client):
    client.deploy("none", ECHO)
    with pytest.raises(ValueError):
        client.start_many("none", ["fine"] * 100 + ["\udce9"])
    assert not list(client.list("none"))


def test_an_empty_signal_id_is_not_taken_for_none(client):
    with pytest.raises(stepwell.ApiError, match="signalId"):
        client.signal(client.start("echo"), "go", id="")


def test_a_schedule_is_made_changed_backfilled_and_deleted(client):
    client.deploy("timed", ECHO)
    made = client.create_schedule("team/daily", "cron(0 9 * * ? *)", "timed", {"n": 1})
    assert (made.group, made.name, made.targets[0].input_json) == ("team", "daily", '{"n":1}')
    assert list(made.next_firings) == client.next_firings("cron(0 9 * * ? *)")
    changed = client.update_schedule("team/daily", timezone="Asia/Tokyo", input={"n": 2})
    assert (changed.expression, changed.next_firings[0].hour) == (made.expression, 0)
    assert client.pause_schedule("team/daily").paused

    day = datetime(2024, 1, 1, tzinfo=UTC)
    assert client.backfill_schedule("team/daily", day, day + timedelta(hours=1)) == [day]
    closed = until(lambda: client.schedule("team/daily").last_closed)
    assert client.describe(closed.arn).output == {"n": 2}
    assert not client.resume_schedule("team/daily").paused
    assert [each.name for each in client.schedules()] == ["daily"]
    client.delete_schedule("team/daily")
    assert list(client.schedules()) == []


def test_versions_are_listed_and_compared(client):
    client.deploy("grown", ECHO, publish=True, tags={"team": "a"})
    client.deploy("grown", FAILS)
    found = client.definition("grown")
    assert (loads(found.text), found.type, found.tags) == (FAILS, "STANDARD", {"team": "a"})
    assert [(each.number, each.latest) for each in client.versions("grown")] == [(1, False)]
    assert '+  "StartAt": "No",' in client.difference("grown", 1)
    assert client.difference("grown", 1, 1) == []


def test_a_map_run_s_children_have_their_indexes(client):
    processor = ECHO | {"ProcessorConfig": {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"}}
    each = {"Type": "Map", "ItemProcessor": processor, "End": True}
    client.deploy("mapped", {"StartAt": "Each", "States": {"Each": each}})
    parent = client.run("mapped", ["a", "b", "c"])
    [run] = client.call("ListMapRuns", {"executionArn": parent.arn})["mapRuns"]
    assert sorted(child.index for child in client.map_run_children(run["mapRunArn"])) == [0, 1, 2]
    assert list(client.map_run_children(run["mapRunArn"], status="FAILED")) == []
