"""Encodes a batch as the argument of commit.lua, and converts Redis's other formats."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from msgpack import Packer

from stepwell_engine.store import Claimed
from stepwell_engine.store.batch import Batch, Writes
from stepwell_engine.store.pointers import ranked_entry, split_ranked
from stepwell_engine.store.redis.connection import Command
from stepwell_engine.store.redis.keys import Homes

Expectation: TypeAlias = tuple[str, str, bytes | bool]

MAX_ITEMS = 1000  # Lua's unpack fails near 8,000 values, and an item may be two.
MAX_ARGUMENTS = 2 * MAX_ITEMS


def commit_argument(commands: list[Command], expects: Sequence[Expectation] = ()) -> bytes:
    """Redis reads a long argument at once, but many short ones only some 32 KB between syncs."""
    pack = Packer(use_bin_type=False).pack  # Lua's decoder knows only the older types.
    return b"".join((pack(expects), pack(commands)))


def encode_batch(homes: Homes, batch: Batch, partitions: Iterable[int]) -> bytes:
    expects: list[Expectation] = []
    commands: list[Command] = []
    for partition in partitions:
        home, writes = homes[partition], batch[partition]
        for record, field, value in writes.expects:
            expects.append((f"{home}:{record}", field, value))
        _add_writes(commands, home, writes)
    return commit_argument(commands + pushes(homes.queues, batch.pushes), expects)


def pushes(home: str, pointers: Mapping[str, Sequence[str]]) -> list[Command]:
    commands: list[Command] = []
    for queue, added in pointers.items():
        unranked, ranked = split_ranked(queue, added)
        _add(commands, b"RPUSH", f"{home}:{queue}", unranked)
        if ranked:
            entries = [part for pointer in ranked for part in (b"0", ranked_entry(pointer))]
            _add(commands, b"ZADD", f"{home}/ranked", entries)
        commands.append((b"ZADD", f"{home}!{queue}", b"0", b""))
    return commands


def blocking_seconds(wait: float) -> float:
    """Redis rounds a timeout to milliseconds, and takes 0 to mean no timeout."""
    return max(wait, 0.002)


def read_claimed(reply: list[bytes]) -> list[Claimed]:
    parts = iter(reply)
    return [Claimed(int(partition), next(parts)) for partition in parts]


def parse_info(text: bytes) -> dict[str, str]:
    lines = text.decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _add_writes(commands: list[Command], home: str, writes: Writes) -> None:
    for record in writes.drops:
        commands.append((b"UNLINK", f"{home}:{record}"))
    for record, fields in writes.records.items():
        added: list[Any] = []
        removed: list[Any] = []
        for pair in fields.items():
            if pair[1] is None:
                removed.append(pair[0])
            else:
                added += pair
        if added:
            _add(commands, b"HSET", f"{home}:{record}", added)
        if removed:
            _add(commands, b"HDEL", f"{home}:{record}", removed)
    for name, entries in writes.indexes.items():
        added, removed = [], []
        for entry, present in entries.items():
            if present:
                added += (b"0", entry)
            else:
                removed.append(entry)
        if added:
            _add(commands, b"ZADD", f"{home}/{name}", added)
        if removed:
            _add(commands, b"ZREM", f"{home}/{name}", removed)
    if writes.timers:
        timers = writes.timers.items()
        added = [part for name, at in timers if at is not None for part in (at, name)]
        _add(commands, b"ZADD", f"{home}!timers", added, b"GT")
        _add(commands, b"ZREM", f"{home}!timers", [name for name, at in timers if at is None])
    if writes.messages:
        messages = [part for message in writes.messages for part in message]
        _add(commands, b"XADD", f"{home}!inbox", messages, b"*")
    if writes.consumed:
        time, _, sequence = writes.consumed.partition(b"-")
        first_kept = b"%b-%d" % (time, int(sequence) + 1)
        commands.append((b"XTRIM", f"{home}!inbox", b"MINID", first_kept))


def _add(
    commands: list[Command], verb: bytes, key: str, values: Sequence[Any], *options: bytes
) -> None:
    while len(values) > MAX_ARGUMENTS:
        _add(commands, verb, key, values[:MAX_ARGUMENTS], *options)
        values = values[MAX_ARGUMENTS:]
    if values:
        commands.append((verb, key, *options, *values))
