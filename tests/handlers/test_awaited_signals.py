"""Signals that are refused unless a state is waiting, under double clicks and races."""

from concurrent.futures import ThreadPoolExecutor
from signal import SIGCONT, SIGSTOP

import pytest

import stepwell
from stepwell.testing import Workflows
from tests.extensions.helpers import wait_for
from tests.support.fleet import chain
from tests.support.processes import free_port
from tests.support.waiting import until

ROUNDS = chain(
    wait_for("approved", ResultPath="$.first"),
    wait_for("next", ResultPath=None),
    wait_for("approved", ResultPath="$.second"),
)


def waiting(client, execution, state):
    return until(lambda: next((w for w in client.query(execution).waits if w.state == state), None))


def accepted(client, *arguments, **options):
    try:
        client.signal(*arguments, **options)
    except stepwell.ApiError as refusal:
        assert refusal.code in ("SignalNotAwaited", "ExecutionNotRunning")
        return False
    return True


def test_of_many_clicks_on_two_apis_exactly_one_counts(fleet, client):
    port = free_port()
    other_api = fleet.add("api", "--port", port).ready()
    machine = fleet.create(ROUNDS)
    with stepwell.Client(f"http://127.0.0.1:{port}") as other, ThreadPoolExecutor(8) as threads:
        for _ in range(5):
            run = client.start(machine)
            assert not accepted(client, run, "next", if_awaited=True)
            waiting(client, run, "s0")

            def click(number, run=run):
                return accepted(
                    [client, other][number % 2], run, "approved", number, if_awaited=True
                )

            clicks = list(threads.map(click, range(8)))
            assert clicks.count(True) == 1
            client.signal(run, "next")
            waiting(client, run, "s2")
            repeats = threads.map(
                lambda one, run=run: accepted(
                    one, run, "approved", "again", id="x", if_awaited=True
                ),
                [client, other] * 4,
            )
            assert all(repeats)
            assert client.wait(run).output == {"first": clicks.index(True), "second": "again"}
    other_api.kill()


def test_a_wait_id_cannot_approve_the_next_round(fleet, client, cli):
    state = wait_for("approved", Next="s0", Catch=[{"ErrorEquals": ["States.ALL"], "Next": "End"}])
    loop = {"StartAt": "s0", "States": {"s0": state, "End": {"Type": "Succeed"}}}
    run = client.start(fleet.create(loop))
    first = waiting(client, run, "s0").wait_id
    assert first in cli("query", run.arn).output
    assert cli("signal", run.arn, "approved", "--wait-id", first).exit_code == 0
    until(lambda: waiting(client, run, "s0").wait_id != first)
    late = cli("signal", run.arn, "approved", "--wait-id", first)
    assert (late.exit_code, "That wait is over" in late.output) == (1, True)
    assert not accepted(client, run, "approved", wait_id="nonsense")
    assert cli("signal", run.arn, "other", "--if-awaited").exit_code == 1
    assert not client.query(run).kept_signals
    client.stop(run)


def test_it_is_exact_while_no_coordinator_reads(fleet, client):
    machine = fleet.create(chain(wait_for("approved")))
    clicked, overtaken = client.start(machine), client.start(machine)
    for run in clicked, overtaken:
        waiting(client, run, "s0")
    fleet.coordinator.signal_all(SIGSTOP)
    try:
        assert accepted(client, clicked, "approved", 1, if_awaited=True)
        assert not accepted(client, clicked, "approved", 2, if_awaited=True)
        client.signal(overtaken, "approved", "ordinary")
        with ThreadPoolExecutor(1) as thread:
            late = thread.submit(accepted, client, overtaken, "approved", "late", if_awaited=True)
            with pytest.raises(TimeoutError):
                late.result(0.3)
            fleet.coordinator.signal_all(SIGCONT)
            assert not late.result()
    finally:
        fleet.coordinator.signal_all(SIGCONT)
    assert [client.wait(run).output for run in (clicked, overtaken)] == [1, "ordinary"]


def test_a_signal_is_accepted_exactly_if_it_beats_the_timeout(fleet, client):
    machine = fleet.create(chain(wait_for("approved", TimeoutSeconds=1)))
    runs = client.start_many(machine, [{}] * 30)
    answers = [accepted(client, run, "approved", if_awaited=True) for run in runs[:15]]
    until(lambda: client.query(runs[15]).status != "RUNNING")
    answers += [accepted(client, run, "approved", if_awaited=True) for run in runs[15:]]
    closed = [fleet.closed(run.arn) for run in runs]
    assert [each["status"] == "SUCCEEDED" for each in closed] == answers
    assert {each.get("error") for each in closed} <= {None, "States.Timeout"}


def test_the_test_kit_refuses_as_the_api_does():
    with Workflows() as workflows:
        run = workflows.start(chain({"Type": "Wait", "Seconds": 3600}, wait_for("approved")))
        with pytest.raises(stepwell.ApiError, match="SignalNotAwaited"):
            run.signal("approved", 1, if_awaited=True)
        assert run.awaiting("approved").signal("approved", 2, if_awaited=True).wait().output == 2


async def test_an_async_test_skips_time_until_a_signal_is_awaited(workflows):
    run = workflows.start(chain({"Type": "Wait", "Seconds": 3600}, wait_for("approved")))
    await workflows.advance_async(600)
    assert run.elapsed.seconds == 600
    await run.awaiting_async("approved")
    assert (await run.signal("approved", 2, if_awaited=True).wait_async()).output == 2
