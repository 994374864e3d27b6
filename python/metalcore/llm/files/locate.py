"""Finds a model on disk or on the Hugging Face Hub, and opens it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from metalcore.llm.errors import ModelError
from metalcore.llm.files import folder_tokenizer
from metalcore.llm.files.checkpoint import Checkpoint
from metalcore.llm.files.folder_config import read_config
from metalcore.llm.files.gguf_model import PART, open_gguf
from metalcore.llm.files.safetensors_model import open_folder

# owner/name, then perhaps /FILE.gguf or :QUANTISATION.
_REPOSITORY = re.compile(r"(\w[\w.-]*/[\w.-]+?)(?:/(.+\.gguf)|:(\w+))?", re.ASCII)
_PREFERRED = ("Q4_K_M", "Q4_0", "Q8_0")
_FOLDER = [
    *("config.json", "model*.safetensors", "model.safetensors.index.json"),
    *folder_tokenizer.FILES,
]


def _choose(place: object, files: Iterable[str], tag: str | None) -> str:
    """One GGUF file, or the first part of one."""
    names = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name)
    names = [name for name in names if not (part := PART.search(name)) or int(part[1]) == 1]
    if len(names) == 1 and tag is None:
        return names[0]
    for wanted in [tag] if tag else _PREFERRED:
        for name in names:
            if re.search(rf"(^|[-._/]){wanted}[-./]", name, re.IGNORECASE):
                return name
    expected = f"a {tag} file" if tag else "config.json with safetensors weights, or one GGUF file"
    raise ModelError(
        f"load: {place}: expected {expected}, got {', '.join(names) or 'no GGUF file'}"
    )


def _download(repository: str, file: str | None, tag: str | None, architectures: list[str]) -> Path:
    import huggingface_hub as hub

    if file is None and tag is None:
        try:
            config = Path(hub.hf_hub_download(repository, "config.json"))
        except hub.errors.EntryNotFoundError:
            pass
        else:
            if "gguf" not in repository.lower():
                read_config(config, architectures)  # Refuses a model before its weights come.
                return Path(hub.snapshot_download(repository, allow_patterns=_FOLDER))
    if file is None:
        try:
            file = _choose(repository, hub.list_repo_files(repository), tag)
        except ModelError:
            raise
        except Exception as error:  # Offline, what was downloaded before will do.
            try:
                cached = Path(hub.snapshot_download(repository, local_files_only=True))
            except OSError:
                raise error from None
            return cached / _choose(repository, os.listdir(cached), tag)
    part = PART.search(file)
    count = int(part[2]) if part else 1
    names = [PART.sub(rf"-{index + 1:05}-of-\2.gguf", file) for index in range(count)]
    first, *_ = (Path(hub.hf_hub_download(repository, name)) for name in names)
    return first


def _locate(source: str | os.PathLike[str], architectures: list[str]) -> Path:
    path = Path(source).expanduser()
    if source and path.exists():
        return path
    match = _REPOSITORY.fullmatch(source) if isinstance(source, str) else None
    if match is None or match[1].endswith((".gguf", ".safetensors")):
        raise FileNotFoundError(
            f"load: expected a GGUF file, a folder or a Hugging Face repository (owner/name), "
            f"got {os.fspath(source)!r}, which does not exist"
        )
    try:
        return _download(match[1], match[2], match[3], architectures)
    except ModelError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        reason = " ".join(str(error).split())
        raise FileNotFoundError(
            f"load: {source!r} is not a local path, and downloading it failed: {reason}"
        ) from error


def open_checkpoint(source: str | os.PathLike[str], architectures: list[str]) -> Checkpoint:
    path = _locate(source, architectures)
    if path.suffix == ".safetensors" and (path.parent / "config.json").is_file():
        path = path.parent
    if not path.is_dir():
        return open_gguf(path, architectures)
    if (path / "config.json").is_file() and not (
        any(path.glob("*.gguf")) and not any(path.glob("*.safetensors"))
    ):
        return open_folder(path, architectures)
    return open_gguf(path / _choose(path, os.listdir(path), None), architectures)
