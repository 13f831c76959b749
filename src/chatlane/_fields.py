"""Ordinary classes whose annotated attributes are keyword arguments."""

import builtins
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, ClassVar, Self, dataclass_transform

from chatlane._json import clone
from chatlane._secrets import masked

REQUIRED: Any = dataclasses.MISSING


def _from_pydantic(value: object) -> bool:
    if isinstance(value, classmethod):
        value = value.__func__
    parts = (value, *getattr(value, "__metadata__", ()))
    return any(type(part).__module__.startswith(("pydantic", "annotated_types")) for part in parts)


def _uses_pydantic(namespace: Mapping[str, Any], annotations: Mapping[str, Any]) -> bool:
    return "model_config" in namespace or any(
        _from_pydantic(value) or (name in annotations and "Annotated[" in str(annotations[name]))
        for name, value in {**annotations, **namespace}.items()
    )


def _alias(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Fields:
    """A subclass that uses Pydantic's `Field`, `PrivateAttr` or validators has them applied by Pydantic."""

    #: Every field's default, in the order declared.
    _defaults: ClassVar[dict[str, Any]] = {}
    #: Other names that fields answer to.
    _aliases: ClassVar[dict[str, str]] = {}
    #: Private attributes with a default, which each instance gets a copy of.
    _privates: ClassVar[dict[str, Any]] = {}
    _validate: ClassVar[Callable[[Any, dict[str, Any]], None] | None] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        namespace, annotations = vars(cls), inspect.get_annotations(cls)
        own_aliases = namespace.get("_aliases", {})
        for table in ("_defaults", "_aliases", "_privates"):
            merged = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).get(table, {}).items()}
            setattr(cls, table, merged)
        for name, annotation in annotations.items():
            if "ClassVar" in str(annotation):
                continue
            if not name.startswith("_"):
                cls._defaults[name] = namespace.get(name, REQUIRED)
                cls._aliases.pop(name, None)
            elif name in namespace:
                cls._privates[name] = namespace[name]
        for name in cls._defaults.keys() & namespace.keys():
            cls._defaults[name] = namespace[name]
            if isinstance(namespace[name], property):
                del cls._defaults[name]
        for alias, name in own_aliases.items():
            setattr(cls, alias, _alias(name))
        if cls._validate or _uses_pydantic(namespace, annotations):
            from chatlane._validation import validator_for

            cls._validate = validator_for(cls, annotations)

    def __init__(self, **values: Any) -> None:
        cls = type(self)
        for alias in values.keys() & cls._aliases.keys():
            name, value = cls._aliases[alias], values.pop(alias)
            if values.setdefault(name, value) != value:
                raise TypeError(f"{cls.__name__} got both {name} and {alias}, which are one setting")
        self._given = set(values)
        if cls._validate:
            cls._validate(self, values)
        else:
            self._fill(values)
        self._setup()
        self.model_post_init(None)

    def _fill(self, values: dict[str, Any]) -> None:
        cls, state = type(self), vars(self)
        if unknown := values.keys() - cls._defaults.keys():
            raise TypeError(cls._unknown(min(unknown)))
        for name, default in (cls._defaults | cls._privates).items():
            if name in values:
                state[name] = cls._parsed(name, values[name]) if type(values[name]) is str else values[name]
            elif default is REQUIRED:
                raise TypeError(f"{cls.__name__} needs the argument {name!r}")
            elif isinstance(default, dataclasses.Field):
                factory = default.default_factory
                state[name] = factory() if callable(factory) else default.default
            else:
                state[name] = clone(default) if isinstance(default, (list, dict, set)) else default

    @classmethod
    def _parsed(cls, name: str, text: str) -> Any:
        """Text for a number, a flag or a secret, as from the environment, is read as Pydantic would read it."""
        declared = (inspect.get_annotations(base).get(name) for base in cls.__mro__)
        words = set(re.findall(r"\w+", str(next(filter(None, declared), ""))))
        kind = next((kind for kind in ("SecretStr", "float", "int", "bool") if kind in words), None)
        if kind is None or words & {"str", "Any", "Literal", "BaseCache", "dict", "list"}:
            return text
        import pydantic

        try:
            return pydantic.TypeAdapter(vars(builtins).get(kind, pydantic.SecretStr)).validate_python(text)
        except ValueError:
            raise ValueError(f"{name} must be of type {kind}, not {text!r}") from None

    @classmethod
    def _unknown(cls, name: str) -> str:
        from difflib import get_close_matches

        nearest = get_close_matches(name, [*cls._defaults, *cls._aliases], 1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        vendor = " Options for the request's body go in model_kwargs." if "model_kwargs" in cls._defaults else ""
        return f"{cls.__name__} has no argument {name!r}.{hint}{vendor}"

    def _setup(self) -> None:
        """Check and complete the fields, once they are set."""

    def model_post_init(self, context: Any, /) -> None:
        """A subclass's hook, called last in `__init__`."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with some fields changed."""
        other = clone(self) if deep else copy(self)
        other._given = self._given | set(update or ())
        for name, value in (update or {}).items():
            if name not in self._defaults and name not in self._aliases:
                raise TypeError(self._unknown(name))
            setattr(other, name, value)
        return other

    def model_dump(self) -> dict[str, Any]:
        """The fields, with keys masked."""
        return {name: masked(name, getattr(self, name)) for name in self._defaults}

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in self.model_dump().items() if name in self._given]
        return f"{type(self).__name__}({', '.join(shown)})"
