"""Points as bytes: Ethereum's precompiles (EIP-196, EIP-197, EIP-2537) and Zcash's BLS12-381."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from metalcore.zk import integers
from metalcore.zk.field import Field
from metalcore.zk.integers import InvalidElement, Limbs

__all__ = ["Encoding", "decode", "encode"]

Encoding = Literal["ethereum", "zcash", "zcash-uncompressed"]

_COMPRESSED, _INFINITY, _LARGER = 0x80, 0x40, 0x20
_NO_ROOT = 2  # Root in points.metal, after the smaller and the larger.


class _Layout(NamedTuple):
    coordinates: int
    padding: int
    """Zero bytes before each element of Fq."""
    order: int
    """-1 where c1 comes before c0."""
    flagged: bool


def _layout(operation: str, encoding: str, field: Field) -> _Layout:
    if encoding not in get_args(Encoding):
        raise ValueError(
            f"{operation}: expected an encoding among {get_args(Encoding)}, got {encoding!r}"
        )
    if encoding == "ethereum":
        padding = -field.itemsize % 32
        return _Layout(2, padding, 1 if padding else -1, False)
    if 8 * field.itemsize - field.modulus.bit_length() < 3:
        raise ValueError(
            f"{operation}: expected 'ethereum', got {encoding!r}, whose three flag bits do not fit "
            f"beside an element of {field.name}"
        )
    return _Layout(1 if encoding == "zcash" else 2, 0, -1, True)


def _refuse_first(operation: str, problems: dict[str, NDArray[np.bool]]) -> None:
    if found := [(int(bad.argmax()), problem) for problem, bad in problems.items() if bad.any()]:
        raise InvalidElement(operation, *min(found))


def _any_in_row(rows: NDArray[np.generic]) -> NDArray[np.bool]:
    return np.asarray(rows.any(axis=tuple(range(1, rows.ndim))))


def decode(
    operation: str, data: bytes, encoding: str, field: Field, degree: int
) -> tuple[Limbs, NDArray[np.uint32] | None]:
    """Limbs as `[count, coordinates, degree, limbs]`, and which y to take if there is only x."""
    layout = _layout(operation, encoding, field)
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{operation}: expected bytes, got {type(data).__name__}")
    raw = np.frombuffer(bytearray(data), np.uint8)
    shape = (layout.coordinates, degree, layout.padding + field.itemsize)
    if raw.size % (size := int(np.prod(shape))):
        raise ValueError(f"{operation}: expected {size} bytes for each point, got {raw.size} bytes")
    raw = raw.reshape(-1, *shape)

    roots = None
    if layout.flagged:
        flags = raw[:, 0, 0, 0].copy()
        raw[:, 0, 0, 0] &= 0x1F
        compressed, infinite, larger = (flags & f != 0 for f in (_COMPRESSED, _INFINITY, _LARGER))
        wanted, zero = layout.coordinates == 1, ~_any_in_row(raw)
        problems = {
            f"expected the compression flag {'set' if wanted else 'clear'}": compressed != wanted,
            "expected only zeros after the infinity flag": infinite & (larger | ~zero),
            "expected no sign flag on an uncompressed point": larger & ~compressed,
            "expected the infinity flag on a point of zeros": zero & ~infinite & ~compressed,
        }
        _refuse_first(operation, problems)
        if wanted:
            roots = np.where(infinite, _NO_ROOT, larger).astype(np.uint32)
    padded = _any_in_row(raw[..., : layout.padding])
    _refuse_first(operation, {f"expected {layout.padding} zero bytes before each value": padded})
    little_endian = raw[:, :, :: layout.order, layout.padding :][..., ::-1]
    return np.ascontiguousarray(little_endian).view(np.uint64), roots


def _is_larger_root(y: Limbs, field: Field) -> NDArray[np.bool]:
    leading = np.where(_any_in_row(y[:, -1])[:, None], y[:, -1], y[:, 0])
    (middle,) = integers.pack("", [field.modulus // 2], field.modulus, field.limbs)
    larger = np.zeros(len(y), bool)
    for limb, bound in zip(leading.T, middle, strict=True):
        larger = (limb > bound) | ((limb == bound) & larger)
    return larger


def encode(operation: str, rows: Limbs, encoding: str, field: Field) -> bytes:
    """The bytes of points given as `[count, 2, degree, limbs]`."""
    layout = _layout(operation, encoding, field)
    big_endian = rows.view(np.uint8)[:, : layout.coordinates, :: layout.order, ::-1]
    raw = np.pad(big_endian, [(0, 0)] * 3 + [(layout.padding, 0)])
    if layout.flagged:
        flags = _INFINITY * ~_any_in_row(rows)
        if layout.coordinates == 1:
            flags += _COMPRESSED + _LARGER * _is_larger_root(rows[:, 1], field)
        raw[:, 0, 0, 0] |= flags.astype(np.uint8)
    return raw.tobytes()
