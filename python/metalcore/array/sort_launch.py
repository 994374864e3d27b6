"""Launches the kernels of `shaders/sort` on buffers."""

from __future__ import annotations

import struct
from functools import cache

import numpy as np

from metalcore.array import scan_launch
from metalcore.array.scan_launch import split, unused
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.runtime import Buffer

MAX_LENGTH = 2**32 - 2**12
_BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_PASS = struct.Struct("6I")
_ROWS = struct.Struct("Q4I")
_SEARCH = struct.Struct("3Q")
_DIGITS = _THREADS = 256
_LONGEST_RANKED = 128
_LONGEST_NETWORK = 2048


@cache
def _order(dtype: DType, descending: bool = False) -> bytes:
    """The `Order` of order.h."""
    bits, kind = 8 * dtype.itemsize, dtypes.kind_of(dtype)
    infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) if kind == "f" else 0
    sign = 1 << bits - 1 if kind in "if" else 0
    return struct.pack("3Q", sign, infinity, (1 << bits) - 1 if descending else 0)


def sort_rows(
    x: Buffer, rows: int, length: int, dtype: DType, descending: bool, indexed: bool
) -> tuple[Buffer, Buffer]:
    """Sorts each row stably. The second result is the int64 source positions, if `indexed`."""
    device = x.device
    order = _order(dtype, descending)
    positions = device.empty(8 * rows * length) if indexed else unused(device)
    cooperates = scan_launch.uses_simd_groups(device)
    if length > (_LONGEST_NETWORK if cooperates else _LONGEST_RANKED):
        return _radix(x, positions, rows, length, dtype.itemsize, order, indexed), positions

    y = device.empty(dtype.itemsize * rows * length)
    bits = (length - 1).bit_length()
    tile = max(1 << bits, 2 * _THREADS)
    plan = order + _ROWS.pack(rows, length, bits, tile, indexed)
    name = "sort_by_network" if cooperates else "sort_by_rank"
    kernel = device.builtin("sort/short.metal", name, BITS=_BITS[dtype.itemsize])
    if cooperates:
        kernel(x, y, positions, plan, groups=-(-rows // (tile >> bits)), threadgroup=_THREADS)
    else:
        kernel(x, y, positions, plan, grid=rows)
    return y, positions


def _radix(
    x: Buffer, positions: Buffer, rows: int, length: int, width: int, order: bytes, indexed: bool
) -> Buffer:
    device = x.device
    if scan_launch.uses_simd_groups(device):
        shader, threads = "sort/radix.metal", _THREADS
        tile = 2048 if width == 8 else 4096
        # Threadgroups that run together then write neighbouring runs, which merge in the cache.
        chunk, chunks = split(length, 2**15 // rows, tile, tile)
    else:
        shader, threads = "sort/radix_serial.metal", 1
        wanted, smallest = (4096, 1024) if "gpu" in device.features else (64, 2**15)
        chunk, chunks = split(length, wanted // rows, smallest)
    count_digits = device.builtin(shader, "count_digits", BITS=_BITS[width])
    scatter = device.builtin(shader, "scatter", BITS=_BITS[width])

    size, tallies, teams = rows * length, _DIGITS * chunks, rows * chunks
    counts, starts = device.empty(4 * rows * tallies), device.empty(4 * rows * (tallies + 1))
    values = [device.empty(width * size) for _ in range(min(width, 2))]
    indices = [device.empty(4 * size) if indexed and width > 1 else unused(device) for _ in (0, 1)]
    for byte in range(width):
        plan = order + _PASS.pack(length, chunk, chunks, 8 * byte, indexed, 0)
        count_digits(x, counts, plan, groups=teams, threadgroup=threads)
        scan_launch.scan(
            counts, starts, (rows, tallies, 1), dtypes.uint32, dtypes.uint32, initial=True
        )
        y, x_index, y_index = values[byte % 2], indices[byte % 2], indices[1 - byte % 2]
        scatter(x, x_index, starts, y, y_index, positions, plan, groups=teams, threadgroup=threads)
        x = y
    return x


def search(
    sorted_: Buffer, length: int, needles: Buffer, count: int, dtype: DType, right: bool
) -> Buffer:
    """For each needle, its int64 place in `sorted_`. Neither is empty."""
    device = sorted_.device
    part = dtypes.real_part(dtype)
    batch = 1 if "gpu" in device.features else 16
    kernel = device.builtin(
        "sort/search.metal",
        "find_places",
        BITS=_BITS[part.itemsize],
        PARTS=dtype.itemsize // part.itemsize,
        BATCH=batch,
    )
    places = device.empty(8 * count)
    plan = _order(part) + _SEARCH.pack(length, count, right)
    kernel(sorted_, needles, places, plan, grid=-(-count // batch))
    return places
