"""Checks a program from `metalcore.export`, and lists its inputs, outputs, kernels and memory.

Nothing in the file is compiled or run.
"""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from metalcore import _core
from metalcore.transforms.exporting import container
from metalcore.transforms.exporting.loading import arrays_in


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--source", type=int, metavar="N", help="print the MSL of kernel N")
    parser.add_argument("--json", action="store_true", help="print the description and the plans")


def _amount(nbytes: float) -> str:
    for unit in ("B", "kB", "MB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:.3g} GB"


def _values(values: Sequence[int]) -> str:
    steps = {after - before for before, after in pairwise(values)}
    if len(values) < 4 or len(steps) > 1:
        return ", ".join(map(str, values))
    return f"{values[0]} to {values[-1]}" + (f", in steps of {min(steps)}" if steps != {1} else "")


def _section(title: str, rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(left) for left, _ in rows), default=0)
    yield from [title] if rows else []
    yield from (f"  {left:{width}}  {right}" for left, right in rows)


def _lines(
    program: Mapping[str, Any], planned: Mapping[str, Any], header: container.Header
) -> Iterator[str]:
    about, plans = header.metadata, planned["plans"]
    yield f"format version {about['version']}, from metalcore {about.get('producer')}"
    yield f"target {program['target']}, which needs {', '.join(program['features']) or 'nothing'}"
    if built := program["built"]:
        yield f"built for {built['level']} on {built['platform']}"
    yield from _section("sizes", [(s["name"], _values(s["values"])) for s in program["sizes"]])
    for title in ("inputs", "outputs", "state"):
        arrays = arrays_in(program[title])
        yield from _section(title, [(name, str(info)) for name, info in arrays.items()])

    calls = [planned["calls"][launch[0]] for launch in plans[-1]["launches"]]
    counts = Counter(call.get("kernel", call["kind"]) for call in calls)
    rows = [(f"{n:3} {k['name']}", f"× {counts[n]}") for n, k in enumerate(program["kernels"])]
    rows += [
        (f"    {kind}", f"× {counts[kind]}") for kind in ("gemm", "copy", "fill") if counts[kind]
    ]
    where = f" at the bounds, in one of {len(plans)} plans" if program["sizes"] else ""
    yield from _section(f"kernels: {len(calls)} launches{where}", rows)

    state = zip(program["state"], arrays_in(program["state"]).values(), strict=True)
    weights = sum(header.spans[name][1] for name in program["weights"])
    memory = [
        ("weights", f"{_amount(weights)} in {len(program['weights'])} arrays"),
        (
            "state",
            _amount(sum(math.prod(each["shape"]) * info.dtype.itemsize for each, info in state)),
        ),
        ("scratch", _amount(max(plan["scratch"] for plan in plans))),
    ]
    yield from _section("memory", memory)


def _harmless(text: str) -> str:
    """A name in a file must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def run(args: argparse.Namespace) -> int:
    program, planned = map(json.loads, _core.read_program(args.file))
    header = container.header_of(args.file)
    if args.json:
        print(json.dumps({**program, **planned}))
    elif args.source is None:
        print(_harmless("\n".join(_lines(program, planned, header))))
    elif 0 <= args.source < len(program["kernels"]):
        start, size = header.spans[program["kernels"][args.source]["source"]]
        with args.file.open("rb") as file:
            file.seek(start)
            print(_harmless(file.read(size).decode(errors="replace")))
    else:
        raise ValueError(f"expected a kernel below {len(program['kernels'])}, got {args.source}")
    return 0
