"""Compiles the fields that several state types share into their constructors' arguments."""

from typing import Any, TypeAlias

from stepwell_engine.asl.compiler import fields
from stepwell_engine.asl.compiler.node import MAX_SECONDS, Node
from stepwell_engine.asl.compiler.variables import assign
from stepwell_engine.asl.machine import Catcher, Field, Retrier

Arguments: TypeAlias = dict[str, Any]

MAX_DELAY_SECONDS = 31_622_400
MAX_BACKOFF_RATE = 1e308  # It must fit a float.


def identity(node: Node) -> Arguments:
    return {"name": node.state, "jsonata": node.jsonata}


def filters(node: Node, sees: str = "") -> Arguments:
    """Compiles the input and output fields, which every state except Fail has."""
    input_path = fields.filter_path(node, "InputPath")
    output_path = fields.filter_path(node, "OutputPath")
    return identity(node) | {"input_path": input_path, "output": output(node, sees) or output_path}


def transition(node: Node, sees: str = "") -> Arguments:
    """Compiles the fields of any state that has Next or End."""
    if node.get("End", bool) is not False:
        node.exclusive("Next", "End", required=True)
    else:
        node.require("Next")
    return filters(node, sees) | {"next": node.get("Next", str), "assign": assign(node, sees)}


def work(node: Node) -> Arguments:
    """Compiles the result, Retry and Catch fields of a Task, Parallel or Map."""
    return transition(node, sees="result") | {
        "result_selector": fields.template(node, node.by_language("ResultSelector")),
        "result_path": fields.result_path(node),
        "retriers": tuple(_retrier(*each) for each in handlers(node, "Retry")),
        "catchers": tuple(_catcher(*each) for each in handlers(node, "Catch")),
    }


def arguments(node: Node) -> Field | None:
    return fields.template(node, node.by_language("Parameters", "Arguments"))


def output(node: Node, sees: str = "") -> Field | None:
    return fields.template(node, node.by_language(None, "Output"), sees)


def target(node: Node) -> str:
    node.require("Next")
    return node.get("Next", str) or ""


def given(**values: Any) -> Arguments:
    """Leaves out what is None, so that the model's defaults apply."""
    return {name: value for name, value in values.items() if value is not None}


def handlers(state: Node, name: str) -> list[tuple[Node, tuple[str, ...]]]:
    nodes = list(state.children(name, may_be_empty=True))
    found = []
    for node in nodes:
        node.require("ErrorEquals")
        errors = node.strings("ErrorEquals")
        if "States.ALL" in errors and (len(errors) > 1 or node is not nodes[-1]):
            fix = f"Give States.ALL the last item of {name} to itself."
            message = "States.ALL must appear alone and at end of list"
            node.report(message, fix, "ErrorEquals", errors.index("States.ALL"))
        if node.compilation.portable:
            _check_subclasses(node, errors)
        found.append((node, errors))
    return found


def _check_subclasses(node: Node, errors: tuple[str, ...]) -> None:
    """A list that also names the class, as a compiled workflow's does, still works on AWS."""
    for index, error in enumerate(errors):
        if (base := error.removeprefix("Subclass.")) != error:
            message = f"AWS accepts {error}, but never matches it"
            fix = f"For AWS, list {base} and each of its subclasses by name."
            if base in errors:
                node.warn("NOT_PORTABLE", message, fix, "ErrorEquals", index)
            else:
                node.unportable(message, fix, "ErrorEquals", index)


def _retrier(node: Node, errors: tuple[str, ...]) -> Retrier:
    rate = node.number("BackoffRate", 1, MAX_BACKOFF_RATE)
    settings = given(
        interval_seconds=node.integer("IntervalSeconds", 0, MAX_SECONDS),
        max_attempts=node.integer("MaxAttempts", 0, MAX_SECONDS),
        backoff_rate=None if rate is None else float(rate),
        max_delay_seconds=node.integer("MaxDelaySeconds", 1, MAX_DELAY_SECONDS),
        full_jitter=node.one_of("JitterStrategy", "FULL", "NONE") == "FULL",
    )
    node.close()
    return Retrier(errors=errors, **settings)


def _catcher(node: Node, errors: tuple[str, ...]) -> Catcher:
    catcher = Catcher(
        errors=errors,
        next=target(node),
        result_path=fields.result_path(node),
        output=output(node, sees="errorOutput"),
        assign=assign(node, sees="errorOutput"),
    )
    node.close()
    return catcher
