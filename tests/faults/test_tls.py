"""TLS, proxies, and a real HTTP/2 server."""

import asyncio
import json
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
import trustme
from hypercorn.asyncio import serve
from hypercorn.config import Config

from chatlane.exceptions import ModelConnectionError
from tests.faults.test_host_program import FORKING, script, together
from tests.support.server import Server, eventually
from tests.support.wires import CHAT, Say

AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1")


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


@pytest.fixture
def secure():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    CERTIFICATE.configure_cert(context)
    server = Server(context)
    server.answer(CHAT.echo)
    yield server
    server.close()


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_a_bad_certificate_gets_no_request(secure, wire, call, fault, request):
    if fault == "wrong name":
        request.getfixturevalue("trusted")
    with pytest.raises(ModelConnectionError, match=r"SSL|certificate") as caught:
        call(wire.model(secure.url.replace("127.0.0.1", "localhost") if fault == "wrong name" else secure), "hi")
    assert (caught.value.is_retryable, secure.requests) == (False, [])


def test_forked_children_leave_the_parents_tls_alone(secure, trusted):
    subprocess.run(script(CHAT, secure.url, FORKING), check=True, timeout=60)
    assert len({request.connection for request in secure.requests if CHAT.question(request) == "parent"}) == 2


async def test_a_slow_first_reply_over_http_1_holds_nobody_up(server, secure, trusted):
    server.answer(CHAT.says())
    await CHAT.model(server).abatch(["handles that have been used before"] * 16)
    together(secure, CHAT, 20)
    assert len(await asyncio.gather(*[CHAT.model(secure, max_retries=0).ainvoke("hi") for _ in range(20)])) == 20


@pytest.fixture
def proxy(secure):
    """Tunnels to `secure` alone, and notes what it was asked for."""
    listener, asked = socket.create_server(("127.0.0.1", 0)), []

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def run():
        with suppress(OSError):
            client, _ = listener.accept()
            with client, socket.create_connection(("127.0.0.1", secure.port)) as upstream:
                asked.append(client.recv(65536).decode())
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=copy, args=(upstream, client), daemon=True).start()
                copy(client, upstream)

    threading.Thread(target=run, daemon=True).start()
    with listener:
        yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", asked=asked)


@pytest.mark.parametrize("setting", ["proxy=", "HTTPS_PROXY", "NO_PROXY"])
def test_proxies(secure, trusted, proxy, call, setting, monkeypatch):
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    if setting != "proxy=":
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    if setting == "NO_PROXY":
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert call(CHAT.model(secure, proxy=proxy.url if setting == "proxy=" else None), "hi").text == "hi"
    assert [request.split()[0] for request in proxy.asked] == ["CONNECT"] * (setting != "NO_PROXY")
    assert "Bearer" not in "".join(proxy.asked)


@pytest.fixture
def http2(trusted, tmp_path):
    """Hypercorn. It echoes; "wait N" first waits for N such requests, and "hang" streams one word and waits."""
    state = SimpleNamespace(versions=set(), clients=set(), waiting=0, left=0)
    everyone, stop = asyncio.Event(), threading.Event()

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        state.versions.add(scope["http_version"])
        state.clients.add(scope["client"])
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message.get("more_body")
        request = json.loads(body)
        question = request["messages"][-1]["content"]
        if question.startswith("wait"):
            state.waiting += 1
            if state.waiting == int(question.split()[1]):
                everyone.set()
            await everyone.wait()
        await send({"type": "http.response.start", "status": 200})
        frames = (
            CHAT.frames(Say(question)) if request.get("stream") else [json.dumps(CHAT.whole(Say(question))).encode()]
        )
        for frame in CHAT.opening() if question == "hang" else frames:
            await send({"type": "http.response.body", "body": frame, "more_body": True})
        if question == "hang":
            await receive()
            state.left += 1
        else:
            await send({"type": "http.response.body"})

    listener, config = socket.create_server(("127.0.0.1", 0)), Config()
    state.url = f"https://127.0.0.1:{listener.getsockname()[1]}"
    CERTIFICATE.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    config.certfile = config.keyfile = str(tmp_path / "server.pem")
    config.bind, config.graceful_timeout, config.errorlog = [f"fd://{listener.detach()}"], 0, None

    async def run():
        # As it shuts down, it objects to clients that keep their connections.
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        with suppress(TimeoutError, ssl.SSLError):
            await serve(app, config, shutdown_trigger=lambda: asyncio.to_thread(stop.wait))

    threading.Thread(target=asyncio.run, args=(run(),), daemon=True).start()
    yield state
    stop.set()


def test_http2_on_every_path(http2, call):
    question = "long " * 2000 + "x" * 200_000
    assert (call(CHAT.model(http2.url), question).text, http2.versions) == (question, {"2"})


async def test_200_concurrent_calls_share_few_http2_connections(http2):
    model, questions = CHAT.model(http2.url, max_retries=0), [f"wait 200 {n}" for n in range(200)]

    async def ask(number, question):
        return (
            "".join([chunk.text async for chunk in model.astream(question)])
            if number % 2
            else (await model.ainvoke(question)).text
        )

    assert await asyncio.gather(*[ask(*pair) for pair in enumerate(questions)]) == questions
    assert len(http2.clients) <= 4


def test_concurrent_threads_over_http2(http2):
    questions = [f"wait 20 {n}" for n in range(20)]
    with ThreadPoolExecutor(20) as pool:
        assert [reply.text for reply in pool.map(CHAT.model(http2.url).invoke, questions)] == questions


async def test_leaving_an_http2_stream_tells_the_server_and_spares_the_others(http2):
    model = CHAT.model(http2.url)
    for _ in model.stream("hang"):
        break
    assert eventually(lambda: http2.left == 1)
    for others in (0, 1):
        waiting = [asyncio.create_task(model.ainvoke("wait 2 a")) for _ in range(others)]
        chunks = model.astream("hang")
        await anext(chunks)
        await chunks.aclose()
        assert await asyncio.to_thread(eventually, lambda others=others: http2.left == 2 + others)
    assert ((await model.ainvoke("wait 2 b")).text, (await waiting[0]).text) == ("wait 2 b", "wait 2 a")
