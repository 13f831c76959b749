"""liter-llm, which is async throughout."""

import json

import liter_llm
from liter_llm._internal_bindings import ChatCompletionRequest

from benchmarks.data import ASKED, agent_step


def requests(asked):
    """Makes a request for each call, from messages and tools that are built once, as for the other clients."""
    built = ChatCompletionRequest.from_json(json.dumps(asked))
    messages, defined = built.messages, built.tools
    return lambda: ChatCompletionRequest(model="demo", messages=messages, tools=defined)


def ainvoke(url, asked=ASKED):
    client, request = liter_llm.create_client("key", url), requests(asked)

    async def call():
        return str((await client.chat(request())).choices[0].message.content)

    return call


def agent(url):
    return ainvoke(url, agent_step())


def astream(url):
    client, request = liter_llm.create_client("key", url), requests(ASKED)

    async def call():
        chunks = client.chat_stream(request())
        return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])

    return call


invoke, stream = ainvoke, astream
