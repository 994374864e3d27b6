"""Long formulas of single elements."""

from typing import Any

from bench.programs.program import Noise, Program, program


@program
def black_scholes(gpu: bool) -> Program:
    def normal(xp: Any, d: Any) -> Any:
        """Abramowitz and Stegun's 26.2.17."""
        k = 1 / (1 + 0.2316419 * abs(d))
        series = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
        series = k * (0.31938153 + k * (-0.356563782 + k * series))
        tail = 0.3989422804 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0, 1 - tail, tail)

    def step(xp: Any, price: Any, strike: Any, years: Any) -> list[Any]:
        spread = 0.3 * xp.sqrt(years)
        d = (xp.log(price / strike) + 0.065 * years) / spread
        discounted = strike * xp.exp(-0.02 * years)
        call = price * normal(xp, d) - discounted * normal(xp, d - spread)
        return [call, call - price + discounted]

    n, noise = 2**25 if gpu else 2**20, Noise()
    return Program(step, [noise(n, low=low, high=4 * low) for low in (10, 10, 0.5)])


@program
def mandelbrot(gpu: bool) -> Program:
    def step(xp: Any, re: Any, im: Any) -> list[Any]:
        x, y, count = re, im, 0
        for _ in range(16):
            inside = x * x + y * y < 4
            x, y = xp.where(inside, x * x - y * y + re, x), xp.where(inside, 2 * x * y + im, y)
            count = count + xp.astype(inside, xp.int32)
        return [count]

    n, noise = 4096 if gpu else 768, Noise()
    return Program(step, [noise(1, n, low=-2), noise.signed(n, 1)], outliers=1e-3)


@program
def lorenz_ensemble(gpu: bool) -> Program:
    """A Runge-Kutta step of many systems, each a row."""

    def slope(xp: Any, state: Any) -> Any:
        x, y, z = state[:, 0], state[:, 1], state[:, 2]
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    def step(xp: Any, state: Any) -> list[Any]:
        a = slope(xp, state)
        b = slope(xp, state + 0.005 * a)
        c = slope(xp, state + 0.005 * b)
        d = slope(xp, state + 0.01 * c)
        return [state + 0.01 / 6 * (a + 2 * b + 2 * c + d)]

    return Program(step, [Noise()(2**23 if gpu else 2**18, 3, high=10)], 1)
