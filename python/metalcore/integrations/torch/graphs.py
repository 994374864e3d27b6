"""Walks a functional graph of ATen's operations, and makes our nodes by the table."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import Tensor
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

import metalcore as mc
from metalcore import Array, Device, _core
from metalcore.integrations.torch import tensors
from metalcore.integrations.torch.operations import row_of
from metalcore.integrations.torch.operations.creation import random_bits
from metalcore.integrations.torch.operations.movement import as_stored
from metalcore.integrations.torch.operations.order import converted, in_order, wide, wrapped

_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
_PLACING = {"layout", "pin_memory", "memory_format", "non_blocking", "implicit", "generator"}
_CHECKS = {
    "aten::_assert_async",
    "aten::_assert_tensor_metadata",
    "aten::sym_constrain_range",
    "aten::sym_constrain_range_for_size",
}
_BY_STORAGE = {"aten::as_strided", "aten::as_strided_copy", "aten::as_strided_scatter"}
_ABOUT_SIZES = {"aten::sym_size", "aten::sym_numel", "aten::sym_stride", "aten::sym_storage_offset"}


class UnsupportedOperationError(NotImplementedError):
    """A model uses an operation of PyTorch's that metalcore lacks."""


def name_of(node: Node) -> str:
    """Of its operation, without the overload; empty for Python's functions."""
    return node.target._schema.name if isinstance(node.target, OpOverload) else ""


def place_of(node: Node) -> str:
    return f"In {node.target}, called at\n{node.meta.get('stack_trace') or node}"


def source_of(node: Node) -> Node | None:
    """The node that it is a view of, with the same dtype."""
    view: Any = node.args[0] if node.target is operator.getitem else node
    if not isinstance(view.target, OpOverload) or not view.target.is_view:
        return None
    source: Node = view.args[0]
    mine, theirs = node.meta["val"], source.meta["val"]
    alike = isinstance(mine, Tensor) and mine.dtype is theirs.dtype
    return source if alike and mine.is_conj() == theirs.is_conj() else None


def base_of(node: Node) -> Node:
    while source := source_of(node):
        node = source
    return node


def is_random(node: Node) -> bool:
    row = row_of(node.target) if isinstance(node.target, OpOverload) else None
    return row is not None and row.kind == "random"


def _needs_values(node: Node) -> bool:
    if name_of(node) == "aten::index_put":
        indices: Any = node.args[1]
        return any(each is not None and each.meta["val"].dtype is torch.bool for each in indices)
    return isinstance(node.target, HigherOrderOperator) or bool(node.meta.get("unbacked_bindings"))


def _nodes(module: GraphModule) -> Iterator[Node]:
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from part.graph.nodes


def _is_known(node: Node) -> bool:
    if isinstance(node.target, HigherOrderOperator):
        return node.target.name() in ("cond", "while_loop")
    if not isinstance(node.target, OpOverload):
        return True
    special = name_of(node) in {*_CHECKS, *_ABOUT_SIZES, "aten::_assert_scalar"}
    return special or row_of(node.target) is not None


class SymbolValues:
    """The values of a graph's symbols, as they become known."""

    def __init__(self) -> None:
        self.known: dict[Any, Any] = {}

    def learn(self, traced: Any, value: Any) -> None:
        if isinstance(traced, Tensor):
            traced, value = traced.shape, value.shape
        if isinstance(traced, tuple | list):
            for pair in zip(traced, value, strict=False):
                self.learn(*pair)
        elif isinstance(traced, _SYMBOLIC) and traced.node.expr.is_Symbol:
            self.known.setdefault(traced.node.expr, sympy.sympify(value))

    def __call__(self, traced: Any) -> Any:
        if isinstance(traced, tuple | list):
            return tuple(map(self, traced))
        return int(traced.node.expr.xreplace(self.known)) if type(traced) in _SYMBOLIC else traced


class AtenGraph:
    """A graph that has been checked, with its constant tensors on the device."""

    def __init__(self, module: GraphModule, device: Device) -> None:
        missing = {str(node.target): node for node in _nodes(module) if not _is_known(node)}
        if missing:
            where = next(iter(missing.values())).meta.get("stack_trace") or ""
            raise UnsupportedOperationError(
                f"metalcore has no {', '.join(missing)}"
                + (f". The first is called at\n{where}" if where else "")
            )
        self.device, self.nodes = device, list(module.graph.nodes)
        self.inputs = [node for node in self.nodes if node.op == "placeholder"]
        self.outputs: Sequence[Any] = self.nodes[-1].args[0]
        self.random = next(filter(is_random, _nodes(module)), None)
        """The first node that draws random numbers."""
        self.waits = any(map(_needs_values, self.nodes))
        """Whether its shapes or its path depend on the values of tensors."""
        self.constants: dict[Node, Any] = {}
        for node in module.graph.find_nodes(op="get_attr"):
            value = operator.attrgetter(node.target)(module)
            make = AtenGraph if isinstance(value, GraphModule) else tensors.copied
            with unset_fake_temporarily():
                self.constants[node] = make(value, device)

    def walk(self, given: Mapping[Node, Any], seed: Array | None) -> Walk:
        """`given` has the inputs, and any other nodes whose values are known."""
        walk = Walk(self.device, self.constants | dict(given), seed)
        for node in self.nodes[:-1]:
            if node not in walk.values:
                walk.values[node] = walk.call(node)
            walk.sizes.learn(node.meta.get("val"), walk.values[node])
        return walk

    def __call__(self, seed: Array | None, *args: Any) -> list[Any]:
        values = self.walk(dict(zip(self.inputs, args, strict=True)), seed).values
        return list(map_arg(tuple(self.outputs), values.__getitem__))


class Walk:
    """The values of a graph's nodes in one call."""

    def __init__(self, device: Device, values: dict[Node, Any], seed: Array | None) -> None:
        self.device, self.values, self.seed = device, values, seed
        self.sizes = SymbolValues()
        self._streams = 0

    def call(self, node: Node) -> Any:
        args, options = map_arg((node.args, node.kwargs), self.values.__getitem__)
        target: Any = node.target
        name, traced = name_of(node), node.meta.get("val")
        if isinstance(target, HigherOrderOperator):
            return self._control(target.name(), *args)
        if not name:
            return target(*args, **options)
        if name in _CHECKS:
            return None
        if name in _ABOUT_SIZES:
            return self.sizes(traced)
        if name == "aten::_assert_scalar":
            if not args[0]:
                raise ValueError(f"metalcore: {args[1]}")
            return None
        try:
            return self._typed(self._by_row(node, *self._arguments(node, args, options)), traced)
        except (Exception, _core.Untraceable) as error:
            error.add_note(place_of(node))
            raise

    def _control(self, name: str, *args: Any) -> Any:
        def called(graph: AtenGraph, *operands: Any) -> list[Any]:
            return graph(None if self.seed is None else self._bits()(()), *operands)

        if name == "cond":
            return called(args[1] if args[0] else args[2], *args[3])
        condition, body, carried, fixed = args
        while called(condition, *carried, *fixed)[0]:
            carried = called(body, *carried, *fixed)
        return carried

    def _bits(self) -> Callable[[Sequence[int]], Array]:
        assert self.seed is not None
        self._streams += 1
        return random_bits(self.seed, self._streams)

    def _arguments(
        self, node: Node, given: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        args, options = [], {}
        for place, parameter in enumerate(node.target._schema.arguments):  # type: ignore[union-attr]
            name = parameter.name
            value = given[place] if place < len(given) else named.get(name, parameter.default_value)
            if name == "dtype":
                value = tensors.dtype_of(node.meta["val"].dtype)
            elif name == "device":
                value = self.device
            if name in _PLACING:
                continue
            if parameter.kwarg_only:
                options[name] = value
            else:
                args.append(list(value) if isinstance(value, list) else value)
        return args, options

    def _by_row(self, node: Node, args: list[Any], options: dict[str, Any]) -> Any:
        row = row_of(node.target)
        assert row is not None
        if name_of(node) in _BY_STORAGE:
            return self._by_storage(node, row.function, args)
        if row.kind == "plain":
            return row.function(*args, **options)
        if row.kind == "random":
            return row.function(self._bits(), *args, **options)
        dtype = node.meta["val"].dtype
        if row.kind == "comparison":
            traced = [each.meta["val"] if isinstance(each, Node) else each for each in node.args]
            kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
            dtype = elementwise_dtypes(*traced, type_promotion_kind=kind)[1]
        common = tensors.dtype_of(dtype)
        work = wide(common) if row.kind == "elementwise" else common
        args = [wrapped(each, work) for each in args]
        if not any(isinstance(each, Array) for each in args[:2]):
            args[0] = mc.full((), args[0], work, device=self.device)

        def function(*operands: Any) -> Any:
            typed = (x.astype(work, copy=False) if isinstance(x, Array) else x for x in operands)
            return row.function(*typed, **options)

        return in_order(function, *args)

    def _by_storage(self, node: Node, function: Callable[..., Array], args: list[Any]) -> Any:
        """These operations address the memory in which PyTorch would have had their tensor."""
        operand: Any = node.args[0]
        base = base_of(operand)
        whole, part = base.meta["val"], operand.meta["val"]
        start, own = self.sizes((whole.storage_offset(), part.storage_offset()))
        stored = as_stored(self.values[base], self.sizes(whole.stride()))
        result = function(stored, *args[1:-1], (own if args[-1] is None else args[-1]) - start)
        if name_of(node) != "aten::as_strided_scatter":
            return result
        view = row_of("as_strided.default")
        assert view is not None
        return view.function(result, args[0].shape, self.sizes(part.stride()), own - start)

    def _typed(self, result: Any, traced: Any) -> Any:
        if isinstance(traced, Tensor) and result is not None:
            return converted(result, tensors.dtype_of(traced.dtype))
        if isinstance(traced, tuple | list):
            return [self._typed(*pair) for pair in zip(result, traced, strict=True)]
        return result
