"""Keeping keys out of everything that is shown, logged or stored."""

import re
from collections.abc import Iterable
from typing import Any

MASK = "**********"
_SECRET_NAME = r"(?i)(^|[_-])(api_?key|key|token|secret|password|auth|authorization|credentials?|cookie|sig)$"


class Secret:
    """A key that does not show itself."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value

    def get_secret_value(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return MASK


def reveal(secret: Any) -> str | None:
    """The text of a key given as a string, a `SecretStr` or a function."""
    value = secret() if callable(secret) else secret
    value = value.get_secret_value() if hasattr(value, "get_secret_value") else value
    if value is not None and not isinstance(value, str):
        raise TypeError(f"a key is a string, a SecretStr or a function, not {type(value).__name__}")
    return value


def is_secret_name(name: str) -> bool:
    return re.search(_SECRET_NAME, name) is not None


def digest(value: object) -> str:
    """Tells values apart without showing them."""
    from hashlib import sha256

    return "sha256:" + sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:24]


def public_url(url: str) -> str:
    """A URL without its user, password and query."""
    return re.sub(r"(^|//)[^/]*@", r"\1", url.partition("?")[0])


def masked(name: str, value: Any) -> Any:
    """A named setting as it may be shown."""
    if hasattr(value, "get_secret_value") or (isinstance(value, str) and is_secret_name(name)):
        return MASK
    if isinstance(value, dict):
        if name.endswith(("headers", "query")):
            return dict.fromkeys(value, MASK)
        return {key: masked(str(key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(name, item) for item in value]
    if isinstance(value, str) and name.endswith(("url", "proxy", "endpoint")):
        return public_url(value)
    return value


def redact(text: str, secrets: Iterable[str]) -> str:
    """Remove keys from a server's words, also where it echoes a key with its middle starred out."""
    for secret in secrets:
        # A short stand-in such as "ollama" is only removed where it stands alone.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<=[:=] ){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, MASK, text)
    return re.sub(r"(?<![\w-])[\w-]{0,40}\*{4,}[\w-]{0,40}", MASK, text)
