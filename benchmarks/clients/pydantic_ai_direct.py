"""pydantic-ai's direct model requests, which skip its agent. It is async throughout."""

from pydantic_ai import messages as m
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolDefinition

from benchmarks.data import QUESTION, history, tools


def model(url):
    return OpenAIChatModel("demo", provider=OpenAIProvider(base_url=url, api_key="key"))


def ainvoke(url, conversation=None, **options):
    chat = model(url)

    async def call():
        return (await model_request(chat, conversation or [m.ModelRequest.user_text_prompt(QUESTION)], **options)).text

    return call


def message(row):
    if calls := row.get("tool_calls"):
        return m.ModelResponse(
            [m.ToolCallPart(c["function"]["name"], c["function"]["arguments"], c["id"]) for c in calls]
        )
    if row["role"] == "tool":
        return m.ModelRequest([m.ToolReturnPart("tool", row["content"], row["tool_call_id"])])
    return (
        m.ModelRequest.user_text_prompt(row["content"])
        if row["role"] == "user"
        else m.ModelResponse([m.TextPart(row["content"])])
    )


def agent(url):
    functions = [tool["function"] for tool in tools(20)]
    defined = [
        ToolDefinition(name=f["name"], description=f["description"], parameters_json_schema=f["parameters"])
        for f in functions
    ]
    return ainvoke(
        url, [*map(message, history(200))], model_request_parameters=ModelRequestParameters(function_tools=defined)
    )


def astream(url):
    chat = model(url)

    async def call():
        async with model_request_stream(chat, [m.ModelRequest.user_text_prompt(QUESTION)]) as events:
            async for _ in events:
                pass
            return events.get().text

    return call


invoke, stream = ainvoke, astream
