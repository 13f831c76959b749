"""Transfers on a libcurl multi handle, whose sockets we wait on ourselves.

Waiting in Python is what lets Ctrl-C, gevent and event loops in. A handle never crosses a fork: the child
abandons what it inherits without closing it, because closing would speak on the parent's connections.
"""

import os
import selectors
from collections import deque
from contextlib import suppress
from functools import partial
from time import sleep
from typing import Any
from weakref import WeakSet

import pycurl

from chatlane._transport.base import CONNECT_SECONDS, Target
from chatlane.exceptions import ModelConnectionError, ModelError, ModelTimeoutError

#: A transfer pauses when its consumer is this many bytes behind.
_HIGH_WATER = 1 << 20
#: Every open transfer holds an upload buffer, so it is small unless the body is large.
_SMALL_UPLOAD = 1 << 14
_IN, _OUT = 1, 4  # the masks of poll and epoll
_MASKS = {pycurl.POLL_IN: _IN, pycurl.POLL_OUT: _OUT, pycurl.POLL_INOUT: _IN | _OUT}
_PERMANENT = {
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_URL_MALFORMAT,
    pycurl.E_PEER_FAILED_VERIFICATION,
    pycurl.E_SSL_CACERT_BADFILE,
}


class PortablePoll:
    """`select.poll`'s interface, over whatever this platform has."""

    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()

    def register(self, fd: int, mask: int) -> None:
        self.selector.register(fd, (mask & _IN and selectors.EVENT_READ) | (mask & _OUT and selectors.EVENT_WRITE))

    def unregister(self, fd: int) -> None:
        self.selector.unregister(fd)

    def poll(self, milliseconds: float) -> list[tuple[int, int]]:
        if not self.selector.get_map():  # Windows cannot select on nothing
            sleep(milliseconds / 1000)
            return []
        return [(key.fd, 0) for key, _ in self.selector.select(milliseconds / 1000)]

    def fileno(self) -> int:
        fd: int = getattr(self.selector, "fileno")()  # noqa: B009  # only some selectors have one
        return fd

    def close(self) -> None:
        self.selector.close()


def _new_easy() -> pycurl.Curl:
    easy = pycurl.Curl()
    easy = getattr(easy, "handle", easy)  # pytest-recording swaps in a proxy, which a multi handle cannot take
    easy.setopt(pycurl.NOSIGNAL, 1)
    easy.setopt(pycurl.ACCEPT_ENCODING, "gzip")
    easy.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
    easy.setopt(pycurl.CONNECTTIMEOUT_MS, int(CONNECT_SECONDS * 1000))
    easy.setopt(pycurl.TCP_KEEPALIVE, 1)
    easy.setopt(pycurl.UPLOAD_BUFFERSIZE, _SMALL_UPLOAD)
    return easy


def _aim(easy: pycurl.Curl, target: Target) -> None:
    lines = [f"{name}: {value}" if value else f"{name};" for name, value in target.headers.items()]
    easy.setopt(pycurl.URL, target.url.encode())
    easy.setopt(pycurl.HTTPHEADER, [line.encode() for line in (*lines, "Expect:")])
    if target.proxy is None:
        easy.unsetopt(pycurl.PROXY)
    else:
        easy.setopt(pycurl.PROXY, target.proxy)
    if target.url.startswith("https:") or (target.proxy or "").startswith("https:"):
        if not (bundle := os.environ.get("SSL_CERT_FILE")):
            import certifi

            bundle = certifi.where()
            if folder := os.environ.get("SSL_CERT_DIR"):
                easy.setopt(pycurl.CAPATH, os.fsencode(folder))
        easy.setopt(pycurl.CAINFO, os.fsencode(bundle))
        easy.setopt(pycurl.PROXY_CAINFO, os.fsencode(bundle))


class Multi:
    """A multi handle, the connections that it keeps, and a poller of those in use."""

    def __init__(self, poller: Any, connections: int) -> None:
        self.poller = poller
        self.curl = pycurl.CurlMulti()
        self.transfers: dict[pycurl.Curl, Transfer] = {}
        #: Idle easy handles, each with the target that it is set up for.
        self.spare: list[tuple[pycurl.Curl, Target | None]] = []
        self.usable = True
        self._watched: set[int] = set()
        self.curl.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self.curl.setopt(pycurl.M_MAXCONNECTS, connections)
        _live.add(self)

    def _watch(self, what: int, fd: int, multi: object, data: object) -> None:
        if fd in self._watched:
            self._watched.remove(fd)
            try:  # noqa: SIM105  # `suppress` is slow, and this runs for every request
                self.poller.unregister(fd)
            except OSError:  # already closed
                pass
        if what in _MASKS:
            self.poller.register(fd, _MASKS[what])
            self._watched.add(fd)

    def drive(self, ready: list[tuple[int, int]]) -> None:
        """Let libcurl work on the sockets that are ready or, with none, on what is due."""
        act = self.curl.socket_action
        running = 0 if ready else act(pycurl.SOCKET_TIMEOUT, 0)[1]
        for fd, _ in ready:
            running = act(fd, 0)[1]
        if running < len(self.transfers):
            _, done, failed = self.curl.info_read()
            for easy in done:
                self.transfers[easy].end(None)
            for easy, code, text in failed:
                self.transfers[easy].end(_failure(code, text))

    def close(self) -> None:
        if self.usable:
            for transfer in list(self.transfers.values()):
                transfer.end(ModelConnectionError("The connection was closed."))
            self.usable = False
            self.curl.close()
            for easy, _ in self.spare:
                easy.close()
            if hasattr(self.poller, "close"):
                self.poller.close()


class Transfer:
    """One request and its answer. A subclass adds the way to wait."""

    __slots__ = (
        "_behind",
        "_easy",
        "_error",
        "_head",
        "_large",
        "_multi",
        "_parts",
        "_sent",
        "_target",
        "status",
        "timeout",
    )

    def __init__(self, multi: Any, target: Target, body: bytes, timeout: float) -> None:
        easy, aimed = multi.spare.pop() if multi.spare else (_new_easy(), None)
        if aimed is not target:
            _aim(easy, target)
        self.status, self.timeout = 0, timeout
        self._multi, self._target = multi, target
        self._easy: pycurl.Curl | None = easy
        self._error: ModelError | None = None
        self._parts: deque[bytes] = deque()
        self._head: list[bytes] = []
        self._behind = self._sent = 0
        self._large = len(body) > _SMALL_UPLOAD
        if self._large:
            easy.setopt(pycurl.UPLOAD_BUFFERSIZE, min(len(body), _HIGH_WATER // 2))
        easy.setopt(pycurl.POSTFIELDS, body)
        easy.setopt(pycurl.WRITEFUNCTION, self._write)
        easy.setopt(pycurl.HEADERFUNCTION, self._head.append)
        # When a kept connection drops, libcurl would send the request again by itself, to be billed again.
        easy.setopt(pycurl.PREREQFUNCTION, partial(_permit, [pycurl.PREREQFUNC_OK]))
        multi.transfers[easy] = self
        multi.curl.add_handle(easy)

    def _write(self, data: bytes) -> int | None:
        if self._behind > _HIGH_WATER:
            return pycurl.WRITEFUNC_PAUSE
        self._behind += len(data)
        self._parts.append(data)
        return None

    def _take(self) -> bytes:
        """The next part that has arrived. Once all are taken, a failed transfer raises."""
        if not self._parts:
            if self._error:
                raise self._error
            return b""
        data = self._parts.popleft()
        if self._easy is not None and not self._parts:
            behind, self._behind = self._behind, 0
            if behind > _HIGH_WATER:
                with suppress(pycurl.error):  # a failure also ends the transfer, which reports it
                    self._easy.pause(pycurl.PAUSE_CONT)
                self._multi.nudge()
        if not self.status and self._easy is not None:
            self.status = self._easy.getinfo(pycurl.RESPONSE_CODE)
        return data

    def _uploading(self) -> bool:
        """Whether a request that is still going out has made progress since this was last asked."""
        assert self._easy is not None
        before, self._sent = self._sent, self._easy.getinfo(pycurl.SIZE_UPLOAD_T)
        return bool(before < self._sent < self._easy.getinfo(pycurl.CONTENT_LENGTH_UPLOAD_T))

    def end(self, error: ModelError | None) -> None:
        """Take the transfer off its multi handle. If it is unfinished, that drops its connection."""
        easy, multi = self._easy, self._multi
        if easy is None:
            return
        self._easy, self._error = None, error
        if multi.usable:
            self.status = easy.getinfo(pycurl.RESPONSE_CODE)
            del multi.transfers[easy]
            multi.curl.remove_handle(easy)
            if self._large:  # or an idle handle would keep the body alive
                easy.setopt(pycurl.POSTFIELDS, b"")
                easy.setopt(pycurl.UPLOAD_BUFFERSIZE, _SMALL_UPLOAD)
            multi.spare.append((easy, self._target))

    def headers(self) -> dict[str, str]:
        pairs = (line.decode("latin-1").partition(":") for line in self._head)
        return {name.lower(): value.strip() for name, colon, value in pairs if colon}


def _permit(tickets: list[int], *addresses: object) -> int:
    return tickets.pop() if tickets else pycurl.PREREQFUNC_ABORT


def _failure(code: int, text: str) -> ModelError:
    if code == pycurl.E_OPERATION_TIMEDOUT:
        return ModelTimeoutError(f"Could not connect within {CONNECT_SECONDS:g} s: {text}", code="unreachable")
    if code == pycurl.E_ABORTED_BY_CALLBACK:
        text = "the server closed it without an answer"
    error = ModelConnectionError(f"The connection failed: {text}", code=f"curl_{code}")
    if code == pycurl.E_COULDNT_CONNECT:
        error.code = "unreachable"
    elif code in _PERMANENT:
        error.is_retryable = False
    return error


_live: WeakSet[Multi] = WeakSet()


def _abandon_all() -> None:
    if _live:
        import ctypes

        for multi in _live:
            multi.usable = False
            for transfer in multi.transfers.values():
                transfer.end(ModelConnectionError("This call belongs to the process that forked this one."))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(multi))  # so that not even exit frees it
        _live.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
