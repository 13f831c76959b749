"""The base classes of models, and fakes for tests."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports
from chatlane.language_models.base import BaseLanguageModel, LanguageModelInput
from chatlane.language_models.chat_models import (
    BaseChatModel,
    SimpleChatModel,
    agenerate_from_stream,
    generate_from_stream,
)
from chatlane.language_models.profiles import ModelProfile, ModelProfileRegistry

if TYPE_CHECKING:
    from chatlane.language_models.fake_chat_models import (
        FakeListChatModel,
        FakeListChatModelError,
        FakeMessagesListChatModel,
        GenericFakeChatModel,
        ParrotFakeChatModel,
    )
    from chatlane.language_models.llms import LLM
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".language_models.llms": "LLM",
            ".language_models.fake_chat_models": "FakeListChatModel FakeListChatModelError "
            "FakeMessagesListChatModel GenericFakeChatModel ParrotFakeChatModel",
        },
    )

__all__ = [
    "LLM",
    "BaseChatModel",
    "BaseLanguageModel",
    "FakeListChatModel",
    "FakeListChatModelError",
    "FakeMessagesListChatModel",
    "GenericFakeChatModel",
    "LanguageModelInput",
    "ModelProfile",
    "ModelProfileRegistry",
    "ParrotFakeChatModel",
    "SimpleChatModel",
    "agenerate_from_stream",
    "generate_from_stream",
]
