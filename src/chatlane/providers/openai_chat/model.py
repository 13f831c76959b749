"""OpenAI's chat models, and those of every host that speaks its protocol."""

from typing import Any, ClassVar

from chatlane.messages import BaseMessage
from chatlane.providers.chat_model import HttpChatModel
from chatlane.providers.hosts import COMPATIBLE, OPENAI, Host
from chatlane.providers.http_model import HttpModel, Request, from_environment
from chatlane.providers.openai_chat.reply import ChatDecoder
from chatlane.providers.openai_chat.request import chat_request
from chatlane.providers.wire import Data

#: Arguments that only the Responses API knows.
_RESPONSES_ONLY = frozenset({"reasoning", "include", "previous_response_id", "truncation", "text"})


class OpenAISettings(HttpModel):
    """What chat and completion models on this protocol share."""

    #: A compatible host, by name or as a row. By default OpenAI, or whichever host `base_url` belongs to.
    provider: str | Host | None = None
    organization: str | None = None
    project: str | None = None
    seed: int | None = None
    n: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: dict[int, int] | None = None

    _aliases: ClassVar[dict[str, str]] = {
        "openai_api_key": "api_key",
        "openai_api_base": "base_url",
        "openai_organization": "organization",
        "openai_proxy": "proxy",
        "max_completion_tokens": "max_tokens",
    }
    _options: ClassVar[tuple[str, ...]] = (
        *HttpModel._options,
        *("seed", "n", "frequency_penalty", "presence_penalty", "logit_bias"),
    )

    def _declared_host(self) -> Host:
        if isinstance(self.provider, str) and self.provider != OPENAI.name:
            if self.provider not in COMPATIBLE:
                raise ValueError(f"provider is one of {', '.join(COMPATIBLE)}, or a Host; not {self.provider!r}")
            return COMPATIBLE[self.provider]
        return self.provider if isinstance(self.provider, Host) else self._vendor

    def _headers(self, key: str | None) -> dict[str, str]:
        own = "OPENAI_API_KEY" in self._place[0].key_variables
        organization = self.organization or (own and from_environment("OPENAI_ORG_ID", "OPENAI_ORGANIZATION"))
        project = self.project or (own and from_environment("OPENAI_PROJECT_ID"))
        named = {"openai-organization": organization, "openai-project": project}
        return super()._headers(key) | {name: value for name, value in named.items() if value}

    def _streamed(self, body: Data) -> None:
        body["stream"] = True
        wanted = getattr(self, "stream_usage", None)
        if body.pop("stream_usage", self._place[0].stream_options if wanted is None else wanted):
            body.setdefault("stream_options", {"include_usage": True})

    def _tokenize(self, text: str) -> list[int]:
        from chatlane.language_models.tokens import gpt2_ids, openai_ids

        theirs = self._place[0].name in ("openai", "azure") and self.model.startswith(_OPENAI_NAMES)
        return openai_ids(self.model, text) if theirs else gpt2_ids(text)


_OPENAI_NAMES = ("gpt-", "chatgpt-", "o1", "o3", "o4", "ft:", "codex-", "davinci", "babbage")


class BaseChatOpenAI(OpenAISettings, HttpChatModel):
    """Chat Completions or, where asked for or needed, the Responses API."""

    logprobs: bool | None = None
    top_logprobs: int | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    service_tier: str | None = None
    #: Whether OpenAI keeps the conversation. It does not, unless this is `True`.
    store: bool | None = None
    #: By default, the Responses API is used only if the model or an argument needs it.
    use_responses_api: bool | None = None
    reasoning: dict[str, Any] | None = None
    include: list[str] | None = None
    truncation: str | None = None

    _options: ClassVar[tuple[str, ...]] = (
        *OpenAISettings._options,
        *("logprobs", "top_logprobs", "reasoning_effort", "verbosity", "service_tier", "store"),
        *("use_responses_api", "reasoning", "include", "truncation"),
    )
    _wire = "openai"

    def _needs_responses(self, params: Data) -> bool:
        if self._place[0].name not in ("openai", "azure"):
            return False
        need = self._recipient.profile.get("responses_api")
        if need == "always" or not _RESPONSES_ONLY.isdisjoint(params):
            return True
        effort = params.get("reasoning_effort")
        if tools := params.get("tools"):
            reasons = need and effort != "none" and (effort or need == "tools")
            return bool(reasons) or not all(["function" in tool for tool in tools])  # noqa: C419  # a list is quicker
        return bool(need and effort == "max")

    def _path(self, operation: str) -> str:
        return operation

    def _request(self, messages: list[BaseMessage], params: Data, stream: bool) -> Request:
        to, responses = self._recipient, params.pop("use_responses_api", None)
        if responses or (responses is None and self._needs_responses(params)):
            from chatlane.providers.openai_responses.reply import ResponsesDecoder
            from chatlane.providers.openai_responses.request import responses_request

            body = responses_request(messages, params, to, stream)
            return self._path("/responses"), body, ResponsesDecoder(to.origin, body.get("max_output_tokens"))
        body = chat_request(messages, params, to)
        if stream:
            self._streamed(body)
        elif "stream_usage" in body or "stream_options" in body:
            body = {name: value for name, value in body.items() if not name.startswith("stream_")}
        return self._path("/chat/completions"), body, ChatDecoder(to.origin)

    def _response_format(self, schema: Any, strict: bool | None) -> Data:
        from chatlane._schema.dialects import Inexpressible

        # OpenAI holds a reply to the schema only in strict mode, so that is used wherever it can be.
        # An unknown address may be llama.cpp or Ollama, which obey the length limits that strict mode must drop.
        host = self._place[0]
        theirs = host.max_tokens == OPENAI.max_tokens or (self.profile or {}).get("structured_output")
        theirs = theirs or (host.name == OPENAI.name and "Length'" not in str(schema.parameters))
        if strict is None and schema.strict is None and theirs:
            try:
                return super()._response_format(schema, True)
            except Inexpressible:
                strict = False
        return super()._response_format(schema, strict)


class ChatOpenAI(BaseChatOpenAI):
    """OpenAI, or any compatible server.

    >>> ChatOpenAI(model="gpt-5.4-mini").invoke("Say hello.").text
    """
