"""Finding and reading the JSON in a model's text."""

import re
from typing import Any

from chatlane import _json

_FENCE = "```"


def _start(text: str) -> str:
    """The text from where its JSON should begin: past think tags and the opening of a code fence."""
    text = text.lstrip()
    if text.startswith(("{", "[")):
        return text
    _, thought, rest = text.partition("</think>")
    if not thought and text.startswith("<think>"):
        return ""
    if thought and not text.startswith(_FENCE):
        text = rest.lstrip()
        if text.startswith(("{", "[")):
            return text
    opening = re.search(r"```(?:json\w*)?", text, re.IGNORECASE)
    return text[opening.end() :].lstrip() if opening else text


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_json_markdown(text: str) -> Any:
    """The one whole JSON value in the text, which may be in a code fence or follow think tags."""
    try:
        return _json.decode(text)
    except _json.BAD_JSON:
        import json

        body = _start(text)
    try:
        # Unlike the strict reader above, this one takes the raw line breaks that models leave in strings.
        value, end = json.JSONDecoder(strict=False, parse_constant=_no_constant).raw_decode(body)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    rest = body[end:].strip()
    # A closing sentence is harmless. More JSON is not, and nor is prose that merely starts with a number or "[1]".
    closed = rest.startswith(_FENCE) and rest.count(_FENCE) == 1
    if rest and not (closed or (isinstance(value, dict) and not set(rest) & set("{}[]"))):
        raise ValueError(f"more follows the JSON: {rest[:40]!r}")
    return value


def parse_partial_json(s: str) -> Any:
    """What an unfinished JSON text holds so far, or `None` if it is not the start of one."""
    from jiter import from_json

    try:
        return from_json(_start(s).encode(errors="replace"), partial_mode="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return None
