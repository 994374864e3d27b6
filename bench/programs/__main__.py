"""Times whole programs, and prints the microseconds that a step takes in each library."""

import argparse
import sys
from pathlib import Path

import metalcore as mc
from bench import chart, report
from bench.programs import PROGRAMS, goals, overheads
from bench.programs.runners import JAX, JIT, OURS, PEERS, POSED, TORCH
from bench.programs.workers import Timing, timings

_COLUMNS = *OURS, POSED, *PEERS


def _line(timing: Timing) -> str:
    took, peer = timing.seconds, goals.best_compiler(timing)
    cells = [f"{1e6 * took[name]:14.1f}" if name in took else " " * 14 for name in _COLUMNS]
    speed = f"{took[peer] / took[JIT]:8.2f} x" if peer and JIT in took else ""
    failures = "".join(f"\n  FAILED {failure}" for failure in timing.failures)
    return f"{timing.name:22}{''.join(cells)}{speed}".rstrip() + failures


def _headline(run: report.Report) -> report.Report:
    """Each program under `jit` beside the better compiler, the fastest first."""
    rows = [r for r in run if r.name.endswith(f", {JIT}") and r.peer in (JAX, TORCH)]
    return report.Report(run.hardware, {"programs": sorted(rows, key=lambda r: -(r.ratio or 0))})


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.programs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help=f"of {', '.join(PROGRAMS)}")
    parser.add_argument("--device", metavar="SPEC")
    parser.add_argument("--no-peers", action="store_true", help="time only metalcore")
    parser.add_argument("--pose", action="store_true", help="time the Apple pose too")
    parser.add_argument("--overheads", action="store_true", help="time the host, and no program")
    parser.add_argument("--workers", type=int, help="processes that compile; default: one a core")
    parser.add_argument("--json", type=Path, help="where to write the results, and a chart as .svg")
    args = parser.parse_args()
    if unknown := set(args.names) - set(PROGRAMS):
        parser.error(f"expected programs among {', '.join(PROGRAMS)}, got {', '.join(unknown)}")
    device = mc.device(args.device)
    gpu, done = "gpu" in device.features, []
    new = report.Report(report.hardware(device))
    results = new.results["programs"] = []
    print(*new.hardware.values(), sep="\n")
    if not args.overheads:
        print(f"{'us a step':22}" + "".join(f"{name:>14}" for name in _COLUMNS), flush=True)
        names = list(dict.fromkeys(args.names or PROGRAMS))
        for timing in timings(device, names, not args.no_peers, args.workers, args.pose):
            print(_line(timing), flush=True)
            done.append(timing)
            results += goals.of_program(timing, gpu)
    for result in overheads.measure(device) if args.overheads else goals.overall(done, gpu):
        print(report.line(result), flush=True)
        results.append(result)
    if args.json:
        new.save(args.json)
        args.json.with_suffix(".svg").write_text(chart.draw(_headline(new)), encoding="utf-8")
    return any(timing.failures for timing in done)


if __name__ == "__main__":
    sys.exit(main())
