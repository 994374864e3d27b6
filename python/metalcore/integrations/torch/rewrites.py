"""Changes to a graph of ATen's operations that save launches, and change no result."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

import metalcore as mc
from metalcore import Device
from metalcore.integrations.torch.graphs import Walk, is_random, name_of
from metalcore.integrations.torch.operations import row_of

aten = torch.ops.aten
_ATTENTION = "aten::scaled_dot_product_attention", "metalcore::attention"
_LEAST_JOINED = 3
"""Of two products, as in a gated layer, the second's epilogue does what a join would leave over."""


def join_products(graph: Graph, parameters: Mapping[Node, Tensor]) -> dict[Node, list[Any]]:
    """Linear layers of one input, such as queries, keys and values, become one. Gives, for each
    new placeholder, the old ones that it joins and replaces. An int stands for that many zeros."""

    def is_own(node: Any, rank: int) -> bool:
        return node in parameters and len(node.users) == 1 and parameters[node].ndim == rank

    siblings: dict[Any, list[Node]] = {}
    for node in graph.find_nodes(op="call_function", target=aten.linear.default):
        args: Any = *node.args, None
        x, weight, bias = args[:3]
        if is_own(weight, 2) and (bias is None or is_own(bias, 1)):
            siblings.setdefault((x, parameters[weight].dtype), []).append(node)
    joined: dict[Node, list[Any]] = {}
    for (x, _), layers in siblings.items():
        if len(layers) < _LEAST_JOINED:
            continue
        weights: list[Any] = [each.args[1] for each in layers]
        widths = [len(parameters[weight]) for weight in weights]
        biases = [(*each.args, None)[2] or n for each, n in zip(layers, widths, strict=True)]
        operands = []
        for parts in [weights] if biases == widths else [weights, biases]:
            first = next(part for part in parts if isinstance(part, Node))
            with graph.inserting_before(first):
                operands.append(whole := graph.placeholder(f"{first.name}_joined"))
            whole.meta["val"] = _resized(first.meta["val"], 0, sum(widths))
            joined[whole] = parts
        with graph.inserting_before(layers[0]):
            product = graph.call_function(aten.linear.default, (x, *operands))
        product.meta = layers[0].meta | {"val": _resized(layers[0].meta["val"], -1, sum(widths))}
        ends = itertools.pairwise(itertools.accumulate(widths, initial=0))
        for layer, (start, stop) in zip(layers, ends, strict=True):
            layer.target, layer.args = aten.slice_copy.Tensor, (product, -1, start, stop)
    for part in itertools.chain(*joined.values()):
        if isinstance(part, Node):
            graph.erase_node(part)
    return joined


def _resized(traced: Tensor, axis: int, size: int) -> Tensor:
    shape = list(traced.shape)
    shape[axis] = size
    return traced.new_empty(shape)


def _constant(node: Node, device: Device) -> Any:
    """Its value, if that follows from no input and no free size."""
    needed, waiting = {node}, [node]
    for each in waiting:
        traced = each.meta.get("val")
        fixed = isinstance(traced, Tensor) and type(traced.numel()) is int
        if not fixed or not name_of(each) or not row_of(each.target) or is_random(each):
            return None
        waiting += (more := set(each.all_input_nodes) - needed)
        needed |= more
    walk = Walk(device, {}, None)
    for each in sorted(needed):
        walk.values[each] = walk.call(each)
    return walk.values[node]


def _hidden(mask: Node, device: Device) -> bool | None:
    """`False` if it hides no key, `True` if just those after each query, and otherwise `None`."""
    seen = _constant(mask, device) if mask.meta["val"].dtype is torch.bool else None
    if seen is None or seen.ndim < 2:
        return None
    if seen.all():
        return False
    queries, keys = (mc.arange(n, device=device) for n in seen.shape[-2:])
    causal = min(seen.shape[-2:]) > 1 and (seen == (keys <= queries[:, None])).all()
    return True if causal else None


def drop_masks(graph: Graph, device: Device) -> None:
    """Attention goes without a mask that is full or causal at every call, as those are that
    `transformers` builds while it is traced."""
    verdicts: dict[Node, bool | None] = {}
    for node in graph.nodes:
        args: Sequence[Any] = node.args
        if name_of(node) in _ATTENTION and len(args) > 3 and (mask := args[3]) is not None:
            if mask not in verdicts:
                verdicts[mask] = _hidden(mask, device)
            if verdicts[mask] is not None:
                dropout, causal = (*args[4:], *(0.0, False)[len(args) - 4 :])[:2]
                node.args = *args[:3], None, dropout, causal or verdicts[mask], *args[6:]
