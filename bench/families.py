"""Attention and dense products at the shapes of real models, beside PyTorch at its best.

Both sides replay recorded launches. Our products are our own MSL, with no vendor's library.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, Torch, replayed, torch_for
from metalcore import nn
from metalcore.compiler import tuning

# Batch, heads, heads of the keys, queries, keys, size of a head, whether causal, and the goal.
_ATTENTION = [
    (1, 32, 8, 1, 16384, 128, False, 0.9),
    (1, 32, 32, 1, 16384, 128, False, 0.9),
    (4, 32, 32, 2048, 2048, 128, True, 0.65),
    (1, 32, 8, 4096, 4096, 64, True, 0.65),
    (1, 12, 12, 1500, 1500, 64, False, None),
    (8, 16, 16, 729, 729, 72, False, None),
    (1, 32, 32, 2048, 2048, 96, True, None),
    (1, 16, 8, 2048, 2048, 256, True, None),
]
_CPU_ATTENTION = [
    (1, 32, 8, 1, 4096, 128, False, None),
    (1, 9, 3, 512, 512, 64, True, None),
    (1, 12, 12, 512, 512, 64, False, None),
]
# Rows, depth and columns.
_PRODUCTS = [
    (32, 4096, 4096),
    (8, 4096, 14336),
    (128, 768, 768),
    (197, 768, 3072),
    (1500, 3072, 768),
]


def _operands(device: mc.Device, peer: Torch, dtype: str, *shapes: Any) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    hosts = [rng.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]
    ours = [mc.asarray(host, device=device) for host in hosts]
    return ours, [peer.torch.from_numpy(host).to(peer.device) for host in hosts]


def _check(got: mc.Array, tensor: Any) -> None:
    want = tensor.float().cpu().numpy()
    with tuning.at_once():
        values = got.read()
    np.testing.assert_allclose(values, want, atol=4e-3 * np.abs(want).max())


def _best_attention(peer: Torch, causal: bool, q: Any, k: Any, v: Any) -> float:
    """Over its kernels; and for one query, also with the heads of a group passed as queries."""
    backends, times = peer.torch.nn.attention, []
    attend = peer.torch.nn.functional.scaled_dot_product_attention
    forms = [partial(attend, q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])]
    if q.shape[2] == 1 and q.shape[1] != k.shape[1]:
        forms.append(partial(attend, q.reshape(*k.shape[:2], -1, q.shape[3]), k, v))
    names = "FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"
    for name, form in itertools.product(names, forms):
        with backends.sdpa_kernel(getattr(backends.SDPBackend, name)), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                form()
            except RuntimeError:  # This kernel does not take these operands.
                continue
            times.append(peer.replayed(form, 5))
    return min(times, default=0) or peer.replayed(forms[0], 5)


def attention(device: mc.Device, peer: Torch, gpu: bool) -> Iterator[Result]:
    dtype = "float16" if gpu else "float32"
    for *sizes, causal, goal in _ATTENTION if gpu else _CPU_ATTENTION:
        batch, heads, key_heads, queries, keys, size = sizes
        shapes = (batch, heads, queries, size), *[(batch, key_heads, keys, size)] * 2
        arrays, tensors = _operands(device, peer, dtype, *shapes)
        how = {"is_causal": causal, "enable_gqa": True}
        ours = partial(nn.scaled_dot_product_attention, *arrays, **how)
        _check(ours(), peer.torch.nn.functional.scaled_dot_product_attention(*tensors, **how))
        times = replayed(device, ours, 5), _best_attention(peer, causal, *tensors)
        name = f"{batch} x {heads}/{key_heads} x {queries} x {keys} x {size} {dtype}"
        work = (2 if causal else 4) * arrays[0].size * keys
        yield _rates(f"{'causal ' * causal}attention {name}", work, times, goal)


def _in_turn(function: Callable[..., Any], x: Any, *weights: Any) -> Callable[[], Any]:
    turns = itertools.cycle(weights)
    return lambda: function(x, next(turns))


def products(device: mc.Device, peer: Torch, gpu: bool) -> Iterator[Result]:
    linear = peer.torch.nn.functional.linear
    for dtype in ("float16", "float32") if gpu else ("float32",):
        for rows, depth, columns in _PRODUCTS:
            # A model's weights do not stay in the cache from one token to the next.
            weights = [(columns, depth)] * (5 if rows == 32 and gpu else 1)
            arrays, tensors = _operands(device, peer, dtype, (rows, depth), *weights)
            _check(nn.linear(*arrays[:2]), linear(*tensors[:2]))
            ours, theirs = _in_turn(nn.linear, *arrays), _in_turn(linear, *tensors)
            times = replayed(device, ours), peer.replayed(theirs)
            name, goal = (
                f"{rows} x {depth} x {columns} {dtype}",
                0.9 if rows == 32 and gpu else None,
            )
            yield _rates(f"linear {name}", 2 * rows * depth * columns, times, goal)


def _rates(name: str, work: int, times: tuple[float, float], goal: float | None) -> Result:
    ours, theirs = (work / 1e9 / each for each in times)
    return Result(name, ours, "GFLOP/s", "PyTorch", theirs, at_least=goal)


def measure(device: mc.Device) -> Iterator[Result]:
    if peer := torch_for(device):
        ours = mc.Device(device._handle)
        ours.features = device.features - {"vendor_gemm"}
        peer.torch.backends.cuda.matmul.allow_tf32 = False
        for family in products, attention:
            yield from family(ours, peer, device.driver != "cpu")
