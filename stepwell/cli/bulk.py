"""What `stop --all`, `redrive --all` and `erase` share."""

from collections.abc import Callable
from typing import Any

import click

from stepwell.cli import display
from stepwell.cli.decorating import stack
from stepwell.cli.filters import TIME, where_option
from stepwell.client.flow import Affected

bulk_options = stack(
    click.option("--all", "every", is_flag=True, help="All of the machine's that match."),
    where_option,
    click.option("--prefix", help="With --all: what their names begin with."),
    click.option("--state", help="With --all: a state that they are in, or failed in."),
    click.option("--since", **TIME, help="With --all: started or closed from, in local time."),
    click.option("--until", **TIME, help="With --all: started or closed up to."),
    click.option("--dry-run", is_flag=True, help="With --all: list them, and change nothing."),
    click.option("--yes", is_flag=True, help="With --all: do not ask first."),
)


def is_wanted(name: str | None, given: dict[str, Any]) -> bool:
    """Return whether any of the bulk options was given."""
    if given["every"] and name is not None:
        raise click.UsageError("Give either an execution's name or --all.")
    stray = [option for option, value in given.items() if value not in (None, False)]
    if stray and not given["every"]:
        raise click.UsageError(f"--{stray[0].replace('_', '-')} goes with --all.")
    return bool(given["every"])


def carry_out(
    verbs: tuple[str, str], act: Callable[..., Affected], given: dict[str, Any], as_json: bool
) -> Affected:
    """`verbs` are the action's name and its past tense."""
    filters = {name: value for name, value in given.items() if value is not None}
    dry_run, yes, _ = filters.pop("dry_run"), filters.pop("yes"), filters.pop("every")
    affected = act(**filters, dry_run=dry_run or not yes)
    if affected.executions and not (dry_run or yes):
        whose = "the" if "where" in filters else "its"
        question = f"{verbs[0]} {len(affected.executions)} of {whose} executions?"
        click.confirm(question, abort=True, err=True)
        # Leave out executions that started or failed after the user was asked to confirm.
        until = min(affected.searched_at, filters.pop("until", affected.searched_at).astimezone())
        affected = act(**filters, until=until)
    if as_json:
        display.show_json(affected)
    elif affected.executions:
        heads = "MACHINE", "NAME", "STATUS" if dry_run else "WAS", "STATE"
        rows = [(e.machine, e.name, e.status, ", ".join(e.states)) for e in affected.executions]
        first = 0 if "where" in filters else 1  # Only `--where` can reach several machines.
        display.show_table(heads[first:], [row[first:] for row in rows])
    for skipped in affected.skipped:
        display.say(f"Skipped {skipped.name}: {skipped.reason}")
    display.say(
        f"{f'Would {verbs[0].lower()}' if dry_run else verbs[1]} {len(affected.executions)}"
    )
    return affected
