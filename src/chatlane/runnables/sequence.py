"""Steps joined by `|`."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from inspect import isasyncgenfunction, isgeneratorfunction
from typing import Any

from chatlane._io import IO, aclose, close
from chatlane.runnables.base import Input, Output, Runnable
from chatlane.runnables.config import RunnableConfig, child_config
from chatlane.runnables.functions import RunnableGenerator, RunnableLambda
from chatlane.runnables.step import Step


def coerce_to_runnable(thing: Any) -> Runnable[Any, Any]:
    if isinstance(thing, Runnable):
        return thing
    if isinstance(thing, Mapping):
        from chatlane.runnables.parallel import RunnableParallel

        return RunnableParallel(thing)
    if isgeneratorfunction(thing) or isasyncgenfunction(thing):
        return RunnableGenerator(thing)
    if callable(thing):
        return RunnableLambda(thing)
    raise TypeError(f"a step is a runnable, a function or a dict of them, not {type(thing).__name__}")


def _through(checks: list[Callable[[Any], Any]], value: Any) -> None:
    for check in checks:
        value = check(value)


class RunnableSequence(Step[Input, Output]):
    """Each step's output is the next one's input. Call arguments go to the first step."""

    _transparent = True

    def __init__(self, *steps: Any, name: str | None = None) -> None:
        self.name = name
        self.steps: list[Runnable[Any, Any]] = []
        for step in steps:
            plain = type(step) is RunnableSequence and not step.name
            self.steps += step.steps if plain else [coerce_to_runnable(step)]
        if len(self.steps) < 2:
            raise ValueError(f"a RunnableSequence needs at least 2 steps, not {len(self.steps)}")
        # A model learns which parsers follow it, so that it caches no reply that they would reject.
        self._accepts: list[Callable[[Any], None] | None] = []
        checks: list[Callable[[Any], Any]] = []
        for step in reversed(self.steps):
            check = getattr(step, "_check", None)
            self._accepts.insert(0, partial(_through, checks) if checks and not check else None)
            checks = [check, *checks] if check else []

    @property
    def first(self) -> Runnable[Input, Any]:
        return self.steps[0]

    @property
    def middle(self) -> list[Runnable[Any, Any]]:
        return self.steps[1:-1]

    @property
    def last(self) -> Runnable[Any, Output]:
        return self.steps[-1]

    def _plan(self, config: RunnableConfig, kwargs: dict[str, Any]) -> list[tuple[Any, Any, dict[str, Any]]]:
        inner = child_config(config, None)
        configs = [{**inner, "_accept": accept} if accept else inner for accept in self._accepts[:-1]]
        return list(zip(self.steps, [*configs, config], [kwargs, *[{}] * len(configs)], strict=True))

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        for step, settings, arguments in self._plan(config, kwargs):
            input = await io.call(step.invoke, step.ainvoke, input, settings, **arguments)
        return input

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        with ExitStack() as stages:
            for step, settings, arguments in self._plan(config, kwargs):
                inputs = step.transform(inputs, settings, **arguments)
                stages.callback(close, inputs)
            yield from inputs

    async def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stages:
            for step, settings, arguments in self._plan(config, kwargs):
                inputs = step.atransform(inputs, settings, **arguments)
                stages.push_async_callback(aclose, inputs)
            async for chunk in inputs:
                yield chunk

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.steps))
