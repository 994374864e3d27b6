"""Runs the strict-MSL check on all that metalcore itself compiles for a `metal` or posed device.

That covers each instance of a built-in template, and each generated kernel, that a test reaches.
The simulator's compiler is our own, so without this nothing would refuse what Apple's does.
With `--apple-compiler`, on a Mac with Xcode, Apple's compiler takes each of them too.
"""

import importlib.util
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from metalcore.check import check
from metalcore.runtime.device import Device, macros

_COMPILE_FOR_USERS = ("metalcore.cli.run", "metalcore.runtime.autotune")
SHADERS = Path(__file__).parents[1] / "cpp" / "shaders"
_seen = set()
_pending = []


def variants(path):
    """The defines of each `// check: NAME=VALUE ...` line; for a file with no such line, none."""
    lines = re.findall(r"^// check: (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines] or [{}]


def apples_complaints(source, defines=None, include_dirs=()):
    """What `xcrun metal` says against a source, as macOS 14 compiles it; nothing if it passes."""
    text = f'#include "{source}"\n' if isinstance(source, Path) else source
    head = "".join(f"#define {name} {value}\n" for name, value in macros(defines).items())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "metalcore").symlink_to(SHADERS)
        Path(folder, "source.metal").write_text(head + text, encoding="utf-8")
        command = ["xcrun", "-sdk", "macosx", "metal", "-std=metal3.1", "-fno-fast-math", "-w"]
        command += [f"-I{each}" for each in (folder, *include_dirs)]
        command += ["-c", "source.metal", "-o", "source.air"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return [result.stderr or f"status {result.returncode}"] if result.returncode else []


def complaints(config, source, defines=None, include_dirs=()):
    found = [str(each) for each in check(source, defines=defines, include_dirs=include_dirs)]
    if config.getoption("--apple-compiler"):
        found += apples_complaints(source, defines, include_dirs)
    return found


def pytest_addoption(parser):
    parser.addoption(
        "--apple-compiler",
        action="store_true",
        help="also give `xcrun metal` each shader that is checked",
    )


def _is_ours(module):
    return module.startswith("metalcore.") and module not in _COMPILE_FOR_USERS


def pytest_configure(config):
    if importlib.util.find_spec("clang") is None:
        return
    compile_ = Device.compile

    def compile_and_note(self, source, *, defines=None, include_dirs=(), **options):
        library = compile_(self, source, defines=defines, include_dirs=include_dirs, **options)
        for_a_mac = self.driver == "metal" or "apple_pose" in self.features
        if for_a_mac and _is_ours(sys._getframe(1).f_globals.get("__name__", "")):
            key = source, tuple(sorted(macros(defines).items()))
            if key not in _seen:
                _seen.add(key)
                _pending.append((source, macros(defines), include_dirs))
        return library

    patch = pytest.MonkeyPatch()
    patch.setattr(Device, "compile", compile_and_note)
    config.add_cleanup(patch.undo)


@pytest.fixture(autouse=True)
def _sources_for_metal_pass_the_check(pytestconfig):
    yield
    reports = []
    while _pending:
        source, defines, include_dirs = _pending.pop()
        if found := complaints(pytestconfig, source, defines, include_dirs):
            reports += [f"with {defines}:\n{source}", *found]
    if reports:
        pytest.fail("\n".join(["Apple's compiler would refuse this,", *reports]), pytrace=False)
