"""One client on one workload, in a process of its own: `python -m benchmarks.measure WORKLOAD SIZE STUB`.

It checks every result, and prints the CPU time of the whole process (all threads) for a unit of work, in µs, and its
peak memory in MB. The time is the median of five rounds, after one that warms up.
"""

import asyncio
import inspect
import os
import statistics
import sys
from importlib import import_module
from time import perf_counter, process_time

from benchmarks.first_reply import peak_memory
from benchmarks.workloads import MAIN, WIDE

ROUND = 0.15


async def rounds(work):
    awaits, costs = inspect.iscoroutinefunction(work.run), []
    for _ in range(6):
        count, began, cpu = 0, perf_counter(), process_time()
        while perf_counter() - began < ROUND:
            if (result := await work.run() if awaits else work.run()) != work.expected:
                raise SystemExit(f"wrong result: {result!r:.200}")
            count += 1
        costs.append((process_time() - cpu) / count / work.units * 1e6)
    return statistics.median(costs[1:])


def main(name, size, stub):
    work = (MAIN | WIDE)[name].make(import_module(os.environ["BENCH_MODULE"]), stub, int(size))
    if inspect.iscoroutinefunction(work.run):
        return asyncio.run(rounds(work))
    try:
        rounds(work).send(None)  # blocking work is timed with no event loop around it
    except StopIteration as done:
        return done.value


if __name__ == "__main__":
    print(main(*sys.argv[1:]), peak_memory())
