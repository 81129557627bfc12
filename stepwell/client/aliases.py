"""Move an alias to a version, at once or by weight, and move it back."""

import re
from typing import NamedTuple

from stepwell.client.errors import ApiError
from stepwell.client.plans import AWS, Plan, Session, send, send_unless
from stepwell.client.results import Alias, Body, machine_arn

# The description records the last move, since it changes in the same write as the weights.
_LAST_MOVE = re.compile(r" ?\[version (\d+) after (\d+)\]$")
_MAX_DESCRIPTION = 256


class _Stored(NamedTuple):
    weights: dict[int, int]
    description: str  # The user's own part of it.
    previous: int | None  # The version that a roll-back returns to.


def alias(self: Session, machine: str, name: str) -> Plan[Alias]:
    """The versions that an alias routes starts to, and the one that a roll-back would restore."""
    stored = yield from _existing(self, machine, name)
    return Alias(name=name, weights=stored.weights, previous=stored.previous)


def roll_out(
    self: Session, machine: str, name: str, *, version: int | None = None, weight: int = 100
) -> Plan[Alias]:
    """Send `weight` percent of an alias's starts to a version, and the rest where they went before.

    With no `version`, it is the one that is being rolled out, or else the newest. A new alias has
    nothing to share with, so all of its starts go to the version.
    """
    check_weight(weight)
    stored = yield from _read(self, machine, name)
    if version is None and stored and len(stored.weights) > 1:
        [version] = stored.weights.keys() - {stored.previous}
    version = version or (yield from _newest_version(self, machine))
    previous = None
    if stored and stored.weights == {version: 100}:
        if weight == 100:
            return Alias(name=name, weights=stored.weights, previous=stored.previous)
        previous = stored.previous
    elif stored:
        stable = stored.previous if len(stored.weights) > 1 else next(iter(stored.weights))
        previous = None if stable == version else stable
    weights = {version: 100}
    if previous and weight < 100:
        weights = {previous: 100 - weight, version: weight}
    mark = f"[version {version} after {previous}]" if previous else ""
    yield from _write(self, machine, name, stored, weights, mark)
    return Alias(name=name, weights=weights, previous=previous)


def roll_back(self: Session, machine: str, name: str) -> Plan[Alias]:
    """Send all of an alias's starts to the version that had them before the last roll-out."""
    stored = yield from _existing(self, machine, name)
    if not stored.previous:
        problem = f"{machine}:{name} has no roll-out to undo. Roll out the version that you want."
        raise ApiError("ConflictException", problem)
    yield from _write(self, machine, name, stored, {stored.previous: 100}, "")
    return Alias(name=name, weights={stored.previous: 100})


def check_weight(weight: int) -> None:
    if not (isinstance(weight, int) and 1 <= weight <= 100):
        raise ValueError(f"A weight is a whole percentage from 1 to 100, not {weight!r}.")


def check_alias(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,80}", name) or name.isdigit():
        raise ValueError(f"{name!r} is no alias's name. Use letters, and any digits, - _ or .")


def _read(session: Session, machine: str, name: str) -> Plan[_Stored | None]:
    check_alias(name)
    named = {"stateMachineAliasArn": f"{machine_arn(machine)}:{name}"}
    reading = send_unless(session, "ResourceNotFound", AWS + "DescribeStateMachineAlias", named)
    if (reply := (yield from reading)) is None:
        return None
    weights = {version_in(route): route["weight"] for route in reply["routingConfiguration"]}
    description = reply.get("description", "")
    move = _LAST_MOVE.search(description)
    new, old = map(int, move.groups()) if move else (0, 0)
    # The raw API may have changed the weights since then.
    older = min(weights) if len(weights) > 1 else None
    previous = old if weights.keys() - {old} == {new} else older
    return _Stored(weights, _LAST_MOVE.sub("", description), previous)


def _existing(session: Session, machine: str, name: str) -> Plan[_Stored]:
    if not (stored := (yield from _read(session, machine, name))):
        raise ApiError("ResourceNotFound", f"{machine} has no alias {name}.")
    return stored


def _write(
    session: Session,
    machine: str,
    name: str,
    old: _Stored | None,
    weights: dict[int, int],
    mark: str,
) -> Plan[None]:
    arn = machine_arn(machine)
    routes = [{"stateMachineVersionArn": f"{arn}:{n}", "weight": w} for n, w in weights.items()]
    own = old.description[: _MAX_DESCRIPTION - len(mark) - 1] if old else ""
    request: Body = {"routingConfiguration": routes, "description": f"{own} {mark}".strip()}
    if old:
        request["stateMachineAliasArn"] = f"{arn}:{name}"
        yield from send(session, AWS + "UpdateStateMachineAlias", request)
    else:
        yield from send(session, AWS + "CreateStateMachineAlias", request | {"name": name})


def _newest_version(session: Session, machine: str) -> Plan[int]:
    request = {"stateMachineArn": machine_arn(machine), "maxResults": 1}
    reply = yield from send(session, AWS + "ListStateMachineVersions", request)
    if not reply["stateMachineVersions"]:
        problem = f"{machine} has no version. Publish one with `stepwell deploy --publish`."
        raise ApiError("ResourceNotFound", problem)
    return version_in(reply["stateMachineVersions"][0])


def version_in(reply: Body) -> int:
    return int(reply["stateMachineVersionArn"].rpartition(":")[2])
