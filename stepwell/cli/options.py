"""Options that several commands share. Each is also the variable `STEPWELL_<NAME>`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from msgspec import Struct

from stepwell.cli.decorating import Command, stack
from stepwell.files import FileError
from stepwell.files.encryption_keys import load_encryption_keys
from stepwell.logs import Format
from stepwell_engine.cluster.node import DEFAULT_PARTITIONS
from stepwell_engine.connect import Servers
from stepwell_engine.payloads.encryption import EncryptionKey
from stepwell_workers.services import Reach
from stepwell_workers.worker import DEFAULT_CONCURRENCY


class Mistake(click.ClickException):
    exit_code = 2


class Reporting(Struct, frozen=True):
    metrics_host: str
    metrics_port: int
    log_format: Format
    log_level: str


class Access(Struct, frozen=True):
    keys: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "STEPWELL_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **{"show_default": True, **settings})


def bundle(name: str, kind: Any, *options: Callable[[Command], Command]) -> Command:
    """Group options so that the command receives them as one struct, with a field for each."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def bundled(**given: Any) -> Any:
            fields = {field: given.pop(field) for field in kind.__struct_fields__}
            return command(**given, **{name: kind(**fields)})

        return stack(*options)(bundled)

    return decorate


def _read_encryption_keys(_: object, __: object, path: str | None) -> tuple[EncryptionKey, ...]:
    try:
        return () if path is None else load_encryption_keys(path)
    except FileError as mistake:
        raise Mistake(str(mistake)) from None


encryption_option = option(
    "--encryption-keys",
    metavar="FILE",
    callback=_read_encryption_keys,
    help="Encrypt what is stored with the first key in this file. All of them decrypt.",
)
archive_option = option(
    "--archive", metavar="URL", help="Where closed executions go: postgresql:// or sqlite:///PATH."
)
servers_options = bundle(
    "servers",
    Servers,
    option("--store", default="redis://127.0.0.1:6379", metavar="URL", help="The Redis to use."),
    option("--broker", metavar="URL", help="Where tasks queue, if not in the store."),
    archive_option,
    option("--namespace", default="stepwell", help="Keeps deployments on one Redis apart."),
    option(
        "--durability",
        type=click.Choice(["full", "replica", "service", "trust"]),
        default="full",
        help="What a write waits for: a synced AOF and any replica, a replica, "
        "a durable service's own log, or nothing.",
    ),
    option(
        "--partitions",
        type=click.IntRange(1, 1024),
        help=f"Fixed at a deployment's first start, by default at {DEFAULT_PARTITIONS}.",
    ),
    encryption_option,
)

reach_options = bundle(
    "reach",
    Reach,
    option("--aws", is_flag=True, help="Send tasks that no handler serves to AWS."),
    option(
        "--connections",
        type=click.Path(exists=True, dir_okay=False),
        help="Serve HTTP Tasks, with the connections in this file.",
    ),
    option(
        "--allow-network",
        "allowed_networks",
        multiple=True,
        metavar="CIDR",
        help="A loopback or private range that HTTP Tasks may reach. May be repeated.",
    ),
)

handlers_option = option(
    "--handlers",
    "sources",
    multiple=True,
    metavar="FILE|MODULE|FOLDER",
    help="Where @stepwell.task handlers are. May be repeated.",
)
function_option = option(
    "--function",
    "functions",
    multiple=True,
    metavar="NAME=FILE:FUNCTION|COMMAND",
    help="Serve an unchanged Lambda function: Python, Node or any executable. May be repeated.",
)
concurrency_option = option(
    "--concurrency",
    type=click.IntRange(1),
    default=DEFAULT_CONCURRENCY,
    help="Tasks that one process runs at once.",
)
reporting_options = bundle(
    "reporting",
    Reporting,
    option("--metrics-host", default="127.0.0.1", help="The address of the metrics port."),
    option(
        "--metrics-port",
        type=click.IntRange(0, 65535),
        default=0,
        help="The port for /metrics, /healthz and /readyz. 0 is any free one.",
    ),
    option(
        "--log-format",
        type=click.Choice(["auto", "text", "json"]),
        default="auto",
        help="auto is text in a terminal, and JSON elsewhere.",
    ),
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
    ),
)
_FILE = click.Path(exists=True, dir_okay=False)
access_options = bundle(
    "access",
    Access,
    option("--keys", type=_FILE, help="The access keys that requests must be signed with."),
    option("--tls-cert", type=_FILE, help="Serve HTTPS, with this certificate chain in PEM."),
    option("--tls-key", type=_FILE, help="The certificate's private key, if it is apart."),
)
host_option = option("--host", default="127.0.0.1", help="The address to listen on.")
port_option = option("--port", type=click.IntRange(0, 65535), default=8083, help="The API's port.")
