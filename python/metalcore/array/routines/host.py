"""Functions whose data is on the host by nature: text, files and Python's iterables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore.array.conversion import device_of
from metalcore.array.core import Array
from metalcore.array.creation import On, asarray
from metalcore.runtime.profile import host_work


def _read(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_read, value))
    if isinstance(value, dict):
        return {key: _read(item) for key, item in value.items()}
    return value.read() if isinstance(value, Array) else value


def reading(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, ("__name__", "__qualname__"))
    def call(*args: Any, **named: Any) -> Any:
        return function(*map(_read, args), **_read(named))

    del call.__wrapped__
    call.__doc__ = f"`numpy.{function.__name__}`, of a copy of each array on the host."
    return call


def _uploading(function: Callable[..., Any]) -> Callable[..., Array]:
    @functools.wraps(function, ("__name__", "__qualname__"))
    def call(*args: Any, device: On = None, **named: Any) -> Array:
        return asarray(function(*args, **named), device=device)

    del call.__wrapped__
    call.__doc__ = f"`numpy.{function.__name__}`, copied to `device`."
    return call


array2string, array_repr = reading(np.array2string), reading(np.array_repr)
array_str, savetxt = reading(np.array_str), reading(np.savetxt)
savez, savez_compressed = reading(np.savez), reading(np.savez_compressed)
common_type, min_scalar_type = reading(np.common_type), reading(np.min_scalar_type)
broadcast, ndenumerate = reading(np.broadcast), reading(np.ndenumerate)
frombuffer, fromfile = _uploading(np.frombuffer), _uploading(np.fromfile)
fromiter, fromstring = _uploading(np.fromiter), _uploading(np.fromstring)
genfromtxt, loadtxt = _uploading(np.genfromtxt), _uploading(np.loadtxt)


class vectorize(np.vectorize):
    """NumPy's. It calls a Python function for each element, on the host, with a copy each way."""

    def __call__(self, *args: Any, **named: Any) -> Any:
        if not callable(self.pyfunc):
            return super().__call__(*args, **named)  # As a decorator with options.
        device = device_of("vectorize", [*args, *named.values()])
        hosts, options = _read(args), _read(named)
        with host_work(device._handle, "vectorize"):
            made = super().__call__(*hosts, **options)
        upload = functools.partial(asarray, device=device)
        return tuple(map(upload, made)) if isinstance(made, tuple) else upload(made)


def _check_handling(name: str, handling: dict[str, Any]) -> None:
    if wrong := {k: v for k, v in handling.items() if v not in ("ignore", "warn", None)}:
        raise ValueError(
            f"{name}: expected 'ignore' or 'warn', as a device reports no floating-point errors, "
            f"got {wrong}. Test results with isfinite."
        )


def errstate(**handling: Any) -> np.errstate:
    """NumPy's, for what runs on the host. A device never warns, and cannot be made to raise."""
    _check_handling("errstate", handling)
    return np.errstate(**handling)


def seterr(all: Any = None, **handling: Any) -> Any:
    """As `errstate`, from now on. It gives the settings before."""
    _check_handling("seterr", {"all": all, **handling})
    return np.seterr(all, **handling)
