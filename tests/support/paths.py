"""The four ways to call a runnable, behind one function."""

import asyncio
import operator
from dataclasses import dataclass
from functools import reduce

from chatlane.callbacks import BaseCallbackHandler
from chatlane.messages import BaseMessageChunk, message_chunk_to_message


@dataclass
class Path:
    name: str

    @property
    def streams(self):
        return self.name.endswith("stream")

    def chunks(self, runnable, *args, into=None, **kwargs):
        """Every output. `into` also gets those that came before an error."""
        found = [] if into is None else into

        async def run():
            if self.streams:
                async for chunk in runnable.astream(*args, **kwargs):
                    found.append(chunk)
            else:
                found.append(await runnable.ainvoke(*args, **kwargs))

        if self.name.startswith("a"):
            asyncio.run(run())
        else:
            found.extend(runnable.stream(*args, **kwargs) if self.streams else [runnable.invoke(*args, **kwargs)])
        return found

    def __call__(self, runnable, *args, **kwargs):
        """The whole output."""
        found = self.chunks(runnable, *args, **kwargs)
        if isinstance(found[0], BaseMessageChunk):
            return message_chunk_to_message(reduce(operator.add, found))
        return (
            reduce(operator.add, found)
            if hasattr(found[0], "__add__") and not isinstance(found[0], list)
            else found[-1]
        )


PATHS = [Path(name) for name in ("invoke", "ainvoke", "stream", "astream")]


class Recorder(BaseCallbackHandler):
    """Notes every event as (name, first argument, keywords)."""

    def __init__(self):
        self.events = []

    def names(self, *skipped):
        return [name for name, _, _ in self.events if name not in skipped]

    def of(self, name):
        return [(first, details) for event, first, details in self.events if event == name]


def _noting(name):
    return lambda self, first, *_, **details: self.events.append((name, first, details))


for _name in dir(BaseCallbackHandler):
    if _name.startswith("on_"):
        setattr(Recorder, _name, _noting(_name.removeprefix("on_")))
