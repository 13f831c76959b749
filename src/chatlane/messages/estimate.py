"""Token counts without a tokenizer. docs/messages.md gives the measured error."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any

from chatlane._json import encoder
from chatlane.messages.base import AIMessage
from chatlane.messages.blocks import MEDIA
from chatlane.messages.convert import MessageLikeRepresentation, convert_to_messages

# Each byte of UTF-8 is sorted into a class, and each class costs a share of a token.
_CLASSES = bytearray(b"." * 128 + b"-" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
_CLASSES[ord("a") : ord("z") + 1] = _CLASSES[ord("A") : ord("Z") + 1] = b"a" * 26
_CLASSES[ord("0") : ord("9") + 1] = b"0" * 10
_CLASSES[ord(" ")] = ord(" ")
_CLASSES[0xE0:0xE2] = b"22"  # the scripts of India and South-East Asia cost as little as Cyrillic
_TABLE = bytes(_CLASSES)
_COSTS = {ord("a"): 0.2, ord(" "): 0.14, ord("."): 0.55, ord("0"): 0.6, ord("2"): 0.34, ord("3"): 0.75, ord("4"): 1.8}

_as_json = encoder(repr)


def _estimate(text: bytes) -> float:
    classes = text.translate(_TABLE)
    return sum([classes.count(kind) * cost for kind, cost in _COSTS.items()])


def count_tokens_approximately(
    messages: Iterable[MessageLikeRepresentation] | str,
    *,
    chars_per_token: float | None = None,
    extra_tokens_per_message: float = 3.0,
    count_name: bool = True,
    tokens_per_image: int = 85,
    tools: Sequence[Any] | None = None,
) -> int:
    """An estimate that knows scripts and code. `chars_per_token` replaces it by a flat rate.

    Each image or other piece of media counts as `tokens_per_image`. `tools` takes their JSON descriptions.
    """

    def count(text: str) -> float:
        return len(text) / chars_per_token if chars_per_token else _estimate(text.encode(errors="replace"))

    total = ceil(count(_as_json(tools).decode())) if tools else 0
    for message in convert_to_messages(messages):
        media, texts = 0, [(count_name and message.name) or ""]
        if isinstance(message.content, str):
            texts.append(message.content)
            if isinstance(message, AIMessage) and message.tool_calls:
                texts.append(_as_json(message.tool_calls).decode())
        else:
            for block in message.content_blocks:
                media += block["type"] in MEDIA
                if block["type"] not in MEDIA:
                    texts.append(block.get("text", block.get("reasoning")) or _as_json(block).decode())
        total += ceil(count("".join(texts)) + 1 + extra_tokens_per_message) + media * tokens_per_image
    return total
