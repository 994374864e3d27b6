"""What `metalcore selftest` runs.

Each module here covers a family of built-in kernels. Its functions named `check_*` take a device
and compare with NumPy, raising on a mismatch; one may return a short figure for the report.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator

from metalcore.runtime import Device

Check = Callable[[Device], str | None]


class Unsupported(Exception):
    """The device lacks a feature that a check needs."""


def require(device: Device, *features: str) -> None:
    if missing := set(features) - device.features:
        raise Unsupported(f"no {', '.join(sorted(missing))}")


def checks() -> Iterator[tuple[str, Check]]:
    """Every check by name, the runtime's first."""
    families = [module.name for module in pkgutil.iter_modules(__path__)]
    for family in sorted(families, key=lambda name: name != "runtime"):
        module = importlib.import_module(f"{__name__}.{family}")
        for name, check in vars(module).items():
            if name.startswith("check_"):
                yield f"{family}: {name.removeprefix('check_').replace('_', ' ')}", check
