"""OpenAI's models on Azure."""

from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import quote

from chatlane.messages import BaseMessage
from chatlane.providers.hosts import AZURE
from chatlane.providers.http_model import Key, Request, from_environment
from chatlane.providers.openai_chat.model import BaseChatOpenAI
from chatlane.providers.wire import Data


class AzureChatOpenAI(BaseChatOpenAI):
    """With an `api_version`, the classic API; without one, the v1 API.

    `model` names the model behind the deployment, for its profile. Either stands in for the other.
    """

    model: str = ""
    azure_endpoint: str | None = None
    azure_deployment: str | None = None
    api_version: str | None = None
    #: A Microsoft Entra token, or a function that gives a fresh one.
    azure_ad_token: Key = None
    azure_ad_token_provider: Key = None

    _aliases: ClassVar[dict[str, str]] = {"deployment_name": "azure_deployment", "openai_api_version": "api_version"}
    _vendor = AZURE

    def _setup(self) -> None:
        self.model = self.model or self.azure_deployment or ""
        self.api_version = self.api_version or from_environment("OPENAI_API_VERSION")
        if not self.model:
            raise ValueError("AzureChatOpenAI needs azure_deployment or model")
        super()._setup()

    def _full_url(self, url: str) -> str:
        if not (url := self.azure_endpoint or url):
            raise ValueError("AzureChatOpenAI needs azure_endpoint, or AZURE_OPENAI_ENDPOINT in the environment")
        return url.rstrip("/").removesuffix("/v1").removesuffix("/openai") + "/openai"

    @property
    def _classic(self) -> bool:
        return self.api_version not in (None, "v1", "preview", "latest")

    def _token(self) -> Key:
        given = self.azure_ad_token_provider or self.azure_ad_token
        return given or (None if self.api_key else from_environment("AZURE_OPENAI_AD_TOKEN"))

    def _credential(self) -> Key:
        return self._token() or self.api_key

    def _headers(self, key: str | None) -> dict[str, str]:
        return {"api-key": key} if key and not self._token() else super()._headers(key)

    def _query(self) -> Mapping[str, Any]:
        return {**({"api-version": self.api_version} if self._classic else {}), **super()._query()}

    def _path(self, operation: str) -> str:
        if not self._classic:
            return f"/v1{operation}"
        deployment = quote(self.azure_deployment or self.model, safe="")
        return operation if operation == "/responses" else f"/deployments/{deployment}{operation}"

    def _request(self, messages: list[BaseMessage], params: Data, stream: bool) -> Request:
        params["model"] = self.azure_deployment or params["model"]
        return super()._request(messages, params, stream)

    @property
    def _identifying_params(self) -> Mapping[str, Any]:
        return {
            **super()._identifying_params,
            "azure_deployment": self.azure_deployment,
            "api_version": self.api_version,
        }
