"""The gradient of Yee steps beside JAX's, and training steps beside `torch.compile`."""

import copy
import gc
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import metalcore as mc
from bench import Result, Torch, optional, seconds, torch_for
from metalcore import nn, optim

SLOW = True
_ALL, _LOW, _HIGH = slice(None), slice(None, -1), slice(1, None)


def _yee(fields: list[Any], speed: Any, add: Callable[[Any, Any, Any], Any]) -> list[Any]:
    """Three components of E and then of H. `add(x, key, change)` gives `x` with that added."""
    fields = list(fields)
    for target, source, edge in ((3, 0, _LOW), (0, 3, _HIGH)):
        for axis in range(3):
            a, b = (axis + 1) % 3, (axis + 2) % 3

            def key(along: int, end: slice, edge: slice = edge, axis: int = axis) -> Any:
                return tuple(_ALL if n == axis else end if n == along else edge for n in range(3))

            u, v, inner = fields[source + b], fields[source + a], key(a, edge)
            curl = u[key(a, _HIGH)] - u[key(a, _LOW)] - (v[key(b, _HIGH)] - v[key(b, _LOW)])
            factor = -0.5 if target else speed[inner]
            fields[target + axis] = add(fields[target + axis], inner, factor * curl)
    return fields


def _add_in_place(x: mc.Array, key: Any, change: mc.Array) -> mc.Array:
    x[key] += change
    return x


def _scene(n: int) -> tuple[Any, list[Any]]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.3, 0.5, (n, n, n)).astype("f4"), list(rng.random((6, n, n, n), "f4"))


def _our_gradient(device: mc.Device, n: int, steps: int) -> Callable[[], mc.Array]:
    speed, start = _scene(n)
    speed, start = mc.asarray(speed, device=device), [mc.asarray(x, device=device) for x in start]

    def loss(speed: mc.Array) -> Any:
        end, _ = mc.scan(lambda f, _: (_yee(f, speed, _add_in_place), None), start, length=steps)
        return (end[2] * end[2]).sum()

    return lambda: mc.grad(loss)(speed)


def _jax_gradients(jax: Any, where: Any, n: int, steps: int) -> Iterator[Callable[[], Any]]:
    """With a checkpoint at every step, and at the square root of the steps."""
    speed, start = jax.device_put(_scene(n), where)

    def loop(body: Any, length: int) -> Any:
        return lambda f: jax.lax.scan(lambda f, _: (body(f), None), f, length=length)[0]

    def loss(speed: Any, start: Any, span: int) -> Any:
        step = jax.checkpoint(lambda f: _yee(f, speed, lambda x, key, d: x.at[key].add(d)))
        run = step if span == 1 else jax.checkpoint(loop(step, span))
        return (loop(run, steps // span)(start)[2] ** 2).sum()

    slope = jax.jit(jax.grad(loss), static_argnums=2)
    for span in (1, max(k for k in range(1, math.isqrt(steps) + 1) if steps % k == 0)):
        yield lambda span=span: slope(speed, start, span).block_until_ready()  # type: ignore[misc]


def yee(device: mc.Device, n: int, steps: int, their_steps: int, goal: float) -> Result:
    """JAX is quickest with a checkpoint at every step, which fits only where the steps are few."""
    ours, name = _our_gradient(device, n, steps), f"Gradient of {steps} Yee steps, {n}³"
    seconds(ours, device.synchronize, repeats=5)  # Its steps become hot, and are tuned.
    rate = n**3 * steps / 1e6 / seconds(ours, device.synchronize, repeats=3)
    jax, theirs = optional("jax"), []
    if jax and jax.default_backend() == ("cpu" if device.driver == "cpu" else "gpu"):
        found = _our_gradient(device, n, their_steps)().read()
        device.trim()
        for gradient in _jax_gradients(jax, jax.devices()[0], n, their_steps):
            expected = np.asarray(gradient())
            np.testing.assert_allclose(found, expected, 0, 1e-3 * abs(expected).max())
            theirs.append(n**3 * their_steps / 1e6 / seconds(gradient, repeats=3))
    if not theirs:
        return Result(name, rate, "Mcells/s")
    peer = f"jax.grad, {their_steps} steps"
    return Result(name, rate, "Mcells/s", peer, max(theirs), at_least=goal)


def _gpt(m: Any, f: Any, width: int, depth: int, words: int, length: int) -> Any:
    """Of either library's modules `m` and functions `f`."""

    class Block(m.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.qkv = m.LayerNorm(width), m.Linear(width, 3 * width)
            self.out = m.Linear(width, width)
            wide = m.Linear(width, 4 * width), m.GELU(), m.Linear(4 * width, width)
            self.mlp = m.Sequential(m.LayerNorm(width), *wide)

        def forward(self, x: Any) -> Any:
            heads = self.qkv(self.norm(x)).reshape(len(x), length, 3, -1, 64)
            q, k, v = (heads[:, :, n].swapaxes(1, 2) for n in range(3))
            mixed = f.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(mixed.swapaxes(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class Model(m.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = m.Embedding(words, width), m.Embedding(length, width)
            self.blocks = m.Sequential(*(Block() for _ in range(depth)), m.LayerNorm(width))

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.words(tokens) + self.places.weight)
            return f.linear(x / width, self.words.weight).reshape(-1, words)

    return Model()


def _resnet(m: Any, f: Any) -> Any:
    def conv(inputs: int, outputs: int, size: int, stride: int) -> Any:
        layer = m.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return m.Sequential(layer, m.BatchNorm2d(outputs))

    class Block(m.Module):  # type: ignore[misc]
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            self.first, self.second = conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3, 1)
            self.skip = m.Identity() if stride == 1 else conv(inputs, outputs, 1, stride)

        def forward(self, x: Any) -> Any:
            return f.relu(self.second(f.relu(self.first(x))) + self.skip(x))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = conv(3, 64, 7, 2), m.ReLU(), m.MaxPool2d(3, 2, 1)
    head = m.AdaptiveAvgPool2d(1), m.Flatten(), m.Linear(512, 1000)
    return m.Sequential(*stem, *map(Block, widths[:-1], widths[1:]), *head)


class Task(NamedTuple):
    name: str
    build: Callable[[Any, Any], Any]
    dtype: str
    x: Any
    y: Any
    goal: float


def tasks() -> tuple[Task, Task]:
    rng = np.random.default_rng(0)
    tokens, images = rng.integers(50304, size=(2, 8, 1024)), rng.random((64, 224, 224, 3), "f4")
    gpt = partial(_gpt, width=768, depth=12, words=50304, length=1024)
    images, labels = images.transpose(0, 3, 1, 2), rng.integers(1000, size=64)
    return (
        Task("ResNet-18", _resnet, "float16", images, labels, 0.6),
        Task("GPT, 124M", gpt, "bfloat16", tokens[0], tokens[1].ravel(), 0.7),
    )


def our_step(device: mc.Device, task: Task, weights: Any) -> Callable[[], Any]:
    model = task.build(nn, nn)
    model.load_state_dict(weights)
    optimizer = optim.AdamW(model.to(device, task.dtype).parameters())
    both = nn.value_and_grad(model, lambda x, y: nn.cross_entropy(model(x), y))
    x, y = task.x, mc.asarray(task.y, device=device)
    if x.ndim == 4:
        x = mc.asarray(x.transpose(0, 2, 3, 1), task.dtype, device=device).transpose(0, 3, 1, 2)

    @mc.jit(pure=True)
    def step(x: mc.Array, y: mc.Array) -> Any:
        value, gradients = both(x, y)
        optimizer.step(gradients)
        return value

    return partial(step, mc.asarray(x, device=device), y)


def _their_step(peer: Torch, task: Task, model: Any, mode: str) -> Callable[[], Any]:
    """PyTorch keeps float32 weights and computes under autocast."""
    torch = peer.torch
    torch.backends.cudnn.benchmark = True
    model = copy.deepcopy(model).to(peer.device, memory_format=torch.channels_last)
    x, y = (torch.from_numpy(each).to(peer.device) for each in (task.x, task.y))
    x = x.to(getattr(torch, task.dtype)) if x.ndim == 4 else x
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    loss = torch.compile(lambda x, y: torch.nn.functional.cross_entropy(model(x), y), mode=mode)

    def step() -> Any:
        with torch.autocast(peer.device.split(":")[0], getattr(torch, task.dtype)):
            value = loss(x, y)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value

    return step


def _replayed(device: mc.Device, step: Callable[[], Any], earlier_loss: float) -> float:
    with device.record() as graph:
        loss = step()
    graph.replay()
    first = loss.item()
    elapsed = seconds(graph.replay, device.synchronize, calls=5, repeats=5)
    assert first != loss.item() < earlier_loss, (earlier_loss, first, loss)
    return elapsed


def training(device: mc.Device, peer: Torch, task: Task) -> Iterator[Result]:
    """Each side's quicker, with and without a recorded graph, and the memory of the latter."""
    torch, name = peer.torch, f"Training {task.name}"
    model = task.build(torch.nn, torch.nn.functional)
    step = our_step(device, task, model.state_dict())
    losses = [step().item() for _ in range(3)]
    # PyTorch counts no memory that is dropped and still queued. We do, so each step was waited for.
    our_bytes = device.memory().peak
    plain = seconds(step, device.synchronize, calls=5, repeats=5)
    sizes = our_bytes / 1e9, device.memory().peak / 1e9
    recorded = _replayed(device, step, losses[-1])
    report = f"{plain * 1e3:.2f} ms, {recorded * 1e3:.2f} ms recorded"
    report += f", {sizes[0]:.2f} GB, {sizes[1]:.2f} GB with steps queued ahead"
    print(f"{name}: {report}", file=sys.stderr, flush=True)
    ours = min(plain, recorded)
    theirs, their_bytes, on_cuda = [], [], peer.device.startswith("cuda")
    for mode in ("default", "reduce-overhead")[: 1 + on_cuda]:
        del step
        gc.collect()
        device.trim()
        torch.cuda.empty_cache()
        step = _their_step(peer, task, model, mode)
        np.testing.assert_allclose(losses, [step().item() for _ in range(3)], 0.05)
        if on_cuda:
            torch.cuda.reset_peak_memory_stats(peer.device)
        theirs.append(seconds(step, peer.wait, calls=5, repeats=5))
        their_bytes.append(torch.cuda.max_memory_allocated(peer.device) if on_cuda else 0)
    yield Result(name, 1 / ours, "steps/s", "torch.compile", 1 / min(theirs), at_least=task.goal)
    if on_cuda and task.x.ndim == 2:
        sizes = our_bytes / 1e9, their_bytes[0] / 1e9
        yield Result(f"{name}, memory", sizes[0], "GB", "torch.compile", sizes[1], at_most=1)


def long_yee_memory(device: mc.Device) -> Result:
    _our_gradient(device, 128, 2000)().read()
    peak = device.memory().peak / 1e9
    return Result("Memory for the gradient of 2,000 Yee steps, 128³", peak, "GB", at_most=8)


def measure(device: mc.Device) -> Iterator[Result]:
    if "gpu" not in device.features:
        yield yee(device, 64, 100, 100, 1.0)
        return
    # The least memory first, since the peak is that of the whole process.
    yield long_yee_memory(device)
    if peer := torch_for(device):
        for task in tasks():
            yield from training(device, peer, task)
    yield yee(device, 256, 200, 20, 1.3)
