"""A checkpoint from a Hugging Face folder: config.json, safetensors and tokenizer.json."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from metalcore.array.files import open_safetensors
from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Checkpoint, FileSettings
from metalcore.llm.files.folder_config import read_config
from metalcore.llm.files.folder_tensors import as_in_gguf
from metalcore.llm.files.folder_tokenizer import TokenizerFiles
from metalcore.llm.files.json_file import read_settings
from metalcore.llm.files.model_types import MODEL_TYPES
from metalcore.llm.files.tensor_file import TensorFile
from metalcore.llm.files.tensors import DTYPES, FileTensor
from metalcore.llm.formats import FORMATS, Format

_BYTES = Format("U8", 1, (1,))
# Keys that say whether there is a tensor, and how its name ends.
_PROMISES = {
    "attention_bias": ("attn_q.bias", "attn_output.bias"),
    "mlp_bias": ("ffn_up.bias",),
    "use_expert_bias": ("exp_probs_b.bias",),
}


@contextmanager
def _opened(file: TensorFile) -> Iterator[Any]:
    with file.reading():
        try:
            with open_safetensors(file.path) as tensors:
                yield tensors
        except ModelError:
            raise
        except ValueError as error:
            raise ModelError(
                f"load: {file.path} is truncated or not a safetensors file: expected a header and "
                f"the tensors that it lists, got {file.size} bytes ({error}). Download or copy it "
                "again. A Git clone needs `git lfs pull`."
            ) from None


def _values(file: TensorFile, name: str) -> NDArray[Any]:
    with _opened(file) as tensors:
        values: NDArray[Any] = tensors.get_tensor(name)
    return values


def _tensors(path: Path) -> dict[str, FileTensor]:
    file, found = TensorFile(path), {}
    with _opened(file) as tensors:
        for name in tensors.keys():  # noqa: SIM118
            entry = tensors.get_slice(name)
            dtype = entry.get_dtype()
            format = FORMATS[dtype] if dtype in DTYPES else _BYTES._replace(name=dtype)
            found[name] = FileTensor.of(
                tuple(entry.get_shape()), format, partial(_values, file, name)
            )
    return found


def _weight_files(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").is_file():
        return [folder / "model.safetensors"]
    if not index.is_file():
        raise ModelError(f"load: {folder}: expected model.safetensors or {index.name}, got neither")
    names = {Path(str(name)).name for name in read_settings(index).get("weight_map", dict).values()}
    return [folder / name for name in sorted(names)]


def _check_tensors(config: FileSettings, names: Collection[str]) -> None:
    """Refuses keys that are at odds with which tensors there are."""
    tied = config.values.get("tie_embedding", config.values.get("tie_word_embeddings"))
    if tied is False and "output.weight" not in names:
        raise ModelError(
            f"load: {config.path}: with tie_word_embeddings false, expected a tensor "
            "lm_head.weight, got none"
        )
    for key in _PROMISES.keys() & MODEL_TYPES[config.get("model_type", str)].defaults.keys():
        there = any(name.endswith(_PROMISES[key]) for name in names)
        if bool(config.values[key]) != there:
            raise config.error(key, f"{there}, going by the tensors,")


def open_folder(folder: Path, architectures: list[str]) -> Checkpoint:
    config, settings = read_config(folder / "config.json", architectures)
    tensors: dict[str, FileTensor] = {}
    for path in _weight_files(folder):
        tensors |= _tensors(path)
    tensors = as_in_gguf(folder, config, tensors)
    _check_tensors(settings, tensors)
    return Checkpoint(str(folder), config, tensors, TokenizerFiles(folder, settings))
