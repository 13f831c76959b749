"""From a new process to its first reply. It prints the process's CPU time in µs, and its peak memory in MB."""

import os
import sys
import time


def peak_memory():
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    with open("/proc/self/status") as status:  # Linux's ru_maxrss would include the parent's
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3


if __name__ == "__main__":
    reply = __import__(os.environ["BENCH_MODULE"], fromlist="_").invoke(f"{sys.argv[1]}/openai-chat/text/2")()
    if not isinstance(reply, str):
        import asyncio

        reply = asyncio.run(reply)
    assert reply == "Paris is"
    print(time.process_time() * 1e6, peak_memory())
