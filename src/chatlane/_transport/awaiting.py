"""Transfers on an event loop. One hub serves a loop, and goes when the loop does.

The hub keeps its sockets in a poller of its own and shows the loop only that poller, so starting a request
costs no `add_reader`, and one wake-up serves every socket that is ready. One timer serves libcurl and all
timeouts. On a loop without `add_reader`, the timer also looks at the poller.
"""

import asyncio
import select
from collections.abc import AsyncGenerator
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from chatlane._transport.base import Target, silence
from chatlane._transport.curl import Multi, PortablePoll, Transfer
from chatlane._transport.sharing import Sharing
from chatlane.exceptions import ModelError

_CONNECTIONS = 1024
_TICK = 0.005
_SWEEP = 0.02


class _Hub(Multi):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(select.epoll() if hasattr(select, "epoll") else PortablePoll(), _CONNECTIONS)
        self.loop = loop
        self.sweep_at = self._timer_at = inf
        self._timer: asyncio.TimerHandle | None = None
        self._nudged = False
        self.sharing = Sharing(self)
        try:
            loop.add_reader(self.poller.fileno(), self.work)
            self._ticks = False
        except (NotImplementedError, AttributeError):
            self._ticks = True
        # A loop closes its async generators as it shuts down, which is the only notice that it gives.
        self._lifetime = self._live()
        with suppress(StopIteration):
            self._lifetime.asend(None).send(None)

    async def _live(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            self.close()

    def close(self) -> None:
        _hubs.pop(self.loop, None)
        if self.usable and not self.loop.is_closed():
            if self._timer:
                self._timer.cancel()
            if not self._ticks:
                self.loop.remove_reader(self.poller.fileno())
        super().close()

    def nudge(self) -> None:
        """Have libcurl look at its transfers soon: once, however many ask."""
        if not self._nudged:
            self._nudged = True
            self.loop.call_soon(self.work, True)

    def work(self, due: bool = False) -> None:
        if not self.usable:
            return
        if due:
            self._nudged = False
            self.drive([])
        if ready := self.poller.poll(0):
            self.drive(ready)
        if self.transfers:
            wait = self.curl.timeout()
            if wait == 0 or (ready and self._ticks):
                self.nudge()
            elif self._ticks or wait > 0:
                self.wake_at(monotonic() + (_TICK if self._ticks else wait / 1000))
        del self.spare[_CONNECTIONS:]

    def wake_at(self, when: float) -> None:
        if when < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            self._timer = self.loop.call_later(when - monotonic(), self._wake)

    def _wake(self) -> None:
        self._timer_at = inf
        self.work(True)
        if self.usable and self.sharing.unsettled:
            self.sharing.review()
        if self.usable and (now := monotonic()) >= self.sweep_at:
            waiting: list[Any] = list(self.transfers.values())
            soonest = min([transfer.check(now) for transfer in waiting], default=inf)
            self.sweep_at = max(soonest, now + _SWEEP)
        self.wake_at(self.sweep_at)


_hubs: dict[asyncio.AbstractEventLoop, _Hub] = {}


def _hub() -> _Hub:
    loop = asyncio.get_running_loop()
    hub = _hubs.get(loop)
    if hub is None or not hub.usable:
        for other in list(_hubs.values()):
            if other.loop.is_closed():  # without shutting down its generators
                other.close()
        hub = _hubs[loop] = _Hub(loop)
    return hub


class AwaitingTransfer(Transfer):
    __slots__ = ("_deadline", "_waiter")

    def __init__(self, target: Target, body: bytes, timeout: float) -> None:
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = inf
        super().__init__(_hub(), target, body, timeout)
        hub = self._multi
        hub.sharing.prepare(self._easy, target.url)
        hub.work(True) if len(hub.transfers) == 1 else hub.nudge()

    def _write(self, data: bytes) -> int | None:
        self._wake()
        return Transfer._write(self, data)

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)

    def end(self, error: ModelError | None) -> None:
        if self._easy is not None and self._multi.sharing.unsettled and self._multi.usable:
            self._multi.sharing.learn(self._easy, self._target.url)
        Transfer.end(self, error)
        if self._waiter is not None and self._multi.usable and not self._multi.loop.is_closed():
            self._wake()

    def check(self, now: float) -> float:
        """Fail a read that has waited too long, or say when to check again."""
        if self._waiter is None:
            return inf
        if now >= self._deadline:
            if not self._uploading():
                self.end(silence(self.timeout))
                return inf
            self._deadline = now + self.timeout
        return self._deadline

    async def aread(self) -> bytes:
        while self._easy is not None and not self._parts:
            hub = self._multi
            self._deadline = deadline = monotonic() + self.timeout
            if deadline < hub.sweep_at:
                hub.sweep_at = deadline
                hub.wake_at(deadline)
            self._waiter = asyncio.Future(loop=hub.loop)
            await self._waiter
        return self._take()

    def close(self) -> None:
        self._parts.clear()
        if self._easy is not None:
            self.end(None)

    def read(self) -> bytes:
        raise RuntimeError("a transfer on an event loop must be awaited")

    async def aclose(self) -> None:
        self.close()
