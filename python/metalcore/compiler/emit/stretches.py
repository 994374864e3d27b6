"""The interior of an axis, where a kernel needs none of its rules for edges."""

from __future__ import annotations

from collections.abc import Sequence

from metalcore.compiler.emit.writer import Writer, cone
from metalcore.compiler.values import Argument, Value

_DECIDED = ("at_least", "at_most", "mirrored", "below", "remainder", "quotient")


def plain_stretches(
    writer: Writer, variable: Value, extent: int, roots: Sequence[Argument]
) -> list[tuple[int, int]]:
    """Long ranges of a variable within which no wrap, clamp or comparison changes its outcome."""
    deciding = [v for v in cone(roots) if v.kind in _DECIDED and v.varies == variable.varies]
    if not deciding or writer.body.small:
        return []
    found, ranges = [], [(0, extent - 1)]
    while ranges:
        first, last = ranges.pop()
        writer.narrowed = variable, first, last
        for value in deciding:
            operand, threshold = writer.threshold(value)
            factor = operand.factor(variable)
            periodic = value.kind in _DECIDED[4:] and value.args[1] * 4 < abs(factor) * extent  # type: ignore[operator]
            if (
                len(operand.terms) == 1
                and factor
                and not periodic
                and writer.outcome(value) is None
            ):
                gap = threshold - operand.constant
                turn = -(-gap // factor) if factor > 0 else gap // factor + 1
                parts = (first, turn - 1), (turn, last)
                ranges += [part for part in parts if 4 * (part[1] - part[0] + 1) > extent]
                break
        else:
            found.append((first, last))
    writer.narrowed = None
    return [] if found == [(0, extent - 1)] else sorted(found)
