"""What passes between an API process and a worker when a task is dispatched directly.

None of it is stored. Results come back as notifications, or through the inbox if they are large.
"""

from typing import TypeAlias

from msgspec import Struct
from msgspec.msgpack import Decoder

from stepwell_engine.interpreter.effects import Task

Attempt: TypeAlias = tuple[str, int]  # A key and a number.

DISPATCHER = "@"  # The key, in the API's partition, that is told of unanswered tasks.
DIRECT_CLAIM = b" direct"  # It ends the claim of an attempt that has no task record.


class DirectDispatch(Struct, array_like=True, gc=False):
    partition: int
    fence: bytes  # The partition's. Once it changes, nobody waits for these tasks.
    tasks: list[Task] = []
    withdrawn: list[Attempt] = []  # From earlier dispatches.


class Unanswered(Struct, frozen=True, array_like=True, gc=False):
    """Directly dispatched attempts that will get no result."""

    attempts: list[Attempt]
    may_have_started: bool


read_dispatch = Decoder(DirectDispatch).decode
read_unanswered = Decoder(Unanswered).decode


def attempt_of(task: Task) -> Attempt:
    return task.key, task.attempt
