"""Tells the drivers about compilers and libraries that were installed as Python packages."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_TOOLS = {
    "METALCORE_ZIG": ("ziglang", "zig"),
    "METALCORE_NVRTC": ("nvidia", "*/lib/libnvrtc.so.*"),
    "METALCORE_CUBLAS": ("nvidia", "*/lib/libcublas.so.*"),
}


@cache
def announce() -> None:
    """Sets each variable that the user has not, without importing the package."""
    for variable, (package, pattern) in _TOOLS.items():
        spec = None if variable in os.environ else find_spec(package)
        folders = (spec and spec.submodule_search_locations) or []
        found = [path for folder in folders for path in Path(folder).glob(pattern)]
        if found:
            os.environ[variable] = str(max(found, key=lambda path: path.name))
