"""Checks of the numbers and text that users give."""

import math
import sys
from numbers import Integral, Real

import numpy as np


def whole_number(
    operation: str, name: str, value: object, least: int = 0, most: float = math.inf
) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{operation}: expected a whole number for {name}, got {value!r:.60}")
    if not least <= int(value) <= most:
        raise _outside(operation, name, value, least, most)
    return int(value)


def number(operation: str, name: str, value: object, least: float, most: float) -> float:
    """A finite one."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{operation}: expected a number for {name}, got {value!r:.60}")
    exact = int(value) if isinstance(value, Integral) else float(value)
    if not least <= exact <= min(most, sys.float_info.max):
        raise _outside(operation, name, value, least, most)
    return float(value)


def _outside(operation: str, name: str, value: object, least: float, most: float) -> ValueError:
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return ValueError(f"{operation}: expected {name} {bounds}, got {value!s:.60}")


def boolean(operation: str, name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{operation}: expected True or False for {name}, got {value!r:.60}")
    return bool(value)


def utf8(operation: str, name: str, text: str) -> str:
    """Refuses surrogates, which is how Python carries the bytes that it could not decode."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        code = ord(text[error.start])
        got = f"byte {code & 0xFF:#04x}" if 0xDC80 <= code <= 0xDCFF else f"surrogate U+{code:04X}"
        raise ValueError(
            f"{operation}: expected UTF-8 for {name}, got {got} at character {error.start + 1}. "
            "Convert the text to that encoding."
        ) from None
    return text
