"""Steps that build, extend and narrow dicts."""

import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextvars import copy_context
from itertools import count
from queue import SimpleQueue
from typing import Any

from chatlane._io import IO, Crew, aclose, close, crew
from chatlane.runnables.base import Input, Runnable
from chatlane.runnables.concurrency import cancel_all, run_all
from chatlane.runnables.config import RunnableConfig
from chatlane.runnables.gathering import AddableDict, gather
from chatlane.runnables.sequence import coerce_to_runnable
from chatlane.runnables.step import Step

_END = object()
#: How many chunks the branches of a stream may be ahead of its consumer.
_AHEAD = 16


class RunnableParallel(Step[Input, dict[str, Any]]):
    """Gives one input to several steps at once, and returns their outputs by name."""

    def __init__(self, steps: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        self.steps = {key: coerce_to_runnable(step) for key, step in {**(steps or {}), **named}.items()}
        self.name = f"RunnableParallel<{','.join(self.steps)}>"

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        async def job(io: IO, step: Runnable[Any, Any]) -> Any:
            return await io.call(step.invoke, step.ainvoke, input, config, **kwargs)

        steps = list(self.steps.values())
        outputs = await run_all(io, job, steps, config.get("max_concurrency") or len(steps) or None)
        return dict(zip(self.steps, outputs, strict=True))

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        seen: list[Any] = []
        outputs: SimpleQueue[Any] = SimpleQueue()
        reading, stop, room = threading.Lock(), Crew(), threading.Semaphore(_AHEAD)

        def copy() -> Iterator[Any]:
            for place in count():
                with reading:
                    if place == len(seen):
                        seen.append(next(inputs, _END))
                if seen[place] is _END:
                    return
                yield seen[place]

        def branch(key: str, step: Runnable[Any, Any]) -> None:
            crew.set(stop)
            chunks = None
            try:
                for chunk in (chunks := step.transform(copy(), config, **kwargs)):
                    stop.pause()
                    room.acquire()
                    if stop.is_set():
                        break
                    outputs.put(AddableDict({key: chunk}))
                outputs.put(_END)
            except BaseException as error:
                outputs.put(error)
            finally:
                stop.pause()
                close(chunks)

        # The first input is read here, so that a failure before it starts no branch.
        seen.append(next(inputs, _END))
        for item in self.steps.items():
            threading.Thread(target=copy_context().run, args=(branch, *item), daemon=True).start()
        try:
            for _ in self.steps:
                while (output := outputs.get()) is not _END:
                    if isinstance(output, BaseException):
                        raise output
                    room.release()
                    yield output
        finally:
            stop.set()
            room.release(len(self.steps) + 1)
            with reading:  # the input is closed next, which cannot be done while a branch reads it
                seen.append(_END)

    async def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        import asyncio

        seen: list[Any] = [await anext(inputs, _END)]
        outputs: asyncio.Queue[Any] = asyncio.Queue(_AHEAD)
        reading = asyncio.Lock()

        async def copy() -> AsyncIterator[Any]:
            for place in count():
                async with reading:
                    if place == len(seen):
                        seen.append(await anext(inputs, _END))
                if seen[place] is _END:
                    return
                yield seen[place]

        async def branch(key: str, step: Runnable[Any, Any]) -> None:
            chunks = None
            try:
                async for chunk in (chunks := step.atransform(copy(), config, **kwargs)):
                    await outputs.put(AddableDict({key: chunk}))
                await outputs.put(_END)
            except BaseException as error:
                if tasks:  # else it is we who cancel
                    await outputs.put(error)
            finally:
                await aclose(chunks)

        tasks = [asyncio.create_task(branch(*item)) for item in self.steps.items()]
        try:
            for _ in self.steps:
                while (output := await outputs.get()) is not _END:
                    if isinstance(output, BaseException):
                        raise output
                    yield output
        finally:
            running, tasks = tasks, []
            await cancel_all(running)

    def __repr__(self) -> str:
        return f"RunnableParallel({self.steps!r})"


RunnableMap = RunnableParallel


def _dict(step: Runnable[Any, Any], value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"the input of {type(step).__name__} must be a dict, not {type(value).__name__}")
    return value


class _Filter(Step[Any, Any]):
    """A step that handles a stream chunk by chunk."""

    def _kept(self, chunk: Any) -> Sequence[Any]:
        return (chunk,)

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        return (kept for chunk in inputs for kept in self._kept(chunk))

    def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        return (kept async for chunk in inputs for kept in self._kept(chunk))


class RunnablePassthrough(_Filter):
    """Returns its input."""

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        return input

    @classmethod
    def assign(cls, **steps: Any) -> "RunnableAssign":
        """A step that returns its input dict with these keys added."""
        return RunnableAssign(RunnableParallel(steps))


class RunnablePick(_Filter):
    """Returns one key's value, or a dict of some keys."""

    def __init__(self, keys: str | Sequence[str]) -> None:
        self.keys = keys

    def _kept(self, chunk: Any) -> Sequence[Any]:
        if isinstance(self.keys, str):
            return [chunk[self.keys]] if self.keys in _dict(self, chunk) else []
        picked = {key: chunk[key] for key in self.keys if key in _dict(self, chunk)}
        return [AddableDict(picked) if isinstance(chunk, AddableDict) else picked] if picked else []

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        return gather(self._kept(input))


class RunnableAssign(Step[dict[str, Any], dict[str, Any]]):
    """Adds the outputs of `mapper` to the input dict."""

    def __init__(self, mapper: RunnableParallel[Any]) -> None:
        self.mapper = mapper
        self.name = f"RunnableAssign<{','.join(mapper.steps)}>"

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        return {**_dict(self, input), **await io.call(self.mapper.invoke, self.mapper.ainvoke, input, config, **kwargs)}

    def _passed(self, chunk: Any) -> list[AddableDict]:
        rest = AddableDict({key: value for key, value in _dict(self, chunk).items() if key not in self.mapper.steps})
        return [rest] if rest else []

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        chunks = []
        for chunk in inputs:
            chunks.append(chunk)
            if isinstance(chunk, AddableDict):  # a plain dict may yet be replaced by a fuller one
                yield from self._passed(chunk)
        whole = gather(chunks)
        yield from () if isinstance(whole, AddableDict) else self._passed(whole)
        yield from self.mapper.stream(dict(whole), config, **kwargs)

    async def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        chunks = []
        async for chunk in inputs:
            chunks.append(chunk)
            for passed in self._passed(chunk) if isinstance(chunk, AddableDict) else ():
                yield passed
        whole = gather(chunks)
        for passed in () if isinstance(whole, AddableDict) else self._passed(whole):
            yield passed
        outputs = self.mapper.astream(dict(whole), config, **kwargs)
        try:
            async for output in outputs:
                yield output
        finally:
            await aclose(outputs)
