"""Parses C++ for OpenCL with libclang."""

import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import cache
from typing import Any

from metalcore._core import Error

_SOURCE = "source.clcpp"
_PRELUDE = "/metalcore/prelude.h"
_FEATURES = ("__opencl_c_generic_address_space", "__opencl_c_program_scope_global_variables")
_ARGUMENTS = (
    *("-x", "clcpp", "-cl-std=clc++2021", "-target", "x86_64-unknown-linux-gnu"),
    *("-cl-no-stdinc", "-nostdinc", "-undef", "-fdeclspec"),
    *(f"-D{feature}=1" for feature in _FEATURES),
    *("-Xclang", "-cl-ext=-all,+cl_khr_fp16," + ",".join(f"+{name}" for name in _FEATURES)),
    *("-Xclang", "-cl-ext=+__cl_clang_bitfields,+__cl_clang_function_pointers"),
    *(
        "-include",
        _PRELUDE,
        "-ferror-limit=0",
        "-fno-spell-checking",
        "-fno-builtin",
        "-fno-elide-type",
    ),
)

_lock = threading.Lock()
_parses_running = 0


@cache
def _load() -> Any:
    try:
        from clang import cindex
    except ImportError:
        raise Error(
            "the MSL check needs libclang, which is not installed: pip install libclang"
        ) from None
    cindex.conf.lib.clang_toggleCrashRecovery(0)
    return cindex


def bindings() -> Any:
    """The module `clang.cindex`, ready for use from any thread."""
    with _lock:
        return _load()


@contextmanager
def _crash_recovery() -> Iterator[None]:
    """Clang's signal handlers turn its crashes into errors, but must not outstay the parse."""
    global _parses_running
    library = bindings().conf.lib
    with _lock:
        _parses_running += 1
    try:
        yield
    finally:
        with _lock:
            _parses_running -= 1
            if _parses_running == 0:
                library.clang_toggleCrashRecovery(0)


def parse(prelude: str, source: str, warnings: list[str]) -> Any:
    """A translation unit; None if clang crashed."""
    cindex = bindings()
    files = [(_PRELUDE, prelude), (_SOURCE, source)]
    with _crash_recovery():
        try:
            return cindex.Index.create().parse(_SOURCE, [*_ARGUMENTS, *warnings], files)
        except cindex.TranslationUnitLoadError:
            return None


def line_index(located: Any) -> int | None:
    """The line of the source, from 0, of a cursor or diagnostic; None if it is in the prelude."""
    location = located.location
    if location.file is None or location.file.name != _SOURCE:
        return None
    return int(location.line) - 1


def visit(translation_unit: Any, kinds: Set[Any], action: Callable[[Any], None]) -> None:
    """Calls `action` on each cursor of the source, not the prelude, that is of one of `kinds`."""
    cindex = bindings()
    wanted = {kind.value for kind in kinds}
    found = []

    # One flat callback: `walk_preorder` takes ten times as long.
    def collect(cursor: Any, _parent: Any, _data: Any) -> int:
        if cursor._kind_id in wanted:
            found.append(cursor)
        return 2  # CXChildVisit_Recurse

    library, callback = cindex.conf.lib, cindex.callbacks["cursor_visit"](collect)
    for cursor in translation_unit.cursor.get_children():
        if library.clang_Location_isFromMainFile(library.clang_getCursorLocation(cursor)):
            collect(cursor, None, None)
            library.clang_visitChildren(cursor, callback, None)
    for cursor in found:
        cursor._tu = translation_unit
        action(cursor)
