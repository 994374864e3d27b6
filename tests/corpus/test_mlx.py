"""MLX's kernel templates, unmodified, against NumPy. Grids follow its host code."""

import numpy as np
import pytest

import metalcore as mc

GEMM = "steel/gemm/gemm steel/gemm/kernels/steel_gemm_fused"
rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def instantiate(device, mlx, headers, template, constants=None):
    lines = [f'#include "mlx/backend/metal/kernels/{h}.h"' for h in f"utils {headers}".split()]
    lines.append(f'template [[host_name("k")]] [[kernel]] decltype({template}) {template};')
    return device.compile("\n".join(lines), include_dirs=mlx.include_dirs).kernel("k", constants)


def test_softmax(device, mlx):
    x = 3 * normal(5, 1001, dtype="f2")
    out = np.zeros_like(x)
    kernel = instantiate(device, mlx, "softmax", "softmax_single_row<half, float>")
    kernel(x, out, 1001, groups=5, threadgroup=256)
    np.testing.assert_allclose(out, softmax(x.astype(np.float32)), rtol=1e-3, atol=1e-7)


@pytest.mark.not_on("sanitizer")  # It reads sums that it never wrote, and discards them.
def test_reversed_cumulative_sum(device, mlx):
    x = rng.integers(-1000, 1000, (3, 1234), np.int32)
    out = np.zeros_like(x)
    template = "contiguous_scan<int, int, CumSum<int>, 4, true, true>"
    kernel = instantiate(device, mlx, "binary_ops scan", template)
    kernel(x, out, 1234, groups=(1, 3), threadgroup=128)
    np.testing.assert_array_equal(out, np.cumsum(x[:, ::-1], axis=1)[:, ::-1])


def test_stable_argsort(device, mlx):
    x = np.round(3 * normal(3, 500))
    out = np.zeros(x.shape, np.uint32)
    kernel = instantiate(device, mlx, "sort", "block_sort<float, uint32_t, true, 128, 4>")
    kernel(x, out, 500, 1, 1, 500, 500, groups=(1, 3), threadgroup=128)
    np.testing.assert_array_equal(out, np.argsort(x, kind="stable"))


def test_gemv(device, mlx):
    matrix, x, bias, out = normal(50, 300), normal(300), normal(50), np.zeros(50, np.float32)
    kernel = instantiate(device, mlx, "gemv", "gemv<float, 4, 1, 1, 32, 4, 4, false, true>")
    batch = [1, np.ones(1, np.int32), *(np.zeros(1, np.int64) for _ in range(3)), 1]
    kernel(matrix, x, bias, out, 300, 50, 300, 2.0, 0.5, *batch, groups=4, threadgroup=(32, 1, 4))
    np.testing.assert_allclose(out, 2 * matrix @ x + 0.5 * bias, atol=1e-4)


def test_gemm_on_simdgroup_matrices(device, mlx):
    m, n, k = 45, 70, 50
    a, b, out = normal(m, k, dtype="f2"), normal(n, k, dtype="f2"), np.zeros((m, n), np.float16)
    names = ("has_batch", "use_out_source", "do_axpby", "align_M", "align_N", "align_K")
    template = "gemm<half, 32, 32, 16, 2, 2, false, true>"
    kernel = instantiate(device, mlx, GEMM, template, dict.fromkeys(names, False))
    parameters = np.array([m, n, k, k, k, n, 3, 2, *[0] * 6, 0, k // 16, 1, 0], np.int32)
    kernel(a, b, out, parameters.tobytes(), groups=(3, 2), threadgroup=(32, 2, 2))
    np.testing.assert_allclose(out, a.astype("f4") @ b.astype("f4").T, rtol=1e-3, atol=1e-3)


def test_quantized_mat_vec(device, mlx):
    codes = rng.integers(0, 16, (16, 1024), np.uint8)
    scales, biases, x = normal(16, 16), normal(16, 16), normal(1024)
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).view(np.uint32)
    out = np.zeros(16, np.float32)
    headers = "steel/gemm/gemm quantized_utils quantized"
    kernel = instantiate(device, mlx, headers, "affine_qmv_fast<float, 64, 4, false, false>")
    no_batch = [0, np.ones(1, np.int32), np.zeros(1, np.int64)]
    batches = [*no_batch, *no_batch, no_batch[2], no_batch[2]]
    sizes = dict(groups=(1, 2), threadgroup=(32, 2))
    arguments = [packed, scales, biases, x, out, 1024, 16, *batches]
    kernel(*arguments, **sizes)
    weights = codes * scales.repeat(64, axis=1) + biases.repeat(64, axis=1)
    np.testing.assert_allclose(out, weights @ x, atol=2e-3)


@pytest.mark.not_on("metal")  # The simulator allows fewer than its 1,024 threads.
def test_causal_attention(device, mlx):
    q, k, v = normal(4, 3, 64), normal(2, 77, 64), normal(2, 77, 64)
    out = np.zeros_like(q)
    names = ("has_mask", "query_transposed", "bool_mask", "float_mask", "has_sinks")
    constants = dict.fromkeys(names, False) | {"do_causal": True, "window_size": 0}
    kernel = instantiate(device, mlx, "sdpa_vector", "sdpa_vector<float, 64>", constants)
    kernel(q, k, v, out, 2, 77, 77 * 64, 64, 77 * 64, 64, 0.125, groups=(4, 3), threadgroup=1024)
    mask = np.triu(np.full((3, 77), -np.inf), 75)
    expected = softmax(q @ k.repeat(2, 0).transpose(0, 2, 1) / 8 + mask) @ v.repeat(2, 0)
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_complex_numbers(device, mlx):
    x = normal(200).view(np.complex64)
    out = np.zeros_like(x)
    kernel = instantiate(
        device, mlx, "unary_ops unary", "unary_v<complex64_t, complex64_t, Tanh, 1>"
    )
    kernel(x, out, 100, grid=100)
    np.testing.assert_allclose(out, np.tanh(x), rtol=1e-4)


@pytest.mark.parametrize("spec", ["cpu", "nvrtc"])
@pytest.mark.parametrize(
    ("headers", "template"),
    [
        ("binary_ops binary", "binary_vv<bfloat16_t, bfloat16_t, Remainder>"),
        ("reduce_utils reduce", "all_reduce<int64_t, int64_t, Max<int64_t>>"),
        (
            "reduce_utils indexing/scatter_axis",
            "scatter_axis<half, int, int, Sum<half>, true, true>",
        ),
        ("hadamard", "hadamard_n<bfloat16_t, 256, 16, 4>"),
        (
            "steel/gemm/mma steel/conv/conv steel/conv/params steel/conv/kernels/steel_conv",
            "implicit_gemm_conv_2d<half, 32, 8, 16, 4, 1>",
        ),
    ],
    ids=lambda text: text.partition("<")[0].split()[-1],
)
def test_other_templates_build(mlx, spec, headers, template):
    try:
        device = mc.device(spec)
    except mc.Error as absent:
        pytest.skip(str(absent))
    assert instantiate(device, mlx, headers, template).parameters
