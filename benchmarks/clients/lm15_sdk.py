import json

import lm15

from benchmarks.data import QUESTION, history, tools

CLASSES = {
    "openai-chat": "OpenAIChatLM",
    "openai-responses": "OpenAILM",
    "anthropic": "AnthropicLM",
    "gemini": "GeminiLM",
}


def model(url, prefix=""):
    return getattr(lm15, prefix + CLASSES[url.split("/")[3]])(api_key="key", base_url=url)


def asked():
    return lm15.Request("demo", (lm15.Message.user(QUESTION),))


def invoke(url):
    chat = model(url)
    return lambda: chat.complete(asked()).text


def ainvoke(url):
    chat = model(url, "Async")

    async def call():
        return (await chat.complete(asked())).text

    return call


def message(row):
    if calls := row.get("tool_calls"):
        return lm15.Message.assistant(
            [lm15.ToolCallPart(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]
        )
    if row["role"] == "tool":
        return lm15.Message.tool(row["tool_call_id"], row["content"])
    return getattr(lm15.Message, row["role"])(row["content"])


def agent(url):
    chat, conversation = model(url), tuple(map(message, history(200)))
    defined = tuple(lm15.FunctionTool(**tool["function"]) for tool in tools(20))
    return lambda: chat.complete(lm15.Request("demo", conversation, tools=defined)).text


def stream(url):
    chat = model(url)
    return lambda: "".join(
        [event.delta.text for event in chat.stream(asked()) if event.type == "delta" and event.delta.type == "text"]
    )


def astream(url):
    chat = model(url, "Async")

    async def call():
        return "".join(
            [
                event.delta.text
                async for event in chat.stream(asked())
                if event.type == "delta" and event.delta.type == "text"
            ]
        )

    return call
