"""A checkpoint from a GGUF file, or from the parts of a split one."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import MOST_LAYERS, Checkpoint, Config, FileSettings, Routing
from metalcore.llm.files.gguf_file import read_gguf
from metalcore.llm.files.gguf_tokenizer import tokenizer_of
from metalcore.llm.files.tensors import FileTensor
from metalcore.llm.rotary import Rotary

PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")

# Keys that ask for what is not supported, unless they have one of these values.
_ONLY: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.scale": (0,),
    "attention.temperature_scale": (0,),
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
    *("rope.scaling.yarn_truncate", "rope.freq_base_swa"),
}
# Where a file does not say, every so many layers is one with no window.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gpt-oss": 2}
# The layers of the largest Gemmas, whose scores are scaled by the width over the heads.
_LARGEST_GEMMAS = {"gemma2": 46, "gemma3": 62}
# Of mixtures of experts, the function that makes scores: 1 is softmax, 2 the sigmoid, and 3 softmax
# over those taken.
_GATING = {"qwen3moe": 1, "lfm2moe": 2, "gpt-oss": 3}


def _read_parts(path: Path) -> tuple[dict[str, Any], dict[str, FileTensor]]:
    part = PART.search(path.name)
    if part is None:
        return read_gguf(path)
    metadata: dict[str, Any] = {}
    tensors: dict[str, FileTensor] = {}
    for index in range(1, int(part[2]) + 1):
        name = f"{path.name[: part.start()]}-{index:05}-of-{part[2]}.gguf"
        more_metadata, more_tensors = read_gguf(path.with_name(name))
        metadata = more_metadata | metadata
        tensors |= more_tensors
    return metadata, tensors


def _kv_heads(settings: FileSettings, layers: int, heads: int) -> tuple[int, ...]:
    key = "attention.head_count_kv"
    counts = settings.values.get(settings.prefix + key)
    if not isinstance(counts, list):
        return (settings.count(key, heads),) * layers
    if len(counts) != layers or not all(isinstance(n, int) and n >= 0 for n in counts):
        raise settings.error(key, f"a count for each of {layers} layers")
    return tuple(counts)


def _check_keys(settings: FileSettings, head_size: int) -> None:
    if not settings.prefix.startswith("gemma"):
        settings.only({"attn_logit_softcapping": (0,), "final_logit_softcapping": (0,)})
    settings.only({**_ONLY, "attention.value_length": (head_size,)})
    for name in settings.values:
        key = name.removeprefix(settings.prefix)
        if name.startswith(f"{settings.prefix}rope.") and key not in _ROPE and key not in _ONLY:
            raise settings.error(key, "nothing")


def _scaled(settings: FileSettings, rotary: Rotary) -> Rotary:
    kind = settings.get("rope.scaling.type", str, "linear")
    if kind in ("none", "longrope"):
        return rotary
    is_current = f"{settings.prefix}rope.scaling.factor" in settings.values
    factor = settings.nonzero("rope.scaling.factor" if is_current else "rope.scale_linear", 1)
    if kind == "linear":
        return rotary.divided(factor)
    if kind != "yarn":
        raise settings.error("rope.scaling.type", "none, linear, yarn or longrope")
    return rotary.yarn(
        factor,
        settings.nonzero("rope.scaling.original_context_length", settings.count("context_length")),
        settings.nonzero("rope.scaling.yarn_beta_slow", 1),
        settings.nonzero("rope.scaling.yarn_beta_fast", 32),
        settings.get("rope.scaling.yarn_truncate", bool, settings.prefix != "gpt-oss."),
    )


def _factors(
    settings: FileSettings, tensors: dict[str, FileTensor], name: str, rotary: Rotary
) -> NDArray[np.float32]:
    tensor = tensors.pop(f"{name}.weight", None)
    if tensor is None or (tensor.shape, tensor.format.name) != (rotary.frequencies.shape, "F32"):
        got = "none" if tensor is None else f"{tensor.format.name} of shape {tensor.shape}"
        raise ModelError(
            f"load: {settings.path}: expected F32 of shape {rotary.frequencies.shape} for "
            f"tensor {name}.weight, got {got}"
        )
    return tensor.values()


def _rotary(
    settings: FileSettings, size: int, base: float, tensors: dict[str, FileTensor]
) -> Rotary:
    turning = settings.count("rope.dimension_count", size, most=size)
    if turning % 2:
        raise settings.error("rope.dimension_count", "an even number")
    # The converter reorders these ones' queries and keys so that neighbours pair.
    rotary = Rotary.of(base, turning, split=settings.prefix not in ("llama.", "smollm3."))
    if "rope_freqs.weight" in tensors:
        rotary = rotary.divided(_factors(settings, tensors, "rope_freqs", rotary))
    rotary = _scaled(settings, rotary)
    is_long = settings.get("rope.scaling.type", str, "") == "longrope"
    if is_long or "rope_factors_long.weight" in tensors:
        both = (_factors(settings, tensors, f"rope_factors_{k}", rotary) for k in ("short", "long"))
        rotary = rotary.long(settings.count("rope.scaling.original_context_length"), *both)
    gain = settings.number("rope.scaling.attn_factor", 1)
    return replace(rotary, magnitude=rotary.magnitude * gain)


def _windows(settings: FileSettings, architecture: str, layers: int) -> tuple[int | None, ...]:
    window, key = settings.window("attention.sliding_window"), "attention.sliding_window_pattern"
    if isinstance(settings.values.get(settings.prefix + key), list):
        sliding = settings.each(key, layers, (False, True), [])
    else:
        period = settings.get(key, int, _WINDOW_PERIODS.get(architecture, 0))
        sliding = [period <= 0 or (layer + 1) % period != 0 for layer in range(layers)]
    return tuple(window if slides else None for slides in sliding)


def _rotaries(
    settings: FileSettings,
    size: int,
    windows: tuple[int | None, ...],
    tensors: dict[str, FileTensor],
) -> tuple[Rotary | None, ...]:
    if settings.prefix == "gpt2.":
        return (None,) * len(windows)
    local = usual = _rotary(settings, size, settings.number("rope.freq_base", 1e4), tensors)
    if settings.prefix == "gemma3.":
        local = Rotary.of(settings.number("rope.freq_base_swa", 1e4), size, split=True)
    elif any(windows):
        settings.only({"rope.freq_base_swa": (usual.base,)})
    turning = [settings.prefix != "smollm3." or n % 4 != 3 for n in range(len(windows))]
    turning = settings.each("attention.rope_pattern", len(windows), (False, True), turning)
    return tuple(
        (local if window else usual) if turns else None
        for window, turns in zip(windows, turning, strict=True)
    )


def _routing(
    settings: FileSettings, architecture: str, tensors: dict[str, FileTensor]
) -> Routing | None:
    if architecture not in _GATING:
        if settings.values.get(f"{settings.prefix}expert_count"):
            raise settings.error("expert_count", f"no mixture of experts in {architecture}")
        return None
    settings.only({"expert_gating_func": (_GATING[architecture],), "expert_group_count": (0, 1)})
    count, layers = settings.count("expert_count"), range(settings.count("block_count"))
    return Routing(
        count,
        settings.count("expert_used_count", most=count),
        settings.count("expert_feed_forward_length"),
        frozenset(n for n in layers if f"blk.{n}.ffn_gate_inp.weight" in tensors),
        settings.get("expert_weights_norm", bool, True),
        settings.nonzero("expert_weights_scale", 1) if architecture == "lfm2moe" else 1,
    )


def _longest_context(settings: FileSettings) -> int:
    longest = settings.count("context_length")
    if settings.get("rope.scaling.type", str, "") != "yarn":
        return longest
    original = settings.nonzero("rope.scaling.original_context_length", longest)
    return max(longest, int(original * settings.nonzero("rope.scaling.factor", 1)))


def open_gguf(path: Path, architectures: list[str]) -> Checkpoint:
    metadata, tensors = _read_parts(path)
    general = FileSettings(path, metadata, "general.")
    architecture = general.get("architecture", str)
    if architecture not in architectures:
        raise general.error("architecture", f"one of {', '.join(architectures)}")
    settings = FileSettings(path, metadata, f"{architecture}.")
    width, heads = settings.count("embedding_length"), settings.count("attention.head_count")
    head_size = settings.count("attention.key_length", width // heads, most=2**12)
    _check_keys(settings, head_size)
    layers = settings.count("block_count", most=MOST_LAYERS)
    embedding, windows = tensors.get("token_embd.weight"), _windows(settings, architecture, layers)
    config = Config(
        architecture=architecture,
        vocabulary=settings.count("vocab_size", (embedding.shape or (1,))[0] if embedding else 1),
        width=width,
        feed_forward=settings.count("feed_forward_length"),
        heads=heads,
        kv_heads=_kv_heads(settings, layers, heads),
        head_size=head_size,
        trained_context=_longest_context(settings),
        eps=settings.number(f"attention.layer_norm{'_rms' * (architecture != 'gpt2')}_epsilon"),
        rotaries=_rotaries(settings, head_size, windows, tensors),
        windows=windows,
        attention_scale=(width / heads) ** -0.5
        if _LARGEST_GEMMAS.get(architecture) == layers
        else None,
        attention_cap=settings.optional("attn_logit_softcapping")
        if architecture == "gemma2"
        else None,
        logit_cap=settings.optional("final_logit_softcapping"),
        taps=settings.get("shortconv.l_cache", int, 0),
        routing=_routing(settings, architecture, tensors),
    )
    tokenizer = partial(tokenizer_of, FileSettings(path, metadata, "tokenizer."), architecture)
    return Checkpoint(str(path), config, tensors, tokenizer)
