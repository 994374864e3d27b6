"""The share of llama.cpp's Metal kernels that pass the check, and build on each driver.

It compiles over a thousand kernels twice, on every core, so it runs only by name. Most of its hour
of CPU time is NVRTC's optimiser, which METALCORE_NVRTC_OPTIONS=--Ofast-compile=max leaves out.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import metalcore as mc
from bench import Result, from_tests
from metalcore.check import check

SLOW = True


def _build(task: tuple[str, Path, str]) -> str | None:
    spec, path, name = task
    try:
        from_tests("corpus.sweep").build(mc.device(spec), path, name)
    except mc.Error as error:
        return f"{name}: {str(error).splitlines()[0]}"
    return None


def _check(path: Path) -> list[str]:
    sweep, include_dirs = (
        from_tests("corpus.sweep"),
        from_tests("corpus.download").fetch_llama_cpp().include_dirs,
    )
    return [str(found) for found in check(path, defines=sweep.DEFINES, include_dirs=include_dirs)]


def _share(name: str, passed: int, total: int) -> Result:
    return Result(f"llama.cpp: {name} ({passed}/{total})", 100 * passed / total, "%", at_least=95)


def measure(device: mc.Device) -> Iterator[Result]:
    sweep = from_tests("corpus.sweep")
    names = {path: sweep.library(mc.device("cpu"), path).names for path in sweep.files()}
    total = sum(map(len, names.values()))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for spec in ("cpu", "nvrtc") if device.driver == "cpu" else ("nvrtc", "cpu"):
            try:
                mc.device(spec)
            except mc.Error as absent:
                print(f"  skipped {spec}: {absent}")
                continue
            start = time.perf_counter()
            tasks = [(spec, path, name) for path in names for name in names[path]]
            failures = 0
            for done, failure in enumerate(pool.map(_build, tasks, chunksize=4), 1):
                failures += failure is not None
                if failure or done % 200 == 0:
                    print(f"  {spec}, {done} of {total}: {failure or 'built'}", flush=True)
            yield _share(f"build on {spec}", total - failures, total)
            yield Result(f"llama.cpp: sweep on {spec}", time.perf_counter() - start, "s")

        try:
            diagnostics = dict(zip(names, pool.map(_check, names), strict=True))
        except (ImportError, mc.Error) as absent:
            print(f"  skipped the check: {absent}")
            return
    for line in (line for lines in diagnostics.values() for line in lines):
        print(f"  {line}")
    # One diagnostic counts against every kernel of its file.
    passed = sum(len(names[path]) for path in names if not diagnostics[path])
    yield _share("pass the check", passed, total)
