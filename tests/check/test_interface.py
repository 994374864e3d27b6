"""The functions and the command around the rules."""

import json
from pathlib import Path

import pytest

from metalcore.check import Diagnostic, check, check_many
from metalcore.cli import main

GOOD = "kernel void k(device float* x) { x[0] = 1; }\n"
BAD = "kernel void k(device float* x) {\n  double y;\n}\n"


def test_a_diagnostic_names_the_included_file(tmp_path):
    header = tmp_path / "inc" / "real.h"
    header.parent.mkdir()
    header.write_text("\n#if WIDE\n  typedef double real;\n#endif\n")
    source = '#include "real.h"\n' + GOOD
    assert check(source, include_dirs=[header.parent]) == []
    assert check(source, include_dirs=[header.parent], defines={"WIDE": True}) == [
        Diagnostic(str(header), 3, 11, "double", "Metal has no double; use float")
    ]


def test_an_error_in_a_template_names_the_instance():
    (found,) = check(
        "template <class T> kernel void k(device T* x) {\n  x[0] = float4(1);\n}\n"
        'template [[host_name("a")]] kernel void k(device float4*);\n'
        'template [[host_name("b")]] kernel void k(device half4*);\n'
    )
    assert found.line == 2
    assert found.message.endswith("(instantiated at <source>:5)")


def test_many_sources_come_back_in_order():
    results = check_many([GOOD, BAD, "", BAD, GOOD])
    assert [[found.line for found in result] for result in results] == [[], [2], [], [2], []]


def test_wrong_arguments_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"3\.1.*got '2\.0'"):
        check(GOOD, version="2.0")
    with pytest.raises(TypeError, match="Path"):
        check("blur.metal")
    with pytest.raises(FileNotFoundError):
        check(tmp_path / "absent.metal")
    with pytest.raises(ValueError, match="expected a source file"):
        check(tmp_path)


def test_deep_nesting_is_a_diagnostic():
    (found,) = check("namespace a {" * 5000 + "}" * 5000)
    assert "256" in found.message


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("good.metal").write_text("#ifndef OK\n#error no\n#endif\n" + GOOD)
    Path("bad one.metal").write_text(BAD)
    assert main(["check", "good.metal", "-DOK"]) == 0
    assert capsys.readouterr().out == "1 of 1 passed as MSL 3.1\n"
    assert main(["check", "good.metal", "-DOK", "bad one.metal", "--msl", "3.2"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "bad one.metal:2:3: error: Metal has no double; use float [double]",
        "1 of 2 passed as MSL 3.2",
    ]
    assert main(["check", "good.metal", "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == [
        {
            "file": "good.metal",
            "line": 2,
            "column": 2,
            "rule": "preprocessor",
            "message": "#error no",
        }
    ]
    assert main(["check", "absent.metal"]) == 1
    assert "absent.metal" in capsys.readouterr().err
