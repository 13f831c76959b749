"""How caches outside the process store a reply: plain JSON with a format version, under a digest.

Users keep these for years. A change to either function, or to what goes into a key, needs a migration.
"""

from hashlib import sha256

from chatlane import _json
from chatlane.caches.base import RETURN_VAL_TYPE
from chatlane.outputs import Generation

FORMAT = 1


def entry_key(prompt: str, llm_string: str) -> str:
    return sha256(_json.encode((prompt, llm_string))).hexdigest()


def write_entry(generations: RETURN_VAL_TYPE) -> bytes:
    return _json.encode({"format": FORMAT, "generations": [item.model_dump() for item in generations]})


def read_entry(data: bytes | str | None) -> RETURN_VAL_TYPE | None:
    """The generations, or `None` for an entry that is missing, damaged or from a later release."""
    try:
        entry = _json.decode(data or "")
        return [Generation.model_validate(item) for item in entry["generations"]] if entry["format"] == FORMAT else None
    except (*_json.BAD_JSON, LookupError, TypeError, AttributeError):
        return None


def checked_ttl(ttl: float | None) -> float | None:
    if ttl is not None and not ttl > 0:
        raise ValueError(f"ttl is a number of seconds greater than 0, not {ttl!r}")
    return ttl
