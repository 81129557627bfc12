"""`stepwell schedule`. A schedule outside the default group is named GROUP/NAME."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import click

from stepwell.cli.display import as_in_api, say, show_fields, show_json, show_table
from stepwell.cli.remote import TIME, json_option, payload, with_client
from stepwell.client.plain import Client
from stepwell.client.scheduling import Schedule


@click.group()
def schedule() -> None:
    """Start executions on a timetable."""


def _on_one(function: Callable[..., None]) -> click.Command:
    return schedule.command()(click.argument("name")(with_client(json_option(function))))


def _zone(_context: click.Context, _parameter: click.Parameter, name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise click.BadParameter("Use a name such as Europe/Paris.") from None


@_on_one
@click.argument("expression")
@click.option("--machine", required=True, metavar="NAME|ARN", help="What to start.")
@click.option("--input", default="{}", metavar="JSON|@FILE", help="Each execution's input.")
@click.option("--timezone", default="UTC", show_default=True, callback=_zone, metavar="ZONE")
@click.option("--start", type=TIME, metavar="TIME", help="Fire no earlier than this.")
@click.option("--end", type=TIME, metavar="TIME", help="Fire no later than this.")
@click.option(
    "--overlap",
    type=click.Choice(["allow", "skip", "queue", "replace"]),
    default="allow",
    show_default=True,
    help="What to do if the last execution still runs.",
)
@click.option(
    "--missed",
    type=click.Choice(["all", "latest", "skip"]),
    default="all",
    show_default=True,
    help="Which firings to make up after an outage.",
)
@click.option("--description")
@click.option("--paused", is_flag=True, help="Create it paused.")
@click.option("--replace", is_flag=True, help="Replace any schedule of this name.")
def create(
    name: str,
    client: Client,
    as_json: bool,
    input: str,
    timezone: ZoneInfo,
    start: datetime | None,
    end: datetime | None,
    **settings: Any,
) -> None:
    """Create a schedule.

    EXPRESSION is like 'cron(0 2 * * ? *)', 'rate(5 minutes)' or 'at(2030-01-31T09:00:00)'.
    """
    settings |= {"start": start and _in(timezone, start), "end": end and _in(timezone, end)}
    made = client.create_schedule(name, input=payload(input), timezone=timezone.key, **settings)
    _show(made, as_json)


@schedule.command("list")
@with_client
@json_option
def list_all(client: Client, as_json: bool) -> None:
    """List schedules, scheduled rules among them."""
    found = list(client.schedules())
    if as_json:
        show_json(as_in_api(found))
    elif not found:
        say("There are no schedules. Make one with `stepwell schedule create`.")
    else:
        rows = [(_name(one), one.expression, _machines(one), _coming(one)[0]) for one in found]
        show_table(("NAME", "EXPRESSION", "MACHINE", "NEXT"), rows)


@_on_one
def describe(name: str, client: Client, as_json: bool) -> None:
    """Show a schedule and its next firings."""
    _show(client.schedule(name), as_json)


@_on_one
def pause(name: str, client: Client, as_json: bool) -> None:
    """Stop firing. Running executions go on."""
    _show(client.pause_schedule(name), as_json)


@_on_one
def resume(name: str, client: Client, as_json: bool) -> None:
    """Fire again, from now on."""
    _show(client.resume_schedule(name), as_json)


@_on_one
@click.option("--from", "start", type=TIME, metavar="TIME", required=True)
@click.option("--to", "end", type=TIME, metavar="TIME", required=True)
def backfill(name: str, client: Client, as_json: bool, start: datetime, end: datetime) -> None:
    """Run the firings of a past period, both ends included. Times are in the schedule's zone."""
    zone = ZoneInfo(client.schedule(name).timezone)
    firings = as_in_api(client.backfill_schedule(name, _in(zone, start), _in(zone, end)))
    click.echo(json.dumps({"firings": firings}) if as_json else f"Firings queued: {len(firings)}")


@_on_one
def delete(name: str, client: Client, as_json: bool) -> None:
    """Delete a schedule. Running executions go on."""
    client.delete_schedule(name)
    click.echo("{}" if as_json else f"Deleted {name}")


def _name(found: Schedule) -> str:
    return f"{found.group}/{found.name}".removeprefix("default/")


def _in(zone: ZoneInfo, time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or zone)


def _machines(found: Schedule) -> str:
    return ", ".join(target.machine_arn.split(":", 6)[-1] for target in found.targets)


def _coming(found: Schedule) -> list[str]:
    zone = ZoneInfo(found.timezone)
    times = [f"{time.astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}" for time in found.next_firings]
    return times or ["paused" if found.paused else "never"]


def _show(found: Schedule, as_json: bool) -> None:
    if as_json:
        show_json(as_in_api(found))
        return
    rows = {
        "Name": _name(found),
        "Description": found.description,
        "Expression": f"{found.expression} in {found.timezone}",
        "Machine": _machines(found),
        "Overlap": found.overlap,
        "Missed": found.missed,
        "Waiting": found.waiting,
        "Last started": found.last_execution_arn,
        "Next": "\n".join(_coming(found)),
    }
    show_fields(rows)
