"""A model's tokenizer and special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tokenizers import normalizers

from metalcore.llm.checks import utf8
from metalcore.llm.text.template import Template

# Noncharacters. Special tokens are found before normalisation, which removes these: so a token's
# spelling with them inside is encoded as plain text.
_BREAK = "\ufdd0\ufdd1\ufdd2"


class Tokenizer:
    """Wraps a `tokenizers.Tokenizer`."""

    def __init__(
        self,
        pipeline: Any,
        *,
        start: int,
        prefix: list[int],
        suffix: list[int],
        chat_prefix: list[int],
        stops: Iterable[int],
        template: str,
        named: Mapping[str, str],
    ) -> None:
        """`named` has the tokens that the template knows by name, such as `bos_token`."""
        self.start = start
        """What an empty prompt becomes."""
        self.prefix, self.suffix = prefix, suffix
        """What goes around every text but a chat."""
        self.stops = frozenset(stops)
        self._chat_prefix = chat_prefix
        self._template = Template(template, named)
        self._pipeline = pipeline
        added = pipeline.get_added_tokens_decoder().items()
        special = [token.content for id, token in added if token.special or id in self.stops]
        self._special = re.compile("|".join(map(re.escape, filter(None, special))) or "(?!)")
        steps = [normalizers.Replace(_BREAK, ""), pipeline.normalizer]
        pipeline.normalizer = normalizers.Sequence([step for step in steps if step is not None])

    def encode(self, text: str) -> list[int]:
        """Adds no token of its own."""
        return list(self._pipeline.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int], special: bool = True) -> str:
        return str(self._pipeline.decode(ids, skip_special_tokens=not special))

    def _as_text(self, value: object) -> Any:
        if isinstance(value, str):
            text = utf8("chat", "a message", value)
            return self._special.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)
        if isinstance(value, Mapping):
            return {key: self._as_text(item) for key, item in value.items()}
        return [self._as_text(item) for item in value] if isinstance(value, list | tuple) else value

    def encode_chat(self, messages: Sequence[Mapping[str, object]]) -> list[int]:
        """Only the template makes special tokens; a message that spells one stays text."""
        ids = self.encode(self._template.render(self._as_text(list(messages))))
        return (
            ids if ids[: len(self._chat_prefix)] == self._chat_prefix else self._chat_prefix + ids
        )


class TextStream:
    """Decodes token by token, holding back the bytes of an unfinished character."""

    def __init__(self, tokenizer: Tokenizer, before: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        # A token's text may depend on those before it: a first word loses its space.
        self._window = list(before[-4:])
        while self._window and self._text().startswith("\ufffd"):
            del self._window[0]
        self._given = len(self._window)
        self._shown = len(self._text())

    def _text(self) -> str:
        return self._tokenizer.decode(self._window, special=False)

    def push(self, id: int) -> str:
        self._window.append(id)
        text = self._text()
        # After 16 tokens the bytes are not part of a character at all.
        unfinished = text.endswith("\ufffd") and len(self._window) - self._given < 16
        if unfinished or len(text) <= self._shown:
            return ""
        piece = text[self._shown :]
        del self._window[: self._given]
        self._given, self._shown = len(self._window), len(self._text())
        return piece

    def rest(self) -> str:
        """What is held back, less a character that was cut short."""
        return self._text()[self._shown :].rstrip("\ufffd")
