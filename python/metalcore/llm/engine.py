"""Runs steps of a network over one cache of pages."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.elementwise import maximum, where
from metalcore.graph import dtypes
from metalcore.llm.batch import PAGE, BatchSizes, Run, TokenBatch, pack, shapes
from metalcore.llm.network import Network, free_bytes
from metalcore.runtime import Buffer, Graph, OutOfMemoryError
from metalcore.runtime.grids import divide_up, round_up

__all__ = ["Run", "StepEngine"]

_NARROWEST = 512 // PAGE
"""Attention over tables of so few pages takes one launch."""


def _power_of_two(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


def _edges(sizes: BatchSizes) -> list[int]:
    """Where the arrays of a batch lie in one block of words."""
    return [0, *itertools.accumulate(round_up(math.prod(shape), 16) for shape in shapes(sizes))]


class _Recorded(NamedTuple):
    inputs: Buffer
    graph: Graph
    logits: Array


class StepEngine:
    """One thread may use it at a time."""

    most_runs = 64

    def __init__(self, network: Network, pages: int) -> None:
        self.network, self.device = network, network.device
        self.cache_bytes = pages * network.page_bytes
        if self.cache_bytes > (room := free_bytes(self.device)):
            raise OutOfMemoryError(
                f"load: the KV cache is larger than memory: expected at most {room / 1e6:,.1f} MB, "
                f"which {self.device.name} has free, got {self.cache_bytes / 1e6:,.1f} MB for "
                f"{pages * PAGE} tokens"
            )
        self._gpu = "gpu" in self.device.features
        self.most_tokens = 512 if self._gpu else 128
        """In a step."""
        self.chosen = self.device.buffer(np.zeros(self.most_runs, np.int32))
        """An id of `-1 - r` in a run stands for `chosen[r]`, as that is when the step runs."""
        self._cache = network.new_cache(pages)
        # Recorded steps name this memory, so the arrays must stay in it.
        self._memory = [kernels.writing(each) for each in self._cache]
        self._recorded: dict[BatchSizes, _Recorded] = {}
        self._logits: dict[int, Buffer] = {}

    def _padded(self, tokens: int) -> int:
        step = 128 if self._gpu else 16
        return _power_of_two(tokens) if tokens <= step else round_up(tokens, step)

    def _sizes(self, runs: Sequence[Run]) -> BatchSizes:
        """One of a few, since each is traced and planned."""
        longest = max(run.start + len(run.ids) for run in runs)
        pages = _NARROWEST
        while pages * PAGE < longest:
            pages *= 4
        tokens = self._padded(sum(len(run.ids) for run in runs))
        if all(len(run.ids) == 1 for run in runs):
            sequences = rows = tokens
        else:
            sequences = min(_power_of_two(len(runs)), tokens)
            rows = self._padded(sum(run.logits for run in runs))
        return BatchSizes(
            tokens, sequences, min(pages, divide_up(self.network.context, PAGE)), rows
        )

    def _cut(self, *arrays: Array) -> None:
        """Memory is used again only once the device is done with it. So on a CPU a block waits for
        the one before, and takes over its temporaries. A GPU would lose too much by stopping."""
        if not self._gpu:
            self.device.synchronize()
        kernels.eval(*arrays)

    def _forward(self, inputs: Buffer, sizes: BatchSizes, cut: Callable[..., None]) -> Array:
        arrays = (
            kernels.adopt(inputs.slice(4 * first, 4 * math.prod(shape)), dtypes.int32, shape)
            for first, shape in zip(_edges(sizes), shapes(sizes), strict=False)
        )
        batch = TokenBatch(*arrays)
        chosen = kernels.adopt(self.chosen.view(None), dtypes.int32, self.most_runs)
        ids = where(batch.ids < 0, chosen[maximum(-1 - batch.ids, 0)], batch.ids)
        logits = self.network(batch._replace(ids=ids), self._cache, cut)
        kernels.eval(logits)
        return logits

    def _record(self, sizes: BatchSizes) -> _Recorded:
        inputs = self.device.empty(4 * _edges(sizes)[-1])
        with self.device.record() as graph:
            logits = self._forward(inputs, sizes, kernels.eval)
        own = kernels.reading(logits)
        shared = self._logits.setdefault(sizes.rows, own)
        if shared is not own:
            graph.rebind(own, shared)
        return _Recorded(inputs, graph, kernels.adopt(shared, logits.dtype, logits.shape))

    def _step(self, runs: Sequence[Run], sizes: BatchSizes) -> Array:
        edges = _edges(sizes)
        words = np.zeros(edges[-1], np.int32)
        for first, array in zip(edges, pack(runs, sizes), strict=False):
            words[first : first + array.size] = array.ravel()
        # New memory, since the last step may still be reading its own.
        given = self.device.buffer(words, storage="shared").view(None)
        if not sizes.tokens == sizes.sequences == sizes.rows <= self.most_runs:
            inputs = self.device.empty(given.nbytes)
            given.copy_to(inputs)
            return self._forward(inputs, sizes, self._cut)
        if sizes not in self._recorded:
            self._recorded[sizes] = self._record(sizes)
            self.device.trim()  # Until the recording ended, every temporary had memory of its own.
        inputs, graph, logits = self._recorded[sizes]
        given.copy_to(inputs)
        graph.replay()
        return logits

    def step(self, runs: Sequence[Run]) -> Array:
        """Queues the runs' tokens. The logits that they want are the first rows of the result, which
        is valid until the next step."""
        assert 0 < len(runs) <= self.most_runs
        assert sum(len(run.ids) for run in runs) <= self.most_tokens
        return self._step(runs, self._sizes(runs))

    def copy_page(self, source: int, target: int) -> None:
        for array, memory in zip(self._cache, self._memory, strict=True):
            size = array.nbytes // len(array)
            memory.slice(source * size, size).copy_to(memory.slice(target * size, size))

    def recover(self) -> None:
        """After a fault on the device, which would follow the cache and the recorded steps' memory
        into every later step. What the pages hold is lost."""
        self._recorded.clear()
        self._logits.clear()
        for memory in (*self._memory, self.chosen):
            memory._forgive()

    def warm_up(self, progress: Callable[[int, int], object] | None = None) -> None:
        """Compiles the kernels of prompts and of a decode step. It changes no page."""
        usual = (1, 4, 32, 64, 128, 512) if self._gpu else (1, 4, 16)
        lengths = [n for n in usual if n < 2 * self.network.context]
        for done, tokens in enumerate(lengths):
            if progress:
                progress(done, len(lengths))
            self._step([], self._sizes([Run([0] * tokens, 0, [])]))
            self.device.synchronize()
        if progress:
            progress(len(lengths), len(lengths))
