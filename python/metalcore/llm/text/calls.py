"""Reads tool calls in the syntaxes that models write them in. Nothing is evaluated."""

from __future__ import annotations

import ast
import json
import re
import secrets
import string
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, TypedDict

from metalcore.llm.text.messages import TOOL_NAME, Tool

_Call = tuple[object, object]
_NAMED = re.compile(rf"({TOOL_NAME})(?:\[CALL_ID\]\w*)?\[ARGS\](.*)", re.DOTALL)
_ELEMENT = re.compile(r"<function=([^>]*)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>]*)>\n?(.*?)\n?</parameter>", re.DOTALL)
_JSON = json.JSONDecoder(strict=False)
_CONSTANTS = {"true": True, "false": False, "null": None}


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    """As OpenAI has it: `arguments` is a JSON object in a str."""

    id: str
    type: Literal["function"]
    function: Function


def _from_json(text: str) -> Iterator[_Call]:
    """Objects with a name and arguments, in a row or in a list."""
    while text:
        value, end = _JSON.raw_decode(text)
        for call in value if isinstance(value, list) else [value]:
            arguments = call.get("arguments", call.get("parameters", {}))
            yield call.get("name"), _JSON.decode(arguments) if type(arguments) is str else arguments
        text = text[end:].lstrip(string.whitespace + ";,")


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


def _from_elements(text: str, tools: Mapping[str, Tool]) -> Iterator[_Call]:
    """`<function=name><parameter=key>value</parameter></function>`. The schema says what is text."""
    for name, body in _ELEMENT.findall(text):
        schemas = tools[name]["function"]["parameters"].get("properties", {})
        arguments: dict[str, Any] = dict(_PARAMETER.findall(body))
        for key, value in arguments.items():
            if "string" not in schemas.get(key, {}).get("type", ""):
                with suppress(ValueError):
                    python = value in ("True", "False")
                    arguments[key] = _JSON.decode(value.lower() if python else value)
        yield name, arguments


def _calls(text: str, tools: Mapping[str, Tool]) -> Iterator[_Call]:
    if named := _NAMED.fullmatch(text):
        yield named[1], _JSON.decode(named[2])
    elif text.startswith("<"):
        yield from _from_elements(text, tools)
    elif text.lstrip("[" + string.whitespace).startswith("{"):
        yield from _from_json(text)
    else:
        yield from _from_python(text)


def _call(name: object, arguments: object, tools: Mapping[str, Tool]) -> ToolCall:
    if not isinstance(name, str) or name not in tools or not isinstance(arguments, dict):
        raise ValueError
    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    text.encode()  # An escape may have named half a character.
    # Mistral's templates insist on nine letters and digits.
    id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def read_calls(text: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    """None, unless all of `text` is calls of these tools."""
    try:
        return [_call(name, arguments, tools) for name, arguments in _calls(text.strip(), tools)]
    except (
        AttributeError,
        LookupError,
        MemoryError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ):
        return []
