"""Every shader in the repository would build on macOS 14."""

import os
from pathlib import Path

import pytest

import strict_msl

ROOT = Path(__file__).parents[2]
SHADERS = ROOT / "cpp" / "shaders"
FILES = sorted(
    path
    for folder in (SHADERS, ROOT / "examples", ROOT / "bench")
    for path in folder.rglob("*.metal")
)


def test_there_are_shaders():
    assert FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_shader_passes(path, pytestconfig):
    for defines in strict_msl.variants(path):
        found = strict_msl.complaints(pytestconfig, path, defines, [SHADERS])
        hint = f"with {defines}:" if defines else "if it needs defines, add `// check: T=float N=4`"
        assert not found, "\n".join([hint, *found])


@pytest.mark.parametrize("header", sorted(path.name for path in SHADERS.glob("*.h")))
def test_public_header_passes_alone(header, pytestconfig):
    found = strict_msl.complaints(pytestconfig, f"#include <metalcore/{header}>")
    assert not found, "\n".join(found)


@pytest.mark.devices("metal")
def test_what_metalcore_compiles_for_metal_is_checked(device):
    device.builtin("probe/threadgroup.metal", "tree_sum", ONLY_HERE=1)
    device.compile("kernel void users_own(device float* x) {}")
    ((source, defines, _),) = strict_msl._pending
    assert "probe/threadgroup.metal" in source and defines == {"ONLY_HERE": "1"}


def test_apples_compiler_is_given_the_source_its_defines_and_the_shaders(tmp_path, monkeypatch):
    stand_in = tmp_path / "xcrun"  # It only preprocesses.
    stand_in.write_text('#!/bin/sh\nshift 6\nexec c++ -E -xc++ "$@"\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    source = "#include <metalcore/transfer/byte_range.h>\n#if N != 3\n#error not three\n#endif\n"
    assert strict_msl.apples_complaints(source, {"N": 3}) == []
    assert "not three" in strict_msl.apples_complaints(source, {"N": 4})[0]
