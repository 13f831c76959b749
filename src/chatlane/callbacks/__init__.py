"""Watching runs: handlers, and the managers that models' hooks receive."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports
from chatlane.callbacks.handlers import AsyncCallbackHandler, BaseCallbackHandler, RetryState
from chatlane.callbacks.manager import (
    AsyncCallbackManagerForLLMRun,
    AsyncCallbackManagerForToolRun,
    CallbackManager,
    CallbackManagerForLLMRun,
    CallbackManagerForToolRun,
    Callbacks,
)

if TYPE_CHECKING:
    from chatlane.callbacks.printing import StreamingStdOutCallbackHandler
    from chatlane.callbacks.usage import UsageMetadataCallbackHandler, get_usage_metadata_callback
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".callbacks.printing": "StreamingStdOutCallbackHandler",
            ".callbacks.usage": "UsageMetadataCallbackHandler get_usage_metadata_callback",
        },
    )

__all__ = [
    "AsyncCallbackHandler",
    "AsyncCallbackManagerForLLMRun",
    "AsyncCallbackManagerForToolRun",
    "BaseCallbackHandler",
    "CallbackManager",
    "CallbackManagerForLLMRun",
    "CallbackManagerForToolRun",
    "Callbacks",
    "RetryState",
    "StreamingStdOutCallbackHandler",
    "UsageMetadataCallbackHandler",
    "get_usage_metadata_callback",
]
