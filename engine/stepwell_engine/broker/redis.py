"""Queues in Redis: a list for each, and a sorted set for the pointers that have a rank.

A consumer waits on its queues' wake-up keys, then pops. One command can wait only on queues that
share a home, so with several homes, each is watched in the background. A watch holds no pointers.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from stepwell_engine.errors import Unavailable, Unsuitable
from stepwell_engine.loops import wait_for
from stepwell_engine.store.redis.commands import blocking_seconds, commit_argument, pushes
from stepwell_engine.store.redis.connection import Command
from stepwell_engine.store.redis.keys import Homes, absent_key
from stepwell_engine.store.redis.links import Links
from stepwell_engine.store.redis.scripts import COMMIT, POP

WATCH_SECONDS = 0.25
HOLD_SECONDS = 0.02  # After this, a consumer that is too busy to pop lets another be woken.


class RedisBroker:
    def __init__(self, links: Links, homes: Homes) -> None:
        self._links = links
        self._homes = homes
        self._woken = asyncio.Event()
        self.on_wake: Callable[[], object] = self._woken.set  # Called when a watch ends.
        self._more_likely = True  # Whether the last fetch from a single home was full.
        self._watched: set[str] = set()  # Homes.
        self._empty: set[str] = set()  # The queues that those watches cover.
        self._unserved: set[str] = set()  # Homes that have woken us since we last popped there.
        self._watches: set[asyncio.Task[None]] = set()

    async def publish(self, pointers: Mapping[str, Sequence[str]]) -> None:
        """Push through the commit script, because a full server refuses a bare RPUSH."""

        async def push(home: str, queues: list[str]) -> None:
            argument = commit_argument(pushes(home, {queue: pointers[queue] for queue in queues}))
            await self._links.call(home, [("EVALSHA", COMMIT, 1, absent_key(home), argument)])

        calls = [push(*group) for group in self._by_home(pointers).items()]
        await (calls[0] if len(calls) == 1 else asyncio.gather(*calls))

    async def fetch(self, queues: Sequence[str], limit: int, wait: float) -> list[str]:
        if len(homes := self._by_home(queues)) == 1 and not self._watched:
            [home] = homes
            more_likely, self._more_likely = self._more_likely, True
            found = await self._pop(home, queues, limit) if more_likely else []
            found = found or await self._pop(home, queues, limit, _waiting(home, queues, wait))
            self._more_likely = len(found) >= limit
            return found
        self._woken.clear()
        if found := await self.pop(queues, limit):
            return found
        await wait_for(self._woken, wait)
        return await self.pop(queues, limit)

    def may_have_any(self, queues: Sequence[str]) -> bool:
        """If not, they are all being watched, and `on_wake` is called when that ends."""
        return not self._empty.issuperset(queues)

    async def has_any(self, queues: Sequence[str]) -> bool:
        """Count where there may be pointers, and watch the homes that turn out to have none."""
        for home, some in self._by_home(queues).items():
            if self.may_have_any(some):
                counts = [_counting(home, one, ranked) for one in some for ranked in (False, True)]
                if any(await self._links.call(home, counts)):
                    return True
                self._watch(home, some)
        return False

    async def pop(self, queues: Sequence[str], limit: int) -> list[str]:
        """Fetch without waiting, and watch the homes that turn out to have no more."""
        for home, some in self._by_home(queues).items():
            if self.may_have_any(some):
                found = await self._pop(home, some, limit)
                if len(found) < limit:
                    self._watch(home, some)
                if found:
                    return found
        return []

    async def acknowledge(self) -> None:
        pass

    async def depth(self, queue: str, ranked: bool = False) -> int:
        home = self._homes.of_queue(queue)
        return int(*await self._links.call(home, [_counting(home, queue, ranked)]))

    async def forget(self, queue: str) -> None:
        home, former = self._homes.of_queue(queue), self._homes.queues
        await self._links.call(
            home, [("UNLINK", f"{home}!{queue}"), ("HDEL", f"{home}/turns", queue)]
        )
        if home != former:
            await self._links.call(former, [("UNLINK", f"{former}:{queue}", f"{former}!{queue}")])

    def fork(self) -> "RedisBroker":
        return RedisBroker(self._links.fork(), self._homes)

    async def close(self) -> None:
        for watch in self._watches:
            watch.cancel()
        await asyncio.gather(*self._watches, return_exceptions=True)
        await self._links.close()

    def _by_home(self, queues: Iterable[str]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for queue in queues:
            groups.setdefault(self._homes.of_queue(queue), []).append(queue)
        return groups

    async def _pop(self, home: str, queues: Sequence[str], limit: int, *wait: Command) -> list[str]:
        waited = bool(wait) or home in self._unserved
        self._unserved.discard(home)
        *_, popped = await self._links.call(home, [*wait, _popping(home, queues, limit, waited)])
        return [pointer.decode(errors="replace") for pointer in popped]

    def _watch(self, home: str, queues: list[str]) -> None:
        """A home has one watch at a time. Queues that it lacks are polled until it ends."""
        if home not in self._watched:
            self._watched.add(home)
            self._empty.update(queues)
            self._watches.add(watch := asyncio.create_task(self._wait_for_wake_up(home, queues)))
            watch.add_done_callback(self._watches.discard)

    async def _wait_for_wake_up(self, home: str, queues: list[str]) -> None:
        woken = None
        with suppress(Unavailable, Unsuitable):  # The next pop reports it.
            [woken] = await self._links.call(home, [_waiting(home, queues, WATCH_SECONDS)])
        self._watched.remove(home)
        self._empty.difference_update(queues)
        self.on_wake()
        if woken:
            self._unserved.add(home)
            await asyncio.sleep(HOLD_SECONDS)
            if home in self._unserved:
                with suppress(Unavailable, Unsuitable):
                    await self._links.call(home, [_popping(home, queues, 0, waited=True)])


def _counting(home: str, queue: str, ranked: bool) -> Command:
    if ranked:
        return ("ZLEXCOUNT", f"{home}/ranked", f"[{queue} ", f"({queue}!")
    return ("LLEN", f"{home}:{queue}")


def _waiting(home: str, queues: Sequence[str], seconds: float) -> Command:
    return ("BZPOPMIN", *[f"{home}!{queue}" for queue in queues], blocking_seconds(seconds))


def _popping(home: str, queues: Sequence[str], limit: int, waited: bool) -> Command:
    return ("EVALSHA", POP, 1, absent_key(home), home, limit, "waited" if waited else "", *queues)
