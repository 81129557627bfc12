"""Step Functions Local's mock file, in tests, on `run` and on `dev`."""

import json
import subprocess

import pytest
from botocore.exceptions import ClientError

from stepwell.files import FileError
from stepwell_engine.errors import Refused
from tests.support.fleet import STEPWELL, Dev, Fleet, chain

QUOTE = {
    "Type": "Task",
    "Resource": "arn:aws:states:::lambda:invoke",
    "Parameters": {"FunctionName": "quote"},
    "Retry": [{"ErrorEquals": ["Busy"]}],
}
REPLY = {"StatusCode": 200, "Payload": "¥300"}
CASES = {
    "Calm": {"s0": "Quoted"},
    "Rush": {"s0": "Eventually"},
    "Short": {"s0": "Once"},
    "Later": {"s1": "Quoted"},
}
BUSY = {"Throw": {"Error": "Busy", "Cause": "Try later"}}
RESPONSES = {
    "Quoted": {"0": {"Return": REPLY}},
    "Eventually": {"0-1": BUSY, "2": {"Return": REPLY}},
    "Once": {"0": BUSY},
}


def save(folder, responses=RESPONSES, encoding="utf-8"):
    machines = {name: {"TestCases": CASES} for name in ("quotes", "quick", "slow")}
    content = {"StateMachines": machines, "MockedResponses": responses}
    text = json.dumps(content, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (folder / "mocks.json").write_bytes(text.encode(encoding))
    return folder / "mocks.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_responses_go_by_invocation(workflows, tmp_path, encoding):
    workflows.use_mock_file(save(tmp_path, encoding=encoding))
    workflows.deploy(chain(QUOTE), "quotes")
    rushed = workflows.run("quotes", test_case="Rush")
    assert (rushed.output, rushed.elapsed.seconds) == (REPLY, 3)
    assert "no response for invocation 1" in workflows.run("quotes", test_case="Short").cause
    with pytest.raises(Refused, match=r"no test case 'Clam' .* It has: 'Calm'"):
        workflows.run("quotes", test_case="Clam")
    with pytest.raises(Refused, match="'s1', which is no Task"):
        workflows.run("quotes", test_case="Later")


@pytest.mark.parametrize(
    ("responses", "complaint"),
    [
        ({"first": BUSY}, "a number or a range"),
        ({"2-1": BUSY}, "a number or a range"),
        ({"0-2": BUSY, "2": BUSY}, "overlap"),
        ({"0": {}}, "either Return or Throw"),
        ({"0": {"Throw": {}}}, "Error"),
    ],
)
def test_a_broken_file_is_refused(workflows, tmp_path, responses, complaint):
    with pytest.raises(FileError, match=complaint):
        workflows.use_mock_file(save(tmp_path, {"Bad": responses}))


def test_run_takes_a_test_case(tmp_path, monkeypatch):
    monkeypatch.setenv("SFN_MOCK_CONFIG", str(save(tmp_path)))
    (tmp_path / "quotes.asl.json").write_text(json.dumps(chain(QUOTE)))
    command = [*STEPWELL, "run", tmp_path / "quotes.asl.json", "--test-case", "Calm"]
    assert json.loads(subprocess.check_output(command)) == REPLY


def test_dev_mocks_both_types_and_keeps_to_a_case_after_a_restart(tmp_path):
    with Dev(tmp_path, "--mock-config", save(tmp_path)) as dev:
        quotes = dev.create(chain(QUOTE), name="quotes")
        assert json.loads(dev.closed(dev.start(f"{quotes}#Calm"))["output"]) == REPLY
        quick = dev.create(chain(QUOTE), "EXPRESS", name="quick")
        reply = dev.sfn.start_sync_execution(stateMachineArn=f"{quick}#Calm")
        assert json.loads(reply["output"]) == REPLY
        for machine in "quotes#Calm", f"{quick}#Calm":
            command = [*STEPWELL, "start", machine, "--wait", "--endpoint", dev.endpoint]
            assert json.loads(subprocess.check_output(command)) == REPLY
        slow = dev.create(chain({"Type": "Wait", "Seconds": 1}, QUOTE), name="slow")
        interrupted = dev.start(f"{slow}#Later")
    with Dev(tmp_path) as dev:
        assert json.loads(dev.closed(interrupted)["output"]) == REPLY
        with pytest.raises(ClientError, match="SFN_MOCK_CONFIG"):
            dev.start(f"{quotes}#Calm")


def test_a_production_role_refuses_a_test_case(tmp_path, redis_server, monkeypatch):
    monkeypatch.setenv("SFN_MOCK_CONFIG", str(save(tmp_path)))
    with Fleet(tmp_path, redis_server.url) as fleet:
        quotes = fleet.create(chain(QUOTE), name="quotes")
        with pytest.raises(ClientError):
            fleet.start(f"{quotes}#Calm")
        assert not fleet.sfn.list_executions(stateMachineArn=quotes)["executions"]
