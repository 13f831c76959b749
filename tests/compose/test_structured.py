import json
import pickle
from dataclasses import dataclass
from typing import TypedDict

import pytest
from pydantic import BaseModel

from chatlane.caches import InMemoryCache
from chatlane.exceptions import ModelRefusalError, OutputParserException
from chatlane.language_models import FakeListChatModel, GenericFakeChatModel
from chatlane.messages import AIMessage
from chatlane.output_parsers import (
    JsonOutputKeyToolsParser,
    JsonOutputParser,
    JsonOutputToolsParser,
    PydanticOutputParser,
    PydanticToolsParser,
    StrOutputParser,
)
from tests.support.wires import CHAT, OLLAMA


class City(BaseModel):
    size: int
    name: str


class CityDict(TypedDict):
    size: int
    name: str


@dataclass
class CityData:
    size: int
    name: str


SCHEMA = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["size", "name"],
}
DATA = {"size": 3, "name": "Rio de Janeiro"}
TEXT = json.dumps(DATA)


def answering(wire, method, text, name="City", **fields):
    """What the model says to give `text` by this method. Ollama's forced calls come as text."""
    return (
        wire.says("", ((name, text),), **fields)
        if method == "function_calling" and wire is not OLLAMA
        else wire.says(text, **fields)
    )


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
def test_every_method_on_every_wire(server, wire, call, method):
    server.answer(answering(wire, method, TEXT))
    assert call(wire.model(server).with_structured_output(City, method=method), "hi") == City(**DATA)


@pytest.mark.parametrize(
    ("schema", "expected"), [(CityDict, DATA), (CityData, CityData(**DATA)), (SCHEMA, DATA), (City, City(**DATA))]
)
def test_every_kind_of_schema_is_validated(call, schema, expected):
    model = pickle.loads(
        pickle.dumps(FakeListChatModel(responses=[TEXT, '{"size": "big", "name": "x"}']).with_structured_output(schema))
    )
    assert call(model, "hi") == expected
    with pytest.raises(OutputParserException, match="size"):
        call(model, "hi")


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_objects_grow_as_they_stream(server, stream, method):
    server.answer(answering(CHAT, method, TEXT, "CityDict"))
    seen = stream.chunks(CHAT.model(server).with_structured_output(CityDict, method=method), "hi")
    assert [each.get("name") for each in seen][-4:] == [None, "Rio", "Rio de", "Rio de Janeiro"]


@pytest.mark.parametrize(
    "text",
    [
        f"{TEXT}\nHope that helps!",
        f"```json\n{TEXT}\n```",
        f"Here:\n```\n{TEXT}```\nDone.",
        f'<think>{{"size": 1}} ```x```</think>\n{TEXT}',
        f"Hm.</think>```JSON\n{TEXT}\n```",
    ],
)
def test_fences_and_think_tags_are_tolerated(server, call, text):
    server.answer(CHAT.says(text))
    assert call(CHAT.model(server).with_structured_output(City), "hi") == City(**DATA)


@pytest.mark.parametrize(
    ("text", "cut", "cause"),
    [
        ("I cannot.", False, "not JSON"),
        ("", False, "not JSON"),
        (TEXT[:-3], False, "not JSON"),
        (TEXT[:-3], True, "token limit"),
        (TEXT + TEXT, False, "more follows"),
        ("null", False, "does not match"),
    ],
)
def test_prose_and_cut_replies_raise_with_the_reply(server, wire, call, text, cut, cause):
    server.answer(wire.says(text or " ", cut=cut))
    model = wire.model(server, cache=InMemoryCache())
    with pytest.raises(OutputParserException, match=cause) as caught:
        call(model.with_structured_output(City, method="json_schema"), "hi")
    assert caught.value.raw_message.text.strip() == text
    result = call(model.with_structured_output(City, method="json_schema", include_raw=True), "hi")
    assert (result["raw"].text.strip(), result["parsed"], type(result["parsing_error"])) == (
        text,
        None,
        OutputParserException,
    )
    assert len(server.requests) == 2


def test_prose_in_place_of_a_call(server, call):
    server.answer(CHAT.says("I would rather not."))
    result = call(CHAT.model(server).with_structured_output(City, method="function_calling", include_raw=True), "hi")
    assert (result["raw"].text, result["parsed"]) == ("I would rather not.", None)
    assert isinstance(result["parsing_error"], OutputParserException)


def test_a_refusal(call):
    model = GenericFakeChatModel(messages=[AIMessage("", additional_kwargs={"refusal": "No."})])
    with pytest.raises(ModelRefusalError, match="No"):
        call(model.with_structured_output(City), "hi")


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_retries_show_the_model_its_mistake(server, wire, call, method):
    server.answer(answering(wire, method, '{"size": 3}'), answering(wire, method, TEXT))
    assert call(wire.model(server).with_structured_output(City, method=method, retries=1), "hi") == City(**DATA)
    assert b"name: Field required" in server.requests[1].body


def test_retries_run_out():
    model = FakeListChatModel(responses=["no"])
    with pytest.raises(OutputParserException):
        model.with_structured_output(City, retries=2).invoke("hi")
    assert len(model.calls) == 3


def test_a_chain_caches_only_what_its_parsers_accept(server, call):
    server.answer(CHAT.says("no"), CHAT.says(TEXT))
    chain = (
        CHAT.model(server, cache=InMemoryCache()).with_retry()
        | StrOutputParser()
        | PydanticOutputParser(pydantic_object=City)
    )
    with pytest.raises(OutputParserException):
        call(chain, "hi")
    assert (call(chain, "hi"), call(chain, "hi"), len(server.requests)) == (City(**DATA), City(**DATA), 2)


def test_wrappers_compose_in_any_order_or_raise(server):
    server.answer(CHAT.says(TEXT))
    model = CHAT.model(server)
    wrapped = model.bind(seed=1).with_retry().with_fallbacks([model]).with_config(tags=["t"])
    assert wrapped.bind_tools([CityData]).with_structured_output(City).bind(top_p=0.5).invoke("hi") == City(**DATA)
    assert server.last.keys() >= {"seed", "top_p", "tools", "response_format"}
    model.bind_tools([City], tool_choice="any").bind(seed=2).bind_tools([CityData]).invoke("hi")
    assert (
        [tool["function"]["name"] for tool in server.last["tools"]],
        server.last["seed"],
        "tool_choice" in server.last,
    ) == (["CityData"], 2, False)
    with pytest.raises(ValueError, match="tools is bound"):
        wrapped.bind_tools([CityData]).with_structured_output(City, method="function_calling")
    with pytest.raises(TypeError, match="before with_structured_output"):
        wrapped.with_structured_output(City).bind_tools([CityData])


@pytest.mark.parametrize(
    ("parser", "expected"),
    [
        (JsonOutputToolsParser(return_id=True), [{"type": "City", "args": DATA, "id": "1"}]),
        (JsonOutputKeyToolsParser(key_name="City", first_tool_only=True), DATA),
        (JsonOutputKeyToolsParser(key_name="Other"), []),
        (PydanticToolsParser(tools=[City]), [City(**DATA)]),
    ],
)
def test_tool_parsers(call, parser, expected):
    model = GenericFakeChatModel(messages=[AIMessage("", tool_calls=[{"name": "City", "args": DATA, "id": "1"}])])
    assert call(model | parser | (lambda whole: {"whole": whole}), "hi") == {"whole": expected}


def test_json_parser(call):
    model = FakeListChatModel(responses=['[1, {"a": "line\nbreak ```"}]', '{"a": 1'])
    assert call(model | JsonOutputParser() | (lambda whole: {"whole": whole}), "hi") == {
        "whole": [1, {"a": "line\nbreak ```"}]
    }
    with pytest.raises(OutputParserException):
        call(model | JsonOutputParser(), "hi")
    assert '"size"' in JsonOutputParser(pydantic_object=City).get_format_instructions()


def test_a_long_object_is_not_read_again_for_every_chunk():
    text = json.dumps({"words": ["word"] * 20_000})
    seen = list((GenericFakeChatModel(messages=[text]) | JsonOutputParser()).stream("hi"))
    assert (len(seen) < 400, seen[-1]) == (True, json.loads(text))
