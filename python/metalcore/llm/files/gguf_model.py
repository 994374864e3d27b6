"""A checkpoint from a GGUF file, or from the parts of a split one."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import MOST_LAYERS, Checkpoint, Config, Settings, Tensor
from metalcore.llm.files.gguf_file import read_gguf
from metalcore.llm.files.gguf_tokenizer import tokenizer_of
from metalcore.llm.rotary import Rotary

PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")


def _read_parts(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    part = PART.search(path.name)
    if part is None:
        return read_gguf(path)
    metadata: dict[str, Any] = {}
    tensors: dict[str, Tensor] = {}
    for index in range(1, int(part[2]) + 1):
        name = f"{path.name[: part.start()]}-{index:05}-of-{part[2]}.gguf"
        more_metadata, more_tensors = read_gguf(path.with_name(name))
        metadata = more_metadata | metadata
        tensors |= more_tensors
    return metadata, tensors


def _kv_heads(settings: Settings, layers: int, heads: int) -> tuple[int, ...]:
    key = "attention.head_count_kv"
    counts = settings.values.get(settings.prefix + key)
    if not isinstance(counts, list):
        return (settings.count(key, heads),) * layers
    if len(counts) != layers or not all(isinstance(n, int) and n >= 0 for n in counts):
        raise settings.error(key, f"a count for each of {layers} layers")
    return tuple(counts)


def _rotary(settings: Settings, size: int, split: bool, factors: Tensor | None) -> Rotary:
    turning = settings.count("rope.dimension_count", size, most=size)
    rotary = Rotary.of(settings.number("rope.freq_base", 10000), turning, split)
    if factors is not None:
        if (factors.shape, factors.format.name) != (rotary.frequencies.shape, "F32"):
            raise ModelError(
                f"load: {settings.path}: expected F32 of shape {rotary.frequencies.shape} for "
                f"tensor rope_freqs.weight, got {factors.format.name} of shape {factors.shape}"
            )
        rotary = rotary.divided(factors.data.view(np.float32))
    kind = settings.get("rope.scaling.type", str, "linear")
    if kind == "yarn":
        return rotary.yarn(
            settings.number("rope.scaling.factor"),
            settings.count("rope.scaling.original_context_length"),
            settings.number("rope.scaling.yarn_beta_slow", 1),
            settings.number("rope.scaling.yarn_beta_fast", 32),
        )
    if kind not in ("none", "linear"):
        raise settings.error("rope.scaling.type", "none, linear or yarn")
    return rotary if kind == "none" else rotary.divided(settings.number("rope.scaling.factor", 1))


def open_gguf(path: Path, architectures: list[str]) -> Checkpoint:
    metadata, tensors = _read_parts(path)
    general = Settings(path, metadata, "general.")
    architecture = general.get("architecture", str)
    if architecture not in architectures:
        raise general.error("architecture", f"one of {', '.join(architectures)}")
    settings = Settings(path, metadata, f"{architecture}.")
    if metadata.get(f"{architecture}.expert_count"):
        raise settings.error("expert_count", "a model with no mixture of experts")

    width, heads = settings.count("embedding_length"), settings.count("attention.head_count")
    head_size = settings.count("attention.key_length", width // heads, most=2**12)
    embedding = tensors.get("token_embd.weight")
    # The converter reorders Llama's queries and keys so that neighbours pair.
    split = architecture != "llama"
    config = Config(
        architecture=architecture,
        vocabulary=settings.count("vocab_size", (embedding.shape or (1,))[0] if embedding else 1),
        width=width,
        feed_forward=settings.count("feed_forward_length"),
        heads=heads,
        kv_heads=_kv_heads(settings, settings.count("block_count", most=MOST_LAYERS), heads),
        head_size=head_size,
        trained_context=settings.count("context_length"),
        eps=settings.number("attention.layer_norm_rms_epsilon"),
        rotary=_rotary(settings, head_size, split, tensors.pop("rope_freqs.weight", None)),
        taps=settings.get("shortconv.l_cache", int, 0),
    )
    tokenizer = partial(tokenizer_of, Settings(path, metadata, "tokenizer."))
    return Checkpoint(str(path), config, tensors, tokenizer)
