"""An engine for one test: its machines, handlers and mocks."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeAlias, TypeVar, TypeVarTuple, overload

from msgspec import UNSET
from msgspec.structs import replace

from stepwell.client.results import json_text
from stepwell.client.workflows import machine_and_input
from stepwell.embedded.machines import deploy_checked, deploy_machine, launch_watched
from stepwell.files import machine_name
from stepwell.project import MachineType, Project, Settings
from stepwell.project.python import project_of
from stepwell.project.reading import holds_template, read_project
from stepwell.testing.execution import Callback, Execution
from stepwell.testing.harness import Harness
from stepwell.testing.mock_file import VARIABLE, MockFile
from stepwell.testing.mocking import task_states
from stepwell.testing.mocks import Mock
from stepwell.workflows.declaring import as_workflow
from stepwell_engine.asl import compile_machine
from stepwell_engine.catalog.arns import make_arn
from stepwell_engine.catalog.editing import find_machine
from stepwell_engine.executions.listing import newest
from stepwell_engine.executions.reading import snapshots
from stepwell_engine.executions.records import STATUS_CODES
from stepwell_workers.functions import Function
from stepwell_workers.registry import Handler, function_handler, handlers_in
from stepwell_workers.services import Reach

R = TypeVar("R")
Ts = TypeVarTuple("Ts")

Definition: TypeAlias = str | Path | Mapping[str, Any] | Callable[..., Any]

MAX_LISTED = 10_000

_NO_AWS = {
    **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "testing"),
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",
}


class Workflows:
    def __init__(
        self,
        *,
        now: datetime | None = None,
        patience: float = 1,
        connections: str | Path | None = None,
        allowed_networks: tuple[str, ...] = (),
    ) -> None:
        """The clock begins at `now`. Time is not skipped for `patience` seconds after a callback.

        Tasks never reach AWS, and HTTP Tasks are served only if there are `connections`.
        """
        reach = Reach(False, str(connections) if connections else None, allowed_networks)
        self._harness = Harness(now.timestamp() if now else None, patience, reach)
        self._node = self._harness.engine.node
        self._handlers: dict[str, Handler] = {}
        self._machines: dict[str, set[str]] = {}  # The Task states of each.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._harness.close()

    def deploy(
        self,
        definition: Definition,
        name: str | None = None,
        *,
        type: MachineType | None = None,
        tags: Mapping[str, str] | None = None,
        substitutions: Mapping[str, str] | None = None,
        parameters: Mapping[str, str] | None = None,
        resources: Mapping[str, str] | None = None,
        triggers: bool = False,
    ) -> str:
        """Create or update a machine from a file, a dict or a workflow, and return its name.

        With no `type`, a new machine is STANDARD. Tags that are not given stay as they are.

        A template's machines are all deployed and its functions served, and the name of its
        outermost machine is returned. Its schedules and rules need `triggers`.
        """
        __tracebackhide__ = True
        if isinstance(definition, Mapping):
            name, text = name or f"machine-{len(self._machines) + 1}", json_text(dict(definition))
            self._keep_type(name, type)
            self._harness.call(deploy_machine(self._node, name, text, type, tags or {}))
            self._machines[name] = set(task_states(compile_machine(text)))
            return name
        settings = Settings(
            substitutions=dict(substitutions or {}),
            type=type,
            tags=dict(tags or {}),
            parameters=dict(parameters or {}),
            resources=dict(resources or {}),
        )
        if not callable(definition):
            project = read_project([definition], settings, "run")
        elif workflow := as_workflow(definition):
            project = project_of([workflow], settings)
        else:
            raise ValueError(f"{definition!r} is not declared with @stepwell.workflow.")
        if project.handlers:  # What the test has served in a task's place stays.
            self._handlers = {each.name: each for each in project.handlers} | self._handlers
            self._harness.call(self._harness.engine.serve(self._handlers))
        if name and (project.stacks or len(project.machines) > 1):
            raise ValueError("A name is for a single definition.")
        if project.stacks:
            self._deploy_template(project if triggers else replace(project, triggers=[]))
        else:
            project.machines = [replace(each, name=name or each.name) for each in project.machines]
            for machine in project.machines:
                self._keep_type(machine.name, type)
                self._harness.call(deploy_checked(self._node, machine))
        for machine in project.machines:
            self._machines[machine.name] = set(task_states(compile_machine(machine.file.text)))
        outermost = [] if callable(definition) else project.entry_points()
        return next((each.name for each in outermost or project.machines), "")

    def _deploy_template(self, project: Project) -> None:
        from stepwell.embedded.projects import LocalClient

        async def deploy() -> None:
            await LocalClient(self._node).deploy_with_activities(project)

        for function in project.functions:
            # What the test has served in a function's place stays.
            if function.name not in self._handlers or self._handlers[function.name].isolated:
                self._handlers[function.name] = function_handler(_kept_from_aws(function))
        self._harness.call(self._harness.engine.serve(self._handlers))
        self._harness.call(deploy())

    def _keep_type(self, name: str, type: MachineType | None) -> None:
        existing = self._harness.call(self._node.catalog.machines.get(name))
        if existing and type not in (None, existing.type):
            raise ValueError(f"{name} is {existing.type}, and a machine's type cannot change.")

    def serve(
        self, source: str | Path | ModuleType | Function, function: Callable[..., Any] | None = None
    ) -> None:
        """Serve a Function, a file's or module's handlers, or with `function` one name's tasks."""
        if isinstance(source, Function):
            self._handlers[source.name] = function_handler(source)
        elif function:
            self._handlers[str(source)] = Handler(str(source), function)
        else:
            self._handlers |= handlers_in(str(source) if isinstance(source, Path) else source)
        self._harness.call(self._harness.engine.serve(self._handlers))

    def mock(self, state: str, *responses: object) -> Mock:
        """Answer a Task state, in the executions that start from now on. See Mock."""
        mock = self._harness.mocking.states[state] = Mock(*responses)
        return mock

    def use_mock_file(self, path: str | Path) -> None:
        """Take test cases from here, and not from SFN_MOCK_CONFIG."""
        self._harness.mocking.file = MockFile(path)

    @overload
    def start(
        self,
        machine: Callable[[*Ts], Awaitable[R]],
        /,
        *arguments: *Ts,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[R]: ...

    @overload
    def start(
        self,
        machine: str | Path | Mapping[str, Any],
        input: object = None,
        *,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[Any]: ...

    def start(  # type: ignore[misc]
        self,
        machine: Definition,
        input: Any = UNSET,
        *more: Any,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[Any]:
        """Start a deployed machine, a file or a dict with its input, or a workflow function."""
        __tracebackhide__ = True
        mocking = self._harness.mocking
        if test_case and not mocking.file and os.environ.get(VARIABLE):
            self.use_mock_file(os.environ[VARIABLE])
        workflow = machine if callable(machine) else None
        if workflow:
            machine, input = self.deploy(workflow), machine_and_input(workflow, input, more)[1]
        elif more:
            raise TypeError("A machine takes one input. Only a workflow function takes several.")
        assert not callable(machine)
        if not (isinstance(machine, str) and machine.partition(":")[0] in self._machines):
            known_as = None
            template = not isinstance(machine, Mapping) and holds_template(Path(machine))
            if test_case and mocking.file and not template:
                own_name = "machine" if isinstance(machine, Mapping) else machine_name(machine)
                known_as = mocking.file.machine_with(test_case, own_name)
            machine = self.deploy(machine, known_as)
        if strays := mocking.states.keys() - set().union(*self._machines.values()):
            raise ValueError(f"{min(strays)!r} is mocked, but no machine has such a Task state.")
        payload = json_text({} if input is None else input).encode()
        launching = launch_watched(self._node, machine, payload, name, test_case)
        launch, closing = self._harness.call(launching)
        return Execution(self._harness, launch.origin(), closing, workflow)

    @overload
    def run(
        self,
        machine: Callable[[*Ts], Awaitable[R]],
        /,
        *arguments: *Ts,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[R]: ...

    @overload
    def run(
        self,
        machine: str | Path | Mapping[str, Any],
        input: object = None,
        *,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[Any]: ...

    def run(  # type: ignore[misc]
        self, machine: Any, input: Any = UNSET, *more: Any, **options: Any
    ) -> Execution[Any]:
        """Start an execution and wait for it to close."""
        __tracebackhide__ = True
        return self.start(machine, input, *more, **options).wait()

    @overload
    async def run_async(
        self,
        machine: Callable[[*Ts], Awaitable[R]],
        /,
        *arguments: *Ts,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[R]: ...

    @overload
    async def run_async(
        self,
        machine: str | Path | Mapping[str, Any],
        input: object = None,
        *,
        name: str | None = None,
        test_case: str | None = None,
    ) -> Execution[Any]: ...

    async def run_async(  # type: ignore[misc]
        self, machine: Any, input: Any = UNSET, *more: Any, **options: Any
    ) -> Execution[Any]:
        return await self.start(machine, input, *more, **options).wait_async()

    def advance(self, time: float | timedelta) -> None:
        """Advance the clock, running everything that falls due. A number means seconds."""
        __tracebackhide__ = True
        self._harness.call(self._harness.advance(_seconds(time)))

    async def advance_async(self, time: float | timedelta) -> None:
        await asyncio.wrap_future(self._harness.submit(self._harness.advance(_seconds(time))))

    def callback(self, token: str) -> Callback:
        """Return the Callback for a token that a handler was given."""
        return Callback(self._harness, token)

    def executions(self, machine: str) -> list[Execution[Any]]:
        """A Standard machine's executions, such as children, in the order of their starts."""

        async def find() -> list[Execution[Any]]:
            group = (await find_machine(self._node.catalog, make_arn("stateMachine", machine))).id
            keys = await newest(self._node, group, list(STATUS_CODES), MAX_LISTED)
            found = [each.origin for each in await snapshots(self._node, keys, True) if each]
            found.sort(key=lambda origin: origin.started_at)
            return [Execution(self._harness, origin) for origin in found]

        return self._harness.call(find())


def _kept_from_aws(function: Function) -> Function:
    """A mock in the test's process cannot reach a function's, which must not then call AWS."""
    if "AWS_ENDPOINT_URL" in os.environ:
        return function
    return replace(function, environment=_NO_AWS | function.environment)


def _seconds(time: float | timedelta) -> float:
    return time.total_seconds() if isinstance(time, timedelta) else time
