"""Compiled source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from metalcore import _core
from metalcore.runtime import arguments
from metalcore.runtime.kernel import Kernel

if TYPE_CHECKING:
    from metalcore.runtime.device import Device


class UnknownKernelError(KeyError, ValueError):
    """A name that a library does not have."""

    def __str__(self) -> str:
        return str(self.args[0])


class Origin(NamedTuple):
    """What a library was compiled from."""

    source: str | Path
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[Path, ...] = ()
    fast_math: bool = False


class Library:
    """The kernels of one source, from `Device.compile`.

    Each kernel is built when it is first asked for, and that is when errors in its body appear.
    """

    def __init__(self, device: Device, handle: _core.LibraryHandle, origin: Origin) -> None:
        self._origin = origin
        self.device = device
        self._handle = handle
        self._kernels: dict[str, Kernel] = {}

    @property
    def names(self) -> list[str]:
        """The kernels' host names."""
        return self._handle.names()

    def kernel(self, name: str, constants: Mapping[Any, object] | None = None) -> Kernel:
        """A kernel, specialised for function constants given by name or index."""
        if not isinstance(name, str):
            raise TypeError(f"kernel: expected a name, got {type(name).__name__}")
        values = []
        for key, value in (constants or {}).items():
            if not isinstance(key, str) and not (isinstance(key, int) and 0 <= key < 2**16):
                raise TypeError(
                    f"kernel '{name}': expected a constant's name or an index below 65536, got {key!r}"
                )
            values.append((key, arguments.inline(f"kernel '{name}', constant {key!r}", value)))
        try:
            kernel = Kernel(self._handle, name, values)
        except ValueError as error:
            if name in self:
                raise
            raise UnknownKernelError(*error.args) from None
        kernel.device = self.device
        kernel._code = self._origin, name, tuple(values)
        return kernel

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = self.kernel(name)
        return self._kernels[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __repr__(self) -> str:
        return f"<Library of {len(self.names)} kernels on {self.device.name}>"
