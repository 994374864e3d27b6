"""The forms of the carry chains that the other tests' devices do not choose."""

import platform
import shutil
from pathlib import Path

import pytest

from metalcore import zk
from zk.oracle import edge_values

PRODUCTS = """
    import itertools
    from zk.oracle import edge_values
    for field in (mc.zk.bls12_381.Fr, mc.zk.bls12_381.Fq):
        pairs = list(itertools.product(edge_values(field.modulus), repeat=2))
        a, b = (field.array(column, "cpu") for column in zip(*pairs))
        assert (a * b + a - b).tolist() == [(x * y + x - y) % field.modulus for x, y in pairs]
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86-64's alternatives")
@pytest.mark.parametrize("compiler", ["g++ -mno-adx", "zig"], ids=["plain C++", "clang"])
@pytest.mark.unposed
def test_another_compiler_or_processor(run_python, compiler):
    if compiler == "zig":
        compiler = str(Path(pytest.importorskip("ziglang").__file__).with_name("zig"))
    elif not shutil.which("g++"):
        pytest.skip("there is no g++")
    path = f"    import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    run_python(path + PRODUCTS, METALCORE_CXX=compiler)


@pytest.mark.devices("cpu", "cuda")
def test_the_portable_form_reads_what_the_devices_own_wrote(device, monkeypatch):
    field = zk.bls12_381.Fq
    values = edge_values(field.modulus)
    a = field.array(values)
    built = device.counters().libraries
    monkeypatch.setenv("METALCORE_PORTABLE_LIMBS", "1")
    assert (a * a - a).tolist() == [(x * x - x) % field.modulus for x in values]
    assert device.counters().libraries == built + 1
