"""Vectors, matrices, geometry and packing, against NumPy."""

import numpy as np
import pytest

a, b, c, d = np.random.default_rng(0).standard_normal((4, 40, 4)).astype(np.float32)


def test_constructors_swizzles_and_operators(expect):
    table = {
        "a.wzyx": a[:, ::-1],
        "a.bgra.xxzw": a[:, [2, 2, 0, 3]],
        "float4(a.zw, 1, b[2])": np.c_[a[:, 2:], np.ones(40), b[:, 2]],
        "float4(b.x, a.xyz)": np.c_[b[:, 0], a[:, :3]],
        "(a + b).y": (a + b)[:, 1:2],
        "2 - a / b": 2 - a / b,
        "-a * 0.5h": -a / 2,
        "half4(a) * half4(b)": a.astype("f2") * b.astype("f2"),
        "half4(a) + 1": a.astype("f2") + np.float16(1),
        "int4(a * 9) % 4": np.fmod(np.trunc(a * 9), 4),
        "a < b || !(a < 0)": (a < b) | (a >= 0),
        "select(a, b, a > 0)": np.where(a > 0, b, a),
        "all(a > -1) + 2 * any(a > 1)": ((a > -1).all(1) + 2 * (a > 1).any(1))[:, None],
        "as_type<uchar4>(a.x)": a[:, :1].copy().view(np.uint8),
        "a.x > 0 ? a : 3": np.where(a[:, :1] > 0, a, 3),
    }
    expect(table, "float4", a=a, b=b)


def test_geometry(expect):
    u, v = a[:, :3], b[:, :3]
    length = np.linalg.norm(v, axis=1, keepdims=True)
    normal, incident = v / length, u / np.linalg.norm(u, axis=1, keepdims=True)
    cosine = (normal * incident).sum(1, keepdims=True)
    k = 1 - 1.44 * (1 - cosine**2)
    table = {
        "dot(u, v)": (u * v).sum(1, keepdims=True),
        "cross(u, v)": np.cross(u, v),
        "length(v)": length,
        "fast::length_squared(v)": length**2,
        "distance(u, v)": np.linalg.norm(u - v, axis=1, keepdims=True),
        "precise::normalize(v)": normal,
        "faceforward(v, u, v)": np.where(cosine < 0, v, -v),
        "reflect(normalize(u), normalize(v))": incident - 2 * cosine * normal,
        "refract(normalize(u), normalize(v), 1.2)": (k >= 0)
        * (1.2 * incident - (1.2 * cosine + abs(k) ** 0.5) * normal),
    }
    expect(table, "float3", 2e-5, u=u, v=v)


def test_matrices_are_made_of_columns(expect):
    m = np.stack([a, b, c, d], axis=2)
    table = {
        "float4x4(a, b, c, d) * d": np.einsum("nrc,nc->nr", m, d),
        "d * float4x4(a, b, c, d)": np.einsum("nr,nrc->nc", d, m),
        "(float4x4(a, b, c, d) * float2x4(c, d))[1]": np.einsum("nrc,nc->nr", m, d),
        "transpose(float4x4(a, b, c, d))[2]": m[:, 2],
        "determinant(float4x4(a, b, c, d))": np.linalg.det(m)[:, None],
        "determinant(float3x3(a.xyz, b.xyz, c.xyz))": np.linalg.det(m[:, :3, :3])[:, None],
        "(2 * float2x4(a, b) - float2x4(3))[1]": 2 * b - [0, 3, 0, 0],
        "float2x2(1, 2, 3, 4)[1].xyxy": [3, 4, 3, 4],
        "half2x4(float2x4(a, b))[1]": b.astype(np.float16),
    }
    expect(table, "float4", 2e-5, a=a, b=b, c=c, d=d)


def test_sizes_and_alignments_are_the_specifications(expect):
    layouts = {
        "bool3": (4, 4),
        "uchar2": (2, 2),
        "half3": (8, 8),
        "bfloat4": (8, 8),
        "float3": (16, 16),
        "long3": (32, 32),
        "packed_half3": (6, 2),
        "packed_float3": (12, 4),
        "float3x3": (48, 16),
        "half4x2": (16, 4),
        "atomic_uint": (4, 4),
        "array<short, 3>": (6, 2),
    }
    table = {f"sizeof({name}), alignof({name})": layout for name, layout in layouts.items()}
    expect(table, "int2", a=a)


def test_packing(expect):
    def pack(values, widths, signed=False):
        fields = np.rint(np.clip(values, -signed, 1) * (2 ** (np.array(widths) - signed) - 1))
        shifts = np.cumsum([0, *widths[:-1]])
        return (fields.astype(np.int64) % 2 ** np.array(widths) << shifts).sum(1)

    table = {
        "pack_float_to_unorm4x8(a)": pack(a, [8] * 4),
        "pack_float_to_snorm4x8(a)": pack(a, [8] * 4, True),
        "pack_float_to_snorm2x16(a.xy)": pack(a[:, :2], [16] * 2, True),
        "pack_half_to_unorm10a2(half4(a))": pack(a.astype("f2").astype("f4"), [10, 10, 10, 2]),
        "pack_float_to_unorm565(a.xyz)": pack(a[:, :3], [5, 6, 5]),
        "pack_float_to_srgb_unorm4x8(float4(0.5))": 0x80BCBCBC,
    }
    expect(table, "uint", a=a)


def test_unpacking(expect):
    words = np.arange(256, dtype=np.uint8).view(np.uint32)
    unit = words.view(np.uint8).reshape(-1, 4) / 255
    linear = np.where(unit <= 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)
    table = {
        "unpack_unorm4x8_to_float(w)": unit,
        "unpack_snorm4x8_to_half(w)": np.maximum(words.view("i1").reshape(-1, 4) / 127, -1).astype(
            "f2"
        ),
        "unpack_unorm2x16_to_float(w).xyxy": np.tile(words.view("u2").reshape(-1, 2) / 65535, 2),
        "unpack_unorm4x8_srgb_to_float(w)": np.c_[linear[:, :3], unit[:, 3]],
    }
    expect(table, "float4", 1e-6, w=words)


@pytest.mark.devices("cpu", "sanitizer")
@pytest.mark.parametrize("lanes", [8, 16])
def test_wide_vectors(device, lanes):
    x, y = 20 * a.ravel(), b.ravel()
    table = {
        "fma(x, y, 1)": x.astype(np.float64) * y + 1,
        "select(x, -y, x > y && y < 1)": np.where((x > y) & (y < 1), -y, x),
        "clamp(abs(x), 1, 9)": np.clip(abs(x), 1, 9),
        "V<half>(x) * V<half>(y)": x.astype("f2") * y.astype("f2"),
        "V<char>(x) >> 1": x.astype(np.int8) >> 1,
        "V<ushort>(V<int>(x))": x.astype(np.int32).astype(np.uint16),
        "sqrt(x * x)": abs(x),
    }
    body = "".join(f"out[{n} * count + i] = V<float>({text});" for n, text in enumerate(table))
    out = np.zeros((len(table), len(x)), np.float32)
    device.compile(f"""
        #include <metal_stdlib>
        using namespace metal;
        template <class T> using V = vec<T, {lanes}>;
        kernel void k(device const V<float>* a, device const V<float>* b, device V<float>* out,
                      uint i [[thread_position_in_grid]], uint count [[threads_per_grid]]) {{
          const V<float> x = a[i], y = b[i];
          {body}
        }}""")["k"](x, y, out, grid=len(x) // lanes)
    np.testing.assert_allclose(out, list(table.values()), rtol=2e-7)
