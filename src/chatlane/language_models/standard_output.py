"""`output_version="v1"`: content as a list of standard blocks. Caches hold replies from before this step."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing

from chatlane.messages import AIMessage, AIMessageChunk, BaseMessage
from chatlane.messages.blocks import standard_blocks

_MOVED = ("reasoning_content", "refusal", "annotations")


def standardize(message: BaseMessage) -> None:
    message.content = [*message.content_blocks]
    _mark(message)


def _mark(message: BaseMessage) -> None:
    message.additional_kwargs = {key: value for key, value in message.additional_kwargs.items() if key not in _MOVED}
    message.response_metadata = {**message.response_metadata, "output_version": "v1"}


class _Stream:
    """Gives each run of text or reasoning an index, so that its chunks add up to one block."""

    def __init__(self) -> None:
        self._kind: str | None = None
        self._index: object = None
        self._count = 0

    def convert(self, chunk: AIMessageChunk) -> AIMessageChunk:
        bare = AIMessage(chunk.content, additional_kwargs={key: chunk.additional_kwargs.get(key) for key in _MOVED})
        blocks = bare.content_blocks if isinstance(chunk.content, str) else standard_blocks(chunk.content)
        for block in blocks:
            if "index" in block:
                self._index = block["index"]
            elif block["type"] != self._kind or block["type"] not in ("text", "reasoning", "refusal"):
                first_text = self._kind is None and block["type"] == "text"
                self._count += 1
                self._index = 0 if first_text else f"lc_{self._count}"
            block["index"], self._kind = self._index, block["type"]
        chunk.content = [*blocks]
        _mark(chunk)
        return chunk


def standard_stream(chunks: Generator[AIMessageChunk, None, None]) -> Generator[AIMessageChunk, None, None]:
    with closing(chunks):
        yield from map(_Stream().convert, chunks)


async def standard_astream(chunks: AsyncGenerator[AIMessageChunk, None]) -> AsyncGenerator[AIMessageChunk, None]:
    convert = _Stream().convert
    async with aclosing(chunks):
        async for chunk in chunks:
            yield convert(chunk)
