"""Blocking transfers. Each checks out a line of its own, so any thread may go on reading it."""

import select
from math import inf
from time import monotonic

from chatlane._io import GLANCE, crew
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
        if team := crew.get():
            team.resume()
        Transfer.__init__(self, _check_out(), target, body, timeout)

    def read(self) -> bytes:
        if self._parts or self._easy is None:
            return self._take()
        line, team, deadline = self._multi, crew.get(), monotonic() + self.timeout
        waited = False
        while self._easy is not None and not self._parts:
            due, left = line.curl.timeout(), deadline - monotonic()
            if left <= 0:
                if not self._uploading():
                    raise silence(self.timeout)
                deadline = monotonic() + self.timeout
            elif due == 0:
                line.drive([])
            elif team and team.crowded and not waited:
                # When the workers are this busy, the answer will be here by the time the turn comes back.
                waited = True
                team.pause()
                team.resume()
                line.drive(line.poller.poll(0))
            else:
                wait = min(left * 1000, GLANCE * 1000 if team else 60_000, due if due > 0 else inf)
                if team:
                    team.pause()
                ready = line.poller.poll(wait)
                if team:
                    team.resume()
                line.drive(ready)
        return self._take()

    def close(self) -> None:
        line = self._multi
        self._parts.clear()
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
