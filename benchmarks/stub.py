"""A loopback vendor that costs the client nothing extra. It prints its port, and serves until its input closes.

A path is /WIRE/KIND/SIZE/...: KIND is "text", "json" (an object as text), "call" (a tool call) or "live" (text, one
event to a packet), and SIZE is the number of chunks.
"""

import asyncio
import json
import re
import ssl
import sys
from functools import cache

from benchmarks.data import reply_text
from tests.support.wires import WIRES, Say

#: The time between a live stream's events: enough for the slowest client to read them one at a time.
PACE = 0.015
#: Fields that OpenAI sends, and that some clients insist on.
USUAL = {
    "service_tier": "default",
    "system_fingerprint": "fp_44709d6fcb",
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
}


def dressed(body, kind):
    if isinstance(body, dict) and "choices" in body:
        body |= USUAL | {"object": kind}
        body["choices"] = [{"logprobs": None, "finish_reason": None, **choice} for choice in body["choices"]]
    elif isinstance(body, dict) and body.get("type") == "message":
        body["role"] = "assistant"
    return body


@cache
def response(wire, kind, size, streams):
    text = reply_text(kind, int(size))
    say = Say("", (("tool_0", text),)) if kind == "call" else Say(text)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\n" % (b"text/event-stream" if streams else b"application/json")
    if not streams:
        body = json.dumps(dressed(WIRES[wire].whole(say), "chat.completion")).encode()
        return [head + b"content-length: %d\r\n\r\n%s" % (len(body), body)]
    frames = [WIRES[wire].frame(dressed(event, "chat.completion.chunk")) for event in WIRES[wire].events(say)]
    frames = frames if kind == "live" else [b"".join(frames)]
    parts = [b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames]
    parts[0] = head + b"transfer-encoding: chunked\r\n\r\n" + parts[0]
    parts[-1] += b"0\r\n\r\n"
    return parts


class Stub(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.held, self.needed = transport, bytearray(), None

    def data_received(self, data):
        self.held += data
        if self.needed is None and (end := self.held.find(b"\r\n\r\n")) >= 0:
            self.needed = end + 4 + int(re.search(rb"(?i)content-length: *(\d+)", self.held[:end])[1])
        if self.needed is not None and len(self.held) >= self.needed:
            request, self.held, self.needed = self.held, bytearray(), None
            path = request[: request.index(b"\r\n")].split()[1].decode()
            streams = "streamGenerate" in path or b'"stream":true' in request or b'"stream": true' in request
            self.send(response(*path.split("/")[1:4], streams), 0)

    def send(self, parts, place):
        if not self.transport.is_closing():
            self.transport.write(parts[place])
            if place + 1 < len(parts):
                asyncio.get_running_loop().call_later(PACE, self.send, parts, place + 1)


async def main(certificate):
    loop, context = asyncio.get_running_loop(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    servers = [await loop.create_server(Stub, "127.0.0.1", 0, backlog=4096, ssl=tls) for tls in (None, context)]
    print(*[server.sockets[0].getsockname()[1] for server in servers], flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main(sys.argv[1]))
