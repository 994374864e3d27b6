"""Builds llama.cpp's kernels without running them, for `python -m bench corpus` and its sample."""

import functools
import re
from pathlib import Path

import metalcore as mc
from corpus.download import fetch_llama_cpp

DEFINES = {"GGML_METAL_HAS_BF16": 1}

# Values that llama.cpp's host code gives, by the end of the constant's name. Any other is 1.
_CONSTANTS = {
    "nsg": 4,
    "nwg": 32,
    "nxpsg": 8,
    "ns10": 128,
    "ns20": 128,
    "ncpsg": 64,
    "nqptg": 8,
    "DV": 128,
    "NWG": 32,
    "ne00": 4096,
    "ne02": 32,
    "ne20": 128,
    "n_expert": 32,
    "top_k": 4,
    "n_hc": 4,
    "nh": 32,
    "tri_n": 64,
    "tri_k": 32,
    "conv_nc": 4,
    "conv_bs": 32,
    "unary_op": 103,
    "sum_rows_op": 10,
}


def files() -> list[Path]:
    """Each file that is compiled alone: those named `common` are parts of others."""
    paths = fetch_llama_cpp().kernels.glob("*.metal")
    return sorted(path for path in paths if "common" not in path.name)


@functools.cache
def library(device: mc.Device, path: Path) -> mc.Library:
    return device.compile(path, defines=DEFINES, include_dirs=fetch_llama_cpp().include_dirs)


def build(device: mc.Device, path: Path, name: str) -> mc.Kernel:
    return with_constants(library(device, path), name)


def with_constants(source: mc.Library, name: str) -> mc.Kernel:
    """Builds a kernel, giving a value to each function constant that it asks for."""
    constants: dict[str, object] = {}
    while True:
        try:
            return source.kernel(name, constants)
        except TypeError as error:
            if not (
                vector := re.search(r"constant '(\w+)': expected (\d) of \w+, got 1$", str(error))
            ):
                raise
            constants[vector[1]] = (1,) * int(vector[2])
            continue
        except mc.CompileError as error:
            if not (missing := re.search(r"function constant '(\w+)' .* has no value", str(error))):
                raise
        values = (value for end, value in _CONSTANTS.items() if missing[1].endswith(f"_{end}"))
        constants[missing[1]] = next(values, 1)
