"""OpenAI's forms of message and tool, checked and brought into the form that templates expect."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

Message = dict[str, Any]
Tool = dict[str, Any]

TOOL_NAME = r"[\w.-]{1,128}"
_REASONING = ("reasoning_content", "thinking", "reasoning")
_ROLES = {"developer": "system", "function": "tool"}


def _refuse(expected: str, got: object) -> TypeError:
    return TypeError(f"chat: expected {expected}, got {got!r:.80}")


def _plain(value: object) -> object:
    """The `openai` client's own objects are Pydantic models."""
    dump = getattr(value, "model_dump", None)
    return dump(exclude_none=True) if dump else value


def _text(part: object) -> str:
    kind = part.get("type") if isinstance(part, Mapping) else None
    if not isinstance(part, Mapping) or not isinstance(kind, str):
        raise _refuse("a part of a message such as {'type': 'text', 'text': 'Hi'}", part)
    if kind not in ("text", "refusal"):
        raise ValueError(f"chat: expected only text in a message, got a part of type {kind!r:.40}")
    if not isinstance(text := part.get(kind), str):
        raise _refuse(f"a str for a part's {kind!r}", text)
    return text


def _function(what: str, given: object) -> dict[str, Any]:
    """Of a tool or a call, which may also be the bare function."""
    given = _plain(given)
    function = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(given, Mapping) or not isinstance(function, Mapping):
        raise _refuse(f"{what} such as {{'type': 'function', 'function': {{'name': ...}}}}", given)
    if given.get("type", "function") != "function":
        raise ValueError(f"chat: expected {what} of type 'function', got {given['type']!r:.40}")
    if not isinstance(name := function.get("name"), str) or not re.fullmatch(TOOL_NAME, name):
        raise ValueError(
            f"chat: expected {what} with a name of up to 128 letters, digits, '_', '.' and '-', "
            f"got {name!r:.80}"
        )
    return {key: value for key, value in function.items() if value is not None}


def _call(given: object) -> dict[str, Any]:
    given = _plain(given)
    function = _function("a tool call", given)
    arguments = function.get("arguments") or {}
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, Mapping):
        raise _refuse("a JSON object for a tool call's arguments", arguments)
    named = {"id": given["id"]} if isinstance(given, Mapping) and given.get("id") else {}
    return named | {"type": "function", "function": {"name": function["name"], "arguments": parsed}}


def _message(given: object) -> Message:
    expected = "a dict with a str for 'role' and 'content'"
    if not isinstance(given := _plain(given), Mapping) or not isinstance(given.get("role"), str):
        raise _refuse(expected, given)
    message = {key: value for key, value in given.items() if value is not None}
    message["role"] = _ROLES.get(message["role"], message["role"])
    calls = message.pop("tool_calls", None) or []
    if not isinstance(calls, list | tuple):
        raise _refuse("a list for 'tool_calls'", calls)
    if "function_call" in message:
        calls = [*calls, message.pop("function_call")]
    if calls:
        message["tool_calls"] = [_call(call) for call in calls]
    # Templates look for reasoning under two names.
    reasoning = next((message[key] for key in _REASONING if key in message), None)
    if reasoning is not None:
        message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
    content = message.get("content", message.get("refusal", "" if calls or reasoning else None))
    if isinstance(content, list | tuple):
        content = "\n".join(map(_text, content))
    if not isinstance(content, str):
        raise _refuse(expected, given)
    return message | {"content": content}


def read_messages(given: object) -> list[Message]:
    """Each has a str for `content`, and a dict for each call's `arguments`."""
    if not isinstance(given, list | tuple):
        raise TypeError(f"chat: expected a list of messages, got {type(given).__name__}")
    if not given:
        raise ValueError("chat: expected at least one message, got none")
    return [_message(message) for message in given]


def _tool(given: object) -> Tool:
    function = _function("a tool", given)
    # Templates read these without asking whether they are there.
    function.setdefault("description", "")
    schema = function.setdefault("parameters", {"type": "object", "properties": {}})
    if not isinstance(function["description"], str):
        raise _refuse("a str for a tool's description", function["description"])
    if not (
        isinstance(schema, Mapping)
        and isinstance(schema.get("properties", {}), Mapping)
        and isinstance(schema.get("required", []), list | tuple)
    ):
        raise _refuse("the JSON schema of an object for a tool's parameters", schema)
    return {"type": "function", "function": function}


def read_tools(given: object) -> dict[str, Tool]:
    """By name."""
    if not isinstance(given, list | tuple | None):
        raise _refuse("a list of tools", given)
    tools: dict[str, Tool] = {}
    for tool in map(_tool, given or ()):
        if tools.setdefault(name := tool["function"]["name"], tool) is not tool:
            raise ValueError(f"chat: expected tools with different names, got {name!r} twice")
    return tools


def read_choice(given: object, tools: Mapping[str, Tool]) -> tuple[list[str], bool]:
    """The tools that a reply may call, and whether it must call one."""
    if given is None or given == "auto":
        return list(tools), False
    if given == "none":
        return [], False
    if given == "required" and tools:
        return list(tools), True
    name = _function("a tool_choice", given)["name"] if isinstance(given, Mapping) else given
    if not isinstance(name, str) or name not in tools:
        raise ValueError(
            "chat: expected 'auto', 'none', 'required' or one of the tools for tool_choice, got "
            f"{name!r:.80} with {len(tools)} tools"
        )
    return [name], True
