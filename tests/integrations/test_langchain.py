import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core import messages as theirs
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from chatlane import run_tools
from chatlane.integrations.langchain import as_langchain
from tests.support.wires import CHAT, OLLAMA

CALL = (("weather", '{"city": "Oslo"}'),)


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    if not city:
        raise ToolException("Which city?")
    return f"Sunny in {city}."


class Report(BaseModel):
    sky: str


def run(call, agent, text):
    """The final state, and the tokens if the path streams."""
    input, config = {"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}}
    outputs = call.chunks(agent, input, config, **({"stream_mode": "messages"} if call.streams else {}))
    tokens = (
        [chunk.text for chunk, _ in outputs if isinstance(chunk, theirs.AIMessageChunk) and chunk.text]
        if call.streams
        else None
    )
    return agent.get_state(config).values, tokens


def test_an_agent_runs_tools_streams_and_remembers(server, wire, call):
    server.answer(wire.says("Let me see.", CALL, "Private thought."), wire.says("It is sunny."))
    agent = create_agent(as_langchain(wire.model(server)), [weather], checkpointer=InMemorySaver())
    state, tokens = run(call, agent, "Weather?")
    assert [message.text for message in state["messages"]] == [
        "Weather?",
        "Let me see.",
        "Sunny in Oslo.",
        "It is sunny.",
    ]
    assert tokens in (None, ["Let", " me", " see.", "It", " is", " sunny."])
    run(call, agent, "Again?")
    sent = server.requests[-1].body
    assert [sent.count(words) for words in (b"Private thought.", b"Let me see.", b"Sunny in Oslo.", b"Again?")] == [
        1
    ] * 4


@pytest.mark.parametrize("native", [False, True])
def test_response_format(server, wire, call, native):
    text = '{"sky": "blue"}'
    server.answer(wire.says(text) if native or wire is OLLAMA else wire.says("", (("Report", text),)))
    model = as_langchain(wire.model(server, profile={"structured_output": native}))
    state, _ = run(call, create_agent(model, response_format=Report, checkpointer=InMemorySaver()), "Sky?")
    assert state["structured_response"] == Report(sky="blue")


def test_a_cut_call_stays_invalid_in_langchain(server):
    server.answer(CHAT.says("", (("pay", '{"amount": 10'),), cut=True))
    first, *rest = as_langchain(CHAT.model(server).with_retry()).stream("hi")
    assert ((first + rest).tool_calls, len((first + rest).invalid_tool_calls)) == ([], 1)


def test_our_models_take_langchains_objects(server):
    server.answer(CHAT.says("", (*CALL, ("weather", '{"city": ""}'), ("weather", "{}"))))
    model = CHAT.model(server).bind_tools([weather])
    reply = model.invoke(ChatPromptTemplate([("system", "s"), ("user", "{q}")]).invoke({"q": "hi"}))
    results = run_tools(reply, [weather])
    assert [(result.status, result.content[:14]) for result in results] == [
        ("success", "Sunny in Oslo."),
        ("error", "Error: Which c"),
        ("error", "Error: bad arg"),
    ]
    history = [
        theirs.HumanMessage("hi"),
        theirs.AIMessage("", tool_calls=reply.tool_calls[:1]),
        theirs.ToolMessage("ok", tool_call_id="call_0"),
    ]
    asyncio.run(model.ainvoke(history))
    assert json.loads(server.last["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}
    assert server.last["tools"][0]["function"]["parameters"]["required"] == ["city"]
