"""Normalisation, softmax, argmax, elementwise steps and the short convolution."""

from metalcore.llm.kernels.target import Target
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up

MOST_TAPS = 16
NO_TOKEN = 2**32 - 1


def _by_rows(target: Target, name: str, rows: int, width: int, *arguments: object) -> None:
    kernel = target.kernel("rows", name, SERIAL=int(not target.cooperative))
    if not target.cooperative:
        kernel(*arguments, grid=(1, rows))
        return
    most = min(kernel.max_threads_per_threadgroup, 256 if rows > target.units else 1024)
    threads = 32 * min(divide_up(width, 128), most // 32)
    kernel(*arguments, groups=(1, rows), threadgroup=threads)


def rms_norm(
    target: Target, x: Buffer, weight: Buffer, out: Buffer, rows: int, width: int, eps: float
) -> None:
    _by_rows(target, "rms_norm", rows, width, x, weight, out, width, eps)


def add_rms_norm(
    target: Target,
    x: Buffer,
    total: Buffer,
    weight: Buffer,
    out: Buffer,
    rows: int,
    width: int,
    eps: float,
) -> None:
    _by_rows(target, "add_rms_norm", rows, width, x, total, weight, out, width, eps)


def softmax(target: Target, x: Buffer, out: Buffer, rows: int, width: int) -> None:
    _by_rows(target, "softmax", rows, width, x, out, width)


def argmax(target: Target, x: Buffer, out: Buffer, rows: int, width: int) -> None:
    _by_rows(target, "argmax", rows, width, x, out, width)


def likeliest(target: Target, logits: Buffer, out: Buffer, width: int) -> None:
    """Writes `NO_TOKEN` if there is a NaN, or the largest is not finite."""
    _by_rows(target, "likeliest", 1, width, logits, out, width)


def elementwise(target: Target, name: str, count: int, *buffers: Buffer) -> None:
    target.kernel("elementwise", name)(*buffers, grid=count)


def short_conv(
    target: Target,
    x: Buffer,
    taps: Buffer,
    state: Buffer,
    out: Buffer,
    shape: tuple[int, int, int],
    gated: bool,
) -> None:
    """`shape` is (tokens, channels, taps)."""
    tokens, channels, count = shape
    kernel = target.kernel("convolution", "gated_short_conv" if gated else "short_conv", TAPS=count)
    kernel(x, taps, state, out, tokens, grid=channels)
