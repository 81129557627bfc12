"""The HTTP server and its limits, driven byte by byte."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp.web import Response

from stepwell import http
from stepwell_engine.errors import Refused
from tests.support.waiting import eventually


def echoing():
    uploads = http.Uploads()

    async def echo(request):
        try:
            body = await uploads.read(request)
        except Refused as refusal:
            return http.text(refusal.code, refusal.status)
        return Response(body=f"{request.method} {request.raw_path} ".encode() + body)

    return echo


@asynccontextmanager
async def serving(handler=None):
    """Yields a function that opens a connection and sends its first bytes."""
    writers = []

    async def connect(data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    async with http.listening(handler or echoing(), "127.0.0.1", 0) as port:
        yield connect
        for writer in writers:
            writer.transport.abort()


async def reply(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    length = int(head.partition("Content-Length: ")[2].split()[0])
    return int(head.split()[1]), await reader.readexactly(length)


async def assert_closed(reader):
    with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
        await asyncio.wait_for(reader.readexactly(1), 20)


def post(body, *headers):
    lines = ["POST /a?b=c HTTP/1.1", "Host: h", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


CHUNKED = b"PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch):
    monkeypatch.setattr(http, "CHECK_SECONDS", 0.02)


async def test_pipelined_requests_are_answered_in_order():
    async with serving() as connect:
        reader, writer = await connect()
        for _ in range(2):
            writer.write(post(b"1") + post(b"2" * 3_000_000) + post(b"3"))
            bodies = [(await reply(reader))[1] for _ in range(3)]
            assert [body[:13] for body in bodies] == [b"POST /a?b=c %d" % n for n in (1, 2, 3)]


async def test_a_request_may_arrive_in_pieces_and_chunks():
    async with serving() as connect:
        reader, writer = await connect()
        for byte in CHUNKED + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n":
            writer.write(bytes([byte]))
            await asyncio.sleep(0)
        assert await reply(reader) == (200, b"PUT / abc")


async def test_a_caller_that_expects_it_is_told_to_continue():
    async with serving() as connect:
        reader, writer = await connect(post(b"x", "Expect: 100-continue")[:-1])
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"x")
        assert (await reply(reader))[0] == 200


@pytest.mark.parametrize("size", [0, 1, 1_000_000])
async def test_an_offer_to_upgrade_is_ignored(size):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    async with serving() as connect:
        reader, writer = await connect()
        for _ in range(2):
            writer.write(post(b"x" * size, *offer))
            assert await reply(reader) == (200, b"POST /a?b=c " + b"x" * size)


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (post(b"", "Content-Length: 1"), 400),
        (b"GET /\xff HTTP/1.1\r\nHost: h\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nLong: " + b"x" * 40_000, 400),
        (b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 9000000\r\n\r\n", 413),
        (CHUNKED + b"900000\r\n" + b"x" * 0x900000, 413),
    ],
    ids=["garbage", "two lengths", "raw byte", "long header", "long body", "long chunk"],
)
async def test_bad_requests_are_refused_and_not_logged(request_bytes, status, caplog):
    async with serving() as connect:
        reader, _ = await connect(request_bytes)
        assert (await reply(reader))[0] == status
    assert not caplog.records


async def test_endless_headers_close_the_connection():
    async with serving() as connect:
        reader, _ = await connect(b"GET / HTTP/1.1\r\n" + b"Long: %b\r\n" % (b"x" * 30_000) * 100)
        await assert_closed(reader)


async def test_slow_requests_are_ended_but_idle_connections_stay(monkeypatch):
    monkeypatch.setattr(http, "SLOW_SECONDS", 0.2)
    async with serving() as connect:
        idle, writer = await connect()
        slow_head, _ = await connect(b"GET / HT")
        slow_body, _ = await connect(post(b"xx")[:-1])
        await assert_closed(slow_head)
        assert (await reply(slow_body))[0] == 408
        writer.write(post(b""))
        assert (await reply(idle))[0] == 200


async def test_past_the_budget_the_largest_upload_is_throttled(monkeypatch):
    monkeypatch.setattr(http, "MAX_UPLOAD_BYTES", 1_000_000)
    async with serving() as connect:
        largest, _ = await connect(post(b"x" * 900_000)[:-1])
        smaller, writer = await connect(post(b"x" * 200_000)[:-1])
        assert await reply(largest) == (429, b"ThrottlingException\n")
        writer.write(b"x")
        assert (await reply(smaller))[0] == 200


async def test_at_the_connection_limit_an_idle_one_makes_room(monkeypatch, caplog):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 2)
    held, release = asyncio.Event(), asyncio.Event()

    async def hold_the_first(request):
        if not held.is_set():
            held.set()
            await release.wait()
        return http.text("done")

    async with serving(hold_the_first) as connect:
        busy, _ = await connect(post(b""))
        await held.wait()
        idle, _ = await connect()
        newest, _ = await connect(post(b""))
        await assert_closed(idle)
        release.set()
        assert await reply(busy) == await reply(newest) == (200, b"done\n")
        await eventually(lambda: "Closed 1 connections to stay within 2" in caplog.text)


async def large(request):
    return Response(body=b"x" * (16 << 20))


async def test_a_caller_that_reads_no_replies_cannot_pile_up_requests():
    async with serving(large) as connect:
        reader, writer = await connect(post(b""))
        await reader.readuntil(b"\r\n\r\n")
        writer.write(post(b"x" * (1 << 20)) * 48)
        with pytest.raises((TimeoutError, ConnectionError)):
            await asyncio.wait_for(writer.drain(), 0.5)


async def test_a_caller_that_reads_no_replies_counts_as_idle(monkeypatch):
    monkeypatch.setattr(http, "IDLE_SECONDS", 0.05)
    async with serving(large) as connect:
        _, writer = await connect(post(b"") * 2 + post(b"x" * (1 << 20)) * 48)
        with pytest.raises(ConnectionError):
            await asyncio.wait_for(writer.drain(), 10)


async def test_hanging_up_cancels_the_handler():
    seen = []

    async def hold(request):
        try:
            seen.append("started")
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    async with serving(hold) as connect:
        _, writer = await connect(post(b""))
        await eventually(lambda: seen)
        writer.close()
        await eventually(lambda: seen == ["started", "cancelled"])


async def test_a_request_under_way_finishes_before_the_server_does():
    started = asyncio.Event()

    async def slow(request):
        started.set()
        await asyncio.sleep(0.05)
        return http.text("done")

    async with http.listening(slow, "127.0.0.1", 0) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(post(b""))
        await started.wait()
    assert await reply(reader) == (200, b"done\n")
    writer.close()


async def test_a_body_that_is_still_arriving_is_read_before_the_server_ends():
    started, echo = asyncio.Event(), echoing()

    async def noting(request):
        started.set()
        return await echo(request)

    async with http.listening(noting, "127.0.0.1", 0) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(post(b"abcd")[:-2])
        await started.wait()
        asyncio.get_running_loop().call_later(0.05, writer.write, b"cd")
    assert await reply(reader) == (200, b"POST /a?b=c abcd")
    writer.close()
