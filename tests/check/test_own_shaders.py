"""Every shader in the repository would build on macOS 14."""

from pathlib import Path

import pytest

import strict_msl
from metalcore.check import check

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
def test_shader_passes(path):
    for defines in strict_msl.variants(path):
        found = check(path, defines=defines, include_dirs=[SHADERS])
        hint = f"with {defines}:" if defines else "if it needs defines, add `// check: T=float N=4`"
        assert not found, "\n".join([hint, *map(str, found)])


@pytest.mark.parametrize("header", sorted(path.name for path in SHADERS.glob("*.h")))
def test_public_header_passes_alone(header):
    found = check(f"#include <metalcore/{header}>")
    assert not found, "\n".join(map(str, found))


@pytest.mark.devices("metal")
def test_what_metalcore_compiles_for_metal_is_checked(device):
    device.builtin("probe/threadgroup.metal", "tree_sum", ONLY_HERE=1)
    device.compile("kernel void users_own(device float* x) {}")
    ((source, defines, _),) = strict_msl._pending
    assert "probe/threadgroup.metal" in source and defines == {"ONLY_HERE": "1"}
