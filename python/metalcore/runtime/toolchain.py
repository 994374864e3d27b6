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
    """Sets each variable that the user has not, without importing the package.

    NVIDIA's libraries are listed newest first, and the driver takes the first that CUDA accepts.
    """
    for variable, (package, pattern) in _TOOLS.items():
        spec = None if variable in os.environ else find_spec(package)
        folders = (spec and spec.submodule_search_locations) or []
        found = [path for folder in folders for path in Path(folder).glob(pattern)]
        if found:
            found.sort(key=lambda path: path.name, reverse=True)
            os.environ[variable] = os.pathsep.join(
                map(str, found if package == "nvidia" else found[:1])
            )
