"""What every archive must do."""

import asyncio
import sqlite3
import uuid
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from stepwell_engine.archive import open_archive, postgresql, reads, sqlite
from stepwell_engine.archive.audit import AuditQuery, AuditRow
from stepwell_engine.archive.rows import DAY, HOUR, Kind, Member, Query, Root, Row
from stepwell_engine.errors import Unavailable, Unsuitable
from tests.support.processes import free_port

TODAY = 20_000 * DAY
in_any_encoding = pytest.mark.parametrize(
    "opener", ["sqlite", "postgresql", "latin1"], indirect=True
)


@pytest.fixture(scope="module")
def latin1_url(postgresql_server):
    name = f"latin_{uuid.uuid4().hex}"
    postgresql_server.sql(f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0")
    return postgresql_server.url.removesuffix("postgres") + name


@pytest.fixture(params=["sqlite", "postgresql"])
async def opener(request, tmp_path):
    namespace, opened = f"A-{uuid.uuid4().hex[:8]}.x", []
    url = f"sqlite:///{tmp_path}/archive.sqlite"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql_server").url
    elif request.param == "latin1":
        url = request.getfixturevalue("latin1_url")

    def open():
        opened.append(open_archive(url, namespace))
        return opened[-1]

    yield open
    for archive in opened:
        await archive.close()


@pytest.fixture
def archive(opener):
    return opener()


def row(name, at=TODAY, machine="m", status="SUCCEEDED", state="", error="", **more):
    more = {"redrives": 0, "revision": f"{machine}.1", "started_at": at, "data": b"all"} | more
    return Row(at, name, machine, status, state, error, summary=b"summary", **more)


async def put(archive, *rows):
    assert await archive.put(await archive.serial(), rows)


async def names(archive, **query):
    return [one.name for one in await archive.search(Query(**query), 100)]


async def expire(archive, **cutoffs):
    while await archive.expire(lambda machine: cutoffs.get(machine, 0), max(cutoffs.values())):
        pass


async def left(archive):
    async with archive._database.session() as session:
        tables = ("executions", "attributes", "members", "counts")
        return [(await session.fetch(f"SELECT count(*) FROM {t}"))[0][0] for t in tables]


async def test_roles_that_start_together_migrate_once(opener):
    assert await asyncio.gather(*(opener().serial() for _ in range(6))) == [0] * 6


async def test_a_pooler_may_swap_two_namespaces_connections(postgresql_server):
    archives = [open_archive(postgresql_server.url, uuid.uuid4().hex) for _ in range(2)]
    for archive, name in zip(archives, "ab", strict=True):
        await put(archive, row(name))
    first, second = (archive._database for archive in archives)
    first._idle, second._idle = second._idle, first._idle
    await first._idle[0].execute("DISCARD ALL")
    assert [await names(archive) for archive in archives] == [["a"], ["b"]]
    for archive in archives:
        await archive.close()


async def test_a_later_migration_is_applied_and_stops_older_roles(opener, monkeypatch):
    await put(opener(), row("kept"))
    for module in (postgresql, sqlite):
        monkeypatch.setattr(module, "MIGRATIONS", (*module.MIGRATIONS, "CREATE TABLE more (a int)"))
    assert await names(opener()) == ["kept"]
    monkeypatch.undo()
    with pytest.raises(Unavailable, match="later release"):
        await opener().serial()


@in_any_encoding
async def test_any_text_is_kept_and_found(archive):
    odd = row("ü'%_é😀", status="FAILED", state="a\0'?", error="$1 IN ?" + "é" * 9000)
    await put(archive, odd, row("ü'x"))
    found = await archive.get("m", odd.name)
    assert (found.state, found.data) == (odd.state, b"all")
    assert await names(archive, prefix="ü'%", state=odd.state, error=odd.error) == [odd.name]
    assert await archive.get("other", odd.name) is None
    assert await archive.get("m", odd.name, likely_since=TODAY + 5 * DAY) == found


@in_any_encoding
async def test_any_text_is_kept_and_found_in_the_audit_trail(archive):
    odd, plain = AuditRow("1", "李", "Stop", "x:😀\0é", b"e"), AuditRow("2", "", "Stop", "", b"e")
    await archive.put_audit([odd, plain])
    assert await archive.audit(AuditQuery("", "9"), 9) == [plain, odd]
    for wanted in {"caller": "李"}, {"target": "😀"}, {"target": "\0é"}:
        assert await archive.audit(AuditQuery("", "9", **wanted), 9) == [odd]
    assert await archive.audit(AuditQuery("", "9", operation="😀\0"), 9) == []


@in_any_encoding
async def test_an_id_with_any_text_is_no_outage(archive):
    """A caller chooses the ARN and the page token that ids are taken from."""
    await put(archive, row("x"))
    for odd in ("\0", "😀"):
        assert await archive.members([odd]) == (0, [])
        assert await archive.children("run", TODAY, ["F"], odd, 1) == []
        assert len(await archive.search(Query(), 9, (TODAY, "y", odd))) == 1
        assert await archive.audit(AuditQuery("", odd), 9) == []


async def test_searches_and_counts_agree_with_a_plain_filter(archive):
    random, rows = Random(1), []
    for number in range(400):
        at = TODAY - random.choice([random.randrange(5 * DAY), random.randrange(200_000), 7])
        failure = random.choice([(), ("FAILED", "a", "E"), ("FAILED", "b", "E"), ("ABORTED",)])
        tags = (random.randrange(3), -10 - random.randrange(2))
        rows.append(row(f"n{number // 2}", at, "mk"[number % 2], *failure, tags=tags))
    await put(archive, *rows)
    for _ in range(40):
        since, until = sorted(random.choice(rows).at + random.randint(-1, 1) for _ in range(2))
        options = {"machine": "m", "status": "FAILED", "prefix": "n1", "state": "a", "error": "E"}
        options |= {"since": since, "until": until, "unsuccessful": True}
        options["tags"] = random.choice([((1,),), ((0, 2), (-10, 99))])
        query = Query(**{name: value for name, value in options.items() if random.random() < 0.3})
        wanted = [
            one
            for one in rows
            if query.machine in (None, one.machine) and query.status in (None, one.status)
            if query.state in (None, one.state) and query.error in (None, one.error)
            if one.name.startswith(query.prefix) and query.since <= one.at <= query.until
            if all(set(forms) & set(one.tags) for forms in query.tags)
            if not (query.unsuccessful and one.status == "SUCCEEDED")
        ]
        places = []
        while page := await archive.search(query, 60, places[-1] if places else None):
            places += [(one.at, one.name, one.machine) for one in page]
        assert places == sorted(((one.at, one.name, one.machine) for one in wanted), reverse=True)
        kinds = Counter(Kind(one.machine, one.status, one.state, one.error) for one in wanted)
        assert await archive.count(query) == (kinds, True)


async def test_counting_rows_stops_and_says_so(archive, monkeypatch):
    monkeypatch.setattr(reads, "MAX_COUNTED", 3)
    await put(archive, *(row(f"n{number}") for number in range(5)))
    counts, whole = await archive.count(Query(prefix="n"))
    assert (counts.total(), whole) == (3, False)


async def test_a_repeat_or_a_later_close_replaces_the_copy(archive):
    failed = row("x", TODAY - DAY, status="FAILED", tags=(1,))
    await put(archive, failed)
    await put(archive, failed)
    assert await names(archive, tags=((1,),)) == ["x"]
    await put(archive, row("x", redrives=1, started_at=failed.at, tags=(2,)))
    await archive.discard(Root(TODAY, "x", "m"), 1)
    assert await archive.count(Query()) == ({Kind("m", "SUCCEEDED", "", ""): 1}, True)
    assert await left(archive) == [1, 1, 0, 3]
    await archive.discard(Root(TODAY, "x", "m"), 2)
    assert await left(archive) == [0, 0, 0, 0]


async def test_an_erasure_refuses_a_writer_that_read_before_it(archive):
    root, serial = Root(TODAY, "x", "m"), await archive.serial()
    await archive.erase(root, 0)
    assert not await archive.put(serial, [row("x")])
    assert not await archive.put_members(serial, root, [Member("k", b"")])
    assert await left(archive) == [0, 0, 0, 0]


async def test_members_are_listed_and_go_with_their_root(archive):
    children = [Member(f"c{n}", b"%d" % n, "run", "FS"[n % 2], f"{n}", b"s") for n in range(5)]
    for root in Root(TODAY, "x", "m"), Root(TODAY, "x", "m"):
        assert await archive.put_members(await archive.serial(), root, children)
    await put(archive, row("x"))
    assert await archive.members(["c3", "none"]) == (TODAY, [Member("c3", b"3")])
    listed = await archive.children("run", TODAY, ["F", "S"], "4", 3)
    assert [one.key for one in listed] == ["c3", "c2", "c1"]
    assert (await archive.count(Query()))[0].total() == 1
    await archive.erase(root, TODAY)
    assert (await left(archive))[:3] == [0, 0, 0]


async def test_each_machine_expires_by_its_own_cutoff(archive):
    rows = [row(f"{m}{d}", TODAY - d * DAY + HOUR, m, tags=(d,)) for m in "ab" for d in range(3)]
    await archive.put_members(
        await archive.serial(), Root(rows[1].at, "a1", "a"), [Member("k", b"")]
    )
    await put(archive, *rows, replace(rows[0], name="late", at=TODAY + 3 * HOUR))
    await expire(archive, a=TODAY + 2 * HOUR, b=TODAY - DAY)
    assert await names(archive) == ["late", "b0", "b1"]
    assert (await left(archive))[:3] == [3, 3, 0]
    assert (await archive.count(Query()))[0].total() == 3
    await expire(archive, a=TODAY + 4 * HOUR)
    assert [await archive.revisions(machine) for machine in "ab"] == [set(), {"b.1"}]
    await expire(archive, a=TODAY + DAY, b=TODAY + DAY)
    assert await left(archive) == [0, 0, 0, 0]
    await put(archive, rows[2])
    assert await names(archive) == ["a2"]


async def test_the_audit_trail_is_filtered_and_expired(archive):
    rows = [AuditRow(f"{n}", "ab"[n % 2], "Stop", f"x:{n}%", b"e") for n in range(1, 6)]
    await archive.put_audit(rows)
    await archive.put_audit(rows[:2])
    await archive.expire_audit("2")
    assert await archive.audit(AuditQuery("", "5", caller="a"), 9) == [rows[3], rows[1]]
    assert await archive.audit(AuditQuery("", "9", target="3%"), 9) == [rows[2]]
    assert len(await archive.audit(AuditQuery("", "9"), 9)) == 4


async def test_the_first_deployment_owns_it(archive):
    assert [await archive.deployment(one) for one in (None, "a", "b", None)] == [None, *"aaa"]


async def test_mistakes_and_outages_are_named_without_the_password(tmp_path):
    unescaped = [f"postgresql://u:se{mark}cret@127.0.0.1/db" for mark in "/@"]
    for url in ("mysql://x", "sqlite://", *unescaped):
        with pytest.raises(Unsuitable) as mistake:
            open_archive(url, "n")
        assert "cret" not in str(mistake.value)
    down = f"postgresql://u:secret@127.0.0.1:{free_port()}/db"
    (tmp_path / "text").write_text("This is no database. " * 99)
    for url in (
        down,
        f"{down}?sslmode=some",
        f"sqlite:///{tmp_path}/no/such",
        f"sqlite:///{tmp_path}/text",
    ):
        archive = open_archive(url, "n")
        with pytest.raises(Unavailable, match=r"The archive .* is unavailable") as outage:
            await archive.serial()
        assert "secret" not in str(outage.value)
        await archive.close()


async def test_sqlite_is_opened_as_python_3_15_requires(tmp_path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, **by_name: connect(path, **by_name))
    archive = open_archive(f"sqlite:///{tmp_path}/archive.sqlite", "stepwell")
    try:
        assert await archive.deployment("first") == "first"
    finally:
        await archive.close()
