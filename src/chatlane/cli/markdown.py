"""Markdown that is shown as it streams. Finished blocks are printed once, and only the last is redrawn."""

import re

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown

from chatlane._terminal import printable

# With HTML on, rich would drop whatever looks like a tag, such as the <int> of List<int>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _rendered(text: str) -> Markdown:
    markdown = Markdown("", hyperlinks=False)  # a link's real address must show
    markdown.parsed = _PARSER.parse(text)
    return markdown


class LiveMarkdown(Live):
    def __init__(self, console: Console) -> None:
        self._tail = ""
        #: Where the tail's first unread line starts, the fence that is open there, and whether it follows a gap.
        self._read, self._fence, self._gap = 0, "", False
        super().__init__(console=console, refresh_per_second=12, get_renderable=lambda: _rendered(self._tail))

    def add(self, text: str) -> None:
        self._tail += printable(text)
        while (end := self._tail.find("\n", self._read)) >= 0:
            line = self._tail[self._read : end]
            if self._gap and not self._fence and line[:1].strip():
                finished, self._tail = self._tail[: self._read], self._tail[self._read :]
                end -= self._read
                with self._lock:  # or a redraw in between would erase the wrong lines
                    self.refresh()
                    self.console.print(_rendered(finished), "")
            if fence := re.match(r"\s*(`{3,}|~{3,})", line):
                self._fence = "" if self._fence and line.strip().startswith(self._fence) else self._fence or fence[1]
            self._read, self._gap = end + 1, not line.strip()
