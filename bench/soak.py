"""Arrays, jit, gradients, networks, generation and MSM, each in a thread, with changing shapes and
under a tight memory limit.

It runs for $METALCORE_SOAK_SECONDS (600), and needs the `test` extra. $METALCORE_SOAK_MODEL names
another language model.
"""

import itertools
import os
import random
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import metalcore as mc
from bench import Result, optional
from bench.arrays import yee_step
from metalcore import nn, zk

SLOW = True
_HEADROOM = 48 << 20
"""What the threads may hold beyond the model. Their freed blocks would fill it within seconds."""

_Round = Callable[[int], None]
"""Does some work, of sizes drawn from a seed, and checks the answers."""


def _arrays(device: mc.Device) -> _Round:
    def run(seed: int) -> None:
        rng = np.random.default_rng(seed)
        expected = list(rng.standard_normal((6, *rng.integers(24, 56, 3))))
        fields: list[Any] = [mc.asarray(field, device=device) for field in expected]
        for _ in range(3):
            yee_step(*fields)
            yee_step(*expected)
        ours, theirs = fields[0], expected[0]
        assert_allclose(mc.sort(ours.reshape(-1)).read(), np.sort(theirs, None), atol=1e-12)
        assert_allclose((ours * ours).sum(axis=1).read(), (theirs * theirs).sum(axis=1))
        assert_allclose(mc.fft.fft(ours, 64).read(), np.fft.fft(theirs, 64), atol=1e-10)

    return run


def _jit(device: mc.Device) -> _Round:
    def relax(u: Any, rate: float) -> Any:
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        return (u * u).sum(axis=0)

    forms = mc.jit(relax), mc.jit(relax, pure=True)

    def run(seed: int) -> None:
        rng = np.random.default_rng(seed)
        expected, rate = rng.standard_normal(rng.integers(3, 400, 2)), rng.random() / 2
        u = mc.asarray(expected, device=device)
        for _ in range(4):
            assert_allclose(forms[seed % 2](u, rate).read(), relax(expected, rate))

    return run


def _gradients(device: mc.Device) -> _Round:
    @mc.grad
    def gradient(w: Any, x: Any) -> Any:
        return (mc.tanh(x @ w) ** 2).sum()

    def run(seed: int) -> None:
        rng = np.random.default_rng(seed)
        rows, depth, columns = rng.integers(20, 200, 3)
        w, x = rng.standard_normal((depth, columns)) / 8, rng.standard_normal((rows, depth))
        y = np.tanh(x @ w)
        got = gradient(mc.asarray(w, device=device), mc.asarray(x, device=device))
        assert_allclose(got.read(), x.T @ (2 * y * (1 - y * y)), atol=1e-10)

    return run


def _networks(device: mc.Device) -> _Round:
    torch = optional("torch")
    torch.set_num_threads(1)

    def network(f: Any, images: Any, filters: Any) -> Any:
        features = f.max_pool2d(f.relu(f.conv2d(images, filters, padding=1)), 2)
        tokens = f.layer_norm(features.reshape(-1, 2, 16, 32), (32,))
        return f.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True)

    def run(seed: int) -> None:
        rng = np.random.default_rng(seed)
        shapes = (rng.integers(1, 9), 16, 64, 16 * rng.integers(1, 5)), (32, 16, 3, 3)
        inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        ours = network(nn, *(mc.asarray(x, device=device) for x in inputs))
        theirs = network(torch.nn.functional, *map(torch.from_numpy, inputs))
        assert_allclose(ours.read(), theirs.numpy(), atol=2e-3)

    return run


def _generation(device: mc.Device) -> _Round:
    """The answers are the model's own, from before the other threads start."""
    name = os.environ.get("METALCORE_SOAK_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
    model = mc.llm.load(name, device, context=64, quantize="q8_0")

    def write(prompt: str) -> str:
        return "".join(model.generate(prompt, max_tokens=80, temperature=0, shift=True))

    prompts = ["The capital of France is", "def fibonacci(n):", "Once upon a time"]
    answers = [write(prompt) for prompt in prompts]

    def run(seed: int) -> None:
        assert write(prompts[seed % 3]) == answers[seed % 3]

    return run


def _msm(device: mc.Device) -> _Round:
    curve, reference = zk.bn254, optional("py_ecc.optimized_bn128")
    r, pick = curve.Fr.modulus, random.Random(0)
    logarithms = [pick.randrange(r) for _ in range(4096)]
    generators = curve.g1([curve.g1.generator], device).tile(len(logarithms))
    points = generators * curve.Fr.array(logarithms, device)

    def run(seed: int) -> None:
        pick = random.Random(seed)
        scalars = [pick.randrange(r) for _ in range(pick.randrange(1, len(logarithms)))]
        total = curve.msm(curve.Fr.array(scalars, device), points[: len(scalars)])
        logarithm = sum(a * b for a, b in zip(scalars, logarithms, strict=False)) % r
        x, y = reference.normalize(reference.multiply(reference.G1, logarithm))
        assert total.tolist() == [(int(x), int(y))]

    return run


def _repeat(run: _Round, stop: Event) -> int:
    for seed in itertools.count():
        if stop.is_set():
            break
        run(seed)
    return seed


def measure(device: mc.Device) -> Iterator[Result]:
    duration = float(os.environ.get("METALCORE_SOAK_SECONDS", 600))
    process = optional("psutil").Process()
    parts = {"generation": _generation, "arrays": _arrays, "jit": _jit, "gradients": _gradients}
    parts |= {"networks": _networks, "MSM": _msm}
    rounds = [prepare(device) for prepare in parts.values()]
    device.synchronize()
    unlimited, stop, samples = device.memory().limit, Event(), []
    device.set_memory_limit(device.memory().active + _HEADROOM)
    with ThreadPoolExecutor(len(rounds)) as pool:
        threads = [pool.submit(_repeat, run, stop) for run in rounds]
        try:
            end = time.monotonic() + duration
            while (
                time.monotonic() < end and not wait(threads, duration / 200, FIRST_EXCEPTION).done
            ):
                memory = device.memory()
                assert memory.active + memory.cached <= memory.limit
                sizes = process.memory_info().rss / 2**20, memory.active / 2**20
                # `gc.get_objects` would hold tuples that other threads are still filling.
                samples.append((*sizes, sys.getallocatedblocks()))
        finally:
            stop.set()
            device.set_memory_limit(unlimited)
    for name, thread in zip(parts, threads, strict=True):
        yield Result(f"{name}: right answers in {duration:g} s", thread.result(), "rounds")
    _, early, _, late = (np.median(part, axis=0) for part in np.array_split(samples, 4))
    units = {"resident memory": "MiB", "device memory": "MiB", "Python's objects": "blocks"}
    for (name, unit), value, before in zip(units.items(), late, early, strict=True):
        yield Result(
            f"{name}, last quarter", value, unit, "the second quarter", before, at_most=1.03
        )
