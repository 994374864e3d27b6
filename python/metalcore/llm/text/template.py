"""Chat templates. They come from a model's files, so they run in Jinja's sandbox."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NoReturn

import jinja2
import jinja2.meta
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from metalcore.llm.errors import ModelError

_OURS = {"messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now"}


class _Refusal(ValueError):
    """A template's own objection to the messages."""


def _refuse(reason: str) -> NoReturn:
    raise _Refusal(f"chat: the model's template refuses these messages: {reason}")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class Template:
    def __init__(self, source: str, variables: Mapping[str, object]) -> None:
        self._source = source
        self._variables = variables

    @cached_property
    def _environment(self) -> jinja2.Environment:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
        return environment

    @cached_property
    def _compiled(self) -> jinja2.Template:
        return self._environment.from_string(self._source)

    @cached_property
    def options(self) -> list[str]:
        """The variables that it reads and that a caller may set, such as `enable_thinking`."""
        with self._running():
            tree = self._environment.parse(self._source)
            names = jinja2.meta.find_undeclared_variables(tree) - _OURS - set(self._variables)
        assigned = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
        optional = {
            use.node.name
            for use in tree.find_all((nodes.Test, nodes.Filter))
            if use.name in ("defined", "undefined", "default") and isinstance(use.node, nodes.Name)
        }
        return sorted(name for name in names - (assigned - optional) if not name.endswith("_token"))

    @contextmanager
    def _running(self) -> Iterator[None]:
        if not self._source:
            raise ModelError("chat: expected a model with a chat template, got none. Use generate.")
        try:
            yield
        except _Refusal as refusal:
            raise ValueError(*refusal.args) from None
        except Exception as error:  # A template is a program, and may fail in any way.
            raise ModelError(f"chat: the model's template failed: {error}") from error

    def render(self, messages: Sequence[Mapping[str, object]], /, **variables: object) -> str:
        """The conversation, up to where the assistant's next turn starts."""
        usual = {"tools": None, "documents": None, "add_generation_prompt": True}
        with self._running():
            return self._compiled.render(
                {**self._variables, **usual, **variables, "messages": messages}
            )
