"""Each action runs once, on what the page shows."""

import json

import pytest
from playwright.sync_api import expect

import stepwell
from tests.console import samples
from tests.console.browser import calls, choose, details, hold, press, rows, status
from tests.console.deployments import KEY, ON_BOTH, own
from tests.support.waiting import until

pytestmark = ON_BOTH

WAITS = samples.machine(Stay={"Type": "Wait", "Seconds": 3600})


def saying(word):
    return json.dumps(samples.machine(Say={"Type": "Pass", "Output": word}), indent=2)


def released(dev, name):
    """Versions 1 and 2, the alias `live` on the second, and a draft after that."""
    machine = dev.create(saying("one"), name=name, publish=True)
    dev.sfn.update_state_machine(stateMachineArn=machine, definition=saying("two"), publish=True)
    routes = [{"stateMachineVersionArn": f"{machine}:2", "weight": 100}]
    dev.sfn.create_state_machine_alias(name="live", routingConfiguration=routes)
    dev.sfn.update_state_machine(stateMachineArn=machine, definition=saying("draft"))
    return machine


def test_a_bulk_stop_uses_the_filters_on_screen_and_says_what_it_did(page, dev):
    machine = dev.create(WAITS, name="bulk")
    started = {name: dev.start(machine, name=name) for name in ("a1", "a2", "b1", "b2")}
    page.goto("/#/machines/bulk?status=RUNNING")
    expect(rows(page)).to_have_count(4)
    hold(page, "SearchExecutions")  # The list never learns of the new filter.
    page.get_by_label("Search by").fill("a")
    press(page, "Stop all that match")
    for text in ("Machinebulk", "Name starts witha", "2 executions will be stopped."):
        expect(page.locator("dialog")).to_contain_text(text)
    press(page, "Stop")
    expect(page.get_by_role("dialog", name="2 executions stopped")).to_be_visible()
    now = {n: dev.sfn.describe_execution(executionArn=arn)["status"] for n, arn in started.items()}
    assert now == {"a1": "ABORTED", "a2": "ABORTED", "b1": "RUNNING", "b2": "RUNNING"}

    press(page, "Close")
    page.get_by_label("Time", exact=True).select_option("Between…")
    page.get_by_label("From date").fill("2099-03-04")
    page.get_by_label("Search by").fill("")
    press(page, "Stop all that match")
    for text in ("From4 Mar 2099, 00:00:00 UTC", "0 executions will be stopped."):
        expect(page.locator("dialog")).to_contain_text(text)
    press(page, "Cancel")

    # A stop cannot apply either of these, so it must not be offered as if it had.
    bulk = page.get_by_role("button", name="Stop all that match")
    page.get_by_label("Search by").fill("error:Boom")
    expect(bulk).to_have_count(0)
    page.get_by_label("Search by").fill("")
    expect(bulk).to_have_count(1)
    page.get_by_label("To time").fill("10:00")
    expect(bulk).to_have_count(0)


def test_a_double_click_acts_once(page, dev):
    machine = dev.create(samples.machine(A=samples.task()), name="doubled")
    own(dev, "CreateSchedule", name="daily", expression="rate(1 day)", stateMachineArn=machine)
    paused, resumed = calls(page, "PauseSchedule"), calls(page, "ResumeSchedule")
    page.goto("/#/schedules")
    row = rows(page).filter(has_text="daily")
    row.get_by_role("button", name="Pause").click()
    row.get_by_role("button", name="Resume").hover()
    page.mouse.down(click_count=2)  # The second click lands on the button that took its place.
    page.mouse.up(click_count=2)

    page.goto("/#/machines/doubled")
    press(page, "Start execution")
    starts, held = calls(page, "StartExecution"), hold(page, "StartExecution")
    for _ in range(2):  # Two separate clicks, while the first is still on its way.
        press(page, "Start")
    page.keyboard.press("Enter")
    until(lambda: page.title() and held)[0].continue_()
    expect(status(page)).to_have_text("Succeeded")
    assert (len(paused), len(resumed), len(starts)) == (1, 0, 1)
    own(dev, "DeleteSchedule", name="daily")


def test_start_again_keeps_the_alias(page, dev):
    machine = released(dev, "aliased")
    page.goto(f"/#/executions/{dev.start(f'{machine}:live', name='first')}")
    expect(page.locator(".facts").first).to_contain_text("AliasliveVersion2")
    press(page, "Start again")
    expect(page.get_by_label("Run").locator(":checked")).to_have_text("Alias live: version 2")
    page.locator("dialog").get_by_label("Name").fill("second")
    press(page, "Start")
    expect(page.get_by_role("heading", level=1)).to_have_text("second")
    expect(details(page)).to_contain_text('"two"')
    expect(page.locator(".facts").first).to_contain_text("AliasliveVersion2")


def test_a_roll_back_skips_a_version_that_the_alias_never_ran(page, dev):
    keys = {"access_key_id": KEY["keyId"], "secret_access_key": KEY["secret"]}
    with stepwell.Client(dev.endpoint, **keys) as client:
        client.deploy("skipping", saying("one"), alias="live")
        client.deploy("skipping", saying("untried"), publish=True)
        client.deploy("skipping", saying("three"), alias="live")
        page.goto("/#/machines/skipping?tab=Versions")
        press(page, "Roll back")
        expect(page.locator("dialog")).to_contain_text("Every new start will run version 1.")
        press(page, "Roll back")
        until(lambda: client.alias("skipping", "live").weights == {1: 100})


def test_versions_are_compared_rolled_back_routed_and_audited(page, dev):
    machine = released(dev, "released")
    page.goto("/#/machines/released?tab=Versions")
    press(page, "Roll back")
    expect(page.locator(".diff [data-status=failed]")).to_contain_text('"two"')
    expect(page.locator(".diff [data-status=succeeded]")).to_contain_text('"one"')
    press(page, "Roll back")
    expect(rows(page).first).to_contain_text("liveversion 1")
    assert dev.closed(dev.start(f"{machine}:live"))["output"] == '"one"'

    press(page, "Publish")
    expect(page.locator(".diff")).to_contain_text('"draft"')
    dev.sfn.update_state_machine(stateMachineArn=machine, definition=saying("unseen"))
    press(page, "Publish")
    expect(page.get_by_role("alert")).to_contain_text("Failed to publish")
    press(page, "Cancel")

    press(page, "Route")
    page.get_by_label("Second version").select_option("Version 2")
    press(page, "Save")
    expect(rows(page).first).to_contain_text("version 1 (90%) and version 2 (10%)")
    rows(page).last.get_by_role("button", name="Restore").click()
    expect(page.locator(".diff")).to_contain_text("unseen")
    press(page, "Restore")
    expect(page.locator("dialog")).to_have_count(0)
    assert dev.sfn.describe_state_machine(stateMachineArn=machine)["definition"] == saying("one")

    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Name or ARN contains").fill("released:live")
    page.get_by_label("Operation").fill("UpdateStateMachineAlias")
    expect(rows(page)).to_have_count(2)


def test_a_restart_shows_and_changes_its_input_and_variables(page, dev):
    note = {"Type": "Pass", "Assign": {"rate": "high", "id": 2**70 + 1}, "Output": {"price": 21}}
    total = {"Type": "Pass", "Output": "{% $states.input.price * $rate %}"}
    failed = dev.run(samples.machine(Note=note, Total=total))
    fixed = samples.machine(Note=note, Added={"Type": "Pass"}, Total=total)
    dev.sfn.update_state_machine(
        stateMachineArn=failed["stateMachineArn"], definition=json.dumps(fixed)
    )
    page.goto(f"/#/executions/{failed['executionArn']}")
    press(page, "Restart from a state")
    form, sent = page.locator("dialog"), calls(page, "RestartExecution")
    expect(form.get_by_label("Input")).to_have_value('{\n  "price": 21\n}')
    variables = form.get_by_label("Variables")
    variables.fill(variables.input_value().replace('"high"', "2"))
    form.get_by_label("Definition").select_option("latest")
    expect(form.locator("[required] option")).to_have_text(
        ["Choose a state", "Note", "Added", "Total"]
    )
    press(page, "Restart")
    expect(status(page)).to_have_text("Succeeded")
    assert sent[0]["variables"] == {"rate": "2"}
    expect(details(page)).to_contain_text("Output" + "Copy" + "42")
    choose(page, "Total")
    for text in ("Variables on entry", '"rate": 2', str(2**70 + 1)):
        expect(details(page)).to_contain_text(text)


def test_a_schedule_is_created_and_edited_without_undoing_a_pause(page, dev):
    dev.create(samples.machine(A=samples.task()), name="report")
    page.goto("/#/schedules")
    press(page, "New schedule")
    form = page.locator("dialog")
    form.get_by_label("Name").fill("once")
    form.get_by_label("Machine").fill("report")
    form.get_by_label("When").fill("at(2099-03-04T09:00:00)")
    form.get_by_label("Time zone").fill("Asia/Tokyo")
    expect(form.get_by_role("status")).to_have_text("4 Mar 2099, 09:00:00 Asia/Tokyo")
    press(page, "Save")
    row = rows(page).filter(has_text="once")
    expect(row).to_contain_text("4 Mar 2099, 09:00:00 Asia/Tokyo")

    row.get_by_role("button", name="Edit").click()
    form.get_by_label("Input").fill('{"full": true}')
    own(dev, "PauseSchedule", name="once")
    press(page, "Save")
    expect(form).to_have_count(0)
    stored = own(dev, "DescribeSchedule", name="once")
    assert (stored["paused"], stored["timezone"]) == (True, "Asia/Tokyo")
    assert stored["targets"][0]["input"] == '{"full": true}'


@pytest.mark.long
def test_a_schedule_whose_firings_fail_says_so(page, dev):
    for name in "fails", "gone":
        machine = dev.create(samples.machine(No={"Type": "Fail", "Error": "Boom"}), name=name)
        own(
            dev,
            "CreateSchedule",
            name=name,
            expression="cron(0 9 * * ? *)",
            stateMachineArn=machine,
        )
        if name == "gone":
            dev.sfn.delete_state_machine(stateMachineArn=machine)
        own(dev, "BackfillSchedule", name=name, startDate=1_700_000_000, endDate=1_700_086_400)
    page.goto("/#/schedules")
    for name, reason in ("fails", "Failed: Boom"), ("gone", "It could not start"):
        row = rows(page).filter(has_text=name)
        expect(row.locator(".badge")).to_have_text("Failing")
        expect(row).to_contain_text(reason)


@pytest.mark.long
def test_resuming_a_qualifier_resumes_the_name_that_holds_it(page, dev):
    dev.start(dev.create(samples.machine(A=samples.task("held:live"))))
    own(dev, "PauseQueue", name="held")
    reply = own(dev, "ResumeQueue", name="held:live")
    assert (reply["paused"], reply["pausedBy"]) == (True, "held")
    page.goto("/#/queues")
    row = rows(page).filter(has_text="held:live")
    expect(row).to_contain_text("Paused with held")
    row.get_by_role("button", name="Resume").click()
    expect(page.locator("dialog")).to_contain_text("its other qualifiers too")
    press(page, "Resume")
    expect(row).to_contain_text("Nobody serves this")


@pytest.mark.long
def test_an_activity_is_unserved_until_it_is_polled(page, dev):
    activity = dev.sfn.create_activity(name="review")["activityArn"]
    machine = dev.create(samples.machine(Review={"Type": "Task", "Resource": activity}))
    dev.start(machine), dev.start(machine)
    page.goto("/#/queues")
    row = rows(page).filter(has_text="review")
    expect(row).to_contain_text("Nobody polls this")
    dev.sfn.get_activity_task(activityArn=activity)
    expect(row).to_contain_text("Activity pollers")
