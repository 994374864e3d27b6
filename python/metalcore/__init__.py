"""Write a Metal kernel once; run it on an Apple GPU, any CPU or an NVIDIA GPU."""

import importlib as _importlib
import typing as _typing

from metalcore import runtime
from metalcore.runtime import *  # noqa: F403

# Every layer reaches `_core` through this package, so it names none of them in a plain import.
_exports = _importlib.import_module("metalcore.array.exports")

__version__ = "0.1.0"
__all__ = [*runtime.__all__, *_exports.NAMESPACES, *(n for n in _exports.HOMES if n[0] != "_")]

_PACKAGES = ("integrations", "llm", "nn", "zk")


def __getattr__(name: str) -> _typing.Any:
    """Arrays, and the packages above them, load on first use."""
    found = (
        _importlib.import_module(f"metalcore.{name}") if name in _PACKAGES else _exports.find(name)
    )
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *_exports.HOMES, *_exports.NAMESPACES, *_PACKAGES})
