"""What goes into and comes out of `lambda:invoke`, whether AWS or a handler runs the function."""

from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache
from time import time

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from stepwell_engine.asl.errors import StatesError
from stepwell_engine.asl.jsontext import Json, dump, parse
from stepwell_engine.executions.sdk import sdk_metadata

_STATUS_CODES = {"RequestResponse": 200, "Event": 202, "DryRun": 204}


class Invocation(Struct, frozen=True, gc=False):
    event: bytes
    status_code: int  # 200: wait for the function. 202: start it. 204: do not run it.


class _Parameters(Struct, rename="pascal", forbid_unknown_fields=True, gc=False):
    payload: Raw = Raw(b"null")
    invocation_type: str | None = None
    # These are not read here. Any other field was probably meant for the event.
    function_name: Json = None
    qualifier: Json = None
    log_type: Json = None
    client_context: Json = None
    durable_execution_name: Json = None
    tenant_id: Json = None


_read_parameters = Decoder(_Parameters).decode
_check_json = Decoder(Raw).decode


def read_invocation(parameters: bytes) -> Invocation:
    try:
        asked = _read_parameters(parameters)
    except DecodeError as problem:
        raise unusable_parameters(str(problem)) from None
    status_code = _STATUS_CODES.get(asked.invocation_type or "RequestResponse")
    if status_code is None:
        raise unusable_parameters(f"InvocationType must be one of {', '.join(_STATUS_CODES)}")
    return Invocation(_event(bytes(asked.payload)), status_code)


def _event(payload: bytes) -> bytes:
    if payload == b"null":
        return b"{}"
    if payload.startswith(b'"'):
        # A string that holds JSON is parsed to give the event. Any other string is the event.
        with suppress(DecodeError, RecursionError):
            return bytes(_check_json(parse(payload)))
    return payload


def invoke_result(
    payload: bytes, request_id: str, status_code: int = 200, version: str = "$LATEST"
) -> bytes:
    """The task's result for a handler that returned `payload`, which only a 200 includes.

    `request_id` is a UUID, and so needs no escaping.
    """
    values = {b"payload": payload, b"length": len(payload), b"id": request_id.encode()}
    return _result_template(int(time()), status_code, version) % values


@lru_cache(maxsize=16)
def _result_template(second: int, status_code: int, version: str) -> bytes:
    """Building and encoding the metadata for each call would take longer than a quick handler."""
    headers = {"Date": formatdate(second, usegmt=True), "x-amzn-RequestId": "%(id)b"}
    result: dict[str, Json]
    if status_code == 200:
        version = version.replace("%", "%%")
        headers["Content-Length"] = "%(length)d"
        headers["Content-Type"] = "application/json"
        headers["X-Amz-Executed-Version"] = version
        result = {"ExecutedVersion": version, "Payload": Raw(b"%(payload)b")}
    else:
        result = {"Payload": ""}
    result |= sdk_metadata(headers, status_code, "%(id)b")
    result["StatusCode"] = status_code
    return dump(result)


def unusable_parameters(problem: str) -> StatesError:
    return StatesError(
        "States.Runtime", f"The Parameters could not be used to start the Task: [{problem}]"
    )


def result_too_large(source: str) -> StatesError:
    return StatesError(
        "States.DataLimitExceeded",
        f"The state/task '{source}' returned a result with a size exceeding the maximum number "
        "of bytes service limit.",
    )
