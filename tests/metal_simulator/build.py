"""Builds the simulator: the Metal driver as it ships, Apple's metal-cpp and the fake runtime.

Each object is cached under a hash of its source, the project headers that it includes, its flags
and the compiler, so a change to one file costs one compilation.
"""

import fcntl
import functools
import hashlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from corpus.download import cache_folder

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DRIVER = ROOT / "cpp/drivers/metal"
INCLUDE_DIRS = (HERE, ROOT / "cpp", ROOT / "cpp/include")
WARNINGS = ("-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror")
OPTIMIZED = {HERE / "runtime.cpp"}  # Every message passes through it.
KEEP_SECONDS = 7 * 24 * 3600


class Unavailable(Exception):
    """This machine lacks something that the simulator needs. The message says what."""


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """A folder of the cache, held against other processes."""
    folder = cache_folder() / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@functools.cache
def metal_cpp() -> Path:
    """The folder of Apple's headers, found as the package's own build finds it."""
    cmake = shutil.which("cmake") or shutil.which("cmake", path=Path(sys.executable).parent)
    if not cmake:
        raise Unavailable("the Metal simulator needs cmake, to fetch metal-cpp")
    with locked("metal-cpp") as folder:
        script = ROOT / "cmake/metal_cpp.cmake"
        result = subprocess.run(
            [
                cmake,
                f"-DPython_EXECUTABLE={sys.executable}",
                f"-DDOWNLOAD_TO={folder}",
                "-P",
                script,
            ],
            capture_output=True,
            text=True,
            env={"PIP_RETRIES": "1"} | os.environ,
        )
    if result.returncode:
        raise Unavailable(f"the Metal simulator needs metal-cpp: {' '.join(result.stderr.split())}")
    return Path(result.stdout.rstrip("\n"))


@functools.cache
def _compiler() -> tuple[tuple[str, ...], str]:
    """A command for Clang, which alone can parse blocks, and its version."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Unavailable("the Metal simulator runs only on x86-64 Linux")
    if not shutil.which("c++"):
        raise Unavailable("the Metal simulator needs c++, to link")
    names = ["clang++", *(f"clang++-{version}" for version in range(30, 15, -1))]
    commands = [(path,) for path in map(shutil.which, names) if path]
    if spec := importlib.util.find_spec("ziglang"):
        # Zig's Clang on the system's C++ library, which is the one that the core was built with.
        zig = Path(str(spec.origin)).parent
        commands.append(
            (f"{zig}/zig", "clang", "--target=x86_64-linux-gnu", "-idirafter", f"{zig}/lib/include")
        )
    for command in commands:
        version = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
        if (major := re.search(r"clang version (\d+)", version)) and int(major[1]) >= 16:
            return command, version
    raise Unavailable("the Metal simulator needs Clang 16 or later, or `pip install ziglang`")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _with_includes(text: str, found: dict[str, str]) -> dict[str, str]:
    """Adds to `found` the text of each project header that `text` reaches."""
    for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
        if name not in found:
            path = next(folder / name for folder in INCLUDE_DIRS if (folder / name).exists())
            found[name] = path.read_text(encoding="utf-8")
            _with_includes(found[name], found)
    return found


def _run(command: list[object], output: Path, source: str | None = None) -> None:
    partial = output.with_suffix(".partial")
    result = subprocess.run(
        [*map(str, command), "-o", partial], input=source, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        raise RuntimeError(f"the Metal simulator does not build:\n{result.stderr}")
    partial.rename(output)


@dataclass(frozen=True)
class _Unit:
    path: Path
    text: str
    prelude: str | None  # System headers, precompiled once for all the units that share them.
    output: Path


def _prelude(path: Path) -> str | None:
    if path in OPTIMIZED or path == DRIVER / "metal_cpp.cpp":
        return None
    headers = "algorithm atomic chrono condition_variable filesystem map memory mutex optional set"
    headers += " span string thread unordered_map vector"
    if path.parent == DRIVER:
        headers += " Foundation/Foundation.hpp Metal/Metal.hpp"
    return "".join(f"#include <{header}>\n" for header in headers.split())


def build(replacements: Mapping[Path, str] | None = None) -> Path:
    """The library. `replacements` gives other text for some of its .cpp files."""
    compiler, version = _compiler()
    flags = ["-std=c++20", "-fblocks", "-fPIC", "-ffunction-sections", *WARNINGS]
    stubs = [HERE / "sdk", HERE / "libsystem"]
    system_dirs = [metal_cpp(), *stubs]
    stub_texts = [path.read_text() for stub in stubs for path in sorted(stub.rglob("*.h"))]
    toolchain = _digest(version, flags, stub_texts, (ROOT / "cmake/metal_cpp.cmake").read_text())
    command: list[object] = [*compiler, *flags, *(f"-isystem{path}" for path in system_dirs)]

    with locked("metal-simulator") as cache:
        units = []
        for path in sorted(DRIVER.glob("*.cpp")) + sorted(HERE.glob("*.cpp")):
            text = (replacements or {}).get(path) or path.read_text(encoding="utf-8")
            key = _digest(toolchain, metal_cpp(), _prelude(path), text, _with_includes(text, {}))
            units.append(_Unit(path, text, _prelude(path), cache / f"{key}.o"))
        exports = HERE / "exports.map"
        library = cache / f"{_digest([unit.output.name for unit in units], exports.read_text())}.so"
        if not library.exists():
            _compile(
                [unit for unit in units if not unit.output.exists()], command, cache, toolchain
            )
            # Only the core's name is recorded: the loader finds the copy that is already loaded.
            _run(
                [
                    *(
                        "c++",
                        "-shared",
                        "-Wl,--gc-sections,-z,defs",
                        f"-Wl,--version-script={exports}",
                    ),
                    *(unit.output for unit in units),
                    *(_core_library(), "-pthread", "-ldl"),
                ],
                library,
            )
        _forget_unused(cache, [library, *(unit.output for unit in units)])
    return library


def _compile(units: list[_Unit], command: list[object], cache: Path, toolchain: str) -> None:
    def precompiled(prelude: str) -> Path:
        header = cache / f"{_digest(toolchain, command, prelude)}.h"
        output = header.with_suffix(".pch")
        if not (output.exists() and header.exists()):
            header.write_text(prelude)
            options = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
            _run([*command, *options, "-c", "-x", "c++-header", header], output)
        return output

    def compile_unit(unit: _Unit) -> None:
        options: list[object] = [f"-iquote{folder}" for folder in INCLUDE_DIRS]
        if unit.prelude:
            options += ["-include-pch", headers[unit.prelude]]
        if unit.path in OPTIMIZED:
            options += ["-O1"]
        source = f'#line 1 "{unit.path.relative_to(ROOT)}"\n{unit.text}'
        _run([*command, *options, "-c", "-x", "c++", "-"], unit.output, source)

    preludes = list({unit.prelude for unit in units if unit.prelude})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        headers = dict(zip(preludes, pool.map(precompiled, preludes), strict=True))
        list(pool.map(compile_unit, units))


def _core_library() -> Path:
    spec = importlib.util.find_spec("metalcore")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (library := Path(folder, "lib/libmetalcore.so")).exists():
            return library
    raise Unavailable("the Metal simulator needs the metalcore package, built and installed")


def _forget_unused(cache: Path, used: list[Path]) -> None:
    for path in used:
        if path.exists():
            path.touch()
    for path in cache.glob("*.*"):
        if time.time() - path.stat().st_mtime > KEEP_SECONDS:
            path.unlink()
