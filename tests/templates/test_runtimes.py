"""Node functions and programs that use the Runtime API behave as they do on Lambda."""

import asyncio
import json
import os
import signal
import sys
from contextlib import aclosing

import psutil
import pytest

from stepwell_workers.functions import Function
from stepwell_workers.isolation.pool import Pool
from stepwell_workers.isolation.runtimes import lacks
from stepwell_workers.registry import BadHandlers, function_handler
from stepwell_workers.services import handler_services
from tests.support.fleet import Dev, chain
from tests.support.waiting import until
from tests.templates.helpers import write

NODE = """
let calls = 0;
const cases = {
  count: async () => ++calls,
  nothing: async () => {},
  callback: (event, context, callback) => {
    setTimeout(() => (calls = -1), 20);
    callback(null, "later");
  },
  silent: () => "ignored",
  context: async (event, context) => {
    console.log("seen", { a: 1 });
    console.fatal("only Lambda has this");
    return [context.functionName, context.getRemainingTimeInMillis() > 0, event.text];
  },
  named: async () => { throw Object.assign(new Error("no funds"), { name: "Declined" }); },
  alike: async () => { throw { name: "Busy", message: "later", stack: "Busy: later" }; },
  text: (event, context, callback) => callback("refused"),
  loop: async () => { const a = {}; a.a = a; return a; },
  stray: () => { Promise.reject(new RangeError("lost")); setTimeout(() => {}, 1000); },
  exit: () => process.exit(3),
  spin: () => { while (true); },
};
exports.handler = (event, ...rest) => cases[event.case](event, ...rest);
"""
PROGRAM = f"""#!{sys.executable} -S
import http.client, json, os, sys
api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
def ask(method, path, body=None, **headers):
    api.request(method, "/2018-06-01/runtime/" + path, body, headers)
    reply = api.getresponse()
    return reply, reply.read()
if os.environ["_HANDLER"] == "broken":
    ask("POST", "init/error", '{{"errorType": "NoConfig", "errorMessage": "missing"}}')
if "--terse" in sys.argv:
    ask("POST", "init/error", '{{"errorType": "NoConfig"}}')
while True:
    reply, event = ask("GET", "invocation/next")
    path, event = "invocation/" + reply.headers["Lambda-Runtime-Aws-Request-Id"], json.loads(event)
    if event == "fail":
        ask("POST", path + "/error", '{{"errorType": "Declined", "errorMessage": "no funds"}}')
    elif event == "trace":
        cause = {{"Lambda-Runtime-Function-XRay-Error-Cause": "x" * 100_000}}
        ask("POST", path + "/error", '{{"errorType": "Deep", "errorMessage": "long"}}', **cause)
    elif event == "crash":
        os._exit(2)
    elif event == "guards":
        stale = ask("POST", "invocation/other/response", "1")[0].status
        page = ask("GET", "invocation/next", Origin="http://page.invalid")[0].status
        ask("POST", path + "/response", json.dumps([stale, page]))
    else:
        answers = {{"text": "plain", "huge": " " * (7 << 20)}}
        ask("POST", path + "/response", answers.get(event, str(os.getpid())))
        if event in ("once", "huge"):
            os._exit(0)
"""


@pytest.fixture
def serve(workflows, tmp_path):
    def serve(files, handler="index.handler", runtime="nodejs22.x", **more):
        workflows.serve(Function("fn", str(write(tmp_path, files)), handler, runtime, **more))
        machine = workflows.deploy(chain("fn"))
        return lambda event=None: workflows.run(machine, event)

    return serve


def failure(run):
    return run.error, json.loads(run.cause)["errorMessage"]


def test_node_handlers_in_each_style(serve, capfd):
    call = serve({"index.js": NODE})
    cases = "count", "count", "nothing", "callback", "count", "silent"
    assert [call({"case": case}).output for case in cases] == [1, 2, None, "later", 0, None]
    text = "é\n\u2028" * 20_000
    assert call({"case": "context", "text": text}).output == ["fn", True, text]
    assert "\tINFO\tseen { a: 1 }" in capfd.readouterr().err


def test_from_node_24_a_handler_that_returns_nothing_has_ended(serve):
    code = "setInterval(() => {}, 1000); exports.handler = (event) => event.value;"
    call = serve({"index.js": code}, runtime="nodejs24.x", timeout=5)
    assert [call(event).output for event in ({}, {"value": 1})] == [None, 1]


def test_node_failures(serve):
    call = serve({"index.js": NODE})
    for case, expected in {
        "named": ("Declined", "no funds"),
        "alike": ("Busy", "later"),
        "text": ("string", "refused"),
        "loop": ("Error", "Unable to stringify response body"),
        "stray": ("Runtime.UnhandledPromiseRejection", "RangeError: lost"),
        "exit": ("Runtime.ExitError", "Runtime exited with error: exit status 3"),
    }.items():
        assert failure(call({"case": case})) == expected
    assert call({"case": "count"}).output == 1
    assert serve({}, timeout=0.3)({"case": "spin"}).error == "Sandbox.Timedout"


def test_every_runtime_has_lambdas_variables(serve):
    variables = serve({"index.js": "exports.handler = async () => process.env;"})().output
    assert variables["AWS_LAMBDA_LOG_STREAM_NAME"] == "fn"
    assert variables["AWS_LAMBDA_INITIALIZATION_TYPE"] == "on-demand"


def test_es_modules_and_layers(serve, tmp_path):
    files = {
        "package.json": '{"type": "module"}',
        "src/app.js": 'import a from "lib"; import b from "/opt/nodejs/b.cjs"; await null;\n'
        "export const api = { run: async () => a + b };",
        "layer/nodejs/node_modules/lib/index.js": "module.exports = 1;",
        "layer/nodejs/b.cjs": 'module.exports = require("/opt/nodejs/node_modules/lib") + 1;',
    }
    assert serve(files, "src/app.api.run", layers=(f"{tmp_path}/layer",))().output == 3


def test_the_project_around_a_function_does_not_make_it_an_es_module(workflows, tmp_path):
    files = {
        "package.json": '{"type": "module"}',
        "asset/index.js": 'exports.handler = async () => require("./lib/price");',
        "asset/lib/price.js": "module.exports = 9;",
    }
    folder = write(tmp_path, files) / "asset"
    workflows.serve(Function("fn", str(folder), "index.handler", "nodejs22.x"))
    assert workflows.run(workflows.deploy(chain("fn"))).output == 9


@pytest.mark.parametrize("handler", ["wrapper.run", "/opt/nodejs/node_modules/wrapper/index.run"])
def test_a_handler_in_a_layer_requires_from_the_functions_folder(serve, tmp_path, handler):
    files = {
        "layer/nodejs/node_modules/wrapper/index.js": 'exports.run = require("lib/pay");',
        "lib/pay.js": 'module.exports = async () => "paid";',
    }
    assert serve(files, handler, layers=(f"{tmp_path}/layer",))().output == "paid"


@pytest.mark.parametrize(
    ("name", "code", "error", "advice"),
    [
        ("index.js", 'require("@scope/lib/x")', "ImportModuleError", "npm install @scope/lib`"),
        ("index.mjs", 'import "lib"', "ImportModuleError", "npm install lib`"),
        ("index.js", "(", "UserCodeSyntaxError", "SyntaxError"),
        ("index.js", "", "HandlerNotFound", "index.handler is undefined"),
        ("index.ts", "", "ImportModuleError", "esbuild"),
    ],
)
def test_node_code_that_cannot_load(serve, name, code, error, advice):
    found, message = failure(serve({name: code})())
    assert (found, advice in message) == (f"Runtime.{error}", True), message


def test_the_runtime_api(serve):
    call = serve({"bootstrap": PROGRAM}, runtime="provided.al2023")
    warm = call("pid").output
    assert failure(call("fail")) == ("Declined", "no funds")
    assert failure(call("trace")) == ("Deep", "long")
    assert [call(each).output for each in ("text", "guards", "once")] == ["plain", [400, 403], warm]
    assert call("pid").output != warm
    assert failure(call("crash"))[0] == "Runtime.ExitError"
    assert call("huge").error == "Function.ResponseSizeTooLarge"
    assert failure(serve({}, "broken", "provided")()) == ("NoConfig", "missing")


def test_a_program_may_refuse_to_start_without_a_message(tmp_path):
    write(tmp_path, {"bootstrap": PROGRAM})
    handlers = {"fn": function_handler(f"fn={tmp_path}/bootstrap --terse")}

    async def load():
        async with aclosing(Pool(1)) as pool:
            await handler_services(handlers, pool, int)

    with pytest.raises(BadHandlers, match="cannot load the function fn: NoConfig"):
        asyncio.run(load())


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    def advice(runtime, folder=tmp_path):
        return lacks(Function("fn", str(folder), "main", runtime))

    assert advice("nodejs22.x") is None
    assert "sam build" in advice("go1.x")
    assert "build step" in advice("python3.13", tmp_path / "dist")
    assert "--function fn=COMMAND" in advice("dotnet8")
    (tmp_path / "bootstrap").touch()
    assert "chmod +x" in advice("provided.al2")
    monkeypatch.setenv("PATH", "")
    assert "Install Node.js" in advice("nodejs22.x")
    with pytest.raises(BadHandlers, match="NAME=COMMAND"):
        function_handler("fn=no-such-program --flag")


def test_the_function_option_takes_them_and_they_end_with_the_worker(tmp_path):
    write(tmp_path, {"a/app.mjs": "export const run = () => 'pid';", "b/bootstrap": PROGRAM})
    flags = "node=a/app.mjs:run", "folder=b", f"line={sys.executable} -S b/bootstrap --a:b"
    with Dev(tmp_path, *(f"--function={flag}" for flag in flags)) as dev:
        assert dev.run(chain("node", "folder", "node", "line"))["status"] == "SUCCEEDED"
        children = psutil.Process(dev.process.popen.pid).children(recursive=True)
        os.kill(dev.process.popen.pid, signal.SIGKILL)
        until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
