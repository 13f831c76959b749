"""POST a body and read the answer as it arrives. This layer knows nothing of models."""

from typing import TYPE_CHECKING

from chatlane._imports import lazy_exports
from chatlane._transport.base import Response, Target

if TYPE_CHECKING:
    from chatlane._transport.awaiting import AwaitingTransfer
    from chatlane._transport.blocking import BlockingTransfer
    from chatlane._transport.httpx_client import HttpxTransfer
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "._transport.blocking": "BlockingTransfer",
            "._transport.awaiting": "AwaitingTransfer",
            "._transport.httpx_client": "HttpxTransfer",
        },
    )

__all__ = ["AwaitingTransfer", "BlockingTransfer", "HttpxTransfer", "Response", "Target"]
