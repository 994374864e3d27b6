"""BBMetalImage's filters, unmodified, against Pillow, NumPy and PyTorch's `grid_sample`.

No registry has them, so these run where METALCORE_SHADERS names a checkout of
github.com/Silence-GitHub/BBMetalImage.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageOps

torch = pytest.importorskip("torch")

HEIGHT, WIDTH = 24, 32
BASE, OVERLAY = np.random.default_rng(0).integers(0, 256, (2, HEIGHT, WIDTH, 4), np.uint8)
BASE[..., 3] = OVERLAY[..., 3] = 255
COLOUR = BASE[..., :3] / 255
V, U = np.mgrid[:HEIGHT, :WIDTH] / np.reshape([HEIGHT, WIDTH], (2, 1, 1))
WEIGHTS = np.arange(9).reshape(3, 3) / 36


def sampled(image, u=U, v=V):
    planes = torch.tensor(image[..., :3] / 255).permute(2, 0, 1)[None]
    grid = torch.tensor(np.stack([u, v], -1) * 2 - 1)[None]
    result = torch.nn.functional.grid_sample(planes, grid, "bilinear", "border", False)
    return result[0].permute(1, 2, 0).numpy()


def beside(x, y):
    return sampled(BASE, U + x / WIDTH, V + y / HEIGHT)


def by_pillow(function, *others):
    return lambda: np.asarray(function(Image.fromarray(BASE[..., :3]), *others)) / 255


def blend(function, *others):
    def run():
        overlay = Image.fromarray(np.rint(sampled(OVERLAY) * 255).astype(np.uint8))
        return by_pillow(function, overlay, *others)()

    return run


def grey():
    return COLOUR @ [[0.2125], [0.7154], [0.0721]]


def zoomed():
    weights = [0.05, 0.09, 0.12, 0.15, 0.18, 0.15, 0.12, 0.09, 0.05]
    return sum(
        weight * sampled(BASE, U + n * (0.5 - U) * 0.03, V + n * (0.25 - V) * 0.03)
        for n, weight in enumerate(weights, -4)
    )


# The arguments after the textures, and the colours of the result.
FILTERS = {
    "Brightness": ([0.25], lambda: COLOUR + 0.25),
    "Contrast": ([1.5], lambda: (COLOUR - 0.5) * 1.5 + 0.5),
    "Exposure": ([-0.5], lambda: COLOUR * 2**-0.5),
    "Gamma": ([2.2], lambda: COLOUR**2.2),
    "ColorInversion": ([], by_pillow(ImageOps.invert)),
    "Luminance": ([], grey),
    "Saturation": ([0.5], lambda: (COLOUR + grey()) / 2),
    "Flip": ([True, False], by_pillow(ImageOps.mirror)),
    "Crop": ([(0.1, 0.3, 1, 1)], lambda: sampled(BASE, U + 0.1, V + 0.3)),
    "Resize": ([(1, 1)], lambda: sampled(BASE)),
    "MultiplyBlend": ([], blend(ImageChops.multiply)),
    "ScreenBlend": ([], blend(ImageChops.screen)),
    "DifferenceBlend": ([], blend(ImageChops.difference)),
    "DarkenBlend": ([], blend(ImageChops.darker)),
    "LightenBlend": ([], blend(ImageChops.lighter)),
    "SubtractBlend": ([], blend(ImageChops.subtract)),
    "AddBlend": ([], blend(ImageChops.add)),
    "DissolveBlend": ([0.25], blend(ImageChops.blend, 0.25)),
    "Sharpen": (
        [0.25],
        lambda: 2 * COLOUR - (beside(1, 0) + beside(-1, 0) + beside(0, 1) + beside(0, -1)) / 4,
    ),
    "Convolution3x3": (
        [WEIGHTS.tolist()],
        lambda: sum(w * beside(x - 1, y - 1) for (y, x), w in np.ndenumerate(WEIGHTS)),
    ),
    "Pixellate": (
        [0.1875],
        lambda: sampled(BASE, (U // 0.1875 + 0.5) * 0.1875, (V // 0.25 + 0.5) * 0.25),
    ),
    "ZoomBlur": ([3, (0.5, 0.25)], zoomed),
}


@functools.cache
def shaders():
    roots = filter(None, os.environ.get("METALCORE_SHADERS", "").split(os.pathsep))
    return {path.name: path for root in roots for path in Path(root).rglob("BBMetal*.metal")}


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_matches_its_oracle(device, name):
    if not shaders():
        pytest.skip("METALCORE_SHADERS names no checkout of BBMetalImage")
    files = shaders()["BBMetalShaderTypes.metal"], shaders()[f"BBMetal{name}Filter.metal"]
    library = device.compile("".join(f'#include "{path}"\n' for path in files))
    values, oracle = FILTERS[name]
    inputs = [device.texture(image) for image in (BASE, OVERLAY)[: 1 + name.endswith("Blend")]]
    result = device.texture(BASE.shape, "rgba8unorm")
    library[library.names[0]](result, *inputs, *values, grid=(WIDTH, HEIGHT))
    expected = np.broadcast_to(np.clip(oracle(), 0, 1) * 255, COLOUR.shape)
    # The filters compute in half, and Pillow rounds down.
    np.testing.assert_allclose(result.numpy()[..., :3], expected, atol=2 if "Blend" in name else 1)
