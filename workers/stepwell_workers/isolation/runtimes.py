"""The languages that functions may be written in."""

from collections.abc import Callable
from pathlib import Path
from string import digits

from stepwell_engine.asl.errors import StatesError
from stepwell_workers.functions import TASK_RUNTIME, Function
from stepwell_workers.isolation.bootstrap import program_command, start_program
from stepwell_workers.isolation.instances import Instance, message_of
from stepwell_workers.isolation.node import NodeInstance, node_command
from stepwell_workers.isolation.python import PythonInstance
from stepwell_workers.outcomes import function_error

# The keys are Lambda's names without their versions. Each value starts a process of a function,
# and is told whether that process should watch for changes to its files.
RUNTIMES: dict[str, Callable[[Function, bool], Instance]] = {
    "python": PythonInstance,
    TASK_RUNTIME: PythonInstance,
    "nodejs": NodeInstance,
    **dict.fromkeys(("provided", "go", "java", "ruby", "command"), start_program),
}


def start_instance(function: Function, reloads: bool) -> Instance:
    return _runtime(function)(function, reloads)


def lacks(function: Function) -> str | None:
    """Says what the function needs before it can start, without starting it."""
    try:
        if (start := _runtime(function)) is NodeInstance:
            node_command(function)
        elif start is start_program:
            program_command(function)
    except StatesError as failure:
        return message_of(failure)
    return None


def _runtime(function: Function) -> Callable[[Function, bool], Instance]:
    family = function.runtime.partition(".")[0].rstrip(digits)
    if family not in RUNTIMES:
        message = f"{function.name} needs the runtime {function.runtime}, which is not built in."
        advice = f"Serve it with --function {function.name}=COMMAND."
        raise function_error("Runtime.InvalidRuntime", f"{message} {advice}")
    if not Path(function.folder).is_dir():
        message = f"There is no folder {function.folder}. If the project has a build step, run it."
        raise function_error("Runtime.InvalidEntrypoint", message)
    return RUNTIMES[family]
