"""The stages of the check, in order."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from metalcore._core import CompileError
from metalcore._core import Source as Text
from metalcore.check.diagnostic import Diagnostic
from metalcore.check.scopes import check_scopes
from metalcore.check.type_check import check_types
from metalcore.check.unit import Unit
from metalcore.check.vocabulary import check_vocabulary, respell
from metalcore.runtime.device import macros

VERSIONS = {"3.0": 300, "3.1": 310, "3.2": 320, "4.0": 400, "4.1": 410}
"""The MSL versions that can be checked, and `__METAL_VERSION__` for each."""

Source = str | os.PathLike[str]
Defines = Mapping[str, object]


def check(
    source: Source,
    *,
    defines: Defines | None = None,
    include_dirs: Sequence[Source] = (),
    version: str = "3.1",
    pedantic: bool = False,
) -> list[Diagnostic]:
    """The reasons why Apple's compiler would refuse `source`; an empty list if there are none.

    A `str` is source text and a `Path` is a file, as for `Device.compile`. MSL 3.1 is what macOS 14
    has. `pedantic` also reports what Apple's compiler takes with a warning.
    """
    if version not in VERSIONS:
        raise ValueError(f"check: expected an MSL version among {list(VERSIONS)}, got {version!r}")
    try:
        preprocessed = _read(source, defines, include_dirs).preprocess(
            {"__METAL_VERSION__": str(VERSIONS[version])}
        )
    except CompileError as error:
        return [_preprocessor_diagnostic(str(error))]

    unit = Unit(preprocessed, VERSIONS[version], pedantic)
    if not unit.diagnostics and len(unit.tokens) > 1:
        check_vocabulary(unit)
        # A keyword used as a name derails every later stage.
        if all(diagnostic.rule != "reserved-name" for diagnostic in unit.diagnostics):
            respell(unit)
            check_scopes(unit)
            check_types(unit, library=preprocessed.includes_metal_header)

    first_on_line: dict[tuple[str, int], Diagnostic] = {}
    for diagnostic in unit.diagnostics:
        first_on_line.setdefault((diagnostic.file, diagnostic.line), diagnostic)
    return sorted(first_on_line.values())


def check_many(
    sources: Iterable[Source],
    *,
    defines: Defines | None = None,
    include_dirs: Sequence[Source] = (),
    version: str = "3.1",
    pedantic: bool = False,
) -> list[list[Diagnostic]]:
    """`check` for each source, in order, using every core."""
    if isinstance(sources, str):
        raise TypeError("check_many: expected a list of sources, got a str")
    one = partial(
        check, defines=defines, include_dirs=include_dirs, version=version, pedantic=pedantic
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(one, sources))


def _read(source: Source, defines: Defines | None, include_dirs: Sequence[Source]) -> Text:
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    options = macros(defines), [Path(folder) for folder in include_dirs]
    if isinstance(source, os.PathLike):
        os.stat(source)  # A file that is not there is the caller's mistake, not the shader's.
        return Text.from_file(Path(source), *options)
    if not isinstance(source, str):
        raise TypeError(f"check: expected source text or a Path, got {type(source).__name__}")
    if source.endswith(".metal") and "\n" not in source:
        raise TypeError(f"check: expected source text, got a file name. Pass Path({source!r}).")
    return Text.from_text(source.encode(errors="replace"), *options)


def _preprocessor_diagnostic(error: str) -> Diagnostic:
    parts = re.fullmatch(r"(.*?)(?::(\d+):(\d+))?: error: (.*)", error, re.DOTALL)
    file, line, column, message = parts.groups("1") if parts else ("<source>", "1", "1", error)
    rule = "standard-library" if "standard C or C++ header" in message else "preprocessor"
    return Diagnostic(file, int(line), int(column), rule, message)
