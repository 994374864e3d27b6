"""Exports a ResNet from `transformers` for classify.cpp: resnet.mcx, and its classes in resnet.txt."""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForImageClassification

import metalcore as mc
from metalcore import nn
from metalcore.integrations.torch import convert

SIDE = 224
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="microsoft/resnet-50", help="a Hub name or a folder")
    parser.add_argument("--target", choices=["apple", "cuda", "cpu"], help="default: this machine")
    parser.add_argument("--out", type=Path, default=Path("resnet.mcx"))
    args = parser.parse_args()

    model = AutoModelForImageClassification.from_pretrained(args.model).eval()
    resnet = convert(model, torch.zeros(1, 3, SIDE, SIDE))

    def classify(pixels: mc.Array) -> mc.Array:
        normal = (pixels.astype(mc.float32) / 255 - MEAN) / DEVIATION
        return nn.softmax(resnet(normal.transpose(2, 0, 1)[None].copy()).logits[0])

    mc.export(classify, args.out, np.zeros((SIDE, SIDE, 3), np.uint8), target=args.target)
    labels = (f"{label}\n" for _, label in sorted(model.config.id2label.items()))
    args.out.with_suffix(".txt").write_text("".join(labels), "utf-8")


if __name__ == "__main__":
    main()
