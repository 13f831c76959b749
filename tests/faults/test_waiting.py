"""Nobody waits for ever on a limiter's turn, a shared request, or a thread."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatlane.caches import InMemoryCache, SQLiteCache
from chatlane.callbacks import get_usage_metadata_callback
from chatlane.exceptions import ModelConnectionError
from chatlane.rate_limiters import InMemoryRateLimiter, RedisRateLimiter
from chatlane.runnables import RunnableLambda, RunnableParallel
from tests.support.server import DROP, HANG, Reply, json_reply
from tests.support.wires import CHAT

pytestmark = pytest.mark.timeout(30)


@pytest.fixture(params=["cache", "limiter"])
def shared(request):
    return {"cache": InMemoryCache()} if request.param == "cache" else {"rate_limiter": InMemoryRateLimiter(20)}


async def test_a_blocking_batch_inside_a_loop_that_is_waiting_too(server, shared):
    server.answer(CHAT.echo)
    model = CHAT.model(server, **shared)
    pending = asyncio.gather(*[model.ainvoke(question) for question in "abc"])
    await asyncio.sleep(0)
    assert [reply.text for reply in (*model.batch(["a", "b"]), *await pending)] == list("ababc")


@pytest.mark.parametrize("closed", [False, True])
def test_a_loop_that_stopped_holds_nobody_up(server, shared, closed):
    server.answer(lambda request: time.sleep(0.05) or CHAT.echo)
    model, loop = CHAT.model(server, **shared), asyncio.new_event_loop()
    tasks = [loop.create_task(model.ainvoke("a")) for _ in range(3)]
    loop.run_until_complete(asyncio.sleep(0))
    if closed:
        loop.close()
    assert model.invoke("a").text == "a"
    assert closed or [reply.text for reply in loop.run_until_complete(asyncio.gather(*tasks))] == ["a"] * 3
    loop.close()


async def test_functions_that_fill_the_loops_threads_do_not_starve_a_cache_or_a_limiter(server, redis_url, tmp_path):
    server.answer(CHAT.echo)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    model = CHAT.model(server, cache=SQLiteCache(tmp_path / "c.db"), rate_limiter=RedisRateLimiter(redis_url, 100))
    chain = model | RunnableLambda(lambda reply: model.invoke(f"{reply.text}!").text)
    assert await chain.abatch([*map(str, range(12))]) == [f"{n}!" for n in range(12)]


async def test_identical_calls_that_fail_do_not_fail_one_by_one(server):
    server.answer(lambda request: time.sleep(0.1) or json_reply({}, 400))
    await CHAT.model(server, cache=InMemoryCache()).abatch(["a"] * 12, return_exceptions=True)
    assert server.accepted >= 8


async def test_a_follower_keeps_its_own_timeout(server):
    server.answer(Reply([HANG], None), CHAT.echo)
    model = CHAT.model(server, cache=InMemoryCache())
    leader = asyncio.create_task(model.ainvoke("a"))
    await asyncio.sleep(0.05)
    assert (await model.model_copy(update={"timeout": 0.5}).ainvoke("a")).text == "a"
    leader.cancel()


async def test_a_branch_that_is_cancelled_from_within():
    async def cancelled(_):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        await anext(RunnableParallel(a=cancelled).astream(1))


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_request_on_a_kept_connection_is_never_sent_twice_unasked(server, asynchronous):
    server.answer(CHAT.says(), Reply([DROP], None))
    limiter = InMemoryRateLimiter(tokens_per_minute=5000)
    model = CHAT.model(server, max_retries=0, rate_limiter=limiter).bind(max_completion_tokens=4000)
    with pytest.raises(ModelConnectionError):
        for _ in range(2):
            await model.ainvoke("hi") if asynchronous else model.invoke("hi")
    assert (len(server.requests), limiter.acquire(blocking=False, tokens=4000)) == (2, True)


def test_a_stream_that_was_left_has_an_unknown_cost(server):
    server.answer(CHAT.says())
    with get_usage_metadata_callback() as usage:
        next(CHAT.model(server).stream("hi"))
    assert usage.total_cost is None
