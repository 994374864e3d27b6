"""Each family's speed at a real size, beside MLX's where that is installed."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore import nn
from metalcore.array import namespace as xp
from metalcore.compiler import background, tuning
from metalcore.llm import ops
from metalcore.runtime import Device

_TIMED = 0.05
"""Seconds in each of a few runs, of which the fastest counts."""
_RUNS, _MOST_CALLS = 3, 100
_AGREEMENT = 0.02
"""The relative error within which two libraries count as computing the same."""

Work = Callable[[], Any]


class Case(NamedTuple):
    name: str
    ours: Callable[[Device], Work]
    theirs: Callable[[Any], Work] | None
    """Takes `mlx.core`."""


class Speed(NamedTuple):
    """Seconds for a call."""

    ours: float
    theirs: float | None = None
    agree: bool = True


def _case(
    name: str,
    shapes: Sequence[tuple[int, ...]],
    dtype: type[np.floating],
    ours: Callable[..., Any],
    theirs: Callable[..., Any] | None = None,
) -> Case:
    """Both functions take a namespace and then arrays. With one, both libraries run it."""

    def inputs() -> list[NDArray[Any]]:
        rng = np.random.default_rng(0)
        return [(rng.random(shape, np.float32) - 0.5).astype(dtype) for shape in shapes]

    def on_device(device: Device) -> Work:
        arrays = [xp.asarray(each, device=device) for each in inputs()]
        return lambda: ours(xp, *arrays)

    def in_mlx(mx: Any) -> Work:
        arrays = [mx.array(each) for each in inputs()]
        compiled = mx.compile(lambda *given: (theirs or ours)(mx, *given))
        return lambda: compiled(*arrays)

    return Case(name, on_device, None if dtype is np.float64 else in_mlx)


def _attention(name: str, queries: int, keys: int) -> Case:
    causal = queries == keys
    return _case(
        f"attention, {name}, {queries} over {keys}, float16",
        [(1, 16, queries, 128), *[(1, 16, keys, 128)] * 2],
        np.float16,
        lambda _, q, k, v: nn.scaled_dot_product_attention(q, k, v, is_causal=causal),
        lambda mx, *qkv: mx.fast.scaled_dot_product_attention(
            *qkv, scale=128**-0.5, mask="causal" if causal else None
        ),
    )


def _convolution(name: str, images: int, side: int, groups: int) -> Case:
    options: dict[str, Any] = {"padding": side // 2, "groups": groups}

    def ours(_: Any, x: Any, filters: Any) -> Any:
        y = nn.conv2d(x.transpose(0, 3, 1, 2), filters.transpose(0, 3, 1, 2), **options)
        return y.transpose(0, 2, 3, 1)

    shapes = [(images, 28, 28, 128), (128, side, side, 128 // groups)]
    name = f"convolution, {name}, float16"
    return _case(name, shapes, np.float16, ours, lambda mx, *both: mx.conv2d(*both, **options))


def _quantised(tokens: int, size: int) -> Case:
    def inputs() -> tuple[NDArray[Any], ...]:
        rng = np.random.default_rng(0)
        codes = rng.integers(16, size=(size, size // 32, 32), dtype=np.uint8)
        scales = rng.uniform(-0.01, 0.01, (size, size // 32)).astype(np.float16)
        return codes, scales, rng.standard_normal((tokens, size), np.float32)

    def ours(device: Device) -> Work:
        codes, scales, x = inputs()
        parts = scales[..., None].view(np.uint8), codes[..., :16] | codes[..., 16:] << 4
        weights = ops.Weights(np.concatenate(parts, -1).reshape(size, -1), "Q4_0", device=device)
        rows = xp.asarray(x, device=device)
        return lambda: (ops.matvec if tokens == 1 else ops.matmul)(weights, rows)

    def theirs(mx: Any) -> Work:
        codes, scales, x = inputs()
        words = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(size, -1).view(np.uint32)
        given = [mx.array(each) for each in (x.astype(np.float16), words, scales, -8 * scales)]
        return lambda: mx.quantized_matmul(*given, group_size=32, bits=4)

    return Case(f"4-bit product, {tokens} x {size} x {size}", ours, theirs)


def _stencil(_: Any, u: Any) -> Any:
    return 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def _product(_: Any, a: Any, b: Any) -> Any:
    return a @ b


def cases(device: Device) -> Iterator[Case]:
    """A CPU gets smaller ones."""
    real_gpu = "gpu" in device.features and device.driver != "cpu"
    n = 2048 if real_gpu else 256
    square, large = [(n, n)], [(2 * n, 2 * n)]
    for dtype in np.float32, np.float64:
        kind = dtype.__name__
        yield _case(f"stencil, {2 * n}², {kind}", large, dtype, _stencil)
        yield _case(f"exp times sin, {n}², {kind}", square, dtype, lambda m, x: m.exp(x) * m.sin(x))
        yield _case(f"2-D FFT, {n}², {kind}", square, dtype, lambda m, x: m.fft.fft2(x))
    yield _case(f"sum, {2 * n}²", large, np.float32, lambda _, x: x.sum())
    yield _case(f"sums of columns, {2 * n}²", large, np.float32, lambda _, x: x.sum(0))
    yield _case(f"running sums of rows, {2 * n}²", large, np.float32, lambda _, x: x.cumsum(1))
    yield _case(f"sort, {n * n}", [(n * n,)], np.float32, lambda m, x: m.sort(x))
    yield _case(
        f"softmax, {2 * n}²",
        large,
        np.float32,
        lambda _, x: nn.softmax(x),
        lambda mx, x: mx.softmax(x, -1),
    )
    yield _case(
        f"layer norm, {2 * n}²",
        large,
        np.float32,
        lambda _, x: nn.layer_norm(x, 2 * n),
        lambda mx, x: mx.fast.layer_norm(x, None, None, 1e-5),
    )
    yield _case(f"product, {n}³, float32", 2 * square, np.float32, _product)
    yield _case(f"product, {n}³, float16", 2 * square, np.float16, _product)
    yield _case(f"product, {n // 2}³, float64", [(n // 2, n // 2)] * 2, np.float64, _product)
    yield _case(f"product, 32 x {2 * n}², float16", [(32, 2 * n), *large], np.float16, _product)
    yield _attention("causal", n, n)
    yield _attention("decoding", 1, 4 * n)
    yield _convolution("3 x 3", n // 128, 3, 1)
    yield _convolution("1 x 1", n // 128, 1, 1)
    yield _convolution("depthwise", n // 128, 3, 128)
    yield _quantised(1, 2 * n)
    yield _quantised(n // 8, 2 * n)


def mlx_for(device: Device) -> Any:
    """`mlx.core`, set to the same hardware; `None` if it is not installed or cannot use that."""
    try:
        mx = importlib.import_module("mlx.core")
    except ModuleNotFoundError:
        return None
    place = mx.cpu if device.driver == "cpu" else mx.gpu
    if not mx.is_available(place):
        return None
    mx.set_default_device(place)
    return mx


def _seconds(work: Work, start: Callable[[Any], object], wait: Callable[[], object]) -> float:
    def run(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            start(work())
        wait()
        return (time.perf_counter() - began) / calls

    calls = min(max(round(_TIMED / run(1)), 1), _MOST_CALLS)
    return min(run(calls) for _ in range(_RUNS))


def measure(case: Case, device: Device, mx: Any) -> Speed:
    work = case.ours(device)
    with tuning.at_once():
        result = work().read()
    background.wait()
    ours = _seconds(work, xp.eval, device.synchronize)
    if mx is None or case.theirs is None:
        return Speed(ours)
    work = case.theirs(mx)
    expected = np.array(work()).astype(np.result_type(result, np.float32))
    agree = np.linalg.norm(result - expected) <= _AGREEMENT * np.linalg.norm(expected)
    return Speed(ours, _seconds(work, mx.async_eval, mx.synchronize), bool(agree))
