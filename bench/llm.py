"""On a GPU, each format's mat-vec and models of real shapes; on a CPU, models beside llama.cpp.

The CPU's peer is the `llama-bench` on PATH. Build it with `-DGGML_NATIVE=ON`: packaged builds may
use no more than SSE3.
"""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import metalcore as mc
from bench import Result, copy_bandwidth, llama_cpp, optional, replayed, seconds, seeded_models
from bench.seeded_models import seven_billion
from metalcore.llm import ops
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.batch import PAGE
from metalcore.llm.engine import Run, StepEngine
from metalcore.llm.files.checkpoint import Checkpoint
from metalcore.llm.formats import FORMATS
from metalcore.llm.network import load_network

POSES_ITSELF = True

_PROMPT, _WRITTEN = 128, 32


class OneSequence:
    def __init__(self, checkpoint: Checkpoint, device: mc.Device, context: int) -> None:
        self.engine = StepEngine(load_network(checkpoint, device, context=context), context // PAGE)
        self.length, self._pages = 0, range(context // PAGE)

    def add(self, ids: range) -> mc.Array:
        for first in range(0, len(ids), self.engine.most_tokens):
            part = ids[first : first + self.engine.most_tokens]
            logits = self.engine.step([Run(part, self.length, self._pages)])
            self.length += len(part)
        return logits

    def prefill(self, tokens: int) -> mc.Array:
        self.length = 0
        return self.add(range(tokens))

    def decode(self) -> mc.Array:
        return self.add(range(self.length, self.length + 1))

    def check(self) -> None:
        """The kernels for a prompt and those for one token must agree."""
        expected = self.prefill(17).read()
        self.prefill(16)
        assert np.isfinite(expected).all()
        assert_allclose(self.decode().read(), expected, atol=0.05 * np.abs(expected).max())

    def prefill_rate(self) -> float:
        """Of 512 tokens. A block's program becomes hot, and is tuned, within the first prompts."""
        work, wait = partial(self.prefill, 512), self.engine.device.synchronize
        seconds(work, wait, repeats=6)
        return 512 / seconds(work, wait, repeats=3)

    def step_seconds(self, start: int) -> float:
        """Each step is queued while the last one runs, as when text is generated."""
        self.prefill(start)
        return seconds(self.decode, self.engine.device.synchronize, calls=32, repeats=4)


def matvec_rates(device: mc.Device, format: str) -> dict[str, float]:
    """In GB/s: ours, and if it can be had, that of llama.cpp's shader."""
    gguf, rows, columns = optional("gguf"), 32768, 8192
    pattern = seeded_models.random_rows(format, columns)
    blocks = np.tile(pattern, (rows // len(pattern), 1))
    vector = np.random.default_rng(1).standard_normal(columns, np.float32)
    sums = gguf.dequantize(pattern, gguf.GGMLQuantizationType[format]) @ vector
    check = partial(assert_allclose, desired=np.resize(sums, rows), atol=1e-3 * abs(sums).max())

    weights, x = ops.Weights(blocks, format, device=device), mc.asarray(vector, device=device)
    check(ops.matvec(weights, x).read())
    times = {"ours": replayed(device, partial(ops.matvec, weights, x))}
    out = device.empty(rows, np.float32)
    if theirs := llama_cpp.matvec(format, device.buffer(blocks), device.buffer(vector), out):
        theirs()
        check(out.read())
        times["theirs"] = replayed(device, theirs)
    return {name: blocks.nbytes / time / 1e9 for name, time in times.items()}


def matvecs(device: mc.Device) -> Iterator[Result]:
    posed = device if device.driver == "metal" else mc.device(device, pose="apple")
    for format in (name for name, each in FORMATS.items() if not each.dense):
        rates = matvec_rates(posed, format)
        peer = "llama.cpp's shader" if "theirs" in rates else None
        yield Result(
            f"{format} mat-vec" + ", Apple pose" * (posed is not device),
            *(rates["ours"], "GB/s", peer, rates.get("theirs")),
            at_least=1.1 if peer else None,
        )


def dense_model(device: mc.Device, copy: float) -> Iterator[Result]:
    """The limit is for every byte that a step reads."""
    device.trim()
    before = device.memory().active
    sequence = OneSequence(seven_billion(), device, 4096)
    engine, network = sequence.engine, sequence.engine.network
    sequence.check()
    yield Result("7B Q4_0 prefill, 512 tokens", sequence.prefill_rate(), "tokens/s")
    device.trim()  # Of the copies on which kernels were tuned.
    sequence.prefill(512)
    device.synchronize()
    memory = device.memory()
    extra = memory.active + memory.cached - before - network.weight_bytes - engine.cache_bytes
    yield Result("7B device memory over weights and cache", extra / 1e6, "MB", at_most=200)
    for start, goal in ((16, 0.75), (2048, None)):
        read = network.weight_bytes + network.page_bytes * (start + 64) / PAGE
        yield Result(
            f"7B Q4_0 decode, from {start} tokens",
            *(1 / sequence.step_seconds(start), "tokens/s", "bandwidth limit", copy * 1e9 / read),
            at_least=goal,
        )


MIXTURES = {
    "gpt-oss-20b": seeded_models.gpt_oss,
    "LFM2-8B-A1B": seeded_models.lfm2_moe,
    "Qwen3-30B-A3B": seeded_models.qwen3_moe,
}


def mixture(device: mc.Device, copy: float, name: str) -> Iterator[Result]:
    checkpoint = MIXTURES[name]()
    sequence = OneSequence(checkpoint, device, 1024)
    sequence.check()
    limit = copy * 1e9 / seeded_models.active_bytes(checkpoint)
    rate = 1 / sequence.step_seconds(16)
    yield Result(f"{name} decode", rate, "tokens/s", "bandwidth limit", limit, at_least=0.5)
    yield Result(f"{name} prefill, 512 tokens", sequence.prefill_rate(), "tokens/s")


def beside_llama_cpp(device: mc.Device, name: str, format: str, turns: int = 3) -> Iterator[Result]:
    """The same work as llama-bench: a prompt, and then tokens from an empty context."""
    from metalcore.llm.files.locate import open_checkpoint

    path = llama_cpp.model_file(name, format)
    sequence = OneSequence(open_checkpoint(path, list(ARCHITECTURES)), device, 512)
    sequence.check()

    def timed(tokens: int, decodes: bool) -> float:
        sequence.length, start = 0, time.perf_counter()
        for _ in range(tokens if decodes else 1):
            sequence.decode() if decodes else sequence.prefill(tokens)
            device.synchronize()
        return tokens / (time.perf_counter() - start)

    ours, theirs = [], []
    for _ in range(turns):
        ours += [(timed(_PROMPT, False), timed(_WRITTEN, True)) for _run in range(2)]
        theirs.append(llama_cpp.speeds(path, device.limits.compute_units, _PROMPT, _WRITTEN))
    for stage, our, their in zip(
        ("prefill", "decode"), np.max(ours, 0), np.max(theirs, 0), strict=True
    ):
        yield Result(f"{name} {format} {stage}", our, "tokens/s", "llama.cpp", their, at_least=1.1)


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
        yield from matvecs(device)
        copy = copy_bandwidth(device)
        if device.limits.recommended_memory > 8e9:
            yield from dense_model(device, copy)
        for name in MIXTURES if device.limits.recommended_memory > 14e9 else ():
            yield from mixture(device, copy, name)
    elif llama_cpp.installed():
        for name, format in itertools.product(llama_cpp.MODELS, ("Q4_K_M", "Q8_0")):
            yield from beside_llama_cpp(device, name, format)
        if sys.platform == "linux":
            yield _peak_memory(device, llama_cpp.model_file("SmolLM2-135M", "Q4_K_M"))
    else:
        print("  skipped: needs llama-bench and llama-quantize on PATH")
