"""Devices, buffers and kernels."""

from metalcore._core import STATUS, CompileError, Error, FormatError, KernelError, OutOfMemoryError
from metalcore.runtime.arguments import Parameter
from metalcore.runtime.autotune import Tuned, autotune
from metalcore.runtime.buffer import Buffer
from metalcore.runtime.device import Counters, Device, Limits, MemoryStats, Telemetry
from metalcore.runtime.graph import Graph
from metalcore.runtime.kernel import Kernel
from metalcore.runtime.library import Library
from metalcore.runtime.profile import Profile, ProfileRecord
from metalcore.runtime.registry import device, devices, set_default_device
from metalcore.runtime.texture import Sampler, Texture

__all__ = [
    "STATUS",
    "Buffer",
    "CompileError",
    "Counters",
    "Device",
    "Error",
    "FormatError",
    "Graph",
    "Kernel",
    "KernelError",
    "Library",
    "Limits",
    "MemoryStats",
    "OutOfMemoryError",
    "Parameter",
    "Profile",
    "ProfileRecord",
    "Sampler",
    "Telemetry",
    "Texture",
    "Tuned",
    "autotune",
    "device",
    "devices",
    "set_default_device",
]
