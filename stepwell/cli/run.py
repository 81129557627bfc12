import asyncio
import logging
from pathlib import Path

import click
from msgspec.structs import replace

from stepwell.cli import options
from stepwell.cli.decorating import stack
from stepwell.cli.definitions import (
    choose_machine,
    exit_on_file_errors,
    machine_option,
    settings_options,
)
from stepwell.cli.display import say, show_output
from stepwell.cli.run_progress import Progress
from stepwell.cli.summary import show_summary
from stepwell.client.errors import ApiError
from stepwell.embedded import Engine, run_engine
from stepwell.embedded.machines import deploy_machine, launch_watched
from stepwell.files import FileError, read_input
from stepwell.logs import set_up_logging
from stepwell.printable import printable
from stepwell.project import Project, Settings
from stepwell.project.checking import check_project
from stepwell.project.reading import read_project
from stepwell.testing.mock_file import VARIABLE, MockFile
from stepwell.testing.mocking import Mocking, task_states
from stepwell.workflows.places import place_of
from stepwell_engine.asl.resources import ACTIVITY_PREFIX, SIGNAL_ARN
from stepwell_engine.cluster.node import Node
from stepwell_engine.connect import embed
from stepwell_engine.errors import Refused
from stepwell_engine.executions.admission import Launch
from stepwell_engine.executions.waiting import Closing
from stepwell_engine.interpreter.effects import Task
from stepwell_engine.interpreter.execution import Outcome
from stepwell_workers.registry import BadHandlers, Handler, load_handlers
from stepwell_workers.services import HTTP, Reach

PROGRESS_SECONDS = 0.05
INTERRUPTED = 130
ELSEWHERE = "Use `stepwell dev`, or mock the state with --test-case."

_mock_config_option = click.option(
    "--mock-config",
    envvar=VARIABLE,
    show_envvar=True,
    type=click.Path(path_type=Path),
    help="Step Functions Local's mock file.",
)


# These are shared by `run` and `dev`.
engine_options = stack(
    options.handlers_option,
    options.function_option,
    options.reach_options,
    options.concurrency_option,
    settings_options(),
    _mock_config_option,
)


@click.command()
@click.argument("definition", metavar="DEF|TEMPLATE", type=click.Path())
@click.option("--input", "input", default="{}", metavar="JSON|@FILE", help="The execution's input.")
@machine_option
@engine_options
@click.option("--test-case", metavar="NAME", help="Mock states as this case in the mock file does.")
def run(
    definition: str,
    input: str,
    machine: str | None,
    sources: tuple[str, ...],
    functions: tuple[str, ...],
    reach: Reach,
    concurrency: int,
    settings: Settings,
    mock_config: Path | None,
    test_case: str | None,
) -> None:
    """Run one execution on the embedded engine, with progress on stderr and its output on stdout.

    Exits with 0 if it succeeded, 1 if it failed, and 2 for a bad definition or usage.
    """
    set_up_logging(logging.WARNING)
    with exit_on_file_errors():
        project = read_project([definition], settings, "run")
        for warning in check_project(project):
            click.echo(warning, err=True)
    show_summary(project, err=True)
    chosen = choose_machine(project, machine)
    progress = Progress()

    async def execute(handlers: dict[str, Handler], payload: bytes) -> Outcome:
        file = MockFile(mock_config) if mock_config and test_case else None
        name = chosen.name
        if file and test_case and not project.stacks:
            name = file.machine_with(test_case, name)
        async with embed(":memory:") as node:
            mocking = Mocking(node, file)
            async with run_engine(node, handlers, reach, concurrency) as engine:
                await mocking.attach(engine)
                await _deploy(node, project, {chosen.name: name})
                launch, closing = await launch_watched(node, name, payload, test_case=test_case)
                return await _follow(engine, launch, closing, progress)

    try:
        payload = read_input(input[1:]) if input.startswith("@") else input
        handlers = load_handlers(sources, [*project.functions, *functions])
        outcome = asyncio.run(execute(handlers, payload.encode()))
    except (FileError, BadHandlers, Refused, ApiError, UnicodeError) as mistake:
        raise options.Mistake(printable(str(mistake), lines=True)) from None
    except KeyboardInterrupt:
        say("Interrupted.", "yellow")
        raise click.exceptions.Exit(INTERRUPTED) from None
    if outcome.status != "SUCCEEDED":
        progress.show_failure(outcome, place_of(chosen.file.text, outcome.state))
        raise click.exceptions.Exit(1)
    show_output((outcome.output or b"").decode())


async def _deploy(node: Node, project: Project, new_names: dict[str, str]) -> None:
    if project.stacks:
        from stepwell.embedded.projects import LocalClient

        # Nothing but the one execution is to start.
        await LocalClient(node).deploy_with_activities(replace(project, triggers=[]))
    else:
        for machine in project.machines:
            name = new_names.get(machine.name, machine.name)
            await deploy_machine(node, name, machine.file.text, machine.type, machine.tags)


async def _follow(engine: Engine, launch: Launch, closing: Closing, progress: Progress) -> Outcome:
    origin, noted = launch.origin(), set[str]()
    progress.take_over_logging(origin)
    queues = [state.resource.queue for state in task_states(launch.compiled.machine).values()]
    answers_itself = any(queue.startswith("sfn:sendTask") for queue in queues)
    hands_out_tokens = ".waitForTaskToken" in launch.compiled.revision.definition
    awaits_signals = SIGNAL_ARN in launch.compiled.revision.definition
    while True:
        await asyncio.wait([closing], timeout=PROGRESS_SECONDS)
        outcome = closing.result() if closing.done() else None
        unserved = await engine.unserved()
        waiting = await engine.signal_waits() if awaits_signals else []
        if hands_out_tokens and not answers_itself:
            waiting += (await engine.callbacks()).values()
        await progress.catch_up(engine.node, origin)
        if outcome:
            return outcome
        if unserved:
            raise click.ClickException(printable(_how_to_serve(unserved)))
        for task in waiting:
            if task.state not in noted:
                noted.add(task.state)
                _note_wait(task)


def _how_to_serve(task: Task) -> str:
    queue, state = task.queue or "", f"the state {task.state!r}"
    if queue.startswith(ACTIVITY_PREFIX):
        return f"{state} is an activity, and nothing can poll `stepwell run`. {ELSEWHERE}"
    if queue == HTTP:
        return f"{state} is an HTTP Task. Pass --connections FILE to serve it."
    return (
        f'no handler serves {queue!r}, which {state} calls. Add @stepwell.task("{queue}") to a '
        "file given with --handlers, or pass --aws to call AWS."
    )


def _note_wait(task: Task) -> None:
    awaited = "a signal" if task.resource == SIGNAL_ARN else "a callback"
    problem = f"the state {task.state!r} waits for {awaited}, and none can reach `stepwell run`."
    if not (seconds := min(filter(None, (task.timeout, task.heartbeat)), default=0)):
        raise click.ClickException(f"{problem} {ELSEWHERE}")
    say(f"Note: {problem} It will time out in {seconds} s. {ELSEWHERE}", "yellow")
