"""How an execution is stored.

Its record `x<group>:<name>` has the fields `start` and `input` from admission, the interpreter's
own, and the entries of its journal. The record `h<key>` has older history in numbered pages, the
table of payloads, and the receipts of signals. The group is its machine's id, or its Map Run's. The
LISTING index orders each group by status and time.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine import tags
from stepwell_engine.catalog.machines import Compiled
from stepwell_engine.interpreter.execution import Origin, Outcome, Status
from stepwell_engine.interpreter.origin import Allowance

KIND = "x"
LISTING = "executions"
OUTCOME, SYNC, SYNC_2 = "outcome", "sync", "sync:2"  # The forms of a report to a parent.
# Further forms, from format 2: the reply to StartSyncExecution, with its data and without.
SDK_SYNC, SDK_SYNC_METADATA = "sdk-sync", "sdk-sync-metadata"
STATUS_CODES: dict[Status, str] = {
    "RUNNING": "R",
    "SUCCEEDED": "S",
    "FAILED": "F",
    "TIMED_OUT": "T",
    "ABORTED": "A",
}


class Parent(Struct, frozen=True, array_like=True, gc=False):
    """The attempt that an execution's close answers, and the form that the answer takes."""

    partition: int
    key: str
    attempt: int
    form: str


class Share(Struct, frozen=True, array_like=True, gc=False):
    """A child's share in a Map Run."""

    state: str
    run: str  # `<label>:<uuid>`, the end of the Map Run's ARN.
    express: bool
    items: int


class Start(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    revision: str
    at: int
    seed: bytes  # Also tells a repeated admission from another one under the same name.
    version_arn: str | None = None
    alias_arn: str | None = None
    parent: Parent | None = None
    trace: str | None = None  # The caller's trace header.
    share: Share | None = None
    allowance: Allowance | None = None
    restart_of: tuple[str, str] | None = None  # That execution's ARN, and the state to begin at.
    limited: bool = False  # Its machine had a concurrency limit. Others need not look for one.
    attributes: dict[str, str] | None = None
    started_by: str | None = None  # The key of an execution that started it and does not wait.
    rank: str | None = None  # Its priority and fairness key. See ranking.py.


class Admitted(
    Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, tag=tags.ADMITTED
):
    """An execution's first message. It repeats the record, to save the coordinator a read."""

    start: Start
    input: bytes  # It is compressed if it is large.
    watcher: str | None = None
    entry: bytes | None = None


class Watch(Struct, frozen=True, array_like=True, gc=False, tag=tags.WATCH):
    """Ask to be notified of the close. This is not stored, so the watcher must also poll."""

    watcher: str


class ChildClosed(Struct, frozen=True, array_like=True, gc=False, tag=tags.CHILD_CLOSED):
    """What a parent is sent if its form is OUTCOME. `number` is its `attempt`."""

    number: int
    key: str
    outcome: Outcome
    redrives: int


class Adopt(Struct, frozen=True, array_like=True, gc=False, tag=tags.ADOPT):
    """Another parent started it too, with the same name and input, and waits for its close."""

    parent: Parent
    seed: bytes | None = None  # The execution's, as against a later one of the same name.


class Halt(Struct, frozen=True, array_like=True, gc=False, tag=tags.HALT):
    """Its Map Run stops it, unless it has been redriven more often than this."""

    redrives: int


class Resume(Struct, frozen=True, array_like=True, gc=False, tag=tags.RESUME):
    """Its Map Run redrives it, unless it has been redriven this often already."""

    redrives: int


read_parents = Decoder(list[Parent]).decode
read_start = Decoder(Start).decode
read_closes = Decoder(list[tuple[str, Outcome]]).decode


def execution_key(group: str, name: str) -> str:
    return f"{KIND}{group}:{name}"


def map_run_group(uuid: str) -> str:
    """A Map Run's id, which is how its own UUID and each of its children's names begin."""
    return uuid[:23]


def is_map_child(key: str) -> bool:
    return "-" in key.partition(":")[0]  # A Map Run's id has dashes, and a machine's has none.


def has_unique_name(key: str) -> bool:
    """Whether this is the key of a Standard execution that is no Map Run's child."""
    return key.count(":") == 1 and not is_map_child(key)  # An Express name has a colon.


def pages_record(key: str) -> str:
    return f"h{key}"


def listing_prefix(group: str, status: Status) -> str:
    return f"{group} {STATUS_CODES[status]} "


def listing_entry(key: str, status: Status, at: int) -> str:
    group, _, name = key[1:].partition(":")
    return f"{listing_prefix(group, status)}{at} {name}"


def listed_key(entry: str) -> str:
    group, _, _, name = entry.split(" ")
    return execution_key(group, name)


def listed_at(entry: str) -> int:
    return int(entry.split(" ")[2])


def origin_of(partition: int, key: str, start: Start, compiled: Compiled, input: bytes) -> Origin:
    name = key.partition(":")[2]  # An Express one ends in `:<uuid>`, since names may repeat.
    if start.share:
        return _map_child_origin(partition, key, start, compiled, input)
    return Origin(
        key,
        partition,
        compiled.execution_arn(name),
        name.partition(":")[0],
        compiled.revision.arn,
        compiled.name,
        compiled.revision.role_arn,
        compiled.express,
        input,
        start.at,
        start.seed,
        start.version_arn,
        start.alias_arn,
        None,
        start.allowance,
        start.restart_of,
    )


def _map_child_origin(
    partition: int, key: str, start: Start, compiled: Compiled, input: bytes
) -> Origin:
    assert start.share
    name, express = key.partition(":")[2], start.share.express
    label, _, run = start.share.run.rpartition(":")
    prefix, machine = compiled.arn_prefix, f"{compiled.name}/{label}"
    arn = f"express:{machine}:{name}:{run}" if express else f"execution:{machine}:{name}"
    return Origin(
        key,
        partition,
        f"{prefix}:{arn}",
        name,
        f"{prefix}:stateMachine:{machine}",
        machine,
        compiled.revision.role_arn,
        express,
        input,
        start.at,
        start.seed,
        processor=start.share.state,
        allowance=start.allowance,
    )
