"""Blocking transfers. Each checks out a line of its own, so any thread may go on reading it."""

import select
from time import monotonic

from chatlane._io import GLANCE, Abandoned, abandoned
from chatlane._transport.base import Target, silence
from chatlane._transport.curl import Multi, PortablePoll, Transfer

_IDLE_LINES = 64


class _Line(Multi):
    def __init__(self) -> None:
        super().__init__(select.poll() if hasattr(select, "poll") else PortablePoll(), connections=8)

    def nudge(self) -> None:
        self.drive([])


_idle: list[_Line] = []


def _check_out() -> _Line:
    try:
        while not (line := _idle.pop()).usable:
            pass
    except IndexError:
        return _Line()
    return line


class BlockingTransfer(Transfer):
    __slots__ = ()

    def __init__(self, target: Target, body: bytes, timeout: float) -> None:
        super().__init__(_check_out(), target, body, timeout)

    def read(self) -> bytes:
        line, stop = self._multi, abandoned.get()
        if stop and stop.is_set():
            raise Abandoned
        deadline = monotonic() + self.timeout
        while self._easy is not None and not self._parts:
            due, left = line.curl.timeout(), deadline - monotonic()
            if left <= 0:
                if not self._uploading():
                    raise silence(self.timeout)
                deadline = monotonic() + self.timeout
            elif due == 0:
                line.drive([])
            else:
                longest = min(left, GLANCE if stop else 60) * 1000
                line.drive(line.poller.poll(longest if due < 0 else min(due, longest)))
                if stop and stop.is_set():
                    raise Abandoned
        return self._take()

    def close(self) -> None:
        line, self._parts = self._multi, []
        if line is None:
            return
        if self._easy is None and self._error is None and len(_idle) < _IDLE_LINES:
            _idle.append(line)
        else:
            line.close()
        self._multi = None

    async def aread(self) -> bytes:
        return self.read()

    async def aclose(self) -> None:
        self.close()
