"""Real tokenizers, from the `tokens` extra. Each downloads its vocabulary once."""

from functools import cache
from typing import Any

from chatlane._imports import require


@cache
def _gpt2() -> Any:
    path = require("huggingface_hub", "tokens").hf_hub_download("openai-community/gpt2", "tokenizer.json")
    tokenizer = require("tokenizers", "tokens").Tokenizer.from_file(path)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def gpt2_ids(text: str) -> list[int]:
    return list(_gpt2().encode(text.encode(errors="replace").decode()).ids)


def openai_ids(model: str, text: str) -> list[int]:
    tiktoken = require("tiktoken", "tokens")
    try:
        encoding = tiktoken.encoding_for_model(model)
    except KeyError:  # newer than tiktoken
        encoding = tiktoken.get_encoding("o200k_base")
    return list(encoding.encode_ordinary(text))
