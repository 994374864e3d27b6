"""Arrays in NumPy's .npy and .npz files, and in safetensors files, through that package."""

from __future__ import annotations

import errno
import importlib
import json
import os
import secrets
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from metalcore import runtime
from metalcore.array.core import Array
from metalcore.array.creation import On, asarray
from metalcore.graph import dtypes

__all__ = ["load", "save"]

File = str | os.PathLike[str] | IO[bytes]
Named = dict[str, NDArray[Any]]

_NPY_MAGIC, _ZIP_MAGICS = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_TWO_BYTES = np.dtype("V2")
"""What NumPy's format, which has no name for bfloat16, calls it."""
_STORED = ["BOOL", "BF16", "F16", "F32", "F64", "C64"]
_STORED += [f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64)]
_PAIRED = "metalcore.complex128.v1"
"""safetensors has no complex128. This key of the metadata lists the tensors that stand for one, as
float64 with a last axis of two."""
_SINGLE = "metalcore.single.v1"
"""This key of the metadata names the tensor of a file that was saved from one array, not a dict."""


def _package(operation: str) -> Any:
    try:
        importlib.import_module("safetensors.numpy")
    except ImportError:
        raise ImportError(
            f"{operation}: expected the safetensors package. Install metalcore[nn]."
        ) from None
    return importlib.import_module("safetensors")


def _read_npy(opened: IO[bytes]) -> NDArray[Any]:
    host = np.lib.format.read_array(opened)
    return host.view(dtypes.bfloat16) if host.dtype == _TWO_BYTES else host


class Archive(dict[str, Array]):
    """The arrays of a .npz file: a dict, with the names of NumPy's `NpzFile`."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """The file is closed already."""

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _load_npz(opened: IO[bytes], device: On) -> Archive:
    arrays = Archive()
    with zipfile.ZipFile(opened) as archive:
        for member in archive.namelist():
            with archive.open(member) as part:
                arrays[member.removesuffix(".npy")] = asarray(_read_npy(part), device=device)
    return arrays


@contextmanager
def open_safetensors(path: Path) -> Iterator[Any]:
    """The package's reader, with ValueError for its errors. It reads and does not map, since a
    mapped file that is cut short kills the process."""
    safetensors = _package("load")
    try:
        with safetensors.safe_open(path, framework="numpy", backend="pread") as tensors:
            yield tensors
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None


def _load_safetensors(path: Path, device: On) -> Array | dict[str, Array]:
    arrays = {}
    with open_safetensors(path) as tensors:
        notes, names = tensors.metadata() or {}, tensors.keys()
        paired = json.loads(notes.get(_PAIRED, "[]"))
        for name in names:
            if (stored := tensors.get_slice(name).get_dtype()) not in _STORED:
                raise ValueError(
                    f"its dtypes must be among {', '.join(_STORED)}, and it has {stored} for "
                    f"{name!r}"
                )
            host = tensors.get_tensor(name)
            if name in paired and stored == "F64" and host.shape[-1:] == (2,):
                host = host.view(np.complex128)[..., 0]
            arrays[name] = asarray(host, device=device)
    return arrays[notes[_SINGLE]] if list(arrays) == [notes.get(_SINGLE)] else arrays


def _opened(path: Path) -> IO[bytes]:
    if path.suffix == ".npy" and not path.exists() and path.with_suffix("").is_file():
        hint = f"load: there is only {path.with_suffix('')}, as save adds no suffix to a name"
        raise FileNotFoundError(errno.ENOENT, hint, str(path))
    return path.open("rb")


def load(file: File, *, allow_pickle: bool = False, device: On = None) -> Any:
    """The array, or the dict of arrays, in a .npy, .npz or safetensors file.

    The contents, not the name, tell which it is. The first two may come from an open file. The
    arrays are copies, and nothing is unpickled, even if that is allowed.
    """
    device, named = runtime.device(device), not hasattr(file, "read")
    given: Any = file
    with _opened(Path(given)) if named else nullcontext(given) as opened:
        start = opened.read(len(_NPY_MAGIC))
        opened.seek(-len(start), os.SEEK_CUR)
        unknown = "safetensors" if named and start != _NPY_MAGIC else ".npy"
        kind = ".npz" if start[:4] in _ZIP_MAGICS else unknown
        try:
            if kind == ".npy":
                return asarray(_read_npy(opened), device=device)
            if kind == ".npz":
                return _load_npz(opened, device)
            return _load_safetensors(Path(given), device)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            message = f"load: expected a {kind} file of numbers, got {file}: {error}"
            raise ValueError(message) from None


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place and mode of `file` once it is whole."""
    path = file.resolve()
    old = path.stat() if path.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    draft.touch(0o600 if old else 0o666, exist_ok=False)
    try:
        like = old or draft.stat()
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        for owner in (-1, like.st_gid), (like.st_uid, -1):
            with suppress(PermissionError):
                os.chown(draft, *owner)
        draft.chmod(stat.S_IMODE(like.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _on_host(value: Any) -> NDArray[Any]:
    host = value if isinstance(value, np.ndarray) else asarray(value).read()
    return np.asarray(host, dtypes.canonical(host.dtype), order="C")


def _write_npy(opened: IO[bytes], host: NDArray[Any]) -> None:
    plain = host.view(_TWO_BYTES) if host.dtype == dtypes.bfloat16 else host
    np.lib.format.write_array(opened, plain, allow_pickle=False)


def _write_npz(draft: Path, hosted: Named) -> None:
    with zipfile.ZipFile(draft, "w") as archive:
        for name, host in hosted.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as opened:
                _write_npy(opened, host)


def _write_safetensors(draft: Path, hosted: Named, notes: dict[str, str]) -> None:
    safetensors = _package("save")
    pairs = {n: x[..., None].view(np.float64) for n, x in hosted.items() if x.dtype == "c16"}
    if pairs:
        notes[_PAIRED] = json.dumps(list(pairs))
    try:
        safetensors.numpy.save_file(hosted | pairs, draft, notes or None)
    except safetensors.SafetensorError as error:
        raise OSError(error) from None


def save(
    file: File,
    arrays: Mapping[str, Any] | Any,
    metadata: Mapping[str, str] | None = None,
    *,
    allow_pickle: bool = True,
) -> None:
    """Writes one array or a dict of them, in the format that the name's suffix promises.

    Under any other name one array is in the .npy format, and a dict in safetensors. The file has
    exactly the name given. It replaces an old one, whose mode it keeps, only once it is whole.
    `metadata` is for safetensors. An open file takes one array. Nothing is ever pickled.
    """
    named = isinstance(arrays, Mapping)
    if not isinstance(file, str | os.PathLike):
        if named or metadata is not None or not hasattr(file, "write"):
            raise TypeError(f"save: expected a name, or an open file and one array, got {file!r}")
        return _write_npy(file, _on_host(arrays))
    path = Path(file)
    kind = path.suffix.lower()
    if kind not in (".npy", ".npz", ".safetensors"):
        kind = ".safetensors" if named else ".npy"
    if kind == (".npy" if named else ".npz"):
        wanted = "one array" if named else "a dict of arrays"
        raise TypeError(f"save: expected {wanted} for {path}, got {type(arrays).__name__}")
    if metadata is not None and kind != ".safetensors":
        raise TypeError(f"save: expected metadata only for a safetensors file, got some for {path}")
    for name in arrays if named else ():
        if not isinstance(name, str) or name == "__metadata__" or "\0" in name:
            raise TypeError(
                f"save: expected names that are strings, and not reserved, got {name!r}"
            )
    hosted = {n: _on_host(x) for n, x in (arrays if named else {"array": arrays}).items()}
    notes = {key: text for key, text in (metadata or {}).items() if key not in (_PAIRED, _SINGLE)}
    try:
        with _replacing(path) as draft:
            if kind == ".npy":
                with draft.open("wb") as opened:
                    _write_npy(opened, hosted["array"])
            elif kind == ".npz":
                _write_npz(draft, hosted)
            else:
                _write_safetensors(draft, hosted, notes if named else notes | {_SINGLE: "array"})
    except OSError as error:
        message = f"save: could not write {path}: {error.strerror or error}"
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None
