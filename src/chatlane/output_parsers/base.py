"""The base of parsers. A parser that streams keeps a `Reading` of the reply so far."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, TypeVar

from chatlane._io import IO
from chatlane.exceptions import ModelRefusalError, OutputParserException
from chatlane.messages import AIMessage, BaseMessage, message_chunk_to_message
from chatlane.messages.blocks import text_of
from chatlane.messages.convert import to_message
from chatlane.messages.parts import CUT
from chatlane.outputs import ChatGeneration, Generation
from chatlane.runnables import RunnableConfig, RunnableSerializable
from chatlane.runnables.gathering import Snapshot, gather
from chatlane.runnables.step import Step

T = TypeVar("T")


class BaseOutputParser(RunnableSerializable[Any, T], Step[Any, T]):
    """Turns a reply into a value. A subclass writes `parse`, or `parse_result` to see the whole message."""

    _kind = "parser"

    @abstractmethod
    def parse(self, text: str) -> T: ...

    def parse_result(self, result: list[Generation], *, partial: bool = False) -> T:
        return self.parse(result[0].text)

    async def aparse(self, text: str) -> T:
        return self.parse(text)

    def get_format_instructions(self) -> str:
        """Words for the prompt that ask for the form that this parser reads."""
        raise NotImplementedError

    def _check(self, input: Any) -> T:
        if isinstance(input, str):
            return self.parse_result([Generation(input)])
        message = message_chunk_to_message(to_message(input))
        try:
            return self.parse_result([ChatGeneration(message)])
        except OutputParserException as error:
            if error.raw_message is None and isinstance(message, AIMessage):
                error.raw_message = message
                error.llm_output = error.llm_output or str(message.text)
            raise

    async def _apply(self, io: IO, input: Any, config: RunnableConfig, **kwargs: Any) -> T:
        return self._check(input)

    def _reading(self) -> "Reading":
        return Reading(self)

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[T]:
        reading = self._reading()
        for chunk in inputs:
            yield from reading.feed(chunk)
        yield from reading.finish()

    async def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[T]:
        reading = self._reading()
        async for chunk in inputs:
            for value in reading.feed(chunk):
                yield value
        for value in reading.finish():
            yield value


class Reading:
    """A reply as it arrives. The last value given is always that of the whole reply, checked in full."""

    def __init__(self, parser: BaseOutputParser[Any]) -> None:
        self.parser = parser
        self._chunks: list[Any] = []
        self._shown: Any = None
        self._size = self._due = 0

    def _note(self, chunk: Any) -> int:
        """Take in a chunk, and say how many characters it adds to what `_partial` reads."""
        return 0

    def _partial(self) -> Any:
        return None

    def feed(self, chunk: Any) -> Sequence[Any]:
        self._chunks.append(chunk)
        self._size += self._note(chunk)
        if self._size <= self._due:
            return ()
        # Past 1,000 characters, the text must grow by a twentieth to be read again: the work stays linear.
        self._due = self._size + (self._size // 20 if self._size > 1000 else 0)
        value = self._partial()
        if value is None or value == self._shown:
            return ()
        self._shown = value
        return (value,)

    def result(self) -> Any:
        return self.parser._check(gather(self._chunks) or "")

    def finish(self) -> Sequence[Any]:
        value = self.result()
        if value is not None and value == self._shown:
            return ()
        return (Snapshot(value) if isinstance(value, list) and self._shown is not None else value,)


def refuse_unfinished(message: BaseMessage) -> None:
    """Raise for a refusal, or for a reply that was cut."""
    raw = message if isinstance(message, AIMessage) else None
    finish = message.response_metadata.get("finish_reason")
    blocks = () if isinstance(message.content, str) else message.content_blocks
    refusal = message.additional_kwargs.get("refusal") or "".join([b.get("refusal") or "" for b in blocks])
    if refusal or finish == "content_filter":
        raise ModelRefusalError(
            f"The model refused: {refusal or 'a content filter stopped the reply'}", raw_message=raw
        )
    if finish in CUT:
        hint = "it reached the token limit, so raise max_tokens" if finish == "length" else "the model failed"
        raise OutputParserException(f"The reply was cut: {hint}.", raw_message=raw)


def chunk_text(chunk: Any) -> str:
    return chunk if isinstance(chunk, str) else text_of(chunk.content)


class StrOutputParser(BaseOutputParser[str]):
    """The reply's text."""

    def parse(self, text: str) -> str:
        return text

    def _flow(self, inputs: Iterator[Any], config: RunnableConfig, **kwargs: Any) -> Iterator[str]:
        return (self.parse(chunk_text(chunk)) for chunk in inputs)

    def _aflow(self, inputs: AsyncIterator[Any], config: RunnableConfig, **kwargs: Any) -> AsyncIterator[str]:
        return (self.parse(chunk_text(chunk)) async for chunk in inputs)
