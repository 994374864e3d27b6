import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.devices("cpu", "cuda")


def run(device, name, *arguments):
    result = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments],
        env=os.environ | {"METALCORE_DEVICE": device.id},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_rod_focuses_the_beam(device, fdtd, tmp_path):
    printed = run(device, "lens.py", "--resolution=10", "--out", tmp_path / "lens.png")
    x, y = map(float, re.search(r"x=(\S+), y=(\S+)", printed).groups())
    # On the axis, about the far surface of the rod, and no further than the paraxial focus n r / 2 (n - 1).
    assert abs(y - 5) <= 0.1 and 6 + 2.5 <= x <= 6 + 4.5
    assert np.asarray(Image.open(tmp_path / "lens.png")).std() > 10


def test_both_workers_compute(device):
    pytest.importorskip("distributed")
    printed = run(device, "cluster.py")
    assert "matches NumPy" in printed
    assert re.search(r"each worker: [1-9]\d* [1-9]\d*$", printed)
