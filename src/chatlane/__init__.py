"""One chat-model interface over every vendor. Importing does no work: each name loads on first use."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports

if TYPE_CHECKING:
    from chatlane.messages import (
        AIMessage,
        AIMessageChunk,
        BaseMessage,
        ChatMessage,
        HumanMessage,
        SystemMessage,
        ToolMessage,
    )
    from chatlane.providers.anthropic.model import ChatAnthropic
    from chatlane.providers.gemini.model import ChatGoogleGenerativeAI
    from chatlane.providers.local.model import ChatLocal
    from chatlane.providers.ollama.model import ChatOllama
    from chatlane.providers.openai_chat.azure import AzureChatOpenAI
    from chatlane.providers.openai_chat.completions import OpenAI
    from chatlane.providers.openai_chat.model import BaseChatOpenAI, ChatOpenAI
    from chatlane.providers.registry import init_chat_model
    from chatlane.tools import arun_tools, run_tools, tool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".providers.openai_chat.model": "BaseChatOpenAI ChatOpenAI",
            ".providers.openai_chat.azure": "AzureChatOpenAI",
            ".providers.openai_chat.completions": "OpenAI",
            ".providers.anthropic.model": "ChatAnthropic",
            ".providers.gemini.model": "ChatGoogleGenerativeAI",
            ".providers.ollama.model": "ChatOllama",
            ".providers.local.model": "ChatLocal",
            ".providers.registry": "init_chat_model",
            ".messages": "AIMessage AIMessageChunk BaseMessage ChatMessage HumanMessage SystemMessage ToolMessage",
            ".tools": "arun_tools run_tools tool",
        },
    )

__all__ = [
    "AIMessage",
    "AIMessageChunk",
    "AzureChatOpenAI",
    "BaseChatOpenAI",
    "BaseMessage",
    "ChatAnthropic",
    "ChatGoogleGenerativeAI",
    "ChatLocal",
    "ChatMessage",
    "ChatOllama",
    "ChatOpenAI",
    "HumanMessage",
    "OpenAI",
    "SystemMessage",
    "ToolMessage",
    "arun_tools",
    "init_chat_model",
    "run_tools",
    "tool",
]
