"""The openai package. litellm shares these calls, so the package is imported only where it is used."""

from benchmarks.data import ASKED, agent_step


def creator(url):
    from openai import OpenAI

    return OpenAI(base_url=url, api_key="key").chat.completions.create


def acreator(url):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=url, api_key="key").chat.completions.create


def invoke(url, creator=creator, asked=ASKED):
    create = creator(url)
    return lambda: create(**asked).choices[0].message.content


def agent(url, creator=creator):
    return invoke(url, creator, agent_step())


def ainvoke(url, creator=acreator):
    create = creator(url)

    async def call():
        return (await create(**ASKED)).choices[0].message.content

    return call


def stream(url, creator=creator):
    create = creator(url)
    return lambda: "".join([c.choices[0].delta.content or "" for c in create(**ASKED, stream=True) if c.choices])


def astream(url, creator=acreator):
    create = creator(url)

    async def call():
        return "".join(
            [c.choices[0].delta.content or "" async for c in await create(**ASKED, stream=True) if c.choices]
        )

    return call
