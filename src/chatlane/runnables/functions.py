"""Plain functions as steps. Calls made inside one inherit its config."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from inspect import (
    isasyncgen,
    isasyncgenfunction,
    isawaitable,
    iscoroutinefunction,
    isgenerator,
    isgeneratorfunction,
    signature,
)
from typing import Any, overload

from chatlane._io import ASYNC, IO, SYNC, aclose, close, complete, iterate_in_thread
from chatlane.runnables.base import Input, Output, Runnable
from chatlane.runnables.config import RunnableConfig, current, ensure_config
from chatlane.runnables.gathering import gather
from chatlane.runnables.step import Step, aiterate

_END = object()


def is_async(function: object) -> bool:
    candidates = (function, getattr(type(function), "__call__", None))  # noqa: B004  # the method itself is wanted
    return any(iscoroutinefunction(each) or isasyncgenfunction(each) for each in candidates)


def takes(function: Callable[..., Any] | None, parameter: str) -> bool:
    try:
        return function is not None and parameter in signature(function).parameters
    except ValueError:  # a built-in without a signature
        return False


async def call_within(
    io: IO, config: RunnableConfig, function: Callable[..., Any], awaits: bool, /, *args: Any, **kwargs: Any
) -> Any:
    """Call a user's function, from either side, with `config` as the one that calls inside it inherit."""
    token = current.set(config)
    try:
        result = function(*args, **kwargs) if awaits else await io.offload(function, *args, **kwargs)
        return await io.resolve(result) if isawaitable(result) else result
    finally:
        current.reset(token)


def _within(config: RunnableConfig, chunks: Iterator[Any]) -> Iterator[Any]:
    try:
        while (chunk := complete(call_within(SYNC, config, next, True, chunks, _END))) is not _END:
            yield chunk
    finally:
        close(chunks)


async def _awithin(config: RunnableConfig, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
    try:
        while (chunk := await call_within(ASYNC, config, anext, True, chunks, _END)) is not _END:
            yield chunk
    finally:
        await aclose(chunks)


class RunnableLambda(Step[Input, Output]):
    """Calls a function with the whole input, and with `config` if it has that parameter.

    The function may be async, may yield chunks, and may return a runnable, which then gets the input.
    """

    @overload
    def __init__(
        self, func: Callable[[Input], Awaitable[Output]], afunc: None = None, name: str | None = None
    ) -> None: ...
    @overload
    def __init__(
        self, func: Callable[..., Output], afunc: Callable[..., Any] | None = None, name: str | None = None
    ) -> None: ...
    def __init__(
        self, func: Callable[..., Any], afunc: Callable[..., Any] | None = None, name: str | None = None
    ) -> None:
        if not callable(func):
            raise TypeError(f"{type(self).__name__} takes a function, not {type(func).__name__}")
        self.func, self.afunc = func, afunc
        own = getattr(func, "__name__", None)
        self.name = name or (None if own == "<lambda>" else own)
        self._yields = [isgeneratorfunction(each) or isasyncgenfunction(each) for each in (afunc or func, func)]
        self._sides = [(each, is_async(each), takes(each, "config")) for each in (afunc or func, func)]

    async def _call(self, io: IO, input: Any, config: RunnableConfig, kwargs: dict[str, Any]) -> Any:
        function, awaits, wants_config = self._sides[io.blocking]
        if wants_config:
            kwargs = {**kwargs, "config": ensure_config(config)}
        return await call_within(io, config, function, awaits, input, **kwargs)

    def _chunks(self, result: Any, input: Any, config: RunnableConfig) -> Iterator[Any]:
        if isinstance(result, Runnable):
            return result.stream(input, config)
        if self._yields[True] and isasyncgen(result):
            raise TypeError(f"{self.get_name()} is an async generator, so use ainvoke or astream")
        return _within(config, result) if self._yields[True] else iter((result,))

    def _achunks(self, result: Any, input: Any, config: RunnableConfig) -> AsyncIterator[Any]:
        if isinstance(result, Runnable):
            return result.astream(input, config)
        if self._yields[False] and isgenerator(result):
            return iterate_in_thread(_within(config, result))
        return _awithin(config, result) if self._yields[False] else aiterate((result,))

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        result = await self._call(io, input, config, kwargs)
        if isinstance(result, Runnable):
            return await io.call(result.invoke, result.ainvoke, input, config)
        if not self._yields[io.blocking]:
            return result
        if io.blocking:
            return gather(list(self._chunks(result, input, config)))
        return gather([chunk async for chunk in self._achunks(result, input, config)])

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        input = self._input(inputs)
        yield from self._chunks(complete(self._call(SYNC, input, config, kwargs)), input, config)

    async def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        input = await self._ainput(inputs)
        chunks = self._achunks(await self._call(ASYNC, input, config, kwargs), input, config)
        try:
            async for chunk in chunks:
                yield chunk
        finally:
            await aclose(chunks)

    def _input(self, inputs: Iterator[Any]) -> Any:
        return gather(list(inputs))

    async def _ainput(self, inputs: AsyncIterator[Any]) -> Any:
        return gather([chunk async for chunk in inputs])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name or '...'})"


class RunnableGenerator(RunnableLambda[Any, Any]):
    """A generator function that reads an iterator of input chunks, and so keeps a stream flowing."""

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        inputs = iter((input,)) if io.blocking else await self._ainput(aiterate((input,)))
        return await super()._apply(io, inputs, config, **kwargs)

    def _input(self, inputs: Iterator[Any]) -> Any:
        return inputs

    async def _ainput(self, inputs: AsyncIterator[Any]) -> Any:
        import asyncio

        if self._sides[False][1]:
            return inputs
        loop = asyncio.get_running_loop()  # a blocking generator runs in a thread, and pulls from here
        return iter(lambda: asyncio.run_coroutine_threadsafe(ASYNC.resolve(anext(inputs, _END)), loop).result(), _END)


def chain(func: Callable[..., Output]) -> Runnable[Any, Output]:
    """Decorate a function to make it a runnable."""
    return RunnableLambda(func)
