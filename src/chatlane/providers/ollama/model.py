"""Models served by Ollama."""

import re
from typing import Any, ClassVar

from chatlane.exceptions import ContextOverflowError, ModelNotFoundError
from chatlane.messages import BaseMessage
from chatlane.providers.chat_model import HttpChatModel
from chatlane.providers.endpoint import Endpoint
from chatlane.providers.hosts import OLLAMA
from chatlane.providers.http_model import Request
from chatlane.providers.ollama.reply import OllamaDecoder
from chatlane.providers.ollama.request import chat_request
from chatlane.providers.wire import Data


class ChatOllama(HttpChatModel):
    """Ollama's native API, at `base_url` or `OLLAMA_HOST`. Other call arguments go into its `options`."""

    num_ctx: int | None = None
    #: "json", or a JSON Schema.
    format: str | dict[str, Any] | None = None
    #: Whether, or how hard, the model thinks.
    reasoning: bool | str | None = None
    keep_alive: int | str | None = None
    top_k: int | None = None
    seed: int | None = None
    repeat_penalty: float | None = None
    repeat_last_n: int | None = None
    num_gpu: int | None = None
    num_thread: int | None = None

    _aliases: ClassVar[dict[str, str]] = {"num_predict": "max_tokens", "reasoning_effort": "reasoning"}
    _options: ClassVar[tuple[str, ...]] = (
        *HttpChatModel._options,
        *("num_ctx", "format", "reasoning", "keep_alive", "top_k", "seed"),
        *("repeat_penalty", "repeat_last_n", "num_gpu", "num_thread"),
    )
    _vendor = OLLAMA

    def _full_url(self, url: str) -> str:
        """As Ollama reads `OLLAMA_HOST`: without a scheme, it is http, and the port is 11434."""
        if "://" not in url:
            address, slash, path = url.strip().partition("/")
            address = address if re.search(r":\d+$", address) else f"{address}:11434"
            url = f"http://{'127.0.0.1' if address.startswith(':') else ''}{address}{slash}{path}"
        return url.rstrip("/").removesuffix("/v1")

    def _connect(self) -> Endpoint:
        endpoint = super()._connect()
        endpoint.advice |= {
            "unreachable": f"Is Ollama running at {self._address}? Start it with `ollama serve`, or set OLLAMA_HOST.",
            ModelNotFoundError: f"Fetch the model with `ollama pull {self.model}`.",
            ContextOverflowError: "Shorten the input, or raise num_ctx.",
        }
        return endpoint

    def _request(self, messages: list[BaseMessage], params: Data, stream: bool) -> Request:
        decoder: Any = OllamaDecoder(self._recipient.origin)
        if "tool_choice" in params:
            from chatlane.providers.forcing import enforce_choice

            messages, wrap = enforce_choice(messages, params)
            decoder = wrap(decoder)
        return "/api/chat", chat_request(messages, params, self._recipient, stream), decoder
