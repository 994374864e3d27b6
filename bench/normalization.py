"""Softmax and the normalisations on large inputs, beside the faster of eager and compiled PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, seconds, torch_for, warm
from bench.compiled import fastest
from metalcore import nn

# Each takes either library, an input, and four vectors as long as its second axis.
_OPERATIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "softmax": lambda f, x, p: f.softmax(x, -1),
    "layer norm": lambda f, x, p: f.layer_norm(x, x.shape[1:], p[0], p[1]),
    "RMS norm": lambda f, x, p: f.rms_norm(x, x.shape[1:], p[0], 1e-6),
    "batch norm": lambda f, x, p: f.batch_norm(x, p[2], p[3], p[0], p[1]),
    "batch norm, training": lambda f, x, p: f.batch_norm(x, p[2], p[3], p[0], p[1], True),
}


def measure(device: mc.Device) -> Iterator[Result]:
    peer = torch_for(device)
    if peer is None:
        return
    torch, where = peer.torch, peer.device
    gpu, rng = "gpu" in device.features, np.random.default_rng(0)
    block = rng.standard_normal(2**20 + 1, np.float32)
    rows, planes = ((16384, 4096), (64, 256, 56, 56)) if gpu else ((4096, 4096), (16, 256, 56, 56))
    for dtype in (np.float32, np.float16) if gpu else (np.float32,):
        for shape in rows, planes:
            host = np.resize(block.astype(dtype), shape)
            # Running statistics stay in float32, as they do in mixed-precision networks.
            vectors = rng.uniform(0.5, 1.5, (4, shape[1])).astype(
                dtype if shape is rows else np.float32
            )
            ours = mc.asarray(host, device=device), [mc.asarray(v, device=device) for v in vectors]
            theirs = (
                torch.from_numpy(host).to(where),
                [torch.tensor(v, device=where) for v in vectors],
            )
            for name, operation in _OPERATIONS.items():
                if name.startswith("batch") != (shape is planes):
                    continue
                run, run_peer = (
                    partial(operation, nn, *ours),
                    partial(operation, torch.nn.functional),
                )
                expected = run_peer(*theirs)[-1].cpu().numpy()
                tolerance = 1e-4 if dtype is np.float32 else 2e-3
                np.testing.assert_allclose(
                    run()[-1].read(),
                    expected,
                    tolerance,
                    tolerance * expected.std(dtype=np.float64),
                )
                calls, gigabytes = 20 if gpu else 1, 2 * host.nbytes / 1e9
                warm(run, device.synchronize)
                form, elapsed = fastest(peer, run_peer, *theirs, calls=calls)
                yield Result(
                    f"{name}, {np.dtype(dtype)}",
                    gigabytes / seconds(run, device.synchronize, calls=calls),
                    "GB/s",
                    form,
                    gigabytes / elapsed,
                    at_least=1.0,
                )
