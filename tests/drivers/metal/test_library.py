"""What the driver makes of Metal's compiler and reflection."""

import numpy as np
import pytest

import metalcore as mc
from drivers.metal import scenarios

pytestmark = pytest.mark.devices("metal")

TYPES = """
#include <metal_stdlib>
using namespace metal;
using Shorts = short[6];
struct Pair { float a; int b; };
kernel void types(device const half3* halves, constant packed_float3& packed, device atomic_uint* counter,
                  constant float4x4& matrix, constant Shorts& shorts, constant Pair& pair,
                  device void* raw, constant uchar* bytes, device long2* longs, constant bool& flag) {
  atomic_fetch_add_explicit(counter, 1u, memory_order_relaxed);
}
"""


def test_reflection_describes_each_kind_of_parameter(device):
    found = [
        (p.name, p.space, p.reference, p.writable, p.scalar, p.lanes, p.size, p.alignment)
        for p in device.compile(TYPES)["types"].parameters
    ]
    # Sizes and alignments are the specification's, except that constant buffers need 4.
    assert found == [
        ("halves", "device", False, False, "float16", 3, 8, 8),
        ("packed", "constant", True, False, "float32", 3, 12, 4),
        ("counter", "device", False, True, "uint32", 1, 4, 4),
        ("matrix", "constant", True, False, "float32", 16, 64, 16),
        ("shorts", "constant", True, False, "int16", 6, 12, 4),
        ("pair", "constant", True, False, "struct", 1, 8, 4),
        ("raw", "device", False, True, "untyped", 1, 1, 1),
        ("bytes", "constant", False, False, "uint8", 1, 1, 4),
        ("longs", "device", False, True, "int64", 2, 16, 16),
        ("flag", "constant", True, False, "bool", 1, 1, 4),
    ]


@pytest.mark.parametrize(
    "otherwise",
    ['#error "beyond our front end"', "kernel void mix_in(device float* other) {}"],
    ids=["unreadable", "misread"],
)
def test_a_source_that_only_apple_reads_runs_on_reflection(device, simulator, otherwise):
    source = f'#ifdef METAL_SIMULATOR\n#include "scenarios.metal"\n#else\n{otherwise}\n#endif\n'
    library = device.compile(source, include_dirs=[scenarios.SOURCE.parent])
    assert sorted(library.names) == ["arithmetic", "mix_in", "weigh"]
    x, y = np.arange(4, dtype=np.uint32), np.ones(4, np.uint32)
    library["mix_in"](x, y, 7, grid=4)
    np.testing.assert_array_equal(y, x + 38)

    weigh = library.kernel("weigh", {"biased": False, 7: (1, 2, 3)})
    assert [p.name for p in weigh.parameters] == ["rows", "count", "out", "never_used", "scratch"]


def test_double_is_refused_at_its_line(device, tmp_path):
    path = tmp_path / "wide.metal"
    path.write_text("kernel void k(device float* x) {\n  double d = x[0];\n  x[0] = d;\n}\n")
    with pytest.raises(mc.CompileError, match=r"wide\.metal:2:.*'double' is not supported"):
        device.compile(path)["k"]


def test_the_simulator_limits_threads_and_flushes_denormals(device, simulator):
    kernel = device.compile(scenarios.SOURCE)["arithmetic"]
    values = np.array([0, 1, 1, 1e-40], np.float32)
    kernel(values, grid=1)
    assert values[3] == 0
    with pytest.raises(ValueError, match="1 to 448 threads"):
        kernel(values, grid=512, threadgroup=512)
