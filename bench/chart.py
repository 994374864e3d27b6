"""Draws each goal's speed against its peer's, as SVG."""

import math
from html import escape

from bench import Result
from bench.report import Report, more_is_better

_WIDTH, _ROW, _TOP = 900, 20, 58
_LABELS = 520
_ONE, _OCTAVE = 660, 24
"""Where a ratio of 1 lies, and the length of a doubling."""
_MET, _MISSED = "#2a7ab0", "#d9822b"


def _speed(result: Result, ratio: float) -> float:
    return ratio if more_is_better(result) else 1 / ratio


def _x(speed: float) -> float:
    return round(_ONE + _OCTAVE * min(max(math.log2(speed), -5.5), 8), 1)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(report: Report) -> str:
    goals = [(result, result.ratio) for result in report if result.ratio and result.met is not None]
    bottom = _TOP + _ROW * len(goals)
    title = f"{report.hardware['device']}: speed as a multiple of the peer's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 10}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(10, 20, f"{title}. A tick marks the goal; orange bars miss it."),
    ]
    for speed in (0.25, 1, 4, 16, 64):
        parts.append(f'<path d="M{_x(speed)} {_TOP - 6}V{bottom}" stroke="#ccc"/>')
        parts.append(_text(_x(speed), _TOP - 12, f"{speed:g} ×", "middle"))
    for row, (result, ratio) in enumerate(goals):
        y, speed = _TOP + _ROW * row, _speed(result, ratio)
        goal = _x(_speed(result, result.at_least or result.at_most or 1))
        left, right = sorted((_ONE, _x(speed)))
        parts += [
            _text(_LABELS, y + 12, f"{result.name} / {result.peer}", "end"),
            f'<rect x="{left}" y="{y + 2}" width="{max(right - left, 1):.1f}" height="12" '
            f'fill="{_MET if result.met else _MISSED}"/>',
            f'<path d="M{goal} {y}v16" stroke="#222" stroke-width="2"/>',
            _text(max(right, goal) + 6, y + 12, f"{speed:.3g}"),
        ]
    return "\n".join([*parts, "</svg>\n"])
