"""Multi-scalar multiplication by Pippenger's method. The kernels say how the work is shared."""

import functools
from enum import IntEnum
from typing import NamedTuple

from metalcore.runtime import Buffer, Device
from metalcore.runtime.structs import ShaderStruct
from metalcore.zk import secrecy
from metalcore.zk.group import Group, PointArray
from metalcore.zk.launch import full_width, launch, suits_teams

__all__ = ["Windows", "choose_windows", "multi_scalar_product", "sums_of_products"]

_FEW = 8  # Up to here, buckets save nothing.
_MOST_ENTRIES = 2**30  # Of one sort, whose counts must fit 31 bits.
_MOST_BUCKETS = 2**22  # Of the sums that share a sort.
_SCALAR_BYTES = 32
_LEAST_SHARE = 8
_SORT_JOB = ShaderStruct("zk/msm_sort.metal", "SortJob")
_SCAN_RUN = 32
_FAN_IN = 4  # Of the trees, whose levels a GPU runs one after another at a thread's speed.
_LINK_BYTES = 16
# With fewer lanes, the inversions cost more than they save.
_LEAST_LANES, _MOST_LANES, _LANE_SHARE = 512, 1024, 128

# CombineOperation in msm.metal.
_Op = IntEnum("_Op", "FOLD_PIECES MERGE_PIECES WEIGH_BUCKETS WEIGH_PAIRS JOIN_WINDOWS", start=0)


class Windows(NamedTuple):
    """How scalars are cut: `total` windows of `bits` bits, whose digits go to `sets` sets of buckets.

    Copy c of the points is they times `2 ** (bits * sets * c)`, and serves the next `sets` windows.
    """

    bits: int
    total: int
    sets: int

    @property
    def copies(self) -> int:
        """Of the points."""
        return -(-self.total // self.sets)

    @property
    def buckets(self) -> int:
        """Of one sum."""
        return self.sets << self.bits - 1


def choose_windows(group: Group, width: int, most_copies: int = 1) -> Windows:
    """The cheapest for sums of `width` terms. A bucket costs about as much as four entries."""
    scalar_bits = group._scalar.modulus.bit_length() + 1
    totals = {bits: -(-scalar_bits // bits) for bits in range(2, 23)}
    choices = [Windows(bits, total, -(-total // most_copies)) for bits, total in totals.items()]
    return min(choices, key=lambda choice: choice.total * width + 4 * choice.buckets)


def multi_scalar_product(scalars: Buffer, points: PointArray) -> PointArray:
    """The sum of the products of points and plain scalars."""
    group, count = points.kind, len(points)
    if count <= _FEW or (count <= 4 * _FEW and suits_teams(points.device, count)):
        return group._multiply(points, scalars).sum()
    return sums_of_products(scalars, points, choose_windows(group, count), count)


def sums_of_products(
    scalars: Buffer, table: PointArray, windows: Windows, width: int
) -> PointArray:
    """A sum for each `width` plain scalars, which go round and round the table's points."""
    group, points = table.kind, len(table) // windows.copies
    rows, most = scalars.nbytes // (_SCALAR_BYTES * width), _MOST_ENTRIES // windows.total

    def sums(first: int, count: int, terms: int) -> PointArray:
        part = scalars.slice(_SCALAR_BYTES * first, _SCALAR_BYTES * count * terms)
        entries, ends = _sort(part, windows, terms, points, first % points)
        buckets = _fill_buckets(table, entries, ends, terms * windows.copies)
        return PointArray(group, group._normalize(_weigh(group, buckets, windows, count)))

    def in_parts(row: int) -> PointArray:
        parts = (sums(row * width + i, 1, min(most, width - i)) for i in range(0, width, most))
        return functools.reduce(PointArray.__add__, parts)

    if width > most:
        results = [in_parts(row) for row in range(rows)]
    else:
        step = max(1, min(most // width, _MOST_BUCKETS // windows.buckets))
        results = [sums(row * width, min(step, rows - row), width) for row in range(0, rows, step)]
    return results[0] if len(results) == 1 else table[:0].concatenate(*results)


def _scan(device: Device, values: Buffer) -> None:
    kernel = device.builtin("zk/msm_sort.metal", "msm_scan")
    count = values.nbytes // 4
    runs = -(-count // _SCAN_RUN)
    totals = secrecy.zeroed(device, 4 * runs)
    if runs > 1:
        kernel(values, totals, count, _SCAN_RUN, 0, grid=runs)
        _scan(device, totals)
    kernel(values, totals, count, _SCAN_RUN, 1, grid=runs)


def _sort(
    scalars: Buffer, windows: Windows, width: int, points: int, first: int
) -> tuple[Buffer, Buffer]:
    """The entries in order of their buckets, and where each bucket ends."""
    device, count = scalars.device, scalars.nbytes // _SCALAR_BYTES
    defines = {} if {"gpu", "simdgroup"} <= device.features else {"ZK_NO_SIMD": 1}
    kernel = device.builtin("zk/msm_sort.metal", "msm_sort", **defines)
    entries = secrecy.empty(device, 4 * count * windows.total)
    counters = secrecy.zeroed(device, 4 * (count // width) * windows.buckets)
    job = _SORT_JOB.pack(windows.bits, windows.sets, width, points, first)
    grid, group = (count, windows.total), min(256, kernel.max_threads_per_threadgroup)
    kernel(job, scalars, counters, entries, 0, grid=grid, threadgroup=group)
    _scan(device, counters)
    kernel(job, scalars, counters, entries, 1, grid=grid, threadgroup=group)
    return entries, counters


def _share_out(device: Device, entries: int) -> tuple[int, int]:
    """Threads, and the shares of each: more than one where they can share inversions."""
    cores = max(device.limits.compute_units, 1)
    if "gpu" not in device.features and entries >= cores * _LEAST_LANES * _LEAST_SHARE:
        threads = cores * -(-entries // (cores * _MOST_LANES * _LANE_SHARE))
        return threads, min(_MOST_LANES, entries // (threads * _LEAST_SHARE))
    # Enough threads that the last to finish matter little, and that none runs for long.
    threads = max(12 * full_width(device), entries // 256)
    return min(threads, -(-entries // _LEAST_SHARE)), 1


def _fill_buckets(table: PointArray, entries: Buffer, ends: Buffer, fullest: int) -> Buffer:
    """The sum of each bucket's entries, of which none has more than `fullest`."""
    group, device = table.kind, table.device
    bucket_count, most_entries, size = ends.nbytes // 4, entries.nbytes // 4, 2 * group.itemsize
    threads, lanes = _share_out(device, most_entries)
    shares = threads * lanes
    buckets = secrecy.zeroed(device, bucket_count * size)
    pieces = secrecy.empty(device, shares * size)
    links = secrecy.empty(device, shares * _LINK_BYTES)
    name, operands = "msm_accumulate", [table.buffer, entries, ends, buckets, pieces, links]
    if lanes > 1:
        name = "msm_accumulate_affine"
        operands.append(secrecy.empty(device, shares * (5 * group.itemsize // 2 + 32)))  # Lane.
    launch(
        group._kernel(device, "zk/msm.metal", name),
        threads,
        10 * group._cost * -(-most_entries // threads),
        (shares, bucket_count, _LEAST_SHARE, lanes),
        *operands,
    )
    combine, cost = group._kernel(device, "zk/msm.metal", "msm_combine"), 14 * group._cost
    step = 1
    while step < min(shares, fullest / _LEAST_SHARE):
        launch(combine, shares, cost, (_Op.FOLD_PIECES, _FAN_IN, step), links, pieces, buckets)
        step *= _FAN_IN
    launch(combine, shares, cost, (_Op.MERGE_PIECES, 0, 0), links, pieces, buckets)
    return buckets


def _weigh(group: Group, source: Buffer, windows: Windows, rows: int) -> Buffer:
    """For each sum, its buckets, each times its digit and its set's power of two."""
    device, sets = source.device, rows * windows.sets
    combine, size = group._kernel(device, "zk/msm.metal", "msm_combine"), 2 * group.itemsize
    unused = device.empty(_LINK_BYTES)
    operation, left = _Op.WEIGH_BUCKETS, 2 ** (windows.bits - 1)
    while left > 1:
        run = min(_FAN_IN, left)
        while run < min(left, 256) and sets * left // run >= 4 * full_width(device):
            run *= 2
        left //= run
        target = secrecy.empty(device, 2 * sets * left * size)
        cost = 42 * run * group._cost
        launch(combine, sets * left, cost, (operation, run, 0), unused, source, target)
        operation, source = _Op.WEIGH_PAIRS, target
    totals = secrecy.empty(device, rows * size)
    cost = windows.sets * (9 * windows.bits + 14) * group._cost
    job = (_Op.JOIN_WINDOWS, windows.sets, windows.bits)
    launch(combine, rows, cost, job, unused, source, totals)
    return totals
