"""Letting concurrent calls share an HTTP/2 connection, without making them queue on HTTP/1.

With PIPEWAIT, a transfer waits for a connection under way instead of opening its own. On HTTP/2 that ends
with the handshake. On HTTP/1 it lasts until the first reply's head, which a model can take minutes over.
So until an address's protocol is known, transfers are watched: one that is sending while the rest still
wait means HTTP/1, and the rest start again without PIPEWAIT.
"""

from time import monotonic
from typing import Any

import pycurl

_REVIEW = 0.025


class Sharing:
    def __init__(self, hub: Any) -> None:
        self._hub = hub
        self._multiplexes: dict[str, bool] = {}
        self._suspects: set[str] = set()
        #: The transfers to each address whose protocol is not known yet.
        self.unsettled: dict[str, set[pycurl.Curl]] = {}

    def prepare(self, easy: Any, url: str) -> None:
        known = url.startswith("https:") and self._multiplexes.get(url)
        easy.setopt(pycurl.PIPEWAIT, known is not False)
        if known is None:
            self.unsettled.setdefault(url, set()).add(easy)
            self._hub.wake_at(monotonic() + _REVIEW)

    def learn(self, easy: pycurl.Curl, url: str) -> None:
        """Take what an ending transfer knows."""
        if url in self.unsettled:
            self.unsettled[url].discard(easy)
            if version := easy.getinfo(pycurl.INFO_HTTP_VERSION):
                self._settle(url, version >= pycurl.CURL_HTTP_VERSION_2_0)

    def review(self) -> None:
        for url, transfers in list(self.unsettled.items()):
            if len(transfers) < 2:
                continue
            sending = sum(map(_is_sending, transfers))
            if sending > 1 or (sending and url in self._suspects):
                self._settle(url, sending > 1)
            else:
                (self._suspects.add if sending else self._suspects.discard)(url)
                self._hub.wake_at(monotonic() + _REVIEW)

    def _settle(self, url: str, multiplexes: bool) -> None:
        self._multiplexes[url] = multiplexes
        for easy in self.unsettled.pop(url):
            if not multiplexes and easy.getinfo(pycurl.CONN_ID) < 0:
                self._hub.curl.remove_handle(easy)
                easy.setopt(pycurl.PIPEWAIT, False)
                self._hub.curl.add_handle(easy)
        self._hub.nudge()


def _is_sending(easy: pycurl.Curl) -> bool:
    return bool(easy.getinfo(pycurl.CONN_ID) >= 0 and easy.getinfo(pycurl.SIZE_UPLOAD_T))
