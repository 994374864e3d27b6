"""Kernels for one node at any shape, with which the core runs small graphs that are not worth a plan.

`cpp/graph/stepwise.cpp` says when. Their results have the same bits as a planned program's.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from metalcore import _core
from metalcore.compiler import scalars
from metalcore.compiler.emit.cpu import BLOCK
from metalcore.compiler.emit.gpu_row import small_team
from metalcore.compiler.emit.writer import cone, with_headers
from metalcore.compiler.lowering import Lowering
from metalcore.compiler.nodes import Node
from metalcore.compiler.simplify import is_in_turn
from metalcore.compiler.target import SIMD_WIDTH, Target, settings
from metalcore.compiler.values import Value
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape
from metalcore.graph.listing import DATA, NUMBER
from metalcore.graph.primitives import CONVERT, Apply, Convert, Empty, Fold, Reduce, Update
from metalcore.runtime import Device, Kernel


@lru_cache(1 << 9)
def map_kernel(
    device: Device, op: Apply | None, dtype: DType, numbers: int, *given: DType
) -> Kernel:
    """A copy where `op` is `None`. `numbers` has a bit for each input that is a number."""
    inputs = [Node(None, (), each, ()) for each in given]
    for place, node in enumerate(inputs):
        node.facts = NUMBER if numbers >> place & 1 else DATA
    lowering = Lowering(Target.of(device), lambda node: node.op is None)
    value = lowering.element(Node(op or CONVERT, (), dtype, inputs), ())
    stored = scalars.to_memory(lowering, value, dtype)
    lines = [*_statements(stored, inputs, {}), f"y[walk.place(0, at)] = v{stored.number};"]
    name = f"step_{op.name if op else 'copy'}"
    return _compiled(device, name, dtype, inputs, ["const uint4 at = uint4(point, 0);", *lines])


def fold_kernel(
    device: Device, op: Reduce, shape: Shape, dtype: DType, given: DType
) -> tuple[Kernel, int]:
    """Also gives the threads that share a result."""
    in_turn = is_in_turn(shape, op.axes)
    terms = math.prod(shape[axis] for axis in op.axes)
    team = small_team(terms) if not in_turn and Target.of(device).gpu else 1
    return _fold_kernel(device, op.fold, dtype, given, team, not in_turn and team == 1), team


@lru_cache(1 << 7)
def _fold_kernel(
    device: Device, fold: Fold, dtype: DType, given: DType, team: int, blocks: bool
) -> Kernel:
    x = Node(None, (), given, ())
    lowering = Lowering(Target.of(device), lambda _: True)
    term = lowering.element(x, ())
    kind = f"fold::{fold}<{term.type}>"
    compute = ["const uint4 at = walk.term(i, point);", *_statements(term, [x], {})]
    lines = ["const uint terms = walk.terms();", f"{kind}::Total total = {kind}::start(point.x);"]
    if blocks:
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
    else:
        lines += [f"for (uint i = point.x; i < terms; i += {team}) {{", *compute]
        lines.append(f"total = {kind}::extend(total, v{term.number}, i);")
    lines.append("}")
    if team > SIMD_WIDTH:
        lines.append(f"threadgroup {kind}::Total shared[{team // SIMD_WIDTH}];")
        lines.append(f"total = team_total<{kind}, {team}>(total, shared, point.x);")
    elif team > 1:
        lines.append(f"total = team_total<{kind}, {team}>(total);")
    result = lowering.make("total", "long" if fold.startswith("arg") else term.type, fold)
    stored = scalars.to_memory(lowering, result, dtype)
    lines.append(f"const {result.type} v{result.number} = {kind}::result(total);")
    lines += _statements(stored, [], {result: ""})
    lines.append(f"if (point.x == 0) y[walk.place(0, uint4(point, 0))] = v{stored.number};")
    return _compiled(device, f"step_{fold}", dtype, [x], lines, team)


def _statements(root: Value, inputs: Sequence[Node], known: Mapping[Value, str]) -> list[str]:
    lines = []
    for value in cone([root], known):
        if value.kind == "number":
            text = f"x{inputs.index(value.detail)}"
        elif value.kind == "load":
            place = inputs.index(value.detail[0])
            text = f"x{place}[walk.place({place + 1}, at)]"
        else:
            text = value.text.format(*(f"v{a.number}" for a in value.args if isinstance(a, Value)))
        lines.append(f"const {value.type} v{value.number} = {text};")
    return lines


def _compiled(
    device: Device, name: str, dtype: DType, inputs: Sequence[Node], lines: list[str], team: int = 1
) -> Kernel:
    parameters = [f"device {scalars.memory_type(dtype)}* y"]
    for place, node in enumerate(inputs):
        if node.facts & NUMBER:
            parameters.append(f"constant {scalars.value_type(node.dtype)}& x{place}")
        else:
            parameters.append(f"const device {scalars.memory_type(node.dtype)}* x{place}")
    parameters += ["constant Walk& given", "uint3 point [[thread_position_in_grid]]"]
    bound = f"[[max_total_threads_per_threadgroup({team})]] " * (team > 1)
    head = f"{bound}kernel void {name}({', '.join(parameters)}) {{"
    text = "\n".join([head, "const Walk walk = given;", *lines, "}"])
    return device.compile(with_headers(text))[name]


_core.know_steps(Layout, Empty, Convert, Apply, Update, Reduce, map_kernel, fold_kernel, settings)
