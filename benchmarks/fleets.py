"""CPU for each transition of chain3, as roles and shards are added and on each broker."""

import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import uvloop

from benchmarks import load
from benchmarks.engines import WORKER, Stepwell, http_session
from benchmarks.shapes import SHAPES
from tests.support.processes import Process, Redis, free_port
from tests.support.servers import Cluster, RabbitMQ, ask
from tests.support.waiting import until

SECONDS = 5
CLIENTS = 512  # Enough to keep batches full when they are split among more processes.
TRANSITIONS = 3
COLUMNS = ("api", "coordinator", "worker", "redis", "rabbitmq")
FLEETS = {  # Cluster shards, coordinators and workers, and whether tasks go through RabbitMQ.
    "One server": (0, 1, False),
    "One server, 2 coordinators and workers": (0, 2, False),
    "One server, 4 coordinators and workers": (0, 4, False),
    "Cluster of 1": (1, 1, False),
    "Cluster of 2, 2 coordinators and workers": (2, 2, False),
    "Cluster of 4, 4 coordinators and workers": (4, 4, False),
    "One server and RabbitMQ": (0, 1, True),
}


def move_away(running, folder, servers, milliseconds):
    """Point the servers' URLs at proxies that add this much to each round trip."""
    nodes = [node for server in servers for node in getattr(server, "nodes", [server])]
    ports = {node.port: free_port() for node in nodes}
    routes = [f"{proxy}:{port}" for port, proxy in ports.items()]
    command = [sys.executable, Path(__file__).with_name("delay.py"), milliseconds / 1000, *routes]
    running.enter_context(Process(list(map(str, command)), folder, "delay"))

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports[nodes[-1].port])):
            return True

    until(listens)
    for server in servers:
        for port, proxy in ports.items():
            server.url = server.url.replace(f":{port}", f":{proxy}")
    for node in (shards := getattr(servers[0], "nodes", [])):
        announced = ("cluster-announce-port", ports[node.port], "cluster-announce-bus-port")
        ask(node, "CONFIG", "SET", *announced, node.bus_port)
    until(
        lambda: all(
            master[1] in ports.values()
            for node in shards
            for _, _, master in ask(node, "CLUSTER", "SLOTS")
        )
    )


async def measure(http, milliseconds, shards, each, on_rabbitmq):
    with ExitStack() as running:
        folder = running.enter_context(TemporaryDirectory())
        store = running.enter_context(Cluster(folder, shards) if shards else Redis(folder))
        broker = running.enter_context(RabbitMQ(folder)) if on_rabbitmq else None
        if milliseconds:
            move_away(running, folder, [store, broker.ready()] if broker else [store], milliseconds)
        engine = running.enter_context(Stepwell.on(folder, store, broker))
        for role in [["coordinator"], WORKER] * (each - 1):
            engine.fleet.add(*role).ready()
        once = engine.runner(http, SHAPES["chain3"])
        await load.closed_loop(once, 2, CLIENTS)
        before, began = engine.cpu_seconds(), time.perf_counter()
        rate = await load.closed_loop(once, SECONDS, CLIENTS)
        transitions = rate * (time.perf_counter() - began) * TRANSITIONS
        after = engine.cpu_seconds()
        return rate, {role: (after[role] - before[role]) / transitions * 1e6 for role in after}


async def measure_all(milliseconds, only, rounds):
    """The fleets take turns, so that a slow minute of the machine does not fall on one alone."""
    runs = {name: [] for name in FLEETS if only in name}
    async with http_session() as http:
        for name in [*runs] * rounds:
            runs[name].append(await measure(http, milliseconds, *FLEETS[name]))
    print("| Fleet | Executions/s |", " | ".join(COLUMNS), "| all |")
    for name, results in runs.items():
        rates, costs = zip(*results, strict=True)
        spent = {role: median(one[role] for one in costs) for role in COLUMNS if role in costs[0]}
        cells = " | ".join(f"{spent[role]:.0f}" if role in spent else "" for role in COLUMNS)
        print(f"| {name} | {median(rates):,.0f} | {cells} | {sum(spent.values()):.0f} |")


@click.command(help=__doc__)
@click.option("--distance", default=0.0, help="Milliseconds added to each round trip to a server.")
@click.option("--only", default="", help="Measure only the fleets whose names contain this.")
@click.option("--rounds", default=3, help="The median is reported.")
def main(distance, only, rounds):
    uvloop.run(measure_all(distance, only, rounds))


if __name__ == "__main__":
    main()
