"""Starts functions' processes on demand, keeps them warm, and ends those that overrun."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from math import inf

from stepwell_engine.asl.errors import StatesError
from stepwell_workers import handlers
from stepwell_workers.functions import Function
from stepwell_workers.isolation.instances import Crashed, Instance, Outdated
from stepwell_workers.isolation.runtimes import start_instance
from stepwell_workers.jobs import Job, Service
from stepwell_workers.metrics import COLD_STARTS, FUNCTION_PROCESSES
from stepwell_workers.outcomes import function_error

LOAD_SECONDS = 30  # A function may take this much longer than its timeout to load.
CANCEL_SECONDS = 0.4  # How long an abandoned call has to end, before its process is killed.
IDLE_SECONDS = 300  # A process that has had no call for this long is ended.
# A burst of quick calls is served sooner by a few processes than by starting one for each call.
STARTS_AT_ONCE = max(4, os.cpu_count() or 1)


class _Group:
    """The processes of one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.idle: list[Instance] = []
        self.starting = 0
        self.changed = asyncio.Event()
        self.retired = False


class Pool:
    """Has at most `limit` processes. That is its worker's slots, so every call can have one."""

    def __init__(self, limit: int) -> None:
        self.reloads = False  # Whether a process is replaced when its function's files change.
        self._limit = limit
        self._loop = asyncio.get_running_loop()
        self._time = self._loop.time
        self._groups: dict[str, _Group] = {}
        self._instances: set[Instance] = set()
        # Each with the time when it became idle. The longest idle comes first.
        self._idle: dict[Instance, tuple[_Group, float]] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    def service(self, function: Function, idempotent: bool, now: Callable[[], int]) -> Service:
        """Returns the function's service. It replaces any other function of that name."""
        group = self._group(function)

        async def run(job: Job) -> bytes:
            event, status = handlers.read_request(job)
            try:
                payload = b"null" if event is None else await self._call(group, job, event)
            except StatesError as failure:
                payload = b"null"
                handlers.fail(job, failure, status)
            return handlers.reply(job, payload, status, now)

        return Service(function.name, run, True, function.timeout, idempotent)

    async def warm(self, function: Function) -> None:
        """Starts one process now. Raises the StatesError of a function that cannot be loaded."""
        group = self._group(function)
        self._release(group, await self._acquire(group))

    async def aclose(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        for instance in list(self._idle):
            self._retire(instance)
        for instance in list(self._instances):
            self._discard(instance)
        await asyncio.gather(*self._retiring)

    def _group(self, function: Function) -> _Group:
        group = self._groups.get(function.name)
        if group and group.function == function:
            return group
        if group:
            group.retired = True
            for instance in list(group.idle):
                self._retire(instance)
        group = self._groups[function.name] = _Group(function)
        return group

    async def _call(self, group: _Group, job: Job, event: bytes) -> bytes:
        while True:
            # As on Lambda, a cold start does not count towards the function's own timeout.
            job.startup = inf
            try:
                instance = await self._acquire(group)
            finally:
                job.startup = self._time() - job.began - job.excused
            try:
                payload = await instance.call(job, event)
            except StatesError:
                self._release(group, instance)
                raise
            except Outdated:
                self._retire(instance)
            except Crashed:
                raise await self._crashed(instance) from None
            except BaseException:
                await self._stop(instance, job)
                raise
            else:
                self._release(group, instance)
                return payload

    async def _acquire(self, group: _Group) -> Instance:
        while True:
            if group.idle:
                del self._idle[instance := group.idle.pop()]
                if instance.process.is_running():
                    return instance
                self._discard(instance)
            elif group.starting < STARTS_AT_ONCE:
                return await self._start(group)
            else:
                group.changed.clear()
                await group.changed.wait()

    async def _start(self, group: _Group) -> Instance:
        while len(self._instances) >= self._limit and self._idle:
            self._retire(next(iter(self._idle)))
        function = group.function
        self._instances.add(instance := start_instance(function, self.reloads))
        FUNCTION_PROCESSES.set(len(self._instances))
        COLD_STARTS.labels(function.name).inc()
        group.starting += 1
        try:
            async with asyncio.timeout(seconds := function.timeout + LOAD_SECONDS):
                await instance.ready()
        except Crashed:
            raise await self._crashed(instance) from None
        except BaseException as error:
            self._discard(instance)
            if isinstance(error, TimeoutError):
                message = f"The function did not load within {seconds:.2f} seconds"
                raise function_error("Sandbox.Timedout", message) from None
            raise
        finally:
            group.starting -= 1
            group.changed.set()
        return instance

    def _release(self, group: _Group, instance: Instance) -> None:
        if group.retired or len(self._instances) > self._limit:
            self._retire(instance)
        else:
            group.idle.append(instance)
            self._idle[instance] = group, self._time()
            self._expiry = self._expiry or self._loop.call_later(IDLE_SECONDS, self._expire)
        group.changed.set()

    def _expire(self) -> None:
        self._expiry = None
        for instance, (_, since) in list(self._idle.items()):
            if since + IDLE_SECONDS > self._time():
                self._expiry = self._loop.call_at(since + IDLE_SECONDS, self._expire)
                return
            self._retire(instance)

    async def _stop(self, instance: Instance, job: Job) -> None:
        try:
            if job.abandoned and not job.timed_out:
                with suppress(TimeoutError):
                    async with asyncio.timeout(CANCEL_SECONDS):
                        await instance.cancel()
        finally:
            self._discard(instance)

    async def _crashed(self, instance: Instance) -> StatesError:
        try:
            # Its socket closes a moment before it has an exit status, which a kill would replace.
            give_up_at = self._time() + CANCEL_SECONDS
            while instance.process.is_running() and self._time() < give_up_at:
                await asyncio.sleep(0.005)
        finally:
            self._discard(instance)
        return instance.process.exit_error()

    def _retire(self, instance: Instance) -> None:
        """Ends a process that has no call, and lets it shut down first."""
        if self._remove(instance):
            self._retiring.add(task := asyncio.create_task(instance.shut_down()))
            task.add_done_callback(self._retiring.discard)

    def _discard(self, instance: Instance) -> None:
        if self._remove(instance):
            instance.close()

    def _remove(self, instance: Instance) -> bool:
        if instance in self._idle:
            group, _ = self._idle.pop(instance)
            group.idle.remove(instance)
        if was_listed := instance in self._instances:
            self._instances.remove(instance)
            FUNCTION_PROCESSES.set(len(self._instances))
        return was_listed
