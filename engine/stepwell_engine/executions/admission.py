"""Admission stores an execution's record and its first message together, once for each name."""

from hashlib import blake2b

from msgspec import Struct, structs

from stepwell_engine.asl.jsontext import MAX_PAYLOAD_BYTES, check
from stepwell_engine.catalog.arns import check_name
from stepwell_engine.catalog.machines import Compiled, Target
from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.errors import Refused
from stepwell_engine.executions import names
from stepwell_engine.executions.attributes import attributes_from, index_attributes
from stepwell_engine.executions.ranking import rank_of
from stepwell_engine.executions.records import (
    LISTING,
    Admitted,
    Parent,
    Start,
    execution_key,
    listing_entry,
    origin_of,
)
from stepwell_engine.interpreter.execution import Origin
from stepwell_engine.loops import retry_briefly
from stepwell_engine.payloads.references import compress_alone
from stepwell_engine.payloads.table import INLINE_BYTES
from stepwell_engine.store.batch import Batch, InboxMessage, Writes

_BAD_INPUT = "Invalid State Machine Execution Input"


class Launch(Struct, frozen=True, gc=False):
    """An execution that is about to be admitted."""

    partition: int
    key: str
    compiled: Compiled
    start: Start
    input: bytes
    watcher: str | None = None
    entry: bytes | None = None  # A restart's packed Entry.
    # Set once the archive has said that the name is free, though the filter has its fingerprint.
    cleared: names.Sighting | None = None

    @property
    def arn(self) -> str:
        return self.compiled.execution_arn(self.key.partition(":")[2])

    def origin(self) -> Origin:
        return origin_of(self.partition, self.key, self.start, self.compiled, self.input)

    def message(self, stored_input: bytes | None = None) -> InboxMessage:
        input = stored_input or self.input
        return self.key, pack(Admitted(self.start, input, self.watcher, self.entry))


def prepare(
    node: Node,
    target: Target,
    name: str | None,
    input: bytes,
    *,
    watcher: str | None = None,
    parent: Parent | None = None,
    seed: bytes | None = None,
    trace: str | None = None,
    rank: str | None = None,
) -> Launch:
    """Check a start and name it. Preparing again with one 32-byte `seed` gives the same launch.

    `rank` is that of the execution that starts it.
    """
    compiled, allowance = target.compiled, target.allowance
    limit = allowance.payload_bytes if allowance else MAX_PAYLOAD_BYTES
    check_payload(input, "input", "InvalidExecutionInput", _BAD_INPUT, limit)
    any_name = name is None and seed is None and not compiled.express
    seed = seed or node.random.randbytes(32)
    revision = compiled.revision
    key = key_for(revision.machine_id, name, seed, express=compiled.express)
    if any_name:
        key = node.steering.steer(key, node.partitions)
    now = node.clock.now()
    version_arn, alias_arn = target.version_arn, target.alias_arn
    start = Start(
        revision.id, now, seed[:16], version_arn, alias_arn, parent, trace, None, allowance
    )
    if target.limited:
        start = structs.replace(start, limited=True)
    if target.attributes and node.format.allows(2):
        start = structs.replace(start, attributes=attributes_from(target.attributes, input))
    if target.ranking and node.format.allows(2):
        rank = rank_of(target.ranking, input, rank)
    if rank:
        start = structs.replace(start, rank=rank)
    return Launch(node.partition_of(key), key, compiled, start, input, watcher)


def key_for(machine_id: str, name: str | None, seed: bytes, *, express: bool) -> str:
    unique = uuid_text(seed[16:])
    if name is not None:
        check_name(name)
    else:
        name = uuid_text(blake2b(seed, digest_size=16).digest()) if express else unique
    return execution_key(machine_id, f"{name}:{unique}" if express else name)


def check_payload(
    text: bytes, member: str, code: str, heading: str, limit: int = MAX_PAYLOAD_BYTES
) -> None:
    if len(text) > limit:
        raise Refused(
            "ValidationException",
            f"1 validation error detected: Value at '{member}' failed to satisfy constraint: "
            f"Member must have length less than or equal to {limit}",
        )
    try:
        check(text)
    except ValueError as error:
        reason = error if text.strip() else f"The {member} is empty. Send {{}} for no data."
        raise Refused(code, f"{heading}: '{reason}'") from None


def uuid_text(random: bytes) -> str:
    h = random.hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{'89ab'[random[8] & 3]}{h[17:20]}-{h[20:32]}"


async def admit(node: Node, launches: list[Launch]) -> list[bool]:
    """Whether each launch was stored, as against finding its name taken or perhaps archived.

    A repeat after a lost reply also finds it taken, so the caller compares seeds.
    """
    pending = {launch.key: launch for launch in reversed(launches)}

    async def store_pending() -> None:
        while pending and not await node.commit(_admitting(node, pending)):
            lookups = [(launch.partition, key, ["start"]) for key, launch in pending.items()]
            for (_, key, _), taken in zip(lookups, await node.store.read(lookups), strict=True):
                if taken:
                    del pending[key]
            named = [key for key, launch in pending.items() if _is_filtered(launch)]
            for key, seen in zip(named, await names.sight(node, named), strict=True):
                cleared = pending[key].cleared
                if seen != cleared if cleared else seen.hour is not None:
                    del pending[key]

    await retry_briefly(store_pending)
    return [pending.get(launch.key) is launch for launch in launches]


def _admitting(node: Node, launches: dict[str, Launch]) -> Batch:
    batch, tables = Batch(), set[names.Table]()
    for key, launch in reversed(launches.items()):
        writes = batch[launch.partition]
        writes.expects.append((key, "start", False))
        if launch.cleared:
            writes.expects.append((names.table_of(key), "shape", launch.cleared.shape))
        elif _is_filtered(launch):
            table = launch.partition, names.table_of(key)
            level = node.name_levels.get(table, False)
            if table not in tables:
                tables.add(table)
                writes.expects.append((table[1], "level", level))
            if level:
                names.expect_absent(writes, key, table[1], level)
        store_launch(node, writes, launch)
    return batch


def _is_filtered(launch: Launch) -> bool:
    return not (launch.compiled.express or launch.start.share)


def store_launch(node: Node, writes: Writes, launch: Launch) -> None:
    """Write an admission. The caller sees to it that the name is free."""
    key, input = launch.key, launch.input
    kept = not launch.compiled.express or launch.start.share
    if kept and node.format.allows(2):
        input = compress_alone(input)
    writes.records[key] = {"start": pack(launch.start), "input": input}
    if launch.entry:
        writes.put(key, "entry", launch.entry)
    if kept:
        writes.index(LISTING, listing_entry(key, "RUNNING", launch.start.at))
    if launch.start.attributes and not launch.compiled.express:
        index_attributes(node, writes, key, launch.start.attributes)
    # Expanding a small input would cost the coordinator more than its bytes cost the store.
    writes.messages.append(launch.message(input if len(launch.input) > INLINE_BYTES else None))
