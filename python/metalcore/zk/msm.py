"""Multi-scalar multiplication by Pippenger's method. The kernels say how the work is shared."""

from enum import IntEnum

from metalcore.runtime import Buffer, Device
from metalcore.zk.group import PointArray
from metalcore.zk.launch import full_width, launch

__all__ = ["multi_scalar_product"]

_FEW = 8  # Up to here, buckets save nothing.
_MOST = 2**26  # Keeps the count of entries within 31 bits.
_LEAST_SHARE = 8
_SCAN_RUN = 32
_FAN_IN = 4  # Of the trees, whose levels a GPU runs one after another at a thread's speed.
_LINK_BYTES = 16

# CombineOperation in msm.metal.
_Op = IntEnum("_Op", "FOLD_PIECES MERGE_PIECES WEIGH_BUCKETS WEIGH_PAIRS JOIN_WINDOWS", start=0)


def multi_scalar_product(scalars: Buffer, points: PointArray) -> PointArray:
    """The sum of the products of points and plain 32-byte scalars."""
    group, count = points.kind, len(points)
    if count <= _FEW:
        return group._multiply(points, scalars).sum()
    if count > _MOST:
        split = 32 * _MOST
        first = multi_scalar_product(scalars.slice(0, split), points[:_MOST])
        return first + multi_scalar_product(
            scalars.slice(split, 32 * count - split), points[_MOST:]
        )
    bits, windows = _choose_windows(count, group._scalar.modulus.bit_length() + 1)
    entries, ends = _sort(scalars, count, bits, windows)
    buckets = _fill_buckets(points, entries, ends)
    return PointArray(group, group._normalize(_weigh(points, buckets, bits, windows)))


def _choose_windows(count: int, scalar_bits: int) -> tuple[int, int]:
    """Bits in a window, and windows. A bucket costs about as much as four entries."""
    choices = [(bits, -(-scalar_bits // bits)) for bits in range(2, 23)]
    return min(choices, key=lambda choice: choice[1] * (count + 4 * 2 ** (choice[0] - 1)))


def _scan(device: Device, values: Buffer) -> None:
    kernel = device.builtin("zk/msm_sort.metal", "msm_scan")
    count = values.nbytes // 4
    runs = -(-count // _SCAN_RUN)
    totals = device.buffer(4 * runs)
    if runs > 1:
        kernel(values, totals, count, _SCAN_RUN, 0, grid=runs)
        _scan(device, totals)
    kernel(values, totals, count, _SCAN_RUN, 1, grid=runs)


def _sort(scalars: Buffer, count: int, bits: int, windows: int) -> tuple[Buffer, Buffer]:
    """The entries in order of their buckets, and where each bucket ends."""
    device = scalars.device
    defines = {} if {"gpu", "simdgroup"} <= device.features else {"ZK_NO_SIMD": 1}
    kernel = device.builtin("zk/msm_sort.metal", "msm_sort", **defines)
    entries, counters = device.empty(4 * count * windows), device.buffer(4 * windows << bits - 1)
    group = min(256, kernel.max_threads_per_threadgroup)
    kernel(scalars, counters, entries, bits, 0, grid=(count, windows), threadgroup=group)
    _scan(device, counters)
    kernel(scalars, counters, entries, bits, 1, grid=(count, windows), threadgroup=group)
    return entries, counters


def _fill_buckets(points: PointArray, entries: Buffer, ends: Buffer) -> Buffer:
    group, device = points.kind, points.device
    bucket_count, most_entries, size = ends.nbytes // 4, entries.nbytes // 4, 2 * group.itemsize
    # Enough threads that the last to finish matter little, and that none runs for long.
    threads = max(12 * full_width(device), most_entries // 256)
    threads = min(threads, -(-most_entries // _LEAST_SHARE))
    buckets = device.buffer(bucket_count * size)
    pieces, links = device.empty(threads * size), device.empty(threads * _LINK_BYTES)
    launch(
        group._kernel(device, "zk/msm.metal", "msm_accumulate"),
        threads,
        10 * group._cost * -(-most_entries // threads),
        (threads, bucket_count, _LEAST_SHARE),
        *(points.buffer, entries, ends, buckets, pieces, links),
    )
    combine, cost = group._kernel(device, "zk/msm.metal", "msm_combine"), 14 * group._cost
    step = 1
    while step < min(threads, len(points) / _LEAST_SHARE):
        launch(combine, threads, cost, (_Op.FOLD_PIECES, _FAN_IN, step), links, pieces, buckets)
        step *= _FAN_IN
    launch(combine, threads, cost, (_Op.MERGE_PIECES, 0, 0), links, pieces, buckets)
    return buckets


def _weigh(points: PointArray, source: Buffer, bits: int, windows: int) -> Buffer:
    """The sum of the buckets, each times its digit and its window's power of two."""
    group, device = points.kind, points.device
    combine, size = group._kernel(device, "zk/msm.metal", "msm_combine"), 2 * group.itemsize
    unused = device.empty(_LINK_BYTES)
    operation, left = _Op.WEIGH_BUCKETS, 2 ** (bits - 1)
    while left > 1:
        run = min(_FAN_IN, left)
        while run < min(left, 256) and windows * left // run >= 4 * full_width(device):
            run *= 2
        left //= run
        target = device.empty(2 * windows * left * size)
        cost = 42 * run * group._cost
        launch(combine, windows * left, cost, (operation, run, 0), unused, source, target)
        operation, source = _Op.WEIGH_PAIRS, target
    total = device.empty(size)
    launch(combine, 1, 1, (_Op.JOIN_WINDOWS, windows, bits), unused, source, total)
    return total
