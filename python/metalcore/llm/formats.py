"""The weight formats of GGUF files that have kernels: see shaders/llm/formats.h."""

from typing import NamedTuple

__all__ = ["FORMATS", "Format", "format_of"]


class Format(NamedTuple):
    name: str
    size: int
    """Weights in a block."""
    fields: tuple[int, ...]
    """The bytes of each part of a block that becomes a plane when weights are repacked."""

    @property
    def dense(self) -> bool:
        return self.size == 1

    @property
    def block_bytes(self) -> int:
        return sum(self.fields)

    def nbytes(self, weights: int) -> int:
        return weights // self.size * self.block_bytes


FORMATS = {
    row.name: row
    for row in (
        Format("F32", 1, (4,)),
        Format("F16", 1, (2,)),
        Format("BF16", 1, (2,)),
        Format("Q4_0", 32, (2, 16)),
        Format("Q4_1", 32, (4, 16)),
        Format("Q5_0", 32, (2, 4, 16)),
        Format("Q5_1", 32, (4, 4, 16)),
        Format("Q8_0", 32, (2, 32)),
        Format("Q2_K", 256, (16, 64, 4)),
        Format("Q3_K", 256, (32, 64, 12, 2)),
        Format("Q4_K", 256, (144,)),
        Format("Q5_K", 256, (176,)),
        Format("Q6_K", 256, (128, 64, 16, 2)),
        Format("IQ4_NL", 32, (2, 16)),
        Format("IQ4_XS", 256, (8, 128)),
        Format("MXFP4", 32, (1, 16)),
    )
}


def format_of(operation: str, name: object) -> Format:
    """From a name in either case, or a `gguf.GGMLQuantizationType`."""
    text = str(getattr(name, "name", name))
    if text.upper() not in FORMATS:
        raise ValueError(f"{operation}: expected a format among {', '.join(FORMATS)}, got {text}")
    return FORMATS[text.upper()]
