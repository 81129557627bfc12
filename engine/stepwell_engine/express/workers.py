"""The workers that an API process may dispatch tasks to, and the tasks that each one has."""

from collections.abc import Iterable

from stepwell_engine.cluster.members import Member
from stepwell_engine.interpreter.effects import Task
from stepwell_engine.tasks.attempts import queue_name
from stepwell_engine.tasks.direct import Attempt

SILENT_MS = 2000  # A worker that has said nothing for so long may be blocked or dead.
SLOW_MS = 250  # Slower tasks are better shared out by the queue.
BACK_OFF_MS = 250  # A worker that declines is left alone for this long.
# A burst of quick tasks waits at the worker, which declines them unless its slots free up at once.
PENDING_PER_SLOT = 4
MAX_PENDING_BYTES = 2 << 20  # Redis drops a listener that has 32 MB of messages to read.


class Candidate:
    def __init__(self, address: str, member: Member) -> None:
        self.address = address
        self.member = member
        self.pending: dict[Attempt, Task] = {}  # Oldest first.
        self.pending_bytes = 0
        self.backs_off_until = 0
        self.missed = 0  # How many listings in a row it was absent from.

    def is_full(self) -> bool:
        most = self.member.slots * PENDING_PER_SLOT
        return len(self.pending) >= most or self.pending_bytes >= MAX_PENDING_BYTES

    def has_idle_slot(self) -> bool:
        return len(self.pending) < self.member.slots and self.pending_bytes < MAX_PENDING_BYTES

    def back_off(self, now: int) -> None:
        self.backs_off_until = now + BACK_OFF_MS

    def is_available(self, now: int) -> bool:
        oldest = next(iter(self.pending.values()), None)
        return (
            self.backs_off_until <= now < self.member.at + SILENT_MS
            and not (self.missed or self.is_full())
            and (oldest is None or now - oldest.at < SLOW_MS)
        )


class WorkerPool:
    def __init__(self) -> None:
        self._candidates: dict[str, Candidate] = {}  # By address, the longest unchosen first.

    def choose(self, queue: str, now: int) -> Candidate | None:
        """Of those that serve the queue, the one with the fewest pending tasks."""
        name = queue_name(queue)
        serving = (one for one in self._candidates.values() if name in one.member.queues)
        available = (one for one in serving if one.is_available(now))
        if chosen := min(available, key=lambda one: len(one.pending), default=None):
            self._candidates[chosen.address] = self._candidates.pop(chosen.address)
        return chosen

    def update(self, workers: Iterable[Member]) -> list[Candidate]:
        """Returns those that have gone. Each gets one more round for its last results to arrive."""
        listed = {worker.direct_channel: worker for worker in workers if worker.direct_channel}
        for address, worker in listed.items():
            self._candidates.setdefault(address, Candidate(address, worker)).member = worker
        for address, one in self._candidates.items():
            one.missed = 0 if address in listed else one.missed + 1
        gone = [address for address, one in self._candidates.items() if one.missed > 1]
        return [self._candidates.pop(address) for address in gone]
