"""Bring a template's rules and schedules up to date, and remove those that it no longer has.

Their role, which is only stored and shown, records the stack that made them and a digest of what
it asked for. So an unchanged one is left alone, and stays paused if an operator paused it.
"""

import json
import re
from collections.abc import Collection, Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING

from stepwell.client.plans import Plan, Session, send, send_unless
from stepwell.client.results import Body, Change, Changed

if TYPE_CHECKING:
    from stepwell.project import Trigger

EVENTS, SCHEDULER = "AWSEvents.", "scheduler."

_STATES_ARN = re.compile(r"arn:[\w-]+:states:[\w-]*:\d*(?=:(?:stateMachine|execution):([^:\"]+))")


def deploy_trigger(session: Session, trigger: "Trigger", arns: Mapping[str, str]) -> Plan[Changed]:
    """`arns` has the ARN that each machine turned out to have, which its events will carry."""

    def as_deployed(found: re.Match[str]) -> str:
        return arns.get(found[1], "").partition(":stateMachine:")[0] or found[0]

    request = trigger.request | {"Name": trigger.name}
    if pattern := request.get("EventPattern"):
        request["EventPattern"] = _STATES_ARN.sub(as_deployed, pattern)
    role = _stack_role(trigger.stack) + _digest(json.dumps([request, trigger.targets]))
    targets = [target | {"RoleArn": role} for target in trigger.targets]
    put = _put_rule if trigger.kind == "rule" else _put_schedule
    change = yield from put(session, request, targets, role)
    return Changed(kind=trigger.kind, name=trigger.name, change=change)


def remove_others(
    session: Session, kept: "list[Trigger]", stacks: list[str], machines: Collection[str]
) -> Plan[list[Changed]]:
    """Stacks may share a name, so only what also starts this project's machines is removed."""
    roles, removed = tuple(map(_stack_role, stacks)), []
    names = {(each.kind, each.request.get("GroupName", "default"), each.name) for each in kept}

    def starts_ours(target: Body) -> bool:
        return target["Arn"].split(":")[6] in machines

    for rule in (yield from _all(session, EVENTS + "ListRules", "Rules")):
        name = rule["Name"]
        if rule.get("RoleArn", "").startswith(roles) and ("rule", "default", name) not in names:
            targets = yield from _targets(session, name)
            if targets and all(map(starts_ours, targets)):
                yield from _remove_targets(session, name, [target["Id"] for target in targets])
                yield from send(session, EVENTS + "DeleteRule", {"Name": name})
                removed.append(Changed(kind="rule", name=name, change="removed"))
    for listed in (yield from _all(session, SCHEDULER + "ListSchedules", "Schedules")):
        named = {"GroupName": listed["GroupName"], "Name": listed["Name"]}
        if starts_ours(listed["Target"]) and ("schedule", *named.values()) not in names:
            schedule = yield from _find(session, SCHEDULER + "GetSchedule", named)
            if schedule and schedule["Target"].get("RoleArn", "").startswith(roles):
                yield from _find(session, SCHEDULER + "DeleteSchedule", named)
                removed.append(Changed(kind="schedule", name=listed["Name"], change="removed"))
    return removed


def _put_rule(session: Session, request: Body, targets: list[Body], role: str) -> Plan[Change]:
    name = request["Name"]
    old = yield from _find(session, EVENTS + "DescribeRule", {"Name": name})
    if old and old.get("RoleArn") == role:
        return "unchanged"
    if not old:
        # A rate fires as soon as it is set, so the rule gets its targets while it is still idle.
        idle = {"Name": name, "EventPattern": '{"source": ["none"]}', "State": "DISABLED"}
        yield from send(session, EVENTS + "PutRule", idle)
    earlier = (yield from _targets(session, name)) or []
    if gone := {target["Id"] for target in earlier} - {target["Id"] for target in targets}:
        yield from _remove_targets(session, name, sorted(gone))
    yield from send(session, EVENTS + "PutTargets", {"Rule": name, "Targets": targets})
    yield from send(session, EVENTS + "PutRule", request | {"RoleArn": role})
    return "updated" if old else "created"


def _put_schedule(session: Session, request: Body, targets: list[Body], role: str) -> Plan[Change]:
    named = {"Name": request["Name"], "GroupName": request.get("GroupName")}
    old = yield from _find(session, SCHEDULER + "GetSchedule", named)
    if old and old["Target"].get("RoleArn") == role:
        return "unchanged"
    request = request | {"Target": targets[0], "ClientToken": _digest(role)}
    yield from send(session, SCHEDULER + ("UpdateSchedule" if old else "CreateSchedule"), request)
    return "updated" if old else "created"


def _targets(session: Session, rule: str) -> Plan[list[Body] | None]:
    reply = yield from _find(session, EVENTS + "ListTargetsByRule", {"Rule": rule})
    return reply["Targets"] if reply else None


def _remove_targets(session: Session, rule: str, ids: list[str]) -> Plan[Body]:
    return send(session, EVENTS + "RemoveTargets", {"Rule": rule, "Ids": ids})


def _find(session: Session, target: str, request: Body) -> Plan[Body | None]:
    return send_unless(session, "ResourceNotFoundException", target, request)


def _all(session: Session, target: str, member: str) -> Plan[list[Body]]:
    reply = yield from send(session, target, {})
    found: list[Body] = reply[member]
    while "NextToken" in reply:
        reply = yield from send(session, target, {"NextToken": reply["NextToken"]})
        found += reply[member]
    return found


def _stack_role(stack: str) -> str:
    return f"arn:aws:iam::000000000000:role/stepwell/stack/{_digest(stack)}/"


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()
