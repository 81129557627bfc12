"""Deploy a whole project. Everything is checked before anything is changed."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from stepwell.client import builds, deploying
from stepwell.client.plans import AWS, Plan, Session, Together, send, send_unless
from stepwell.client.results import Changed, DeployedProject, machine_arn

if TYPE_CHECKING:
    from stepwell.project import Activity, Machine, Project, Trigger


def deploy_project(
    self: Session,
    project: "str | os.PathLike[str] | Project",
    *,
    parameters: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
    publish: bool = False,
    alias: str | None = None,
    weight: int | None = None,
    build: str | None = None,
) -> Plan[DeployedProject]:
    """Deploy what a path holds: a template, a `cdk.out` folder or definitions.

    A mistake in the files raises ValueError. The other arguments are as `stepwell deploy` has them.
    """
    from stepwell.client import triggers
    from stepwell.project import Project, Settings
    from stepwell.project.checking import check_project
    from stepwell.project.reading import read_project

    if not isinstance(project, Project):
        settings = Settings(parameters=dict(parameters or {}), resources=dict(resources or {}))
        project = read_project([os.fspath(project)], settings, "deploy")
    machines = _children_first(project.machines)
    aliases = [name for machine in machines for name in machine.aliases]
    deploying.check_release([*aliases, alias] if alias is not None else aliases, weight)
    as_deployed = []
    for machine in machines:
        as_deployed.append((yield from _as_deployed(self, machine)))
    warnings = check_project(replace(project, machines=as_deployed))
    pin = yield from builds.pinner(self, build)
    texts = {machine.name: pin(machine.file.text) for machine in machines}

    deployed, others = [], []
    for activity in project.activities:
        others.append((yield from _deploy_activity(self, activity)))
    for machine in machines:
        moved = (*machine.aliases, alias) if alias else machine.aliases
        release = deploying.Release(publish or machine.publish, moved, weight or 100)
        text = texts[machine.name]
        given = machine.name, text, machine.type, machine.tags, machine.configuration
        deployed.append((yield from deploying.deploy_text(self, *given, release)))
    arns = {each.name: each.arn for each in deployed}
    changed: dict[int, Changed] = {}

    def deploy_trigger(index: int, trigger: "Trigger") -> Plan[None]:
        changed[index] = yield from triggers.deploy_trigger(self, trigger, arns)

    if project.stacks:
        others += yield from triggers.remove_others(self, project.triggers, project.stacks, arns)
    # A change to a rule is answered only after half a second, so they go together.
    yield Together([deploy_trigger(*each) for each in enumerate(project.triggers)])
    others += [changed[index] for index in sorted(changed)]
    notes = tuple(project.notes)
    return DeployedProject(machines=deployed, others=others, notes=notes, warnings=warnings)


def _children_first(machines: "list[Machine]") -> "list[Machine]":
    """A parent may be started the moment that it is deployed."""
    ordered: list[Machine] = []
    seen = set()

    def visit(machine: "Machine") -> None:
        if machine.name not in seen:
            seen.add(machine.name)
            for child in filter(machine.mentions, machines):
                visit(child)
            ordered.append(machine)

    for machine in machines:
        visit(machine)
    return ordered


def _as_deployed(session: Session, machine: "Machine") -> "Plan[Machine]":
    """Give a machine its deployed type and tags, which decide what its definition may do."""
    arn = machine_arn(machine.name)
    if not (found := (yield from deploying.find_machine(session, machine.name))):
        return machine
    if machine.type not in (None, found["type"]):
        raise ValueError(f"{machine.name} is {found['type']}, and a machine's type cannot change.")
    reply = yield from send(session, AWS + "ListTagsForResource", {"resourceArn": arn})
    tags = {tag["key"]: tag["value"] for tag in reply["tags"]}
    return replace(machine, type=found["type"], tags=tags | machine.tags)


def _deploy_activity(session: Session, activity: "Activity") -> Plan[Changed]:
    arn, tags = f"arn:aws:states:::activity:{activity.name}", deploying.pairs(activity.tags)
    tagging = {"resourceArn": arn, "tags": tags}
    if (yield from send_unless(session, "ResourceNotFound", AWS + "TagResource", tagging)) is None:
        yield from send(session, AWS + "CreateActivity", {"name": activity.name, "tags": tags})
        return Changed(kind="activity", name=activity.name, change="created")
    return Changed(kind="activity", name=activity.name, change="unchanged")
