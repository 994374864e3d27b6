"""Classifies an image with ResNet-18, and prints the five likeliest classes."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import metalcore as mc
from metalcore import nn

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
LABELS = "microsoft/resnet-50", "config.json"
"""ImageNet's class names, which the weights' own repository lacks."""


class Block(nn.Module):
    def __init__(self, before: int, after: int, device: mc.Device | None) -> None:
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False, device=device)
        self.bn1 = nn.BatchNorm2d(after, device=device)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False, device=device)
        self.bn2 = nn.BatchNorm2d(after, device=device)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False, device=device))
            self.downsample.append(nn.BatchNorm2d(after, device=device))

    def forward(self, x: mc.Array) -> mc.Array:
        y = nn.relu(self.bn1(self.conv1(x)))
        return nn.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class FusedBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        self.first = nn.fuse(block.conv1, block.bn1, "relu")
        self.second = nn.fuse(block.conv2, block.bn2, "relu")
        shortcut = block.downsample
        self.shortcut = nn.fuse(shortcut[0], shortcut[1]) if len(shortcut) else nn.Identity()

    def forward(self, x: mc.Array) -> mc.Array:
        return self.second.forward(self.first(x), residual=self.shortcut(x))


class ResNet18(nn.Module):
    """Its attributes are named as the checkpoint's tensors are."""

    def __init__(self, device: mc.Device | None = None) -> None:
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False, device=device)
        self.bn1 = nn.BatchNorm2d(64, device=device)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(before, after, device), Block(after, after, device))
            for before, after in ((64, 64), (64, 128), (128, 256), (256, 512))
        )
        self.fc = nn.Linear(512, 1000, device=device)

    def _around(self, stem: nn.Module, blocks: list[nn.Module]) -> nn.Sequential:
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), self.fc
        return nn.Sequential(stem, nn.MaxPool2d(3, 2, 1), *blocks, *head)

    def forward(self, x: mc.Array) -> mc.Array:
        stem = nn.Sequential(self.conv1, self.bn1, nn.ReLU())
        logits: mc.Array = self._around(stem, [self.layer1, self.layer2, self.layer3, self.layer4])(
            x
        )
        return logits

    def fused(self) -> nn.Sequential:
        """The same function for inference, with one pass for each convolution."""
        blocks: list[nn.Module] = [FusedBlock(m) for m in self.modules() if isinstance(m, Block)]
        return self._around(nn.fuse(self.conv1, self.bn1, "relu"), blocks)


def preprocess(image: Image.Image) -> NDArray[np.float32]:
    """The middle 95% of the shorter side, as 224 x 224 pixels normalised as in training."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    square = ImageOps.fit(image.convert("RGB"), (236, 236), Image.Resampling.BICUBIC)
    pixels = np.asarray(square)[6:-6, 6:-6] / 255
    normal = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.asarray(normal.transpose(2, 0, 1)[None], np.float32)


def download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        raise OSError(f"could not download {name} of {repository}: {error}") from error


def class_names() -> dict[str, str]:
    try:
        return dict(json.loads(download(*LABELS).read_text("utf-8"))["id2label"])
    except (ImportError, OSError) as error:
        print(f"resnet: showing class numbers, without their names: {error}", file=sys.stderr)
        return {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--weights", type=Path, help=f"default: {WEIGHTS[0]} from Hugging Face")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    args = parser.parse_args()
    try:
        pixels = preprocess(Image.open(args.image))
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"resnet: expected an image file: {error}")
    try:
        weights = mc.load(args.weights or download(*WEIGHTS))
        model = ResNet18().eval()
        model.load_state_dict(weights)
    except (ImportError, OSError, TypeError, ValueError) as error:
        sys.exit(f"resnet: expected ResNet-18's weights: {error}")

    dtype = getattr(mc, args.dtype)
    logits = model.fused().to(dtype)(mc.asarray(pixels, dtype))
    probabilities = nn.softmax(logits.astype(mc.float32), axis=-1).read()[0]
    names = class_names()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:7.2%}  {names.get(str(index), f'class {index}')}")


if __name__ == "__main__":
    main()
