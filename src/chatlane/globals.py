"""Process-wide defaults."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chatlane.caches import BaseCache

__all__ = ["get_llm_cache", "get_verbose", "set_llm_cache", "set_verbose"]

_cache: "BaseCache | None" = None
_verbose = False


def set_llm_cache(value: "BaseCache | None") -> None:
    """Set the cache for models whose `cache` is `None` or `True`."""
    global _cache
    _cache = value


def get_llm_cache() -> "BaseCache | None":
    return _cache


def set_verbose(value: bool) -> None:
    """Log the calls of models made from now on."""
    global _verbose
    _verbose = value


def get_verbose() -> bool:
    return _verbose
