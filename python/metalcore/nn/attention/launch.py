"""Turns an attention into the dispatches of shaders/attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.joining import concat
from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import divisor, is_aligned
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.nn.attention import engines
from metalcore.nn.attention.engines import Work
from metalcore.runtime import Buffer, Device
from metalcore.runtime.grids import divide_up, round_up
from metalcore.runtime.structs import ShaderStruct

_PROBLEM = ShaderStruct("attention/problem.h", "Problem")
_UNUSED = {
    "mask": (0,) * 8,
    "paging": (0,) * 9,
    "log_sums": 0,
    "sinks": -1,
    "inner_batches": 1,
    "causal": False,
    "window": 0,
    "cap": 0,
    "kept_scale": 1,
}


def in_whole_runs(x: Array) -> Array:
    """`x`, or a copy whose rows are contiguous and aligned, and padded with zeros to 16 bytes."""
    offset, strides = x._layout.offset, x._layout.strides
    width, length = 16 // x.dtype.itemsize, x.shape[-1]
    moving = [stride for size, stride in zip(x.shape[:-1], strides, strict=False) if size > 1]
    near = abs(strides[-2]) * x.dtype.itemsize < 2**31
    whole = length and near and strides[-1] == 1 and math.gcd(length, *moving) % width == 0
    if whole and is_aligned(offset, x.dtype):
        return x
    missing = round_up(length or 1, width) - length
    if not missing:
        return x.copy()
    return concat([x, zeros((*x.shape[:-1], missing), dtype=x.dtype, device=x.device)], axis=-1)


def dispatches(
    device: Device, work: Work, dtype: DType, quantised: bool, **fields: Any
) -> Callable[[Sequence[Buffer], Buffer], None]:
    """What queues the kernels, given the query and ATTENTION_INPUTS, and the result's memory.

    `fields` are those of `attention::Problem` that `work` does not give.
    """
    engine = engines.choose(device, work)
    lengths = {"queries": work.queries, "depth": work.depth, "value_depth": work.value_depth}
    divisors = {"group": divisor(work.group), "splits": divisor(engine.splits)}
    how = _PROBLEM(**_UNUSED | fields, **lengths, **divisors, blocks=engine.blocks * engine.splits)
    common = {"ELEMENT": dtypes.MSL_TYPES[dtype], "EXTRAS": work.extras}
    stored = {"PAGED": work.sequences is not None, "QUANTISED": quantised}
    attend = device.builtin(
        f"attention/{engine.shader}.metal",
        f"attention_{engine.shader}",
        **common,
        **stored,
        **engine.defines,
    )
    heads = fields["heads"]
    batches = work.groups * work.group // heads
    pairs = batches * heads * work.queries * work.keys
    sizes: dict[str, Any] = {
        "grid": (engine.blocks * engine.splits * engine.threads, heads // work.group, batches),
        "threadgroup": engine.threads if engine.threads > 1 else None,
        "estimated_work": float(pairs * (work.depth + work.value_depth)),
    }
    if engine.splits == 1:
        return lambda inputs, out: attend(*inputs, out, out, how, **sizes)

    run = 4 if "gpu" in device.features else 128
    lanes = 16 if {"gpu", "simdgroup"} <= device.features and engine.splits > 8 else 1
    merge = device.builtin(
        "attention/merge.metal", "attention_merge", **common, RUN=run, LANES=lanes
    )
    merge_grid = lanes * divide_up(work.value_depth, run) * work.queries, heads, batches
    nbytes = 4 * batches * heads * work.queries * engine.splits * (work.value_depth + 4)

    def launch(inputs: Sequence[Buffer], out: Buffer) -> None:
        partials = raw(device, nbytes)
        attend(*inputs, out, partials, how, **sizes)
        # The sinks are the last input, where there are any.
        merge(
            partials, inputs[-1], out, how, grid=merge_grid, threadgroup=128 if lanes > 1 else None
        )

    return launch
