"""LFM2's gated short convolution."""

from __future__ import annotations

from collections.abc import Sequence

from metalcore.array import nodes
from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import maximum, where
from metalcore.graph import dtypes
from metalcore.graph.layout import layout_of
from metalcore.graph.primitives import Scatter
from metalcore.llm.batch import PAGE, TokenBatch
from metalcore.llm.kernels.products import Input
from metalcore.llm.layers.decoder import PageSpec
from metalcore.llm.layers.projection import Projection
from metalcore.llm.weights import WeightLoader

MOST_TAPS = 16


class ShortConvolution:
    """A page keeps the inputs of its last `taps - 1` tokens, each at its position modulo that."""

    rewinds = False
    kind = "convolution"

    def __init__(self, weights: WeightLoader, layer: int) -> None:
        width, taps, at = weights.config.width, weights.config.taps, f"blk.{layer}.shortconv."
        if not 2 <= taps <= MOST_TAPS:
            raise weights.error(f"expected a convolution of 2 to {MOST_TAPS} taps, got {taps}")
        self.width, self.kept = width, taps - 1
        self.input = Projection(weights, {f"{at}in_proj": 3 * width}, width)
        self.taps = weights.floats(f"{at}conv.weight", width, taps)
        self.output = Projection(weights, {f"{at}out_proj": width}, width)
        self.projections = [self.input, self.output]

    def stores(self, format: str) -> list[PageSpec]:
        return [PageSpec((self.kept, self.width), dtypes.float32)]

    def prepare(self, batch: TokenBatch[Array], cache: Sequence[Array]) -> list[Array]:
        """For each token and each one before it: that one's place in the batch, and its row in the
        cache. Then where the row that the token writes starts. Each is negative where there is none."""
        tokens = arange(len(batch.ids), dtype=dtypes.int32, device=batch.ids.device)
        back = arange(self.kept, 0, -1, dtype=dtypes.int32, device=batch.ids.device)

        def rows(sequences: Array, positions: Array) -> Array:
            pages = batch.tables[sequences, maximum(positions, 0) // PAGE]
            return where(positions < 0, -1, pages * self.kept + positions % self.kept)

        sequences, positions = batch.sequences, batch.positions
        earlier = tokens - back[:, None]
        is_replaced = (tokens + self.kept < batch.starts[sequences + 1]) & (
            positions % PAGE + self.kept < PAGE
        )
        return [
            where(earlier < batch.starts[sequences], -1, earlier),
            rows(sequences, positions - back[:, None]),
            where(is_replaced, -1, rows(sequences, positions)).astype(dtypes.int64) * self.width,
        ]

    def __call__(
        self, x: Input, batch: TokenBatch[Array], cache: Sequence[Array], prepared: Sequence[Array]
    ) -> Array:
        (state,), (places, rows, written) = cache, prepared
        gates = self.input(x).reshape(-1, 3, self.width)
        inputs, kept = gates[:, 0] * gates[:, 2], state.reshape(-1, self.width)
        total = inputs * self.taps[:, -1]
        for tap, (place, row) in enumerate(zip(places, rows, strict=True)):
            stored = where(row[:, None] < 0, 0, kept[row])
            total = total + where(place[:, None] < 0, stored, inputs[place]) * self.taps[:, tap]
        y = self.output(gates[:, 1] * total)
        nodes.write(state, Scatter(layout_of(inputs.shape, (0, 1), 0)), inputs, written[:, None])
        return y
