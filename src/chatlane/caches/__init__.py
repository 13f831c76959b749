"""Stores of finished replies."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports
from chatlane.caches.base import RETURN_VAL_TYPE, BaseCache, InMemoryCache

if TYPE_CHECKING:
    from chatlane.caches.redis import RedisCache
    from chatlane.caches.sqlite import SQLiteCache
else:
    __getattr__ = lazy_exports(__name__, {".caches.sqlite": "SQLiteCache", ".caches.redis": "RedisCache"})

__all__ = ["RETURN_VAL_TYPE", "BaseCache", "InMemoryCache", "RedisCache", "SQLiteCache"]
