"""Shaders that are known to build on Macs draw no diagnostic."""

import pytest

from metalcore.check import check, check_many

FLOATS = ("bfloat16_t", "float", "half")
TILE = "32, 32, 16, 2, 2"
UNARY = "Abs ArcCos ArcCosh ArcTan Ceil Cos Erf ErfInv Exp Expm1 Log Log1p Round Sigmoid Sign Rsqrt"
BINARY = "Add FloorDivide Divide Remainder LogAddExp Maximum Minimum Power ArcTan2"

# The headers, in order, and the instances of their kernels; `T` stands for each of FLOATS.
MLX_KERNELS = {
    "unary_ops unary binary_ops binary ternary_ops ternary copy arange": [
        *(f"unary_g<T, T, {op}>" for op in UNARY.split()),
        *(f"binary_vv<T, T, {op}>" for op in BINARY.split()),
        *(f"unary_v<complex64_t, complex64_t, {op}>" for op in ("Abs", "Exp", "Sqrt", "Tanh")),
        *(f"binary_g<{t}, {t}, Power>" for t in ("int8_t", "uint16_t", "int64_t", "complex64_t")),
        "ternary_g<T, Select>",
        "copy_g_nd2<T, float>",
        "copy_v<half, T>",
        "copy_v<T, half>",
        "arange<T>",
    ],
    "softmax logsumexp cross_entropy sort searchsorted hadamard dot": [
        "softmax_single_row<T>",
        "softmax_looped<T, float>",
        "logsumexp<T>",
        "logsumexp_looped<T>",
        "cross_entropy<T>",
        "block_sort<T, uint32_t, true, 128, 4>",
        "mb_block_merge<T, uint32_t, true, 512, 4>",
        "searchsorted<T, true>",
        "hadamard_n<T, 256, 16, 4>",
        "dot_product<T, 8, 256, 8>",
    ],
    "binary_ops scan": [
        "contiguous_scan<T, T, CumSum<T>, 4, true, false>",
        "strided_scan<T, T, CumMax<T>, 4, false, true>",
        "contiguous_scan<int64_t, int64_t, CumProd<int64_t>, 2, true, false>",
    ],
    "reduce_utils reduce indexing/scatter_axis indexing/gather_axis": [
        "all_reduce<T, T, Sum<T>>",
        "all_reduce<int64_t, int64_t, Max<int64_t>>",
        "col_reduce_looped<T, T, Min<T>, int, 2, 32, 32>",
        "row_reduce_looped<T, T, Prod<T>, int64_t, 5>",
        "scatter_axis<T, int, int, Sum<T>, true, true>",
        "scatter_axis<int, int, int, Max<int>, true, true>",
        "gather_axis<T, int, int, true, false>",
    ],
    "gemv sdpa_vector": [
        "gemv<T, 4, 1, 1, 32, 4, 4, false, true>",
        "gemv_t<T, 1, 4, 8, 4, 4, 4, true, false>",
        "sdpa_vector<T, 128>",
        "sdpa_vector_2pass_2<T, 128>",
    ],
    "fft": [f"{kernel}<1024, float2, float2>" for kernel in ("fft", "rader_fft", "bluestein_fft")],
    "steel/gemm/gemm quantized_utils quantized": [
        "affine_qmv_fast<T, 64, 4, false, false>",
        "affine_qvm<T, 32, 3, false, true>",
        "affine_quantize<T, 64, 4, false>",
        "affine_dequantize<T, 64, 6, false>",
    ],
    "steel/gemm/gemm quantized_utils fp_quantized": ["fp_qmv<T, 32, 4, false, false>"],
    "steel/gemm/gemm steel/gemm/kernels/steel_gemm_fused steel/gemm/kernels/steel_gemm_splitk"
    " steel/gemm/kernels/steel_gemm_masked": [
        f"gemm<T, {TILE}, false, true>",
        f"gemm_splitk<T, float, {TILE}, true, false, false, false>",
    ],
    "steel/gemm/mma steel/conv/conv steel/conv/params steel/conv/kernels/steel_conv"
    " steel/conv/kernels/steel_conv_general": [
        f"implicit_gemm_conv_2d<T, {TILE}>",
        f"implicit_gemm_conv_2d_general<T, {TILE}>",
    ],
    "steel/attn/kernels/steel_attention": ["attention<T, 32, 16, 64, 64, 4, 1>"],
    "gated_delta_update": ["gated_delta_seq<T, 128, 128, 4, 4, 16>"],
}


def test_llama_cpp_passes(llama_cpp, exhaustive):
    # The *_common files are parts of the others. Those for attention differ only in their types.
    files = [
        path for path in sorted(llama_cpp.kernels.glob("*.metal")) if "common" not in path.name
    ]
    if not exhaustive:
        files = [p for p in files if not p.name.startswith("fa_") or p.name == "fa_vec_f32.metal"]
    assert len(files) > 15
    results = check_many(
        files, defines={"GGML_METAL_HAS_BF16": 1}, include_dirs=llama_cpp.include_dirs
    )
    assert not any(results), "\n".join(str(found) for result in results for found in result)


@pytest.mark.parametrize("headers", MLX_KERNELS, ids=lambda names: names.split()[-1])
def test_mlx_passes(mlx, headers, exhaustive):
    lines = [
        f'#include "mlx/backend/metal/kernels/{name}.h"' for name in f"utils {headers}".split()
    ]
    instances = {
        kernel.replace("<T", f"<{t}").replace(" T,", f" {t},").replace(" T>", f" {t}>")
        for kernel in MLX_KERNELS[headers]
        for t in (FLOATS if exhaustive else FLOATS[:1])
    }
    lines += (
        f'template [[host_name("k{index}")]] [[kernel]] decltype({kernel}) {kernel};'
        for index, kernel in enumerate(sorted(instances))
    )
    for version in ("3.1", "3.2", "4.0") if exhaustive else ("3.1",):
        found = check("\n".join(lines), include_dirs=mlx.include_dirs, version=version)
        assert not found, "\n".join(map(str, found))
