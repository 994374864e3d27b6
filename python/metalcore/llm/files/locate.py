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
from metalcore.llm.files.hub import Address, address_of
from metalcore.llm.files.safetensors_model import open_folder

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


def _download(address: Address, architectures: list[str]) -> Path:
    import huggingface_hub as hub

    repository, revision, folder, file, tag = address

    def fetch(name: str) -> Path:
        return Path(hub.hf_hub_download(repository, name, revision=revision))

    if file is None and tag is None:
        try:
            config = fetch(f"{folder}config.json")
        except hub.errors.EntryNotFoundError:
            pass
        else:
            if "gguf" not in repository.lower():
                read_config(config, architectures)  # Refuses a model before its weights come.
                wanted = [folder + name for name in _FOLDER]
                root = hub.snapshot_download(repository, revision=revision, allow_patterns=wanted)
                return Path(root, folder)
    if file is None:
        try:
            names = hub.list_repo_files(repository, revision=revision)
        except Exception as error:  # Offline, what was downloaded before will do.
            try:
                root = hub.snapshot_download(repository, revision=revision, local_files_only=True)
            except OSError:
                raise error from None
            return Path(root, folder, _choose(repository, os.listdir(Path(root, folder)), tag))
        file = _choose(repository, (name for name in names if name.startswith(folder)), tag)
    part = PART.search(file)
    count = int(part[2]) if part else 1
    first, *_ = (fetch(PART.sub(rf"-{n + 1:05}-of-\2.gguf", file)) for n in range(count))
    return first


def _locate(source: str | os.PathLike[str], architectures: list[str], revision: str | None) -> Path:
    if not isinstance(revision, str | None):
        raise TypeError(f"load: expected a str for revision, got {revision!r}")
    path = Path(source).expanduser()
    if source and path.exists():
        if revision is not None:
            raise ValueError(f"load: expected a repository with a revision, got the local {path}")
        return path
    address = address_of(source, revision) if isinstance(source, str) else None
    if address is None:
        raise FileNotFoundError(
            "load: expected a GGUF file, a folder or a Hugging Face repository (owner/name, or its "
            f"URL), got {os.fspath(source)!r}, which does not exist"
        )
    try:
        return _download(address, architectures)
    except ModelError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        reason = " ".join(str(error).split())
        raise FileNotFoundError(
            f"load: {source!r} is not a local path, and downloading it failed: {reason}"
        ) from error


def open_checkpoint(
    source: str | os.PathLike[str], architectures: list[str], revision: str | None = None
) -> Checkpoint:
    path = _locate(source, architectures, revision)
    if path.suffix in (".json", ".safetensors") and (path.parent / "config.json").is_file():
        path = path.parent
    if not path.is_dir():
        return open_gguf(path, architectures)
    if (path / "config.json").is_file() and not (
        any(path.glob("*.gguf")) and not any(path.glob("*.safetensors"))
    ):
        return open_folder(path, architectures)
    return open_gguf(path / _choose(path, os.listdir(path), None), architectures)
