"""Attention, the algorithms of conv2d, and ResNet-18, beside PyTorch at its best."""

import runpy
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, Torch, seconds, torch_for, warm
from bench.compiled import fastest
from metalcore import nn

_EXAMPLE = Path(__file__).parents[1] / "examples" / "resnet.py"


def _normal(device: mc.Device, shape: tuple[int, ...], dtype: Any) -> mc.Array:
    drawn: mc.Array = mc.random.normal(size=shape, dtype=dtype, device=device)
    return drawn


def _tensor(peer: Torch, x: mc.Array) -> Any:
    torch, place = peer.torch, peer.device
    return torch.from_numpy(x.read()).to(place)


def _check(got: mc.Array, want: Any, share: float) -> None:
    expected = want.float().cpu().numpy()
    bound = share * np.abs(expected).max()
    np.testing.assert_array_less(np.abs(got.read().astype(np.float32) - expected).max(), bound)


def _rates(
    name: str, work: float, unit: str, ours: float, theirs: float | None, goal: float | None
) -> Result:
    if theirs is None:
        return Result(name, work / ours, unit)
    return Result(name, work / ours, unit, "PyTorch", work / theirs, at_least=goal)


def _peer_seconds(peer: Torch, work: Any, calls: int) -> float:
    elapsed = seconds(work, peer.wait, calls=calls)
    time.sleep(0.05)  # Its threads spin for a while, and would take the cores from ours.
    return elapsed


def _attention(device: mc.Device, peer: Torch | None) -> Iterator[Result]:
    gpu = "gpu" in device.features
    shape, dtype = ((4, 32, 2048, 128), mc.float16) if gpu else ((1, 8, 1024, 64), mc.float32)
    arrays = [_normal(device, shape, dtype) for _ in "qkv"]
    q, k, v = arrays
    ours, theirs = partial(nn.scaled_dot_product_attention, q, k, v, is_causal=True), None
    if peer:
        tensors = [_tensor(peer, x) for x in arrays]
        work = partial(
            peer.torch.nn.functional.scaled_dot_product_attention, *tensors, is_causal=True
        )
        _check(ours()[-1, -4:], work()[-1, -4:], 2e-3 if gpu else 1e-5)
        theirs = _peer_seconds(peer, work, 5)
    name = f"causal attention {' x '.join(map(str, shape))} {dtype}"
    flops = 2 * arrays[0].size * shape[2] / 1e9
    yield _rates(
        name,
        flops,
        "GFLOP/s",
        seconds(ours, device.synchronize, calls=5),
        theirs,
        0.35 if gpu else None,
    )

    def allocated(length: int) -> int:
        x = _normal(device, (4, length, shape[3]), dtype)
        device.synchronize()
        device.trim()
        before = device.memory().active
        mc.eval(nn.scaled_dot_product_attention(x, x, x, is_causal=True))
        device.synchronize()
        return device.memory().active + device.memory().cached - before

    yield Result(
        "attention's memory at 4 x the length", allocated(4096) / allocated(1024), "x", at_most=4.5
    )


def _convolutions(device: mc.Device) -> Iterator[Result]:
    """How near `auto` comes to the fastest algorithm, on shapes that favour each of them."""
    images = 32 if "gpu" in device.features else 2
    for name, channels, side, size, groups in [
        ("depthwise 3 x 3", 128, 56, 3, 128),
        ("1 x 1", 128, 28, 1, 1),
        ("3 x 3", 128, 56, 3, 1),
        ("21 x 21", 16, 44, 21, 1),
    ]:
        x = _normal(device, (images, channels, side, side), mc.float32)
        w = _normal(device, (channels, channels // groups, size, size), mc.float32)
        run = partial(nn.conv2d, x, w, padding=size // 2, groups=groups)
        want, times = run()[-1].read(), {}
        for algorithm in (*nn.convolution.ALGORITHMS, "auto"):
            if algorithm != "winograd" or size == 3:
                one = partial(run, algorithm=algorithm)
                assert np.abs(one()[-1].read() - want).max() < 1e-4 * np.abs(want).max()
                times[algorithm] = seconds(one, device.synchronize, repeats=3)
        best = min(nn.convolution.ALGORITHMS, key=lambda each: times.get(each, np.inf))
        flops = 2 * x.size * w[0].size / 1e9
        yield Result(
            f"conv2d {name}, auto", flops / times["auto"], "GFLOP/s", best, flops / times[best]
        )


def _channels_last(peer: Torch, x: Any) -> Any:
    return x.contiguous(memory_format=peer.torch.channels_last)


def _torch_resnet(peer: Torch, state: dict[str, mc.Array], dtype: Any) -> Any:
    """The usual model, as a function over plain tensors with their channels last."""
    layers = peer.torch.nn.functional
    held = {name: _tensor(peer, x.astype(dtype)) for name, x in state.items()}
    held |= {name: _channels_last(peer, x) for name, x in held.items() if x.ndim == 4}
    parts = "running_mean", "running_var", "weight", "bias"

    def stage(conv: str, norm: str, stride: int = 1) -> Any:
        weight, statistics = held[f"{conv}.weight"], [held[f"{norm}.{part}"] for part in parts]
        padding = weight.shape[-1] // 2
        return lambda x: layers.batch_norm(
            layers.conv2d(x, weight, None, stride, padding), *statistics
        )

    stem, blocks = stage("conv1", "bn1", 2), []
    for b in (f"layer{i}.{j}" for i in range(1, 5) for j in range(2)):
        shrinks = f"{b}.downsample.0.weight" in held
        skip = stage(f"{b}.downsample.0", f"{b}.downsample.1", 2) if shrinks else lambda x: x
        blocks.append(
            (stage(f"{b}.conv1", f"{b}.bn1", 1 + shrinks), stage(f"{b}.conv2", f"{b}.bn2"), skip)
        )

    def forward(x: Any) -> Any:
        x = layers.max_pool2d(stem(x).relu_(), 3, 2, 1)
        for first, second, skip in blocks:
            x = second(first(x).relu_()).add_(skip(x)).relu_()
        return layers.linear(x.mean((2, 3)), held["fc.weight"], held["fc.bias"])

    return forward


def _resnets(device: mc.Device, peer: Torch | None) -> Iterator[Result]:
    """With random weights, which take as long as trained ones."""
    model = runpy.run_path(str(_EXAMPLE))["ResNet18"](device).eval()
    state = model.state_dict()
    for name, x in state.items():
        if x.ndim == 4:
            state[name] *= 2  # Keeps the activations' scale from layer to layer.
    gpu = "gpu" in device.features
    for batch, dtype in [(1, mc.float32), (64, mc.float16)] if gpu else [(1, mc.float32)]:
        x = _normal(device, (batch, 3, 224, 224), dtype)
        fused = model.fused().to(dtype)
        ours = partial(mc.jit(fused, pure=True), x)
        calls = 20 if gpu else 3
        name = f"ResNet-18, batch {batch}, {np.dtype(dtype)}, jit"
        warm(ours, device.synchronize)
        rate = batch / seconds(ours, device.synchronize, calls=calls)
        if peer is None:
            yield Result(name, rate, "images/s")
            continue
        peer.torch.backends.cudnn.benchmark = True
        work, images = _torch_resnet(peer, state, dtype), _channels_last(peer, _tensor(peer, x))
        # PyTorch rounds the operands of a convolution on a GPU to TF32.
        _check(ours(), work(images), 1e-2 if gpu else 1e-4)
        form, elapsed = fastest(peer, work, images, calls=calls, graphs=True)
        yield Result(name, rate, "images/s", form, batch / elapsed)


def measure(device: mc.Device) -> Iterator[Result]:
    mc.random.seed(0)
    peer = torch_for(device)
    yield from _attention(device, peer)
    yield from _resnets(device, peer)
    yield from _convolutions(device)
