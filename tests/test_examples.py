import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def output_of(*command, **environment):
    # The tools of the test extra lie beside the interpreter, whose folder need not be on PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        command, env=os.environ | environment | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def test_blur_matches_numpy_on_a_users_image(device, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(37, 50, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in é.png")
    command = [
        sys.executable,
        EXAMPLES / "blur.py",
        tmp_path / "in é.png",
        "--out",
        tmp_path / "out.png",
    ]
    assert "matches NumPy" in output_of(*command, METALCORE_DEVICE=device.id)
    blurred = np.asarray(Image.open(tmp_path / "out.png"))[..., :3]
    assert blurred.shape == pixels.shape and blurred.std() < pixels.std() / 4


@pytest.fixture(scope="module")
def embed(tmp_path_factory):
    build = tmp_path_factory.mktemp("embed")
    prefix = output_of(sys.executable, "-m", "metalcore", "info", "--cmake-prefix")
    output_of(
        "cmake", "-S", EXAMPLES / "embed", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    output_of("cmake", "--build", build)
    return build / "embed"


@pytest.mark.devices("cpu", "cuda")
def test_a_native_program_builds_against_the_installed_package(device, embed):
    assert output_of(embed, METALCORE_DEVICE=device.id) == f"pi = 3.14159 on {device.name}"


@pytest.mark.devices("cpu", "cuda")
def test_a_native_program_calls_the_quantised_kernels(device, embed):
    output = output_of(embed.with_name("quantised"), METALCORE_DEVICE=device.id)
    assert output == f"100 of 100 rows match on {device.name}"
