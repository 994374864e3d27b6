"""Writes a conversation as a prompt, with its tools, and knows how the reply will be laid out."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from metalcore.llm.checks import utf8
from metalcore.llm.errors import ModelError
from metalcore.llm.text.messages import Message, Tool, read_choice, read_messages, read_tools
from metalcore.llm.text.replies import CALLS, THOUGHTS, ChannelReply, Reply, TaggedReply
from metalcore.llm.text.tokenizer import Tokenizer

_DEEPEST = 64
_NAME, _KEY, _VALUE, _RESULT = "probe_name", "probe_key", "probe_value", "probe_result"
_CALL = {
    "id": "012345678",
    "type": "function",
    "function": {"name": _NAME, "arguments": {_KEY: _VALUE}},
}
_CALLING = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_ANSWERING = {"role": "tool", "content": _RESULT, "tool_call_id": _CALL["id"]}
_OPENINGS = "|".join(map(re.escape, [*CALLS, " to=", '{"name"']))
_CALL_START = re.compile(f"({_OPENINGS}).*", re.DOTALL)
_ABOUT_TOOLS = "You can call these tools. Reply with a call, and its result will follow."


class Prompt(NamedTuple):
    ids: list[int]
    reply: Reply
    """Ready for the text that follows."""


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _tagged(call: Mapping[str, Any]) -> str:
    return f"<tool_call>\n{_json(call)}\n</tool_call>"


def _described(tool: Tool) -> str:
    """With an example, since a small model would copy the schema."""
    name, about, schema = (tool["function"][key] for key in ("name", "description", "parameters"))
    example = {
        "name": name,
        "arguments": dict.fromkeys(map(str, schema.get("required", [])), "..."),
    }
    return f"Tool {name}. {about}\nIts arguments: {_json(schema)}\nA call:\n{_tagged(example)}"


def _python(call: Mapping[str, Any]) -> str:
    arguments = ", ".join(f"{key}={_json(value)}" for key, value in call["arguments"].items())
    return f"{call['name']}({arguments})"


class Chat:
    """Whatever a template does not know of tools is written into the messages for it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._template = tokenizer, tokenizer.template

    def _as_text(self, value: object, depth: int = 0) -> Any:
        """Only the template makes special tokens; a message that spells one stays text."""
        if depth > _DEEPEST:
            raise ValueError(f"chat: expected values nested at most {_DEEPEST} deep, got more")
        if isinstance(value, str):
            return self._tokenizer.as_text(utf8("chat", "a message", value))
        if isinstance(value, Mapping):
            return {self._as_text(k): self._as_text(item, depth + 1) for k, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._as_text(item, depth + 1) for item in value]
        return value

    def _shows(self, word: str, *messages: Message) -> bool:
        name = "other" if messages else _NAME
        tools = list(read_tools([{"name": name}]).values())
        try:
            asked = [{"role": "user", "content": "?"}, *messages]
            return word in self._template.render(asked, tools=tools)
        except ValueError:
            return False

    @cached_property
    def _knows(self) -> tuple[bool, bool, bool]:
        """Whether the template writes tools, calls and results."""
        answered = _CALLING, _ANSWERING
        tools, calls = self._shows(_NAME), self._shows(_KEY, *answered)
        return tools, calls, (tools or calls) and self._shows(_RESULT, *answered)

    def _written_calls(self, message: Message) -> Message:
        calls = [call["function"] for call in message["tool_calls"]]
        if self._tokenizer.id_of("<|tool_call_start|>") is None:
            text = "\n".join(map(_tagged, calls))
        else:
            text = f"<|tool_call_start|>[{', '.join(map(_python, calls))}]<|tool_call_end|>"
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        return rest | {"content": "\n".join(filter(None, [message["content"], text]))}

    def _render(self, messages: list[Message], tools: list[Tool], **variables: object) -> str:
        if not tools and not any("tool_calls" in m or m["role"] == "tool" for m in messages):
            return self._template.render(messages, **variables)
        knows_tools, knows_calls, knows_results = self._knows
        written: list[Message] = []
        for before, message in zip([None, *messages], messages, strict=False):
            if message["role"] == "tool" and not knows_results:
                result = f"<tool_response>\n{message['content']}\n</tool_response>"
                if before and before["role"] == "tool":
                    result = f"{written.pop()['content']}\n{result}"
                message = {"role": "user", "content": result}
            elif "tool_calls" in message and not knows_calls:
                message = self._written_calls(message)
            written.append(message)
        if tools and not knows_tools:
            about = "\n\n".join([_ABOUT_TOOLS, *map(_described, tools)])
            parts = [about, written[0]["content"]]
            order = -1 if written[0]["role"] == "system" else 1
            written[0] = written[0] | {"content": "\n\n".join(parts[::order])}
        return self._template.render(
            written, **variables, tools=tools if knows_tools and tools else None
        )

    def _started_call(
        self, messages: list[Message], tools: list[Tool], tool: Tool | None, **variables: object
    ) -> tuple[str, str]:
        """The conversation with a call, cut where the model has to go on; and the call so far."""
        called = [*messages, _CALLING]
        text = self._render(called, tools, **variables, add_generation_prompt=False)
        head, _, rest = text.rpartition(_KEY)
        at = head.rfind(_NAME)
        start = _CALL_START.search(head, max(at - 40, 0), at)
        if start is None:
            raise ModelError(
                "chat: expected a template with a known syntax of tool calls for this tool_choice, "
                f"got one that starts a call with {head[max(at - 40, 0) : at]!r}"
            )
        call = start[0]
        if tool is not None:
            call += tool["function"]["name"]
            schema = tool["function"]["parameters"]
            for key in map(str, schema.get("required", [])[:1]):
                call += head[at + len(_NAME) :] + key
                about = schema.get("properties", {}).get(key)
                if isinstance(about, Mapping) and about.get("type") == "string":
                    call += rest.partition(_VALUE)[0]
        return head[: start.start()] + call, call

    def prompt(
        self,
        messages: object,
        tools: object,
        tool_choice: object,
        options: Mapping[str, object],
        split_reasoning: bool = False,
    ) -> Prompt:
        """`options` are for the template."""
        for name in options:
            if name not in self._template.options:
                known = ", ".join(self._template.options) or "none"
                raise ModelError(
                    f"chat: expected an option of sampling or of the model's template, got "
                    f"{name!r:.60}. The template has: {known}."
                )
        by_name = read_tools(tools)
        callable_, must_call = read_choice(tool_choice, by_name)
        shown = list(self._as_text(by_name).values()) if callable_ else []
        turns, variables = self._as_text(read_messages(messages)), self._as_text(options)
        text = usual = self._render(turns, shown, **variables)
        started = ""
        if must_call:
            only = self._as_text(by_name[callable_[0]]) if len(callable_) == 1 else None
            text, started = self._started_call(turns, shown, only, **variables)
        reply = self._reply({n: by_name[n] for n in callable_}, split_reasoning, usual, started)
        reply.push(started)
        return Prompt(self._tokenizer.encode_chat(text), reply)

    def _reply(
        self, tools: Mapping[str, Tool], split_reasoning: bool, prompt: str, started: str
    ) -> Reply:
        if prompt.endswith("<|start|>assistant"):
            return ChannelReply(tools)
        if not tools and not split_reasoning:
            return Reply()
        thought = next((mark for mark in THOUGHTS if prompt.rstrip().endswith(mark)), "")
        return TaggedReply(tools, split_reasoning, "" if started else thought)
