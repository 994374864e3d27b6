"""iden3's container, of `.zkey` and `.wtns` files: a magic word, a version, and numbered sections.

An error names the file and the section. It shows no bytes of the file but sizes and counts.
"""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

__all__ = ["Section", "SectionedFile", "Source", "opened"]

Source = str | os.PathLike[str] | bytes | bytearray | memoryview
"""A file's path, or its contents."""

_FORMATS = (b"zkey", b"wtns", b"r1cs", b"ptau")
_MOST_SECTIONS = 256
_HEADER, _SECTION_HEADER = struct.Struct("<4sII"), struct.Struct("<IQ")
_READERS, _PIECE = 8, 4 << 20


class _Reader(Protocol):
    def __call__(self, target: memoryview, offset: int, /) -> int: ...


class Section(NamedTuple):
    """A part of an open file."""

    place: str
    """The start of a message."""
    reader: _Reader
    start: int
    size: int

    def refuse(self, expected: str, got: object) -> ValueError:
        """The error for something that is not what was expected."""
        return ValueError(f"{self.place}: expected {expected}, got {got}")

    def expect_size(self, size: int, contents: str) -> None:
        """Refuses any other size."""
        if self.size != size:
            raise self.refuse(f"{size} bytes, for {contents}", self.size)

    def read(self, offset: int, size: int) -> bytes:
        """A few bytes."""
        self._expect_room(offset + size)
        data = bytearray(size)
        self._fill(memoryview(data), offset)
        return bytes(data)

    def read_into(self, target: NDArray[Any], offset: int = 0) -> None:
        """Fills a contiguous array, leaving no copy elsewhere in this process."""
        self._expect_room(offset + target.nbytes)
        view = target.reshape(-1).view(np.uint8).data
        if len(view) <= _PIECE:
            return self._fill(view, offset)
        with ThreadPoolExecutor(_READERS) as pool:
            starts = range(0, len(view), _PIECE)
            list(pool.map(lambda i: self._fill(view[i : i + _PIECE], offset + i), starts))

    def _expect_room(self, end: int) -> None:
        if end > self.size:
            raise self.refuse(f"at least {end} bytes", self.size)

    def _fill(self, view: memoryview, offset: int) -> None:
        while view:
            if not (done := self.reader(view, self.start + offset)):
                raise self.refuse(f"{self.size} bytes", "a file that shrank while it was read")
            view, offset = view[done:], offset + done


class SectionedFile:
    """A file whose table of sections has been checked against its size."""

    def __init__(self, whole: Section, magic: bytes, names: Mapping[int, str]) -> None:
        self.place, self.size, self._names = whole.place, whole.size, names
        kind = f"a .{magic.decode()} file"
        if (found := whole.read(0, min(4, whole.size))) != magic:
            got = f"a .{found.decode()} file" if found in _FORMATS else "another beginning"
            raise ValueError(
                f"{self.place}, header: expected {kind}, whose magic number is "
                f"{magic.decode()!r}, got {got if found else 'an empty file'}"
            )
        header = whole._replace(place=f"{self.place}, header")
        _, version, count = _HEADER.unpack(header.read(0, _HEADER.size))
        if version not in (1, 2):
            raise header.refuse("version 1 or 2", version)
        if count > _MOST_SECTIONS:
            raise header.refuse(f"at most {_MOST_SECTIONS} sections", count)
        self._sections: dict[int, Section] = {}
        offset = _HEADER.size
        for index in range(count):
            if offset + _SECTION_HEADER.size > whole.size:
                raise header.refuse(f"{count} sections", f"a file that is cut short after {index}")
            number, size = _SECTION_HEADER.unpack(whole.read(offset, _SECTION_HEADER.size))
            offset += _SECTION_HEADER.size
            section = Section(self._place_of(number), whole.reader, offset, size)
            if size > whole.size - offset:
                left = f"a file that is cut short after {whole.size - offset} of them"
                raise section.refuse(f"the {size} bytes that it claims", left)
            if number in self._sections and number in names:
                raise section.refuse("one such section", "two")
            self._sections[number] = section
            offset += size

    def _place_of(self, number: int) -> str:
        name = f" ({self._names[number]})" if number in self._names else ""
        return f"{self.place}, section {number}{name}"

    def __getitem__(self, number: int) -> Section:
        if number not in self._sections:
            raise ValueError(f"{self._place_of(number)}: expected this section, which is missing")
        return self._sections[number]


@contextmanager
def opened(
    role: str, source: Source, magic: bytes, names: Mapping[int, str]
) -> Iterator[SectionedFile]:
    """A file, or its contents. `role` and the `names` of its sections are for errors."""
    if isinstance(source, bytes | bytearray | memoryview):
        data = memoryview(source).cast("B")

        def copy(target: memoryview, offset: int) -> int:
            target[:] = data[offset : offset + len(target)]
            return len(target)

        yield SectionedFile(Section(f"groth16: {role}", copy, 0, len(data)), magic, names)
        return
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"groth16: {role}: expected the path or the bytes of a .{magic.decode()} file, "
            f"got {type(source).__name__}"
        )
    place = f"groth16: {role} '{os.fspath(source)}'"
    if not stat.S_ISREG(os.stat(source).st_mode):
        raise ValueError(f"{place}: expected a regular file, got a folder, a pipe or a device")
    with open(source, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        whole = Section(place, lambda view, at: os.preadv(file.fileno(), [view], at), 0, size)
        yield SectionedFile(whole, magic, names)
