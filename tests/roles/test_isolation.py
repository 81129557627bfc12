"""Functions and isolated handlers, which run as on Lambda."""

import json
import os
import textwrap

import psutil
import pytest

from stepwell.testing import Function, Workflows
from stepwell_workers.isolation import pool
from tests.support.fleet import Dev, chain, function
from tests.support.waiting import eventually, until

APP = """
import asyncio, logging, os, subprocess, time
from pathlib import Path

customer = None

def remember(event, context):
    global customer
    customer = event
    time.sleep(0.2)
    return customer

def describe(event, context):
    import utils
    logging.warning("describing")
    return {
        "utils": utils.NAME, "cwd": os.getcwd(), "pid": os.getpid(), "env": dict(os.environ),
        "memory": context.memory_limit_in_mb, "remaining": context.get_remaining_time_in_millis(),
    }

def layered(event, context):
    import shared
    return shared.NAME

def misbehave(event, context):
    if event == "raise":
        raise KeyError("missing")
    if event == "crash":
        os._exit(3)
    if event == "overrun":
        subprocess.run("sleep 1000 & echo $! > orphan", shell=True)
        while True:
            try:
                time.sleep(1000)
            except BaseException:
                pass
    return {1} if event == "set" else os.getpid()

async def resume(event, context):
    if context.progress:
        return context.progress
    context.heartbeat({"done": 3})
    raise ConnectionError

def wait(event, context):
    while not context.cancelled:
        time.sleep(0.01)
    Path("cancelled").touch()
"""


@pytest.fixture
def flows():
    with Workflows() as flows:
        yield flows


def write(folder, name="pay"):
    (folder := folder / name).mkdir(exist_ok=True)
    (folder / "app.py").write_text(APP)
    (folder / "utils.py").write_text(f"NAME = {name!r}")
    return str(folder)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_calls_at_once_share_no_globals(flows, tmp_path):
    flows.serve(Function("f", write(tmp_path), "app.remember"))
    machine = flows.deploy(chain("f"))
    executions = [flows.start(machine, number) for number in range(6)]
    assert [execution.wait().output for execution in executions] == list(range(6))


async def test_an_idle_process_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.2)
    processes, ours = pool.Pool(2), psutil.Process()
    others = set(ours.children())
    for name in "pay", "refund":
        await processes.warm(Function(name, write(tmp_path, name), "app.describe"))
        assert set(ours.children()) - others

    async def all_ended():
        return not set(ours.children()) - others

    await eventually(all_ended)
    await processes.aclose()


def test_each_function_has_its_own_folder_modules_and_settings(tmp_path):
    with Workflows() as flows:
        for name in "pay", "refund":
            folder = write(tmp_path, name)
            flows.serve(Function(name, folder, "app.describe", "python3.12", {"T": name}, 9, 256))
        seen = [flows.run(chain(name)).output for name in ("pay", "refund", "pay")]
    for name, one in zip(("pay", "refund", "pay"), seen, strict=True):
        assert (one["utils"], one["cwd"], one["memory"]) == (name, str(tmp_path / name), "256")
        assert one["env"]["T"] == one["env"]["AWS_LAMBDA_FUNCTION_NAME"] == name
        assert 5000 < one["remaining"] <= 9000
    assert seen[0]["pid"] == seen[2]["pid"] != seen[1]["pid"]
    assert all(has_ended(one["pid"]) for one in seen)


def test_a_later_layer_takes_precedence(flows, tmp_path):
    for name in "one", "two":
        (tmp_path / name / "python").mkdir(parents=True)
        (tmp_path / name / "python" / "shared.py").write_text(f"NAME = {name!r}")
    layers = str(tmp_path / "one"), str(tmp_path / "two")
    flows.serve(Function("f", write(tmp_path), "app.layered", layers=layers))
    assert flows.run(chain("f")).output == "two"


def test_a_function_s_own_library_is_preferred_to_the_worker_s(flows, tmp_path):
    (tmp_path / "psutil.py").write_text("VERSION = 'vendored'")
    (tmp_path / "app.py").write_text("import psutil\ndef handle(e, c): return psutil.VERSION")
    flows.serve(Function("f", str(tmp_path), "app.handle"))
    assert flows.run(chain("f")).output == "vendored"


def test_a_function_s_bytes_are_its_payload(flows, tmp_path):
    (tmp_path / "app.py").write_text("def handle(text, context): return text.encode()")
    flows.serve(Function("f", str(tmp_path), "app.handle"))
    assert flows.run(chain("f"), '{"paid": true}').output == {"paid": True}
    assert flows.run(chain("f"), "paid").output == "paid"


def test_an_error_keeps_the_process_and_a_crash_fails_one_call(flows, tmp_path):
    flows.serve(Function("f", write(tmp_path), "app.misbehave"))
    pid = flows.run(chain("f")).output
    cause = json.loads(flows.run(chain("f"), "raise").cause)
    assert (cause["errorType"], len(cause["stackTrace"])) == ("KeyError", 1)
    assert flows.run(chain("f"), "set").error == "Runtime.MarshalError"
    assert flows.run(chain("f")).output == pid
    crashed = flows.run(chain("f"), "crash")
    assert crashed.error == "Runtime.ExitError"
    assert "exit status 3" in crashed.cause
    assert flows.run(chain("f")).output != pid


def test_a_timeout_kills_the_process_and_what_it_started(flows, tmp_path):
    flows.serve(Function("f", write(tmp_path), "app.misbehave", timeout=1))
    pid = flows.run(chain("f")).output
    assert flows.run(chain("f"), "overrun").error == "Sandbox.Timedout"
    assert has_ended(pid)
    until(lambda: has_ended((tmp_path / "pay" / "orphan").read_text()), 5)


@pytest.mark.long
def test_progress_and_cancellation_cross_the_process_boundary(flows, tmp_path):
    flows.serve(Function("resume", write(tmp_path), "app.resume"))
    flows.serve(Function("wait", write(tmp_path), "app.wait"))
    task = {"Type": "Task", "Resource": function("resume")}
    retried = task | {"Retry": [{"ErrorEquals": ["ConnectionError"]}]}
    assert flows.run(chain(retried)).output == {"done": 3}
    limited = task | {"Resource": function("wait"), "TimeoutSeconds": 3}
    assert flows.run(chain(limited)).error == "States.Timeout"
    until((tmp_path / "pay" / "cancelled").exists, 5)


@pytest.mark.parametrize(
    ("handler", "runtime", "error"),
    [
        ("absent.f", "python", "Runtime.ImportModuleError"),
        ("app.absent", "python", "Runtime.HandlerNotFound"),
        ("app.describe", "cobol85", "Runtime.InvalidRuntime"),
    ],
)
def test_a_function_that_cannot_load_fails_as_on_lambda(flows, tmp_path, handler, runtime, error):
    flows.serve(Function("f", write(tmp_path), handler, runtime))
    assert flows.run(chain("f")).error == error


def test_an_isolated_task(flows, tmp_path, monkeypatch):
    monkeypatch.setattr("stepwell_workers.registry._declared", [])
    source = """
        import os, stepwell

        @stepwell.task("apart", isolated=True, environment={"COLOUR": "red"})
        def apart(event):
            return [os.getpid(), os.getcwd(), os.environ["COLOUR"]]
    """
    (tmp_path / "apart.py").write_text(textwrap.dedent(source))
    flows.serve(tmp_path / "apart.py")
    pid, *rest = flows.run(chain("apart")).output
    assert pid != os.getpid()
    assert rest == [str(tmp_path), "red"]


def test_the_kit_waits_for_a_plain_handler_s_timeout(flows, tmp_path, monkeypatch):
    monkeypatch.setattr("stepwell_workers.registry._declared", [])
    source = "import stepwell, time\nstepwell.task('slow', timeout=0.1)(lambda _: time.sleep(2))"
    (tmp_path / "slow.py").write_text(source)
    flows.serve(tmp_path / "slow.py")
    assert flows.run(chain("slow")).error == "Sandbox.Timedout"


def test_dev_caps_reloads_and_logs_functions_and_leaves_none_behind(tmp_path):
    names = "pay", "refund"
    given = [f"--function={name}={write(tmp_path, name)}/app.py:describe" for name in names]
    with Dev(tmp_path, *given, "--concurrency", 1) as dev:

        def call(name):
            return json.loads(dev.run(chain(name))["output"])

        first, second = map(call, names)
        assert has_ended(first["pid"])
        (tmp_path / "refund" / "utils.py").write_text("NAME = 'edited'")
        edited = call("refund")
        assert (second["utils"], edited["utils"]) == ("refund", "edited")
        logged = [json.loads(line) for line in dev.process.log.splitlines() if "describing" in line]
        assert [entry["state"] for entry in logged] == ["s0"] * 3
        dev.process.popen.kill()
        until(lambda: has_ended(edited["pid"]))
