"""Calling the methods that a subclass writes, and noticing when it has replaced ours."""

from collections.abc import Callable
from functools import lru_cache
from inspect import signature
from operator import attrgetter
from typing import Any

from chatlane.callbacks.manager import Run

#: What reads some methods off an instance, and what it gives if they are the class's own.
Stock = tuple[Callable[[Any], Any], Any]


def stock(cls: type, *names: str) -> Stock:
    return attrgetter(*[f"{name}.__func__" for name in names]), attrgetter(*names)(cls)


def overrides(model: object, methods: Stock) -> bool:
    """Whether a subclass or a patch has replaced one of these methods."""
    try:
        return bool(methods[0](model) != methods[1])
    except AttributeError:
        return True


@lru_cache(256)
def _takes_run_manager(hook: Callable[..., Any]) -> bool:
    return "run_manager" in signature(hook).parameters


def hook_arguments(hook: Any, stop: list[str] | None, run: Run | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The keywords for a subclass's hook, which may have left out `run_manager`."""
    if _takes_run_manager(getattr(hook, "__func__", hook)):
        return {"stop": stop, "run_manager": run, **kwargs}
    return {"stop": stop, **kwargs}
