"""The cost of a kernel call whose argument is a PyTorch tensor."""

from collections.abc import Iterator

import metalcore as mc
from bench import Result, seconds, torch_for

_SOURCE = "kernel void step(device float* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }"


def measure(device: mc.Device) -> Iterator[Result]:
    peer = torch_for(device)
    if peer is None or peer.device == "mps":
        return
    kernel, x = device.compile(_SOURCE)["step"], peer.torch.zeros(256, device=peer.device)
    kernel(x, grid=256)
    assert x.tolist() == [1] * 256
    elapsed = seconds(lambda: kernel(x, grid=256), peer.wait, calls=2000)
    yield Result("kernel call on a PyTorch tensor", elapsed * 1e6, "µs", at_most=8)
    own = seconds(lambda: x.add_(1), peer.wait, calls=2000)
    yield Result("the same, against add_", elapsed * 1e6, "µs", "PyTorch", own * 1e6)
