"""Lets Pydantic apply the `Field`, `PrivateAttr` and validators that a subclass of `Fields` declares."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import Any, cast

from pydantic import BaseModel
from pydantic.fields import FieldInfo, ModelPrivateAttr

from chatlane._fields import REQUIRED, Fields


def validator_for(cls: type[Fields], annotations: Mapping[str, Any]) -> Callable[[Any, dict[str, Any]], None]:
    """Make the function that sets an instance's fields from its constructor's arguments."""
    for name, value in vars(cls).items():
        if isinstance(value, ModelPrivateAttr):
            cls._privates[name] = value
    for name in annotations.keys() & vars(cls).keys() & cls._defaults.keys():
        if isinstance(vars(cls)[name], FieldInfo):
            delattr(cls, name)

    owner: Any = cls

    def validate(instance: Fields, values: dict[str, Any]) -> None:
        shadow, after = _shadow(owner)
        checked = shadow.model_validate(values)
        others = checked.model_extra or {}
        if getattr(cls, "model_config", {}).get("extra") == "allow":
            vars(instance).update({name: others.pop(name) for name in others.keys() - cls._defaults.keys()})
        instance._fill(vars(checked) | others)
        for name, private in cls._privates.items():
            if isinstance(private, ModelPrivateAttr):
                factory: Any = private.default_factory
                vars(instance)[name] = factory() if factory else private.get_default()
        for check in after:
            check(instance)

    return validate


@cache
def _shadow(cls: Any) -> tuple[type[BaseModel], list[Callable[[Any], Any]]]:
    """A model with the user's fields and validators, and the validators that want the real instance."""
    types: dict[str, Any] = dict.fromkeys(cls._defaults, Any)
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if issubclass(base, Fields) and not base.__module__.startswith("chatlane."):
            types |= {k: v for k, v in inspect.get_annotations(base).items() if k in cls._defaults}
            members |= vars(base)
    # Defaults written with `dataclasses.field` are understood by Pydantic too.
    namespace = {name: default for name, default in cls._defaults.items() if default is not REQUIRED}
    after = []
    for name, member in members.items():
        member = cast(Any, member.__func__ if type(member) is classmethod else member)
        if type(member).__name__ != "PydanticDescriptorProxy":
            continue
        if isinstance(member.wrapped, classmethod):
            namespace[name] = replace(member, wrapped=_bound_to(cls, member.wrapped.__func__))
        elif type(member.decorator_info).__name__ == "ModelValidatorDecoratorInfo":
            after.append(member.wrapped)
        else:
            namespace[name] = member
    config = {"protected_namespaces": (), "populate_by_name": True, **getattr(cls, "model_config", {})}
    namespace |= {
        "__annotations__": types,
        "__module__": cls.__module__,
        "model_config": config | {"extra": "allow", "arbitrary_types_allowed": True},
    }
    return type(cls.__name__, (BaseModel,), namespace), after


def _bound_to(cls: type, function: Callable[..., Any]) -> Any:
    return classmethod(wraps(function)(lambda _, *args, **kwargs: function(cls, *args, **kwargs)))
