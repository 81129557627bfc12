"""Read a machine's definition and its versions, and compare them."""

from datetime import datetime

from msgspec import field

from stepwell.client.plans import OURS, Plan, Session, send
from stepwell.client.results import MachineType, Result, machine_arn, typed


class Definition(Result, frozen=True, kw_only=True):
    arn: str = field(name="stateMachineArn")
    type: MachineType
    tags: dict[str, str]
    text: str = field(name="definition")


class Version(Result, frozen=True, kw_only=True):
    number: int
    creation_date: datetime
    description: str | None = None
    latest: bool  # True if the machine has not changed since.


def definition(self: Session, machine: str) -> Plan[Definition]:
    """A machine's latest definition, with its type and tags."""
    request = {"stateMachineArn": machine_arn(machine)}
    return typed((yield from send(self, OURS + "DescribeDefinition", request)), Definition)


def versions(self: Session, machine: str) -> Plan[list[Version]]:
    """A machine's published versions, newest first."""
    request = {"stateMachineArn": machine_arn(machine)}
    reply = yield from send(self, OURS + "ListVersionsAndAliases", request)
    return typed(reply["versions"], list[Version])


def difference(
    self: Session, machine: str, old: int | None, new: int | None = None
) -> Plan[list[str]]:
    """The lines of a unified diff of two versions. None stands for the latest definition."""
    request = {"stateMachineArn": machine_arn(machine), "oldVersion": old, "newVersion": new}
    return typed((yield from send(self, OURS + "DescribeDifference", request))["lines"], list[str])
