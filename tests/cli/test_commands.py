import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from stepwell.cli import COMMANDS, main
from tests.support.fleet import STEPWELL, Dev, Role, chain
from tests.support.processes import Process, free_port
from tests.support.waiting import until

PASS = {"Type": "Pass"}
HOSTILE = "\x1b]0;x\x07[red]\x9b"


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    (folder / "ask.py").write_text("import stepwell\nstepwell.task('ask')(lambda event: None)")
    with Dev(folder, "--handlers", "ask.py") as dev:
        yield dev


@pytest.fixture
def stepwell(dev):
    def invoke(*arguments, status=0):
        env = {"STEPWELL_ENDPOINT": dev.endpoint}
        result = CliRunner().invoke(main, [*map(str, arguments)], env=env, color=True)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    return invoke


def test_a_folder_is_deployed_run_and_looked_at(stepwell, tmp_path):
    file = tmp_path / "注文.asl.json"
    file.write_text(json.dumps(chain(PASS | {"Result": "${Word}"})), "utf-16")
    (tmp_path / "bad.asl.json").write_text("{}")
    stepwell("deploy", tmp_path, "--substitute", "Word=a", status=2)
    assert "stepwell deploy" in stepwell("start", "注文", status=1)
    (tmp_path / "bad.asl.json").unlink()
    for word, change in ("a", "created"), ("a", "unchanged"), ("b", "updated"):
        assert change in stepwell(
            "deploy", tmp_path, "--substitute", f"Word={word}", "--tag", "k=v"
        )
    assert stepwell("start", "注文", "--name", "one", "--wait").endswith('"b"\n')
    stepwell("start", "注文", "--input", "{", status=2)
    assert "SUCCEEDED" in stepwell("list", "注文")
    assert json.loads(stepwell("describe", "注文", "one", "--json"))["output"] == '"b"'
    assert "STANDARD" in stepwell("describe", "注文")
    assert "注文" in stepwell("machines")
    assert json.loads(stepwell("history", "注文:one", "--json").splitlines()[-1])["id"] == 4
    assert stepwell("graph", "注文").startswith("flowchart")
    stepwell("graph", file, "--substitute", "Word=a", "-o", tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text().startswith("<svg")


def test_a_failure_is_shown_as_text(stepwell, dev):
    fail = {"Type": "Fail", "Error": HOSTILE, "Cause": HOSTILE}
    dev.create({"StartAt": "No", "States": {"No": fail}}, name="fails")
    shown = [
        stepwell("start", "fails", "--name", "a", "--wait", status=1),
        stepwell("list", "fails"),
    ]
    assert "FAILED in No" in shown[0]
    shown += [stepwell(c, "fails:a", *f) for c in ("describe", "history") for f in ([], ["--json"])]
    shown.append(stepwell("redrive", "fails", "a", "--wait", status=1))
    for text in shown:
        assert "[red]" in text and not any(each in text for each in ("\x1b]", "\x07", "\x9b"))


def test_an_unserved_queue_is_named_and_a_token_answers_it(stepwell, dev):
    task = {"Type": "Task", "Resource": "arn:aws:states:::lambda:invoke.waitForTaskToken"}
    task["Parameters"] = {"FunctionName": "ask", "Payload": {"token.$": "$$.Task.Token"}}
    dev.create(chain(task), name="asks")
    assert "not stopped" in stepwell("start", "asks", "--name", "a", "--timeout", 0.2, status=3)
    [waiting] = json.loads(stepwell("callback", "list", "asks", "a", "--json"))
    stepwell("callback", "success", waiting["taskToken"], "--output", "7")
    assert "ExecutionSucceeded" in stepwell("history", "asks", "a", "--follow")
    dev.create(chain("absent"), name="stuck")
    stuck = stepwell("start", "stuck").strip()
    until(lambda: "nobody serves this" in stepwell("queues"))
    assert "ABORTED" in stepwell("stop", stuck)
    assert "No handler" in stepwell("queues", "--remove", "absent", status=1)
    assert "BUSY" in stepwell("workers")
    assert "messages: 0" in stepwell("quarantine")


def test_a_token_is_kept_alive_and_then_failed(stepwell, dev):
    task = {"Type": "Task", "Resource": "arn:aws:states:::lambda:invoke.waitForTaskToken"}
    task["Parameters"] = {"FunctionName": "ask", "Payload": {"token.$": "$$.Task.Token"}}
    execution = dev.start(dev.create(chain(task | {"HeartbeatSeconds": 60})))
    [waiting] = until(lambda: json.loads(stepwell("callback", "list", execution, "--json")))
    token = waiting["taskToken"]
    stepwell("callback", "heartbeat", token)
    stepwell("callback", "failure", token, "--error", "Declined", "--cause", "残高")
    closed = dev.closed(execution)
    assert (closed["error"], closed["cause"]) == ("Declined", "残高")
    stepwell("callback", "heartbeat", token, status=1)
    stepwell("callback", "failure", "nonsense", status=2)


def test_a_handlers_name_is_removed_only_once_nobody_serves_it(stepwell, dev):
    assert "still serves" in stepwell("queues", "--remove", "ask", status=1)
    handlers = dev.folder / "ask.py"
    kept = handlers.read_text()

    def workers():
        return {each["name"]: each["workers"] for each in json.loads(stepwell("queues", "--json"))}

    handlers.write_text(f"{kept}\nstepwell.task('retired')(lambda event: None)")
    until(lambda: workers().get("retired"))
    handlers.write_text(kept)
    until(lambda: not workers()["retired"])
    assert "Removed" in stepwell("queues", "--remove", "retired")
    assert "retired" not in workers()


def test_an_unknown_sdk_call_is_found_here_and_in_the_editor(stepwell, dev, tmp_path):
    text = json.dumps(chain({"Type": "Task", "Resource": "arn:aws:states:::aws-sdk:s3:getObjet"}))
    (tmp_path / "a.json").write_text(text)
    assert "Did you mean 'getObject'?" in stepwell("validate", tmp_path / "a.json", status=2)
    [problem] = dev.call("Stepwell.CheckDefinition", {"definition": text})[1]["diagnostics"]
    assert "getObject" in problem["mend"]


def test_a_misspelt_member_of_a_schedule_is_refused(dev):
    schedule = {
        "name": "a",
        "expression": "rate(1 day)",
        "stateMachineArn": dev.create(chain(PASS)),
    }
    status, reply = dev.call("Stepwell.CreateSchedule", schedule | {"timeZone": "Asia/Tokyo"})
    assert (status, "timeZone" in reply["message"]) == (400, True)


def test_a_schedule_s_input_may_be_a_file(stepwell, dev, tmp_path):
    dev.create(chain(PASS), name="nightly")
    (tmp_path / "in.yaml").write_text("full: true")
    create = "schedule", "create", "nightly", "rate(1 day)", "--machine", "nightly", "--json"
    made = json.loads(stepwell(*create, "--input", f"@{tmp_path / 'in.yaml'}"))
    assert made["targets"][0]["input"] == '{"full":true}'


def test_json_about_schedules_and_the_fleet_is_as_the_api_gives_it(stepwell, dev):
    dev.create(chain(PASS), name="yearly")
    create = "schedule", "create", "yearly", "cron(0 0 1 1 ? *)", "--machine", "yearly"
    stepwell(*create, "--start", "2100-01-01", "--end", "2150-01-01", "--description", "Once")
    described = dev.call("Stepwell.DescribeSchedule", {"name": "yearly"})[1]
    assert json.loads(stepwell("schedule", "describe", "yearly", "--json")) == described
    fleet = dev.call("Stepwell.ListQueues", {})[1]
    for command in "queues", "workers":
        assert json.loads(stepwell(command, "--json"))[0].keys() == fleet[command][0].keys()
    assert json.loads(stepwell("quarantine", "--json")) == {"letters": [], "count": 0}


def test_an_erasure_across_machines_names_each_machine(stepwell, dev):
    tags = [{"key": "stepwell:attribute:person", "value": "person"}]
    for machine in "orders", "refunds":
        arn = dev.create(chain(PASS), name=machine, tags=tags)
        dev.closed(dev.start(arn, {"person": "p7"}, name="same"))
    shown = stepwell("erase", "--where", "person=p7", "--dry-run")
    assert "orders   same" in shown and "refunds  same" in shown


def test_a_variable_cannot_be_given_two_values(stepwell):
    twice = "--variable", "a=1", "--variable", "a=2"
    assert "two values" in stepwell("restart", "any", "one", *twice, status=2)


def test_a_drawing_goes_only_into_a_file_that_suits_it(stepwell, tmp_path):
    file = tmp_path / "a.asl.json"
    file.write_text(text := json.dumps(chain(PASS)))
    for unsuited in file, tmp_path / "a.png":
        assert "*.svg" in stepwell("graph", file, "-o", unsuited, status=2)
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], text)
    assert stepwell("validate", tmp_path) == f"{file}: valid\n"
    stepwell("graph", "n" * 300, status=2)


def test_times_may_leave_out_seconds_or_give_a_zone(stepwell, dev):
    dev.closed(dev.start(dev.create(chain(PASS), name="timed"), name="one"))
    assert "one" in stepwell("list", "timed", "--since", "2020-01-02 10:00")
    assert "No execution" in stepwell("list", "timed", "--since", "2200-01-02T10:00:00Z")


def test_a_file_that_holds_no_cursor_is_named_and_kept(stepwell, tmp_path):
    (tmp_path / "notes").write_text("mine")
    said = stepwell("events", "--cursor-file", tmp_path / "notes", status=2)
    assert ("notes" in said, "callback" in said) == (True, False)
    assert (tmp_path / "notes").read_text() == "mine"


def test_events_are_followed(dev, tmp_path):
    command = [*STEPWELL, "events", "--endpoint", dev.endpoint, "--cursor-file", "cursor"]
    follower = Process(command, tmp_path, "events")
    try:
        follower.wait_until((tmp_path / "cursor").exists)
        execution = dev.start(dev.create(chain(PASS)))
        follower.wait_until(lambda: execution in follower.log and "SUCCEEDED" in follower.log)
    finally:
        follower.kill()


def test_names_are_completed(dev):
    dev.closed(dev.start(dev.create(chain(PASS), name="tabbed"), name="first"))
    for typed, name in ("hist", "history"), ("stop tab", "tabbed"), ("stop tabbed f", "first"):
        env = {"_STEPWELL_COMPLETE": "bash_complete", "STEPWELL_ENDPOINT": dev.endpoint}
        env |= {"COMP_WORDS": f"stepwell {typed}", "COMP_CWORD": str(len(typed.split()))}
        assert CliRunner().invoke(main, env=env, prog_name="stepwell").output == f"plain,{name}\n"


def test_every_command_loads_and_no_api_is_reported(stepwell):
    assert all("Usage" in stepwell(name, "--help") for name in COMMANDS)
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert "stepwell dev" in stepwell("machines", "--endpoint", nowhere, status=3)


def test_remote_commands_import_nothing_heavy():
    heavy = "{'stepwell_engine', 'asyncio', 'botocore', 'aiohttp'}"
    code = f"import sys, stepwell.cli.start; assert not {heavy} & {{*sys.modules}}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_a_production_role_says_that_it_ignores_mocks(tmp_path):
    (tmp_path / "mocks.json").write_text('{"StateMachines": {}, "MockedResponses": {}}')
    env, nowhere = {"SFN_MOCK_CONFIG": "mocks.json"}, f"redis://127.0.0.1:{free_port()}"
    with Role(tmp_path, "api", "--port", 0, "--store", nowhere, env=env) as api:
        api.wait_until(lambda: "SFN_MOCK_CONFIG is ignored" in api.log)
    with Dev(tmp_path, env=env) as dev:
        assert "is ignored" not in dev.process.log
