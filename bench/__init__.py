"""Benchmarks: `python -m bench [MODULE ...]`.

A module joins in by defining `measure(device)`, which checks its answers and yields `Result`s. A
peer is timed in the same run, on the same hardware. A module with `SLOW = True` runs only by name.
With `--pose` each is called again with the device posing as an Apple GPU, for a second column,
unless it has `POSES_ITSELF = True`.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import metalcore as mc
from metalcore.compiler import background

_UNTIL_HOT = 50, 17, 2, 17, 2
"""Calls after which metalcore compiles a program again: with its sizes, for trials, as chosen."""


@dataclass(frozen=True)
class Result:
    """One figure. A goal bounds `value / peer_value`, or `value` where there is no peer."""

    name: str
    value: float
    unit: str
    peer: str | None = None
    peer_value: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    posed_value: float | None = None
    """The same figure in the Apple pose, and its ratio to the peer."""
    posed_ratio: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.peer_value if self.peer_value else None

    @property
    def met(self) -> bool | None:
        figure = self.value if self.ratio is None else self.ratio
        if self.at_least is not None:
            return figure >= self.at_least
        return None if self.at_most is None else figure <= self.at_most


def _call(work: Callable[[], object]) -> None:
    """An array that `work` returns is evaluated: dropped unread, it would never be computed."""
    if type(result := work()) is mc.Array:
        mc.eval(result)


def warm(work: Callable[[], object], wait: Callable[[], object]) -> None:
    """Calls `work` until metalcore has compiled and tuned it as for a long run."""
    for calls in _UNTIL_HOT:
        for _ in range(calls):
            _call(work)
        wait()
        background.wait()


def seconds(
    work: Callable[[], object],
    wait: Callable[[], object] = lambda: None,
    *,
    calls: int = 1,
    repeats: int = 7,
) -> float:
    """The median wall time of one call, from `repeats` runs of `calls` calls and a `wait`."""
    _call(work)
    wait()
    times = []
    for _ in range(repeats):
        background.wait()
        start = time.perf_counter()
        for _ in range(calls):
            _call(work)
        wait()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times)


def replayed(device: mc.Device, work: Callable[[], object], calls: int = 10) -> float:
    """The time of one call's kernels alone: `calls` of them are recorded, and replayed."""
    with device.record() as graph:
        for _ in range(calls):
            _call(work)
    return _steady(graph.replay, device.synchronize) / calls


def _steady(replay: Callable[[], object], wait: Callable[[], object]) -> float:
    """Short work is repeated until the wait no longer counts."""
    once = seconds(replay, wait, repeats=1)
    return once if once > 5e-3 else seconds(replay, wait, calls=int(2e-3 / once) + 1, repeats=5)


def optional(module: str) -> Any:
    """A peer library, or `None` if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def from_tests(module: str) -> Any:
    """A module of tests/, which may need pytest and so is loaded late."""
    if (folder := str(Path(__file__).parents[1] / "tests")) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(module)


def cupy_for(device: mc.Device) -> Any:
    """CuPy, set to the same GPU, or `None` if it cannot use this device."""
    cupy = optional("cupy") if device.driver == "cuda" else None
    if cupy is not None:
        cupy.cuda.Device(device.index).use()
    return cupy


@dataclass(frozen=True)
class Torch:
    """PyTorch, its name for the same hardware, and its way to wait for that."""

    torch: Any
    device: str
    wait: Callable[[], None]

    def replayed(self, work: Callable[[], object], calls: int = 10) -> float:
        """As `replayed` is for ours, where PyTorch has graphs."""
        if not self.device.startswith("cuda"):
            return seconds(work, self.wait, calls=calls, repeats=5)
        work()
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            for _ in range(calls):
                work()
        return _steady(graph.replay, self.wait) / calls


def torch_for(device: mc.Device) -> Torch | None:
    """PyTorch on CUDA, on MPS or on the CPU, or `None` if it cannot use this device."""
    torch = optional("torch")
    if torch is None:
        return None
    if device.driver == "cuda" and torch.cuda.is_available():
        return Torch(torch, f"cuda:{device.index}", lambda: torch.cuda.synchronize(device.index))
    if device.driver == "metal" and torch.backends.mps.is_available():
        return Torch(torch, "mps", torch.mps.synchronize)
    return Torch(torch, "cpu", lambda: None) if device.driver == "cpu" else None


def copy_bandwidth(device: mc.Device) -> float:
    """GB/s read plus written by the device's own copy of 512 MiB: the ceiling for streaming work."""
    source, target = device.empty(2**29), device.empty(2**29)
    source.fill(0x5A)
    elapsed = seconds(lambda: source.copy_to(target), device.synchronize, calls=5, repeats=5)
    return 2 * source.nbytes / elapsed / 1e9
