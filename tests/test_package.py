import ast
import importlib.metadata
import re
from collections import Counter
from pathlib import Path

import pytest

import metalcore as mc
from metalcore import _core


def declared(body):
    return {
        node.target.id if isinstance(node, ast.AnnAssign) else node.name: node
        for node in body
        if isinstance(node, ast.AnnAssign | ast.ClassDef | ast.FunctionDef)
    }


def plain(names):
    return {name for name in names if not name.startswith("__")}


def test_the_stub_declares_exactly_what_the_extension_has():
    stub = declared(ast.parse(Path(mc.__file__).with_name("_core.pyi").read_text()).body)
    assert plain(stub) == plain(vars(_core))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert plain(declared(node.body)) == plain(vars(getattr(_core, name))), name


def test_no_two_classes_share_a_name():
    package = Path(mc.__file__).parent
    texts = [path.read_text("utf-8") for path in package.rglob("*.py*") if path.suffix != ".pyc"]
    names = Counter(name for text in texts for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_version_is_the_distributions():
    try:
        assert mc.__version__ == importlib.metadata.version("metalcore")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("metalcore was not installed by pip")


def test_the_distribution_carries_the_licence_and_the_notices():
    try:
        files = importlib.metadata.files("metalcore")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("metalcore was not installed by pip")
    notices = {file.name: file.read_text() for file in files if "licenses" in file.parts}
    assert "The metalcore authors" in notices["LICENSE"]
    assert "Wenzel Jakob" in notices["nanobind.txt"] and "Apple" in notices["metal-cpp.txt"]


def test_arrays_load_on_first_use(run_python):
    assert "metalcore.array" not in run_python("import sys; print(*sys.modules)").stdout.split()


def test_importing_loads_no_extra(run_python):
    loaded = run_python("import sys; print(*sys.modules)").stdout.split()
    assert not {"torch", "PIL", "ziglang", "nvidia", "pytest", "dask", "safetensors"} & set(loaded)
