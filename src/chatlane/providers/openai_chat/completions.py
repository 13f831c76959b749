"""OpenAI's `/completions`: text in, text out."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any, ClassVar

from chatlane._io import SYNC, complete
from chatlane.language_models.llms import LLM, Completion
from chatlane.outputs import ChatGenerationChunk, ChatResult
from chatlane.providers.http_model import Request
from chatlane.providers.openai_chat.model import OpenAISettings
from chatlane.providers.openai_chat.reply import ChatDecoder
from chatlane.providers.wire import Data


class OpenAI(OpenAISettings, LLM):
    """A completion model. `generate` shows the finish reason of an answer that the token limit cut."""

    #: The protocol's own default is 16, which cuts nearly every answer.
    max_tokens: int | None = 256
    logprobs: int | None = None
    best_of: int | None = None

    _options: ClassVar[tuple[str, ...]] = (*OpenAISettings._options, "logprobs", "best_of")

    @property
    def _llm_type(self) -> str:
        return "openai"

    def _encode(self, prompt: str, stream: bool, body: Data) -> Request:
        body["prompt"] = prompt
        if stream:
            self._streamed(body)
        return ("/completions", body, ChatDecoder({"model_name": self.model, "model_provider": self._place[0].name}))

    async def _complete(self, call: Completion) -> ChatResult:
        if type(self)._call is not OpenAI._call:
            return await super()._complete(call)
        result: ChatResult = await self._fetch(
            call.io, self._params(call.stop, call.kwargs), partial(self._encode, call.prompt, False)
        )
        return result

    def _call(self, prompt: str, stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any) -> str:
        result: ChatResult = complete(
            self._fetch(SYNC, self._params(stop, kwargs), partial(self._encode, prompt, False))
        )
        return result.generations[0].text

    def _stream(
        self, prompt: str, stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        return self._open_stream(self._params(stop, kwargs), partial(self._encode, prompt, True)).read()

    def _astream(
        self, prompt: str, stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._open_stream(self._params(stop, kwargs), partial(self._encode, prompt, True)).aread()
