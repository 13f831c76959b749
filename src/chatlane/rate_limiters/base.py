"""The limiter interface."""

from abc import ABC, abstractmethod


class BaseRateLimiter(ABC):
    """A model calls `acquire` or `aacquire` before each attempt, but not for a cache hit."""

    @abstractmethod
    def acquire(self, *, blocking: bool = True) -> bool:
        """Take a turn. Without `blocking`, return `False` instead of waiting for one."""

    @abstractmethod
    async def aacquire(self, *, blocking: bool = True) -> bool: ...
