from functools import partial
from typing import Any

import click

from stepwell.cli import bulk, display, remote
from stepwell.client.plain import Client


@click.command()
@remote.execution_arguments
@click.option("--error", help="A name for why. It is not a filter.")
@click.option("--cause", help="More about why.")
@bulk.bulk_options
@remote.json_option
@remote.with_client
def stop(
    client: Client,
    machine: str,
    name: str | None,
    error: str | None,
    cause: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Stop an execution, and show how it ended. One that has closed stays as it is."""
    if bulk.is_wanted(name, given):
        if error is not None:  # To `list` and `redrive` it is a filter.
            display.say("Note: --error says why they are stopped. It does not choose among them.")
        stop_all = partial(client.stop_all, machine, error=error, cause=cause)
        bulk.carry_out(("Stop", "Stopped"), stop_all, given, as_json)
        return
    execution = remote.execution_of(machine, name)
    client.stop(execution, error=error, cause=cause)
    found = client.describe(execution)
    if as_json:
        display.show_json(found)
    else:
        click.echo(f"{found.machine}:{found.name} {found.status}")
