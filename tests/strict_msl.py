"""Runs the strict-MSL check on all that metalcore itself compiles for the `metal` device.

That covers each instance of a built-in template, and each generated kernel, that a test reaches.
The simulator's compiler is our own, so without this nothing would refuse what Apple's does.
"""

import importlib.util
import re
import shlex
import sys

import pytest

from metalcore.check import check
from metalcore.runtime.device import Device, macros

_COMPILE_FOR_USERS = ("metalcore.cli.run", "metalcore.runtime.autotune")
_seen = set()
_pending = []


def variants(path):
    """The defines of each `// check: NAME=VALUE ...` line; for a file with no such line, none."""
    lines = re.findall(r"^// check: (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [dict(word.split("=", 1) for word in shlex.split(line)) for line in lines] or [{}]


def _is_ours(module):
    return module.startswith("metalcore.") and module not in _COMPILE_FOR_USERS


def pytest_configure(config):
    if importlib.util.find_spec("clang") is None:
        return
    compile_ = Device.compile

    def compile_and_note(self, source, *, defines=None, include_dirs=(), **options):
        library = compile_(self, source, defines=defines, include_dirs=include_dirs, **options)
        if self.driver == "metal" and _is_ours(sys._getframe(1).f_globals.get("__name__", "")):
            key = source, tuple(sorted(macros(defines).items()))
            if key not in _seen:
                _seen.add(key)
                _pending.append((source, macros(defines), include_dirs))
        return library

    patch = pytest.MonkeyPatch()
    patch.setattr(Device, "compile", compile_and_note)
    config.add_cleanup(patch.undo)


@pytest.fixture(autouse=True)
def _sources_for_metal_pass_the_check():
    yield
    reports = []
    while _pending:
        source, defines, include_dirs = _pending.pop()
        if found := check(source, defines=defines, include_dirs=include_dirs):
            reports += [f"with {defines}:\n{source}", *map(str, found)]
    if reports:
        pytest.fail("\n".join(["Apple's compiler would refuse this,", *reports]), pytrace=False)
