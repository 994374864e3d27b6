"""Reads a witness from circom's `.wtns`. No error shows a value."""

import numpy as np

from metalcore.runtime import Device
from metalcore.zk import secrecy
from metalcore.zk.curve import Curve, bls12_381, bn254
from metalcore.zk.field import FieldArray
from metalcore.zk.groth16.sections import Section, SectionedFile
from metalcore.zk.integers import InvalidElement

__all__ = ["SECTIONS", "read_values", "values_of"]

SECTIONS = {1: "header", 2: "values"}


def values_of(file: SectionedFile, curve: Curve, count: int) -> Section:
    """The section of values, once the file is seen to hold `count` of this curve's scalars."""
    header, size = file[1], curve.Fr.itemsize
    wanted = f"the key's field, {curve.Fr.name}"
    if (got := int.from_bytes(header.read(0, 4), "little")) != size:
        raise header.refuse(wanted, f"a field of {got} bytes")
    if (modulus := int.from_bytes(header.read(4, size), "little")) != curve.Fr.modulus:
        known = {other.Fr.modulus: other.Fr.name for other in (bn254, bls12_381)}
        raise header.refuse(wanted, known.get(modulus, "another"))
    header.expect_size(size + 8, "a modulus and a count")
    if (got := int.from_bytes(header.read(4 + size, 4), "little")) != count:
        raise header.refuse(f"{count} values, one for each of the key's variables", got)
    file[2].expect_size(count * size, f"{count} values")
    return file[2]


def read_values(section: Section, curve: Curve, device: Device) -> FieldArray:
    """The witness. It passes through no memory but that of `secrecy`."""
    # Writing to private storage would leave a copy in the device's staging buffers.
    values = secrecy.empty(device, section.size, "shared")
    section.read_into(values.numpy(np.uint8))
    if "unified_memory" not in device.features:
        shared, values = values, secrecy.empty(device, section.size)
        shared.copy_to(values)
    try:
        return FieldArray(curve.Fr, curve.Fr._import("", values, radices=0))
    except InvalidElement as error:
        raise ValueError(f"{section.place}, value {error.index}: {error.problem}") from None
