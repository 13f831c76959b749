"""Classify a CSV file's `text` column on a Ray cluster whose workers share one limit and one cache.

    python examples/ray_data.py reviews.csv out/ openai:gpt-5.4-mini redis://HOST:6379

Ray schedules and retries. Thanks to the cache, a block that runs again is not paid for again.
"""

import sys

import ray

from chatlane import init_chat_model
from chatlane.caches import RedisCache
from chatlane.output_parsers import StrOutputParser
from chatlane.prompts import ChatPromptTemplate
from chatlane.rate_limiters import RedisRateLimiter


class Classify:
    def __init__(self, chain):
        self.chain = chain

    def __call__(self, block):
        results = self.chain.batch([str(text) for text in block["text"]], return_exceptions=True)
        answers = ["" if isinstance(result, Exception) else result for result in results]
        errors = [str(result) if isinstance(result, Exception) else "" for result in results]
        return {**block, "answer": answers, "error": errors}


def classify(source, target, model_name, redis_url, requests_per_second=20):
    limiter = RedisRateLimiter(redis_url, requests_per_second=requests_per_second)
    # The chain is pickled for the workers, and each reads the vendor's key from its own environment.
    model = init_chat_model(model_name, cache=RedisCache(redis_url), rate_limiter=limiter)
    chain = ChatPromptTemplate(["Positive or negative? {text}"]) | model | StrOutputParser()
    workers = ray.data.ActorPoolStrategy(size=2)
    records = ray.data.read_csv(source).repartition(8)
    records.map_batches(Classify, fn_constructor_args=[chain], compute=workers, batch_size=32, num_cpus=0.5).write_json(
        target
    )


if __name__ == "__main__":
    classify(*sys.argv[1:])
