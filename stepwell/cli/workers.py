import click

from stepwell.cli import display, remote
from stepwell.client.plain import Client


@click.command()
@remote.json_option
@remote.with_client
def workers(client: Client, as_json: bool) -> None:
    """Show live workers, and the queues that each takes from."""
    found = client.workers()
    if as_json:
        display.show_json(found)
    elif found:
        rows = [(one.id, f"{one.busy}/{one.slots}", ", ".join(one.queues)) for one in found]
        display.show_table(("WORKER", "BUSY", "QUEUES"), rows)
    else:
        display.say("No worker is running. Start one with `stepwell worker --handlers FILE`.")
