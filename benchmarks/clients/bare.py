"""The floor: libcurl and a minimal decoder, with no messages, checks, retries or timeouts."""

import msgspec
import pycurl

from benchmarks.data import ASKED, agent_step

Part = msgspec.defstruct("Part", [("content", str | None, None)])
Choice = msgspec.defstruct("Choice", [("message", Part | None, None), ("delta", Part | None, None)])
decode = msgspec.json.Decoder(msgspec.defstruct("Body", [("choices", list[Choice])])).decode


def handle(url):
    easy = pycurl.Curl()
    easy.setopt(pycurl.URL, f"{url}/chat/completions")
    easy.setopt(pycurl.HTTPHEADER, ["authorization: Bearer key", "content-type: application/json", "Expect:"])
    return easy


def load(easy, asked, write):
    easy.setopt(pycurl.POSTFIELDS, msgspec.json.encode(asked))
    easy.setopt(pycurl.WRITEFUNCTION, write)


def whole(body):
    return decode(body).choices[0].message.content


def deltas(body):
    events = [decode(event[6:]).choices for event in body.split(b"\n\n") if event.startswith(b"data: {")]
    return "".join([choices[0].delta.content or "" for choices in events if choices])


def invoke(url, asked=ASKED, read=whole):
    easy = handle(url)

    def call():
        parts = []
        load(easy, asked, parts.append)
        easy.perform()
        return read(b"".join(parts))

    return call


def agent(url):
    return invoke(url, agent_step())


def stream(url):
    return invoke(url, ASKED | {"stream": True}, deltas)


def ainvoke(url, streams=False):
    import asyncio

    multi, spare = pycurl.AsyncCurlMulti(), []
    multi.setopt(pycurl.M_MAXCONNECTS, 1024)

    async def call():
        easy, parts, arrived = spare.pop() if spare else handle(url), [], asyncio.Queue() if streams else None
        load(easy, ASKED | {"stream": streams}, arrived.put_nowait if streams else parts.append)
        done = multi.add_handle(easy)
        if streams:  # each packet reaches the calling task, as it must in any client
            done.add_done_callback(lambda _: arrived.put_nowait(b""))
            while packet := await arrived.get():
                parts.append(deltas(packet))
        await done
        spare.append(easy)
        return "".join(parts) if streams else whole(b"".join(parts))

    return call


def astream(url):
    return ainvoke(url, streams=True)
