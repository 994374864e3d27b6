"""Weights times activations: chooses among the kernels that share shaders/llm/product.h."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from metalcore.llm.kernels import rows as row_kernels
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.target import Target, tail
from metalcore.llm.kernels.tiling import tiling_for
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up

NORM, GATE, BIAS, ACCUMULATE = 1, 2, 4, 8

# For the GPU's mat-vec: the rows of a threadgroup and the weights of a thread, which together fill
# about as many registers in every format.
_STRIPS = {"Q6_K": (4, 32), "F32": (4, 8), "F16": (4, 8), "BF16": (4, 8)}
_OTHER_STRIPS = (8, 16)


class Norm(NamedTuple):
    weight: Buffer
    eps: float


class Product(NamedTuple):
    """One launch's worth: matrices of one format, with results side by side in rows of `stride`."""

    matrices: Sequence[Matrix]
    x: Buffer
    out: Buffer
    tokens: int
    stride: int
    norm: Norm | None
    bias: Buffer | None
    gate: bool
    accumulate: bool

    @property
    def steps(self) -> int:
        norm, bias = self.norm is not None, self.bias is not None
        return NORM * norm | GATE * self.gate | BIAS * bias | ACCUMULATE * self.accumulate

    def arguments(self) -> tuple[object, ...]:
        first = self.matrices[0]
        padded = [*self.matrices, first._replace(rows=0), first._replace(rows=0)][:3]
        weight, eps = self.norm or (self.x, 0.0)
        return (
            *(matrix.data for matrix in padded),
            *(self.x, weight, self.x if self.bias is None else self.bias, self.out),
            tuple(matrix.rows for matrix in padded),
            *(first.columns, self.tokens, self.stride, self.steps, eps),
        )

    def strips(self, rows: int) -> int:
        if self.gate:
            return divide_up(self.matrices[0].rows, rows // 2)
        return sum(divide_up(matrix.rows, rows) for matrix in self.matrices)


Launch = Callable[[Target, Product], None]


def project(
    target: Target,
    matrices: Sequence[Matrix],
    x: Buffer,
    out: Buffer,
    tokens: int,
    *,
    norm: Norm | None = None,
    bias: Buffer | None = None,
    gate: bool = False,
    accumulate: bool = False,
    many: bool | None = None,
) -> None:
    """out = [m @ rms_norm(x) for each matrix] + bias, for x of [tokens, columns].

    With `gate` there are two matrices, and out = silu(first) * second. `many` chooses between
    mat-mul and mat-vec kernels; by default the number of tokens does.
    """
    if many is None:
        many = tokens > (8 if target.gpu else 5)
    launches = [_launch_for(target, matrix, many) for matrix in matrices]
    width = matrices[0].rows if gate else sum(matrix.rows for matrix in matrices)
    whole = Product(matrices, x, out, tokens, width, norm, bias, gate, accumulate)
    if norm is not None and not {_matmul, _serial_matvec}.isdisjoint(launches):
        normed = target.scratch("normed", 4 * tokens * matrices[0].columns)
        row_kernels.rms_norm(target, x, norm.weight, normed, tokens, matrices[0].columns, norm.eps)
        whole = whole._replace(x=normed, norm=None)
    if target.cooperative and _matmul in launches:
        count = tokens * matrices[0].columns
        halves = target.scratch("halves", 2 * count)
        row_kernels.elementwise(target, "to_finite_half4", count // 4, whole.x, halves)
        whole = whole._replace(x=halves)

    groups = list(_groups(matrices, launches))
    if gate and len(groups) > 1:
        up = target.scratch("up", 4 * tokens * width)
        for (group, launch), result in zip(groups, (out, up), strict=True):
            launch(target, whole._replace(matrices=group, out=result, gate=False))
        row_kernels.elementwise(target, "swiglu", tokens * width, out, up, out)
        return
    origin = 0
    for group, launch in groups:
        added = None if bias is None else tail(bias, origin)
        launch(target, whole._replace(matrices=group, out=tail(out, origin), bias=added))
        origin += sum(matrix.rows for matrix in group)


def _launch_for(target: Target, matrix: Matrix, many: bool) -> Launch:
    if matrix.columns % 8 or (target.gpu and not target.cooperative):
        return _serial_matvec
    if target.integer_dots and not matrix.format.dense:
        return _integer_matmul if many else _integer_matvec
    if many:
        return _matmul
    return _matvec if target.cooperative else _serial_matvec


def _groups(
    matrices: Sequence[Matrix], launches: Sequence[Launch]
) -> Iterator[tuple[list[Matrix], Launch]]:
    group = [matrices[0]]
    for matrix, launch in zip(matrices[1:], launches, strict=False):
        alike = (matrix.format, matrix.repacked) == (group[0].format, group[0].repacked)
        if not alike or len(group) == 3 or launch is _matmul:
            yield group, launch
            group = []
        group.append(matrix)
    yield group, launches[-1]


def _matvec(target: Target, product: Product) -> None:
    first = product.matrices[0]
    rows, piece = _STRIPS.get(first.format.name, _OTHER_STRIPS)
    batch = 1 if product.tokens == 1 else 4
    kernel = first.kernel(target, "matvec", "matvec", ROWS=rows, BATCH=batch, PIECE=piece)
    groups = product.strips(rows), divide_up(product.tokens, batch)
    # Few threads to a row spend the least on adding up, as long as they fill the device.
    filling = min(max(16 * target.units // (groups[0] * groups[1]), 2), 8)
    simdgroups = min(filling, divide_up(first.columns, 32 * piece))
    kernel(*product.arguments(), groups=groups, threadgroup=32 * simdgroups)


def _serial_matvec(target: Target, product: Product) -> None:
    kernel = product.matrices[0].kernel(target, "serial_products", "serial_matvec")
    kernel(*product.arguments(), grid=(product.tokens, product.strips(4)))


def _rounded(target: Target, product: Product, lanes: int, tiles: int) -> Product:
    columns = product.matrices[0].columns
    words = target.scratch("rounded", 72 * (columns // 32) * lanes * tiles)
    weight, eps = product.norm or (product.x, 0.0)
    target.kernel("serial_products", "round_inputs")(
        product.x, weight, words, columns, product.tokens, lanes, product.steps, eps, grid=tiles
    )
    return product._replace(x=words, norm=None)


def _integer_matvec(target: Target, product: Product) -> None:
    kernel = product.matrices[0].kernel(target, "serial_products", "integer_matvec")
    arguments = _rounded(target, product, 1, product.tokens).arguments()
    kernel(*arguments, grid=(product.tokens, product.strips(4)))


def _integer_matmul(target: Target, product: Product) -> None:
    kernel = product.matrices[0].kernel(target, "serial_products", "integer_matmul")
    arguments = _rounded(target, product, 16, 2 * divide_up(product.tokens, 32)).arguments()
    kernel(*arguments, grid=product.strips(6))


def _matmul(target: Target, product: Product) -> None:
    (matrix,) = product.matrices
    tiling = tiling_for(target, product.tokens, matrix.rows)
    bias = product.x if product.bias is None else product.bias
    matrix.kernel(target, "matmul", "matmul", **tiling.defines)(
        *(matrix.data, product.x, bias, product.out, matrix.rows, matrix.columns),
        *(product.tokens, product.stride, product.steps),
        groups=tiling.blocks(product.tokens, matrix.rows),
        threadgroup=tiling.threads,
    )
