"""Checks of the numbers and text that users give."""

from numbers import Integral


def whole_number(operation: str, name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{operation}: expected a whole number for {name}, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{operation}: expected {name} of at least {least}, got {value}")
    return int(value)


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
