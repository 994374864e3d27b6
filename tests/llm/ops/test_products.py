import platform
import shutil

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import metalcore as mc
from harness.comparison import assert_within
from metalcore.llm import ops
from metalcore.llm.kernels.products import project
from metalcore.llm.kernels.routes import choose
from metalcore.llm.kernels.target import KernelTarget

DENSE = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
# Where a block's float16 factors are. Every other byte may be anything.
FACTORS = {
    **{"Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0]},
    **{"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208], "Q2_K": [80, 82], "Q3_K": [108]},
    **{"IQ4_NL": [0], "IQ4_XS": [0], "MXFP4": []},
}


def formats(everywhere, unsanitized=()):
    """Every format. The others run only with --exhaustive, since each is a new compilation."""

    def marks(name):
        if name in everywhere:
            return []
        return [
            pytest.mark.rarely("sanitizer", "metal")
            if name in unsanitized
            else pytest.mark.exhaustive
        ]

    cases = [pytest.param(name, marks=marks(name)) for name in [*FACTORS, *DENSE]]
    return pytest.mark.parametrize("format", cases)


def random_weights(device, format, rows, columns, seed=0):
    """On the device, and as the gguf package reads the same bytes."""
    rng = np.random.default_rng(seed)
    kind = gguf.GGMLQuantizationType[format]
    if format in DENSE:
        data = rng.standard_normal((rows, columns)).astype(DENSE[format]).view(np.uint8)
    else:
        size, nbytes = gguf.GGML_QUANT_SIZES[kind]
        data = rng.integers(256, size=(rows, columns // size, nbytes), dtype=np.uint8)
        for at in FACTORS[format]:
            factors = rng.uniform(-0.01, 0.01, (*data.shape[:2], 1))
            data[..., at : at + 2] = factors.astype(np.float16).view(np.uint8)
        if format == "MXFP4":
            data[..., 0] = data[..., 0] % 8 + 118
        data = data.reshape(rows, -1)
    return ops.Weights(data, kind, device=device), gguf.dequantize(data, kind).astype(np.float64)


def widths(format):
    if format in DENSE:
        return [8, 72, 2120]
    return [256, 768, 4352] if format.endswith(("K", "XS")) else [32, 96, 4128]


def normal(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_near(got, expected, share):
    assert_within(got, expected, share, dtype=np.float32)


def check(product, weights, matrix, x, tolerance, **options):
    got = product(weights, mc.asarray(x, device=weights.device), **options)
    # Rounding errors add up like the terms of a sum do.
    bound = tolerance * np.sqrt(np.max(x**2 @ matrix.T**2))
    assert_within(got, x @ matrix.T, atol=bound, dtype=np.float32)


def matmul_tolerance(device):
    return 3e-3 if KernelTarget.of(device).cooperative else 3e-4


@formats(["Q4_0", "Q6_K"], ["Q2_K", "Q4_K", "Q8_0", "IQ4_XS", "MXFP4", "F32", "F16"])
def test_matvec_matches_numpy(device, format):
    for rows, columns in zip([1, 37, 19], widths(format), strict=True):
        weights, matrix = random_weights(device, format, rows, columns)
        assert (weights.shape, weights.format) == ((rows, columns), format)
        check(ops.matvec, weights, matrix, normal(columns), 3e-4)


@formats(["Q8_0"], ["Q5_K"])
def test_matvec_takes_small_batches(device, format):
    weights, matrix = random_weights(device, format, 21, widths(format)[1])
    for batch in [(2,), (5,), (2, 3)]:
        check(ops.matvec, weights, matrix, normal(*batch, matrix.shape[1]), 3e-4)


@formats(["Q4_0"], ["Q4_K", "Q6_K", "Q8_0", "F32"])
def test_matmul_matches_numpy(device, format):
    tolerance = matmul_tolerance(device)
    for tokens, rows, columns in zip(
        [70, 1, 33], [67, 7, 13], [*widths(format)[:2], 512], strict=True
    ):
        weights, matrix = random_weights(device, format, rows, columns)
        check(ops.matmul, weights, matrix, normal(tokens, columns), tolerance)


@pytest.mark.devices("metal", "cuda")
@pytest.mark.parametrize("tokens", [20, 40, 130])
def test_matmul_matches_numpy_in_the_blocks_that_large_products_take(device, monkeypatch, tokens):
    monkeypatch.setattr(device, "limits", device.limits._replace(compute_units=1))
    weights, matrix = random_weights(device, "Q4_0", 131, 160)
    check(ops.matmul, weights, matrix, normal(tokens, 160), 3e-3)


@pytest.mark.devices("cpu")
@pytest.mark.unposed
def test_dense_matmul_on_a_cpu_is_exact(device):
    weights, matrix = random_weights(device, "F32", 100, 264)
    check(ops.matmul, weights, matrix, normal(270, matrix.shape[1]), 1e-5)


@pytest.mark.parametrize("product", [ops.matvec, ops.matmul])
def test_dense_weights_may_have_any_width(device, product):
    for columns in (1, 7, 33, 101):
        weights, matrix = random_weights(device, "F16", 10, columns)
        check(product, weights, matrix, normal(3, columns), 1e-5)


@pytest.mark.devices("metal")
def test_a_gpu_without_simd_groups_multiplies_too(device, monkeypatch):
    monkeypatch.setattr(device, "features", device.features - {"simdgroup"})
    weights, matrix = random_weights(device, "Q4_0", 9, 96)
    check(ops.matmul, weights, matrix, normal(11, 96), 1e-5)


@pytest.mark.parametrize(("product", "batch"), [(ops.matvec, ()), (ops.matmul, (35,))])
def test_fused_steps_match_the_steps_in_numpy(device, product, batch):
    (up, ups), (gate, gates) = (random_weights(device, "Q4_0", 29, 160, seed) for seed in (2, 3))
    x, norm, bias = 7 * normal(*batch, 160), 1 + normal(160, seed=4) / 4, normal(29, seed=5)
    residual = normal(*batch, 29, seed=6)
    normed = x / np.sqrt((x**2).mean(-1, keepdims=True) + 3.0) * norm
    options = {"norm": norm, "eps": 3.0}
    tolerance = matmul_tolerance(device)

    kept = mc.asarray(residual, device=device)
    added = product(up, x, bias=bias, residual=kept, **options)
    assert_near(added, normed @ ups.T + bias + residual, tolerance)
    assert_array_equal(kept.read(), residual)

    gated = normed @ gates.T
    expected = gated / (1 + np.exp(-gated)) * (normed @ ups.T)
    assert_near(product(up, x, gate=gate, **options), expected, tolerance)


@pytest.mark.not_on("sanitizer")
def test_a_gate_may_have_another_format(device):
    (up, ups), (gate, gates) = (random_weights(device, f, 9, 256) for f in ("Q4_0", "Q5_0"))
    x = normal(256)
    expected = gates @ x / (1 + np.exp(-gates @ x)) * (ups @ x)
    assert_near(ops.matvec(up, x, gate=gate), expected, 3e-4)


def test_zeros_and_nan_pass_through_rounded_inputs(device):
    weights, _ = random_weights(device, "Q4_0", 5, 64)
    x = np.zeros(64, np.float32)
    assert_array_equal(ops.matvec(weights, x).read(), 0)
    x[40] = np.nan
    assert np.isnan(ops.matvec(weights, x).read()).all()


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("flags", ["-mno-avx512vnni -mno-avxvnni", "-mno-sse4.1 -mno-avx"])
def test_integer_products_are_right_on_older_processors(device, run_python, flags):
    if "x86" not in platform.machine() or not (cxx := shutil.which("g++")):
        pytest.skip("needs g++ on x86-64")
    script = """
        from metalcore.llm import ops
        blocks = np.random.default_rng(0).integers(256, size=(7, 2, 18), dtype=np.uint8)
        blocks[..., :2] = 0, 0x3C
        matrix = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], -1).reshape(7, 64) - 8.0
        x = np.random.default_rng(1).standard_normal((19, 64), np.float32)
        weights = ops.Weights(blocks.reshape(7, -1), "Q4_0", device=mc.device("cpu"))
        np.testing.assert_allclose(ops.matvec(weights, x).read(), x @ matrix.T, atol=0.01)
    """
    run_python(script, METALCORE_CXX=f"{cxx} {flags}")


@formats(["Q4_0"], [*FACTORS, "BF16"])
def test_rows_are_decoded_exactly_as_gguf_does(device, format):
    weights, matrix = random_weights(device, format, 5, widths(format)[1])
    assert_array_equal(ops.dequantize(weights).read(), matrix)
    rows = ops.embed(weights, [[4, 0], [-1, 2**32]])
    assert_near(rows, [matrix[[4, 0]], np.zeros_like(matrix[:2])], 1e-6)


@pytest.mark.devices("cpu")
def test_every_power_of_mxfp4_is_decoded_exactly(device):
    blocks = np.random.default_rng(0).integers(256, size=(256, 17), dtype=np.uint8)
    blocks[:, 0] = np.arange(256)
    got = ops.dequantize(ops.Weights(blocks, "MXFP4", device=device)).read()
    with np.errstate(over="ignore"):
        expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4)
    first = 0 if "denormals" in device.features else 2
    assert_array_equal(got[first:], expected[first:])


@pytest.mark.parametrize("tokens", [2, 45])
@formats(["Q4_0"], ["F32"])
def test_each_route_takes_its_expert(device, format, tokens):
    columns, rng = widths(format)[1], np.random.default_rng(0)
    (up, ups), (gate, gates) = (random_weights(device, format, 5 * 13, columns, n) for n in (2, 3))
    up, gate = (
        w._matrix._replace(coding=w._matrix.coding._replace(rows=13, experts=5)) for w in (up, gate)
    )
    routes = rng.choice(5, (tokens, 3), p=[0.6, 0, 0.05, 0.35, 0]).astype(np.int32)
    for x in normal(tokens, columns), normal(tokens, 3, columns):
        rows = np.broadcast_to(x.reshape(tokens, -1, columns), (tokens, 3, columns))
        values, gating = (
            np.einsum("tnc,tnrc->tnr", rows, w.reshape(5, 13, -1)[routes]) for w in (ups, gates)
        )
        given, taken = mc.asarray(x, device=device), mc.asarray(routes, device=device)
        assert_near(project(up, given, routes=taken), values, matmul_tolerance(device))
    expected = gating / (1 + np.exp(-gating)) * values
    assert_near(project(up, given, gate=gate, routes=taken), expected, matmul_tolerance(device))


def test_the_routes_are_those_of_a_stable_sort(device):
    scores = normal(6, 70).round(1)
    scores[0, 3], scores[1], scores[2, :68], scores[3] = np.inf, np.nan, -np.inf, 0
    scores[3, ::2] = -0.0
    got = choose(mc.asarray(scores, device=device), 5).read()
    assert_array_equal(got, np.argsort(-scores, kind="stable")[:, :5])


@pytest.mark.parametrize("format", ["Q4_0", "Q8_0"])
def test_quantize_gives_the_bytes_that_gguf_does(device, format):
    x = normal(9, 96)
    x[3] = 0
    x[4, :32] = np.arange(32) - 15.5
    expected = gguf.quantize(x, gguf.GGMLQuantizationType[format])
    blocks = ops.quantize(mc.asarray(x, device=device), format.lower())
    assert_array_equal(blocks.read(), expected)
    assert ops.Weights(blocks, format).shape == x.shape


@pytest.mark.parametrize("format", ["Q4_0", "Q8_0"])
def test_quantize_keeps_a_nan_in_its_block(device, format):
    x = normal(2, 64)
    x[1, 7] = np.nan
    blocks = ops.quantize(mc.asarray(x, device=device), format).read()
    values = gguf.dequantize(blocks, gguf.GGMLQuantizationType[format])
    assert np.isnan(values).reshape(4, 32).all(1).tolist() == [False, False, True, False]


@pytest.mark.devices("cpu", "cuda")
def test_ids_may_be_on_the_device(device):
    weights, matrix = random_weights(device, "Q4_0", 3, 32)
    rows = ops.embed(weights, mc.asarray([2, -(2**32)], device=device))
    assert_near(rows, [matrix[2], np.zeros(32)], 1e-6)


@pytest.mark.devices("cpu", "cuda")
def test_views_and_empty_batches_work(device):
    weights, matrix = random_weights(device, "F16", 6, 16)
    x = normal(40)
    for view in (slice(1, 17), slice(0, 32, 2)):
        got = ops.matvec(weights, mc.asarray(x, device=device)[view])
        assert_near(got, matrix @ x[view], 1e-5)
    assert ops.matmul(weights, np.zeros((0, 16), np.float32)).shape == (0, 6)


BLOCKS = np.zeros((4, 36), np.uint8)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: ops.Weights(BLOCKS, "IQ2_XS"), ValueError, "among F32.*got IQ2_XS"),
        (lambda w: ops.Weights(BLOCKS), TypeError, "uint8 blocks with their format"),
        (lambda w: ops.Weights(BLOCKS, "Q8_0"), ValueError, r"whole Q8_0 blocks.*\[4, 36\]"),
        (lambda w: ops.Weights(np.zeros((2, 2))), TypeError, "got float64"),
        (lambda w: ops.Weights(np.zeros((1, 2**16 + 8), np.float16)), ValueError, "65536 columns"),
        (lambda w: ops.matvec(BLOCKS, normal(64)), TypeError, "matvec: expected llm.ops.Weights"),
        (lambda w: ops.matvec(w, normal(32)), ValueError, r"shape \[64\] for x, got \[32\]"),
        (lambda w: ops.matmul(w, np.zeros((2, 64))), TypeError, "float32 for x, got float64"),
        (lambda w: ops.matvec(w, normal(64), bias=normal(5)), ValueError, r"\[4\] for bias"),
        (lambda w: ops.matvec(w, normal(64), gate=w, bias=normal(4)), ValueError, "no bias"),
        (lambda w: ops.quantize(normal(2, 40), "q4_0"), ValueError, "got 40 columns"),
        (lambda w: ops.embed(w, [0.5]), TypeError, "integer ids"),
    ],
)
def test_bad_arguments_are_named(device, call, error, words):
    with pytest.raises(error, match=words):
        call(ops.Weights(BLOCKS, "Q4_0", device=device))
