"""Builds and runs small programs against the installed library."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metalcore import _core

PREFIX = Path(_core.__file__).parent
HERE = Path(__file__).parent


def built(source, folder):
    variable, default, standard = (
        ("CC", "cc", "c11") if source.suffix == ".c" else ("CXX", "c++", "c++20")
    )
    program = Path(folder, source.stem)
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    link = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lmetalcore"]
    compiler = shlex.split(os.environ.get(variable, default))
    subprocess.run(
        [*compiler, *flags, f"-I{PREFIX}/include", source, *link, "-o", program], check=True
    )
    return program


def output_of(device, *command, stdin=""):
    environment = os.environ | {"METALCORE_DEVICE": device.id}
    result = subprocess.run(
        [*map(str, command)], env=environment, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


class Run(NamedTuple):
    first_answer: float
    later: float
    allocations: int
    output: np.ndarray


def run(runner, device, path, inputs, like, runs=0, sizes=()):
    """`runner` is run.cpp, and `like` an array of the first output's shape and dtype."""
    for number, x in enumerate(inputs):
        np.ascontiguousarray(x).tofile(path.with_name(f"input{number}"))
    first, later, allocations = output_of(device, runner, path, path.parent, runs, *sizes).split()
    output = np.fromfile(path.with_name("output0"), like.dtype).reshape(like.shape)
    return Run(float(first), float(later), int(allocations), output)
