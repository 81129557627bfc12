import click

from stepwell.cli import display, remote
from stepwell.client.plain import Client


@click.command()
@remote.json_option
@remote.with_client
def quarantine(client: Client, as_json: bool) -> None:
    """Show the latest messages that could not be read or handled."""
    found = client.quarantine()
    if as_json:
        return display.show_json(display.as_in_api(found))
    rows = [(display.local(one.date), one.key, one.bytes, one.reason) for one in found.messages]
    if rows:
        display.show_table(("SET ASIDE", "KEY", "BYTES", "REASON"), rows)
    return display.say(f"Quarantined messages: {found.count}")
