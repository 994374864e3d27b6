"""Each family of kernels in the Apple pose, beside MLX's own shaders on the same device.

The shaders come from MLX's wheel. It lacks the depthwise convolution, which is measured only if
$METALCORE_MLX_CHECKOUT names a checkout of MLX.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, from_tests, replayed
from bench.mlx_shaders.launches import Host, Launch, Shaders
from metalcore import nn
from metalcore.compiler import tuning
from metalcore.llm import ops

POSES_ITSELF = True

Case = tuple[str, Callable[[], mc.Array], Launch]
_HALF, _FLOAT = np.float16, np.float32


def _normal(dtype: Any, *shapes: tuple[int, ...]) -> list[Host]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, _FLOAT).astype(dtype, copy=False) for shape in shapes]


def _ours(mlx: Shaders, function: Callable[..., Any], *hosts: Host, **how: Any) -> Any:
    return partial(function, *(mc.asarray(host, device=mlx.device) for host in hosts), **how)


def _name(dtype: Any, *sizes: object) -> str:
    return f"{' x '.join(map(str, sizes))} {np.dtype(dtype)}"


def products(mlx: Shaders) -> Iterator[Case]:
    for dtype in _HALF, _FLOAT:
        for rows, depth, columns in [
            (32, 4096, 4096),
            (128, 768, 768),
            (1500, 768, 3072),
            (2048, 4096, 4096),
        ]:
            x, weight = _normal(dtype, (rows, depth), (columns, depth))
            ours = _ours(mlx, nn.linear, x, weight)
            yield _name(dtype, rows, depth, columns), ours, mlx.linear(x, weight)


def attention(mlx: Shaders) -> Iterator[Case]:
    for dtype, batch, heads, key_heads, length, size, causal in [
        (_HALF, 1, 32, 8, 2048, 128, True),
        (_HALF, 1, 12, 12, 1500, 64, False),
        (_HALF, 4, 16, 16, 1024, 80, False),
        (_FLOAT, 1, 12, 12, 1500, 64, False),
        (_FLOAT, 1, 32, 8, 1024, 64, True),
        (_FLOAT, 1, 16, 16, 1024, 80, False),
    ]:
        hosts = _normal(dtype, *((batch, n, length, size) for n in (heads, key_heads, key_heads)))
        how = {"is_causal": causal, "enable_gqa": True}
        ours = _ours(mlx, nn.scaled_dot_product_attention, *hosts, **how)
        name = "causal " * causal + _name(dtype, batch, f"{heads}/{key_heads}", length, size)
        yield name, ours, mlx.attention(causal, *hosts)


def one_query(mlx: Shaders) -> Iterator[Case]:
    for batch, heads, key_heads, keys, size in [
        (1, 32, 8, 16384, 128),
        (1, 32, 32, 4096, 128),
        (16, 32, 8, 2048, 64),
        (1, 32, 8, 512, 128),
    ]:
        hosts = _normal(_HALF, (batch, heads, 1, size), *[(batch, key_heads, keys, size)] * 2)
        ours = _ours(mlx, nn.scaled_dot_product_attention, *hosts, enable_gqa=True)
        yield _name(_HALF, batch, f"{heads}/{key_heads}", keys, size), ours, mlx.one_query(*hosts)


def _convolve(x: mc.Array, weight: mc.Array, stride: int) -> mc.Array:
    how = {
        "stride": stride,
        "padding": weight.shape[1] // 2,
        "groups": x.shape[3] // weight.shape[3],
    }
    first = (mc.permute_dims(each, (0, 3, 1, 2)) for each in (x, weight))
    return mc.permute_dims(nn.conv2d(*first, **how), (0, 2, 3, 1))  # type: ignore[arg-type]


def convolutions(mlx: Shaders) -> Iterator[Case]:
    cases = [(56, 64, 64, 3, 1), (28, 128, 256, 3, 2), (14, 1024, 256, 1, 1)]
    for dtype in _HALF, _FLOAT:
        for side, channels, filters, taps, stride in cases:
            x, weight = _normal(dtype, (32, side, side, channels), (filters, taps, taps, channels))
            name = f"{taps} x {taps} to {filters}, {_name(dtype, *x.shape)}"
            ours = _ours(mlx, _convolve, x, weight, stride=stride)
            yield name, ours, mlx.convolution(x, weight, stride)


def depthwise(mlx: Shaders) -> Iterator[Case]:
    if not (checkout := os.environ.get("METALCORE_MLX_CHECKOUT")):
        return
    mlx = Shaders(mlx.device, [Path(checkout)])
    for side, channels, taps, stride in [(56, 144, 3, 1), (112, 96, 3, 2), (14, 384, 7, 1)]:
        x, weight = _normal(_HALF, (32, side, side, channels), (channels, taps, taps, 1))
        ours = _ours(mlx, _convolve, x, weight, stride=stride)
        yield f"{taps} x {taps}, {_name(_HALF, *x.shape)}", ours, mlx.convolution(x, weight, stride)


def sums(mlx: Shaders) -> Iterator[Case]:
    for shape, axis in [
        ((8192, 4096), None),
        ((8192, 4096), 1),
        ((32768, 768), 1),
        ((32768, 768), 0),
    ]:
        (x,) = _normal(_FLOAT, shape)
        name = f"{_name(_FLOAT, *shape)}, axis {axis}"
        yield name, _ours(mlx, mc.sum, x, axis=axis), mlx.sum(x, axis)


def softmax(mlx: Shaders) -> Iterator[Case]:
    for dtype, shape in [(_HALF, (18000, 1500)), (_FLOAT, (24576, 512)), (_FLOAT, (256, 128256))]:
        (x,) = _normal(dtype, shape)
        yield _name(dtype, *shape), _ours(mlx, nn.softmax, x), mlx.softmax(x)


def quantised(mlx: Shaders) -> Iterator[Case]:
    """Both sides hold the same weights, with a scale for each 32."""
    rng = np.random.default_rng(0)
    for bits, rows, depth, columns in [
        (4, 1, 4096, 14336),
        (4, 1, 4096, 32000),
        (8, 1, 14336, 4096),
        (4, 512, 4096, 4096),
    ]:
        codes = rng.integers(2**bits, size=(columns, depth // 32, 32), dtype=np.uint8)
        scales = rng.uniform(1e-3, 5e-3, (columns, depth // 32, 1)).astype(_HALF)
        stored = codes ^ 128 if bits == 8 else codes[..., :16] | codes[..., 16:] << 4
        blocks = np.concatenate([scales.view(np.uint8), stored], -1).reshape(columns, -1)
        weights = ops.Weights(blocks, f"Q{bits}_0", device=mlx.device)
        (x,) = _normal(_FLOAT, (rows, depth))
        ours = _ours(mlx, partial(ops.matvec if rows == 1 else ops.matmul, weights), x)
        theirs = mlx.quantised(x.astype(_HALF), codes.reshape(columns, -1), scales, bits)
        yield f"{bits} bits, {rows} x {depth} x {columns}", ours, theirs


FAMILIES = products, attention, one_query, convolutions, depthwise, sums, softmax, quantised


def compare(mlx: Shaders, family: Callable[[Shaders], Iterator[Case]]) -> Iterator[Result]:
    title, ratios = family.__name__.replace("_", " "), []
    for name, ours, (theirs, result) in family(mlx):
        theirs()
        want = result.numpy().astype(_FLOAT)
        with tuning.at_once():
            got = ours().read()
        np.testing.assert_allclose(got.ravel(), want, atol=1e-2 * np.abs(want).max())
        rates = [1e-3 / replayed(mlx.device, work) for work in (ours, theirs)]
        ratios.append(rates[0] / rates[1])
        yield Result(f"{title}, {name}", rates[0], "calls/ms", "MLX's shader", rates[1], 0.9)
    if ratios:
        yield Result(f"{title}, mean", statistics.geometric_mean(ratios), "x", at_least=1.1)


def measure(device: mc.Device) -> Iterator[Result]:
    if "gpu" in device.features:
        posed = mc.device(device, pose="apple") if device.driver == "cuda" else device
        mlx = Shaders(posed, from_tests("corpus.download").fetch_mlx().include_dirs)
        for family in FAMILIES:
            yield from compare(mlx, family)
