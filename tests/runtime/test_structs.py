import struct

import numpy as np
import pytest

from metalcore.runtime.structs import ShaderStruct, packing_of

SOURCE = """
#include <metal_stdlib>
using namespace metal;
constant constexpr int kCount = 3;
namespace inner {
struct Pair { uchar small; long large; short last; };
}
struct Mixed {
  enum : uint { kOther = 7 };
  bool flag;  // A comment; with a semicolon {
  inner::Pair pairs[2];
  int twice(int x) const thread { if (x) { return 2 * x; } return 0; }
  float3 point;
  half a, b;
  uint2 range;
  ushort counts[kCount];
};
kernel void unpack(constant Mixed& m, device float* out) {
  const float values[] = {float(m.flag), float(m.pairs[0].small), float(m.pairs[0].large),
      float(m.pairs[0].last), float(m.pairs[1].small), float(m.pairs[1].large),
      float(m.pairs[1].last), m.point.x, m.point.y, m.point.z, float(m.a), float(m.b),
      float(m.range.x), float(m.range.y), float(m.counts[0]), float(m.counts[1]),
      float(m.counts[2])};
  for (int i = 0; i < 17; ++i) out[i] = values[i];
}
"""


def test_a_kernel_finds_each_scalar_where_it_was_packed(device):
    packing, kernel = packing_of(SOURCE, "Mixed"), device.compile(SOURCE)["unpack"]
    assert packing.fields == ("flag", "pairs", "point", "a", "b", "range", "counts")
    assert packing.size == kernel.parameters[0].size
    out = np.zeros(17, np.float32)
    kernel(struct.pack(f"={packing.format}", *range(1, 18)), out, grid=1)
    assert out.tolist() == list(range(1, 18))


def test_fields_go_by_name_and_come_from_an_included_file():
    draw = ShaderStruct("random/stream.metal", "Draw")
    assert draw(number=2, seed=1) == draw.pack(1, 2) == np.array([1, 2], np.uint64).tobytes()
    with pytest.raises(TypeError, match=r"Draw: expected the fields \('seed', 'number'\)"):
        draw(seed=1)


@pytest.mark.parametrize(
    "member",
    ["device float* p;", "T value;", "int bits : 3;", "int a[N];", "\n#if A\nint a;\n#endif\n"],
)
def test_a_member_whose_place_is_not_plain_is_refused(member):
    with pytest.raises(ValueError):
        packing_of(f"struct S {{ {member} }};", "S")
