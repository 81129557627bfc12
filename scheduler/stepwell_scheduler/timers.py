"""Moves due timers to their inboxes.

A timeout waits for the watermark of each process that could be holding a result or a heartbeat
that was on time. So an outage or a paused link delays timeouts, and never causes one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn, TypeAlias

from msgspec import MsgspecError

from stepwell_engine.cluster.members import Members
from stepwell_engine.cluster.node import Node
from stepwell_engine.cluster.watermarks import Watermarks
from stepwell_engine.codec import pack, unpack
from stepwell_engine.interpreter.messages import Expired, TimedOut
from stepwell_engine.loops import alongside, every
from stepwell_engine.metrics.instruments import Histogram
from stepwell_engine.store import DueTimer
from stepwell_engine.store.batch import CLAIMS, TASKS, parse_timer
from stepwell_engine.tasks.attempts import deadline, read_task
from stepwell_engine.tasks.transport import holder_of

# For each execution's key, the holder of each claimed attempt, by the attempt's number.
Holders: TypeAlias = dict[str, dict[str, str]]

POLL_SECONDS = 0.05
PARTITIONS_FRESH_MS = 500
LIMIT = 200  # For each partition in one call, beside those that are held back.

_EXPIRED_TAG = pack(Expired())[1:2]  # A message is an array that begins with its tag.

LATENESS = Histogram("stepwell_timer_lateness_seconds", "How long after its time a timer fired.")


class Timers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._watermarks = Watermarks(node)
        self._partitions: list[int] = []
        self._listed_at = 0
        self._most_held = 0  # In one partition.
        self._lateness = LATENESS.labels()

    async def run(self) -> NoReturn:
        async with alongside(self._watermarks.run()):
            await every(POLL_SECONDS, self.fire)

    async def fire(self) -> None:
        store, clock = self._node.store, self._node.clock
        if abs(clock.now() - self._listed_at) > PARTITIONS_FRESH_MS:
            self._partitions = await Members(self._node).partitions_in_use()
            self._listed_at = clock.now()
        while due := await store.due(self._partitions, clock.now(), LIMIT + self._most_held):
            held = await self._held(due)
            self._most_held = max(Counter(one.partition for one in held).values(), default=0)
            ready = [one for one in due if one not in held]
            for at in await store.fire(ready) if ready else ():
                self._lateness.observe((clock.now() - at) / 1000)
            if len(ready) < LIMIT:
                return

    async def _held(self, due: list[DueTimer]) -> set[DueTimer]:
        """Return the timers that must wait, and ask for the watermarks that they wait for."""
        if not (partitions := {one.partition for one in due if _is_timeout(one)}):
            return set()
        holders, watermarks = await self._holders(partitions), self._watermarks
        await watermarks.refresh()
        apis = [id for id, member in watermarks.members.items() if member.role == "api"]
        held, awaited, expiring = await self._of_lost_workers(due), set[str](), set()
        for timer in due:
            key, attempt, _ = parse_timer(timer.name)
            claims, behind = holders.get(key, {}), []
            if _is_timeout(timer):
                # An attempt that nobody has claimed is answered by a callback, through an API.
                reporters = [claims[attempt]] if attempt in claims else [*claims.values(), *apis]
                behind = [id for id in reporters if not watermarks.has_passed(id, timer.at)]
            if behind or key in expiring:
                held.add(timer)
                awaited.update(behind)
                if not attempt:  # No Wait may end that the execution's timeout would cut short.
                    expiring.add(key)
        for id in sorted(awaited):
            watermarks.ask(id)
        return held

    async def _of_lost_workers(self, due: list[DueTimer]) -> set[DueTimer]:
        """Return the timeouts that count from the start of a run that has since been replaced.

        A lost worker's report can set one after the reaper has queued its task again. The next
        worker puts it off, or the task's result cancels it.
        """
        parsed = [(one, *parse_timer(one.name)) for one in due]
        timeouts = [
            (one, f"{key}#{attempt}", text) for one, key, attempt, text in parsed if attempt
        ]
        found = await self._node.store.read([(t.partition, TASKS, [id]) for t, id, _ in timeouts])
        stale = set()
        for (timer, id, text), fields in zip(timeouts, found, strict=True):
            with suppress(KeyError, MsgspecError):  # Such a timer is left to the coordinator.
                if timer.at < deadline(read_task(fields[id]), unpack(text, type=TimedOut)):
                    stale.add(timer)
        return stale

    async def _holders(self, partitions: Iterable[int]) -> Holders:
        holders: Holders = defaultdict(dict)
        for claims in await self._node.store.read([(p, CLAIMS, None) for p in sorted(partitions)]):
            for name, claim in claims.items():
                key, _, attempt = name.rpartition("#")
                holders[key][attempt] = holder_of(claim)
        return holders


def _is_timeout(timer: DueTimer) -> bool:
    _, attempt, message = parse_timer(timer.name)
    return bool(attempt) or message[1:2] == _EXPIRED_TAG
