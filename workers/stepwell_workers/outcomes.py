"""Gives a handler's result or exception Lambda's shape.

Every function's process imports this, so it leaves out the engine's heavier modules.
"""

import json
import traceback
from pathlib import Path
from typing import Any

from stepwell_engine.asl import jsontext
from stepwell_engine.asl.errors import StatesError
from stepwell_workers.context import NonRetryable
from stepwell_workers.conversion import dump
from stepwell_workers.errors import base_names

MAX_RESULT_BYTES = 6 << 20
MAX_MESSAGE = 16_000  # So that the cause stays within AWS's 32,768 characters.
MAX_FRAMES = 30
_OUR_FOLDER = f"{Path(__file__).parent}/"


def function_error(name: str, message: str, **more: object) -> StatesError:
    cause = {"errorMessage": message[:MAX_MESSAGE], "errorType": name, **more}
    return StatesError(name, json.dumps(cause))


def failure_of(error: BaseException, request_id: str) -> StatesError:
    """Returns what Lambda would report of a handler's exception."""
    if isinstance(error, StatesError):  # A mock or `marshal` raised it, in its final form.
        failure = StatesError(error.error, error.cause)
        failure.__suppress_context__ = True
        return failure
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_OUR_FOLDER)][-MAX_FRAMES:]
    name = "Runtime.ExitError" if isinstance(error, SystemExit) else type(error).__name__
    stack = [line[:400] for line in traceback.format_list(own)]
    more = {"errorBases": bases} if (bases := base_names(type(error))) else {}
    failure = function_error(name, str(error), requestId=request_id, stackTrace=stack, **more)
    failure.final = isinstance(error, NonRetryable)
    return failure


def marshal(result: Any, declared: bool = False) -> bytes:
    try:
        payload = dump(result, declared)
        jsontext.check_depth(payload)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"Unable to marshal response: {error}"
        raise function_error("Runtime.MarshalError", message) from None
    if len(payload) > MAX_RESULT_BYTES:
        raise too_large()
    return payload


def as_json(body: bytes) -> bytes:
    """A Lambda function may answer with any bytes. Those that are not JSON become a string."""
    if len(body) > MAX_RESULT_BYTES:
        raise too_large()
    try:
        jsontext.check(body)
    except ValueError:
        return jsontext.dump(body.decode(errors="replace") if body.strip() else None)
    return body.strip()


def too_large() -> StatesError:
    message = f"Response payload size exceeded the maximum of {MAX_RESULT_BYTES} bytes."
    return function_error("Function.ResponseSizeTooLarge", message)
