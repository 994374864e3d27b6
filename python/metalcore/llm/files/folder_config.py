"""A model's config.json, read as `transformers` reads it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from metalcore.llm.files.checkpoint import MOST_LAYERS, Config, FileSettings, Routing
from metalcore.llm.files.folder_rotary import longest_context, rotary_of
from metalcore.llm.files.json_file import read_settings
from metalcore.llm.files.model_types import MODEL_TYPES, ModelType
from metalcore.llm.rotary import Rotary

_FULL, _SLIDING, _CONV = "full_attention", "sliding_attention", "conv"
# Keys that ask for what is not supported, unless they have one of these values.
_ONLY: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu", "swish"),
    "is_causal": (True,),
    "use_bidirectional_attention": (False,),
    "conv_bias": (False,),
    "per_layer_config": ({},),
}


def _layer_types(config: FileSettings, kind: ModelType, layers: int) -> list[str]:
    if kind.architecture.startswith("lfm2"):
        attending = config.get("full_attn_idxs", list, list(range(layers)))
        usual = [_FULL if layer in attending else _CONV for layer in range(layers)]
        return config.each("layer_types", layers, (_FULL, _CONV), usual)
    if kind.slides is None or not config.values.get("use_sliding_window", True):
        return config.each("layer_types", layers, (_FULL,), [_FULL] * layers)
    usual = [_SLIDING if kind.slides(config, layer) else _FULL for layer in range(layers)]
    return config.each("layer_types", layers, (_FULL, _SLIDING), usual)


def _rotaries(
    config: FileSettings, kind: ModelType, types: list[str], size: int
) -> tuple[Rotary | None, ...]:
    if kind.architecture == "gpt2":
        return (None,) * len(types)
    by_type = kind.architecture == "gemma3"
    made = {t: rotary_of(config, size, t if by_type else None) for t in {*types} if by_type}
    usual = None if by_type else rotary_of(config, size, None)
    turning = [1] * len(types)
    if kind.architecture == "smollm3":
        every = config.count("no_rope_layer_interval")
        turning = [int((layer + 1) % every != 0) for layer in range(len(types))]
        turning = config.each("no_rope_layers", len(types), (0, 1), turning)
    return tuple(made.get(t, usual) if on else None for t, on in zip(types, turning, strict=True))


def _feed_forward(config: FileSettings) -> int:
    if config.get("model_type", str) == "gpt2":
        return config.count("n_inner", 4 * config.count("hidden_size"))
    if config.get("model_type", str) != "lfm2":
        return config.count("intermediate_size")
    size = config.count("block_ff_dim" if "block_ff_dim" in config.values else "intermediate_size")
    if not config.get("block_auto_adjust_ff_dim", bool, True):
        return size
    size = int(config.number("block_ffn_dim_multiplier", 1) * int(2 * size / 3))
    multiple = config.count("block_multiple_of", 256)
    return -(-size // multiple) * multiple


def _routing(config: FileSettings, layers: int) -> Routing | None:
    kind = config.get("model_type", str)
    if kind not in ("qwen3_moe", "lfm2_moe", "gpt_oss"):
        return None
    count = config.count(
        "num_local_experts" if "num_local_experts" in config.values else "num_experts"
    )
    inner = config.count("intermediate_size" if kind == "gpt_oss" else "moe_intermediate_size")
    taken = config.count("num_experts_per_tok", most=count)
    routing = Routing(count, taken, inner, frozenset(range(layers)))
    if kind == "gpt_oss":
        return routing
    routing = routing._replace(normalized=config.get("norm_topk_prob", bool))
    if kind == "lfm2_moe":
        routed = range(max(config.get("num_dense_layers", int), 0), layers)
        return routing._replace(
            layers=frozenset(routed), scale=config.number("routed_scaling_factor")
        )
    step, dense = config.count("decoder_sparse_step"), config.get("mlp_only_layers", list, [])
    return routing._replace(
        layers=frozenset(n for n in range(step - 1, layers, step) if n not in dense)
    )


def _settings(given: FileSettings, architectures: list[str]) -> tuple[FileSettings, ModelType]:
    """The keys of the text model, by their usual names and with their defaults."""
    values, name = dict(given.values), given.get("model_type", str)
    if name == "gemma3":
        name, values = "gemma3_text", values | given.get("text_config", dict)
    known = [each for each, kind in MODEL_TYPES.items() if kind.architecture in architectures]
    if name not in known:
        raise given.error("model_type", f"an architecture among {', '.join(known)}")
    kind = MODEL_TYPES[name]
    values |= {usual: values[own] for own, usual in kind.synonyms.items() if own in values}
    if name == "gpt2":
        values |= {"num_key_value_heads": None, "head_dim": None}
    config = FileSettings(given.path, {**kind.defaults, **values, "model_type": name})
    config.only({**_ONLY, **kind.only})
    if (
        config.get("quantization_config", dict, {}).get("quant_method", "")
        not in kind.quantisations
    ):
        raise config.error("quantization_config", "nothing")
    return config, kind


def read_config(path: Path, architectures: list[str]) -> tuple[Config, FileSettings]:
    """The model's sizes, and the file's keys with their defaults."""
    config, kind = _settings(read_settings(path), architectures)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_size = config.count("head_dim", width // heads, most=2**12)
    layers = config.count("num_hidden_layers", most=MOST_LAYERS)
    types, window = _layer_types(config, kind, layers), config.window("sliding_window")
    # Such a model has no window, and yet its cache in transformers would forget.
    bounds = [config.window("attention_chunk_size"), window if kind.slides is None else None]
    sizes = Config(
        architecture=kind.architecture,
        vocabulary=config.count("vocab_size"),
        width=width,
        feed_forward=_feed_forward(config),
        heads=heads,
        kv_heads=tuple(
            0 if t == _CONV else config.count("num_key_value_heads", heads) for t in types
        ),
        head_size=head_size,
        trained_context=min(filter(None, [longest_context(config), *bounds])),
        eps=config.number(kind.eps, 1e-6),
        rotaries=_rotaries(config, kind, types, head_size),
        windows=tuple(window if each == _SLIDING else None for each in types),
        taps=config.get("conv_L_cache", int, 0),
        routing=_routing(config, layers),
    )
    if kind.architecture.startswith("gemma"):
        capped = kind.architecture == "gemma2"  # Gemma 3 has the key, and makes no use of it.
        sizes = replace(
            sizes,
            attention_scale=config.number("query_pre_attn_scalar") ** -0.5,
            attention_cap=config.optional("attn_logit_softcapping") if capped else None,
            logit_cap=config.optional("final_logit_softcapping"),
        )
    return sizes, config
