from functools import partial
from typing import Any

import click

from stepwell.cli import bulk, display, remote
from stepwell.client.plain import Client


@click.command()
@remote.execution_arguments
@click.option("--wait", is_flag=True, help="Wait for the end, and print the output.")
@bulk.bulk_options
@click.option(
    "--status",
    type=click.Choice(["FAILED", "TIMED_OUT", "ABORTED"], case_sensitive=False),
    help="With --all: how they ended.  [default: FAILED]",
)
@click.option("--error", help="With --all: the error that they ended with.")
@remote.json_option
@remote.with_client
def redrive(
    client: Client, machine: str, name: str | None, wait: bool, as_json: bool, **given: Any
) -> None:
    """Go on with an execution that did not succeed, from the states where it ended."""
    if bulk.is_wanted(name, given):
        if wait:
            raise click.UsageError("--wait is for one execution.")
        bulk.carry_out(("Redrive", "Redrove"), partial(client.redrive_all, machine), given, as_json)
        return
    execution = remote.execution_of(machine, name)
    client.redrive(execution)
    client.retry_seconds = remote.LONG_RETRY_SECONDS
    display.say(f"Redrove {execution}")
    if as_json:
        display.show_json(client.wait(execution) if wait else client.describe(execution))
    elif wait:
        display.show_output(client.wait(execution).output_json)
