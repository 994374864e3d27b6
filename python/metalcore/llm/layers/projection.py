"""Linear layers, which have a bias where the file has one."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from metalcore.array.core import Array
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.products import Input, project
from metalcore.llm.weights import WeightLoader


class Projection:
    """Of the tensors `rows`, each of so many rows, one below another."""

    def __init__(
        self,
        weights: WeightLoader,
        rows: Mapping[str, int],
        columns: int,
        experts: int = 0,
        *,
        biased: bool = False,
        matrix: Matrix | None = None,
    ) -> None:
        """`biased` insists on a bias. `matrix` is one that is already loaded."""
        named = {f"{name}.weight": count for name, count in rows.items()}
        self.matrix = matrix or weights.matrix(named, columns, experts)
        self.bias = None
        if biased or any(f"{name}.bias" in weights for name in rows):
            stack = (experts,) if experts else ()
            shapes = [(f"{name}.bias", (*stack, count)) for name, count in rows.items()]
            self.bias = weights.joined_floats(shapes)
        self.ahead: Matrix | None = None
        """The matrix that is needed next."""

    def __call__(self, x: Input, routes: Array | None = None, gate: Matrix | None = None) -> Array:
        y = project(self.matrix, x, gate=gate, routes=routes, ahead=self.ahead)
        if self.bias is None:
            return y
        return y + (self.bias if routes is None else self.bias[routes])


class Projections:
    """Several of one input. Neighbours of one format share a product."""

    def __init__(
        self,
        weights: WeightLoader,
        rows: Mapping[str, int],
        columns: int,
        experts: int = 0,
        *,
        biased: bool = False,
    ) -> None:
        alike = itertools.groupby(rows.items(), lambda item: weights.format(f"{item[0]}.weight"))
        groups = [dict(group) for _, group in alike]
        self.projections = [
            Projection(weights, each, columns, experts, biased=biased) for each in groups
        ]
        self._edges = [[0, *itertools.accumulate(each.values())] for each in groups]

    def __call__(self, x: Input, routes: Array | None = None) -> list[Array]:
        results = [projection(x, routes) for projection in self.projections]
        return [
            y[..., first:end]
            for y, edges in zip(results, self._edges, strict=True)
            for first, end in itertools.pairwise(edges)
        ]
