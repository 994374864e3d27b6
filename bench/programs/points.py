"""Particles, pairs and gathers."""

from typing import Any

import numpy as np

from bench.programs.program import Noise, Program, program


@program
def gravity(gpu: bool) -> Program:
    def step(xp: Any, position: Any, velocity: Any, mass: Any) -> list[Any]:
        apart = position[None] - position[:, None]
        squared = (apart * apart).sum(2) + 0.01
        pull = mass / (squared * xp.sqrt(squared))
        velocity = velocity + 1e-4 * (apart * pull[:, :, None]).sum(1)
        return [position + 1e-3 * velocity, velocity]

    n, noise = 6144 if gpu else 1024, Noise()
    return Program(step, [noise(n, 3), noise.signed(n, 3), noise(n)], 2)


@program
def pairwise_distances(gpu: bool) -> Program:
    def step(xp: Any, a: Any, b: Any) -> list[Any]:
        return [xp.sqrt(((a[:, None] - b[None]) ** 2).sum(2))]

    n, noise = 4096 if gpu else 768, Noise()
    return Program(step, [noise(n, 8), noise(n, 8)])


@program
def k_means(gpu: bool) -> Program:
    def step(xp: Any, x: Any, centres: Any, names: Any) -> list[Any]:
        nearest = ((x[:, None] - centres[None]) ** 2).sum(2).argmin(1)
        member = xp.astype(nearest[:, None] == names, xp.float32)
        return [(member.T @ x) / member.sum(0)[:, None]]

    x = Noise()(2**18 if gpu else 2**14, 16)
    return Program(step, [x, x[:32].copy(), np.arange(32, dtype=np.int32)], tolerance=2e-3)


@program
def particles_in_a_field(gpu: bool) -> Program:
    """Each particle reads a grid at four corners."""
    side = 1024 if gpu else 256

    def step(xp: Any, x: Any, y: Any, speed: Any, field: Any) -> list[Any]:
        left, low = xp.floor(x), xp.floor(y)
        i, j, s, t = xp.astype(left, xp.int32), xp.astype(low, xp.int32), x - left, y - low
        near = (1 - t) * field[i, j] + t * field[i, j + 1]
        far = (1 - t) * field[i + 1, j] + t * field[i + 1, j + 1]
        speed = speed + 0.1 * ((1 - s) * near + s * far)
        return [x + 0.1 * speed, speed]

    n, noise = 2**24 if gpu else 2**19, Noise()
    places = [noise(n, high=side - 2) for _ in "xy"]
    return Program(step, [*places, noise.signed(n), noise.signed(side, side)])


@program
def neighbour_forces(gpu: bool) -> Program:
    def step(xp: Any, position: Any, neighbours: Any) -> list[Any]:
        apart = position[neighbours] - position[:, None]
        inverse = 1 / ((apart * apart).sum(2) + 0.5)
        sixth = inverse * inverse * inverse
        return [(apart * (inverse * sixth * (2 * sixth - 1))[:, :, None]).sum(1)]

    n, noise = 2**19 if gpu else 2**15, Noise()
    near = (np.arange(n, dtype=np.int32)[:, None] + noise.indices(256, n, 24)) % n
    return Program(step, [noise(n, 3), near])


@program
def sparse_power_method(gpu: bool) -> Program:
    def step(xp: Any, x: Any, columns: Any, values: Any) -> list[Any]:
        y = (values * x[columns]).sum(1)
        return [y / xp.sqrt((y * y).sum())]

    n, noise = 2**21 if gpu else 2**17, Noise()
    band = (np.arange(n, dtype=np.int32)[:, None] + noise.indices(1000, n, 12)) % n
    return Program(step, [noise(n), band, noise(n, 12)], 1)


@program
def small_products(gpu: bool) -> Program:
    def step(xp: Any, rotation: Any, inertia: Any) -> list[Any]:
        return [rotation @ inertia @ xp.swapaxes(rotation, 1, 2)]

    n, noise = 2**20 if gpu else 2**15, Noise()
    return Program(step, [noise.signed(n, 3, 3), noise(n, 3, 3)])
