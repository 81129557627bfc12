"""Start an engine, and give a function that runs one execution of a shape on it."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from secrets import token_hex

import aiohttp
import psutil
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from benchmarks.shapes import CHILD
from tests.support.fleet import Fleet, Role, get
from tests.support.processes import Process, Redis, free_port
from tests.support.waiting import eventually

HERE = Path(__file__).parent
RESTATE = HERE.parent / ".tools" / "restate"
WORKER = ["worker", "--handlers", HERE / "handlers.py", "--concurrency", 128]
WAITING_CALLS = {
    "STANDARD": "Stepwell.StartAndWait",
    "EXPRESS": "AWSStepFunctions.StartSyncExecution",
}


def http_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)


def check(output, shape):
    if output != shape.output:
        raise AssertionError(f"wrong output: {str(output)[:200]}")


class Stepwell:
    """One process of each role, on a Redis that syncs every write."""

    def __init__(self, redis, fleet, rabbitmq=None):
        self.rabbitmq = rabbitmq
        self.redis = redis
        self.fleet = fleet
        self.endpoint = fleet.endpoint
        self.sign = None

    @classmethod
    @contextmanager
    def started(cls, folder, *common):
        with Redis(folder) as redis, cls.on(folder, redis, None, *common) as engine:
            yield engine

    @classmethod
    @contextmanager
    def on(cls, folder, redis, rabbitmq, *common):
        broker = ["--broker", rabbitmq.url] if rabbitmq else []
        with Fleet(folder, redis.url, common=[*common, *broker]) as fleet:
            fleet.env = {"BENCHMARK_ENDPOINT": fleet.endpoint}
            fleet.worker = fleet.add(*WORKER).ready()
            yield cls(redis, fleet, rabbitmq)

    @contextmanager
    def with_keys(self):
        """Returns the same engine, reached through a second API that checks signatures."""
        key, port = {"id": "bench", "secret": token_hex(16), "role": "admin"}, free_port()
        (self.fleet.folder / "keys.json").write_text(json.dumps([key]))
        arguments = ["api", "--port", port, "--keys", "keys.json", *self.fleet.common]

        @cache  # What signing costs a client is not the engine's to answer for.
        def sign(target, data):
            request = AWSRequest("POST", signing.endpoint, {"X-Amz-Target": target}, data)
            SigV4Auth(Credentials(key["id"], key["secret"]), "states", "us-east-1").add_auth(
                request
            )
            return dict(request.headers)

        signing = copy(self)
        signing.endpoint, signing.sign = f"http://127.0.0.1:{port}", sign
        with Role(self.fleet.folder, *arguments).ready():
            yield signing

    async def call(self, http, target, **body):
        headers = {"X-Amz-Target": target, "Content-Type": "application/x-amz-json-1.0"}
        data = json.dumps(body).encode()
        if self.sign:
            headers = self.sign(target, data)
        async with http.post(self.endpoint, data=data, headers=headers) as reply:
            return json.loads(await reply.read())

    def deploy(self, shape, type="STANDARD", **settings):
        definition = json.dumps(shape.definition)
        if shape.child:
            definition = definition.replace(CHILD, self.fleet.create(shape.child))
        return self.fleet.create(definition, type, **settings)

    def runner(self, http, shape, type="STANDARD", **settings):
        machine = self.deploy(shape, type, **settings)

        async def once():
            input = json.dumps(shape.input)
            reply = await self.call(http, WAITING_CALLS[type], stateMachineArn=machine, input=input)
            check(json.loads(reply["output"]) if "output" in reply else reply, shape)

        return once

    def processes(self):
        """Each role's processes, by the role's name."""
        started = [(role.command[3], role) for role in self.fleet.roles]
        started += [("redis", node) for node in getattr(self.redis, "nodes", [self.redis])]
        started += [("rabbitmq", self.rabbitmq)] if self.rabbitmq else []
        processes = {}
        for name, one in started:
            parent = psutil.Process(one.popen.pid)
            processes.setdefault(name, []).extend([parent, *parent.children(recursive=True)])
        return processes

    def megabytes(self):
        """The resident memory of each role's processes together."""
        return {
            name: sum(process.memory_info().rss for process in processes) >> 20
            for name, processes in self.processes().items()
        }

    def cpu_seconds(self):
        return {
            name: sum(sum(process.cpu_times()[:2]) for process in processes)
            for name, processes in self.processes().items()
        }


class Restate:
    """Its server, which syncs its log, and one process for the service."""

    def __init__(self):
        self.ingress, self.admin, self.node, self.service = (free_port() for _ in range(4))
        self.endpoint = f"http://127.0.0.1:{self.ingress}"

    @staticmethod
    def install():
        if not (RESTATE / "ready").exists():
            uv, python = [sys.executable, "-m", "uv", "--quiet"], RESTATE / "venv/bin/python"
            packages = ["restate-sdk", "granian", "uvloop", "aiohttp"]
            npm = ["npm", "install", "--silent", "--ignore-scripts", "--no-update-notifier"]
            for command in (
                [*uv, "venv", "--clear", "--python", sys.executable, RESTATE / "venv"],
                [*uv, "pip", "install", "--python", python, *packages],
                [*npm, "--prefix", RESTATE, "@restatedev/restate-server"],
            ):
                subprocess.run(command, check=True)
            (RESTATE / "ready").touch()

    @classmethod
    @contextmanager
    def started(cls, folder):
        self = cls()
        [server] = RESTATE.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")
        settings = {
            "BASE_DIR": str(Path(folder) / "restate"),
            "DISABLE_TELEMETRY": "true",
            "DEFAULT_NUM_PARTITIONS": "2",
            "BIND_IP": "127.0.0.1",
            "BIND_ADDRESS": f"127.0.0.1:{self.node}",
            "ADVERTISED_ADDRESS": f"http://127.0.0.1:{self.node}",
            "INGRESS__BIND_ADDRESS": f"127.0.0.1:{self.ingress}",
            "ADMIN__BIND_ADDRESS": f"127.0.0.1:{self.admin}",
            "LOG_FILTER": "error",
        }
        env = {f"RESTATE_{name}": value for name, value in settings.items()}
        env |= {"DO_NOT_TRACK": "1", "BENCHMARK_ENDPOINT": self.endpoint, "PYTHONPATH": str(HERE)}
        service = [RESTATE / "venv/bin/granian", "--interface", "asgi", "--http", 2, "--no-log"]
        service += ["--host", "127.0.0.1", "--port", self.service, "restate_app:app"]
        with ExitStack() as running:
            running.enter_context(Process(service, folder, "restate-service", env))
            process = running.enter_context(Process([server], folder, "restate", env))
            process.wait_until(lambda: get(f"http://127.0.0.1:{self.admin}/health")[0] == 200)
            yield self

    async def runner(self, http, name, shape):
        url = f"{self.endpoint}/shapes/{name.partition('-')[0]}"

        async def once():
            async with http.post(url, json=shape.input) as reply:
                check(await reply.json(), shape)

        async def works():
            deployment = {"uri": f"http://127.0.0.1:{self.service}"}
            try:
                await http.post(f"http://127.0.0.1:{self.admin}/deployments", json=deployment)
                await once()
            except aiohttp.ClientError:
                return False
            return True

        await eventually(works, 60)
        return once
