"""The archive's database on PostgreSQL 14 and later. Each namespace has a schema of its own.

A pooler may give each transaction another connection, so nothing outlasts one: no setting, lock or
prepared statement.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from stepwell_engine.archive.database import DAILY_TABLES, pending_migrations
from stepwell_engine.archive.rows import DAY
from stepwell_engine.errors import Unavailable, Unsuitable

CONNECTIONS = 8
CONNECT_SECONDS, READ_SECONDS, WRITE_SECONDS = 3, 10, 120
MIGRATION_LOCK = 0x5354455057454C4C

# Each index on `executions` costs every archived execution an insert, bar the partial ones.
MIGRATIONS = (
    """
    CREATE TABLE state (serial bigint NOT NULL, deployment text);
    INSERT INTO state VALUES (0, NULL);
    CREATE TABLE days (day bigint PRIMARY KEY);
    CREATE TABLE executions (
        at bigint, name bytea, machine text COLLATE "C", status text, state bytea, error bytea,
        redrives integer, revision text, tags bytea, summary bytea, data bytea
    ) PARTITION BY RANGE (at);
    ALTER TABLE executions ALTER data SET STORAGE EXTERNAL;
    CREATE INDEX ON executions (name);
    CREATE INDEX ON executions (at);
    CREATE INDEX ON executions (machine, at);
    CREATE INDEX ON executions (at) WHERE status <> 'SUCCEEDED';
    CREATE INDEX ON executions (machine, at) WHERE status <> 'SUCCEEDED';
    CREATE TABLE attributes (at bigint, name bytea, machine text COLLATE "C", tag bigint)
        PARTITION BY RANGE (at);
    CREATE INDEX ON attributes (tag, at);
    CREATE TABLE members (
        at bigint, root bytea, machine text COLLATE "C", key text COLLATE "C",
        run text COLLATE "C", status text, place text COLLATE "C", summary bytea, data bytea
    ) PARTITION BY RANGE (at);
    ALTER TABLE members ALTER data SET STORAGE EXTERNAL;
    CREATE INDEX ON members (key);
    CREATE INDEX ON members (machine, at, root);
    CREATE INDEX ON members (run, status, place);
    CREATE TABLE counts (
        span integer, at bigint, machine text COLLATE "C", revision text, status text,
        state bytea, error bytea, n bigint,
        PRIMARY KEY (span, at, machine, revision, status, state, error)
    ) WITH (fillfactor = 80);
    CREATE TABLE audit (
        place text COLLATE "C" PRIMARY KEY, caller bytea, operation bytea, target bytea, entry bytea
    );
    """,
)

# Today's partition has no statistics yet, so the planner is told that every query has an index.
# A plan made for its arguments opens only the partitions that it needs.
SETTINGS = """
    SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL random_page_cost = 1.1;
    SET LOCAL plan_cache_mode = force_custom_plan;
    SET LOCAL idle_in_transaction_session_timeout = '20s';
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off';
"""
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class PostgreSQL:
    def __init__(self, url: str, namespace: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = None
        # The driver takes all after the first @ for the host, and would look that up.
        if not parts or url.count("@") > 1 or "@" in parts.path + parts.query or parts.fragment:
            raise Unsuitable(
                "cannot read the PostgreSQL URL. Percent-encode any / ? # @ [ ] in its password."
            )
        self.name = f"The archive at {parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url = url
        self._namespace = namespace
        self._schema = '"' + namespace.replace('"', '""') + '"'
        self._idle: list[Any] = []
        self._slots = asyncio.Semaphore(CONNECTIONS)

    @asynccontextmanager
    async def session(self, *, writes: bool = False) -> AsyncIterator["_Session"]:
        seconds = WRITE_SECONDS if writes else READ_SECONDS
        try:
            async with asyncio.timeout(seconds), self._slots:
                connection = await self._connection(seconds)
                try:
                    await self._begin(connection, seconds)
                    yield _Session(connection)
                    await connection.execute("COMMIT")
                except BaseException:
                    # A rollback or a cancellation would wait for a server that may be frozen.
                    connection.terminate()
                    raise
                self._idle.append(connection)
        except FAILURES as error:
            reason = str(error).partition("\n")[0] or "it did not answer in time"
            raise Unavailable(f"{self.name} is unavailable: {reason}") from error

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    async def _begin(self, connection: Any, seconds: float) -> None:
        """The server needs the time limit too: a busy backend does not notice a lost client."""
        await connection.execute(
            f"""BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = {self._schema};
            SET LOCAL statement_timeout = '{seconds}s'; {SETTINGS}"""
        )

    async def _connection(self, seconds: float) -> Any:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        try:
            connection = await asyncpg.connect(
                self._url,
                timeout=CONNECT_SECONDS,
                statement_cache_size=0,
                target_session_attrs="primary",  # A standby may lack what has left the store.
            )
        except ValueError:  # Its text may quote part of a password.
            raise Unavailable(f"{self.name} is unavailable: its URL has a bad part") from None
        try:
            await self._begin(connection, seconds)
            await self._migrate(connection)
            await connection.execute("COMMIT")
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _migrate(self, connection: Any) -> None:
        if not pending_migrations(self.name, MIGRATIONS, await _version(connection)):
            return
        await connection.execute(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        # Unlike current_schema(), this sees what another role created during the wait for the lock.
        exists = "SELECT true FROM pg_namespace WHERE nspname = $1::text::name"
        if not await connection.fetchval(exists, self._namespace):
            await connection.execute(f"CREATE SCHEMA {self._schema}")
        await connection.execute("CREATE TABLE IF NOT EXISTS migrations (version integer)")
        applied = await _version(connection)
        for version, sql in enumerate(pending_migrations(self.name, MIGRATIONS, applied), applied):
            await connection.execute(f"{sql}; INSERT INTO migrations VALUES ({version + 1})")


async def _version(connection: Any) -> int:
    if not await connection.fetchval("SELECT to_regclass('migrations') IS NOT NULL"):
        return 0
    return int(await connection.fetchval("SELECT count(*) FROM migrations"))


class _Session:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Sequence[Any]]:
        values = map(_escaped, arguments)
        rows: Sequence[Sequence[Any]] = await self._connection.fetch(_translated(sql), *values)
        return rows

    async def execute_many(self, sql: str, arguments: Sequence[Sequence[Any]]) -> None:
        await self._connection.executemany(_translated(sql), arguments)

    async def load(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._connection.copy_records_to_table(table, records=rows)

    async def add_day(self, day: int) -> None:
        # Attaching, unlike PARTITION OF, waits for no reader, and so for no pg_dump. The target
        # keeps a value of a few kilobytes in its row, which saves a second insert.
        for table in DAILY_TABLES:
            await self._connection.execute(
                f"""CREATE TABLE {_partition(table, day)} (LIKE {table} INCLUDING STORAGE)
                    WITH (toast_tuple_target = 8160);
                ALTER TABLE {table} ATTACH PARTITION {_partition(table, day)}
                    FOR VALUES FROM ({day}) TO ({day + DAY})"""
            )

    async def drop_day(self, day: int) -> None:
        # Readers queue behind a drop that waits for its lock, so it gives up soon.
        tables = ", ".join(_partition(table, day) for table in DAILY_TABLES)
        await self._connection.execute(f"SET LOCAL lock_timeout = '250ms'; DROP TABLE {tables}")


def _partition(table: str, day: int) -> str:
    return f"{table}_{datetime.fromtimestamp(day / 1000, UTC):%Y%m%d}"


def _escaped(argument: Any) -> Any:
    """The server refuses NUL, and what its encoding lacks. No id has either, so none is changed."""
    if isinstance(argument, list) and argument and isinstance(argument[0], str):
        return list(map(_escaped, argument))
    return argument.encode("unicode_escape").decode() if isinstance(argument, str) else argument


@lru_cache(1024)
def _translated(sql: str) -> str:
    sql = sql.replace(" IN ?", " = ANY(?)").replace("instr(", "pg_catalog.position(")
    first, *rest = sql.split("?")
    return first + "".join(f"${number}{part}" for number, part in zip(count(1), rest))
