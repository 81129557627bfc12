"""One Redis: taking work, and which servers and logins are accepted."""

import asyncio
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import AsyncMock

import pytest

from stepwell_engine.broker.local import LocalBroker
from stepwell_engine.connect import Servers, connect
from stepwell_engine.errors import Unavailable, Unsuitable
from stepwell_engine.loops import retry
from stepwell_engine.payloads.encryption import Keyring
from stepwell_engine.payloads.store import DecodingStore
from stepwell_engine.store import Claimed
from stepwell_engine.store.redis import durability
from stepwell_engine.store.redis.scripts import SOURCES
from stepwell_engine.tasks.redis_transport import RedisTaker
from stepwell_engine.tasks.transport import BrokerTaker
from tests.store.test_contract import make_ready, record, write
from tests.support.fleet import Fleet, chain
from tests.support.processes import Redis, free_port
from tests.support.servers import Sentinel, ask, certificate, closing, replica_of
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs/servers.md"


@pytest.fixture
def server(tmp_path):
    with Redis(tmp_path) as server:
        yield server


async def test_a_take_whose_reply_was_lost_is_given_again(redis_server, open_store, monkeypatch):
    store = await open_store(redis_server.url)
    await make_ready(store, ["k#1", "k#2", "k#3"], push=True)
    call = type(store.links).call

    async def call_and_lose_reply(*arguments, **options):
        await call(*arguments, **options)
        raise Unavailable

    async with closing(RedisTaker(DecodingStore(store, Keyring()), "w")) as taker:
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(type(store.links), "call", call_and_lose_reply)
            await taker.take(["q"], 2, 1)
        assert await taker.take(["q"], 2, 1) == [Claimed(0, b"k#1"), Claimed(0, b"k#2")]
        assert await taker.take(["q"], 2, 1) == [Claimed(0, b"k#3")]
        assert await taker.take(["q"], 2, 0.01) == []


@pytest.mark.parametrize("ready_before", [False, True])
async def test_a_take_that_lands_after_its_repeat_claims_nothing(
    redis_server, open_store, monkeypatch, ready_before
):
    store, held_up = await open_store(redis_server.url), []

    async def hold_up(_, *arguments, **options):
        held_up.extend(arguments)
        raise Unavailable

    async with closing(RedisTaker(DecodingStore(store, Keyring()), "w")) as taker:
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(type(store.links), "call", hold_up)
            await taker.take(["q"], 1, 1)
        await make_ready(store, ["k#1"] * ready_before, push=True)
        assert len(await taker.take(["q"], 1, 1)) == ready_before
    await write(store, records={"claims": {"k#1": None}})
    await make_ready(store, ["k#1"], push=True)
    await store.links.call(*held_up)
    assert await record(store, "claims") == {}


async def test_a_repeated_take_leaves_a_queue_that_was_paused_meanwhile(
    redis_server, open_store, monkeypatch
):
    store, broker = await open_store(redis_server.url), LocalBroker()
    await broker.publish({"q": await make_ready(store, ["k#1"])})
    async with closing(BrokerTaker(store, broker, "w")) as taker:
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(type(store), "claim", AsyncMock(side_effect=Unavailable))
            await taker.take(["q"], 1, 1)
        assert await taker.take(["other"], 1, 1) == []
        assert len(await taker.take(["q"], 1, 1)) == 1


async def test_another_number_of_partitions_is_refused(redis_server):
    def servers(partitions):
        return Servers(redis_server.url, namespace="seven", partitions=partitions)

    for partitions in (7, None, 7):
        async with connect(servers(partitions)) as node:
            assert node.partitions == 7
    with pytest.raises(Unsuitable, match="--partitions is 16, but this store has 7"):
        async with connect(servers(16)):
            pass


async def test_takers_share_a_burst_and_never_an_attempt(redis_server, open_store):
    store = await open_store(redis_server.url)
    takers = [RedisTaker(DecodingStore(store, Keyring()), f"w{number}") for number in range(3)]
    assert [await taker.take(["q"], 1, 0.01) for taker in takers] == [[], [], []]
    taking = asyncio.gather(*(taker.take(["q"], 1, 8) for taker in takers))
    await make_ready(store, ["k#1", "k#2", "k#3"], push=True)
    assert sorted(task for [(_, task)] in await taking) == [b"k#1", b"k#2", b"k#3"]
    await asyncio.gather(*(taker.close() for taker in takers))


@pytest.mark.parametrize(
    ("setting", "value", "fix"),
    [
        ("appendonly", "no", "appendonly yes"),
        ("appendfsync", "everysec", "appendfsync always"),
        ("no-appendfsync-on-rewrite", "yes", "no-appendfsync-on-rewrite no"),
    ],
)
async def test_a_server_that_could_lose_work_is_refused(server, open_store, setting, value, fix):
    ask(server, "CONFIG", "SET", setting, value)
    with pytest.raises(Unsuitable, match=f"Set '{fix}' in"):
        await write(await open_store(server.url))
    assert await write(await open_store(server.url, "trust"))


async def test_an_old_server_is_refused(redis_server, open_store, monkeypatch):
    monkeypatch.setattr(durability, "read_info", AsyncMock(return_value={"redis_version": "6.2.1"}))
    with pytest.raises(Unsuitable, match=r"Upgrade it to 7\.0"):
        await write(await open_store(redis_server.url, "trust"))


async def test_an_absent_server_is_named_without_its_password(open_store):
    port = free_port()
    with pytest.raises(Unavailable, match=rf"^Redis at 127.0.0.1:{port} is unavailable") as outage:
        await open_store(f"redis://user:s3cret@127.0.0.1:{port}")
    assert "s3cret" not in str(outage.value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://user:s3cret/x@127.0.0.1:{}",
        "redis://user:s3cret#x@127.0.0.1:{}",
        "redis://user:s3cret?x@127.0.0.1:{}",
        "redis://user:[s3cret@127.0.0.1:{}",
        "redis://:s3cret@127.0.0.1:{}/first",
        "redis://127.0.0.1:{}?pasword=s3cret",
        "redis://:s3cret@127.0.0.1:{}?ssl_ca_certs=ca.pem",
        "redis+sentinel://:s3cret@127.0.0.1:{}",
        "redis://:s3cret@",
        "s3cret@127.0.0.1:{}",
    ],
)
async def test_a_bad_url_is_refused_without_quoting_it(redis_server, open_store, url):
    with pytest.raises(Unsuitable, match="URL") as refusal:
        await open_store(url.format(redis_server.port))
    assert "s3cret" not in str(refusal.value)


async def test_a_wrong_or_missing_password_is_not_waited_for(tmp_path, open_store):
    with Redis(tmp_path, "--requirepass", "p@/#") as server:
        for login in ("", ":s3cret@", "nobody:s3cret@"):
            with pytest.raises(Unsuitable, match="refused the user or password"):
                await open_store(f"redis://{login}127.0.0.1:{server.port}")
        assert await write(await open_store(f"redis://:p%40%2F%23@127.0.0.1:{server.port}/2"))


def documented_user(server, namespace, *changes):
    rules = re.search(r"ACL SETUSER stepwell (.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    ask(
        server,
        "ACL",
        "SETUSER",
        "u",
        *rules.replace("stepwell:", f"{namespace}:").split(),
        *changes,
    )
    return f"redis://u:PASSWORD@127.0.0.1:{server.port}"


async def test_replicas_and_sentinels_need_only_the_documented_acl(server, open_store, tmp_path):
    documented_user(server, "n")
    with replica_of(server, tmp_path), Sentinel(tmp_path, server) as sentinel:
        allowed = re.findall(r"\+sentinel\|[a-z-]+", MANUAL.read_text())
        ask(sentinel, "ACL", "SETUSER", "s", "on", ">other", *allowed)
        ask(sentinel, "ACL", "SETUSER", "default", "off")
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
        url = (
            f"redis+sentinel://u:PASSWORD@{hosts}/main?sentinel_username=s&sentinel_password=other"
        )
        store = await open_store(url, namespace="n")
        assert await retry(lambda: write(store))
        with pytest.raises(Unavailable, match="no master named 'absent'"):
            await write(await open_store(url.replace("main", "absent")))


@pytest.mark.parametrize(
    "change", ["-xadd", "-evalsha", "-info", "-unsubscribe", "resetkeys", "resetchannels"]
)
async def test_too_narrow_an_acl_is_refused_before_any_write(server, open_store, change):
    with pytest.raises(Unsuitable):
        store = await open_store(documented_user(server, "n", change), namespace="n")
        await write(store, records={"r": {"a": b"1"}}, messages=[("k", b"m")])
    assert ask(server, "DBSIZE") == 0


def test_every_command_that_a_script_calls_is_checked():
    called = re.findall(r"call\('([A-Z]+)'", "".join(SOURCES.values()))
    assert set(called) <= {command.split()[0] for command in durability.SCRIPTED}


def test_a_fleet_needs_only_the_documented_acl(server, tmp_path):
    (tmp_path / "sums.py").write_text("def add(event, context):\n    return event + 1\n")
    url, worker = documented_user(server, "n"), ("--function", "add=sums.py:add")
    with Fleet(tmp_path, url, *worker, common=("--namespace", "n")) as fleet:
        assert fleet.run(chain("add", {"Type": "Wait", "Seconds": 1}, "add"), 1)["output"] == "3"
        assert fleet.sfn.list_state_machines()["stateMachines"]
        assert not any("PASSWORD" in role.log for role in fleet.roles)
    assert ask(server, "ACL", "LOG") == []


async def test_a_unix_socket(open_store):
    with TemporaryDirectory() as folder, Redis(folder, "--unixsocket", f"{folder}/s"):
        assert await write(await retry(lambda: open_store(f"unix://{folder}/s?db=1"), tries=5))


async def test_tls_checks_both_ends(tmp_path, open_store):
    (public, key), port = certificate(tmp_path), free_port()
    files = ("--tls-cert-file", public, "--tls-key-file", key, "--tls-ca-cert-file", public)
    with Redis(tmp_path, "--tls-port", port, *files):
        untrusting = f"rediss://127.0.0.1:{port}?ssl_certfile={public}&ssl_keyfile={key}"
        url = f"{untrusting}&ssl_ca_certs={public}"
        assert await write(await retry(lambda: open_store(url), tries=5))
        for wrong in (untrusting, url.replace("127.0.0.1", "localhost")):
            with pytest.raises(Unsuitable, match="certificate verify failed"):
                await open_store(wrong)


async def test_a_restart_keeps_every_write_and_loading_is_waited_for(tmp_path, open_store):
    slowly = ("--key-load-delay", 1000, "--loading-process-events-interval-bytes", 1024)
    with Redis(tmp_path, *slowly) as server:
        store = await open_store(server.url)
        for number in range(30):
            await write(store, records={f"{number}.{n}": {"a": b"1"} for n in range(50)})
        ask(server, "BGREWRITEAOF")  # Only a snapshot can be made to load slowly.
        await eventually(lambda: "aof_rewrite_in_progress:0" in ask(server, "INFO"))
        server.kill()
        server.start()
        with pytest.raises(Unavailable, match="loading"):
            await retry(store.now, tries=2)
        assert await retry(lambda: record(store, "29.49")) == {"a": b"1"}


async def test_flushed_scripts_are_loaded_again(server, open_store):
    store = await open_store(server.url)
    await write(store)
    ask(server, "SCRIPT", "FLUSH")
    assert await retry(lambda: write(store), tries=2)


async def test_a_full_server_still_takes_commits(server, open_store):
    ask(server, "CONFIG", "SET", "maxmemory", 1)
    store = await open_store(server.url)
    assert await store.claim(await make_ready(store, ["k#1"]), b"w 1")
