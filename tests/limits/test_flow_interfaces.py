"""Flow control from the Python client, the command line and the console."""

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import stepwell
from stepwell.cli import main
from tests.console.browser import press
from tests.console.conftest import browser, page  # noqa: F401
from tests.limits.conftest import tags
from tests.support.fleet import chain
from tests.support.waiting import until

FOREVER = chain({"Type": "Wait", "Seconds": 3600})


@pytest.fixture
def command(dev):
    def invoke(line, status=0, typed=None):
        env = {"STEPWELL_ENDPOINT": dev.endpoint}
        result = CliRunner().invoke(main, line.split(), typed, env)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    return invoke


def test_the_client_acts_on_more_than_a_page(dev):
    with stepwell.Client(dev.endpoint) as client:
        client.deploy("many", FOREVER, tags={"stepwell:concurrency": "5"})
        client.start_many("many", [{}] * 130)
        until(lambda: client.concurrency("many").queued == 125)
        until(lambda: sum(one.queued for one in client.list("many")) == 125)
        assert len(client.stop_all("many", dry_run=True).executions) == 130
        assert len(client.stop_all("many").executions) == 130
        assert client.redrive_all("many").executions == []
        assert len(client.redrive_all("many", status="ABORTED").executions) == 130
        until(lambda: client.concurrency("many").queued == 125)
        with pytest.raises(ValueError, match="above 0"):
            client.set_queue_rate("note", float("nan"))


def test_the_command_line_asks_before_it_acts_in_bulk(dev, command):
    machine = dev.create(FOREVER, name="typed", tags=tags(concurrency=1))
    for name in "a1", "a2", "b":
        dev.start(machine, name=name)
    until(lambda: "At most 1 at once: 1 running, 2 queued" in command("describe typed"))
    until(lambda: command("list typed").count("(queued)") == 2)
    assert "concurrency limit" in command("describe typed b")
    assert "goes with --all" in command("stop typed a1 --dry-run", status=2)
    assert "Would stop 2" in command("stop typed --all --prefix a --dry-run")
    assert "Stop 2 of" in command("stop typed --all --prefix a", status=1, typed="n\n")
    assert "Stopped 2" in command("stop typed --all --prefix a", typed="y\n")
    assert "Redrove 2" in command("redrive typed --all --status aborted --yes")


def test_a_bulk_redrive_chooses_by_error_and_a_bulk_stop_says_that_it_does_not(dev, command):
    machine = dev.create(FOREVER, name="erring")
    for name in "a", "b":
        dev.start(machine, name=name)
    assert "does not choose" in command("stop erring --all --prefix a --error Busy --yes")
    command("stop erring b --error Declined")
    assert "Redrove 1" in command("redrive erring --all --status aborted --error Busy --yes")
    assert "RUNNING" in command("describe erring a")
    assert "ABORTED" in command("describe erring b")
    assert "goes with --all" in command("redrive erring b --error Declined", status=2)


def test_the_command_line_controls_queues(command):
    shown = command("queues --pause nope --rate note 2.5")
    assert "check it" in shown and "paused\n" in shown and "2.5/s" in shown
    assert "nope  " not in command("queues --resume nope --no-rate note")
    command("queues --rate note 0", status=2)


def test_the_backlog_is_shown_by_priority(page, dev, command):  # noqa: F811
    machine = dev.create(chain("ranked"), tags=tags(priority="p"))
    started = [dev.start(machine, {"p": priority}) for priority in (5, 1, 5, None)]
    until(lambda: "4 (P1: 1, P3: 1, P5: 2)" in command("queues"))
    page.goto("/#/queues")
    expect(page.get_by_text("P1: 1 · P3: 1 · P5: 2")).to_be_visible()
    for execution in started:
        dev.sfn.stop_execution(executionArn=execution)


def test_the_console_controls_queues_and_acts_in_bulk(page, dev):  # noqa: F811
    page.goto("/#/queues")
    row = page.get_by_role("row", name="rated").first
    row.get_by_role("button", name="Set rate").click()
    page.get_by_label("Tasks a second").fill("7")
    press(page, "Set")
    expect(row).to_contain_text("At most 7 a second")
    row.get_by_role("button", name="Pause").click()
    press(page, "Pause")
    expect(row).to_contain_text("Paused")

    machine = dev.create(FOREVER, name="shown", tags=tags(concurrency=1))
    arns = [dev.start(machine, name=name) for name in ("one", "two", "three")]
    page.goto("/#/machines/shown?status=RUNNING")
    expect(page.locator(".heading")).to_contain_text("1 running, 2 queued")
    page.get_by_role("link", name="two").click()
    expect(page.locator(".notice")).to_contain_text("Queued")
    page.go_back()
    press(page, "Stop all that match")
    expect(page.locator("dialog")).to_contain_text("3 executions will be stopped")
    late = dev.start(machine, name="late")
    press(page, "Stop")
    assert {dev.closed(arn)["status"] for arn in arns} == {"ABORTED"}
    assert dev.sfn.describe_execution(executionArn=late)["status"] == "RUNNING"


def test_what_comes_to_match_while_the_question_is_open_is_left_alone(dev, command, monkeypatch):
    machine, late = dev.create(FOREVER, name="asked"), []
    dev.event(dev.start(machine), "WaitStateEntered")

    def confirm(*_, **__):
        late.append(dev.start(machine))
        dev.event(late[0], "WaitStateEntered")

    monkeypatch.setattr("click.confirm", confirm)
    assert "Stopped 1" in command("stop asked --all")
    assert dev.sfn.describe_execution(executionArn=late[0])["status"] == "RUNNING"
