"""Each benchmark's work at its own size and at ten times that: time and memory should keep pace."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import metalcore as mc
from bench import Result, seconds
from bench.arrays import yee_step
from bench.zk import distinct_points
from metalcore import nn, zk
from metalcore.llm import ops

SLOW = True
_NOISE = 1.15
"""Growth that counts as keeping pace. Caches favour the smaller size."""

_Case = tuple[float, Callable[[], object]]
"""An amount of work, and a call that does it, whose answer has been checked."""


class _Cases:
    def __init__(self, device: mc.Device, scale: int) -> None:
        self.device, self.scale, self.gpu = device, scale, "gpu" in device.features

    def _random(self, *shape: int, dtype: Any = np.float32) -> Any:
        return mc.random.uniform(size=shape, dtype=dtype, device=self.device)

    def _rows(self) -> Any:
        return self._random((65536 if self.gpu else 4096) * self.scale, 4096)

    def _by_rows(self, ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> _Case:
        x = self._rows()
        assert_allclose(ours(x)[-1].read(), theirs(x[-1].read()), rtol=1e-3, atol=1e-4)
        return x.size, lambda: mc.eval(ours(x))

    def add(self) -> _Case:
        return self._by_rows(lambda x: x + 1, lambda row: row + 1)

    def sum(self) -> _Case:
        return self._by_rows(lambda x: x.sum(axis=1, keepdims=True), np.sum)

    def transposed_copy(self) -> _Case:
        return self._by_rows(lambda x: x.T.copy(order="C").T, np.copy)

    def softmax(self) -> _Case:
        return self._by_rows(lambda x: nn.softmax(x, -1), lambda r: np.exp(r) / np.exp(r).sum())

    def layer_norm(self) -> _Case:
        return self._by_rows(lambda x: nn.layer_norm(x, [4096]), lambda r: (r - r.mean()) / r.std())

    def fdtd(self) -> _Case:
        n = round((256 if self.gpu else 128) * self.scale ** (1 / 3))
        fields = [self._random(n, n, n) for _ in range(6)]
        corner = [field[-4:, -4:, -4:].read() for field in fields]
        yee_step(*fields)
        yee_step(*corner)
        assert_allclose(fields[0][-2:, -2:, -2:].read(), corner[0][2:, 2:, 2:], atol=1e-6)
        return n**3, lambda: yee_step(*fields)

    def fft(self) -> _Case:
        x = self._random((64 if self.gpu else 8) * self.scale, 2**20).astype(np.complex64) - 0.5
        assert_allclose(mc.fft.fft(x)[-1].read(), np.fft.fft(x[-1].read()), atol=0.01)
        return x.size, lambda: mc.fft.fft(x)

    def sort(self) -> _Case:
        x = self._random((2**24 if self.gpu else 2**21) * self.scale)
        assert_allclose(mc.sort(x)[::1000].mean().item(), 0.5, atol=0.01)
        assert bool((mc.diff(mc.sort(x)) >= 0).all())
        return x.size * math.log2(x.size), lambda: mc.sort(x)

    def matmul(self) -> _Case:
        n = round((32 if self.gpu else 8) * self.scale ** (1 / 3)) * 128
        a, b = self._random(n, n), self._random(n, n)
        assert_allclose((a @ b)[-1, -1].item(), a[-1].read() @ b[:, -1].read(), rtol=1e-4)
        return n**3, lambda: a @ b

    def attention(self) -> _Case:
        heads, length, dtype = (128, 2048, np.float16) if self.gpu else (8, 1024, np.float32)
        q = self._random(1, heads, round(length * self.scale**0.5 / 64) * 64, 128, dtype=dtype)

        def work() -> Any:
            return nn.scaled_dot_product_attention(q, q, q, is_causal=True)

        keys = q[0, -1].read().astype(np.float64)
        weights = np.exp(keys @ keys[-1] / 128**0.5)
        assert_allclose(work()[0, -1, -1].read(), weights @ keys / weights.sum(), rtol=5e-3)
        return q.shape[2] ** 2, work

    def conv2d(self) -> _Case:
        x = self._random((64 if self.gpu else 4) * self.scale, 64, 56, 56)
        filters = self._random(64, 64, 3, 3)
        expected = (x[-1, :, -3:, -3:].read() * filters[-1].read()).sum()
        assert_allclose(nn.conv2d(x, filters)[-1, -1, -1, -1].item(), expected, rtol=1e-3)
        return x.size, lambda: nn.conv2d(x, filters)

    def quantised_matvec(self) -> _Case:
        matrix, x = (
            self._random((32768 if self.gpu else 4096) * self.scale, 8192),
            self._random(8192),
        )
        weights = ops.Weights(ops.quantize(matrix, "Q8_0"), "Q8_0")
        assert_allclose(ops.matvec(weights, x)[-1].item(), matrix[-1].read() @ x.read(), rtol=0.01)
        return matrix.size, lambda: ops.matvec(weights, x)

    def msm(self) -> _Case:
        curve, count = zk.bn254, 2**20 if self.gpu else 2**14
        base = distinct_points(curve, count, self.device)
        points, scalars = (
            base.tile(self.scale),
            curve.Fr.powers(3**99, count * self.scale, self.device),
        )
        folded = scalars[:count]
        for start in range(count, len(scalars), count):
            folded = folded + scalars[start : start + count]
        assert curve.msm(scalars, points) == curve.msm(folded, base)
        return len(points), lambda: curve.msm(scalars, points)

    def ntt(self) -> _Case:
        field, power = zk.bn254.Fr, (22 if self.gpu else 18) + math.ceil(math.log2(self.scale))
        a, p = field.powers(3, 2**power, self.device), field.modulus
        assert field.ntt(a)[0] == (pow(3, 2**power, p) - 1) * pow(2, -1, p) % p
        return power * 2**power, lambda: field.ntt(a)

    def pairings(self) -> _Case:
        curve, count = zk.bls12_381, (4096 if self.gpu else 64) * self.scale
        g1, g2 = (group([group.generator], self.device) for group in (curve.g1, curve.g2))
        g1s, g2s = g1.tile(count) * 6, g2.tile(count)
        assert curve.pairing(g1s, g2s)[-1:] == curve.pairing(g1, g2) ** 6
        return count, lambda: curve.pairing(g1s, g2s)


def _costs(device: mc.Device, name: str, scale: int) -> tuple[float, float, int]:
    work, call = getattr(_Cases(device, scale), name)()
    device.synchronize()
    device.trim()
    elapsed = seconds(call, device.synchronize, repeats=3)
    return work, elapsed, device.memory().active + device.memory().cached


def measure(device: mc.Device) -> Iterator[Result]:
    for name in (name for name in vars(_Cases) if not name.startswith("_")):
        small, large = (_costs(device, name, scale) for scale in (1, 10))
        work, time, memory = (b / a for a, b in zip(small, large, strict=True))
        label = name.replace("_", " ")
        yield Result(f"{label}: time grows", time, "×", "the work", work, at_most=_NOISE)
        yield Result(f"{label}: memory grows", memory, "×", "the work", work, at_most=_NOISE)
