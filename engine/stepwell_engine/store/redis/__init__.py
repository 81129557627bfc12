"""The store on Redis or Valkey 7.0 and later."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from redis import RedisError

from stepwell_engine.store import (
    HANG_UP,
    Claimed,
    DueTimer,
    Fields,
    Inbox,
    InboxBatch,
    Lookup,
    Span,
    Usage,
)
from stepwell_engine.store.batch import CATALOG, Batch
from stepwell_engine.store.pointers import parse_pointer
from stepwell_engine.store.redis import scripts
from stepwell_engine.store.redis.commands import MAX_ITEMS, encode_batch, parse_info, read_claimed
from stepwell_engine.store.redis.connection import Command, PinnedConnection
from stepwell_engine.store.redis.durability import Durability
from stepwell_engine.store.redis.keys import Homes, absent_key
from stepwell_engine.store.redis.links import Links
from stepwell_engine.store.redis.topology import Topology

T = TypeVar("T")

QUIET_SECONDS = 5  # How long a subscription may be silent before it is pinged.


async def connect_links(url: str, durability: Durability | None) -> Links:
    links = Links(Topology(url), durability)
    try:
        await links.topology.discover()
    except (RedisError, OSError) as error:
        raise links.explain(error) from error
    return links


class RedisStore:
    def __init__(self, links: Links, homes: Homes) -> None:
        self.links = links
        self.homes = homes

    def partition_groups(self, partitions: Iterable[int]) -> list[list[int]]:
        if self.links.topology.clustered:
            return [[partition] for partition in partitions]
        return [group] if (group := list(partitions)) else []

    def fork(self) -> "RedisStore":
        return RedisStore(self.links.fork(), self.homes)

    async def server(self, partition: int) -> str:
        [info] = await self.links.call(self.homes[partition], [("INFO", "server")])
        return parse_info(info).get("run_id", "")

    async def now(self) -> int:
        [(seconds, micros)] = await self.links.call(self.homes[CATALOG], [("TIME",)])
        return int(seconds) * 1000 + int(micros) // 1000

    async def read(self, lookups: Sequence[Lookup]) -> list[Fields]:
        commands: list[tuple[int, Command]] = []
        for partition, record, fields in lookups:
            key = f"{self.homes[partition]}:{record}"
            commands.append((partition, ("HMGET", key, *fields) if fields else ("HGETALL", key)))
        return [
            {name: value for name, value in zip(fields, reply, strict=True) if value is not None}
            if fields
            else dict(zip(map(bytes.decode, reply[::2]), reply[1::2], strict=True))
            for (_, _, fields), reply in zip(lookups, await self._ask(commands), strict=True)
        ]

    async def scan(
        self, spans: Sequence[Span], limit: int, descending: bool = False
    ) -> list[list[str]]:
        verb = "ZREVRANGEBYLEX" if descending else "ZRANGEBYLEX"
        replies = await self._ask(
            [(s.partition, (verb, *self._bounds(s, descending), "LIMIT", 0, limit)) for s in spans]
        )
        return [[entry.decode() for entry in reply] for reply in replies]

    async def count(self, spans: Sequence[Span]) -> list[int]:
        return await self._ask([(s.partition, ("ZLEXCOUNT", *self._bounds(s))) for s in spans])

    async def commit(self, batch: Batch) -> set[int]:
        async def commit_group(group: list[int]) -> list[int]:
            arguments = [encode_batch(self.homes, batch, group)]
            return [] if await self._run(scripts.COMMIT, group[0], arguments) else group

        refused = set().union(*await _each(commit_group, self.partition_groups(batch)))
        if batch.notifications and not refused:  # In the script, they could overtake its sync.
            sends = [("PUBLISH", self._channel(to), text) for to, text in batch.notifications]
            await self.links.call(self.homes[next(iter(batch), CATALOG)], sends)
        return refused

    async def receive(
        self, positions: Mapping[int, bytes], limit: int, wait: float
    ) -> list[InboxBatch]:
        inboxes = {f"{self.homes[p]}!inbox".encode(): p for p in positions}
        read = ("XREAD", "COUNT", limit, "BLOCK", max(1, int(wait * 1000)), "STREAMS")
        home = self.homes[next(iter(positions))]
        [streams] = await self.links.call(home, [(*read, *inboxes, *positions.values())])
        inbound = []
        for inbox, entries in streams or ():
            parts = iter([part for _, entry in entries for part in entry])
            messages = [(key.decode(errors="replace"), next(parts)) for key in parts]
            inbound.append(InboxBatch(inboxes[inbox], entries[-1][0], messages))
        return inbound

    async def claim(self, pointers: Sequence[str], claim: bytes) -> list[Claimed]:
        by_partition: dict[int, list[str]] = {}
        for pointer in pointers:
            by_partition.setdefault(parse_pointer(pointer).partition, []).append(pointer)

        async def claim_group(group: list[int]) -> list[Claimed]:
            wanted = [pointer for partition in group for pointer in by_partition[partition]]
            claimed = []
            for at in range(0, len(wanted), MAX_ITEMS):
                arguments = [self.homes.namespace, claim, *wanted[at : at + MAX_ITEMS]]
                claimed += read_claimed(await self._run(scripts.CLAIM, group[0], arguments))
            return claimed

        return [
            one
            for group in await _each(claim_group, self.partition_groups(by_partition))
            for one in group
        ]

    async def due(self, partitions: Sequence[int], now: int, limit: int) -> list[DueTimer]:
        span = (0, now, "BYSCORE", "LIMIT", 0, limit, "WITHSCORES")
        replies = await self._ask(
            [(p, ("ZRANGE", f"{self.homes[p]}!timers", *span)) for p in partitions]
        )
        return [
            DueTimer(partition, name, int(float(at)))
            for partition, reply in zip(partitions, replies, strict=True)
            for name, at in zip(reply[::2], reply[1::2], strict=True)
        ]

    async def fire(self, timers: Sequence[DueTimer]) -> list[int]:
        async def fire_group(group: list[int]) -> list[int]:
            wanted, fired = [one for one in timers if one.partition in group], []
            for at in range(0, len(wanted), MAX_ITEMS):
                some = wanted[at : at + MAX_ITEMS]
                arguments = [part for p, name, due in some for part in (self.homes[p], name, due)]
                fired += await self._run(scripts.FIRE, group[0], arguments, replicate=False)
            return fired

        groups = self.partition_groups({timer.partition for timer in timers})
        return [at for fired in await _each(fire_group, groups) for at in fired]

    async def inboxes(self, partitions: Sequence[int]) -> list[Inbox]:
        keys = [(partition, f"{self.homes[partition]}!inbox") for partition in partitions]
        lengths = [(partition, ("XLEN", key)) for partition, key in keys]
        firsts = [(partition, ("XRANGE", key, "-", "+", "COUNT", 1)) for partition, key in keys]
        replies = await self._ask([*lengths, *firsts])
        return [
            Inbox(length, int(first[0][0].partition(b"-")[0]) if first else None)
            for length, first in zip(replies[: len(keys)], replies[len(keys) :], strict=True)
        ]

    async def usage(self) -> Usage:
        groups = self.partition_groups({CATALOG, *self.homes})
        replies = await self._ask([(group[0], ("INFO", "memory")) for group in groups])
        return max(map(_usage, replies), key=lambda usage: usage.used / (usage.budget or 1 << 62))

    async def notify(self, notifications: Sequence[tuple[str, bytes]]) -> list[bool]:
        arguments = [part for to, text in notifications for part in (self._channel(to), text)]
        return list(map(bool, await self._run(scripts.NOTIFY, CATALOG, arguments, replicate=False)))

    async def listen(self, channels: Sequence[str]) -> AsyncIterator[tuple[str, bytes] | None]:
        names = {self._channel(name).encode(): name for name in channels}
        try:
            connection = await self.links.topology.connect(self.homes[CATALOG])
            async with aclosing(connection):
                await connection.exchange([("SUBSCRIBE", *names)])
                yield None
                while (push := await _next_push(connection))[0] != b"unsubscribe":
                    if push[2] == HANG_UP:
                        connection.send([("UNSUBSCRIBE",)])
                    else:
                        yield names[push[1]], push[2]
        except (RedisError, OSError) as error:
            raise self.links.explain(error) from error

    async def close(self) -> None:
        await self.links.close()

    async def _run(
        self, script: str, partition: int, arguments: list[Any], replicate: bool = True
    ) -> Any:
        home = self.homes[partition]
        command = ("EVALSHA", script, 1, absent_key(home), *arguments)
        return (await self.links.call(home, [command], writes=replicate))[0]

    async def _ask(self, commands: Sequence[tuple[int, Command]]) -> list[Any]:
        """Run reads on their partitions' servers. Replies come in the order asked."""
        replies: list[Any] = [None] * len(commands)

        async def ask_group(group: list[int]) -> None:
            members = set(group)
            places = [i for i, (partition, _) in enumerate(commands) if partition in members]
            answers = await self.links.call(self.homes[group[0]], [commands[i][1] for i in places])
            for place, answer in zip(places, answers, strict=True):
                replies[place] = answer

        await _each(ask_group, self.partition_groups({partition for partition, _ in commands}))
        return replies

    def _channel(self, name: str) -> str:
        return self.homes.channel(name, self.links.topology.database)

    def _bounds(self, span: Span, descending: bool = False) -> tuple[str, bytes, bytes]:
        prefix = span.prefix.encode()
        first, last = b"[" + prefix, b"(" + prefix + b"\xff"
        if span.after is not None:
            after = b"(" + span.after.encode()
            if descending:
                last = min(last, after)
            elif span.after >= span.prefix:
                first = after
        key = f"{self.homes[span.partition]}/{span.name}"
        return (key, last, first) if descending else (key, first, last)


async def _next_push(connection: PinnedConnection) -> list[bytes]:
    """Return a subscription's next message, skipping its replies to PING and SUBSCRIBE."""
    while True:
        if not (push := await connection.receive(QUIET_SECONDS)):
            [push] = await connection.exchange([("PING",)])
        if push[0] not in (b"pong", b"subscribe"):
            return list(push)


def _usage(info: bytes) -> Usage:
    figures = parse_info(info)
    budget = int(figures.get("maxmemory", 0)) or int(figures.get("total_system_memory", 0))
    return Usage(int(figures["used_memory"]), budget)


async def _each(call: Callable[[list[int]], Awaitable[T]], groups: list[list[int]]) -> list[T]:
    if len(groups) == 1:
        return [await call(groups[0])]
    return await asyncio.gather(*map(call, groups))
