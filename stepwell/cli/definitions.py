"""What the commands that read definitions and templates share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from stepwell.cli.decorating import Command, stack
from stepwell.cli.display import say
from stepwell.cli.pairs import name_value_pairs
from stepwell.files import FileError
from stepwell.project import Machine, Project, Settings
from stepwell_engine.errors import Refused

BAD_DEFINITION = 2


def _tags(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if tags := name_value_pairs(context, option, pairs):
        from stepwell_engine.catalog.settings import check_tags

        try:
            check_tags(tags)
        except Refused as mistake:
            raise click.BadParameter(mistake.message) from None
    return tags


def _pairs_option(flag: str, field: str, help: str, **settings: Any) -> Command:
    settings = {"metavar": "NAME=VALUE", "callback": name_value_pairs, **settings}
    return click.option(flag, field, multiple=True, help=f"{help} May be repeated.", **settings)


# Each is keyed by its field of Settings.
_OPTIONS = {
    "substitutions": _pairs_option(
        "--substitute", "substitutions", "Fill ${NAME} in the definition."
    ),
    "type": click.option(
        "--type",
        type=click.Choice(["STANDARD", "EXPRESS"], case_sensitive=False),
        metavar="STANDARD|EXPRESS",
        help="A new machine's type, unless a template gives it.  [default: STANDARD]",
    ),
    "tags": _pairs_option(
        "--tag",
        "tags",
        "A machine's tag, such as stepwell:express-waits=true.",
        metavar="KEY=VALUE",
        callback=_tags,
    ),
    "parameters": _pairs_option(
        "--parameter", "parameters", "Give a template's parameter.", envvar="STEPWELL_PARAMETER"
    ),
    "resources": _pairs_option(
        "--resource",
        "resources",
        "Give the name, ARN or URL of a resource that a template refers to.",
        metavar="ID=VALUE",
        envvar="STEPWELL_RESOURCE",
    ),
}

machine_option = click.option(
    "--machine", metavar="NAME", help="Which of a file's machines.  [default: the outermost]"
)


def settings_options(*fields: str) -> Callable[[Command], Command]:
    """Add the options for these fields of Settings, or for all, and pass them as `settings`."""
    fields = fields or tuple(_OPTIONS)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def bundled(**given: Any) -> Any:
            settings = Settings(**{field: given.pop(field) for field in fields})
            return command(**given, settings=settings)

        return stack(*(_OPTIONS[field] for field in fields))(bundled)

    return decorate


@contextmanager
def exit_on_file_errors() -> Iterator[None]:
    """Print the problems to stderr as compilers do, and exit with status 2."""
    try:
        yield
    except FileError as problems:
        click.echo(str(problems), err=True)
        raise click.exceptions.Exit(BAD_DEFINITION) from None


def choose_machine(project: Project, name: str | None, *, may_guess: bool = False) -> Machine:
    """Return the machine of that name, or else the one that no other starts."""
    names = ", ".join(machine.name for machine in project.machines) or "there are none"
    if name is not None:
        found = [machine for machine in project.machines if machine.name == name]
    else:
        found = project.entry_points() or project.machines
    if not found or (len(found) > 1 and not may_guess):
        raise click.UsageError(f"Choose one of the machines with --machine: {names}.")
    if name is None and len(project.machines) > 1:
        say(f"This is {found[0].name}. Choose with --machine among: {names}.")
    return found[0]
