"""What the archive assumes of PostgreSQL and its driver."""

import signal
import uuid
from functools import partial

import pytest

from stepwell_engine.archive import open_archive, postgresql
from stepwell_engine.archive.rows import Query, Row
from stepwell_engine.errors import Unavailable
from stepwell_engine.loops import retry
from tests.support.postgresql import PostgreSQL
from tests.support.waiting import until


@pytest.fixture
def database(postgresql_server):
    postgresql_server.sql(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
    return name


@pytest.fixture
async def archive(postgresql_server, database):
    url = postgresql_server.url.removesuffix("postgres") + database
    await put(opened := open_archive(url, "n"), "old")
    yield opened
    await opened.close()


async def put(archive, name):
    row = Row(10**12, name, "m", "SUCCEEDED", "", "", 0, "m.1", b"summary", b"all", 10**12, (1,))
    assert await archive.put(await archive.serial(), [row])


async def listed(archive):
    names = [row.name for row in await archive.search(Query(tags=((1,),)), 9)]
    assert (await archive.count(Query()))[0].total() == len(names)
    return names


FULL_DISK = r"""\connect {0}
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
    CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON n.counts INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION refuse()"""
REFUSALS = {
    "No space left": (FULL_DISK, "\\connect {0}\nDROP FUNCTION refuse CASCADE"),
    # Managed services do this when the disk is nearly full.
    "read-only": (
        "ALTER DATABASE {0} SET default_transaction_read_only = on",
        "ALTER DATABASE {0} RESET default_transaction_read_only",
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
async def test_a_server_that_refuses_writes_is_read_and_then_recovers(
    postgresql_server, database, archive, reason
):
    refuse, allow = (sql.format(database) for sql in REFUSALS[reason])
    postgresql_server.sql(refuse)
    await archive.close()  # A new setting reaches only new connections.
    with pytest.raises(Unavailable, match=reason):
        await put(archive, "waiting")
    assert await listed(archive) == ["old"]
    postgresql_server.sql(allow)
    await retry(partial(put, archive, "waiting"), tries=2)
    assert await listed(archive) == ["waiting", "old"]


async def test_a_read_that_was_given_up_does_not_keep_its_connection(
    postgresql_server, database, archive, monkeypatch
):
    waiting = f"""SELECT count(*) FROM pg_stat_activity
        WHERE datname = '{database}' AND wait_event_type = 'Lock'"""
    async with archive._database.session(writes=True) as maintenance:
        await maintenance.fetch("LOCK TABLE executions")
        monkeypatch.setattr(postgresql, "READ_SECONDS", 0.3)
        with pytest.raises(Unavailable):
            await archive.get("m", "old")
        until(lambda: postgresql_server.sql(waiting) == "0", 10)


@pytest.mark.long
async def test_a_standby_is_never_read_since_it_may_lack_what_has_left_the_store(postgresql_server):
    with PostgreSQL() as standby:
        await put(stale := open_archive(standby.url, "lagging"), "old")
        await stale.close()
        standby.popen.send_signal(signal.SIGINT)
        standby.popen.wait()
        (standby.data / "standby.signal").touch()
        standby.start()
        with pytest.raises(Unavailable, match="primary"):
            await listed(stale)
        await put(current := open_archive(postgresql_server.url, "lagging"), "new")
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{postgresql_server.port}"
        both = open_archive(f"postgresql://postgres@{hosts}/postgres", "lagging")
        assert await listed(both) == ["new"]
        for archive in (current, both):
            await archive.close()


async def test_no_prepared_statement_is_left_for_a_poolers_next_client(archive):
    [connection] = archive._database._idle
    # Unlike a fetch, this does not have the driver close its unused statements first.
    assert await connection.execute("SELECT name FROM pg_prepared_statements") == "SELECT 0"
