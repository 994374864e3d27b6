"""`metalcore.fft`: Fourier transforms of any length, as in the Array API and NumPy."""

import numpy as _numpy

from metalcore.array.arguments import conform as _conform
from metalcore.array.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from metalcore.array.fft.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_conform(globals(), _numpy.fft)
