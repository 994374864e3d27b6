"""Which experts a token takes, and which tokens an expert takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.llm.kernels.target import KernelTarget
from metalcore.runtime import Buffer, Device

_SHADER = "llm/routes.metal"


def _lanes(device: Device) -> int:
    return 32 if KernelTarget.of(device).cooperative else 1


@dataclass(frozen=True, slots=True)
class Choose(LibraryPrimitive):
    count: int
    name: ClassVar[str] = "choose_routes"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        (tokens, experts), lanes = inputs[0].shape, _lanes(device)
        kernel = device.builtin(_SHADER, "choose_routes", LANES=lanes)
        return lambda buffers, _: kernel(
            *buffers, experts, self.count, grid=(lanes, tokens), threadgroup=lanes
        )


def choose(scores: Array, count: int) -> Array:
    """For float32 [tokens, experts], the int32 places of each token's `count` largest, without the
    sort that `topk` does."""
    return Array._node(scores.device, Choose(count), (len(scores), count), dtypes.int32, scores)


class Grouping:
    """Sorts `count` routes by expert, into tiles of `size` that each have one expert."""

    def __init__(self, device: Device, count: int, experts: int, size: int) -> None:
        self.tiles = count // size + min(experts, count)
        self._device, self._count, self._experts, self._size = device, count, experts, size
        self._lanes = _lanes(device)
        self._tally = device.builtin(_SHADER, "count_routes", LANES=self._lanes)
        self._group = device.builtin(_SHADER, "group_routes", LANES=self._lanes)

    def __call__(self, routes: Buffer) -> Buffer:
        lanes, experts = self._lanes, self._experts
        counts = raw(self._device, 4 * experts)
        groups = raw(self._device, 4 * self.tiles * (1 + self._size))
        self._tally(routes, counts, self._count, grid=(lanes, experts), threadgroup=lanes)
        sizes = self._count, self._size, self.tiles
        self._group(routes, groups, counts, *sizes, grid=(lanes, experts + 1), threadgroup=lanes)
        return groups
