"""Models that users write."""

import asyncio
import threading
from typing import Annotated, ClassVar
from unittest.mock import patch

import pytest
from pydantic import Field, PrivateAttr, SecretStr, ValidationError, field_validator, model_validator

from chatlane.caches import InMemoryCache
from chatlane.exceptions import IncompleteStreamError, ModelRateLimitError
from chatlane.language_models import (
    LLM,
    BaseChatModel,
    FakeListChatModel,
    FakeMessagesListChatModel,
    GenericFakeChatModel,
    SimpleChatModel,
    generate_from_stream,
)
from chatlane.messages import AIMessage, AIMessageChunk, HumanMessage
from chatlane.output_parsers import StrOutputParser
from chatlane.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, GenerationChunk
from chatlane.rate_limiters import BaseRateLimiter
from tests.support.paths import Recorder


class Shout(BaseChatModel):
    mark: str = "!"
    _threads: list = []

    @property
    def _llm_type(self):
        return "shout"

    def _generate(self, messages, stop=None, **kwargs):
        self._threads.append(threading.current_thread())
        return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[-1].text.upper() + self.mark))])


class Spell(Shout):
    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for letter in messages[-1].text:
            usage = {"input_tokens": 0, "output_tokens": 1, "total_tokens": 1}
            yield ChatGenerationChunk(message=AIMessageChunk(content=letter, usage_metadata=usage))


class Counting(BaseRateLimiter):
    turns = 0

    def acquire(self, *, blocking=True):
        self.turns += 1
        return True

    async def aacquire(self, *, blocking=True):
        return self.acquire()


def test_two_members_give_every_path_and_service(call):
    handler, limiter = Recorder(), Counting()
    model = Shout(cache=InMemoryCache(), rate_limiter=limiter, callbacks=[handler])
    assert [call(model, "a").text, call(model, "a").text] == ["A!", "A!"]
    assert (limiter.turns, handler.names()) == (1, ["chat_model_start", "llm_end"] * 2)
    assert [thread is threading.main_thread() for thread in model._threads] == [not call.name.startswith("a")]


def test_a_blocking_stream_serves_async_callers_too(stream):
    reply = stream(Spell(), "abc")
    assert (reply.text, reply.usage_metadata["output_tokens"]) == ("abc", 3)
    assert generate_from_stream(Spell()._stream([HumanMessage("abc")])).generations[0].text == "abc"


def test_a_finish_signal_can_be_required(stream):
    with pytest.raises(IncompleteStreamError) as caught:
        stream(Spell(require_finish_signal=True), "ab")
    assert caught.value.raw_message.text == "ab"


def test_generate_can_report_tokens(call):
    class Telling(SimpleChatModel):
        _llm_type = "telling"

        def _call(self, messages, stop=None, run_manager=None, **kwargs):
            run_manager.on_llm_new_token("t")
            return "t"

    handler = Recorder()
    call(Telling(callbacks=[handler]), "x")
    assert handler.names() == ["chat_model_start", "llm_new_token", "llm_end"]


@pytest.mark.parametrize("name", ["generate_prompt", "generate", "_generate_with_cache"])
async def test_invoke_honours_an_override(name):
    twin, seen = name.replace("generate", "agenerate"), []

    def noted(method):
        return lambda self, *args, **kwargs: seen.append(method) or getattr(Shout, method)(self, *args, **kwargs)

    handler = Recorder()
    model = type("Overriding", (Shout,), {name: noted(name), twin: noted(twin)})()
    config = {"callbacks": [handler], "tags": ["t"]}
    assert model.invoke("a", config) == await model.ainvoke("a", config) == Shout().invoke("a")
    assert (seen, [details["tags"] for _, details in handler.of("llm_end")]) == ([name, twin], [["t"], ["t"]])


def test_the_cache_key_follows_the_fields_as_they_are_now():
    cache = InMemoryCache()
    model = Shout(cache=cache)
    first = model.invoke("a")
    model.mark = "?"
    other = type("Other", (Shout,), {})(cache=cache)
    assert (first.text, model.invoke("a").text, other.invoke("a").response_metadata) == ("A!", "A?", {})


def test_pydantic_features_are_applied():
    class Checked(Shout):
        limit: ClassVar[int] = 5
        size: int = Field(default=1, gt=0, alias="length")
        words: list[str] = Field(default_factory=list)
        ratio: Annotated[float, Field(le=1)] = 0.5
        token: SecretStr | None = None
        _doubled: int = PrivateAttr(default=0)

        @field_validator("size")
        @classmethod
        def _capped(cls, value):
            return min(value, cls.limit)

        @model_validator(mode="after")
        def _derive(self):
            self._doubled = self.size * 2
            return self

    model = Checked(length="9", mark="?", token="hidden")
    assert (model.size, model._doubled, model.words, model.invoke("a").text) == (5, 10, [], "A?")
    assert model.words is not Checked().words
    assert "hidden" not in repr(model)
    for bad in ({"size": 0}, {"ratio": 2}):
        with pytest.raises(ValidationError):
            Checked(**bad)
    with pytest.raises(TypeError, match="Did you mean 'words'"):
        Checked(word=[])


def test_the_base_class_has_no_tools():
    with pytest.raises(NotImplementedError, match="Shout"):
        Shout().bind_tools([])


def test_completion_model(call):
    class Reverse(LLM):
        def _call(self, prompt, stop=None):
            return prompt[::-1]

    class Streaming(Reverse):
        def _stream(self, prompt, stop=None, run_manager=None, **kwargs):
            return (GenerationChunk(text=letter) for letter in prompt[::-1])

    assert call(Reverse(), "abc") == call(Streaming(), "abc") == "cba"
    assert len(call.chunks(Streaming(), "abc")) == (3 if call.streams else 1)
    assert [row[0].text for row in Reverse().generate(["ab", "cd"]).generations] == ["ba", "dc"]


def test_token_counts():
    model = Shout(custom_get_token_ids=lambda text: [len(word) for word in text.split()])
    assert (model.get_token_ids("a bc"), model.get_num_tokens_from_messages([HumanMessage("a bc")])) == ([1, 2], 3)
    assert Shout().get_token_ids("Hello world") == [15496, 995]


def test_fakes_follow_a_script_and_record(call):
    calling = AIMessage("", tool_calls=[{"name": "f", "args": {"a": "b c"}, "id": "1"}])
    model = GenericFakeChatModel(messages=iter(["one two", calling, ModelRateLimitError("slow")]))
    assert call(model, "a", stop=["."]).text == "one two"
    assert call(model, "b").tool_calls == calling.tool_calls
    with pytest.raises(ModelRateLimitError):
        call(model, "c")
    with pytest.raises(IndexError, match="no reply for call 4"):
        call(model, "d")
    assert model.calls[0] == ([HumanMessage("a")], ["."], {})


def test_list_fakes_cycle():
    assert [chunk.text for chunk in FakeListChatModel(responses=["abc"]).stream("x")] == ["a", "b", "c"]
    model = FakeMessagesListChatModel(responses=[AIMessage("a"), AIMessage("b")])
    assert [model.invoke("x").text for _ in range(3)] == ["a", "b", "a"]


def test_invoke_can_be_patched():
    model = Shout()
    with patch.object(model, "invoke", return_value=AIMessage("patched")):
        assert (model.bind(x=1) | StrOutputParser()).batch(["a", "b"]) == ["patched"] * 2
    assert asyncio.run(model.ainvoke("a")).text == "A!"
