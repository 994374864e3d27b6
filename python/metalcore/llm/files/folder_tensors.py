"""A folder's tensors, named and laid out as in a GGUF file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Config
from metalcore.llm.files.tensors import FileTensor, joined
from metalcore.llm.formats import FORMATS

_UNUSED = re.compile(
    r"rotary_emb\.inv_freq$|\.attn\.(masked_)?bias$|^(model\.)?(vision_tower|multi_modal_projector)\."
)
_EXPERT = re.compile(r"(.*\.experts)\.(\d+)\.(.*)")
_STACKED = re.compile(r".*layers\.(\d+)\.\w+\.experts\.(gate_up|down)_proj(|_bias|_blocks|_scales)")
_CONV1D = re.compile(r"\.c_(attn|proj|fc)\.weight$")


def _stacked(folder: Path, tensors: Mapping[str, FileTensor]) -> Iterator[tuple[str, FileTensor]]:
    """With the experts that have a tensor each in one."""
    experts: dict[str, dict[int, FileTensor]] = {}
    for name, tensor in tensors.items():
        if match := _EXPERT.fullmatch(name):
            one = tensor._replace(shape=(1, *tensor.shape))
            experts.setdefault(f"{match[1]}.{match[3]}", {})[int(match[2])] = one
        else:
            yield name, tensor
    for name, each in experts.items():
        kinds = {(tensor.shape[1:], tensor.format.name) for tensor in each.values()}
        if len(kinds) > 1 or max(each) >= len(each):
            raise ModelError(
                f"load: {folder}: expected experts 0 to {max(each)} of one shape and dtype for "
                f"{name}, got {len(each)} of {sorted(kinds)}"
            )
        yield name, joined([each[number] for number in range(len(each))], 0)


def _mxfp4(folder: Path, name: str, blocks: FileTensor, scales: FileTensor | None) -> FileTensor:
    """A folder keeps the scales apart, and has neighbours in the two halves of a byte."""
    if (
        scales is None
        or (len(scales.shape), blocks.shape) != (3, (*scales.shape, 16))
        or not blocks.format.name == scales.format.name == "U8"
    ):
        got = "none" if scales is None else scales.shape
        raise ModelError(
            f"load: {folder}: expected U8 for {name}, {blocks.shape}, and a scale for each 16 "
            f"bytes, got {got}"
        )
    experts, rows, count, _ = blocks.shape

    def read_into(out: NDArray[np.uint8]) -> None:
        whole = out.reshape(experts, rows, count, 17)
        whole[..., 0] = scales.values()
        for target, pairs in zip(whole, blocks.values(), strict=True):
            first, second = pairs[..., :8], pairs[..., 8:]
            target[..., 1::2] = first & 15 | second << 4
            target[..., 2::2] = first >> 4 | second & 0xF0

    return FileTensor((experts, rows, 32 * count), FORMATS["MXFP4"], read_into)


def _experts(
    match: re.Match[str], tensor: FileTensor, oss: bool
) -> Iterator[tuple[str, FileTensor]]:
    """From one tensor for all, which may hold both the gates and the values."""
    layer, part, suffix = match.groups()
    name = f"blk.{layer}.ffn_%s_exps.{'bias' if suffix == '_bias' else 'weight'}"
    if oss and not suffix:
        tensor = tensor.viewed(lambda values: values.swapaxes(1, 2))
    if part == "down":
        yield name % "down", tensor
        return
    half = tensor.shape[1] // 2
    gate, up = (np.s_[::2], np.s_[1::2]) if oss else (np.s_[:half], np.s_[half:])
    yield name % "gate", tensor.viewed(lambda values: values[:, gate])
    yield name % "up", tensor.viewed(lambda values: values[:, up])


def as_in_gguf(
    folder: Path, config: Config, tensors: Mapping[str, FileTensor]
) -> dict[str, FileTensor]:
    architecture = config.architecture
    (kind,) = (kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, made = gguf.get_tensor_name_map(kind, config.layers), dict[str, FileTensor]()
    for name, tensor in _stacked(folder, tensors):
        if _UNUSED.search(name):
            continue
        if (match := _STACKED.fullmatch(name)) and len(tensor.shape) > 2 - (match[3] == "_bias"):
            if match[3] == "_blocks":
                scales = tensors.get(name.replace("_blocks", "_scales"))
                tensor = _mxfp4(folder, name, tensor, scales)
            if match[3] != "_scales":
                made.update(_experts(match, tensor, architecture == "gpt-oss"))
            continue
        if architecture == "gpt2" and _CONV1D.search(name):
            tensor = tensor.viewed(np.transpose)
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            tensor = tensor.plus(1)
        name = name.replace("language_model.", "")
        name += {"sinks": ".weight", "expert_bias": ".bias"}.get(name.rpartition(".")[2], "")
        tried = name, f"model.{name}", f"transformer.{name}", name.removeprefix("model.")
        found = (names.get_name(each, try_suffixes=(".weight", ".bias")) for each in tried)
        made[next(filter(None, found), name)] = tensor
    if architecture.startswith("lfm2") and "output_norm.weight" in made:
        made["token_embd_norm.weight"] = made.pop("output_norm.weight")
    for name, tensor in made.items():
        if tensor.format.name not in FORMATS:
            raise ModelError(
                f"load: {folder}: expected F32, F16 or BF16 for {name}, got {tensor.format.name}"
            )
    return made
