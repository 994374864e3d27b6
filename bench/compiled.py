"""PyTorch at its best: eager, compiled, or compiled and replayed as a CUDA graph."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bench import Torch, seconds


def fastest(
    peer: Torch, function: Callable[..., Any], *tensors: Any, calls: int, graphs: bool = False
) -> tuple[str, float]:
    """The name of the fastest form of `function`, and the seconds that a call of it takes."""
    torch = peer.torch
    torch.compiler.reset()
    forms = {"PyTorch": function, "torch.compile": torch.compile(function, dynamic=False)}
    if graphs and peer.device.startswith("cuda"):
        forms["torch.compile with CUDA graphs"] = torch.compile(function, mode="reduce-overhead")
    times = {}
    with torch.no_grad():
        for name, form in forms.items():
            for _ in range(3):
                form(*tensors)
            times[name] = seconds(partial(form, *tensors), peer.wait, calls=calls)
    time.sleep(0.05)  # Its threads spin for a while, and would take the cores from ours.
    return min(times.items(), key=lambda item: item[1])
