"""MLX's kernels, instantiated and launched as its host code does on a Max chip.

Each function takes NumPy operands, and gives a call that queues the kernels, and their result.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import metalcore as mc
from metalcore.runtime.grids import divide_up, round_up

Host = NDArray[Any]
Launch = tuple[Callable[[], None], mc.Buffer]

_KERNELS = "mlx/backend/metal/kernels"
_TYPES = {"float32": "float", "float16": "half"}
_READS = 4
"""Elements that a thread of a softmax or a reduction reads at once."""


def _flag(value: object) -> str:
    return "true" if value else "false"


def _ints(*values: int) -> Host:
    return np.array(values, np.int32)


@dataclass(frozen=True)
class Shaders:
    device: mc.Device
    include_dirs: list[Path]

    def kernel(self, headers: str, template: str, **constants: object) -> mc.Kernel:
        lines = [f'#include "{_KERNELS}/{name}.h"' for name in f"utils {headers}".split()]
        lines.append(f'template [[host_name("mlx")]] [[kernel]] decltype({template}) {template};')
        library = self.device.compile("\n".join(lines), include_dirs=self.include_dirs)
        return library.kernel("mlx", constants)

    def buffers(self, *hosts: Host) -> list[mc.Buffer]:
        return [self.device.buffer(np.ascontiguousarray(host).ravel()) for host in hosts]

    def linear(self, x: Host, weight: Host) -> Launch:
        """x @ weight.T, for more than 16 rows."""
        (m, k), n, kind = x.shape, len(weight), _TYPES[x.dtype.name]
        a, b = self.buffers(x, weight)
        out, sizes = self.device.empty(m * n, x.dtype), (m, n, k, k, k, n)
        if divide_up(m, 16) * divide_up(n, 16) > 2048 or k < max(m, n, 128):
            names = "has_batch", "use_out_source", "do_axpby"
            aligned = {"align_M": m % 64 == 0, "align_N": n % 64 == 0, "align_K": k % 16 == 0}
            gemm = self.kernel(
                "steel/gemm/gemm steel/gemm/kernels/steel_gemm_fused",
                f"gemm<{kind}, 64, 64, 16, 2, 2, false, true>",
                **dict.fromkeys(names, False) | aligned,
            )
            tiles = divide_up(n, 64), divide_up(m, 64)
            how = struct.pack("8i3q3i4x", *sizes, *tiles, 0, 0, 0, 0, k // 16, 1)
            return lambda: gemm(a, b, out, how, groups=tiles, threadgroup=(32, 2, 2)), out

        high, wide = (16 if size < 40 else 32 for size in (m, n))
        wanted = k // 16 // (divide_up(m, 32) * divide_up(n, 32))
        splits = min(max(1 << (wanted - 1).bit_length() if wanted else 0, 2), 32)
        turns, tiles = k // 16 // splits, (divide_up(n, wide), divide_up(m, high))
        whole = f"{_flag(m % high == n % wide == 0)}, {_flag(k % 16 == 0)}"
        headers = "steel/gemm/gemm steel/gemm/kernels/steel_gemm_splitk"
        gemm = self.kernel(
            headers, f"gemm_splitk<{kind}, float, {high}, {wide}, 16, 2, 2, false, true, {whole}>"
        )
        add = self.kernel(headers, f"gemm_splitk_accum<float, {kind}>")
        partials = self.device.empty(splits * m * n, np.float32)
        how = struct.pack("13i", *sizes, *tiles, splits, m * n, 16 * turns, 0, turns)

        def launch() -> None:
            gemm(a, b, partials, how, groups=(*tiles, splits), threadgroup=(32, 2, 2))
            add(partials, out, splits, m * n, n, grid=(n, m), threadgroup=(32, 32))

        return launch, out

    def attention(self, causal: bool, q: Host, k: Host, v: Host) -> Launch:
        """For more than 8 queries."""
        (batches, heads, queries, size), keys = q.shape, k.shape[2]
        kind, step = _TYPES[q.dtype.name], 32 if size < 128 else 16
        kernel = self.kernel(
            "steel/attn/kernels/steel_attention",
            f"attention<{kind}, 32, {step}, {size}, {size}, 4, 1, {kind}, float>",
            **dict.fromkeys(("has_mask", "has_sinks", "save_lse"), False),
            align_Q=queries % 32 == 0,
            align_K=keys % step == 0,
            do_causal=causal,
            window_size=0,
        )
        blocks = divide_up(queries, 32)
        how = struct.pack(
            "6if7i12q",
            *(batches, heads, size, queries, keys, heads // k.shape[1], size**-0.5, blocks),
            *(divide_up(keys, step), queries // 32, keys // step, queries % 32, keys % step),
            keys - queries,
            *(stride // x.itemsize for x in (q, k, v, q) for stride in x.strides[:3]),
        )
        inputs, out = self.buffers(q, k, v), self.device.empty(q.size, q.dtype)
        groups = blocks, heads, batches
        return lambda: kernel(*inputs, out, how, groups=groups, threadgroup=(32, 4)), out

    def one_query(self, q: Host, k: Host, v: Host) -> Launch:
        """For up to four heads of the query to one of the keys."""
        (batches, heads, _, size), (key_heads, keys) = q.shape, k.shape[1:3]
        kind, group, rows = _TYPES[q.dtype.name], heads // key_heads, batches * heads
        flags = "has_mask", "query_transposed", "do_causal", "bool_mask", "float_mask", "has_sinks"
        constants = dict.fromkeys(flags, False) | {"window_size": 0}
        inputs, out = self.buffers(q, k, v), self.device.empty(q.size, q.dtype)
        sizes = keys, keys * size, size, keys * size, size, size**-0.5
        if keys < 1024:
            kernel = self.kernel("sdpa_vector", f"sdpa_vector<{kind}, {size}>", **constants)
            return lambda: kernel(*inputs, out, group, *sizes, groups=rows, threadgroup=1024), out
        blocks = 64
        first = self.kernel(
            "sdpa_vector", f"sdpa_vector_2pass_1<{kind}, {size}>", **constants, blocks=blocks
        )
        second = self.kernel("sdpa_vector", f"sdpa_vector_2pass_2<{kind}, {size}>")
        partials = [self.device.empty(q.size * blocks, q.dtype)]
        partials += [self.device.empty(rows * blocks, np.float32) for _ in range(2)]

        def launch() -> None:
            groups = key_heads, batches, blocks
            first(*inputs, *partials, *sizes, groups=groups, threadgroup=(32, group))
            second(*partials, out, blocks, groups=rows, threadgroup=1024)

        return launch, out

    def convolution(self, x: Host, weight: Host, stride: int) -> Launch:
        """Channels last, padded to keep the size. MLX gives other kernels to 3 x 3 filters of
        stride 1 with 256 or more channels in and out together."""
        (images, side, _, channels), (filters, taps, _, depth) = x.shape, weight.shape
        kind, out_side = _TYPES[x.dtype.name], divide_up(side, stride)
        shape = images, out_side, out_side, filters
        inputs, out = self.buffers(x, weight), self.device.empty(int(np.prod(shape)), x.dtype)
        strides = [
            int(np.prod(s[i + 1 :])) for s in (x.shape, weight.shape, shape) for i in range(4)
        ]
        pairs = [n for n in (side, taps, out_side, stride, taps // 2, 1, 1) for _ in range(2)]
        how = struct.pack(
            "17i12qi?3x", images, channels, filters, *pairs, *strides, channels // depth, False
        )
        if depth == 1:
            library = self.device.compile(
                f'#include "{_KERNELS}/conv.metal"', include_dirs=self.include_dirs
            )
            constants = {0: taps, 1: taps, 10: stride, 11: stride, 100: 4, 101: 8, 200: False}
            kernel = library.kernel(f"depthwise_conv_2d_{x.dtype.name}", constants)
            tiles = channels // 8, divide_up(out_side, 8), divide_up(out_side, 4) * images
            return lambda: kernel(*inputs, out, how, groups=tiles, threadgroup=(8, 8, 4)), out

        pixels = images * out_side**2
        high = 64 if pixels >= 8192 and depth >= 64 else 32
        wide = 64 if high == 64 or filters >= 64 else 32
        kernel = self.kernel(
            "steel/gemm/mma steel/conv/conv steel/conv/params steel/conv/kernels/steel_conv",
            f"implicit_gemm_conv_2d<{kind}, {high}, {wide}, 16, 2, 2, 0, true>",
        )
        row, back = side * channels, taps - 1
        groups = divide_up(filters, wide), divide_up(pixels, high)
        product = struct.pack(
            "10i",
            *(pixels, filters, taps**2 * depth, taps**2 * divide_up(depth, 16)),
            *(channels, row - back * channels, 16 - back * (row + channels), *groups, 0),
        )
        return lambda: kernel(
            *inputs, out, how, product, groups=groups, threadgroup=(32, 2, 2)
        ), out

    def softmax(self, x: Host) -> Launch:
        (rows, length), kind = x.shape, _TYPES[x.dtype.name]
        name = "softmax_looped" if length > 4096 else "softmax_single_row"
        kernel = self.kernel("softmax", f"{name}<{kind}, float>")
        threads = min(round_up(divide_up(length, _READS), 32), 1024)
        (source,), out = self.buffers(x), self.device.empty(x.size, x.dtype)
        return lambda: kernel(source, out, length, groups=rows, threadgroup=threads), out

    def sum(self, x: Host, axis: int | None) -> Launch:
        """Of a large float32 matrix."""
        (rows, length), (source,) = x.shape, self.buffers(x)
        out = self.device.empty(1 if axis is None else x.shape[1 - axis], np.float32)

        def kernel(name: str, rest: str = "") -> mc.Kernel:
            return self.kernel(
                "atomic reduce_utils reduce", f"{name}<float, float, Sum<float>{rest}>"
            )

        if axis == 1:
            by_row, groups = kernel("row_reduce_simple"), (1, divide_up(rows, 4))
            threads = 32 if length <= 512 else 128 if length <= 1024 else length // _READS
            threads = min(round_up(threads, 32), 1024)
            return lambda: by_row(
                source, out, length, rows, groups=groups, threadgroup=threads
            ), out

        if axis is None:
            whole, pieces = kernel("all_reduce"), 128 if x.nbytes <= 1 << 26 else 4096
            partials, each = self.device.empty(pieces, np.float32), divide_up(x.size, pieces)

            def in_pieces() -> None:
                whole(source, partials, x.size, each, groups=(1, pieces), threadgroup=1024)
                whole(partials, out, pieces, pieces, groups=1, threadgroup=pieces // _READS)

            return in_pieces, out

        first, second = (kernel(f"col_reduce_{n}", ", int, 1, 32, 32") for n in ("2pass", "looped"))
        partials, across = self.device.empty(32 * length, np.float32), divide_up(length, 32)
        none = _ints(0).tobytes(), bytes(8), 0
        down, up = (
            (n, length, *none, _ints(n).tobytes(), struct.pack("q", length), 1, 1, 0)
            for n in (rows, 32)
        )

        def in_bands() -> None:
            first(source, partials, *down, 1, groups=(across, 32), threadgroup=256)
            second(partials, out, *up, groups=across, threadgroup=256)

        return in_bands, out

    def quantised(self, x: Host, codes: Host, scales: Host, bits: int) -> Launch:
        """x @ weight.T, where a weight is its code less half the range, times its group's scale.
        For one row, or for enough that MLX does not split the depth."""
        (m, k), n, kind = x.shape, len(codes), _TYPES[x.dtype.name]
        packed = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
        scales = scales.astype(x.dtype)
        inputs = self.buffers(packed.view(np.uint32), scales, -(2 ** (bits - 1)) * scales, x)
        out, headers = (
            self.device.empty(m * n, x.dtype),
            "steel/gemm/gemm quantized_utils quantized",
        )
        unbatched = (0, _ints(1).tobytes(), bytes(8)) * 2 + (bytes(8),) * 2
        if m == 1:
            kernel = self.kernel(headers, f"affine_qmv_fast<{kind}, 32, {bits}, false, false>")
            sizes, groups, threads = (k, n), (1, n // 8), (32, 2, 1)
        else:
            kernel = self.kernel(headers, f"affine_qmm_t<{kind}, 32, {bits}, false, true, false>")
            sizes, groups, threads = (k, n, m), (n // 32, divide_up(m, 32)), (32, 2, 2)  # type: ignore[assignment]
        return lambda: kernel(
            *inputs, out, *sizes, *unbatched, groups=groups, threadgroup=threads
        ), out
