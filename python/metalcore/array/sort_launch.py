"""The primitives of sorting and searching, and the launches of `shaders/sort`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metalcore.array import scan_launch
from metalcore.array.scan_launch import split, unused
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Buffer, Device
from metalcore.runtime.structs import ShaderStruct

MAX_LENGTH = 2**32 - 2**12
_BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_PASS = ShaderStruct("sort/order.h", "Pass")
_ROWS = ShaderStruct("sort/short.metal", "Rows")
_SEARCH = ShaderStruct("sort/search.metal", "Search")
_SELECTION = ShaderStruct("sort/select.metal", "Selection")
_SELECTED_BITS = 11
_DIGITS = _THREADS = 256
_LONGEST_RANKED = 128
_LONGEST_NETWORK = 2048

_Order = tuple[int, int, int]
_Run = Callable[[Buffer, Buffer, Buffer], None]
"""Takes the values, and the memory for them in order and for their positions."""


def _order(dtype: DType, descending: bool = False) -> _Order:
    """The `Order` of order.h."""
    bits, kind = 8 * dtype.itemsize, dtypes.kind_of(dtype)
    infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) if kind == "f" else 0
    sign = 1 << bits - 1 if kind in "if" else 0
    return sign, infinity, (1 << bits) - 1 if descending else 0


@dataclass(frozen=True, slots=True)
class Sort(LibraryPrimitive):
    """Real values in stable order along the last axis, or if `indexed` their int64 positions."""

    dtype: DType
    """Of the input."""
    descending: bool
    indexed: bool
    name: ClassVar[str] = "sort"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        length, width = inputs[0].shape[-1], self.dtype.itemsize
        rows = inputs[0].size // length
        sort = row_sorter(device, rows, length, self.dtype, self.descending, self.indexed)

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            x, out = buffers
            if self.indexed:
                sort(x, device.empty(width * rows * length), out)
            else:
                sort(x, out, unused(device))

        return launch


def row_sorter(
    device: Device, rows: int, length: int, dtype: DType, descending: bool, indexed: bool
) -> _Run:
    """Sorts each row stably. Positions are int64, and are written only if `indexed`."""
    long = length > (_LONGEST_NETWORK if scan_launch.uses_simd_groups(device) else _LONGEST_RANKED)
    order = _order(dtype, descending)
    return (_radix if long else _short)(device, rows, length, dtype.itemsize, order, indexed)


def _short(
    device: Device, rows: int, length: int, width: int, order: _Order, indexed: bool
) -> _Run:
    bits = (length - 1).bit_length()
    tile = max(1 << bits, 2 * _THREADS)
    plan = _ROWS.pack(*order, rows, length, bits, tile, indexed)
    if not scan_launch.uses_simd_groups(device):
        rank = device.builtin("sort/short.metal", "sort_by_rank", BITS=_BITS[width])
        return lambda *buffers: rank(*buffers, plan, grid=rows)
    network = device.builtin("sort/short.metal", "sort_by_network", BITS=_BITS[width])
    groups = -(-rows // (tile >> bits))
    return lambda *buffers: network(*buffers, plan, groups=groups, threadgroup=_THREADS)


def _radix(
    device: Device, rows: int, length: int, width: int, order: _Order, indexed: bool
) -> _Run:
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
    scan = scan_launch.running_sums(device, rows, tallies, dtypes.uint32)
    plans = [_PASS.pack(*order, length, chunk, chunks, 8 * n, indexed, 0) for n in range(width)]

    def sort(x: Buffer, out: Buffer, positions: Buffer) -> None:
        counts = device.empty(4 * rows * tallies)
        values = [device.empty(width * size), out] if width > 1 else [out]
        indices = [device.empty(4 * size if indexed and width > 1 else 16) for _ in (0, 1)]
        for byte, plan in enumerate(plans):
            count_digits(x, counts, plan, groups=teams, threadgroup=threads)
            ends = scan(counts)
            y, x_index, y_index = values[byte % 2], indices[byte % 2], indices[1 - byte % 2]
            scatter(
                x, x_index, ends, y, y_index, positions, plan, groups=teams, threadgroup=threads
            )
            x = y

    return sort


@dataclass(frozen=True, slots=True)
class Select(LibraryPrimitive):
    """What `Sort` would put in each row of the first input at the int64 places in that row of the
    second, but for the sign of a zero. It reads a row a few times for each place."""

    dtype: DType
    name: ClassVar[str] = "select"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        length, picks, jobs = inputs[0].shape[-1], inputs[1].shape[-1], inputs[1].size
        threads, wanted = (_THREADS, 4096) if "gpu" in device.features else (1, 64)
        chunk, chunks = split(length, wanted // jobs, 2**14, 2**11)
        count_digits, choose_digit = (
            device.builtin("sort/select.metal", n, BITS=_BITS[self.dtype.itemsize], THREADS=threads)
            for n in ("count_digits", "choose_digit")
        )
        tops = range(8 * self.dtype.itemsize, 0, -_SELECTED_BITS)
        digits = [(max(top - _SELECTED_BITS, 0), min(top, _SELECTED_BITS)) for top in tops]
        sizes = *_order(self.dtype), length, picks, chunk, chunks
        plans = [_SELECTION.pack(*sizes, *digit) for digit in digits]

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            x, ranks, out = buffers
            progress, counts = device.empty(16 * jobs), device.empty(4 * jobs << _SELECTED_BITS)
            progress._fill(0)
            for plan in plans:
                counts._fill(0)
                count_digits(x, progress, counts, plan, groups=jobs * chunks, threadgroup=threads)
                choose_digit(ranks, counts, progress, out, plan, grid=jobs)

        return launch


@dataclass(frozen=True, slots=True)
class Search(LibraryPrimitive):
    """For each element of the second input, its int64 place in the first, which is sorted."""

    dtype: DType
    """Of both inputs."""
    right: bool
    name: ClassVar[str] = "searchsorted"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        length, count = (each.size for each in inputs)
        part = dtypes.real_part(self.dtype)
        batch = 1 if "gpu" in device.features else 16
        kernel = device.builtin(
            "sort/search.metal",
            "find_places",
            BITS=_BITS[part.itemsize],
            PARTS=self.dtype.itemsize // part.itemsize,
            BATCH=batch,
        )
        plan = _SEARCH(order=_order(part), length=length, count=count, right=self.right)
        return lambda buffers, _: kernel(*buffers, plan, grid=-(-count // batch))
