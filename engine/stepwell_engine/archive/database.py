"""What the archive needs of a SQL database.

Statements mark each argument with `?` and a list with `IN ?`, and may call SQLite's `instr`. Users'
text is stored as UTF-8 bytes, so that it may hold any character, whatever the database's encoding,
and sorts as it does in the store. Text columns hold only Stepwell's own ids, which are ASCII.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from stepwell_engine.errors import Unavailable

DAILY_TABLES = ("executions", "attributes", "members")
MEMBERS = "MEMBERS"  # In `counts`, this status marks a day that holds members of a machine.


class Session(Protocol):
    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Sequence[Any]]: ...

    async def execute_many(self, sql: str, arguments: Sequence[Sequence[Any]]) -> None: ...

    async def load(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows in bulk. Each has a value for every column."""

    async def add_day(self, day: int) -> None:
        """Make room in the daily tables for the day that begins at this time."""

    async def drop_day(self, day: int) -> None:
        """Remove everything of that day from the daily tables."""


class Database(Protocol):
    name: str  # For messages. It holds no password.

    def session(self, *, writes: bool = False) -> AbstractAsyncContextManager[Session]:
        """With `writes` it is one transaction, and durable once it ends. Migrates on first use."""

    async def close(self) -> None: ...


def pending_migrations(name: str, migrations: Sequence[str], applied: int) -> Sequence[str]:
    if applied > len(migrations):
        raise Unavailable(f"{name} is of a later release of Stepwell. Upgrade this role")
    return migrations[applied:]
