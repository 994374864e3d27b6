"""One pass of a transform over memory (see fft/pass.h), and the two shaders that can run it."""

import enum
import math
from functools import cache
from typing import Any, NamedTuple

from metalcore.array.fft import tables
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.structs import ShaderStruct

__all__ = ["Feature", "Pass", "PassLaunch", "Serial", "Threadgroups", "balanced", "engine_for"]

_SINGLE = ShaderStruct("fft/pass.h", "Pass", Real="float")
_DOUBLE = ShaderStruct("fft/pass.h", "Pass", Real="double")
# Less work than this takes a GPU about as long with any kernel, so it is not worth compiling one.
SPECIALISED_FROM = 2**15


class Feature(enum.IntFlag):
    TURNED = 1
    PADDED_SOURCE = 2
    REAL_SOURCE = 4
    HERMITIAN_SOURCE = 8
    WEIGHTED_SOURCE = 16
    CUT_TARGET = 32
    REAL_TARGET = 64
    WEIGHTED_TARGET = 128
    PAIRED_SOURCE = 256
    FOLDED_SOURCE = 512
    UNFOLDED_TARGET = 1024


class Pass(NamedTuple):
    """The shader's struct of that name, less what each engine decides."""

    scale: float
    outer_stride: int
    stride: int
    inner_stride: int
    lines: int
    inner: int
    lines_per_transform: int
    done: int
    length: int
    source_length: int
    target_length: int
    period: int
    features: Feature
    conjugate_source: bool
    conjugate_target: bool

    def packed(self, double: bool, split: int, radices: tuple[int, ...] = ()) -> bytes:
        unused = [0] * (12 - len(radices))
        return (_DOUBLE if double else _SINGLE).pack(*self, split, *radices, *unused)


class PassLaunch(NamedTuple):
    """A kernel, its arguments from `pass` up to the weights, and its sizes."""

    kernel: Kernel
    arguments: tuple[object, ...]
    sizes: dict[str, Any]


@cache
def _factors(n: int, count: int, most: int) -> tuple[int, ...] | None:
    if count == 1:
        return (n,) if n <= most else None
    for first in range(max(2, int(n ** (1 / count))), min(most, n) + 1):
        if n % first == 0 and (rest := _factors(n // first, count - 1, first)):
            return (first, *rest)
    return None


def balanced(n: int, most: int) -> tuple[int, ...]:
    """The fewest factors of `n` up to `most`, as equal as can be, the largest first."""
    return next(f for count in range(1, 33) if (f := _factors(n, count, most)))


def _tables(
    device: Device, double: bool, step: Pass, radices: tuple[int, ...], split: int
) -> tuple[Buffer, Buffer]:
    stages = tables.stages(device, double, radices)
    if step.done == 1:
        return stages, stages
    return stages, tables.turns(device, double, step.length, step.done, split)


class Serial(NamedTuple):
    """fft/serial.metal: one kernel for every length, in which a thread does whole lines."""

    device: Device
    double: bool
    lanes: int
    capacity: int
    largest_prime: int = 61

    def lengths(self, n: int, batch: int, strided: bool) -> tuple[int, ...]:
        # A second pass gives a lone transform lines enough to fill the lanes.
        return balanced(
            n, self.capacity if batch >= self.lanes else min(self.capacity, max(64, n - 1))
        )

    def launch(self, step: Pass) -> PassLaunch:
        found, rest = [], step.length
        for radix in (4, 2, *range(3, self.largest_prime + 1, 2)):
            while rest % radix == 0:
                found.append(radix)
                rest //= radix
        radices, split = tuple(found), math.isqrt(step.length)
        kernel = self.device.builtin(
            "fft/serial.metal",
            "fft_serial",
            REAL="f64" if self.double else "float",
            LANES=self.lanes,
            CAPACITY=self.capacity,
        )
        arguments = (
            step.packed(self.double, split, radices),
            *_tables(self.device, self.double, step, radices, split),
            tables.slots(self.device, radices),
        )
        return PassLaunch(kernel, arguments, {"grid": -(-step.lines // self.lanes)})


class Threadgroups(NamedTuple):
    """fft/threadgroup.metal: a kernel for each length, in which a threadgroup does a few lines."""

    device: Device
    double: bool
    largest_prime: int
    """Also the largest radix, and so the most points that a thread holds."""
    threads: int = 512
    run_bytes: int = 128
    """How much of adjacent lines a threadgroup tries to move at once."""

    @property
    def _real_bytes(self) -> int:
        return 8 if self.double else 4

    @property
    def _capacity(self) -> int:
        room = self.device.limits.max_threadgroup_memory // self._real_bytes
        return min(room, self.threads * self.largest_prime)

    def lengths(self, n: int, batch: int, strided: bool) -> tuple[int, ...]:
        if n <= self._capacity and not strided:
            return (n,)
        # Lines that are not contiguous go together, at least 32 bytes of each row.
        return balanced(n, self._capacity * self._real_bytes // 16)

    def launch(self, step: Pass) -> PassLaunch:
        length, many = step.length, step.lines_per_transform > 1
        line_step = (
            step.inner_stride if step.inner > 1 else step.stride if many else step.outer_stride
        )
        source_across = step.lines > 1 and abs(line_step) < abs(
            step.stride * step.lines_per_transform
        )
        target_across = step.inner > 1 or step.done > 1
        across = source_across or target_across

        # With one stage a thread would have a whole line, and neighbours would read far apart.
        most = self.largest_prime
        radices = balanced(length, most if across or length % 8 else min(most, max(8, length // 2)))
        threads = length // radices[0]
        lines = 1 << (max(1, 128 // threads) - 1).bit_length()
        if across:
            lines = max(lines, self.run_bytes // (2 * self._real_bytes))
        while lines * length > self._capacity:
            lines //= 2
        threads = min(threads, self.threads // lines)

        pitch = length + (length // 32 if length % 32 == 0 else 0)
        pitch += (max(1, 32 // lines) - pitch) % 32 if across else 0
        if lines * pitch * self._real_bytes > self.device.limits.max_threadgroup_memory:
            pitch = length
        kernel = self.device.builtin(
            "fft/threadgroup.metal",
            "fft_threadgroup",
            REAL="f64" if self.double else "float",
            LENGTH=length,
            RADICES=", ".join(map(str, radices)),
            THREADS=threads,
            LINES=lines,
            PITCH=pitch,
            FEATURES=int(step.features),
            SOURCE_ACROSS=source_across,
            TARGET_ACROSS=target_across,
        )
        split = length // radices[0]
        exchanges = len(radices) > 1 or Feature.UNFOLDED_TARGET in step.features
        memory = lines * pitch * self._real_bytes if exchanges else 16
        return PassLaunch(
            kernel,
            (
                step.packed(self.double, split),
                *_tables(self.device, self.double, step, radices, split),
            ),
            {
                "groups": -(-step.lines // lines),
                "threadgroup": lines * threads,
                "threadgroup_memory": -(-memory // 16) * 16,
            },
        )


def engine_for(device: Device, double: bool, n: int, batch: int) -> Serial | Threadgroups:
    """What runs `batch` transforms of `n` points best on this device."""
    emulated = double and "float64" not in device.features
    if "gpu" not in device.features:
        wide = "wide_vectors" in device.features and not emulated
        return Serial(device, double, (8 if double else 16) if wide else 1, 2048)
    if n == 1 or n * batch < SPECIALISED_FROM:
        return Serial(device, double, 1, 64)
    return Threadgroups(device, double, 8 if emulated else 16 if double else 32)
