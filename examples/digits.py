"""Trains a small convolutional network to read handwritten digits, and draws its answers.

pip install scikit-learn matplotlib tqdm && python digits.py
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import metalcore as mc
from metalcore import nn, optim

BATCH, HELD_OUT = 50, 297


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--out", type=Path, default=Path("digits.png"))
    args = parser.parse_args()

    digits, rng = load_digits(), np.random.default_rng(0)
    images = mc.asarray(digits.images[:, None] / 16, mc.float32)
    labels, order = mc.asarray(digits.target), rng.permutation(len(digits.target))
    test, train = order[:HELD_OUT], order[HELD_OUT:]

    mc.random.seed(0)
    first = nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*first, nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 10))
    rate = optim.cosine_decay(1e-2, args.epochs * len(train) // BATCH)
    optimizer = optim.AdamW(model.parameters(), rate)
    loss_and_gradients = nn.value_and_grad(model, lambda x, y: nn.cross_entropy(model(x), y))

    losses = []
    for _ in (progress := trange(args.epochs, unit="epoch")):
        for batch in rng.permutation(train).reshape(-1, BATCH):
            loss, gradients = loss_and_gradients(images[batch], labels[batch])
            optimizer.step(gradients)
            losses.append(loss.item())
        progress.set_postfix(loss=losses[-1])

    answers = model(images[test]).argmax(1).read()
    right = answers == digits.target[test]
    figure = Figure((9, 3.5), layout="constrained")
    curve, gallery = figure.subfigures(1, 2, squeeze=False)[0]
    curve.add_subplot(xlabel="step", ylabel="loss").semilogy(losses)
    for axes, n in zip(gallery.subplots(3, 6).flat, np.argsort(right), strict=False):
        axes.imshow(digits.images[test[n]], cmap="gray_r")
        axes.set_title(str(answers[n]), color="black" if right[n] else "red")
        axes.set_axis_off()
    figure.savefig(args.out)
    print(f"{right.mean():.1%} of {HELD_OUT} unseen digits are right. Saved as {args.out}.")


if __name__ == "__main__":
    main()
