"""Create a machine, or bring one up to date."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from stepwell.client import aliases, builds
from stepwell.client.errors import ApiError
from stepwell.client.plans import AWS, OURS, Plan, Session, send, send_unless
from stepwell.client.results import Body, Change, Deployed, MachineType, json_text, machine_arn

ROLE = "arn:aws:iam::000000000000:role/stepwell"


class Release(NamedTuple):
    publish: bool
    aliases: tuple[str, ...]
    weight: int


def deploy(
    self: Session,
    name: str,
    definition: Mapping[str, Any] | str | os.PathLike[str],
    *,
    type: MachineType | None = None,
    tags: Mapping[str, str] | None = None,
    publish: bool = False,
    alias: str | None = None,
    weight: int | None = None,
    build: str | None = None,
) -> Plan[Deployed]:
    """Create a machine or update it. `definition` is a dict, JSON text or a Path to a file.

    With no `type`, a new machine is STANDARD. Tags that are not given stay as they are. An `alias`
    publishes a version too, and sends it `weight` percent of the alias's starts, by default all.
    A `build` pins its tasks to the workers of that build.
    """
    release = Release(publish, () if alias is None else (alias,), weight or 100)
    check_release(release.aliases, weight)
    text = _definition_text(definition)
    pin = yield from builds.pinner(self, build)
    return (yield from deploy_text(self, name, pin(text), type, tags or {}, {}, release))


def check_release(names: Sequence[str], weight: int | None) -> None:
    for name in names:
        aliases.check_alias(name)
    if weight is not None:
        aliases.check_weight(weight)
        if not names:
            raise ValueError("A weight is a share of an alias's starts. Name the alias too.")


def deploy_text(
    session: Session,
    name: str,
    text: str,
    type: MachineType | None,
    tags: Mapping[str, str],
    configuration: Body,
    release: Release,
) -> Plan[Deployed]:
    """`configuration` has more members that CreateStateMachine and UpdateStateMachine share."""
    wanted = configuration | {"definition": text}
    arn, revision, change = yield from _create_or_update(session, name, wanted, type, tags)
    version, moved = None, []
    if release.publish or release.aliases:
        # Naming the revision keeps us from publishing another deployment's definition.
        request = {"stateMachineArn": arn, "revisionId": revision or "INITIAL"}
        reply = yield from send(session, AWS + "PublishStateMachineVersion", request)
        version = aliases.version_in(reply)
    for alias in dict.fromkeys(release.aliases):
        moving = aliases.roll_out(session, name, alias, version=version, weight=release.weight)
        moved.append((yield from moving))
    return Deployed(arn=arn, name=name, change=change, version=version, aliases=tuple(moved))


def find_machine(session: Session, name: str) -> Plan[Body | None]:
    if ":" in name:
        raise ValueError(f"{name!r} is not a machine's name")
    named = {"stateMachineArn": machine_arn(name)}
    return send_unless(session, "StateMachineDoesNotExist", AWS + "DescribeStateMachine", named)


def _create_or_update(
    session: Session, name: str, wanted: Body, type: MachineType | None, tags: Mapping[str, str]
) -> Plan[tuple[str, str | None, Change]]:
    """Return the machine's ARN, its revision's id if it has been updated, and what changed."""
    new = {"name": name, "roleArn": ROLE, "type": type, "tags": pairs(tags)} | wanted
    while not (found := (yield from find_machine(session, name))):
        making = send_unless(session, "StateMachineAlreadyExists", AWS + "CreateStateMachine", new)
        if made := (yield from making):
            return made["stateMachineArn"], None, "created"
    if type not in (None, found["type"]):
        message = f"{name} is {found['type']}, and a machine's type cannot change."
        raise ApiError("StateMachineAlreadyExists", f"{message} Deploy it under another name.")
    # Tags go first, since one may be what allows the definition.
    retagged = bool(tags) and (yield from _retag(session, found, wanted["definition"], tags))
    arn = found["stateMachineArn"]
    if changed := any(found.get(member) != value for member, value in wanted.items()):
        request = wanted | {"stateMachineArn": arn}
        found = yield from send(session, AWS + "UpdateStateMachine", request)
    return arn, found.get("revisionId"), "updated" if changed or retagged else "unchanged"


def _retag(session: Session, machine: Body, text: str, tags: Mapping[str, str]) -> Plan[bool]:
    """Update the tags unless the definition will be refused. Return whether any changed."""
    named = {"resourceArn": machine["stateMachineArn"]}
    reply = yield from send(session, AWS + "ListTagsForResource", named)
    old = {tag["key"]: tag["value"] for tag in reply["tags"]}
    if (new := {**old, **tags}) == old:
        return False
    if text != machine["definition"]:
        asked = {"definition": text, "type": machine["type"], "tags": new}
        problems = (yield from send(session, OURS + "CheckDefinition", asked))["diagnostics"]
        if errors := [each["message"] for each in problems if each["severity"] == "ERROR"]:
            raise ApiError("InvalidDefinition", "\n".join(errors))
    yield from send(session, AWS + "TagResource", named | {"tags": pairs(tags)})
    return True


def pairs(tags: Mapping[str, str]) -> list[Body]:
    return [{"key": key, "value": value} for key, value in tags.items()]


def _definition_text(definition: Mapping[str, Any] | str | os.PathLike[str]) -> str:
    if isinstance(definition, os.PathLike):
        from stepwell.files import read_definition

        return read_definition(os.fspath(definition))
    return str(definition) if isinstance(definition, str) else json_text(dict(definition))
