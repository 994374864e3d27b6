"""Launches the kernels of `shaders/scan` on buffers."""

from __future__ import annotations

import struct

import numpy as np

from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.runtime import Buffer, Device

_SCAN = struct.Struct("3Q4I")
_CHUNKS = struct.Struct("Q2I")
_SIMD_WIDTH = 32
_CHUNK_UNIT = 128  # 32 * kBatch in scan.metal.
_LONGEST_ROW_FOR_ONE_THREAD = 32
_COLUMNS_FOR_ONE_CORE = 1024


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


def _accumulator(dtype: DType) -> DType:
    """Unsigned for integers, so that overflow wraps."""
    if dtype.kind in "iu":
        return dtypes.uint64 if dtype.itemsize == 8 else dtypes.uint32
    return dtypes.float32 if dtype.itemsize == 2 else dtype


def scan(
    x: Buffer,
    y: Buffer,
    shape: tuple[int, int, int],
    source: DType,
    target: DType,
    *,
    product: bool = False,
    initial: bool = False,
) -> None:
    """Fills `y` with the running sums or products along the middle axis of `x`, which is not empty.

    With `initial`, that axis of `y` is one longer and starts with 0 or 1.
    """
    device = x.device
    outer, length, inner = shape
    accumulator = _accumulator(target)
    if target.kind == "i":  # One kernel serves both signs.
        unsigned = dtypes.canonical(f"u{target.itemsize}")
        source, target = unsigned if source is target else source, unsigned

    width = 1 if "gpu" in device.features else _COLUMNS_FOR_ONE_CORE
    by_rows = inner == 1 and length > _LONGEST_ROW_FOR_ONE_THREAD and uses_simd_groups(device)
    teams = outer * -(-inner // width)
    if by_rows:
        wanted, smallest = 2**13, 1024
    elif width == 1:
        wanted, smallest = 2**17, _CHUNK_UNIT
    else:
        wanted, smallest = 16 if teams < 8 else 1, 2**16 // min(inner, width)
    chunk, chunks = split(length, wanted // teams, smallest, _CHUNK_UNIT)
    kernel = device.builtin(
        "scan/scan.metal",
        "scan_rows" if by_rows else "scan_columns",
        IN=dtypes.MSL_TYPES[source],
        ACC=dtypes.MSL_TYPES[accumulator],
        OUT=dtypes.MSL_TYPES[target],
        PRODUCT=product,
        WIDTH=width,
    )

    def launch(totals: Buffer, count: int, only_totals: bool) -> None:
        plan = _SCAN.pack(length, inner, chunk, count, teams * count, only_totals, initial)
        if by_rows:
            kernel(x, totals, y, plan, grid=teams * count * _SIMD_WIDTH, threadgroup=128)
        else:
            kernel(x, totals, y, plan, grid=teams * count)

    if chunks == 1:
        launch(unused(device), 1, False)
        return
    nbytes = outer * (chunks - 1) * inner * accumulator.itemsize
    totals, carries = device.empty(nbytes), device.empty(nbytes)
    launch(totals, chunks - 1, True)
    scan(totals, carries, (outer, chunks - 1, inner), accumulator, accumulator, product=product)
    launch(carries, chunks, False)


def true_positions(mask: Buffer, size: int) -> tuple[Buffer, int]:
    """The int64 positions of the true bytes, and their number, for which it waits."""
    device = mask.device
    lanes = _SIMD_WIDTH if uses_simd_groups(device) else 1
    wanted, smallest = (2**13, 1024) if "gpu" in device.features else (256, 2**16)
    chunk, chunks = split(size, wanted, smallest, 256)  # What a SIMD group takes at a time.
    plan = _CHUNKS.pack(size, chunk, chunks)
    counts, starts = device.empty(8 * chunks), device.empty(8 * (chunks + 1))
    count_true = device.builtin("scan/nonzero.metal", "count_true", LANES=lanes)
    count_true(mask, counts, plan, grid=chunks * lanes, threadgroup=128)
    scan(counts, starts, (1, chunks, 1), dtypes.uint64, dtypes.uint64, initial=True)
    total = int(starts.slice(8 * chunks, 8).view(np.uint64).read()[0])
    found = device.empty(8 * total)
    if total:
        list_true = device.builtin("scan/nonzero.metal", "list_true", LANES=lanes)
        list_true(mask, starts, found, plan, grid=chunks * lanes, threadgroup=128)
    return found, total
