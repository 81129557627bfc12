"""Create, update and delete machines."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal
from uuid import UUID

from msgspec.structs import replace

from stepwell_engine.asl import InvalidDefinition, compile_machine
from stepwell_engine.asl.compiler.compilation import SdkCheck
from stepwell_engine.catalog import Catalog, no_such_machine
from stepwell_engine.catalog.arns import (
    DEFAULT_ACCOUNT,
    DEFAULT_REGION,
    check_name,
    make_arn,
    split_arn,
)
from stepwell_engine.catalog.machines import (
    Compiled,
    DeletedMachine,
    Revision,
    StateMachine,
)
from stepwell_engine.catalog.settings import check_tags
from stepwell_engine.catalog.versions import Publication, conflict, published
from stepwell_engine.codec import pack
from stepwell_engine.errors import Refused
from stepwell_engine.store.batch import CATALOG, Batch

DEFAULT_ROLE = f"arn:aws:iam::{DEFAULT_ACCOUNT}:role/stepwell"


async def create_machine(
    catalog: Catalog,
    name: str,
    definition: str,
    type: Literal["STANDARD", "EXPRESS"] = "STANDARD",
    role_arn: str = DEFAULT_ROLE,
    *,
    region: str = DEFAULT_REGION,
    tags: dict[str, str] | None = None,
    publication: Publication | None = None,
    sdk: SdkCheck = None,
    **settings: Any,
) -> StateMachine:
    """`settings` sets more Revision fields. An identical call returns the existing machine."""
    check_tags(tags or {})
    now = catalog.now()
    arn, id = make_arn("stateMachine", check_name(name), region), catalog.new_machine_id()
    first = catalog.new_revision_id(id)
    revision = Revision(first, id, arn, type, definition, role_arn, now, **settings)
    machine = StateMachine(id, arn, type, now, first, tags or {})
    await _check_definition(catalog, machine, revision, sdk)
    if publication:
        machine = published(machine, publication, now)

    def create(existing: StateMachine | None, batch: Batch) -> StateMachine:
        if not existing:
            catalog.add_revision(batch, revision)
        return existing or machine

    stored = await catalog.machines.update(name, create)
    assert stored
    if stored.id != id:
        current = (await compiled_revision(catalog, stored.revision, arn)).revision
        if _idempotency_fields(stored, current) != _idempotency_fields(machine, revision):
            message = f"State Machine Already Exists: '{stored.arn}'"
            raise Refused("StateMachineAlreadyExists", message)
    return stored


async def update_machine(
    catalog: Catalog,
    arn: str,
    publication: Publication | None = None,
    sdk: SdkCheck = None,
    if_definition: str | None = None,
    **changes: Any,
) -> tuple[StateMachine, Revision]:
    """Applies `changes` to the Revision's fields. If none differs, no revision is created.

    With `if_definition`, it refuses to replace any other text. A repeat after a lost reply passes.
    """
    while True:
        machine = await find_machine(catalog, arn)
        base = machine.revision
        current = (await compiled_revision(catalog, base, arn)).revision
        if if_definition is not None and current.definition != changes.get("definition"):
            require_definition(current, if_definition)
        if (revision := replace(current, **changes)) != current:
            revision = _renewed(catalog, revision)
            await _check_definition(catalog, machine, revision, sdk)
        machine = await _install(catalog, arn, base, revision, publication)
        if machine.revision == revision.id:
            return machine, revision


def require_definition(revision: Revision, expected: str) -> None:
    if revision.definition != expected:
        raise conflict(
            "The definition was changed elsewhere, and is no longer the one that you saw."
        )


async def delete_machine(catalog: Catalog, name: str) -> None:
    """Free the name at once, and record that the machine's data must still be removed."""

    def delete(machine: StateMachine | None, batch: Batch) -> None:
        if machine:
            tombstone = DeletedMachine(machine.arn, catalog.now())
            batch[CATALOG].put(catalog.deleted_machines.record, machine.id, pack(tombstone))

    await catalog.machines.update(name, delete)


async def find_machine(catalog: Catalog, arn: str) -> StateMachine:
    """Reads the machine that an unqualified ARN names, bypassing the cache."""
    name, qualifier = split_arn(arn, "stateMachine")
    if qualifier or not (machine := await catalog.machines.get(name)):
        raise no_such_machine(arn)
    return machine


async def edit_machine(
    catalog: Catalog, arn: str, change: Callable[[StateMachine, Batch], StateMachine]
) -> StateMachine:
    """Applies `change` by compare-and-set, so it is called again after a conflict."""
    name, _ = split_arn(arn, "stateMachine")
    edited = await catalog.machines.update(name, lambda old, batch: old and change(old, batch))
    if edited is None:
        raise no_such_machine(arn)
    return edited


async def compiled_revision(catalog: Catalog, revision_id: str, arn: str) -> Compiled:
    if not (compiled := await catalog.compiled(revision_id)):
        raise no_such_machine(arn)
    return compiled


async def _install(
    catalog: Catalog, arn: str, base: str, revision: Revision, publication: Publication | None
) -> StateMachine:
    """Makes the revision current, unless another update has already replaced `base`."""

    def install(machine: StateMachine, batch: Batch) -> StateMachine:
        if machine.revision != base:
            return machine
        if revision.id != base:
            catalog.add_revision(batch, revision)
        machine = replace(machine, revision=revision.id)
        return published(machine, publication, catalog.now()) if publication else machine

    return await edit_machine(catalog, arn, install)


def _renewed(catalog: Catalog, revision: Revision) -> Revision:
    return replace(
        revision,
        id=catalog.new_revision_id(revision.machine_id),
        public_id=str(UUID(bytes=catalog.random.randbytes(16), version=4)),
        created_at=catalog.now(),
    )


async def _check_definition(
    catalog: Catalog, machine: StateMachine, revision: Revision, sdk: SdkCheck
) -> None:
    express, waits = revision.type == "EXPRESS", machine.settings.express_waits
    check = partial(compile_machine, revision.definition, express=express, sdk=sdk, waits=waits)
    try:
        await catalog.background.compile(revision.definition, check)
    except InvalidDefinition as error:
        raise Refused("InvalidDefinition", str(error)) from None


def _idempotency_fields(machine: StateMachine, revision: Revision) -> tuple[object, ...]:
    """Returns what two creations must share to count as one. AWS ignores the role and tags."""
    first = machine.versions.get(1)
    at_creation = first if first and first.created_at == machine.created_at else None
    publication = at_creation and Publication(at_creation.description)
    settings = (revision.logging, revision.tracing, revision.encryption)
    return revision.type, revision.definition, settings, publication
