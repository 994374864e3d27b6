"""Chat templates. They come from a model's files, so they run in Jinja's sandbox."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from metalcore.llm.errors import ModelError

_REASONING = ("reasoning_content", "thinking", "reasoning")


class _Refusal(ValueError):
    """A template's own objection to the messages."""


def _refuse(reason: str) -> NoReturn:
    raise _Refusal(f"chat: the model's template refuses these messages: {reason}")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _message(given: Mapping[str, object]) -> dict[str, object]:
    """Without empty fields, and with its reasoning under both names that templates look for."""
    message = {key: value for key, value in given.items() if value is not None}
    reasoning = next((message[key] for key in _REASONING if key in message), None)
    if reasoning is None:
        return message
    return {"thinking": reasoning, **message, "reasoning_content": reasoning}


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class Template:
    def __init__(self, source: str, variables: Mapping[str, object]) -> None:
        self._source = source
        self._variables = variables

    @cached_property
    def _compiled(self) -> jinja2.Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
        return environment.from_string(self._source)

    def render(self, messages: Sequence[Mapping[str, object]]) -> str:
        """The conversation, up to where the assistant's next turn starts."""
        if not self._source:
            raise ModelError("chat: expected a model with a chat template, got none. Use generate.")
        try:
            return self._compiled.render(
                self._variables,
                messages=[_message(message) for message in messages],
                tools=None,
                documents=None,
                add_generation_prompt=True,
            )
        except _Refusal as refusal:
            raise ValueError(*refusal.args) from None
        except Exception as error:  # A template is a program, and may fail in any way.
            raise ModelError(f"chat: the model's template failed: {error}") from error
