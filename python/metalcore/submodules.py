"""Lets `from metalcore.linalg import norm` work where `from numpy.linalg import norm` does."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOMES = {
    **{name: f"metalcore.array.{name}" for name in ("fft", "linalg", "random", "special")},
    **{name: f"numpy.{name}" for name in ("exceptions", "polynomial", "typing")},
    "emath": "metalcore.array.routines.lib.scimath",
    "testing": "metalcore.array.routines.testing",
    "lib": "metalcore.array.routines.lib",
}


def _home(name: str) -> str | None:
    package, first, *rest = *name.split("."), ""
    if package != "metalcore" or first not in _HOMES:
        return None
    return ".".join([_HOMES[first], *rest[:-1]])


class AliasImporter:
    """A finder and loader that gives a module a second name."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _home(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_home(module.__name__) or "")
