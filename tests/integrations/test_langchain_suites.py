"""LangChain's own suites for chat models, run on the adapter against a loopback server.

Three tests skip themselves: the adapter takes no settings from the environment (the model inside does), it is not
serializable by LangChain's `load` (chatlane revives no objects from data), and there are no VCR cassettes to time.
"""

import json

import httpx
import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from chatlane import ChatOpenAI
from chatlane.integrations.langchain import ChatlaneModel, as_langchain
from tests.support.server import Reply, Server, json_reply
from tests.support.wires import CHAT, Say, example


def play_a_model(request):
    body = request.json
    if body["model"] != "demo" and not body.get("stream"):
        return json_reply(CHAT.whole(Say()) | {"model": body["model"]})
    if body["model"] != "demo":
        return Reply([frame.replace(b"demo-1", body["model"].encode()) for frame in CHAT.frames(Say())])
    if form := body.get("response_format"):
        return CHAT.says(
            json.dumps(
                example(form["json_schema"]["schema"]) if "json_schema" in form else {"setup": "x", "punchline": "x"}
            )
        )
    if body.get("tools") and (body["messages"][-1]["role"] != "tool" or "tool_choice" in body):
        function = body["tools"][-1]["function"]
        if isinstance(choice := body.get("tool_choice"), dict):
            function = next(
                tool["function"] for tool in body["tools"] if tool["function"]["name"] == choice["function"]["name"]
            )
        return CHAT.says("", ((function["name"], json.dumps(example(function["parameters"]))),))
    return CHAT.says()


@pytest.fixture(scope="module", autouse=True)
def _loopback():
    server = Server()
    server.answer(play_a_model)
    Adapter.url = server.url
    yield
    server.close()


class Adapter:
    url = None
    chat_model_class = ChatlaneModel
    has_tool_choice = supports_json_mode = supports_image_inputs = supports_anthropic_inputs = True
    supports_image_tool_message = supports_pdf_inputs = supports_pdf_tool_message = supports_audio_inputs = True
    model_override_value = "other"

    @pytest.fixture(autouse=True)
    def _no_downloads(self, monkeypatch):
        """The suites fetch their sample media from the internet. The loopback model takes any bytes."""
        monkeypatch.setattr(
            httpx, "get", lambda url, **_: httpx.Response(200, content=b"media", request=httpx.Request("GET", url))
        )

    @pytest.fixture
    def model(self, request):
        settings = {**self.standard_chat_model_params, **getattr(request, "param", {})}
        return as_langchain(ChatOpenAI(model="demo", base_url=self.url, **settings))

    @property
    def chat_model_params(self):
        return {"inner": ChatOpenAI(model="demo", base_url=self.url)}


class TestUnit(Adapter, ChatModelUnitTests):
    pass


class TestIntegration(Adapter, ChatModelIntegrationTests):
    pass
