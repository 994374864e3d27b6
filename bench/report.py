"""A run's results: as lines, as a Markdown table, as JSON, and against an earlier run."""

import dataclasses
import json
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import metalcore as mc
from bench import Result

TOLERANCE = 0.1
"""A figure must be worse by this share to count as a regression."""


@dataclass
class Report:
    hardware: dict[str, str]
    results: dict[str, list[Result]] = field(default_factory=dict)
    """By module."""

    def __iter__(self) -> Iterator[Result]:
        return (result for results in self.results.values() for result in results)

    def save(self, path: Path) -> None:
        text = json.dumps(dataclasses.asdict(self), indent=1, default=lambda value: value.item())
        path.write_text(text + "\n", encoding="utf-8")


def hardware(device: mc.Device) -> dict[str, str]:
    host = mc.device("cpu")
    return {
        "device": device.name,
        "host": f"host {host.name}, {host.limits.compute_units} cores",
        "software": f"metalcore {mc.__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, {platform.system()}",
    }


def load(path: Path) -> Report:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        results = {name: [Result(**row) for row in rows] for name, rows in data["results"].items()}
        return Report(dict(data["hardware"]), results)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"expected the JSON of an earlier run, got {path}: {error}") from None


def with_pose(plain: Sequence[Result], posed: Sequence[Result]) -> list[Result]:
    """Puts each posed figure beside the plain one of its name. Those that have none come last."""
    left, rows = list(posed), []
    for result in plain:
        alike = [each for each in left if (each.name, each.unit) == (result.name, result.unit)]
        if twin := min(alike, key=lambda each: each.peer != result.peer, default=None):
            left.remove(twin)
            result = dataclasses.replace(result, posed_value=twin.value, posed_ratio=twin.ratio)
        rows.append(result)
    return rows + [
        dataclasses.replace(each, name=f"{each.name}, Apple pose", at_least=None, at_most=None)
        for each in left
    ]


def more_is_better(result: Result) -> bool:
    if result.at_least is not None or result.at_most is not None:
        return result.at_least is not None
    return result.unit.endswith(("/s", "%"))


def _goal(result: Result) -> str:
    if result.met is None:
        return ""
    bound = f"≥ {result.at_least:.3g}" if result.at_least is not None else f"≤ {result.at_most:.3g}"
    return f"{bound} {result.unit if result.ratio is None else '×'}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def line(result: Result) -> str:
    text = f"{result.name:58} {result.value:10.4g} {result.unit:8}"
    if result.ratio is not None:
        text += f" {result.ratio:6.2f} x {result.peer} ({result.peer_value:.4g})"
    if result.met is not None:
        text += f"  [goal {_goal(result)}: {'met' if result.met else 'MISSED'}]"
    return text.rstrip()


def markdown(report: Report) -> str:
    rows = ["| Module | What | Ours | Peer | Ours ÷ peer | Goal |", "|---|---|--:|---|--:|---|"]
    if posed := any(result.posed_value is not None for result in report):
        rows = [rows[0] + " Apple pose | Pose ÷ peer |", rows[1] + "--:|--:|"]
    for module, results in report.results.items():
        for result in results:
            cells = [
                f"`{module}`" if result is results[0] else "",
                result.name,
                f"{_figure(result.value)} {result.unit}",
                f"{result.peer}, {_figure(result.peer_value)}" if result.peer_value else "",
                "" if result.ratio is None else _figure(result.ratio),
                _goal(result) + (", **missed**" if result.met is False else ""),
            ]
            if posed:
                value, ratio = result.posed_value, result.posed_ratio
                cells.append("" if value is None else f"{_figure(value)} {result.unit}")
                cells.append("" if ratio is None else _figure(ratio))
            rows.append(f"| {' | '.join(cells)} |")
    return "; ".join(report.hardware.values()) + ".\n\n" + "\n".join(rows) + "\n"


def regressions(new: Report, old: Report) -> Iterator[str]:
    """What got worse. Ratios are compared where both runs have one, as they cancel the machine."""
    earlier = {(result.name, result.peer, result.unit): result for result in old}
    for result in new:
        before = earlier.get((result.name, result.peer, result.unit))
        if before is None:
            continue
        if result.ratio is not None and before.ratio is not None:
            was, now, unit = before.ratio, result.ratio, f"x {result.peer}"
        else:
            was, now, unit = before.value, result.value, result.unit
        changes = [(result.name, was, now, unit)]
        if result.posed_ratio is not None and before.posed_ratio is not None:
            name = f"{result.name}, Apple pose"
            changes.append((name, before.posed_ratio, result.posed_ratio, f"x {result.peer}"))
        for name, was, now, unit in changes:
            if (was - now if more_is_better(result) else now - was) > TOLERANCE * abs(was):
                yield f"{name}: from {was:.4g} to {now:.4g} {unit}"
