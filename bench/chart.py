"""Draws each goal's speed against its peer's, as SVG."""

import math
from html import escape

from bench import Result
from bench.report import Report, more_is_better

_WIDTH, _ROW, _POSED_ROW, _TOP = 900, 20, 12, 58
_LABELS = 520
_ONE, _OCTAVE = 660, 24
"""Where a ratio of 1 lies, and the length of a doubling."""
_MET, _MISSED, _POSED = "#2a7ab0", "#d9822b", "#8a8a8a"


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


def draw(report: Report) -> str:
    goals = [(result, result.ratio) for result in report if result.ratio and result.met is not None]
    posed = sum(bool(result.posed_ratio) for result, _ in goals)
    y = top = _TOP + (16 if posed else 0)
    bottom = top + _ROW * len(goals) + _POSED_ROW * posed
    title = f"{report.hardware['device']}: speed as a multiple of the peer's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 10}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(10, 20, f"{title}. A tick marks the goal; orange bars miss it."),
    ]
    if posed:
        legend = (
            "Grey bars are the kernels that a Mac runs, on this same hardware: not an Apple GPU."
        )
        parts.append(_text(10, 36, legend))
    for speed in (0.25, 1, 4, 16, 64):
        parts.append(f'<path d="M{_x(speed)} {top - 6}V{bottom}" stroke="#ccc"/>')
        parts.append(_text(_x(speed), top - 12, f"{speed:g} ×", "middle"))
    for result, ratio in goals:
        speed = _speed(result, ratio)
        goal = _x(_speed(result, result.at_least or result.at_most or 1))
        parts += [
            _text(_LABELS, y + 12, f"{result.name} / {result.peer}", "end"),
            _bar(speed, y + 2, 12, _MET if result.met else _MISSED),
            f'<path d="M{goal} {y}v16" stroke="#222" stroke-width="2"/>',
            _text(max(_ONE, _x(speed), goal) + 6, y + 12, f"{speed:.3g}"),
        ]
        if result.posed_ratio:
            speed = _speed(result, result.posed_ratio)
            label = _text(max(_ONE, _x(speed)) + 6, y + 25, f"{speed:.3g}")
            parts += [_bar(speed, y + 17, 8, _POSED), f'<g fill="#666">{label}</g>']
            y += _POSED_ROW
        y += _ROW
    return "\n".join([*parts, "</svg>\n"])
