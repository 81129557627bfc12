"""Which partition a key belongs to. This is part of the stored format."""

from enum import Enum, auto
from random import Random
from zlib import crc32

RUN_LENGTH = 16
_ENDINGS = [b"%02x" % number for number in range(256)]


class PartitionKind(Enum):
    SHARED = auto()  # Keys hash to it, and a coordinator owns it.
    PRIVATE = auto()  # An API process owns it, for the synchronous executions that it runs.


def partition_of(key: str, partitions: int) -> int:
    return crc32(key.encode()) % partitions


class Steering:
    """Sends each run of unnamed starts to one partition. A commit pays for each that it touches."""

    def __init__(self, random: Random) -> None:
        self._steered = random.randrange(1 << 20)

    def steer(self, key: str, partitions: int) -> str:
        """Choose the last two digits of a key that ends in a random UUID."""
        self._steered += 1
        wanted, stem = self._steered // RUN_LENGTH % partitions, key[:-2]
        so_far = crc32(stem.encode())
        for ending in _ENDINGS:
            if crc32(ending, so_far) % partitions == wanted:
                return stem + ending.decode()
        return key
