"""Draws every figure that has a peer, as a multiple of the peer's speed, in SVG."""

import math
from collections.abc import Iterator
from html import escape

from bench import Result
from bench.report import Report, more_is_better

_WIDTH, _ROW, _POSED_ROW, _TOP = 900, 16, 11, 42
_LABELS = 520
_ONE, _OCTAVE = 660, 24
"""Where a ratio of 1 lies, and the length of a doubling."""
_AHEAD, _BEHIND, _POSED = "#2a7ab0", "#d9822b", "#8a8a8a"


def _speed(result: Result, ratio: float) -> float:
    return ratio if more_is_better(result) else 1 / ratio


def _x(speed: float) -> float:
    return round(_ONE + _OCTAVE * min(max(math.log2(speed), -5.5), 8), 1)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(speed: float, y: float, height: int, colour: str) -> str:
    left, right = sorted((_ONE, _x(speed)))
    width = f"{max(right - left, 1):.1f}"
    return f'<rect x="{left}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _row(result: Result, ratio: float, y: int) -> Iterator[str]:
    speed = _speed(result, ratio)
    right = max(_ONE, _x(speed))
    yield _text(_LABELS, y + 11, f"{result.name} / {result.peer}", "end")
    yield _bar(speed, y + 1, 12, _AHEAD if speed >= 1 else _BEHIND)
    if goal := result.at_least or result.at_most:
        tick = _x(_speed(result, goal))
        right = max(right, tick)
        yield f'<path d="M{tick} {y}v14" stroke="#222" stroke-width="2"/>'
    yield _text(right + 6, y + 11, f"{speed:.3g}" + ", goal missed" * (result.met is False))
    if result.posed_ratio:
        speed = _speed(result, result.posed_ratio)
        yield _bar(speed, y + 15, 8, _POSED)
        yield f'<g fill="#666">{_text(max(_ONE, _x(speed)) + 6, y + 23, f"{speed:.3g}")}</g>'


def draw(report: Report) -> str:
    legend = [
        f"{report.hardware['device']}: speed as a multiple of the peer's. "
        "Orange bars are losses, and a tick marks a goal."
    ]
    if any(result.posed_ratio for result in report):
        legend.append("Grey bars are a Mac's kernels on this same hardware: not an Apple GPU.")
    y = top = _TOP + _ROW * len(legend)
    rows: list[str] = []
    for module, results in report.results.items():
        compared = [(result, result.ratio) for result in results if result.ratio]
        if compared and len(report.results) > 1:
            rows.append(f'<path d="M10 {y + 2}H{_WIDTH - 10}" stroke="#ccc"/>')
            rows.append(f'<g font-weight="bold">{_text(10, y + 17, module)}</g>')
            y += 6
        for result, ratio in compared:
            rows += _row(result, ratio, y)
            y += _ROW + _POSED_ROW * bool(result.posed_ratio)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 10}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *(_text(10, 20 + _ROW * n, line) for n, line in enumerate(legend)),
    ]
    for speed in (0.25, 1, 4, 16, 64):
        parts.append(f'<path d="M{_x(speed)} {top - 6}V{y}" stroke="#ccc"/>')
        parts.append(_text(_x(speed), top - 12, f"{speed:g} ×", "middle"))
    return "\n".join([*parts, *rows, "</svg>\n"])
