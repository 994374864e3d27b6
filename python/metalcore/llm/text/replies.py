"""Takes a reply apart as it is written: its text, its reasoning and its tool calls."""

from __future__ import annotations

import re
from collections.abc import Mapping

from metalcore.llm.text.calls import ToolCall, read_calls
from metalcore.llm.text.messages import TOOL_NAME, Tool
from metalcore.llm.text.stream import unfinished

THOUGHTS = {"<think>": "</think>", "[THINK]": "[/THINK]"}
CALLS = {
    "<tool_call>": "</tool_call>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<|tool_call|>": "<|/tool_call|>",
    "<|python_tag|>": "<|eom_id|>",
    "[TOOL_CALLS]": "[TOOL_CALLS]",
}
"""What opens a call, and what closes it before the reply's end."""
_BARE_CALLS = ('{"name"', '{"type":"function"')
"""Llama 3 makes a call its whole reply."""


class Reply:
    """All text. `push` adds to `text`, `reasoning` and `calls`, which its reader may empty."""

    marks: tuple[str, ...] = ()
    """The special tokens that it wants spelled out."""

    def __init__(self) -> None:
        self.text = self.reasoning = ""
        self.calls: list[ToolCall] = []

    def push(self, piece: str, last: bool = False) -> None:
        self.text += piece


class _Sections(Reply):
    """A reply in sections that end at marks."""

    def __init__(self, tools: Mapping[str, Tool], section: str) -> None:
        super().__init__()
        self._tools, self._section = tools, section
        self._held = self._body = ""

    def _ends(self) -> tuple[str, ...]:
        """The marks that would end this section."""
        raise NotImplementedError

    def _add(self, text: str) -> None:
        raise NotImplementedError

    def _end(self, mark: str) -> None:
        """`mark` is empty at the end of the reply."""
        raise NotImplementedError

    def push(self, piece: str, last: bool = False) -> None:
        text = self._held + piece
        while found := [(text.find(mark), mark) for mark in self._ends() if mark in text]:
            at, mark = min(found)
            self._add(text[:at])
            text = text[at:]
            if mark in self._ends():  # What came before it may have begun another section.
                self._end(mark)
                text = text[len(mark) :]
        end = len(text) if last else unfinished(text, self._ends())
        self._add(text[:end])
        self._held = text[end:]
        if last:
            self._end("")


class TaggedReply(_Sections):
    """Reasoning, if any, comes first. What looks like a call and is none stays in the text."""

    marks = (*THOUGHTS, *THOUGHTS.values(), *CALLS, *CALLS.values(), "[ARGS]", "[CALL_ID]")

    def __init__(self, tools: Mapping[str, Tool], splits: bool, thought: str = "") -> None:
        """Unless it `splits`, reasoning is text. `thought` is a mark that the prompt left open."""
        super().__init__(tools, thought or "start")
        self._splits = splits
        self._space = ""
        """White space is held, and dropped if a mark borders it."""
        self._after_mark = bool(thought and splits)

    def _ends(self) -> tuple[str, ...]:
        if end := THOUGHTS.get(self._section) or CALLS.get(self._section):
            return (end,)
        if self._section == "bare":
            return ()
        return (*(THOUGHTS if self._section == "start" else ()), *(CALLS if self._tools else ()))

    def _write(self, text: str) -> None:
        text = text.lstrip() if self._after_mark else self._space + text
        self._after_mark &= not text
        words = text.rstrip()
        self._space = text[len(words) :]
        if self._splits and self._section in THOUGHTS:
            self.reasoning += words
        else:
            self.text += words

    def _add(self, text: str) -> None:
        if self._section not in ("start", "answer", "bare", *CALLS):
            self._write(text)
            return
        self._body += text
        if self._section in ("start", "answer") and (head := "".join(self._body.split())):
            if self._tools and head.startswith(_BARE_CALLS):
                self._section = "bare"
            elif not (self._tools and any(call.startswith(head) for call in _BARE_CALLS)):
                self._section, text, self._body = "text", self._body, ""
                self._write(text)

    def _end(self, mark: str) -> None:
        section, body, self._body = self._section, self._body, ""
        if section == "bare" or section in CALLS:
            calls, rest = read_calls(body, self._tools)
            self.calls += calls
            if calls:
                self._space, self._after_mark = "", True
                self._write(rest)
            else:
                self._write(section * (section in CALLS) + body + mark * (mark != section))
        else:
            self._write(body)
        if not mark:
            self.text += self._space * (section not in THOUGHTS or not self._splits)
        elif mark in THOUGHTS or section in THOUGHTS:
            if self._splits:
                self._space, self._after_mark = "", True
            else:
                self._write(mark)
            self._section = "answer" if section in THOUGHTS else mark
        else:
            self._section = mark if mark in CALLS else "text"


class ChannelReply(_Sections):
    """gpt-oss writes messages, each after a header that names its channel and perhaps a tool."""

    marks = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>")

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        super().__init__(tools, "header")
        self._recipient = ""

    def _ends(self) -> tuple[str, ...]:
        return ("<|message|>",) if self._section == "header" else ("<|end|>", "<|call|>")

    def _add(self, text: str) -> None:
        if self._section == "text":
            self.text += text
        elif self._section == "reasoning":
            self.reasoning += text
        else:
            self._body += text

    def _end(self, mark: str) -> None:
        section, body, self._body, self._section = self._section, self._body, "", "header"
        if section == "call":
            calls, rest = read_calls(f"{self._recipient}[ARGS]{body}", self._tools)
            self.calls += calls
            self.text += rest if calls else body
        elif section == "header" and not mark:
            self.text += "" if "<|" in body else body
        elif section == "header":
            if recipient := re.search(rf"\bto=(?:functions\.)?({TOOL_NAME})", body):
                self._section, self._recipient = "call", recipient[1]
            else:
                self._section = "reasoning" if "<|channel|>analysis" in body else "text"
