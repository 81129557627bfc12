import json
import time
from pathlib import Path

import click

from stepwell.cli.display import say
from stepwell.cli.remote import with_client
from stepwell.client.errors import ApiError, Unavailable
from stepwell.client.plain import Client

WAIT_SECONDS, RETRY_SECONDS = 20, 1


@click.command()
@click.option(
    "--cursor-file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Resume from the place saved in this file, and keep it up to date.",
)
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop when caught up.")
@with_client
def events(cursor_file: Path | None, follow: bool, client: Client) -> None:
    """Print each Standard execution's changes of status, one JSON event on each line."""
    cursor = cursor_file.read_text().strip() if cursor_file and cursor_file.exists() else None
    try:
        reply = client.events(cursor or None, wait_seconds=0)
    except ApiError as refusal:
        if refusal.code != "InvalidToken":
            raise
        raise ValueError(
            f"{cursor_file}: {refusal.message}. Remove it to start from now."
        ) from None
    while True:
        for event in reply.events:
            click.echo(json.dumps(event))
        if cursor_file:
            _save(cursor_file, reply.cursor)
        if not (follow or reply.events):
            return
        try:
            reply = client.events(reply.cursor, wait_seconds=WAIT_SECONDS if follow else 0)
        except Unavailable as outage:
            if not follow:
                raise
            say(str(outage))
            reply.events.clear()
            time.sleep(RETRY_SECONDS)


def _save(file: Path, cursor: str) -> None:
    draft = file.with_name(f"{file.name}.new")
    try:
        draft.write_text(cursor)
        draft.replace(file)
    except OSError as error:
        raise click.FileError(str(file), error.strerror) from None
