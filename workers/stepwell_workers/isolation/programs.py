"""What the runtimes that run a program other than Python share."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stepwell_engine.asl.errors import StatesError
from stepwell_workers.functions import Function
from stepwell_workers.isolation.instances import FunctionProcess, Outdated
from stepwell_workers.outcomes import MAX_FRAMES, MAX_MESSAGE, function_error

# The shell lets a call outlast a signal that is sent to the whole worker, and kills the program
# when the worker's end of a pipe closes. The program's output is a log, so it goes to stderr.
_WRAPPER = 'trap "" INT TERM; (read _ <"$0"; kill -9 $$) >/dev/null 2>&1 & exec "$@" >&2'
_CODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".json", ".sh", ".py", ".rb", ".jar")
_NOT_SOURCE = ("node_modules", "cdk.out", "target", "venv", "__pycache__")
_MAX_SCANNING_SHARE = 0.05
_MAX_ERROR_NAME = 256


class Program(FunctionProcess):
    """A function's process, which does not outlive its worker."""

    def __init__(
        self,
        function: Function,
        command: Sequence[str],
        variables: Mapping[str, str],
        descriptors: Sequence[int] = (),
    ) -> None:
        self._folders = function.folder, *function.layers
        self._started_at, self._next_scan = time.time_ns(), 0.0
        watched, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        wrapped = ["/bin/sh", "-c", _WRAPPER, f"/dev/fd/{watched}", *command]
        try:
            super().__init__(function, wrapped, variables, (watched, *descriptors))
        finally:
            os.close(watched)

    def kill(self) -> None:
        super().kill()
        self._lifeline.close()

    def check_files(self) -> None:
        """Raises Outdated if the code has changed. A large folder is looked at less often."""
        if (began := time.monotonic()) >= self._next_scan:
            if any(map(self._has_changed, self._folders)):
                raise Outdated
            took = time.monotonic() - began
            self._next_scan = began + took / _MAX_SCANNING_SHARE if took > 0.005 else 0

    def _has_changed(self, top: str) -> bool:
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = (one for one in subfolders if one[0] != "." and one not in _NOT_SOURCE)
            for name in names:
                with suppress(OSError):
                    status = Path(folder, name).stat()
                    is_code = name.endswith(_CODE_SUFFIXES) or status.st_mode & 0o111
                    if is_code and self._started_at <= status.st_ctime_ns <= time.time_ns():
                        return True
        return False


def reported_error(body: bytes, default_type: str = "Runtime.Unknown") -> StatesError:
    """Returns the failure that a runtime describes with `errorType` and `errorMessage`."""
    text = body.decode(errors="replace")
    try:
        report = json.loads(text)
    except (ValueError, RecursionError):
        report = None
    if not isinstance(report, dict):
        return function_error(default_type, text)
    name = str(report.get("errorType") or default_type)[:_MAX_ERROR_NAME]
    name = name.encode(errors="replace").decode()
    message = str(report.get("errorMessage", ""))
    traces = {
        key: report[key] for key in ("trace", "stackTrace") if isinstance(report.get(key), list)
    }
    if len(text) <= MAX_MESSAGE:
        failure = StatesError(name, text)
    else:
        short = {key: [str(one)[:400] for one in each[:MAX_FRAMES]] for key, each in traces.items()}
        failure = function_error(name, message, **short)
    if lines := [str(line) for trace in traces.values() for line in trace[:MAX_FRAMES]]:
        failure.add_note("\n".join(lines))
    return failure
