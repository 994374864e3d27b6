"""Runs a network over a context of tokens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.errors import not_finite
from metalcore.llm.files.checkpoint import Checkpoint
from metalcore.llm.formats import Format
from metalcore.llm.kernels import attention, rows
from metalcore.llm.kernels.matrix import gather_rows
from metalcore.llm.kernels.products import project
from metalcore.llm.kernels.target import Target, tail
from metalcore.llm.layers import Attention, ShortConv, Step
from metalcore.llm.weights import Weights
from metalcore.runtime import Buffer, Device, Graph, OutOfMemoryError

_SINKS = 4
"""A shift keeps this many first tokens, since attention leans on them."""


def _check(weights: Weights, device: Device) -> None:
    ARCHITECTURES[weights.config.architecture](weights)
    if weights.unused:
        raise weights.error(
            f"expected only the tensors of {weights.config.architecture} with "
            f"{len(weights.config.kv_heads)} layers, got {min(weights.unused)} too"
        )
    memory = device.memory()
    room = max(min(memory.limit, memory.recommended or memory.limit) - memory.active, 0)
    if weights.weight_bytes + weights.state_bytes > room:
        raise OutOfMemoryError(
            f"load: the model is larger than memory: expected at most {room / 1e6:,.1f} MB, which "
            f"{device.name} has free, got {weights.weight_bytes / 1e6:,.1f} MB of weights and "
            f"{weights.state_bytes / 1e6:,.1f} MB of KV cache for {weights.context} tokens. "
            "Choose a smaller context or quantisation."
        )


def _with_host_side(device: Device, count: int, dtype: DTypeLike) -> tuple[Buffer, Buffer]:
    """A buffer for kernels and one for the host, which are the same where memory is unified."""
    buffer = device.empty(count, dtype)
    if buffer.storage == "shared":
        return buffer, buffer
    return buffer, device.empty(count, dtype, storage="shared")


class Engine:
    """A network with its caches. One thread may use it at a time."""

    def __init__(
        self, checkpoint: Checkpoint, device: Device, context: int, quantize: Format | None = None
    ) -> None:
        self.config = config = checkpoint.config
        self.context = context
        self.length = 0
        """How many tokens the caches hold."""
        self.target = target = Target(device)
        _check(Weights(target, checkpoint, context, quantize, rehearse=True), device)
        weights = Weights(target, checkpoint, context, quantize, rehearse=False)
        self.network = ARCHITECTURES[config.architecture](weights)
        self.weight_bytes, self.cache_bytes = weights.weight_bytes, weights.state_bytes
        self.caches = [m.cache for m in self.network.mixers if isinstance(m, Attention)]
        self._states = [m.state for m in self.network.mixers if isinstance(m, ShortConv)]

        self._batch = batch = min(512 if target.gpu else 128, context)
        self._hidden = device.empty(4 * config.width * batch)
        # The first token's position, and then the ids.
        self._inputs, self._host_inputs = _with_host_side(device, 1 + batch, np.uint32)
        self._position, self._ids = self._inputs.slice(0, 4), self._inputs.slice(4, 4 * batch)
        self._logits, self._host_logits = _with_host_side(device, config.vocabulary, np.float32)
        self._best = device.empty(1, np.uint32, storage="shared")
        pairs = len(config.rotary.frequencies)
        self._frequencies = device.buffer(config.rotary.frequencies.astype(np.float32))
        table = device.empty(8 * pairs * batch)
        self._turns = attention.Turns(table, pairs, config.rotary.split, self._position)
        for cache in self.caches:
            splits = attention.splits_for(target, cache, config.heads, 1, context)
            attention.partials_for(target, cache, config.heads, splits)
        self._graphs: dict[int, Graph] = {}

    def _forward(self, tokens: int, longest: int) -> None:
        target, network, magnitude = self.target, self.network, self.config.rotary.magnitude
        if self._host_inputs is not self._inputs:
            rows.elementwise(target, "copy_words", 1 + tokens, self._host_inputs, self._inputs)
        gather_rows(target, network.embedding, self._ids, self._hidden, tokens)
        attention.rope_turns(target, self._frequencies, self._turns, tokens, magnitude)
        step = Step(target, self._hidden, tokens, self._turns, longest)
        for mixer, feed_forward in zip(network.mixers, network.feed_forwards, strict=True):
            mixer(step)
            feed_forward(step)

    def _head(self, first: int, count: int, out: Buffer) -> None:
        hidden = tail(self._hidden, first * self.config.width)
        project(self.target, [self.network.head], hidden, out, count, norm=self.network.norm)

    def _predict(self, token: int) -> None:
        self._head(token, 1, self._logits)
        rows.likeliest(self.target, self._logits, self._best, self.config.vocabulary)

    def _give(self, ids: Sequence[int]) -> None:
        """Waits until the device has read the last ones."""
        assert 0 < len(ids) <= self.context - self.length
        self._host_inputs.write(np.array([self.length, *ids], np.uint32))
        self.length += len(ids)

    def decode(self, id: int) -> None:
        """Takes one token, in one graph replay, and predicts the next."""
        self._give([id])
        longest = attention.UNSPLIT if self.length <= attention.UNSPLIT else self.context
        if longest not in self._graphs:
            with self.target.device.record() as graph:
                self._forward(1, longest)
                self._predict(0)
            self._graphs[longest] = graph
        self._graphs[longest].replay()

    def prefill(self, ids: Sequence[int], logits: NDArray[np.float32] | None = None) -> None:
        """Takes tokens, and predicts the next or fills a row of `logits` for each."""
        for first in range(0, len(ids), self._batch):
            part = ids[first : first + self._batch]
            self._give(part)
            self._forward(len(part), self.length)
            if logits is not None:
                shape = len(part), self.config.vocabulary
                out = self.target.device.empty(shape, np.float32, pooled=False)
                self._head(0, len(part), out)
                logits[first : first + len(part)] = out.numpy()
        if logits is None:
            self._predict((len(ids) - 1) % self._batch)

    def warm_up(self) -> None:
        """Runs the kernels for a long prompt, a short one and a decode step, and empties the context."""
        for tokens in (9, 2):
            self.rewind(0)
            self.prefill([0] * min(tokens, self.context))
        self.rewind(0)
        self.decode(0)
        self.target.device.synchronize()
        self.rewind(0)

    def best(self) -> int:
        """The likeliest next token."""
        id = int(self._best.numpy()[0])
        if id == rows.NO_TOKEN:
            raise not_finite(float(self.next_logits().max()))
        return id

    def next_logits(self) -> NDArray[np.float32]:
        """A view that the next step overwrites."""
        if self._host_logits is not self._logits:
            self._logits.copy_to(self._host_logits)
        return self._host_logits.numpy()

    def rewind(self, length: int) -> None:
        """Forgets the tokens after the first `length`; or all, if a rolling state has seen them."""
        if length < self.length or length == 0:
            self.length = 0 if self._states else length
            for state in self._states:
                state.fill(0)

    @staticmethod
    def dropped(length: int) -> slice:
        """What a shift drops: the older half of the context, but for its first tokens."""
        keep = min(_SINKS, length // 4)
        return slice(keep, keep + (length - keep + 1) // 2)

    def shift(self) -> slice:
        """Makes room in the context, and says which tokens went."""
        gone = self.dropped(self.length)
        keep, drop = gone.start, gone.stop - gone.start
        self._position.write(np.array([drop], np.uint32))
        attention.rope_turns(self.target, self._frequencies, self._turns, 1, 1.0)
        for cache in self.caches:
            attention.kv_shift(self.target, cache, self._turns, self.length, keep, drop)
        self.length -= drop
        return gone
