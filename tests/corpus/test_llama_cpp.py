"""llama.cpp's kernels, unmodified, against NumPy. Grids and scratch sizes follow its host code."""

import re

import numpy as np
import pytest

import metalcore as mc
from corpus import sweep

pytestmark = pytest.mark.usefixtures("llama_cpp")

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


@pytest.fixture
def run(device, llama_cpp):
    """Runs a kernel on an argument struct, given as its fields, and on arrays as raw bytes."""
    header = (llama_cpp.kernels.parent / "ggml-metal-impl.h").read_text()

    def struct(name, values):
        body = re.search(r"\{([^{}]*)\}\s*" + name + ";", header)[1]
        fields = [
            (field, {"float": "f4"}.get(kind, kind.removesuffix("_t")), (int(n),) if n else ())
            for kind, field, n in re.findall(r"^\s*(\w+)\s+(\w+)(?:\[(\d+)\])?;", body, re.M)
        ]
        record = np.zeros((), np.dtype(fields, align=True))
        for field, value in values.items():
            record[field] = value
        return record.tobytes()

    def run(file, name, family, fields, inputs, like, constants=None, after=(), **launch):
        kernel = sweep.library(device, llama_cpp.kernels / f"{file}.metal").kernel(name, constants)
        arguments = struct(f"ggml_metal_kargs_{family}", fields)
        if all(parameter.space != "threadgroup" for parameter in kernel.parameters):
            launch.pop("threadgroup_memory", None)
        buffers = {id(array): raw(array) for array in inputs}
        out = raw(np.full_like(like, 77))
        kernel(
            arguments, *(buffers[id(array)] for array in inputs), out, *map(raw, after), **launch
        )
        return out.read().view(like.dtype).reshape(like.shape)

    def raw(array):
        buffer = device.buffer(array.nbytes)
        buffer.write(np.ascontiguousarray(array).view(np.uint8))
        return buffer

    return run


def strides(array, *names):
    """Byte strides by field name. ggml counts axes from the fastest."""
    steps = [*array.strides[::-1], *[array.nbytes] * 4]
    return {name: step for name, step in zip(names, steps, strict=False) if name}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def quantized(kind, rows, width):
    """Random blocks of a GGUF format, and the numbers that its specification says they hold."""
    shape = rows, width // 32
    scale = rng.uniform(0.01, 0.1, (*shape, 1)).astype(np.float16)
    if kind == "q8_0":
        values = rng.integers(-127, 128, (*shape, 32)).astype(np.int8)
        parts = [values.view(np.uint8)]
    else:
        middle = {"q4_0": 8, "q5_0": 16}[kind]
        codes = rng.integers(0, 2 * middle, (*shape, 32)).astype(np.uint8)
        parts = [np.packbits(codes >> 4, axis=-1, bitorder="little")] * (kind == "q5_0")
        parts.append(codes[..., :16] & 15 | codes[..., 16:] << 4)
        values = codes.astype(np.int8) - middle
    blocks = np.concatenate([scale.view(np.uint8), *parts], axis=-1).reshape(rows, -1)
    return blocks, (scale.astype(np.float32) * values).reshape(rows, width)


@pytest.mark.parametrize(("kind", "rows_a_group"), [("q4_0", 8), ("q5_0", 8), ("q8_0", 2)])
def test_quantized_mat_vec(run, kind, rows_a_group):
    blocks, weights = quantized(kind, 24, 32 * 37)
    x = normal(3, weights.shape[1])
    expected = x @ weights.T
    fields = {"ne00": x.shape[1], "ne01": 24, "ne0": 24, "ne1": 3}
    fields |= strides(blocks, "", "nb01") | strides(x, "nb10", "nb11")
    constants = {f"FC_mul_mv_{name}": 1 for name in ("ne12", "r2", "r3")} | {"FC_mul_mv_nsg": 2}
    launch = {"groups": (24 // rows_a_group, 3), "threadgroup": (32, 2), "threadgroup_memory": 256}
    name = f"kernel_mul_mv_{kind}_f32"
    got = run("mul_mv", name, "mul_mv", fields, [blocks, x], expected, constants, **launch)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-3)


OTHER_FORMATS = "q4_1 q5_1 q2_K q3_K q5_K q6_K iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs mxfp4 tq2_0"


@pytest.mark.parametrize(
    "kind",
    ["q4_K", *(pytest.param(k, marks=pytest.mark.exhaustive) for k in OTHER_FORMATS.split())],
)
def test_every_format_against_the_gguf_package(run, llama_cpp, kind):
    gguf = pytest.importorskip("gguf")
    format = gguf.GGMLQuantizationType[kind.upper()]
    count, size = gguf.GGML_QUANT_SIZES[format]
    rows, width = 32, 768
    candidates = rng.integers(0, 256, (60 * rows * width // count, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = abs(gguf.dequantize(candidates, format)).max(1)
    blocks = candidates[(largest > 0.01) & (largest < 100)][: rows * width // count].reshape(
        rows, -1
    )
    weights, x = gguf.dequantize(blocks, format), normal(2, width)

    fields = {"ne00t": width // 16, "ne10": rows, "nb10": 4, "nb1": 4 * width} | strides(
        blocks, "", "nb01"
    )
    inputs, launch = [blocks, np.arange(rows, dtype=np.int32)], {"groups": rows, "threadgroup": 64}
    got = run("quantize", f"kernel_get_rows_{kind}", "get_rows", fields, inputs, weights, **launch)
    np.testing.assert_allclose(got, weights, rtol=2e-3, atol=0.05)

    header = (llama_cpp.kernels.parent / "ggml-metal-impl.h").read_text()
    rows_a_group = 2 * int(re.search(rf"N_R0_{kind.upper()} +(\d+)", header)[1])
    fields = {"ne00": width, "ne01": rows, "ne0": rows, "ne1": 2, "nb00": size}
    fields |= strides(blocks, "", "nb01") | strides(x, "nb10", "nb11")
    constants = {f"FC_mul_mv_{name}": 1 for name in ("ne12", "r2", "r3")}
    constants |= {"FC_mul_mv_nsg": 2, "FC_mul_mv_split": False}
    name, expected = f"kernel_mul_mv_{kind}_f32", x @ weights.T
    launch = {
        "groups": (rows // rows_a_group, 2),
        "threadgroup": (32, 2),
        "threadgroup_memory": 8192,
    }
    got = run("mul_mv", name, "mul_mv", fields, [blocks, x], expected, constants, **launch)
    np.testing.assert_allclose(got, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("kind", ["f16", "q4_0"])
def test_simdgroup_matrix_mat_mul(run, kind):
    rows, depth, count = 101, 96, 45
    stored, weights = (
        quantized(kind, rows, depth) if kind != "f16" else [normal(rows, depth, dtype="f2")] * 2
    )
    x = normal(count, depth)
    expected = x @ weights.astype(np.float32).T
    fields = {"ne00": depth, "ne0": rows, "ne1": count}
    fields |= strides(stored, "", "nb01") | strides(x, "nb10", "nb11")
    constants = {f"FC_mul_mm_{name}": 1 for name in ("bc_out", "ne12", "r2", "r3")}
    constants["FC_mul_mm_bc_inp"] = False
    launch = {"groups": (2, 2), "threadgroup": 128, "threadgroup_memory": 8192}
    name = f"kernel_mul_mm_{kind}_f32"
    got = run("mul_mm", name, "mul_mm", fields, [stored, x], expected, constants, **launch)
    np.testing.assert_allclose(got, expected, atol=0.02)


@pytest.mark.parametrize("name", ["kernel_soft_max_f16", "kernel_soft_max_f16_4"])
def test_soft_max_with_a_mask(run, name):
    x = 4 * normal(5, 1000)
    mask = np.where(rng.random(x.shape) < 0.3, -np.inf, 0).astype(np.float16)
    expected = softmax(0.5 * x + mask)
    fields = {"ne00": 1000, "ne12": 1, "ne13": 1, "scale": 0.5}
    fields |= strides(x, "", "nb01") | strides(x, "", "nb1") | strides(mask, "", "nb11")
    launch = {"groups": 5, "threadgroup": 128, "threadgroup_memory": 128}
    got = run("softmax", name, "soft_max", fields, [x, mask, x], expected, **launch)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("kind", ["rms_norm", "norm"])
def test_normalisation_fused_with_gain_and_bias(run, kind):
    x, gain, bias = normal(4, 520) + 1, normal(520), normal(520)
    centred = x - x.mean(-1, keepdims=True) * (kind == "norm")
    expected = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-3) * gain + bias
    fields = {"ne00": 520, "ne00_t": 130, "eps": 1e-3, "nef1": 1, "nef2": 1, "nef3": 1}
    fields |= {"nb1": x.strides[0], "nbf1": x.strides[0]}
    launch = {"groups": 4, "threadgroup": 96, "threadgroup_memory": 128}
    name, constants = f"kernel_{kind}_mul_add_f32_4", {"FC_norm_use_scale": False}
    got = run("norm", name, "norm", fields, [x, gain, bias], expected, constants, **launch)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["norm", "neox"])
def test_rope(run, kind):
    x, positions = normal(3, 4, 64), np.array([0, 7, 150], np.int32)
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2])
        if kind == "norm"
        else (np.s_[..., :32], np.s_[..., 32:])
    )
    angles = positions[:, None, None] * 1e4 ** (-np.arange(32) / 32)
    turned = (x[first] + 1j * x[second]) * np.exp(1j * angles)
    expected = np.empty_like(x)
    expected[first], expected[second] = turned.real, turned.imag
    fields = {"ne0": 64, "n_dims": 64, "n_ctx_orig": 4096, "freq_base": 1e4, "freq_scale": 1}
    fields |= {"attn_factor": 1, "beta_fast": 32, "beta_slow": 1}
    fields |= strides(x, "nb00", "nb01", "nb02") | strides(x, "nb0", "nb1", "nb2")
    name, constants = f"kernel_rope_{kind}_f32", {"FC_rope_is_back": False}
    launch = {"groups": (4, 3), "threadgroup": 32}
    got = run("rope", name, "rope", fields, [x, positions, x], expected, constants, **launch)
    np.testing.assert_allclose(got, expected, atol=2e-4)


@pytest.mark.parametrize("kind", ["f16", "q8_0", "vec_f16"])
def test_flash_attention_with_a_mask(request, run, kind):
    if request.node.callspec.params["device"] == "sanitizer" and kind == "vec_f16":
        pytest.skip("it leans on lanes running in step, which the sanitizer reports as a race")
    heads, queries, keys, width = 2, 16, 128, 64
    q = normal(heads, queries, width)
    (k, k_values), (v, v_values) = (
        quantized(kind, keys, width) if kind == "q8_0" else [normal(keys, width, dtype="f2")] * 2
        for _ in range(2)
    )
    mask = np.triu(np.full((queries, keys), -np.inf, np.float16), keys - 2 * queries)
    scores = q.astype(np.float16).astype(np.float32) @ k_values.astype(np.float32).T * 0.03 + mask
    expected = np.ascontiguousarray((softmax(scores) @ v_values.astype("f4")).transpose(1, 0, 2))

    fields = {"ne01": queries, "ne02": heads, "ne03": 1, "ne11": keys, "ne_12_2": 1, "ne_12_3": 1}
    fields |= {"ne31": queries, "ne32": 1, "ne33": 1, "ne1": heads, "ne2": queries, "ne3": 1}
    fields |= strides(q, "", "nb01", "nb02") | strides(k, "", "nb11") | strides(v, "", "nb21")
    fields |= strides(mask, "", "nb31") | {"scale": 0.03}
    step = width if "f16" in kind else width // 32
    constants = {"has_mask": True, "ns10": step, "ns20": step}
    constants |= dict.fromkeys(("has_sinks", "has_bias", "has_scap", "has_kvpad"), False)
    masked_blocks = np.ones(16, np.int8)
    inputs, after = [q, k, v, mask, q, q], []
    if kind == "vec_f16":
        family, groups = "flash_attn_ext_vec", (queries, heads)
        constants |= {"nsg": 2, "nwg": 1, "has_sparse": False, "has_rows": False}
        after.append(q)
    else:
        family, groups = "flash_attn_ext", (queries // 8, heads)
        constants |= {"nsg": 4, "bc_mask": False}
        inputs.append(masked_blocks)
    got = run(
        f"fa_{kind}",
        f"kernel_flash_attn_ext_{kind}_dk64_dv64",
        family,
        fields,
        inputs,
        expected,
        {f"FC_{family}_{name}": value for name, value in constants.items()},
        after,
        groups=groups,
        threadgroup=(32, constants["nsg"]),
        threadgroup_memory=16384,
    )
    np.testing.assert_allclose(got, expected, atol=3e-3 * abs(expected).max())


def test_get_rows_dequantizes(run):
    blocks, weights = quantized("q5_0", 9, 96)
    chosen = np.array([8, 1, 1, 4], np.int32)
    fields = {"ne00t": 6, "ne10": 4, "nb10": 4, "nb1": 96 * 4} | strides(blocks, "", "nb01")
    expected, launch = weights[chosen], {"groups": 4, "threadgroup": 6}
    got = run(
        "quantize", "kernel_get_rows_q5_0", "get_rows", fields, [blocks, chosen], expected, **launch
    )
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_argsort(run):
    x = normal(3, 100)
    expected = np.argsort(-x).astype(np.int32)
    fields = {"ne00": 100, "ne01": 3, "ne0": 100, "top_k": 100} | strides(x, "", "nb01")
    launch = {"groups": 3, "threadgroup": 128, "threadgroup_memory": 512}
    got = run("argsort", "kernel_argsort_f32_i32_desc", "argsort", fields, [x], expected, **launch)
    np.testing.assert_array_equal(got, expected)


def test_swiglu_in_half(run):
    gate, x = 3 * normal(4, 300, dtype="f2"), normal(4, 300, dtype="f2")
    expected = (gate / (1 + np.exp(-gate.astype(np.float32))) * x).astype(np.float16)
    fields = {"ne0": 300, "nb01": 600, "nb11": 600, "nb1": 600}
    launch = {"groups": (2, 4), "threadgroup": 64}
    got = run("unary", "kernel_swiglu_f16", "glu", fields, [gate, x], expected, **launch)
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("spec", ["cpu", "nvrtc"])
def test_a_sample_of_all_kernels_builds(spec, exhaustive):
    try:
        device = mc.device(spec)
    except mc.Error as absent:
        pytest.skip(str(absent))
    kernels = [(path, name) for path in sweep.files() for name in sweep.library(device, path)]
    assert len(kernels) > 1000
    # Those for attention are half of all, and differ only in their types and sizes.
    sample = [k for k in kernels if "flash" not in k[1]][spec == "cpu" :: 23 if exhaustive else 47]
    sample += [k for k in kernels if "flash" in k[1]][spec == "cpu" :: 200 if exhaustive else 400]
    for path, name in sample:
        assert sweep.build(device, path, name).parameters
