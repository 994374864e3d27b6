"""A checkpoint from a Hugging Face folder: config.json, safetensors and tokenizer.json."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Checkpoint, Settings, Tensor
from metalcore.llm.files.folder_config import read_config
from metalcore.llm.files.folder_tokenizer import TokenizerFiles
from metalcore.llm.files.json_file import read_settings, settings_of
from metalcore.llm.files.tensor_file import TensorFile
from metalcore.llm.formats import FORMATS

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


def _gguf_name(name: str) -> str:
    match = _NAME.fullmatch(name)
    if match is None:
        return name
    layer = "" if match[1] is None else f"blk.{match[1]}."
    return f"{layer}{_GGUF_NAMES.get(match[2], match[2])}.{match[3]}"


def _tensors(path: Path) -> dict[str, Tensor]:
    file = TensorFile(path)
    with file.reading() as stream:
        first = stream.read(8)
        start = 8 + int.from_bytes(first, "little")
        if start > _LARGEST_HEADER:
            raise ModelError(
                f"load: {path} is not a safetensors file: expected the size of a header, got "
                f"{first!r}. A Git clone needs `git lfs pull`."
            )
        file.need(start, "its header")
        header = settings_of(path, stream.read(start - 8))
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
        if span[1] - span[0] != tensor.nbytes:
            raise entry.error("data_offsets", f"{tensor.nbytes} bytes, for shape {tensor.shape},")
        tensors[_gguf_name(name)] = tensor
    file.check_apart()
    return tensors


def _weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").is_file():
        return [folder / "model.safetensors"]
    if not index.is_file():
        raise ModelError(f"load: {folder}: expected model.safetensors or {index.name}, got neither")
    names = {Path(str(name)).name for name in read_settings(index).get("weight_map", dict).values()}
    return [folder / name for name in sorted(names)]


def _check_tensors(config: Settings, names: Collection[str]) -> None:
    """Refuses keys that are at odds with which tensors there are."""
    tied = config.values.get("tie_embedding", config.values.get("tie_word_embeddings"))
    if tied is False and "output.weight" not in names:
        raise ModelError(
            f"load: {config.path}: with tie_word_embeddings false, expected a tensor "
            "lm_head.weight, got none"
        )
    if config.get("model_type", str) in ("llama", "qwen3"):
        biased = any(name.endswith(("attn_q.bias", "attn_output.bias")) for name in names)
        if bool(config.values["attention_bias"]) != biased:
            raise config.error("attention_bias", f"{biased}, going by the tensors,")


def open_folder(folder: Path, architectures: list[str]) -> Checkpoint:
    config, settings = read_config(folder / "config.json", architectures)
    tensors: dict[str, Tensor] = {}
    for path in _weight_files(folder):
        tensors |= _tensors(path)
    _check_tensors(settings, tensors)
    return Checkpoint(str(folder), config, tensors, TokenizerFiles(folder, settings))
