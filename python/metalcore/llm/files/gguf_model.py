"""A checkpoint from a GGUF file, or from the parts of a split one."""

from __future__ import annotations

import re
from dataclasses import replace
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

# Keys that ask for what is not supported, unless they have one of these values.
_ONLY: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.scale": (0,),
    "attention.temperature_scale": (0,),
    "attn_logit_softcapping": (0,),
    "final_logit_softcapping": (0,),
    "embedding_scale": (1, 0),
    "logit_scale": (1, 0),
    "residual_scale": (1, 0),
    "use_parallel_residual": (False,),
    "rope.scaling.alpha": (0,),
    # llama.cpp skips these three here, and converters have given them more than one meaning.
    "rope.scaling.yarn_attn_factor": (1,),
    "rope.scaling.yarn_ext_factor": (1, -1),
    "rope.scaling.yarn_log_multiplier": (0,),
}
# With those above, the RoPE keys that are understood. Any other is refused.
_ROPE = {
    *("rope.dimension_count", "rope.freq_base", "rope.scale_linear", "rope.scaling.type"),
    *("rope.scaling.factor", "rope.scaling.attn_factor", "rope.scaling.original_context_length"),
    *("rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow", "rope.scaling.finetuned"),
}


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


def _check_keys(settings: Settings, head_size: int) -> None:
    if settings.values.get(f"{settings.prefix}expert_count"):
        raise settings.error("expert_count", "a model with no mixture of experts")
    settings.only({**_ONLY, "attention.value_length": (head_size,)})
    for name in settings.values:
        key = name.removeprefix(settings.prefix)
        if name.startswith(f"{settings.prefix}rope.") and key not in _ROPE and key not in _ONLY:
            raise settings.error(key, "nothing")


def _scaled(settings: Settings, rotary: Rotary) -> Rotary:
    kind = settings.get("rope.scaling.type", str, "linear")
    if kind == "none":
        return rotary
    is_current = f"{settings.prefix}rope.scaling.factor" in settings.values
    factor = settings.nonzero("rope.scaling.factor" if is_current else "rope.scale_linear", 1)
    if kind == "linear":
        return rotary.divided(factor)
    if kind != "yarn":
        raise settings.error("rope.scaling.type", "none, linear or yarn")
    return rotary.yarn(
        factor,
        settings.nonzero("rope.scaling.original_context_length", settings.count("context_length")),
        settings.nonzero("rope.scaling.yarn_beta_slow", 1),
        settings.nonzero("rope.scaling.yarn_beta_fast", 32),
    )


def _rotary(settings: Settings, size: int, split: bool, factors: Tensor | None) -> Rotary:
    turning = settings.count("rope.dimension_count", size, most=size)
    if turning % 2:
        raise settings.error("rope.dimension_count", "an even number")
    rotary = Rotary.of(settings.number("rope.freq_base", 10000), turning, split)
    if factors is not None:
        if (factors.shape, factors.format.name) != (rotary.frequencies.shape, "F32"):
            raise ModelError(
                f"load: {settings.path}: expected F32 of shape {rotary.frequencies.shape} for "
                f"tensor rope_freqs.weight, got {factors.format.name} of shape {factors.shape}"
            )
        rotary = rotary.divided(factors.read().view(np.float32))
    rotary = _scaled(settings, rotary)
    gain = settings.number("rope.scaling.attn_factor", 1)
    return replace(rotary, magnitude=rotary.magnitude * gain)


def open_gguf(path: Path, architectures: list[str]) -> Checkpoint:
    metadata, tensors = _read_parts(path)
    general = Settings(path, metadata, "general.")
    architecture = general.get("architecture", str)
    if architecture not in architectures:
        raise general.error("architecture", f"one of {', '.join(architectures)}")
    settings = Settings(path, metadata, f"{architecture}.")
    width, heads = settings.count("embedding_length"), settings.count("attention.head_count")
    head_size = settings.count("attention.key_length", width // heads, most=2**12)
    _check_keys(settings, head_size)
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
        window=settings.window("attention.sliding_window"),
    )
    tokenizer = partial(tokenizer_of, Settings(path, metadata, "tokenizer."))
    return Checkpoint(str(path), config, tensors, tokenizer)
