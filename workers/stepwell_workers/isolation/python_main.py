"""A Python function's process. It loads the function, then runs its calls on the main thread."""

import asyncio
import importlib
import inspect
import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from stepwell_engine.asl.errors import StatesError
from stepwell_workers import hooks, outcomes
from stepwell_workers.calling import Caller
from stepwell_workers.context import Cancelled, Context
from stepwell_workers.functions import TASK_RUNTIME, Function
from stepwell_workers.isolation import messages
from stepwell_workers.isolation.messages import (
    Answer,
    Attributes,
    Call,
    Changed,
    Heartbeat,
    Load,
    Logged,
    Raised,
    Returned,
)
from stepwell_workers.jobs import Job, Service
from stepwell_workers.lifespans import Lifespans, run_exit_functions
from stepwell_workers.registry import (
    BadHandlers,
    declared_function,
    describe_load_error,
    import_application,
)
from stepwell_workers.subprocesses import exit_with_subprocesses

_OUR_PACKAGES = ("stepwell_workers", "stepwell_workers.isolation", "asyncio")


class Channel(logging.Handler):
    """The socket to the worker. As a logging handler, it passes records on to the worker's log."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._reader = self._socket.makefile("rb")
        self._sending = threading.RLock()
        self._pid = os.getpid()

    def receive(self) -> bytes:
        return self._reader.read(int.from_bytes(self._reader.read(messages.LENGTH_BYTES)))

    def send(self, message: Answer | Heartbeat | Attributes | Logged) -> None:
        if os.getpid() == self._pid:  # A forked child must not write amid this one's messages.
            with self._sending:
                self._socket.sendall(messages.frame(message))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if os.getpid() == self._pid:
                self.send(Logged(record.name, record.levelno, _encodable(self.format(record))))
            else:
                print(self.format(record), file=sys.stderr)
        except Exception:
            self.handleError(record)


class IsolatedContext(Context):
    def __init__(self, job: Job, call: Call, function: Function, channel: Channel) -> None:
        super().__init__(job, lambda: int(time.monotonic() * 1000))
        self.memory_limit_in_mb = str(function.memory_size)
        self._deadline = self._now() + call.remaining_ms
        self._channel = channel

    def heartbeat(self, progress: Any = ...) -> None:
        super().heartbeat(progress)
        self._channel.send(Heartbeat(None if progress is ... else self._job.progress))

    def set_attribute(self, name: str, value: str | float | bool) -> None:
        super().set_attribute(name, value)
        self._channel.send(Attributes(self._job.attributes or {}))

    def get_remaining_time_in_millis(self) -> int:
        return max(0, self._deadline - self._now())


class Runtime:
    def __init__(self, load: Load, channel: Channel) -> None:
        self._started_at = time.time_ns()
        self._load, self._channel = load, channel
        function, is_task = load.function, load.function.runtime == TASK_RUNTIME
        self._folders = _search_path(function)
        sys.path[:0] = self._folders
        if is_task:
            sys.path += [folder for folder in load.path if folder not in sys.path]
        _forget_shadowed_modules(self._folders)
        sys.path += [folder for folder, _ in function.imports if folder not in sys.path]
        for _, module in function.imports:
            _import(module, function)
        handler = _find_handler(function)
        self._service = Service(function.name, handler, is_async=False)
        self._runner = asyncio.Runner()  # Its loop is made on first use, and kept between calls.
        self._lifespans, self._hooks = Lifespans(), hooks.declared if is_task else []
        try:
            self._caller = Caller(function.name, handler, self._hooks, typed=is_task)
            if self._hooks:
                self._runner.run(self._lifespans.start(self._hooks))
        except BadHandlers as mistake:
            raise outcomes.function_error("Runtime.InitError", str(mistake)) from None
        self._caller.run_coroutine = self._run_coroutine
        self._job: Job | None = None
        signal.signal(signal.SIGURG, self._cancel)

    def answer(self, call: Call) -> Answer:
        if self._load.reloads and self._has_changed():
            return Changed()
        job = self._job = Job(call.task, 0, self._service, 0)
        event = call.task.input
        context = IsolatedContext(job, call, self._load.function, self._channel)
        try:
            if self._caller.is_async:
                return Returned(self._run_coroutine(self._caller.run_async(event, context)))
            return Returned(self._caller.run(event, context))
        except (Exception, SystemExit, Cancelled, asyncio.CancelledError) as error:
            if isinstance(error, StatesError):
                return _raised(error)
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals.get("__package__") in _OUR_PACKAGES:
                frames = frames.tb_next
            text = "".join(traceback.format_exception(error.with_traceback(frames))).rstrip()
            return _raised(outcomes.failure_of(error, context.aws_request_id), text)

    def shut_down(self) -> None:
        if self._hooks:
            self._runner.run(self._lifespans.aclose())
        run_exit_functions()

    def _run_coroutine(self, call: Coroutine[Any, Any, Any]) -> Any:
        async def run() -> Any:
            assert self._job
            self._job.runner = asyncio.current_task()
            return await call

        return self._runner.run(run(), context=copy_context())

    def _cancel(self, *_: object) -> None:
        if job := self._job:
            job.abandoned = True
            if job.runner:
                job.runner.get_loop().call_soon_threadsafe(job.runner.cancel)

    def _has_changed(self) -> bool:
        folders = tuple(self._folders)
        for module in sys.modules.copy().values():
            file = vars(module).get("__file__") if inspect.ismodule(module) else None
            if file and file.startswith(folders) and "-packages" not in file:
                try:
                    if Path(file).stat().st_ctime_ns >= self._started_at:
                        return True
                except OSError:
                    return True
        return False


def _search_path(function: Function) -> list[str]:
    """Returns the function's folder and then its layers', in Lambda's order."""
    folders = [Path(function.folder)]
    for layer in reversed(function.layers):
        folders += [*Path(layer).glob("python/lib/python3*/site-packages"), Path(layer, "python")]
    return list(map(str, folders))


def _forget_shadowed_modules(folders: list[str]) -> None:
    """A function gets its own copy of a library, even of one that this runtime has imported."""
    loaded = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
    shadowed = {
        name
        for name in loaded
        if not name.startswith(("stepwell", "__"))
        and (spec := PathFinder.find_spec(name, folders))
        and spec.has_location
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
        del sys.modules[name]


def _find_handler(function: Function) -> Callable[..., Any]:
    is_task = function.runtime == TASK_RUNTIME
    name, _, attribute = function.handler.replace("/", ".").rpartition(".")
    name = function.handler if is_task else name.lstrip(".")
    if not name:
        message = f"Bad handler '{function.handler}': it should read module.function"
        raise outcomes.function_error("Runtime.MalformedHandlerName", message)
    if name in sys.stdlib_module_names:  # A function's file may be called `token.py`, say.
        sys.modules.pop(name, None)
    module = _import(name, function)
    handler = declared_function(function.name) if is_task else getattr(module, attribute, None)
    if not callable(handler):
        message = f"Handler '{function.name if is_task else attribute}' missing on module '{name}'"
        raise outcomes.function_error("Runtime.HandlerNotFound", message)
    return handler  # type: ignore[no-any-return,unused-ignore]


def _import(name: str, function: Function) -> ModuleType:
    is_task = function.runtime == TASK_RUNTIME
    load = partial(importlib.import_module, name)
    try:
        return import_application(load) if is_task else load()
    except (Exception, SystemExit) as error:
        kind = type(error).__name__
        kind = "Runtime.ImportModuleError" if isinstance(error, ImportError) else kind
        kind = "Runtime.UserCodeSyntaxError" if isinstance(error, SyntaxError) else kind
        message = f"Unable to import module '{name}': {describe_load_error(error)}"
        if isinstance(error, ModuleNotFoundError) and not name.startswith(str(error.name)):
            listed = Path(function.folder, "requirements.txt")
            wanted = f"-r {listed}" if listed.is_file() else "PACKAGE"
            message += f". Run `pip install {wanted}` where Stepwell is installed."
        raise outcomes.function_error(kind, message) from None


def _raised(failure: StatesError, text: str = "") -> Raised:
    return Raised(failure.error, failure.cause, failure.final, _encodable(text))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _exit_with_worker(lifeline: int) -> None:
    with suppress(OSError):
        os.read(lifeline, 1)
    exit_with_subprocesses()


def main() -> None:
    channel, lifeline = Channel(int(sys.argv[1])), int(sys.argv[2])
    del sys.argv[1:]
    threading.Thread(target=_exit_with_worker, args=(lifeline,), daemon=True).start()
    # A terminal or a service manager signals the whole worker, which then lets its calls finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        previous = signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=partial(signal.signal, number, previous))
    load = messages.read_load(channel.receive())
    logging.root.addHandler(channel)
    logging.root.setLevel(load.log_level)
    try:
        runtime = Runtime(load, channel)
    except StatesError as failure:
        channel.send(_raised(failure))
        return
    channel.send(Returned())
    while packed := channel.receive():
        if isinstance(request := messages.read_request(packed), Call):
            channel.send(runtime.answer(request))
        else:
            runtime.shut_down()
            channel.send(Returned())
    exit_with_subprocesses()


if __name__ == "__main__":
    main()
