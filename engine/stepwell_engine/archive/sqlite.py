"""The archive's database in a SQLite file, which the roles of one host may share."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from stepwell_engine.archive.database import DAILY_TABLES, pending_migrations
from stepwell_engine.archive.rows import DAY
from stepwell_engine.errors import Unavailable

T = TypeVar("T")

MEMORY = ":memory:"
BUSY_SECONDS = 10

MIGRATIONS = (
    """
    CREATE TABLE state (serial, deployment);
    INSERT INTO state VALUES (0, NULL);
    CREATE TABLE days (day INTEGER PRIMARY KEY);
    CREATE TABLE executions (
        at, name, machine, status, state, error, redrives, revision, tags, summary, data
    );
    CREATE INDEX executions_by_name ON executions (name, machine, at);
    CREATE INDEX executions_by_time ON executions (at);
    CREATE INDEX executions_by_machine ON executions (machine, at);
    CREATE INDEX failures_by_time ON executions (at) WHERE status <> 'SUCCEEDED';
    CREATE INDEX failures_by_machine ON executions (machine, at) WHERE status <> 'SUCCEEDED';
    CREATE TABLE attributes (at, name, machine, tag);
    CREATE INDEX attributes_by_tag ON attributes (tag, at);
    CREATE INDEX attributes_by_time ON attributes (at);
    CREATE TABLE members (at, root, machine, key, run, status, place, summary, data);
    CREATE INDEX members_by_key ON members (key, at);
    CREATE INDEX members_by_root ON members (machine, at, root);
    CREATE INDEX members_by_run ON members (run, status, place);
    CREATE TABLE counts (
        span, at, machine, revision, status, state, error, n,
        PRIMARY KEY (span, at, machine, revision, status, state, error)
    ) WITHOUT ROWID;
    CREATE TABLE audit (place PRIMARY KEY, caller, operation, target, entry) WITHOUT ROWID
    """,
)


class Sqlite:
    def __init__(self, path: str) -> None:
        self.name = f"The archive in {path}"
        self._path = path
        self._connection: sqlite3.Connection | None = None
        # Only a file needs a thread, because its syncs would block the event loop.
        self._thread = None if path == MEMORY else ThreadPoolExecutor(1, "archive")
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def session(self, *, writes: bool = False) -> AsyncIterator["Sqlite"]:
        async with self._turn:
            await self._run(self._begin, writes)
            try:
                yield self
                if writes:
                    await self.fetch("COMMIT")
            except BaseException:
                if self._thread:  # This is not awaited, since the caller may have been cancelled.
                    self._thread.submit(self._roll_back)
                else:
                    self._roll_back()
                raise

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Sequence[Any]]:
        text, *parts = sql.split("?")
        values: list[Any] = []
        for argument, part in zip(arguments, parts, strict=True):
            is_list = isinstance(argument, list)
            text += (f"({','.join('?' * len(argument))})" if is_list else "?") + part
            values += argument if is_list else [argument]
        return await self._run(lambda: self._open().execute(text, values).fetchall())

    async def execute_many(self, sql: str, arguments: Sequence[Sequence[Any]]) -> None:
        await self._run(lambda: self._open().executemany(sql, arguments).close())

    async def load(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        marks = ",".join("?" * len(rows[0]))
        await self.execute_many(f"INSERT INTO {table} VALUES ({marks})", rows)

    async def add_day(self, day: int) -> None:
        """One table holds every day."""

    async def drop_day(self, day: int) -> None:
        for table in DAILY_TABLES:
            await self.fetch(f"DELETE FROM {table} WHERE at >= ? AND at < ?", day, day + DAY)

    async def close(self) -> None:
        if self._connection:
            await self._run(self._connection.close)
        if self._thread:
            self._thread.shutdown()

    def _begin(self, writes: bool) -> None:
        self._roll_back()
        if writes:
            self._open().execute("BEGIN IMMEDIATE")

    def _roll_back(self) -> None:
        if self._connection:
            self._connection.rollback()

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._path != MEMORY:  # It holds payloads, so only its owner may read a new file.
                Path(self._path).touch(0o600)
            connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)
            try:
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        for setting in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {setting}")
        connection.execute("BEGIN IMMEDIATE")
        [applied] = connection.execute("PRAGMA user_version").fetchone()
        for version, sql in enumerate(pending_migrations(self.name, MIGRATIONS, applied), applied):
            for statement in (*sql.split(";"), f"PRAGMA user_version = {version + 1}"):
                connection.execute(statement)
        connection.execute("COMMIT")

    async def _run(self, call: Callable[..., T], *arguments: Any) -> T:
        try:
            if self._thread:
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._thread, call, *arguments)
            await asyncio.sleep(0)
            return call(*arguments)
        except (sqlite3.DatabaseError, OSError) as error:
            raise Unavailable(f"{self.name} is unavailable: {error}") from error
