"""Kernels that compute nodes of any shapes in turn, for small graphs that are not worth a plan.

`cpp/graph/stepwise.cpp` says when. Their results have the same bits as a planned program's.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import get_args

from metalcore import _core
from metalcore.compiler import scalars
from metalcore.compiler.emit.cpu_row import BLOCK
from metalcore.compiler.emit.gpu_row import small_team
from metalcore.compiler.emit.writer import cone, with_headers
from metalcore.compiler.lowering import Lowering
from metalcore.compiler.nodes import Node
from metalcore.compiler.simplify import is_in_turn
from metalcore.compiler.target import SIMD_WIDTH, Target, settings
from metalcore.compiler.values import Value
from metalcore.graph import dtypes, primitives
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.listing import DATA, NUMBER
from metalcore.graph.primitives import (
    CONVERT,
    Apply,
    Concatenate,
    Fold,
    Gather,
    Iota,
    LibraryPrimitive,
    Pad,
    PadMode,
    Place,
    Primitive,
    Reduce,
    Scatter,
)
from metalcore.runtime import Buffer, Device, Kernel

_MOST_OPERANDS = 4
_READ, _WRITTEN = 8, 8
"""The buffers of a launch, as in `stepwise.cpp`."""
_THREADS = 256
_BARRIER = (
    "metal::threadgroup_barrier(metal::mem_flags::mem_device | metal::mem_flags::mem_threadgroup);"
)
_MOST_CARRIED = 16
"""A new kernel also serves the kinds of the last one, if they are no more than this together."""

Kind = tuple[Apply | Fold | type[Primitive] | None, int, DType, tuple[DType, ...]]
"""What a step does. `None` is a copy. The number has a bit for each input that is a number, and above
those a pad's mode; for a fold it is its `team_of`. Then come the dtypes of the result and the inputs."""


@lru_cache(1 << 9)
def team_of(device: Device, op: Reduce, layout: Layout) -> int:
    """The threads that share a fold's result, or 0 where one thread takes its terms in blocks."""
    if is_in_turn(layout.shape, op.axes):
        return 1
    return small_team(math.prod(layout.shape[axis] for axis in op.axes)) * _is_gpu(device)


def _is_gpu(device: Device) -> bool:
    return "gpu" in device.features


@lru_cache(1 << 4)
def _recent(device: Device) -> deque[tuple[Kernel, dict[Kind, int]]]:
    return deque(maxlen=64)


def _checks(kinds: Iterable[Kind]) -> bool:
    return any(kind[0] is Place for kind in kinds)


def kernel_for(
    device: Device, given: Sequence[tuple[object, int, DType, tuple[DType, ...]]]
) -> tuple[Kernel, int, bool, list[int]]:
    """A kernel that takes steps of these kinds, its threads in a group, whether it takes a status,
    and each kind's number."""
    kinds: list[Kind] = [(op.fold if isinstance(op, Reduce) else op, *k) for op, *k in given]  # type: ignore[misc]
    recent, threads = _recent(device), _THREADS if _is_gpu(device) else 1
    for kernel, known in list(recent):
        numbers = [known.get(kind, -1) for kind in kinds]
        if -1 not in numbers:
            return kernel, threads, _checks(known), numbers
    carried = {*kinds, *(recent[0][1] if recent else ())}
    served = sorted(carried if len(carried) <= _MOST_CARRIED else set(kinds), key=repr)
    known = {kind: number for number, kind in enumerate(served)}
    recent.appendleft((kernel := _compiled(device, served, threads), known))
    return kernel, threads, _checks(known), [known[kind] for kind in kinds]


def run_library(
    device: Device, op: LibraryPrimitive, layouts: Sequence[Layout], buffers: Sequence[Buffer]
) -> None:
    op.launcher(device, layouts)(buffers, bytearray())


def _store(device: Device, result: Node, inputs: Sequence[Node], to: str = "to") -> list[str]:
    lowering = Lowering(Target.of(device), lambda node: node.op is None)
    stored = scalars.to_memory(lowering, lowering.element(result, ()), result.dtype)
    return [*_statements(stored, inputs, {}), f"y[{to}] = v{stored.number};"]


def _point(device: Device, kind: Kind, inputs: Sequence[Node]) -> list[str]:
    """What any step but a fold does for the point `at`, whose result goes `to`."""
    op, detail, dtype, _ = kind

    def copy(number: int, to: str = "to") -> list[str]:
        return _store(device, Node(CONVERT, (), dtype, [inputs[number]]), inputs, to)

    if isinstance(op, Apply):
        return _store(device, Node(op, (), dtype, inputs), inputs)
    if op is Iota:
        return ["y[to] = to;"]
    if op is Place:
        index = "x0[place0.at(at)]"
        if inputs[0].dtype is dtypes.uint64:
            index = f"metal::min({index}, ulong(1) << 62)"
        limits = "walk.places[2].binding, walk.places[2].offset, walk.places[3].offset"
        return [f"y[to] = checked_place(long({index}), {limits}, status);"]
    if op is Gather:
        picks = range(1, len(inputs))
        moves = (f" + long(x{n}[place{n}.at(at)]) * place{n}.strides.w" for n in picks)
        return [f"y[to] = x0[place0.at(at){''.join(moves)}];"]
    if op is Scatter:
        return [
            "const long move = x1[place1.at(at)];",
            "if (move < 0) continue;",
            *copy(0, "to + move"),
        ]
    if op is Pad:
        lines = [f"const int4 from = unpadded<{detail >> _MOST_OPERANDS}>(walk.places[3], at);"]
        if len(inputs) > 1:
            lines += ["if (metal::any(from < 0)) {", *copy(1), "continue;", "}"]
        return [*lines, "{", "const uint4 at = uint4(from);", *copy(0), "}"]
    lines = []
    for n in range(len(inputs) - 1 if op is Concatenate else 0):
        lines += [
            f"if (int(at[place.strides.w]) < place{n}.strides.w) {{",
            *copy(n),
            "continue;",
            "}",
        ]
    return lines + copy(-1)


def _at_each_point(device: Device, statements: Sequence[str]) -> list[str]:
    if _is_gpu(device):
        loops = [
            "for (uint i = own; i < extents.x * extents.y * extents.z; i += threads) {",
            "const uint4 at = point_of(extents, i);",
        ]
    else:
        loops = [
            "for (uint line = 0; line < extents.y * extents.z; ++line) {",
            "const uint4 start = line_of(extents, line);",
            "for (uint i = 0; i < extents.x; ++i) {",
            "const uint4 at = uint4(i, start.y, start.z, 0);",
        ]
    return [*loops, "const long to = place.at(at);", *statements, "}" * (len(loops) // 2)]


def _fold(device: Device, fold: Fold, dtype: DType, x: Node, sharing: int) -> list[str]:
    lowering, team = Lowering(Target.of(device), lambda _: True), max(sharing, 1)
    term = lowering.element(x, ())
    kind = f"fold::{fold}<{term.type}>"
    compute = ["const uint4 at = term_of(extents, i, line);", *_statements(term, [x], {})]
    lines = [
        f"threadgroup {kind}::Total shared[{team // SIMD_WIDTH}];" * (team > SIMD_WIDTH),
        f"const uint terms = extents.x * extents.w, lane = own % {team};",
        f"for (uint n = own / {team}; n < extents.y * extents.z; n += threads / {team}) {{",
        "const uint4 line = line_of(extents, n);",
        f"{kind}::Total total = {kind}::start(lane);",
    ]
    if sharing:
        lines += [f"for (uint i = lane; i < terms; i += {team}) {{", *compute]
        lines.append(f"total = {kind}::extend(total, v{term.number}, i);")
    else:
        lines += [
            f"for (uint first = 0; first < terms; first += {BLOCK}) {{",
            f"const uint count = metal::min(terms - first, {BLOCK}u);",
            f"{term.type} block[{BLOCK}];",
            "for (uint i = first; i < first + count; ++i) {",
            *compute,
            f"block[i - first] = v{term.number};",
            "}",
            f"total = block_total({kind}(), total, block, first, count);",
        ]
    lines.append("}")
    if team > SIMD_WIDTH:
        lines += [f"total = team_total<{kind}, {team}>(total, shared, lane);", _BARRIER]
    elif team > 1:
        lines.append(f"total = team_total<{kind}, {team}>(total);")
    result = lowering.make("total", "long" if fold.startswith("arg") else term.type, fold)
    stored = scalars.to_memory(lowering, result, dtype)
    lines.append(f"const {result.type} v{result.number} = {kind}::result(total);")
    lines += _statements(stored, [], {result: ""})
    return [*lines, f"if (lane == 0) y[place.at(line)] = v{stored.number};", "}"]


def _statements(root: Value, inputs: Sequence[Node], known: Mapping[Value, str]) -> list[str]:
    lines = []
    for value in cone([root], known):
        if value.kind == "number":
            text = f"x{inputs.index(value.detail)}"
        elif value.kind == "load":
            place = inputs.index(value.detail[0])
            text = f"x{place}[place{place}.at(at)]"
        else:
            text = value.text.format(*(f"v{a.number}" for a in value.args if isinstance(a, Value)))
        lines.append(f"const {value.type} v{value.number} = {text};")
    return lines


def _case(device: Device, kind: Kind) -> list[str]:
    op, detail, dtype, given = kind
    inputs = [Node(None, (), each, ()) for each in given]
    y = f"device {scalars.memory_type(dtype)}*"
    lines = [f"{y} y = ({y})(written[place.binding] + place.offset);"]
    for n, node in enumerate(inputs):
        node.facts = NUMBER if not isinstance(op, str) and detail >> n & 1 else DATA
        if node.facts & NUMBER:
            x = scalars.value_type(node.dtype)
            lines.append(f"const {x} x{n} = *(constant {x}*)&walk.places[{n + 1}].strides;")
        else:
            x = f"const device {scalars.memory_type(node.dtype)}*"
            lines.append(f"const Place place{n} = walk.places[{n + 1}];")
            lines.append(f"{x} x{n} = ({x})(memory[place{n}.binding] + place{n}.offset);")
    if isinstance(op, str):
        return lines + _fold(device, op, dtype, inputs[0], detail)
    return lines + _at_each_point(device, _point(device, kind, inputs))


def _compiled(device: Device, kinds: Sequence[Kind], threads: int) -> Kernel:
    """Several threadgroups may share a launch only if it has one step."""
    names = [f"b{n}" for n in range(_WRITTEN + _READ)]
    parameters = [
        *(f"{'const ' * (n >= _WRITTEN)}device uchar* {name}" for n, name in enumerate(names)),
        "constant Walks& walks",
        *["device metalcore::Status& status"] * _checks(kinds),
        "uint own [[thread_position_in_grid]]",
        "uint threads [[threads_per_grid]]",
    ]
    lines = [
        f"[[max_total_threads_per_threadgroup({threads})]]",
        f"kernel void steps({', '.join(parameters)}) {{",
        f"device uchar* const written[] = {{{', '.join(names[:_WRITTEN])}}};",
        f"const device uchar* const memory[] = {{{', '.join(names)}}};",
        "for (uint step = 0; step < walks.count; ++step) {",
        "constant Walk& walk = walks.steps[step];",
        "const Place place = walk.places[0];",
        "const uint4 extents = walk.extents;",
        "switch (place.kind) {",
    ]
    for number, kind in enumerate(kinds):
        lines += [f"case {number}: {{", *_case(device, kind), "break;", "}"]
    lines += ["}", _BARRIER * (threads > 1), "}", "}"]
    return device.compile(with_headers("\n".join(lines)))["steps"]


_core.know_steps(
    **vars(primitives),
    kernel_for=kernel_for,
    team_of=team_of,
    run_library=run_library,
    pad_modes=get_args(PadMode),
    settings=settings,
)
