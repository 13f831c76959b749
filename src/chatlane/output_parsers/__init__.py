"""Turning a reply into text, data or objects."""

from chatlane.output_parsers.base import BaseOutputParser, StrOutputParser
from chatlane.output_parsers.json import JsonOutputParser, PydanticOutputParser
from chatlane.output_parsers.json_text import parse_json_markdown, parse_partial_json
from chatlane.output_parsers.openai_tools import JsonOutputKeyToolsParser, JsonOutputToolsParser, PydanticToolsParser

__all__ = [
    "BaseOutputParser",
    "JsonOutputKeyToolsParser",
    "JsonOutputParser",
    "JsonOutputToolsParser",
    "PydanticOutputParser",
    "PydanticToolsParser",
    "StrOutputParser",
    "parse_json_markdown",
    "parse_partial_json",
]
