"""Every vendor's error bodies, read as the same error classes."""

import re
from collections.abc import Mapping
from time import time
from typing import Any

from chatlane import _json
from chatlane.exceptions import (
    ContextOverflowError,
    ModelAPIError,
    ModelAuthenticationError,
    ModelError,
    ModelInvalidRequestError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelRateLimitError,
    ModelTimeoutError,
)

#: A server that asks for a longer wait than this, in seconds, is not retried.
LONGEST_WAIT = 120.0

_BY_STATUS: dict[int, type[ModelError]] = {
    401: ModelAuthenticationError,
    402: ModelRateLimitError,
    403: ModelPermissionDeniedError,
    404: ModelNotFoundError,
    408: ModelTimeoutError,
    409: ModelAPIError,
    429: ModelRateLimitError,
}
#: An error inside a stream has no status of its own, only a name.
_BY_NAME = {"invalid_": 400, "authentication": 401, "permission": 403, "not_found": 404, "rate_limit": 429}
_BY_NAME |= dict.fromkeys(("too_large", "too_small", "_policy", "unsupported_"), 400)
# These differ by vendor in everything but their words.
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt) length|(prompt|input) (is )?too long"
    r"|exceeds? (the )?(available |model's |max(imum)? )?context|input token count.{0,30}exceeds"
    r"|exceeded model token limit|range of input length|prompt exceeds max length"
    r"|reduce the length of the messages|longer than the (model's context|maximum model) length"
    r"|`inputs` tokens \+|maximum context limit|tokens exceed the configured limit|maximum input length is"
)
_BAD_KEY = r"api_key_invalid|(incorrect|invalid) api key|api key not valid"
_NO_MODEL = r"model_not_found|invalid(_model\b| model:)|model not (found|exist)|not a valid model id|api model names"
_SPENT = r"insufficient[_ ](quota|balance|credit)|exceeded_current_quota|credit balance is|billing_(error|hard|not_act)"
#: llama.cpp reports these faults of the request with status 500.
_MISFILED = r"requires --jinja|input is not supported|cannot use both|cannot make get request"
_DAILY = re.compile(r'"quotaId": ?"\w*PerDay')  # Gemini


def quote(text: str) -> str:
    return repr(text[:300]) + ("..." if len(text) > 300 else "")


def vendor_error(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    """The error in `body`, which holds no key any more. The status is 200 for an error inside a reply."""
    details = _details(body)
    text = details.get("message") or details.get("detail")
    if isinstance(upstream := details.get("metadata"), dict) and upstream.get("raw"):
        text = f"{text}: {upstream['raw']}"
    message = " ".join(str(text).split())[:2000] if text else quote(body)
    names = [value for key in ("code", "type", "status") if isinstance(value := details.get(key), str)]
    stated = status if status >= 300 else _stated_status(details, " ".join(names))
    kind = _BY_STATUS.get(stated) or (ModelAPIError if stated >= 500 else ModelInvalidRequestError)
    words = f"{' '.join(names)} {message}".lower()
    spent = stated == 402 or (stated < 500 and re.search(_SPENT, words)) or (stated == 429 and _DAILY.search(body))
    if spent:
        kind = ModelRateLimitError
    elif stated != 429 and re.search(_OVERFLOW, words):
        kind = ContextOverflowError
    elif stated == 500 and re.search(_MISFILED, words):
        kind = ModelInvalidRequestError
    elif kind is ModelInvalidRequestError:
        if re.search(_BAD_KEY, words):
            kind = ModelAuthenticationError
        elif re.search(_NO_MODEL, words):
            kind = ModelNotFoundError
    if 300 <= status < 400:
        message = "The server redirects, and redirects are not followed. Set base_url to the final address."
    error = kind(
        f"{message} (HTTP {status})" if status >= 300 else message,
        status_code=status if status >= 300 else None,
        code=names[0] if names else None,
        request_id=headers.get("x-request-id") or headers.get("request-id"),
        retry_after=_wait(headers, body),
    )
    advice = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), error.is_retryable)
    error.is_retryable = advice and not spent and (error.retry_after or 0) <= LONGEST_WAIT
    return error


def _details(body: str) -> dict[str, Any]:
    try:
        data = _json.decode(body)
    except _json.BAD_JSON:
        return {}
    data = data[0] if isinstance(data, list) and data else data
    if not isinstance(data, dict):
        return {}
    inner = data.get("error")
    return inner if isinstance(inner, dict) else {**data, "message": inner or data.get("message")}


def _stated_status(details: dict[str, Any], names: str) -> int:
    for key in ("status_code", "code"):
        if isinstance(value := details.get(key), int) and 400 <= value < 600:
            return value
    return next((status for name, status in _BY_NAME.items() if name in names), 500)


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    in_body = re.search(r'"retryDelay": ?"([\d.]+)s"', body[:20_000])  # Gemini
    hints = ((headers.get("retry-after-ms"), 1000), (headers.get("retry-after"), 1), (in_body and in_body[1], 1))
    for hint, per_second in hints:
        if hint and (seconds := _seconds(hint)) is not None:
            return seconds / per_second
    return None


def _seconds(hint: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", hint):
        return float(hint)
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(hint)
        return max(mktime_tz(date) - time(), 0) if date else None
    except (ValueError, OverflowError):
        return None
