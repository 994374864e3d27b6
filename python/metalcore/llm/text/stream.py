"""Tokens into text, one at a time."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from metalcore.llm.text.tokenizer import Tokenizer

# Byte-level BPE spells a printable byte as itself, and the others in order from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


def token_bytes(tokenizer: Tokenizer, id: int) -> bytes:
    """What a token adds to the middle of a text. It may be a part of a character."""
    once, twice = tokenizer.decode([id]), tokenizer.decode([id, id])
    spelling = tokenizer.spelling(id)
    if "\ufffd" in once:
        if byte := re.fullmatch("<0x(..)>", spelling):
            return bytes.fromhex(byte[1])
        if all(character in _BYTES for character in spelling):
            return bytes(_BYTES[character] for character in spelling)
    return twice[len(once) :].encode()


def unfinished(text: str, marks: Collection[str]) -> int:
    """Where the longest end of `text` starts that more text could make one of `marks`."""
    start = len(text)
    for mark in marks:
        at = text.find(mark[0], max(len(text) - len(mark) + 1, 0), start)
        while at >= 0 and not mark.startswith(text[at:]):
            at = text.find(mark[0], at + 1, start)
        start = start if at < 0 else at
    return start


class StopFilter:
    """Passes text up to the first of some strings, and holds back what could be the start of one."""

    def __init__(self, stops: Collection[str]) -> None:
        self.stopped = False
        self._stops = stops
        self._held = ""

    def push(self, piece: str, last: bool = False) -> str:
        text = self._held + piece
        found = [at for stop in self._stops if (at := text.find(stop)) >= 0]
        self.stopped = bool(found)
        end = min(found) if found else len(text) if last else unfinished(text, self._stops)
        self._held = "" if found else text[end:]
        return text[:end]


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

    def push(self, id: int, mark: str | None = None) -> str:
        """A special token has no text, unless it is spelled out as `mark`."""
        if mark and not self._tokenizer.decode([id], special=False):
            return mark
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
