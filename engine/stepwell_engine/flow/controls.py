"""A queue's pause and its rate, and the fleet's one bucket of tokens for that rate."""

from collections.abc import Container, Iterable, Mapping

from msgspec import Struct

from stepwell_engine.asl.resources import ACTIVITY_PREFIX
from stepwell_engine.catalog import Catalog
from stepwell_engine.catalog.table import FRESH_MS, Table
from stepwell_engine.cluster.clock import Clock

BURST_SECONDS = 0.1  # A bucket holds one token, and this long's worth more.


class Control(Struct, frozen=True, omit_defaults=True):
    paused: bool = False
    rate: float | None = None  # Tasks a second.


class Bucket(Struct, frozen=True, array_like=True):
    tokens: float
    at: int


def controls_table(catalog: Catalog) -> Table[Control]:
    """Only queues that are paused or have a rate have a row."""
    return catalog.table("queue_controls", Control)


def buckets_table(catalog: Catalog) -> Table[Bucket]:
    return catalog.table("queue_buckets", Bucket)


class Controls:
    """A copy of the controls. Whoever starts tasks reads it again whenever it is stale."""

    def __init__(self, catalog: Catalog, clock: Clock) -> None:
        self.by_queue: dict[str, Control] = {}
        self._table = controls_table(catalog)
        self.changed = catalog.watch(self._table)
        self._clock = clock
        self._read_at = 0

    def is_stale(self) -> bool:
        return self.changed.is_set() or self._clock.now() - self._read_at > FRESH_MS

    async def read(self) -> None:
        self.changed.clear()
        self._read_at, now = 0, self._clock.now()
        self.by_queue = await self._table.all()
        self._read_at = now

    def restrain(self, queue: str) -> bool:
        return any(name in self.by_queue for name in _names(queue))


def paused_by(queue: str, controls: Mapping[str, Control]) -> str | None:
    """The widest name whose pause holds this queue."""
    names = reversed(_names(queue))
    return next((name for name in names if name in controls and controls[name].paused), None)


def is_paused(queue: str, controls: Mapping[str, Control]) -> bool:
    return paused_by(queue, controls) is not None


def rate_of(queue: str, controls: Mapping[str, Control]) -> tuple[str, float] | None:
    """The name of the bucket that it draws on, and that bucket's rate."""
    for name in _names(queue):
        if name in controls and (rate := controls[name].rate):
            return name, rate
    return None


def unserved(
    waiting: Iterable[str], served: Container[str], controls: Mapping[str, Control]
) -> set[str]:
    """An activity's workers hold no lease, so nothing shows whether there are any."""
    return {
        queue
        for queue in waiting
        if not (queue in served or queue.startswith(ACTIVITY_PREFIX) or is_paused(queue, controls))
    }


def filled(bucket: Bucket | None, rate: float, now: int, returned: float = 0) -> Bucket:
    capacity = 1 + rate * BURST_SECONDS
    if bucket is None:
        return Bucket(capacity, now)
    now = max(now, bucket.at)
    return Bucket(min(capacity, bucket.tokens + returned + rate * (now - bucket.at) / 1000), now)


def _names(queue: str) -> tuple[str, str]:
    """As with handlers, `name` stands for `name:qualifier` too."""
    return queue, queue.partition(":")[0]
