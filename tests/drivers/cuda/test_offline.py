"""The `nvrtc` device, which compiles for an H100 with no GPU."""

from pathlib import Path

import pytest

import metalcore as mc
import strict_msl
from metalcore import _core

TESTS = Path(__file__).parents[2]
SHADERS = [name for name in _core.builtin_shaders() if name.endswith(".metal")]


@pytest.fixture
def nvrtc():
    try:
        return mc.device("nvrtc")
    except mc.Error as absent:
        pytest.skip(str(absent))


def build_every_kernel(library):
    assert library.names
    for name in library.names:
        assert library[name].name == name


@pytest.mark.parametrize("shader", SHADERS)
def test_built_in_shader_compiles(nvrtc, shader, exhaustive):
    variants = strict_msl.variants(TESTS.parent / "cpp/shaders" / shader)
    for defines in variants if exhaustive else variants[:1]:
        build_every_kernel(nvrtc.compile(f"#include <metalcore/{shader}>\n", defines=defines))


def other_gpus():
    """Only tiles and 16-bit floats are given other source than an H100's, and only on 7.5."""
    for shader in SHADERS:
        tiled = shader in ("llm/matmul.metal", "attention/tiles.metal", "nn/im2col.metal")
        for capability in 75, 86, 89, 120:
            marks = () if tiled and capability in (75, 120) else pytest.mark.exhaustive
            yield pytest.param(shader, capability, marks=marks)


@pytest.mark.parametrize(("shader", "capability"), list(other_gpus()))
@pytest.mark.unposed
def test_built_in_shader_compiles_for_other_gpus(nvrtc, shader, capability):
    other = mc.device(f"nvrtc:{capability}")
    assert ("tensor_cores" in other.features) == (capability >= 80)
    defines = strict_msl.variants(TESTS.parent / "cpp/shaders" / shader)[0]
    build_every_kernel(other.compile(f"#include <metalcore/{shader}>\n", defines=defines))


@pytest.mark.parametrize("path", ["drivers/conformance.metal", "shaders/matrix/tile.metal"])
def test_conformance_kernels_compile(nvrtc, path):
    build_every_kernel(nvrtc.compile(TESTS / path))


def test_reflection_needs_no_gpu(nvrtc):
    kernel = nvrtc.compile("""
        [[max_total_threads_per_threadgroup(96)]]
        kernel void k(device const half3* x, constant float (&table)[20000], device float* y) {
          threadgroup float4 staged[20];
          staged[uint(y[1])] = table[uint(y[2])] + x[0].y;
          *y = staged[1].x;
        }""")["k"]
    assert [(p.name, p.scalar, p.size, p.writable) for p in kernel.parameters] == [
        ("x", "float16", 8, False),
        ("table", "float32", 80000, False),
        ("y", "float32", 4, True),
    ]
    assert (kernel.max_threads_per_threadgroup, kernel.static_threadgroup_memory) == (96, 320)


def test_errors_point_at_the_users_line(nvrtc):
    with pytest.raises(mc.CompileError, match=r"<source>:2\b.*error.*missing"):
        nvrtc.compile("kernel void k(device int* y) {\n  *y = missing;\n}")["k"]


def test_too_much_declared_threadgroup_memory_is_refused(nvrtc):
    source = "kernel void k(device int* y) { threadgroup int a[60000]; a[y[1]] = 1; *y = a[2]; }"
    with pytest.raises(mc.CompileError, match="240000 bytes of threadgroup memory"):
        nvrtc.compile(source)["k"]


def test_it_is_not_listed_and_refuses_to_allocate_or_run(nvrtc):
    assert nvrtc not in mc.devices()
    with pytest.raises(mc.Error, match="only compiles"):
        nvrtc.buffer(16)
    nvrtc.compile("kernel void k() {}")["k"](grid=1)
    with pytest.raises(mc.KernelError, match="only compiles"):
        nvrtc.synchronize()


def test_extra_options_reach_the_compiler(nvrtc, monkeypatch):
    monkeypatch.setenv("METALCORE_NVRTC_OPTIONS", "-lineinfo -Dfrom_options=1")
    assert nvrtc.compile("kernel void k(device int* x) { *x = from_options; }")["k"].name == "k"
