from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import click

from stepwell.cli import display, remote
from stepwell.client.errors import StepwellError
from stepwell.client.plain import Client
from stepwell.client.results import execution_arn, machine_arn, machine_name
from stepwell.client.starting import new_name

PROGRESS_SECONDS = 0.5


@click.command()
@remote.machine_argument
@click.option("--input", default="{}", metavar="JSON|@FILE", help="The execution's input.")
@click.option("--name", help="The execution's name.  [default: a random one]")
@click.option("--wait", is_flag=True, help="Wait for the end, and print the output.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), help="Wait this many seconds.")
@remote.json_option
@remote.with_client
def start(
    client: Client,
    machine: str,
    input: str,
    name: str | None,
    wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Start an execution, and print MACHINE:NAME.

    With --wait, exits with 0 if it succeeded, 1 if it failed, and 3 if that is not known.
    """
    text, name = remote.payload(input), new_name() if name is None else name
    named = {"stateMachineArn": machine_arn(machine_name(machine))}
    described = client.call("DescribeStateMachine", named)
    client.retry_seconds = remote.LONG_RETRY_SECONDS
    execution = f"{described['name']}:{name}"
    if not (wait or timeout):
        started = client.start(machine, text, name=name)
        return display.show_json(started) if as_json else click.echo(execution)
    with _progress(client, execution):
        result = client.run(machine, text, name=name, timeout=timeout)
    if as_json:
        return display.show_json(result)
    return display.show_output(result.output_json)


@contextmanager
def _progress(client: Client, execution: str) -> Iterator[None]:
    ended = Event()

    def report() -> None:
        said = ""
        while not ended.wait(PROGRESS_SECONDS):
            with suppress(StepwellError):  # An Express execution cannot be described.
                if (news := _whereabouts(client, execution)) != said and not ended.is_set():
                    display.say(said := news)

    Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _whereabouts(client: Client, execution: str) -> str:
    now = client.call("Stepwell.QueryExecution", {"executionArn": execution_arn(execution)})
    lines = [f"{execution} is in {', '.join(dict.fromkeys(now['states'])) or 'no state'}"]
    if now["callbackCount"]:
        lines.append(f"  It waits for a callback. See `stepwell callback list {execution}`.")
    for queue in client.queues() if now["queues"] else ():
        if queue.unserved and queue.name in now["queues"]:
            worker = "that polls it" if queue.activity else "with that handler"
            lines.append(f"  Nobody serves '{queue.name}'. Start a worker {worker}.")
    return "\n".join(lines)
