"""NPBench's NumPy sources, unmodified, against its CuPy sources on their GPUs and NumPy elsewhere.

`NPBENCH` names a checkout of https://github.com/spcl/npbench. For a choice of kernels or another
size, run `python -m bench.npbench`.
"""

import argparse
import builtins
import json
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, report
from metalcore.compiler import background

SLOW = True
_ENOUGH, _LONG = 0.3, 1.5
"""Seconds: of timing for each runner, and of a call that is timed only once."""


@dataclass
class Kernel:
    """One of NPBench's, with its arguments at one size."""

    folder: Path
    info: dict[str, Any]
    arguments: list[Any]

    @classmethod
    def load(cls, checkout: Path, name: str, size: str) -> "Kernel":
        info = json.loads((checkout / "bench_info" / f"{name}.json").read_bytes())["benchmark"]
        kernel = cls(checkout / "npbench" / "benchmarks" / info["relative_path"], info, [])
        values = dict(info["parameters"][size])
        if setup := info.get("init"):
            made = kernel.module("", np)[setup["func_name"]](*map(values.get, setup["input_args"]))
            names = setup["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        kernel.arguments = [values[each] for each in info["input_args"]]
        return kernel

    def module(self, suffix: str, numpy: Any) -> dict[str, Any]:
        """The names of a source file, in which `import numpy` gives `numpy`."""

        def importer(name: str, *rest: Any) -> Any:
            return numpy if name == "numpy" else builtins.__import__(name, *rest)

        path = self.folder / f"{self.info['module_name']}{suffix}.py"
        names = {"__builtins__": vars(builtins) | {"__import__": importer}}
        exec(compile(path.read_bytes(), path, "exec"), names)
        return names

    def agrees(self, got: Any, expected: Any) -> bool:
        """By NPBench's own rule and tolerances."""
        limits = {"rtol": 1e-5, "atol": 1e-8, "norm_error": 1e-5} | self.info
        if np.shape(got) != np.shape(expected):
            return False
        if np.allclose(expected, got, limits["rtol"], limits["atol"], equal_nan=True):
            return True
        error = np.linalg.norm(expected - got) / np.linalg.norm(expected)
        return bool(error < limits["norm_error"])


class Runner:
    """A kernel under one library. Each call has fresh copies of the arguments that it writes."""

    def __init__(self, kernel: Kernel, xp: Any, suffix: str, wait: Callable[[], object]) -> None:
        self.xp, self.wait, self.took = xp, wait, 0.0
        self.function = kernel.module(suffix, xp)[kernel.info["func_name"]]
        self.arrays = [n for n, x in enumerate(kernel.arguments) if isinstance(x, np.ndarray)]
        self.written, self.last = self.arrays, kernel.arguments
        names = kernel.info["input_args"]
        self.checked = [names.index(each) for each in kernel.info.get("output_args", ())]
        self.arguments = [
            xp.asarray(x) if n in self.arrays else x for n, x in enumerate(kernel.arguments)
        ]

    def _fresh(self) -> list[Any]:
        return [x.copy() if n in self.written else x for n, x in enumerate(self.arguments)]

    def _call(self, arguments: list[Any]) -> list[Any]:
        """What it returns, and then the arguments that NPBench calls its outputs."""
        returned = self.function(*arguments)
        results = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
        if self.xp is mc:
            changed = (arguments[n] for n in self.written)
            mc.eval(*(x for x in (*results, *changed) if isinstance(x, mc.Array)))
        return [*results, *(arguments[n] for n in self.checked)]

    def once(self) -> list[Any]:
        self.last = self._fresh()
        self.wait()
        start = time.perf_counter()
        outputs = self._call(self.last)
        self.wait()
        self.took = time.perf_counter() - start
        return outputs

    def seconds(self) -> float:
        """The median of the later calls. The second and third may still be planned, as the first
        showed where a loop is best cut. Long calls are repeated only as often as that needs."""
        times, first = list[float](), self.took
        while True:
            background.wait()
            self.once()
            before = times[-1] if times else first
            times.append(self.took)
            settling = len(times) < 2 or self.took < before / 2
            if self.xp is mc and settling and self.took < 20 * _LONG:
                continue
            if len(times) >= 17 or sum(times) >= _LONG or sum(times[2:]) >= _ENOUGH:
                return statistics.median(times[2:] or times[-1:])


@contextmanager
def _within(limit: float, name: str) -> Iterator[None]:
    """Of this process's CPU time, which a busy machine does not use up."""

    def stop(*_: object) -> None:
        raise TimeoutError(f"{name} took over {limit:g} s")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, limit, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def compare(device: mc.Device, kernel: Kernel, name: str, limit: float) -> Result:
    host = Runner(kernel, np, "_numpy", lambda: None)
    expected = host.once()
    host.written = [n for n in host.arrays if not np.array_equal(host.last[n], kernel.arguments[n])]

    def checked_seconds(runner: Runner) -> float:
        runner.written = host.written
        with _within(limit, runner.xp.__name__):
            outputs = [x.get() if hasattr(x, "get") else x for x in runner.once()]
            if not all(map(kernel.agrees, outputs, expected)):
                raise ArithmeticError(f"{runner.xp.__name__} differs from NumPy")
            return runner.seconds()

    ours = checked_seconds(Runner(kernel, mc, "_numpy", device.synchronize))
    if (cupy := cupy_for(device)) and any(kernel.folder.glob("*_cupy.py")):
        try:
            peer = Runner(kernel, cupy, "_cupy", cupy.cuda.runtime.deviceSynchronize)
            return Result(name, 1 / ours, "calls/s", "CuPy", 1 / checked_seconds(peer), at_least=1)
        except Exception as error:
            print(f"  {name}: CuPy does not run it, {type(error).__name__}: {error}", flush=True)
    return Result(name, 1 / ours, "calls/s", "NumPy", 1 / host.seconds())


def figures(device: mc.Device, names: Sequence[str], size: str, limit: float) -> Iterator[Result]:
    checkout, cupy, failed = Path(os.environ["NPBENCH"]), cupy_for(device), []
    mc.set_default_device(device)
    try:
        for name in names or sorted(path.stem for path in checkout.glob("bench_info/*.json")):
            try:
                yield compare(device, Kernel.load(checkout, name, size), name, limit)
            except Exception as error:
                print(f"  {name}: FAILED, {type(error).__name__}: {error}", flush=True)
                failed.append(name)
            device.trim()
            if cupy:
                cupy.get_default_memory_pool().free_all_blocks()
    finally:
        mc.set_default_device(None)
    if failed:
        raise RuntimeError(f"no figure for {', '.join(failed)}")


def measure(
    device: mc.Device, names: Sequence[str] = (), size: str = "M", limit: float = 120
) -> Iterator[Result]:
    if "NPBENCH" not in os.environ:
        print("  skipped: set NPBENCH to a checkout of https://github.com/spcl/npbench")
        return
    peer, goal = ("CuPy", 3) if cupy_for(device) else ("NumPy", 2)
    ratios = []
    for result in figures(device, names, size, limit):
        if result.ratio and result.peer == peer:
            ratios.append(result.ratio)
        yield result
    if ratios:
        name = f"geometric mean of {len(ratios)}, size {size}"
        yield Result(name, statistics.geometric_mean(ratios), f"x {peer}", at_least=goal)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.npbench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL")
    parser.add_argument("--device", metavar="SPEC")
    parser.add_argument("--size", default="M", choices=["S", "M", "L", "paper"])
    parser.add_argument("--limit", type=float, default=120, help="CPU seconds for each runner")
    args = parser.parse_args()
    for result in measure(mc.device(args.device), args.names, args.size, args.limit):
        print(f"  {report.line(result)}", flush=True)


if __name__ == "__main__":
    main()
