"""A strict stand-in for Metal, on which the real Metal driver runs on Linux. See docs/drivers.md.

With $METALCORE_DRIVER_PLUGIN set to `plugin()`, `mc.device("metal")` is the simulated device. The
other functions control the simulator of this process.
"""

import ctypes
import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from .build import Unavailable, build

__all__ = [
    "Model",
    "Unavailable",
    "inject",
    "live_objects",
    "methods",
    "modelled",
    "paused",
    "plugin",
    "remapped_bytes",
    "report_to",
    "resident_bytes",
]

_FAULTS = ("allocation", "compilation", "timeout")


@functools.cache
def plugin() -> Path:
    """The simulator's library, built if it is not cached. Raises Unavailable."""
    return build()


@functools.cache
def _controls() -> ctypes.CDLL:
    import metalcore  # noqa: F401  (It loads the core, which the plugin needs.)

    library = ctypes.CDLL(os.environ["METALCORE_DRIVER_PLUGIN"])
    library.simulator_live_objects.restype = ctypes.c_long
    library.simulator_resident_bytes.restype = ctypes.c_long
    library.simulator_remapped_bytes.restype = ctypes.c_long
    library.simulator_longest.restype = ctypes.c_double
    library.simulator_counts.restype = ctypes.c_char_p
    library.simulator_methods.restype = ctypes.c_char_p
    return library


def inject(fault: Literal["allocation", "compilation", "timeout"], count: int = 1) -> None:
    """Makes the next `count` buffers, compilations or compute passes fail. 0 stops it."""
    _controls().simulator_inject(_FAULTS.index(fault), count)


@contextmanager
def paused() -> Iterator[None]:
    """Holds committed work back, and then runs all of it in the worst order allowed."""
    _controls().simulator_set_paused(True)
    try:
        yield
    finally:
        _controls().simulator_set_paused(False)


class Model:
    """What the GPU has done since `modelled` began. Wait for the device before you ask."""

    def _counts(self, column: int) -> dict[str, int]:
        rows = map(str.split, _controls().simulator_counts().decode().splitlines())
        return {row[0]: int(row[column]) for row in rows}

    @property
    def threads(self) -> dict[str, int]:
        return self._counts(1)

    @property
    def dispatches(self) -> dict[str, int]:
        return self._counts(2)

    @property
    def longest(self) -> float:
        """The modelled seconds of the longest command buffer. The watchdog allows half a second."""
        return _controls().simulator_longest()


@contextmanager
def modelled(seconds_per_thread: Mapping[str, float], *, execute: bool = True) -> Iterator[Model]:
    """Gives the named kernels a time, which the watchdog sees and command buffers report.

    Without `execute` no kernel runs, so work of any size takes none of the host's time.
    """
    _controls().simulator_reset_model(not execute)
    for name, seconds in seconds_per_thread.items():
        _controls().simulator_price(name.encode(), ctypes.c_double(seconds), execute)
    try:
        yield Model()
    finally:
        _controls().simulator_reset_model(False)


def remapped_bytes() -> int:
    """The bytes that had to be made resident again, after a second with no use and no request."""
    return _controls().simulator_remapped_bytes()


def live_objects() -> int:
    """Objective-C objects that are alive once the GPU is idle."""
    return _controls().simulator_live_objects()


def resident_bytes() -> int:
    """The bytes in residency sets."""
    return _controls().simulator_resident_bytes()


def report_to(descriptor: int) -> None:
    """Sends reports to a file as well as to stderr, which pytest swallows in a process that aborts."""
    _controls().simulator_report_to(descriptor)


def methods() -> list[tuple[str, str, list[str]]]:
    """Each instance method: class, selector, and the encodings of its result and arguments."""
    lines = _controls().simulator_methods().decode().splitlines()
    return [(name, selector, types) for name, selector, *types in map(str.split, lines)]
