"""The cost of a call from C++, built against the installed library."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import metalcore as mc
from bench import Result
from metalcore import _core


def measure(device: mc.Device) -> Iterator[Result]:
    prefix = Path(_core.__file__).parent
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmetalcore"]
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".cpp"), Path(folder, "native")
        command = [*compiler, "-std=c++20", "-O2", f"-I{prefix}/include", str(source), *link]
        subprocess.run([*command, "-o", str(program)], check=True)
        microseconds = float(subprocess.check_output([program]))
    yield Result("queued call from C++, null driver", microseconds, "us", at_most=0.3)
