"""Google's Gemini models."""

from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import quote

from chatlane.messages import BaseMessage
from chatlane.providers.chat_model import HttpChatModel
from chatlane.providers.gemini.reply import ContentDecoder
from chatlane.providers.gemini.request import content_request
from chatlane.providers.hosts import GEMINI
from chatlane.providers.http_model import Request
from chatlane.providers.wire import Data


@lru_cache(64)
def _path(model: str, stream: bool) -> str:
    name = quote(model.removeprefix("models/"), safe="")
    return f"/v1beta/models/{name}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"


class ChatGoogleGenerativeAI(HttpChatModel):
    """Gemini, by an API key. Other call arguments go into `generationConfig`."""

    top_k: int | None = None
    n: int | None = None
    seed: int | None = None
    thinking_budget: int | None = None
    thinking_level: str | None = None
    include_thoughts: bool | None = None
    response_modalities: list[str] | None = None
    response_mime_type: str | None = None
    response_schema: dict[str, Any] | None = None
    safety_settings: dict[str, str] | list[dict[str, str]] | None = None
    cached_content: str | None = None

    _aliases: ClassVar[dict[str, str]] = {
        "google_api_key": "api_key",
        "max_output_tokens": "max_tokens",
        "reasoning_effort": "thinking_level",
    }
    _options: ClassVar[tuple[str, ...]] = (
        *HttpChatModel._options,
        *("top_k", "n", "seed", "thinking_budget", "thinking_level", "include_thoughts", "response_modalities"),
        *("response_mime_type", "response_schema", "safety_settings", "cached_content"),
    )
    _vendor = GEMINI
    _wire = "gemini"

    def _full_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1beta")

    def _headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def _request(self, messages: list[BaseMessage], params: Data, stream: bool) -> Request:
        path = _path(params["model"], stream)
        return (path, content_request(messages, params, self._recipient), ContentDecoder(self._recipient.origin))
