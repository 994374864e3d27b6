"""Scans and compaction on buffers, and how their work is split."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from metalcore import compiler
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import dense
from metalcore.graph.listing import DATA, WANTED
from metalcore.graph.primitives import Scan
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.structs import ShaderStruct

_CHUNKS = ShaderStruct("scan/nonzero.metal", "Chunks")
_SIMD_WIDTH = 32


def uses_simd_groups(device: Device) -> bool:
    """Whether to choose the kernels whose threads cooperate."""
    return "gpu" in device.features and "simdgroup" in device.features


def unused(device: Device) -> Buffer:
    """Something to bind to a parameter that a launch does not touch."""
    return device.empty(16)


def split(length: int, wanted: int, smallest: int, unit: int = 1) -> tuple[int, int]:
    """The size and number of about `wanted` chunks. The size is a multiple of `unit`."""
    size = max(-(-length // max(wanted, 1)), smallest)
    size = -(-size // unit) * unit
    return size, -(-length // size)


@lru_cache(maxsize=64)
def running_sums(
    device: Device, rows: int, length: int, dtype: DType
) -> Callable[[Buffer], Buffer]:
    """The compiler's kernels for a scan along rows, to be queued between hand-written ones."""
    layout = dense((rows, length))
    listing = [(None, layout, dtype, (), DATA), (Scan("sum", 1), layout, dtype, (0,), WANTED)]
    steps = compiler.compiled(device, listing).steps

    def scan(counts: Buffer) -> Buffer:
        memory = {0: counts}
        for step in steps:
            assert isinstance(step.action, Kernel)
            memory.update((slot, device.empty(nbytes)) for slot, nbytes, _ in step.outputs)
            step.action(
                *(memory[slot] for slot in step.buffers),
                *([step.arguments] if step.arguments else []),
                groups=step.groups,
                threadgroup=step.threadgroup,
            )
        return memory[1]

    return scan


def true_positions(mask: Buffer, size: int) -> tuple[Buffer, int]:
    """The int64 positions of the true bytes, and their number, for which it waits."""
    device = mask.device
    lanes = _SIMD_WIDTH if uses_simd_groups(device) else 1
    wanted, smallest = (2**13, 1024) if "gpu" in device.features else (256, 2**16)
    chunk, chunks = split(size, wanted, smallest, 256)  # What a SIMD group takes at a time.
    plan = _CHUNKS(size=size, chunk=chunk, count=chunks)
    counts = device.empty(8 * chunks)
    count_true = device.builtin("scan/nonzero.metal", "count_true", LANES=lanes)
    count_true(mask, counts, plan, grid=chunks * lanes, threadgroup=128)
    ends = running_sums(device, 1, chunks, dtypes.uint64)(counts)
    total = int(ends.slice(8 * (chunks - 1), 8).view(np.uint64).read()[0])
    found = device.empty(8 * total)
    if total:
        list_true = device.builtin("scan/nonzero.metal", "list_true", LANES=lanes)
        list_true(mask, ends, found, plan, grid=chunks * lanes, threadgroup=128)
    return found, total
