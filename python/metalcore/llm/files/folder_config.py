"""A model's config.json, read as `transformers` reads it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from metalcore.llm.files.checkpoint import MOST_LAYERS, Config, Settings
from metalcore.llm.files.json_file import read_settings
from metalcore.llm.rotary import Rotary, yarn_magnitude

# What a key that is left out means. A key that is null may mean something else.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lfm2": {"num_key_value_heads": 8, "norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3},
    "llama": {"attention_bias": False},
    "qwen2": {"num_key_value_heads": 32},
    "qwen3": {"attention_bias": False, "num_key_value_heads": 32, "head_dim": 128},
}
# Keys that ask for what is not supported, unless they have one of these values.
_ONLY: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu", "swish"),
    "is_causal": (True,),
    "mlp_bias": (False,),
    "conv_bias": (False,),
    "use_sliding_window": (False,),
    "quantization_config": ({},),
    "per_layer_config": ({},),
}


def _rope_settings(config: Settings) -> Settings:
    """The RoPE keys, which are in three places."""
    current, older = config.get("rope_parameters", dict, {}), config.get("rope_scaling", dict, {})
    group, values = ("rope_scaling", older) if older else ("rope_parameters", current)
    if any(isinstance(value, dict) for value in values.values()):
        raise config.error(group, "one set of values for all layers")
    values = {
        "rope_type": values.get("type"),
        "rope_theta": config.number("rope_theta", 1e4),
        "partial_rotary_factor": config.values.get("partial_rotary_factor"),
        **values,
    }
    # rope_scaling hides all of rope_parameters, which whoever adds it to a file does not expect.
    if current.get("rope_theta", values["rope_theta"]) != values["rope_theta"]:
        raise config.error(group, f"the rope_theta of rope_parameters, {current['rope_theta']},")
    if "original_max_position_embeddings" in config.values:
        values["original_max_position_embeddings"] = config.count(
            "original_max_position_embeddings"
        )
    return Settings(config.path, values)


def _yarn(rotary: Rotary, rope: Settings, context: int, longest: int) -> Rotary:
    factor = rope.number("factor", longest / context)
    slow, fast = rope.nonzero("beta_slow", 1), rope.nonzero("beta_fast", 32)
    whole = bool(rope.values.get("truncate", True))
    rotary = rotary.yarn(factor, context, slow, fast, whole)
    if rope.values.get("mscale") and rope.values.get("mscale_all_dim"):
        above, below = (
            yarn_magnitude(factor, rope.number(k)) for k in ("mscale", "mscale_all_dim")
        )
        rotary = replace(rotary, magnitude=above / below)
    return replace(rotary, magnitude=rope.number("attention_factor", rotary.magnitude))


def _rotary(config: Settings, size: int) -> Rotary:
    rope = _rope_settings(config)
    # In these architectures transformers turns the whole head whatever this says, or fails.
    rope.only({"partial_rotary_factor": (1,)})
    rotary = Rotary.of(rope.number("rope_theta"), size, split=True)
    kind = rope.get("rope_type", str, "default")
    if kind == "default":
        return rotary
    if kind == "linear":
        return rotary.divided(rope.number("factor"))
    if kind not in ("llama3", "yarn"):
        raise rope.error("rope_type", "default, linear, llama3 or yarn")
    longest = config.count("max_position_embeddings")
    context = rope.count("original_max_position_embeddings", longest)
    if kind == "yarn":
        return _yarn(rotary, rope, context, longest)
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high < low:
        raise rope.error("high_freq_factor", f"at least low_freq_factor, {low},")
    return rotary.llama3(rope.number("factor"), context, low, high)


def _kv_heads(config: Settings, heads: int) -> tuple[int, ...]:
    layers = config.count("num_hidden_layers", most=MOST_LAYERS)
    attending = config.get("full_attn_idxs", list, list(range(layers)))
    usual = ["full_attention" if layer in attending else "conv" for layer in range(layers)]
    kinds = config.get("layer_types", list, usual)
    if len(kinds) != layers or not all(kind in ("full_attention", "conv") for kind in kinds):
        raise config.error("layer_types", f"{layers} layers of full_attention or conv")
    return tuple(
        0 if kind == "conv" else config.count("num_key_value_heads", heads) for kind in kinds
    )


def _feed_forward(config: Settings) -> int:
    if config.get("model_type", str) != "lfm2":
        return config.count("intermediate_size")
    size = config.count("block_ff_dim" if "block_ff_dim" in config.values else "intermediate_size")
    if not config.get("block_auto_adjust_ff_dim", bool, True):
        return size
    size = int(config.number("block_ffn_dim_multiplier", 1) * int(2 * size / 3))
    multiple = config.count("block_multiple_of", 256)
    return -(-size // multiple) * multiple


def read_config(path: Path, architectures: list[str]) -> tuple[Config, Settings]:
    """The model's sizes, and the file's keys with their defaults."""
    given = read_settings(path)
    architecture = given.get("model_type", str)
    if architecture not in architectures:
        raise given.error("model_type", f"an architecture among {', '.join(architectures)}")
    config = Settings(path, {**_DEFAULTS[architecture], **given.values})
    config.only(_ONLY)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_size = config.count("head_dim", width // heads, most=2**12)
    # Qwen's files have a window that only use_sliding_window turns on.
    windows = [] if architecture.startswith("qwen") else ["sliding_window", "attention_chunk_size"]
    sizes = Config(
        architecture=architecture,
        vocabulary=config.count("vocab_size"),
        width=width,
        feed_forward=_feed_forward(config),
        heads=heads,
        kv_heads=_kv_heads(config, heads),
        head_size=head_size,
        trained_context=config.count("max_position_embeddings"),
        eps=config.number("norm_eps" if architecture == "lfm2" else "rms_norm_eps", 1e-6),
        rotary=_rotary(config, head_size),
        taps=config.get("conv_L_cache", int, 0),
        window=config.window(*windows),
    )
    return sizes, config
