"""The small interface that libcurl and a user's httpx client both serve."""

from typing import NamedTuple, Protocol

from chatlane.exceptions import ModelTimeoutError

CONNECT_SECONDS = 10.0


class Target(NamedTuple):
    """Where a request goes. A `proxy` of `None` follows the environment, and `""` means none."""

    url: str
    headers: dict[str, str]
    proxy: str | None


class Response(Protocol):
    """An exchange under way. Whoever starts one closes it. Failures are `ModelError`s."""

    #: Known once a read has returned.
    status: int
    #: How many seconds a read waits in silence.
    timeout: float

    def headers(self) -> dict[str, str]:
        """With names in lower case."""

    def read(self) -> bytes:
        """The next part of the body, or nothing at its end."""

    async def aread(self) -> bytes: ...

    def close(self) -> None: ...

    async def aclose(self) -> None: ...


def silence(seconds: float) -> ModelTimeoutError:
    return ModelTimeoutError(f"The server was silent for {seconds:g} s. Set timeout= to wait longer.")
