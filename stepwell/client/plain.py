"""The blocking client."""

import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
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
from stepwell.client.wire import (
    CONNECT_SECONDS,
    LOST,
    UNSENT,
    Call,
    Endpoint,
    Reader,
    Reply,
    no_reply,
)

if TYPE_CHECKING:
    from stepwell.client import overloads

P = ParamSpec("P")
T = TypeVar("T")

READ_BYTES = 1 << 16


class _Connection:
    def __init__(self, endpoint: Endpoint, seconds: float) -> None:
        self._socket = socket.create_connection((endpoint.host, endpoint.port), seconds)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if endpoint.tls:
            self._socket = endpoint.tls.wrap_socket(self._socket, server_hostname=endpoint.host)
        self._reader, self._process = Reader(), os.getpid()
        self._hung_up = select.poll()
        self._hung_up.register(self._socket, select.POLLIN)

    def reusable(self) -> bool:
        """A forked child must not read its parent's replies."""
        return (
            self._reader.reusable() and self._process == os.getpid() and not self._hung_up.poll(0)
        )

    def exchange(self, request: bytes, seconds: float) -> Reply:
        self._socket.settimeout(seconds)
        self._socket.sendall(request)
        while not (reply := self._reader.feed(self._socket.recv(READ_BYTES))):
            pass
        return reply

    def close(self) -> None:
        self._socket.close()


def _method(
    plan: Callable[Concatenate[Session, P], Plan[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(plan)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._carry_out(plan(self, *args, **kwargs))

    return method


def _iterator(
    stream: Callable[Concatenate[Session, P], Stream[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(stream)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        steps, answer = stream(self, *args, **kwargs), None
        with suppress(StopIteration):
            while True:
                if isinstance(step := steps.send(answer), list):
                    answer = None
                    yield from step
                else:
                    answer = self._take(step)

    return method


class Client(Session):
    """Calls a Stepwell API, and keeps its connections open. Threads may share one.

    What is not given comes from STEPWELL_ENDPOINT, STEPWELL_ACCESS_KEY_ID,
    STEPWELL_SECRET_ACCESS_KEY and STEPWELL_CA_FILE.
    """

    deploy = _method(deploying.deploy)
    deploy_project = _method(projects.deploy_project)
    definition = _method(definitions.definition)
    versions = _method(definitions.versions)
    difference = _method(definitions.difference)
    alias = _method(aliases.alias)
    roll_out = _method(aliases.roll_out)
    roll_back = _method(aliases.roll_back)
    start = cast("overloads.Start", _method(workflows.start))
    start_many = _method(starting.start_many)
    run = cast("overloads.Run", _method(workflows.run))
    wait = cast("overloads.Wait", _method(workflows.wait))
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

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reset(self) -> None:
        self._idle: deque[_Connection] = deque()

    def _carry_out(self, plan: Plan[T]) -> T:
        answer = None
        with closing(plan):
            try:
                while True:
                    answer = self._take(plan.send(answer))
            except StopIteration as done:
                result: T = done.value
                return result

    def _take(self, step: Step) -> Any:
        if isinstance(step, Call):
            return self._exchange(step)
        if isinstance(step, Pause):
            return time.sleep(step.seconds)
        from concurrent.futures import ThreadPoolExecutor

        threads = ThreadPoolExecutor(len(step.plans) or 1, "stepwell-client")
        try:
            return [*threads.map(self._carry_out, step.plans)]
        finally:
            threads.shutdown(wait=False)

    def _exchange(self, call: Call) -> Reply:
        left = time_left(call.deadline)
        try:
            connection = self._reused() or _Connection(self.endpoint, min(left, CONNECT_SECONDS))
        except OSError as error:
            return no_reply(UNSENT, error)
        try:
            reply = connection.exchange(self.endpoint.encode(call), min(left, call.seconds))
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError):
                raise
            return no_reply(LOST, error)
        self._idle.append(connection)
        return reply

    def _reused(self) -> _Connection | None:
        with suppress(IndexError):
            while not (connection := self._idle.pop()).reusable():
                connection.close()
            return connection
        return None
