"""Talks with a language model, a line at a time.

Ctrl-C stops a reply, and /help lists the commands.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from metalcore.cli import writing

if TYPE_CHECKING:
    from metalcore.llm import Model

Messages = list[dict[str, str]]

_HELP = """\
/clear   forget the conversation
/exit    leave; so do /quit and Ctrl-D
/help    show this
Ctrl-C stops a reply. Any other line is a message."""


def configure(parser: argparse.ArgumentParser) -> None:
    writing.add_writing(parser, max_tokens=1024)


def _lines() -> Iterator[str]:
    interactive = sys.stdin.isatty()
    if interactive:
        writing.note("/help lists the commands")
        with suppress(ImportError):
            importlib.import_module("readline")  # Gives `input` editing and history.
    while True:
        try:
            line = input("> " if interactive else "").strip()
        except (EOFError, KeyboardInterrupt):
            print(end="\n" if interactive else "")
            return
        if line in ("/exit", "/quit"):
            return
        if line in ("/help", "/?"):
            print(_HELP, file=sys.stderr)
            continue
        try:
            line = writing.decoded("a message", line)
        except ValueError as error:
            if not interactive:  # The rest of a file is in that encoding too.
                raise
            print(f"metalcore chat: {error}", file=sys.stderr)
            continue
        if line:
            yield line


def _fitted(model: Model, opening: Messages, turns: Messages) -> Messages:
    """Forgets the oldest exchanges until there is room for a reply."""
    while len(turns) > 1 and len(model.tokenize_chat(opening + turns)) > model.context * 3 // 4:
        turns = turns[2:]
    return turns


def run(args: argparse.Namespace) -> int:
    writing.set_streams()
    opening, sampling = writing.opening(args), writing.generation_options(args)
    model = writing.load(args)
    # This computes nothing, but refuses bad options, or a model with no template, before any typing.
    model.chat([*opening, {"role": "user", "content": ""}], **sampling)
    writing.warm_up(model)
    turns: Messages = []
    with writing.reporting(args, model) as runs:
        for line in _lines():
            if line == "/clear":
                turns = []
                continue
            asked = _fitted(model, opening, [*turns, {"role": "user", "content": line}])
            try:
                reply = model.chat(opening + asked, **sampling)
            except ValueError as error:
                print(f"metalcore chat: {error}", file=sys.stderr)
                continue
            if dropped := (len(turns) + 1 - len(asked)) // 2:
                oldest = "exchange" if dropped == 1 else f"{dropped} exchanges"
                writing.note(
                    f"dropped the oldest {oldest} to make room; raise --context to keep more"
                )
            runs.append(reply)
            with suppress(KeyboardInterrupt):
                writing.show(args, model, reply)
            turns = [*asked, {"role": "assistant", "content": reply.text}]
    return 0
