import click

from stepwell.cli import display, remote
from stepwell.client.builds import Build
from stepwell.client.fleet import Queue
from stepwell.client.flow import QueueControl
from stepwell.client.plain import Client
from stepwell.printable import printable


@click.command()
@click.option("--remove", metavar="NAME", help="First forget a handler that no worker serves.")
@click.option("--remove-build", metavar="ID", help="First forget a build that is no longer needed.")
@click.option("--pause", metavar="NAME", help="First pause a queue. Its tasks wait.")
@click.option("--resume", metavar="NAME", help="First resume a queue.")
@click.option(
    "--rate",
    type=(str, float),
    metavar="NAME PER_SECOND",
    help="First limit how fast a queue's tasks start, over all workers.",
)
@click.option("--no-rate", metavar="NAME", help="First lift that limit.")
@remote.json_option
@remote.with_client
def queues(
    client: Client,
    remove: str | None,
    remove_build: str | None,
    pause: str | None,
    resume: str | None,
    rate: tuple[str, float] | None,
    no_rate: str | None,
    as_json: bool,
) -> None:
    """Show queues, and whether each build's workers may stop.

    Once a handler's name is removed, its tasks may go to --aws workers.
    """
    if remove_build is not None:
        client.remove_build(remove_build)
        display.say(f"Removed the build {remove_build}")
    if remove is not None:
        client.remove_handler(remove)
        display.say(f"Removed the handler {remove}")
    if rate:
        _report(client.set_queue_rate(*rate), f"is limited to {rate[1]:g} a second")
    if no_rate is not None:
        _report(client.set_queue_rate(no_rate, None), "has no rate limit")
    if pause is not None:
        _report(client.pause_queue(pause), "is paused")
    if resume is not None:
        if wider := (control := client.resume_queue(resume)).paused_by:
            message = f"The queue {control.name} stays paused while {wider} is. Resume {wider}."
            raise click.ClickException(printable(message))
        _report(control, "is not paused")
    found = client.queues()
    builds = client.builds() if any(":" in queue.name for queue in found) else []
    of_build = {f"{name}:{build.build}": build for build in builds for name in build.handlers}
    if as_json:
        for queue in (listed := display.as_in_api(found)):
            if build := of_build.get(queue["name"]):
                queue |= {"build": build.build, "needed": build.needed}
        display.show_json(listed)
        return
    retired = {queue for queue, build in of_build.items() if not (build.needed or build.workers)}
    rows = [_row(queue) for queue in found if queue.name not in retired]
    display.show_table(("QUEUE", "WAITING", "OLDEST", "WORKERS", "RATE", ""), rows)
    if live := [build for build in builds if build.needed or build.workers]:
        click.echo()
        lines = [(one.build, len(one.workers), one.running, _verdict(one)) for one in live]
        display.show_table(("BUILD", "WORKERS", "RUNNING", ""), lines)


def _verdict(build: Build) -> str:
    if not build.needed:
        return "nothing needs it, so its workers may stop"
    if build.machines:
        reason = f"new executions of {', '.join(build.machines)} use it"
    elif build.running or build.waiting:
        reason = "needed until its executions end"
    else:
        reason = f"executions may use it for another {display.duration(build.settling_seconds)}"
    return reason if build.workers else f"{reason}, but it has no worker"


def _report(control: QueueControl, state: str) -> None:
    doubt = "" if control.known else ". No task or handler has had that name, so check it."
    display.say(f"The queue {control.name} {state}{doubt}")


def _row(queue: Queue) -> tuple[object, ...]:
    oldest = "-" if queue.oldest_seconds is None else display.duration(queue.oldest_seconds)
    note = display.UNSERVED if queue.unserved else "activity" if queue.activity else ""
    rate = f"{queue.per_second:g}/s" if queue.per_second else "-"
    note = "paused" if queue.paused else note
    waiting, parts = str(queue.depth), queue.depth_by_priority
    if parts.keys() - {3}:
        waiting += f" ({', '.join(f'P{one}: {depth}' for one, depth in parts.items())})"
    return queue.name, waiting, oldest, len(queue.workers), rate, note
