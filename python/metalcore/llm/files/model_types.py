"""What `transformers` knows of each `model_type` beyond what a config.json says."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from metalcore.llm.files.checkpoint import FileSettings


class ModelType(NamedTuple):
    architecture: str
    defaults: Mapping[str, Any]
    """What a key that is left out means. A key that is null may mean something else."""
    slides: Callable[[FileSettings, int], bool] | None = None
    """Whether a layer has the sliding window, if there is one and `layer_types` does not say."""
    only: Mapping[str, tuple[object, ...]] = {}
    """Keys that ask for what is not supported, unless they have one of these values."""
    eps: str = "rms_norm_eps"
    synonyms: Mapping[str, str] = {}
    """Its own name for a key, and the usual one."""
    quantisations: tuple[str, ...] = ("",)


def _always(config: FileSettings, layer: int) -> bool:
    return True


def _every_other(config: FileSettings, layer: int) -> bool:
    return layer % 2 == 0


def _later(config: FileSettings, layer: int) -> bool:
    return layer >= config.get("max_window_layers", int, 28)


def _unturned(config: FileSettings, layer: int) -> bool:
    turning = config.get("no_rope_layers", list, [])[layer : layer + 1]
    return not (turning[0] if turning else (layer + 1) % config.count("no_rope_layer_interval"))


def _by_pattern(config: FileSettings, layer: int) -> bool:
    return (layer + 1) % config.count("sliding_window_pattern", 6) != 0


_UNBIASED = {"attention_bias": False}
_QWEN = {"num_key_value_heads": 32, "use_sliding_window": False, "sliding_window": 4096}
_LFM2 = {"num_key_value_heads": 8, "norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3}
_GEMMA = _UNBIASED | {
    **{"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "head_dim": 256},
    **{"num_attention_heads": 8, "num_key_value_heads": 4, "query_pre_attn_scalar": 256},
    "sliding_window": 4096,
}
_TANH_GELU = ("gelu_pytorch_tanh", "gelu_new")
_GEMMA_ONLY = {"hidden_activation": _TANH_GELU, "hidden_act": (*_TANH_GELU, "gelu")}

MODEL_TYPES = {
    "gemma2": ModelType(
        "gemma2",
        _GEMMA | {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
        _every_other,
        _GEMMA_ONLY,
    ),
    "gemma3_text": ModelType(
        "gemma3",
        _GEMMA
        | {"vocab_size": 262208, "max_position_embeddings": 131072}
        | {"rope_theta": 1e6, "rope_local_base_freq": 1e4},
        _by_pattern,
        _GEMMA_ONLY,
    ),
    "gpt2": ModelType(
        "gpt2",
        {"layer_norm_epsilon": 1e-5},
        only={
            "activation_function": _TANH_GELU,
            "scale_attn_weights": (True,),
            "scale_attn_by_inverse_layer_idx": (False,),
            "add_cross_attention": (False,),
        },
        eps="layer_norm_epsilon",
        synonyms={
            "n_embd": "hidden_size",
            "n_head": "num_attention_heads",
            "n_layer": "num_hidden_layers",
            "n_positions": "max_position_embeddings",
        },
    ),
    "gpt_oss": ModelType(
        "gpt-oss",
        {
            **{"head_dim": 64, "num_key_value_heads": 8, "sliding_window": 128},
            **{"rms_norm_eps": 1e-5, "rope_theta": 150000.0, "num_experts_per_tok": 4},
            "attention_bias": True,
            "default_rope_parameters": {
                **{"rope_type": "yarn", "factor": 32.0, "truncate": False},
                "original_max_position_embeddings": 4096,
            },
        },
        _every_other,
        {"swiglu_limit": (7.0,), "swiglu_alpha": (1.702,)},
        quantisations=("", "mxfp4"),
    ),
    "lfm2": ModelType("lfm2", _LFM2, eps="norm_eps"),
    "lfm2_moe": ModelType(
        "lfm2moe",
        _LFM2
        | {"num_dense_layers": 2, "num_experts_per_tok": 4, "use_expert_bias": True}
        | {"norm_topk_prob": True, "routed_scaling_factor": 1.0},
        eps="norm_eps",
    ),
    "llama": ModelType("llama", _UNBIASED | {"mlp_bias": False}),
    "mistral": ModelType("llama", {"num_key_value_heads": 8, "sliding_window": 4096}, _always),
    "phi3": ModelType(
        "phi3", {"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096}, _always
    ),
    "qwen2": ModelType("qwen2", _QWEN, _later),
    "qwen3": ModelType("qwen3", _QWEN | _UNBIASED | {"head_dim": 128}, _later),
    "qwen3_moe": ModelType(
        "qwen3moe",
        _QWEN
        | _UNBIASED
        | {"num_key_value_heads": 4, "num_experts_per_tok": 8}
        | {"decoder_sparse_step": 1, "norm_topk_prob": False},
        _always,
    ),
    "smollm3": ModelType(
        "smollm3",
        _UNBIASED
        | {"num_key_value_heads": 4, "rope_theta": 2e6, "no_rope_layer_interval": 4}
        | {"use_sliding_window": False, "mlp_bias": False},
        _unturned,
    ),
}
