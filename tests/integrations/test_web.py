import json
import os
import socket
import sys

import httpx
import pytest

from chatlane.messages import AIMessage, AIMessageChunk
from tests.support.programs import running
from tests.support.server import HANG, Reply, eventually
from tests.support.wires import CHAT

BODY = {"messages": [{"role": "system", "content": "s"}, {"type": "human", "content": "hi"}]}


@pytest.fixture
def client(server):
    """A client of the example, under real uvicorn."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "examples.chat_server:app", "--fd", str(listener.fileno())]
        env = os.environ | {"CHATLANE_MODEL": "openai:demo", "OPENAI_BASE_URL": server.url}
        with running(command, env=env, pass_fds=[listener.fileno()]):
            yield httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=30)


def test_messages_are_request_and_response_fields(server, client):
    server.answer(CHAT.says("Hi.", (("f", '{"a": 1}'),)))
    reply = AIMessage.model_validate(client.post("/chat", json=BODY).json())
    assert (reply.text, reply.tool_calls[0]["args"], len(server.last["messages"])) == ("Hi.", {"a": 1}, 2)
    assert client.post("/chat", json={"messages": [{"role": "tool", "content": "x"}]}).status_code == 422
    assert "HumanMessage" in json.dumps(client.get("/openapi.json").json())


def test_a_disconnect_closes_the_upstream_call(server, client):
    server.answer(Reply([*CHAT.opening(), HANG]))
    with client.stream("POST", "/chat/stream", json=BODY) as response:
        lines = response.iter_lines()
        assert (AIMessageChunk.model_validate_json(next(lines).removeprefix("data: ")).text, server.open) == (
            "Hello",
            1,
        )
    assert eventually(lambda: not server.open)
