"""One run of text generation."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Literal, Self

from metalcore.llm.batching.sampler import Token
from metalcore.llm.batching.sequence import Sequence
from metalcore.llm.batching.turns import Turns
from metalcore.llm.options import Options
from metalcore.llm.text.calls import ToolCall
from metalcore.llm.text.replies import Reply
from metalcore.llm.text.stream import StopFilter, TextStream
from metalcore.llm.text.tokenizer import Tokenizer

__all__ = ["Generation"]

FinishReason = Literal["stop", "length", "tool_calls"]


class Generation(Iterator[str], AsyncIterator[str]):
    """Text as it is written: pieces that never split a character, for `for` or `async for`.

    It starts when it is first read, and has one reader at a time. Its attributes grow as it is read.
    """

    def __init__(
        self,
        turns: Turns,
        sequence: Sequence,
        options: Options,
        tokenizer: Tokenizer,
        reply: Reply | None,
        one_call: bool = False,
    ) -> None:
        """Without a `reply`, it continues the prompt's text."""
        self.ids: list[int] = []
        """The tokens so far, without the one that ends the text."""
        self.text = ""
        """The pieces so far."""
        self.reasoning = ""
        """What the model thought first, if that is split from `text`."""
        self.tool_calls: list[ToolCall] = []
        """As OpenAI has them."""
        self.logprobs: list[Token] = []
        """One for each of `ids`, if they were asked for."""
        self.prompt_logprobs: list[Token] = sequence.scores
        """One for each token of the prompt but its first, if they were asked for."""
        self.finish_reason: FinishReason | None = None
        """`"length"` if `max_tokens` or a full context cut the text."""
        self.prompt_tokens = len(sequence.ids)
        self.prefill_seconds = 0.0
        """From its first step to its first token."""
        self.decode_tokens = 0
        self.decode_seconds = 0.0
        """From its first token to its last."""
        self._turns, self._sequence, self._options = turns, sequence, options
        self._stream = TextStream(tokenizer, sequence.ids if reply is None else [])
        self._reply = reply or Reply()
        self._marks = {tokenizer.id_of(mark): mark for mark in self._reply.marks}
        self._stops = StopFilter(options.stop)
        self._one_call = one_call
        self._started = False
        self._first: float | None = None
        self._given = 0
        weakref.finalize(self, setattr, sequence, "closed", True)

    @property
    def prefill_tokens(self) -> int:
        """The tokens of the prompt that were computed, and any that had to be computed again."""
        return self._sequence.prefill_tokens

    @property
    def cached_tokens(self) -> int:
        """The tokens of the prompt that the cache already held."""
        return self._sequence.cached_tokens

    @property
    def dropped_tokens(self) -> int:
        """How many tokens shifts have taken out of the context."""
        return self._sequence.dropped_tokens

    def close(self) -> None:
        """Ends it, and frees its part of the cache. So does dropping it."""
        self._sequence.closed = True
        self.finish_reason = self.finish_reason or "stop"

    def _start(self) -> Sequence:
        if not self._started:
            self._turns.scheduler.submit(self._sequence)
            self._started = True
        return self._sequence

    def _write(self, piece: str, ending: FinishReason | None) -> None:
        reply = self._reply
        reply.push(piece, last=bool(ending))
        self.text += self._stops.push(reply.text, last=bool(ending))
        self.reasoning += reply.reasoning
        self.tool_calls += reply.calls[: 1 if self._one_call else None]
        reply.text, reply.reasoning, reply.calls = "", "", []
        if self._stops.stopped or (self._one_call and self.tool_calls):
            ending = "stop"
        if ending:
            self.finish_reason = "tool_calls" if self.tool_calls and ending == "stop" else ending
            self.close()

    def _read(self) -> None:
        """Takes a token, or else the end."""
        sequence = self._sequence
        if not sequence.unread:
            if sequence.error is not None:
                raise sequence.error
            if self.finish_reason is None:
                self._write(self._stream.rest(), "length")
            return
        token, time = sequence.unread.popleft()
        if self._first is None:
            self._first, self.prefill_seconds = time, time - sequence.started
        else:
            self.decode_tokens, self.decode_seconds = self.decode_tokens + 1, time - self._first
        if token.id in sequence.ends:
            self._write(self._stream.rest(), "stop")
            return
        self.ids.append(token.id)
        if self._options.logprobs is not None:
            self.logprobs.append(token)
        self._write(self._stream.push(token.id, self._marks.get(token.id)), None)

    def advance(self) -> bool:
        """Reads one token, even if it adds nothing to `text`. False if there was nothing to read."""
        if self.finish_reason is not None:
            return False
        sequence = self._start()
        self._turns.run_until(lambda: sequence.unread or sequence.closed)
        self._read()
        return True

    async def advance_async(self) -> bool:
        """As `advance`, but a thread of the model's computes, and does not wait for the reader."""
        if self.finish_reason is not None:
            return False
        await self._turns.wait_for(self._start())
        self._read()
        return True

    def _piece(self) -> str:
        piece, self._given = self.text[self._given :], len(self.text)
        return piece

    def __next__(self) -> str:
        while not (piece := self._piece()):
            if not self.advance():
                raise StopIteration
        return piece

    async def __anext__(self) -> str:
        while not (piece := self._piece()):
            if not await self.advance_async():
                raise StopAsyncIteration
        return piece

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def finish(generations: list[Generation]) -> None:
    """Reads them all to their ends. None waits for another, so they share every step."""
    for generation in generations:
        generation._start()

    def ready() -> list[Generation]:
        return [each for each in generations if each._sequence.unread or each._sequence.closed]

    while generations := [each for each in generations if each.finish_reason is None]:
        generations[0]._turns.run_until(ready)
        for generation in ready():
            generation.advance()
