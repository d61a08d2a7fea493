import asyncio
import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import pytest
from aiohttp import web

from nrt_operator.errors import NrtError
from nrt_operator.service.http_server import HttpLimits, serve

HALF_A_HEAD = b"GET / HTTP/1.1\r\nHost: a\r\n"
WHOLE = HALF_A_HEAD + b"\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
HALF_A_BODY = POST + b"Content-Length: 9\r\n\r\nhalf"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


async def echo(_request, body):
    return web.Response(body=b"[" + body + b"]")


def against(script, handler=echo, **limits):
    async def run():
        async with serve(handler, "127.0.0.1", 0, HttpLimits(body_bytes=10, **limits), fix="") as port:
            writers = []

            async def send(data):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write(data)
                writers.append(writer)
                return reader, writer

            await asyncio.wait_for(script(send), 20)
            for writer in writers:
                writer.close()

    asyncio.run(run())


async def rest(reader):
    """What comes until the server closes the connection."""
    try:
        return await reader.read()
    except ConnectionError:
        return b""


@pytest.mark.parametrize("sent", [b"", HALF_A_HEAD, HALF_A_BODY])
def test_an_unfinished_request_is_cut_off(sent, caplog):
    async def script(send):
        reader, _ = await send(sent)
        assert await rest(reader) == b""

    against(script, request_seconds=0.1)
    assert not caplog.text


def test_a_second_request_that_trickles_in_is_cut_off():
    async def script(send):
        reader, writer = await send(WHOLE)
        await reader.readuntil(b"[]")
        closed = asyncio.create_task(rest(reader))
        writer.write(HALF_A_HEAD + b"X: ")
        while not closed.done():
            writer.write(b"x")
            await asyncio.sleep(0.05)

    against(script, request_seconds=0.5)


def test_a_slow_handler_is_not_cut_off_but_an_idle_connection_is():
    async def slow(request, body):
        await asyncio.sleep(0.8)
        return await echo(request, body)

    async def script(send):
        reader, _ = await send(WHOLE)
        assert (await rest(reader)).endswith(b"[]")

    against(script, slow, request_seconds=0.5, idle_seconds=0.1)


def test_one_connection_too_many_closes_the_longest_waiting_and_never_one_being_answered():
    entered, release = asyncio.Event(), asyncio.Event()

    async def held(request, body):
        if not entered.is_set():
            entered.set()
            await release.wait()
        return await echo(request, body)

    async def script(send):
        busy, _ = await send(WHOLE)
        await entered.wait()
        (waiting, _), (probe, _) = await send(HALF_A_BODY), await send(WHOLE)
        assert await rest(waiting) == b""
        await probe.readuntil(b"[]")
        release.set()
        await busy.readuntil(b"[]")

    against(script, held, connections=2, request_seconds=60)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (POST + b"Content-Length: 10\r\n\r\n0123456789", b"200"),
        (POST + b"Content-Length: 11\r\n\r\n", b"413"),
        (CHUNKED + b"a\r\n0123456789\r\n0\r\n\r\n", b"200"),
        (CHUNKED + b"b\r\n0123456789a\r\n", b"413"),
        (b"GET / HTTP/1.1\r\nno header\r\n\r\n", b"400"),
    ],
)
def test_a_request_is_refused_if_too_large_or_malformed(sent, status, caplog):
    async def script(send):
        reader, _ = await send(sent)
        assert (await reader.readline()).split()[1] == status

    against(script)
    assert not caplog.text


def test_a_port_in_use_is_named_with_the_fix():
    async def run():
        async with (
            serve(echo, "127.0.0.1", 0, HttpLimits(), fix="") as port,
            serve(echo, "127.0.0.1", port, HttpLimits(), fix="change --port"),
        ):
            pass

    with pytest.raises(NrtError, match="Address already in use; change --port"):
        asyncio.run(run())


SERVER = """
import asyncio, resource
from aiohttp import web
from nrt_operator.service.http_server import HttpLimits, serve

async def answer(request, body):
    return web.Response(text="ok")

async def main():
    async with serve(answer, "127.0.0.1", 0, HttpLimits(), fix="") as port:
        print(port, flush=True)
        await asyncio.Future()

resource.setrlimit(resource.RLIMIT_NOFILE, (600, 600))
asyncio.run(main())
"""


def test_more_clients_than_descriptors_do_not_keep_a_probe_out():
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server, ExitStack() as stack:
        stack.callback(server.kill)
        port = int(server.stdout.readline())
        for count in range(700):
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 20)).send(HALF_A_HEAD)
            if count % 50 == 49:
                assert build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=5).read() == b"ok"
        server.kill()
        assert server.stderr.read() == b""
