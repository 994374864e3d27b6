"""The pretrained ResNet-18 of examples/resnet.py, against the same weights in PyTorch."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import metalcore as mc

EXAMPLE = Path(__file__).parents[2] / "examples" / "resnet.py"
resnet = runpy.run_path(str(EXAMPLE))


@pytest.fixture(scope="module")
def weights():
    try:
        return os.environ.get("RESNET18_WEIGHTS") or resnet["download"](*resnet["WEIGHTS"])
    except (ImportError, OSError) as error:
        pytest.skip(f"no weights, and no $RESNET18_WEIGHTS: {error}")


@pytest.fixture(scope="module")
def clock():
    image = Image.new("RGB", (320, 260), "tan")
    pen = ImageDraw.Draw(image)
    pen.ellipse((50, 20, 270, 240), "white", "black", 8)
    for hour in range(1, 13):
        angle = hour * np.pi / 6
        place = 160 + 85 * np.sin(angle), 130 - 85 * np.cos(angle)
        pen.text(place, str(hour), "black", anchor="mm", font_size=22)
    pen.line([(120, 100), (160, 130), (220, 85)], "black", 5)
    return image


def logits_by_torch(weights, pixels):
    state = load_file(weights)

    def layer(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        parts = (state[f"{norm}.{n}"] for n in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *parts)

    x = F.max_pool2d(layer(torch.from_numpy(pixels), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{i}.{j}" for i in range(1, 5) for j in range(2)):
        shrinks = f"{block}.downsample.0.weight" in state
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (layer(y, f"{block}.conv2", f"{block}.bn2") + x).relu()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"]).numpy()


@pytest.mark.devices("cpu", "cuda")
def test_logits_match_pytorch(device, weights, clock, exhaustive):
    model = resnet["ResNet18"](device).eval()
    model.load_state_dict(mc.load(weights, device=device))
    replayed = mc.jit(model.fused(), pure=True)
    for image in (clock, clock.rotate(90), clock.rotate(180)):
        pixels = resnet["preprocess"](image)
        x, want = mc.asarray(pixels, device=device), logits_by_torch(weights, pixels)
        np.testing.assert_allclose(replayed(x).read(), want, atol=1e-3, rtol=0)
    if exhaustive:
        np.testing.assert_allclose(model(x).read(), want, atol=1e-3, rtol=0)


def classify(device, *arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    environment = os.environ | {"METALCORE_DEVICE": device.id}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.devices("cpu")
def test_the_example_prints_the_top_five(device, weights, clock, tmp_path):
    clock.save(tmp_path / "une horloge é.png")
    result = classify(device, tmp_path / "une horloge é.png", "--weights", weights)
    assert result.returncode == 0, result.stderr
    logits = torch.from_numpy(logits_by_torch(weights, resnet["preprocess"](clock)))
    shown = [float(line.split("%")[0]) for line in result.stdout.splitlines()]
    np.testing.assert_allclose(shown, 100 * logits.softmax(-1).topk(5).values[0], atol=0.02)
    assert any(name in result.stdout for name in ("analog clock", "class 409"))


@pytest.mark.devices("cpu")
def test_the_example_refuses_what_is_no_image(device):
    result = classify(device, EXAMPLE)
    assert result.returncode == 1 and result.stderr.startswith("resnet: expected an image file")
