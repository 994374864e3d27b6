"""The same operations in MLX and in PyTorch, compiled where that is faster. On a Mac both use the GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import metalcore as mc
from bench import Result, optional, seconds, torch_for, warm
from bench.compiled import fastest
from metalcore import nn


class _Framework(NamedTuple):
    name: str
    xp: Any
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    start: Callable[[Any], object]
    """Makes a lazy result run."""
    wait: Callable[[], object]
    layer_norm: Callable[[Any], Any]
    softmax: Callable[[Any, int], Any]
    attention: Callable[[Any], Any]


def _like_torch(f: Any) -> tuple[Any, Any, Any]:
    return (
        lambda x: f.layer_norm(x, x.shape[-1:]),
        f.softmax,
        lambda q: f.scaled_dot_product_attention(q, q, q, is_causal=True),
    )


def _peers(device: mc.Device) -> Iterator[_Framework]:
    mx = optional("mlx.core")
    if mx and (device.driver == "cpu" or (device.driver == "metal" and mx.metal.is_available())):
        mx.set_default_device(mx.cpu if device.driver == "cpu" else mx.gpu)
        yield _Framework(
            "MLX",
            mx,
            mx.array,
            np.array,
            mx.async_eval,
            mx.synchronize,
            lambda x: mx.fast.layer_norm(x, None, None, 1e-5),
            mx.softmax,
            lambda q: mx.fast.scaled_dot_product_attention(q, q, q, scale=64**-0.5, mask="causal"),
        )
    if peer := torch_for(device):
        torch, place = peer.torch, peer.device
        yield _Framework(
            "PyTorch",
            torch,
            lambda x: torch.from_numpy(x).to(place),
            lambda x: x.cpu().numpy(),
            lambda x: x,
            peer.wait,
            *_like_torch(torch.nn.functional),
        )


def _cases(gpu: bool) -> Iterator[tuple[str, tuple[int, ...], Callable[[_Framework, Any], Any]]]:
    large, square = ((8192, 4096), (2048, 2048)) if gpu else ((2048, 4096), (512, 512))
    yield "exp(-x * x) * 2 + x", large, lambda f, x: f.xp.exp(-x * x) * 2 + x
    yield (
        "five-point stencil",
        large,
        lambda f, x: x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1],
    )
    yield "sum over rows", large, lambda f, x: x.sum(0)
    yield "real FFT", large, lambda f, x: f.xp.fft.rfft(x)
    yield "softmax", large, lambda f, x: f.softmax(x, -1)
    yield "layer norm", large, lambda f, x: f.layer_norm(x)
    yield "matmul", square, lambda f, x: x @ x
    yield "causal attention", (1, 32 if gpu else 2, square[0], 64), lambda f, x: f.attention(x)


def _seconds(framework: _Framework, work: Callable[[], Any], calls: int) -> float:
    return seconds(lambda: framework.start(work()), framework.wait, calls=calls, repeats=5)


def _best(
    device: mc.Device, peer: _Framework, function: Any, x: Any, calls: int
) -> tuple[str, float]:
    if peer.name == "PyTorch" and (torch := torch_for(device)):
        return fastest(torch, function, x, calls=calls)
    forms = function, peer.xp.compile(function)
    return peer.name, min(_seconds(peer, partial(form, x), calls) for form in forms)


def measure(device: mc.Device) -> Iterator[Result]:
    upload = partial(mc.asarray, device=device)
    ours = _Framework("", mc, upload, np.asarray, mc.eval, device.synchronize, *_like_torch(nn))
    gpu, peers = "gpu" in device.features, list(_peers(device))
    for name, shape, case in _cases(gpu):
        host = np.random.default_rng(0).random(shape, np.float32) - np.float32(0.5)
        work, calls = partial(case, ours, ours.upload(host)), 10 if gpu else 1
        warm(work, ours.wait)
        answer, took = ours.download(work()).copy(), _seconds(ours, work, calls)
        label = f"{name}, {' x '.join(map(str, shape))}"
        for peer in peers:
            function, x = partial(case, peer), peer.upload(host)
            error = np.abs(peer.download(function(x)) - answer).max()
            assert error < 1e-4 * np.abs(answer).max(), name
            form, theirs = _best(device, peer, function, x, calls)
            yield Result(label, 1e3 * took, "ms", form, 1e3 * theirs)
