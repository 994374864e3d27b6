"""Writes kernels: a template of `<metalcore/array/>`, called with one or more expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from metalcore.array.expressions import Variant, declarations
from metalcore.array.forms import Form
from metalcore.runtime import Device, Kernel

GROUP_SIZE = 256
RUN = 512
"""The elements that one thread of a CPU takes."""
STAGED_BYTES = 16384
"""Of terms, in a threadgroup that reduces short rows."""

_POSITION = ["uint3 position [[thread_position_in_grid]]"]
_GROUP = [
    "uint3 group [[threadgroup_position_in_grid]]",
    "uint3 lane [[thread_position_in_threadgroup]]",
    "uint3 size [[threads_per_threadgroup]]",
]


def _names(form: Form) -> Iterator[str]:
    for child in form.children:
        yield from _names(child)
    if form.children and form.name != "sliced":
        yield form.name.rpartition(":")[2]


def name_of(variant: Variant) -> str:
    """What profiles show."""
    names = list(dict.fromkeys(_names(variant.form)))[:5]
    if variant.fold:
        return "_".join(["reduce", variant.fold, *names])
    plain = {"constant": "fill", "position": "positions"}.get(variant.form.name, "copy")
    return "_".join(["map", *(names or [plain])])


def _call(variant: Variant) -> list[str]:
    """The statements that run the template."""
    count = variant.held
    if variant.fold is None:
        if variant.gpu:
            return [f"map_interleaved<{count}>(expression, out, box, group, lane, size);"]
        dense = "false" if variant.steps is None else "true"
        return [f"map_run<{count}, {dense}>(expression, out, box, position);"]
    if variant.staged:
        return [
            f"threadgroup Fold::Total terms[staged_place({count * GROUP_SIZE})];",
            f"reduce_short_rows<Fold, {count}>(expression, out, pass, terms, group.x, lane.x, size.x);",
        ]
    given = f"<Fold, {count}>(expression, out, next, partials, pass"
    if not variant.gpu:
        return [f"reduce_in_runs{given}, position);"]
    return [
        f"threadgroup Fold::Total totals[{GROUP_SIZE}];",
        f"reduce_in_groups{given}, totals, group.xy, lane.x, size.x);",
    ]


def _source(
    name: str,
    headers: Sequence[str],
    lines: Sequence[str],
    buffers: Sequence[str],
    inputs: Sequence[str],
    body: Sequence[str],
) -> str:
    numbered = (f"{parameter} [[buffer({n})]]" for n, parameter in enumerate(buffers))
    entry = f"kernel void {name}(\n    " + ",\n    ".join([*numbered, *inputs]) + ") {"
    text = "\n".join([*lines, entry, *(f"  {statement}" for statement in body), "}"])
    wanted = {"float64.h": "::f64", "complex.h": "::complex", "math.h": "math::"}
    headers = [*(header for header, mark in wanted.items() if mark in text), *headers]
    return "\n".join(
        [
            "#pragma METAL fp contract(off)",
            *(f"#include <metalcore/{header}>" for header in headers),
            "using namespace metalcore::array;",
            text.replace("math::", "metalcore::math::"),
            "",
        ]
    )


def source_of(variant: Variant) -> str:
    """The kernel takes the template's parameters, a buffer for each load, and the constants."""
    lines, out, loads, constants = declarations(variant)
    headers, buffers = ["array/operations.h", "array/map.h"], ["constant Box<Geometry>& box"]
    if variant.fold:
        headers = ["array/folds.h", "array/short_rows.h" if variant.staged else "array/reduce.h"]
        buffers = [
            "device Fold::Total* next",
            "const device Fold::Total* partials",
            "constant Pass<Geometry>& pass",
        ]
    members = {f"x{number}": f"const device {kind}*" for number, kind in enumerate(loads, 1)}
    if constants:
        members["constants"] = "constant Constants&"
    buffers = [
        f"device {out}* out",
        *buffers,
        *(f"{kind} {name}" for name, kind in members.items()),
    ]
    body = [f"const Expression expression{{{', '.join(members)}}};", *_call(variant)]
    inputs = _GROUP if variant.gpu else _POSITION
    return _source(name_of(variant), headers, lines, buffers, inputs, body)


@lru_cache(1 << 12)
def kernel_of(device: Device, variant: Variant) -> Kernel:
    return device.compile(source_of(variant))[name_of(variant)]


@lru_cache(1 << 8)
def bundle_of(
    device: Device, variants: tuple[Variant, ...], wiring: tuple[tuple[int, ...], ...]
) -> Kernel:
    """One kernel for several maps. `wiring` numbers the buffers of each one's output and loads.

    It takes those buffers, and then each map's turns, box and constants.
    """
    lines: list[str] = []
    body: list[str] = []
    memory: dict[int, str] = {}
    values: list[str] = []
    for m, (variant, (target, *sources)) in enumerate(zip(variants, wiring, strict=True)):
        own, out, loads, constants = declarations(variant)
        lines += [f"namespace map{m} {{", *own, "}"]
        memory[target] = f"device {out}* x{target}"
        for number, kind in zip(sources, loads, strict=True):
            memory.setdefault(number, f"const device {kind}* x{number}")
        values += [f"constant Turns& turns{m}", f"constant Box<map{m}::Geometry>& box{m}"]
        members = [f"x{number}" for number in sources]
        if constants:
            values.append(f"constant map{m}::Constants& constants{m}")
            members.append(f"constants{m}")
        body += [
            f"if (group.x % {len(variants)} == {m}) {{",
            f"  const map{m}::Expression expression{{{', '.join(members)}}};",
            f"  map_in_turn<{variant.held}>(expression, x{target}, box{m}, turns{m}, "
            f"group.x / {len(variants)}, lane.x);",
            "}",
        ]
    name = f"{name_of(variants[0])}_and_{len(variants) - 1}_more"
    buffers = [*(memory[number] for number in sorted(memory)), *values]
    source = _source(name, ["array/operations.h", "array/map.h"], lines, buffers, _GROUP, body)
    return device.compile(source)[name]
