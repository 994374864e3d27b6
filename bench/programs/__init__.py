"""Whole programs written for NumPy, beside `jax.jit`, `torch.compile` and NumPy itself.

`python -m bench.programs` runs a choice of them, and prints a line for each.
"""

from collections.abc import Iterator

import metalcore as mc
from bench import Result
from bench.programs import formulas, goals, grids, images, learning, overheads, points, tables
from bench.programs.program import PROGRAMS
from bench.programs.workers import timings

__all__ = ["PROGRAMS", "formulas", "grids", "images", "learning", "measure", "points", "tables"]

SLOW = True
POSES_ITSELF = True


def measure(device: mc.Device) -> Iterator[Result]:
    gpu, done = "gpu" in device.features, []
    with_pose = gpu and mc.device(device, pose="apple") is not device
    for timing in timings(device, list(PROGRAMS), with_pose=with_pose):
        done.append(timing)
        yield from goals.of_program(timing, gpu)
    yield from goals.overall(done, gpu)
    yield from overheads.measure(device)
    failures = [f"{timing.name}, {failure}" for timing in done for failure in timing.failures]
    assert not failures, "\n".join(failures)
