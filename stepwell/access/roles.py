"""What each role may call. An operation that is not named here is for admins."""

from functools import lru_cache
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["read-only", "operator", "worker", "admin"]

_READING = (
    *("Check", "Count", "Describe", "Digest", "Draw", "Get", "List", "Pick", "Query", "Read"),
    *("Search", "Validate", "WhoAmI"),
)
_READS_TOKENS = ("GetActivityTask", "ListCallbacks", "ListQuarantine")
_WORKING = ("DescribeActivity", "GetActivityTask", "SendTask", "WhoAmI")
_OPERATING = (
    *("Start", "Stop", "Redrive", "Restart", "Send", "Pause", "Resume", "Backfill"),
    *("PutEvents", "EnableRule", "DisableRule", "UpdateMapRun", "ListCallbacks", "ListQuarantine"),
)


def is_read(operation: str) -> bool:
    return operation.startswith(_READING)


@lru_cache(1024)
def allows(role: Role, operation: str) -> bool:
    """The tuples above list prefixes of operation names."""
    reads = is_read(operation) and operation not in _READS_TOKENS
    match role:
        case "read-only":
            return reads
        case "operator":
            return reads or operation.startswith(_OPERATING)
        case "worker":
            return operation.startswith(_WORKING)
    return role == "admin"
