"""The argument and options that choose executions. They are those of `Client.list`."""

from typing import Any

import click

from stepwell.cli import remote
from stepwell.cli.decorating import stack
from stepwell.cli.pairs import name_value_pairs

TIME: dict[str, Any] = {"type": remote.TIME, "metavar": "TIME"}

where_option = click.option(
    "--where",
    multiple=True,
    callback=lambda *given: name_value_pairs(*given) or None,
    metavar="NAME=VALUE",
    help="An attribute that they have. May be repeated.",
)
filter_options = stack(
    click.argument("machine", required=False, shell_complete=remote.complete_name),
    where_option,
    click.option("--status", type=click.Choice(remote.STATUSES, case_sensitive=False)),
    click.option("--prefix", help="What their names begin with."),
    click.option("--state", help="A state that they are in, or failed in."),
    click.option("--error", help="The error that they ended with."),
    click.option("--since", **TIME, help="Closed, or else started, from this local time."),
    click.option("--until", **TIME, help="Closed, or else started, up to this local time."),
)
