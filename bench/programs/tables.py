"""Statistics along the axes of tables."""

from typing import Any

from bench.programs.program import Noise, Program, program


@program
def column_statistics(gpu: bool) -> Program:
    def step(xp: Any, x: Any) -> list[Any]:
        mean = x.mean(0)
        deviation = xp.sqrt(((x - mean) ** 2).mean(0))
        return [(x - mean) / deviation, xp.amin(x, 0), xp.amax(x, 0)]

    return Program(step, [Noise()(2**17 if gpu else 2**13, 256)], tolerance=1e-3)


@program
def correlation(gpu: bool) -> Program:
    def step(xp: Any, x: Any) -> list[Any]:
        centred = x - x.mean(0)
        unit = centred / xp.sqrt((centred * centred).sum(0))
        return [unit.T @ unit]

    return Program(step, [Noise()(2**17 if gpu else 2**13, 128)], tolerance=1e-3)


@program
def price_paths(gpu: bool) -> Program:
    """A cumulative sum along rows, between a formula and a reduction."""

    def step(xp: Any, shocks: Any) -> list[Any]:
        paths = 100 * xp.exp(xp.cumsum(1e-4 + 0.02 * shocks, 1))
        return [xp.clip(paths.mean(1) - 100, 0, None), xp.amax(paths, 1)]

    return Program(step, [Noise().signed(2**16 if gpu else 2**12, 512)])


@program
def summed_area_table(gpu: bool) -> Program:
    def step(xp: Any, image: Any) -> list[Any]:
        return [xp.cumsum(xp.cumsum(image * image, 0), 1)]

    n = 4096 if gpu else 1024
    return Program(step, [Noise()(n, n)])


@program
def sinkhorn(gpu: bool) -> Program:
    def step(xp: Any, v: Any, cost: Any) -> list[Any]:
        kernel = xp.exp(-4 * cost)
        u = 1 / (kernel * v).sum(1)
        return [1 / (kernel * u[:, None]).sum(0)]

    n, noise = 6144 if gpu else 1024, Noise()
    return Program(step, [noise(n, low=0.5), noise(n, n)], 1)


@program
def symmetric_parts(gpu: bool) -> Program:
    def step(xp: Any, a: Any) -> list[Any]:
        return [0.5 * (a + a.T), 0.5 * (a - a.T)]

    n = 6144 if gpu else 1536
    return Program(step, [Noise()(n, n)])
