"""Fields on grids: stencils, finite volumes and solvers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import yee_step
from bench.programs.program import Noise, Program, program


def _yee(ahead: Callable[..., Any], behind: Callable[..., Any], xp: Any, *fields: Any) -> list[Any]:
    """`ahead` and `behind` give one component of a curl, from two fields and their axes."""
    e, h = fields[:3], fields[3:]
    turns = [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    h = tuple(h[i] - 0.5 * ahead(xp, e[k], j, e[j], k) for i, j, k in turns)
    e = tuple(e[i] + 0.5 * behind(xp, h[k], j, h[j], k) for i, j, k in turns)
    return [*e, *h]


def _walled_curl(before: int, xp: Any, a: Any, j: int, b: Any, k: int) -> Any:
    def part(x: Any, moved: int) -> Any:
        cuts = {True: slice(1, None), False: slice(None, -1)}
        sides = {axis: cuts[bool(before) != (axis == moved)] for axis in (j, k)}
        return x[tuple(sides.get(axis, slice(None)) for axis in range(3))]

    curl = (part(a, j) - part(a, -1)) - (part(b, k) - part(b, -1))
    widths = [(before, 1 - before) if axis in (j, k) else (0, 0) for axis in range(3)]
    return xp.pad(-curl if before else curl, widths)


def _rolled_curl(before: int, xp: Any, a: Any, j: int, b: Any, k: int) -> Any:
    if before:
        return (a - xp.roll(a, 1, j)) - (b - xp.roll(b, 1, k))
    return (xp.roll(a, -1, j) - a) - (xp.roll(b, -1, k) - b)


def _yee_in_place(xp: Any, *fields: Any) -> tuple[Any, ...]:
    yee_step(*fields)
    return fields


def _yee_fields(gpu: bool) -> list[Any]:
    n, noise = 256 if gpu else 96, Noise()
    return [noise.signed(n, n, n) for _ in range(6)]


@program
def yee_slices(gpu: bool) -> Program:
    padded = partial(_yee, partial(_walled_curl, 0), partial(_walled_curl, 1))
    fields = _yee_fields(gpu)
    return Program(_yee_in_place, fields, 6, writes=True, rewritten=[padded], cells=fields[0].size)


@program
def yee_roll(gpu: bool) -> Program:
    step = partial(_yee, partial(_rolled_curl, 0), partial(_rolled_curl, 1))
    fields = _yee_fields(gpu)
    return Program(step, fields, 6, cells=fields[0].size)


def _neighbours(xp: Any, x: Any) -> Any:
    total = xp.roll(x, 1, 0) + xp.roll(x, -1, 0)
    for axis in range(1, x.ndim):
        total = total + xp.roll(x, 1, axis) + xp.roll(x, -1, axis)
    return total


@program
def diffusion_3d(gpu: bool) -> Program:
    def step(xp: Any, u: Any) -> list[Any]:
        return [0.25 * u + 0.125 * _neighbours(xp, u)]

    n = 384 if gpu else 128
    return Program(step, [Noise()(n, n, n)], 1)


@program
def gray_scott(gpu: bool) -> Program:
    def step(xp: Any, u: Any, v: Any) -> list[Any]:
        reacted = u * v * v
        return [
            u + 0.16 * (_neighbours(xp, u) - 4 * u) - reacted + 0.035 * (1 - u),
            v + 0.08 * (_neighbours(xp, v) - 4 * v) + reacted - 0.095 * v,
        ]

    n, noise = 4096 if gpu else 1024, Noise()
    return Program(step, [noise(n, n), noise(n, n, high=0.5)], 2)


@program
def jacobi_padded(gpu: bool) -> Program:
    def step(xp: Any, u: Any, source: Any) -> list[Any]:
        for _ in range(2):
            p = xp.pad(u, [(1, 1), (1, 1)])
            u = 0.25 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] + source)
        return [u]

    n, noise = 6144 if gpu else 1024, Noise()
    return Program(step, [noise(n, n), noise.signed(n, n)], 1)


@program
def shallow_water(gpu: bool) -> Program:
    """Finite volumes with Rusanov's flux."""

    def step(xp: Any, *state: Any) -> list[Any]:
        h, new = state[0], list(state)
        for axis in range(2):
            velocity = state[1 + axis] / h
            speed = abs(velocity) + xp.sqrt(9.81 * h)
            speed = xp.maximum(speed, xp.roll(speed, -1, axis))
            for i, q in enumerate(state):
                f = q * velocity + 4.905 * h * h if i == 1 + axis else q * velocity
                face = 0.5 * (f + xp.roll(f, -1, axis) - speed * (xp.roll(q, -1, axis) - q))
                new[i] = new[i] - 0.02 * (face - xp.roll(face, 1, axis))
        return new

    n, noise = 4096 if gpu else 512, Noise()
    return Program(step, [noise(n, n, low=1, high=2), noise.signed(n, n), noise.signed(n, n)], 3)


@program
def lattice_boltzmann(gpu: bool) -> Program:
    links = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    weights = [4 / 9 / 4 ** (abs(x) + abs(y)) for x, y in links]

    def step(xp: Any, f: Any) -> list[Any]:
        density = f.sum(0)
        u = (f[6:].sum(0) - f[:3].sum(0)) / density
        v = (f[2::3].sum(0) - f[::3].sum(0)) / density
        rest = 1 - 1.5 * (u * u + v * v)
        streamed = []
        for i, (x, y) in enumerate(links):
            along = x * u + y * v
            settled = weights[i] * density * (rest + along * (3 + 4.5 * along))
            streamed.append(xp.roll(0.2 * f[i] + 0.8 * settled, (x, y), (0, 1)))
        return [xp.stack(streamed)]

    n = 2048 if gpu else 384
    start = Noise()(9, n, n, low=1, high=1.1) * np.array(weights, np.float32)[:, None, None]
    return Program(step, [start], 1)


@program
def game_of_life(gpu: bool) -> Program:
    def step(xp: Any, alive: Any) -> list[Any]:
        rows = alive + xp.roll(alive, 1, 0) + xp.roll(alive, -1, 0)
        block = rows + xp.roll(rows, 1, 1) + xp.roll(rows, -1, 1)
        return [xp.where(block == 3, 1, xp.where(block == 4, alive, 0))]

    n = 8192 if gpu else 2048
    return Program(step, [Noise().indices(2, n, n).astype(np.uint8)], 1)


@program
def conjugate_gradient(gpu: bool) -> Program:
    def step(xp: Any, x: Any, residual: Any, direction: Any) -> list[Any]:
        applied = 4.5 * direction - _neighbours(xp, direction)
        before = (residual * residual).sum()
        length = before / (direction * applied).sum()
        residual = residual - length * applied
        turn = (residual * residual).sum() / before
        return [x + length * direction, residual, residual + turn * direction]

    n, noise = 4096 if gpu else 1024, Noise()
    return Program(step, [noise.signed(n, n) for _ in range(3)])


@program
def multigrid_transfer(gpu: bool) -> Program:
    def step(xp: Any, u: Any, source: Any) -> list[Any]:
        r = source + _neighbours(xp, u) - 4 * u
        coarse = 0.25 * (r[::2, ::2] + r[1::2, ::2] + r[::2, 1::2] + r[1::2, 1::2])
        return [u + 0.2 * xp.repeat(xp.repeat(coarse, 2, 0), 2, 1), coarse]

    n, noise = 4096 if gpu else 1024, Noise()
    return Program(step, [noise(n, n), noise.signed(n, n)])


@program
def small_waves(gpu: bool) -> Program:
    """So small that the host's time counts."""

    def step(xp: Any, height: Any, rate: Any) -> list[Any]:
        for _ in range(4):
            rate = rate + 0.2 * (_neighbours(xp, height) - 4 * height)
            height = height + rate
        return [height, rate]

    noise = Noise()
    return Program(step, [noise.signed(256, 256), noise.signed(256, 256)], 2)


@program
def spectral_burgers(gpu: bool) -> Program:
    def step(xp: Any, u: Any, kx: Any, ky: Any) -> list[Any]:
        spectrum = xp.fft.rfft2(u)
        slope = xp.fft.irfft2(1j * (kx + ky) * spectrum)
        spectrum = spectrum - 0.01 * xp.fft.rfft2(u * slope)
        return [xp.fft.irfft2(spectrum * xp.exp(-0.1 * (kx * kx + ky * ky)))]

    n = 2048 if gpu else 512
    kx, ky = np.fft.fftfreq(n)[:, None], np.fft.rfftfreq(n)[None]
    return Program(step, [Noise().signed(n, n), kx.astype(np.float32), ky.astype(np.float32)], 1)
