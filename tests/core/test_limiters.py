"""A limiter's subject is time, so these tests read a clock. Their upper bounds are far from the right value."""

import asyncio
import multiprocessing
import pickle
import time

import pytest

from chatlane.exceptions import RateLimiterUnavailableError
from chatlane.rate_limiters import InMemoryRateLimiter, RedisRateLimiter
from tests.support.server import json_reply
from tests.support.wires import CHAT, Say


@pytest.fixture(params=["memory", "redis"])
def limiter(request):
    if request.param == "memory":
        return InMemoryRateLimiter
    url = request.getfixturevalue("redis_url")
    return lambda **options: RedisRateLimiter(url, **options)


def test_it_starts_full(limiter):
    made = pickle.loads(pickle.dumps(limiter(requests_per_second=0.01, max_bucket_size=3)))
    assert [made.acquire(blocking=False) for _ in range(4)] == [True, True, True, False]


def test_it_holds_its_rate_without_polling(limiter):
    made, began = limiter(requests_per_second=100), time.monotonic()
    for _ in range(31):
        made.acquire()
    assert 0.295 <= time.monotonic() - began < 2


async def test_turns_come_in_order_and_a_cancelled_one_is_handed_on(limiter):
    made, order = limiter(requests_per_second=4), []
    await made.aacquire()

    async def take(number):
        await made.aacquire()
        order.append(number)

    tasks = []
    for number in range(5):
        tasks.append(asyncio.create_task(take(number)))
        await asyncio.sleep(0.01)
    tasks[0].cancel(), tasks[2].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert order == [1, 3, 4]


async def test_a_blocking_caller_does_not_wait_behind_its_own_loop(limiter):
    made = limiter(requests_per_second=20)
    tasks = [asyncio.create_task(made.aacquire()) for _ in range(3)]
    await asyncio.sleep(0.01)
    assert made.acquire() and all(await asyncio.gather(*tasks))


def test_each_attempt_takes_a_turn(server, limiter, call):
    server.answer(json_reply({}, 500, retry_after="0"), CHAT.says())
    made = limiter(requests_per_second=0.01, max_bucket_size=3)
    call(CHAT.model(server, rate_limiter=made), "hi")
    assert [made.acquire(blocking=False) for _ in range(2)] == [True, False]


def test_tokens_are_reserved_and_then_settled(server, limiter, call):
    made, during = limiter(tokens_per_minute=1000), []
    server.answer(lambda request: during.append(made.acquire(blocking=False, tokens=500)) or CHAT.says())
    call(CHAT.model(server, rate_limiter=made, max_tokens=900), "hi")
    assert (during, made.acquire(blocking=False, tokens=950)) == ([False], True)


def test_usage_above_the_estimate_is_owed(server, limiter):
    server.answer(json_reply(CHAT.whole(Say()) | {"usage": {"prompt_tokens": 5000, "completion_tokens": 1}}))
    made = limiter(tokens_per_minute=1000)
    CHAT.model(server, rate_limiter=made).invoke("hi")
    assert not made.acquire(blocking=False, tokens=1)


def test_an_oversized_request_goes_when_the_bucket_is_full(limiter):
    made = limiter(tokens_per_minute=600)
    assert made.acquire(tokens=1) and made.acquire(tokens=10**6) and not made.acquire(blocking=False, tokens=1)


def test_a_429_pauses_everyone_who_shares_the_limiter(server, limiter, call):
    server.answer(json_reply({}, 429, retry_after_ms="300"), CHAT.says())
    made = limiter(requests_per_second=1000, max_bucket_size=100)
    assert (
        CHAT.model(server, rate_limiter=made, max_retries=0).batch(["a"], return_exceptions=True)[0].retry_after == 0.3
    )
    call(CHAT.model(server, rate_limiter=made), "b")
    assert server.requests[1].time - server.requests[0].time >= 0.3


@pytest.mark.parametrize("options", [{"requests_per_second": 0}, {"tokens_per_minute": -1}, {"max_bucket_size": 0.5}])
def test_impossible_limits_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        InMemoryRateLimiter(**options)


def test_redis_down_lets_nothing_through(server, call, tmp_path):
    with pytest.raises(RateLimiterUnavailableError, match="no call was made"):
        call(CHAT.model(server, rate_limiter=RedisRateLimiter(f"unix://{tmp_path}/none", 10)), "hi")
    assert not server.requests


def take_turns(made):
    return [made.acquire() and time.monotonic() for _ in range(50)]


def test_four_processes_hold_one_limit(redis_url):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        times = sorted(
            each for turns in pool.map(take_turns, [RedisRateLimiter(redis_url, 50)] * 4, 1) for each in turns
        )
    assert (len(times) - 1) / (times[-1] - times[0]) == pytest.approx(50, rel=0.05)
