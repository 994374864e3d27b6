"""The GGUF container.

The header is read here, with the `gguf` package's tables, because its reader keeps several arrays
for every string. For Qwen2's vocabulary of 152,000 tokens, `GGUFReader` 0.19 takes 10.9 s of an EPYC
core and 500 MB, where this takes 0.4 s and 30 MB.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from gguf import GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValueType

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import FileSettings
from metalcore.llm.files.tensor_file import TensorFile
from metalcore.llm.files.tensors import FileTensor
from metalcore.llm.formats import FORMATS

_SCALARS: dict[int, str] = {
    GGUFValueType[name]: code
    for name, code in {
        **{"UINT8": "B", "INT8": "b", "UINT16": "H", "INT16": "h", "UINT32": "I", "INT32": "i"},
        **{"UINT64": "Q", "INT64": "q", "FLOAT32": "f", "FLOAT64": "d", "BOOL": "?"},
    }.items()
}
_TYPE_NAMES = {kind.value: kind.name for kind in GGMLQuantizationType}
_MOST_ENTRIES = 2**22


class _Cursor:
    def __init__(self, file: TensorFile, stream: BinaryIO) -> None:
        self.file = file
        self.stream = stream
        self.at = 0

    def damaged(self, expected: str, got: object) -> ModelError:
        return ModelError(
            f"load: {self.file.path} is damaged near byte {self.at}: expected {expected}, got {got}"
        )

    def take(self, size: int) -> bytes:
        self.file.need(self.at + size, "its metadata")
        self.at += size
        return self.stream.read(size)

    def scalar(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0]

    def length(self, code: str = "Q", most: int = _MOST_ENTRIES) -> int:
        count: int = self.scalar(code)
        if count > most:
            raise self.damaged(f"a count of at most {most}", count)
        return count

    def string(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode(errors="replace")

    def value(self, kind: int, nested: bool = False) -> Any:
        if kind in _SCALARS:
            return self.scalar(_SCALARS[kind])
        if kind == GGUFValueType.STRING:
            return self.string()
        if kind != GGUFValueType.ARRAY or nested:
            raise self.damaged("a known type of value", f"type {kind}")
        kind, count = self.scalar("I"), self.length()
        if kind not in _SCALARS:
            return [self.value(kind, nested=True) for _ in range(count)]
        dtype = np.dtype(f"<{_SCALARS[kind]}")
        return np.frombuffer(self.take(count * dtype.itemsize), dtype).tolist()


def _read_header(
    file: TensorFile, stream: BinaryIO
) -> tuple[dict[str, Any], dict[str, FileTensor]]:
    path, cursor = file.path, _Cursor(file, stream)
    if (magic := cursor.take(min(file.size, 4))) != b"GGUF"[: len(magic)]:
        raise ModelError(
            f"load: {path} is not a GGUF file: expected it to start with b'GGUF', got {magic!r}"
            + ". A Git clone needs `git lfs pull`." * (magic == b"vers")
        )
    if (version := cursor.scalar("I")) not in (2, 3):
        got = f"version {version}" if version & 0xFFFF else "a big-endian file"
        raise ModelError(f"load: {path}: expected little-endian GGUF version 2 or 3, got {got}")
    tensor_count, value_count = cursor.length(most=2**16), cursor.length(most=2**16)
    metadata = {cursor.string(): cursor.value(cursor.scalar("I")) for _ in range(value_count)}

    entries = []
    for _ in range(tensor_count):
        name = cursor.string()
        shape = tuple(reversed([cursor.scalar("Q") for _axis in range(cursor.length("I", 4))]))
        kind = cursor.scalar("I")
        entries.append((name, shape, _TYPE_NAMES.get(kind, f"type {kind}"), cursor.scalar("Q")))

    alignment = FileSettings(path, metadata).count("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    start = -(-cursor.at // alignment) * alignment
    tensors = {}
    for name, shape, kind, offset in entries:
        if kind not in FORMATS:
            raise ModelError(
                f"load: {path}: expected a quantisation among {', '.join(FORMATS)} for tensor "
                f"{name}, got {kind}"
            )
        tensors[name] = file.tensor(name, shape, FORMATS[kind], start + offset)
    file.check_apart()
    return metadata, tensors


def read_gguf(path: Path) -> tuple[dict[str, Any], dict[str, FileTensor]]:
    """A file's metadata and tensors."""
    file = TensorFile(path)
    with file.reading() as stream:
        return _read_header(file, stream)
