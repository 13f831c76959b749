"""Limits on how fast models are called."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports
from chatlane.rate_limiters.base import BaseRateLimiter

if TYPE_CHECKING:
    from chatlane.rate_limiters.bucket import InMemoryRateLimiter
    from chatlane.rate_limiters.redis import RedisRateLimiter
else:
    __getattr__ = lazy_exports(
        __name__, {".rate_limiters.bucket": "InMemoryRateLimiter", ".rate_limiters.redis": "RedisRateLimiter"}
    )

__all__ = ["BaseRateLimiter", "InMemoryRateLimiter", "RedisRateLimiter"]
