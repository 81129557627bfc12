"""Time one realistic execution, and the reading of its history, through each client.

python -m benchmarks.clients [SHAPE...]
"""

import json
import sys
import time
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

import stepwell
from benchmarks import load
from benchmarks.engines import Stepwell, check, http_session
from benchmarks.shapes import SHAPES

SECONDS = 1
POLL_SECONDS = 0.002


def milliseconds(action):
    times, end = [], time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < end or len(times) < 3:
        action()
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def run_with_boto3(sfn, machine, shape):
    """AWS's API has no call that waits for a Standard execution, so its callers poll."""
    arn = sfn.start_execution(stateMachineArn=machine, input=json.dumps(shape.input))[
        "executionArn"
    ]
    while (reply := sfn.describe_execution(executionArn=arn))["status"] == "RUNNING":
        time.sleep(POLL_SECONDS)
    check(json.loads(reply["output"]), shape)
    return arn


def history_with_boto3(sfn, arn):
    pages = sfn.get_paginator("get_execution_history").paginate(executionArn=arn)
    return [event for page in pages for event in page["events"]]


async def over_http(engine, shape):
    async with http_session() as http:
        return await load.alone(engine.runner(http, shape), SECONDS)


def measure(engine, name):
    shape, sfn, client = SHAPES[name], engine.fleet.sfn, stepwell.Client(engine.endpoint)
    machine = engine.deploy(shape)
    arn = run_with_boto3(sfn, machine, shape)
    actions = (
        lambda: check(client.run(machine, shape.input).output, shape),
        partial(run_with_boto3, sfn, machine, shape),
        lambda: list(client.history(arn)),
        partial(history_with_boto3, sfn, arn),
    )
    figures = uvloop.run(over_http(engine, shape)), *map(milliseconds, actions)
    events = len(history_with_boto3(sfn, arn))
    print(f"| {name}, {events} events |", " | ".join(f"{one:.1f}" for one in figures), "|")


def main(names):
    print("| Shape | HTTP | Client | boto3 | History, Client | History, boto3 |")
    with TemporaryDirectory() as folder, Stepwell.started(folder) as engine:
        for name in names or ["claim", "pipeline", "agent", "children"]:
            measure(engine, name)


if __name__ == "__main__":
    main(sys.argv[1:])
