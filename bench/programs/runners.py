"""Each library's way to run a program, behind one interface, so that all are timed alike."""

import functools
import time
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import metalcore as mc
from bench import optional, seconds, torch_for, warm
from bench.programs.program import Program, Step
from metalcore.array import namespace

JIT, PURE, PLAIN = OURS = "jit", "pure", "undecorated"
POSED = "Apple pose"
JAX, TORCH, NUMPY = PEERS = "jax.jit", "torch.compile", "NumPy"


@dataclass(frozen=True)
class Runner:
    name: str
    step: Callable[..., Sequence[Any]]
    upload: Callable[[Any], Any]
    """Copies."""
    download: Callable[[Any], Any]
    wait: Callable[[Sequence[Any]], object]
    """Takes the last results."""
    release: Callable[[], object] = lambda: None


class Loop:
    """A program under way."""

    def __init__(self, runner: Runner, program: Program) -> None:
        self.runner, self.carried = runner, program.carried
        self.arrays = [runner.upload(array) for array in program.arrays]
        self.results: Sequence[Any] = ()

    def step(self) -> None:
        self.results = self.runner.step(*self.arrays)
        self.arrays[: self.carried] = self.results[: self.carried]

    def wait(self) -> None:
        self.runner.wait(self.results)

    def warm(self) -> None:
        if self.runner.name in (*OURS, POSED):
            return warm(self.step, self.wait)
        self.step()
        self.step()
        self.wait()

    def seconds(self) -> float:
        once = seconds(self.step, self.wait, repeats=1)
        start = time.perf_counter()
        while time.perf_counter() - start < 0.02:  # For the clocks to rise.
            self.step()
            self.wait()
        calls = min(max(round(0.015 / once), 2), 200)
        return seconds(self.step, self.wait, calls=calls, repeats=5)


def numpy(program: Program) -> Runner:
    step = functools.partial(program.step, np)
    return Runner(NUMPY, step, np.array, np.asarray, lambda results: None)


def ours(program: Program, device: mc.Device) -> Iterator[Runner]:
    names = types.SimpleNamespace(**vars(namespace))
    names.arange = functools.partial(mc.arange, device=device)

    def step(*arrays: Any) -> Sequence[Any]:
        return program.step(names, *arrays)

    def undecorated(*arrays: Any) -> Sequence[Any]:
        results = step(*arrays)
        mc.eval(*results)  # A result that is dropped unread would never be computed.
        return results

    upload = functools.partial(mc.array, device=device)
    for name, form in zip(OURS, (mc.jit(step), mc.jit(step, pure=True), undecorated), strict=True):
        yield Runner(name, form, upload, np.asarray, lambda _: device.synchronize(), device.trim)


def posed(program: Program, device: mc.Device) -> Runner:
    """Under `jit`, with the device posing as an Apple GPU."""
    return replace(next(ours(program, mc.device(device, pose="apple"))), name=POSED)


def _jax(program: Program, device: mc.Device) -> Iterator[Runner]:
    jax = optional("jax")
    platform = {"cpu": "cpu", "cuda": "gpu"}.get(device.driver)
    if jax is None or platform not in ("cpu", jax.default_backend()):
        return
    jax.config.update("jax_default_matmul_precision", "highest")  # Not TF32, like the others.
    place = jax.devices(platform)[device.index]

    def upload(array: Any) -> Any:
        return jax.device_put(array, place).copy()

    for form in [*([] if program.writes else [program.step]), *program.rewritten]:
        for donated in {(), tuple(range(program.carried))}:
            step = jax.jit(functools.partial(form, jax.numpy), donate_argnums=donated)
            yield Runner(JAX, step, upload, np.asarray, jax.block_until_ready)


def _numpy_names(torch: Any, place: str) -> Any:
    """PyTorch, with the few functions that it spells otherwise than NumPy."""
    names = types.ModuleType("torch_as_numpy")
    vars(names).update({k: v for k, v in vars(torch).items() if not k.startswith("_")})
    vars(names).update(
        arange=lambda count: torch.arange(count, device=place),
        astype=lambda x, dtype: x.to(dtype),
        repeat=torch.repeat_interleave,
        pad=lambda x, widths: torch.nn.functional.pad(x, [n for w in widths[::-1] for n in w]),
    )
    return names


def _torch(program: Program, device: mc.Device) -> Iterator[Runner]:
    peer = torch_for(device)
    if peer is None:
        return
    torch, names = peer.torch, _numpy_names(peer.torch, peer.device)

    def compiled(form: Step) -> Any:
        def step(*arrays: Any) -> Sequence[Any]:
            return form(names, *arrays)

        # Dynamo keeps its cache with the code, and would try every program's guards in turn.
        step.__code__ = step.__code__.replace()
        return torch.compile(step, fullgraph=True, dynamic=False)

    for form in (program.step, *program.rewritten):
        yield Runner(
            TORCH,
            compiled(form),
            lambda array: torch.from_numpy(array).to(peer.device, copy=True),
            lambda tensor: tensor.cpu().numpy(),
            lambda _: peer.wait(),
            torch.cuda.empty_cache,
        )


def peers(program: Program, device: mc.Device) -> Iterator[Runner]:
    """Every form of the program, for each peer that is installed and can use the device."""
    yield from _jax(program, device)
    yield from _torch(program, device)
    if "gpu" not in device.features:
        yield numpy(program)
