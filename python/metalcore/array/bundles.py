"""Runs large stores that read the same arrays as one kernel, so that those are read once.

The three components of a curl are such stores. Each waits here until something else needs the
device; none reads or writes what another writes, so their order does not matter.
"""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from metalcore.array import generator
from metalcore.array.expressions import Variant, declarations
from metalcore.array.generator import GROUP_SIZE
from metalcore.array.plans import Plan, Size3
from metalcore.runtime import Kernel

if TYPE_CHECKING:
    from metalcore.array.storage import Storage

BUNDLED_FROM = 8 << 20
"""The bytes of a store from which its inputs are unlikely to stay in a GPU's cache."""
_MAX_STORES = 4
_MAX_BINDINGS = 31


class Store:
    __slots__ = ("inputs", "plan", "size", "sources", "target")

    def __init__(self, plan: Plan, target: Storage, sources: tuple[Any, ...], size: int) -> None:
        self.plan = plan
        self.target = target
        self.sources = sources
        self.size = size
        self.inputs: list[Storage] = [sources[leaf] for leaf in plan.buffers]

    def can_wait(self) -> bool:
        plan = self.plan
        whole = plan.threadgroup is not None and math.prod(plan.threadgroup) == GROUP_SIZE
        others = self.inputs.count(self.target) < len(self.inputs)
        return whole and others and plan.variant is not None


def admits(bundle: list[Store], store: Store) -> bool:
    read: set[Storage] = set()
    for other in bundle:
        if other.target is store.target or other.target in store.inputs:
            return False
        read.update(other.inputs)
    return (
        len(bundle) < _MAX_STORES
        and store.target not in read
        and not read.isdisjoint(store.inputs)
        and 0.9 < store.size / bundle[0].size < 1.1
    )


@lru_cache(1 << 8)
def _turns(grid: Size3, threadgroup: Size3, turns: int) -> bytes:
    """A `Turns` of `<metalcore/array/map.h>`."""
    groups = [threads // size for threads, size in zip(grid, threadgroup, strict=True)]
    pace = -(-(math.prod(groups) << 31) // turns)
    return struct.pack("6I", pace, *groups[:2], *(size.bit_length() - 1 for size in threadgroup))


@lru_cache(1 << 8)
def _types(variant: Variant) -> list[str]:
    _, out, loads, _ = declarations(variant)
    return [out, *loads]


def _shared_kernel(bundle: list[Store]) -> tuple[Kernel, list[Storage]] | None:
    """The kernel and its buffers, if the device can run it."""
    variants = tuple(store.plan.variant for store in bundle if store.plan.variant)
    numbers: dict[tuple[Storage, str], int] = {}
    wiring = tuple(
        tuple(
            numbers.setdefault(pointer, len(numbers))
            for pointer in zip([store.target, *store.inputs], _types(variant), strict=True)
        )
        for store, variant in zip(bundle, variants, strict=True)
    )
    if len(bundle) == 1 or len(numbers) + 3 * len(bundle) > _MAX_BINDINGS:
        return None
    kernel = generator.bundle_of(bundle[0].target.device, variants, wiring)
    fits = kernel.max_threads_per_threadgroup >= GROUP_SIZE
    return (kernel, [storage for storage, _ in numbers]) if fits else None


def run(bundle: list[Store]) -> None:
    """Queues the stores, and empties the list."""
    turns = max(math.prod(store.plan.grid) for store in bundle) // GROUP_SIZE
    threads = turns * len(bundle) * GROUP_SIZE
    if threads < 2**32 and (shared := _shared_kernel(bundle)):
        kernel, storages = shared
        arguments: list[object] = [storage.data for storage in storages]
        for store in bundle:
            plan = store.plan
            arguments += _turns(plan.grid, plan.threadgroup, turns), plan.box
            arguments += plan.constants_of(store.sources)
        kernel(*arguments, grid=threads, threadgroup=GROUP_SIZE)
        bundle.clear()
    while bundle:
        bundle[0].plan.run(bundle[0].target.data, bundle[0].sources)
        del bundle[0]
