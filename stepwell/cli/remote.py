"""What the commands that call a running API share: options, completion, advice and exit codes."""

from functools import wraps
from itertools import islice
from typing import Any

import click

from stepwell.cli.decorating import Command, stack
from stepwell.cli.display import say
from stepwell.client.errors import (
    ApiError,
    ExecutionFailed,
    OutcomeUnknown,
    StepwellError,
    Unavailable,
)
from stepwell.client.plain import Client
from stepwell.client.results import JsonText, Status
from stepwell.client.wire import DEFAULT_ENDPOINT

FAILED, BAD_USAGE, NO_ANSWER, INTERRUPTED = 1, 2, 3, 130
FIRST_CONTACT_SECONDS = 0.5  # A wrong endpoint should be reported at once.
LONG_RETRY_SECONDS = 120  # A wait should outlast a restart of the API.
MAX_COMPLETIONS = 100

_KEYS = "Check STEPWELL_ACCESS_KEY_ID and STEPWELL_SECRET_ACCESS_KEY, and the key's role."
_ADVICE = {
    "StateMachineDoesNotExist": "See `stepwell machines`, or make it with `stepwell deploy`.",
    "ExecutionDoesNotExist": "See `stepwell list MACHINE`. Unlogged Express ones are not kept.",
    "ExecutionAlreadyExists": "Choose another --name, or leave it out.",
    "TaskTimedOut": "The task no longer waits. See `stepwell history` for what ended it.",
    "InvalidToken": "See `stepwell callback list MACHINE NAME` for an execution's tokens.",
    "AccessDeniedException": _KEYS,
    "IncompleteSignatureException": _KEYS,
    "InvalidSignatureException": _KEYS,
    "MissingAuthenticationTokenException": _KEYS,
    "UnrecognizedClientException": _KEYS,
}

TIME = click.DateTime(
    [
        "%Y-%m-%d",
        *(f"%Y-%m-%d{t}%H:%M{s}{z}" for t in "T " for s in ("", ":%S") for z in ("", "%z")),
    ]
)
STATUSES: tuple[Status, ...] = ("RUNNING", "SUCCEEDED", "FAILED", "TIMED_OUT", "ABORTED")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_client(command: Command) -> Command:
    """Give the command a `client`, and turn what that raises into advice and an exit code."""

    @click.option(
        "--endpoint",
        metavar="URL",
        help=f"Where the API is.  [default: STEPWELL_ENDPOINT, or {DEFAULT_ENDPOINT}]",
    )
    @click.option("--ca-file", metavar="FILE", help="Trust the certificates in this file.")
    @wraps(command)
    def connected(endpoint: str | None, ca_file: str | None, **given: Any) -> None:
        try:
            with Client(endpoint, ca_file=ca_file, retry_seconds=FIRST_CONTACT_SECONDS) as client:
                command(client=client, **given)
        except (StepwellError, ValueError) as error:
            message, status = _explain(error)
            say(message)
            raise click.exceptions.Exit(status) from None
        except KeyboardInterrupt:
            say("Interrupted. No execution was stopped.")
            raise click.exceptions.Exit(INTERRUPTED) from None

    return connected


def _explain(error: Exception) -> tuple[str, int]:
    match error:
        case ExecutionFailed():
            return str(error), FAILED
        case ApiError(code=code, message=message):
            message = message.replace("arn:aws:states:::stateMachine:", "")
            message = message.replace("arn:aws:states:::execution:", "")
            usage = code.startswith(("Invalid", "Validation")) and _ADVICE.get(code) != _KEYS
            return (
                f"Error: {message}\n{_ADVICE.get(code, '')}".strip(),
                BAD_USAGE if usage else FAILED,
            )
        case OutcomeUnknown():
            return (
                f"Error: {error}\nIt may have taken effect. Look before you repeat it.",
                NO_ANSWER,
            )
        case Unavailable():
            return (
                f"Error: {error}\nStart `stepwell dev`, give --endpoint, or try later.",
                NO_ANSWER,
            )
    return f"Error: {error}", BAD_USAGE if isinstance(error, ValueError) else NO_ANSWER


def complete_name(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """Complete a machine's name or, for the next argument, one of its executions."""
    given = context.params
    try:
        with Client(given.get("endpoint"), ca_file=given.get("ca_file"), retry_seconds=0) as client:
            if parameter.name == "machine":
                names = (each.name for each in client.machines(containing=start))
            else:
                names = (each.name for each in client.list(given["machine"], prefix=start))
            return [name for name in islice(names, MAX_COMPLETIONS) if name.startswith(start)]
    except (StepwellError, ValueError):
        return []


machine_argument = click.argument("machine", shell_complete=complete_name)


execution_arguments = stack(
    machine_argument, click.argument("name", required=False, shell_complete=complete_name)
)


def execution_of(machine: str, name: str | None) -> str:
    """Identify an execution from MACHINE NAME, MACHINE:NAME or an ARN."""
    if name is None and ":" not in machine:
        raise click.UsageError(f"Add the execution's name. See `stepwell list {machine}`.")
    return machine if name is None else f"{machine.rpartition(':stateMachine:')[2]}:{name}"


def payload(argument: str) -> JsonText:
    """Read an argument that is JSON or @FILE."""
    if not argument.startswith("@"):
        return JsonText(argument)
    from stepwell.files import read_input

    return JsonText(read_input(argument[1:]))
