"""The primitive that folds rows into the places that they name, with the same bits on every run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from metalcore.array import scan_launch, sort_launch
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Fold, Launcher, LibraryPrimitive
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_PLAN = ShaderStruct("array/scatter.metal", "Plan")
_TALLY = ShaderStruct("array/tally.metal", "Plan")
_TALLIED = {
    dtypes.int32: (1, 0),
    dtypes.uint32: (1, 0),
    dtypes.int64: (2, 0),
    dtypes.uint64: (2, 0),
    dtypes.float32: (2, 23),
    dtypes.float64: (3, 52),
}
"""The words of a total, and the bits of a value's fraction."""
_TALLY_TEAM, _RUN_BYTES = 256, 1 << 14  # As in tally.metal.
_TEAMS_OF_A_UNIT, _MOST_BANDS = 16, 128
_WORTH_SORTING, _TERMS_OF_A_TOTAL = 1 << 20, 32
"""Fewer terms than these, in all or for each total, go straight to the device's memory."""
_BLOCK_BITS = 6  # kBits in scatter.metal.
_MOST_TEAMS = 16
_WORK_OF_A_TEAM = 1 << 16
_MOST_ELEMENTS = 1 << 31


@dataclass(frozen=True, slots=True)
class ScatterFold(LibraryPrimitive):
    """`old`, with each row `values[i]` folded into its row `places[i]`.

    The inputs are `old`: [count, width] and `places`: [length], both contiguous, and `values`:
    [length, width]. A place outside [0, count) is left out. Make one with `scatter_fold`.
    """

    fold: Fold
    dtype: DType
    place: DType
    name: ClassVar[str] = "scatter_fold"
    strided: ClassVar[bool] = True

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        old, places, values = inputs
        sizes = (*old.shape, places.size, values.offset, *values.strides)
        tallied = self.fold == "sum" and self.dtype in _TALLIED and old.shape[1] == 1
        on_gpu = self._by_atomics if tallied else self._by_sorting
        fold = (on_gpu if "gpu" in device.features else self._by_parts)(device, sizes)
        starts = old.offset * self.dtype.itemsize, places.offset * self.place.itemsize
        if not any(starts):
            return fold

        def launch(buffers: Sequence[Buffer], numbers: bytearray) -> None:
            moved = [b.slice(n, b.nbytes - n) for b, n in zip(buffers, starts, strict=False)]
            fold([*moved, *buffers[2:]], numbers)

        return launch

    def _kernels(self, device: Device, *names: str) -> list[Kernel]:
        types = {"VALUE": dtypes.MSL_TYPES[self.dtype], "PLACE": dtypes.MSL_TYPES[self.place]}
        return [device.builtin("array/scatter.metal", n, FOLD=self.fold, **types) for n in names]

    def _by_parts(self, device: Device, sizes: Sequence[int]) -> Launcher:
        """A thread has a part of the values and a table of its own, or else a band of the rows."""
        count, width, length = sizes[:3]
        teams = min(length * width // _WORK_OF_A_TEAM, _MOST_TEAMS)
        chunk, parts = scan_launch.split(length, min(teams, length // (4 * count)), 1)
        # Each band reads every place, which pays only where a place stands for much work.
        band, bands = scan_launch.split(count, min(teams // parts, width // 4), 1)
        plan = _PLAN.pack(*sizes, parts, chunk, bands, band)
        fold, join = self._kernels(device, "fold_parts", "join_parts")

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            spare = raw(device, max((parts - 1) * count * width, 1) * self.dtype.itemsize)
            fold(*buffers, spare, plan, groups=parts * bands, threadgroup=1)
            if parts > 1:
                join(buffers[-1], spare, plan, grid=count * width)

        return launch

    def _by_atomics(self, device: Device, sizes: Sequence[int]) -> Launcher:
        count, _, length, offset, stride, _ = sizes
        words, fraction = _TALLIED[self.dtype]
        band, run = 4096 // min(words, 2), _RUN_BYTES // self.dtype.itemsize
        bands, runs = divide_up(count, band), divide_up(length, run)
        many = length >= max(_WORTH_SORTING, _TERMS_OF_A_TOTAL * count)
        sorts = many and 1 < bands <= _MOST_BANDS
        if bands > 1 and not sorts:
            band, bands = 0, 1
        # Where all the terms fall in one band, its teams have the device to themselves.
        wanted = max(_TEAMS_OF_A_UNIT * device.limits.compute_units // bands, 8)
        chunk, chunks = scan_launch.split(length, wanted, (8 if sorts else 2) * run, run)
        plan = _TALLY.pack(offset, stride, count, length, chunk, bands, length.bit_length())
        kernel = partial(
            device.builtin,
            "array/tally.metal",
            BITS="uint" if self.dtype.itemsize == 4 else "ulong",
            PLACE=dtypes.MSL_TYPES[self.place],
            WORDS=words,
            FRACTION=fraction,
            BAND=band,
            SORTED=int(sorts),
        )
        sort_runs = kernel("sort_runs") if sorts else None
        find_largest = kernel("find_largest") if fraction else None
        add_terms, finish = kernel("add_terms"), kernel("finish", BAND=0, SORTED=0)
        teams = bands, chunks

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            old, places, values, out = buffers
            terms = [places, values, places]
            if sort_runs:
                sizes = 2 * length, self.dtype.itemsize * length, 2 * runs * (bands + 1)
                terms = [raw(device, size) for size in sizes]
                sort_runs(places, values, *terms, plan, groups=runs, threadgroup=_TALLY_TEAM)
            totals = largest = raw(device, 4 * words * count)
            totals._fill(0)
            if find_largest:
                largest = raw(device, 4 * count)
                largest._fill(0)
                find_largest(*terms, largest, plan, groups=teams, threadgroup=_TALLY_TEAM)
            add_terms(*terms, largest, totals, plan, groups=teams, threadgroup=_TALLY_TEAM)
            finish(old, largest, totals, out, plan, grid=count)

        return launch

    def _by_sorting(self, device: Device, sizes: Sequence[int]) -> Launcher:
        count, width, length = sizes[:3]
        plan = _PLAN.pack(*sizes, 0, 0, 0, 0)
        levels = [length >> bits for bits in range(_BLOCK_BITS, length.bit_length(), _BLOCK_BITS)]
        make_keys, fold_blocks, fold_runs = self._kernels(
            device, "make_keys", "fold_blocks", "fold_runs"
        )
        sort = sort_launch.row_sorter(device, 1, length, dtypes.uint32, False, True)

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            old, places, values, out = buffers
            unsorted, keys, order = (raw(device, size * length) for size in (4, 4, 8))
            make_keys(places, unsorted, plan, grid=length)
            sort(unsorted, keys, order)
            blocks = raw(device, max(sum(levels) * width, 1) * self.dtype.itemsize)
            for level, many in enumerate(levels, 1):
                fold_blocks(keys, order, values, blocks, plan, level, grid=many * width)
            fold_runs(old, keys, order, values, blocks, out, plan, grid=count * width)

        return launch


def scatter_fold(fold: Fold, old: Array, places: Array, values: Array) -> Array:
    """A new array: `old`, with each `values[i]` folded into `old[places[i]]`.

    `places` is a vector of integers, of which those outside `range(len(old))` are left out. `values`
    has the shape `places.shape + old.shape[1:]`. 16-bit floats are accumulated in float32.
    """
    if not values.size or not old.size:
        return old.copy()
    if max(old.size, values.size) > _MOST_ELEMENTS:
        raise ValueError(
            f"scatter: expected at most 2**31 elements, got {values.size} to fold into {old.size}"
        )
    short = old.dtype in (dtypes.float16, dtypes.bfloat16)
    dtype = dtypes.float32 if short else old.dtype
    index = places.dtype if places.dtype is dtypes.int32 else dtypes.int64
    rows = old.astype(dtype, copy=not old.contiguous).reshape(len(old), -1)
    places = places.astype(index, copy=not places.contiguous)
    values = values.astype(dtype, copy=False).reshape(len(places), -1)
    op = ScatterFold(fold, dtype, index)
    made = Array._node(old.device, op, rows.shape, dtype, rows, places, values)
    return made.reshape(old.shape).astype(old.dtype, copy=False)
