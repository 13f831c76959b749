"""Profiles of the model families that we know, from `profiles.json`."""

import os
import re
from functools import cache, lru_cache
from typing import Any

from chatlane import _json
from chatlane.language_models.profiles import ModelProfile
from chatlane.providers.hosts import Host


@cache
def _rules() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "profiles.json"), "rb") as file:
        return _json.decode(file.read())["providers"]


@lru_cache(256)
def _known(provider: str, model: str) -> ModelProfile:
    """The union of the rules whose pattern matches the whole name, less a date. Later rules win."""
    name = re.sub(r"-(latest|[0-9-]{8,10})$", "", model.removeprefix("models/")) if model else ""
    profile: Any = {}
    for rule in _rules().get(provider, ()):
        # The prefix spares compiling patterns that cannot match, which start-up would pay for.
        if name.startswith(rule["prefix"]) and re.fullmatch(rule.get("rest", ""), name[len(rule["prefix"]) :]):
            profile |= rule["profile"]
    known: ModelProfile = profile
    return known


def profile_at(host: Host, model: str) -> ModelProfile:
    """What holds for all of a host's models, and for this one."""
    return {**(host.profile or {}), **_known("openai" if host.name == "azure" else host.name, model)}
