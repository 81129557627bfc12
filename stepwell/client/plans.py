"""A plan is a generator that yields the I/O it wants, so that both clients share its logic."""

import os
import sys
from collections.abc import Generator, Mapping
from random import random
from time import monotonic
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from stepwell.client.errors import ApiError, OutcomeUnknown, Unavailable, WaitTimeout
from stepwell.client.results import Body, typed
from stepwell.client.wire import LOST, UNSENT, UNTRUSTED, Call, Endpoint, Reply

T = TypeVar("T")

AWS = "AWSStepFunctions."
OURS = "Stepwell."
PAGE = 100  # The most that Stepwell's own listings give at once.
REPLY_SECONDS = 70  # The API holds a long poll for 60 seconds.
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.05, 2.0


class Pause(Struct, frozen=True):
    seconds: float


class Together(Struct, frozen=True):
    plans: "list[Plan[None]]"


Step: TypeAlias = Call | Pause | Together
Plan: TypeAlias = Generator[Step, Any, T]
Stream: TypeAlias = Generator[Step | list[T], Any, None]  # A list is a page for the caller.

_decode = msgspec.json.Decoder(Body).decode


class Session:
    """The settings and cached state that both clients share."""

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        region: str = "us-east-1",
        retry_seconds: float = 30,
    ) -> None:
        self.endpoint = Endpoint(endpoint, access_key_id, secret_access_key, ca_file, region)
        self.retry_seconds = retry_seconds
        self._express: dict[str, bool] = {}  # Caches whether each machine is Express.
        self._reset()

    def _reset(self) -> None:
        """Start with no connections."""
        raise NotImplementedError


def send(
    session: Session,
    target: str,
    members: Mapping[str, Any],
    *,
    repeatable: bool = True,
    spent: tuple[str, ...] = (),
    waits: bool = False,
    seconds: float = REPLY_SECONDS,
    deadline: float | None = None,
) -> Plan[Body]:
    """Make a call, leaving out members that are None, and retry until it is answered or times out.

    A call that may have taken effect is retried only if it is `repeatable`. `spent` lists the error
    codes that a retry would get if the earlier attempt had succeeded.
    """
    body = msgspec.json.encode({name: each for name, each in members.items() if each is not None})
    call = Call(target, body, seconds, waits, deadline)
    in_doubt, give_up, pause = False, None, FIRST_RETRY_SECONDS
    while True:
        reply: Reply = yield call
        if reply.status == 200 and (answer := _object(reply)) is not None:
            return answer
        trouble, doubtful = _diagnose(session.endpoint.url, reply)
        if isinstance(trouble, ApiError):
            if in_doubt and trouble.code in spent:
                raise OutcomeUnknown(f"A reply was lost, and the repeat got {trouble}")
            raise trouble
        in_doubt |= doubtful
        give_up = give_up or monotonic() + session.retry_seconds
        left = min(give_up - monotonic(), time_left(deadline))
        if left <= 0 or (in_doubt and not repeatable):
            raise (OutcomeUnknown if in_doubt else Unavailable)(trouble)
        yield Pause(min(left, pause * (0.5 + random())))
        pause = min(2 * pause, LAST_RETRY_SECONDS)


def send_unless(session: Session, code: str, target: str, members: Body) -> Plan[Body | None]:
    """Make a call, and return None if it is refused with this error code."""
    try:
        return (yield from send(session, target, members))
    except ApiError as refusal:
        if refusal.code != code:
            raise
        return None


def pages(
    session: Session, target: str, request: Body, member: str, type: Any, limit: int | None = None
) -> Stream[Any]:
    """Yield `member` of each page of a listing, converted to `type`."""
    left = sys.maxsize if limit is None else limit
    while left > 0:
        reply = yield from send(session, target, request | {"maxResults": min(left, PAGE)})
        left -= len(reply[member])
        yield typed(reply[member], type)
        if "nextToken" not in reply:
            return
        request = request | {"nextToken": reply["nextToken"]}


def deadline_after(seconds: float | None) -> float | None:
    return None if seconds is None else monotonic() + seconds


def time_left(deadline: float | None) -> float:
    """Return the seconds until the deadline, or raise WaitTimeout if it has passed."""
    if deadline is None:
        return float("inf")
    if (left := deadline - monotonic()) <= 0:
        raise WaitTimeout("There was no result in the time given. The execution was not stopped.")
    return left


def _diagnose(url: str, reply: Reply) -> tuple[ApiError | str, bool]:
    """Return an ApiError or a transient fault, and whether the call may have taken effect."""
    if reply.status == UNTRUSTED:
        raise Unavailable(f"Cannot trust {url}: {reply.body.decode()}. Give its CA file.")
    if reply.status in (UNSENT, LOST):
        return f"No Stepwell answered at {url}: {reply.body.decode()}", reply.status == LOST
    said = _object(reply) or {}
    code = str(said.get("__type", f"HTTP{reply.status}")).rpartition("#")[2]
    message = str(said.get("message", f"{url} gave a reply that is not Stepwell's"))
    if reply.status == 429 or "Throttl" in code:
        return f"{code}: {message}", False
    if reply.status >= 500:  # A store that timed out may have made the write even so.
        return f"{code}: {message}", True
    return ApiError(code, message), False


def _object(reply: Reply) -> Body | None:
    try:
        return _decode(reply.body)
    except ValueError:
        return None
