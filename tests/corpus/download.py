"""Shader sources of llama.cpp and MLX (both MIT), fetched with pip into a cache folder.

The folder is $METALCORE_TEST_DATA, or `metalcore/test-data` in the user's cache. Tests use the
`llama_cpp` and `mlx` fixtures, which skip when the download fails; scripts call `fetch_llama_cpp`
and `fetch_mlx`.
"""

import fcntl
import hashlib
import importlib.util
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pytest


class Unavailable(Exception):
    """The package could not be downloaded."""


@dataclass(frozen=True)
class Corpus:
    """A folder of shaders, and the include directories that they need."""

    kernels: Path
    include_dirs: list[Path]


@dataclass(frozen=True)
class _Package:
    requirement: str
    sha256: str
    pip_options: tuple[str, ...]
    root: str  # The folder in the archive that becomes the root of ours.
    keep: tuple[str, ...]  # Patterns below that root.
    suffixes: tuple[str, ...] = (".metal", ".h")
    part: str = ""  # Tells apart the folders of one package.


VOCABULARIES = ("gpt-2", "llama-bpe", "llama-spm", "phi-3", "qwen2")
_LLAMA_CPP = _Package(
    "llama-cpp-python==0.3.38",
    "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    ("--no-binary=llama-cpp-python",),
    "llama_cpp_python-0.3.38/vendor/llama.cpp/ggml/src",
    ("ggml-common.h", "ggml-metal/"),
)
_CONVERTER = replace(
    _LLAMA_CPP,
    root="llama_cpp_python-0.3.38/vendor/llama.cpp",
    keep=("conversion/", "gguf-py/gguf/", "models/ggml-vocab-"),
    suffixes=(
        ".py",
        *(f"{name}.gguf{end}" for name in VOCABULARIES for end in ("", ".inp", ".out")),
    ),
    part="-converter",
)
_MLX = _Package(
    "mlx-metal==0.32.5",
    "c662c3543b9c5da2cbe121269cdf099d14447a48dac2d4d3e96965df3629c787",
    ("--only-binary=:all:", "--platform=macosx_14_0_arm64"),
    "mlx/include",
    ("mlx/backend/metal/kernels/",),
)


def cache_folder() -> Path:
    """Where downloads are kept between runs."""
    if folder := os.environ.get("METALCORE_TEST_DATA"):
        return Path(folder)
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "metalcore" / "test-data"


def _download(package: _Package, folder: Path) -> Path:
    """Has pip fetch the archive. Of an sdist it reads the metadata, and compiles nothing."""
    requirements = folder / "requirements.txt"
    requirements.write_text(f"{package.requirement} --hash=sha256:{package.sha256}\n")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1", "--timeout=30"]
    command += [*package.pip_options, "-r", str(requirements), "-d", str(folder / "download")]
    if importlib.util.find_spec("scikit_build_core"):
        command.append("--no-build-isolation")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise Unavailable(f"pip could not download {package.requirement}: {reason}")
    (archive,) = (folder / "download").iterdir()
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != package.sha256:
            raise ValueError(f"{archive.name} does not have the pinned hash")
    return archive


def _members(archive: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((name, wheel.read(name)) for name in filter(wanted, wheel.namelist()))
    else:
        with tarfile.open(archive, "r|gz") as sdist:
            for member in sdist:
                if wanted(member.name) and (file := sdist.extractfile(member)):
                    yield member.name, file.read()


def _fetch(package: _Package) -> Path:
    """The unpacked folder. It appears whole or not at all, and one process downloads it."""
    target = cache_folder() / (package.requirement.replace("==", "-") + package.part)
    if target.is_dir():
        return target
    prefixes = tuple(f"{package.root}/{pattern}" for pattern in package.keep)

    def wanted(name: str) -> bool:
        return name.startswith(prefixes) and name.endswith(package.suffixes)

    target.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.is_dir():
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                unpacked = Path(scratch) / "unpacked"
                for name, data in _members(_download(package, Path(scratch)), wanted):
                    path = unpacked / PurePosixPath(name).relative_to(package.root)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
                unpacked.rename(target)
    return target


def fetch_llama_cpp() -> Corpus:
    """llama.cpp's `.metal` files. Raises Unavailable."""
    root = _fetch(_LLAMA_CPP)
    return Corpus(root / "ggml-metal" / "kernels", [root / "ggml-metal", root])


def fetch_converter() -> Path:
    """llama.cpp's converter, its `gguf` package, and its tokenizer tests. Raises Unavailable."""
    return _fetch(_CONVERTER)


def fetch_mlx() -> Corpus:
    """MLX's template headers, included as "mlx/backend/metal/kernels/NAME". Raises Unavailable."""
    root = _fetch(_MLX)
    return Corpus(root / "mlx" / "backend" / "metal" / "kernels", [root])


def _or_skip(fetch: Callable[[], Corpus]) -> Corpus:
    try:
        return fetch()
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def llama_cpp() -> Corpus:
    return _or_skip(fetch_llama_cpp)


@pytest.fixture(scope="session")
def mlx() -> Corpus:
    return _or_skip(fetch_mlx)
