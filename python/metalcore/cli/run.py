"""Runs one kernel, and writes each array that it changed to DIR/PARAMETER.npy.

An argument is a .npy file; a number; numbers with commas, for a vector; or zeros:SHAPE, such as
zeros:480x640, for an output of the parameter's type. NAME=ARG gives one by name. Input files are
never changed.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import metalcore as mc
from metalcore.cli import options
from metalcore.runtime import arguments


def _sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([x,]\d+)*", text):
        raise argparse.ArgumentTypeError(f"expected sizes such as 1000 or 640x480, got {text!r}")
    return tuple(map(int, re.split("[x,]", text)))


def configure(parser: argparse.ArgumentParser) -> None:
    # So that -1e-3 and -1,2 are arguments and not options.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)")
    parser.add_argument("file", type=Path, metavar="FILE.metal")
    parser.add_argument("kernel", metavar="KERNEL")
    parser.add_argument("arguments", nargs="*", metavar="ARG")
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--grid", type=_sizes, metavar="N", help="threads: 1000, or 640x480")
    size.add_argument("--groups", type=_sizes, metavar="N", help="threadgroups")
    parser.add_argument("--threadgroup", type=_sizes, metavar="N", help="threads in a threadgroup")
    parser.add_argument("--threadgroup-memory", type=_sizes, metavar="BYTES", help="by index")
    parser.add_argument(
        "--constant",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a function constant, by name or index",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="without it, results are printed")
    parser.add_argument("--fast-math", action="store_true", help="give up IEEE semantics for speed")
    parser.add_argument("--sanitize", action="store_true", help="check bounds, races and barriers")
    options.add_preprocessor(parser)
    options.add_device(parser)


def _number(word: str) -> int | float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    try:
        return int(word, 16 if "x" in word.lower() else 10)
    except ValueError:
        return float(word)


def _numbers(context: str, text: str, expected: str) -> tuple[int | float, ...]:
    try:
        return tuple(map(_number, text.split(",")))
    except ValueError:
        raise ValueError(f"{context}: expected {expected}, got {text!r}") from None


def _load(context: str, path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"{context}: expected a .npy file, got '{path}': {reason}") from None
    return array


def _zeros(context: str, parameter: mc.Parameter, shape: str) -> NDArray[Any]:
    try:
        sizes = _sizes(shape)
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"{context}: {error}") from None
    if parameter.scalar in ("struct", "untyped", "bfloat16"):
        raise TypeError(f"{context}: expected a .npy file for '{parameter.type}', got zeros")
    dtype = np.dtype(parameter.scalar)
    width = parameter.size // dtype.itemsize
    return np.zeros(sizes if width == 1 else (*sizes, width), dtype)


def _value(context: str, parameter: mc.Parameter, text: str) -> object:
    if text.startswith("zeros:"):
        return _zeros(context, parameter, text.removeprefix("zeros:"))
    if text.lower().endswith(".npy"):
        return _load(context, Path(text))
    return _numbers(context, text, "a .npy file, a number or zeros:SHAPE")


def _texts(kernel: mc.Kernel, words: list[str]) -> list[str]:
    names = {parameter.name for parameter in kernel._inputs}
    positional, named = [], {}
    for word in words:
        name, equals, text = word.partition("=")
        if equals and name in names:
            named[name] = text
        else:
            positional.append(word)
    return [
        str(text) for text in arguments.in_order(kernel.name, kernel._inputs, positional, named)
    ]


def run(args: argparse.Namespace) -> int:
    device = mc.device(args.device, sanitize=args.sanitize or None)
    library = device.compile(
        args.file,
        defines=dict(args.defines),
        include_dirs=args.include_dirs,
        fast_math=args.fast_math,
    )
    constants = {
        int(key) if key.isdecimal() else key: _numbers(f"--constant {key}", text, "a number")
        for key, _, text in (word.partition("=") for word in args.constant)
    }
    kernel = library.kernel(args.kernel, constants)
    texts = _texts(kernel, args.arguments)

    values = []
    outputs = []
    for parameter, text in zip(kernel._inputs, texts, strict=True):
        value = _value(arguments.site(kernel.name, parameter), parameter, text)
        if isinstance(value, np.ndarray):
            value = device.buffer(value)
            if parameter.writable:
                name = parameter.name or f"buffer{parameter.index}"
                outputs.append((name, value, None if text.startswith("zeros:") else value.read()))
        values.append(value)

    kernel(
        *values,
        grid=args.grid,
        groups=args.groups,
        threadgroup=args.threadgroup,
        threadgroup_memory=args.threadgroup_memory,
    )
    device.synchronize()
    changed = {
        name: buffer.numpy()
        for name, buffer, before in outputs
        if before is None or before.tobytes() != buffer.numpy().tobytes()
    }
    _report(changed, args.out, [Path(text) for text in texts if text.lower().endswith(".npy")])
    return 0


def _report(changed: dict[str, NDArray[Any]], folder: Path | None, inputs: list[Path]) -> None:
    if not changed:
        print("The kernel changed nothing.")
    if folder is None:
        for name, array in changed.items():
            print(f"{name}: {array.dtype}{list(array.shape)}\n{array}")
        return
    targets = {folder / f"{name}.npy": array for name, array in changed.items()}
    for target in targets:
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise ValueError(
                f"--out: expected a folder without the inputs, got one with '{target}'"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for target, array in targets.items():
        np.save(target, array)
        print(f"{target}: {array.dtype}{list(array.shape)}")
