"""Programs are compiled and checked in several processes at once, and then timed one at a time.

Each is timed in the process that compiled it, so nothing is compiled twice.
"""

import multiprocessing
import os
import queue
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import metalcore as mc
from bench.programs import runners
from bench.programs.program import PROGRAMS, Program
from bench.programs.runners import Loop, Runner


@dataclass
class Timing:
    name: str
    cells: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    """Of a step, by runner, in its best form and the better of two turns."""
    failures: list[str] = field(default_factory=list)
    float32: bool = True


_prepared: dict[str, tuple[Program, list[Runner], Timing]] = {}


def process(**environment: str) -> ProcessPoolExecutor:
    """One new process, with more in its environment."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_set_environment, initargs=(environment,))


def _set_environment(environment: Any) -> None:
    os.environ.update(environment)


def _first_results(runner: Runner, program: Program) -> list[Any]:
    loop = Loop(runner, program)
    loop.step()
    return [runner.download(result) for result in loop.results]


def _check(runner: Runner, program: Program, expected: Sequence[Any]) -> None:
    for got, wanted in zip(_first_results(runner, program), expected, strict=True):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"expected {wanted.dtype}{wanted.shape}, got {got.dtype}{got.shape}")
        error = abs(np.subtract(got, wanted, dtype=np.float32))
        wrong = 1 - np.mean(error <= program.tolerance * abs(wanted).max())
        if wrong > program.outliers:
            raise ValueError(f"{wrong:.2%} of a result is not NumPy's, by up to {error.max():.3g}")


def _prepare(name: str, spec: str, with_peers: bool, with_pose: bool) -> None:
    device = mc.device(spec)
    program = PROGRAMS[name]("gpu" in device.features)
    expected = _first_results(runners.numpy(program), program)
    right, timing = [], Timing(name, program.cells)
    peers = runners.peers(program, device) if with_peers else ()
    posed = [runners.posed(program, device)] if with_pose else ()
    timing.float32 = all(
        a.dtype.kind != "f" or a.itemsize == 4 for a in map(np.asarray, program.arrays)
    )
    for runner in (*runners.ours(program, device), *posed, *peers):
        try:
            Loop(runner, program).warm()
            _check(runner, program, expected)
            right.append(runner)
        except Exception as error:
            timing.failures.append(f"{runner.name}: {type(error).__name__}: {str(error)[:400]}")
        runner.release()
    _prepared[name] = program, right, timing


def _time(name: str) -> Timing:
    program, right, timing = _prepared.pop(name)
    for runner in 2 * right:
        time.sleep(0.15)  # The last library's threads spin for a while, and would take the cores.
        took = Loop(runner, program).seconds()
        timing.seconds[runner.name] = min(took, timing.seconds.get(runner.name, took))
        runner.release()
    return timing


def timings(
    device: mc.Device,
    names: Sequence[str],
    with_peers: bool = True,
    workers: int | None = None,
    with_pose: bool = False,
) -> Iterator[Timing]:
    start = time.perf_counter()
    count = min(len(names), workers or mc.device("cpu").limits.compute_units)
    idle: queue.SimpleQueue[ProcessPoolExecutor] = queue.SimpleQueue()

    def started() -> ProcessPoolExecutor:
        sharing = process(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1")
        return stack.enter_context(sharing)

    def prepare(name: str) -> ProcessPoolExecutor | Timing:
        worker = idle.get()
        try:
            worker.submit(_prepare, name, device.id, with_peers, with_pose).result()
        except Exception as error:
            worker = started()  # The old one may have crashed.
            return Timing(name, failures=[repr(error)])
        finally:
            idle.put(worker)
        return worker

    with ExitStack() as stack, ThreadPoolExecutor(count) as threads:
        for _ in range(count):
            idle.put(started())
        owners = list(threads.map(prepare, names))
        print(f"  compiled and checked in {time.perf_counter() - start:.0f} s", flush=True)
        for name, owner in zip(names, owners, strict=True):
            try:
                yield owner if isinstance(owner, Timing) else owner.submit(_time, name).result()
            except Exception as error:
                yield Timing(name, failures=[repr(error)])
