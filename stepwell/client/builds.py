"""Pin a definition's tasks to a build of the handlers, and find which builds are still needed."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from stepwell.client import fleet
from stepwell.client.errors import ApiError
from stepwell.client.plans import OURS, Plan, Session, send
from stepwell.client.results import Body, Result, typed


class Build(Result, frozen=True, kw_only=True):
    build: str
    handlers: tuple[str, ...]
    workers: tuple[str, ...]
    machines: tuple[str, ...]  # The machines and aliases whose new executions use it.
    running: int  # The Standard executions that use it.
    waiting: int  # Its queued tasks.
    settling_seconds: float  # For this long, executions that cannot be seen may use it.
    needed: bool  # If it is not, its workers may stop.


def builds(self: Session) -> Plan[list[Build]]:
    """Each build that `stepwell worker --build` has served, and what still needs it."""
    return typed((yield from send(self, OURS + "ListBuilds", {}))["builds"], list[Build])


def remove_build(self: Session, id: str) -> Plan[None]:
    """Forget a build's handlers. Raises ValueError if it is unknown, or still needed."""
    if not (build := next((each for each in (yield from builds(self)) if each.build == id), None)):
        raise ValueError(f"No worker has served the build {id}.")
    if build.needed:
        raise ValueError(f"The build {id} is in use. `stepwell queues` says what needs it.")
    for name in build.handlers:
        yield from fleet.remove_handler(self, f"{name}:{id}")


def pinner(session: Session, build: str | None) -> Plan[Callable[[str], str]]:
    """Return a function that pins a definition. The build's workers say which tasks are its."""
    if build is None:
        return str
    reply = yield from send(session, OURS + "ListBuilds", {"countExecutions": False})
    known = {each.build: each for each in typed(reply["builds"], list[Build])}
    if build not in known or not known[build].workers:
        advice = f"Start `stepwell worker --build {build}` first."
        raise ApiError("ResourceNotFound", f"No worker serves the build {build}. {advice}")
    queues = yield from fleet.queues(session)
    # A handler that was declared with a qualifier of its own, such as `pay:v2`, keeps it.
    own = {each.name for each in queues if ":" in each.name and each.handler == each.name}
    own -= {f"{name}:{each.build}" for each in known.values() for name in each.handlers}

    def pinned_name(text: str) -> str | None:
        prefix, marker, function = text.rpartition(":function:")
        name = function.partition(":")[0]
        is_ours = name in known[build].handlers and function not in own
        return f"{prefix}{marker}{name}:{build}" if is_ours else None

    return lambda definition: _pin(definition, pinned_name)


def _pin(text: str, pinned_name: Callable[[str], str | None]) -> str:
    definition = json.loads(text, object_pairs_hook=_without_repeats)
    for task in _tasks_in(definition):
        resource, arguments = task["Resource"], task.get("Arguments", task.get("Parameters"))
        if ":function:" in resource:
            task["Resource"] = pinned_name(resource) or resource
        elif ":::lambda:invoke" in resource and isinstance(arguments, dict):
            function, qualifier = arguments.get("FunctionName"), arguments.get("Qualifier")
            function = f"{function}:{qualifier}" if function and qualifier else function
            if isinstance(function, str) and (pinned := pinned_name(function)):
                arguments["FunctionName"] = pinned
                arguments.pop("Qualifier", None)
    changed = definition != json.loads(text)
    return json.dumps(definition, indent=2, ensure_ascii=False) if changed else text


def _tasks_in(machine: Any) -> Iterator[Body]:
    """A definition of the wrong shape is left for the API to refuse."""
    states = machine.get("States") if isinstance(machine, dict) else None
    for state in states.values() if isinstance(states, dict) else ():
        if not isinstance(state, dict):
            continue
        if isinstance(state.get("Resource"), str):
            yield state
        branches = state["Branches"] if isinstance(state.get("Branches"), list) else []
        for inner in (*branches, state.get("ItemProcessor"), state.get("Iterator")):
            yield from _tasks_in(inner)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Body:
    members: Body = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"The definition has {name!r} twice in one object.")
        members[name] = value
    return members
