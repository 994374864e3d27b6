"""Parts of neural networks, written out by hand."""

from typing import Any

from bench.programs.program import Noise, Program, program


@program
def adam(gpu: bool) -> Program:
    def step(xp: Any, weight: Any, mean: Any, square: Any, gradient: Any) -> list[Any]:
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient * gradient
        return [weight - 1e-3 * (mean / (xp.sqrt(square) + 1e-8) + 0.01 * weight), mean, square]

    n, noise = 2**24 if gpu else 2**20, Noise()
    return Program(step, [noise.signed(n), noise.signed(n), noise(n, low=0.1), noise.signed(n)], 3)


@program
def residual_rms_norm(gpu: bool) -> Program:
    def step(xp: Any, stream: Any, update: Any, gain: Any) -> list[Any]:
        stream = stream + update
        return [stream, stream * gain / xp.sqrt((stream * stream).mean(1)[:, None] + 1e-6)]

    rows, noise = 8192 if gpu else 384, Noise()
    return Program(step, [noise.signed(rows, 4096), noise.signed(rows, 4096), noise(4096)], 1)


def _softmax(xp: Any, x: Any) -> Any:
    raised = xp.exp(x - xp.amax(x, -1)[..., None])
    return raised / raised.sum(-1)[..., None]


@program
def cross_entropy(gpu: bool) -> Program:
    """The loss and its gradient."""

    def step(xp: Any, logits: Any, labels: Any) -> list[Any]:
        chances = _softmax(xp, logits)
        right = xp.astype(labels[:, None] == xp.arange(logits.shape[1]), xp.float32)
        return [-xp.log((chances * right).sum(1)).mean(), chances - right]

    rows, noise = 8192 if gpu else 384, Noise()
    return Program(step, [noise(rows, 5000, high=8), noise.indices(5000, rows)])


@program
def perceptron(gpu: bool) -> Program:
    def step(xp: Any, x: Any, up: Any, bias: Any, down: Any) -> list[Any]:
        h = x @ up + bias
        h = 0.5 * h * (1 + xp.tanh(0.7978846 * (h + 0.044715 * h * h * h)))
        return [x + h @ down]

    rows, noise = 2**15 if gpu else 2**10, Noise()
    weights = [noise.signed(128, 512) / 8, noise.signed(512), noise.signed(512, 128) / 16]
    return Program(step, [noise.signed(rows, 128), *weights])


@program
def attention(gpu: bool) -> Program:
    def step(xp: Any, q: Any, k: Any, v: Any) -> list[Any]:
        place = xp.arange(q.shape[1])
        scores = xp.where(place[:, None] >= place, q @ xp.swapaxes(k, 1, 2) / 8, -1e9)
        return [_softmax(xp, scores) @ v]

    shape, noise = (32, 1024, 64) if gpu else (4, 512, 64), Noise()
    return Program(step, [noise.signed(*shape) for _ in "qkv"])


@program
def rotary_heads(gpu: bool) -> Program:
    """Rotates pairs of features, and moves the heads before the tokens."""

    def step(xp: Any, x: Any, angle: Any) -> list[Any]:
        heads = xp.swapaxes(x, 0, 1)
        a, b, cos, sin = heads[..., :64], heads[..., 64:], xp.cos(angle), xp.sin(angle)
        return [xp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=2)]

    tokens, noise = 8192 if gpu else 512, Noise()
    return Program(step, [noise.signed(tokens, 32, 128), noise(tokens, 64, high=6)])


@program
def logistic_regression(gpu: bool) -> Program:
    def step(xp: Any, weights: Any, x: Any, y: Any) -> list[Any]:
        error = 1 / (1 + xp.exp(-(x @ weights))) - y
        return [weights - (error @ x) / x.shape[0]]

    rows, noise = 2**19 if gpu else 2**15, Noise()
    return Program(step, [noise.signed(64), noise.signed(rows, 64), noise(rows)], 1)
