"""The error of `count_tokens_approximately` against tiktoken: `python -m benchmarks.token_estimate FILE...`."""

import statistics
import sys
from pathlib import Path

import tiktoken

from chatlane.messages import count_tokens_approximately

PASSAGE = 2000

encoding = tiktoken.get_encoding("o200k_base")
for name in sys.argv[1:]:
    text = Path(name).read_text("utf-8")
    passages = [text[start : start + PASSAGE] for start in range(0, len(text) - PASSAGE, PASSAGE)]
    errors = [
        count_tokens_approximately(p, extra_tokens_per_message=-1) / len(encoding.encode_ordinary(p)) - 1
        for p in passages
    ]
    low, *_, high = statistics.quantiles(errors, n=20)
    print(
        f"{name}: {len(errors)} passages, median {statistics.median(errors):+.0%}, 90% from {low:+.0%} to {high:+.0%}"
    )
