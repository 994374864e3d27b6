"""A model's tokenizer and special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tokenizers import normalizers

from metalcore.llm.text.template import Template

# Noncharacters. Special tokens are found before normalisation, which removes these: so a token's
# spelling with them inside is encoded as plain text.
_BREAK = "\ufdd0\ufdd1\ufdd2"
_LONG_TEXT = 1 << 13
"""Only the call for batches lets other threads run meanwhile, but it starts a pool of its own."""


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
        self.template = Template(template, named)
        self._pipeline = pipeline
        added = pipeline.get_added_tokens_decoder().items()
        special = [token.content for id, token in added if token.special or id in self.stops]
        self._special = re.compile("|".join(map(re.escape, filter(None, special))) or "(?!)")
        steps = [normalizers.Replace(_BREAK, ""), pipeline.normalizer]
        pipeline.normalizer = normalizers.Sequence([step for step in steps if step is not None])

    def encode(self, text: str) -> list[int]:
        """Adds no token of its own."""
        if len(text) > _LONG_TEXT:
            return list(self._pipeline.encode_batch_fast([text], add_special_tokens=False)[0].ids)
        return list(self._pipeline.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int], special: bool = True) -> str:
        return str(self._pipeline.decode(ids, skip_special_tokens=not special))

    def to_json(self) -> str:
        """A `tokenizer.json`."""
        return str(self._pipeline.to_str())

    def id_of(self, spelling: str) -> int | None:
        id: int | None = self._pipeline.token_to_id(spelling)
        return id

    def spelling(self, id: int) -> str:
        """As the vocabulary has it; empty for a row that only pads the embedding."""
        return str(self._pipeline.id_to_token(id) or "")

    def as_text(self, text: str) -> str:
        """Marked so that `encode` makes no special token of it."""
        return self._special.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)

    def encode_chat(self, rendered: str) -> list[int]:
        """Of what the template wrote."""
        ids = self.encode(rendered)
        return (
            ids if ids[: len(self._chat_prefix)] == self._chat_prefix else self._chat_prefix + ids
        )
