import os
import re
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


@pytest.mark.not_on("sanitizer")
def test_photo_resizes_in_linear_light_as_pillow_does(device, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(9, 14), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in é.png")
    options = "--scale=2", "--sharpen=0", "--vignette=0", "--out", tmp_path / "out.png"
    output_of(
        sys.executable,
        EXAMPLES / "photo.py",
        tmp_path / "in é.png",
        *options,
        METALCORE_DEVICE=device.id,
    )
    steps = np.arange(256) / 255
    linear = np.where(steps <= 0.04045, steps / 12.92, ((steps + 0.055) / 1.055) ** 2.4)
    resized = Image.fromarray(linear[pixels].astype(np.float32)).resize((28, 18), Image.BILINEAR)
    expected = np.interp(resized, linear, np.arange(256))
    np.testing.assert_allclose(
        np.asarray(Image.open(tmp_path / "out.png"))[..., 1], expected, atol=0.51
    )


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


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    ("name", "needs", "least"), [("design", "tqdm", 3), ("digits", "sklearn", 95)]
)
def test_the_examples_of_gradients_improve_their_figure(device, tmp_path, name, needs, least):
    pytest.importorskip(needs)
    command = sys.executable, EXAMPLES / f"{name}.py", "--out", tmp_path / "out.png"
    output = output_of(*command, METALCORE_DEVICE=device.id)
    assert float(re.search(r"\d+\.\d", output)[0]) > least
    assert np.asarray(Image.open(tmp_path / "out.png")).std() > 0


@pytest.mark.devices("cpu", "cuda")
def test_a_c_program_steps_an_exported_solver(device, embed, tmp_path):
    path, where = tmp_path / "heat.mcx", {"METALCORE_DEVICE": device.id}
    output_of(sys.executable, EXAMPLES / "embed/export_heat.py", "--out", path, **where)
    plate = np.zeros((128, 128))
    plate[56:72, 56:72] = 100
    for _ in range(500):
        plate[1:-1, 1:-1] = (
            plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        ) / 4
    last = output_of(embed.with_name("heat"), path, **where).splitlines()[-1]
    assert float(re.fullmatch(r"step 500: at most (.*) degrees", last)[1]) == pytest.approx(
        plate.max(), abs=1e-3
    )


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
def test_a_cpp_program_classifies_a_photo_with_an_exported_resnet(device, embed, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    photo = Image.fromarray(pytest.importorskip("sklearn.datasets").load_sample_image("china.jpg"))
    photo = np.asarray(photo.resize((768, 512)))
    Image.fromarray(photo).save(tmp_path / "in é.ppm")
    middle = photo[32:-32, 160:-160].reshape(224, 2, 224, 2, 3).mean((1, 3)) // 1
    normal = (middle / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    chance, best = (
        model(torch.tensor(normal).float().permute(2, 0, 1)[None])[0][0].softmax(0).max(0)
    )

    path, where = tmp_path / "resnet.mcx", {"METALCORE_DEVICE": device.id}
    output_of(sys.executable, EXAMPLES / "embed/export_resnet.py", "--out", path, **where)
    files = path, path.with_suffix(".txt"), tmp_path / "in é.ppm"
    first = output_of(embed.with_name("classify"), *files, **where).splitlines()[0]
    percent, label = first.split("%  ")
    assert label == model.config.id2label[best.item()]
    assert float(percent) == pytest.approx(100 * chance.item(), abs=0.02)
