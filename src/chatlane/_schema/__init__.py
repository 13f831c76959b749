"""Schemas of tools and outputs. Pydantic and jsonschema load only when one needs them."""

from chatlane._schema.reading import Schema, explain, function_name

__all__ = ["Schema", "explain", "function_name"]
