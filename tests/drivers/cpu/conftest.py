import importlib.util
import shutil
from pathlib import Path

import pytest


def _find(family):
    if family == "zig":
        package = importlib.util.find_spec("ziglang")
        return package and Path(package.origin).with_name("zig")
    names = [family] + [f"{family}-{version}" for version in range(22, 15, -1)]
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture(params=["g++", "clang++", "zig"])
def compiler(request, monkeypatch):
    """Makes the CPU driver use each family of compiler that is installed, and gives its name."""
    path = _find(request.param)
    if not path:
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("METALCORE_CXX", str(path))
    return request.param
