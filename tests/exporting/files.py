"""Makes programs' files, and changes them as docs/program-format.md says that they are laid out."""

import itertools
import json
import struct
from pathlib import Path

import numpy as np

import metalcore as mc

SAMPLES = Path(__file__).with_name("samples")


def exported(folder, function, *args, **options):
    mc.export(function, folder / "f.mcx", *args, **{"target": "cpu", **options})
    return mc.load_program(folder / "f.mcx", "cpu")


def _checksum(block):
    sums = np.frombuffer(block, "<u4").tolist()
    ends = []
    for _ in range(4):
        sums = list(itertools.accumulate(sums))
        ends.append(sums[-1] % 2**64)
    return struct.pack("<4Q", *ends)


def rewritten(source, destination, name, change):
    """A copy of a file under 1 MiB, with a right checksum and `change` applied to one of its JSON
    tensors, or with "header" to that. The JSON must not grow."""
    data = bytearray(Path(source).read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    offsets = (
        (8 - start, 0) if name == "header" else json.loads(data[8:start])[name]["data_offsets"]
    )
    first, last = (start + offset for offset in offsets)
    value = json.loads(data[first:last])
    change(value)
    text = json.dumps(value, separators=(",", ":")).encode()
    assert len(text) <= last - first
    data[first:last] = text.ljust(last - first)
    data[-32:] = _checksum(bytes(data[:-32]))
    destination.write_bytes(data)
    return destination
