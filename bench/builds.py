"""The share of other projects' kernels that build, and the longest build.

METALCORE_SHADERS names their checkouts, separated as in PATH. Each is also an include directory.
Templates are sampled: of a file's instances, as few are built as have every template, and every type
or operation that is named as an argument. Run it with an empty METALCORE_CACHE_DIR. A build's time
is the processor's, so the machine's load does not count.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import metalcore as mc
from bench import Result, from_tests
from metalcore import _core

SLOW = True

_INSTANCE = re.compile(
    r'template \[ \[[^;{"]*host_name \( ((?:"[^"]*" )+)[^;{<]*?(\w+ <[^;{]*?>)+ [;()]'
)
_REFUSAL = re.compile(r"'\w+' is not supported")


def _processor_seconds() -> float:
    return sum(os.times()[:4])


def _linked(path: Path) -> str:
    """A source of `path`, after the files that Xcode would link for the headers that it includes."""
    headers = re.findall(r'#include "(\w+)\.h"', path.read_text(errors="replace"))
    beside = [path.with_name(f"{header}.metal") for header in headers if header != path.stem]
    return "".join(f'#include "{file}"\n' for file in (*beside, path) if file.exists())


def _sample(names: Sequence[str], source: str, root: Path) -> Iterator[str]:
    text = " ".join(_core.Source.from_text(source.encode(), {}, [root]).preprocess({}).spellings())
    instances = {
        "".join(re.findall(r'"([^"]*)"', name)): set(re.findall(r"\b[A-Za-z_]\w*", template))
        for name, template in _INSTANCE.findall(text)
    }
    unseen = {name: instances.get(name, {name}) for name in names}
    while unseen:
        name = max(unseen, key=lambda each: len(unseen[each]))
        yield name
        seen = unseen[name]
        unseen = {other: words - seen for other, words in unseen.items() if words - seen}


def _sweep(device: mc.Device, root: Path) -> Iterator[Result]:
    build = from_tests("corpus.sweep").with_constants
    times, failed, refused = {}, 0, 0
    for path in sorted(root.rglob("*.metal")):
        if path.name.endswith(".h.metal"):
            continue
        try:
            library = device.compile(_linked(path), include_dirs=[root])
        except mc.CompileError as error:
            print(f"  {str(error).splitlines()[0]}", flush=True)
            failed += 1
            continue
        for name in _sample(library.names, _linked(path), root):
            start = _processor_seconds()
            try:
                build(library, name)
                times[name, path] = _processor_seconds() - start
            except mc.CompileError as error:
                print(f"  {name}: {str(error).splitlines()[0]}", flush=True)
                by_name = bool(_REFUSAL.search(str(error)))
                refused, failed = refused + by_name, failed + (not by_name)
    total = len(times) + failed
    title = f"{root.name}: build ({len(times)}/{total}, and {refused} refused by name)"
    yield Result(title, 100 * len(times) / max(total, 1), "%", at_least=99)
    if times:
        slowest = max(times, key=times.__getitem__)
        yield Result(f"{root.name}: longest build ({slowest[0]})", times[slowest], "s", at_most=10)


def measure(device: mc.Device) -> Iterator[Result]:
    folders = os.environ.get("METALCORE_SHADERS")
    if not folders:
        print("  skipped: METALCORE_SHADERS names no checkout")
    for folder in folders.split(os.pathsep) if folders else []:
        yield from _sweep(device, Path(folder).resolve())
