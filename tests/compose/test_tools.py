import asyncio
import pickle
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, NotRequired, TypedDict
from unittest.mock import patch

import jsonschema
import pytest
from pydantic import BaseModel, Field, ValidationError, v1

from chatlane.language_models import GenericFakeChatModel
from chatlane.messages import AIMessage, AIMessageChunk, ToolMessage
from chatlane.runnables import RunnableConfig
from chatlane.tools import (
    BaseTool,
    StructuredTool,
    ToolException,
    arun_tools,
    convert_to_json_schema,
    convert_to_openai_tool,
    run_tools,
    tool,
    tool_example_to_messages,
)
from tests.support.paths import Recorder
from tests.support.wires import CHAT

PARAMETERS = {
    "type": "object",
    "properties": {"title": {"type": "string", "description": "Its name."}},
    "required": ["title"],
}


def function(title: str):
    """Find a book.

    Args:
        title: Its name.
    """


def annotated(title: Annotated[str, "Its name."], config: RunnableConfig):
    """Find a book."""


class Model(BaseModel):
    """Find a book."""

    title: str = Field(description="Its name.")


class Old(v1.BaseModel):
    """Find a book."""

    title: str = v1.Field(description="Its name.")


class Typed(TypedDict):
    """Find a book."""

    title: Annotated[str, ..., "Its name."]


@dataclass
class Data:
    """Find a book."""

    title: Annotated[str, "Its name."]


class Subclass(BaseTool):
    name: str = "subclass"
    description: str = "Find a book."

    def _run(self, title: Annotated[str, "Its name."], run_manager=None):
        return title


DESCRIBED = {"name": "find", "description": "Find a book."}


@pytest.mark.parametrize(
    "source",
    [
        *(function, annotated, Model, Old, Typed, Data, Subclass(), tool(function)),
        {"type": "function", "function": {**DESCRIBED, "parameters": PARAMETERS}},
        {**DESCRIBED, "parameters": PARAMETERS},
        {**DESCRIBED, "input_schema": PARAMETERS},
        {"title": "find", "description": "Find a book.", **PARAMETERS},
    ],
)
def test_every_kind_of_description_gives_the_same_tool(source):
    made = convert_to_openai_tool(source)["function"]
    assert made == {
        "name": getattr(source, "name", getattr(source, "__name__", "find")),
        "description": "Find a book.",
        "parameters": PARAMETERS,
    }


class Address(BaseModel):
    city: str = Field(min_length=2)
    floor: int = 1


class Tree(BaseModel):
    label: Literal["a", "b"]
    home: Address | None = None
    office: Address = Field(description="Where it works.")
    children: list["Tree"] = []


class TypedTree(TypedDict):
    label: Literal["a", "b"]
    office: Address
    home: Annotated[Address | None, None, "Where it lives."]
    children: NotRequired[list["TypedTree"]]


@pytest.mark.parametrize("source", [Tree, TypedTree])
def test_nested_optional_and_recursive_schemas_keep_their_meaning(source):
    leaf = {"label": "a", "office": {"city": "Oslo"}}
    plain = jsonschema.Draft202012Validator(convert_to_json_schema(source))
    assert plain.is_valid({**leaf, "children": [{**leaf, "children": [leaf]}]})
    assert not plain.is_valid({**leaf, "children": [{**leaf, "children": [{**leaf, "label": "c"}]}]})
    full = {"label": "a", "office": {"city": "Oslo", "floor": None}, "home": None, "children": None}
    strict = jsonschema.Draft202012Validator(convert_to_json_schema(source, strict=True))
    assert strict.is_valid({**full, "children": [full]})
    assert not any(
        map(strict.is_valid, (leaf, {**full, "more": 1}, {**full, "office": None}, {**full, "children": [leaf]}))
    )
    parsed = (
        GenericFakeChatModel(messages=[{**full, "children": [full]}])
        .with_structured_output(source, strict=True)
        .invoke("x")
    )
    assert dict(dict(parsed)["children"][0])["office"] == Address(city="Oslo", floor=1)


def test_strict_mode_refuses_what_it_cannot_say():
    def tally(counts: dict[str, int]): ...

    with pytest.raises(ValueError, match="an object takes any keys"):
        convert_to_openai_tool(tally, strict=True)


def test_shared_definitions_do_not_explode():
    def level(below):
        return {"type": "object", "properties": dict.fromkeys("ab", below)}

    definitions = {f"d{n}": level({"$ref": f"#/$defs/d{n + 1}"}) for n in range(40)} | {"d40": {"type": "string"}}
    assert len(str(convert_to_json_schema({"$ref": "#/$defs/d0", "$defs": definitions}))) < 200_000


@tool
def book(day: date, nights: int = 2, json: bool = False) -> dict:
    """Book a room."""
    if nights > 30:
        raise ToolException("Too long.")
    return {"from": day, "nights": nights, "città": json}


def calling(*calls):
    return AIMessage(
        "", tool_calls=[{"name": name, "args": args, "id": str(n)} for n, (name, args) in enumerate(calls)]
    )


def test_a_tool_validates_and_answers(call):
    assert call(book, {"day": "2030-01-02", "json": True}) == {"from": date(2030, 1, 2), "nights": 2, "città": True}
    request = calling(("book", {"day": "2030-01-02", "nights": None})).tool_calls[0]
    assert call(book, request) == ToolMessage(
        '{"from": "2030-01-02", "nights": 2, "città": false}', tool_call_id="0", name="book"
    )
    with pytest.raises(ValidationError):
        call(book, {"day": "soon"})


def test_tool_options():
    @tool("look_up", response_format="content_and_artifact", handle_tool_error="Sorry.")
    async def look(word: str, config: RunnableConfig):
        """Look a word up."""
        if not word:
            raise ToolException
        return word, config["tags"]

    found, missing = (
        look.invoke(request, {"tags": ["t"]}) for request in calling(("", {"word": "a"}), ("", {"word": ""})).tool_calls
    )
    assert (found.name, found.content, found.artifact, missing.content, missing.status) == (
        "look_up",
        "a",
        ["t"],
        "Sorry.",
        "error",
    )
    assert Subclass().invoke("plain") == "plain"
    with pytest.raises(ValueError, match="needs a docstring"):
        tool(lambda: None)


def test_the_model_gets_all_of_a_docstring():
    def delete(user: str):
        """Delete a user.

        Args:
            user: Their id,
                in full.

        Never call this without confirmation.
        """

    made = convert_to_openai_tool(delete)["function"]
    assert made["description"] == "Delete a user.\n\nNever call this without confirmation."
    assert made["parameters"]["properties"]["user"]["description"] == "Their id, in full."


def test_a_tools_function_can_be_patched():
    with patch.object(book, "func", lambda **arguments: "patched"):
        assert book.run({"day": "2030-01-02"}) == "patched"
    assert book.run({"day": "2030-01-02"})["nights"] == 2


def test_tools_pickle():
    assert pickle.loads(pickle.dumps(book)) is book
    assert pickle.loads(pickle.dumps(StructuredTool.from_function(function))).args == PARAMETERS["properties"]


@pytest.fixture(params=["run_tools", "arun_tools"])
def run(request):
    return run_tools if request.param == "run_tools" else lambda *args: asyncio.run(arun_tools(*args))


def test_every_call_gets_an_answer_that_the_model_can_act_on(run):
    reply = calling(
        ("book", {"day": "2030-01-02"}), ("cook", {}), ("book", {}), ("book", {"day": "2030-01-02", "nights": 99})
    )
    reply.invalid_tool_calls = [{"name": "book", "args": "{", "id": "4", "error": "It was cut."}]
    results = run(reply, [book])
    assert [(result.tool_call_id, result.status) for result in results] == [
        ("0", "success"),
        *[(id, "error") for id in "1234"],
    ]
    for result, words in zip(
        results[1:], ["The tools are: book", "day: Field required", "Too long.", "It was cut."], strict=True
    ):
        assert words in result.content


def test_calls_run_concurrently_under_the_config(run):
    both, handler = threading.Barrier(2, timeout=20), Recorder()

    def meet(n: int):
        return (both.wait(), n)[1]

    results = run(calling(("meet", {"n": 1}), ("meet", {"n": 2})), [meet], {"callbacks": [handler]})
    assert ([result.content for result in results], sorted(handler.names())) == (
        ["1", "2"],
        ["tool_end"] * 2 + ["tool_start"] * 2,
    )


def test_partial_arguments_never_run_and_bugs_are_raised(run):
    def divide(by: int):
        return 1 / by

    partial = AIMessageChunk("", tool_call_chunks=[{"name": "divide", "args": '{"by": 1', "id": "1", "index": 0}])
    assert run(partial, [divide])[0].status == "error"
    with pytest.raises(ZeroDivisionError):
        run(calling(("divide", {"by": 0})), [divide])


@pytest.mark.parametrize(
    ("tools", "options", "cause"),
    [
        ([book], {"tool_choice": "cook"}, "the tools are"),
        ([], {"tool_choice": "any"}, "at least one tool"),
        ([book, {"name": "book"}], {}, "two different tools"),
        ([PARAMETERS], {}, "'title'"),
        (book, {}, "list of tools"),
        ([3], {}, "not int"),
    ],
)
def test_bad_tools_name_the_cause(server, tools, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        CHAT.model(server).bind_tools(tools, **options)


def test_examples_are_valid_history(server):
    server.answer(CHAT.says())
    CHAT.model(server).invoke(tool_example_to_messages("Find it.", [Model(title="T")], ai_response="Done."))
    assert [row["role"] for row in server.last["messages"]] == ["user", "assistant", "tool", "assistant"]
