"""An execution as the archive holds it: a summary for listings, and its records as they were."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine.archive.rows import HOUR, Member, Root, Row
from stepwell_engine.cluster.archiving import archive_of
from stepwell_engine.cluster.node import Node
from stepwell_engine.codec import pack
from stepwell_engine.executions import names
from stepwell_engine.executions.attributes import tag_of
from stepwell_engine.executions.listing import place_of
from stepwell_engine.executions.records import Start, has_unique_name, is_map_child, read_start
from stepwell_engine.interpreter.execution import Head, Outcome, summary
from stepwell_engine.payloads.compression import compress, expand
from stepwell_engine.store import Fields, Lookup

# A record that came back from the archive has this field, with the time when it did.
RESTORED = "restored"


class Bundle(Struct, frozen=True, array_like=True, gc=False):
    """Records of one partition, and the keys of the Map Runs that their execution started."""

    records: dict[str, Fields]
    runs: list[str] = []

    async def read(self, lookups: Sequence[Lookup]) -> list[Fields]:
        """Answers as the store did."""
        found = [(self.records.get(record, {}), wanted) for _, record, wanted in lookups]
        return [
            {name: fields[name] for name in wanted if name in fields} if wanted else dict(fields)
            for fields, wanted in found
        ]


class Summary(Struct, frozen=True, array_like=True, gc=False):
    start: Start
    outcome: Outcome  # It has no output and no cause.
    redrives: int
    redriven_at: int | None

    @property
    def head(self) -> Head:
        return Head(0, self.outcome, self.redrives, self.redriven_at)


_read_bundle = Decoder(Bundle).decode
_read_summary = Decoder(Summary).decode


def seal(node: Node, key: str, bundle: Bundle) -> bytes:
    """The key is left out of the records' names, since its row has it."""
    records = {name.replace(key, "*"): fields for name, fields in bundle.records.items()}
    return node.keys.encrypt(compress(pack(Bundle(records, bundle.runs))))


def unseal(node: Node, key: str, data: bytes) -> Bundle:
    bundle = _read_bundle(expand(node.keys.decrypt(data)))
    records = {name.replace("*", key): fields for name, fields in bundle.records.items()}
    return Bundle(records, bundle.runs)


def read_summary(node: Node, stored: bytes) -> Summary:
    return _read_summary(node.keys.decrypt(stored))


def summarize(record: Fields) -> Summary | None:
    """None unless this is the record of a closed execution."""
    head = summary(record["head"]) if "head" in record and "start" in record else None
    if not (head and (full := head.outcome)):
        return None
    start = read_start(record["start"])
    outcome = Outcome(full.status, full.stopped_at, error=full.error, state=full.state)
    return Summary(start, outcome, head.redrives, head.redriven_at)


def row_of(node: Node, key: str, closed: Summary, data: bytes) -> Row:
    machine, _, name = key[1:].partition(":")
    outcome, start = closed.outcome, closed.start
    return Row(
        outcome.stopped_at,
        name,
        machine,
        outcome.status,
        outcome.state or "",
        outcome.error or "",
        closed.redrives,
        start.revision.partition("#")[0],
        node.keys.encrypt(pack(closed)),
        data,
        start.at,
        tuple([tag_of(node, *pair) for pair in (start.attributes or {}).items()]),
    )


def root_of(key: str, closed_at: int) -> Root:
    machine, _, name = key[1:].partition(":")
    return Root(closed_at, name, machine)


def child_member(node: Node, key: str, closed: Summary, data: bytes) -> Member:
    run, place = key[1:].partition(":")[0], place_of(key, closed.outcome.stopped_at)
    return Member(key, data, run, closed.outcome.status, place, node.keys.encrypt(pack(closed)))


async def fetch(node: Node, key: str) -> Bundle | None:
    """Look in the archive for an execution or a Map Run. Call it after looking in the store."""
    likely_since = 0
    if has_unique_name(key):
        [sighting] = await names.sight(node, [key])
        if sighting.hour is None:
            return None
        likely_since = (sighting.hour - 1) * HOUR
    if not (archive := await archive_of(node)):
        return None
    if ":" not in key or is_map_child(key):
        _, members = await archive.members([key])
        return unseal(node, key, members[0].data) if members else None
    machine, _, name = key[1:].partition(":")
    row = await archive.get(machine, name, likely_since)
    return unseal(node, key, row.data) if row else None
