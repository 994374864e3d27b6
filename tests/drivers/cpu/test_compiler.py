"""Finding a C++ compiler, and not needing it twice."""

import shutil

import numpy as np
import pytest

import metalcore as mc

pytestmark = pytest.mark.devices("cpu")

SEVEN = """
out = np.zeros(1, np.int32)
device = mc.device("cpu", sanitize=False)
device.compile("kernel void k(device int* out) { out[0] = 7; }")["k"](out, grid=1)
assert out[0] == 7
"""


@pytest.fixture
def counted_compiler(tmp_path):
    """A compiler in an awkward path, and the file to which it adds a line each time it runs."""
    real = shutil.which("g++") or shutil.which("clang++")
    if not real:
        pytest.skip("neither g++ nor clang++ is installed")
    script = tmp_path / "my 'c++' $(x)"
    script.write_text(f'#!/bin/sh\necho >> "$0.runs"\nexec {real} "$@"\n')
    script.chmod(0o755)
    return script, tmp_path / f"{script.name}.runs"


def test_each_compiler_builds_loops_and_fibers(device, compiler):
    library = device.compile(
        """
        #include <metal_stdlib>
        using namespace metal;
        kernel void waves(device float* x, uint i [[thread_position_in_grid]]) { x[i] = sin(x[i]); }
        kernel void sums(device float* x, uint i [[thread_position_in_grid]]) {
          threadgroup float partial[2];
          partial[i / 32] = simd_sum(x[i]);
          threadgroup_barrier(mem_flags::mem_threadgroup);
          x[i] = partial[0] + partial[1];
        }""",
        defines={"COMPILER": compiler},
    )
    x = np.linspace(0, 3, 64, dtype=np.float32)
    expected = np.sin(x).sum()
    library["waves"](x, grid=64)
    library["sums"](x, grid=64, threadgroup=64)
    np.testing.assert_allclose(x, expected, rtol=1e-5)


def test_a_warm_start_runs_no_compiler_until_it_changes(
    device, run_python, tmp_path, counted_compiler
):
    script, runs = counted_compiler
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    settings = {
        "METALCORE_CXX": script,
        "METALCORE_CACHE_DIR": tmp_path / "cache",
        "TMPDIR": scratch,
    }
    run_python(SEVEN, **settings)
    cold = runs.read_text()
    run_python(SEVEN, **settings)
    assert runs.read_text() == cold
    script.write_text(script.read_text() + "# a new version\n")
    run_python(SEVEN, **settings)
    assert runs.read_text() == cold * 2
    assert not list(scratch.iterdir())


def test_folders_that_cannot_be_written_and_an_ignored_sigchld_do_no_harm(
    device, run_python, tmp_path
):
    (tmp_path / "file").touch()
    run_python(
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)" + SEVEN,
        METALCORE_CACHE_DIR=tmp_path / "file" / "cache",
        TMPDIR=tmp_path / "missing",
    )


@pytest.mark.parametrize(
    ("chosen", "message"),
    [("", "pip install ziglang"), ("no-such-c++", "METALCORE_CXX is 'no-such-c")],
)
def test_a_missing_compiler_is_explained(device, monkeypatch, tmp_path, chosen, message):
    for name in ("CXX", "METALCORE_ZIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("METALCORE_CXX", chosen)
    with pytest.raises(mc.CompileError, match=message):
        device.compile("kernel void never_built() {}")["never_built"]


def test_threadgroup_variables_are_counted_and_limited(device):
    source = """kernel void k(device float* out, uint i [[thread_position_in_grid]]) {
      threadgroup float a[COUNT];
      threadgroup half b[8];
      a[i] = out[0], b[i] = a[i], out[0] = b[i];
    }"""
    assert device.compile(source, defines={"COUNT": 8188})["k"].static_threadgroup_memory == 32768
    with pytest.raises(mc.CompileError, match=r"32772 bytes of threadgroup memory.* 32768"):
        device.compile(source, defines={"COUNT": 8189})["k"]


def test_kernels_hold_no_file_descriptors_and_never_swap(device, run_python):
    run_python(
        """
        import os
        device = mc.device("cpu", sanitize=False)
        before = len(os.listdir("/dev/fd"))
        kernels = [
            device.compile(f"kernel void k(device int* out) {{ out[0] = {n}; }}")["k"] for n in range(4)
        ]
        assert len(os.listdir("/dev/fd")) == before
        out = np.zeros(1, np.int32)
        for n, kernel in enumerate(kernels):
            kernel(out, grid=1)
            assert out[0] == n
        """
    )
