"""What Stepwell needs from redis-py: no repeats, no silent reconnection and safe cancellation."""

import asyncio
import signal
import tomllib
from contextlib import aclosing
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from redis import RedisError

from stepwell_engine.errors import Unavailable, Unsuitable
from stepwell_engine.store.redis import connect_links, connection
from tests.support.processes import Redis, free_port
from tests.support.servers import Sentinel, ask, certificate
from tests.support.waiting import eventually

HOME = "{n:0}"
BLOCK = ("BLPOP", "empty", 0)


@pytest.fixture
def server(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture
async def links(server):
    links = await connect_links(server.url, "trust")
    await links.call(HOME, [("PING",)])
    yield links
    await links.close()


async def start_blocked_call(server, links):
    call = asyncio.create_task(links.call(HOME, [("INCR", "calls"), BLOCK]))
    await eventually(lambda: "blocked_clients:1" in ask(server, "INFO"))
    return call


async def test_a_call_whose_reply_is_lost_is_not_repeated(server, links):
    call = await start_blocked_call(server, links)
    ask(server, "CLIENT", "KILL", "TYPE", "normal")
    with pytest.raises(Unavailable):
        await call
    assert await links.call(HOME, [("GET", "calls")]) == [b"1"]


async def test_a_cancelled_call_leaves_no_reply_for_the_next(server, links):
    call = await start_blocked_call(server, links)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await links.call(HOME, [("ECHO", "mine")]) == [b"mine"]
    await eventually(lambda: "blocked_clients:0" in ask(server, "INFO"))


async def test_a_connection_that_has_failed_does_not_reconnect(server, links):
    async with aclosing(await links.topology.connect(HOME)) as pinned:
        ask(server, "CLIENT", "KILL", "TYPE", "normal")
        for _ in range(2):
            with pytest.raises(RedisError):
                await pinned.exchange([("INCR", "calls")])
    assert ask(server, "EXISTS", "calls") == 0


@pytest.mark.parametrize("size", [1, 32 << 20], ids=["reading", "writing"])
async def test_a_frozen_server_is_an_outage(server, links, monkeypatch, size):
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.2)
    server.signal_all(signal.SIGSTOP)
    with pytest.raises(Unavailable, match="no reply"):
        await links.call(HOME, [("ECHO", bytes(size))])
    server.signal_all(signal.SIGCONT)


async def test_a_slow_reply_is_waited_for_while_its_bytes_keep_coming(links, monkeypatch):
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.3)
    nothing_for_a_while = ("BLPOP", "empty", 0.05)
    replies = await links.call(HOME, [nothing_for_a_while] * 10)
    assert replies == [None] * 10


async def test_a_redirection_keeps_its_code_in_the_message(links):
    with pytest.raises(Unavailable, match="unavailable: MOVED 1 elsewhere:1"):
        await links.call(HOME, [("EVAL", "return {err='MOVED 1 elsewhere:1'}", 0)])


async def test_a_wrong_sentinel_password_is_not_waited_for(server, tmp_path):
    with Sentinel(tmp_path, server) as sentinel:
        url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main?sentinel_username=nobody"
        with pytest.raises(Unsuitable, match="refused the user or password"):
            await (await connect_links(url, "trust")).call(HOME, [("PING",)])


async def test_an_unreadable_tls_file_is_not_waited_for(server, tmp_path):
    with pytest.raises(Unsuitable, match="cannot read the TLS files"):
        await connect_links(f"rediss://127.0.0.1:{server.port}?ssl_ca_certs={tmp_path}/x", "trust")


async def test_a_named_authority_replaces_the_systems(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    (public, key), (other, _) = certificate(tmp_path), certificate(tmp_path / "other")
    monkeypatch.setenv("SSL_CERT_FILE", str(public))
    files, port = ("--tls-cert-file", public, "--tls-key-file", key), free_port()
    with Redis(tmp_path, "--tls-port", port, "--tls-auth-clients", "no", *files) as server:
        server.ready()
        await connect_links(f"rediss://127.0.0.1:{port}", "trust")
        with pytest.raises(Unsuitable, match="certificate verify failed"):
            await connect_links(f"rediss://127.0.0.1:{port}?ssl_ca_certs={other}", "trust")


def test_the_declared_versions_are_those_whose_private_parts_are_used():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ours = {one.name: one.specifier for one in map(Requirement, project["dependencies"])}
    major, minor, *_ = Version(metadata.version("redis")).release
    assert f"{major}.{minor + 1}" not in ours["redis"]
    [theirs] = [
        one for one in map(Requirement, metadata.requires("redis")) if one.name == "hiredis"
    ]
    assert all(bound.version in theirs.specifier for bound in ours["hiredis"])
