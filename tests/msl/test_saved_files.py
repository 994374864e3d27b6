"""A shader behaves the same however an editor saved it, and wherever."""

import re

import numpy as np
import pytest

from metalcore import CompileError
from metalcore._core import Source
from metalcore.check import check
from metalcore.cli import main

HEADER = """\
#pragma once
// Scales.
#define SCALE(x) \\
  ((x) * 3)
constant int header_line = __LINE__;
"""
SHADER = """\
#include <metal_stdlib>
#include "scale.h"
/* Two
   lines. */
kernel void scale(device int* y) {
  y[0] = SCALE(y[0]);  // Comment.
  y[1] = header_line;
  y[2] = __LINE__;
}
#ifdef BROKEN
kernel void broken(device int* y) {
  y[0] = absent;
}
#endif
"""
EXPECTED = [21, 5, 8]
ACCENTS = "// Größe × 2, naïve"


def mixed_endings(text):
    lines = text.splitlines()
    return "".join(line + ("\r\n", "\n")[n % 2] for n, line in enumerate(lines)).encode()


def everything(text):
    return (
        text.replace("//", ACCENTS + " 行列 🙂").rstrip().replace("\n", "\r\n").encode("utf-8-sig")
    )


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed endings": mixed_endings,
    "utf-8 comments": lambda text: text.replace("//", ACCENTS + " 行列 🙂").encode(),
    "latin-1 comments": lambda text: text.replace("//", ACCENTS).encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
    "last line a comment": lambda text: (text + "// End.").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no-break spaces": lambda text: text.replace("  ", "\xa0\xa0").encode(),
    "everything": everything,
}
FOLDERS = ["two words", 'it\'s "quoted"', "back\\slash??!", "café 行列", "$HOME; *%s (1):2"]


def save(folder, encode=str.encode):
    folder.mkdir(exist_ok=True)
    (folder / "scale.h").write_bytes(encode(HEADER))
    path = folder / "my shader.metal"
    path.write_bytes(encode(SHADER))
    return path


def tokens_and_lines(source):
    unit = source.preprocess({})
    return [(word, *unit.location(n)[:2]) for n, word in enumerate(unit.spellings())]


@pytest.mark.parametrize("form", SAVED)
def test_tokens_and_lines_are_those_of_the_clean_file(tmp_path, form):
    clean = tokens_and_lines(Source.from_file(save(tmp_path), {}, []))
    source = Source.from_file(save(tmp_path, SAVED[form]), {}, [])
    assert tokens_and_lines(source) == clean
    text_for_apple = source.inline_includes().encode()
    assert tokens_and_lines(Source.from_text(text_for_apple, {}, [])) == clean


@pytest.mark.parametrize("name", FOLDERS)
def test_a_path_survives_in_locations(tmp_path, name):
    path = save(tmp_path / name)
    inlined = Source.from_file(path, {}, []).inline_includes().encode()
    files = {file for _, file, _ in tokens_and_lines(Source.from_text(inlined, {}, []))}
    assert files == {str(path), str(path.with_name("scale.h"))}


@pytest.fixture
def worst(tmp_path):
    return save(tmp_path / " ".join(FOLDERS), everything)


def test_it_runs_and_an_error_names_its_file_and_line(device, worst):
    y = np.array([7, 0, 0], np.int32)
    device.compile(worst)["scale"](y, grid=1)
    assert y.tolist() == EXPECTED
    with pytest.raises(CompileError, match=re.escape(f"{worst}:12:") + ".*absent"):
        device.compile(worst, defines={"BROKEN": 1})["broken"]


def test_the_check_names_the_same_line(worst):
    pytest.importorskip("clang.cindex")
    assert check(worst) == []
    (found,) = check(worst, defines={"BROKEN": 1})
    assert (found.file, found.line, found.column) == (str(worst), 12, 10)


def test_the_run_command_takes_it(worst):
    np.save(worst.with_name("y.npy"), np.array([7, 0, 0], np.int32))
    words = [worst, "scale", worst.with_name("y.npy"), "--out", worst.parent / "out"]
    assert main(["run", *map(str, words), "--grid", "1", "--device", "cpu"]) == 0
    assert np.load(worst.parent / "out" / "y.npy").tolist() == EXPECTED


def test_utf_16_is_refused_by_name(device, tmp_path):
    with pytest.raises(CompileError, match="UTF-16"):
        device.compile(save(tmp_path, lambda text: text.encode("utf-16")))
