"""Runs benchmarks, prints a table, and writes JSON, a Markdown table and a chart."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path
from types import ModuleType

import bench
import metalcore as mc
from bench import chart, report

_FOLDER = Path(__file__).parent


def _modules() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules([str(_FOLDER)])]
    modules = {name: importlib.import_module(f"bench.{name}") for name in names if name[0] != "_"}
    return {name: module for name, module in modules.items() if hasattr(module, "measure")}


def _run(module: ModuleType, device: mc.Device, results: list[bench.Result]) -> bool:
    try:
        for result in module.measure(device):
            print(f"  {report.line(result)}", flush=True)
            results.append(result)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        device.trim()
        if "cupy" in sys.modules and (cupy := bench.cupy_for(device)):
            cupy.get_default_memory_pool().free_all_blocks()
    return True


def main() -> int:
    modules = _modules()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"of {', '.join(modules)}")
    parser.add_argument("--device", metavar="SPEC")
    parser.add_argument("--pose", action="store_true", help="add a column for the Apple pose")
    parser.add_argument("--json", type=Path, help="default: bench/results/DRIVER.json")
    parser.add_argument("--compare", type=Path, metavar="OLD.json", help="fail on a regression")
    args = parser.parse_args()
    if unknown := set(args.modules) - set(modules):
        parser.error(f"expected modules among {', '.join(modules)}, got {', '.join(unknown)}")
    try:
        old = args.compare and report.load(args.compare)
        device = mc.device(args.device)
        posed = mc.device(device, pose="apple")
    except (ValueError, mc.Error) as error:
        parser.error(str(error))

    if args.pose and posed is device:
        parser.error(f"--pose: expected a plain CPU or NVIDIA GPU, got {device.name}")

    new = report.Report(report.hardware(device))
    print(*new.hardware.values(), sep="\n")
    problems = []
    for name in args.modules or [n for n, m in modules.items() if not getattr(m, "SLOW", False)]:
        print(f"\n{name}", flush=True)
        if not _run(modules[name], device, new.results.setdefault(name, [])):
            problems.append(f"FAILED {name}")
        if args.pose and not getattr(modules[name], "POSES_ITSELF", False):
            print(f"\n{name}, in the Apple pose", flush=True)
            second: list[bench.Result] = []
            if not _run(modules[name], posed, second):
                problems.append(f"FAILED {name}, in the Apple pose")
            new.results[name] = report.with_pose(new.results[name], second)

    target = args.json or _FOLDER / "results" / f"{device.driver}.json"
    target.parent.mkdir(parents=True, exist_ok=True)
    new.save(target)
    target.with_suffix(".md").write_text(report.markdown(new), encoding="utf-8")
    target.with_suffix(".svg").write_text(chart.draw(new), encoding="utf-8")
    print(f"\nWrote {target}, and the same as .md and .svg")
    if old:
        problems += [f"REGRESSED {change}" for change in report.regressions(new, old)]
    print(*problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
