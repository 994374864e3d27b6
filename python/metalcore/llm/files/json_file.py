"""The text and JSON files of a Hugging Face folder."""

from __future__ import annotations

import json
from pathlib import Path

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import FileSettings


def text_of(path: Path, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelError(
            f"load: {path}: expected UTF-8, got byte {error.object[error.start]:#04x}, which is "
            "of another encoding"
        ) from None


def settings_of(path: Path, data: bytes) -> FileSettings:
    text = text_of(path, data)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"load: {path}: expected JSON, got an error: {error}") from None
    if not isinstance(values, dict):
        raise ModelError(f"load: {path}: expected a JSON object, got {type(values).__name__}")
    return FileSettings(path, values)


def read_settings(path: Path) -> FileSettings:
    """Empty, if there is no such file."""
    return settings_of(path, path.read_bytes()) if path.is_file() else FileSettings(path, {})
