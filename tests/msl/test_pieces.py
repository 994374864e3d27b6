"""A kernel gets only the pieces of the library that it names, so each must bring all it needs."""

import re
from pathlib import Path

import pytest

import metalcore as mc

FOLDER = Path(__file__).parents[2] / "cpp" / "msl" / "stdlib"


def public_names():
    text = "".join(path.read_text("utf-8") for path in sorted(FOLDER.glob("*.h")))
    names = [line.split()[0] for line in re.findall(r"^// provides: (.*)", text, re.M)]
    for statements in re.findall(r"^// provides: each\n(.*?)(?=^//|\Z)", text, re.M | re.S):
        names += re.findall(r"^MC_\w+\(\s*(\w+)", statements, re.M)
    return sorted({name for name in names if not re.match("mc_|MC_|each$|always$", name)})


@pytest.mark.parametrize("spec", ["cpu", "nvrtc"])
def test_each_name_compiles_alone(spec, exhaustive):
    try:
        device = mc.device(spec)
    except mc.Error as absent:
        pytest.skip(str(absent))
    names = public_names()
    assert len(names) > 250
    for name in names[:: 1 if exhaustive else 20]:
        # The variable's name is enough to bring the piece in.
        assert device.compile(f"kernel void k() {{ int {name}; }}")["k"].parameters == (), name
