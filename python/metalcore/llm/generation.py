"""One run of text generation."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.engine import Engine, Run
from metalcore.llm.errors import not_finite
from metalcore.llm.network import Network
from metalcore.llm.sampling import Sampler
from metalcore.llm.text.stream import TextStream
from metalcore.llm.text.tokenizer import Tokenizer

__all__ = ["Generation"]


class OneSequence(Engine):
    """An engine whose pages are all for one sequence."""

    def __init__(self, network: Network) -> None:
        self.context, self.length = network.context, 0
        self._pages = range(-(-network.context // network.page_tokens))
        super().__init__(network, len(self._pages))

    def prefill(self, ids: list[int], logits: NDArray[np.float32] | None = None) -> None:
        for first in range(0, len(ids), self.most_tokens):
            part = ids[first : first + self.most_tokens]
            wanted = 1 if logits is None else len(part)
            self.last = self.step([Run(part, self.length, self._pages, wanted)])
            self.length += len(part)
            if logits is not None:
                logits[first : first + wanted] = self.last.read()[:wanted]

    def rewind(self, length: int) -> None:
        if length < self.length:
            self.length = length if self.network.rewinds else 0

    @staticmethod
    def dropped(length: int) -> slice:
        keep = min(4, length // 4)
        return slice(keep, keep + (length - keep + 1) // 2)


@dataclass
class Session:
    """An engine that several generations may take turns on."""

    engine: OneSequence
    lock: threading.Lock = field(default_factory=threading.Lock)
    held: list[int] | None = None
    """The context list of the generation whose tokens the engine holds."""
    reusable: int = 0
    """How many of them a later turn of a chat must start with, to go on from them."""


class Generation(Iterator[str]):
    """Text as it is written: an iterator of pieces that never split a character."""

    def __init__(
        self,
        session: Session,
        tokenizer: Tokenizer,
        prompt: list[int],
        max_tokens: int | None,
        sampler: Sampler,
        is_chat: bool,
        shift: bool,
    ) -> None:
        self.ids: list[int] = []
        """The tokens so far, without the one that ends the text."""
        self.text = ""
        """The pieces so far."""
        self.finish_reason: Literal["stop", "length"] | None = None
        """`"length"` if `max_tokens` or a full context cut the text."""
        self.dropped_tokens = 0
        """How many tokens shifts have taken out of the context."""
        self.prefill_tokens = 0
        """Of the prompt, less those that the cache already held."""
        self.prefill_seconds = 0.0
        self.decode_tokens = 0
        self.decode_seconds = 0.0
        self._session = session
        self._tokenizer = tokenizer
        self._sampler = sampler
        self._is_chat = is_chat
        room = math.inf if shift else session.engine.context - len(prompt)
        self._most = room if max_tokens is None else min(max_tokens, room)
        self._context = prompt
        self._stream = TextStream(tokenizer, [] if is_chat else prompt)

    def _prefill(self) -> None:
        session, context = self._session, self._context
        held, session.held = session.held or [], None
        pairs = zip(held[: session.engine.length], context[:-1], strict=False)
        shared = next((i for i, (a, b) in enumerate([*pairs, (0, 1)]) if a != b))
        # Only a conversation that has grown goes on, so that a repeated call repeats its result.
        session.engine.rewind(shared if self._is_chat and shared >= session.reusable else 0)
        fresh = context[session.engine.length :]
        session.engine.prefill(fresh)
        session.reusable = len(context)
        self.prefill_tokens += len(fresh)

    def _drop(self, gone: slice) -> None:
        self.dropped_tokens += gone.stop - gone.start
        del self._context[gone]

    def _next_id(self) -> int:
        session, engine = self._session, self._session.engine
        with session.lock:
            start = time.perf_counter()
            decodes = session.held is self._context and engine.length < engine.context
            if decodes:
                session.held = None  # Until the step is whole, in case of Ctrl-C.
                engine.prefill(self._context[-1:])
            else:
                if len(self._context) > engine.context:
                    session.held = None
                    self._drop(engine.dropped(engine.context))
                self._prefill()
            logits = engine.last.read()[0]
            if not np.isfinite(logits.max()):
                raise not_finite(float(logits.max()))
            id = int(logits.argmax()) if self._sampler.greedy else self._sampler(logits)
            self._context.append(id)
            session.held = self._context
        elapsed = time.perf_counter() - start
        if decodes:
            self.decode_tokens += 1
            self.decode_seconds += elapsed
        else:
            self.prefill_seconds += elapsed
        return id

    def __next__(self) -> str:
        while self.finish_reason is None:
            if len(self.ids) == self._most:
                self.finish_reason = "length"
            elif (id := self._next_id()) in self._tokenizer.stops:
                self.finish_reason = "stop"
            else:
                self.ids.append(id)
            piece = self._stream.rest() if self.finish_reason else self._stream.push(id)
            if piece:
                self.text += piece
                return piece
        raise StopIteration
