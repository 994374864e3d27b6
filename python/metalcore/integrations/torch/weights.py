"""A converted model's tensors, and the values that follow from them alone."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

import metalcore as mc
from metalcore import Array, Device
from metalcore.integrations.torch import tensors
from metalcore.integrations.torch.graphs import AtenGraph, Walk, is_random, name_of, source_of
from metalcore.nn.convolution.im2col import pack_filters


class SharedWeights:
    """The graphs that a model has at different sizes share these arrays."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._arrays: dict[Hashable, Any] = {}
        self._tensors: list[Tensor] = []
        self.names: dict[int, tuple[str, Array]] = {}
        """By an array's id: its tensor's name, and then the operations that made it of that."""
        self.written: set[int] = set()
        """The ids of the arrays that some graph changes."""

    def array(self, parts: Sequence[Tensor | int], name: str) -> Array:
        """A tensor, or several end to end, with an int for that many zeros. There is one copy for
        all of its names."""
        given = [x.detach() for x in parts if isinstance(x, Tensor)]
        key = tuple(
            x if isinstance(x, int) else (x.data_ptr(), x.shape, x.stride(), x.dtype, x.device)
            for x in parts
        )
        if key not in self._arrays:
            pieces = [given[0].new_zeros(x) if isinstance(x, int) else x.detach() for x in parts]
            whole = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
            self._keep(key, name, tensors.copied(whole, self.device))
            self._tensors += given  # So that no others come to have their addresses.
        found: Array = self._arrays[key]
        return found

    def _keep(self, key: Hashable, name: str, array: Array) -> None:
        self._arrays[key] = array
        self.names.setdefault(id(array), (name, array))

    def folded(self, graph: AtenGraph, fixed: Mapping[Node, Array]) -> dict[Node, Any]:
        """`fixed`, and the nodes that depend on nothing else and are no larger than their inputs."""
        walk = Walk(self.device, dict(fixed), None)
        keys: dict[Node, str] = {node: str(id(array)) for node, array in fixed.items()}
        for node in graph.nodes:
            inputs = node.all_input_nodes
            if not inputs or not name_of(node) or is_random(node) or not keys.keys() >= {*inputs}:
                continue
            traced = node.meta.get("val")
            if not isinstance(traced, Tensor) or type(traced.numel()) is not int:
                continue
            if source_of(node) or traced.numel() <= sum(walk.values[x].size for x in inputs):
                key = repr((node.target, map_arg((node.args, node.kwargs), keys.__getitem__)))
                if key not in self._arrays:
                    name = self.names[id(walk.values[inputs[0]])][0]
                    self._keep(key, f"{name}.{name_of(node).partition('::')[2]}", walk.call(node))
                walk.values[node] = self._arrays[key]
                keys[node] = str(id(walk.values[node]))
        for node, value in walk.values.items():
            if _is_filters(node):
                key = f"packed {keys[node]}"
                if key not in self._arrays:
                    self._keep(key, f"{self.names[id(value)][0]}.packed", _packed(value))
                walk.values[node] = self._arrays[key]
        for value in walk.values.values():
            mc.eval(value)
        return walk.values


def _is_filters(node: Node) -> bool:
    return node.meta["val"].ndim in (3, 4) and any(
        name_of(user) == "aten::convolution" and user.args[1] is node and not user.args[6]
        for user in node.users
    )


def _packed(filters: Array) -> Array:
    return (
        pack_filters(filters) if filters.ndim == 4 else pack_filters(filters[:, :, None])[:, :, 0]
    )
