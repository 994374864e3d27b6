"""Reads tool calls in the syntaxes that models write them in. Nothing is evaluated."""

from __future__ import annotations

import ast
import json
import re
import secrets
import string
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, TypedDict

from metalcore.llm.text.messages import TOOL_NAME, Tool

_Call = tuple[object, object]
_NAMED = re.compile(rf"({TOOL_NAME})(?:\[CALL_ID\]\w*)?\[ARGS\]\s*")
_ELEMENT = re.compile(r"<function=([^>]*)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>]*)>\n?(.*?)\n?</parameter>", re.DOTALL)
_JSON = json.JSONDecoder(strict=False)
_MALFORMED = (
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)
_CONSTANTS = {"true": True, "false": False, "null": None}


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    """As OpenAI has it: `arguments` is a JSON object in a str."""

    id: str
    type: Literal["function"]
    function: Function


def _from_json(value: Any) -> Iterator[_Call]:
    """An object with a name and arguments, or a list of them."""
    for call in value if isinstance(value, list) else [value]:
        arguments = call.get("arguments", call.get("parameters", {}))
        yield call.get("name"), _JSON.decode(arguments) if type(arguments) is str else arguments


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_CONSTANTS[node.id])


def _from_python(text: str) -> Iterator[_Call]:
    """`[name(key=literal)]`."""
    tree = ast.parse(text, mode="eval").body
    for item in tree.elts if isinstance(tree, ast.List) else [tree]:
        call = item.right if isinstance(item, ast.BinOp) else item  # A name with a hyphen.
        if not isinstance(call, ast.Call) or call.args or not all(k.arg for k in call.keywords):
            raise ValueError
        values = {k.arg: ast.literal_eval(_JsonConstants().visit(k.value)) for k in call.keywords}
        yield ast.unparse(item).partition("(")[0].replace(" - ", "-"), values


def _from_element(name: str, body: str, tools: Mapping[str, Tool]) -> _Call:
    """`<function=name><parameter=key>value</parameter></function>`. The schema says what is text."""
    schemas = tools[name]["function"]["parameters"].get("properties", {})
    arguments: dict[str, Any] = dict(_PARAMETER.findall(body))
    for key, value in arguments.items():
        if "string" not in schemas.get(key, {}).get("type", ""):
            with suppress(ValueError):
                arguments[key] = _JSON.decode(
                    value.lower() if value in ("True", "False") else value
                )
    return name, arguments


def _first(text: str, tools: Mapping[str, Tool]) -> tuple[Iterable[_Call], int]:
    """The calls that `text` starts with, and where they end."""
    if named := _NAMED.match(text):
        arguments, end = _JSON.raw_decode(text, named.end())
        return [(named[1], arguments)], end
    if element := _ELEMENT.match(text):
        return [_from_element(element[1], element[2], tools)], element.end()
    if text.lstrip("[" + string.whitespace).startswith("{"):
        value, end = _JSON.raw_decode(text)
        return _from_json(value), end
    return _from_python(text), len(text)


def _call(name: object, arguments: object, tools: Mapping[str, Tool]) -> ToolCall:
    if not isinstance(name, str) or name not in tools or not isinstance(arguments, dict):
        raise ValueError
    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    text.encode()  # An escape may have named half a character.
    # Mistral's templates insist on nine letters and digits.
    id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def read_calls(text: str, tools: Mapping[str, Tool]) -> tuple[list[ToolCall], str]:
    """The calls of these tools that `text` starts with, and what follows them."""
    calls: list[ToolCall] = []
    text = text.strip()
    with suppress(*_MALFORMED):
        while text:
            found, end = _first(text, tools)
            calls += [_call(name, arguments, tools) for name, arguments in found]
            text = text[end:].lstrip(string.whitespace + ";,")
    return calls, text
