"""Chooses the passes of a reduction: see `<metalcore/array/reduce.h>`. Cached by layouts."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from metalcore.array import generator, geometry
from metalcore.array.dtypes import DType, kind_of
from metalcore.array.expressions import Variant
from metalcore.array.forms import COSTLY, Form
from metalcore.array.generator import GROUP_SIZE, STAGED_BYTES
from metalcore.array.geometry import Axis, extent_of, power_of_two
from metalcore.array.layout import Layout, Shape, dense
from metalcore.runtime import Buffer, Device, Kernel

_TERMS = 128
"""The most that one total takes in turn, give or take a factor of two."""
_BUSY_THREADS = 1 << 19
STAGED_FROM = 1 << 20
"""The elements from which short rows are worth a kernel of their own."""
_SHORT_ROW = 512
_CPU_LANES_ALONG, _CPU_LANES_ACROSS = 128, 1024


class Pass(NamedTuple):
    fields: bytes | Buffer
    grid: tuple[int, int, int]
    threadgroup: tuple[int, int, int] | None
    partial_bytes: int
    """What it writes for the next pass; 0 for the last."""


class Reduction(NamedTuple):
    kernel: Kernel
    buffers: list[int]
    constants: list[int]
    passes: list[Pass]


def _pace(axis: Axis) -> int:
    return sum(map(abs, axis.strides[1:]))


def _runs_along(kept: list[Axis], reduced: list[Axis], gpu: bool) -> bool:
    """Whether neighbouring lanes should lie along a row."""
    across, along = kept[0], reduced[0]
    if across.extent == 1 or along.extent == 1:
        return across.extent == 1
    if not gpu and along.extent < 48 and across.extent >= 64:
        return False
    if not gpu and across.extent < 8 and along.extent >= 64:
        return True
    return _pace(along) <= _pace(across)


def _gpu_lanes(kept: list[Axis], reduced: list[Axis], along: bool, size: int) -> tuple[int, int]:
    """The threads that share an output, and the terms that each takes."""
    outputs, length = extent_of(kept), reduced[0].extent
    terms = min(_TERMS, power_of_two(max(16, outputs * extent_of(reduced) // _BUSY_THREADS)))
    lanes = power_of_two(-(-length // terms))
    if along:
        coalescing = min(32, power_of_two(max(length // 8, min(length // 2, 8)) + 1) // 2)
        return min(size, max(lanes, coalescing)), terms
    return min(lanes, max(1, size // min(64, power_of_two(outputs)))), terms


def _has_short_rows(kept: list[Axis], reduced: list[Axis]) -> bool:
    if len(kept) > 1 or len(reduced) > 1:
        return False
    (outputs, apart), (length, steps) = kept[0], reduced[0]
    end_to_end = apart[1:] == tuple(length * step for step in steps[1:])
    return end_to_end and 1 < length <= _SHORT_ROW and outputs * length >= STAGED_FROM


@lru_cache(1 << 12)
def plan_reduction(
    device: Device,
    fold: str,
    result: DType,
    form: Form,
    shape: Shape,
    over: Shape,
    layouts: tuple[Layout, ...],
    sources: tuple[int, ...],
) -> Reduction:
    """Reduces the axes `over` of a non-empty `shape` into dense memory."""
    binding = geometry.bind(form, layouts, sources)
    out = dense(tuple(1 if axis in over else extent for axis, extent in enumerate(shape)))
    operands = [out, *([layouts[leaf] for leaf in binding.operands] or [dense(())])]
    backwards = list(enumerate(geometry.axes_over(shape, operands)))[::-1]
    kept = sorted((axis for number, axis in backwards if number not in over), key=_pace)
    reduced = [axis for number, axis in backwards if number in over]
    if fold.startswith("arg"):
        # Places count in C order, so the axes keep theirs.
        reduced, total_bytes = geometry.coalesced(reduced), 16
    else:
        reduced = geometry.coalesced(sorted(reduced, key=_pace))
        if reduced and reduced[0].extent < 16:
            reduced.sort(key=lambda axis: -axis.extent)
        total_bytes = max(form.dtype.itemsize, 4 * (kind_of(form.dtype) == "f"))
    kept = geometry.padded(geometry.coalesced(kept), 1, len(operands))
    reduced = geometry.padded(reduced, 1, len(operands))

    gpu = "gpu" in device.features
    along = _runs_along(kept, reduced, gpu)
    index = geometry.index_for(device, dense(shape).size, operands)
    capacity = geometry.capacity_for(len(kept) + len(reduced))
    steps, count = None, 1 if form.cost >= COSTLY else 8 if form.inputs <= 2 else 2
    if not gpu:
        inner = (reduced if along else kept)[0]
        steps, count = geometry.unit_steps(Axis(1, (1, *inner.strides[1:]))), _CPU_LANES_ACROSS
    staged = gpu and form.cost < COSTLY and _has_short_rows(kept, reduced)
    if staged:
        count = STAGED_BYTES // GROUP_SIZE // max(total_bytes, 4)
    variant = Variant(form, binding.slots, gpu, index, capacity, steps, count, fold, result, staged)
    kernel = generator.kernel_of(device, variant)
    size = power_of_two(min(GROUP_SIZE, kernel.max_threads_per_threadgroup) + 1) // 2

    passes: list[Pass] = []
    origins = [layout.offset for layout in operands]
    if staged:
        length = reduced[0].extent
        batch = count * size // length
        lanes = max(1, min(size // power_of_two(batch), power_of_two(length + 1) // 8))
        head = [1, out.size, 1, length, 1, batch, lanes, True, False, False]
        fields = geometry.packed(device, index, capacity, head, origins, kept + reduced)
        only = Pass(fields, (-(-out.size // batch) * size, 1, 1), (size, 1, 1), 0)
        return Reduction(kernel, binding.buffers, binding.constants, [only])
    while True:
        length, rows = reduced[0].extent, extent_of(reduced[1:])
        if gpu:
            lanes, terms = _gpu_lanes(kept, reduced, along, size)
            chunk = lanes * terms
        else:
            # Lanes that are far apart must still fit the first-level cache.
            across = _CPU_LANES_ACROSS if steps else _CPU_LANES_ALONG
            lanes = min(length, _CPU_LANES_ALONG) if along else across
            chunk = _TERMS * (lanes if along else 1)
        if length * rows <= 2 * chunk:
            chunk *= 2
        chunks, batch = -(-length // chunk), max(1, chunk // length)
        splits = chunks * -(-rows // batch)
        head = [len(kept), out.size, rows, chunk, chunks, batch, lanes, along]
        head += [bool(passes), splits > 1]
        fields = geometry.packed(device, index, capacity, head, origins, kept + reduced)
        if gpu:
            grid = -(-out.size // (size // lanes)) * size, splits, 1
        else:
            grid = -(-kept[0].extent // (1 if along else lanes)), extent_of(kept[1:]), splits
        partial_bytes = splits * out.size * total_bytes if splits > 1 else 0
        passes.append(Pass(fields, grid, (size, 1, 1) if gpu else None, partial_bytes))
        if splits == 1:
            return Reduction(kernel, binding.buffers, binding.constants, passes)
        others = (0,) * (len(operands) - 2)
        kept, reduced = [Axis(out.size, (1, 1, *others))], [Axis(splits, (0, out.size, *others))]
        origins, along = [0] * len(operands), _runs_along(kept, reduced, gpu)
