"""One logic for blocking and awaiting callers.

A decision is a coroutine that waits only through its `io` argument. Given `SYNC` it never suspends, so
`complete` finishes it with one `send`, without an event loop. Given `ASYNC` it is an ordinary coroutine.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")

#: How often a worker's blocking wait looks whether it is still wanted, in seconds.
GLANCE = 0.1
#: The longest that a worker waits for its turn, in seconds. Whoever has it may be blocked in a user's code.
_COURTESY = 0.003


class Crew(threading.Event):
    """Worker threads with one owner. Neither Ctrl-C nor cancellation reaches them, so the owner sets this instead.

    libcurl lets go of the GIL a dozen times in a call, and threads that all want it spend more on switching than
    on work. So workers take turns, and give a turn up only to wait. A turn is a courtesy, and guards nothing.
    """

    def __init__(self, *, awaited: bool = False) -> None:
        super().__init__()
        self.blocks_a_loop = not awaited and blocks_a_loop()
        self._line: deque[tuple[int, threading.Lock]] = deque()

    @property
    def crowded(self) -> bool:
        return len(self._line) > 1

    def resume(self) -> None:
        """Raise `Abandoned` if the owner has gone, and otherwise wait briefly for the turn."""
        if self.is_set():
            raise Abandoned
        with suppress(IndexError):
            if self._line[0][0] == threading.get_ident():
                return
        place = (threading.get_ident(), bell := threading.Lock())
        bell.acquire()
        self._line.append(place)
        if self._line[0] is not place and not bell.acquire(timeout=_COURTESY) and self._line[0] is not place:
            self._line.remove(place)

    def pause(self) -> None:
        """Hand the turn on, if this thread has it."""
        with suppress(IndexError, RuntimeError):
            if self._line[0][0] == threading.get_ident():
                self._line.popleft()
                self._line[0][1].release()


#: The crew that this thread works in, if any.
crew: ContextVar[Crew | None] = ContextVar("chatlane_crew", default=None)


class Abandoned(BaseException):
    """Ends a worker thread's call when nobody waits for its result any more."""


def complete(steps: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine that waits only through `SYNC`."""
    try:
        steps.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    steps.close()
    raise RuntimeError("a blocking call awaited the event loop")


def running_loop() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio and asyncio._get_running_loop()


def blocks_a_loop() -> bool:
    """Whether blocking here holds up an event loop: this thread's, or that of the thread that waits for this one."""
    team = crew.get()
    return bool(running_loop() or (team and team.blocks_a_loop))


class Signal:
    """A wake-up call for one blocked waiter. Any thread may `set` it; a wait consumes it."""

    def __init__(self) -> None:
        self._event = threading.Event()

    @property
    def deaf(self) -> bool:
        """Whether the waiter's event loop has stopped."""
        return False

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float) -> None:
        team, deadline = crew.get(), monotonic() + seconds
        if team:
            team.pause()
        while (left := deadline - monotonic()) > 0 and not self._event.wait(min(left, GLANCE if team else 60)):
            if team and team.is_set():
                raise Abandoned
        self._event.clear()


class _LoopSignal(Signal):
    def __init__(self) -> None:
        import asyncio

        self._loop, self._ready = asyncio.get_running_loop(), asyncio.Event()

    @property
    def deaf(self) -> bool:
        return not self._loop.is_running()

    def set(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._ready.set)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._ready.set)
        try:
            await self._ready.wait()
        finally:
            timer.cancel()
            self._ready.clear()


@cache
def _servants(process: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(16, "chatlane")


class IO:
    """The awaiting way to wait."""

    blocking = False
    signal: type[Signal] = _LoopSignal

    def call(
        self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
    ) -> Awaitable[T]:
        """Call `sync` or its async `twin`, whichever suits this side."""
        return twin(*args, **kwargs)

    async def offload(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call a blocking function without holding up an event loop."""
        import asyncio

        context, stop = copy_context(), Crew(awaited=True)
        context.run(crew.set, stop)
        try:
            # Inside a coroutine a stray StopIteration becomes an error that a future can carry.
            return await asyncio.get_running_loop().run_in_executor(
                None, lambda: context.run(complete, SYNC.offload(function, *args, **kwargs))
            )
        except asyncio.CancelledError:
            stop.set()
            raise

    async def serve(self, function: Callable[..., T], /, *args: Any) -> T:
        """`offload` for a cache or a limiter. Users' functions may fill the loop's own threads waiting for these."""
        import asyncio

        return await asyncio.get_running_loop().run_in_executor(
            _servants(os.getpid()), copy_context().run, function, *args
        )

    async def resolve(self, pending: Awaitable[T]) -> T:
        """Wait for a user's coroutine, which may need an event loop."""
        return await pending

    async def sleep(self, seconds: float) -> None:
        await self.signal().wait(seconds)


class _Blocking(IO):
    blocking = True
    signal = Signal

    async def call(self, sync: Callable[..., T], twin: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        return sync(*args, **kwargs)

    async def offload(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return function(*args, **kwargs)

    serve = offload

    async def resolve(self, pending: Awaitable[T]) -> T:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if not running_loop():
            return asyncio.run(ASYNC.resolve(pending))
        context = copy_context()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: context.run(asyncio.run, ASYNC.resolve(pending))).result()


SYNC: IO = _Blocking()
ASYNC = IO()


def close(items: object) -> None:
    """Close an iterator that can be closed."""
    if method := getattr(items, "close", None):
        method()


async def aclose(items: object) -> None:
    if method := getattr(items, "aclose", None):
        await method()


async def iterate_in_thread(items: Iterable[T]) -> AsyncGenerator[T, None]:
    """Read a blocking iterator without holding up the event loop, and close it."""
    iterator, turn, end = iter(items), threading.Lock(), object()

    def step(action: Callable[..., Any], *args: object) -> Any:
        with turn:
            return action(iterator, *args)

    try:
        while (item := await ASYNC.offload(step, next, end)) is not end:
            yield item
    finally:
        if turn.locked():  # cancelled in mid-step: a running generator cannot be closed yet
            threading.Thread(target=step, args=(close,), daemon=True).start()
        else:
            step(close)
