"""50,000 mixed calls, 500 at a time, a tenth of them faulted. The client is a process of its own, to be measured."""

import json
import random
import resource
import subprocess
import sys

import pytest

from tests.support.server import DROP, HANG, RESET, Reply, json_reply
from tests.support.wires import WIRES

CLIENT = """
import asyncio, gc, json, os, resource, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from chatlane.exceptions import ModelError
from tests.support.paths import PATHS
from tests.support.wires import WIRES

resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
models = [wire.model(f"{sys.argv[1]}/{wire.name}", timeout=3) for wire in WIRES.values()]
tally, threads = {"answered": 0, "failed": 0, "wrong": 0}, ThreadPoolExecutor(100)

async def ask(number):
    model, question = models[number % 5], f"question {number} here"
    if number % 23 < 2:
        reply = await asyncio.get_running_loop().run_in_executor(threads, PATHS[2 * (number % 23)], model, question)
        return reply.text == question
    if number % 2:
        return (await model.ainvoke(question)).text == question
    return "".join([chunk.text async for chunk in model.astream(question)]) == question

async def worker(numbers):
    for number in numbers:
        try:
            tally["answered" if await ask(number) else "wrong"] += 1
        except ModelError:
            tally["failed"] += 1

async def main():
    for start in range(0, 50_000, 10_000):
        numbers = iter(range(start, start + 10_000))
        await asyncio.gather(*[worker(numbers) for _ in range(500)])
        gc.collect()
        memory = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 10
        print(json.dumps({**tally, "memory": memory, "descriptors": len(os.listdir("/dev/fd"))}))

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_soak(server):

    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    chance = random.Random(1)

    def answer(request):
        wire = WIRES[request.path.split("/")[1]]
        server.requests.clear()
        if chance.random() >= 0.1:
            return wire.echo
        if chance.random() < 0.02:
            return Reply([HANG], None)
        broken = [Reply([*wire.opening(), DROP]), Reply([RESET], None), Reply(b"<html>"), Reply(wire.opening())]
        return chance.choice([*broken, json_reply({}, 429, retry_after="0"), json_reply({}, 500)])

    server.answer(answer)
    output = subprocess.check_output([sys.executable, "-c", CLIENT, server.url], text=True)
    first, *_, last = rounds = [*map(json.loads, output.splitlines())]
    print(*rounds, sep="\n")
    assert (last["wrong"], last["answered"] + last["failed"], last["failed"] < 2000) == (0, 50_000, True)
    assert last["memory"] <= first["memory"] * 1.15
    assert max(each["descriptors"] for each in rounds) <= 500 + 100 + 20
