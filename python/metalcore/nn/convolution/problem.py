"""What the algorithms of `conv2d` are told, and what their estimates of time rest on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import Destination, Numbers, storing
from metalcore.graph.dtypes import DType
from metalcore.nn.window import Window
from metalcore.runtime import Buffer, Device, Kernel

Convolve = Callable[[Buffer, Buffer, Sequence[object]], None]
"""Takes the memory of the images and of the filters, and the kernel's `schedule.results`."""


class ConvProblem(NamedTuple):
    """No size is zero."""

    device: Device
    dtype: DType
    images: int
    groups: int
    channels: int
    """Of one group, as are the filters."""
    filters: int
    window: Window
    channels_last: bool
    """The layout of the result."""
    unrounded: bool = False
    epilogue: str = ""
    rival: int = 0
    """Which of the forms that give the same bits."""

    @property
    def numbers(self) -> Numbers:
        numbers = gemm.numbers_of(self.device, self.dtype)
        return numbers.unrounded if self.unrounded else numbers

    def last_kernel(self, shader: str, name: str, width: int = 1, **defines: object) -> Kernel:
        """The one that stores the results, `width` at a time."""
        defines |= self.numbers.defines()
        return storing(self.device, self.epilogue, shader, name, RESULT_WIDTH=width, **defines)

    @property
    def pixels(self) -> int:
        """Of the results, over all images."""
        return self.images * self.window.results

    @property
    def taps(self) -> int:
        return self.window.down.window * self.window.across.window

    @property
    def products(self) -> int:
        """The multiply-adds in the definition."""
        return self.pixels * self.groups * self.filters * self.channels * self.taps

    @property
    def destination(self) -> Destination:
        """The result as a matrix of pixels by filters for each group."""
        plane, filters = self.window.results, self.groups * self.filters
        if self.channels_last or plane == 1:
            to = Destination(self.filters if self.groups > 1 else 0, filters, 1)
        else:
            to = Destination(self.filters * plane, 1, plane, filters * plane, plane)
        return to._replace(batch_columns=self.filters)


class ConvRates(NamedTuple):
    """A nanosecond's worth of each kind of work, as `python -m bench nn` shows them."""

    float_products: float
    """Multiply-adds in a matrix product."""
    half_products: float
    loose_products: float
    """Multiply-adds whose operands each come from the cache."""
    bytes: float
    dispatches: float
    columns: int
    """A matrix product works on a multiple of this many."""


def rates(device: Device) -> ConvRates:
    units = device.limits.compute_units or 16
    if "gpu" not in device.features:
        return ConvRates(45 * units, 40 * units, 2 * units, 4 * units, 1 / 5000, 32)
    half = 800 if "tensor_cores" in device.features else 120
    return ConvRates(110 * units, half * units, 12 * units, 15 * units, 1 / 3000, 64)
