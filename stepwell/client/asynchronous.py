import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import closing, suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast

from stepwell.client import (
    aliases,
    builds,
    definitions,
    deploying,
    extensions,
    fleet,
    flow,
    operations,
    projects,
    scheduling,
    search,
    starting,
    workflows,
)
from stepwell.client.plans import Pause, Plan, Session, Step, Stream, time_left
from stepwell.client.wire import CONNECT_SECONDS, LOST, UNSENT, Call, Reader, Reply, no_reply

if TYPE_CHECKING:
    from stepwell.client import overloads

P = ParamSpec("P")
T = TypeVar("T")

# Waiting calls have their own limit, so that they cannot block the callbacks they wait for.
MAX_QUICK_CALLS, MAX_WAITING_CALLS = 128, 512


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._reader = Reader()
        self._reply: asyncio.Future[Reply] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            if reply := self._reader.feed(data):
                self._settle(reply)
        except OSError as error:
            self._give_up(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"")

    def reusable(self) -> bool:
        return self._reader.reusable() and not self._transport.is_closing()

    async def exchange(self, request: bytes, seconds: float) -> Reply:
        loop = asyncio.get_running_loop()
        self._reply = loop.create_future()
        timer = loop.call_later(seconds, lambda: self._give_up(TimeoutError()))
        self._transport.write(request)
        try:
            return await self._reply
        except asyncio.CancelledError:
            self.close()
            raise
        finally:
            timer.cancel()

    def close(self) -> None:
        self._transport.abort()

    def _give_up(self, error: OSError) -> None:
        self._settle(no_reply(LOST, error))
        self.close()

    def _settle(self, reply: Reply) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)
        else:
            self.close()  # No request is waiting for this data.


def _method(
    plan: Callable[Concatenate[Session, P], Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(plan)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._carry_out(plan(self, *args, **kwargs))

    return method


def _iterator(
    stream: Callable[Concatenate[Session, P], Stream[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    @wraps(stream)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        steps, answer = stream(self, *args, **kwargs), None
        with suppress(StopIteration):
            while True:
                if isinstance(step := steps.send(answer), list):
                    answer = None
                    for item in step:
                        yield item
                else:
                    answer = await self._take(step)

    return method


class AsyncClient(Session):
    """`Client` for asyncio, with the same arguments and calls. Use it on one loop at a time."""

    deploy = _method(deploying.deploy)
    deploy_project = _method(projects.deploy_project)
    definition = _method(definitions.definition)
    versions = _method(definitions.versions)
    difference = _method(definitions.difference)
    alias = _method(aliases.alias)
    roll_out = _method(aliases.roll_out)
    roll_back = _method(aliases.roll_back)
    start = cast("overloads.AsyncStart", _method(workflows.start))
    start_many = _method(starting.start_many)
    run = cast("overloads.AsyncRun", _method(workflows.run))
    wait = cast("overloads.AsyncWait", _method(workflows.wait))
    describe = _method(operations.describe)
    stop = _method(operations.stop)
    redrive = _method(operations.redrive)
    restart = _method(extensions.restart)
    signal = _method(extensions.signal)
    query = _method(extensions.query)
    callbacks = _method(operations.callbacks)
    send_success = _method(operations.send_success)
    send_failure = _method(operations.send_failure)
    send_heartbeat = _method(operations.send_heartbeat)
    stop_all = _method(flow.stop_all)
    redrive_all = _method(flow.redrive_all)
    erase = _method(search.erase)
    erase_all = _method(flow.erase_all)
    count = _method(search.count)
    failures = _method(search.failures)
    concurrency = _method(flow.concurrency)
    pause_queue = _method(flow.pause_queue)
    resume_queue = _method(flow.resume_queue)
    set_queue_rate = _method(flow.set_queue_rate)
    queues = _method(fleet.queues)
    workers = _method(fleet.workers)
    quarantine = _method(fleet.quarantine)
    remove_handler = _method(fleet.remove_handler)
    remove_build = _method(builds.remove_build)
    builds = _method(builds.builds)
    create_schedule = _method(scheduling.create_schedule)
    update_schedule = _method(scheduling.update_schedule)
    schedule = _method(scheduling.schedule)
    pause_schedule = _method(scheduling.pause_schedule)
    resume_schedule = _method(scheduling.resume_schedule)
    backfill_schedule = _method(scheduling.backfill_schedule)
    delete_schedule = _method(scheduling.delete_schedule)
    next_firings = _method(scheduling.next_firings)
    events = _method(search.events)
    call = _method(operations.call)
    machines = _iterator(operations.machines)
    schedules = _iterator(scheduling.schedules)
    map_run_children = _iterator(search.map_run_children)
    audit = _iterator(search.audit)
    list = _iterator(search.executions)
    history = _iterator(operations.history)
    follow = _iterator(extensions.follow)

    async def close(self) -> None:
        while self._idle and self._loop is asyncio.get_running_loop():
            self._idle.pop().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _reset(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._idle: deque[_Connection] = deque()
        self._slots = asyncio.Semaphore(MAX_QUICK_CALLS), asyncio.Semaphore(MAX_WAITING_CALLS)

    async def _carry_out(self, plan: Plan[T]) -> T:
        answer = None
        with closing(plan):
            try:
                while True:
                    answer = await self._take(plan.send(answer))
            except StopIteration as done:
                result: T = done.value
                return result

    async def _take(self, step: Step) -> Any:
        if isinstance(step, Pause):
            return await asyncio.sleep(step.seconds)
        if not isinstance(step, Call):
            return await asyncio.gather(*map(self._carry_out, step.plans))
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._reset(loop)
        if step.deadline is None:
            return await self._exchange(step)
        left = time_left(step.deadline)
        try:
            return await asyncio.wait_for(self._exchange(step), left + 0.001)
        except TimeoutError as error:
            return no_reply(LOST, error)

    async def _exchange(self, call: Call) -> Reply:
        async with self._slots[call.waits]:
            try:
                connection = self._reused() or await self._connect()
            except OSError as error:
                return no_reply(UNSENT, error)
            reply = await connection.exchange(self.endpoint.encode(call), call.seconds)
            self._idle.append(connection)
            return reply

    def _reused(self) -> _Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).reusable():
                return connection
            connection.close()
        return None

    async def _connect(self) -> _Connection:
        loop, to = asyncio.get_running_loop(), self.endpoint
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await loop.create_connection(_Connection, to.host, to.port, ssl=to.tls)
        return connection
