"""Cutting a body into events. It works on bytes, so a character split across packets stays whole."""

from chatlane.exceptions import ModelAPIError

#: The most that one event, or one reply that is not streamed, may hold.
MAX_EVENT = 64 << 20
#: The most that a whole stream may hold.
MAX_STREAM = 512 << 20

_CR, _LF = b"\r\n"


def too_large(what: str, limit: int) -> ModelAPIError:
    error = ModelAPIError(f"The server sent {what} of more than {limit >> 20} MiB, which is the limit.")
    error.is_retryable = False
    return error


class Lines:
    """One event on each line."""

    __slots__ = ("_after_cr", "_held", "_total")
    _end = b"\n"

    def __init__(self) -> None:
        self._held = bytearray()
        self._total = 0
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that `data` completes."""
        self._total += len(data)
        if self._total > MAX_STREAM:
            raise too_large("a stream", MAX_STREAM)
        if self._after_cr or _CR in data:
            data = data.removeprefix(b"\n") if self._after_cr else data
            self._after_cr = data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        held, end = self._held, self._end
        if held:
            searched = len(held) - 1
            held += data
            if held.find(end, searched) < 0:
                if len(held) > MAX_EVENT:
                    raise too_large("an event", MAX_EVENT)
                return []
            data = bytes(held)
            held.clear()
        blocks = data.split(end)
        held += blocks.pop()
        return self._events(blocks)

    def flush(self) -> list[bytes]:
        """The last event, if the body ended without closing it."""
        return self._events([bytes(self._held).rstrip(b"\n")])

    def _events(self, blocks: list[bytes]) -> list[bytes]:
        return [line for line in blocks if line and not line.isspace()]


class ServerSentEvents(Lines):
    """The data of each event. Every vendor repeats the event's name inside it."""

    __slots__ = ()
    _end = b"\n\n"

    def _events(self, blocks: list[bytes]) -> list[bytes]:
        events = []
        for block in blocks:
            before, _, data = block.partition(b"data: ")
            if not data or _LF in data or (before and (before[-1] != _LF or before.count(b"data:"))):
                lines = block.removeprefix(b"\xef\xbb\xbf").split(b"\n")
                data = b"\n".join([line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")])
                if not data or data.isspace():
                    continue
            events.append(data)
        return events
