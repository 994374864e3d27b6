"""Quantised mat-vec and a 7B-shaped model on a GPU; a real small model beside llama.cpp on a CPU.

The CPU's peer is the `llama-bench` on PATH. Build it with `-DGGML_NATIVE=ON`: packaged builds may
use no more than SSE3.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.testing import assert_allclose
from numpy.typing import NDArray

import metalcore as mc
from bench import Result, copy_bandwidth, llama_cpp, optional, seconds
from metalcore.llm.formats import FORMATS
from metalcore.llm.kernels.matrix import Matrix, arranged
from metalcore.llm.kernels.products import project
from metalcore.llm.kernels.target import Target
from metalcore.llm.rotary import Rotary

_PATTERN = 256
"""Random rows repeat after this many."""
_PROMPT, _WRITTEN = 128, 32


def _random_rows(format: str, columns: int) -> NDArray[np.uint8]:
    rng, described = np.random.default_rng(0), FORMATS[format]
    blocks = rng.integers(
        256, size=(_PATTERN, columns // described.size, described.block_bytes), dtype=np.uint8
    )
    at = 208 if format == "Q6_K" else 0
    blocks[..., at : at + 2] = (
        rng.uniform(-5e-3, 5e-3, (*blocks.shape[:2], 1)).astype(np.float16).view(np.uint8)
    )
    return blocks.reshape(_PATTERN, -1)


def _matvec(device: mc.Device, format: str, copy: float) -> Iterator[Result]:
    gguf, target, rows, columns = optional("gguf"), Target(device), 65536, 8192
    pattern = _random_rows(format, columns)
    source, data = device.buffer(pattern), device.empty(pattern.nbytes * rows // _PATTERN)
    for offset in range(0, data.nbytes, source.nbytes):
        source.copy_to(data.slice(offset, source.nbytes))
    vector = np.random.default_rng(1).standard_normal(columns, np.float32)
    expected = np.tile(
        gguf.dequantize(pattern, gguf.GGMLQuantizationType[format]) @ vector, rows // _PATTERN
    )
    x, out = device.buffer(vector), device.empty(rows, np.float32)

    raw = Matrix(data, FORMATS[format], rows, columns)
    calls = {
        "ours": partial(project, target, [arranged(target, raw)], x, out, 1),
        "raw": partial(project, target, [raw], x, out, 1),
        "theirs": llama_cpp.matvec(format, data, x, out),
    }
    rates = {}
    for name, call in calls.items():
        if call is not None:
            out.fill(0)
            call()
            assert_allclose(out.numpy(), expected, atol=1e-3 * np.abs(expected).max())
            rates[name] = data.nbytes / seconds(call, device.synchronize, calls=20, repeats=5) / 1e9
    yield Result(f"{format} mat-vec", rates["ours"], "GB/s", "copy", copy, at_least=0.75)
    peer = "llama.cpp's shader" if "theirs" in rates else None
    if peer:
        yield Result(
            f"{format} mat-vec, beside llama.cpp",
            rates["ours"],
            "GB/s",
            peer,
            rates["theirs"],
            at_least=1,
        )
    if target.repacks:
        yield Result(
            f"{format} mat-vec, a Mac's variant", rates["raw"], "GB/s", peer, rates.get("theirs")
        )


def _seven_billion(device: mc.Device, copy: float) -> Iterator[Result]:
    """Llama 2 7B's shape, all in Q4_0. The limit is for every byte that a step reads."""
    from metalcore.llm.engine import Engine
    from metalcore.llm.files.checkpoint import Checkpoint, Config, Tensor

    def matrix(rows: int, columns: int) -> Tensor:
        data = np.tile(_random_rows("Q4_0", columns).ravel(), rows // _PATTERN)
        return Tensor((rows, columns), FORMATS["Q4_0"], partial(np.copyto, src=data))

    def no_tokenizer() -> NoReturn:
        raise NotImplementedError

    ones = Tensor((4096,), FORMATS["F32"], lambda out: out.view(np.float32).fill(1))
    square, up, words = matrix(4096, 4096), matrix(11008, 4096), matrix(32000, 4096)
    layer = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], square)
    layer |= {
        "attn_norm": ones,
        "ffn_norm": ones,
        "ffn_gate": up,
        "ffn_up": up,
        "ffn_down": matrix(4096, 11008),
    }
    tensors = {f"blk.{i}.{name}.weight": t for i in range(32) for name, t in layer.items()}
    tensors |= {"token_embd.weight": words, "output_norm.weight": ones}
    config = Config(
        "llama", 32000, 4096, 11008, 32, (32,) * 32, 128, 4096, 1e-5, Rotary.of(1e4, 128, False)
    )
    device.trim()
    before = device.memory().active
    engine = Engine(Checkpoint("random", config, tensors, no_tokenizer), device, 4096)

    def prefill(tokens: int) -> None:
        engine.rewind(0)
        engine.prefill(range(tokens))

    prefill(17)
    expected = engine.next_logits().copy()
    prefill(16)
    engine.decode(16)
    assert_allclose(engine.next_logits(), expected, atol=0.05 * np.abs(expected).max())

    yield Result(
        "7B Q4_0 prefill, 512 tokens",
        512 / seconds(partial(prefill, 512), engine.best, repeats=3),
        "tokens/s",
    )
    for start, goal in ((16, 0.55), (2048, None)):
        prefill(start)
        step = seconds(lambda: engine.decode(engine.best()), engine.best, calls=32, repeats=4)
        read = engine.weight_bytes + engine.cache_bytes * (start + 64) / engine.context
        name = f"7B Q4_0 decode, from {start} tokens"
        yield Result(
            name, 1 / step, "tokens/s", "bandwidth limit", copy * 1e9 / read, at_least=goal
        )
    memory = device.memory()
    extra = memory.active + memory.cached - before - engine.weight_bytes - engine.cache_bytes
    yield Result("7B device memory over weights and cache", extra / 1e6, "MB", at_most=200)


def _real_model(device: mc.Device, format: str) -> Iterator[Result]:
    """The same work as llama-bench: a prompt, and then tokens from an empty context."""
    path = llama_cpp.model_file(format)
    model = mc.llm.load(path, device, 512)
    question = {"role": "user", "content": "What is the capital of France?"}
    assert "Paris" in "".join(model.chat([question], 12, temperature=0))
    engine = model._session.engine

    def timed(tokens: int, decodes: bool) -> float:
        engine.rewind(0)
        start = time.perf_counter()
        for id in range(tokens) if decodes else ():
            engine.decode(id)
            engine.best()
        if not decodes:
            engine.prefill(range(tokens))
            engine.best()
        return tokens / (time.perf_counter() - start)

    ours, theirs = [], []
    for _ in range(3):
        ours += [(timed(_PROMPT, False), timed(_WRITTEN, True)) for _run in range(2)]
        theirs.append(llama_cpp.speeds(path, device.limits.compute_units, _PROMPT, _WRITTEN))
    for stage, goal, our, their in zip(
        ("prefill", "decode"), (0.5, 0.8), np.max(ours, 0), np.max(theirs, 0), strict=True
    ):
        yield Result(
            f"SmolLM2-135M {format} {stage}", our, "tokens/s", "llama.cpp", their, at_least=goal
        )


_FILL_THE_CONTEXT = """
import re, sys, metalcore as mc
model = mc.llm.load(sys.argv[1], sys.argv[2], 1024)
list(model.generate(model.tokenize("word " * 2000)[:1020], 8, seed=0, shift=True))
print(model.cache_bytes, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def _peak_memory(device: mc.Device, path: Path) -> Result:
    command = [sys.executable, "-c", _FILL_THE_CONTEXT, str(path), device.id]
    cache, peak = map(int, subprocess.run(command, check=True, capture_output=True).stdout.split())
    extra = (1024 * peak - path.stat().st_size - cache) / 1e6
    return Result("Peak memory over the file and KV cache", extra, "MB", at_most=200)


def measure(device: mc.Device) -> Iterator[Result]:
    if not all(map(optional, ("gguf", "jinja2", "tokenizers"))):
        print("  skipped: needs the llm extra")
    elif "gpu" in device.features:
        copy = copy_bandwidth(device)
        for format in ("Q4_0", "Q8_0", "Q6_K"):
            yield from _matvec(device, format, copy)
        if device.limits.recommended_memory > 8e9:
            yield from _seven_billion(device, copy)
    elif llama_cpp.installed():
        for format in ("Q4_0", "Q8_0"):
            yield from _real_model(device, format)
        if sys.platform == "linux":
            yield _peak_memory(device, llama_cpp.model_file("Q4_0"))
    else:
        print("  skipped: needs llama-bench and llama-quantize on PATH")
