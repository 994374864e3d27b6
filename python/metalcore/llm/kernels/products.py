"""Weights times activations."""

from __future__ import annotations

from typing import NamedTuple

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.elementwise import clip
from metalcore.graph import dtypes
from metalcore.llm.kernels.blocks import BlockProduct
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.strips import StripProduct, in_threadgroups, on_integers
from metalcore.llm.kernels.target import KernelTarget

_LARGEST_HALF = 65504.0


class Normalized(NamedTuple):
    """An RMS norm that is still to be done. A product of a few vectors does it as it reads them,
    since a launch of its own would take longer than the work."""

    x: Array
    weight: Array
    eps: float

    def computed(self) -> Array:
        return nn.rms_norm(self.x, self.x.shape[-1], self.weight, self.eps)


Input = Array | Normalized


def _are_many(target: KernelTarget, tokens: int, experts: int) -> bool:
    if experts:
        return tokens > experts * (1 if target.gpu else 4)
    return tokens > 4


def project(
    matrix: Matrix,
    x: Input,
    *,
    gate: Matrix | None = None,
    routes: Array | None = None,
    many: bool | None = None,
    ahead: Matrix | None = None,
) -> Array:
    """`x @ matrix.T` for float32 x of [..., columns], times `silu(x @ gate.T)` if there is a gate.

    A matrix of experts needs `routes`, int32 [tokens, n], and gives [tokens, n, rows]; x is then
    [tokens, columns] or [tokens, n, columns]. `many` chooses the kernels for many vectors or for a
    few, which by default their number does. `ahead` is the matrix that will be needed next.
    """
    coding, device, unused = matrix.coding, matrix.data.device, matrix.data
    target = KernelTarget.of(device)
    given = x.x if isinstance(x, Normalized) else x
    shape = (*(given.shape[:-1] if routes is None else routes.shape), coding.rows)
    tokens = given.size // coding.columns if routes is None else routes.size
    many = _are_many(target, tokens, coding.experts) if many is None else many
    integers, threadgroups = on_integers(target, coding), in_threadgroups(target, coding)
    blocks = many and not integers and (threadgroups if target.gpu else coding.columns % 8 == 0)
    if gate is not None and (blocks or gate.coding != coding):
        up, gating = (project(each, x, routes=routes, many=many) for each in (matrix, gate))
        return nn.silu(gating) * up

    norm = x if isinstance(x, Normalized) else None
    if norm is not None and (blocks or not (integers or threadgroups)):
        given, norm = norm.computed(), None
    op: BlockProduct | StripProduct
    if blocks:
        if target.gpu:
            given = clip(given, -_LARGEST_HALF, _LARGEST_HALF).astype(dtypes.float16)
        op = BlockProduct(coding, tokens, given.dtype)
        inputs = [matrix.data, given, *([] if routes is None else [routes])]
    else:
        eps = None if norm is None else float(norm.eps)
        op = StripProduct(coding, tokens, gate is not None, eps, many, ahead is not None)
        inputs = [
            *((gate or matrix).data, matrix.data, unused if routes is None else routes, given),
            *(unused if norm is None else norm.weight, (ahead or matrix).data),
        ]
    return Array._node(device, op, (tokens, coding.rows), dtypes.float32, *inputs).reshape(shape)
