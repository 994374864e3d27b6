"""llama.cpp as a peer: its Metal kernels through our runtime, and its programs if they are on PATH."""

import importlib
import json
import shutil
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

import metalcore as mc
from bench import from_tests
from metalcore.llm.formats import FORMATS

# The rows of a SIMD group, as its host code has them. Two groups make a threadgroup, but for Q8_0.
_SIMD_ROWS = dict.fromkeys(["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K"], 4) | {"Q5_K": 1}
# SmolLM2's rows of 576 are no whole blocks of 256, so its Q4_K_M is mostly Q5_0. The other has
# random weights in eight layers of Qwen3-0.6B's sizes, and its Q4_K_M is Q4_K and Q6_K.
MODELS = ("SmolLM2-135M", "Seeded-176M")


def matvec(
    format: str, weights: mc.Buffer, x: mc.Buffer, out: mc.Buffer
) -> Callable[[], None] | None:
    """A call of its kernel, or `None` if its shaders cannot be downloaded."""
    download = from_tests("corpus.download")
    try:
        corpus = download.fetch_llama_cpp()
    except download.Unavailable:
        return None
    name, simd_rows = format.lower().replace("_k", "_K"), _SIMD_ROWS.get(format, 2)
    simdgroups, group_rows = (4, 2) if format == "Q8_0" else (2, 2 * simd_rows)
    library = x.device.compile(
        corpus.kernels / "mul_mv.metal", include_dirs=corpus.include_dirs, fast_math=True
    )
    constants = {600: simdgroups, 602: 1, 603: 1, 604: 1, 605: False}
    kernel = library.kernel(f"kernel_mul_mv_{name}_f32", constants)
    rows, columns = out.nbytes // 4, x.nbytes // 4
    arguments = struct.pack(
        "3i4Q3i4Q3i2h",
        *(
            columns,
            rows,
            1,
            FORMATS[format].block_bytes,
            weights.nbytes // rows,
            weights.nbytes,
            weights.nbytes,
        ),
        *(columns, 1, 1, 4, x.nbytes, x.nbytes, x.nbytes, rows, 1, simd_rows, 1, 1),
    )
    buffers = [buffer.view(None) for buffer in (weights, x, out)]
    memory = [256] * sum(parameter.space == "threadgroup" for parameter in kernel.parameters)
    return lambda: kernel(
        *(arguments, *buffers),
        groups=rows // group_rows,
        threadgroup=(32, simdgroups),
        threadgroup_memory=memory or None,
    )


def installed() -> bool:
    return all(map(shutil.which, ("llama-bench", "llama-quantize")))


def _write_floats(name: str, path: Path) -> None:
    models, transformers = from_tests("llm_models"), importlib.import_module("transformers")
    if name == MODELS[0]:
        model = transformers.AutoModelForCausalLM.from_pretrained(models.REAL)
    else:
        sizes = {"vocab_size": 49152, "hidden_size": 1024, "intermediate_size": 3072}
        sizes |= {"num_hidden_layers": 8, "num_attention_heads": 16, "num_key_value_heads": 8}
        model = models.tiny_model(
            model_type="qwen3", head_dim=128, tie_word_embeddings=True, **sizes
        )
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(models.REAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    models.write_gguf(path.with_suffix(".part"), model, tokenizer, "F16", pre="smollm").rename(path)


def model_file(name: str, format: str) -> Path:
    """One of MODELS as `llama-quantize` makes it, kept with the tests' downloads."""
    path: Path = from_tests("corpus.download").cache_folder() / f"{name}-{format}.gguf"
    if path.is_file():
        return path
    if format == "F16":
        _write_floats(name, path)
    else:
        part = path.with_suffix(".part")
        command = ["llama-quantize", str(model_file(name, "F16")), str(part), format]
        subprocess.run(command, check=True, capture_output=True)
        part.rename(path)
    return path


def speeds(path: Path, threads: int, prompt: int, written: int) -> tuple[float, float]:
    """Tokens a second in prefill and in decode: the best of two runs."""
    options = {
        "-m": path,
        "-t": threads,
        "-p": prompt,
        "-n": written,
        "-r": 2,
        "-ngl": 0,
        "-o": "json",
    }
    command = ["llama-bench", *(str(word) for pair in options.items() for word in pair)]
    prefill, decode = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return max(prefill["samples_ts"]), max(decode["samples_ts"])
