"""Runs benchmarks, prints a table and writes JSON."""

import argparse
import dataclasses
import importlib
import json
import pkgutil
import platform
import sys
import traceback
from pathlib import Path

import numpy as np

import bench
import metalcore as mc
from bench import Result

_FOLDER = Path(__file__).parent


def _row(result: Result) -> str:
    line = f"{result.name:58} {result.value:10.4g} {result.unit:8}"
    if result.ratio is not None:
        line += f" {result.ratio:6.2f} x {result.peer} ({result.peer_value:.4g})"
    if result.met is not None:
        bound = f">= {result.at_least}" if result.at_most is None else f"<= {result.at_most}"
        line += f"  [goal {bound}: {'met' if result.met else 'MISSED'}]"
    return line.rstrip()


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules([str(_FOLDER)])]
    modules = {name: importlib.import_module(f"bench.{name}") for name in names if name[0] != "_"}
    known = [name for name, module in modules.items() if hasattr(module, "measure")]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"of {', '.join(known)}")
    parser.add_argument("--device", metavar="SPEC")
    parser.add_argument("--json", type=Path, help="default: bench/results/DRIVER.json")
    args = parser.parse_args()
    if unknown := set(args.modules) - set(known):
        parser.error(f"expected modules among {', '.join(known)}, got {', '.join(unknown)}")

    device = mc.device(args.device)
    host = mc.device("cpu")
    hardware = {
        "device": device.name,
        "host": f"{host.name}, {host.limits.compute_units} cores",
        "software": f"metalcore {mc.__version__}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, {platform.system()}",
    }
    print(*hardware.values(), sep="\n")

    rows = []
    failed = []
    for name in args.modules or known:
        print(f"\n{name}")
        try:
            for result in modules[name].measure(device):
                print(f"  {_row(result)}", flush=True)
                derived = {"module": name, "ratio": result.ratio, "met": result.met}
                rows.append(dataclasses.asdict(result) | derived)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        device.trim()
        if cupy := bench.cupy_for(device):
            cupy.get_default_memory_pool().free_all_blocks()

    target = args.json or _FOLDER / "results" / f"{device.driver}.json"
    target.parent.mkdir(parents=True, exist_ok=True)
    report = {"hardware": hardware, "results": rows, "failed": failed}
    target.write_text(json.dumps(report, indent=1, default=lambda value: value.item()))
    print(f"\nWrote {target}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
