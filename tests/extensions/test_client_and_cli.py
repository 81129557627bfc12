"""The extensions from the Python client and the command line."""

import json

import pytest
from click.testing import CliRunner

import stepwell
from stepwell.cli import main
from tests.extensions.helpers import rescued, wait_for
from tests.support.fleet import chain
from tests.support.waiting import until

APPROVAL = chain(
    {"Type": "Pass", "Assign": {"order": {"id": 7}}},
    wait_for("approved"),
    {"Type": "Pass", "Parameters": {"by.$": "$.by", "order.$": "$order"}},
)
CALLBACK = {
    "Type": "Task",
    "Resource": "arn:aws:states:::lambda:invoke.waitForTaskToken",
    "Parameters": {"FunctionName": "f"},
}
BY_BASE = {"ErrorEquals": ["Subclass.Declined"]}


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_the_client_queries_signals_and_restarts(dev):
    with stepwell.Client(dev.endpoint) as client:
        client.deploy("approval", APPROVAL)
        started = client.start("approval", name="one")
        until(lambda: client.query(started).signals == ("approved",))
        assert client.query(started).variables == {"order": {"id": 7}}
        client.signal("approval:one", "approved", {})
        with pytest.raises(stepwell.ExecutionFailed):
            client.wait(started)
        again = client.wait(client.restart(started, input={"by": "ann"}))
        assert (again.output, again.restart_of) == ({"by": "ann", "order": {"id": 7}}, started.arn)


def test_the_commands_query_signal_and_restart(dev):
    execution, at = dev.start(dev.create(APPROVAL, name="cli"), name="one"), "--endpoint"
    until(lambda: "approved" in run("query", "cli", "one", at, dev.endpoint).stdout)
    assert '{"id":7}' in run("query", "cli:one", at, dev.endpoint).stdout
    sent = run("signal", "cli", "one", "approved", "--payload", '{"by": "ann"}', at, dev.endpoint)
    assert (sent.exit_code, dev.closed(execution)["status"]) == (0, "SUCCEEDED")
    late = run("signal", execution, "approved", at, dev.endpoint)
    assert late.exit_code == 1 and "Not Running" in late.stderr
    changes = "--from", "s2", "--variable", "order=8", "--wait"
    again = run("restart", "cli", "one", *changes, at, dev.endpoint)
    assert json.loads(again.stdout) == {"by": "ann", "order": 8}


@pytest.mark.parametrize(
    ("definition", "type", "words"),
    [
        (rescued("f"), "STANDARD", ["Catch at the top"]),
        (rescued(wait_for("go")), "STANDARD", ["Catch at the top", "waiting for a signal"]),
        (chain(CALLBACK), "EXPRESS", ["does not support '.waitForTaskToken'"]),
        (chain(CALLBACK | {"Resource": "arn:aws:states:::ses:sendEmail"}), "STANDARD", ["aws-sdk"]),
        (chain(CALLBACK | {"Retry": [BY_BASE]}), "STANDARD", ["never matches", "ErrorEquals[0]"]),
        (chain(CALLBACK), "STANDARD", []),
    ],
)
def test_validate_portable_lists_what_aws_would_refuse(tmp_path, definition, type, words):
    path = tmp_path / "machine.json"
    path.write_text(json.dumps(definition, indent=2))
    validate = "validate", path, "--type", type, "--tag", "stepwell:express-waits=true"
    assert run(*validate).exit_code == 0
    strict = run(*validate, "--portable")
    assert strict.exit_code == (2 if words else 0)
    assert all(each in strict.stdout for each in words), strict.stdout


def test_a_subclass_beside_its_own_name_is_only_a_warning(tmp_path):
    retry = [{"ErrorEquals": ["Declined", "Subclass.Declined"]}]
    (path := tmp_path / "machine.json").write_text(json.dumps(chain(CALLBACK | {"Retry": retry})))
    assert "Subclass" not in run("validate", path).stdout
    strict = run("validate", path, "--portable")
    assert (strict.exit_code, "warning: " in strict.stdout) == (0, True)
