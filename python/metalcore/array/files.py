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
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from metalcore import runtime
from metalcore.array import dtypes
from metalcore.array.creation import On, asarray

__all__ = ["load", "save"]

Named = dict[str, NDArray[Any]]

_NPY_MAGIC, _ZIP_MAGICS = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_TWO_BYTES = np.dtype("V2")
"""What NumPy's format, which has no name for bfloat16, calls it."""
_STORED = ["BOOL", "BF16", "F16", "F32", "F64", "C64"]
_STORED += [f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64)]
_PAIRED = "metalcore.complex128.v1"
"""safetensors has no complex128. This key of the metadata lists the tensors that stand for one, as
float64 with a last axis of two."""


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


def _read_npz(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as opened:
                yield member.removesuffix(".npy"), _read_npy(opened)


def _read_safetensors(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    safetensors = _package("load")
    try:
        with safetensors.safe_open(path, framework="numpy") as tensors:
            paired = json.loads((tensors.metadata() or {}).get(_PAIRED, "[]"))
            names = tensors.keys()
            for name in names:
                if (stored := tensors.get_slice(name).get_dtype()) not in _STORED:
                    raise ValueError(
                        f"its dtypes must be among {', '.join(_STORED)}, and it has {stored} for "
                        f"{name!r}"
                    )
                host = tensors.get_tensor(name)
                if name in paired and stored == "F64" and host.shape[-1:] == (2,):
                    host = host.view(np.complex128)[..., 0]
                yield name, host
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None


def load(file: str | os.PathLike[str], *, device: On = None) -> Any:
    """The one array in a .npy file, or a dict of those in a .npz or safetensors file.

    The contents, not the name, tell which it is. The arrays are copies, and nothing is unpickled.
    """
    path, device = Path(file), runtime.device(device)
    with path.open("rb") as opened:
        start = opened.read(len(_NPY_MAGIC))
        kind = ".npy" if start == _NPY_MAGIC else ".npz" if start[:4] in _ZIP_MAGICS else None
        try:
            if kind == ".npy":
                opened.seek(0)
                return asarray(_read_npy(opened), device=device)
            hosted = _read_npz(path) if kind else _read_safetensors(path)
            return {name: asarray(host, device=device) for name, host in hosted}
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"load: expected a {kind or 'safetensors'} file of numbers, got {path}: {error}"
            ) from None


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


def _write_safetensors(draft: Path, hosted: Named, metadata: Mapping[str, str] | None) -> None:
    safetensors = _package("save")
    pairs = {n: x[..., None].view(np.float64) for n, x in hosted.items() if x.dtype == "c16"}
    notes = {key: text for key, text in (metadata or {}).items() if key != _PAIRED}
    if pairs:
        notes[_PAIRED] = json.dumps(list(pairs))
    try:
        safetensors.numpy.save_file(hosted | pairs, draft, notes or None)
    except safetensors.SafetensorError as error:
        raise OSError(error) from None


def save(
    file: str | os.PathLike[str],
    arrays: Mapping[str, Any] | Any,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes one array in NumPy's .npy format, or a dict of them as safetensors or to a .npz file.

    The file has exactly the name given. It replaces an old one, whose mode it keeps, only once it
    is whole. `metadata` is for safetensors.
    """
    path, named = Path(file), isinstance(arrays, Mapping)
    suffix = path.suffix.lower()
    if suffix in ((".npy",) if named else (".npz", ".safetensors")):
        wanted = "one array" if named else "a dict of arrays"
        raise TypeError(f"save: expected {wanted} for {path}, got {type(arrays).__name__}")
    if metadata is not None and (not named or suffix == ".npz"):
        raise TypeError(f"save: expected metadata only for a safetensors file, got some for {path}")
    for name in arrays if named else ():
        if not isinstance(name, str) or name == "__metadata__" or "\0" in name:
            raise TypeError(
                f"save: expected names that are strings, and not reserved, got {name!r}"
            )
    hosted = {n: _on_host(x) for n, x in (arrays if named else {"": arrays}).items()}
    try:
        with _replacing(path) as draft:
            if not named:
                with draft.open("wb") as opened:
                    _write_npy(opened, hosted[""])
            elif suffix == ".npz":
                _write_npz(draft, hosted)
            else:
                _write_safetensors(draft, hosted, metadata)
    except OSError as error:
        message = f"save: could not write {path}: {error.strerror or error}"
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None
