"""A checkpoint from a Hugging Face folder: config.json, safetensors and tokenizer.json."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import (
    MOST_LAYERS,
    Checkpoint,
    Config,
    MappedFile,
    Settings,
    Tensor,
)
from metalcore.llm.formats import FORMATS
from metalcore.llm.rotary import Rotary
from metalcore.llm.text.tokenizer import Tokenizer

# Each name in a GGUF file, and what `transformers` calls it.
_NAMES = {
    "token_embd": "embed_tokens",
    "output": "lm_head",
    "output_norm": "norm",
    "token_embd_norm": "embedding_norm",
    "attn_norm": "input_layernorm operator_norm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj self_attn.out_proj",
    "attn_q_norm": "self_attn.q_norm self_attn.q_layernorm",
    "attn_k_norm": "self_attn.k_norm self_attn.k_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj feed_forward.w1",
    "ffn_up": "mlp.up_proj feed_forward.w3",
    "ffn_down": "mlp.down_proj feed_forward.w2",
    "shortconv.in_proj": "conv.in_proj",
    "shortconv.conv": "conv.conv",
    "shortconv.out_proj": "conv.out_proj",
}
_GGUF_NAMES = {theirs: ours for ours, names in _NAMES.items() for theirs in names.split()}
_NAME = re.compile(r"(?:model\.)?(?:layers\.(\d+)\.)?(.+)\.(weight|bias)")
_LARGEST_HEADER = 100 << 20


def _json(path: Path, data: bytes) -> dict[str, Any]:
    try:
        values = json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"load: {path}: expected JSON, got an error: {error}") from None
    if not isinstance(values, dict):
        raise ModelError(f"load: {path}: expected a JSON object, got {type(values).__name__}")
    return values


def _settings(path: Path) -> Settings:
    return Settings(path, _json(path, path.read_bytes()) if path.is_file() else {})


def _gguf_name(name: str) -> str:
    match = _NAME.fullmatch(name)
    if match is None:
        return name
    layer = "" if match[1] is None else f"blk.{match[1]}."
    return f"{layer}{_GGUF_NAMES.get(match[2], match[2])}.{match[3]}"


def _tensors(path: Path) -> dict[str, Tensor]:
    file = MappedFile(path)
    start = 8 + int.from_bytes(file.memory[:8], "little")
    if start > _LARGEST_HEADER:
        raise ModelError(
            f"load: {path} is not a safetensors file: expected the size of a header, got "
            f"{file.memory[:8]!r}. A Git clone needs `git lfs pull`."
        )
    file.need(start, "its header")
    header = Settings(path, _json(path, file.memory[8:start]))
    tensors = {}
    for name in header.values:
        if name == "__metadata__" or name.endswith("rotary_emb.inv_freq"):
            continue
        entry = Settings(
            path, {f"{name}.{k}": v for k, v in header.get(name, dict).items()}, f"{name}."
        )
        if (dtype := entry.get("dtype", str)) not in ("F32", "F16", "BF16"):
            raise entry.error("dtype", "F32, F16 or BF16")
        shape, span = entry.get("shape", list), entry.get("data_offsets", list)
        if len(span) != 2 or not all(isinstance(n, int) and n >= 0 for n in (*shape, *span)):
            raise header.error(name, "a shape and two offsets")
        tensor = file.tensor(name, tuple(shape), FORMATS[dtype], start + span[0])
        if span[1] - span[0] != tensor.data.size:
            raise entry.error(
                "data_offsets", f"{tensor.data.size} bytes, for shape {tensor.shape},"
            )
        tensors[_gguf_name(name)] = tensor
    file.check_apart()
    return tensors


def _weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").is_file():
        return [folder / "model.safetensors"]
    if not index.is_file():
        raise ModelError(f"load: {folder}: expected model.safetensors or {index.name}, got neither")
    names = {Path(str(name)).name for name in _settings(index).get("weight_map", dict).values()}
    return [folder / name for name in sorted(names)]


def _rotary(config: Settings, size: int) -> Rotary:
    values = config.get("rope_parameters", dict, {}) | config.get("rope_scaling", dict, {})
    rope = Settings(config.path, {**config.values, "rope_type": values.get("type"), **values})
    turning = int(size * min(rope.number("partial_rotary_factor", 1), 1))
    usual = 1e6 if config.get("model_type", str) == "lfm2" else 1e4
    rotary = Rotary.of(rope.number("rope_theta", usual), turning, split=True)
    kind = rope.get("rope_type", str, "default")
    if kind == "default":
        return rotary
    if kind not in ("linear", "llama3", "yarn"):
        raise rope.error("rope_type", "default, linear, llama3 or yarn")
    factor = rope.number("factor")
    if kind == "linear":
        return rotary.divided(factor)
    context = rope.count("original_max_position_embeddings", rope.count("max_position_embeddings"))
    if kind == "llama3":
        low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
        return rotary.llama3(factor, context, low, high)
    rotary = rotary.yarn(factor, context, rope.number("beta_slow", 1), rope.number("beta_fast", 32))
    return replace(rotary, magnitude=rope.number("attention_factor", rotary.magnitude))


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


def _tokenizer(folder: Path, config: Settings) -> Tokenizer:
    path = folder / "tokenizer.json"
    try:
        pipeline = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # The package raises nothing narrower.
        raise ModelError(f"load: {path}: expected a tokenizer, got an error: {error}") from None
    pipeline.no_padding()
    pipeline.no_truncation()
    settings = _settings(folder / "tokenizer_config.json")

    def ids(source: Settings, key: str) -> list[int]:
        value = source.values.get(key)
        return [id for id in (value if isinstance(value, list) else [value]) if isinstance(id, int)]

    def special(name: str) -> int | None:
        token = settings.values.get(f"{name}_token")
        token = token.get("content") if isinstance(token, dict) else token
        found = pipeline.token_to_id(token) if isinstance(token, str) else None
        return next(iter(ids(config, f"{name}_token_id")), None) if found is None else found

    template = settings.values.get("chat_template")
    if (folder / "chat_template.jinja").is_file():
        template = (folder / "chat_template.jinja").read_text("utf-8-sig")
    elif isinstance(template, list):
        named = (t for t in template if isinstance(t, dict) and t.get("name") == "default")
        template = next(named, {}).get("template")
    bos, generation = special("bos"), _settings(folder / "generation_config.json")
    return Tokenizer(
        pipeline,
        bos=bos,
        eos=special("eos"),
        adds_bos=pipeline.encode("").ids[:1] == [bos],
        stops=ids(config, "eos_token_id") + ids(generation, "eos_token_id"),
        template=template if isinstance(template, str) else "",
    )


def read_config(path: Path, architectures: list[str]) -> Config:
    config = _settings(path)
    architecture = config.get("model_type", str)
    if architecture not in architectures:
        raise config.error("model_type", f"an architecture among {', '.join(architectures)}")
    if config.get("hidden_act", str, "silu") != "silu":
        raise config.error("hidden_act", "silu")
    for key in ("quantization_config", "use_sliding_window"):
        if config.values.get(key):
            raise config.error(key, "nothing")
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_size = config.count("head_dim", width // heads, most=2**12)
    return Config(
        architecture=architecture,
        vocabulary=config.count("vocab_size"),
        width=width,
        feed_forward=_feed_forward(config),
        heads=heads,
        kv_heads=_kv_heads(config, heads),
        head_size=head_size,
        trained_context=config.count("max_position_embeddings"),
        eps=config.number("rms_norm_eps", config.number("norm_eps", 1e-6)),
        rotary=_rotary(config, head_size),
        taps=config.get("conv_L_cache", int, 0),
    )


def open_folder(folder: Path, architectures: list[str]) -> Checkpoint:
    config = read_config(folder / "config.json", architectures)
    tensors: dict[str, Tensor] = {}
    for path in _weight_files(folder):
        tensors |= _tensors(path)
    settings = _settings(folder / "config.json")
    if settings.values.get("tie_word_embeddings") is False and "output.weight" not in tensors:
        raise ModelError(f"load: {folder}: expected a tensor lm_head.weight, got none")
    return Checkpoint(str(folder), config, tensors, partial(_tokenizer, folder, settings))
