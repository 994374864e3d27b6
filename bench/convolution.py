"""The convolutions of ResNet-50, MobileNetV2 and ConvNeXt, beside PyTorch at its best.

That is with the channels last, which both sides get, and cuDNN's search for its fastest kernel. A
GPU takes 64 images in float16, and a CPU 4 in float32.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import metalcore as mc
from bench import Result, Torch, replayed, torch_for
from metalcore import nn
from metalcore.compiler import tuning


class Layer(NamedTuple):
    channels: int
    filters: int
    side: int
    size: int
    stride: int = 1
    groups: int = 1


FAMILIES = {
    "depthwise": [
        Layer(144, 144, 56, 3, 1, 144),
        Layer(96, 96, 112, 3, 2, 96),
        Layer(576, 576, 14, 3, 1, 576),
        Layer(192, 192, 28, 7, 1, 192),
    ],
    "1 x 1": [
        Layer(64, 256, 56, 1),
        Layer(512, 128, 28, 1),
        Layer(256, 1024, 14, 1),
        Layer(2048, 512, 7, 1),
    ],
    "3 x 3": [
        Layer(64, 64, 56, 3),
        Layer(128, 128, 28, 3),
        Layer(256, 256, 14, 3),
        Layer(512, 512, 7, 3),
    ],
}
_GOALS = {"depthwise": 0.9, "1 x 1": 0.65, "3 x 3": 0.65}


def runners(
    device: mc.Device, peer: Torch, layer: Layer, last: bool = True
) -> tuple[Callable[[], Any], Callable[[], Any], float]:
    """Ours and PyTorch's, once they agree, and the GFLOP in a call."""
    torch, gpu = peer.torch, "gpu" in device.features
    images, dtype = (64, mc.float16) if gpu else (4, mc.float32)
    torch.backends.cudnn.benchmark = True
    operands = []
    for count, channels, side in (
        (images, layer.channels, layer.side),
        (layer.filters, layer.channels // layer.groups, layer.size),
    ):
        shape = (count, side, side, channels) if last else (count, channels, side, side)
        drawn: Any = mc.random.normal(size=shape, dtype=dtype, device=device)
        operands.append(drawn.transpose(0, 3, 1, 2) if last else drawn)
    tensors = [torch.from_dlpack(x.copy()).to(peer.device).clone() for x in operands]
    if last:
        tensors = [x.contiguous(memory_format=torch.channels_last) for x in tensors]
    how: Any = {"stride": layer.stride, "padding": layer.size // 2, "groups": layer.groups}
    ours = partial(nn.conv2d, *operands, **how)
    theirs = partial(torch.nn.functional.conv2d, *tensors, **how)
    with tuning.at_once():
        got, want = torch.from_dlpack(ours()).to(peer.device), theirs()
    assert (got - want).abs().max() < (4e-3 if gpu else 1e-4) * want.abs().max()
    return ours, theirs, 2 * want.numel() * tensors[1][0].numel() / 1e9


def measure(device: mc.Device) -> Iterator[Result]:
    if (peer := torch_for(device)) is None:
        return
    mc.random.seed(0)
    gpu = "gpu" in device.features
    for family, layers in FAMILIES.items():
        ratios = []
        for layer in layers:
            ours, theirs, work = runners(device, peer, layer)
            their_time = peer.replayed(theirs, 10 if gpu else 3)
            time.sleep(0.05)  # Its threads spin for a while, and would take the cores from ours.
            our_time = replayed(device, ours, 10 if gpu else 3)
            name = f"{family}, {layer.channels} to {layer.filters} at {layer.side}"
            name += f", {layer.size} taps, stride {layer.stride}" * (layer.groups > 1)
            ratios.append(their_time / our_time)
            yield Result(name, work / our_time, "GFLOP/s", "PyTorch", work / their_time)
        goal = _GOALS[family] if gpu else None
        yield Result(f"{family}, mean", statistics.geometric_mean(ratios), "x", at_least=goal)
