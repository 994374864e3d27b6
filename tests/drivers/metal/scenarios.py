"""Work that must come out right on every Metal device, in both orderings.

A process has one pose and one ordering, so tests run these in new interpreters too.
"""

from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np

import metal_simulator

SOURCE = Path(__file__).with_suffix(".metal")
WORDS = 64


class Mirrored:
    """A buffer, and what NumPy says that it must hold."""

    def __init__(self, device, rng, storage="private"):
        self.expected = rng.integers(0, 256, 4 * WORDS, np.uint8)
        self.buffer = device.buffer(self.expected.tobytes(), storage=storage)

    def check(self, context):
        np.testing.assert_array_equal(self.buffer.read(), self.expected, err_msg=str(context))


def dispatch(device, source, target, salt, start=0, to=0, size=4 * WORDS):
    start, to, size = start // 4 * 4, to // 4 * 4, max(size // 4 * 4, 4)
    x, y = source.buffer.slice(start, size), target.buffer.slice(to, size)
    device.compile(SOURCE)["mix_in"](x, y, salt, grid=size // 4, threadgroup=1)
    words = target.expected[to : to + size].view(np.uint32)
    words[:] = words * 31 + source.expected[start : start + size].view(np.uint32) + salt


def copy(device, source, target, salt, start=0, to=0, size=4 * WORDS):
    source.buffer.slice(start, size).copy_to(target.buffer.slice(to, size))
    target.expected[to : to + size] = source.expected[start : start + size]


def fill(device, source, target, salt, start=0, to=0, size=4 * WORDS):
    target.buffer.slice(to, size).fill(salt)
    target.expected[to : to + size] = salt


def unaligned_copy(*arguments):
    copy(*arguments, start=3, to=1, size=4 * WORDS - 6)


def unaligned_fill(*arguments):
    fill(*arguments, to=2, size=4 * WORDS - 3)


def hazards(device):
    """Each pair of commands in each kind of hazard, in one command buffer and in two."""
    rng = np.random.default_rng(1)
    commands = (dispatch, copy, fill, unaligned_copy, unaligned_fill)
    # The first command reads buffer 0 and writes buffer 1.
    kinds = {"read after write": (1, 2), "write after read": (2, 0), "write after write": (2, 1)}
    simulated = "Simulated" in device.name
    for first, second, kind, together in product(commands, commands, kinds, (True, False)):
        buffers = [Mirrored(device, rng) for _ in range(3)]
        device.synchronize()
        with (
            device.record()
            if together
            else metal_simulator.paused()
            if simulated
            else nullcontext() as graph
        ):
            first(device, buffers[0], buffers[1], 5)
            if not together:
                device.flush()
            second(device, *(buffers[i] for i in kinds[kind]), 9)
            if not together:
                device.flush()
        if together:
            graph.replay()
        for buffer in buffers:
            buffer.check((first.__name__, second.__name__, kind, together))


def random_mix(device, seed=2):
    """Random commands on overlapping byte ranges: queued, recorded and timed."""
    rng = np.random.default_rng(seed)
    buffers = [Mirrored(device, rng, storage) for storage in ("private", "shared") * 3]
    for context in (nullcontext, device.record, device.profile) * 3:
        with context() as made:
            for _ in range(300):
                source, target = (buffers[i] for i in rng.choice(len(buffers), 2, replace=False))
                size = int(rng.integers(1, 2 * WORDS))
                start, to = (int(n) for n in rng.integers(0, 4 * WORDS - size - 3, 2))
                if rng.random() < 0.5:
                    start, to, size = start // 4 * 4, to // 4 * 4, (size + 3) // 4 * 4
                command = (dispatch, dispatch, copy, fill)[rng.integers(4)]
                command(device, source, target, int(rng.integers(256)), start, to, size)
        if context == device.record:
            made.replay()
        for buffer in buffers:
            buffer.check((seed, context))


def arguments(device):
    """Order, constants, and unused, switched-off and empty parameters."""
    library = device.compile(SOURCE)
    assert library.names == ["mix_in", "weigh", "arithmetic"]
    rows = np.arange(32, dtype=np.float32).reshape(8, 4)
    launch = {"grid": 8, "threadgroup": 8, "threadgroup_memory": [0, 0, 32]}
    for biased in (True, False):
        weigh = library.kernel("weigh", {"biased": biased, "weights": (1, 2, 3)})
        names = ["out", "never_used", "bias", "rows", "count", "scratch"]
        assert [p.name for p in weigh.parameters] == [n for n in names if biased or n != "bias"]
        bias = [0.5] if biased else []
        out = np.zeros(8, np.float32)
        weigh(out, 0, *bias, rows, 8, **launch)
        np.testing.assert_array_equal(out, rows[:, :3] @ [1, 2, 3] + sum(bias))

    end = device.buffer(4096, pooled=False).slice(4096, 0)
    weigh(device.buffer(0), 0, end, 0, **launch | {"threadgroup_memory": [0, 0, 0]})
    device.synchronize()


def safe_math(device):
    values = np.array([0, 1, 1, 2], np.float32)
    device.compile(SOURCE)["arithmetic"](values, grid=1)
    assert values[0] == 1


def everything(device):
    for scenario in (hazards, random_mix, arguments, safe_math):
        scenario(device)
