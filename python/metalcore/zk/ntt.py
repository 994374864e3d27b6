"""The passes of a number-theoretic transform."""

from metalcore.runtime import Buffer
from metalcore.zk import secrecy
from metalcore.zk.launch import arithmetic_kernel, launch

__all__ = ["transform"]

_LEVELS_PER_PASS = 3


def transform(
    shader_type: str, source: Buffer, rows: int, length: int, twiddles: Buffer, *, reverse: bool
) -> Buffer:
    """The transform of each row of `source`; with `reverse`, its inverse times its length."""
    device, total = source.device, length.bit_length() - 1
    kernel = arithmetic_kernel(device, "zk/ntt.metal", "ntt_pass", ZK_FIELD=shader_type)
    starts = range(0, total, _LEVELS_PER_PASS)
    targets = [secrecy.empty(device, source.nbytes) for _ in starts[:2]]
    for number, done in enumerate(starts):
        levels, target = min(_LEVELS_PER_PASS, total - done), targets[number % 2]
        job = (length, levels, 1 << done, reverse and done == 0)
        launch(kernel, rows * length >> levels, 12, job, source, twiddles, target)
        source = target
    return source
