"""How the rest of PyTorch's operations become rows of the table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from metalcore.integrations.torch.operations import row_of

aten = torch.ops.aten
_SDPA = aten.scaled_dot_product_attention.default
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_BEYOND_CORE = """_addmm_activation _batch_norm_no_update _batch_norm_with_update_functional
_euclidean_dist _native_batch_norm_legit _native_batch_norm_legit_functional
_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
addmv batch_norm_backward dist ldexp logsumexp narrow_copy
native_batch_norm permute_copy unbind_copy upsample_bicubic2d upsample_bilinear2d upsample_linear1d
upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d view_copy"""


def _batch_norm_at_rest(
    x: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """One product and one sum for each element, by factors that `convert` works out once."""
    wide = torch.promote_types(x.dtype, torch.float32)
    scale = torch.rsqrt(variance.to(wide) + eps)
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    shape = -1, *[1] * (x.ndim - 2)
    result = x.to(wide) * scale.view(shape) + shift.view(shape)
    return result.to(x.dtype), mean.new_zeros(0), mean.new_zeros(0)


def _attention_by_definition(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any = None,
    dropout: float = 0,
    *rest: Any,
    **options: Any,
) -> Any:
    """Only where our kernel does not serve."""
    learned = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    if not (dropout or learned or q.dtype is torch.float64):
        return NotImplemented
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.where(mask, 0, -torch.inf).to(q.dtype)
    return aten._scaled_dot_product_attention_math(q, k, v, mask, dropout, *rest, **options)[0]


_IN_TURN: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, a, b, value=1: x + value * a / b,
    "addcmul": lambda x, a, b, value=1: x + value * a * b,
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def _in_turn(function: Callable[..., Any], *args: Any, **options: Any) -> list[Tensor]:
    lists = [each for each in args if isinstance(each, list | tuple)]
    # After three lists comes one of numbers, which may be a tensor.
    listed = [
        isinstance(x, list | tuple) or (n == 3 and torch.is_tensor(x)) for n, x in enumerate(args)
    ]
    columns = [x if many else [x] * len(lists[0]) for x, many in zip(args, listed, strict=True)]
    return [function(*row, **options) for row in zip(*columns, strict=True)]


def _over_lists() -> Iterator[tuple[Any, Callable[..., Any]]]:
    """The `_foreach` operations, which optimisers call."""
    names = {each[9:].rstrip("_") for each in dir(torch) if each.startswith("_foreach_")}
    for name in names:
        function: Any = _IN_TURN.get(name) or getattr(torch, name, None)
        packet: Any = getattr(aten, f"_foreach_{name}", None)
        for overload in packet.overloads() if function and packet else ():
            if not (op := getattr(packet, overload))._schema.is_mutable:
                yield op, partial(_in_turn, function)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own, but for the operations that the table has whole."""
    found: dict[Any, Callable[..., Any]] = dict(core_aten_decompositions().items())
    found |= get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    found |= _over_lists()
    found[aten._native_batch_norm_legit_no_training.default] = _batch_norm_at_rest
    return {op: rule for op, rule in found.items() if row_of(op) is None} | {
        _SDPA: _attention_by_definition
    }


# Autograd sees attention only once it is a kernel of PyTorch's, of which each device has several.
# So while a graph is traced it is this operation, which has its own backward one.
_ARGUMENTS = (
    "Tensor q, Tensor k, Tensor v, Tensor? mask, float p, bool causal, float? scale, bool gqa"
)
torch.library.define("metalcore::attention", f"({_ARGUMENTS}) -> Tensor")
torch.library.define(
    "metalcore::attention_backward", f"(Tensor g, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)"
)


@torch.library.register_fake("metalcore::attention")
def _attention_shape(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> Tensor:
    shared = [(*x.shape[:-3], 1) if rest[-1] else x.shape[:-2] for x in (k, v)]
    leading = torch.broadcast_shapes(q.shape[:-2], *shared)
    return q.new_empty((*leading, q.shape[-2], v.shape[-1]))


@torch.library.register_fake("metalcore::attention_backward")
def _gradient_shapes(g: Tensor, *args: Any) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in args[:3])


def _save(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.options = inputs[4:]


def _backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
    return *torch.ops.metalcore.attention_backward(g, *ctx.saved_tensors, *ctx.options), *[None] * 5


torch.library.register_autograd("metalcore::attention", _backward, setup_context=_save)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    args = query, key, value, attn_mask, dropout_p, is_causal
    options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
    with disable_proxy_modes_tracing(), torch.no_grad():
        eager = _SDPA._op_dk(_COMPOSITE, *args, **options)
    result = _attention_by_definition(*args, **options)
    if result is NotImplemented:
        result = torch.ops.metalcore.attention(*args, scale, enable_gqa)
    # The program may take views that only the eager strides allow.
    order = list(eager.dim_order())
    moved: Tensor = result.permute(order).contiguous()
    return moved.permute([order.index(axis) for axis in range(len(order))])


@contextmanager
def attention_kept_whole() -> Iterator[None]:
    """It changes only PyTorch's tracing."""
    _SDPA.py_impl(_COMPOSITE)(_attention)
    try:
        yield
    finally:
        del _SDPA.py_kernels[_COMPOSITE]
        _SDPA._dispatch_cache.clear()
